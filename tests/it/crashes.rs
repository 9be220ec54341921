//! Stops, lost and damaged state, and untidy machines. Kills at random moments are the campaign's.

use std::process::Stdio;

use serde_json::json;

use crate::support::{Call, Fault, Latch, Script, Signal, World};

/// Runs `once` as far as the next `call`, which has no effect, and kills it there.
fn crash_before(world: &World, call: Call) {
    let killer = world.bib.killer();
    world.github.before_next(call, move || {
        killer.kill();
        Some(Fault::Reset)
    });
    assert_eq!(world.bib.once(&[]).status.code(), None);
}

fn published(world: &World, issue: u64, path: &str) -> Option<String> {
    world.github.git().file(&world.github.pull_for(issue).pull().head, path)
}

#[test]
fn a_clean_stop_releases_the_claim_ends_the_agent_and_keeps_the_edits() {
    let world = World::new();
    let (issue, latch) = (world.github.open_issue("Interrupted"), Latch::new());
    world.agent.will(Script::new().write("begun.txt", "kept").wait_for(&latch));
    let daemon = world.bib.daemon(&[]);
    daemon.until("the agent works", || latch.reached());

    daemon.signal(Signal::INT);
    daemon.wait().succeeded();

    assert_eq!(world.github.claims(issue)[0]["status"], "released");
    assert_eq!(world.bib.job(issue)["tries"], 0);
    crate::support::until("the agent is gone", || world.agent.running() == 0);
    world.bib.once(&[]).succeeded();
    assert_eq!(published(&world, issue, "begun.txt").as_deref(), Some("kept"));
    assert_eq!(world.github.claims(issue).len(), 1);
}

#[test]
fn a_damaged_job_file_is_set_aside_and_the_others_go_on() {
    let world = World::new();
    let [damaged, next] = ["First", "Second"].map(|title| world.github.open_issue(title));
    world.bib.once(&[]).succeeded();
    let jobs = world.bib.workspace().join("state/jobs");
    fs_err::write(jobs.join(format!("{damaged}.json")), "{\"issue\": {\"num").unwrap();

    assert_eq!(world.bib.once(&[]).succeeded().said("is damaged").json()["issue"], next);

    let mut files = fs_err::read_dir(jobs).unwrap().map(|entry| entry.unwrap().path());
    let aside = files.find(|path| path.display().to_string().contains(".damaged")).unwrap();
    assert_eq!(fs_err::read_to_string(aside).unwrap(), "{\"issue\": {\"num");
    assert_eq!((world.github.pulls().len(), world.agent.turn_count()), (2, 2));
}

#[test]
fn a_pushed_branch_is_recovered_after_the_workspace_was_lost() {
    let world = World::new();
    let issue = world.github.open_issue("Half published");
    world.agent.will(Script::fix("pushed.txt", "kept"));
    crash_before(&world, Call::CreatePull);
    world.bib.lose_state();
    // As when the lease has run out.
    world.github.maintainer().delete_comment(world.github.item(issue).comments[0].id);

    world.bib.once(&[]).succeeded();

    assert_eq!(published(&world, issue, "pushed.txt").as_deref(), Some("kept"));
}

#[test]
fn a_verified_commit_follows_a_renamed_base_branch() {
    let world = World::new();
    let issue = world.github.open_issue("Outlives main");
    crash_before(&world, Call::Push);
    world.github.rename_default_branch("trunk");

    world.bib.once(&[]).succeeded();

    assert_eq!((world.github.pull_for(issue).pull().base.as_str(), world.agent.turn_count()), ("trunk", 1));
}

#[test]
fn commits_taken_off_the_base_branch_do_not_come_back() {
    let world = World::new();
    let (git, maintainer) = (world.github.git(), world.github.maintainer());
    let good = git.tip("main").unwrap();
    let regretted = maintainer.push("main", "Leak something", &[("leak.txt", "oops")]);
    let issue = world.github.open_issue("Built on sand");
    let rebase = Script::new().shell(format!("git rebase -q --onto {good} {regretted}")).solved("Fix it");
    let force_push = Script::new().meanwhile(move || maintainer.force_push("main", &good));
    world.agent.will(force_push.then(Script::fix("fix.txt", "fixed"))).will(rebase);

    world.bib.once(&[]).succeeded();

    assert!(world.agent.turn(1).prompt.contains("git rebase --onto"));
    assert_eq!(["fix.txt", "leak.txt"].map(|path| published(&world, issue, path).is_some()), [true, false]);
}

#[test]
fn a_branch_whose_name_is_in_the_way_stops_bib_before_it_spends_anything() {
    let world = World::new();
    world.github.open_issue("Collides");
    world.github.maintainer().push("issue-bot", "In the way", &[("a.txt", "a")]);

    world.bib.once(&[]).exited(1).said("rename or delete");

    assert_eq!((world.github.writes(), world.agent.turn_count()), (vec![], 0));
}

#[test]
fn spaces_and_accents_in_paths_and_a_closed_stdout_do_no_harm() {
    let world = World::new();
    let issue = world.github.open_issue("Far from home");
    let bib = world.another_bib("Zoë's büro, 2ème étage");
    bib.configure(json!({"verify": ["git", "status"]}));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = bib.command(&["once"]);
    command.stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer);

    bib.spawn_on_terminal(command).wait().succeeded();

    assert_eq!(bib.job(issue)["url"].as_str().map(|url| url.contains("/pull/")), Some(true));
}
