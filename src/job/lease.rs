//! Wins a claim and keeps it: the election, the heartbeat, and the watch for any reason to stop.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::ActiveJob;
use super::conclusion::Halt;
use super::outbox::{Sent, detached};
use crate::claim::{self, ELECTION, Posted};
use crate::error::ErrorKind;
use crate::github::Thread;
use crate::model::{Claim, ClaimStatus, HoldReason, Job, PullState, Step, Token};
use crate::queue::{self, SkipReason};

/// The wall clock is looked at this often, since timers stand still while a laptop sleeps.
const TICK: Duration = Duration::from_secs(1);

impl ActiveJob {
    /// Saves the attempt with its claim, before any of it reaches GitHub. An attempt keeps one comment however
    /// often it is `resumed`, and rounds on a pull request use the comment that announced it.
    pub(super) fn prepare_claim(&self, resumed: bool) -> crate::error::Result<Sent> {
        let expires_at = self.now() + self.cx.settings.claim_timeout.0;
        self.update(|job| {
            if self.rules.from_fork {
                return Sent::Never;
            }
            let shown = job.claim.as_ref().and_then(|claim| self.lease_shown(&claim.token));
            let is_held = claim::is_held(job);
            job.electing |= !is_held || shown.is_none();
            job.progress.revision = job.progress.revision.saturating_add(u32::from(!is_held));
            let mut record = claim::record(job);
            // Should this instance vanish, its attempt has been spent.
            if job.attempt.as_ref().is_some_and(|it| it.task.works_on_issue()) {
                record.tries = record.tries.saturating_add(1);
            }
            let earlier = job.claim.take().filter(|_| is_held || resumed || job.pull.is_some());
            let sent = if earlier.is_some() { Sent::Perhaps } else { Sent::Never };
            job.claim = Some(Claim {
                comment_id: earlier.as_ref().and_then(|claim| claim.comment_id),
                token: earlier.map_or_else(Token::random, |claim| claim.token),
                repo: self.rules.repo().clone(),
                issue: self.issue,
                status: ClaimStatus::Working,
                expires_at,
                detail: None,
                url: job.url.clone().filter(|_| job.pull.is_some()),
                job: Some(record),
            });
            sent
        })
    }

    /// Until when the claim is live, going by the last reading of the issue.
    fn lease_shown(&self, token: &Token) -> Option<Timestamp> {
        let thread = self.thread();
        self.rules.claims(&thread).find(token).filter(|own| own.is_live(self.now())).map(Posted::expires_at)
    }

    pub(super) async fn elect(self: &Arc<Self>, sent: Sent) -> Result<(), Halt> {
        let Some(token) = self.with(|job| Some(job.claim.as_ref()?.token.clone())) else { return Ok(()) };
        let lease = self.lease_shown(&token);
        self.write_claim(sent).await?;
        // A claim that has won, and has not lapsed since, need not win again.
        if !self.with(|job| job.electing) && lease.is_some_and(|until| self.now() < until) {
            return self.recheck().await;
        }
        self.with(|job| job.electing = true);

        let posted = Instant::now();
        // Most losers can tell at the first look. The third gives newer rivals of a reused comment time to withdraw.
        for look in 0..3 {
            sleep_until(posted + ELECTION * look).await;
            let thread = self.reread().await?.ok_or(Halt::Withdrawn(SkipReason::Gone))?;
            let (job, claims, now) = (self.job(), self.rules.claims(&thread), self.now());
            let Some((claim, id)) = job.claim.as_ref().and_then(|claim| Some((claim, claim.comment_id?))) else {
                return Err(Halt::ClaimLost);
            };
            match claims.ahead_of(claim, id, now) {
                0 => self.objection(&job, &thread)?,
                ahead => return Err(Halt::Outvoted { ahead }),
            }
            if look > 0 && (sent == Sent::Never || claims.stands_alone(&token, now)) {
                self.with(|job| job.electing = false);
                return Ok(());
            }
        }
        Err(Halt::Outvoted { ahead: 1 })
    }

    fn objection(&self, job: &Job, thread: &Thread) -> Result<(), Halt> {
        let is_about_pull = job.open_pull().is_some();
        let is_first = job.attempt.as_ref().is_some_and(|attempt| attempt.task.works_on_issue());
        let ends_it = |state| is_first || (is_about_pull && state != PullState::Open);
        match self.rules.own_pull(job, thread) {
            Some(pull) if ends_it(pull.state) => Err(Halt::Overtaken(Box::new(pull.clone()))),
            _ => queue::objection(job, thread, &self.rules).map_err(Halt::Withdrawn),
        }
    }

