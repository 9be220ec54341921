//! Runs a real `bib` against the tests' fake GitHub and scripted agent, so it needs no account and no key.
//!
//! ```text
//! cargo run --example demo -- target/debug/bib     # a few issues of a sample project, to watch
//! cargo run --example demo -- --smoke npx bib      # one issue; exits 0 if it became a pull request, else 1
//! ```
//!
//! bib starts in a checkout of its own, with `PATH` as its only inherited variable. So paths among its arguments must
//! be absolute, and other variables are passed as in `env NAME=VALUE bib`.
#![allow(clippy::print_stdout, clippy::print_stderr)]

mod story;
#[path = "../../tests/it/support/mod.rs"]
mod support;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, panic, path, thread};

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use support::github::{DEFAULT_BRANCH, Item};
use support::{PLAIN_PROJECT, World};

const SIMULATED: &str = "GitHub and the agent are simulated. bib, git, the sandbox and the project's tests are real.";
const TERMINAL_VARIABLES: [&str; 5] = ["TERM", "COLORTERM", "NO_COLOR", "LANG", "TZ"];

/// Runs bib against a simulated GitHub and agent.
#[derive(Parser)]
struct Arguments {
    /// Take one issue to a pull request, and exit 0 if that worked
    #[arg(long)]
    smoke: bool,
    /// The command that starts bib
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    bib: Vec<String>,
}

fn main() -> ExitCode {
    support::agent::double_as_agent();
    let Arguments { smoke: is_smoke, mut bib } = Arguments::parse();
    if bib[0].contains('/') {
        bib[0] = path::absolute(&bib[0]).unwrap().display().to_string();
    }
    // The support code fails as a test does.
    panic::set_hook(Box::new(|failure| eprintln!("error: {}", failure.payload_as_str().unwrap_or_default())));
    let outcome = panic::catch_unwind(|| if is_smoke { smoke(bib) } else { demo(bib) });
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn smoke(bib: Vec<String>) {
    let world = World::running(bib, PLAIN_PROJECT);
    let issue = world.github.open_issue("Add a file");

    let report = world.bib.once(&[]).succeeded().json();

    assert_eq!(report["status"], "submitted", "bib reported {report}");
    let pull = world.github.pull_for(issue);
    let file = world.github.git().file(&pull.pull().head, &format!("fixes/{issue}.txt"));
    assert!(file.is_some(), "the pull request lacks the agent's commit");
    println!("ok: issue #{issue} became pull request #{} (GitHub and the agent are simulated)", pull.number);
}

fn demo(bib: Vec<String>) {
    outlive_ctrl_c();
    let is_watched = io::stderr().is_terminal();
    let beat = if is_watched { Duration::from_millis(900) } else { Duration::ZERO };
    let world = World::running(bib, story::PROJECT);
    let issues = story::begin(&world, beat);
    println!("{SIMULATED}\n");
    thread::sleep(beat * 2);

    let mut command = world.bib.command(&["run", "--poll", "1s"]);
    command.envs(env::vars_os().filter(|(name, _)| TERMINAL_VARIABLES.iter().any(|wanted| name == wanted)));
    let daemon = world.bib.spawn_on_terminal(command);
    // Whoever watches may quit bib at any point.
    let reaches = |what, condition: &dyn Fn() -> bool| {
        support::until(what, || !daemon.is_running() || condition());
        daemon.is_running()
    };
    let is_done = |issue: &u64| world.github.is_done(*issue);
    if reaches("the agent asks its question", &|| !world.github.comments(issues.question).is_empty()) {
        thread::sleep(beat * 4);
        world.github.maintainer().comment(issues.question, story::ANSWER);
    }
    if reaches("the pull requests are open", &|| issues.solvable.iter().all(is_done)) {
        thread::sleep(beat * 5);
    }
    let ending = daemon.stop().status;
    assert!(ending.success(), "bib ended with {ending}");

    world.github.pulls().iter().for_each(|pull| show_pull(&world, pull));
    for number in [issues.question, issues.strangers] {
        let issue = world.github.item(number);
        heading(&format!("Issue #{number} by {}: {}", issue.post.author, issue.title));
        match world.github.timeline(number).as_str() {
            "" if number == issues.strangers => {
                println!("Untouched. A stranger's issue waits until a writer applies the label `bib`.")
            }
            timeline => print!("{timeline}"),
        }
    }
    println!("\n{SIMULATED}");
}

/// Ctrl-C also reaches bib, which then stops, and the demo goes on to clear up. Tokio's handler stays for good.
fn outlive_ctrl_c() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    runtime.block_on(async { drop(signal(SignalKind::interrupt()).unwrap()) });
}

fn show_pull(world: &World, item: &Item) {
    let kind = if item.pull().draft { "Draft pull request" } else { "Pull request" };
    heading(&format!("{kind} #{}: {}", item.number, item.title));
    let as_on_the_page = item.body().lines().filter(|line| !line.starts_with("<!--")).collect::<Vec<_>>().join("\n");
    println!("{}\n\n{}", as_on_the_page.trim(), world.github.git().patch(DEFAULT_BRANCH, &item.pull().head).trim_end());
}

fn heading(text: &str) {
    let bold = anstyle::Style::new().bold();
    anstream::println!("\n{bold}{text}\n{}{bold:#}", "─".repeat(text.chars().count()));
}
