//! A job that a worker is running, with its issue as last read. The pipeline and the claim's heartbeat share it.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::Context;
use crate::error::Result;
use crate::event::Events;
use crate::github::Thread;
use crate::model::{IssueNumber, Job};
use crate::queue::Rules;

pub struct ActiveJob {
    pub cx: Arc<Context>,
    pub rules: Arc<Rules>,
    pub issue: IssueNumber,
    pub events: Events,
    job: Mutex<Job>,
    thread: Mutex<Arc<Thread>>,
    /// Held for each write to the claim's comment, so that they arrive in order.
    pub(super) claim_writes: tokio::sync::Mutex<()>,
}

impl ActiveJob {
    pub fn new(cx: &Arc<Context>, rules: &Arc<Rules>, job: Job, thread: Thread) -> Arc<Self> {
        Arc::new(Self {
            cx: cx.clone(),
            rules: rules.clone(),
            issue: job.number(),
            events: cx.events.about(job.number()),
            job: Mutex::new(job),
            thread: Mutex::new(Arc::new(thread)),
            claim_writes: tokio::sync::Mutex::default(),
        })
    }

    pub fn now(&self) -> Timestamp {
        self.cx.github.now()
    }

    pub fn job(&self) -> Job {
        self.job.lock().clone()
    }

    /// Looks at the job, or changes it in a way that may wait for the next save.
    pub(super) fn with<T>(&self, act: impl FnOnce(&mut Job) -> T) -> T {
        act(&mut self.job.lock())
    }

    /// Changes the job and saves it.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Job) -> T) -> Result<T> {
        let mut job = self.job.lock();
        let result = change(&mut job);
        self.cx.save(&job)?;
        Ok(result)
    }

    pub(super) fn thread(&self) -> Arc<Thread> {
        self.thread.lock().clone()
    }

    /// `None` if the issue is gone.
    pub(super) async fn reread(&self) -> Result<Option<Arc<Thread>>> {
        let earlier = self.thread();
        // Reading back as far as the claim's last change shows whether its comment is still there.
        let claim = self.with(|job| job.claim.as_ref().and_then(|claim| claim.comment_id));
        let claim = earlier.comments.iter().find(|comment| Some(comment.id) == claim);
        let verify_from = claim.map_or(earlier.read_at, |comment| comment.updated_at);
        let Some(thread) = self.cx.github.reread(&earlier, verify_from).await?.map(Arc::new) else { return Ok(None) };
        *self.thread.lock() = thread.clone();
        Ok(Some(thread))
    }
}
