//! The commands with which an operator sees and corrects what bib does.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::agent::Login;
use crate::support::github::{OPERATOR, RateLimit, Role};
use crate::support::{Bib, Call, Fault, Latch, Script, Signal, World};

/// Its one check fails while there is a file `broken`.
fn checked_world(more: Value) -> World {
    let world = World::new();
    let check = json!({"name": "whole", "command": ["test", "!", "-e", "broken"]});
    world.bib.configure(json!({"checks": {"always": [check]}, "repair_rounds": 0, "attempts": 1}));
    world.bib.configure(more);
    world
}

fn by_hand(bib: &Bib, folder: &Path, script: &str) -> String {
    let mut shell = Command::new("sh");
    let output = shell.args(["-ec", script]).current_dir(folder).env("HOME", &bib.home).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn prints(bib: &Bib, arguments: &[&str], expected: &str) {
    let run = bib.run(arguments).succeeded();
    assert!(run.stdout.contains(expected), "no {expected:?} in\n{run}");
}

#[test]
fn before_any_run_the_commands_say_so_and_neither_ask_github_nor_make_a_workspace() {
    let world = World::new();
    let bib = &world.bib;
    assert_eq!(bib.status(), Value::Null);
    assert_eq!(bib.run(&["report", "--json"]).succeeded().json()["opened"], 0);
    prints(bib, &["gc"], "nothing to free");
    for command in ["show", "logs", "path", "apply", "discard"] {
        bib.run(&[command, "7"]).exited(1).said("no job for issue #7").said("hint:");
    }
    assert!(world.github.requests().is_empty() && !bib.home.join(".local").exists());
}

#[test]
fn wrong_usage_exits_with_2_and_says_what_is_meant() {
    let world = World::new();
    let cases: [(&[&str], _); 5] = [
        (&["stauts"], "did you mean `status`"),
        (&["show", "seven"], "not an issue's number"),
        (&["show", "acme/widgets"], "names no issue"),
        (&["retry", "--fresh"], "--issue"),
        (&["once", "--poll", "soon"], "--poll"),
    ];
    for (arguments, words) in cases {
        assert_eq!(world.bib.run(arguments).exited(2).said(words).stdout, "");
    }
}

#[test]
fn help_completions_the_manual_and_the_schema_come_from_the_code() {
    let world = World::new();
    let text = |arguments: &[&str]| world.bib.run(arguments).succeeded().stdout;
    let help = text(&["path", "--help"]);
    assert!(help.contains("Example") && help.contains("--config") && !help.contains("--model"), "{help}");
    assert!(text(&["once", "--help"]).contains("--model"));
    for shell in ["bash", "zsh", "fish"] {
        assert!(text(&["completions", shell]).contains("partial"));
    }
    let manual = text(&["man"]);
    assert!(["bib approve", "partial", "claim", "EXIT STATUS"].iter().all(|words| manual.contains(words)), "{manual}");
    let schema = world.bib.run(&["schema"]).succeeded().json();
    assert!(schema["properties"]["budget"].is_object() && schema["properties"]["$schema"].is_object());
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_a_failure_unless_the_reader_has_left() {
    let world = World::new();
    for command in ["version", "schema", "status", "report", "gc"] {
        let full = std::fs::File::create("/dev/full").unwrap();
        assert_eq!(world.bib.command(&[command]).stdout(full).output().unwrap().status.code(), Some(1), "{command}");
        let (_, closed) = std::io::pipe().unwrap();
        let output = world.bib.command(&[command]).stdout(closed).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{command}");
    }
}

#[test]
fn doctor_reports_every_problem_at_once_with_a_remedy_and_writes_nothing() {
    let world = World::new();
    let problems = |code| {
        let findings = world.bib.run(&["doctor", "--json"]).exited(code).json();
        let problems = findings.as_array().unwrap().iter().filter(|finding| finding["level"] == "problem");
        problems.inspect(|it| assert!(it["remedy"].is_string(), "{it}")).map(|it| it["subject"].clone()).collect()
    };
    world.agent.profile(|profile| profile.login = Login::OutAtPrompt);
    prints(&world.bib, &["doctor"], "not tried: a prompt");

    world.agent.profile(|profile| profile.login = Login::Out);
    world.bib.configure(json!({"notify": ["no-such-notifier"]}));
    world.github.configure(|settings| {
        settings.archived = true;
        settings.roles.insert(OPERATOR.into(), Role::Read);
    });
    assert_eq!(Value::Array(problems(1)), json!(["repository", "rights", "agent", "notify"]));

    fs_err::remove_dir_all(world.bib.checkout.join(".git")).unwrap();
    assert_eq!(Value::Array(problems(1)), json!(["repository", "agent", "notify"]));
    assert_eq!((world.github.writes(), world.agent.turn_count()), (Vec::new(), 0));
}

#[test]
fn queue_lists_the_work_in_order_and_changes_nothing() {
    let world = World::new();
    world.bib.configure(json!({"priority_labels": ["urgent"]}));
    let [old, urgent, blocked] = ["Old", "Urgent", "Blocked"].map(|title| world.github.open_issue(title));
    world.github.maintainer().label(urgent, "urgent");
    world.github.maintainer().mark_blocked(blocked, old);

    let rows = world.bib.run(&["queue", "--all", "--json"]).succeeded().json();

    let rows: Vec<_> = rows.as_array().unwrap().iter().map(|row| json!([row["issue"], row["eligible"]])).collect();
    assert_eq!(json!(rows), json!([[urgent, true], [old, true], [blocked, false]]));
    assert_eq!(world.bib.run(&["queue"]).succeeded().said("--all").stdout.lines().count(), 3);
    assert!(world.github.writes().is_empty() && !world.bib.home.join(".local").exists());
}

#[test]
fn a_held_change_can_be_read_offline_and_is_published_with_the_commits_added_by_hand() {
    let world = checked_world(json!({"publish": "manual"}));
    let (bib, issue) = (&world.bib, world.github.open_issue("Parser drops the last line"));
    assert_eq!(bib.once(&["--exit-status"]).exited(3).json()["status"], "waiting");

    let (worktree, requests) = (bib.worktree(issue), world.github.requests().len());
    prints(bib, &["show", "1"], "bib approve 1");
    prints(bib, &["logs", "#1"], "git commit");
    prints(bib, &["path", "1"], worktree.to_str().unwrap());
    by_hand(bib, &bib.checkout, "echo mine >> README.md");
    bib.run(&["apply", "1"]).exited(1);
    by_hand(bib, &bib.checkout, "git checkout -q .");
    bib.run(&["apply", "1"]).succeeded();
    assert!(bib.checkout.join("fixes/1.txt").exists());
    assert_eq!(world.github.requests().len(), requests);

    by_hand(bib, &worktree, "echo mine > note.txt");
    bib.run(&["approve", "1"]).exited(1).said("uncommitted");
    assert_eq!(bib.job(issue)["status"], "waiting");

    by_hand(bib, &worktree, "touch broken; git add -A; git commit -qm 'Add a note'");
    bib.run(&["approve", "1"]).exited(1).said("was not published");
    assert!(world.github.pulls().is_empty());

    by_hand(bib, &worktree, "git rm -q broken; git commit -qm Mend");
    assert_eq!(bib.run(&["approve", "1"]).succeeded().json()["status"], "submitted");
    let head = world.github.pull_for(issue).pull().head.clone();
    assert_eq!(world.github.git().file(&head, "note.txt").as_deref(), Some("mine\n"));
    assert_eq!(world.agent.turn_count(), 1);
}

#[test]
fn a_failed_change_is_published_only_as_partial_and_closes_nothing() {
    let world = checked_world(json!({"agent": {"environment": {"MODEL_API_KEY": "a-key-of-no-known-shape"}}}));
    let issue = world.github.open_issue("Parser drops the last line");
    world.agent.will(Script::new().write("broken", "").commit("Try").solved("Try a-key-of-no-known-shape"));
    world.bib.once(&[]).succeeded();
    // The approving run knows nothing of that agent.
    world.bib.configure(json!({"agent": {"command": ["no-such-agent"]}}));

    world.bib.run(&["approve", "1"]).exited(1).said("--partial");
    world.bib.run(&["approve", "1", "--partial"]).succeeded();

    let pull = world.github.pulls().remove(0);
    assert!(pull.body().contains("Refs #1") && world.github.pulls_closing(issue).is_empty(), "{}", pull.body());
    assert!(!format!("{} {}", pull.title, pull.body()).contains("no-known-shape"));
}

#[test]
fn a_fresh_retry_opens_a_second_pull_request_and_the_report_counts_both() {
    let world = checked_world(json!({}));
    world.github.open_issue("Parser drops the last line");
    world.bib.once(&[]).succeeded();
    let first = world.github.pulls().remove(0);
    world.github.maintainer().close(first.number);

    world.bib.run(&["retry", "1", "--once"]).exited(1).said("--fresh");
    world.bib.run(&["retry", "1", "--fresh", "--once", "--exit-status"]).succeeded();

    assert_ne!(world.github.pulls()[1].pull().branch, first.pull().branch);
    let report = world.bib.run(&["report", "--json"]).succeeded().json();
    assert_eq!(json!([report["opened"], report["set_aside"], report["in_review"]]), json!([2, 1, 1]));
}

#[test]
fn discard_asks_first_and_then_leaves_neither_worktree_nor_conversation() {
    let world = checked_world(json!({"publish": "manual"}));
    let issue = world.github.open_issue("Parser drops the last line");
    world.bib.once(&[]).succeeded();
    let conversations = world.bib.workspace().join("checkout-agents/1");
    fs_err::create_dir_all(&conversations).unwrap();

    world.bib.run(&["discard", "1"]).exited(1).said("--yes");
    prints(&world.bib, &["gc"], "finished worktrees: 0");
    assert!(world.bib.worktree(issue).exists() && conversations.exists());
    world.bib.run(&["discard", "1", "--yes"]).succeeded();

    assert!(!world.bib.worktree(issue).exists() && !conversations.exists());
    assert_eq!(world.bib.once(&[]).succeeded().json(), json!({"status": "idle"}));
}

#[test]
fn gc_works_offline_and_keeps_work_that_is_not_on_github() {
    let world = checked_world(json!({}));
    let (bib, issue) = (&world.bib, world.github.open_issue("Parser drops the last line"));
    bib.once(&[]).succeeded();
    by_hand(bib, &bib.worktree(issue), "echo mine > note.txt");
    world.github.maintainer().merge(world.github.pull_for(issue).number);
    bib.once(&[]).succeeded();
    bib.remove_env("GH_TOKEN");
    let requests = world.github.requests().len();

    prints(bib, &["gc"], "kept the worktree of #1");
    by_hand(bib, &bib.worktree(issue), "rm note.txt");
    by_hand(bib, &bib.workspace(), "touch -t 202001010000 state/sessions/1/*");
    prints(bib, &["gc"], "finished worktrees: 1; old transcripts: 1");

    assert!(!bib.worktree(issue).exists());
    assert_eq!(world.github.requests().len(), requests);
}

#[test]
fn a_running_daemon_takes_approve_gc_retry_and_discard() {
    let world = checked_world(json!({"publish": "manual"}));
    let (bib, first) = (&world.bib, world.github.open_issue("First"));
    let daemon = bib.daemon(&[]);
    daemon.until_it_says("`bib approve 1`");
    bib.run(&["approve", "1"]).succeeded();
    daemon.until("a pull request", || world.github.pulls_closing(first).len() == 1);

    let settings = bib.workspace().join("checkout-scratch/packages/settings/npmrc");
    fs_err::create_dir_all(settings.parent().unwrap()).unwrap();
    fs_err::write(&settings, "").unwrap();
    daemon.until("the caches are freed", || bib.run(&["gc"]).succeeded().stdout.contains("caches: all"));
    assert!(settings.exists() && !bib.workspace().join("checkout-scratch/checkouts").exists());

    let working = Latch::new();
    world.agent.will(Script::new().wait_for(&working).blocked("It is unclear."));
    let second = world.github.open_issue("Second");
    let number = &second.to_string();
    daemon.until("the agent works", || working.reached());
    prints(bib, &["gc"], "caches: none");
    bib.run(&["retry", number]).exited(1).said("is working on");
    working.release();
    daemon.until_it_says("It is unclear.");
    daemon.until("the retry is taken", || bib.run(&["retry", number]).status.success());
    daemon.until("its change waits", || bib.job(second)["status"] == "waiting");
    bib.run(&["discard", number, "--yes"]).succeeded();

    assert!(!bib.worktree(second).exists());
    daemon.stop().succeeded();
}

#[test]
fn notify_hears_once_of_each_pause_wait_and_pull_request() {
    let world = World::new();
    let file = world.root().join("events");
    world.bib.configure(json!({"notify": ["sh", "-c", "cat >> \"$0\"", file]}));
    let [first, second] = ["First", "Second"].map(|title| world.github.open_issue(title));
    let github = world.github.clone();
    let limit = move || github.rate_limit(RateLimit::Secondary, std::time::Duration::from_secs(2));
    world.agent.will(Script::fix("a.txt", "a").meanwhile(limit));
    world.agent.will(Script::new().question("Tabs or spaces?", &["tabs", "spaces"]));

    world.bib.once(&[]).succeeded().said("resumed");
    world.bib.once(&[]).succeeded();

    let text = fs_err::read_to_string(&file).unwrap();
    let events: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let of_kind = |kind: &str| events.iter().filter(|event| event["event"] == kind).collect::<Vec<_>>();
    assert!(events.iter().all(|event| event["repo"] == "acme/widgets"), "{text}");
    assert!(of_kind("paused")[0]["until"].is_string(), "{text}");
    let issues = |kind| of_kind(kind).iter().map(|event| event["issue"].as_u64().unwrap()).collect::<Vec<_>>();
    assert_eq!((issues("pull_request_opened"), issues("waiting")), (vec![first], vec![second]));
}

#[test]
fn a_second_interrupt_ends_a_stop_that_hangs() {
    let world = World::new();
    world.github.open_issue("Parser drops the last line");
    let working = Latch::new();
    world.agent.will(Script::new().wait_for(&working));
    let daemon = world.bib.daemon(&[]);
    daemon.until("the agent works", || working.reached());
    world.github.on_request(|request| (request.call == Call::EditComment).then_some(Fault::Status(502)));

    crate::support::until("bib ends", || {
        daemon.signal(Signal::INT);
        !daemon.is_running()
    });

    daemon.wait().exited(130).said("the next run resumes it");
    crate::support::until("the agent is gone", || world.agent.running() == 0);
}
