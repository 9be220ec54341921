//! Chooses what a person who watches a run is told, and in which words.
//!
//! Prompts, reasoning, receipts and the output of tools stay in the transcript. So does whatever an agent
//! says faster than anyone could read it, which keeps one flood from burying the other jobs.

use std::collections::HashMap;

use super::entry::{Entry, Mark};
use super::repeats::Repeats;
use super::summary::{JobSummary, Stage};
use super::words::{self, Clock, one_line};
use crate::event::{Activity, Event, Phase, PlanEntry, Queued};
use crate::model::{CheckOutcome, IssueNumber, Job};
use crate::text;

const AGENT_LINES_A_SECOND: usize = 100;
const QUEUED_NAMED: usize = 5;
const TOOL_CHARS: usize = 160;

#[derive(Default)]
pub struct Narrator {
    repeats: Repeats,
    queue: Vec<Queued>,
    runs: HashMap<IssueNumber, Run>,
}

/// What has been told of one issue since a worker took it.
#[derive(Default)]
struct Run {
    titled: bool,
    /// A step that waits for the title to go first.
    early: Vec<Entry>,
    /// The pull request just opened, which its summary may only repeat.
    opened: Option<String>,
    plan: String,
    /// Why it needs a person, which its summary may only repeat.
    need: Option<String>,
    second: i64,
    lines_this_second: usize,
    left_out: usize,
}

impl Narrator {
    pub fn tell(&mut self, issue: Option<IssueNumber>, event: &Event, clock: &Clock) -> Vec<Entry> {
        if let Event::Queue(queue) = event {
            self.queue.clone_from(queue);
        }
        if !self.repeats.is_news(issue, event) {
            return Vec::new();
        }
        let Some(issue) = issue else { return describe(event, clock) };
        let mut entries = Vec::new();
        match event {
            Event::Agent(activity) => return self.runs.entry(issue).or_default().hear(issue, activity, clock),
            Event::Phase(phase) => {
                let title = self.queue.iter().find(|queued| queued.issue == issue).map(|queued| &queued.title);
                let run = self.runs.entry(issue).or_default();
                entries.extend(run.own_up(issue));
                entries.extend(title.into_iter().flat_map(|title| run.heading(title)));
                run.early.clear();
                if *phase == Phase::Claiming && !run.titled {
                    run.early = describe(event, clock);
                    return entries;
                }
            }
            Event::Saved(job) => {
                if let Some(run) = self.runs.get_mut(&issue) {
                    entries.extend(run.heading(&job.issue.title));
                    entries.append(&mut run.early);
                }
            }
            Event::PullOpened { url } => self.runs.entry(issue).or_default().opened = Some(url.clone()),
            Event::NeedsPerson { reason } => self.runs.entry(issue).or_default().need = Some(reason.clone()),
            Event::Finished { summary, job } => {
                let mut run = self.runs.remove(&issue).unwrap_or_default();
                entries.extend(run.own_up(issue));
                if run.need.as_ref() != Some(summary) && run.opened.is_none_or(|url| !summary.ends_with(&url)) {
                    entries.extend(describe(event, clock));
                }
                let spent = job.as_ref().map(|job| words::usage(job.usage())).filter(|spent| !spent.is_empty());
                let spent = spent.map(|spent| format!("spent on this issue: {spent}")).unwrap_or_default();
                entries.extend(Entry::lines(Mark::Detail, &spent));
                return entries;
            }
            _ => {}
        }
        entries.extend(describe(event, clock));
        entries
    }
}

impl Run {
    fn heading(&mut self, title: &str) -> Option<Entry> {
        let titled = std::mem::replace(&mut self.titled, true);
        Entry::lines(Mark::Heading, &one_line(title)).next().filter(|_| !titled)
    }

    /// Says how much of a flood was not shown.
    fn own_up(&mut self, issue: IssueNumber) -> Option<Entry> {
        let left_out = Some(std::mem::take(&mut self.left_out)).filter(|lines| *lines > 0)?;
        let note = format!("{} not shown; see `bib logs {issue}`", words::count(left_out, "more line"));
        Entry::lines(Mark::Detail, &note).next()
    }

