//! The commands that set a project up and check it, as an operator or an agent writes them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Globs, Period, is_default, null_as_default};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Checks {
    /// Run before the agent, and before the checks.
    pub setup: Vec<Check>,
    /// Run on every change.
    pub always: Vec<Check>,
    /// Run when a changed path matches.
    pub rules: Vec<CheckRule>,
    /// Run when a changed path matches no rule.
    pub otherwise: Vec<Check>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckRule {
    pub paths: Globs,
    pub checks: Vec<Check>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub name: String,
    /// A program and its arguments. No shell reads them.
    pub command: Vec<String>,
    #[serde(default = "Check::default_timeout")]
    pub timeout: Period,
}

impl Check {
    pub fn default_timeout() -> Period {
        Period::minutes(30)
    }
}

/// The settings that choose a job's checks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckSettings {
    /// `None` has bib detect them.
    #[serde(skip_serializing_if = "is_default")]
    pub checks: Option<Checks>,
    #[serde(skip_serializing_if = "is_default")]
    pub verify: Vec<String>,
}

/// An agent's account of how a project is set up and tested.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    #[serde(default, deserialize_with = "null_as_default")]
    pub setup: Vec<Check>,
    pub tests: Vec<Check>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub lint: Vec<Check>,
}

/// A command as one would type it.
pub fn command_line(command: &[String]) -> String {
    match command {
        [shell, option, line] if shell == "sh" && option == "-c" => line.clone(),
        words => shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" ")),
    }
}
