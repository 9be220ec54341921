//! The agent's side of ACP, for one process.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader};
use std::net::{Shutdown, TcpStream};
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::profile::Chosen;
use super::puppet::{self, Order, Process, Report, Stream};
use super::script::{Step, message_chunk};
use super::{Login, Profile, Resume, Script, Shared, Turn};

/// How often a waiting step looks at its latch or the clock.
const GLANCE: Duration = Duration::from_millis(5);

/// Why a request gets no ordinary answer.
enum Interruption {
    Error(Value),
    Cancelled,
    /// The process has ended, or is to.
    Gone,
}

type Outcome<T> = Result<T, Interruption>;

fn refusal<T>(code: i32, message: &str) -> Outcome<T> {
    Err(Interruption::Error(json!({"code": code, "message": message})))
}

struct Connection {
    socket: TcpStream,
    reports: Receiver<Report>,
    state: Shared,
    profile: Profile,
    process: Process,
    /// From the client, not yet answered.
    requests: VecDeque<Value>,
    authenticated: bool,
    session: String,
    resumed: bool,
    cwd: PathBuf,
    chosen: Chosen,
    /// The index of the turn under way.
    turn: Option<usize>,
    terminal: Value,
    last_id: u64,
}

pub(super) fn serve(socket: TcpStream, state: Shared) {
    socket.set_nodelay(true).unwrap();
    let mut incoming = BufReader::new(socket.try_clone().unwrap())
        .lines()
        .map_while(|line| serde_json::from_str::<Report>(&line.ok()?).ok());
    let Some(Report::Started(process)) = incoming.next() else { return };
    let profile = {
        let mut state = state.lock();
        state.processes.push(process.clone());
        state.running += 1;
        state.profile.clone()
    };
    let (sender, reports) = mpsc::channel();
    let census = state.clone();
    thread::spawn(move || {
        incoming.for_each(|report| drop(sender.send(report)));
        census.lock().running -= 1;
    });
    let mut connection = Connection {
        socket,
        reports,
        state,
        profile,
        process,
        requests: VecDeque::new(),
        authenticated: false,
        session: String::new(),
        resumed: false,
        cwd: PathBuf::from("."),
        chosen: Chosen::default(),
        turn: None,
        terminal: Value::Null,
        last_id: 0,
    };
    while connection.answer_next().is_ok() {}
}

impl Drop for Connection {
    fn drop(&mut self) {
        // The process exits when it has carried out the orders so far.
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}

impl Connection {
    fn answer_next(&mut self) -> Outcome<()> {
        let Some(request) = self.requests.pop_front() else { return self.listen().map(drop) };
        let outcome = self.answer(request["method"].as_str().unwrap_or_default(), &request["params"]);
        self.record(|turn| turn.ended = true);
        self.turn = None;
        let (key, value) = match outcome {
            Ok(result) => ("result", result),
            Err(Interruption::Error(error)) => ("error", error),
            Err(Interruption::Cancelled) => ("result", json!({"stopReason": "cancelled"})),
            Err(Interruption::Gone) => return Err(Interruption::Gone),
        };
        self.send(json!({"jsonrpc": "2.0", "id": request["id"], key: value}))
    }

    fn answer(&mut self, method: &str, params: &Value) -> Outcome<Value> {
        if let Some(script) = self.profile.before.get(method).cloned() {
            self.play(&script)?;
        }
        if let Some(result) = self.profile.results.get(method) {
            return Ok(result.clone());
        }
        match (method, self.profile.resume) {
            ("initialize", _) => Ok(self.profile.introduction()),
            ("authenticate", _) => match self.profile.login {
                Login::Needs(id) if params["methodId"] == id => {
                    self.authenticated = true;
                    Ok(json!({}))
                }
                _ => refusal(-32602, "Unknown authentication method"),
            },
            ("session/new", _) | ("session/resume", Resume::Either) => self.open_session(params),
            ("session/load", Resume::Load | Resume::Either) => {
                let result = self.open_session(params)?;
                let old = "Earlier words.\nISSUE_RESULT {\"status\":\"blocked\",\"detail\":\"A replayed receipt.\"}\n";
                self.send(self.notification(message_chunk(old)))?;
                Ok(result)
            }
            ("session/load" | "session/resume", Resume::Forgets) => refusal(-32002, "Session not found"),
            ("session/set_config_option", _) if !self.profile.legacy_options => {
                self.choose(params["configId"].as_str().unwrap_or_default(), &params["value"])?;
                Ok(self.profile.options(&self.chosen))
            }
            ("session/set_model", _) => self.choose("model", &params["modelId"]),
            ("session/set_mode", _) => self.choose("mode", &params["modeId"]),
            ("session/prompt", _) => self.take_turn(params),
            _ => refusal(-32601, "Method not found"),
        }
    }

