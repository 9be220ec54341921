//! The steps of an attempt: the agent's turn, bib's judgement of it, repairs, and publishing.

use std::sync::Arc;

use backon::Retryable;
use tokio_util::sync::CancellationToken;

use super::conclusion::{Halt, Outcome};
use super::conversation::{Allowance, Conversation};
use super::policy::{self, Response, Setback};
use super::{ActiveJob, brief};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Event, Phase};
use crate::gate::{JobChecks, SetupFailure, Usage};
use crate::git::{Tips, Worktree};
use crate::github::backoff;
use crate::model::{Attempt, Receipt, ReceiptStatus, Step, Task};
use crate::queue::PullView;

pub struct Pipeline {
    pub(super) active: Arc<ActiveJob>,
    pub(super) pull: Option<PullView>,
    slot: CancellationToken,
    pub(super) allowance: Allowance,
    // Agents are declared before the checkouts that they run in, so that they end first.
    pub(super) author: Option<Conversation>,
    /// A session in a throwaway checkout: the reviewer's, or the one that writes a recipe.
    pub(super) helper: Option<Conversation>,
    /// Agents that are on their way out.
    closing: tokio::task::JoinSet<()>,
    site: Option<WorkSite>,
    pub(super) helper_site: Option<Worktree>,
    pub(super) checks: Option<JobChecks>,
    /// How set-up failed in the author's worktree.
    pub(super) setup_failure: Option<SetupFailure>,
    /// The agent has been shown errors that block nothing, which happens once.
    pub(super) has_shown_doubts: bool,
}

/// Where the author works, and what GitHub held when it was made ready.
pub(super) struct WorkSite {
    pub worktree: Worktree,
    pub tips: Tips,
    pub usage: Usage,
}

/// What a step leads to.
pub(super) enum Next {
    Step(Step),
    Setback(Setback),
    End(Outcome),
}

/// Waits out a passing failure of the network.
pub(super) async fn with_retries<T, F: Future<Output = Result<T>>>(action: impl FnMut() -> F) -> Result<T> {
    action.retry(backoff()).when(|error: &Error| error.kind == ErrorKind::Outside).await
}

impl Pipeline {
    pub fn new(active: Arc<ActiveJob>, pull: Option<PullView>, slot: CancellationToken) -> Self {
        let (allowance, closing) = (Allowance::new(active.cx.settings.timeout), tokio::task::JoinSet::new());
        Self {
            active,
            pull,
            slot,
            allowance,
            author: None,
            helper: None,
            closing,
            site: None,
            helper_site: None,
            checks: None,
            setup_failure: None,
            has_shown_doubts: false,
        }
    }

    pub(super) fn attempt(&self) -> Attempt {
        self.active.with(|job| job.attempt.clone()).expect("a job has its attempt until that is concluded")
    }

    pub(super) fn site(&self) -> &WorkSite {
        self.site.as_ref().expect("only publishing needs no checkout")
    }

    pub fn model_worked(&self) -> bool {
        self.allowance.model_worked
    }

    pub(super) async fn fetch(&self) -> Result<Tips> {
        let (cx, job) = (&self.active.cx, self.active.job());
        let fork = job.fork.as_ref().map(|fork| cx.address.sibling(fork));
        let branch = Some(&job.branch).filter(|_| !job.from_fork || fork.is_some());
        let fork = fork.as_ref();
        with_retries(|| cx.github.with_token(|token| async move { cx.mirror.fetch(branch, fork, &token).await })).await
    }

