//! The open issues as last seen, and what became of each. It is a cache: it saves reading issues again, also
//! after a restart, but work only ever starts from a fresh reading.

use std::collections::{BTreeMap, BTreeSet};

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::admission::screen;
use super::{Rules, SkipReason};
use crate::github::{Feed, Linked, ScanPage, Summary, Thread};
use crate::model::{IssueNumber, Job, Task};

/// The order of work, first to last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
pub enum Rank {
    /// The operator wants it now.
    #[display("started by the operator")]
    Urgent,
    #[display("resumes an attempt")]
    Resumed,
    /// Opens no further pull request: a follow-up or an answer.
    #[display("ahead of new issues")]
    Ongoing,
    /// A writer is waiting for it.
    #[display("a writer asked")]
    Requested,
    #[display("has a priority label")]
    Priority,
    #[display("oldest first")]
    Oldest,
    /// The model service failed on it twice. Another issue will show which of them is to blame.
    #[display("last, since the model service failed on it")]
    Suspect,
}

impl Rank {
    /// Of work that triage found, on a job that stood as `before`. `None` if it takes its turn.
    pub fn of(work: &Job, before: Option<&Job>) -> Option<Self> {
        let attempt = work.attempt.as_ref()?;
        let was_held = before.is_some_and(|job| job.progress.hold.is_some());
        match attempt.task {
            _ if attempt.is_suspect() => Some(Self::Suspect),
            _ if before.is_some_and(|job| job.attempt.is_some()) => Some(Self::Resumed),
            Task::Fix | Task::Plan => (was_held || attempt.handles != work.progress.handled).then_some(Self::Requested),
            _ => Some(Self::Ongoing),
        }
    }

    /// Whether `max_open_pulls` holds it back.
    pub fn adds_a_pull(self) -> bool {
        matches!(self, Self::Requested | Self::Priority | Self::Oldest)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Found {
    /// Known by its summary alone.
    Unread,
    Ready(Option<Rank>),
    Skipped(Box<SkipReason>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub summary: Summary,
    pub found: Found,
}

impl Entry {
    pub fn skip_reason(&self, rules: &Rules) -> Option<SkipReason> {
        match &self.found {
            Found::Unread => screen(&self.summary, rules).err(),
            Found::Ready(_) => None,
            Found::Skipped(skip) => Some(SkipReason::clone(skip)),
        }
    }

    pub fn rank(&self, rules: &Rules) -> Rank {
        let has_priority = |name: &String| self.summary.labels.iter().any(|label| label.is(name));
        match self.found {
            Found::Ready(Some(rank)) => rank,
            _ if rules.settings.priority_labels.iter().any(has_priority) => Rank::Priority,
            _ => Rank::Oldest,
        }
    }
}

/// How far a scan has come.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Scan {
    pub cursor: Option<String>,
    /// Every open issue up to this one has been seen.
    reached: Option<(Timestamp, IssueNumber)>,
    pub is_finished: bool,
}

impl Scan {
    fn covers(&self, summary: &Summary) -> bool {
        self.is_finished || self.reached >= Some((summary.created_at, summary.number))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Backlog {
    /// Of the settings and facts that the entries were judged by.
    pub fingerprint: String,
    pub begun_at: Timestamp,
    pub feed: Feed,
    pub scan: Scan,
    /// Of the issues that have a priority label.
    pub priority_scan: Scan,
    /// Issues to read soon, whatever their summaries say.
    pub changed: BTreeSet<IssueNumber>,
    entries: BTreeMap<IssueNumber, Entry>,
}

impl Backlog {
    pub fn new(fingerprint: String, now: Timestamp) -> Self {
        let (scan, priority_scan, changed, entries) = Default::default();
        Self { fingerprint, begun_at: now, feed: Feed::starting(now), scan, priority_scan, changed, entries }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub fn add_page(&mut self, page: ScanPage, is_priority: bool) {
        let scan = if is_priority { &mut self.priority_scan } else { &mut self.scan };
        scan.reached = page.issues.last().map(|last| (last.created_at, last.number)).or(scan.reached);
        (scan.cursor, scan.is_finished) = (page.end.or(scan.cursor.take()), page.is_last);
        for summary in page.issues {
            let found = self.entries.remove(&summary.number).map_or(Found::Unread, |entry| entry.found);
            self.entries.insert(summary.number, Entry { summary, found });
        }
    }

    /// Takes in the news of an open issue. One that has been read before is read again.
    pub fn update(&mut self, mut summary: Summary) {
        let mut found = Found::Unread;
        if let Some(earlier) = self.entries.remove(&summary.number) {
            // The news says nothing of links.
            (summary.linked, found) = (earlier.summary.linked, earlier.found);
        }
        if found != Found::Unread {
            self.changed.insert(summary.number);
        }
        self.entries.insert(summary.number, Entry { summary, found });
    }

    pub fn remove(&mut self, issue: IssueNumber) {
        self.entries.remove(&issue);
    }

    pub fn record(&mut self, thread: &Thread, found: Found) {
        let summary = Summary {
            number: thread.number(),
            title: thread.issue.title.clone(),
            created_at: thread.opened.at,
            locked: thread.issue.locked,
            author: thread.opened.by.clone(),
            labels: thread.issue.labels.clone(),
            linked: Linked::NoneKnown,
        };
        self.entries.insert(summary.number, Entry { summary, found });
    }

    pub fn set(&mut self, issue: IssueNumber, found: Found) {
        self.entries.entry(issue).and_modify(|entry| entry.found = found);
    }

    pub fn entry(&self, issue: IssueNumber) -> Option<&Entry> {
        self.entries.get(&issue)
    }

    /// Has every issue read again that was passed over for such a reason.
    pub fn reconsider(&mut self, lapsed: impl Fn(&SkipReason) -> bool) {
        let has_lapsed = |entry: &&Entry| matches!(&entry.found, Found::Skipped(skip) if lapsed(skip));
        self.changed.extend(self.entries.values().filter(has_lapsed).map(|entry| entry.summary.number));
    }

    /// The issues that may be ready, in the order of work. One that a scan has yet to reach waits for it,
    /// since older ones may turn up.
    pub fn candidates(&self, rules: &Rules) -> Vec<(Rank, &Summary)> {
        let ranked =
            self.entries().filter(|entry| entry.skip_reason(rules).is_none()).map(|e| (e.rank(rules), &e.summary));
        let mut candidates: Vec<_> = ranked.collect();
        // With this many suspects it is the service that fails, and one more issue would show nothing.
        if candidates.iter().filter(|(rank, _)| *rank == Rank::Suspect).count() >= 3 {
            candidates
                .iter_mut()
                .filter(|(rank, _)| *rank == Rank::Suspect)
                .for_each(|(rank, _)| *rank = Rank::Resumed);
        }
        candidates.retain(|(rank, summary)| match rank {
            Rank::Urgent | Rank::Resumed | Rank::Ongoing | Rank::Requested => true,
            Rank::Priority => self.priority_scan.covers(summary),
            Rank::Oldest => self.priority_scan.is_finished && self.scan.covers(summary),
            Rank::Suspect => self.scan.is_finished,
        });
        candidates.sort_by_key(|(rank, summary)| (*rank, summary.created_at, summary.number));
        candidates
    }
}
