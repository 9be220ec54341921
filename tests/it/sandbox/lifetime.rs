//! No process outlives its purpose. A probe holds a file's lock for as long as it lives.

use std::path::{Path, PathBuf};
use std::time::Duration;

use issue_bot::process::{Command, Ending, Sandbox};

use super::machine::Machine;

/// Starts a daemon that has left the group, the session and the environment, and waits until it runs.
#[cfg(target_os = "linux")]
const DAEMON: &str = "./probe orphan lock; until [ -s lock ]; do sleep 0.01; done";

fn is_held(lock: &Path) -> bool {
    std::fs::File::open(lock).is_ok_and(|file| file.metadata().unwrap().len() > 0 && file.try_lock().is_err())
}

async fn until(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..4000 {
        if holds() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    panic!("gave up waiting for {what}");
}

fn fresh_lock(machine: &Machine) -> PathBuf {
    let lock = machine.worktree().join("lock");
    let _ = fs_err::remove_file(&lock);
    lock
}

// Only Linux lets the supervisor adopt a daemon that has shed its environment.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn descendants_end_when_a_program_exits_is_ended_or_is_dropped() {
    let machine = Machine::new().with_probe();
    for cage in machine.cages_and_off().await {
        let lock = fresh_lock(&machine);
        assert_eq!(cage.shell(&format!("{DAEMON}; exit 3")).output().await.ending, Ending::Exited(3));
        assert!(!is_held(&lock), "{}", cage.name);
        for dropped in [false, true] {
            fresh_lock(&machine);
            let mut child = cage.shell(&format!("trap '' TERM; {DAEMON}; sleep 60")).spawn().unwrap();
            until("the daemon", || is_held(&lock)).await;
            if dropped {
                drop(child);
            } else {
                child.end(Duration::ZERO).await;
            }
            until(cage.name, || !is_held(&lock)).await;
        }
    }
}

#[tokio::test]
async fn a_program_that_exits_when_its_input_ends_is_not_killed() {
    let machine = Machine::new();
    let mut child = machine.off().await.shell("cat; exit 7").spawn().unwrap();
    child.end(Duration::from_secs(60)).await;
    assert_eq!(child.wait().await, Ending::Exited(7));
}

#[tokio::test]
async fn a_deadline_ends_even_a_program_that_ignores_the_request() {
    let machine = Machine::new();
    let script = "trap '' TERM; sleep 60";
    for command in [Command::new("sh").args(["-c", script]), machine.off().await.shell(script)] {
        assert_eq!(command.deadline(Duration::from_millis(100)).output().await.ending, Ending::TimedOut);
    }
}

#[tokio::test]
async fn dropping_an_unconfined_command_ends_its_group() {
    let machine = Machine::new().with_probe();
    let lock = fresh_lock(&machine);
    let command = Command::new("sh").args(["-c", "./probe hold lock; true"]).dir(machine.worktree());
    tokio::select! {
        output = command.output() => panic!("{output:?}"),
        () = until("the probe", || is_held(&lock)) => {}
    }
    until("the probe to end", || !is_held(&lock)).await;
}

#[tokio::test]
async fn killing_the_supervisor_does_not_free_a_program() {
    let machine = Machine::new().with_probe();
    let script = "./probe hold lock & until [ -s lock ]; do sleep 0.01; done; kill -9 $PPID; wait";
    assert_eq!(machine.off().await.shell(script).output().await.ending, Ending::Signalled(9));
    until("the probe to end", || !is_held(&machine.worktree().join("lock"))).await;
}

#[tokio::test]
async fn leftovers_are_ended_in_their_own_workspace_alone() {
    let (ours, theirs) = (Machine::new().with_probe(), Machine::new().with_probe());
    let mut children = Vec::new();
    for machine in [&ours, &theirs] {
        let lock = fresh_lock(machine);
        children.push(machine.off().await.shell("env -i ./probe hold lock; true").spawn().unwrap());
        until("the probe", || is_held(&lock)).await;
    }

    // The supervisor, the shell and the probe.
    assert_eq!(Sandbox::end_leftovers(&ours.workspace), 3);

    until("the probe to end", || !is_held(&ours.worktree().join("lock"))).await;
    assert!(is_held(&theirs.worktree().join("lock")));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn nothing_survives_when_bib_is_killed() {
    const ROOT: &str = "STAND_IN_FOR_BIB_AT";
    // This test, run again in a process of its own, plays bib.
    if let Some(root) = std::env::var_os(ROOT) {
        let machine = Machine::at(root.as_ref());
        let git = Command::new("sh").args(["-c", "./probe hold git; true"]).dir(machine.worktree());
        let mut children = vec![git.spawn().unwrap()];
        for cage in machine.cages_and_off().await {
            children.push(cage.shell(&format!("./probe orphan '{}'; sleep 60", cage.name)).spawn().unwrap());
        }
        return tokio::time::sleep(Duration::from_secs(60)).await;
    }
    let machine = Machine::new().with_probe();
    let names = machine.cages_and_off().await.into_iter().map(|cage| cage.name).chain(["git"]);
    let locks: Vec<_> = names.map(|name| machine.worktree().join(name)).collect();
    let mut bib = tokio::process::Command::new(std::env::current_exe().unwrap());
    bib.arg("nothing_survives_when_bib_is_killed").env(ROOT, &machine.root).stdout(std::process::Stdio::null());
    let mut bib = bib.kill_on_drop(true).spawn().unwrap();
    until("all to run", || locks.iter().all(|lock| is_held(lock))).await;

    bib.kill().await.unwrap();

    until("all to end", || !locks.iter().any(|lock| is_held(lock))).await;
}
