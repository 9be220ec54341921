//! What bib keeps on disk: JSON files, private to the user, each replaced as a whole.
//!
//! Each job has a file of its own, so a save costs the same with ten jobs or ten thousand. Only the
//! process that holds the [`Lock`] writes; anybody may read.

mod file;
mod go;
mod inbox;
mod last_seen;
mod lock;
mod store;

pub use go::GoState;
pub use inbox::{Answer, Inbox, Letter};
pub use last_seen::LastSeen;
pub use lock::Lock;
pub use store::{FORMAT, Identity, Store};
