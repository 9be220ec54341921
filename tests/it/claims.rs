//! Instances that share a backlog, and what they learn from each other's claims.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::support::github::MAINTAINER;
use crate::support::{Call, Fault, Latch, Script, Signal, World, until};

const TEN_MINUTES: SignedDuration = SignedDuration::from_mins(10);

#[test]
fn a_lost_election_leaves_nothing_behind() {
    let world = World::new();
    let issue = world.github.open_issue("Contested");
    let rival = world.github.maintainer();
    world.github.before_next(Call::CreateComment, move || {
        rival.claim(issue, TEN_MINUTES);
        None
    });

    assert_eq!(world.bib.once(&[]).succeeded().json(), json!({"status": "idle"}));

    let statuses: Vec<_> = world.github.claims(issue).iter().map(|claim| claim["status"].clone()).collect();
    assert_eq!(statuses, ["working", "released"]);
    assert_eq!(world.agent.turn_count(), 0);
    assert!(world.bib.job(issue).is_null() && !world.bib.worktree(issue).exists());
    until("the agent is gone", || world.agent.running() == 0);
}

#[test]
fn a_claim_is_taken_over_once_it_has_expired() {
    let world = World::new();
    let issue = world.github.open_issue("Abandoned");
    let daemon = world.bib.daemon(&["--label", "go"]);
    daemon.until("it has looked", || world.github.count(Call::ListIssues) > 0);
    world.github.maintainer().claim(issue, SignedDuration::from_secs(5));
    world.github.maintainer().label(issue, "go");

    daemon.until("there is a pull request", || !world.github.pulls().is_empty());

    let comments = world.github.item(issue).comments;
    let expiry: Timestamp = comments[0].claim().unwrap()["expires_at"].as_str().unwrap().parse().unwrap();
    assert!(comments[1].created_at.as_second() >= expiry.as_second() - 1, "{}", world.github.timeline(issue));
}

#[test]
fn claims_are_judged_by_githubs_clock() {
    for hours in [-3, 3] {
        let world = World::new();
        world.github.configure(|settings| settings.skew = SignedDuration::from_hours(hours));
        let [live, expired] = ["Live", "Expired"].map(|title| world.github.open_issue(title));
        world.github.maintainer().claim(live, SignedDuration::from_hours(1));
        world.github.maintainer().claim(expired, -SignedDuration::from_hours(1));
        let (github, latch) = (&world.github, Latch::new());
        world.agent.will(Script::new().wait_for(&latch));

        let daemon = world.bib.daemon(&[]);
        daemon.until("the agent works", || latch.reached());

        assert_eq!((github.claims(live).len(), world.agent.turn(0).issue()), (1, expired));
        let expiry: Timestamp = github.claims(expired)[1]["expires_at"].as_str().unwrap().parse().unwrap();
        assert!((10..=15).contains(&expiry.duration_since(github.now()).as_mins()), "{expiry}");
    }
}

#[test]
fn another_instance_does_not_pay_again_for_a_blocked_or_exhausted_issue() {
    let world = World::new();
    let [blocked, exhausted] = ["Too vague", "Too hard"].map(|title| world.github.open_issue(title));
    world.agent.will(Script::new().blocked("Which widget?")).will(Script::new().exit(1));
    assert_eq!(world.bib.once(&["--attempts", "1"]).succeeded().json()["status"], "blocked");
    assert_eq!(world.bib.once(&["--attempts", "1"]).succeeded().json()["issue"], exhausted);

    let other = world.another_bib("second").once(&["--attempts", "1"]).succeeded();

    assert_eq!((other.json(), world.agent.turn_count()), (json!({"status": "idle"}), 2));
    assert_eq!([blocked, exhausted].map(|issue| world.github.claims(issue).len()), [1, 1]);
}

#[test]
fn a_restarted_winner_does_not_give_way_to_a_latecomer() {
    let world = World::new();
    let issue = world.github.open_issue("Contested");
    let killer = world.bib.killer();
    world.github.before_next(Call::Push, move || {
        killer.kill();
        Some(Fault::Reset)
    });
    world.bib.once(&[]);
    world.github.by(MAINTAINER).claim(issue, TEN_MINUTES);

    assert_eq!(world.bib.once(&[]).succeeded().json()["status"], "submitted");
    assert_eq!(world.agent.turn_count(), 1);
}

#[test]
fn a_round_that_is_stopped_with_a_verified_commit_is_not_paid_for_by_another_instance() {
    let world = World::new();
    let issue = world.github.open_issue("Needs a round");
    world.bib.once(&[]).succeeded();
    world.github.maintainer().comment(world.github.pull_for(issue).number, "/bib rename it");
    let killer = world.bib.killer();
    world.github.before_next(Call::Push, move || {
        killer.signal(Signal::TERM);
        Some(Fault::Reset)
    });
    world.bib.once(&[]).succeeded();

    assert_eq!(world.another_bib("second").once(&[]).succeeded().json(), json!({"status": "idle"}));
    world.bib.once(&["--exit-status"]).succeeded();
    assert_eq!(world.agent.turn_count(), 2);
}

/// The one test that waits for a lease.
#[test]
fn a_failed_heartbeat_is_tried_again_and_only_an_expired_claim_ends_the_turn() {
    let world = World::new();
    let issue = world.github.open_issue("Slow");
    world.agent.will(Script::new().write("begun.txt", "kept").hang());
    let daemon = world.bib.daemon(&["--claim-timeout", "30s"]).with_patience(Duration::from_secs(120));
    daemon.until("the agent works", || world.agent.turns().first().is_some_and(|turn| !turn.ran.is_empty()));
    let expiry: Timestamp = world.github.claims(issue)[0]["expires_at"].as_str().unwrap().parse().unwrap();
    world.github.on_request(|request| (request.call == Call::EditComment).then_some(Fault::Status(503)));

    daemon.until("the turn ends", || world.agent.turn(0).cancelled || world.agent.running() == 0);
    assert!(world.github.now().as_second() >= expiry.as_second() - 1 && world.github.count(Call::EditComment) > 2);
    world.github.recover();
    daemon.until("there is a pull request", || !world.github.pulls().is_empty());

    let head = world.github.pull_for(issue).pull().head.clone();
    assert_eq!(world.github.git().file(&head, "begun.txt").as_deref(), Some("kept"));
    assert_eq!(world.github.claims(issue).len(), 1);
}
