//! The gate on real repositories, with real commands in the sandbox.

mod comparing;
mod planning;
mod project;
mod proving;
mod runners;
mod screening;
mod sharing;
