//! A `bib` process: waiting for it, signalling it, and what it printed. A failed test shows its output.

use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

pub use rustix::process::Signal;

/// Only a test that is failing waits this long, so it can allow for a very busy machine.
const PATIENCE: Duration = Duration::from_secs(90);

/// Waits until `condition` holds, and fails the test if it never does.
#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    wait(what, PATIENCE, || condition().then_some(()));
}

#[track_caller]
fn wait<T>(what: &str, patience: Duration, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        let before = Instant::now();
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < patience, "gave up waiting until {what}");
        // A costly look, such as one that runs `bib status`, must leave the processor to the work it waits for.
        thread::sleep((before.elapsed() * 4).clamp(Duration::from_millis(10), Duration::from_millis(500)));
    }
}

/// Signals whichever processes of one instance are running.
#[derive(Clone, Default)]
pub struct Killer(Arc<Mutex<Vec<Weak<Mutex<Child>>>>>);

impl Killer {
    pub fn signal(&self, signal: Signal) {
        self.0.lock().unwrap().iter().filter_map(Weak::upgrade).for_each(|child| send(&child, signal));
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }
}

/// A child that has not been reaped still owns its id, so no other process can be hit.
fn send(child: &Mutex<Child>, signal: Signal) {
    let mut child = child.lock().unwrap();
    if child.try_wait().unwrap().is_none() {
        let _ = kill_process(Pid::from_child(&child), signal);
    }
}

/// Dropping it kills the process.
pub struct Running {
    child: Arc<Mutex<Child>>,
    command: String,
    patience: Duration,
    is_quiet: bool,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub(super) fn start(mut command: Command, folder: &Path, killer: &Killer, captured: bool) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new_in(folder).unwrap());
        if captured {
            command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        }
        // Held from before the start, so that a hook on the very first request finds the process.
        let mut children = killer.0.lock().unwrap();
        let child =
            command.spawn().unwrap_or_else(|error| panic!("could not start {:?}: {error}", command.get_program()));
        let child = Arc::new(Mutex::new(child));
        children.retain(|child| child.strong_count() > 0);
        children.push(Arc::downgrade(&child));
        let command = command.get_args().fold("bib".into(), |line, word| format!("{line} {}", word.display()));
        Self { child, command, patience: PATIENCE, is_quiet: false, stdout, stderr }
    }

    /// For work that takes longer than a test's should.
    pub fn with_patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Keeps its output out of the test's report.
    pub fn quiet(mut self) -> Self {
        self.is_quiet = true;
        self
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    pub fn is_running(&self) -> bool {
        self.ending().is_none()
    }

    /// So far.
    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    /// Waits until `condition` holds. It fails at once if bib ends first.
    #[track_caller]
    pub fn until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let ending = wait(what, self.patience, || {
            let ending = self.ending();
            if condition() { Some(None) } else { ending.map(Some) }
        });
        assert!(ending.is_none(), "bib ended ({}) before {what}", ending.unwrap());
    }

    #[track_caller]
    pub fn until_it_says(&self, text: &str) {
        self.until(&format!("it says {text:?}"), || self.stderr().contains(text));
    }

    pub fn signal(&self, signal: Signal) {
        send(&self.child, signal);
    }

    /// Sends SIGTERM and waits.
    #[track_caller]
    pub fn stop(self) -> Finished {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Sends SIGKILL and waits.
    pub fn kill(self) -> Finished {
        self.signal(Signal::KILL);
        self.wait()
    }

    #[track_caller]
    pub fn wait(self) -> Finished {
        self.finished(wait("bib ends", self.patience, || self.ending()))
    }

    fn ending(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    fn finished(&self, status: ExitStatus) -> Finished {
        Finished { command: self.command.clone(), status, stdout: read(&self.stdout), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let status = self.child.lock().unwrap().wait().unwrap();
        // The harness keeps this for the report of a test that fails. `status` is looked at too often to be told.
        if cfg!(test) && !self.is_quiet && !(status.success() && self.command.starts_with("bib status")) {
            super::show(&self.finished(status).to_string());
        }
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs_err::read(file.path()).unwrap_or_default()).into_owned()
}

#[derive(Debug, derive_more::Display)]
#[display("$ {command}\n{stderr}{stdout}({status})")]
pub struct Finished {
    command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        self.exited(0)
    }

    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert!(self.status.code() == Some(code), "bib did not exit with {code}:\n{self}");
        self
    }

    /// Checks that stderr holds `text`.
    #[track_caller]
    pub fn said(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in\n{self}");
        self
    }

    /// Its stdout.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("stdout is not JSON ({error}) in\n{self}"))
    }
}
