//! Everything that touches a repository.
//!
//! There are two sides. The *clone* ([`Mirror`]) is bib's: only it meets the network and the token, and agents
//! can only read it. A [`Worktree`] is the agent's, with a small repository of its own
//! that borrows those objects. Every git command there runs confined, and commits cross to the clone only as a
//! stream of objects that is verified on arrival.
//!
//! git2 reads refs, history and diffs. The `git` program does the network and working trees.

mod added;
mod checkout;
mod command;
mod convert;
mod files;
mod history;
mod lfs;
mod mirror;
mod refusal;
mod remote;
mod settings;
mod store;
mod submodules;
mod untracked;
mod worktree;
mod worktrees;

pub use checkout::Checkout;
pub use command::version;
pub use convert::convert_go_clone;
pub use files::{Fenced, finish_deleting, remove as remove_tree};
pub use history::{Change, ChangeKind, History, NewCommit, PathEdit};
pub use mirror::{Mirror, Pushed, Tips};
pub use refusal::token_was_refused;
pub use remote::ssh_hostname;
pub use settings::Author;
pub use worktree::{CaughtUp, Inspection, TreeState, Worktree};

use crate::error::{Error, Result};

/// Runs file or git2 work whose size grows with the repository's.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::outside("a background task ended early").cause(error)
    }
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        match error.class() {
            git2::ErrorClass::Os | git2::ErrorClass::Filesystem => Self::outside(error.message()),
            _ => Self::issue(error.message()),
        }
    }
}
