//! The table of what bib knows about projects, `projects.toml`, and how a commit is held against it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::plan::Kind;
use crate::config::Globs;
use crate::error::Result;
use crate::git::History;
use crate::model::CommitId;

pub static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("projects.toml")).expect("the table of projects is valid"));

/// The `part` of a row that stands for all the others.
const WHOLE: &str = "whole";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    commands: Vec<Row>,
    missing_tool: String,
    /// A commit shows a sign if any of its clues is there.
    signs: BTreeMap<String, Vec<Clue>>,
    pub paths: Paths,
    pub output: KeptOutput,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Row {
    pub kind: Kind,
    part: String,
    /// A program and its arguments, apart by spaces.
    pub run: String,
    /// Signs that must all be there. The first is the one that defines the command.
    when: Vec<String>,
    #[serde(default)]
    unless: Vec<String>,
    /// A folder of programs that this set-up makes, to go first on `PATH`.
    pub bin: Option<String>,
    /// Ignore patterns for what the tool leaves around when the agent uses it.
    #[serde(default)]
    pub leaves: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Clue {
    /// Names at the top of the repository.
    files: Vec<String>,
    /// Or: the files of this folder whose names match `named`.
    folder: Option<String>,
    named: String,
    /// A JSON pointer to a string that must exist, and that `has` then applies to.
    at: Option<String>,
    /// A regular expression for the content.
    has: Option<String>,
    /// A sign that cancels this clue.
    unless: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Paths {
    pub tests: Globs,
    /// What says how the checks run.
    pub definitions: Globs,
    /// What else says which packages set-up installs.
    pub dependencies: Globs,
    /// Inputs that hand-written build rules tend to leave out.
    pub often_untracked: Globs,
}

/// Ignore patterns for build output that is safe to keep when the rest is not.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeptOutput {
    /// Its tool knows every input, and notices deletions and broken runs.
    pub self_checking: Vec<String>,
    /// Good for as long as the same packages are asked for.
    pub installed: Vec<String>,
    /// Folders at the top that are worth keeping even where the project does not ignore them.
    pub costly: Vec<String>,
}

impl Table {
    pub fn says_tool_is_missing(&self, output: &str) -> bool {
        pattern(&self.missing_tool).is_match(output)
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the table's patterns are valid")
}

/// A commit's files, read from the clone, where no agent can change them.
pub struct Project<'a> {
    history: &'a History,
    commit: &'a CommitId,
    top: Vec<String>,
    seen: BTreeMap<&'static str, Option<String>>,
}

impl<'a> Project<'a> {
    pub fn at(history: &'a History, commit: &'a CommitId) -> Result<Self> {
        Ok(Self { history, commit, top: history.list(commit, "")?, seen: BTreeMap::new() })
    }

    /// The rows that apply, each with the file that defines it.
    pub fn commands(&mut self) -> Result<Vec<(&'static Row, String)>> {
        let mut chosen: Vec<(&Row, String)> = Vec::new();
        'rows: for row in &TABLE.commands {
            if chosen.iter().any(|(had, _)| had.kind == row.kind && (had.part == row.part || had.part == WHOLE)) {
                continue;
            }
            for (signs, wanted) in [(&row.when, true), (&row.unless, false)] {
                for sign in signs {
                    if self.shows(sign)?.is_some() != wanted {
                        continue 'rows;
                    }
                }
            }
            chosen.extend(self.defines(row)?.map(|file| (row, file)));
        }
        Ok(chosen)
    }

    /// The file that defines the row's command.
    pub fn defines(&mut self, row: &'static Row) -> Result<Option<String>> {
        self.shows(&row.when[0])
    }

    fn shows(&mut self, sign: &'static str) -> Result<Option<String>> {
        if let Some(known) = self.seen.get(sign) {
            return Ok(known.clone());
        }
        let found = TABLE.signs[sign].iter().find_map(|clue| self.find(clue).transpose()).transpose()?;
        self.seen.insert(sign, found.clone());
        Ok(found)
    }

    fn find(&mut self, clue: &'static Clue) -> Result<Option<String>> {
        if let Some(sign) = &clue.unless
            && self.shows(sign)?.is_some()
        {
            return Ok(None);
        }
        let paths: Vec<String> = match &clue.folder {
            None => clue.files.iter().filter(|file| self.top.contains(file)).cloned().collect(),
            Some(folder) => {
                let mut names = self.history.list(self.commit, folder)?;
                if !names.is_empty() {
                    let named = pattern(&clue.named);
                    names.retain(|name| named.is_match(name));
                }
                names.iter().map(|name| format!("{folder}/{name}").trim_start_matches('/').into()).collect()
            }
        };
        for path in paths {
            let any_content = clue.at.is_none() && clue.has.is_none();
            if any_content || self.history.file(self.commit, &path)?.is_some_and(|bytes| clue.fits(&bytes)) {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }
}

impl Clue {
    fn fits(&self, content: &[u8]) -> bool {
        let whole = String::from_utf8_lossy(content).trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let text = match &self.at {
            None => Some(whole),
            Some(pointer) => serde_json::from_str::<serde_json::Value>(&whole)
                .ok()
                .and_then(|json| Some(json.pointer(pointer)?.as_str()?.to_owned())),
        };
        text.is_some_and(|text| self.has.as_deref().is_none_or(|has| pattern(has).is_match(&text)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_sign_is_defined_and_every_pattern_compiles() {
        let clues = || TABLE.signs.values().flatten();
        let in_rows = TABLE.commands.iter().flat_map(|row| row.when.iter().chain(&row.unless));
        for sign in in_rows.chain(clues().flat_map(|clue| &clue.unless)) {
            assert!(TABLE.signs.contains_key(sign), "{sign}");
        }
        for text in clues().flat_map(|clue| clue.has.iter().chain([&clue.named])) {
            assert!(Regex::new(text).is_ok(), "{text}");
        }
        assert!(TABLE.commands.iter().all(|row| !row.when.is_empty()));
    }

    #[test]
    fn a_target_is_told_from_a_variable_and_a_mention() {
        let fits = |sign: &str, text: &str| TABLE.signs[sign][0].fits(text.as_bytes());
        for target in
            ["test:\n", "\u{feff}test: all\r\n", "check test : a\n", "test:: a\n", "test: ; A=1 b", "test: # a=b"]
        {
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
        for path in ["tests/a.sh", "pkg/a_test.go", "src/a.test.ts", "test_a.py", "app/src/test/java/A.java"] {
            assert!(TABLE.paths.tests.matches(path), "{path}");
        }
        for path in ["src/latest.rs", "src/contest/a.py", "testing.md", "src/Attest.java"] {
            assert!(!TABLE.paths.tests.matches(path), "{path}");
        }
    }
}
