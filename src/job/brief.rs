//! What an agent is told. The wording is in `prompts/`; this file gathers the facts, within their limits.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Value, context};
use serde::Serialize;

use super::Desk;
use super::policy::Setback;
use crate::error::Result;
use crate::gate::Change;
use crate::git::{History, Tips};
use crate::github::{Comment, RemarkKind};
use crate::model::{Attempt, CommitId, Job, Planning, RedJob, Task};
use crate::queue::PullView;
use crate::{marker, text};

const MAX_DISCUSSION: usize = 150_000;
const MAX_COMMENT: usize = 20_000;
const MAX_DIFF: usize = 150_000;
const MAX_LOG: usize = 12_000;
const MAX_RED_JOBS: usize = 5;
const MAX_TEMPLATE: usize = 8000;

static PROMPTS: LazyLock<Environment<'static>> = LazyLock::new(|| {
    macro_rules! prompts {
        ($($name:literal),+) => { [$(($name, include_str!(concat!("prompts/", $name, ".md")))),+] };
    }
    let mut prompts = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build();
    prompts.set_syntax(syntax.expect("the delimiters are the default ones"));
    prompts.add_filter("fenced", |data: &str| text::fenced(data));
    prompts.add_filter("code", |data: &str| text::code(data));
    for (name, source) in
        prompts!("fix", "follow_up", "plan", "ask", "split", "review", "repair", "issue", "committing")
    {
        prompts.add_template(name, source).expect("the prompts are valid templates");
    }
    prompts
});

fn render(name: &str, facts: Value) -> String {
    PROMPTS.get_template(name).and_then(|prompt| prompt.render(facts)).expect("the prompts render any facts")
}

#[derive(Debug, PartialEq, Serialize)]
struct Said {
    author: String,
    /// In a review thread, the file and line.
    place: Option<String>,
    text: String,
}

impl Said {
    fn new(comment: &Comment, place: Option<String>) -> Self {
        let (author, words) = match marker::note(&comment.body).filter(|_| comment.viewer_did_author) {
            Some((_, words)) => ("bib".to_owned(), words),
            None => (comment.author.as_ref().map_or("ghost".to_owned(), ToString::to_string), comment.body.clone()),
        };
        Self { author, place, text: text::head_and_tail(&text::visible(&words), MAX_COMMENT).into_owned() }
    }
}

/// A discussion that is too long keeps its start, which frames the problem, and its newest part.
#[derive(Debug, PartialEq, Serialize)]
struct Discussion {
    first: Vec<Said>,
    left_out: usize,
    last: Vec<Said>,
}

impl Discussion {
    fn new(mut first: Vec<Said>) -> Self {
        fn fitting<'a>(comments: impl Iterator<Item = &'a Said>, mut room: usize) -> usize {
            // Each comment also takes a heading and a fence.
            comments.map_while(|said| room.checked_sub(said.text.len() + 60).map(|left| room = left)).count()
        }
        let head = fitting(first.iter(), MAX_DISCUSSION / 3);
        let mut rest = first.split_off(head);
        let last = rest.split_off(rest.len() - fitting(rest.iter().rev(), MAX_DISCUSSION * 2 / 3));
        Self { first, left_out: rest.len(), last }
    }
}

/// The facts that every brief has. The issue's text is there only if it was vouched for.
fn common(desk: &Desk, job: &Job, commit: &CommitId) -> Result<Value> {
    let (thread, trust, history) = (desk.thread(), &desk.rules.trust, desk.cx.mirror.history());
    let comments = trust.discussion(&thread, job.progress.named_at, job.progress.answered_at);
    let plan = thread.comments.iter().filter_map(|comment| trust.note(comment));
    let plan = { plan }.find(|(token, _)| job.progress.plan == Planning::Approved(token.clone())).map(|(_, plan)| plan);
    let mut instruction_files = desk.cx.settings.instruction_files.clone();
    instruction_files.retain(|path| history.file(commit, path).is_ok_and(|file| file.is_some()));
    Ok(context! {
        repo => desk.rules.repo().to_string(),
        number => desk.issue.0,
        title => job.vouched.then(|| text::visible(&job.issue.title)),
        body => job.vouched.then(|| text::visible(&job.issue.body)),
        discussion => Serde(Discussion::new(comments.into_iter().map(|comment| Said::new(comment, None)).collect())),
        plan => plan.map(|plan| text::visible(&plan)),
        instruction_files => Serde(instruction_files),
        branch => job.branch.as_str(),
        base_branch => desk.rules.base.as_str(),
    })
}

