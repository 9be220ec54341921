//! Contributing to a repository that the operator cannot push to.

use std::time::Duration;

use serde_json::json;

use crate::support::github::{OPERATOR, Verdict};
use crate::support::{Call, Script, World};

const FORK: &str = "operator/widgets";

fn outsider() -> World {
    let world = World::new();
    world.github.configure(|settings| _ = settings.roles.remove(OPERATOR));
    world.bib.configure(json!({"status_labels": true}));
    world
}

#[test]
fn a_contribution_waits_for_approval_and_then_opens_a_draft_upstream_and_nothing_else() {
    let world = outsider();
    world.github.configure(|settings| settings.fork_delay = Duration::from_secs(1));
    world.github.open_issue("An older issue");
    let issue = world.github.stranger().open_issue("Parser drops the last line", "It does.");

    assert_eq!(world.bib.once(&["acme/widgets#2"]).succeeded().json()["status"], "waiting");
    assert_eq!(world.github.writes(), []);
    let address = format!("{}/acme/widgets/issues/2", world.github.url());
    assert!(world.bib.run(&["show", "2"]).succeeded().stdout.contains(&format!("bib approve {address}")));
    assert_eq!(world.bib.run(&["approve", &address]).succeeded().json()["status"], "submitted");

    let pull = world.github.pull_for(issue).pull().clone();
    assert_eq!((pull.head_repo.as_str(), pull.draft), (FORK, true));
    assert_eq!(world.github.git().branches(), ["main"]);
    assert_eq!(world.github.writes(), [Call::CreateFork, Call::Push, Call::CreatePull]);
    assert_eq!(world.bib.once(&["acme/widgets#2"]).succeeded().json()["status"], "idle");
    assert!(world.github.requests().iter().all(|request| request.operation().is_none_or(|name| name != "Scan")));
    assert_eq!(world.agent.turn_count(), 1);
}

#[test]
fn a_question_reaches_only_the_operator() {
    let world = outsider();
    world.github.open_issue("Parser drops the last line");
    world.agent.will(Script::new().question("Tabs or spaces?", &["tabs", "spaces"]));

    world.bib.once(&["acme/widgets#1"]).succeeded().said("Tabs or spaces?");

    assert_eq!(world.github.writes(), []);
}

#[test]
fn only_the_operators_word_starts_a_follow_up_and_it_goes_to_the_fork() {
    let world = outsider();
    world.github.add_fork(FORK);
    let issue = world.github.open_issue("Parser drops the last line");
    let once = || world.bib.once(&["acme/widgets#1", "--publish", "auto", "--exit-status"]);
    once().succeeded();
    let pull = world.github.pull_for(issue);
    world.github.maintainer().review(pull.number, Verdict::ChangesRequested, "Please add a test.", &[]);
    once().exited(3);
    world.github.by(OPERATOR).comment(pull.number, "/bib add the test that was asked for");

    once().succeeded();

    let tip = world.github.git_of(FORK).unwrap().tip(&pull.pull().branch).unwrap();
    assert_ne!(tip, pull.pull().head);
    assert!(world.github.item(issue).comments.is_empty() && world.github.item(issue).labels.is_empty());
}

#[test]
fn the_backlog_can_be_listed_and_is_never_walked() {
    let world = outsider();
    let free = world.github.stranger().open_issue("Free", "It is.");
    let taken = world.github.open_issue("Taken");
    world.github.stranger().open_pull("A fix", &format!("Fixes #{taken}"));

    for arguments in [&["run"][..], &["once", "acme/widgets"], &["retry"]] {
        world.bib.run(arguments).exited(1).said("cannot push").said("acme/widgets#NUMBER");
    }
    let listing = world.bib.run(&["queue", "acme/widgets"]).succeeded().said(&format!("bib once acme/widgets#{free}"));

    assert!(listing.stdout.contains("Free") && !listing.stdout.contains("Taken"), "{listing}");
    assert_eq!((world.github.writes(), world.agent.processes().len()), (Vec::new(), 0));
}
