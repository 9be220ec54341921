//! Finds and ends processes that a signal to their group would miss.
//!
//! A process is recognised by its ancestry, or by a mark in its environment that its children inherit.
//! No process id is ever stored, so a reused one cannot be mistaken for ours.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind};

/// The variable that holds the mark: the workspace's name for itself, then the command's.
pub const MARK: &str = "BIB_PROCESS";

/// How long to go on killing. What is left by then runs as another user, or is stuck in the kernel.
pub const PATIENCE: Duration = Duration::from_secs(5);

/// Ends the processes whose mark starts with `mark`, and their descendants. Returns how many there were.
pub fn end_marked(mark: &str) -> usize {
    let (started, mut ended) = (Instant::now(), HashSet::new());
    loop {
        let alive = kill_once(mark, false);
        if alive.is_empty() || started.elapsed() > PATIENCE {
            return ended.len();
        }
        ended.extend(alive);
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Kills what bears `mark`, and with `own_children` those too, each with its descendants. Returns the ones
/// that were still running.
pub fn kill_once(mark: &str, own_children: bool) -> Vec<Pid> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let details = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    let (this, entry) = (Pid::from_u32(std::process::id()), format!("{MARK}={mark}"));
    let is_root = |process: &sysinfo::Process| match process.pid() == this {
        true => own_children,
        false => process.environ().iter().any(|variable| variable.as_encoded_bytes().starts_with(entry.as_bytes())),
    };
    let mut alive = Vec::new();
    for process in system.processes().values().filter(|process| process.pid() != this) {
        // The table is not read in one instant, so it could hold a circle.
        let lineage = std::iter::successors(Some(process), |process| system.process(process.parent()?));
        if lineage.take(system.processes().len()).any(is_root) {
            // A zombie is signalled too: its other threads may live on.
            process.kill_with(Signal::Kill);
            if process.status() != ProcessStatus::Zombie {
                alive.push(process.pid());
            }
        }
    }
    alive
}
