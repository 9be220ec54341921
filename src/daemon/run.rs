//! The daemon's state and its main loop.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_util::sync::CancellationToken;

use super::circuit_breaker::{CircuitBreaker, wait_after};
use super::dispatch::Said;
use crate::claim;
use crate::error::{Error, ErrorKind, Result};
use crate::github::RetryPolicy;
use crate::job::{self, Context, Ending, Report, Terms, WorkerHandle};
use crate::model::{CommentId, CommitId, Directive, IssueNumber, Job, Status};
use crate::queue::Queue;
use crate::state::Lock;

const INBOX_EVERY: Duration = Duration::from_millis(500);
const SAVE_QUEUE_EVERY: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunMode {
    Forever,
    /// One piece of work. A lost election is none.
    Once,
}

/// The piece of work that [`RunMode::Once`] did.
pub struct Done {
    pub job: Job,
    /// A pull request was opened or updated.
    pub published: bool,
}

pub(super) struct Running {
    pub handle: WorkerHandle,
    pub holds_slot: bool,
    pub adds_a_pull: bool,
    pub is_new_attempt: bool,
}

impl Running {
    pub fn is_outvoted(&self) -> bool {
        self.handle.ahead.borrow().is_some_and(|ahead| ahead > 0)
    }
}

pub struct Daemon {
    pub(super) cx: Arc<Context>,
    pub(super) queue: Queue,
    pub(super) mode: RunMode,
    pub(super) workers: JoinSet<Report>,
    pub(super) running: BTreeMap<IssueNumber, Running>,
    pub(super) breaker: CircuitBreaker,
    pub(super) shutdown: CancellationToken,
    pub(super) done: Option<Done>,
    pub(super) said: Said,
    /// Commands that have had their reaction in this run.
    pub(super) reacted: HashSet<CommentId>,
    /// How often in a row the outside has held up each issue.
    outages: BTreeMap<IssueNumber, u32>,
    /// The issues whose attempts the model service has failed twice.
    suspects: HashSet<IssueNumber>,
    /// The commit of the base branch on which configured set-up last failed.
    broken_base: Option<CommitId>,
    _lock: Lock,
}

enum Wake {
    Poll,
    Inbox,
    Directive(Directive),
    SlotFree,
    Finished(Box<Report>),
    SaveQueue,
}

impl Daemon {
    pub(super) fn new(cx: Arc<Context>, mut queue: Queue, lock: Lock) -> Result<Self> {
        let mut suspects = HashSet::new();
        let issues = cx.settings.issue.map_or_else(|| cx.store.numbers(), |issue| Ok(vec![issue]))?;
        for issue in issues {
            let Some(job) = cx.store.job_or_set_aside(issue, &cx.events)? else { continue };
            let may_go_on = job.progress.status == Status::Pending && job.progress.tries < cx.settings.attempts;
            if may_go_on || job.attempt.is_some() || job.has_undelivered_writes() || job.open_pull().is_some() {
                queue.look_at(issue);
            }
            suspects.extend(job.attempt.filter(|attempt| attempt.is_suspect()).map(|_| issue));
        }
        Ok(Self {
            cx,
            queue,
            mode: RunMode::Forever,
            workers: JoinSet::new(),
            running: BTreeMap::new(),
            breaker: CircuitBreaker::default(),
            shutdown: CancellationToken::new(),
            done: None,
            said: Said::default(),
            reacted: HashSet::new(),
            outages: BTreeMap::new(),
            suspects,
            broken_base: None,
            _lock: lock,
        })
    }

    pub fn context(&self) -> &Context {
        &self.cx
    }

