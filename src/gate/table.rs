//! The table of what bib knows about projects, `projects.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use derive_more::Display;
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::model::{CheckKind, Globs};
use crate::text;

pub const SOURCE: &str = include_str!("projects.toml");

pub static TABLE: LazyLock<Table> = LazyLock::new(|| toml::from_str(SOURCE).expect("the table of projects is valid"));

/// A key of the table's `languages`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Language(String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub wrappers: Vec<Command>,
    pub toolchains: Vec<Toolchain>,
    pub checks: BTreeMap<String, Vec<Command>>,
    /// A folder shows a sign if any of the sign's clues is there.
    pub signs: BTreeMap<String, Vec<Clue>>,
    pub paths: Paths,
    /// The sign that a project's tests include those of the same language in its subfolders.
    pub workspaces: BTreeMap<Language, String>,
    missing_tool: String,
    build_failure: String,
    no_tests: String,
    languages: BTreeMap<Language, Vec<String>>,
}

/// One way to set up the projects of a language.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Toolchain {
    pub language: Language,
    /// Signs that must all be there.
    pub when: Vec<String>,
    #[serde(default)]
    pub unless: Vec<String>,
    /// Shell lines. A `pip install` with nothing to install is left out.
    #[serde(default)]
    pub setup: Vec<String>,
    /// A key of the table's `checks`.
    pub checks: String,
    /// What `{tool}` stands for in those checks.
    #[serde(default)]
    pub tool: String,
    /// The folder of a Python virtual environment that set-up makes, and that the checks run in.
    pub environment: Option<String>,
    /// Ignore patterns for what the tools leave around when the agent uses them.
    #[serde(default)]
    pub leaves: Vec<String>,
    /// Set-up leaves files all over the tree, and builds none of them from the source.
    #[serde(default)]
    pub only_configures: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Command {
    pub kind: CheckKind,
    /// A shell line.
    pub run: String,
    /// For a line that is too long to serve as the name.
    pub name: Option<String>,
    /// Signs that must all be there. The first is the one that defines the command.
    #[serde(default)]
    pub when: Vec<String>,
    #[serde(default)]
    pub unless: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Clue {
    /// Patterns for paths in the folder. One that starts with a slash is for the top of the repository.
    pub files: Vec<String>,
    /// A JSON pointer to a value that must exist, and that `has` and `lacks` then apply to.
    pub at: Option<String>,
    /// Regular expressions for the content.
    pub has: Option<String>,
    pub lacks: Option<String>,
    /// A sign that cancels this clue.
    pub unless: Option<String>,
}

/// `projects.toml` says what each is.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Paths {
    pub tests: Globs,
    pub discovered_tests: Globs,
    pub compiled_tests: Globs,
    pub manifests: Globs,
    pub lock_files: Globs,
    pub definitions: Globs,
    pub ci: Globs,
    pub not_projects: Globs,
    pub installed: Globs,
    pub reports: Globs,
}

impl Paths {
    /// Whether the file holds tests of its own, as opposed to helpers or data.
    pub fn holds_tests(&self, path: &str) -> bool {
        self.discovered_tests.matches(path) || self.compiled_tests.matches(path)
    }

    /// Whether the file holds tests or their data. Other code in a folder such as `spec` may be part of the product.
    pub fn is_surely_for_tests(&self, path: &str) -> bool {
        self.tests.matches(path) && (self.holds_tests(path) || TABLE.language_of(path).is_none())
    }

    /// Whether the file says how the project is built or checked.
    pub fn is_build_file(&self, path: &str) -> bool {
        self.manifests.matches(path) || self.definitions.matches(path)
    }
}

impl Table {
    pub fn says_tool_is_missing(&self, output: &str) -> bool {
        text::pattern!(&TABLE.missing_tool).is_match(output)
    }

    pub fn says_build_failed(&self, output: &str) -> bool {
        text::pattern!(&TABLE.build_failure).is_match(output)
    }

    pub fn says_there_are_no_tests(&self, output: &str) -> bool {
        text::pattern!(&TABLE.no_tests).is_match(output)
    }

