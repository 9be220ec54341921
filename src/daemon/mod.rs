//! The loop: poll, reconcile, fill the slots, take the operator's directives, shut down.
//!
//! The daemon alone decides what runs. Workers own their jobs while they run, and report back.

mod brakes;
mod connection;
mod directive;
mod dispatch;
mod notify;
mod place;
mod run;
mod startup;

pub use connection::Connection;
pub use dispatch::MIN_FREE_BYTES;
pub use notify::Notifier;
pub use place::Place;
pub use run::{Daemon, Done, Extent};
pub use startup::Purpose;
