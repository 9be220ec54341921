//! The checks in the life of a job: recipes, set-up that fails, and what a job keeps. `gate` tests the checks themselves.

use serde_json::{Value, json};

use crate::support::github::DEFAULT_BRANCH;
use crate::support::{Script, World};

/// Nothing that bib knows says how this is tested.
const UNUSUAL: &[(&str, &str)] = &[("tests/word.sh", "grep -q hello word\n"), ("word", "hello\n")];

fn sh(name: &str, line: &str) -> Value {
    json!({"name": name, "command": ["sh", "-c", line]})
}

fn recipe(line: &str) -> Script {
    Script::new().receipt(json!({"status": "recipe", "detail": "Found it.", "setup": [], "tests": [sh("suite", line)]}))
}

#[test]
fn a_recipe_is_asked_for_once_without_the_issue_and_the_doctor_shows_it() {
    let world = World::with_files(UNUSUAL);
    let [first, second] = ["PRIVATE WORDS", "Second"].map(|title| world.github.open_issue(title));
    world.agent.will(recipe("true").usage(100, 0)).will(recipe("sh tests/word.sh").usage(20, 0));

    world.bib.once(&[]).succeeded();
    world.agent.will(Script::fix("word", "broken\n")).will(Script::fix("word", "hello again\n"));
    world.bib.once(&[]).succeeded();

    let prompts: Vec<_> = world.agent.turns().into_iter().map(|turn| turn.prompt).collect();
    assert!(!prompts[0].contains("PRIVATE WORDS") && prompts[1].contains("the recipe tests nothing"));
    assert!(prompts.len() == 5 && prompts[4].contains("check `suite` failed"), "{prompts:#?}");
    assert!([first, second].iter().all(|issue| !world.github.pull_for(*issue).body().contains("Unverified")));
    assert_eq!(world.bib.job(first)["turns"][0]["tokens"], 100, "it counts against the budget");

    let report = world.bib.run(&["doctor"]).stdout;
    let pasted: Value =
        serde_json::from_str(&report[report.find("\n{").unwrap()..=report.rfind('}').unwrap()]).unwrap();
    assert!(report.contains("from an agent's recipe"), "{report}");
    assert_eq!(pasted["always"][0]["command"], sh("", "sh tests/word.sh")["command"]);
}

#[test]
fn an_agent_that_finds_no_recipe_is_not_asked_again() {
    let world = World::with_files(UNUSUAL);
    let issues = ["First", "Second"].map(|title| world.github.open_issue(title));
    world.agent.will(Script::new().exit(1));

    issues.iter().for_each(|_| _ = world.bib.once(&[]).succeeded());

    assert_eq!(world.agent.turn_count(), 3);
    assert!(issues.iter().all(|issue| world.github.pull_for(*issue).body().contains("Unverified")));
}

#[test]
fn configured_set_up_that_fails_waits_for_the_base_to_be_mended() {
    let world = World::new();
    world.bib.configure(json!({"checks": {"setup": [sh("install", "test -f mended || ! echo NOT YET")]}}));
    let issue = world.github.open_issue("Greet");
    world.bib.once(&[]).exited(1).said("NOT YET");

    let bib = world.bib.daemon(&[]);
    bib.until_it_says("tries again when that branch moves");
    assert_eq!(world.agent.turn_count(), 0);
    let mended = world.github.maintainer().push(DEFAULT_BRANCH, "Mend it", &[("mended", "")]);

    bib.until("the pull request is open", || world.bib.job(issue)["status"] == "submitted");
    assert_eq!((&world.bib.job(issue)["base"], &world.bib.job(issue)["tries"]), (&json!(mended), &json!(1)));
}

#[test]
fn a_waiting_job_keeps_its_checks_and_no_build_output() {
    let world = World::with_files(&[(".gitignore", "*.o\n.env\n")]);
    let checks =
        json!({"setup": [sh("install", "mkdir -p deps; touch deps/a")], "always": [sh("polite", "! grep darn a")]});
    world.bib.configure(json!({"publish": "manual", "checks": checks}));
    let issue = world.github.open_issue("Greet");
    world.agent.will(Script::new().shell("test -f deps/a && touch a.o .env").then(Script::fix("a", "hello\n")));
    world.bib.once(&[]).succeeded();
    let worktree = world.bib.worktree(issue);
    assert_eq!(["deps", "a.o", ".env", "a"].map(|name| worktree.join(name).exists()), [false, false, true, true]);

    let by_hand = "echo darn >> a && git -c user.name=A -c user.email=a@example.com commit -qam 'By hand'";
    assert!(std::process::Command::new("sh").args(["-c", by_hand]).current_dir(&worktree).status().unwrap().success());
    world.bib.configure(json!({"checks": {}}));

    world.bib.run(&["approve", &issue.to_string()]).exited(1).said("`polite` failed");
}

#[test]
fn new_errors_of_a_red_check_are_shown_to_the_agent_once_and_block_nothing() {
    let world = World::with_files(&[
        ("Makefile", "test:\n\t@true\nlint:\n\t@grep -Hn darn *.txt; false\n"),
        ("old.txt", "darn\n"),
    ]);
    let issue = world.github.open_issue("Greet");
    world.agent.will(Script::fix("new.txt", "darn it\n")).will(Script::new().solved("It stays"));

    world.bib.once(&[]).succeeded();

    assert!(world.agent.turn_count() == 2 && world.agent.turn(1).prompt.contains("new.txt:1:darn it"));
    assert!(!world.github.pull_for(issue).body().contains("Unverified"));
}
