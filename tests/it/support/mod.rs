//! Stand-ins for everything outside bib. The tests and the examples share them, and each uses only a part.
//!
//! [`World`] is the place to start. All of it blocks, so scenarios are plain `#[test]` functions.
#![allow(dead_code, unused_imports)]

pub mod agent;
mod bib;
pub mod github;
mod process;
mod world;

pub use agent::{Latch, Script};
pub use bib::Bib;
pub use github::{Call, Fault};
pub use process::{Finished, Killer, Running, Signal, until};
pub use world::{PLAIN_PROJECT, World};

/// Prints to stderr, which the test harness shows only for a test that fails.
#[allow(clippy::print_stderr)]
pub fn show(text: &str) {
    eprintln!("{text}");
}
