//! What an agent is told. The wording is in `prompts/`; this file gathers the facts, within their limits.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Value, context};
use serde::Serialize;

use super::ActiveJob;
use super::notes::HOW_TO_APPROVE;
use super::policy::Setback;
use crate::error::Result;
use crate::gate::{Change, Plan, SetupFailure};
use crate::git::{History, Tips};
use crate::github::{Comment, RemarkKind};
use crate::model::{Attempt, ClaimStatus, CommitId, Job, Planning, RedJob, Request, Task};
use crate::queue::PullView;
use crate::trust::Trust;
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
    prompts.add_filter("fenced", |data: &str| text::fenced(data.trim_end()));
    prompts.add_filter("code", |data: &str| text::code(data));
    for (name, source) in
        prompts!("fix", "follow_up", "plan", "ask", "split", "review", "repair", "recipe", "issue", "committing")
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
    /// `None` if it has no words, or is among the `requests`, which the brief gives apart.
    fn new(comment: &Comment, place: Option<String>, trust: &Trust, requests: &[Request]) -> Option<Self> {
        let login = comment.author.as_ref().map_or("ghost".to_owned(), ToString::to_string);
        let (author, words) = match trust.note(comment) {
            Some((_, words)) => ("bib (an earlier session)".to_owned(), text::visible(&words)),
            None if trust.is_writers_word(comment) => (format!("{login} (maintainer)"), text::visible(&comment.body)),
            None => (login, text::visible(&comment.body)),
        };
        let is_request = requests.iter().any(|it| Some(&it.author) == comment.author.as_ref() && it.text == words);
        let text = text::head_and_tail(&words, MAX_COMMENT).into_owned();
        (!is_request && !text.trim().is_empty()).then_some(Self { author, place, text })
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
fn common(active: &ActiveJob, job: &Job, commit: &CommitId, requests: &[Request]) -> Result<Value> {
    let (thread, trust, history) = (active.thread(), &active.rules.trust, active.cx.mirror.history());
    let approved_plan = |comment: &Comment| {
        let (token, words) = trust.note(comment)?;
        (job.progress.plan == Planning::Approved(token)).then(|| text::visible(&words.replace(HOW_TO_APPROVE, "")))
    };
    let plan = thread.comments.iter().find_map(approved_plan);
    let comments = trust.discussion(&thread, job.progress.named_at, job.progress.answered_at);
    let comments = comments.into_iter().filter(|comment| approved_plan(comment).is_none());
    let said = comments.filter_map(|comment| Said::new(comment, None, trust, requests));
    let mut instruction_files = active.cx.settings.instruction_files.clone();
    instruction_files.retain(|path| history.file(commit, path).is_ok_and(|file| file.is_some()));
    Ok(context! {
        repo => active.rules.repo().to_string(),
        number => active.issue.0,
        title => job.vouched.then(|| text::visible(&job.issue.title)),
        body => job.vouched.then(|| text::visible(&job.issue.body)),
        discussion => Serde(Discussion::new(said.collect())),
        plan => plan.as_deref().map(|plan| plan.trim().trim_end_matches("---").trim_end()),
        instruction_files => Serde(instruction_files),
        branch => job.branch.as_str(),
        base_branch => active.rules.base.as_str(),
    })
}

pub async fn for_author(
    active: &ActiveJob,
    attempt: &Attempt,
    tips: &Tips,
    pull: Option<&PullView>,
    checks: Option<(&Plan, Option<&SetupFailure>)>,
    is_resumed: bool,
) -> Result<String> {
    let (job, history) = (active.job(), active.cx.mirror.history());
    let base = job.base.as_ref().filter(|_| attempt.task.commits()).unwrap_or(&tips.base);
    let mut facts = vec![
        common(active, &job, base, &attempt.requests)?,
        context! { requests => Serde(&attempt.requests), pull => pull.map(|pull| about_pull(active, pull, &attempt.requests)) },
    ];
    if attempt.task.commits() || attempt.task == Task::Plan {
        facts.push(context! { failure => last_failure(active, &job) });
    }
    if let Some((plan, setup_failure)) = checks {
        facts.push(context! {
            checks => Serde(plan.describe()),
            failed_setup => failed_setup(plan.failed_setup().iter().chain(setup_failure)),
            subjects => history.subjects(base, 8)?.join("\n"),
            has_earlier_work => job.session.is_some() || job.failure.is_some() || job.progress.tries > 0 || tips.branch.is_some(),
        });
    }
    let name = match &attempt.task {
        Task::Fix => {
            facts.push(context! { template => pull_template(&history, base)? });
            "fix"
        }
        Task::FollowUp { red, conflict } => {
            let knows_issue = is_resumed && active.thread().edits.is_empty();
            let red =
                futures_util::future::join_all(red.iter().take(MAX_RED_JOBS).map(|job| red_job(active, job))).await;
            facts.push(context! { red, conflict => conflict.then(|| tips.base.as_str()), knows_issue });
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

pub fn for_reviewer(active: &ActiveJob, change: &Change) -> Result<String> {
    let diff = diff(&active.cx.mirror.history(), &change.base, &change.head)?;
    Ok(render("review", minijinja::value::merge_maps([common(active, &active.job(), &change.base, &[])?, diff])))
}

/// It holds nothing of any issue.
pub fn for_recipe(active: &ActiveJob, plan: &Plan) -> String {
    let failed_setup = failed_setup(plan.failed_setup().iter());
    render(
        "recipe",
        context! { repo => active.rules.repo().to_string(), failed_setup, tried => Serde(plan.test_commands()) },
    )
}

fn failed_setup<'a>(failures: impl Iterator<Item = &'a SetupFailure>) -> Vec<Value> {
    failures.map(|failure| context! { command => failure.step.line(), output => failure.output.as_str() }).collect()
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

/// Why the last attempt came to nothing. A machine that did not make it has only what its claim said.
fn last_failure(active: &ActiveJob, job: &Job) -> Option<String> {
    let told = || {
        let thread = active.thread();
        let claims = thread.comments.iter().filter(|comment| active.rules.trust.may_speak_for_bib(comment));
        let ended = claims.filter_map(|it| marker::claim(&it.body)).rfind(|it| it.status == ClaimStatus::Released)?;
        ended.detail.filter(|_| job.pull.is_none() && ended.job.is_some_and(|record| record.tries > 0))
    };
    job.failure.clone().or_else(told).map(|failure| text::head_and_tail(&failure, MAX_COMMENT).into_owned())
}

fn about_pull(active: &ActiveJob, pull: &PullView, requests: &[Request]) -> Value {
    let trust = &active.rules.trust;
    let said = pull.facts.remarks.iter().filter(|remark| trust.is_readable(&remark.comment)).filter_map(|remark| {
        let place = match &remark.kind {
            RemarkKind::InThread { place, .. } => {
                Some(place.line.map_or(place.path.clone(), |line| format!("{}:{line}", place.path)))
            }
            _ => None,
        };
        Said::new(&remark.comment, place, trust, requests)
    });
    context! {
        text => text::visible(&format!("{}\n\n{}", pull.facts.title, pull.facts.body)),
        discussion => Serde(Discussion::new(said.collect())),
    }
}

async fn red_job(active: &ActiveJob, job: &RedJob) -> Value {
    let log = match job.actions_job {
        Some(id) => active.cx.github.job_log(id).await,
        None => Ok(String::new()),
    };
    let log = log.inspect_err(|error| active.events.warn(format!("no log for the CI job `{}`: {error}", job.name)));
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
