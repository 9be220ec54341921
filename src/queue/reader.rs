//! Fetches what triage needs to know about some issues, and asks it.

use std::sync::Arc;

use futures_util::future::try_join_all;
use jiff::SignedDuration;

use super::reconcile::{reconcile, stand_down};
use super::triage::Triage;
use super::{PullView, Rules, SkipReason, Verdict};
use crate::error::{Error, ErrorKind, Result};
use crate::event::Events;
use crate::github::{GitHub, Thread};
use crate::model::{Branch, IssueNumber, Job, PullNumber, Write};
use crate::state::Store;

const READ_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(2);

/// One issue as it stands. Nothing has been saved or sent.
pub struct IssueSnapshot {
    pub issue: IssueNumber,
    /// As it is on disk.
    pub saved: Option<Job>,
    /// As it should be on disk, unless work starts. `None` for an issue that is none of this instance's business.
    pub job: Option<Job>,
    /// Absent if the issue could not be read.
    pub thread: Option<Thread>,
    pub pull: Option<PullView>,
    pub verdict: Verdict,
    pub reactions: Vec<Write>,
}

#[derive(Clone)]
pub struct Reader {
    pub github: Arc<GitHub>,
    pub store: Store,
    pub rules: Arc<Rules>,
    pub events: Events,
}

impl Reader {
    /// One request reads them all; each open pull request of bib's takes a few more.
    pub async fn read(&self, issues: &[IssueNumber]) -> Result<Vec<IssueSnapshot>> {
        let saved =
            |issue: &IssueNumber| self.store.job(*issue).inspect_err(|damage| self.events.warn(damage.to_string()));
        let saved: Vec<_> = issues.iter().map(|issue| saved(issue).ok().flatten()).collect();
        let branch = |issue, job: &Option<Job>| {
            job.as_ref().map_or(self.rules.base.for_issue(issue, 0), |job| job.branch.clone())
        };
        let wanted: Vec<(IssueNumber, Branch)> =
            issues.iter().zip(&saved).map(|(issue, job)| (*issue, branch(*issue, job))).collect();
        let mut threads = self.github.threads(&wanted).await?;
        // GitHub drops parts of a query that it finds too heavy, which one issue alone is not.
        for (thread, (issue, branch)) in
            threads.iter_mut().zip(&wanted).filter(|(it, _)| it.is_err() && issues.len() > 1)
        {
            *thread = self.github.thread(*issue, branch).await;
        }
        let snapshots =
            issues.iter().zip(saved).zip(threads).map(|((issue, saved), thread)| self.assess(*issue, saved, thread));
        try_join_all(snapshots).await
    }

    /// The job as GitHub and the disk know it together, whether or not it is worth saving.
    pub async fn job(&self, issue: IssueNumber) -> Result<(Job, Thread, Option<PullView>)> {
        let snapshot = self.read(&[issue]).await?.remove(0);
        match (snapshot.thread, snapshot.verdict) {
            (Some(thread), _) => Ok((self.reconciled(snapshot.saved, &thread), thread, snapshot.pull)),
            (None, Verdict::Skip(SkipReason::Unknown { cause, .. })) => Err(Error::outside(cause)),
            (None, _) => Err(self.no_such(issue)),
        }
    }

    pub fn no_such(&self, issue: IssueNumber) -> Error {
        Error::setup(format!("{} has no issue #{issue}", self.rules.repo()))
            .hint("check the number; a pull request's will not do, nor a deleted or transferred issue's")
    }

    fn reconciled(&self, saved: Option<Job>, thread: &Thread) -> Job {
        let mut job =
            saved.unwrap_or_else(|| Job::new(thread.issue.clone(), self.rules.base.for_issue(thread.number(), 0)));
        reconcile(&mut job, thread, &self.rules, self.github.now());
        job
    }

    async fn assess(
        &self,
        issue: IssueNumber,
        saved: Option<Job>,
        thread: Result<Option<Thread>>,
    ) -> Result<IssueSnapshot> {
        let skip = match self.judge(saved.as_ref(), thread).await {
            Ok(Some(snapshot)) => return Ok(IssueSnapshot { saved, ..snapshot }),
            Ok(None) => SkipReason::Gone,
            Err(error) if error.kind == ErrorKind::Setup => return Err(error),
            Err(error) => SkipReason::Unknown { cause: error.to_string(), until: self.github.now() + READ_AGAIN_AFTER },
        };
        let mut job = saved.clone();
        if let (Some(job), SkipReason::Gone) = (&mut job, &skip) {
            stand_down(job, &skip, self.github.now());
        }
        Ok(IssueSnapshot {
            issue,
            saved,
            job,
            thread: None,
            pull: None,
            verdict: Verdict::Skip(skip),
            reactions: Vec::new(),
        })
    }

    async fn judge(&self, saved: Option<&Job>, thread: Result<Option<Thread>>) -> Result<Option<IssueSnapshot>> {
        let Some(mut thread) = thread? else { return Ok(None) };
        let mut job = self.reconciled(saved.cloned(), &thread);
        if job.branch != thread.branch {
            // Another instance has started afresh.
            let Some(again) = self.github.thread(job.number(), &job.branch).await? else { return Ok(None) };
            thread = again;
            job = self.reconciled(saved.cloned(), &thread);
        }
        // A round builds on the base branch, so a pull request that was pointed elsewhere is left to people.
        let is_on_base = self.rules.own_pull(&job, &thread).is_some_and(|pull| pull.base == self.rules.base);
        let followed = job.open_pull().filter(|_| is_on_base && self.rules.settings.follow_up_rounds > 0);
        let pull = match followed {
            Some(pull) => Some(self.view(pull.number).await?),
            None => None,
        };

        let (rules, now) = (&*self.rules, self.github.now());
        let decision = Triage { job: &job, thread: &thread, pull: pull.as_ref(), rules, now }.decide();
        // What was settled before this workspace existed is its own past; what others settle later is theirs.
        let has_past = job.progress.revision > 0 || job.pull.is_some();
        let is_ours = saved.is_some() || (has_past && rules.claims(&thread).last_change() <= Some(rules.since));
        if let Verdict::Skip(skip) = &decision.verdict {
            stand_down(&mut job, skip, now);
        }
        Ok(Some(IssueSnapshot {
            issue: job.number(),
            saved: None,
            job: is_ours.then_some(job),
            thread: Some(thread),
            pull,
            verdict: decision.verdict,
            reactions: decision.reactions,
        }))
    }

    async fn view(&self, pull: PullNumber) -> Result<PullView> {
        let facts = self.github.pull(pull).await?;
        let ci = self.github.ci(&facts.head).await?;
        let base_ci = match &facts.base_tip {
            Some(tip) if PullView::red(&ci).next().is_some() => self.github.ci(tip).await?,
            _ => Vec::new(),
        };
        Ok(PullView { facts, ci, base_ci })
    }
}