    fn open_session(&mut self, params: &Value) -> Outcome<Value> {
        if matches!(self.profile.login, Login::Out | Login::Needs(_)) && !self.authenticated {
            return refusal(-32000, "Authentication required");
        }
        let sessions = &mut self.state.lock().sessions;
        self.session = match params["sessionId"].as_str() {
            Some(id) if sessions.contains(id) => id.into(),
            Some(_) => return refusal(-32002, "Session not found"),
            None => format!("session-{}", sessions.len() + 1),
        };
        self.resumed = !sessions.insert(self.session.clone());
        self.cwd = params["cwd"].as_str().unwrap_or_default().into();
        self.chosen = self.profile.defaults();
        let mut result = self.profile.options(&self.chosen);
        if !self.resumed {
            result["sessionId"] = json!(self.session);
        }
        Ok(result)
    }

    fn choose(&mut self, option: &str, value: &Value) -> Outcome<Value> {
        if self.profile.choose(&mut self.chosen, option, value) {
            Ok(json!({}))
        } else {
            refusal(-32602, "Invalid params")
        }
    }

    fn take_turn(&mut self, params: &Value) -> Outcome<Value> {
        if self.profile.login == Login::OutAtPrompt {
            return refusal(-32000, "Authentication required");
        }
        let blocks = params["prompt"].as_array().into_iter().flatten();
        let mut state = self.state.lock();
        let turn = Turn {
            index: state.turns.len(),
            at: Instant::now(),
            prompt: blocks.filter_map(|block| block["text"].as_str()).collect(),
            cwd: self.cwd.clone(),
            session: self.session.clone(),
            resumed: self.resumed,
            process: self.process.clone(),
            model: self.chosen.model.clone(),
            effort: self.chosen.effort.clone(),
            mode: self.chosen.mode.clone(),
            ran: Vec::new(),
            answers: Vec::new(),
            cancelled: false,
            ended: false,
        };
        self.turn = Some(turn.index);
        state.turns.push(turn.clone());
        let (queued, otherwise) = (state.queued.pop_front(), state.otherwise.clone());
        drop(state);

        let script = queued.unwrap_or_else(|| otherwise(&turn));
        self.play(&script)?;
        Ok(json!({"stopReason": script.stop_reason.as_deref().unwrap_or("end_turn"), "usage": script.usage}))
    }

    fn play(&mut self, script: &Script) -> Outcome<()> {
        script.steps.iter().cloned().try_for_each(|step| self.take_step(step))
    }

    fn take_step(&mut self, step: Step) -> Outcome<()> {
        match step {
            Step::Shell { title, command } => self.shell(&title, command),
            Step::Update { update, times } => {
                self.write(Stream::Stdout, format!("{}\n", self.notification(update)).into(), times)
            }
            Step::Write { stream, bytes, times } => self.write(stream, bytes, times),
            Step::Request { method, params } => self.request(&method, params),
            Step::Sleep(time) => {
                let start = Instant::now();
                self.wait(|_| (start.elapsed() >= time).then_some(()))
            }
            Step::Wait(latch) => {
                latch.reached.store(true, Ordering::SeqCst);
                self.wait(|_| latch.released.load(Ordering::SeqCst).then_some(()))
            }
            Step::Call(action) => {
                action();
                Ok(())
            }
            Step::Fail(error) => Err(Interruption::Error(error)),
            Step::Exit(code) => self.order(Order::Exit(code)).and(Err(Interruption::Gone)),
        }
    }

