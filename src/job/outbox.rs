//! Delivers a job's saved writes to GitHub, in order and once each. The claim goes last, so that another
//! instance never learns of an outcome before the comments that belong to it are there.

use std::sync::Arc;

use super::{ActiveJob, body};
use crate::error::{ErrorKind, Result};
use crate::github::{GitHub, RetryPolicy};
use crate::model::{Claim, ClaimStatus, CommentId, IssueNumber, PullNumber, Token, Write};
use crate::{claim, marker};

/// Whether an earlier try, perhaps by an earlier run, could have landed unnoticed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sent {
    Never,
    Perhaps,
}

impl ActiveJob {
    /// Delivers what an earlier attempt or run left undelivered.
    pub async fn catch_up(self: &Arc<Self>) -> Result<()> {
        self.deliver(Sent::Perhaps).await
    }

    pub(super) async fn deliver(self: &Arc<Self>, sent: Sent) -> Result<()> {
        drop(self.claim_writes.lock().await);
        self.deliver_outbox(sent).await?;
        if self.with(|job| job.claim_pending) {
            match self.write_claim(Sent::Perhaps).await {
                Err(refusal) if refusal.kind == ErrorKind::Issue => {
                    self.events.warn(format!("could not update the claim: {refusal}"));
                    self.update(|job| (job.claim, job.claim_pending) = (None, false))?;
                }
                other => other?,
            }
        }
        Ok(())
    }

    pub(super) async fn deliver_outbox(&self, sent: Sent) -> Result<()> {
        while let Some(write) = self.with(|job| job.outbox.first().cloned()) {
            match self.send(&write, sent).await {
                Err(refusal) if refusal.kind == ErrorKind::Issue => {
                    self.events.warn(format!("gave up on a write: {refusal}"))
                }
                other => other?,
            }
            self.update(|job| job.outbox.retain(|waiting| *waiting != write))?;
        }
        Ok(())
    }

    pub async fn send_now(&self, write: &Write) -> Result<()> {
        self.send(write, Sent::Perhaps).await
    }

    async fn send(&self, write: &Write, sent: Sent) -> Result<()> {
        let github = &self.cx.github;
        match write {
            // A contributor leaves nothing on somebody else's issue.
            Write::Comment { on, .. } if *on == self.issue && self.rules.from_fork => Ok(()),
            Write::React { .. } if self.rules.from_fork => Ok(()),
            Write::Comment { on, note, body } => {
                let body = marker::with_note(body, note);
                once(sent, || github.create_comment(*on, &body), || self.find_note(*on, note)).await.map(drop)
            }
            Write::Reply { pull, thread, note, body } => {
                let body = marker::with_note(body, note);
                let find = || self.find_note(pull.as_issue(), note);
                once(sent, || github.create_reply(*pull, *thread, &body), find).await.map(drop)
            }
            Write::React { comment, in_review, reaction } => github.react(*comment, *in_review, *reaction).await,
            Write::RefreshBody { pull } => {
                let current = github.pull(*pull).await?.body;
                let refreshed = body::refresh(&current, &self.job(), &self.cx.publisher(self.issue));
                self.cx.store.save_pull_text(self.issue, &refreshed)?;
                if refreshed == current { Ok(()) } else { github.edit_pull_body(*pull, &refreshed).await }
            }
        }
    }

    async fn find_note(&self, on: IssueNumber, token: &Token) -> Result<Option<CommentId>> {
        let comments = if on == self.issue {
            self.reread().await?.map(|thread| thread.comments.clone()).unwrap_or_default()
        } else {
            self.cx.github.pull(PullNumber(on.0)).await?.remarks.into_iter().map(|remark| remark.comment).collect()
        };
        let is_it = |body: &str| marker::note(body).is_some_and(|(found, _)| found == *token);
        Ok(comments.iter().find(|comment| is_it(&comment.body)).map(|comment| comment.id))
    }

    /// Makes the comment show the job's claim. The write runs on a task of its own: cut off half-way, it
    /// could still land, and after a later one.
    pub(super) async fn write_claim(self: &Arc<Self>, sent: Sent) -> Result<()> {
        let active = self.clone();
        detached(async move {
            let _pen = active.claim_writes.lock().await;
            let Some(claim) = active.with(|job| job.claim.clone()) else {
                return active.update(|job| job.claim_pending = false);
            };
            let comment_id = active.show_claim(&claim, sent).await?;
            active.update(|job| {
                job.claim_pending &= job.claim.as_ref() != Some(&claim);
                if let Some(current) = job.claim.as_mut().filter(|current| current.token == claim.token) {
                    current.comment_id = comment_id;
                }
            })
        })
        .await
    }

    async fn show_claim(&self, claim: &Claim, sent: Sent) -> Result<Option<CommentId>> {
        let (github, body) = (&self.cx.github, claim::comment(claim));
        let find = || async {
            let thread = self.reread().await?;
            Ok(thread.and_then(|thread| Some(self.rules.claims(&thread).find(&claim.token)?.comment.id)))
        };
        let existing = match claim.comment_id {
            None if sent == Sent::Perhaps => find().await?,
            known => known,
        };
        if let Some(id) = existing
            && github.edit_comment(id, &body).await?
        {
            return Ok(existing);
        }
        if claim.status == ClaimStatus::Released && claim.detail.is_none() {
            return Ok(None);
        }
        GitHub::create_once(|| github.create_comment(self.issue, &body), find).await.map(Some)
    }
}

/// Runs to its end even if the caller is cancelled.
pub(super) async fn detached<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> T {
    tokio::spawn(RetryPolicy::current().during(task))
        .await
        .unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
}

async fn once<T, Create, Find>(sent: Sent, create: impl Fn() -> Create, find: impl Fn() -> Find) -> Result<T>
where
    Create: Future<Output = Result<T>>,
    Find: Future<Output = Result<Option<T>>>,
{
    if sent == Sent::Perhaps
        && let Some(found) = find().await?
    {
        return Ok(found);
    }
    GitHub::create_once(create, find).await
}
