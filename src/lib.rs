//! bib walks a repository's GitHub issues, gives a coding agent an attempt at each, checks the result and
//! opens draft pull requests. `docs/architecture.md` explains how the modules fit together.

pub mod agent;
pub mod claim;
pub mod cli;
pub mod config;
pub mod credentials;
pub mod daemon;
pub mod error;
pub mod event;
pub mod gate;
pub mod git;
pub mod github;
pub mod job;
pub mod marker;
pub mod model;
pub mod process;
pub mod queue;
pub mod state;
pub mod text;
pub mod trust;
pub mod ui;
