//! How time and memory grow with the size of a repository, a change, a discussion and the state.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::meter::{Bench, Run, row};
use crate::support::Script;

fn median(mut command: Command, runs: usize) -> Duration {
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let mut time = |_| {
        let began = Instant::now();
        assert!(command.status().unwrap().success());
        began.elapsed()
    };
    let mut times: Vec<_> = (0..runs).map(&mut time).collect();
    times.sort();
    times[runs / 2]
}

pub fn start(bench: &Bench) {
    let world = bench.world();
    for arguments in ["--help", "status"] {
        row(format!("bib {arguments}"), format!("{:.1?}", median(world.bib.command(&[arguments]), 51)));
    }
    row("bib doctor", Run::of(&world, &["doctor"]));
    row("bib once, with nothing to do", Run::of(&world, &["once"]));
}

pub fn jobs(bench: &Bench) {
    let world = bench.world();
    let issue = world.github.maintainer().open_issue("The greeting is wrong", &"It should say hello. ".repeat(75));
    Run::of(&world, &["once"]);
    world.github.maintainer().merge(world.github.pull_for(issue).number);
    Run::of(&world, &["once"]);
    let mut job: Value = world.bib.job(issue);
    for count in [1000, 10_000, 100_000] {
        for number in 1000..1000 + count {
            job["issue"]["number"] = json!(number);
            fs_err::write(world.bib.workspace().join(format!("state/jobs/{number}.json")), format!("{job:#}")).unwrap();
        }
        for command in ["status", "report", "once"] {
            row(
                format!("bib {command} with {count} jobs"),
                format!("{:.0?}", median(world.bib.command(&[command]), 5)),
            );
        }
    }
}

pub fn files(bench: &Bench) {
    for count in [5000, 50_000] {
        let file = |n| (format!("src/{}/{n}.txt", n % 200), format!("line {n}\n").repeat(20));
        let files: Vec<_> = (0..count).map(file).collect();
        let world = bench.world_with(&Vec::from_iter(files.iter().map(|(path, text)| (&**path, &**text))));
        let mut plain = Command::new("git");
        plain.current_dir(&world.bib.checkout).args(["worktree", "add", "--detach"]).arg(world.root().join("plain"));
        row(format!("{count} files: plain git worktree add"), format!("{:.2?}", median(plain, 1)));
        for (index, which) in ["first", "second"].into_iter().enumerate() {
            world.github.open_issue("The greeting is wrong");
            let run = Run::of(&world, &["once"]);
            row(
                format!("  {which} issue"),
                format!("first prompt after {:.2?}; in all {run}", run.until_prompt(&world, index)),
            );
        }
    }
}

pub fn diff(bench: &Bench) {
    for count in [1000, 10_000] {
        let world = bench.world();
        world.bib.configure(json!({ "max_changed_files": count }));
        world.github.open_issue("Generate the tables");
        let generate = format!("mkdir out && for n in $(seq {count}); do echo $n > out/$n.txt; done");
        let committed = std::sync::Arc::new(std::sync::OnceLock::new());
        let stamp = committed.clone();
        let script = Script::new().shell(generate).commit("Generate").meanwhile(move || _ = stamp.set(Instant::now()));
        world.agent.will(script.solved("Generate the tables"));
        let run = Run::of(&world, &["once"]);
        let after = run.began + run.time - *committed.get().unwrap();
        row(format!("a change to {count} files"), format!("{after:.2?} from commit to exit; in all {run}"));
    }
}

pub fn thread(bench: &Bench) {
    for count in [250, 2500] {
        let world = bench.world();
        let issue = world.github.open_issue("The greeting is wrong");
        for n in 0..count {
            world.github.maintainer().comment(issue, &format!("Thought {n}. ").repeat(40));
        }
        let run = Run::of(&world, &["once"]);
        let brief = world.agent.turns()[0].prompt.len() / 1000;
        row(
            format!("{count} comments"),
            format!("first prompt after {:.2?}, of {brief} kB; in all {run}", run.until_prompt(&world, 0)),
        );
    }
}

pub fn output(bench: &Bench) {
    for megabytes in [10, 100] {
        let world = bench.world();
        world.github.open_issue("The greeting is wrong");
        world.agent.will(Script::new().flood(megabytes << 20).then(Script::fix("greeting.txt", "hello")));
        row(format!("{megabytes} MB from the agent"), Run::of(&world, &["once"]));
    }
}
