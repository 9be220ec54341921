//! One issue's work: claim, worktree, agent, checks, publish.
//!
//! A fix, a plan, an answer and a follow-up all take the same `pipeline`, each with its own `brief`. The job is
//! saved before every write to GitHub and after every step, so that it resumes where it stopped. How an
//! attempt ended is turned into consequences in one place, `conclusion`.

mod active_job;
mod body;
mod brief;
mod budget;
mod conclusion;
mod context;
mod conversation;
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

pub use active_job::ActiveJob;
pub use budget::{Limit, Spending};
pub use conclusion::{Ending, Terms, charge};
pub use context::{Agents, Context};
pub use tidy::{Tidy, remove_if_finished};
pub use worker::{Order, Report, WorkerHandle, work};
