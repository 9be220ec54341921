use super::*;
use crate::config::ExistingPulls;
use crate::queue::objection;

type Change = fn(&mut Scene);

#[test]
fn each_obstacle_has_its_reason_and_a_command_clears_all_but_the_bars() {
    let cases: [(Change, _, _); 8] = [
        (|it| it.thread.issue.state = IssueState::Closed, SkipReason::Closed, false),
        (|it| it.thread.issue.locked = true, SkipReason::Locked, false),
        (|it| it.label(STRANGER, "WontFix"), SkipReason::Excluded("wontfix".into()), false),
        (|it| it.settings().labels = vec!["bug".into()], SkipReason::LacksLabel("bug".into()), true),
        (|it| it.link(false), SkipReason::HasPull(Some("/9".into())), true),
        (|it| it.thread.assignees = vec![Login(WRITER.into())], SkipReason::Assigned(Login(WRITER.into())), true),
        (|it| it.thread.open_blockers = 1, SkipReason::HasBlockers, true),
        (|it| it.thread.open_sub_issues = 1, SkipReason::HasSubIssues, true),
    ];
    for (change, skip, yields) in cases {
        let mut scene = Scene::by(WRITER);
        scene.settings().exclude_labels = vec!["wontfix".into()];
        change(&mut scene);
        assert_eq!(scene.next(), Err(skip.clone()));
        scene.comment(WRITER, "/bib");
        assert_eq!(scene.next(), if yields { Ok(Task::Fix) } else { Err(skip) });
    }
}

#[test]
fn an_assigned_issue_is_admitted_by_a_label_the_operator_or_the_setting() {
    let changes: [Change; 4] = [
        |it| it.label(WRITER, "bib"),
        |it| it.settings().issue = Some(IssueNumber(1)),
        |it| it.settings().skip.clear(),
        |it| it.thread.assignees.push(Login(BIB.into())),
    ];
    for change in changes {
        let mut scene = Scene::by(WRITER);
        scene.thread.assignees = vec![Login(STRANGER.into())];
        change(&mut scene);
        assert_eq!(scene.next(), Ok(Task::Fix));
    }
}

#[test]
fn a_mere_mention_can_be_set_not_to_take_an_issue() {
    let mut scene = Scene::by(WRITER);
    scene.settings().existing_pulls = ExistingPulls::Closing;
    scene.link(false);
    assert_eq!(scene.next(), Ok(Task::Fix));
    scene.link(true);
    assert!(matches!(scene.next(), Err(SkipReason::HasPull(_))));
}

#[test]
fn running_work_ends_when_its_grounds_do_but_not_for_an_edit() {
    let stop_then_ask: Change = |it| ["/bib stop", "/bib ask why"].iter().for_each(|body| _ = it.comment(WRITER, body));
    let cases: [(Change, _); 6] = [
        (|it| it.edit(REPORTER, "Other words"), Ok(())),
        (|it| _ = it.comment(STRANGER, "/bib stop"), Ok(())),
        (stop_then_ask, Err(SkipReason::held(HoldReason::Stopped))),
        (|it| it.thread.issue.labels.clear(), Err(SkipReason::Unvouched)),
        (|it| it.thread.issue.locked = true, Err(SkipReason::Locked)),
        (|it| it.thread.issue.state = IssueState::Closed, Err(SkipReason::Closed)),
    ];
    for (label, (change, expected)) in ["bib", "bib:ask"].iter().flat_map(|it| cases.iter().map(move |case| (it, case)))
    {
        let mut scene = Scene::by(REPORTER);
        scene.label(WRITER, label);
        scene.begin();
        change(&mut scene);
        assert_eq!(objection(&scene.job, &scene.thread, &scene.rules), *expected, "{label}");
    }
}

#[test]
fn work_on_an_assigned_issue_stops_only_with_the_label_that_admitted_it() {
    for (is_labelled, stops) in [(true, true), (false, false)] {
        let mut scene = Scene::by(WRITER);
        is_labelled.then(|| scene.label(WRITER, "bib"));
        scene.begin();
        scene.thread.assignees.push(crate::model::Login(REPORTER.into()));
        assert_eq!(objection(&scene.job, &scene.thread, &scene.rules), Ok(()));
        scene.unlabel("bib");
        assert_eq!(objection(&scene.job, &scene.thread, &scene.rules).is_err(), stops);
    }
}
