//! The gate on real repositories, with real commands in the sandbox.

mod project;

use issue_bot::error::Owner;
use issue_bot::gate::{Failure, Report, Verdict, unverified};
use issue_bot::model::CheckOutcome::{self, CouldNotRun, Failed, FailedOnBaseToo, Passed};
use issue_bot::model::{Proof, Secret};
use issue_bot::text::Secrets;
use serde_json::{Value, json};

use self::project::{Files, Project, sh};

const FIX: &str = "echo hello >> greeting.txt";
const MAKE: [(&str, &str); 3] = [
    ("Makefile", "test:\n\t@echo test >> $OUT/runs; for t in tests/*.sh; do sh $$t || exit 1; done\n"),
    ("tests/title.sh", "grep -q Reef README.md || { echo 'README lost its title'; exit 1; }\n"),
    ("README.md", "# Reef\n"),
];

fn step(name: &str, script: &str) -> Value {
    json!({ "name": name, "command": ["sh", "-c", script] })
}

fn always(script: &str) -> Value {
    json!({ "checks": { "always": [step("mine", script)] } })
}

fn outcomes(report: &Report) -> Vec<CheckOutcome> {
    report.evidence.checks.iter().map(|check| check.outcome).collect()
}

#[track_caller]
fn failure(report: Report) -> Failure {
    let Verdict::Failed(failure) = report.verdict else { panic!("{report:#?}") };
    failure
}

#[track_caller]
fn assert_green(report: Report) {
    assert!(matches!(report.verdict, Verdict::Passed) && unverified(&report.evidence).is_none(), "{report:#?}");
}