pub async fn for_author(
    desk: &Desk,
    attempt: &Attempt,
    tips: &Tips,
    pull: Option<&PullView>,
    is_resumed: bool,
) -> Result<String> {
    let (job, history) = (desk.job(), desk.cx.mirror.history());
    let base = job.base.as_ref().filter(|_| attempt.task.commits()).unwrap_or(&tips.base);
    let mut facts = vec![
        common(desk, &job, base)?,
        context! { requests => Serde(&attempt.requests), pull => pull.map(|pull| about_pull(desk, pull)) },
    ];
    if attempt.task.commits() {
        facts.push(context! {
            checks => Serde(desk.cx.gate.plan(base)?.describe()),
            subjects => history.subjects(base, 8)?.join("\n"),
            failure => job.failure.as_deref().map(|failure| text::head_and_tail(failure, MAX_COMMENT).into_owned()),
            has_earlier_work => !job.turns.is_empty() || job.progress.tries > 0 || tips.branch.is_some(),
        });
    }
    let name = match &attempt.task {
        Task::Fix => {
            facts.push(context! { template => pull_template(&history, base)? });
            "fix"
        }
        Task::FollowUp { red, conflict } => {
            let red = futures_util::future::join_all(red.iter().take(MAX_RED_JOBS).map(|job| red_job(desk, job))).await;
            facts.push(context! { red, conflict => conflict.then(|| tips.base.as_str()), is_resumed });
            "follow_up"
        }
        Task::Review => {
            let head = tips.branch.as_ref().unwrap_or(&tips.base);
            let base = history.merge_base(head, &tips.base)?.unwrap_or_else(|| tips.base.clone());
            facts.push(diff(&history, &base, head)?);
            "review"
        }
        Task::Plan => "plan",
        Task::Split => "split",
        Task::Ask | Task::HandOver => "ask",
    };
    Ok(render(name, minijinja::value::merge_maps(facts)))
}

pub fn for_reviewer(desk: &Desk, change: &Change) -> Result<String> {
    let diff = diff(&desk.cx.mirror.history(), &change.base, &change.head)?;
    Ok(render("review", minijinja::value::merge_maps([common(desk, &desk.job(), &change.base)?, diff])))
}

pub fn repair(Setback { failure, .. }: &Setback, task: &Task) -> String {
    render(
        "repair",
        context! { summary => failure.summary.as_str(), detail => failure.detail.as_str(), commits => task.commits() },
    )
}

fn diff(history: &History, base: &CommitId, head: &CommitId) -> Result<Value> {
    Ok(context! { diff => history.patch(base, head, MAX_DIFF)?, diff_base => base.as_str() })
}

/// Strangers' remarks on a pull request are never passed on: nobody vouches for those.
fn about_pull(desk: &Desk, pull: &PullView) -> Value {
    let trust = &desk.rules.trust;
    let counts =
        |comment: &Comment| trust.reads_everyone || trust.is_writers_word(comment) || trust.note(comment).is_some();
    let remarks =
        pull.facts.remarks.iter().filter(|remark| counts(&remark.comment) && !remark.comment.body.trim().is_empty());
    let said = remarks.map(|remark| match &remark.kind {
        RemarkKind::InThread { place, .. } => {
            Said::new(&remark.comment, Some(format!("{}:{}", place.path, place.line.unwrap_or(1))))
        }
        _ => Said::new(&remark.comment, None),
    });
    context! {
        text => text::visible(&format!("{}\n\n{}", pull.facts.title, pull.facts.body)),
        discussion => Serde(Discussion::new(said.collect())),
    }
}

async fn red_job(desk: &Desk, job: &RedJob) -> Value {
    let log = match job.actions_job {
        Some(id) => desk.cx.github.job_log(id).await,
        None => Ok(String::new()),
    };
    let log = log.inspect_err(|error| desk.events.warn(format!("no log for the CI job `{}`: {error}", job.name)));
    let log = text::telling_part(&log.unwrap_or_default(), MAX_LOG);
    context! { name => job.name.as_str(), output => format!("{}\n{log}", job.summary).trim() }
}

/// GitHub looks in these three folders, whatever the letter case.
fn pull_template(history: &History, commit: &CommitId) -> Result<Option<String>> {
    for folder in [".github", "", "docs"] {
        let is_template =
            |name: &String| ["pull_request_template.md", "pull_request_template.txt"].contains(&&*name.to_lowercase());
        if let Some(name) = history.list(commit, folder)?.into_iter().find(is_template) {
            let template = history.file(commit, format!("{folder}/{name}").trim_start_matches('/'))?;
            return Ok(template.map(|bytes| text::cut(&String::from_utf8_lossy(&bytes), MAX_TEMPLATE).into_owned()));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn comments(count: usize) -> Vec<Said> {
        (0..count).map(|n| Said { author: "writer".into(), place: None, text: format!("{n:0500}") }).collect()
    }

    #[test]
    fn a_long_discussion_keeps_its_start_and_its_newest_part() {
        let long = Discussion::new(comments(2500));
        assert_eq!((long.first.first(), long.last.last()), (comments(1).first(), comments(2500).last()));
        assert_eq!(long.first.len() + long.left_out + long.last.len(), 2500);
        assert!(render("fix", context! { discussion => Serde(long) }).len() < MAX_DISCUSSION + 10_000);
        assert_eq!(Discussion::new(comments(200)).left_out, 0);
    }
}
