use super::*;

#[test]
fn each_command_is_acknowledged_and_carried_out_once() {
    let in_review = [("ask why?", Ok(Task::Ask)), ("split", Ok(Task::Split)), ("review", Ok(Task::Review))];
    for (command, task) in in_review.into_iter().chain([("retry", ROUND), ("shorter", ROUND)]) {
        let mut scene = Scene::in_review();
        let comment = scene.comment(WRITER, &format!("/bib {command}")).id;
        assert_eq!(Ok(scene.work().task), task);
        assert_eq!(scene.job.outbox, [Write::React { comment, in_review: false, reaction: Reaction::Eyes }]);
        assert_eq!(scene.next(), QUIET, "{command}");
    }
}

#[test]
fn a_command_whose_change_is_held_is_not_carried_out_again() {
    for reason in [HoldReason::SensitiveChange, HoldReason::ManualPublishing, HoldReason::Refused] {
        let mut scene = Scene::by(REPORTER);
        scene.comment(WRITER, "/bib");
        scene.hold_change(reason.clone());
        assert_eq!(scene.next(), held(reason));
    }
}

#[test]
fn a_writer_approves_a_sensitive_change_only_once_it_is_there() {
    let mut scene = Scene::by(WRITER);
    scene.begin();
    scene.comment(WRITER, "/bib approve");
    scene.hold_change(HoldReason::SensitiveChange);
    scene.comment(STRANGER, "/bib approve");
    assert_eq!(scene.next(), held(HoldReason::SensitiveChange));
    scene.comment(WRITER, "/bib approve");
    let attempt = scene.begin();
    assert_eq!((attempt.approval, attempt.step), (Some(Approval::Whole), Step::Gate));
}

#[test]
fn manual_publishing_is_the_operators_to_approve() {
    let mut scene = Scene::by(WRITER);
    scene.hold_change(HoldReason::ManualPublishing);
    scene.comment(WRITER, "/bib approve");
    assert_eq!((scene.next(), scene.is_confused()), (held(HoldReason::ManualPublishing), true));
}

#[test]
fn a_command_that_does_not_apply_neither_blocks_others_nor_lies_in_wait() {
    let mut scene = Scene::by(REPORTER);
    scene.settings().labels = vec!["bug".into()];
    scene.comment(WRITER, "/bib retry");
    assert_eq!((scene.next(), scene.is_confused()), (Err(SkipReason::LacksLabel("bug".into())), true));
    scene.comment(WRITER, "/bib ask why?");
    assert_eq!(scene.next(), Ok(Task::Ask));

    let mut scene = Scene::by(WRITER);
    scene.comment(WRITER, "/bib review");
    assert_eq!((scene.is_confused(), scene.work().task), (true, Task::Fix));
    scene.open_pull(BIB);
    assert_eq!(scene.next(), QUIET);
}

#[test]
fn a_request_made_during_the_work_follows_it_and_a_bare_repeat_does_not() {
    for (body, next) in [("/bib also the docs", ROUND), ("/bib", QUIET), ("/bib retry", QUIET)] {
        let mut scene = Scene::by(WRITER);
        scene.begin();
        scene.comment(WRITER, body);
        assert!(scene.work().requests.is_empty());
        scene.open_pull(BIB);
        assert_eq!(scene.next(), next, "{body}");
    }
}

#[test]
fn a_closed_pull_request_is_replaced_only_on_a_later_command() {
    let mut scene = Scene::in_review();
    scene.comment(WRITER, "/bib shorter");
    scene.end_pull(PullState::Closed);
    assert_eq!(scene.next(), held(HoldReason::PullClosed));
    scene.comment(WRITER, "/bib retry");
    assert_eq!(scene.begin().task, Task::Fix);
    assert!(scene.job.branch.as_str().ends_with("/1-2"));
}

#[test]
fn a_stop_voids_what_came_before_and_holds_until_a_retry() {
    let mut scene = Scene::by(WRITER);
    scene.comment(WRITER, "/bib the wrong thing");
    scene.comment(WRITER, "/bib stop");
    scene.comment(WRITER, "Just chatting");
    assert_eq!(scene.next(), held(HoldReason::Stopped));
    scene.comment(WRITER, "/bib retry, with less haste");
    assert_eq!(texts(&scene.begin()), ["/bib retry, with less haste"]);
    assert_eq!(crate::queue::objection(&scene.job, &scene.thread, &scene.rules), Ok(()));
}

#[test]
fn a_stop_that_the_operator_overrules_does_not_come_back() {
    let mut scene = Scene::by(WRITER);
    scene.begin();
    scene.comment(WRITER, "/bib stop");
    crate::queue::dismiss_stop(&mut scene.job, &scene.thread, None, &scene.rules);
    scene.work();
    assert_eq!(scene.next(), Ok(Task::Fix));
}

#[test]
fn an_interrupted_answer_resumes_although_the_job_is_held() {
    let mut scene = Scene::by(WRITER);
    scene.post_plan();
    scene.comment(WRITER, "/bib ask why step 1?");
    let first = scene.begin();
    assert_eq!((scene.begin(), scene.job.progress.status), (first, Status::Waiting));
}

#[test]
fn a_command_overrules_the_pull_request_that_overtook_a_finished_change() {
    let mut scene = Scene::by(WRITER);
    scene.begin();
    scene.job.attempt.as_mut().unwrap().step = Step::Gate;
    scene.link(true);
    assert!(matches!(scene.next(), Err(SkipReason::HasPull(_))));
    scene.comment(WRITER, "/bib");
    assert_eq!(scene.next(), Ok(Task::Fix));
}

#[test]
fn a_finished_change_outlasts_a_stop() {
    let mut scene = Scene::by(WRITER);
    scene.hold_change(HoldReason::SensitiveChange);
    scene.comment(WRITER, "/bib stop");
    let stopped = scene.next().unwrap_err();
    crate::queue::stand_down(&mut scene.job, &stopped, scene.now);

    scene.comment(WRITER, "/bib retry");

    assert_eq!(scene.begin().step, Step::Gate);
}

#[test]
fn a_refused_command_starts_nothing_after_the_merge() {
    let mut scene = Scene::in_review();
    scene.comment(WRITER, "/bib plan it better");
    assert!(scene.is_confused());

    scene.end_pull(PullState::Merged);

    assert_eq!(scene.next(), Err(SkipReason::Merged));
}

#[test]
fn a_command_that_another_instance_carried_out_is_not_frowned_at() {
    let mut scene = Scene::by(REPORTER);
    scene.comment(WRITER, "/bib");
    scene.open_pull(BIB);

    assert_eq!((scene.is_confused(), scene.next()), (false, QUIET));
}
