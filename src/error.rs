//! The one error type. Every failure has an [`ErrorKind`], which decides what it costs and who must act.

use std::fmt;

use jiff::Timestamp;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a failure is caused by. `job::conclusion` turns this into consequences.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The agent's result was no good. Costs an attempt.
    Work,
    /// GitHub, the network or the disk. Costs nothing and is waited out.
    Outside,
    /// The agent's model service is failing, or its quota is spent until the given time. Costs nothing.
    ModelService { resets_at: Option<Timestamp> },
    /// A login, program, model or right is missing. Stops bib, with the remedy.
    Setup,
    /// Configured set-up fails on the base branch. Costs nothing, and pauses bib until that branch moves.
    BaseBranch,
    /// A lasting refusal that concerns one issue. Blocks that job and holds up no other.
    Issue,
}

/// What failed, why, and what to do next.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// Outermost first.
    pub causes: Vec<String>,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), causes: Vec::new(), hint: None }
    }

    pub fn work(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Work, message)
    }

    pub fn outside(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Outside, message)
    }

    pub fn setup(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Setup, message)
    }

    pub fn issue(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Issue, message)
    }

    pub fn cause(mut self, cause: impl fmt::Display) -> Self {
        self.causes.push(cause.to_string());
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }

    /// Puts `message` in front; the earlier message becomes the first cause.
    pub fn context(mut self, message: impl Into<String>) -> Self {
        self.causes.insert(0, std::mem::replace(&mut self.message, message.into()));
        self
    }
}

/// The message and its causes, without the hint.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.causes.iter().try_for_each(|cause| write!(f, ": {cause}"))
    }
}

/// File calls go through `fs_err`, so the message already names the path.
impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
        match error.kind() {
            PermissionDenied | ReadOnlyFilesystem => {
                Self::setup(error.to_string()).hint("let this user write there, or move bib's workspace")
            }
            _ => Self::outside(error.to_string()),
        }
    }
}

pub trait Context<T> {
    /// Says what was being done when a step failed, keeping the failure's kind.
    fn context<M: Into<String>>(self, message: impl FnOnce() -> M) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<M: Into<String>>(self, message: impl FnOnce() -> M) -> Result<T> {
        self.map_err(|error| error.into().context(message()))
    }
}
