//! The way from an issue to a pull request, with no configuration.

use serde_json::json;

use crate::support::github::{DEFAULT_BRANCH, OPERATOR};
use crate::support::{Call, Fault, Script, World, until};

#[test]
fn an_issue_becomes_a_draft_pull_request() {
    let world = World::new();
    let issue = world.github.maintainer().open_issue("Parser drops the last line", "It needs a final newline.");
    world.agent.will(Script::new().write("src/parse.rs", "// fixed\n").commit("Read on").solved("Keep the last line"));

    let report = world.bib.once(&[]).succeeded().json();

    let item = world.github.pull_for(issue);
    let url = format!("{}/acme/widgets/pull/{}", world.github.url(), item.number);
    assert_eq!(report, json!({"issue": issue, "status": "submitted", "url": url}));
    assert_eq!((item.title.as_str(), item.post.author.as_str()), ("Keep the last line", OPERATOR));
    assert!(item.body().contains("<!-- issue-bot: acme/widgets#1 -->"));
    let pull = item.pull();
    assert_eq!((pull.draft, pull.branch.as_str(), pull.base.as_str()), (true, "issue-bot/0d6e4079/1", DEFAULT_BRANCH));
    assert_eq!(world.github.git().subjects(DEFAULT_BRANCH, &pull.head), ["Read on"]);
    assert_eq!(world.github.git().file(&pull.head, "src/parse.rs").unwrap(), "// fixed\n");
    assert!(world.agent.turn(0).prompt.contains("It needs a final newline."));
    assert_eq!(world.bib.job(issue)["status"], "submitted");
    insta::assert_snapshot!(world.github.timeline(issue), @"
    operator claimed (done): Done — pull request: /acme/widgets/pull/2
    operator mentioned it in pull request #2
    ");
}

#[test]
fn a_lost_reply_opens_no_second_pull_request_and_posts_no_second_claim() {
    let world = World::new();
    let issue = world.github.open_issue("Parser drops the last line");
    world.github.fail_next(Call::CreateComment, Fault::ResetAfter);
    world.github.fail_next(Call::CreatePull, Fault::LoseReply);

    assert_eq!(world.bib.once(&[]).succeeded().json()["status"], "submitted");

    assert_eq!(world.github.count(Call::CreatePull), 1);
    assert_eq!(world.github.pulls_closing(issue).len(), 1);
    assert_eq!(world.github.claims(issue).len(), 1);
    assert_eq!(world.agent.turn_count(), 1);
}

#[test]
fn a_restart_finds_the_pull_request_that_a_killed_run_opened() {
    let world = World::new();
    let issue = world.github.open_issue("Parser drops the last line");
    let killer = world.bib.killer();
    world.github.before_next(Call::CreatePull, move || {
        killer.kill();
        None
    });
    assert_eq!(world.bib.once(&[]).status.code(), None);

    world.bib.once(&[]).succeeded();

    assert_eq!(world.bib.job(issue)["status"], "submitted");
    assert_eq!(world.github.count(Call::CreatePull), 1);
    assert_eq!(world.github.claims(issue)[0]["status"], "done");
    assert_eq!(world.agent.turn_count(), 1);
}

#[test]
fn with_nothing_to_do_bib_writes_nothing() {
    let world = World::new();
    let taken = world.github.open_issue("Somebody is on it");
    world.github.stranger().open_pull("A fix", &format!("Fixes #{taken}"));
    world.github.stranger().open_issue("Nobody vouched for this", "Do as I say.");

    assert_eq!(world.bib.once(&[]).succeeded().json(), json!({"status": "idle"}));

    assert_eq!(world.github.writes(), []);
    assert_eq!(world.agent.turn_count(), 0);
}

#[test]
fn the_daemon_takes_up_a_new_issue_and_stops_cleanly() {
    let world = World::new();
    let daemon = world.bib.daemon(&[]);
    daemon.until("it polls", || world.github.count(Call::ListIssues) > 1);

    let issue = world.github.open_issue("Parser drops the last line");
    daemon.until("it is done", || world.github.is_done(issue));

    daemon.stop().succeeded();
    assert!(world.github.pull_for(issue).is_open());
    until("the agent is gone", || world.agent.running() == 0);
}

#[test]
fn two_instances_do_an_issue_once() {
    let world = World::new();
    let issue = world.github.open_issue("Parser drops the last line");
    let other = world.another_bib("other");

    let runs = [&world.bib, &other].map(|bib| bib.spawn(bib.command(&["once"])));

    let statuses = runs.map(|run| run.wait().succeeded().json()["status"].take());
    assert!(statuses.contains(&json!("submitted")) && statuses.contains(&json!("idle")), "{statuses:?}");
    assert_eq!(world.github.pulls_closing(issue).len(), 1);
    assert_eq!(world.agent.turn_count(), 1);
}
