use std::path::Path;

use serde_json::json;

use super::*;
use crate::model::{ClaimStatus, CommentId, Handled, Progress};
use crate::text::Secrets;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// A job whose claim has won, in an attempt that a command started.
fn job(task: Task, step: Step) -> Job {
    let mut job: Job = serde_json::from_value(json!({
        "issue": {"number": 1, "title": "", "body": "", "html_url": "", "state": "open", "locked": false},
        "branch": "issue-bot/0d6e4079/1",
        "revision": 1,
        "claim": {
            "token": "0", "repo": "acme/widgets", "issue": 1, "status": "working", "expires_at": NOW,
            "job": {"revision": 1},
        },
        "pull": matches!(task, Task::FollowUp { .. }).then(|| json!({"number": 2, "state": "open"})),
    }))
    .unwrap();
    job.attempt = Some(Attempt { step, on_pull: job.pull.is_some(), ..Attempt::new(task, command()) });
    job
}

fn command() -> Handled {
    let mut handled = Handled::default();
    handled.issue.advance(CommentId(7), NOW);
    handled
}

fn round() -> Task {
    Task::FollowUp { red: Vec::new(), conflict: false }
}

fn verified() -> Step {
    Step::Publish { commit: CommitId("c".repeat(40)) }
}

fn end(mut job: Job, result: Result<Outcome, Halt>) -> Job {
    let publisher = Publisher::new(Secrets::default(), Path::new("/worktree"), Vec::new());
    conclude(&mut job, result, &Terms { settings: &Settings::default(), publisher: &publisher, now: NOW });
    job
}

fn fail(job: Job, kind: ErrorKind) -> Job {
    end(job, Err(Error::new(kind, "it broke").into()))
}

fn free_halts() -> Vec<Halt> {
    let kinds = [ErrorKind::Outside, ErrorKind::Setup, ErrorKind::ModelService { resets_at: None }];
    let failures = kinds.map(|kind| Error::new(kind, "it broke").into());
    failures.into_iter().chain([Halt::Shutdown, Halt::ClaimExpired]).collect()
}

#[test]
fn bad_work_costs_an_attempt_and_the_last_one_sets_no_retry() {
    let first = fail(job(Task::Fix, Step::Agent), ErrorKind::Work);
    assert_eq!((first.progress.tries, first.attempt), (1, None));
    assert_eq!(first.progress.retry_at, Some(NOW + Settings::default().retry_delay.0));
    assert_eq!(first.claim.unwrap().job, Some(first.progress));

    let mut last = job(Task::Fix, Step::Agent);
    last.progress.tries = 2;
    let Progress { tries, retry_at, .. } = fail(last, ErrorKind::Work).progress;
    assert_eq!((tries, retry_at), (3, None));
}

#[test]
fn what_is_not_the_works_fault_costs_nothing_and_frees_the_issue() {
    for halt in free_halts() {
        let job = end(job(Task::Fix, Step::Agent), Err(halt));
        assert_eq!((job.progress.tries, job.progress.handled), (0, Handled::default()));
        assert_eq!(job.claim.unwrap().status, ClaimStatus::Released);
        assert!(job.attempt.is_some() && job.claim_pending);
    }
}

#[test]
fn a_verified_commit_keeps_its_claim_and_its_step() {
    for task in [Task::Fix, round()] {
        for halt in free_halts() {
            let job = end(job(task.clone(), verified()), Err(halt));
            assert!(claim::is_held(&job));
            assert_eq!(job.attempt.unwrap().step, verified());
        }
    }
}

#[test]
fn a_lasting_refusal_keeps_the_commit_and_records_its_command_as_handled() {
    let job = fail(job(Task::Fix, verified()), ErrorKind::Issue);
    assert_eq!((job.progress.status, job.hold()), (Status::Blocked, Some(&HoldReason::Refused)));
    assert_eq!(job.attempt.unwrap().step, verified());
    assert_eq!(job.claim.unwrap().job.unwrap().handled, command());
}

#[test]
fn an_interrupted_fix_records_its_command_as_handled_and_an_interrupted_round_does_not() {
    let recorded = |task| end(job(task, Step::Agent), Err(Halt::Shutdown)).claim.unwrap().job.unwrap().handled;
    assert_eq!((recorded(Task::Fix), recorded(round())), (command(), Handled::default()));
}

#[test]
fn a_failed_round_is_told_once_and_not_tried_again() {
    let job = fail(job(round(), Step::Agent), ErrorKind::Work);
    assert_eq!((job.attempt, job.progress.handled, job.progress.retry_at), (None, command(), None));
    assert!(matches!(job.outbox[..], [Write::Comment { on, .. }] if on.0 == 2));
}

#[test]
fn a_question_is_posted_and_waits_at_no_cost() {
    let receipt = serde_json::from_value(json!({"status": "question", "detail": "Which?", "default": "blue"}));
    let job = end(job(Task::Fix, Step::Agent), Ok(Outcome::Said(receipt.unwrap())));
    assert_eq!(job.hold(), Some(&HoldReason::Question { default: Some("blue".into()) }));
    assert_eq!((job.progress.status, job.progress.tries, job.outbox.len()), (Status::Waiting, 0, 1));
    assert!(!claim::is_held(&job));
}

#[test]
fn a_failures_output_stays_off_github() {
    let setback = Setback::new("the check failed", "private output");
    let job = end(job(Task::Fix, Step::Gate), Err(Halt::Unrepaired(setback)));
    assert!(job.failure.unwrap().contains("private output"));
    assert!(!claim::comment(&job.claim.unwrap()).contains("private output"));
}

#[test]
fn only_an_unexplained_model_failure_makes_an_issue_suspect() {
    let is_suspect_after_two = |resets_at| {
        let kind = ErrorKind::ModelService { resets_at };
        fail(fail(job(Task::Fix, Step::Agent), kind), kind).attempt.unwrap().is_suspect()
    };
    assert_eq!([None, Some(NOW)].map(is_suspect_after_two), [true, false]);
}

#[test]
fn a_claim_that_never_won_leaves_no_record_to_outrank_the_winners() {
    let job = fail(Job { electing: true, ..job(Task::Fix, Step::Agent) }, ErrorKind::Outside);
    assert_eq!((job.progress.revision, job.electing, job.claim.unwrap().job), (0, false, None));
}
