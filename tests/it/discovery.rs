//! How bib finds the repository, its workspace and the token.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::support::{Finished, World};

fn git(folder: &Path, line: &str) {
    let output = Command::new("git").args(line.split(' ')).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn run_in(world: &World, folder: &Path, arguments: &[&str]) -> Finished {
    let mut command = world.bib.command(arguments);
    command.current_dir(folder);
    world.bib.spawn(command).wait()
}

#[test]
fn every_way_of_naming_the_repository_leads_to_the_same_workspace() {
    let world = World::with_files(&[("src/lib.txt", "")]);
    let (root, checkout, remote) = (world.root(), &world.bib.checkout, world.github.remote());
    git(checkout, &format!("worktree add -q {}/linked", root.display()));
    git(root, "init -q --bare bare.git");
    git(&root.join("bare.git"), &format!("remote add upstream {remote}"));
    world.bib.once(&[]).succeeded();
    let (workspace, page) = (world.bib.workspace(), remote.replace(".git", "/"));

    let ways = [
        (checkout.join("src"), None),
        (root.join("linked"), None),
        (root.join("bare.git"), None),
        (root.into(), checkout.to_str()),
        (root.into(), Some("acme/widgets")),
        (root.into(), Some(page.as_str())),
    ];
    for (folder, argument) in ways {
        let run = |command| run_in(&world, &folder, &[&[command], argument.as_slice()].concat()).succeeded().json();
        assert_eq!(run("status")["directory"], json!(workspace.join("checkout")), "{folder:?} {argument:?}");
        assert_eq!(run("once"), json!({"status": "idle"}));
    }
    assert_eq!(world.bib.workspace(), workspace);
}

#[test]
fn the_base_is_the_remotes_default_branch_and_the_checkout_is_left_alone() {
    let world = World::new();
    let issue = world.github.open_issue("Parser drops the last line");
    world.github.rename_default_branch("trunk");
    let files = || {
        let entries = walkdir::WalkDir::new(&world.bib.checkout).into_iter().flatten();
        let files = entries.map(|entry| (entry.path().to_owned(), fs_err::read(entry.path()).ok()));
        files.collect::<std::collections::BTreeMap<_, _>>()
    };
    fs_err::write(world.bib.checkout.join("README.md"), "An edit of mine\n").unwrap();
    let before = files();

    let line = world.bib.run(&["run", "-once", "-draft=false"]).succeeded().json();

    let pull = world.github.pull_for(issue);
    assert_eq!((pull.pull().base.as_str(), pull.pull().draft), ("trunk", false));
    assert_eq!(json!([line["issue"], line["status"], line["url"].is_string()]), json!([issue, "submitted", true]));
    assert!(files() == before);
}

#[test]
fn what_cannot_be_found_is_named_with_a_remedy() {
    let world = World::new();
    run_in(&world, &world.bib.home, &["once"]).exited(1).said("OWNER/REPO");
    world.bib.once(&["acme/gadgets"]).exited(1).said("found no repository acme/gadgets").said("hint:");
    world.bib.once(&["--branch", "nowhere"]).exited(1).said("no branch `nowhere`").said("hint:");
    world.bib.once(&["--issue", "9"]).exited(1).said("no issue #9").said("hint:");
    assert_eq!(world.github.writes(), []);
}

#[test]
fn the_token_comes_from_the_environment_and_then_from_gh() {
    let world = World::new();
    let (bib, token, tools) = (&world.bib, world.bib.token(), world.root().join("tools"));
    fs_err::create_dir(&tools).unwrap();
    let gh_prints = |token: &str| {
        fs_err::write(tools.join("gh"), format!("#!/bin/sh\n[ \"$1 $2\" = 'auth token' ] && echo {token}\n")).unwrap();
        fs_err::set_permissions(tools.join("gh"), PermissionsExt::from_mode(0o755)).unwrap();
    };
    bib.set_env("PATH", format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()));
    gh_prints(&token);

    bib.set_env("GH_TOKEN", "a-wrong-token");
    bib.set_env("GITHUB_TOKEN", format!("{token}\n"));
    bib.run(&["queue"]).exited(1).said("refused the token from `GH_TOKEN`");
    bib.set_env("GH_TOKEN", "");
    gh_prints("");
    bib.run(&["queue"]).succeeded();
    bib.remove_env("GITHUB_TOKEN");
    bib.run(&["queue"]).exited(1).said("found no GitHub token").said("gh auth login");
    gh_prints(&token);
    bib.run(&["queue"]).succeeded();

    // A stored login is for its own host, wherever the API is said to be.
    let requests = world.github.requests().len();
    bib.run(&["queue", "https://github.example/acme/widgets"]).exited(1).said("found no GitHub token");
    assert_eq!(world.github.requests().len(), requests);
}
