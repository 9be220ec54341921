//! The GitHub Action's script, with the real bib and the variables that a runner sets.

use std::env;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::github::{APP_CLIENT_ID, APP_LOGIN, REPO};
use crate::support::{PLAIN_PROJECT, Running, Script, Signal, World, can_run};

struct Runner(World);

impl Runner {
    fn new() -> Option<Self> {
        if !can_run("python3") {
            return None;
        }
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/action.py");
        let world = World::running(vec!["python3".into(), script.into()], PLAIN_PROJECT);
        let programs = Path::new(env!("CARGO_BIN_EXE_bib")).parent().unwrap();
        let (bib, github) = (&world.bib, &world.github);
        bib.set_env("PATH", format!("{}:{}", programs.display(), env::var("PATH").unwrap()));
        bib.set_env("GITHUB_SERVER_URL", github.url());
        bib.set_env("GITHUB_REPOSITORY", REPO);
        bib.set_env("RUNNER_TEMP", world.root());
        bib.set_env("GITHUB_STEP_SUMMARY", world.root().join("summary"));
        bib.set_env("GITHUB_OUTPUT", world.root().join("output"));
        bib.set_env("INPUT_SETTINGS", json!({"agent": {"command": world.agent.command()}}).to_string());
        bib.set_env("INPUT_LIMIT", "3");
        // A workflow's token is an app's installation token.
        github.install_app();
        bib.set_env("GH_TOKEN", github.token(APP_LOGIN));
        Some(Self(world))
    }

    fn start(&self) -> Running {
        for name in ["summary", "output"] {
            fs_err::write(self.0.root().join(name), "").unwrap();
        }
        self.0.bib.spawn(self.0.bib.bare_command())
    }

    fn summary(&self) -> String {
        fs_err::read_to_string(self.0.root().join("summary")).unwrap()
    }

    fn results(&self) -> Value {
        let output = fs_err::read_to_string(self.0.root().join("output")).unwrap();
        serde_json::from_str(output.strip_prefix("results=").unwrap()).unwrap()
    }
}

#[test]
fn runs_on_empty_disks_keep_to_the_limit_and_repeat_nothing() {
    let Some(runner @ Runner(world)) = &Runner::new() else { return };
    let issues = ["First", "Second"].map(|title| world.github.open_issue(title));

    for (issue, limit) in issues.into_iter().zip(["1", "3"]) {
        world.bib.set_env("INPUT_LIMIT", limit);
        runner.start().wait().succeeded();
        world.bib.lose_state();

        let url = format!("{}/{REPO}/pull/{}", world.github.url(), world.github.pull_for(issue).number);
        assert_eq!(runner.results(), json!([{"issue": issue, "status": "submitted", "url": url}]));
        assert!(runner.summary().contains(&format!("/issues/{issue}) | submitted | {url} |")));
    }
    assert_eq!(world.agent.turn_count(), 2);
}

#[test]
fn an_app_opens_the_pull_request_and_its_key_is_out_of_the_agents_reach() {
    let Some(runner @ Runner(world)) = &Runner::new() else { return };
    let issue = world.github.open_issue("First");
    world.bib.set_env("GH_TOKEN", "unusable");
    world.bib.set_env("INPUT_APP_CLIENT_ID", APP_CLIENT_ID);
    world.bib.set_env("INPUT_APP_PRIVATE_KEY", world.github.install_app());
    let search = format!("(env; cat {}/*/app.pem) | grep -c 'PRIVATE KEY'", world.root().display());
    world.agent.will(Script::new().shell(search).then(Script::fix("a.txt", "a\n")));

    runner.start().wait().succeeded();

    assert_eq!(world.github.pull_for(issue).post.author, APP_LOGIN);
    assert_eq!(world.agent.turn(0).ran[0].stdout.trim(), "0");
}

#[test]
fn a_cancelled_run_releases_its_claim() {
    let Some(runner @ Runner(world)) = &Runner::new() else { return };
    let issue = world.github.open_issue("First");
    world.agent.will(Script::new().hang());
    let run = runner.start();
    run.until("the agent is at work", || world.agent.turn_count() == 1);

    run.signal(Signal::INT);
    run.wait().succeeded();

    assert_eq!(world.github.claims(issue).last().unwrap()["status"], "released");
    assert_eq!(world.agent.turn_count(), 1);
}

#[test]
fn an_error_fails_the_step_and_the_runner_obeys_nothing_in_the_log() {
    let Some(runner @ Runner(world)) = &Runner::new() else { return };
    world.bib.set_env("INPUT_SETTINGS", r#"{"lables": []}"#);

    let log = runner.start().wait().exited(1).stdout;

    let fence = log.lines().next().unwrap().strip_prefix("::stop-commands::").unwrap();
    assert!(log.contains("`lables`") && log.ends_with(&format!("\n::{fence}::\n")), "{log}");
    assert!(runner.summary().contains("stopped with an error"));
}
