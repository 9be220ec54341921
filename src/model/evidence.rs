//! What bib itself found out about a commit.

use std::path::PathBuf;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use super::CommitId;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub commit: CommitId,
    pub checks: Vec<CheckResult>,
    /// Absent until the commit is final.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<Proof>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_files: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deleted_tests: Vec<String>,
    /// Changed files that define what the checks do, such as a Makefile.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_definitions: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub name: String,
    pub command: Vec<String>,
    pub outcome: CheckOutcome,
    /// Absent when it did not start, or was ended by a signal or its deadline.
    pub exit_code: Option<i32>,
    pub duration_seconds: f64,
    /// Why this check was chosen.
    pub reason: String,
    pub log: PathBuf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckOutcome {
    #[display("passed")]
    Passed,
    #[display("failed")]
    Failed,
    #[display("fails without this change too")]
    FailedOnBaseToo,
    #[display("could not run")]
    CouldNotRun,
}

/// Whether the change's tests notice when the rest of the change is taken away.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    #[display("The changed tests fail without the fix and pass with it.")]
    TestsFailWithoutFix,
    #[display("The changed tests also pass without the fix, so they do not show that it works.")]
    TestsPassWithoutFix,
    #[display("No tests were added or changed.")]
    NoTestsChanged,
    #[display("bib could not tell whether the tests fail without the fix.")]
    Inconclusive,
}
