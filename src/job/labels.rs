//! Shows a job's state as a label. Labels are only ever compared with the job, never remembered, so an
//! update that was lost is made at the next look.

use super::ActiveJob;
use crate::claim;
use crate::error::Result;
use crate::model::{HoldReason, Job, Status, Task};

const PLANNING: &str = "bib:planning";
const WAITING: &str = "bib:waiting";
const WORKING: &str = "bib:working";
const DONE: &str = "bib:done";
const FAILED: &str = "bib:failed";

fn label(job: &Job, attempts: u32) -> Option<&'static str> {
    let running = job.attempt.as_ref().filter(|_| claim::is_held(job));
    match (running.map(|attempt| &attempt.task), job.progress.status, job.hold()) {
        (Some(Task::Plan), ..) => Some(PLANNING),
        (Some(_), ..) => Some(WORKING),
        (None, Status::Waiting, _) | (None, _, Some(HoldReason::RoundsSpent)) => Some(WAITING),
        (None, Status::Submitted, _) | (None, _, Some(HoldReason::Answered)) => Some(DONE),
        (None, Status::Blocked, _) => Some(FAILED),
        (None, Status::Pending, _) => (job.progress.tries >= attempts).then_some(FAILED),
        (None, Status::HasPr | Status::Skipped, _) => None,
    }
}

impl ActiveJob {
    pub(super) fn shows_labels(&self) -> bool {
        self.cx.settings.status_labels && !self.rules.from_fork
    }

    /// A label is not worth failing for, so trouble is only reported.
    pub async fn mirror_labels(&self) {
        if self.shows_labels()
            && let Err(error) = self.relabel().await
        {
            self.events.warn(format!("could not update the status label: {error}"));
        }
    }

    async fn relabel(&self) -> Result<()> {
        let (thread, github) = (self.thread(), &self.cx.github);
        let wanted = self.with(|job| label(job, self.cx.settings.attempts));
        for name in [PLANNING, WAITING, WORKING, DONE, FAILED] {
            match (wanted == Some(name), thread.has_label(name)) {
                (true, false) => github.add_label(self.issue, name).await?,
                (false, true) => github.remove_label(self.issue, name).await?,
                _ => {}
            }
        }
        Ok(())
    }
}
