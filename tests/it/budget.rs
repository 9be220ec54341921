//! What bib may spend, and what happens when that is reached.

use serde_json::json;

use crate::support::{Script, World};

fn world_with(budget: serde_json::Value) -> World {
    let world = World::new();
    world.bib.configure(json!({"budget": budget}));
    world.github.open_issue("Parser drops the last line");
    world
}

#[test]
fn an_issues_dollars_stop_the_agent_in_its_turn_and_only_a_retry_gives_more() {
    let world = world_with(json!({"usd_per_issue": 1.0}));
    world.agent.will(Script::new().cost(0.5).cost(1.25).hang());
    world.agent.will(Script::fix("a.txt", "a").cost(1.5));

    assert_eq!(world.bib.once(&[]).succeeded().said("usd_per_issue").json()["status"], "blocked");
    assert_eq!(world.bib.once(&[]).succeeded().json()["status"], "idle");
    assert_eq!(world.bib.run(&["report", "--json"]).succeeded().json()["spent"]["usd"], 1.25);

    assert_eq!(world.bib.run(&["retry", "--once"]).succeeded().json()["status"], "submitted");
}

#[test]
fn tokens_that_were_spent_before_a_crash_still_count() {
    let world = world_with(json!({"tokens_per_issue": 1500}));
    // Neither turn has a receipt, so each is followed by another.
    let chat = |tokens| Script::new().say("Still at it.").usage(tokens, 0);
    world.agent.will(chat(1000)).will(Script::new().hang()).will(chat(600));
    let daemon = world.bib.daemon(&[]);
    daemon.until("the second turn", || world.agent.turn_count() == 2);
    daemon.kill();

    assert_eq!(world.bib.once(&[]).succeeded().said("1600 of 1500 tokens").json()["status"], "blocked");
}

#[test]
fn a_days_dollars_pause_bib_at_no_cost_in_attempts_also_after_a_restart() {
    let world = world_with(json!({"usd_per_day": 2.0}));
    world.agent.will(Script::new().cost(2.5).hang());
    let daemon = world.bib.daemon(&[]);
    daemon.until_it_says("paused until");
    daemon.stop().succeeded();

    world.bib.once(&[]).exited(1).said("usd_per_day");
    assert_eq!((world.agent.turn_count(), &world.bib.job(1)["tries"]), (1, &json!(0)));
}

#[test]
fn a_days_attempts_hold_back_new_work_and_no_approval() {
    let world = world_with(json!({"attempts_per_day": 1}));
    let second = world.github.open_issue("Second");
    world.bib.once(&["--publish", "manual"]).succeeded();

    world.bib.once(&[]).exited(1).said("attempts_per_day");
    assert_eq!(world.bib.run(&["approve", "1"]).succeeded().json()["status"], "submitted");
    assert!(world.github.claims(second).is_empty());
}

#[test]
fn a_dollar_budget_with_an_agent_that_names_no_cost_stops_bib_and_keeps_the_result() {
    let world = world_with(json!({"usd_per_issue": 5.0}));
    world.bib.once(&[]).exited(1).said("tokens_per_issue");

    world.bib.configure(json!({"budget": {"tokens_per_issue": 1_000_000}}));
    assert_eq!(world.bib.once(&[]).succeeded().json()["status"], "submitted");
    assert_eq!(world.agent.turn_count(), 1);
}
