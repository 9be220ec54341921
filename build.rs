//! Gives the crate `BIB_BUILD`: the release and, where it can be told, the commit.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-env-changed=BIB_COMMIT");
    let given = env::var("BIB_COMMIT").ok().filter(|commit| !commit.is_empty());
    let commit = given.or_else(packaged_commit).or_else(checked_out_commit);
    let note = commit.map(|commit| format!(" ({commit:.12})")).unwrap_or_default();
    println!("cargo::rustc-env=BIB_BUILD={}{note}", env!("CARGO_PKG_VERSION"));
}

/// What `cargo package` recorded.
fn packaged_commit() -> Option<String> {
    let record = fs::read_to_string(".cargo_vcs_info.json").ok()?;
    Some(record.split_once(r#""sha1""#)?.1.split('"').nth(1)?.to_owned())
}

fn checked_out_commit() -> Option<String> {
    // The reflog changes whenever HEAD moves. While it is missing, Cargo asks again at every build.
    let log = rev_parse(&["--git-path", "reftable"]).filter(|tables| Path::new(tables).exists());
    println!("cargo::rerun-if-changed={}", log.or_else(|| rev_parse(&["--git-path", "logs/HEAD"]))?);
    rev_parse(&["HEAD"])
}

fn rev_parse(arguments: &[&str]) -> Option<String> {
    // Naming the folder keeps git from finding a repository that these sources were merely unpacked in.
    let output = Command::new("git").args(["--git-dir=.git", "rev-parse"]).args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
