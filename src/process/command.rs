//! Describes a program to run, and collects what it writes, within limits.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use fs_err::os::unix::fs::OpenOptionsExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::time::timeout;

use super::child::Supervision;
use super::{Child, Ending, Excerpt};
use crate::error::{Error, Result};

/// A program that writes more than this to a captured stdout has failed.
const MAX_STDOUT: usize = 64 << 20;
/// Of stderr, or of a log, in memory.
const MAX_EXCERPT: usize = 256 << 10;
/// A log file holds this much as it was written, and then an excerpt of the rest.
const MAX_LOG: usize = 16 << 20;
/// How long to read on after the exit. A daemon that git started, such as ssh's, may hold the pipes for hours.
const DRAINING: Duration = Duration::from_millis(250);

/// A program to run, with no terminal and, unless given `input`, no stdin. It does not outlive bib.
#[must_use]
pub struct Command {
    inner: tokio::process::Command,
    input: Option<Vec<u8>>,
    deadline: Option<Duration>,
    supervision: Option<Supervision>,
    /// Why it cannot start, where that is known beforehand.
    obstacle: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Output {
    pub ending: Ending,
    pub stdout: Vec<u8>,
    /// Its head and tail.
    pub stderr: String,
    pub elapsed: Duration,
}

impl Output {
    pub fn success(&self) -> bool {
        self.ending == Ending::Exited(0)
    }
}

impl Command {
    /// An unconfined program that inherits bib's environment.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let inner = tokio::process::Command::new(program);
        Self { inner, input: None, deadline: None, supervision: None, obstacle: None }
    }

    /// A supervisor, with an empty environment.
    pub(super) fn supervisor(bib: &Path, supervision: Supervision) -> Self {
        let mut command = Self { supervision: Some(supervision), ..Self::new(bib) };
        command.inner.arg0("bib").env_clear().current_dir("/");
        command
    }

    pub(super) fn unstartable(obstacle: String) -> Self {
        Self { obstacle: Some(obstacle), ..Self::new("") }
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.inner.args(arguments);
        self
    }

    /// A confined command's folder is the one given to the sandbox; this does not move it.
    pub fn dir(mut self, dir: impl AsRef<Path>) -> Self {
        if self.supervision.is_none() {
            self.inner.current_dir(dir);
        }
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.inner.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.inner.env_remove(name);
        self
    }

    /// What `output` and `log_to` write to stdin before closing it.
    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(bytes.into());
        self
    }

    /// How long `output` and `log_to` let the program run.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = Some(deadline);
        self
    }

    /// Runs the program to its end.
    pub async fn output(self) -> Output {
        let started = Instant::now();
        let (mut stdout, mut stderr) = (Vec::new(), Excerpt::new(MAX_EXCERPT));
        let running = self.run(Stdio::piped(), Stdio::piped(), |out, err| async {
            let whole = async { out?.take(MAX_STDOUT as u64 + 1).read_to_end(&mut stdout).await.ok() };
            tokio::join!(whole, drain(err, |bytes| stderr.push(bytes)));
        });
        let mut ending = running.await;
        if stdout.len() > MAX_STDOUT {
            stderr.push(format!("\nit wrote more than {} MB to stdout", MAX_STDOUT >> 20).as_bytes());
            (ending, stdout) = (Ending::Signalled(libc::SIGPIPE), Vec::new());
        }
        Output { ending, stdout, stderr: stderr.text(), elapsed: started.elapsed() }
    }

    /// Runs the program to its end, with both its streams going to a private `file`, and their head and tail
    /// to [`Output::stderr`].
    pub async fn log_to(self, file: &Path) -> Result<Output> {
        let started = Instant::now();
        file.parent().map(fs_err::create_dir_all).transpose()?;
        let mut log = fs_err::OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(file)?;
        let (reader, writer) = io::pipe()?;
        let reader = pipe::Receiver::from_owned_fd(reader.into())?;
        let (mut excerpt, mut overflow) = (Excerpt::new(MAX_EXCERPT), Excerpt::new(MAX_EXCERPT));
        let (mut room, mut written) = (MAX_LOG, Ok(()));
        let record = |bytes: &[u8]| {
            let (fitting, rest) = bytes.split_at(bytes.len().min(room));
            room -= fitting.len();
            if written.is_ok() {
                written = log.write_all(fitting);
            }
            overflow.push(rest);
            excerpt.push(bytes);
        };
        let ending = self.run(writer.try_clone()?.into(), writer.into(), |_, _| drain(Some(reader), record)).await;
        written?;
        log.write_all(overflow.text().as_bytes())?;
        Ok(Output { ending, stdout: Vec::new(), stderr: excerpt.text(), elapsed: started.elapsed() })
    }

    /// Starts the program with three pipes.
    pub fn spawn(self) -> Result<Child> {
        self.start(Stdio::piped(), Stdio::piped(), Stdio::piped()).map_err(|obstacle| {
            Error::setup(Ending::NotStarted(obstacle).to_string()).hint("install the program, or give its full path")
        })
    }

    fn start(mut self, stdin: Stdio, stdout: Stdio, stderr: Stdio) -> Result<Child, String> {
        if let Some(obstacle) = self.obstacle {
            return Err(obstacle);
        }
        self.inner.stdin(stdin).stdout(stdout).stderr(stderr);
        let described = self.inner.as_std();
        let (program, dir) = (described.get_program().to_owned(), described.get_current_dir().map(Path::to_owned));
        Child::start(self.inner, self.supervision).map_err(|error| match dir {
            Some(dir) if !dir.is_dir() => format!("there is no folder `{}`", dir.display()),
            _ => format!("`{}`: {error}", program.display()),
        })
    }

    async fn run<Reading: Future<Output = ()>>(
        mut self,
        stdout: Stdio,
        stderr: Stdio,
        read: impl FnOnce(Option<tokio::process::ChildStdout>, Option<tokio::process::ChildStderr>) -> Reading,
    ) -> Ending {
        let (input, deadline) = (self.input.take(), self.deadline.unwrap_or(Duration::MAX));
        let mut child = match self.start(if input.is_some() { Stdio::piped() } else { Stdio::null() }, stdout, stderr) {
            Ok(child) => child,
            Err(obstacle) => return Ending::NotStarted(obstacle),
        };
        let (stdin, reading) = (child.stdin.take(), read(child.stdout.take(), child.stderr.take()));
        // A program may exit without reading its input; its ending says whether that matters.
        let feeding = async { stdin?.write_all(&input?).await.ok() };
        let mut streams = std::pin::pin!(async { tokio::join!(feeding, reading) });
        let mut running = std::pin::pin!(async {
            let Ok(ending) = timeout(deadline, child.wait()).await else {
                child.end(Duration::ZERO).await;
                return Ending::TimedOut;
            };
            ending
        });
        tokio::select! {
            _ = &mut streams => running.await,
            ending = &mut running => {
                let _ = timeout(DRAINING, streams).await;
                ending
            }
        }
    }
}

async fn drain(stream: Option<impl AsyncRead + Unpin>, mut sink: impl FnMut(&[u8])) {
    let Some(mut stream) = stream else { return };
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = stream.read(&mut buffer).await {
        sink(&buffer[..length]);
    }
}
