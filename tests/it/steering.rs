//! What maintainers do on an issue: answers, plans, commands and labels.

use serde_json::json;

use crate::follow_up::{PULL, assert_idle, in_review};
use crate::support::{Call, Script, World};

pub fn says(status: &str, detail: &str) -> Script {
    Script::new().receipt(json!({"status": status, "detail": detail}))
}

fn reactions(world: &World, number: u64, comment: u64) -> Vec<String> {
    let comment = world.github.comments(number).into_iter().find(|it| it.id == comment).unwrap();
    comment.reactions.into_iter().map(|reaction| reaction.content).collect()
}

/// The words of the last comment that is not a claim.
fn last_words(world: &World, number: u64) -> String {
    world.github.comments(number).pop().unwrap().body.split("<!--").next().unwrap().into()
}

#[test]
fn a_question_waits_for_a_writer_whose_reply_brings_the_reporters_along() {
    let world = World::new();
    let (maintainer, reporter) = (world.github.maintainer(), world.github.by("reporter"));
    let issue = reporter.open_issue("Greet people", "");
    maintainer.label(issue, "bib");
    world.agent.will(Script::new().question("In which language?", &["English", "Welsh"]));
    assert_eq!(world.bib.once(&[]).succeeded().json()["status"], "waiting");
    insta::assert_snapshot!(last_words(&world, issue));

    reporter.comment(issue, "CYMRAEG");
    world.github.stranger().comment(issue, "KLINGON");
    assert_idle(&world);
    maintainer.comment(issue, "AGREED");
    assert_eq!(world.bib.once(&[]).succeeded().json()["status"], "submitted");

    let brief = world.agent.turn(1).prompt;
    assert_eq!(["CYMRAEG", "AGREED", "KLINGON"].map(|word| brief.matches(word).count()), [1, 1, 0]);
}

#[test]
fn an_unanswered_question_takes_its_default_after_the_timeout() {
    let world = World::new();
    world.bib.configure(json!({"answer_timeout": "1s"}));
    world.github.open_issue("Greet people");
    world.agent.will(Script::new().question("In which language?", &["Welsh", "English"]));

    world.bib.daemon(&[]).until("the pull request is open", || world.github.pulls().len() == 1);

    let brief = world.agent.turn(1).prompt;
    assert!(brief.contains("I would choose: Welsh") && brief.contains("Nobody answered"));
}

#[test]
fn a_plan_runs_as_edited_after_an_approval_that_is_later_than_it() {
    let world = World::new();
    let maintainer = world.github.maintainer();
    let issue = maintainer.open_labelled_issue("Greet people", "", &["bib:plan", "bib:approved"]);
    world.agent.will(Script::new().write("draft", "").commit("Try").then(says("plan", "1. Say ORIGINAL")));
    world.bib.once(&[]).succeeded();
    assert_idle(&world);
    insta::assert_snapshot!(last_words(&world, issue));

    let plan = world.github.comments(issue).remove(0);
    maintainer.edit_comment(plan.id, &plan.body.replace("ORIGINAL", "EDITED").replace('\n', "\r\n"));
    let approval = maintainer.comment(issue, "/bib approve");
    world.bib.once(&[]).succeeded();

    let brief = world.agent.turn(1).prompt;
    assert_eq!(["EDITED", "ORIGINAL", "/bib approve`"].map(|word| brief.matches(word).count()), [1, 0, 0]);
    assert_eq!(world.github.git().file(&world.github.pull_for(issue).pull().head, "draft"), None);
    assert_eq!(reactions(&world, issue, approval), ["eyes"]);
}

