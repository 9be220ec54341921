//! The process that bib starts as its agent.
//!
//! Inside bib's sandbox it can read neither a test's files nor its variables, but it has the network. So it decides
//! nothing: it passes what it hears to a loopback address, and carries out the orders that come back.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::{env, process, thread};

use serde::{Deserialize, Serialize};

/// Comes before the address on the command line.
pub const FLAG: &str = "--puppet-of";

/// From the test to the process.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// One line for stdout.
    Line(String),
    /// Answered by [`Report::Written`].
    Write {
        stream: Stream,
        bytes: Vec<u8>,
        times: usize,
    },
    /// Answered by [`Report::Ran`].
    Shell {
        command: String,
        dir: PathBuf,
    },
    Exit(i32),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// From the process to the test.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Started(Process),
    Heard(String),
    InputClosed,
    Written,
    Ran(Ran),
}

/// How the agent was started.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Process {
    /// As the process sees it, which in a sandbox may not be how others do.
    pub pid: u32,
    /// Those after the address.
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
}

/// How a shell step ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ran {
    /// None after a signal, or when the shell could not start.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }
}

/// Both sides speak one JSON value a line.
pub fn send(mut socket: &TcpStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    socket.write_all(&line)
}

#[derive(Clone)]
struct Reporter(Arc<Mutex<TcpStream>>);

impl Reporter {
    fn report(&self, report: Report) {
        // A closed socket also ends the loop in `obey`, and so the process.
        let _ = send(&self.0.lock().unwrap(), &report);
    }
}

/// Obeys the address on the command line until it hangs up.
pub fn obey() -> io::Result<()> {
    let mut arguments = env::args().skip_while(|argument| argument != FLAG).skip(1);
    let address = arguments.next().ok_or_else(|| io::Error::other(format!("expected {FLAG} ADDRESS")))?;
    let socket = TcpStream::connect(address)?;
    socket.set_nodelay(true)?;
    let reporter = Reporter(Arc::new(Mutex::new(socket.try_clone()?)));
    let environment =
        env::vars_os().map(|(name, value)| (name.display().to_string(), value.display().to_string())).collect();
    reporter.report(Report::Started(Process { pid: process::id(), arguments: arguments.collect(), environment }));

    let ears = reporter.clone();
    thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).for_each(|line| ears.report(Report::Heard(line)));
        ears.report(Report::InputClosed);
    });

    for line in BufReader::new(socket).lines() {
        // A failed write means that bib has gone. Whether the agent goes too is for the test to say.
        match serde_json::from_str(&line?)? {
            Order::Line(line) => drop(writeln!(io::stdout(), "{line}")),
            Order::Write { stream, bytes, times } => {
                let _ = repeat(stream, &bytes, times);
                reporter.report(Report::Written);
            }
            Order::Shell { command, dir } => {
                let reporter = reporter.clone();
                thread::spawn(move || reporter.report(Report::Ran(shell(&command, &dir))));
            }
            Order::Exit(code) => process::exit(code),
        }
    }
    Ok(())
}

fn repeat(stream: Stream, bytes: &[u8], times: usize) -> io::Result<()> {
    let mut out: Box<dyn Write> = match stream {
        Stream::Stdout => Box::new(io::stdout().lock()),
        Stream::Stderr => Box::new(io::stderr().lock()),
    };
    (0..times).try_for_each(|_| out.write_all(bytes))?;
    out.flush()
}

fn shell(command: &str, dir: &Path) -> Ran {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    match Command::new("/bin/sh").args(["-c", command]).current_dir(dir).stdin(Stdio::null()).output() {
        Ok(output) => Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) },
        Err(error) => Ran { code: None, stdout: String::new(), stderr: error.to_string() },
    }
}
