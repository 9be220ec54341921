//! The loop: poll, reconcile, fill the slots, take the operator's directives, shut down.
//!
//! The daemon alone decides what runs. Workers own their jobs while they run, and report back.

mod circuit_breaker;
mod connection;
mod directive;
mod dispatch;
mod notify;
mod repo_config;
mod run;
mod startup;

pub use connection::Connection;
pub use dispatch::MIN_FREE_BYTES;
pub use notify::Notifier;
pub use repo_config::RepoConfig;
pub use run::{Daemon, Done, RunMode};
pub use startup::Purpose;
