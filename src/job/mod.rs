//! One issue's work: claim, worktree, agent, checks, publish.
//!
//! A fix, a plan, an answer and a follow-up all take the same `pipeline`, each with its own `brief`. The job is
//! saved before every write to GitHub and after every step, so that it resumes where it stopped. How an
//! attempt ended is turned into consequences in one place, `conclusion`.

mod body;
mod brief;
mod budget;
mod conclusion;
mod context;
mod conversation;
mod desk;
mod judge;
mod labels;
mod lease;
mod notes;
mod outbox;
mod pipeline;
mod policy;
mod publish;
mod setup;
mod tidy;
mod worker;

pub use budget::{Limit, Spending};
pub use conclusion::{Ending, Terms, charge};
pub use context::{Agents, Context};
pub use desk::Desk;
pub use tidy::{Tidy, remove_if_finished};
pub use worker::{Order, Reins, Report, work};
