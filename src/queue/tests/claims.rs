use super::ClaimStatus::{Released, Working};
use super::*;

fn ahead(scene: &Scene, ours: &Claim) -> usize {
    scene.rules.claims(&scene.thread).ahead_of(ours, ours.comment_id.unwrap(), scene.now)
}

fn record(revision: u32) -> Option<Progress> {
    Some(Progress { revision, ..Progress::default() })
}

#[test]
fn a_claim_counts_from_a_writer_an_app_or_bib() {
    for (by, counts) in [(WRITER, true), (APP, true), (BIB, true), (STRANGER, false)] {
        let mut scene = Scene::by(WRITER);
        scene.claim(by, Working, 600, None);
        assert_eq!(matches!(scene.next(), Err(SkipReason::Claimed { .. })), counts, "{by}");
    }
}

#[test]
fn a_claim_lapses_a_day_after_its_last_edit_whatever_it_says() {
    let mut scene = Scene::by(WRITER);
    scene.claim(WRITER, Working, 1_000_000_000, None);
    scene.wait(24 * 3600);
    assert_eq!(scene.next(), Ok(Task::Fix));
    scene.edit_comment(0, WRITER);
    assert!(matches!(scene.next(), Err(SkipReason::Claimed { .. })));
}

#[test]
fn a_claim_for_another_issue_or_repository_is_none() {
    for (ours, other) in [("\"issue\":1", "\"issue\":2"), ("acme/reef", "acme/kelp")] {
        let mut scene = Scene::by(WRITER);
        scene.claim(WRITER, Working, 600, None);
        scene.thread.comments[0].body = scene.thread.comments[0].body.replace(ours, other);
        assert_eq!(scene.next(), Ok(Task::Fix));
    }
}

#[test]
fn the_oldest_live_claim_wins() {
    let mut scene = Scene::by(WRITER);
    scene.claim(WRITER, Working, 1, None);
    let claims = [(); 3].map(|()| scene.claim(WRITER, Working, 600, None));
    assert_eq!(claims.each_ref().map(|claim| ahead(&scene, claim)), [0, 1, 2]);
}

#[test]
fn work_finished_since_the_first_look_beats_a_claim() {
    let mut scene = Scene::by(WRITER);
    scene.claim(WRITER, Released, 0, record(2));
    let [stale, informed] = [1, 3].map(|revision| scene.claim(BIB, Working, 0, record(revision)));
    assert_eq!([ahead(&scene, &stale), ahead(&scene, &informed)], [1, 0]);
}

#[test]
fn only_a_writers_record_can_vouch() {
    for (by, next) in [(BIB, Ok(Task::Fix)), (APP, Err(SkipReason::Unvouched)), (STRANGER, Err(SkipReason::Unvouched))]
    {
        let mut scene = Scene::by(REPORTER);
        let named = Progress { revision: 2, named_at: Some(scene.wait(1)), ..Progress::default() };
        scene.claim(by, Released, 0, Some(named));
        assert_eq!(scene.next(), next, "{by}");
    }
}
