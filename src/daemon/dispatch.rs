//! Acts on what the queue has read: records what changed, and starts work where there is room.

use jiff::{SignedDuration, Timestamp};

use super::run::{Daemon, Done, RunMode, Running};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Event, Queued};
use crate::job::{self, ActiveJob, Order, WorkerHandle};
use crate::model::{IssueNumber, Job, Status, Write};
use crate::queue::{Capacity, IssueSnapshot, SkipReason, Verdict};

pub const MIN_FREE_BYTES: u64 = 1_000_000_000;
const UPCOMING_SHOWN: usize = 30;
const REMIND_OF_VOUCHES_AFTER: SignedDuration = SignedDuration::from_hours(6);

/// What the operator has been told, so that it is not said again on every poll.
#[derive(Default)]
pub struct Said {
    pub trouble: Option<String>,
    pause: Option<Pause>,
    is_idle: bool,
    upcoming: Vec<Queued>,
    unvouched: Option<(usize, Timestamp)>,
    skip: Option<SkipReason>,
}

#[derive(Clone, PartialEq)]
struct Pause {
    reason: String,
    until: Option<Timestamp>,
}

impl From<job::Limit> for Pause {
    fn from(limit: job::Limit) -> Self {
        Self { reason: limit.reason, until: Some(limit.until) }
    }
}

impl Daemon {
    pub(super) async fn advance(&mut self) -> Result<()> {
        // What becomes of the work that `once` has done is for the next run to read.
        self.done.iter().for_each(|done| self.queue.defer(done.job.number()));
        loop {
            let snapshots = self.queue.read_changed().await?;
            if snapshots.is_empty() {
                break;
            }
            for snapshot in snapshots {
                self.record_or_defer(snapshot).await?;
            }
        }
        if self.done.is_some() {
            return Ok(());
        }
        self.fill().await?;
        let pause = self.capacity().map_or_else(Some, |capacity| self.holding_back(capacity));
        // Waiting for reviewers is a way of being idle. Any other pause keeps `once` from doing its job.
        let is_capped = self.capacity().is_ok_and(|capacity| capacity.pulls == 0);
        if let Some(Pause { reason, until }) = pause.as_ref().filter(|_| !is_capped)
            && self.mode == RunMode::Once
            && self.running.is_empty()
        {
            let until = until.map(|until| format!(", until {until:.0}")).unwrap_or_default();
            return Err(Error::outside(format!("no work can start: {reason}{until}")));
        }
        self.report(pause);
        Ok(())
    }

    async fn fill(&mut self) -> Result<()> {
        for bolder in 0.. {
            let Some(capacity) = self.capacity().ok().filter(|capacity| capacity.slots > 0) else { break };
            let head = self.queue.read_head(capacity, bolder).await?;
            if head.is_empty() {
                break;
            }
            for snapshot in head {
                let rank = self.queue.rank(snapshot.issue);
                let order = self.record_or_defer(snapshot).await?;
                let fits = self.capacity().ok().zip(rank).is_some_and(|(capacity, rank)| capacity.admits(rank));
                order.into_iter().filter(|_| fits).for_each(|order| self.begin(order, true));
            }
        }
        Ok(())
    }

    /// One issue's trouble must not hold up the rest.
    async fn record_or_defer(&mut self, snapshot: IssueSnapshot) -> Result<Option<Order>> {
        let issue = snapshot.issue;
        self.record_snapshot(snapshot).await.or_else(|error| {
            self.queue.defer(issue);
            if error.kind == ErrorKind::Setup || self.mode == RunMode::Once {
                return Err(error);
            }
            self.cx.events.about(issue).warn(format!("{error}; bib will try again"));
            Ok(None)
        })
    }

