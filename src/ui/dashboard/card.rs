//! What the dashboard knows of one issue: a digest of its job, and what has happened to it lately.

use std::collections::VecDeque;

use jiff::Timestamp;

use crate::event::{Event, Phase, PlanEntry};
use crate::model::{CheckOutcome, HoldReason, Job, Proof, Status, Usage};
use crate::text;
use crate::ui::entry::{Entry, Mark};
use crate::ui::summary::{JobSummary, Stage};
use crate::ui::words::{Clock, one_line};

const FEED_WHILE_WORKING: usize = 300;
const FEED_AFTERWARDS: usize = 30;
const REMARK_CHARS: usize = 600;

#[derive(Default)]
pub struct Card {
    pub title: String,
    pub job: Option<Digest>,
    pub live: Option<Live>,
    /// Its place in the queue.
    pub place: Option<usize>,
    pub usage: Usage,
    /// Without an outcome while it runs.
    pub checks: Vec<(String, Option<CheckOutcome>)>,
    pub feed: VecDeque<Entry>,
    /// How many entries have left the front of the feed.
    pub forgotten: usize,
    pub updated: Timestamp,
}

/// A whole job holds the issue's text and every turn, which is too much to keep for thousands.
pub struct Digest {
    pub summary: JobSummary,
    /// Of the pull request, else of the issue.
    pub url: String,
    pub proof: Option<Proof>,
    /// The question, failure or change that a person is to look at.
    pub remark: String,
    pub can_approve: bool,
    pub can_retry: bool,
    pub can_discard: bool,
}

/// A worker holds the issue.
pub struct Live {
    pub phase: Phase,
    pub since: Timestamp,
    pub plan: Vec<PlanEntry>,
}

impl Card {
    /// For a job of an earlier run, whose story stands in for the feed.
    pub fn saved(job: &Job, clock: &Clock) -> Self {
        let mut card = Self { updated: job.story.last().map(|entry| entry.at).unwrap_or_default(), ..Self::default() };
        card.read(job, clock);
        for entry in &job.story[job.story.len().saturating_sub(5)..] {
            card.feed
                .extend(Entry::lines(Mark::Info, &one_line(&format!("{} {}", clock.moment(entry.at), entry.text))));
        }
        card
    }

    pub fn stage(&self) -> Stage {
        match &self.job {
            _ if self.live.is_some() => Stage::Working,
            Some(job) if self.place.is_none() && job.summary.stage != Stage::Working => job.summary.stage,
            _ => Stage::Queued,
        }
    }

    pub fn note(&self) -> String {
        match (&self.live, self.place, &self.job) {
            (Some(live), ..) => live.phase.to_string(),
            (_, Some(0), _) => "next in the queue".into(),
            (_, Some(place), _) => format!("number {} in the queue", place + 1),
            (.., Some(job)) if job.summary.stage != Stage::Working => job.summary.note.clone(),
            _ => "to be resumed".into(),
        }
    }

    pub fn apply(&mut self, event: &Event, entries: &[Entry], clock: &Clock) {
        self.updated = clock.now;
        match event {
            Event::Phase(phase) => {
                if self.live.is_none() || *phase == Phase::Checking {
                    self.checks.clear();
                }
                self.place = None;
                self.live.get_or_insert(Live { phase: *phase, since: clock.now, plan: Vec::new() }).phase = *phase;
            }
            Event::Agent(crate::event::Activity::Plan { entries }) => {
                if let Some(live) = &mut self.live {
                    live.plan = entries.iter().map(|step| PlanEntry { text: one_line(&step.text), ..*step }).collect();
                }
            }
            Event::CheckStarted { name } => self.set_check(name, None),
            Event::CheckFinished { name, outcome, .. } => self.set_check(name, Some(*outcome)),
            Event::Spent(usage) => self.usage = *usage,
            Event::Saved(job) => self.read(job, clock),
            Event::Finished { job, .. } => {
                (self.live, self.place) = (None, None);
                match job {
                    Some(job) => self.read(job, clock),
                    None => self.job = None,
                }
            }
            _ => {}
        }
        self.feed.extend(entries.iter().filter(|entry| entry.mark != Mark::Heading).cloned());
        let kept = if self.live.is_some() { FEED_WHILE_WORKING } else { FEED_AFTERWARDS };
        self.forgotten += self.feed.drain(..self.feed.len().saturating_sub(kept)).count();
        self.feed.shrink_to(2 * kept);
    }

    fn set_check(&mut self, name: &str, outcome: Option<CheckOutcome>) {
        let name = one_line(name);
        match self.checks.iter_mut().find(|(known, _)| *known == name) {
            Some(check) => check.1 = outcome,
            None => self.checks.push((name, outcome)),
        }
    }

    fn read(&mut self, job: &Job, clock: &Clock) {
        self.title = one_line(&job.issue.title);
        // While a turn runs, the live figure is ahead of the saved one.
        if self.live.is_none() || job.usage().seconds > self.usage.seconds {
            self.usage = job.usage();
        }
        if self.live.is_none() {
            let checks = job.evidence.iter().flat_map(|evidence| &evidence.checks);
            self.checks = checks.map(|check| (one_line(&check.name), Some(check.outcome))).collect();
        }
        let (status, hold) = (job.progress.status, job.hold());
        let mut summary = JobSummary::of(job, clock);
        summary.note = one_line(&summary.note);
        let remark = job.failure.as_ref().or(job.result.as_ref().map(|receipt| &receipt.detail));
        self.job = Some(Digest {
            url: one_line(job.url.as_ref().unwrap_or(&job.issue.html_url)),
            proof: job.evidence.as_ref().and_then(|evidence| evidence.proof),
            remark: remark.map(|remark| one_line(&text::cut(remark, REMARK_CHARS))).unwrap_or_default(),
            can_approve: matches!(
                hold,
                Some(HoldReason::SensitiveChange | HoldReason::ManualPublishing | HoldReason::Plan { .. })
            ),
            can_retry: match hold {
                Some(HoldReason::PullClosed | HoldReason::Answered) => false,
                Some(_) => status != Status::Waiting,
                None => matches!(status, Status::Pending | Status::Blocked),
            },
            can_discard: matches!(summary.stage, Stage::Waiting | Stage::Queued),
            summary,
        });
    }
}