    fn write(&mut self, stream: Stream, bytes: Vec<u8>, times: usize) -> Outcome<()> {
        self.order(Order::Write { stream, bytes, times })?;
        self.wait(|report| matches!(report?, Report::Written).then_some(()))
    }

    fn shell(&mut self, title: &str, command: String) -> Outcome<()> {
        let id = self.next_id();
        self.send(self.notification(json!({
            "sessionUpdate": "tool_call", "toolCallId": id, "title": title, "kind": "execute", "status": "in_progress",
        })))?;
        self.order(Order::Shell { command, dir: self.cwd.clone() })?;
        let ran = self.wait(|report| if let Report::Ran(ran) = report? { Some(ran) } else { None })?;
        let status = if ran.succeeded() { "completed" } else { "failed" };
        let output = json!({"type": "text", "text": format!("{}{}", ran.stdout, ran.stderr)});
        self.record(|turn| turn.ran.push(ran));
        self.send(self.notification(json!({
            "sessionUpdate": "tool_call_update", "toolCallId": id, "status": status,
            "content": [{"type": "content", "content": output}],
        })))
    }

    fn request(&mut self, method: &str, mut params: Value) -> Outcome<()> {
        params["sessionId"] = json!(self.session);
        if method.starts_with("terminal/") && method != "terminal/create" && params["terminalId"].is_null() {
            params["terminalId"] = self.terminal.clone();
        }
        let id = self.next_id();
        self.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))?;
        let mut reply = self.wait(|report| match report? {
            Report::Heard(line) => serde_json::from_str::<Value>(&line).ok().filter(|reply| reply["id"] == id),
            _ => None,
        })?;
        if method == "terminal/create" {
            self.terminal = reply["result"]["terminalId"].clone();
        }
        let answer = if reply["error"].is_null() { Ok(reply["result"].take()) } else { Err(reply["error"].take()) };
        self.record(|turn| turn.answers.push(answer));
        Ok(())
    }

    /// Listens until `pick`, which is also called while nothing comes, returns something.
    fn wait<T>(&mut self, mut pick: impl FnMut(Option<Report>) -> Option<T>) -> Outcome<T> {
        loop {
            if let Some(found) = pick(self.listen()?) {
                return Ok(found);
            }
        }
    }

    /// Deals with what may come at any time, and returns any other report.
    fn listen(&mut self) -> Outcome<Option<Report>> {
        let report = match self.reports.recv_timeout(GLANCE) {
            Err(RecvTimeoutError::Timeout) if !self.state.lock().closed => return Ok(None),
            Ok(Report::InputClosed) if self.profile.stubborn => return Ok(None),
            Ok(Report::InputClosed) | Err(_) => return Err(Interruption::Gone),
            Ok(report) => report,
        };
        let Report::Heard(line) = &report else { return Ok(Some(report)) };
        let message: Value = serde_json::from_str(line).expect("the client writes only JSON");
        if message["method"].is_null() {
            return Ok(Some(report));
        }
        self.state.lock().heard.push(message.clone());
        if message["method"] == "session/cancel" && self.turn.is_some() {
            self.record(|turn| turn.cancelled = true);
            if !self.profile.stubborn {
                return Err(Interruption::Cancelled);
            }
        } else if !message["id"].is_null() {
            self.requests.push_back(message);
        }
        Ok(None)
    }

    fn record(&self, change: impl FnOnce(&mut Turn)) {
        if let Some(index) = self.turn {
            change(&mut self.state.lock().turns[index]);
        }
    }

    fn next_id(&mut self) -> String {
        self.last_id += 1;
        format!("call-{}", self.last_id)
    }

    fn notification(&self, update: Value) -> Value {
        json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": self.session, "update": update}})
    }

    fn send(&self, message: Value) -> Outcome<()> {
        self.order(Order::Line(message.to_string()))
    }

    fn order(&self, order: Order) -> Outcome<()> {
        puppet::send(&self.socket, &order).map_err(|_| Interruption::Gone)
    }
}
