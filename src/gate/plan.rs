//! Which commands set a project up, and which of its checks a change calls for.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::table::{Language, TABLE};
use crate::error::{Error, ErrorKind};
use crate::model::{Check, CheckKind, CheckRule, Checks, Globs, Period, Recipe, command_line};

/// Where a command comes from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Settings,
    #[default]
    Table,
    Recipe,
}

/// The changes that a check runs on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Always,
    /// Those to the project in this folder, which ends in a slash or is empty for the top.
    Folder(String),
    Paths(Globs),
    /// Those with a path that matches no rule.
    Otherwise,
}

/// One command of a plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    pub command: Vec<String>,
    pub timeout: Period,
    pub kind: CheckKind,
    pub source: Source,
    pub reason: String,
    pub trigger: Trigger,
    /// The languages that it checks. If there are none, nothing is known against any.
    pub languages: BTreeSet<Language>,
    /// The table's sign that a change must leave in place, such as a Makefile's target.
    pub sign: Option<String>,
}

impl Step {
    fn new(check: &Check, kind: CheckKind, source: Source, reason: &str, trigger: Trigger) -> Self {
        let (Check { name, command, timeout }, reason) = (check.clone(), reason.into());
        Self { name, command, timeout, kind, source, reason, trigger, languages: BTreeSet::new(), sign: None }
    }

    fn configured(check: &Check, reason: &str, trigger: Trigger) -> Self {
        Self::new(check, guess_kind(check), Source::Settings, reason, trigger)
    }

    /// Whether it must pass whatever the base does.
    pub fn is_required(&self) -> bool {
        self.source == Source::Settings
    }

    pub fn line(&self) -> String {
        command_line(&self.command)
    }

    pub fn folder(&self) -> &str {
        if let Trigger::Folder(folder) = &self.trigger { folder } else { "" }
    }

    /// Whether `path` is in its folder, and in a language that it may check.
    pub fn is_for(&self, path: &str) -> bool {
        path.starts_with(self.folder()) && self.speaks_for(path)
    }

    /// Whether it may check the language of this file.
    pub fn speaks_for(&self, path: &str) -> bool {
        self.languages.is_empty() || TABLE.language_of(path).is_none_or(|language| self.languages.contains(language))
    }
}

fn guess_kind(check: &Check) -> CheckKind {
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
        (&TESTS, name, CheckKind::Test),
        (&LINTS, name, CheckKind::Lint),
        (&LINTS, &command, CheckKind::Lint),
        (&TESTS, &command, CheckKind::Test),
    ];
    guesses.iter().find(|(words, text, _)| words.is_match(text)).map_or(CheckKind::Unknown, |guess| guess.2)
}

/// A set-up command that failed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SetupFailure {
    pub step: Step,
    /// How it ended, in words.
    pub ending: String,
    /// The part of its output that matters, without secrets.
    pub output: String,
    pub log: std::path::PathBuf,
}

impl SetupFailure {
    /// The error that pauses bib, if the command is configured. Detected set-up that fails stops nothing.
    pub fn pause(&self) -> Option<Error> {
        if !self.step.is_required() {
            return None;
        }
        let message = format!("set-up `{}` fails on the base branch ({})", self.step.line(), self.ending);
        let mut error = Error::new(ErrorKind::BaseBranch, message);
        if !self.output.trim().is_empty() {
            error = error.cause(self.output.trim());
        }
        Some(error.hint(format!(
            "mend the base branch or `checks.setup`. If it needs a private registry, grant its files or variables \
             under `allow.setup`. The whole output is in {}",
            self.log.display()
        )))
    }
}

/// The set-up and the checks for work that starts from one commit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub(super) source: Source,
    pub(super) setup: Vec<Step>,
    pub(super) checks: Vec<Step>,
    /// The paths of all configured rules, those without checks too.
    pub(super) rules: Vec<Globs>,
    /// Ignore patterns for what the project's tools leave around.
    pub(super) leaves: Vec<String>,
    /// Nothing that set-up leaves is built from the source.
    pub(super) only_configures: bool,
    /// Why some of the project's tests are not in the plan.
    pub(super) failed_setup: Vec<SetupFailure>,
}

impl Plan {
    pub(super) fn configured(checks: &Checks) -> Self {
        let mut plan = Self { source: Source::Settings, ..Self::default() };
        let setup = |check| Step::new(check, CheckKind::Setup, Source::Settings, "set-up", Trigger::Always);
        plan.setup.extend(checks.setup.iter().map(setup));
        let mut add = |list: &[Check], reason: &str, trigger: Trigger| {
            plan.checks.extend(list.iter().map(|check| Step::configured(check, reason, trigger.clone())));
        };
        add(&checks.always, "configured for every change", Trigger::Always);
        for CheckRule { paths, checks } in &checks.rules {
            let reason = format!("a changed path matches {}", paths.patterns().join(" or "));
            add(checks, &reason, Trigger::Paths(paths.clone()));
        }
        add(&checks.otherwise, "a changed path matches no rule", Trigger::Otherwise);
        plan.rules = checks.rules.iter().map(|rule| rule.paths.clone()).collect();
        plan
    }

    /// `languages` are those of the runners that the recipe was seen to start.
    pub(super) fn from_recipe(recipe: &Recipe, languages: &BTreeSet<Language>) -> Self {
        let steps = |list: &[Check], kind| -> Vec<Step> {
            let step = |check| Step::new(check, kind, Source::Recipe, "from an agent's recipe", Trigger::Always);
            list.iter().map(|check| Step { languages: languages.clone(), ..step(check) }).collect()
        };
        let checks = [steps(&recipe.tests, CheckKind::Test), steps(&recipe.lint, CheckKind::Lint)].concat();
        Self { source: Source::Recipe, setup: steps(&recipe.setup, CheckKind::Setup), checks, ..Self::default() }
    }

