//! What becomes of bib's pull requests once they are open.

use serde_json::json;

use crate::support::agent::Resume;
use crate::support::github::{DEFAULT_BRANCH, OPERATOR, PushRefusal, Verdict};
use crate::support::{Call, Fault, Script, World};

pub const ISSUE: u64 = 1;
pub const PULL: u64 = 2;
pub const BRANCH: &str = "issue-bot/0d6e4079/1";

/// bib has opened [`PULL`], which adds the file `word`.
pub fn in_review() -> World {
    let world = World::new();
    world.github.open_issue("Greet people");
    world.agent.will(Script::fix("word", "hello\n"));
    assert_eq!(world.bib.once(&[]).succeeded().json()["status"], "submitted");
    world
}

#[track_caller]
pub fn assert_idle(world: &World) {
    assert_eq!(world.bib.once(&[]).succeeded().json()["status"], "idle");
}

#[test]
fn a_review_is_answered_in_its_threads_and_the_body_keeps_peoples_edits() {
    let world = in_review();
    let (github, maintainer) = (&world.github, world.github.maintainer());
    let first = github.git().tip(BRANCH).unwrap();
    maintainer.edit_body(PULL, &github.item(PULL).body().replace("Fixes", "Wanted for the release.\r\n\r\nFixes"));
    maintainer.comment(ISSUE, "It is for the welcome page.");
    github.stranger().review(PULL, Verdict::ChangesRequested, "UNSEEN", &[("word", 1, "UNSEEN")]);
    let thread = maintainer.review(PULL, Verdict::ChangesRequested, "Nearly.", &[("word", 1, "Capitalise it.")])[0];
    world.agent.will(Script::new().write("word", "Hello\n").commit("Capitalise").receipt(json!({
        "status": "solved", "title": "Capitalise", "detail": "It has a capital now.", "tests": ["Read it"],
        "replies": {thread.to_string(): "Done."},
    })));

    world.bib.once(&[]).succeeded();
    assert_idle(&world);

    let (round, pull) = (world.agent.turn(1), github.item(PULL));
    let steady = |text: &str| {
        text.replace(&first, "FIRST").replace(&pull.pull().head, "SECOND").replace(&thread.to_string(), "N")
    };
    assert!(round.resumed && !round.prompt.contains("UNSEEN"));
    assert_eq!(github.git().subjects(&first, BRANCH), ["Capitalise"]);
    assert!(["Wanted for the release.", "Read it", &pull.pull().head].iter().all(|it| pull.body().contains(it)));
    insta::assert_snapshot!("round_brief", steady(&round.prompt));
    insta::assert_snapshot!("round_timeline", steady(&github.timeline(PULL)));
}

#[test]
fn an_agent_that_has_forgotten_is_briefed_fully_and_may_answer_without_a_commit() {
    let world = in_review();
    let head = world.github.git().tip(BRANCH);
    world.agent.profile(|profile| profile.resume = Resume::Forgets);
    world.github.by(OPERATOR).comment(PULL, "/bib why this word?");
    world.agent.will(Script::new().receipt(json!({"status": "answer", "detail": "/bib chose it as the usual one."})));

    world.bib.once(&[]).succeeded();
    assert_idle(&world);

    let round = world.agent.turn(1);
    assert!(!round.resumed && round.prompt.contains("Greet people"));
    assert_eq!(world.github.git().tip(BRANCH), head);
    assert!(world.github.comments(PULL)[1].body.contains("the usual one"));
}

#[test]
fn red_ci_gets_its_rounds_and_then_one_call_for_a_person() {
    let world = in_review();
    world.bib.configure(json!({"follow_up_rounds": 1}));
    let github = &world.github;
    let log = format!("{0}error: EXPECTED a capital\n{0}", "compiling\n".repeat(50_000));
    for revision in [DEFAULT_BRANCH, BRANCH] {
        github.ci(revision, "flaky", "failure", "UNRELATED");
    }
    github.fail_next(Call::DownloadLog, Fault::Reset);
    let calls = || github.comments(PULL).iter().filter(|comment| comment.body.contains("needs a person")).count();
    let bib = world.bib.daemon(&[]);

    github.ci(BRANCH, "test", "failure", &log);
    bib.until("the round is over", || github.comments(PULL).len() == 1);
    github.ci(BRANCH, "test", "failure", &log);
    bib.until("it calls for a person", || calls() == 1);
    bib.stop().succeeded();
    assert_idle(&world);

    let brief = world.agent.turn(1).prompt;
    assert!(brief.contains("EXPECTED a capital") && !brief.contains("UNRELATED") && brief.len() < 20_000);
    assert_eq!((world.agent.turn_count(), calls()), (2, 1));
}

