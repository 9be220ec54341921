//! Where a job stands, in the words that the dashboard, `status`, `show` and `report` share.

use derive_more::Display;

use super::words::{Clock, count};
use crate::model::{ClaimStatus, HoldReason, Job, PullState, Status};

/// A section of the board, in the order shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum Stage {
    #[display("working")]
    Working,
    /// For a person.
    #[display("waiting")]
    Waiting,
    #[display("queued")]
    Queued,
    #[display("in review")]
    InReview,
    #[display("done")]
    Done,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobSummary {
    pub stage: Stage,
    pub note: String,
}

impl JobSummary {
    pub fn of(job: &Job, clock: &Clock) -> Self {
        let progress = &job.progress;
        let hold = job.hold();
        let leased = job
            .claim
            .as_ref()
            .is_some_and(|claim| claim.status == ClaimStatus::Working && claim.expires_at > clock.now);
        let pull = job.pull.as_ref().map_or("pull request".into(), |pull| format!("pull request #{}", pull.number));
        let pull_state = job.pull.as_ref().map(|pull| pull.state);

        let gave_up = format!("gave up after {}", count(progress.tries as usize, "attempt"));

        let (stage, note) = match (progress.status, hold, &job.attempt) {
            _ if pull_state == Some(PullState::Merged) => (Stage::Done, format!("{pull} merged")),
            (Status::Pending | Status::Submitted, _, Some(attempt)) if leased => {
                (Stage::Working, format!("{}, attempt {}", attempt.task, progress.tries + 1))
            }
            (Status::Pending, _, Some(_)) => (Stage::Queued, "to be resumed".into()),
            (Status::Pending, ..) => match progress.retry_at.filter(|at| *at > clock.now) {
                Some(at) => (Stage::Queued, format!("next attempt at {}", clock.moment(at))),
                // A failed attempt sets a time for the next one, unless it was the last.
                None if progress.tries > 0 && progress.retry_at.is_none() => (Stage::Waiting, gave_up),
                None => (Stage::Queued, "ready".into()),
            },
            (Status::HasPr, ..) => (Stage::Done, "another pull request came first".into()),
            (_, Some(hold @ (HoldReason::Answered | HoldReason::Discarded | HoldReason::PullClosed)), _)
            | (Status::Skipped, Some(hold), _) => (Stage::Done, hold.to_string()),
            (Status::Skipped, ..) => (Stage::Done, "skipped".into()),
            (_, Some(hold), _) => (Stage::Waiting, hold.to_string()),
            (Status::Waiting, ..) => (Stage::Waiting, "waits for a person".into()),
            (Status::Blocked, ..) => {
                (Stage::Waiting, format!("blocked after {}", count(progress.tries as usize, "attempt")))
            }
            (Status::Submitted, ..) if pull_state == Some(PullState::Closed) => (Stage::Done, format!("{pull} closed")),
            (Status::Submitted, ..) => (Stage::InReview, format!("{pull} opened")),
        };
        Self { stage, note }
    }
}
