//! What bib itself found out about a commit.

use std::path::PathBuf;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use super::{CommitId, is_default};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub commit: CommitId,
    pub checks: Vec<CheckResult>,
    /// Absent until the commit is final.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<Proof>,
    /// The tests that fail without the fix, or their files where the runner gives no names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proved_by: Vec<String>,
    /// Without the fix, those tests do not get as far as running.
    #[serde(default, skip_serializing_if = "is_default")]
    pub proved_by_build_failure: bool,
    /// Changed test files that no check runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tests_not_run: Vec<String>,
    /// Tests that fail with and without the change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub old_failures: Vec<String>,
    /// Tests that both failed and passed on this commit, or checks where the runner gives no names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flaky: Vec<String>,
    /// Tests that pass without the change, and are skipped with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped_tests: Vec<String>,
    /// Tests that pass without the change, and are gone with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed_tests: Vec<String>,
    /// Changed source files in a language or folder that none of the tests is for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untested_files: Vec<String>,
    /// Set-up commands that fail without the change too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_setup: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_files: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deleted_tests: Vec<String>,
    /// Changed files that define what the checks do, such as a Makefile.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_definitions: Vec<String>,
}

impl Evidence {
    pub fn new(commit: CommitId) -> Self {
        Self {
            commit,
            checks: Vec::new(),
            proof: None,
            proved_by: Vec::new(),
            proved_by_build_failure: false,
            tests_not_run: Vec::new(),
            old_failures: Vec::new(),
            flaky: Vec::new(),
            skipped_tests: Vec::new(),
            removed_tests: Vec::new(),
            untested_files: Vec::new(),
            failed_setup: Vec::new(),
            changed_files: Vec::new(),
            deleted_tests: Vec::new(),
            changed_definitions: Vec::new(),
        }
    }

    /// What the proof showed, as a sentence.
    pub fn proof_in_words(&self) -> Option<String> {
        if self.proved_by_build_failure {
            return Some("The changed tests pass with the fix. Without it, they do not compile or load.".into());
        }
        self.proof.map(|proof| proof.to_string())
    }

    /// The lists that a reviewer should see, each under its heading. Some may be empty.
    pub fn disclosures(&self) -> [(&'static str, &[String]); 10] {
        [
            ("Tests that need the fix", &self.proved_by),
            ("Changed tests that no check runs", &self.tests_not_run),
            ("Changed files that no tests are for", &self.untested_files),
            ("Tests that fail without this change too", &self.old_failures),
            ("Flaky: these failed once and passed once", &self.flaky),
            ("Tests that this change skips", &self.skipped_tests),
            ("Tests that this change removes or renames", &self.removed_tests),
            ("Test files that this change deletes", &self.deleted_tests),
            ("Changed files that define the checks", &self.changed_definitions),
            ("Set-up that fails without this change too", &self.failed_setup),
        ]
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckKind {
    Setup,
    Test,
    /// A linter, a formatter or a type checker.
    Lint,
    /// A test command that turned out to run no tests.
    Other,
    /// A configured check whose name and command do not say what it is. It counts as a test.
    #[default]
    Unknown,
}

impl CheckKind {
    pub fn counts_as_test(self) -> bool {
        matches!(self, Self::Test | Self::Unknown)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub name: String,
    pub command: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: CheckKind,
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
    /// Compared by name, nothing fails that did not fail without the change.
    #[display("has no new failures")]
    NoNewFailures,
    #[display("failed")]
    Failed,
    #[display("fails without this change too")]
    FailedOnBaseToo,
    #[display("could not run")]
    CouldNotRun,
}

impl CheckOutcome {
    /// Whether it shows that the change broke nothing that the check covers.
    pub fn verifies(self) -> bool {
        matches!(self, Self::Passed | Self::NoNewFailures)
    }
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
