//! bib's own judgement of what the agent left: inspection, the gate, a second reader, and whether a person
//! must approve.

use std::collections::HashSet;

use super::conclusion::{Halt, Outcome};
use super::conversation::Conversation;
use super::pipeline::{Next, Pipeline, WorkSite};
use super::policy::{self, Setback};
use super::{body, brief};
use crate::error::Result;
use crate::event::{Event, Phase};
use crate::gate::{Change, Failure, Report, Verdict};
use crate::git::Inspection;
use crate::model::{Approval, Attempt, CommitId, ReceiptStatus, Step, Task};

impl Pipeline {
    pub(super) async fn judge(&mut self, attempt: &Attempt, repairs_left: usize) -> Result<Next, Halt> {
        let active = self.active.clone();
        let (cx, events) = (&active.cx, &active.events);
        events.emit(Event::Phase(Phase::Checking));
        let change = match self.inspect(attempt).await? {
            Ok(change) => change,
            Err(setback) => return Ok(Next::Setback(setback)),
        };
        let tips = &self.site().tips;
        let pushed = tips.branch.clone().filter(|_| attempt.task != Task::Fix);
        if pushed.as_ref() == Some(&change.head) {
            active.with(|job| job.pushed = pushed);
            return Ok(Next::End(Outcome::RoundDone { pushed: None }));
        }

        // `bib approve` may have been given another agent than the one that made the commits, or none.
        let authors = attempt.approval.iter().flat_map(|_| crate::agent::secrets_of_any(&cx.settings.agent));
        let secrets = cx.secrets().with(authors);
        let published: Vec<_> = tips.branch.iter().chain([&tips.base]).cloned().collect();
        if let Some(failure) = cx.gate.screen(&change, &published, active.rules.repo(), &secrets).await? {
            return Ok(Next::Setback(failure.into()));
        }
        let checks = self.checks_for(&change.base).await?;
        let base_failure = checks.finish_baseline().await?;
        self.pause_if_configured(base_failure.as_ref())?;
        let needs_newer_base = base_failure.as_ref().is_some_and(|failure| failure.step.is_required());
        let Report { evidence, verdict } =
            self.checks_for(&change.base).await?.check(&change.head, base_failure).await?;
        active.with(|job| (job.base, job.evidence) = (Some(change.base.clone()), Some(evidence)));
        match verdict {
            _ if attempt.approval == Some(Approval::Partial) => {
                return Ok(Next::Step(Step::Publish { commit: change.head }));
            }
            Verdict::Doubtful(failure) if !self.has_shown_doubts && repairs_left > 0 => {
                self.has_shown_doubts = true;
                return Ok(Next::Setback(failure.into()));
            }
            Verdict::Passed | Verdict::Doubtful(_) => {}
            Verdict::Failed(mut failure) => {
                if needs_newer_base {
                    let tip = &self.site().tips.base;
                    failure.detail +=
                        &format!("\n\nSet-up fails without your change too. `git merge {tip}` may mend that.");
                }
                return Ok(Next::Setback(failure.into()));
            }
            Verdict::CannotRun(error) => return Err(self.wait_for_new_settings(error).into()),
        }
        if cx.settings.review
            && attempt.task == Task::Fix
            && attempt.approval.is_none()
            && let Some(objection) = self.review(&change).await?
        {
            return Ok(objection);
        }

        let paths = self.paths_to_publish(&change, pushed.as_ref())?;
        let needed = policy::approval_needed(&paths, &cx.settings, active.rules.from_fork);
        Ok(match needed.filter(|_| attempt.approval.is_none()) {
            Some((reason, why)) => {
                let text = body::write(&active.job(), active.rules.repo(), &cx.publisher(active.issue));
                cx.store.save_pull_text(active.issue, &text)?;
                Next::End(Outcome::Held { reason, why })
            }
            None => Next::Step(Step::Publish { commit: change.head }),
        })
    }

