//! Getting through a backlog: time that is not the agent's, and GitHub's quota.

use std::time::{Duration, Instant};

use crate::meter::{Bench, ELECTION, PATIENCE, Run, row};
use crate::support::{Script, World};

/// The oldest `taken` issues have a pull request that says `link` and the issue's number.
fn backlog(bench: &Bench, issues: u64, taken: u64, link: &str) -> World {
    let world = bench.world();
    for _ in 0..issues {
        world.github.maintainer().open_issue("The greeting is wrong", &"It should say hello. ".repeat(75));
    }
    for issue in 1..=taken {
        world.github.stranger().open_pull("A fix", &format!("{link} #{issue}"));
    }
    world
}

fn first_prompt(world: &World, what: &str) {
    let run = Run::of(world, &["once"]);
    let prompted = run.until_prompt(world, world.agent.turns().len() - 1);
    row(what, format!("first prompt after {prompted:.2?}; in all {run}"));
}

pub fn scan(bench: &Bench) {
    for (issues, taken) in [(10, 0), (1000, 200), (10_000, 9000)] {
        let world = backlog(bench, issues, taken, "Fixes");
        first_prompt(&world, &format!("{issues} issues, {taken} taken"));
        first_prompt(&world, "  after a restart");
        row("  bib queue", Run::of(&world, &["queue", "--json"]));
    }
}

pub fn mentions(bench: &Bench) {
    for (issues, taken) in [(1000, 200), (10_000, 9000)] {
        first_prompt(&backlog(bench, issues, taken, "See"), &format!("{issues} issues, {taken} only mentioned"));
    }
}

pub fn overhead(bench: &Bench) {
    const ISSUES: usize = 9;
    let world = backlog(bench, 500, 0, "");
    let daemon = world.bib.daemon(&["--poll", "10s"]).with_patience(PATIENCE);
    daemon.until("the prompts", || world.agent.turns().len() >= ISSUES);
    let turns = world.agent.turns();
    let each = (turns[ISSUES - 1].at - turns[0].at) / (ISSUES as u32 - 1);
    row("from prompt to prompt, with an instant agent", format!("{each:.2?}, of which the election is {ELECTION:?}"));
}

pub fn idle(bench: &Bench) {
    let world = backlog(bench, 305, 300, "Fixes");
    let daemon = world.bib.daemon(&["--poll", "1s"]).with_patience(PATIENCE);
    daemon.until("five pull requests", || world.github.pulls().len() == 305);
    std::thread::sleep(Duration::from_secs(8));
    let (points, requests) = (world.github.points().total(), world.github.requests().len());
    std::thread::sleep(Duration::from_secs(10));
    let (points, requests) = (world.github.points().total() - points, world.github.requests().len() - requests);
    row("10 polls, watching 5 pull requests", format!("{points} points, {requests} requests"));
}

pub fn parallel(bench: &Bench) {
    const WORK: Duration = Duration::from_secs(10);
    for (instances, jobs) in [(1, 8), (4, 2)] {
        let world = backlog(bench, 16, 0, "");
        world
            .agent
            .always(|turn| Script::new().sleep(WORK).then(Script::fix(&format!("{}.txt", turn.issue()), "fixed")));
        let fleet: Vec<_> = (0..instances).map(|n| world.another_bib(&n.to_string())).collect();
        let began = Instant::now();
        let flags = ["--poll", "10s", "--max-open-pulls", "0", "--jobs", &jobs.to_string()];
        let daemons: Vec<_> = fleet.iter().map(|bib| bib.daemon(&flags).with_patience(PATIENCE)).collect();
        daemons[0].until("the pull requests", || world.github.pulls().len() == 16);
        let ratio = began.elapsed().div_duration_f64(2 * (WORK + ELECTION));
        let claims: usize = (1..=16).map(|issue| world.github.claims(issue).len()).sum();
        let figure = format!("{ratio:.2}x the limit, {claims} claims, {} prompts", world.agent.turns().len());
        row(format!("16 issues, {instances} instances with {jobs} jobs each"), figure);
    }
}
