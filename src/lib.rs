//! bib walks a repository's GitHub issues, gives a coding agent an attempt at each, checks the result and
//! opens draft pull requests. `docs/architecture.md` explains how the modules fit together.

pub mod agent;
mod claim;
pub mod cli;
pub mod config;
mod credentials;
mod daemon;
pub mod error;
pub mod event;
pub mod gate;
pub mod git;
mod github;
pub mod job;
mod marker;
pub mod model;
pub mod process;
mod queue;
pub mod state;
pub mod text;
mod trust;
mod ui;
