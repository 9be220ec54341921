//! Stored state opens, whole, in every later release.

use std::path::{Path, PathBuf};
use std::process::Command;

use issue_bot::config::{Budget, Workspace};
use issue_bot::job::Spending;
use issue_bot::model::IssueNumber;
use issue_bot::state::{GoState, Identity, Store};
use serde_json::{Value, json};

use crate::support::World;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn read(file: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs_err::read(file.as_ref()).unwrap()).unwrap()
}

/// `new` may hold more than `old`, and need not spell out what is empty.
#[track_caller]
fn assert_keeps(old: &Value, new: &Value, place: &str) {
    match old {
        Value::Object(keys) => {
            keys.iter().for_each(|(key, old)| assert_keeps(old, &new[key], &format!("{place}.{key}")))
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, old)| assert_keeps(old, &new[at], &format!("{place}[{at}]")));
        }
        Value::Null => {}
        _ if new.is_null() && [json!(""), json!(0), json!(false)].contains(old) => {}
        _ => assert_eq!(old, new, "at {place}"),
    }
}

#[test]
fn format_2_opens_whole() {
    let folder = fixture("format-2");
    let store = Store::new(&Workspace { directory: folder.join("checkout"), state: folder.clone() });

    assert_keeps(&read(folder.join("state.json")), &json!(store.identity().unwrap()), "identity");
    for issue in store.numbers().unwrap() {
        assert_keeps(&read(folder.join(format!("jobs/{issue}.json"))), &json!(store.job(issue).unwrap()), "job");
    }
    assert!(store.has_job(IssueNumber(1)));

    let now = "2026-03-02T12:00:00Z".parse().unwrap();
    let left = |usd| {
        let budget = Budget { attempts_per_day: Some(5), usd_per_day: Some(usd), ..Budget::default() };
        Spending::open(&budget, &store).unwrap().attempts_left(now).ok()
    };
    assert_eq!([left(1.26), left(1.25)], [Some(3), None]);
}

#[test]
fn format_1_converts_whole() {
    let (folder, old) = (tempfile::tempdir().unwrap(), read(fixture("format-1/state.json")));
    let workspace = Workspace::within(folder.path());
    fs_err::create_dir(&workspace.state).unwrap();
    fs_err::copy(fixture("format-1/state.json"), workspace.state.join("state.json")).unwrap();
    let store = Store::new(&workspace);
    let identity = Identity { format: 2, ..store.identity().unwrap().unwrap() };

    let backup = GoState::read(&store).unwrap().unwrap().convert(&store, &identity, jiff::Timestamp::now()).unwrap();

    let store = Store::new(&workspace);
    for (issue, job) in old["jobs"].as_object().unwrap() {
        assert_keeps(job, &json!(store.job(issue.parse().unwrap()).unwrap()), issue);
    }
    let never_begun = store.job(IssueNumber(4)).unwrap().unwrap();
    let never_posted = store.job(IssueNumber(1)).unwrap().unwrap().claim.unwrap();
    assert_eq!((never_begun.base, never_posted.comment_id), (None, None));
    assert_eq!((read(backup), store.identity().unwrap()), (old, Some(identity)));
}

#[test]
fn a_go_workspace_is_taken_over_with_its_unfinished_edits() {
    let world = World::new();
    let [unfinished, blocked] = ["Unfinished", "Too vague"].map(|title| world.github.open_issue(title));
    let (remote, git) = (world.github.remote(), world.github.git());
    world.bib.configure(json!({"remote": remote}));
    let workspace = Workspace::within(&world.bib.settings_file().with_file_name("var"));

    let mut state = read(fixture("format-1/state.json"));
    (state["remote"], state["directory"]) = (json!(remote), json!(workspace.directory));
    state["jobs"] = json!({"1": state["jobs"]["1"], "2": state["jobs"]["2"]});
    state["jobs"]["1"]["base"] = json!(git.tip("main"));
    fs_err::create_dir_all(&workspace.state).unwrap();
    fs_err::write(workspace.state.join("state.json"), state.to_string()).unwrap();
    git.clone_to(&workspace.directory, &remote);
    let (worktree, branch) = (workspace.worktree(IssueNumber(1)), state["jobs"]["1"]["branch"].as_str().unwrap());
    let mut add = Command::new("git");
    add.env("HOME", &world.bib.home).current_dir(&workspace.directory).args(["worktree", "add", "-qb", branch]);
    assert!(add.arg(&worktree).status().unwrap().success());
    fs_err::write(worktree.join("begun.txt"), "kept").unwrap();

    world.bib.once(&[]).succeeded().said("converted");

    assert_eq!(world.github.pull_for(unfinished).pull().branch, branch);
    assert_eq!(git.file(branch, "begun.txt").as_deref(), Some("kept"));
    assert!(world.agent.turn(0).prompt.contains("agent left uncommitted changes"));
    assert_eq!(world.bib.once(&[]).succeeded().json(), json!({"status": "idle"}));
    assert_eq!(world.bib.job(blocked)["failure"], "Which widget?");
}
