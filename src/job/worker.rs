//! Sees one attempt through, from its claim to the last write about it.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::conclusion::{Ending, Halt, Outcome, Terms, conclude};
use super::outbox::Sent;
use super::pipeline::Pipeline;
use super::{ActiveJob, Context};
use crate::claim;
use crate::error::{ErrorKind, Result};
use crate::event::{Event, Phase};
use crate::github::Thread;
use crate::model::{Claim, ClaimStatus, IssueNumber, Job, Task};
use crate::queue::{PullView, Rules};

/// How long a stopping bib waits for GitHub to take its last writes. The next run sends what is left.
const LAST_WORDS: Duration = Duration::from_secs(8);

pub struct Order {
    /// With the attempt to make.
    pub job: Job,
    /// What to put back if the election is lost.
    pub before: Option<Job>,
    pub thread: Thread,
    pub pull: Option<PullView>,
    pub rules: Arc<Rules>,
}

impl Order {
    fn resumes(&self) -> bool {
        let task = |job: &Job| job.attempt.as_ref().map(|attempt| std::mem::discriminant(&attempt.task));
        self.before.as_ref().is_some_and(|before| task(before) == task(&self.job))
    }

    /// Whether it may end in one more open pull request.
    pub fn adds_a_pull(&self) -> bool {
        self.job.attempt.as_ref().is_some_and(|attempt| attempt.task == Task::Fix)
    }

    /// Whether it counts towards the day's attempts.
    pub fn is_new_attempt(&self) -> bool {
        !self.resumes() && self.job.attempt.as_ref().is_some_and(|attempt| attempt.task != Task::HandOver)
    }
}

/// What passes between the daemon and one worker.
#[derive(Clone, Default)]
pub struct WorkerHandle {
    pub shutdown: CancellationToken,
    /// The operator stops this job.
    pub stop: CancellationToken,
    /// The issue or its pull request has changed.
    pub changed: Arc<Notify>,
    /// Cancelled by the worker once it needs no agent any more.
    pub slot: CancellationToken,
    /// Set by the worker once the election is decided: how many claims beat its own.
    pub ahead: watch::Sender<Option<usize>>,
}

pub struct Report {
    pub issue: IssueNumber,
    pub job: Option<Job>,
    pub ending: Ending,
    /// The model service answered at least once.
    pub model_worked: bool,
}

pub async fn work(cx: Arc<Context>, order: Order, handle: WorkerHandle) -> Report {
    let (resumes, is_new_attempt) = (order.resumes(), order.is_new_attempt());
    let Order { job, before, thread, pull, rules } = order;
    // A command to start afresh has moved the job to a branch that the issue was not read for.
    let thread = Thread { branch: job.branch.clone(), ..thread };
    let active = ActiveJob::new(&cx, &rules, job, thread);
    let had_worktree = cx.workspace.worktree(active.issue).exists();
    let mut pipeline = Pipeline::new(active.clone(), pull, handle.slot.clone());
    active.events.emit(Event::Phase(Phase::Claiming));

    let result = match active.prepare_claim(resumes) {
        Err(error) => Err(error.into()),
        Ok(sent) => tokio::select! {
            biased;
            () = handle.shutdown.cancelled() => Err(Halt::Shutdown),
            () = handle.stop.cancelled() => Err(Halt::Stopped),
            Err(halt) = hold_claim(&active, sent, is_new_attempt, &handle) => Err(halt),
            result = run(&mut pipeline, &handle) => result,
        },
    };
    let model_worked = pipeline.model_worked();
    let has_built =
        active.with(|job| job.attempt.as_ref().is_some_and(|it| it.task.commits() && it.approval.is_none()));
    // From here on the slot is free only if all went well: a failure may have to pause the daemon first.
    if let Err(Halt::Outvoted { ahead }) = result {
        handle.ahead.send_replace(Some(ahead));
    }
    if matches!(result, Ok(_) | Err(Halt::Outvoted { .. })) {
        handle.slot.cancel();
    }
    let agents_closed = pipeline.close();

    let has_won = !active.with(|job| job.electing);
    let (ending, summary, is_kept) = match result {
        Err(Halt::Outvoted { ahead }) => {
            withdraw(&active, before.clone());
            (Ending::Outvoted { ahead }, "left to another instance".to_owned(), before.is_some())
        }
        Err(Halt::Shutdown) if !has_won && !resumes => {
            withdraw(&active, before.clone());
            (Ending::Done, "stopped before it began".to_owned(), before.is_some())
        }
        result => {
            let (ending, summary) = conclude_attempt(&active, result);
            (ending, summary, true)
        }
    };
    let told = async {
        active.update(|_| ())?;
        tell_github(&active, has_won, &handle.shutdown).await
    };
    let (told, ()) = tokio::join!(told, agents_closed);
    let ending = match (told, ending) {
        (Err(error), Ending::Done | Ending::Published | Ending::Again) => Ending::Failed(error),
        (Err(error), ending) => {
            active.events.warn(error.to_string());
            ending
        }
        (Ok(()), ending) => ending,
    };

    let job = Some(active.job()).filter(|job| is_kept || job.has_undelivered_writes());
    if matches!(ending, Ending::Outvoted { .. }) || !is_kept {
        leave_no_trace(&active, job.is_none(), had_worktree)
            .await
            .unwrap_or_else(|error| active.events.warn(error.to_string()));
    }
    // An attempt that was only interrupted resumes soon. Any other job now waits for people.
    if has_built
        && let Some(job) = job.as_ref().filter(|job| job.attempt.is_none() || job.hold().is_some())
        && let Some(worktree) = cx.mirror.existing_worktree(active.issue, &job.branch)
        && let Err(error) = worktree.remove_ignored().await
    {
        active.events.warn(format!("could not remove the worktree's build output: {error}"));
    }
    active.events.emit(Event::Finished { summary, job: job.clone().map(Box::new) });
    Report { issue: active.issue, job, ending, model_worked }
}

