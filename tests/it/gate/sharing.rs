//! Set-up, and the snapshot that issues share.

use issue_bot::error::ErrorKind;
use issue_bot::gate::unverified;
use serde_json::json;

use super::project::{FIX, Project, failure, sh, step, verified};
use crate::support::{can_run, is_available};

/// An npm project that needs no registry. `prepare` is its set-up.
fn npm_project(prepare: &str, test: &str) -> String {
    let test = format!("echo 1..1; if {test}; then echo ok - it; else echo not ok - it; exit 1; fi");
    json!({ "scripts": { "prepare": format!("echo set-up >> $OUT/runs; {prepare}"), "test": test } }).to_string()
}

#[tokio::test]
async fn packages_are_installed_once_until_the_dependencies_change() {
    if !can_run("npm") {
        return;
    }
    let manifest = npm_project("mkdir -p node_modules; touch node_modules/dep", "test -f node_modules/dep");
    let mut project = Project::new(&[("package.json", &manifest)], json!({})).await;
    for issue in [1, 2, 3] {
        assert_eq!(
            sh(
                project.set_up(issue).await.unwrap().path(),
                "git diff-files --name-only; git status --porcelain; ls node_modules"
            ),
            "dep"
        );
        verified(project.judge(issue, FIX).await);
        project.advance(&format!("touch {issue}")).await;
    }
    assert_eq!(project.runs(), "set-up");

    verified(project.judge(4, "echo >> package.json").await);
    assert_eq!(project.runs(), "set-up");
}

#[tokio::test]
async fn what_set_up_builds_or_ties_to_its_folder_never_stands_in_for_the_change() {
    if !can_run("npm") {
        return;
    }
    let builds = npm_project("mkdir -p dist; cp greeting.txt dist", "grep -q goodbye dist/greeting.txt");
    let links = npm_project(
        "mkdir -p node_modules; ln -sf $PWD/greeting.txt node_modules",
        "grep -q goodbye node_modules/greeting.txt",
    );
    for (manifest, output) in [(builds, "dist"), (links, "node_modules")] {
        let project = Project::new(&[("package.json", &manifest)], json!({})).await;
        let worktree = project.set_up(1).await.unwrap();
        assert!(worktree.path().join(output).join("greeting.txt").canonicalize().unwrap().starts_with(worktree.path()));
        // One of the two is checked in another folder than the snapshot's.
        let (one, two) =
            tokio::join!(project.judge(1, "echo 1 > greeting.txt"), project.judge(2, "echo 2 > greeting.txt"));
        assert!([one, two].map(failure).iter().all(|it| it.detail.contains("- it")));
    }
}

#[tokio::test]
async fn configured_set_up_need_not_work_on_top_of_itself() {
    let checks = json!({ "setup": [step("install", "mkdir vendor; test ! -f vendor/a && touch vendor/a")], "always": [step("tests", "true")] });
    verified(Project::new(&[], json!({ "checks": checks })).await.judge(1, FIX).await);
}

#[tokio::test]
async fn agents_and_checks_see_the_tags() {
    let mut project = Project::new(&[], json!({ "verify": ["git", "describe"] })).await;
    project.advance("git tag -am Release v1.2.0; touch later").await;
    assert!(sh(project.worktree(1).await.path(), "git describe").starts_with("v1.2.0-1-g"));
    verified(project.judge(1, FIX).await);
}

