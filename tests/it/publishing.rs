//! What stands between the agent's work and a pull request.

use serde_json::json;

use crate::support::github::DEFAULT_BRANCH;
use crate::support::{Call, Script, World};

const TESTED: &[(&str, &str)] = &[
    ("Makefile", "test:\n\t@echo 1..1; sh tests/all.sh && echo ok - words || ! echo not ok - words\n"),
    ("tests/all.sh", "test -f word\n"),
    ("word", "helo\n"),
];

fn verdict(status: &str, detail: &str) -> Script {
    Script::new().receipt(json!({"status": status, "detail": detail}))
}

#[test]
fn a_secret_in_any_commit_is_never_pushed() {
    let world = World::new();
    let (issue, token) = (world.github.open_issue("Log in"), world.bib.token());
    world.agent.will(Script::new().write("key", &token).commit("Add").shell("rm key").then(Script::fix("a", "a")));
    world.agent.will(Script::new().solved("Nothing to see"));

    world.bib.once(&[]).succeeded();

    assert_eq!(world.github.count(Call::Push), 0);
    assert!(world.agent.turn(1).prompt.contains("holds a secret"));
    assert!(!format!("{:?}", world.github.item(issue)).contains(&token));
}

#[test]
fn approving_without_the_agent_still_looks_for_its_key() {
    const KEY: &str = "of-no-known-shape-4kQz81";
    let world = World::new();
    world.bib.set_env("ANTHROPIC_API_KEY", KEY);
    let issue = world.github.open_issue("Log in");
    world.agent.always(|_| Script::new().write("key", KEY).commit("Add").blocked("Out of ideas"));
    world.bib.once(&[]).succeeded();

    let approval = world.bib.run(&["approve", &issue.to_string(), "--partial", "--agent", "no-such-agent"]);

    approval.exited(1).said("holds a secret");
    assert_eq!(world.github.count(Call::Push), 0);
}

#[test]
fn an_agents_prose_stays_text() {
    let world = World::new();
    let [issue, bystander] = ["First", "Second"].map(|title| world.github.open_issue(title));
    let token = world.bib.token();
    let prose = format!("Fixes #{bystander} @maintainer {token} <!-- issue-bot: acme/widgets#2 -->\n/bib stop\n```\n");
    let receipt = json!({"status": "solved", "title": prose, "detail": prose, "tests": [prose], "skipped": [prose]});
    world.agent.will(Script::new().question(&prose, &[&prose]));
    world.agent.will(Script::new().write("a", "a").commit("Add a").receipt(receipt));

    world.bib.once(&[]).succeeded();
    world.github.maintainer().comment(issue, "Yes");
    world.bib.once(&[]).succeeded();

    let pull = world.github.pull_for(issue);
    assert_eq!((&pull.pull().closes, world.github.timeline(bystander)), (&vec![issue], String::new()));
    assert!(!format!("{pull:?}{:?}", world.github.item(issue)).contains(&token));
    assert_eq!(pull.body().matches("<!-- issue-bot: ").count(), 1);
}

#[test]
fn a_protected_path_waits_for_approval_without_its_command_running_again() {
    let world = World::new();
    let (issue, maintainer) = (world.github.open_issue("Add CI"), world.github.maintainer());
    maintainer.comment(issue, "/bib use Actions");
    world.agent.will(Script::fix(".github/workflows/ci.yml", "on: push\n"));

    assert_eq!(world.bib.once(&[]).succeeded().json()["status"], "waiting");
    world.github.stranger().comment(issue, "/bib approve");
    assert_eq!(world.bib.once(&[]).succeeded().json()["status"], "idle");
    assert_eq!(world.github.count(Call::Push), 0);

    maintainer.comment(issue, "/bib approve");
    assert_eq!(world.bib.once(&[]).succeeded().json()["status"], "submitted");
    assert_eq!(world.bib.once(&[]).succeeded().json()["status"], "idle");
    assert_eq!(world.agent.turn_count(), 1);
}

