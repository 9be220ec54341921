//! Carries out what the operator asks: from the dashboard, from another terminal, or on this command line.

use super::Daemon;
use crate::claim;
use crate::error::{Error, Result};
use crate::job::{self, Tidy};
use crate::model::{
    Approval, Attempt, Directive, Hold, HoldReason, IssueNumber, IssueState, Job, Planning, PullState, ReceiptStatus,
    Status, Step, Task,
};
use crate::queue::{self, Verdict};
use crate::state::{Answer, Inbox};

impl Daemon {
    /// Returns whether there was anything in it.
    pub(super) async fn read_inbox(&mut self) -> Result<bool> {
        let letters = Inbox::new(&self.cx.store).unanswered()?;
        let had_any = !letters.is_empty();
        for (letter, directive) in letters {
            let outcome = match directive {
                Some(directive) => self.direct(directive).await,
                None => Err(Error::setup("the running bib is of another release").hint("restart it")),
            };
            let refused = |error: Error| Answer::Refused { message: error.to_string(), hint: error.hint };
            letter.reply(&outcome.inspect(|done| self.cx.events.info(done)).map_or_else(refused, Answer::Done))?;
        }
        Ok(had_any)
    }

    /// Returns what was done, in words.
    pub async fn direct(&mut self, directive: Directive) -> Result<String> {
        match directive {
            Directive::Retry { issue: Some(issue), fresh } => self.retry(issue, fresh).await,
            Directive::Retry { issue: None, .. } => self.retry_all().await,
            Directive::Approve { issue, partial } => self.approve(issue, partial).await,
            Directive::Discard { issue } => self.discard(issue).await,
            Directive::Start { issue } => {
                self.check_idle(issue)?;
                self.hurry(issue).await.map(|_| format!("#{issue} goes next"))
            }
            Directive::Stop { issue } => {
                let running =
                    self.running.get(&issue).ok_or_else(|| Error::issue(format!("#{issue} is not running")))?;
                running.handle.stop.cancel();
                Ok(format!("stopping #{issue}"))
            }
            Directive::Collect => {
                let busy: Vec<_> = self.running.keys().copied().collect();
                Ok(Tidy::of(&self.cx).collect(&busy).await?.to_string())
            }
        }
    }

    fn check_idle(&self, issue: IssueNumber) -> Result<()> {
        match self.cx.settings.issue.filter(|pinned| *pinned != issue) {
            Some(pinned) => {
                Err(Error::issue(format!("the running bib works on #{pinned} alone")).hint("stop it first"))
            }
            None if self.running.contains_key(&issue) => {
                Err(Error::issue(format!("bib is working on #{issue}"))
                    .hint("wait for it, or stop it from the dashboard"))
            }
            None => Ok(()),
        }
    }

    /// The job as it stands here and on GitHub, less any `/bib stop`, which the operator overrules.
    async fn current(&mut self, issue: IssueNumber) -> Result<Job> {
        // An attempt that has told GitHub of its end may still be closing its agent.
        let has_ended = |job: Job| !claim::is_held(&job) && !self.queue.reader().rules.from_fork;
        if self.running.contains_key(&issue) && self.cx.store.job(issue)?.is_some_and(has_ended) {
            self.wait_for(issue).await?;
        }
        self.check_idle(issue)?;
        let reader = self.queue.reader();
        let (mut job, thread, pull) = reader.job(issue).await?;
        queue::dismiss_stop(&mut job, &thread, pull.as_ref(), &reader.rules);
        Ok(job)
    }

    /// Saves the operator's change, and has the claim tell other instances of it.
    fn record(&mut self, mut job: Job, story: &str) -> Result<()> {
        let now = self.cx.github.now();
        job.tell(now, story);
        let detail = job.claim.as_ref().and_then(|claim| claim.detail.clone());
        claim::close(&mut job, detail, now);
        self.queue.look_at_now(job.number());
        self.cx.save(&job)
    }

    /// Puts the issue first, and returns its work.
    async fn hurry(&mut self, issue: IssueNumber) -> Result<Option<job::Order>> {
        let snapshot = self.queue.hurry(issue).await?;
        if let Verdict::Skip(skip) = &snapshot.verdict {
            return Err(Error::issue(format!("#{issue} cannot start: {skip}")));
        }
        self.breaker.release();
        self.record_snapshot(snapshot).await
    }

