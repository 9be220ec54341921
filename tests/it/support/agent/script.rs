//! What the agent does in one turn, step by step.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use super::puppet::Stream;

const KILOBYTE: usize = 1024;

/// Unless a step ends it otherwise, the turn ends with `end_turn` after the last step.
#[derive(Clone, Default)]
pub struct Script {
    pub(super) steps: Vec<Step>,
    pub(super) stop_reason: Option<String>,
    pub(super) usage: Option<Value>,
}

#[derive(Clone)]
pub(super) enum Step {
    Shell { title: String, command: String },
    Update { update: Value, times: usize },
    Write { stream: Stream, bytes: Vec<u8>, times: usize },
    Request { method: String, params: Value },
    Sleep(Duration),
    Wait(Latch),
    Call(Arc<dyn Fn() + Send + Sync>),
    Fail(Value),
    Exit(i32),
}

/// Holds a turn at [`Script::wait_for`] until the test releases it.
#[derive(Clone, Default)]
pub struct Latch {
    pub(super) reached: Arc<AtomicBool>,
    pub(super) released: Arc<AtomicBool>,
}

impl Latch {
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether a turn has come this far.
    pub fn reached(&self) -> bool {
        self.reached.load(Ordering::SeqCst)
    }

    pub fn release(&self) {
        self.released.store(true, Ordering::SeqCst);
    }
}

/// One word for `sh`.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

impl Script {
    pub fn new() -> Self {
        Self::default()
    }

    /// A whole good turn: commits one file and says that the issue is solved.
    pub fn fix(path: &str, content: &str) -> Self {
        let title = format!("Change {path}");
        Self::new().write(path, content).commit(&title).solved(&title)
    }

    fn step(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    /// Goes on with the steps and the ending of `next`.
    pub fn then(mut self, next: Script) -> Self {
        self.steps.extend(next.steps);
        Self { steps: self.steps, stop_reason: next.stop_reason.or(self.stop_reason), usage: next.usage.or(self.usage) }
    }

    /// Runs `sh -c` in the session's directory, as a tool call. The turn goes on if it fails: see [`super::Turn::ran`].
    /// Cancelling the turn leaves the command running.
    pub fn shell(self, command: impl Into<String>) -> Self {
        let command = command.into();
        self.step(Step::Shell { title: command.clone(), command })
    }

    pub fn write(self, path: &str, content: &str) -> Self {
        let folder = path.rsplit_once('/').map(|(folder, _)| format!("mkdir -p {} && ", quoted(folder)));
        let command = format!("{}printf %s {} > {}", folder.unwrap_or_default(), quoted(content), quoted(path));
        self.step(Step::Shell { title: format!("Write {path}"), command })
    }

    /// Commits everything in the worktree.
    pub fn commit(self, message: &str) -> Self {
        self.shell(format!("git add -A && git commit -q -m {}", quoted(message)))
    }

    /// One chunk of message text, with no newline added.
    pub fn say(self, text: &str) -> Self {
        self.update(message_chunk(text))
    }

    /// Says `ISSUE_RESULT` and this JSON, on a line of their own.
    pub fn receipt(self, receipt: Value) -> Self {
        self.say(&format!("\nISSUE_RESULT {receipt}\n"))
    }

    pub fn solved(self, title: &str) -> Self {
        self.receipt(
            json!({"status": "solved", "title": title, "detail": "A scripted change.", "tests": ["make test"]}),
        )
    }

    pub fn blocked(self, detail: &str) -> Self {
        self.receipt(json!({"status": "blocked", "detail": detail}))
    }

    /// Asks a question. The first option is the default.
    pub fn question(self, detail: &str, options: &[&str]) -> Self {
        self.receipt(json!({"status": "question", "detail": detail, "options": options, "default": options.first()}))
    }

    /// Sends any `session/update`.
    pub fn update(self, update: Value) -> Self {
        self.step(Step::Update { update, times: 1 })
    }

    /// Reports the session's cost so far.
    pub fn cost(self, usd: f64) -> Self {
        let cost = json!({"amount": usd, "currency": "USD"});
        self.update(json!({"sessionUpdate": "usage_update", "used": 1_000, "size": 200_000, "cost": cost}))
    }

    /// Says this much, in chunks of a kilobyte.
    pub fn flood(self, bytes: usize) -> Self {
        let line = "x".repeat(KILOBYTE - 1) + "\n";
        self.step(Step::Update { update: message_chunk(&line), times: bytes.div_ceil(KILOBYTE) })
    }

    /// Writes to stdout, outside the protocol.
    pub fn raw(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.repeat(Stream::Stdout, bytes, 1)
    }

    pub fn stderr(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.repeat(Stream::Stderr, bytes, 1)
    }

    pub fn repeat(self, stream: Stream, bytes: impl Into<Vec<u8>>, times: usize) -> Self {
        self.step(Step::Write { stream, bytes: bytes.into(), times })
    }

    /// Sends any request to the client and waits for the answer: see [`super::Turn::answers`]. The session's id is
    /// added to `params`, and so is the newest terminal's id for `terminal/*`.
    pub fn request(self, method: &str, params: Value) -> Self {
        self.step(Step::Request { method: method.into(), params })
    }

    pub fn sleep(self, time: Duration) -> Self {
        self.step(Step::Sleep(time))
    }

    pub fn wait_for(self, latch: &Latch) -> Self {
        self.step(Step::Wait(latch.clone()))
    }

    /// Stays silent until the turn is cancelled or the agent is ended.
    pub fn hang(self) -> Self {
        self.wait_for(&Latch::new())
    }

    /// Runs `action` in the test's process, as to change GitHub in the middle of a turn.
    pub fn meanwhile(self, action: impl Fn() + Send + Sync + 'static) -> Self {
        self.step(Step::Call(Arc::new(action)))
    }

    /// Ends the turn with a JSON-RPC error.
    pub fn error(self, code: i32, message: &str, data: Value) -> Self {
        self.step(Step::Fail(json!({"code": code, "message": message, "data": data})))
    }

    pub fn exit(self, code: i32) -> Self {
        self.step(Step::Exit(code))
    }

    pub fn stop_reason(self, reason: &str) -> Self {
        Self { stop_reason: Some(reason.into()), ..self }
    }

    /// The tokens that the reply to the prompt reports.
    pub fn usage(self, input: u64, output: u64) -> Self {
        Self {
            usage: Some(json!({"inputTokens": input, "outputTokens": output, "totalTokens": input + output})),
            ..self
        }
    }
}

pub(super) fn message_chunk(text: &str) -> Value {
    json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}})
}
