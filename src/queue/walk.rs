//! Walks the backlog, reading no more of it than it takes to find the next piece of work.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};

use super::backlog::{Backlog, Found, Rank};
use super::watch::Watch;
use super::{Pass, Reader, Reading, Rules, Verdict};
use crate::config::ExistingPulls;
use crate::error::Result;
use crate::event::Queued;
use crate::github::{Change, Summary};
use crate::marker;
use crate::model::{IssueNumber, IssueState, Job, Login, Task, sha256_hex};
use crate::trust::Command;

const CACHE: &str = "backlog";
/// Linking or unlinking a pull request makes no news, so now and then everything is looked at anew.
const SWEEP_EVERY: SignedDuration = SignedDuration::from_hours(6);
/// How far back a new scan looks for commands on issues that it would otherwise rule out.
const COMMANDS_SINCE: SignedDuration = SignedDuration::from_hours(30 * 24);
const WRITERS_EVERY: SignedDuration = SignedDuration::from_mins(10);
const MAX_BATCH: usize = 20;
const LISTING_REQUESTS: usize = 4;

/// How much work may start.
#[derive(Debug, Clone, Copy)]
pub struct Room {
    pub slots: usize,
    /// Of those, how many may lead to one more open pull request.
    pub pulls: usize,
}

pub struct Listing {
    pub issues: Vec<Listed>,
    /// How many of bib's pull requests are open.
    pub open_pulls: usize,
}

pub struct Listed {
    pub issue: IssueNumber,
    pub title: String,
    pub verdict: Result<(Task, Rank), Pass>,
}

pub struct Queue {
    reader: Reader,
    backlog: Backlog,
    watch: Watch,
    /// Issues that a worker has.
    busy: BTreeSet<IssueNumber>,
    /// The label that narrows the scan, and then the priority labels, as the repository spells them.
    filters: Option<(Vec<String>, Vec<String>)>,
    /// Scans ask for mentions only once they have proved common, since that makes every page slower.
    mentions_seen: usize,
    /// How many ready issues to leave to other instances, after a collision with them.
    spread: usize,
    writers_read_at: Timestamp,
}