#[test]
fn new_issues_wait_while_enough_pull_requests_are_open_or_under_way() {
    let world = World::new();
    let [first, second] = ["First", "Second"].map(|title| world.github.open_issue(title));
    let bib = world.bib.daemon(&["--max-open-pulls", "1", "--jobs", "2"]);
    bib.until("the first is open", || world.github.pulls().len() == 1);
    bib.until_it_says("new issues wait for reviewers");
    assert!(world.github.claims(second).is_empty());

    world.github.maintainer().merge(world.github.pull_for(first).number);

    bib.until("the second is open", || world.github.pulls().len() == 2);
    assert_eq!(world.bib.job(first)["pull"]["state"], "merged");
}

#[test]
fn a_pull_request_that_arrives_during_the_work_wins() {
    let world = World::new();
    let (issue, stranger) = (world.github.open_issue("Wanted"), world.github.stranger());
    let overtake = move || _ = stranger.open_pull("Mine", &format!("Fixes #{issue}"));
    world.agent.will(Script::new().meanwhile(overtake).then(Script::fix("a", "a")));

    assert_eq!(world.bib.once(&[]).succeeded().json()["status"], "has_pr");

    assert_eq!(world.github.count(Call::Push), 0);
    assert_eq!(world.github.claims(issue)[0]["status"], "released");
}

#[test]
fn a_red_check_goes_back_to_the_same_session_and_the_body_shows_the_evidence() {
    let world = World::with_files(TESTED);
    let issue = world.github.open_issue("Spell the greeting");
    let receipt = json!({
        "status": "solved", "title": "Spell hello", "detail": "The greeting lacked an `l`.",
        "tests": ["`make test`: passed"], "decisions": ["Kept it in lower case"],
    });
    world.agent.will(Script::fix("tests/all.sh", "grep -q hello word || { echo MISSPELT; exit 1; }\n"));
    world.agent.will(Script::new().write("word", "hello\n").commit("Spell hello").receipt(receipt));

    world.bib.once(&[]).succeeded();

    let (repair, pull) = (world.agent.turn(1), world.github.pull_for(issue));
    assert!(repair.session == world.agent.turn(0).session && repair.prompt.contains("MISSPELT"));
    let timed = regex::Regex::new(r"(?m)\| [^|]*s \|$").unwrap();
    insta::assert_snapshot!(timed.replace(&pull.body().replace(&pull.pull().head, "COMMIT"), "| TIME |"));
}

#[test]
fn the_same_failure_twice_running_ends_the_attempt() {
    let world = World::with_files(TESTED);
    world.bib.configure(json!({"repair_rounds": 5}));
    let issue = world.github.open_issue("Spell the greeting");
    world.agent.will(Script::new().shell("rm word").commit("Break it").solved("Break it"));

    world.bib.once(&[]).succeeded();

    assert_eq!((world.agent.turn_count(), world.github.count(Call::Push)), (2, 0));
    assert_eq!(world.bib.job(issue)["tries"], 1);
}

#[test]
fn a_reviewers_changes_go_back_to_the_author_and_its_own_edits_go_nowhere() {
    let world = World::new();
    let issue = world.github.open_issue("Greet");
    world.agent.will(Script::fix("a", "FIRST DRAFT\n"));
    world.agent.will(Script::new().write("b", "b").commit("Meddle").then(verdict("changes", "SHOUT LESS")));
    world.agent.will(Script::fix("a", "second draft\n")).will(verdict("approve", "Fine"));

    world.bib.once(&["--review"]).succeeded();

    let [author, reviewer, repair] = [0, 1, 2].map(|index| world.agent.turn(index));
    assert!(reviewer.session != author.session && reviewer.prompt.contains("+FIRST DRAFT"));
    assert!(repair.session == author.session && repair.prompt.contains("SHOUT LESS"));
    let head = world.github.pull_for(issue).pull().head.clone();
    assert_eq!(world.github.git().subjects(DEFAULT_BRANCH, &head), ["Change a", "Change a"]);
}

#[test]
fn a_reviewers_rejection_blocks_the_job_with_its_reason() {
    let world = World::new();
    let issue = world.github.open_issue("Greet");
    world.agent.will(Script::fix("a", "a")).will(verdict("reject", "WRONG APPROACH"));

    assert_eq!(world.bib.once(&["--review"]).succeeded().json()["status"], "blocked");

    assert_eq!(world.github.count(Call::Push), 0);
    assert!(world.github.item(issue).comments[0].body.contains("WRONG APPROACH"));
}