    /// Works until `quit`, or to the given extent. Whatever ends it, the workers release their claims first.
    pub async fn run(
        mut self,
        mode: RunMode,
        directives: UnboundedReceiver<Directive>,
        quit: &CancellationToken,
    ) -> Result<Option<Done>> {
        self.mode = mode;
        // The next poll tries again anyway, and until then one failing request must not hold up all else.
        let retry_policy = if mode == RunMode::Forever { RetryPolicy::Brief } else { RetryPolicy::Full };
        let served = quit.run_until_cancelled(retry_policy.during(self.serve(directives))).await.unwrap_or(Ok(()));
        if self.running.values().any(|running| !running.is_outvoted()) {
            self.cx.events.info("stopping; unfinished work is kept");
        }
        self.shutdown.cancel();
        while let Some(report) = self.next_report().await {
            self.take_report(report).unwrap_or_else(|error| self.cx.events.warn(error.to_string()));
        }
        self.save_queue();
        served.map(|()| self.done)
    }

    async fn serve(&mut self, mut directives: UnboundedReceiver<Directive>) -> Result<()> {
        let [mut poll, mut inbox, mut save_queue] =
            [self.cx.settings.poll.0, INBOX_EVERY, SAVE_QUEUE_EVERY].map(|period| {
                let mut timer = interval_at(Instant::now() + period, period);
                timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
                timer
            });
        let mut has_changes = true;
        loop {
            if has_changes {
                let advanced = self.advance().await;
                self.tolerate(advanced)?;
            }
            if self.mode == RunMode::Once && (self.done.is_some() || self.running.is_empty()) {
                return Ok(());
            }
            let holding = self.running.values().filter(|running| running.holds_slot);
            let slots: Vec<_> =
                holding.map(|running| Box::pin(running.handle.slot.clone().cancelled_owned())).collect();
            let wake = tokio::select! {
                Some(report) = self.next_report() => Wake::Finished(Box::new(report)),
                _ = async { select_all(slots).await }, if !slots.is_empty() => Wake::SlotFree,
                Some(directive) = directives.recv() => Wake::Directive(directive),
                _ = inbox.tick() => Wake::Inbox,
                _ = poll.tick() => Wake::Poll,
                _ = save_queue.tick() => Wake::SaveQueue,
            };
            let handled = self.handle(wake).await;
            has_changes = *handled.as_ref().unwrap_or(&true);
            self.tolerate(handled.map(drop))?;
        }
    }

    /// Returns whether there may be something new to do.
    async fn handle(&mut self, wake: Wake) -> Result<bool> {
        match wake {
            Wake::Inbox => return self.read_inbox().await,
            Wake::SaveQueue => self.save_queue(),
            Wake::Poll => {
                for issue in self.queue.poll().await? {
                    self.running.get(&issue).into_iter().for_each(|running| running.handle.changed.notify_one());
                }
                self.queue.poll_pulls().await?;
                self.resume_if_base_moved().await?;
                self.said.trouble = None;
            }
            Wake::Directive(directive) => match self.direct(directive).await {
                Ok(done) => self.cx.events.info(done),
                Err(refusal) => self
                    .cx
                    .events
                    .warn(refusal.hint.iter().fold(refusal.to_string(), |it, hint| format!("{it} ({hint})"))),
            },
            Wake::SlotFree => {
                for running in self.running.values_mut().filter(|it| it.holds_slot && it.handle.slot.is_cancelled()) {
                    running.holds_slot = false;
                    if let Some(ahead @ 1..) = *running.handle.ahead.borrow() {
                        self.queue.spread_out(ahead);
                    }
                }
            }
            Wake::Finished(report) => self.take_report(*report)?,
        }
        Ok(true)
    }

    /// It asks git, which costs none of GitHub's quota.
    async fn resume_if_base_moved(&mut self) -> Result<()> {
        let Some(broken) = &self.broken_base else { return Ok(()) };
        let mirror = &self.cx.mirror;
        let tips = self.cx.github.with_token(|token| async move { mirror.fetch(None, None, &token).await }).await?;
        if tips.base != *broken {
            self.broken_base = None;
            self.breaker.release();
        }
        Ok(())
    }

    /// A daemon waits out all but a wrong set-up. `once` has nothing to wait for.
    fn tolerate(&mut self, result: Result<()>) -> Result<()> {
        match result {
            Err(error) if error.kind != ErrorKind::Setup && self.mode == RunMode::Forever => {
                if self.said.trouble.replace(error.to_string()) != self.said.trouble {
                    self.cx.events.warn(format!("{error}; bib will try again"));
                }
                Ok(())
            }
            other => other,
        }
    }