fn fingerprint(rules: &Rules) -> String {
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
            // Whoever was working on these may have finished.
            queue.backlog.reconsider(|pass| matches!(pass, Pass::Claimed { .. } | Pass::Unknown { .. }));
        }
        queue.survey(is_warm).await?;
        if is_warm {
            queue.read_news().await?;
        }
        Ok(queue)
    }

    /// Judges the whole backlog anew: the work in its order, and then what is passed over. With `unfiltered`,
    /// that includes the issues that lack a required label.
    pub async fn list(reader: Reader, unfiltered: bool) -> Result<Listing> {
        let mut queue = Self::empty(reader);
        queue.filters = unfiltered.then(Default::default);
        queue.survey(false).await?;
        while !queue.is_scanned() {
            queue.scan_on().await?;
        }
        let Reader { rules, store, .. } = queue.reader.clone();
        let with_job = queue.backlog.entries().map(|entry| entry.summary.number).filter(|issue| store.has_job(*issue));
        let candidates = queue.backlog.candidates(&rules).into_iter().map(|(_, summary)| summary.number);
        let unread: BTreeSet<_> = with_job.chain(candidates).chain(queue.backlog.changed.iter().copied()).collect();

        let (reader, unread) = (queue.reader.clone(), Vec::from_iter(unread));
        let mut batches =
            stream::iter(unread.chunks(MAX_BATCH)).map(|batch| reader.read(batch)).buffered(LISTING_REQUESTS);
        let mut tasks = BTreeMap::new();
        while let Some(readings) = batches.try_next().await? {
            for reading in readings {
                queue.note(&reading);
                match reading.verdict {
                    Verdict::Work(job) => tasks.extend(job.attempt.map(|attempt| (reading.issue, attempt.task))),
                    Verdict::Pass(Pass::Gone) if rules.is_named(reading.issue) => {
                        return Err(reader.no_such(reading.issue));
                    }
                    Verdict::Pass(_) => {}
                }
            }
        }
        let listed =
            |summary: &Summary, verdict| Listed { issue: summary.number, title: summary.title.clone(), verdict };
        let work = queue.backlog.candidates(&rules).into_iter();
        let work = work.filter_map(|(rank, summary)| Some(listed(summary, Ok((tasks.remove(&summary.number)?, rank)))));
        let issues = work.chain(queue.passed().map(|(summary, pass)| listed(summary, Err(pass)))).collect();
        Ok(Listing { issues, open_pulls: queue.in_review().count() })
    }

    fn empty(reader: Reader) -> Self {
        let now = reader.github.now();
        let backlog = Backlog::new(fingerprint(&reader.rules), now);
        let (watch, busy) = Default::default();
        Self { reader, backlog, watch, busy, filters: None, mentions_seen: 0, spread: 0, writers_read_at: now }
    }

    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    fn pinned(&self) -> Option<IssueNumber> {
        self.reader.rules.settings.issue
    }

    /// Finds what a scan would rule out unseen: bib's own pull requests, and writers' commands.
    async fn survey(&mut self, is_warm: bool) -> Result<()> {
        if let Some(issue) = self.pinned() {
            (self.backlog.scan.is_finished, self.backlog.priority_scan.is_finished) = (true, true);
            self.backlog.changed.insert(issue);
            return Ok(());
        }
        let Reader { github, rules, .. } = self.reader.clone();
        let is_command =
            |author: &Login, body: &str| rules.trust.is_writer(Some(author)) && Command::in_text(body).is_some();
        let commanded = async {
            if is_warm {
                Ok(BTreeSet::new())
            } else {
                github.commented(github.now() - COMMANDS_SINCE, is_command).await
            }
        };
        let first_page = async { if is_warm { Ok(()) } else { self.scan_on().await } };
        let (pulls, commanded, ()) = tokio::try_join!(github.open_pulls(), commanded, first_page)?;
        for pull in pulls {
            rules.issue_of(&pull).into_iter().for_each(|issue| self.watch.add(issue, pull.number));
        }
        self.backlog.changed.extend(self.watch.issues().chain(commanded));
        Ok(())
    }

    /// Reads the next page of issues: those with a priority label first.
    async fn scan_on(&mut self) -> Result<()> {
        let Reader { github, rules, .. } = &self.reader;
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
        self.backlog.add_page(page, is_priority);
        Ok(())
    }

    /// Asks what has changed, for free while nothing has. Returns those of the changed issues that a worker has.
    pub async fn poll(&mut self) -> Result<Vec<IssueNumber>> {
        self.read_news().await?;
        let Reader { github, rules, .. } = &self.reader;
        self.backlog.changed.extend(self.watch.changed(github, &rules.base).await?);
        let now = github.now();
        self.backlog.reconsider(|pass| pass.until().is_some_and(|until| until <= now));
        Ok(self.backlog.changed.extract_if(.., |issue| self.busy.contains(issue)).collect())
    }

    async fn read_news(&mut self) -> Result<()> {
        let github = self.reader.github.clone();
        let mut feed = self.backlog.feed.clone();
        let changes = github.changes(&mut feed).await?;
        let now = github.now();
        // Before anybody's new words are judged, it must be known whether they still have write access.
        if changes.as_ref().is_none_or(|changes| !changes.is_empty()) || now > self.writers_read_at + WRITERS_EVERY {
            self.read_writers().await?;
        }
        let is_stale =
            now > self.backlog.begun_at + SWEEP_EVERY || self.backlog.fingerprint != fingerprint(&self.reader.rules);
        match changes.filter(|_| !is_stale) {
            Some(changes) => changes.into_iter().for_each(|change| self.take_in(change)),
            None => self.sweep(now).await?,
        }
        self.backlog.feed = feed;
        Ok(())
    }

    async fn read_writers(&mut self) -> Result<()> {
        if self.reader.rules.trust.writers.is_some() {
            let writers = Some(self.reader.github.writers().await?);
            if writers != self.reader.rules.trust.writers {
                Arc::make_mut(&mut self.reader.rules).trust.writers = writers;
            }
        }
        self.writers_read_at = self.reader.github.now();
        Ok(())
    }

    /// Starts over, reading again every issue that a summary alone might rule out wrongly.
    async fn sweep(&mut self, now: Timestamp) -> Result<()> {
        self.backlog.reconsider(|pass| !matches!(pass, Pass::HasPull(_) | Pass::LacksLabel(_) | Pass::Merged));
        let mut fresh = Backlog::new(fingerprint(&self.reader.rules), now);
        let ready = self.backlog.entries().filter(|entry| matches!(entry.found, Found::Ready(_)));
        fresh.changed = ready.map(|entry| entry.summary.number).chain(self.busy.iter().copied()).collect();
        fresh.changed.append(&mut self.backlog.changed);
        self.backlog = fresh;
        let surveyed = self.survey(false).await;
        if surveyed.is_err() {
            // So that the next poll sweeps again.
            self.backlog.fingerprint.clear();
        }
        surveyed
    }

    fn take_in(&mut self, change: Change) {
        match change {
            Change::Pull { number, body } => {
                let issue = self.watch.issue_of(number).or_else(|| marker::pull_issue(&body, &self.reader.rules.names));
                issue.into_iter().for_each(|issue| self.look_at(issue));
            }
            Change::Issue { summary: Summary { number, .. }, .. } if self.pinned().is_some() => self.look_at(number),
            Change::Issue { summary, state, has_comments } => {
                let issue = summary.number;
                let has_job = self.reader.store.has_job(issue);
                if has_job || self.busy.contains(&issue) || (has_comments && state == IssueState::Open) {
                    self.look_at(issue);
                }
                match state {
                    IssueState::Open => self.backlog.update(summary),
                    IssueState::Closed => {
                        self.backlog.remove(issue);
                        self.backlog.reconsider(|pass| matches!(pass, Pass::HasBlockers | Pass::HasSubIssues));
                    }
                }
            }
        }
    }

    /// Has the issue read soon.
    pub fn look_at(&mut self, issue: IssueNumber) {
        if self.pinned().is_none_or(|pinned| pinned == issue) {
            self.backlog.changed.insert(issue);
        }
    }

    /// Reads a batch of the issues that have changed, starting nothing. Empty when there are none left.
    pub async fn read_changed(&mut self) -> Result<Vec<Reading>> {
        let idle = self.backlog.changed.iter().filter(|issue| !self.busy.contains(issue));
        let batch: Vec<_> = idle.take(MAX_BATCH).copied().collect();
        self.read(&batch).await
    }

    /// Reads the head of the queue, scanning further if need be. Empty when nothing there could start. The
    /// readings are in the order of work; each call that finds too little should be followed by a `bolder` one.
    pub async fn read_head(&mut self, room: Room, bolder: u32) -> Result<Vec<Reading>> {
        loop {
            let mut head = self.backlog.candidates(&self.reader.rules);
            head.retain(|(rank, summary)| {
                !self.busy.contains(&summary.number) && (room.pulls > 0 || !rank.adds_a_pull())
            });
            let in_turn = head.iter().position(|(rank, _)| *rank >= Rank::Priority).unwrap_or(head.len());
            let spread = self.spread.min((head.len() - in_turn).saturating_sub(1));
            head[in_turn..].rotate_left(spread);
            let size = room.slots.saturating_mul(4usize.saturating_pow(bolder)).min(MAX_BATCH);
            let batch: Vec<_> = head.iter().take(size).map(|(_, summary)| summary.number).collect();
            if !batch.is_empty() || self.backlog.scan.is_finished || room.pulls == 0 {
                return self.read(&batch).await;
            }
            self.scan_on().await?;
        }
    }

    async fn read(&mut self, batch: &[IssueNumber]) -> Result<Vec<Reading>> {
        if batch.is_empty() {
            return Ok(Vec::new());
        }
        let readings = self.reader.read(batch).await?;
        readings.iter().for_each(|reading| self.note(reading));
        Ok(readings)
    }

    fn note(&mut self, reading: &Reading) {
        let issue = reading.issue;
        self.backlog.changed.remove(&issue);
        self.watch.note(reading, &self.reader.rules);
        let found = match &reading.verdict {
            Verdict::Work(_) if self.rank(issue) == Some(Rank::Urgent) => Found::Ready(Some(Rank::Urgent)),
            Verdict::Work(job) => Found::Ready(Rank::of(job, reading.job.as_ref())),
            Verdict::Pass(pass) => Found::Passed(Box::new(pass.clone())),
        };
        self.mentions_seen += usize::from(matches!(reading.verdict, Verdict::Pass(Pass::HasPull(_))));
        match (&reading.verdict, &reading.thread) {
            (Verdict::Pass(Pass::Closed), _) => self.backlog.remove(issue),
            (Verdict::Pass(Pass::Gone), _) => {
                self.backlog.remove(issue);
                self.watch.remove(issue);
            }
            (_, Some(thread)) => self.backlog.record(thread, found),
            (_, None) => self.backlog.set(issue, found),
        }
    }

    /// Puts an issue at the very head.
    pub async fn hurry(&mut self, issue: IssueNumber) -> Result<Reading> {
        let reading = self.read(&[issue]).await?.remove(0);
        if matches!(reading.verdict, Verdict::Work(_)) {
            self.backlog.set(issue, Found::Ready(Some(Rank::Urgent)));
        }
        Ok(reading)
    }

    pub fn rank(&self, issue: IssueNumber) -> Option<Rank> {
        Some(self.backlog.entry(issue)?.rank(&self.reader.rules))
    }

    pub fn hand_out(&mut self, issue: IssueNumber) {
        self.busy.insert(issue);
    }

    /// A worker is done with the issue. With a `pass`, it is left alone until that lapses.
    pub fn take_back(&mut self, issue: IssueNumber, job: Option<&Job>, pass: Option<Pass>) {
        self.busy.remove(&issue);
        job.and_then(Job::open_pull).into_iter().for_each(|pull| self.watch.add(issue, pull.number));
        if pass.is_none() {
            self.look_at(issue);
        }
        self.backlog.set(issue, pass.map_or(Found::Unread, |pass| Found::Passed(Box::new(pass))));
    }

    /// After losing an election to `ahead` claims, this instance goes that much further down the queue. The
    /// losers of one election each have a different count, so they part.
    pub fn spread_out(&mut self, ahead: usize) {
        self.spread = ahead.saturating_sub(1);
    }

    /// Once no other instance is at work, the oldest issue comes first again.
    pub fn close_ranks(&mut self) {
        let is_claimed = |found: &Found| matches!(found, Found::Passed(pass) if matches!(**pass, Pass::Claimed { .. }));
        if self.spread > 0 && !self.backlog.entries().any(|entry| is_claimed(&entry.found)) {
            self.spread = 0;
        }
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
    pub fn passed(&self) -> impl Iterator<Item = (&Summary, Pass)> {
        self.backlog.entries().filter_map(|entry| Some((&entry.summary, entry.pass(&self.reader.rules)?)))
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
