//! A coding agent that speaks ACP and does what the test says.
//!
//! bib starts a real process, [`puppet`], and its commands really run. The protocol and the decisions stay in the
//! test's process, which therefore sees every prompt and result.
//!
//! ```ignore
//! let agent = Agent::start();
//! agent.will(Script::new().write("a.txt", "not committed").solved("Add a"));
//! agent.will(Script::new().commit("Add a").solved("Add a"));
//! // Run bib with `agent.command()`.
//! assert!(agent.turn(1).prompt.contains("a.txt"));
//! ```

mod connection;
mod profile;
mod puppet;
mod script;

use std::collections::{HashSet, VecDeque};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;
use std::{env, process, thread};

use serde_json::Value;

pub use profile::{Login, Profile, Resume};
pub use puppet::{Process, Ran, Stream};
pub use script::{Latch, Script, quoted};

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// Lets an example stand alone, with its own executable as the agent's. Its `main` calls this first.
pub fn double_as_agent() {
    if env::args().nth(1).as_deref() == Some(puppet::FLAG) {
        process::exit(puppet::obey().is_err().into());
    }
    PROGRAM.get_or_init(|| env::current_exe().unwrap());
}

fn program() -> &'static PathBuf {
    PROGRAM.get_or_init(|| {
        // Tests are in `target/PROFILE/deps`.
        let program = env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples/scripted-agent");
        assert!(
            program.exists(),
            "no scripted agent: run `cargo build --example scripted-agent`, or all of `cargo test`"
        );
        program
    })
}

/// One prompt, and what came of it so far.
#[derive(Debug, Clone)]
pub struct Turn {
    /// Counts all turns, from 0.
    pub index: usize,
    pub at: Instant,
    pub prompt: String,
    pub cwd: PathBuf,
    pub session: String,
    /// The session was begun by an earlier process.
    pub resumed: bool,
    pub process: Process,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub mode: Option<String>,
    /// One for each shell step, `write` and `commit` among them.
    pub ran: Vec<Ran>,
    /// One for each request to the client: its `result` or its `error`.
    pub answers: Vec<Result<Value, Value>>,
    pub cancelled: bool,
    pub ended: bool,
}

impl Turn {
    /// The issue that the worktree is named for, else the first that the prompt mentions.
    pub fn issue(&self) -> u64 {
        let leading_number = |text: &str| text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        let folder = self.cwd.file_name().and_then(|name| name.to_str()?.parse().ok());
        folder.or_else(|| self.prompt.split('#').skip(1).find_map(leading_number)).unwrap_or_default()
    }
}

type Playwright = Arc<dyn Fn(&Turn) -> Script + Send + Sync>;

struct State {
    profile: Profile,
    queued: VecDeque<Script>,
    otherwise: Playwright,
    sessions: HashSet<String>,
    processes: Vec<Process>,
    running: usize,
    heard: Vec<Value>,
    turns: Vec<Turn>,
    closed: bool,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<State>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Directs every process that is started with [`Agent::command`]. Dropping it ends them.
pub struct Agent {
    address: SocketAddr,
    state: Shared,
}

impl Agent {
    /// Until told otherwise, it solves each issue N by committing `fixes/N.txt`, differently in each turn.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let solve =
            |turn: &Turn| Script::fix(&format!("fixes/{}.txt", turn.issue()), &format!("turn {}\n", turn.index));
        let state = Shared(Arc::new(Mutex::new(State {
            profile: Profile::default(),
            queued: VecDeque::new(),
            otherwise: Arc::new(solve),
            sessions: HashSet::new(),
            processes: Vec::new(),
            running: 0,
            heard: Vec::new(),
            turns: Vec::new(),
            closed: false,
        })));
        let agent = Self { address: listener.local_addr().unwrap(), state: state.clone() };
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !state.lock().closed) {
                let state = state.clone();
                thread::spawn(move || connection::serve(socket, state));
            }
        });
        agent
    }

    /// The program and its arguments. More may follow.
    pub fn command(&self) -> Vec<String> {
        vec![program().display().to_string(), puppet::FLAG.into(), self.address.to_string()]
    }

    /// Changes what the agent offers, for processes that start from now on.
    pub fn profile(&self, change: impl FnOnce(&mut Profile)) {
        change(&mut self.state.lock().profile);
    }

    /// Queues a script for one turn.
    pub fn will(&self, script: Script) -> &Self {
        self.state.lock().queued.push_back(script);
        self
    }

    /// Writes the script of each turn for which none is queued.
    pub fn always(&self, script: impl Fn(&Turn) -> Script + Send + Sync + 'static) {
        self.state.lock().otherwise = Arc::new(script);
    }

    pub fn turns(&self) -> Vec<Turn> {
        self.state.lock().turns.clone()
    }

    pub fn turn_count(&self) -> usize {
        self.state.lock().turns.len()
    }

    #[track_caller]
    pub fn turn(&self, index: usize) -> Turn {
        let turn = self.state.lock().turns.get(index).cloned();
        turn.unwrap_or_else(|| panic!("no turn {index}: the agent was prompted {} times", self.turn_count()))
    }

    /// Every process that was started, prompted or not.
    pub fn processes(&self) -> Vec<Process> {
        self.state.lock().processes.clone()
    }

    /// How many of them are alive.
    pub fn running(&self) -> usize {
        self.state.lock().running
    }

    /// The methods of all requests and notifications from the client, in order.
    pub fn methods(&self) -> Vec<String> {
        self.state.lock().heard.iter().filter_map(|message| message["method"].as_str().map(String::from)).collect()
    }

    /// The parameters of each call of `method`.
    pub fn calls(&self, method: &str) -> Vec<Value> {
        let state = self.state.lock();
        state.heard.iter().filter(|message| message["method"] == method).map(|call| call["params"].clone()).collect()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.state.lock().closed = true;
        // Wakes the listener, so that it sees the flag.
        let _ = TcpStream::connect(self.address);
    }
}