    async fn next_report(&mut self) -> Option<Report> {
        Some(self.workers.join_next().await?.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic())))
    }

    /// Waits for a worker that is about to end.
    pub(super) async fn wait_for(&mut self, issue: IssueNumber) -> Result<()> {
        while self.running.contains_key(&issue)
            && let Some(report) = self.next_report().await
        {
            self.take_report(report)?;
        }
        Ok(())
    }

    fn take_report(&mut self, Report { issue, job, ending, model_worked }: Report) -> Result<()> {
        let now = self.cx.github.now();
        self.running.remove(&issue);
        let earlier_outages = self.outages.remove(&issue).unwrap_or_default();
        let rest_until = match &ending {
            Ending::Failed(error) if matches!(error.kind, ErrorKind::Outside) => {
                self.outages.insert(issue, earlier_outages + 1);
                // A verified commit is safe from other instances only while the claim lasts.
                let lease =
                    job.as_ref().filter(|job| claim::is_held(job)).map(|_| self.cx.settings.claim_timeout.0 / 2);
                Some(lease.into_iter().fold(now + wait_after(earlier_outages), |until, half| until.min(now + half)))
            }
            _ => None,
        };
        self.queue.take_back(issue, job.as_ref(), rest_until);
        let was_suspect = self.suspects.remove(&issue);
        if model_worked {
            self.settle_suspects(!was_suspect)?;
        }
        self.suspects
            .extend(job.as_ref().and_then(|job| job.attempt.as_ref()).filter(|it| it.is_suspect()).map(|_| issue));

        let published = matches!(ending, Ending::Published);
        match ending {
            Ending::Again => return Ok(()),
            Ending::Outvoted { ahead } => {
                self.queue.spread_out(ahead);
                return Ok(());
            }
            Ending::Done | Ending::Published => {
                self.broken_base.take_if(|_| self.breaker.pause(now).is_none());
                self.breaker.succeeded();
            }
            Ending::Failed(error) => {
                let ends_once = self.mode == RunMode::Once && !matches!(error.kind, ErrorKind::Work | ErrorKind::Issue);
                if error.kind == ErrorKind::Setup || ends_once {
                    return Err(with_reassurance(error));
                }
                if error.kind == ErrorKind::BaseBranch {
                    self.broken_base = job.as_ref().and_then(|job| job.base.clone());
                }
                self.breaker.failed(issue, &error, now);
            }
        }
        self.done = job.map(|job| Done { job, published }).filter(|_| self.mode == RunMode::Once);
        Ok(())
    }

    /// The model service has just worked. If it did so for an issue that it had never failed, then the
    /// suspects are to blame for their own failures. If it did so for a suspect, it was only down.
    fn settle_suspects(&mut self, are_to_blame: bool) -> Result<()> {
        for issue in self.suspects.extract_if(|issue| !self.running.contains_key(issue)).collect::<Vec<_>>() {
            let mut job = self.cx.store.job(issue)?;
            let Some(job) = job.as_mut().filter(|job| job.attempt.as_ref().is_some_and(|it| it.is_suspect())) else {
                continue;
            };
            if are_to_blame {
                let publisher = self.cx.publisher(issue);
                job::charge(
                    job,
                    &Terms { settings: &self.cx.settings, publisher: &publisher, now: self.cx.github.now() },
                );
            }
            job.attempt.iter_mut().for_each(|attempt| attempt.model_failures = 0);
            self.cx.save(job)?;
            self.queue.look_at(issue);
        }
        Ok(())
    }

    fn save_queue(&mut self) {
        self.queue.save().unwrap_or_else(|error| self.cx.events.warn(error.to_string()));
    }
}

/// Adds, where the error has no remedy of its own, that nothing is lost.
fn with_reassurance(error: Error) -> Error {
    if error.hint.is_some() { error } else { error.hint("no attempt was spent, and the next run resumes the work") }
}