#[test]
fn ask_split_and_plan_each_get_a_reaction_and_a_comment_and_no_branch() {
    let world = World::new();
    let (issue, maintainer) = (world.github.stranger().open_issue("Do everything", ""), world.github.maintainer());
    let commands = ["/bib review", "> /bib", "/bib ask where is it?", "/bib split", "/bib plan"];
    let commands = commands.map(|command| maintainer.comment(issue, command));
    world.agent.will(says("answer", "In the parser.")).will(says("answer", "Halve it.")).will(says("plan", "1. Go"));

    (0..3).for_each(|_| _ = world.bib.once(&[]).succeeded());
    assert_idle(&world);

    assert_eq!(commands.map(|id| reactions(&world, issue, id).concat()), ["confused", "", "eyes", "eyes", "eyes"]);
    assert_eq!(world.github.count(Call::Push), 0);
    insta::assert_snapshot!(world.github.timeline(issue));
}

#[test]
fn review_comments_on_the_pull_request() {
    let world = in_review();
    let command = world.github.maintainer().comment(PULL, "/bib review");
    world.agent.will(says("changes", "It lacks a test."));

    world.bib.once(&[]).succeeded();
    assert_idle(&world);

    assert!(world.agent.turn(1).prompt.contains("+hello") && last_words(&world, PULL).contains("It lacks a test."));
    assert_eq!(reactions(&world, PULL, command), ["eyes"]);
}

#[test]
fn stop_ends_the_agent_and_retry_starts_it_again() {
    let world = World::new();
    let (issue, maintainer) = (world.github.open_issue("Greet people"), world.github.maintainer());
    world.agent.will(Script::new().hang());
    let bib = world.bib.daemon(&[]);
    bib.until("the agent works", || world.agent.turn_count() == 1);

    let stop = maintainer.comment(issue, "/bib stop please");
    bib.until("it has stopped", || world.agent.running() == 0 && reactions(&world, issue, stop) == ["eyes"]);
    assert_eq!(world.bib.job(issue)["status"], "blocked");

    let retry = maintainer.comment(issue, "/bib retry");
    bib.until("it is done", || world.github.pulls().len() == 1 && reactions(&world, issue, retry) == ["eyes"]);
}

#[test]
fn closing_locking_or_unlabelling_an_issue_ends_its_agent() {
    let world = World::new();
    let maintainer = world.github.maintainer();
    let issues = ["Closed", "Locked", "Unlabelled"].map(|title| world.github.stranger().open_issue(title, ""));
    issues.iter().for_each(|issue| maintainer.label(*issue, "bib"));
    world.agent.always(|_| Script::new().hang());
    let bib = world.bib.daemon(&["--jobs", "3"]);
    bib.until("the agents work", || world.agent.turn_count() == 3);

    maintainer.close(issues[0]);
    maintainer.lock(issues[1]);
    maintainer.unlabel(issues[2], "bib");

    let is_released = |issue: &u64| world.github.claims(*issue)[0]["status"] == "released";
    bib.until("all have stopped", || world.agent.running() == 0 && issues.iter().all(is_released));
    assert_eq!(world.agent.turn_count(), 3);
}

#[test]
fn status_labels_mirror_the_job_and_mend_themselves_and_routes_pick_the_model() {
    let world = World::new();
    world.bib.configure(json!({"status_labels": true, "routes": [{"labels": ["hard"], "model": "large"}]}));
    let (github, maintainer) = (world.github.clone(), world.github.maintainer());
    let issue = maintainer.open_labelled_issue("Greet people", "", &["hard"]);
    let shown = move || crate::support::until("it shows its work", || github.item(issue).has_label("bib:working"));
    world.agent.will(Script::new().meanwhile(shown).then(Script::fix("a", "a")));

    world.bib.once(&[]).succeeded();
    assert_eq!(world.github.item(issue).labels, ["hard", "bib:done"]);
    assert_eq!(world.agent.turn(0).model.as_deref(), Some("large"));

    maintainer.unlabel(issue, "bib:done");
    maintainer.label(issue, "bib:failed");
    assert_idle(&world);
    assert_eq!(world.github.item(issue).labels, ["hard", "bib:done"]);
}
