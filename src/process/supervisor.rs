//! bib's second role: the small parent of one agent or check.
//!
//! Agents start commands in sessions of their own, and bib may be killed at any moment. So each such program
//! gets a parent that adopts its orphans and holds one end of a socket to bib. When the program exits or the
//! socket closes, the supervisor kills whatever is left, removes the private folder and reports the ending.
//! It stays outside the sandbox, where the program cannot reach it.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, wait};

use super::sandbox::Restrictions;
use super::{Ending, tree};

const ROLE: &str = "--supervise";

/// The supervisor's end of the socket. A fixed number lets the arguments be written before the socket exists.
pub const CONTROL: RawFd = 3;

/// What a supervisor is told. It travels as arguments, which carry any path, UTF-8 or not.
#[derive(Debug, PartialEq)]
pub struct Orders {
    pub dir: PathBuf,
    /// Removed at the end.
    pub private: PathBuf,
    pub restrictions: Restrictions,
    pub command: Vec<OsString>,
}

impl Orders {
    pub fn into_arguments(self) -> Vec<OsString> {
        let start = [ROLE.into(), self.dir.into(), self.private.into()];
        start.into_iter().chain(self.restrictions.into_arguments()).chain(["--".into()]).chain(self.command).collect()
    }

    fn parse(mut arguments: impl Iterator<Item = OsString>) -> Option<Self> {
        let (dir, private) = (arguments.next()?.into(), arguments.next()?.into());
        let restrictions = Restrictions::parse(arguments.by_ref().take_while(|argument| argument != "--"))?;
        let command: Vec<_> = arguments.collect();
        (!command.is_empty()).then_some(Self { dir, private, restrictions, command })
    }
}

/// Does the supervisor's work, if that is what this process was started for. `main` calls it first.
pub fn helper_main() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next()? != ROLE {
        return None;
    }
    let (orders, mark) = (Orders::parse(arguments)?, std::env::var(tree::MARK).ok()?);
    // SAFETY: bib passed the socket under this number, and nothing else in this process owns it.
    let control = unsafe { UnixStream::from_raw_fd(CONTROL) };
    let private = orders.private.clone();
    let ending = supervise(orders, &control).unwrap_or_else(|error| Ending::NotStarted(error.to_string()));
    end_descendants(&mark);
    let _ = fs_err::remove_dir_all(private);
    // bib may be gone by now, and then nobody wants the report.
    let _ = serde_json::to_vec(&ending).map(|report| (&control).write_all(&report));
    Some(ExitCode::SUCCESS)
}

fn supervise(orders: Orders, control: &UnixStream) -> io::Result<Ending> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    keep_descriptors_back()?;
    let mut control = control.try_clone()?;

    let Orders { dir, restrictions, command, .. } = orders;
    let mut confine = restrictions.prepare()?;
    let mut program = std::process::Command::new(&command[0]);
    program.args(&command[1..]).current_dir(dir);
    // SAFETY: this process has one thread, so its fork may do anything.
    unsafe { program.pre_exec(move || rustix::process::setsid().map_err(io::Error::from).and_then(|_| confine())) };
    let named = |error| io::Error::other(format!("`{}`: {error}", command[0].display()));
    let program = Pid::from_child(&program.spawn().map_err(named)?);

    // A service manager signals every process at once. bib decides when this one ends.
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        // SAFETY: no handler is installed.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    std::thread::Builder::new().spawn(move || {
        let _ = control.read_to_end(&mut Vec::new());
        let _ = kill_process_group(program, Signal::KILL);
    })?;
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == program => {
                let _ = kill_process_group(program, Signal::KILL);
                return Ok(ExitStatus::from_raw(status.as_raw()).into());
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// An open descriptor gets past any sandbox, and bib may itself have inherited some.
fn keep_descriptors_back() -> io::Result<()> {
    for entry in fs_err::read_dir(if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" })? {
        if let Ok(descriptor @ CONTROL..) = entry?.file_name().to_string_lossy().parse() {
            // SAFETY: setting this flag closes nothing in this process.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}

fn end_descendants(mark: &str) {
    let started = Instant::now();
    while started.elapsed() < tree::PATIENCE {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => {
                tree::kill_once(mark, true);
                std::thread::sleep(Duration::from_millis(1));
            }
            Err(_) => break,
        }
    }
    // Only Linux hands orphans to us, so that having no children means that nothing is left.
    if !cfg!(target_os = "linux") {
        tree::end_marked(mark);
    }
}
