//! GitHub limits, refuses and changes things, and the model service fails.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::github::{OPERATOR, PushRefusal, RateLimit, Reply, Settings};
use crate::support::{Call, Fault, Script, World};

fn world_with_issue() -> (World, u64) {
    let world = World::new();
    let issue = world.github.open_issue("A widget is broken");
    (world, issue)
}

/// A good turn, in the middle of which something happens.
fn fix_while(action: impl Fn() + Send + Sync + 'static) -> Script {
    Script::new().meanwhile(action).then(Script::fix("fix.txt", "fixed"))
}

#[test]
fn a_rate_limit_that_states_its_end_is_waited_out() {
    let (world, issue) = world_with_issue();
    let mut limits = vec![
        (Call::CreateComment, RateLimit::Secondary),
        (Call::Query, RateLimit::Primary),
        (Call::CreatePull, RateLimit::PrimaryAlreadyExceeded),
    ];
    let github = world.github.clone();
    world.github.on_request(move |request| {
        let (_, limit) = limits.extract_if(..limits.len().min(1), |(call, _)| *call == request.call).next()?;
        github.rate_limit(limit, Duration::from_secs(2));
        None
    });

    world.bib.once(&[]).succeeded().said("rate limit");

    assert_eq!((world.github.pulls_closing(issue).len(), world.github.claims(issue).len()), (1, 1));
    let counts = [Call::CreateComment, Call::CreatePull].map(|call| world.github.count(call));
    assert_eq!(counts, [2, 2], "each is refused once, and not tried again too early");
}

#[test]
fn a_rate_limit_that_states_no_end_pauses_every_request() {
    for limit in [RateLimit::SecondaryUntimed, RateLimit::ContentCreation] {
        let (world, _) = world_with_issue();
        let github = world.github.clone();
        world.github.before_next(Call::CreateComment, move || {
            github.rate_limit(limit, Duration::from_secs(600));
            None
        });
        let daemon = world.bib.daemon(&[]);
        daemon.until_it_says("rate limit");
        let api_requests = || world.github.requests().iter().filter(|request| !request.call.is_git()).count();
        let before = api_requests();

        // Ten polls' time. One request may have been on its way.
        std::thread::sleep(Duration::from_secs(2));

        assert!(api_requests() <= before + 1 && world.agent.turn_count() == 0, "{limit:?}");
    }
}

#[test]
fn a_changed_token_is_fetched_again_from_gh() {
    let (world, issue) = world_with_issue();
    // So that git needs the token too.
    world.github.configure(|settings| settings.private = true);
    let (folder, github) = (world.root().join("bin"), world.github.clone());
    let gh = folder.join("gh");
    fs_err::create_dir(&folder).unwrap();
    fs_err::write(&gh, "#!/bin/sh\ncat \"$0.token\"\n").unwrap();
    fs_err::set_permissions(&gh, PermissionsExt::from_mode(0o755)).unwrap();
    let log_in_again = move || {
        github.revoke_tokens(OPERATOR);
        fs_err::write(gh.with_extension("token"), github.token(OPERATOR)).unwrap();
    };
    log_in_again();
    world.bib.remove_env("GH_TOKEN");
    world.bib.set_env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    world.agent.will(fix_while(log_in_again));

    world.bib.once(&[]).succeeded();

    assert_eq!((world.github.pulls_closing(issue).len(), world.agent.turn_count()), (1, 1));
}

#[test]
fn a_refusal_of_the_whole_repository_stops_bib_before_it_spends_anything() {
    type Switch = fn(&mut Settings);
    let refusals: [(Switch, _); 3] = [
        (|settings| settings.archived = true, "archive"),
        (|settings| settings.has_issues = false, "issues"),
        (|settings| settings.demands_sso = true, "single sign-on"),
    ];
    for (refuse, remedy) in refusals {
        let (world, _) = world_with_issue();
        world.github.configure(refuse);
        world.bib.daemon(&[]).wait().exited(1).said("hint:").said(remedy);
        assert_eq!((world.github.writes(), world.agent.turn_count()), (vec![], 0));
    }
}

#[test]
fn a_refused_push_is_explained_once_and_holds_up_no_other_issue() {
    let world = World::new();
    let refusals = [
        (PushRefusal::WorkflowScope, "`workflow` scope"),
        (PushRefusal::Ruleset, "exempt"),
        (PushRefusal::Secret, "secret"),
    ];
    for (refusal, remedy) in refusals {
        let issue = world.github.open_issue("A widget is broken");
        world.github.configure(|settings| settings.refuses_pushes = Some(refusal));
        let outcome = world.bib.once(&[]).succeeded().said(remedy).json();
        assert_eq!(outcome, json!({"issue": issue, "status": "blocked"}));
    }
    assert_eq!(world.bib.once(&[]).succeeded().json(), json!({"status": "idle"}));
    assert_eq!((world.github.count(Call::Push), world.agent.turn_count()), (3, 3));
}

