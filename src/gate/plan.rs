//! Which commands set a project up, and which of its checks a change calls for.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::table::{Row, TABLE};
use crate::config::{Check, Checks, Globs, Period};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Setup,
    Test,
    Lint,
    Types,
    /// A configured check whose name and command do not say.
    Unknown,
}

impl Kind {
    fn guess(check: &Check) -> Self {
        static TESTS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i)(\b|_)((py|vi|nex|c|unit|doc)?tests?|r?spec|jest|mocha|e2e|unit)(\b|_)").expect("valid")
        });
        static LINTS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i)lint|clippy|fmt|format|prettier|ruff|flake8|mypy|pyright|shellcheck|\b(tsc|vet|style|types?|typecheck)\b|--check")
                .expect("valid")
        });
        // To a shell, `test` compares things; and a linter may be given the folder of tests.
        let (name, command) = (check.name.as_str(), check.command.join(" ").replace("test -", ""));
        let guesses = [
            (&TESTS, name, Self::Test),
            (&LINTS, name, Self::Lint),
            (&LINTS, &command, Self::Lint),
            (&TESTS, &command, Self::Test),
        ];
        guesses.iter().find(|(words, text, _)| words.is_match(text)).map_or(Self::Unknown, |guess| guess.2)
    }
}

/// One command of a plan.
#[derive(Debug, Clone)]
pub struct Step {
    pub name: String,
    pub command: Vec<String>,
    pub timeout: Period,
    pub kind: Kind,
    pub reason: String,
    /// The row that it was detected by. Without one, the operator asked for it.
    pub row: Option<&'static Row>,
}

impl Step {
    fn configured(check: &Check, reason: &str) -> Self {
        let Check { name, command, timeout } = check.clone();
        Self { name, command, timeout, kind: Kind::guess(check), reason: reason.into(), row: None }
    }

    pub fn is_required(&self) -> bool {
        self.row.is_none()
    }

    /// The command as one would type it.
    pub fn line(&self) -> String {
        shlex::try_join(self.command.iter().map(String::as_str)).unwrap_or_else(|_| self.command.join(" "))
    }
}

/// The set-up and the checks for work that starts from one commit.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub(super) setup: Vec<Step>,
    always: Vec<Step>,
    rules: Vec<(Globs, Vec<Step>)>,
    otherwise: Vec<Step>,
}

impl Plan {
    pub(super) fn configured(checks: &Checks) -> Self {
        let steps = |list: &[Check], reason: &str| list.iter().map(|check| Step::configured(check, reason)).collect();
        let rules = checks.rules.iter().map(|rule| {
            let reason = format!("a changed path matches {}", rule.paths.patterns().join(" or "));
            (rule.paths.clone(), steps(&rule.checks, &reason))
        });
        Self {
            setup: steps(&checks.setup, "set-up"),
            always: steps(&checks.always, "configured for every change"),
            rules: rules.collect(),
            otherwise: steps(&checks.otherwise, "a changed path matches no rule"),
        }
    }

