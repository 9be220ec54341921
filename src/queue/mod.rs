//! What to work on next.
//!
//! `backlog` remembers the open issues cheaply, and `Queue` reads in full only those that it cannot rule out.
//! Each reading goes through `reconcile` and then `triage`. Both are pure, and serve the daemon and
//! `bib queue` alike.

mod admission;
mod backlog;
mod changes;
mod feedback;
mod listing;
mod reader;
mod reconcile;
mod rules;
mod skip_reason;
#[cfg(test)]
mod tests;
mod triage;
mod walk;
mod watch;

pub use admission::{is_stopped, objection};
pub use backlog::Rank;
pub use feedback::{PullView, dismiss_stop};
pub use listing::{Listed, Listing};
pub use reader::{IssueSnapshot, Reader};
pub use reconcile::{note_own_pull, stand_down};
pub use rules::Rules;
pub use skip_reason::SkipReason;
pub use triage::Verdict;
pub use walk::{Capacity, Queue};