    /// Makes the checkout and the agent ready, at no cost but time.
    pub async fn prepare(&mut self) -> Result<()> {
        let Attempt { task, step, .. } = self.attempt();
        if task == Task::HandOver || matches!(step, Step::Publish { .. }) {
            return Ok(());
        }
        let (active, tips) = (self.active.clone(), self.fetch().await?);
        let (worktree, usage) = if task.commits() {
            self.open_worktree(&tips).await?
        } else {
            let job = active.job();
            let commit = tips.branch.as_ref().filter(|_| job.open_pull().is_some()).unwrap_or(&tips.base);
            (
                active.cx.mirror.throwaway(active.issue, &job.branch, commit, &active.cx.github.token().await?).await?,
                Usage::Used,
            )
        };
        self.site = Some(WorkSite { worktree, tips, usage });
        if self.attempt().has_result() {
            return Ok(());
        }
        // A recipe costs money, so it waits for the election, and the author waits for the recipe.
        if task.commits() && self.own_checks().await?.wants_recipe() {
            return Ok(());
        }
        self.start_author().await
    }

    /// The job's own worktree: as it was left, or new from the pushed branch, or else from the base.
    async fn open_worktree(&self, tips: &Tips) -> Result<(Worktree, Usage)> {
        let is_unused = self.has_unused_worktree(tips).await;
        if is_unused && self.active.with(|job| job.base.as_ref() != Some(&tips.base)) {
            // Nothing has been built on the old base, and the new one may mend what kept the work from starting.
            self.active.cx.mirror.remove_worktree(self.active.issue).await?;
            self.active.with(|job| job.base = None);
        }
        let (active, job) = (&self.active, self.active.job());
        let (mirror, start) = (&active.cx.mirror, tips.branch.as_ref().unwrap_or(&tips.base));
        let fork_point = mirror.history().merge_base(start, &tips.base)?.ok_or_else(|| {
            Error::issue(format!(
                "the branch `{}` exists and has nothing in common with `{}`",
                job.branch, active.rules.base
            ))
            .hint("delete that branch, or run `bib retry --fresh`")
        })?;
        let was_rewritten = match (&job.pushed, &tips.branch) {
            (Some(pushed), Some(tip)) => mirror.history().has(pushed) && !mirror.history().is_ancestor(pushed, tip)?,
            _ => false,
        };
        if job.base.is_none() || was_rewritten {
            // Whatever is there belongs to an earlier start, to a job whose file was lost, or to a branch that a
            // person has since rebased.
            mirror.set_worktree_aside(active.issue).await?;
            active.update(|job| {
                (job.base, job.pushed) = (Some(fork_point.clone()), None);
                job.attempt.iter_mut().for_each(|attempt| attempt.step = Step::Agent);
            })?;
        }
        let worktree = mirror.worktree(active.issue, &job.branch, start, &active.cx.github.token().await?).await?;
        if worktree.is_new() && job.base.as_ref().is_some_and(|base| *base != fork_point) {
            active.update(|job| job.base = Some(fork_point))?;
        }
        if !worktree.is_new() || *start != tips.base {
            // What cannot be merged here is left to the agent: `judge` insists on it.
            worktree.catch_up(tips, &active.cx.github.token().await?).await?;
        }
        let is_unused = is_unused || (worktree.is_new() && tips.branch.is_none());
        Ok((worktree, if is_unused { Usage::Unused } else { Usage::Used }))
    }

    /// Whether an earlier run made the worktree, and stopped before it prompted an agent there.
    async fn has_unused_worktree(&self, tips: &Tips) -> bool {
        let job = self.active.job();
        let was_prompted = job.session.is_some() || job.failure.is_some() || job.progress.tries > 0;
        match self.active.cx.mirror.existing_worktree(self.active.issue, &job.branch) {
            Some(worktree) if !was_prompted && tips.branch.is_none() && !self.attempt().has_result() => {
                worktree.state().await.is_ok_and(|state| state.uncommitted.is_empty() && Some(state.head) == job.base)
            }
            _ => false,
        }
    }