    /// Makes sure, in one request, that the claim still holds and the work is still wanted.
    pub(super) async fn recheck(&self) -> Result<(), Halt> {
        let thread = self.reread().await?.ok_or(Halt::Withdrawn(SkipReason::Gone))?;
        let (job, now) = (self.job(), self.now());
        self.objection(&job, &thread)?;
        let Some(claim) = &job.claim else { return Ok(()) };
        let claims = self.rules.claims(&thread);
        let own =
            claims.find(&claim.token).filter(|own| own.claim.status == ClaimStatus::Working).ok_or(Halt::ClaimLost)?;
        match claims.usurper(own.comment.id, now) {
            Some(rival) => Err(Halt::Withdrawn(SkipReason::Claimed { until: rival.expires_at() })),
            None if claim.expires_at <= now => Err(Halt::ClaimExpired),
            None => Ok(()),
        }
    }

    /// Runs until the attempt must stop. `changed` says that the issue or its pull request has changed.
    pub(super) async fn keep(self: &Arc<Self>, changed: &Notify) -> Halt {
        let Err(halt) = tokio::try_join!(self.heartbeat(changed), self.expiry(), self.watch(changed));
        halt
    }

    fn lease_left(&self) -> Option<Duration> {
        let expires_at = self.with(|job| Some(job.claim.as_ref()?.expires_at))?;
        Some(expires_at.duration_since(self.now()).try_into().unwrap_or_default())
    }

    async fn expiry(&self) -> Result<Infallible, Halt> {
        while self.lease_left() != Some(Duration::ZERO) {
            sleep(TICK).await;
        }
        Err(Halt::ClaimExpired)
    }

    /// Renews the lease when a third of it has passed, and keeps trying for as long as it lasts.
    async fn heartbeat(self: &Arc<Self>, changed: &Notify) -> Result<Infallible, Halt> {
        let lease = self.cx.settings.claim_timeout.0;
        loop {
            sleep(TICK).await;
            if !self.lease_left().is_some_and(|left| !left.is_zero() && left <= lease * 2 / 3) {
                continue;
            }
            match detached(self.clone().renew(lease)).await {
                Ok(true) => changed.notify_one(),
                Ok(false) => return Err(Halt::ClaimLost),
                Err(error) => {
                    self.events.warn(format!("could not renew the claim, and will try again: {error}"));
                    sleep(lease / 30).await;
                }
            }
        }
    }

    /// Returns whether the comment is still there. The lease is extended only once GitHub has confirmed it.
    async fn renew(self: Arc<Self>, lease: Duration) -> crate::error::Result<bool> {
        let _pen = self.claim_writes.lock().await;
        let held = self.with(|job| job.claim.clone().filter(|_| claim::is_held(job)));
        let Some((held, id)) = held.and_then(|claim| claim.comment_id.map(|id| (claim, id))) else { return Ok(true) };
        let renewed = Claim { expires_at: self.now() + lease, ..held.clone() };
        let is_there = self.cx.github.try_edit_comment(id, &claim::comment(&renewed)).await?;
        self.with(|job| {
            job.claim.iter_mut().filter(|claim| **claim == held).for_each(|claim| *claim = renewed.clone())
        });
        Ok(is_there)
    }

    async fn watch(&self, changed: &Notify) -> Result<Infallible, Halt> {
        loop {
            changed.notified().await;
            let seen = self.look_for_reason_to_stop().await;
            // Publishing makes its own rechecks, and would be mistaken here for somebody else's work.
            let is_publishing =
                self.with(|job| job.attempt.as_ref().is_some_and(|a| matches!(a.step, Step::Publish { .. })));
            match seen {
                _ if is_publishing => {}
                Err(Halt::Failed(error)) if error.kind == ErrorKind::Outside => {
                    sleep(self.cx.settings.poll.0).await;
                    changed.notify_one();
                }
                // Only a lost or expired claim is worth throwing the agent's work away for.
                Err(Halt::Failed(error)) => self.events.warn(error.to_string()),
                other => other?,
            }
        }
    }

    async fn look_for_reason_to_stop(&self) -> Result<(), Halt> {
        self.recheck().await?;
        let job = self.job();
        let Some(pull) = job.open_pull() else { return Ok(()) };
        let remarks = self.cx.github.pull(pull.number).await?.remarks;
        let comments = remarks.iter().map(|remark| &remark.comment);
        let unhandled = comments.filter(|comment| !job.progress.handled.pull.covers(comment.id, comment.created_at));
        if queue::is_stopped(unhandled, &self.rules) {
            Err(Halt::Withdrawn(SkipReason::held(HoldReason::Stopped)))
        } else {
            Ok(())
        }
    }
}