#[tokio::test]
async fn each_kind_of_project_gets_its_own_commands() {
    let scripts = ("package.json", "\u{feff}{\"scripts\": {\"test\": \"x\", \"lint\": \"x\", \"typecheck\": \"x\"}}");
    let cases: [(Files, &[&str]); 9] = [
        (&[("Cargo.toml", ""), ("clippy.toml", "")], &["cargo fetch", "cargo test", "cargo clippy"]),
        (&[("Cargo.toml", ""), ("justfile", "test:\r\n  x\r\n")], &["cargo fetch", "just test"]),
        (&[scripts, ("package-lock.json", "")], &["npm ci", "npm test", "npm run lint", "npm run typecheck"]),
        (&[scripts, ("pnpm-lock.yaml", "")], &["pnpm install", "pnpm run test", "pnpm run lint", "pnpm run typecheck"]),
        (
            &[("package.json", r#"{"scripts": {"test": "echo no test specified"}}"#), ("yarn.lock", "")],
            &["yarn install"],
        ),
        (&[("go.mod", ""), ("Makefile", "build:\n")], &["go mod download", "go test", "go vet"]),
        (&[("uv.lock", ""), ("tests/test_a.py", "")], &["uv sync", "uv run --frozen --with pytest"]),
        (
            &[("pytest.ini", "")],
            &["python3 -m venv", ".venv/bin/python -m pip install pytest", ".venv/bin/python -m pytest"],
        ),
        (&[("build.gradle.kts", ""), ("gradlew", "")], &["./gradlew"]),
    ];
    for (files, expected) in cases {
        let project = Project::new(files, json!({ "sandbox": "off" })).await;
        let lines = project.gate.plan(&project.base).unwrap().describe();
        assert!(
            lines.len() == expected.len() && lines.iter().zip(expected).all(|(a, b)| a.starts_with(b)),
            "{lines:#?}"
        );
    }
}

#[tokio::test]
async fn without_checks_nothing_is_checked_out_and_the_change_is_unverified() {
    let project = Project::new(&MAKE, json!({ "checks": {} })).await;
    let report = project.judge(1, "rm tests/title.sh").await;
    assert!(matches!(report.verdict, Verdict::Passed));
    assert_eq!(report.evidence.deleted_tests, ["tests/title.sh"]);
    assert!(unverified(&report.evidence).unwrap().contains("no checks"));
    assert!(!project.workspace.scratch().join("checkouts").exists());
}

#[tokio::test]
async fn a_regression_goes_back_with_its_output_and_the_base_runs_once_for_all_issues() {
    let mut project = Project::new(&MAKE, json!({ "verify": ["true"] })).await;
    let report = project.judge(1, "echo oops > README.md").await;
    assert_eq!((outcomes(&report), project.runs().as_str()), (vec![Passed, Failed], "test test"));
    let check = &report.evidence.checks[1];
    assert_eq!((check.name.as_str(), check.exit_code), ("make test", Some(2)));
    assert!(check.log.starts_with(project.workspace.state.join("evidence/1")));
    let first = failure(report);
    assert!(first.detail.contains("README lost its title") && !first.summary.contains("README"));

    project.restart();
    let second = failure(project.judge(2, "echo other > README.md").await);
    assert_eq!((second.fingerprint, project.runs().as_str()), (first.fingerprint, "test"));
    assert_green(project.judge(2, &format!("echo Reef > README.md; {FIX}")).await);
    assert_eq!(project.runs(), "test");

    project.restart();
    let same_tree = project.judge(2, "true").await;
    assert!(same_tree.evidence.checks.iter().all(|check| check.log.exists()));
    assert_green(same_tree);
    assert_eq!(project.runs(), "");
}

#[tokio::test]
async fn an_old_failure_or_a_missing_tool_only_makes_the_change_unverified() {
    let files = [("Makefile", "test:\n\t@false\nlint:\n\t@no-such-linter\n")];
    let report = Project::new(&files, json!({})).await.judge(1, FIX).await;
    assert!(matches!(report.verdict, Verdict::Passed));
    assert_eq!(outcomes(&report), [FailedOnBaseToo, CouldNotRun]);
    assert!(unverified(&report.evidence).unwrap().contains("`make test` fails without this change too"));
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
    assert!(matches!(report.verdict, Verdict::CannotRun(error) if error.owner == Owner::Setup && error.hint.is_some()));
    fs_err::write(project.out("installed"), "").unwrap();
    assert_green(project.check(&change).await);
}

#[tokio::test]
async fn a_flaky_failure_is_remembered_for_one_attempt_only() {
    let project = Project::new(&[], always("test -f $OUT/lucky")).await;
    let change = project.commit(1, FIX).await;
    failure(project.check(&change).await);
    fs_err::write(project.out("lucky"), "").unwrap();
    failure(project.check(&change).await);
    project.set_up(1).await.unwrap();
    assert_green(project.check(&change).await);
}

#[tokio::test]
async fn a_result_counts_only_for_the_variables_that_the_check_could_read() {
    let project = Project::new(&[("Makefile", "test:\n\t@test $$ISSUE_NUMBER = 1\n")], json!({})).await;
    assert_eq!(outcomes(&project.judge(1, FIX).await), [Passed]);
    assert_eq!(outcomes(&project.judge(2, FIX).await), [FailedOnBaseToo]);

    let project = Project::new(&[], always(r#"test "$(git rev-list --count "$BIB_BASE..$BIB_HEAD")" = 1"#)).await;
    assert_green(project.judge(1, FIX).await);
    failure(project.judge(1, "true").await);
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
    assert_eq!(outcomes(&report), [Passed, Passed, Failed, Failed, Failed]);
    let detail = failure(report).detail;
    assert!(
        ["altered greeting.txt", "moved HEAD", "no result within 50ms"].iter().all(|it| detail.contains(it)),
        "{detail}"
    );
}

#[tokio::test]
async fn build_output_is_kept_until_it_could_be_stale_and_is_never_the_agents() {
    let script = "test -f built && echo warm >> $OUT/runs || echo cold >> $OUT/runs
                  test -f target/debug/deps/a && echo deps >> $OUT/runs
                  mkdir -p target/debug/deps; touch built target/debug/deps/a; test ! -f red";
    let project = Project::new(&[(".gitignore", "built\n"), ("a.c", "")], always(script)).await;
    for (edit, expected) in [
        ("touch built b.c", "cold"),
        (FIX, "warm deps"),
        ("rm a.c", "cold deps"),
        ("touch Makefile", "cold deps"),
        ("touch red", "warm deps"),
        (FIX, "cold deps"),
    ] {
        project.judge(1, edit).await;
        assert_eq!(project.runs(), expected, "{edit}");
    }
}

#[tokio::test]
async fn two_jobs_check_at_once_each_in_its_own_checkout() {
    let meet =
        "touch $OUT/$ISSUE_NUMBER; until [ -f $OUT/1 -a -f $OUT/2 ]; do sleep 0.02; done; test -f only-$ISSUE_NUMBER";
    let check = json!({ "name": "meet", "command": ["sh", "-c", meet], "timeout": "1m" });
    let project = Project::new(&[], json!({ "checks": { "always": [check] } })).await;
    let (one, two) = tokio::join!(project.judge(1, "touch only-1"), project.judge(2, "touch only-2"));
    [one, two].into_iter().for_each(assert_green);
}

#[tokio::test]
async fn set_up_leaves_the_worktree_clean_and_the_agents_edits_alone() {
    let setup = step("install", "test ! -f broken && echo ready > 'my [deps]' && echo drift >> lock");
    let check = step("built", "test -f 'my [deps]' && ! grep -q drift lock");
    let project = Project::new(&[("lock", "")], json!({ "checks": { "setup": [setup], "always": [check] } })).await;
    let worktree = project.set_up(1).await.unwrap();
    assert_eq!(sh(worktree.path(), "git status --porcelain; cat my*"), "ready");

    sh(worktree.path(), "echo hello >> greeting.txt; touch notes");
    project.set_up(1).await.unwrap();
    assert_eq!(sh(worktree.path(), "git status --porcelain"), " M greeting.txt\n?? notes");
    assert_green(project.judge(1, "true").await);

    assert_eq!(failure(project.judge(1, "touch broken").await).summary, "check `install` failed");
    assert!(project.set_up(1).await.is_ok(), "the agent must get to mend it");
}

#[tokio::test]
async fn set_up_that_fails_on_the_starting_commit_stops_bib_until_it_is_mended() {
    let setup = step("install", "test -f $OUT/mended || { echo registry says 401; exit 1; }");
    let project = Project::new(&[], json!({ "checks": { "setup": [setup] } })).await;
    for _ in 0..2 {
        let error = project.set_up(1).await.err().unwrap();
        assert_eq!((error.owner, error.causes), (Owner::Setup, vec!["registry says 401".into()]));
        assert!(error.hint.unwrap().contains("allow.setup"));
    }
    fs_err::write(project.out("mended"), "").unwrap();
    assert!(project.set_up(1).await.is_ok());
}

#[tokio::test]
#[expect(clippy::print_stderr, reason = "a test that is passed over says so")]
async fn set_up_grants_never_meet_the_agents_code() {
    let files = [(".gitignore", "deps\nplanted\n"), ("install.sh", "sh planted; cat $VAULT/key > deps\n")];
    let checks = json!({ "setup": [step("install", "sh install.sh")], "always": [step("mine", "sh try.sh; grep -q granted deps")] });
    let project = Project::new(&files, json!({ "checks": checks, "allow": { "setup": { "read": ["$VAULT"] } } })).await;
    if !project.is_confined() {
        return eprintln!("passed over: this machine has no sandbox");
    }
    project.set_up(1).await.unwrap();
    let copy = format!("cat {} >> {}", project.out("../vault/key").display(), project.out("runs").display());
    assert_green(project.judge(1, &format!("echo \"{copy}; echo '{copy}' > planted\" > try.sh")).await);
    assert_green(project.judge(1, FIX).await);
    failure(project.judge(1, &format!("echo '{copy}' >> install.sh")).await);
    assert_eq!(project.runs(), "");
}

#[tokio::test]
async fn the_proof_says_whether_the_new_tests_need_the_fix() {
    let project = Project::new(&MAKE, json!({})).await;
    let test = |line: &str| format!("echo '{line}' > tests/new.sh; {FIX}");
    assert_eq!(project.prove(1, &test("grep -q hello greeting.txt")).await, Proof::TestsFailWithoutFix);
    assert_eq!(project.prove(2, &test("true")).await, Proof::TestsPassWithoutFix);
    assert_eq!(project.prove(3, FIX).await, Proof::NoTestsChanged);
    assert_eq!(project.prove(4, "echo '#[test] fn a() {}' > lib.rs").await, Proof::Inconclusive);

    let red = Project::new(&[MAKE[0], MAKE[1], ("README.md", "")], json!({})).await;
    assert_eq!(red.prove(1, &format!("echo Reef > README.md; {}", test("true"))).await, Proof::Inconclusive);
}

#[tokio::test]
async fn a_linters_complaint_proves_nothing() {
    let lint = step("lint", "test ! -d tests || grep -q hello greeting.txt");
    let project = Project::new(&[], json!({ "checks": { "always": [lint, step("tests", "true")] } })).await;
    assert_eq!(project.prove(1, &format!("mkdir tests; touch tests/a; {FIX}")).await, Proof::TestsPassWithoutFix);
}

#[tokio::test]
async fn the_screen_stops_new_secrets_foreign_closings_and_conflict_markers() {
    let key = |seed: &str| format!("ghp_{}", seed.repeat(6));
    let pem = |body: &str| format!("-----BEGIN {0} KEY-----\n{1}\n-----END {0} KEY-----\n", "PRIVATE", body.repeat(8));
    let (old, new, known) = (key("a1B2c3"), key("d4E5f6"), "correct horse battery staple");
    let project = Project::new(&[("deep/fixture", &format!("{old}\n")), ("old.pem", &pem("b2xk"))], json!({})).await;
    let (secrets, repo) = (Secrets::default().with([Secret::new(known)]), "acme/reef".parse().unwrap());
    let commit = |message: &str| format!("git add -A; git commit -q --allow-empty -m '{message}'");
    let cases = [
        (format!("echo {new} > a; {}; rm a", commit("Try")), Some("a GitHub token in `a`")),
        (format!("touch {new}; {}; rm {new}", commit("Try")), Some("in the name of")),
        (commit(known), Some("in its message")),
        (format!("{} --author='A <{new}@example.com>'", commit("Try")), Some("in its author")),
        (format!("echo {old} {new} > deep/fixture"), Some("Rewrite your unpushed commits")),
        (format!("printf %s '{}' > new.pem", pem("bmV3")), Some("a private key")),
        (commit("Fixes #99"), Some("closes `#99`")),
        ("printf '%s\\n' '<<<<<<< HEAD' a > greeting.txt".into(), Some("conflict markers")),
        (
            format!(
                "echo key={old} > copy; cp old.pem copy.pem; printf 'A\\n=======\\n' > a.md; {}",
                commit("Fixes #9")
            ),
            None,
        ),
    ];
    for (issue, (script, expected)) in (1..).zip(cases) {
        let change = project.commit(issue, &script).await;
        let detail =
            project.gate.screen(&change, &[], &repo, &secrets).await.unwrap().map(|it| it.summary + &it.detail);
        assert_eq!(detail.is_some(), expected.is_some(), "{script}: {detail:?}");
        let detail = detail.unwrap_or_default();
        assert!(
            detail.contains(expected.unwrap_or_default()) && !detail.contains(&new) && !detail.contains(known),
            "{detail}"
        );
        if issue == 1 {
            let published = [change.head.clone()];
            assert_eq!(project.gate.screen(&change, &published, &repo, &secrets).await.unwrap(), None);
        }
    }
}