#[test]
fn a_conflict_is_merged_and_a_persons_push_during_the_round_is_kept() {
    let world = in_review();
    let (git, maintainer) = (world.github.git(), world.github.maintainer());
    let before = maintainer.push(BRANCH, "Before", &[("before", "")]);
    let base = maintainer.push(DEFAULT_BRANCH, "Clash", &[("word", "goodbye\n")]);
    let push = move || _ = maintainer.push(BRANCH, "During", &[("during", "")]);
    let merge = Script::new().shell(format!("git merge {base}")).meanwhile(push);
    world.agent.will(merge.then(Script::fix("word", "hello\ngoodbye\n")));

    world.bib.once(&[]).succeeded();

    assert!(world.agent.turn(1).prompt.contains(&format!("git merge {base}")));
    assert!(git.contains(BRANCH, &before) && git.contains(BRANCH, &base) && git.file(BRANCH, "during").is_some());
    assert_eq!(world.agent.turn_count(), 2);
}

#[test]
fn the_go_bibs_pull_request_is_taken_up_only_on_request() {
    let world = World::new();
    let (github, go_bib) = (&world.github, world.github.by(OPERATOR));
    github.open_issue("Greet people");
    let first = go_bib.push(BRANCH, "Greet", &[("word", "hello\n")]);
    go_bib.open_pull_from(BRANCH, "Greet", "Fixes #1\n\n<!-- issue-bot: acme/widgets#1 -->");
    github.maintainer().review(PULL, Verdict::ChangesRequested, "Long ago", &[]);
    github.ci(BRANCH, "test", "failure", "red");
    assert_idle(&world);

    github.maintainer().comment(PULL, "/bib carry on");
    world.bib.once(&[]).succeeded();

    assert_eq!((github.git().subjects(&first, BRANCH).len(), github.pulls().len()), (1, 1));
}

#[test]
fn a_closed_pull_request_blocks_the_job_and_a_strangers_copy_does_not_revive_it() {
    let world = in_review();
    let github = &world.github;
    github.maintainer().close(PULL);
    github.stranger().open_pull_from(BRANCH, "UNSEEN", github.item(PULL).body());
    github.ci(BRANCH, "test", "failure", "red");
    assert_idle(&world);
    assert_eq!(world.bib.job(ISSUE)["status"], "blocked");

    // The command must come in a later second than the copy, and the fake waits for one after a comment.
    github.maintainer().comment(ISSUE, "Neither of those will do.");
    github.maintainer().comment(ISSUE, "/bib retry");
    world.bib.once(&[]).succeeded();

    assert_eq!(github.pulls()[2].pull().branch, format!("{BRANCH}-2"));
}

#[test]
fn a_round_whose_push_was_refused_goes_on_at_a_retry_without_the_agent() {
    let world = in_review();
    world.github.maintainer().comment(PULL, "/bib shout it");
    world.agent.will(Script::fix("word", "HELLO\n"));
    world.github.configure(|it| it.refuses_pushes = Some(PushRefusal::Ruleset));
    world.bib.once(&[]).succeeded();
    assert_idle(&world);

    world.github.configure(|it| it.refuses_pushes = None);
    let agent = world.agent.command();
    world.bib.run(&["retry", "--issue", "1", "--once", "--agent", &agent[0]]).succeeded();

    assert_eq!((world.github.git().file(BRANCH, "word").unwrap(), world.agent.turn_count()), ("HELLO\n".into(), 2));
}

#[test]
fn a_stopped_rounds_commits_are_not_pushed_by_the_next() {
    let world = in_review();
    let (maintainer, head) = (world.github.maintainer(), world.github.git().tip(BRANCH));
    let stop = move || _ = maintainer.comment(PULL, "/bib stop for now");
    world.agent.will(Script::new().write("word", "HELLO\n").commit("Shout").meanwhile(stop).hang());
    world.agent.will(crate::steering::says("answer", "It greets people."));
    world.github.maintainer().comment(PULL, "/bib shout it");
    world.bib.once(&["--poll", "200ms"]).succeeded();

    world.github.maintainer().comment(PULL, "/bib what is it for?");
    world.bib.once(&[]).succeeded();

    assert_eq!((world.github.git().tip(BRANCH), world.agent.turn_count()), (head, 3));
}

#[test]
fn a_pull_request_stays_bibs_when_its_description_is_replaced() {
    let world = in_review();
    world.github.maintainer().edit_body(PULL, "In my own words.");
    world.github.maintainer().merge(PULL);

    assert_idle(&world);

    assert_eq!((&world.bib.job(ISSUE)["pull"]["state"], world.bib.worktree(ISSUE).exists()), (&json!("merged"), false));
}

#[test]
fn ci_that_cannot_be_read_holds_up_no_other_issue() {
    let world = in_review();
    world.github.on_request(|request| (request.call == Call::ListCheckRuns).then_some(Fault::Status(502)));
    let bib = world.bib.daemon(&[]);
    bib.until_it_says("502");

    let other = world.github.open_issue("Another");

    bib.until("the other issue is done", || world.github.is_done(other));
}