    pub fn language_named(&self, name: &str) -> Option<Language> {
        self.languages.keys().find(|language| language.0 == name).cloned()
    }

    pub fn language_of(&self, path: &str) -> Option<&Language> {
        let (_, extension) = path.rsplit_once('.')?;
        self.languages.iter().find(|(_, all)| all.iter().any(|known| known == extension)).map(|(language, _)| language)
    }
}

impl Clue {
    pub fn needs_content(&self) -> bool {
        self.at.is_some() || self.has.is_some() || self.lacks.is_some()
    }

    /// A function that holds a file's text against this clue. It returns what `has` captured, which may be nothing.
    pub fn matcher(&self) -> impl Fn(&str) -> Option<String> {
        let (has, lacks) = (LazyLock::new(|| self.has.as_deref().map(pattern)), self.lacks.as_deref());
        move |file| {
            let text = match &self.at {
                None => file.to_owned(),
                Some(pointer) => {
                    let json: serde_json::Value = serde_json::from_str(file).ok()?;
                    let value = json.pointer(pointer)?;
                    value.as_str().map_or_else(|| value.to_string(), String::from)
                }
            };
            if lacks.is_some_and(|lacks| pattern(lacks).is_match(&text)) {
                return None;
            }
            let Some(has) = &*has else { return Some(String::new()) };
            Some(has.captures(&text)?.get(1).map_or("", |found| found.as_str().trim()).to_owned())
        }
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the table's patterns are valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_defined_and_every_pattern_compiles() {
        let clues = || TABLE.signs.values().flatten();
        let commands = TABLE.checks.values().flatten().chain(&TABLE.wrappers).map(|it| (&it.when, &it.unless));
        let conditions = commands.chain(TABLE.toolchains.iter().map(|it| (&it.when, &it.unless)));
        let signs = conditions.flat_map(|(when, unless)| when.iter().chain(unless));
        for sign in signs.chain(TABLE.workspaces.values()).chain(clues().flat_map(|clue| &clue.unless)) {
            assert!(TABLE.signs.contains_key(sign), "{sign}");
        }
        for clue in clues() {
            assert!(Globs::new(&clue.files).is_ok(), "{:?}", clue.files);
            assert!(clue.has.iter().chain(&clue.lacks).all(|text| Regex::new(text).is_ok()), "{:?}", clue.files);
        }
        for Toolchain { language, checks, when, .. } in &TABLE.toolchains {
            assert!(TABLE.checks.contains_key(checks) && TABLE.languages.contains_key(language) && !when.is_empty());
        }
    }

    #[test]
    fn a_target_is_told_from_a_variable_and_a_mention() {
        let fits = |sign: &str, text: &str| TABLE.signs[sign][0].matcher()(text).is_some();
        for target in ["test:\n", "check test : a\n", "test:: a\n", "test: ; A=1 b", "test: # a=b"] {
            assert!(fits("make-test", target), "{target}");
        }
        for other in ["test := 1\n", "test ::= 1\n", ".PHONY: test\n", "unit-test:\n", "test: A = 1\n", "# test:\n"] {
            assert!(!fits("make-test", other), "{other}");
        }
        for recipe in ["test:\n", "@test *args: build\n", "test filter='a b':\n"] {
            assert!(fits("just-test", recipe), "{recipe}");
        }
        for other in ["test name:\n", "test := 'a'\n", "test-all:\n"] {
            assert!(!fits("just-test", other), "{other}");
        }
    }

    #[test]
    fn test_files_are_known_by_their_paths() {
        let tests =
            "tests/a.sh pkg/a_test.go src/a.test.ts test_a.py app/src/test/java/A.java t/x.t test.py A.Tests/B.cs";
        for path in tests.split(' ') {
            assert!(TABLE.paths.tests.matches(path), "{path}");
        }
        for path in ["src/latest.rs", "src/contest/a.py", "testing.md", "src/Attest.java", "docs/test.md"] {
            assert!(!TABLE.paths.tests.matches(path), "{path}");
        }
    }
}