    fn hear(&mut self, issue: IssueNumber, activity: &Activity, clock: &Clock) -> Vec<Entry> {
        let brief = |line: &str| one_line(&text::cut(line.trim(), TOOL_CHARS));
        let owned;
        let (mark, line) = match activity {
            Activity::Said { text } if !text.trim_start().starts_with("ISSUE_RESULT") => (Mark::Said, text),
            Activity::Notice { text } => (Mark::Thought, text),
            Activity::ToolCall { title } => {
                owned = brief(title);
                (Mark::Tool, &owned)
            }
            Activity::ToolResult { title, failed: true, .. } => {
                owned = format!("failed: {}", brief(title));
                (Mark::Tool, &owned)
            }
            Activity::Plan { entries } => {
                owned = plan_progress(entries);
                if std::mem::replace(&mut self.plan, owned.clone()) == owned {
                    return Vec::new();
                }
                (Mark::Tool, &owned)
            }
            _ => return Vec::new(),
        };
        let mut entries = Vec::new();
        if std::mem::replace(&mut self.second, clock.now.as_second()) != self.second {
            self.lines_this_second = 0;
            entries.extend(self.own_up(issue));
        }
        for line in line.lines() {
            self.lines_this_second += 1;
            if self.lines_this_second > AGENT_LINES_A_SECOND {
                self.left_out += 1;
            } else {
                entries.extend(Entry::lines(mark, line));
            }
        }
        entries
    }
}

fn plan_progress(plan: &[PlanEntry]) -> String {
    match plan.iter().position(|entry| !entry.done) {
        Some(next) => format!("plan, step {} of {}: {}", next + 1, plan.len(), one_line(&plan[next].text)),
        None if plan.is_empty() => String::new(),
        None => "plan carried out".into(),
    }
}

pub fn check_mark(outcome: CheckOutcome) -> Mark {
    match outcome {
        CheckOutcome::Passed | CheckOutcome::NoNewFailures => Mark::Good,
        CheckOutcome::Failed => Mark::Bad,
        CheckOutcome::FailedOnBaseToo | CheckOutcome::CouldNotRun => Mark::Warning,
    }
}

pub fn pause(reason: &str, until: Option<jiff::Timestamp>, clock: &Clock) -> String {
    let until = until.map(|at| format!(" until {}", clock.moment(at))).unwrap_or_default();
    format!("paused{until}: {reason}")
}

/// What bib itself has to say of an event. The first line bears the mark.
fn describe(event: &Event, clock: &Clock) -> Vec<Entry> {
    let (mark, message) = match event {
        Event::Started { repo, branch, directory, state_directory, sandbox } => (
            Mark::Heading,
            format!(
                "bib is working on {repo}, branch {branch}\nclone    {}\nstate    {}\nsandbox  {sandbox}",
                directory.display(),
                state_directory.display()
            ),
        ),
        Event::Info(message) => (Mark::Info, message.clone()),
        Event::Warning(message) => (Mark::Warning, format!("warning: {message}")),
        Event::Phase(phase) => (Mark::Step, phase.to_string()),
        Event::CheckStarted { name } => (Mark::Info, format!("running `{name}`")),
        Event::CheckFinished { name, outcome, seconds } => {
            (check_mark(*outcome), format!("`{name}` {outcome} ({})", words::duration(*seconds)))
        }
        Event::PullOpened { url } => (Mark::Good, format!("opened {url}")),
        Event::NeedsPerson { reason } => (Mark::Question, format!("needs a person: {reason}")),
        Event::Finished { summary, job } => {
            (job.as_ref().map_or(Mark::Info, |job| ending(job, clock)), summary.clone())
        }
        Event::Queue(queue) => {
            let named: Vec<_> = queue.iter().take(QUEUED_NAMED).map(|queued| format!("#{}", queued.issue)).collect();
            (Mark::Info, format!("next: {}{}", named.join(", "), if queue.len() > QUEUED_NAMED { ", …" } else { "" }))
        }
        Event::Idle => (Mark::Info, "nothing to do for now".into()),
        Event::Quota { remaining, limit } if *remaining < limit / 10 => {
            (Mark::Warning, format!("warning: GitHub's hourly quota is low: {remaining} of {limit} left"))
        }
        Event::Paused { reason, until } => (Mark::Warning, pause(reason, *until, clock)),
        Event::Resumed => (Mark::Info, "resumed".into()),
        Event::Quota { .. } | Event::Agent(_) | Event::Spent(_) | Event::Saved(_) => return Vec::new(),
    };
    let mut entries: Vec<_> = Entry::lines(Mark::Detail, &message).collect();
    if let Some(first) = entries.first_mut() {
        first.mark = mark;
    }
    entries
}

fn ending(job: &Job, clock: &Clock) -> Mark {
    match JobSummary::of(job, clock).stage {
        Stage::InReview => Mark::Good,
        Stage::Waiting => Mark::Question,
        Stage::Queued if job.failure.is_some() => Mark::Bad,
        _ => Mark::Info,
    }
}