    async fn retry(&mut self, issue: IssueNumber, fresh: bool) -> Result<String> {
        let (mut job, now) = (self.current(issue).await?, self.cx.github.now());
        let start_over = format!("`bib retry --issue {issue} --fresh` starts over on a new branch");
        let left_open = job.url.clone().filter(|_| fresh && job.open_pull().is_some());
        match job.pull.as_ref().map(|pull| pull.state) {
            _ if job.issue.state == IssueState::Closed && (fresh || job.open_pull().is_none()) => {
                return Err(Error::issue(format!("#{issue} is closed")).hint("reopen it first"));
            }
            _ if fresh => job.start_fresh(&self.queue.reader().rules.base, now),
            Some(PullState::Open) if job.hold().is_some() || self.cx.store.job(issue)?.as_ref() != Some(&job) => {
                job.retry()
            }
            Some(state) => {
                return Err(Error::issue(format!("the pull request for #{issue} is {state}")).hint(start_over));
            }
            None if job.progress.status == Status::HasPr => {
                return Err(Error::issue(format!("#{issue} has somebody else's pull request")).hint(start_over));
            }
            None if !self.cx.store.has_job(issue) && job.progress.revision == 0 => {
                return Err(Error::issue(format!("#{issue} has not been tried yet, so there is nothing to retry"))
                    .hint(format!("`bib once --issue {issue}` makes a first attempt")));
            }
            None => job.retry(),
        }
        // Naming the issue vouches for it.
        job.progress.named_at = Some(now);
        self.breaker.release();
        self.record(job, if fresh { "the operator started it afresh" } else { "the operator retried it" })?;
        Ok(match left_open {
            Some(url) => format!("#{issue} starts over on a new branch; {url} stays open until you close it"),
            None if fresh => format!("#{issue} starts over on a new branch"),
            None => format!("#{issue} will be tried again"),
        })
    }

    async fn retry_all(&mut self) -> Result<String> {
        let is_stuck =
            |job: &Job| matches!(job.progress.status, Status::Pending | Status::Blocked) && job.pull.is_none();
        let stuck =
            self.cx.store.jobs(&self.cx.events)?.filter(|job| is_stuck(job) && self.check_idle(job.number()).is_ok());
        let mut retried = Vec::new();
        for saved in stuck.collect::<Vec<_>>() {
            // Only a stop has to be looked up. Anything else that is new shows when the issue is read.
            let mut job =
                if saved.hold() == Some(&HoldReason::Stopped) { self.current(saved.number()).await? } else { saved };
            job.retry();
            job.tell(self.cx.github.now(), "the operator retried it");
            self.cx.save(&job)?;
            self.queue.look_at_now(job.number());
            retried.push(format!("#{}", job.number()));
        }
        self.breaker.release();
        if retried.is_empty() {
            return Err(Error::issue("there is no pending or blocked job to retry")
                .hint("`bib status` lists the jobs, and `bib queue` what is next"));
        }
        Ok(format!("{} will be tried again", retried.join(", ")))
    }

    async fn approve(&mut self, issue: IssueNumber, partial: bool) -> Result<String> {
        let mut job = self.current(issue).await?;
        let what = match job.hold().cloned() {
            Some(HoldReason::Plan { note }) if !partial => {
                job.progress.plan = Planning::Approved(note);
                "plan"
            }
            _ => {
                let attempt = self.approved_attempt(&job, partial).await?;
                let is_partial = attempt.approval == Some(Approval::Partial);
                job.attempt = Some(attempt);
                if is_partial { "partial work" } else { "change" }
            }
        };
        job.lift_hold();
        job.tell(self.cx.github.now(), format!("the operator approved the {what}"));
        let needs_slot = job.attempt.is_none();
        let before = self.cx.store.job(issue)?;
        self.cx.save(&job)?;
        match self.hurry(issue).await {
            Ok(order) => order.into_iter().filter(|_| !needs_slot).for_each(|order| self.begin(order, false)),
            // An approval that cannot be acted on now must not lie in wait.
            Err(refusal) => return before.map_or(Ok(()), |job| self.cx.save(&job)).and(Err(refusal)),
        }
        Ok(format!("approved the {what} for #{issue}"))
    }

