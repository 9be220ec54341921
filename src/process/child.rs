//! A running program, and the promise that it ends with its owner.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use derive_more::Display;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::timeout;

use super::{supervisor, tree};

/// How long a program that was told to stop may take, for instance to remove git's lock files.
const TIDYING: Duration = Duration::from_secs(1);

/// How a program came to an end.
#[derive(Debug, Clone, PartialEq, Eq, Display, Serialize, Deserialize)]
pub enum Ending {
    #[display("exited with code {_0}")]
    Exited(i32),
    #[display("was ended by signal {_0}")]
    Signalled(i32),
    #[display("timed out")]
    TimedOut,
    #[display("could not start: {_0}")]
    NotStarted(String),
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        status.code().map_or_else(|| Self::Signalled(status.signal().unwrap_or_default()), Self::Exited)
    }
}

/// What belongs to a program that runs under a supervisor.
#[derive(Debug)]
pub struct Supervision {
    pub mark: String,
    /// The supervisor removes it. This is for when none ever starts, or it is killed.
    pub _private: TempDir,
}

/// A running program. Dropping it ends the program and its descendants.
#[derive(Debug)]
pub struct Child {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    process: tokio::process::Child,
    group: Pid,
    /// The other end is the child's. It closes when bib dies, however that happens.
    lifeline: UnixStream,
    supervision: Option<Supervision>,
    ending: Option<Ending>,
}

impl Child {
    pub(super) fn start(mut command: tokio::process::Command, supervision: Option<Supervision>) -> io::Result<Self> {
        let (lifeline, far_end) = UnixStream::pair()?;
        lifeline.set_nonblocking(true)?;
        let (descriptor, supervised) = (far_end.as_raw_fd(), supervision.is_some());
        // SAFETY: `detach` makes only system calls.
        unsafe { command.pre_exec(move || detach(descriptor, supervised)) };
        let mut process = command.spawn()?;
        let group = process.id().and_then(|id| Pid::from_raw(id.cast_signed())).expect("a new child has an id");
        let (stdin, stdout, stderr) = (process.stdin.take(), process.stdout.take(), process.stderr.take());
        Ok(Self { stdin, stdout, stderr, process, group, lifeline, supervision, ending: None })
    }

    /// Waits until the program has exited and what it left running is gone. Safe to cancel and to repeat.
    pub async fn wait(&mut self) -> Ending {
        if let Some(ending) = &self.ending {
            return ending.clone();
        }
        let status = self.process.wait().await;
        let ending = self.clear_up(status.ok());
        self.ending.insert(ending).clone()
    }

    /// Closes stdin, gives the program `grace` to exit, then ends it and its descendants.
    pub async fn end(&mut self, grace: Duration) {
        self.stdin = None;
        if timeout(grace, self.wait()).await.is_ok() {
            return;
        }
        self.ask_to_stop();
        if timeout(TIDYING, self.wait()).await.is_err() {
            self.ending = Some(self.clear_up(None));
        }
    }

    fn ask_to_stop(&self) {
        let _ = match self.supervision {
            Some(_) => self.lifeline.shutdown(Shutdown::Write),
            None => kill_process_group(self.group, Signal::TERM).map_err(io::Error::from),
        };
    }

    /// Kills what is left. `status` is that of the direct child, if it has exited.
    fn clear_up(&mut self, status: Option<ExitStatus>) -> Ending {
        if let Some(supervision) = &self.supervision {
            let mut report = Vec::new();
            let _ = self.lifeline.read_to_end(&mut report);
            if let Ok(ending) = serde_json::from_slice(&report) {
                return ending;
            }
            // The supervisor was killed or is stuck, so its work falls to us.
            tree::end_marked(&supervision.mark);
        }
        let _ = kill_process_group(self.group, Signal::KILL);
        status.map_or(Ending::Signalled(libc::SIGKILL), Ending::from)
    }
}

/// Blocks, as a rule for a few milliseconds, so that the caller may go on to reuse the program's folder.
impl Drop for Child {
    fn drop(&mut self) {
        if self.ending.is_some() {
            return;
        }
        self.ask_to_stop();
        let asked = Instant::now();
        while matches!(self.process.try_wait(), Ok(None)) && asked.elapsed() < TIDYING {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.clear_up(None);
    }
}

/// Runs between fork and exec. A session of its own keeps Ctrl-C from the child, and leaves it no terminal
/// to prompt on.
fn detach(lifeline: RawFd, supervised: bool) -> io::Result<()> {
    rustix::process::setsid()?;
    if !supervised {
        #[cfg(target_os = "linux")]
        die_with(lifeline);
        return Ok(());
    }
    // SAFETY: plain system calls, in a process that is about to be replaced.
    let passed = unsafe {
        libc::dup2(lifeline, supervisor::CONTROL) >= 0 && libc::fcntl(supervisor::CONTROL, libc::F_SETFD, 0) >= 0
    };
    if passed { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Has the kernel kill this process group when the other end of `lifeline` closes. The parent-death signal
/// would miss git's helpers, and would fire when the thread that spawned us retires.
#[cfg(target_os = "linux")]
fn die_with(lifeline: RawFd) {
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: plain system calls on a descriptor that is ours.
    unsafe {
        libc::fcntl(lifeline, libc::F_SETOWN, -libc::getpid());
        libc::fcntl(lifeline, F_SETSIG, libc::SIGKILL);
        libc::fcntl(lifeline, libc::F_SETFL, libc::O_ASYNC);
        libc::fcntl(lifeline, libc::F_SETFD, 0);
    }
}
