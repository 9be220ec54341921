use super::ReviewState::{Approved, ChangesRequested, Commented, Dismissed};
use super::*;
use crate::marker;

fn in_thread(is_resolved: bool, review: ReviewState) -> RemarkKind {
    let place = ReviewPlace { id: CommentId(1), path: "a.rs".into(), line: Some(2) };
    RemarkKind::InThread { place, is_resolved, review }
}

fn red() -> Vec<CiJob> {
    let failure = RedJob { name: "test".into(), actions_job: None, summary: String::new() };
    vec![CiJob { name: "test".into(), state: CiState::Red(failure) }]
}

#[test]
fn approvals_chat_strangers_bots_and_bib_itself_start_nothing() {
    let mut scene = Scene::in_review();
    for kind in [RemarkKind::Comment, RemarkKind::Review(Approved), RemarkKind::Review(Dismissed)] {
        scene.remark(WRITER, kind, "Nice");
    }
    scene.remark(WRITER, in_thread(false, Approved), "A nit");
    scene.remark(WRITER, in_thread(true, Commented), "Settled");
    scene.remark(WRITER, RemarkKind::Review(Commented), "");
    scene.remark(BIB, in_thread(false, Commented), &marker::with_note("Done", &Token::random()));
    for by in [STRANGER, APP] {
        scene.remark(by, RemarkKind::Review(ChangesRequested), "Change it");
        scene.remark(by, RemarkKind::Comment, "/bib change it");
    }
    scene.rules.trust.reads_everyone = true;
    assert_eq!(scene.next(), QUIET);
}

#[test]
fn one_round_takes_all_outstanding_feedback_and_none_twice() {
    let mut scene = Scene::in_review();
    scene.remark(WRITER, RemarkKind::Review(ChangesRequested), "Nearly<!-- unseen -->");
    scene.remark(WRITER, in_thread(false, ChangesRequested), "Rename this");
    scene.comment(WRITER, "/bib and test it");
    let round = scene.work();
    assert_eq!(texts(&round), ["Nearly", "Rename this", "/bib and test it"]);
    assert_eq!((round.requests[1].thread.as_ref().unwrap().line, scene.next()), (Some(2), QUIET));

    scene.now = scene.view().facts.remarks[1].comment.created_at;
    scene.wait(-1);
    scene.remark(WRITER, RemarkKind::Review(Commented), "In the same second");
    assert_eq!(texts(&scene.work()), ["In the same second"]);
}

#[test]
fn red_ci_waits_for_the_base_and_is_left_alone_if_red_there() {
    let mut scene = Scene::in_review();
    (scene.view().ci, scene.view().base_ci) = (red(), red());
    assert_eq!(scene.next(), QUIET);
    scene.view().base_ci[0].state = CiState::Unfinished;
    assert!(matches!(scene.next(), Err(SkipReason::InReview { until: Some(_) })));
    scene.view().base_ci[0].state = CiState::NotRed;
    assert!(matches!(scene.work().task, Task::FollowUp { red, .. } if red.len() == 1));
    assert_eq!(scene.next(), QUIET, "a head has one round");
}

#[test]
fn unprompted_rounds_are_bounded_and_a_request_renews_them() {
    let mut scene = Scene::in_review();
    scene.view().facts.has_conflict = Some(true);
    for tip in ["a", "b", "c"] {
        scene.view().facts.base_tip = Some(CommitId(tip.into()));
        assert_eq!(scene.work().task, Task::FollowUp { red: Vec::new(), conflict: true });
        assert_eq!(scene.next(), QUIET);
    }
    scene.view().ci = red();
    assert_eq!(scene.work().task, Task::HandOver);
    scene.hold(HoldReason::RoundsSpent);
    assert_eq!(scene.next(), held(HoldReason::RoundsSpent));
    scene.remark(WRITER, RemarkKind::Comment, "/bib");
    assert!(matches!(scene.work().task, Task::FollowUp { red, .. } if red.len() == 1));
    assert_eq!((scene.job.progress.rounds, scene.job.hold()), (0, None));
}

#[test]
fn the_go_bibs_pull_request_is_followed_only_after_a_new_request() {
    let mut scene = Scene::in_review();
    (scene.view().facts.body, scene.view().ci) = (String::new(), red());
    scene.remark(WRITER, RemarkKind::Review(ChangesRequested), "Old");
    scene.rules.since = scene.wait(60);
    assert_eq!(scene.next(), QUIET);
    scene.remark(WRITER, RemarkKind::Review(Commented), "New");
    assert_eq!(texts(&scene.work()), ["Old", "New"]);
}

#[test]
fn a_stopped_pull_request_stays_stopped_through_a_question() {
    let mut scene = Scene::in_review();
    scene.view().ci = red();
    scene.remark(WRITER, RemarkKind::Review(Commented), "Voided");
    scene.remark(WRITER, RemarkKind::Comment, "/bib stop");
    assert_eq!(scene.next(), held(HoldReason::Stopped));
    scene.remark(WRITER, RemarkKind::Comment, "/bib ask what went wrong?");
    assert_eq!((scene.work().task, scene.next()), (Task::Ask, held(HoldReason::Stopped)));
    scene.remark(WRITER, RemarkKind::Review(Commented), "Go on");
    assert_eq!(texts(&scene.work()), ["Go on"]);
}