    /// The attempt that checks the worktree's commits once more, and publishes them. What is sure to fail is
    /// refused here, so that a change that waits goes on waiting.
    async fn approved_attempt(&self, job: &Job, partial: bool) -> Result<Attempt> {
        let issue = job.number();
        let refuse = |why: &str, hint: String| Err(Error::issue(format!("#{issue} {why}")).hint(hint));
        let is_held = matches!(job.hold(), Some(HoldReason::SensitiveChange | HoldReason::ManualPublishing));
        let has_failed = job.pull.is_none() && job.failure.is_some() && job.progress.status != Status::Waiting;
        let waiting = match &job.attempt {
            // An approval that was interrupted.
            Some(attempt) if attempt.approval.is_some() && job.hold().is_none() => return Ok(attempt.clone()),
            attempt => attempt.clone().filter(|_| is_held),
        };
        let worktree = self.cx.mirror.existing_worktree(issue, &job.branch);
        let Some(worktree) = worktree.filter(|_| waiting.is_some() || has_failed) else {
            return match is_held {
                true => refuse(
                    "waits for approval, but its worktree is not here",
                    format!("approve it where it was made, or start over with `bib retry --issue {issue} --fresh`"),
                ),
                false => refuse("has nothing here that waits for approval", "`bib status` lists the jobs".into()),
            };
        };

        let state = worktree.state().await?;
        // A failed job that somebody has committed to since may have been mended.
        let may_pass = job.result.as_ref().is_some_and(|receipt| receipt.status == ReceiptStatus::Solved)
            && job.evidence.as_ref().is_some_and(|evidence| evidence.commit != state.head);
        let anew = || Attempt::new(Task::Fix, job.progress.handled.clone());
        let (attempt, approval) = match waiting {
            Some(attempt) => (attempt, Approval::Whole),
            None if job.base.as_ref() == Some(&state.head) => {
                return refuse("has no commit to publish", format!("`bib path {issue}` prints where its edits are"));
            }
            None if partial => (anew(), Approval::Partial),
            None if may_pass => (anew(), Approval::Whole),
            None => {
                let hint = format!("`bib approve {issue} --partial` publishes its commits with the failure stated");
                return refuse("has no verified change", hint);
            }
        };
        if !state.uncommitted.is_empty() {
            let hint = format!("commit or remove them in `{}`", worktree.path().display());
            return refuse("has uncommitted changes in its worktree", hint);
        }
        Ok(Attempt { step: Step::Gate, approval: Some(approval), ..attempt })
    }

    async fn discard(&mut self, issue: IssueNumber) -> Result<String> {
        if !self.cx.store.has_job(issue) {
            return Err(Error::issue(format!("there is no job for #{issue}")).hint("see `bib status`"));
        }
        if let Some(running) = self.running.get(&issue) {
            running.handle.stop.cancel();
            self.wait_for(issue).await?;
        }
        let mut job =
            self.cx.store.job(issue)?.ok_or_else(|| Error::issue(format!("#{issue} went to another instance")))?;
        Tidy::of(&self.cx).remove(issue).await?;
        (job.attempt, job.base, job.session, job.failure) = (None, None, None, None);
        job.lift_hold();
        if job.pull.is_none() {
            job.evidence = None;
            job.progress.status = Status::Skipped;
            job.progress.hold = Some(Hold { reason: HoldReason::Discarded, since: self.cx.github.now() });
        }
        job.claim.iter_mut().for_each(|claim| claim.detail = None);
        self.record(job, "the operator discarded the work")?;
        if self.check_idle(issue).is_ok() {
            let told = async {
                let snapshot = self.queue.hurry(issue).await?;
                self.record_snapshot(snapshot).await
            };
            if let Err(error) = told.await {
                self.cx.events.warn(format!("GitHub will be told later: {error}"));
            }
        }
        Ok(format!("discarded the work on #{issue}"))
    }
}
