//! A runner that starts each run with nothing on its disk neither repeats nor forgets.

use serde_json::{Value, json};

use crate::follow_up::{BRANCH, ISSUE, PULL, in_review};
use crate::steering::says;
use crate::support::github::Verdict;
use crate::support::{Script, World};

/// The status that a run from an empty disk ends with.
#[track_caller]
fn afresh(world: &World) -> Value {
    world.bib.lose_state();
    world.bib.once(&[]).succeeded().json()["status"].take()
}

#[test]
fn feedback_is_handled_once_and_rounds_stay_spent() {
    let world = in_review();
    world.bib.configure(json!({"follow_up_rounds": 1}));
    let github = &world.github;
    github.maintainer().review(PULL, Verdict::ChangesRequested, "Shorter", &[]);
    assert_eq!([afresh(&world), afresh(&world)], ["submitted", "idle"]);

    for _ in 0..2 {
        github.ci(BRANCH, "test", "failure", "red");
        assert_eq!(afresh(&world), "submitted");
    }

    assert_eq!(afresh(&world), "idle");
    assert!(github.comments(PULL).pop().unwrap().body.contains("needs a person"));
    assert_eq!((world.agent.turn_count(), github.pulls().len()), (3, 1));
}

#[test]
fn attempts_stay_spent_although_a_command_began_them() {
    let world = World::new();
    world.bib.configure(json!({"attempts": 2, "retry_delay": "1ms", "repair_rounds": 0}));
    world.github.maintainer().comment(world.github.stranger().open_issue("Too hard", ""), "/bib");
    world.agent.always(|_| Script::new().solved("Nothing"));

    world.bib.once(&[]).succeeded();

    assert_eq!([afresh(&world), afresh(&world)], ["pending", "idle"]);
    assert!(world.agent.turn(1).prompt.contains("the agent committed no change"));
}

#[test]
fn a_refusal_and_a_plan_each_wait_for_their_writer() {
    let world = World::new();
    let maintainer = world.github.maintainer();
    maintainer.open_labelled_issue("Greet people", "", &["bib:plan"]);
    world.agent.will(Script::new().blocked("NO LANGUAGE is given.")).will(says("plan", "1. SAY HELLO"));
    world.bib.once(&[]).succeeded();
    assert_eq!(afresh(&world), "idle");

    maintainer.comment(ISSUE, "English.");
    assert_eq!([afresh(&world), afresh(&world)], ["waiting", "idle"]);
    maintainer.label(ISSUE, "bib:approved");
    assert_eq!([afresh(&world), afresh(&world)], ["submitted", "idle"]);

    assert!(world.agent.turn(1).prompt.contains("NO LANGUAGE") && world.agent.turn(2).prompt.contains("SAY HELLO"));
}

#[test]
fn an_answered_issue_is_neither_answered_again_nor_fixed() {
    let world = World::new();
    world.github.maintainer().open_labelled_issue("Where is the parser?", "", &["bib:ask"]);
    world.agent.will(says("answer", "In src."));

    world.bib.once(&[]).succeeded();

    assert_eq!(afresh(&world), "idle");
    assert_eq!(world.github.comments(ISSUE).len(), 1);
}

#[test]
fn a_command_whose_change_was_held_is_not_carried_out_again() {
    let world = World::new();
    world.github.maintainer().comment(world.github.open_issue("Name the owners"), "/bib");
    world.agent.will(Script::fix("CODEOWNERS", "* @maintainer\n"));

    assert_eq!(world.bib.once(&[]).succeeded().json()["status"], "waiting");

    assert_eq!(afresh(&world), "idle");
}