#[test]
fn without_drafts_the_commit_is_kept_and_the_flag_is_named() {
    let (world, issue) = world_with_issue();
    world.github.configure(|settings| settings.allows_drafts = false);

    world.bib.once(&[]).exited(1).said("--draft=false");
    world.bib.once(&["--draft=false"]).succeeded();

    assert!(!world.github.pull_for(issue).pull().draft);
    assert_eq!((world.github.count(Call::CreatePull), world.agent.turn_count()), (2, 1));
}

#[test]
fn a_transferred_or_deleted_issue_is_dropped() {
    let world = World::new();
    let [transferred, deleted] = ["Moves", "Vanishes"].map(|title| world.github.open_issue(title));
    let (mover, deleter) = (world.github.maintainer(), world.github.maintainer());
    world.agent.will(fix_while(move || mover.transfer_issue(transferred)));
    world.agent.will(fix_while(move || deleter.delete_issue(deleted)));

    let outcomes = [(); 3].map(|()| world.bib.once(&[]).succeeded().json()["status"].clone());

    assert_eq!(outcomes, ["skipped", "skipped", "idle"]);
    assert_eq!(world.github.git().branches(), ["main"]);
}

#[test]
fn an_older_enterprise_server_will_do() {
    let (world, issue) = world_with_issue();
    world.github.configure(|settings| settings.old_enterprise = true);
    world.bib.once(&[]).succeeded();
    assert_eq!(world.github.pulls_closing(issue).len(), 1);
}

#[test]
fn a_look_up_that_partly_failed_means_unknown() {
    let (world, _) = world_with_issue();
    let path = ["repository", "i0", "closedByPullRequestsReferences"];
    let partial = json!({
        "data": {"repository": {"i0": null, "p0": {"nodes": []}}},
        "errors": [{"type": "RESOURCE_LIMITS_EXCEEDED", "path": path, "message": "Resource limits exceeded."}],
    });
    world.github.on_request(move |request| {
        (request.operation()? == "Threads").then(|| Fault::Reply(Reply::json(200, partial.clone())))
    });

    world.bib.once(&[]).said("Resource limits exceeded");
    assert_eq!(world.github.writes(), []);

    world.github.recover();
    assert_eq!(world.bib.once(&[]).succeeded().json()["status"], "submitted");
}

#[test]
fn a_spent_quota_costs_no_attempt_and_claims_no_further_issue() {
    let (world, issue) = world_with_issue();
    let next = world.github.open_issue("Waits its turn");
    world
        .agent
        .always(|_| Script::new().error(-32003, "You've hit your usage limit. Try again in 2 hours.", Value::Null));

    world.bib.once(&[]).exited(1).said("usage limit");
    let daemon = world.bib.daemon(&["--json"]);
    daemon.until_it_says("\"paused\"");
    daemon.stop().succeeded();

    assert_eq!((world.bib.job(issue)["tries"].clone(), world.agent.turn_count()), (json!(0), 2));
    assert_eq!([issue, next].map(|issue| world.github.claims(issue).len()), [1, 0]);
    assert_eq!(world.github.claims(issue)[0]["status"], "released");
}

#[test]
fn an_issue_that_alone_makes_the_model_fail_is_charged() {
    let (world, cursed) = world_with_issue();
    let next = world.github.open_issue("Harmless");
    world.agent.always(move |turn| match turn.issue() == cursed {
        true => Script::new().error(-32603, "Internal error", Value::Null),
        false => Script::fix("fix.txt", "fixed"),
    });

    world.bib.once(&[]).exited(1);
    world.bib.once(&[]).exited(1);
    assert_eq!(world.bib.job(cursed)["tries"], 0);
    assert_eq!(world.bib.once(&[]).succeeded().json()["issue"], next);

    assert_eq!(world.bib.job(cursed)["tries"], 1);
    assert_eq!(world.github.claims(cursed)[0]["job"]["tries"], 1, "other instances learn of it");
}

#[test]
fn a_repository_is_followed_when_it_is_renamed_during_an_attempt() {
    let (world, issue) = world_with_issue();
    let github = world.github.clone();
    world.agent.will(fix_while(move || github.rename("acme/gadgets")));

    assert_eq!(world.bib.once(&[]).succeeded().json()["status"], "submitted");

    assert_eq!(world.bib.once(&[]).succeeded().said("now called acme/gadgets").json(), json!({"status": "idle"}));
    assert_eq!((world.github.pulls().len(), world.github.claims(issue).len()), (1, 1));
}

#[test]
fn a_page_of_issues_that_times_out_is_asked_for_in_smaller_pages() {
    let (world, issue) = world_with_issue();
    let is_heavy = |body: &Value| body["variables"]["size"].as_u64() > Some(50);
    world.github.on_request(move |request| is_heavy(&request.body).then_some(Fault::Status(504)));

    assert_eq!(world.bib.once(&[]).succeeded().json()["issue"], issue);
}