    pub async fn run(&mut self) -> Result<Outcome, Halt> {
        let mut setbacks = Vec::new();
        loop {
            let attempt = self.attempt();
            // Approving is the operator's act, and starts no agent.
            let rounds = if attempt.approval.is_some() { 0 } else { self.active.cx.settings.repair_rounds };
            let next = match attempt.step {
                _ if attempt.task == Task::HandOver => Next::End(Outcome::HandedOver),
                Step::Agent => self.consult(&attempt, setbacks.last()).await?,
                Step::Gate => self.judge(&attempt, (rounds as usize).saturating_sub(setbacks.len())).await?,
                Step::Publish { commit } => {
                    self.dismiss_agents();
                    self.slot.cancel();
                    Next::End(self.publish(&commit).await?)
                }
            };
            match next {
                Next::End(outcome) => return Ok(outcome),
                Next::Step(step) => self.move_to(step, None)?,
                Next::Setback(setback) => {
                    let Setback { failure, .. } = &setback;
                    match policy::respond(&setback, &setbacks, rounds) {
                        Response::Repair => self.active.events.info(format!("back to the agent: {}", failure.summary)),
                        Response::Fail => return Err(Halt::Unrepaired(setback)),
                        Response::Block => return Ok(Outcome::Rejected(failure.detail.clone())),
                    }
                    self.move_to(Step::Agent, Some(setback.text()))?;
                    setbacks.push(setback);
                }
            }
        }
    }

    fn move_to(&self, step: Step, failure: Option<String>) -> Result<()> {
        self.active.update(|job| {
            job.failure = failure.or(job.failure.take());
            job.attempt.iter_mut().for_each(|attempt| attempt.step = step.clone());
        })
    }

    /// One turn of the author's: on the brief, or on the last setback if it has had the brief.
    async fn consult(&mut self, attempt: &Attempt, setback: Option<&Setback>) -> Result<Next, Halt> {
        let active = self.active.clone();
        if self.author.is_none() {
            self.learn_recipe().await?;
            self.start_author().await?;
        }
        active.events.emit(Event::Phase(if setback.is_some() { Phase::Repairing } else { Phase::Working }));
        let (is_briefed, is_resumed) =
            self.author.as_ref().map(|it| (it.has_spoken(), it.is_resumed())).unwrap_or_default();
        let prompt = match setback.filter(|_| is_briefed) {
            Some(setback) => brief::repair(setback, &attempt.task),
            None => {
                let checks = self.checks.as_ref().map(|checks| (checks.plan(), self.setup_failure.as_ref()));
                brief::for_author(&active, attempt, &self.site().tips, self.pull.as_ref(), checks, is_resumed).await?
            }
        };
        let author = self.author.as_mut().expect("just started");
        let reply = author.ask(&prompt, policy::accepted(&attempt.task), &mut self.allowance).await?;
        let cost_is_known = author.require_cost();

        let next = match reply {
            Err(setback) => Next::Setback(setback),
            Ok(receipt @ Receipt { status: ReceiptStatus::Solved | ReceiptStatus::Answer, .. })
                if attempt.task.commits() =>
            {
                active.with(|job| job.result = Some(receipt));
                Next::Step(Step::Gate)
            }
            Ok(receipt) => Next::End(Outcome::Said(receipt)),
        };
        if let (Err(_), Next::Step(step)) = (&cost_is_known, &next) {
            // The turn has been paid for, whatever it cost.
            self.move_to(step.clone(), None)?;
        }
        cost_is_known?;
        Ok(next)
    }

    pub(super) fn dismiss_helper(&mut self) {
        let (helper, site) = (self.helper.take(), self.helper_site.take());
        self.closing.spawn(async move {
            Conversation::close(helper).await;
            drop(site);
        });
    }

    fn dismiss_agents(&mut self) {
        self.dismiss_helper();
        self.closing.spawn(Conversation::close(self.author.take()));
    }

    /// Tells the agents to go at once. The future ends when they, and all that they started, are gone.
    pub fn close(mut self) -> impl Future<Output = ()> {
        self.dismiss_agents();
        self.checks = None;
        async move {
            while self.closing.join_next().await.is_some() {}
            drop(self);
        }
    }
}