    fn capacity(&self) -> Result<Capacity, Pause> {
        let (cx, now) = (&self.cx, self.cx.github.now());
        let for_now = |reason: &str| Pause { reason: reason.into(), until: None };
        self.breaker.pause(now).cloned().or(cx.spending.dollar_limit(now)).map(Pause::from).map_or(Ok(()), Err)?;
        if cx.store.free_space().is_ok_and(|free| free < MIN_FREE_BYTES) {
            return Err(for_now("less than 1 GB of disk is free; `bib gc` frees some"));
        }
        if cx.github.is_short_of_writes() {
            return Err(for_now("GitHub allows 500 writes an hour, and the rest are kept for work under way"));
        }
        let uncounted =
            self.running.values().filter(|it| it.is_new_attempt && it.handle.ahead.borrow().is_none()).count();
        let attempts = cx.spending.attempts_left(now).unwrap_or(0).saturating_sub(uncounted);

        let slots = match self.mode {
            RunMode::Forever => {
                cx.settings.jobs.saturating_sub(self.running.values().filter(|it| it.holds_slot).count())
            }
            RunMode::Once => usize::from(self.done.is_none() && self.running.values().all(Running::is_outvoted)),
        };
        let pulls = match cx.settings.max_open_pulls {
            cap if cap == 0 || cx.settings.issue.is_some() => usize::MAX,
            cap => cap.saturating_sub(self.open_pulls()),
        };
        Ok(Capacity { slots, attempts, pulls })
    }

    /// Attempts under way count, since each may end in one.
    fn open_pulls(&self) -> usize {
        let under_way =
            self.running.iter().filter(|(_, it)| it.adds_a_pull && !it.is_outvoted()).map(|(issue, _)| *issue);
        self.queue.in_review().chain(under_way).collect::<std::collections::BTreeSet<_>>().len()
    }

    /// What keeps a free slot from the issues that wait, if anything.
    fn holding_back(&self, capacity: Capacity) -> Option<Pause> {
        if capacity.slots == 0 || (self.queue.is_scanned() && self.queue.upcoming(1).is_empty()) {
            return None;
        }
        let cap = self.cx.settings.max_open_pulls;
        let reason = format!(
            "new issues wait for reviewers: {cap} of bib's pull requests are open or under way (`--max-open-pulls`)"
        );
        let capped = (capacity.pulls == 0).then_some(Pause { reason, until: None });
        capped.or_else(|| self.cx.spending.attempts_left(self.cx.github.now()).err().map(Pause::from))
    }

    /// Brings the disk and GitHub in line with a reading. Returns its work, if that can begin as it stands.
    pub(super) async fn record_snapshot(&mut self, snapshot: IssueSnapshot) -> Result<Option<Order>> {
        let IssueSnapshot { issue, saved, mut job, thread, pull, verdict, reactions } = snapshot;
        let (cx, rules) = (self.cx.clone(), self.queue.reader().rules.clone());
        if saved.is_none() {
            cx.store.job_or_set_aside(issue, &cx.events)?;
        }
        if let Some(job) = job.as_ref().filter(|job| Some(*job) != saved.as_ref()) {
            cx.save(job)?;
            self.note_change(saved.as_ref(), job);
        }
        if let Verdict::Skip(skip) = &verdict {
            self.explain(issue, skip)?;
        }
        let Some(thread) = thread else { return Ok(None) };

        let reactions = reactions
            .into_iter()
            .filter(|it| matches!(it, Write::React { comment, .. } if self.reacted.insert(*comment)));
        let reactions: Vec<_> = reactions.collect();
        let has_backlog = job.as_ref().is_some_and(Job::has_undelivered_writes);
        if job.is_some() || !reactions.is_empty() {
            let stand_in = || Job::new(thread.issue.clone(), thread.branch.clone());
            let active = ActiveJob::new(&cx, &rules, job.clone().unwrap_or_else(stand_in), thread.clone());
            active.catch_up().await?;
            for reaction in &reactions {
                active.send_now(reaction).await.unwrap_or_else(|error| active.events.warn(error.to_string()));
            }
            job = job.map(|_| active.job());
            if let (Some(job), Verdict::Skip(skip)) = (&job, &verdict)
                && !matches!(skip, SkipReason::Claimed { .. })
            {
                active.mirror_labels().await;
                let head = rules.own_pull(job, &thread).map(|pull| &pull.head);
                match job::remove_if_finished(&cx, job, head).await {
                    Ok(true) => active.events.info("removed the worktree, since the job is over"),
                    Ok(false) => {}
                    Err(error) => active.events.warn(format!("could not remove the worktree: {error}")),
                }
            }
        }
        Ok(match verdict {
            // With a backlog, the verdict was about a job that has changed since. It is read again in its turn.
            Verdict::Work(work) if !has_backlog => Some(Order { job: *work, before: job, thread, pull, rules }),
            _ => None,
        })
    }

