//! Runs one step in a checkout, confined.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::plan::Step;
use super::results::TestResults;
use super::table::TABLE;
use crate::error::Result;
use crate::process::{Access, Ending, Role, Sandbox};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunOutcome {
    Passed,
    Failed,
    TimedOut,
    /// It did not start, or a program that it needs is missing.
    CouldNotRun,
}

/// How one step ended on one commit.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub outcome: RunOutcome,
    pub exit_code: Option<i32>,
    pub seconds: f64,
    /// How it ended, in words.
    pub ending: String,
    pub tests: TestResults,
    pub log: PathBuf,
}

impl Run {
    /// Stands for a step that was never started, for this reason.
    pub fn not_started(why: impl Into<String>, log: &Path) -> Self {
        let (outcome, tests) = (RunOutcome::CouldNotRun, TestResults::default());
        Self { outcome, exit_code: None, seconds: 0.0, ending: why.into(), tests, log: log.into() }
    }

    pub fn passed(&self) -> bool {
        self.outcome == RunOutcome::Passed
    }

    pub fn output(&self) -> String {
        let bytes = fs_err::read(&self.log).unwrap_or_default();
        String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }

    /// Marks it as failed, although its exit status may say otherwise.
    pub fn fail(&mut self, why: &str) {
        (self.outcome, self.ending) = (RunOutcome::Failed, format!("{}, and {why}", self.ending));
    }
}

/// The result has no tests yet.
pub async fn execute(
    sandbox: &Sandbox,
    step: &Step,
    role: Role,
    dir: &Path,
    access: &Access,
    log: PathBuf,
) -> Result<Run> {
    let mut words = step.command.clone();
    if words.first().is_some_and(|program| program.contains('/') && !program.starts_with('/')) || !step.is_required() {
        // The sandbox opens the program that it is given, which must not be an agent's choice.
        words.splice(..0, ["sh", "-c", r#"exec "$@""#, "sh"].map(String::from));
    }
    let output = sandbox.command(role, &words, dir, access)?.deadline(step.timeout.0).log_to(&log).await?;
    let outcome = match output.ending {
        Ending::Exited(0) => RunOutcome::Passed,
        Ending::Exited(126 | 127) | Ending::NotStarted(_) => RunOutcome::CouldNotRun,
        Ending::Exited(_) if !step.is_required() && TABLE.says_tool_is_missing(&output.stderr) => {
            RunOutcome::CouldNotRun
        }
        Ending::TimedOut => RunOutcome::TimedOut,
        _ => RunOutcome::Failed,
    };
    let (exit_code, ending) = match output.ending {
        Ending::Exited(code) => (Some(code), format!("exit status {code}")),
        Ending::TimedOut => (None, format!("timed out after {}", step.timeout)),
        other => (None, other.to_string()),
    };
    Ok(Run { outcome, exit_code, seconds: output.elapsed.as_secs_f64(), ending, tests: TestResults::default(), log })
}
