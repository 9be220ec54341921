//! Pushes a verified commit and opens its pull request, asking before each whether that is still right.

use backon::Retryable;

use super::body;
use super::conclusion::{Halt, Outcome};
use super::pipeline::{Pipeline, with_retries};
use crate::config::RepoAddress;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::event::{Event, Phase};
use crate::git::Pushed;
use crate::github::{BranchPull, GitHub, NewPull, backoff};
use crate::model::{CommitId, Task};

impl Pipeline {
    pub(super) async fn publish(&self, commit: &CommitId) -> Result<Outcome, Halt> {
        let active = &self.active;
        active.events.emit(Event::Phase(Phase::Publishing));
        let (tips, ()) = tokio::try_join!(async { Ok(self.fetch().await?) }, active.recheck())?;
        let history = active.cx.mirror.history();
        let base = active.with(|job| job.base.clone()).filter(|_| tips.branch.is_none());
        if !history.has(commit) || !base.map_or(Ok(true), |base| history.is_ancestor(&base, &tips.base))? {
            return Err(Halt::Outdated);
        }
        if tips.branch.as_ref() != Some(commit) && self.push(commit).await? == Pushed::Behind {
            return Err(Halt::Outdated);
        }
        active.with(|job| job.pushed = Some(commit.clone()));
        if self.attempt().task != Task::Fix {
            return Ok(Outcome::RoundDone { pushed: Some(commit.clone()) });
        }
        active.recheck().await?;
        Ok(Outcome::Opened(Box::new(self.open_pull(commit).await.context(|| "could not open the pull request")?)))
    }

    async fn push(&self, commit: &CommitId) -> Result<Pushed> {
        let (active, cx) = (&self.active, &self.active.cx);
        let (branch, is_new_fork) = active.with(|job| (job.branch.clone(), job.from_fork && job.fork.is_none()));
        if is_new_fork {
            let fork = cx.github.fork().await?;
            active.events.info(format!("pushing to the fork {fork}"));
            active.update(|job| job.fork = Some(fork))?;
        }
        let fork: Option<RepoAddress> = active.with(|job| job.fork.as_ref().map(|fork| cx.address.sibling(fork)));
        let (branch, fork) = (&branch, fork.as_ref());
        let push_with = |token| async move { cx.mirror.push(commit, branch, active.issue, fork, &token).await };
        let push = || cx.github.with_token(push_with);
        if is_new_fork {
            // GitHub answers before the fork's repository exists, and until then it looks like a wrong address.
            return push.retry(backoff()).when(|error: &Error| error.kind != ErrorKind::Issue).await;
        }
        with_retries(push).await
    }

    async fn open_pull(&self, commit: &CommitId) -> Result<BranchPull> {
        let (active, job) = (&self.active, self.active.job());
        let (cx, rules, publisher) = (&active.cx, &active.rules, active.cx.publisher(active.issue));
        let (title, body) = (body::title(&job, &publisher), body::write(&job, rules.repo(), &publisher));
        cx.store.save_pull_text(active.issue, &body)?;
        let head = format!("{}:{}", job.fork.as_ref().unwrap_or(rules.repo()).owner, job.branch);
        let request = NewPull { title: &title, body: &body, head, base: &rules.base, draft: cx.settings.draft };

        let find = || async { Ok(active.reread().await?.and_then(|thread| rules.own_pull(&job, &thread).cloned())) };
        let pull = match GitHub::create_once(|| cx.github.create_pull(&request), find).await {
            // "It already exists" may be about an earlier try that landed late.
            Err(refusal) if refusal.kind == ErrorKind::Issue => find().await?.ok_or(refusal)?,
            created => created?,
        };
        if rules.issue_of(&pull) != Some(active.issue) || pull.branch != job.branch || pull.head != *commit {
            return Err(Error::issue(format!("{} is not the pull request that bib asked for", pull.url))
                .hint(format!("it should hold commit {commit} on `{}`; look at it by hand", job.branch)));
        }
        Ok(pull)
    }
}