    fn note_change(&mut self, saved: Option<&Job>, job: &Job) {
        let Some(saved) = saved.filter(|saved| saved.pull != job.pull) else { return };
        let (Some(pull), Some(url)) = (&job.pull, &job.url) else { return };
        let was_unfinished = saved.progress.status == Status::Pending;
        if was_unfinished || saved.pull.is_some() {
            self.cx.events.about(job.number()).info(format!("pull request {}: {url}", pull.state));
        }
        // Finding the pull request whose reply was lost is a piece of work.
        if was_unfinished && self.mode == RunMode::Once && self.running.is_empty() && self.done.is_none() {
            self.done = Some(Done { job: job.clone(), published: job.open_pull().is_some() });
        }
    }

    /// Says why an issue is passed over, where the operator has named it or the reason is trouble.
    fn explain(&mut self, issue: IssueNumber, skip: &SkipReason) -> Result<()> {
        let (events, is_named) = (self.cx.events.about(issue), self.cx.settings.issue == Some(issue));
        match skip {
            SkipReason::Gone if is_named => return Err(self.queue.reader().no_such(issue)),
            SkipReason::Unknown { cause, .. } if is_named && self.mode == RunMode::Once => {
                return Err(Error::outside(cause));
            }
            SkipReason::Unknown { cause, .. } => events.warn(format!("passed over for now: {cause}")),
            _ if is_named && self.done.is_none() && self.said.skip.replace(skip.clone()).as_ref() != Some(skip) => {
                events.info(format!("nothing to do: {skip}"));
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn begin(&mut self, order: Order, holds_slot: bool) {
        let issue = order.job.number();
        let handle = WorkerHandle { shutdown: self.shutdown.clone(), ..WorkerHandle::default() };
        let (adds_a_pull, is_new_attempt) = (order.adds_a_pull(), order.is_new_attempt());
        self.queue.hand_out(issue);
        self.running.insert(issue, Running { handle: handle.clone(), holds_slot, adds_a_pull, is_new_attempt });
        self.workers.spawn(job::work(self.cx.clone(), order, handle));
    }

    fn report(&mut self, pause: Option<Pause>) {
        let events = self.cx.events.clone();
        if pause != self.said.pause {
            events
                .emit(pause.clone().map_or(Event::Resumed, |Pause { reason, until }| Event::Paused { reason, until }));
        }
        let upcoming = self.queue.upcoming(UPCOMING_SHOWN);
        if upcoming != self.said.upcoming {
            events.emit(Event::Queue(upcoming.clone()));
        }
        self.remind_of_vouches();
        let is_idle = self.running.is_empty() && pause.is_none();
        // For a named issue, `explain` has said why.
        if is_idle && !self.said.is_idle && self.cx.settings.issue.is_none() {
            events.emit(Event::Idle);
        }
        (self.said.pause, self.said.upcoming, self.said.is_idle) = (pause, upcoming, is_idle);
    }

    fn remind_of_vouches(&mut self) {
        let now = self.cx.github.now();
        let (told, since) = self.said.unvouched.unwrap_or((0, Timestamp::MIN));
        if now < since + REMIND_OF_VOUCHES_AFTER {
            return;
        }
        let count = self.queue.skipped().filter(|(_, skip)| skip.wants_vouch()).count();
        if count > told {
            self.said.unvouched = Some((count, now));
            self.cx.events.info(format!(
                "{}{count} {} for a writer's vouch. To admit one, give it the label `{}` or comment `/bib` on it; \
                 `--issue N` takes one now, and `--trust anyone` takes all",
                if self.queue.is_scanned() { "" } else { "at least " },
                if count == 1 { "issue waits" } else { "issues wait" },
                self.cx.settings.trigger_label
            ));
        }
    }
}
