//! Brings a job in line with what GitHub shows. This is how bib recovers from a lost reply, learns what
//! other instances did, and starts again from an empty disk.

use jiff::{SignedDuration, Timestamp};

use super::{Rules, SkipReason};
use crate::claim;
use crate::github::{BranchPull, Thread};
use crate::model::{Attempt, Hold, HoldReason, Job, Progress, Pull, PullState, Status, Step, Task};
use crate::trust::VouchStatus;

pub fn reconcile(job: &mut Job, thread: &Thread, rules: &Rules, now: Timestamp) {
    let claims = rules.claims(thread);
    if let Some(record) = claims.record(now).filter(|record| record.revision > job.progress.revision) {
        adopt(job, record, rules, now);
    }
    if rules.is_named(job.number()) {
        // GitHub cuts times to the second, so this takes in all that was written before the run.
        job.progress.named_at = Some(rules.started_at + SignedDuration::from_nanos(1));
        job.from_fork = rules.from_fork;
    }
    // Text that nobody vouched for may be shown to the operator, but never replaces text that was.
    let is_vouched = rules.trust.vouch_status(thread, job.progress.named_at) == VouchStatus::Vouched;
    if is_vouched || !job.vouched {
        (job.issue, job.vouched) = (thread.issue.clone(), is_vouched);
    } else {
        (job.issue.state, job.issue.locked) = (thread.issue.state, thread.issue.locked);
        job.issue.labels.clone_from(&thread.issue.labels);
    }
    if let Some(pull) = rules.own_pull(job, thread) {
        note_own_pull(job, pull, now);
    }
    if claim::is_held(job) && job.attempt.is_none() {
        claim::close(job, None, now);
    }
    // An edit that was overtaken by an earlier one leaves the comment saying that work goes on.
    let shown = job.claim.as_ref().and_then(|claim| claims.find(&claim.token));
    job.claim_pending |= !claim::is_held(job) && shown.is_some_and(|shown| shown.is_live(now));
}

fn adopt(job: &mut Job, record: &Progress, rules: &Rules, now: Timestamp) {
    let earlier = std::mem::replace(&mut job.progress, record.clone());
    job.progress.named_at = record.named_at.max(earlier.named_at);
    if record.generation != earlier.generation {
        job.leave_branch(&rules.base);
    }
    // A commit that is only waiting to be published is still good if the other instance got nowhere.
    let got_nowhere = record.status == Status::Pending || (record.hold.is_some() && record.hold == earlier.hold);
    let dropped = job.attempt.take_if(|attempt| !got_nowhere || attempt.step == Step::Agent);
    if record.status == Status::Submitted && dropped.is_some_and(|attempt| attempt.task.commits()) {
        abandon_edits(job);
    }
    job.attempt.iter_mut().for_each(|attempt| attempt.handles.absorb(&record.handled));
    job.tell(now, format!("took over from a claim on GitHub that the job is {}", record.status));
}

/// The next round must not publish what this instance left half done. With no base, the worktree is set aside.
fn abandon_edits(job: &mut Job) {
    (job.base, job.session) = (None, None);
}

