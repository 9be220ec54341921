//! Walks the backlog, reading no more of it than it takes to find the next piece of work.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::try_join_all;
use jiff::{SignedDuration, Timestamp};

use super::admission::screen;
use super::backlog::{Backlog, Found, Rank};
use super::watch::Watch;
use super::{IssueSnapshot, Reader, Rules, SkipReason, Verdict};
use crate::config::ExistingPulls;
use crate::error::Result;
use crate::event::Queued;
use crate::github::Summary;
use crate::model::{IssueNumber, Job, sha256_hex};

const CACHE: &str = "backlog";
pub(super) const MAX_BATCH: usize = 20;
const LONGEST_DEFERRAL: Duration = Duration::from_secs(600);
/// Without a sign of another instance for this long, the oldest issue comes first again.
const SPREAD_LASTS: SignedDuration = SignedDuration::from_mins(10);

/// How much work may start.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    pub slots: usize,
    /// How many more attempts the day's budget allows.
    pub attempts: usize,
    /// How many more of bib's pull requests may be open.
    pub pulls: usize,
}

impl Capacity {
    pub fn admits(self, rank: Rank) -> bool {
        let is_counted = !matches!(rank, Rank::Resumed | Rank::Suspect);
        self.slots > 0 && (self.attempts > 0 || !is_counted) && (self.pulls > 0 || !rank.adds_a_pull())
    }
}

/// An issue that has met trouble is left until `until`, so that it holds up no other.
struct Deferral {
    until: Timestamp,
    length: Duration,
}

pub struct Queue {
    pub(super) reader: Reader,
    pub(super) backlog: Backlog,
    pub(super) watch: Watch,
    /// Issues that a worker has.
    pub(super) busy: BTreeSet<IssueNumber>,
    /// The label that narrows the scan, and then the priority labels, as the repository spells them.
    pub(super) filters: Option<(Vec<String>, Vec<String>)>,
    /// Scans ask for mentions only once they have proved common, since that makes every page slower.
    mentions_seen: usize,
    /// How many ready issues to leave to other instances after a collision, and when one was last seen.
    spread: (usize, Timestamp),
    deferred: BTreeMap<IssueNumber, Deferral>,
    /// Shrinks when GitHub fails on a batch, which may have been too heavy for it.
    batch_size: usize,
    pub(super) trust_read_at: Timestamp,
}

pub(super) fn fingerprint(rules: &Rules) -> String {
    let s = &rules.settings;
    let labels = (&s.labels, &s.exclude_labels, &s.priority_labels, &s.skip, s.existing_pulls);
    let limits = (s.attempts, s.answer_timeout, s.follow_up_rounds, s.plan, s.status_labels);
    sha256_hex(format!("{:?}", (env!("CARGO_PKG_VERSION"), labels, limits, &rules.trust, &rules.base)))
}

impl Queue {
    /// Carries on from the last run's cache where that still holds.
    pub async fn open(reader: Reader) -> Result<Self> {
        let is_valid = |cached: &Backlog| cached.fingerprint == fingerprint(&reader.rules);
        let cached =
            reader.rules.settings.issue.is_none().then(|| reader.store.cache(CACHE)).flatten().filter(is_valid);
        let is_warm = cached.is_some();
        let mut queue = Self::empty(reader);
        if let Some(cached) = cached {
            queue.backlog = cached;
            queue.backlog.reconsider(|skip| skip.until().is_some());
        }
        queue.survey(is_warm).await?;
        if is_warm {
            queue.read_changes().await?;
        }
        Ok(queue)
    }

    pub(super) fn empty(reader: Reader) -> Self {
        let now = reader.github.now();
        let backlog = Backlog::new(fingerprint(&reader.rules), now);
        let (watch, busy, deferred, filters, spread) = Default::default();
        Self {
            reader,
            backlog,
            watch,
            busy,
            deferred,
            filters,
            spread,
            mentions_seen: 0,
            batch_size: MAX_BATCH,
            trust_read_at: now,
        }
    }

    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    pub(super) fn pinned(&self) -> Option<IssueNumber> {
        self.reader.rules.settings.issue
    }

