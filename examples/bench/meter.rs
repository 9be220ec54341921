//! Sets up a world, measures a run of bib in it, and prints a row.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::support::{PLAIN_PROJECT, World};

/// An assumed round trip to GitHub.
pub const LATENCY: Duration = Duration::from_millis(50);
pub const ELECTION: Duration = Duration::from_secs(2);
pub const PATIENCE: Duration = Duration::from_secs(600);

pub struct Bench {
    bib: PathBuf,
}

impl Bench {
    pub fn new(bib: PathBuf) -> Self {
        Self { bib }
    }

    pub fn world(&self) -> World {
        self.world_with(PLAIN_PROJECT)
    }

    pub fn world_with(&self, files: &[(&str, &str)]) -> World {
        let world = World::running(vec![self.bib.display().to_string()], files);
        world.github.configure(|settings| settings.latency = LATENCY);
        world
    }
}

pub struct Run {
    pub began: Instant,
    pub time: Duration,
    pub points: u64,
    /// Of bib's own process, sampled.
    pub peak_bytes: u64,
}

impl Run {
    pub fn of(world: &World, arguments: &[&str]) -> Self {
        let (points, mut system, mut peak_bytes) = (world.github.points().total(), System::new().unwrap(), 0);
        let began = Instant::now();
        let running = world.bib.spawn(world.bib.command(arguments)).with_patience(PATIENCE);
        let pid = Pid::from_u32(running.pid());
        while running.is_running() {
            let memory = ProcessRefreshKind::nothing().with_memory();
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, memory);
            peak_bytes = peak_bytes.max(system.process(pid).map_or(0, sysinfo::Process::memory));
            std::thread::sleep(Duration::from_millis(2));
        }
        let time = began.elapsed();
        running.wait().succeeded();
        Self { began, time, points: world.github.points().total() - points, peak_bytes }
    }

    /// From the launch to the prompt with this index.
    pub fn until_prompt(&self, world: &World, index: usize) -> Duration {
        world.agent.turns()[index].at - self.began
    }
}

impl Display for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.2?}, {} points, {} MB", self.time, self.points, self.peak_bytes >> 20)
    }
}

pub fn row(what: impl Display, figure: impl Display) {
    println!("  {:<58}{figure}", what.to_string());
}