async fn hold_claim(
    active: &Arc<ActiveJob>,
    sent: Sent,
    is_new_attempt: bool,
    handle: &WorkerHandle,
) -> Result<Infallible, Halt> {
    active.elect(sent).await?;
    if is_new_attempt {
        active.cx.spending.count_attempt(active.now())?;
    }
    active.with(|job| {
        let task = job.attempt.as_ref().map(|attempt| attempt.task.to_string()).unwrap_or_default();
        job.tell(active.now(), format!("{} work: {task}", if is_new_attempt { "began" } else { "resumed" }));
    });
    handle.ahead.send_replace(Some(0));
    let announce = async {
        active.deliver_outbox(Sent::Perhaps).await.unwrap_or_else(|error| active.events.warn(error.to_string()));
        active.mirror_labels().await;
        std::future::pending().await
    };
    tokio::select! {
        halt = active.keep(&handle.changed) => Err(halt),
        never = announce => never,
    }
}

/// The worktree and the agent are made ready during the election, but nothing is asked before it is won.
async fn run(pipeline: &mut Pipeline, handle: &WorkerHandle) -> Result<Outcome, Halt> {
    let (events, is_prepared) = (pipeline.active.events.clone(), AtomicBool::new(false));
    let prepare = pipeline.prepare().inspect(|_| is_prepared.store(true, Ordering::Relaxed));
    let won = async {
        drop(handle.ahead.subscribe().wait_for(|ahead| *ahead == Some(0)).await);
        if !is_prepared.load(Ordering::Relaxed) {
            events.emit(Event::Phase(Phase::SettingUp));
        }
    };
    tokio::join!(prepare, won).0?;
    pipeline.run().await
}

fn conclude_attempt(active: &ActiveJob, result: Result<Outcome, Halt>) -> (Ending, String) {
    let publisher = active.cx.publisher(active.issue);
    let terms = Terms { settings: &active.cx.settings, publisher: &publisher, now: active.now() };
    let (had_pull, had_hold) = active.with(|job| (job.pull.is_some(), job.progress.hold.clone()));
    let (ending, summary) = active.with(|job| conclude(job, result, &terms));
    let job = active.job();
    if let Some(url) = job.url.clone().filter(|_| !had_pull && job.pull.is_some()) {
        active.events.emit(Event::PullOpened { url });
    }
    let is_exhausted = matches!(&ending, Ending::Failed(error) if error.kind == ErrorKind::Work)
        && job.progress.tries >= terms.settings.attempts;
    if is_exhausted || (job.progress.hold != had_hold && job.hold().is_some_and(|hold| hold.needs_person())) {
        active.events.emit(Event::NeedsPerson { reason: summary.clone() });
    }
    (ending, summary)
}

/// Puts the job back as it was, except that the claim's comment must be released.
fn withdraw(active: &ActiveJob, before: Option<Job>) {
    let now = active.now();
    active.with(|job| {
        // A claim that a crash left standing has no earlier state to go back to.
        if before.as_ref().is_some_and(claim::is_held) {
            return claim::withdraw(job, now);
        }
        let ours = job.claim.take();
        *job = before.unwrap_or_else(|| Job::new(job.issue.clone(), job.branch.clone()));
        let Some(ours) = ours else { return };
        if job.claim.as_ref().is_none_or(|earlier| earlier.token != ours.token) {
            job.claim = Some(Claim { status: ClaimStatus::Released, expires_at: now, job: None, ..ours });
        }
        job.claim_pending = true;
    });
}

async fn tell_github(active: &Arc<ActiveJob>, has_won: bool, shutdown: &CancellationToken) -> Result<()> {
    let tell = async {
        active.deliver(Sent::Never).await?;
        if has_won && active.shows_labels() && active.reread().await?.is_some() {
            active.mirror_labels().await;
        }
        Ok(())
    };
    let out_of_time = async {
        shutdown.cancelled().await;
        tokio::time::sleep(LAST_WORDS).await;
        active.events.warn("GitHub is not answering; the next run will update the claim");
        Ok(())
    };
    tokio::select! {
        told = tell => told,
        given_up = out_of_time => given_up,
    }
}

async fn leave_no_trace(active: &ActiveJob, remove_job: bool, had_worktree: bool) -> Result<()> {
    if !had_worktree {
        active.cx.mirror.remove_worktree(active.issue).await?;
    }
    if remove_job { active.cx.store.remove(active.issue) } else { Ok(()) }
}
