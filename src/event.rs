//! How work reports. The log, the dashboard and `notify` all read these events; nothing below them prints.
//!
//! Text in an event may come from GitHub or an agent, so a reader makes it safe before showing it.

use std::path::PathBuf;
use std::sync::Arc;

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Branch, CheckOutcome, IssueNumber, Job, RepoName, Usage};

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// bib holds its workspace.
    Started {
        repo: RepoName,
        branch: Branch,
        directory: PathBuf,
        state_directory: PathBuf,
        sandbox: String,
    },
    Info(String),
    Warning(String),
    /// The attempt has moved on.
    Phase(Phase),
    Agent(Activity),
    CheckStarted {
        name: String,
    },
    CheckFinished {
        name: String,
        outcome: CheckOutcome,
        seconds: f64,
    },
    /// What the running attempt's job has cost so far.
    Spent(Usage),
    /// A job was written to disk.
    Saved(Box<Job>),
    /// The worker has let go of the issue. `job` is absent after a lost election that leaves none behind.
    Finished {
        summary: String,
        job: Option<Box<Job>>,
    },
    PullOpened {
        url: String,
    },
    /// The job waits for an answer, an approval or help.
    NeedsPerson {
        reason: String,
    },
    /// The issues that are likely to be worked next.
    Queue(Vec<Queued>),
    /// Nothing is running and nothing is ready.
    Idle,
    /// What is left of GitHub's hourly quota.
    Quota {
        remaining: u32,
        limit: u32,
    },
    /// No new work starts, for now.
    Paused {
        reason: String,
        until: Option<Timestamp>,
    },
    Resumed,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Queued {
    pub issue: IssueNumber,
    pub title: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[display("claiming")]
    Claiming,
    #[display("setting up")]
    SettingUp,
    #[display("agent working")]
    Working,
    #[display("checking")]
    Checking,
    #[display("repairing")]
    Repairing,
    #[display("reviewing")]
    Reviewing,
    #[display("publishing")]
    Publishing,
}

/// Something that happened in an agent's session. A transcript is a list of these.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Activity {
    /// What bib asked.
    Prompt {
        text: String,
    },
    /// One whole line of the agent's words.
    Said {
        text: String,
    },
    /// One whole line of its reasoning.
    Thought {
        text: String,
    },
    ToolCall {
        title: String,
    },
    ToolResult {
        title: String,
        failed: bool,
        output: String,
    },
    Plan {
        entries: Vec<PlanEntry>,
    },
    /// A warning from the agent's program, or a line of its stderr.
    Notice {
        text: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlanEntry {
    pub text: String,
    pub done: bool,
}

type Reader = dyn Fn(Option<IssueNumber>, &Event) + Send + Sync;

/// Hands events to their readers at once, on the caller's thread. There is no queue, so a talkative agent
/// is slowed down instead of filling memory.
#[derive(Clone, Default)]
pub struct Events {
    readers: Vec<Arc<Reader>>,
    issue: Option<IssueNumber>,
}

impl Events {
    pub fn with_reader(mut self, reader: impl Fn(Option<IssueNumber>, &Event) + Send + Sync + 'static) -> Self {
        self.readers.push(Arc::new(reader));
        self
    }

    /// The same readers, with every event attributed to `issue`.
    pub fn about(&self, issue: IssueNumber) -> Self {
        Self { readers: self.readers.clone(), issue: Some(issue) }
    }

    pub fn emit(&self, event: Event) {
        for reader in &self.readers {
            reader(self.issue, &event);
        }
    }

    pub fn info(&self, message: impl Into<String>) {
        self.emit(Event::Info(message.into()));
    }

    pub fn warn(&self, message: impl Into<String>) {
        self.emit(Event::Warning(message.into()));
    }
}