    /// Reads the next page of issues: those with a priority label first.
    pub(super) async fn scan_on(&mut self) -> Result<()> {
        let Reader { github, rules, store, .. } = &self.reader;
        if self.filters.is_none() {
            let spell = async |labels: &[String]| try_join_all(labels.iter().map(|label| github.spelling(label))).await;
            let settings = &rules.settings;
            let required = &settings.labels[..settings.labels.len().min(1)];
            self.filters = Some(tokio::try_join!(spell(required), spell(&settings.priority_labels))?);
        }
        let (required, priority) = self.filters.as_ref().expect("just set");
        self.backlog.priority_scan.is_finished |= priority.is_empty();
        let is_priority = !self.backlog.priority_scan.is_finished;
        let (scan, labels) =
            if is_priority { (&self.backlog.priority_scan, priority) } else { (&self.backlog.scan, required) };
        let mentions = self.mentions_seen >= MAX_BATCH && rules.settings.existing_pulls == ExistingPulls::Any;
        let page = github.scan(scan.cursor.as_deref(), labels, mentions).await?;
        // A job may have been admitted in a way that a summary does not show, such as by `--issue`.
        let is_misjudged = |summary: &&Summary| {
            screen(summary, rules).is_err_and(|skip| !matches!(skip, SkipReason::HasPull(_)))
                && store.has_job(summary.number)
        };
        let misjudged: BTreeSet<_> = page.issues.iter().filter(is_misjudged).map(|summary| summary.number).collect();
        self.backlog.add_page(page, is_priority);
        misjudged.into_iter().for_each(|issue| self.backlog.set(issue, Found::Ready(None)));
        Ok(())
    }

    /// Has the issue read soon.
    pub fn look_at(&mut self, issue: IssueNumber) {
        if self.pinned().is_none_or(|pinned| pinned == issue) {
            self.backlog.changed.insert(issue);
        }
    }

    /// Reads a batch of the issues that have changed, starting nothing. Empty when there are none left.
    pub async fn read_changed(&mut self) -> Result<Vec<IssueSnapshot>> {
        let idle = self.backlog.changed.iter().filter(|issue| self.is_free(**issue));
        let batch: Vec<_> = idle.take(self.batch_size).copied().collect();
        self.read(&batch).await
    }

    /// Reads the head of the queue, scanning further if need be. Empty when nothing there could start. The
    /// readings are in the order of work; each call that finds too little should be followed by a `bolder` one.
    pub async fn read_head(&mut self, capacity: Capacity, bolder: u32) -> Result<Vec<IssueSnapshot>> {
        let (spread, rival_seen_at) = self.spread;
        let spread = if self.reader.github.now() < rival_seen_at + SPREAD_LASTS { spread } else { 0 };
        loop {
            let mut head = self.backlog.candidates(&self.reader.rules);
            head.retain(|(rank, summary)| self.is_free(summary.number) && capacity.admits(*rank));
            let wanted =
                if spread > 0 { MAX_BATCH } else { capacity.slots.saturating_mul(4usize.saturating_pow(bolder)) };
            let batch: Vec<_> = head.iter().take(wanted.min(self.batch_size)).map(|(_, it)| it.number).collect();
            if !batch.is_empty() || self.backlog.scan.is_finished || !capacity.admits(Rank::Oldest) {
                let snapshots = self.read(&batch).await?;
                return Ok(self.leave_to_others(snapshots, spread));
            }
            self.scan_on().await?;
        }
    }

    /// Moves the first `count` free issues to the back. They are counted in fresh readings, on which instances
    /// agree, and not in what each remembers of the others' claims.
    fn leave_to_others(&self, snapshots: Vec<IssueSnapshot>, count: usize) -> Vec<IssueSnapshot> {
        let takes_its_turn = |snapshot: &IssueSnapshot| {
            matches!(snapshot.verdict, Verdict::Work(_))
                && matches!(self.rank(snapshot.issue), Some(Rank::Priority | Rank::Oldest))
        };
        let is_suspect = |snapshot: &IssueSnapshot| self.rank(snapshot.issue) == Some(Rank::Suspect);
        let (mut free, rest): (Vec<_>, Vec<_>) = snapshots.into_iter().partition(takes_its_turn);
        let (last, first): (Vec<_>, Vec<_>) = rest.into_iter().partition(is_suspect);
        let count = count.min(free.len().saturating_sub(1));
        free.rotate_left(count);
        first.into_iter().chain(free).chain(last).collect()
    }

    async fn read(&mut self, batch: &[IssueNumber]) -> Result<Vec<IssueSnapshot>> {
        if batch.is_empty() {
            return Ok(Vec::new());
        }
        let snapshots = self.reader.read(batch).await;
        self.batch_size = if snapshots.is_ok() { MAX_BATCH.min(self.batch_size + 1) } else { batch.len().div_ceil(4) };
        let snapshots = snapshots?;
        snapshots.iter().for_each(|snapshot| self.note(snapshot));
        Ok(snapshots)
    }