    /// Finds the commit to judge, and the commit of the base branch to judge it against.
    async fn inspect(&self, attempt: &Attempt) -> Result<Result<Change, Setback>> {
        let WorkSite { worktree, tips, .. } = self.site();
        let (job, history, base_branch) = (self.active.job(), self.active.cx.mirror.history(), &self.active.rules.base);
        let began_at = job.base.clone().unwrap_or_else(|| tips.base.clone());
        let setback = |summary, detail: String| Ok(Err(Setback::new(summary, detail)));

        // Commits that were taken off the base branch, perhaps for a reason, must not come back with ours.
        let base_was_rewritten = tips.branch.is_none() && !history.is_ancestor(&began_at, &tips.base)?;
        let rebase = || {
            let detail = format!("Move your commits onto it: `git rebase --onto {} {began_at}`.", tips.base);
            setback("the base branch was force-pushed", detail)
        };
        let head = match worktree.inspect(if base_was_rewritten { &tips.base } else { &began_at }).await? {
            Inspection::Uncommitted(status) => {
                return setback("the agent left uncommitted changes", format!("Commit or remove these:\n{status}"));
            }
            Inspection::OffBranch(found) => {
                return setback(
                    "the agent left its branch",
                    format!("HEAD is {found}. Put your commits on `{}`, and check it out.", job.branch),
                );
            }
            Inspection::Rewritten if base_was_rewritten => return rebase(),
            Inspection::Rewritten => {
                return setback(
                    "the agent rewrote history",
                    format!("The branch must build on {began_at}, unchanged."),
                );
            }
            Inspection::Commit(head) if base_was_rewritten && history.is_ancestor(&began_at, &head)? => {
                return rebase();
            }
            Inspection::Commit(head) => head,
        };

        if let Some(pushed) = &tips.branch
            && !history.is_ancestor(pushed, &head)?
        {
            return setback(
                "the branch on GitHub has commits that the worktree lacks",
                format!("Keep them: `git merge {pushed}`."),
            );
        }
        let claims_solved = job.result.as_ref().is_some_and(|receipt| receipt.status == ReceiptStatus::Solved);
        if matches!(attempt.task, Task::FollowUp { conflict: true, .. })
            && claims_solved
            && !history.is_ancestor(&tips.base, &head)?
        {
            return setback(
                "the conflict is not resolved",
                format!("Merge `{base_branch}`: `git merge {}`.", tips.base),
            );
        }
        // If the agent merged the base branch, what came with that is not its change.
        let base = match history.merge_base(&head, &tips.base)? {
            Some(newer) if base_was_rewritten || history.is_ancestor(&began_at, &newer)? => newer,
            _ => began_at,
        };
        if attempt.task == Task::Fix && history.tree_id(&base)? == history.tree_id(&head)? {
            return setback(
                "the agent committed no change",
                "If nothing needs changing, say so with the status `blocked`.".into(),
            );
        }
        Ok(Ok(Change { issue: self.active.issue, base, head }))
    }

    /// The changed paths, less those that stand as they did in the commit already `pushed`.
    fn paths_to_publish(&self, change: &Change, pushed: Option<&CommitId>) -> Result<Vec<String>> {
        let history = self.active.cx.mirror.history();
        let since = |from| {
            Ok::<_, crate::error::Error>(history.changes(from, &change.head)?.into_iter().map(|change| change.path))
        };
        let new: Option<HashSet<_>> = pushed.map(since).transpose()?.map(Iterator::collect);
        Ok(since(&change.base)?.filter(|path| new.as_ref().is_none_or(|new| new.contains(path))).collect())
    }

    /// A fresh session, which has seen only the issue and the diff, reads the change. `None` if it approves.
    async fn review(&mut self, change: &Change) -> Result<Option<Next>, Halt> {
        let active = self.active.clone();
        active.events.emit(Event::Phase(Phase::Reviewing));
        let (branch, token) = (active.job().branch, active.cx.github.token().await?);
        let checkout =
            self.helper_site.insert(active.cx.mirror.throwaway(active.issue, &branch, &change.head, &token).await?);
        let cache = active.cx.gate.package_cache().await?;
        let reviewer = self.helper.insert(Conversation::start(&active, checkout, cache, false).await?);

        let verdicts = [ReceiptStatus::Approve, ReceiptStatus::Changes, ReceiptStatus::Reject];
        let mut reply = reviewer.ask(&brief::for_reviewer(&active, change)?, &verdicts, &mut self.allowance).await?;
        if let Err(setback) = &reply {
            reply = reviewer.ask(&brief::repair(setback, &Task::Review), &verdicts, &mut self.allowance).await?;
        }
        reviewer.require_cost()?;
        self.dismiss_helper();

        let receipt = reply.map_err(|_| crate::error::Error::work("the reviewer gave no verdict"))?;
        active.with(|job| job.tell(active.now(), format!("the reviewer's verdict: {}", receipt.status)));
        Ok(match receipt.status {
            ReceiptStatus::Changes => {
                let summary = "the reviewer asks for changes".into();
                let failure = Failure { summary, fingerprint: receipt.detail.clone(), detail: receipt.detail };
                Some(Next::Setback(Setback { failure, from_reviewer: true }))
            }
            ReceiptStatus::Reject => Some(Next::End(Outcome::Rejected(receipt.detail))),
            _ => None,
        })
    }
}
