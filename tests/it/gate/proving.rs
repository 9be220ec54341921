//! Whether a change's tests need its fix.

use issue_bot::gate::unverified;
use issue_bot::model::Proof::{Inconclusive, NoTestsChanged, TestsFailWithoutFix, TestsPassWithoutFix};
use serde_json::json;

use super::project::{FIX, MAKE, Project, TAP, step, verified};

const NEEDS_FIX: &str = "grep -q hello greeting.txt";

/// The fix, and a new test with this line.
fn with_test(line: &str) -> String {
    format!("echo '{line}' > tests/new.sh; {FIX}")
}

#[tokio::test]
async fn the_proof_says_whether_the_new_tests_need_the_fix_with_and_without_names() {
    for (files, name) in [(&MAKE[..], "tests/new.sh"), (&TAP[..], "new")] {
        let project = Project::new(files, json!({})).await;
        let proved = verified(project.judge(1, &with_test(NEEDS_FIX)).await);
        assert_eq!((proved.proof, proved.proved_by), (Some(TestsFailWithoutFix), vec![name.to_owned()]));
        let changes = [
            (with_test("true"), TestsPassWithoutFix),
            (format!("echo true >> tests/title.sh; {FIX}"), TestsPassWithoutFix),
            (FIX.into(), NoTestsChanged),
            ("mkdir spec; touch spec/fix.go; echo 'test -f spec/fix.go' > tests/new.sh".into(), Inconclusive),
            ("echo '#[test] fn a() {}' > new_module.rs".into(), Inconclusive),
        ];
        for (issue, (change, proof)) in (2..).zip(changes) {
            assert_eq!(verified(project.judge(issue, &change).await).proof, Some(proof), "{name}: {change}");
        }
    }
}

#[tokio::test]
async fn only_the_changed_tests_run_and_a_red_base_or_a_new_version_is_no_obstacle() {
    let more = [("tests/printer.sh", "false"), ("package.json", "{\n\"version\": \"1.0.0\"\n}")];
    let project = Project::new(&[&TAP[..], &more].concat(), json!({})).await;
    project.checks(1).await;
    project.runs();
    let bump = "sed s/1.0.0/1.0.1/ package.json > new; mv new package.json";
    let evidence = verified(project.judge(1, &format!("{bump}; {}", with_test(NEEDS_FIX))).await);
    assert_eq!(
        (evidence.proved_by, project.runs().as_str()),
        (vec!["new".to_owned()], "new printer title new new new")
    );
}

#[tokio::test]
async fn no_other_failure_passes_for_proof() {
    let fails_once_without_fix = format!("{NEEDS_FIX} || test ! -f tests/data || ! mkdir $OUT/failed-once");
    let cases = [
        // An old test is flaky.
        (("tests/old.sh", fails_once_without_fix.as_str()), format!("touch tests/data; {}", with_test("true"))),
        // The fix mends an old test.
        (("tests/old.sh", NEEDS_FIX), format!("touch tests/data; {}", with_test("true"))),
        // The new test needs an earlier one to have run.
        (("tests/first.sh", "touch made"), with_test("test -f made")),
        // It needs only the change to a build file.
        (("config.mk", ""), format!("echo line > config.mk; {}", with_test("test -s config.mk"))),
        (("unused", ""), with_test("exit 77")),
    ];
    for (file, change) in cases {
        let project = Project::new(&[&TAP[..], &[file]].concat(), json!({})).await;
        let evidence = project.judge(1, &change).await.evidence;
        assert!(
            evidence.proof != Some(TestsFailWithoutFix) && evidence.proved_by.is_empty(),
            "{change}: {evidence:#?}"
        );
        assert!(!change.contains("exit 77") || evidence.proof == Some(Inconclusive));
    }

    let red = Project::new(&[MAKE[0], MAKE[1], ("README.md", "")], json!({})).await;
    let evidence = red.judge(1, "echo Reef > README.md; echo '# A comment' >> tests/title.sh").await.evidence;
    assert_eq!(evidence.proof, Some(Inconclusive));
}

#[tokio::test]
async fn a_test_that_no_check_runs_is_not_said_to_pass() {
    for files in [&MAKE[..], &TAP[..]] {
        let project = Project::new(files, json!({})).await;
        let evidence = project.judge(1, &format!("mkdir t; echo 'die' > t/x.t; {FIX}")).await.evidence;
        assert_eq!(evidence.proof, Some(Inconclusive));
        assert_eq!(unverified(&evidence).as_deref(), Some("the checks do not run `t/x.t`."));
    }
}

#[tokio::test]
async fn a_linters_complaint_proves_nothing() {
    let lint = step("lint", "test ! -d tests || grep -q hello greeting.txt");
    let checks = json!({ "checks": { "always": [lint, step("tests", "test ! -d tests || sh tests/new.sh")] } });
    let report = Project::new(&[], checks).await.judge(1, &format!("mkdir tests; {}", with_test("true"))).await;
    assert_eq!(report.evidence.proof, Some(TestsPassWithoutFix));
}
