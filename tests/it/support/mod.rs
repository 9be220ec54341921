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
use issue_bot::config::SandboxChoice;
pub use process::{Finished, Killer, Running, Signal, until};
pub use world::{PLAIN_PROJECT, World};

/// Prints to stderr, which the test harness shows only for a test that fails.
#[allow(clippy::print_stderr)]
pub fn show(text: &str) {
    eprintln!("{text}");
}

/// Whether this machine has a program, or `network` for the package registries, which only CI is sure to reach.
/// A test that lacks one says so and ends, except in CI, where it fails.
pub fn can_run(need: &str) -> bool {
    let is_ci = std::env::var_os("CI").is_some();
    is_available(need, if need == "network" { is_ci } else { which::which(need).is_ok() })
}

/// As [`can_run`], for something that the test has looked for itself.
pub fn is_available(what: &str, is_there: bool) -> bool {
    if !is_there {
        assert!(std::env::var_os("CI").is_none(), "this test needs {what}");
        // Unlike `eprintln`, this is not hidden when the test passes.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        std::io::Write::write_all(&mut std::io::stderr(), format!("{test} is skipped: it needs {what}\n").as_bytes())
            .unwrap();
    }
    is_there
}

/// Whether this operating system can have the sandbox at all.
pub fn is_for_this_system(sandbox: SandboxChoice) -> bool {
    match sandbox {
        SandboxChoice::Bubblewrap | SandboxChoice::Landlock => cfg!(target_os = "linux"),
        SandboxChoice::Seatbelt => cfg!(target_os = "macos"),
        SandboxChoice::Auto | SandboxChoice::Off => true,
    }
}
