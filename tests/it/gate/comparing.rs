//! Holding a change's results against the base's.

use issue_bot::error::ErrorKind;
use issue_bot::gate::{Verdict, unverified};
use issue_bot::model::CheckOutcome::{CouldNotRun, Failed, FailedOnBaseToo, NoNewFailures, Passed};
use serde_json::json;

use super::project::{FIX, MAKE, Project, TAP, always, failure, outcomes, step, verified};

#[tokio::test]
async fn without_checks_nothing_is_checked_out_and_the_change_is_unverified() {
    let project = Project::new(&MAKE, json!({ "checks": {} })).await;
    let report = project.judge(1, "rm tests/title.sh").await;
    assert!(matches!(report.verdict, Verdict::Passed));
    assert_eq!(report.evidence.deleted_tests, ["tests/title.sh"]);
    assert!(unverified(&report.evidence).unwrap().contains("no tests"));
    assert!(!project.workspace.scratch().join("checkouts").exists());
}

#[tokio::test]
async fn a_regression_goes_back_with_its_output_and_the_base_runs_once_for_all_issues() {
    let mut project = Project::new(&MAKE, json!({ "verify": ["true"] })).await;
    project.checks(1).await;
    assert_eq!(project.runs(), "test test", "the baseline, and a run to see that it reads the tests");
    let report = project.judge(1, "echo oops > README.md").await;
    assert_eq!((outcomes(&report), project.runs().as_str()), (vec![Passed, Failed], "test test"));
    let check = &report.evidence.checks[1];
    assert_eq!((check.name.as_str(), check.exit_code), ("make test", Some(2)));
    assert!(check.log.starts_with(project.workspace.state.join("evidence/1")));
    let first = failure(report);
    assert!(first.detail.contains("README lost its title") && !first.summary.contains("README"));

    project.restart();
    let second = failure(project.judge(2, "echo other > README.md").await);
    assert_eq!((second.fingerprint, project.runs().as_str()), (first.fingerprint, "test test"));
    let mended = project.commit(2, &format!("echo Reef > README.md; {FIX}")).await;
    verified(project.check(&mended).await);
    assert_eq!(project.runs(), "test");

    project.restart();
    assert!(verified(project.check(&mended).await).checks.iter().all(|check| check.log.exists()));
    assert_eq!(project.runs(), "");
}

#[tokio::test]
async fn a_red_base_hides_no_new_failure_and_what_the_change_drops_is_named() {
    let more = [("tests/printer.sh", "false"), ("tests/slow.sh", "true"), ("tests/unloved.sh", "true")];
    let project = Project::new(&[&TAP[..], &more].concat(), json!({})).await;
    let detail = failure(project.judge(1, "echo oops > README.md").await).detail;
    assert!(
        detail.contains("breaks these tests:\n\n- title\n") && detail.contains("not yours to mend:\n\n- printer"),
        "{detail}"
    );

    let report = project.judge(2, "echo exit 77 > tests/slow.sh; rm tests/unloved.sh").await;
    assert_eq!(outcomes(&report), [NoNewFailures]);
    let evidence = report.evidence;
    assert_eq!(
        [evidence.old_failures, evidence.skipped_tests, evidence.removed_tests],
        [["printer"], ["slow"], ["unloved"]]
    );
}

#[tokio::test]
async fn a_failure_that_does_not_repeat_is_disclosed_and_not_sent_back() {
    let moody = ("tests/moody.sh", "! grep -q hello greeting.txt || ! mkdir $OUT/failed-once");
    for (files, flaky) in [(&TAP[..], "moody"), (&MAKE[..], "make test")] {
        let project = Project::new(&[files, &[moody]].concat(), json!({})).await;
        assert_eq!(verified(project.judge(1, FIX).await).flaky, [flaky]);
    }
}

#[tokio::test]
async fn a_test_that_passes_only_on_leftovers_is_not_flaky() {
    let files = [("tests/a.sh", "test -d out || grep -q goodbye greeting.txt"), ("tests/b.sh", "mkdir -p out")];
    failure(Project::new(&[&TAP[..], &files].concat(), json!({})).await.judge(1, "echo > greeting.txt").await);
}

#[tokio::test]
async fn two_different_flaky_tests_cost_no_repair() {
    let moody = |nth: u8| {
        format!("grep -q hello greeting.txt || exit 0; echo >> $OUT/{nth}; test $(wc -l < $OUT/{nth}) -ne {nth}")
    };
    let (a, b) = (moody(1), moody(2));
    let project = Project::new(&[&TAP[..], &[("tests/a.sh", &a), ("tests/b.sh", &b)]].concat(), json!({})).await;
    assert_eq!(verified(project.judge(1, FIX).await).flaky, ["a", "b"]);
}

