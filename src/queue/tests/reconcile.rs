use super::*;

#[test]
fn unvouched_text_never_replaces_vouched_text() {
    let mut scene = Scene::by(REPORTER);
    scene.next().unwrap_err();
    assert!(!scene.job.vouched);
    scene.label(WRITER, "bib");
    scene.begin();
    scene.edit(REPORTER, "New orders");
    assert_eq!((scene.next(), scene.job.issue.body.as_str(), scene.job.vouched), (Ok(Task::Fix), "Body", true));
}

#[test]
fn the_newest_record_is_adopted_and_an_older_one_is_not() {
    let mut scene = Scene::by(WRITER);
    for (revision, tries) in [(6, 3), (4, 2)] {
        scene.claim(BIB, ClaimStatus::Released, 0, Some(Progress { revision, tries, ..Progress::default() }));
    }
    assert_eq!(scene.next(), Err(SkipReason::Exhausted));
    scene.job.retry();
    assert_eq!(scene.next(), Ok(Task::Fix));
}

#[test]
fn a_held_change_survives_another_instances_answer_and_does_not_repeat_it() {
    let mut scene = Scene::by(WRITER);
    scene.hold_change(HoldReason::SensitiveChange);
    let mut record = Progress { revision: 9, ..scene.job.progress.clone() };
    let question = scene.comment(WRITER, "/bib ask what changes?").clone();
    record.handled.issue.advance(question.id, question.created_at);
    scene.claim(WRITER, ClaimStatus::Released, 0, Some(record));
    scene.next().unwrap_err();
    assert!(scene.job.attempt.unwrap().handles.issue.covers(question.id, question.created_at));
}

#[test]
fn a_pull_request_is_bibs_only_if_everything_about_it_agrees() {
    let changes: [fn(&mut BranchPull); 5] = [
        |pull| (pull.author, pull.viewer_did_author) = (Some(Login(STRANGER.into())), false),
        |pull| pull.is_cross_repository = true,
        |pull| pull.base = Branch("release".into()),
        |pull| pull.body = pull.body.replace("#1", "#3"),
        |pull| pull.body.clear(),
    ];
    for change in changes {
        let mut scene = Scene::in_review();
        change(&mut scene.thread.on_branch[0]);
        assert!(scene.rules.own_pull(&scene.job, &scene.thread).is_none());
    }
    for by in [BIB, WRITER, APP] {
        let mut scene = Scene::by(WRITER);
        scene.open_pull(by);
        assert_eq!((scene.next(), scene.job.progress.status), (QUIET, Status::Submitted), "{by}");
    }
}

#[test]
fn edits_that_another_instance_overtook_are_not_built_upon() {
    let mut scene = Scene::by(WRITER);
    scene.begin();
    scene.job.base = Some(CommitId("base".into()));
    scene.job.turns.push(Turn { at: scene.now, usage: Usage::default() });
    scene.open_pull(WRITER);
    assert_eq!((scene.next(), scene.job.base), (QUIET, None));
}

#[test]
fn a_merge_ends_the_job_and_a_closing_blocks_it() {
    let closed = (PullState::Closed, held(HoldReason::PullClosed), Status::Blocked);
    for (state, next, status) in [(PullState::Merged, Err(SkipReason::Merged), Status::Submitted), closed] {
        let mut scene = Scene::in_review();
        scene.remark(WRITER, RemarkKind::Comment, "/bib shorter");
        scene.begin();
        scene.end_pull(state);
        assert_eq!((scene.next(), scene.job.progress.status, scene.job.attempt), (next, status, None));
    }
}