    pub(super) fn detected(rows: Vec<(&'static Row, String)>) -> Self {
        let steps = rows.into_iter().map(|(row, file)| Step {
            name: row.run.clone(),
            command: row.run.split(' ').map(String::from).collect(),
            timeout: Check::default_timeout(),
            kind: row.kind,
            reason: format!("detected from {file}"),
            row: Some(row),
        });
        let (setup, always) = steps.partition(|step| step.kind == Kind::Setup);
        Self { setup, always, ..Self::default() }
    }

    pub(super) fn with_verify(mut self, command: &[String]) -> Self {
        if !command.is_empty() {
            let check = Check { name: "verify".into(), command: command.into(), timeout: Check::default_timeout() };
            self.always.retain(|step| step.is_required() || step.command != command);
            self.always.push(Step::configured(&check, "the verify setting"));
        }
        self
    }

    /// A line for each command.
    pub fn describe(&self) -> Vec<String> {
        let setup = self.setup.iter().map(|step| format!("{} (set-up)", step.line()));
        setup.chain(self.checks().map(|step| format!("{} ({})", step.line(), step.reason))).collect()
    }

    /// Whether there is anything to run on some change.
    pub fn has_checks(&self) -> bool {
        self.checks().next().is_some()
    }

    fn checks(&self) -> impl Iterator<Item = &Step> {
        self.always.iter().chain(self.rules.iter().flat_map(|(_, steps)| steps)).chain(&self.otherwise)
    }

    /// The checks for a change to these paths, each once.
    pub(super) fn select(&self, paths: &[String]) -> Vec<&Step> {
        let matched = self.rules.iter().filter(|(globs, _)| paths.iter().any(|path| globs.matches(path)));
        let uncovered = paths.iter().any(|path| !self.rules.iter().any(|(globs, _)| globs.matches(path)));
        let otherwise = self.otherwise.iter().filter(|_| uncovered);
        let mut chosen: Vec<&Step> = Vec::new();
        for step in self.always.iter().chain(matched.flat_map(|(_, steps)| steps)).chain(otherwise) {
            if !chosen.iter().any(|had| (&had.name, &had.command) == (&step.name, &step.command)) {
                chosen.push(step);
            }
        }
        chosen
    }

    /// Whether this file says what the checks do: a build file, or a script that a command names.
    pub(super) fn is_defined_by(&self, path: &str) -> bool {
        let mut words = self
            .setup
            .iter()
            .chain(self.checks())
            .flat_map(|step| &step.command)
            .flat_map(|argument| argument.split_whitespace());
        let is_script = |word: &str| {
            let extension = Path::new(word).extension().and_then(|extension| extension.to_str());
            word.starts_with("./") || extension.is_some_and(|it| ["sh", "bash", "py", "js", "mjs", "rb"].contains(&it))
        };
        let is_program =
            self.setup.iter().chain(self.checks()).any(|step| step.command.first().is_some_and(|it| it == path));
        TABLE.paths.definitions.matches(path)
            || is_program
            || words.any(|word| word.trim_start_matches("./") == path && is_script(word))
    }

    /// Whether set-up may install something else once this file has changed.
    pub(super) fn installs_from(&self, path: &str) -> bool {
        self.is_defined_by(path) || TABLE.paths.dependencies.matches(path)
    }

    pub(super) fn setup_rows(&self) -> impl Iterator<Item = &'static Row> {
        self.setup.iter().filter_map(|step| step.row)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rules_follow_the_changed_paths_and_otherwise_takes_the_rest() {
        let check = |name: &str| json!([{ "name": name, "command": [name] }]);
        let checks = json!({
            "always": check("all"),
            "rules": [{ "paths": ["api/**"], "checks": check("api") }, { "paths": ["**/*.sql"], "checks": check("api") },
                      { "paths": ["docs/**"], "checks": [] }],
            "otherwise": check("rest"),
        });
        let plan = Plan::configured(&serde_json::from_value(checks).unwrap()).with_verify(&["mine".into()]);
        let names = |paths: &[&str]| {
            let paths: Vec<String> = paths.iter().map(|path| path.to_string()).collect();
            plan.select(&paths).iter().map(|step| step.name.as_str()).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(names(&["api/a.sql"]), "all verify api");
        assert_eq!(names(&["api/a", "b"]), "all verify api rest");
        assert_eq!(names(&["docs/a"]), "all verify");
    }

    #[test]
    fn configured_tests_are_told_from_linters() {
        let guess = |name: &str, line: &str| {
            let command = line.split(' ').map(String::from).collect();
            Kind::guess(&Check { name: name.into(), command, timeout: Check::default_timeout() })
        };
        assert_eq!(guess("backend", "python -m pytest"), Kind::Test);
        assert_eq!(guess("unit-tests", "./run --format tap"), Kind::Test);
        assert_eq!(guess("backend", "ruff check src tests"), Kind::Lint);
        assert_eq!(guess("built", "sh -c test -f deps"), Kind::Unknown);
    }
}