#[tokio::test]
async fn an_old_failure_does_not_hide_another_part_of_the_command() {
    let makefile = ("Makefile", "test: unit build\nunit:\n\t@sh tap.sh\nbuild:\n\t@grep -q goodbye greeting.txt\n");
    let project = Project::new(&[&TAP[1..], &[makefile, ("tests/printer.sh", "false")]].concat(), json!({})).await;
    let report = project.judge(1, "echo > greeting.txt").await;
    assert!(matches!(report.verdict, Verdict::Doubtful(_)) && unverified(&report.evidence).is_some(), "{report:#?}");
}

#[tokio::test]
async fn a_red_base_without_names_verifies_nothing_and_new_errors_are_shown() {
    let files = [("Makefile", "test:\n\t@sed s/^/error:\\ / greeting.txt; false\n")];
    let project = Project::new(&files, json!({})).await;
    let report = project.judge(1, "touch other").await;
    assert!(matches!(report.verdict, Verdict::Passed));
    assert!(unverified(&report.evidence).unwrap().contains("`make test` fails without this change too"));

    let Verdict::Doubtful(doubt) = project.judge(2, FIX).await.verdict else { panic!() };
    assert!(doubt.detail.contains("errors are new:\n\n```\nerror: hello\n```"), "{}", doubt.detail);
}

#[tokio::test]
async fn tests_alone_decide_whether_a_change_is_verified() {
    for (linter, outcome) in [("false", FailedOnBaseToo), ("no-such-linter", CouldNotRun)] {
        let makefile = format!("test:\n\t@true\nlint:\n\t@{linter}\n");
        let report = Project::new(&[("Makefile", &makefile)], json!({})).await.judge(1, FIX).await;
        assert_eq!(outcomes(&report), [Passed, outcome]);
        verified(report);
    }
    let only_a_linter = Project::new(&[("Makefile", "lint:\n\t@! grep darn greeting.txt\n")], json!({})).await;
    assert!(unverified(&only_a_linter.judge(1, FIX).await.evidence).unwrap().contains("no tests"));
    failure(only_a_linter.judge(2, "echo darn > greeting.txt").await);
}

#[tokio::test]
async fn taking_a_check_away_fails_it() {
    // Without its Makefile, `make test` finds the folder up to date.
    let project = Project::new(&[("Makefile", ".PHONY: test\ntest:\n\t@true\n"), ("test/a", "")], json!({})).await;
    let report = project.judge(1, "rm Makefile").await;
    assert_eq!(report.evidence.changed_definitions, ["Makefile"]);
    assert!(failure(report).detail.contains("removes it"));

    let project = Project::new(&[("ci/run.sh", "#!/bin/sh\n")], json!({ "verify": ["ci/run.sh"] })).await;
    let report = project.judge(1, "rm ci/run.sh").await;
    assert_eq!(report.evidence.changed_definitions, ["ci/run.sh"]);
    assert_eq!(outcomes(&report), [Failed]);
}

#[tokio::test]
async fn a_required_check_that_cannot_run_stops_bib_and_is_tried_again() {
    let project = Project::new(&[], always("test -f $OUT/installed || no-such-tool")).await;
    let change = project.commit(1, FIX).await;
    let report = project.check(&change).await;
    assert_eq!(outcomes(&report), [CouldNotRun]);
    assert!(
        matches!(report.verdict, Verdict::CannotRun(error) if error.kind == ErrorKind::Setup && error.hint.is_some())
    );
    fs_err::write(project.out("installed"), "").unwrap();
    verified(project.check(&change).await);
}

#[tokio::test]
async fn a_configured_check_must_pass_whatever_the_base_does_and_is_told_about_the_change() {
    let files = [&TAP[..], &[("tests/printer.sh", "false")]].concat();
    failure(Project::new(&files, always("make test")).await.judge(1, FIX).await);

    let project =
        Project::new(&[], always(r#"test "$(git rev-list --count "$BIB_BASE..$BIB_HEAD")" = "$ISSUE_NUMBER""#)).await;
    verified(project.judge(1, FIX).await);
    failure(project.judge(1, "true").await);
    failure(project.judge(2, FIX).await);
}

#[tokio::test]
async fn a_check_may_leave_files_but_not_alter_the_commit_or_outstay_its_deadline() {
    let checks = [
        step("litters", "touch litter"),
        step("edits", "echo x > greeting.txt"),
        step("sees the commit", "grep -q hello greeting.txt"),
        step("moves", "git update-ref --no-deref HEAD $BIB_BASE"),
        json!({ "name": "hangs", "command": ["sleep", "600"], "timeout": "50ms" }),
    ];
    let report = Project::new(&[], json!({ "checks": { "always": checks } })).await.judge(1, FIX).await;
    assert_eq!(outcomes(&report), [Passed, Failed, Passed, Failed, Failed]);
    let detail = failure(report).detail;
    assert!(
        ["altered greeting.txt", "moved HEAD", "timed out after 50ms"].iter().all(|it| detail.contains(it)),
        "{detail}"
    );
}
