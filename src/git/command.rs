//! Builds every git command: in English, without prompts or hooks, and with a deadline.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStderr;

use crate::error::{Error, ErrorKind, Result};
use crate::process::{Access, Child, Command, Ending, Excerpt, Output, Role, Sandbox};

/// Long enough to download or check out the largest repositories. A silent connection ends much sooner.
pub const DEADLINE: Duration = Duration::from_secs(60 * 60);

/// The first with `GIT_CONFIG_GLOBAL` and geometric repacking.
const OLDEST_VERSION: (u32, u32) = (2, 32);

/// The inherited `GIT_*` variables that describe the machine. The others would point git at some other
/// repository, or make it print its traffic.
const MACHINE_VARIABLES: &[&str] =
    &["GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_HTTP_", "GIT_PROXY_", "GIT_SSH", "GIT_SSL_", "GIT_TEXTDOMAINDIR"];

pub struct Git {
    command: Command,
    /// As git passes `-c` on to the commands that it starts.
    settings: String,
}

impl Git {
    /// An unconfined command. Never point one at a repository that an agent can write.
    pub fn trusted(args: &[&str]) -> Self {
        let foreign = |name: &str| name.starts_with("GIT_") && !MACHINE_VARIABLES.iter().any(|it| name.starts_with(it));
        let command = std::env::vars_os()
            .map(|(name, _)| name)
            .filter(|name| foreign(&name.to_string_lossy()))
            .fold(Command::new("git").args(args), |command, name| command.env_remove(name));
        Self { command, settings: String::new() }.unattended()
    }

    /// A command in the sandbox, where the repository's settings may run whatever they like.
    pub fn confined(sandbox: &Sandbox, args: &[&str], dir: &Path, access: &Access) -> Result<Self> {
        let line: Vec<String> = ["git"].iter().chain(args).map(ToString::to_string).collect();
        Ok(Self { command: sandbox.command(Role::Check, &line, dir, access)?, settings: String::new() }.unattended())
    }

    fn unattended(self) -> Self {
        self.deadline(DEADLINE)
            .env("LC_ALL", "C")
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_ASKPASS", "")
            .env("GIT_EDITOR", "true")
            .env("GCM_INTERACTIVE", "never")
            .env("GIT_NO_REPLACE_OBJECTS", "1")
            .env("GIT_OPTIONAL_LOCKS", "0")
            .set("core.hooksPath", "/dev/null")
            .set("core.fsmonitor", "")
            .set("commit.gpgSign", "false")
            .set("gc.auto", "0")
            .set("maintenance.auto", "false")
            .set("submodule.recurse", "false")
    }

    fn with(mut self, change: impl FnOnce(Command) -> Command) -> Self {
        self.command = change(self.command);
        self
    }

    /// Overrides a setting. Unlike `-c` this takes any key, and unlike `GIT_CONFIG_COUNT` it reaches nested
    /// submodules with every git.
    pub fn set(mut self, key: &str, value: &str) -> Self {
        let [key, value] = [key, value].map(|text| text.replace('\'', r"'\''"));
        self.settings += &format!("'{key}'='{value}' ");
        let settings = self.settings.trim_end().to_owned();
        self.env("GIT_CONFIG_PARAMETERS", settings)
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.with(|command| command.arg(arg))
    }

    pub fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.with(|command| command.env(name, value))
    }

    pub fn dir(self, dir: &Path) -> Self {
        self.with(|command| command.dir(dir))
    }

    pub fn input(self, text: String) -> Self {
        self.with(|command| command.input(text.into_bytes()))
    }

    pub fn deadline(self, deadline: Duration) -> Self {
        self.with(|command| command.deadline(deadline))
    }

    pub fn spawn(self) -> Result<Child> {
        self.command.spawn()
    }

    pub async fn output(self) -> Output {
        self.command.output().await
    }

    /// What the command printed. A failure is of this `kind`, unless it is plainly the machine's.
    pub async fn run(self, kind: ErrorKind) -> Result<String> {
        let output = self.output().await;
        if !output.success() {
            return Err(failure(&output.ending, &output.stderr, kind));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Gives this command `input`, and streams what it prints into `sink` without holding it in memory.
    pub async fn pipe(self, input: &str, sink: Self, kind: ErrorKind) -> Result<()> {
        let (mut source, mut sink) = (self.spawn()?, sink.spawn()?);
        let pipes = (source.stdin.take(), source.stdout.take(), sink.stdin.take());
        let carry = async move {
            let (Some(mut request), Some(mut from), Some(mut to)) = pipes else { return };
            // A broken pipe means that one end failed, and that end tells why.
            let _ = request.write_all(input.as_bytes()).await;
            drop(request);
            let _ = tokio::io::copy(&mut from, &mut to).await;
        };
        let both = async { tokio::join!(carry, finish(&mut source, kind), finish(&mut sink, kind)) };
        match tokio::time::timeout(DEADLINE, both).await {
            Ok(((), Err(sent), Err(received))) if received.kind != kind => Err(received.cause(sent)),
            Ok(((), Err(sent), Err(received))) => Err(sent.cause(received)),
            Ok(((), sent, received)) => sent.and(received),
            Err(_) => Err(failure(&Ending::TimedOut, "", kind)),
        }
    }
}

/// Drains a command's stderr and waits for its end.
pub async fn finish(child: &mut Child, kind: ErrorKind) -> Result<()> {
    let stderr = drain(child.stderr.take()).await;
    match child.wait().await {
        Ending::Exited(0) => Ok(()),
        ending => Err(failure(&ending, &stderr, kind)),
    }
}

async fn drain(stream: Option<ChildStderr>) -> String {
    let (mut excerpt, mut buffer) = (Excerpt::new(4096), [0; 1024]);
    if let Some(mut stream) = stream {
        while let Ok(read @ 1..) = stream.read(&mut buffer).await {
            excerpt.push(&buffer[..read]);
        }
    }
    excerpt.text().to_string()
}

pub fn failure(ending: &Ending, stderr: &str, kind: ErrorKind) -> Error {
    let said = telling_lines(stderr);
    let full = ["No space left on device", "Disk quota exceeded", "Out of diskspace"];
    match ending {
        Ending::NotStarted(why) => Error::setup("could not start `git`").cause(why).hint("install git, on the PATH"),
        _ if full.iter().any(|sign| said.contains(sign)) => Error::outside(said),
        Ending::Exited(_) if !said.is_empty() => Error::new(kind, said),
        _ => Error::new(kind, format!("git: {ending}")),
    }
}

/// git's complaint without its advice, which is about commands that the operator did not type.
fn telling_lines(stderr: &str) -> String {
    let lines = stderr.lines().map(str::trim).filter(|line| !["", "remote:"].contains(line));
    lines.filter(|line| !line.starts_with("hint:")).collect::<Vec<_>>().join("\n")
}

/// The version of the `git` program, such as `2.47.3`. One that is too old is an error.
pub async fn version() -> Result<String> {
    let printed = Git::trusted(&["version"]).run(ErrorKind::Setup).await?;
    let version = printed.trim().trim_start_matches("git version ");
    let mut numbers = version.split('.').map(|part| part.parse().unwrap_or(0));
    if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) < OLDEST_VERSION {
        let (major, minor) = OLDEST_VERSION;
        return Err(
            Error::setup(format!("git {version} is too old")).hint(format!("install git {major}.{minor} or later"))
        );
    }
    Ok(version.to_owned())
}
