//! Settles which instance works on an issue, in a way that the Go bib understands.
//!
//! A claim is a comment with a hidden marker. GitHub has no conditional write, so several instances may post
//! at once; each then reads the issue again, and the oldest live claim, by comment id, wins. The claim also
//! carries the job's progress, for instances that have never seen the job.
//!
//! A resumed attempt, or a round on a pull request, uses its earlier comment again. That comment's id says
//! nothing about who came first, so such a claim wins only once it stands alone, and displaces no winner.

mod claims;
mod wording;

use std::time::Duration;

pub use claims::{Claims, Posted};
use jiff::Timestamp;
pub use wording::comment;

use crate::model::{ClaimStatus, Job, Progress};

/// How long rivals' comments get to show up. The Go bib waits as long.
pub const ELECTION: Duration = Duration::from_secs(2);

/// The job's progress, for other instances. A command that began work on the issue has had its effect already, so
/// whoever takes the work over must not meet it again.
pub fn record(job: &Job) -> Progress {
    let begun = job.attempt.as_ref().filter(|attempt| attempt.task.works_on_issue());
    let handled = begun.map_or(&job.progress.handled, |attempt| &attempt.handles).clone();
    Progress { handled, ..job.progress.clone() }
}

/// Ends the job's claim, if it has one, and records its progress there. `detail` must be safe to publish.
pub fn close(job: &mut Job, detail: Option<String>, now: Timestamp) {
    if job.electing {
        return withdraw(job, now);
    }
    job.progress.revision = job.progress.revision.saturating_add(job.claim.is_some().into());
    let record = record(job);
    let Some(claim) = &mut job.claim else { return };
    claim.status = if job.pull.is_some() { ClaimStatus::Done } else { ClaimStatus::Released };
    claim.url = job.url.clone().filter(|_| job.pull.is_some());
    (claim.expires_at, claim.detail, claim.job) = (now, detail, Some(record));
    job.claim_pending = true;
}

/// Takes back a claim that never won. It gives up its revision, so that the winner's record stays the newest.
pub fn withdraw(job: &mut Job, now: Timestamp) {
    job.electing = false;
    let Some(claim) = &mut job.claim else { return };
    if claim.job.take().is_some_and(|record| record.revision == job.progress.revision) {
        job.progress.revision = job.progress.revision.saturating_sub(1);
    }
    (claim.status, claim.expires_at) = (ClaimStatus::Released, now);
    // The comment may be the one that announced the pull request, and hold the only record of its rounds.
    if claim.url.is_some() && claim.comment_id.is_some() {
        (claim.status, claim.job) = (ClaimStatus::Done, Some(job.progress.clone()));
    }
    job.claim_pending = true;
}

pub fn is_held(job: &Job) -> bool {
    job.claim.as_ref().is_some_and(|claim| claim.status == ClaimStatus::Working)
}