    pub(super) fn with_verify(mut self, command: &[String]) -> Self {
        if !command.is_empty() {
            let check = Check { name: "verify".into(), command: command.into(), timeout: Check::default_timeout() };
            self.checks.retain(|step| step.is_required() || step.command != command);
            let after_unconditional = self.checks.iter().take_while(|step| step.trigger == Trigger::Always).count();
            self.checks.insert(after_unconditional, Step::configured(&check, "the verify setting", Trigger::Always));
        }
        self
    }

    pub fn source(&self) -> Source {
        self.source
    }

    pub fn is_empty(&self) -> bool {
        self.setup.is_empty() && self.checks.is_empty()
    }

    pub fn test_commands(&self) -> Vec<String> {
        self.checks.iter().filter(|step| step.kind.counts_as_test()).map(Step::line).collect()
    }

    pub fn failed_setup(&self) -> &[SetupFailure] {
        &self.failed_setup
    }

    /// A line for each command.
    pub fn describe(&self) -> Vec<String> {
        let setup = self.setup.iter().map(|step| format!("{} (set-up)", step.line()));
        setup.chain(self.checks.iter().map(|step| format!("{} ({})", step.line(), step.reason))).collect()
    }

    /// The same commands, as a value for the `checks` setting.
    pub fn to_setting(&self) -> Checks {
        let check =
            |step: &Step| Check { name: step.name.clone(), command: step.command.clone(), timeout: step.timeout };
        let mut setting = Checks { setup: self.setup.iter().map(check).collect(), ..Checks::default() };
        setting.rules.extend(self.rules.iter().map(|paths| CheckRule { paths: paths.clone(), checks: Vec::new() }));
        for step in &self.checks {
            let paths = match &step.trigger {
                Trigger::Paths(paths) => paths.clone(),
                Trigger::Folder(folder) if !folder.is_empty() => {
                    // A change outside every project may concern them all.
                    setting.otherwise.push(check(step));
                    Globs::new([globset::escape(folder)]).expect("an escaped path is a valid pattern")
                }
                Trigger::Always | Trigger::Folder(_) => {
                    setting.always.push(check(step));
                    continue;
                }
                Trigger::Otherwise => {
                    setting.otherwise.push(check(step));
                    continue;
                }
            };
            match setting.rules.iter_mut().find(|rule| rule.paths == paths) {
                Some(rule) => rule.checks.push(check(step)),
                None => setting.rules.push(CheckRule { paths, checks: vec![check(step)] }),
            }
        }
        setting
    }

    /// The checks for a change to these paths, each once.
    pub(super) fn select(&self, paths: &[String]) -> Vec<&Step> {
        let mut chosen: Vec<&Step> = Vec::new();
        for step in &self.checks {
            let is_wanted = step.trigger == Trigger::Always || paths.iter().any(|path| self.calls_for(path, step));
            if is_wanted && !chosen.iter().any(|had| (&had.name, &had.command) == (&step.name, &step.command)) {
                chosen.push(step);
            }
        }
        chosen
    }

    /// Whether a change to `path` calls for this check.
    pub(super) fn calls_for(&self, path: &str, step: &Step) -> bool {
        match &step.trigger {
            Trigger::Always => true,
            Trigger::Paths(paths) => paths.matches(path),
            Trigger::Otherwise => !self.rules.iter().any(|paths| paths.matches(path)),
            Trigger::Folder(folder) => {
                // A file that belongs to no tested project may concern any of them.
                let tests_it = |check: &Step| check.is_for(path) && check.kind.counts_as_test();
                let is_claimed =
                    self.checks.iter().any(|check| matches!(check.trigger, Trigger::Folder(_)) && tests_it(check));
                path.starts_with(folder) || !is_claimed
            }
        }
    }

    /// Whether this file says what the checks do: a build file, or a script that a command names.
    pub(super) fn is_defined_by(&self, path: &str) -> bool {
        TABLE.paths.is_build_file(path) || self.setup.iter().chain(&self.checks).any(|step| runs_script(step, path))
    }

    /// Whether set-up may install something else once this file has changed.
    pub(super) fn installs_from(&self, path: &str) -> bool {
        TABLE.paths.manifests.matches(path)
            || TABLE.paths.lock_files.matches(path)
            || self.setup.iter().any(|step| runs_script(step, path))
    }
}

/// Whether `path` is the step's program, or a script that its command names.
fn runs_script(step: &Step, path: &str) -> bool {
    let is_script = |word: &str| {
        let extension = Path::new(word).extension().and_then(|extension| extension.to_str());
        word.starts_with("./") || extension.is_some_and(|it| ["sh", "bash", "py", "js", "mjs", "rb"].contains(&it))
    };
    let mut words = step.command.iter().flat_map(|argument| argument.split_whitespace());
    step.command.first().is_some_and(|program| program == path)
        || words.any(|word| word.trim_start_matches("./") == path && is_script(word))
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
            guess_kind(&Check { name: name.into(), command, timeout: Check::default_timeout() })
        };
        assert_eq!(guess("backend", "python -m pytest"), CheckKind::Test);
        assert_eq!(guess("unit-tests", "./run --format tap"), CheckKind::Test);
        assert_eq!(guess("backend", "ruff check src tests"), CheckKind::Lint);
        assert_eq!(guess("built", "sh -c test -f deps"), CheckKind::Unknown);
    }
}