    pub(super) fn note(&mut self, snapshot: &IssueSnapshot) {
        let issue = snapshot.issue;
        self.backlog.changed.remove(&issue);
        self.watch.note(snapshot, &self.reader.rules);
        let found = match &snapshot.verdict {
            Verdict::Work(_) if self.rank(issue) == Some(Rank::Urgent) => Found::Ready(Some(Rank::Urgent)),
            Verdict::Work(job) => Found::Ready(Rank::of(job, snapshot.job.as_ref())),
            Verdict::Skip(skip) => Found::Skipped(Box::new(skip.clone())),
        };
        match snapshot.verdict {
            Verdict::Skip(SkipReason::HasPull(_)) => self.mentions_seen += 1,
            Verdict::Skip(SkipReason::Claimed { .. }) => self.spread.1 = self.reader.github.now(),
            Verdict::Skip(SkipReason::Unknown { .. }) => self.defer(issue),
            _ => {}
        }
        match (&snapshot.verdict, &snapshot.thread) {
            (Verdict::Skip(SkipReason::Closed), _) => self.backlog.remove(issue),
            (Verdict::Skip(SkipReason::Gone), _) => {
                self.backlog.remove(issue);
                self.watch.remove(issue);
            }
            (_, Some(thread)) => self.backlog.record(thread, found),
            (_, None) => self.backlog.set(issue, found),
        }
    }

    /// Puts an issue at the very head.
    pub async fn hurry(&mut self, issue: IssueNumber) -> Result<IssueSnapshot> {
        self.deferred.remove(&issue);
        let snapshot = self.read(&[issue]).await?.remove(0);
        if matches!(snapshot.verdict, Verdict::Work(_)) {
            self.backlog.set(issue, Found::Ready(Some(Rank::Urgent)));
        }
        Ok(snapshot)
    }

    pub fn rank(&self, issue: IssueNumber) -> Option<Rank> {
        Some(self.backlog.entry(issue)?.rank(&self.reader.rules))
    }

    pub fn hand_out(&mut self, issue: IssueNumber) {
        self.busy.insert(issue);
    }

    /// A worker is done with the issue. With `rest_until`, it is left alone for so long.
    pub fn take_back(&mut self, issue: IssueNumber, job: Option<&Job>, rest_until: Option<Timestamp>) {
        self.busy.remove(&issue);
        job.and_then(Job::open_pull).into_iter().for_each(|pull| self.watch.add(issue, pull.number));
        self.look_at(issue);
        self.backlog.set(issue, Found::Unread);
        if let Some(until) = rest_until {
            self.deferred.insert(issue, Deferral { until, length: Duration::ZERO });
        }
    }

    /// Leaves the issue for one poll, and for twice as long each time that the trouble recurs.
    pub fn defer(&mut self, issue: IssueNumber) {
        let now = self.reader.github.now();
        self.deferred.retain(|_, deferral| now < deferral.until + LONGEST_DEFERRAL);
        let doubled = self.deferred.get(&issue).map(|earlier| LONGEST_DEFERRAL.min(2 * earlier.length));
        let length = self.reader.rules.settings.poll.0.max(doubled.unwrap_or_default());
        self.deferred.insert(issue, Deferral { until: now + length, length });
        self.look_at(issue);
    }

    /// Has the issue read soon, even if it was deferred.
    pub fn look_at_now(&mut self, issue: IssueNumber) {
        self.deferred.remove(&issue);
        self.look_at(issue);
    }

    fn is_free(&self, issue: IssueNumber) -> bool {
        let is_deferred = self.deferred.get(&issue).is_some_and(|deferral| deferral.until > self.reader.github.now());
        !is_deferred && !self.busy.contains(&issue)
    }

    /// After losing an election to `ahead` claims, this instance goes that much further down the queue. The
    /// losers of one election each have a different count, so they part.
    pub fn spread_out(&mut self, ahead: usize) {
        self.spread = (ahead.saturating_sub(1) * self.reader.rules.settings.jobs, self.reader.github.now());
    }

    /// The issues that have an open pull request of bib's.
    pub fn in_review(&self) -> impl Iterator<Item = IssueNumber> {
        self.watch.issues()
    }

    /// What is likely to come next.
    pub fn upcoming(&self, count: usize) -> Vec<Queued> {
        let candidates = self.backlog.candidates(&self.reader.rules).into_iter().map(|(_, summary)| summary);
        let idle = candidates.filter(|summary| !self.busy.contains(&summary.number));
        idle.take(count).map(|summary| Queued { issue: summary.number, title: summary.title.clone() }).collect()
    }

    /// The issues seen so far that are passed over, and why.
    pub fn skipped(&self) -> impl Iterator<Item = (&Summary, SkipReason)> {
        self.backlog.entries().filter_map(|entry| Some((&entry.summary, entry.skip_reason(&self.reader.rules)?)))
    }

    pub fn is_scanned(&self) -> bool {
        self.backlog.scan.is_finished
    }

    pub fn save(&mut self) -> Result<()> {
        // After a crash, nothing else would bring these back.
        self.backlog.changed.extend(&self.busy);
        if self.pinned().is_some() { Ok(()) } else { self.reader.store.save_cache(CACHE, &self.backlog) }
    }
}