/// Records bib's pull request for the job, and ends whatever attempt that leaves nothing to do.
pub fn note_own_pull(job: &mut Job, pull: &BranchPull, now: Timestamp) {
    let found = Pull { number: pull.number, state: pull.state };
    if job.pull.as_ref() != Some(&found) {
        job.tell(now, format!("pull request {} is {}", pull.url, pull.state));
    }
    let was_publishing = job.attempt.as_ref().is_some_and(|attempt| matches!(attempt.step, Step::Publish { .. }));
    if job.pull.is_none() && !was_publishing && !job.turns.is_empty() {
        abandon_edits(job);
    }
    (job.pull, job.url) = (Some(found), Some(pull.url.clone()));
    job.fork = pull.head_repo().filter(|_| job.from_fork).cloned();

    let is_about_it = |task: &Task| matches!(task, Task::FollowUp { .. } | Task::Review | Task::HandOver);
    let is_over = |attempt: &mut Attempt| match pull.state {
        _ if attempt.task.works_on_issue() => true,
        PullState::Open => false,
        PullState::Merged | PullState::Closed => is_about_it(&attempt.task),
    };
    if let Some(ended) = job.attempt.take_if(is_over) {
        (job.progress.hold, job.progress.rounds) = (None, 0);
        if ended.task == Task::Fix && matches!(ended.step, Step::Publish { .. }) {
            job.progress.tries += 1;
            (job.progress.handled, job.failure) = (ended.handles, None);
        }
    }

    let progress = &mut job.progress;
    progress.retry_at = None;
    match (pull.state, progress.hold.as_ref().map(|hold| &hold.reason)) {
        (PullState::Open, Some(HoldReason::SensitiveChange | HoldReason::ManualPublishing)) => {}
        (
            PullState::Open,
            Some(HoldReason::RoundsSpent | HoldReason::Budget | HoldReason::Refused | HoldReason::Stopped),
        ) => {
            progress.status = Status::Submitted;
        }
        (PullState::Open | PullState::Merged, _) => (progress.status, progress.hold) = (Status::Submitted, None),
        (PullState::Closed, Some(HoldReason::PullClosed)) => {}
        (PullState::Closed, _) => {
            progress.status = Status::Blocked;
            progress.hold = Some(Hold { reason: HoldReason::PullClosed, since: now });
            job.failure = Some("the pull request was closed unmerged; `bib retry --fresh` starts over".into());
        }
    }
}

/// Records that bib leaves the job alone for this reason, and lets go of its claim.
pub fn stand_down(job: &mut Job, skip: &SkipReason, now: Timestamp) {
    let status = match skip {
        SkipReason::HasPull(_) => Some(Status::HasPr),
        SkipReason::Closed | SkipReason::Gone => Some(Status::Skipped),
        SkipReason::Held { reason: HoldReason::Stopped, .. } => Some(Status::Blocked),
        _ => None,
    };
    let is_unfinished = matches!(job.progress.status, Status::Pending | Status::Waiting) && job.pull.is_none();
    if let Some(status) = status.filter(|_| is_unfinished) {
        job.progress.status = status;
        job.tell(now, format!("left alone: {skip}"));
        match skip {
            SkipReason::HasPull(url) => job.url.clone_from(url),
            SkipReason::Held { reason, .. } => job.progress.hold = Some(Hold { reason: reason.clone(), since: now }),
            _ => {}
        }
    }
    if status == Some(Status::Blocked) && job.pull.is_some() {
        // A writer's stop voids the round. The operator's, which is a hold, only suspends it.
        let is_void = job.hold() != Some(&HoldReason::Stopped);
        if job.attempt.take_if(|_| is_void).is_some_and(|attempt| attempt.task.commits()) {
            abandon_edits(job);
        }
    } else if status.is_some() {
        // A change that is finished is kept, in case it is wanted again, but is then approved anew.
        job.attempt.take_if(|attempt| !attempt.has_result());
        job.attempt.iter_mut().for_each(|attempt| attempt.approval = None);
    }
    if *skip == SkipReason::Gone {
        (job.claim, job.claim_pending, job.attempt) = (None, false, None);
        job.outbox.clear();
    } else if claim::is_held(job) {
        let before = job.progress.revision;
        claim::close(job, Some(format!("Reason: {}.", public_reason(skip))), now);
        if let (SkipReason::Claimed { .. }, Some(claim)) = (skip, &mut job.claim) {
            // The other instance's record is the one to go by.
            (claim.job, job.progress.revision) = (None, before.saturating_sub(1));
        }
    }
}

/// Neither links to anything nor quotes anybody.
fn public_reason(skip: &SkipReason) -> &'static str {
    match skip {
        SkipReason::Closed => "the issue was closed",
        SkipReason::HasPull(_) => "another pull request came first",
        SkipReason::Claimed { .. } => "another instance has taken over",
        SkipReason::Held { reason: HoldReason::Stopped, .. } => {
            "I was asked to stop. A writer's `/bib retry` resumes the work"
        }
        _ => "the issue is no longer one that I may work on",
    }
}
