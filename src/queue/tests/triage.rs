use std::time::Duration;

use super::*;
use crate::config::Period;

fn question() -> HoldReason {
    HoldReason::Question { default: Some("WELSH".into()) }
}

#[test]
fn a_failed_job_waits_for_its_delay_and_ends_with_its_attempts() {
    let mut scene = Scene::by(WRITER);
    let until = scene.wait(60);
    (scene.job.progress.tries, scene.job.progress.retry_at) = (2, Some(until));
    assert_eq!(scene.next(), Ok(Task::Fix));
    scene.wait(-1);
    assert_eq!(scene.next(), Err(SkipReason::RetryLater { until }));
    scene.job.progress.tries = 3;
    assert_eq!(scene.next(), Err(SkipReason::Exhausted));
}

#[test]
fn only_a_writers_later_reply_resumes_a_question_or_a_refusal() {
    for reason in [question(), HoldReason::Declined] {
        let mut scene = Scene::by(WRITER);
        scene.comment(WRITER, "Before");
        scene.hold(reason.clone());
        scene.comment(STRANGER, "Klingon");
        assert_eq!(scene.next(), held(reason));
        scene.comment(WRITER, "English");
        assert_eq!(texts(&scene.begin()), ["English"]);
    }
}

#[test]
fn defaults_are_taken_when_due_but_not_for_ever() {
    let mut scene = Scene::by(WRITER);
    scene.settings().answer_timeout = Some(Period(Duration::from_secs(60)));
    for _ in 0..2 {
        scene.hold(question());
        assert_eq!(scene.next().unwrap_err().until(), Some(scene.wait(60)));
        assert!(!texts(&scene.work())[0].contains("WELSH"), "a record's text reaches no agent");
    }
    scene.hold(question());
    scene.wait(60);
    assert_eq!(scene.next(), held(question()));
}

#[test]
fn a_plan_runs_on_a_writers_approval_that_is_later_than_it() {
    let approvals: [fn(&mut Scene, &str); 2] =
        [|it, by| it.label(by, "bib:approved"), |it, by| _ = it.comment(by, "/bib approve")];
    for approve in approvals {
        let mut scene = Scene::by(WRITER);
        scene.settings().plan = true;
        assert_eq!(scene.work().task, Task::Plan);
        approve(&mut scene, WRITER);
        scene.post_plan();
        scene.comment(WRITER, "Looks plausible");
        scene.next().unwrap_err();
        approve(&mut scene, STRANGER);
        scene.next().unwrap_err();
        approve(&mut scene, WRITER);
        assert_eq!(scene.next(), Ok(Task::Fix));
    }
}

#[test]
fn answering_a_planners_question_by_command_does_not_skip_the_plan() {
    let mut scene = Scene::by(REPORTER);
    scene.comment(WRITER, "/bib plan");
    scene.work();
    scene.hold(question());
    scene.comment(WRITER, "/bib English");
    assert_eq!(scene.next(), Ok(Task::Plan));
}

#[test]
fn the_ask_label_gets_one_answer_each_time_whatever_state_the_job_is_in() {
    let states: [fn(&mut Scene); 4] =
        [|it| it.link(true), |it| it.job.progress.tries = 3, Scene::post_plan, |it| it.open_pull(BIB)];
    for state in states {
        let mut scene = Scene::by(WRITER);
        state(&mut scene);
        for _ in 0..2 {
            scene.label(WRITER, "bib:ask");
            assert_eq!(scene.work().task, Task::Ask);
            scene.next().unwrap_err();
        }
    }
}

#[test]
fn a_templates_ask_label_admits_nothing() {
    let mut scene = Scene::by(REPORTER);
    scene.label(REPORTER, "bib:ask");
    assert_eq!(scene.next(), Err(SkipReason::Unvouched));
}

#[test]
fn an_answered_issue_is_fixed_only_when_a_writer_asks_for_that() {
    let mut scene = Scene::by(REPORTER);
    scene.label(WRITER, "bib:ask");
    scene.work();
    scene.hold(HoldReason::Answered);
    scene.comment(WRITER, "Thanks");
    assert_eq!(scene.next(), held(HoldReason::Answered));
    scene.label(WRITER, "bib");
    assert_eq!(scene.next(), Ok(Task::Fix));
}