#[tokio::test]
async fn only_the_base_writes_what_the_next_check_finds() {
    let setup = step(
        "install",
        "mkdir -p node_modules $CARGO_HOME; test -f $CARGO_HOME/crate || echo download >> $OUT/runs
         test -f $CARGO_HOME/crate || echo good > $CARGO_HOME/crate; cp $CARGO_HOME/crate node_modules/dep",
    );
    let tests = step(
        "tests",
        "test -f target/dep || echo build >> $OUT/runs; test ! -e stale.o || exit 1
         mkdir -p target; touch target/CACHEDIR.TAG stale.o; test -f target/dep || echo good > target/dep; sh hostile",
    );
    let project = Project::new(&[("hostile", "")], json!({ "checks": { "setup": [setup], "always": [tests] } })).await;
    if !is_available("a sandbox", project.is_confined()) {
        return;
    }
    let places = "$CARGO_HOME/crate node_modules/dep target/dep";
    let forge = format!("for f in {places}; do cp -p $f was; echo evil > $f; touch -r was $f; touch $f-planted; done");
    verified(project.judge(1, &format!("echo '{forge}' > hostile")).await);
    let look = format!("for f in {places}; do grep -q good $f && test ! -e $f-planted || exit 1; done");
    verified(project.judge(2, &format!("echo '{look}' > hostile")).await);
    assert_eq!(project.runs(), "download build");
}

#[tokio::test]
async fn two_jobs_check_at_once_each_in_its_own_checkout() {
    let meet =
        "touch $OUT/$ISSUE_NUMBER; until [ -f $OUT/1 -a -f $OUT/2 ]; do sleep 0.02; done; test -f only-$ISSUE_NUMBER";
    let check = json!({ "name": "meet", "command": ["sh", "-c", meet], "timeout": "1m" });
    let project = Project::new(&[], json!({ "checks": { "always": [check] } })).await;
    let (one, two) = tokio::join!(project.judge(1, "touch only-1"), project.judge(2, "touch only-2"));
    assert_ne!(verified(one).commit, verified(two).commit);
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
    verified(project.judge(1, "true").await);

    assert_eq!(failure(project.judge(1, "touch broken").await).summary, "set-up `install` failed");
}

#[tokio::test]
async fn configured_set_up_that_fails_on_the_base_pauses_bib_until_it_is_mended() {
    let setup = step("install", "test -f $OUT/mended || { echo registry says 401; exit 1; }");
    let project = Project::new(&[], json!({ "checks": { "setup": [setup] } })).await;
    for _ in 0..2 {
        let error = project.set_up(1).await.err().unwrap().pause().unwrap();
        assert_eq!((error.kind, error.causes), (ErrorKind::BaseBranch, vec!["registry says 401".into()]));
        assert!(error.hint.unwrap().contains("allow.setup"));
    }
    fs_err::write(project.out("mended"), "").unwrap();
    assert!(project.set_up(1).await.is_ok());
}

#[tokio::test]
async fn detected_set_up_that_fails_on_the_base_leaves_changes_unverified_until_it_is_mended() {
    if !can_run("npm") {
        return;
    }
    let manifest = npm_project("test ! -f broken", "true");
    let mut project = Project::new(&[("package.json", &manifest), ("broken", "")], json!({})).await;
    assert!(project.set_up(1).await.is_ok());
    assert!(unverified(&project.judge(1, FIX).await.evidence).unwrap().contains("set-up with `npm install"));

    project.advance("rm broken").await;
    verified(project.judge(2, FIX).await);
}

#[tokio::test]
async fn set_up_grants_never_meet_the_agents_code() {
    let files = [(".gitignore", "deps\nplanted\n"), ("install.sh", "sh planted; cat $VAULT/key > deps\n")];
    let checks = json!({ "setup": [step("install", "sh install.sh")], "always": [step("mine", "sh try.sh; grep -q granted deps")] });
    let project = Project::new(&files, json!({ "checks": checks, "allow": { "setup": { "read": ["$VAULT"] } } })).await;
    if !is_available("a sandbox", project.is_confined()) {
        return;
    }
    project.set_up(1).await.unwrap();
    let copy = format!("cat {} >> {}", project.out("../vault/key").display(), project.out("runs").display());
    verified(project.judge(1, &format!("echo \"{copy}; echo '{copy}' > planted\" > try.sh")).await);
    verified(project.judge(1, FIX).await);
    failure(project.judge(1, &format!("echo '{copy}' >> install.sh")).await);
    assert_eq!(project.runs(), "");
}
