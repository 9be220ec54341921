//! Splits a change into its tests and the rest, which is the fix.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::context::Context;
use super::plan::Plan;
use super::results::{TestName, TestResults};
use super::rust_tests;
use super::table::TABLE;
use crate::error::Result;
use crate::git::{ChangeKind, History, PathEdit};
use crate::model::CommitId;
use crate::text::pattern;

/// More names than this would not fit on a command line, and would save little.
const MAX_NAMES: usize = 500;

/// A file in which the change adds or edits tests, their helpers or their data.
pub struct TestFile {
    pub path: String,
    /// Its test code.
    pub text: String,
    pub role: FileRole,
    /// It declares more tests than it did.
    pub adds_tests: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FileRole {
    Tests,
    /// Rust source with tests inside.
    InlineTests,
    Support,
}

#[derive(Default)]
pub struct TestChanges {
    pub files: Vec<TestFile>,
    /// What turns the base into the change without its fix.
    pub edits: BTreeMap<String, PathEdit>,
    /// The `edits` include build files, which the tests may need.
    pub includes_build_files: bool,
    /// The `edits` include files that may be part of the fix, so tests that pass with them show nothing.
    pub may_hold_fix: bool,
    /// Some tests cannot be taken apart from the fix, such as doctests and the tests of a new Rust module.
    pub has_inseparable_tests: bool,
}

/// How to run little more than the changed tests.
#[derive(Default)]
pub struct Selection {
    /// Other test files, to delete.
    pub left_out: Vec<String>,
    /// The tests to ask for, from runners whose tests are compiled together.
    pub names: Vec<String>,
}

impl Selection {
    pub fn is_empty(&self) -> bool {
        self.left_out.is_empty() && self.names.is_empty()
    }
}

impl TestChanges {
    pub async fn find(cx: &Context, plan: &Plan, head: &CommitId) -> Result<Self> {
        let (plan, base, head) = (plan.clone(), cx.base.clone(), head.clone());
        cx.read(move |history| Self::read(history, &plan, &base, &head)).await
    }

    fn read(history: &History, plan: &Plan, base: &CommitId, head: &CommitId) -> Result<Self> {
        let mut changes = Self::default();
        let text = |commit, path: &str| -> Result<String> {
            Ok(String::from_utf8_lossy(&history.file(commit, path)?.unwrap_or_default()).into_owned())
        };
        let mut build_files = Vec::new();
        for file in history.changes(base, head)? {
            let path = file.path;
            if TABLE.paths.tests.matches(&path) {
                changes.edits.insert(path.clone(), PathEdit::AsIn(head.clone()));
                if file.kind != ChangeKind::Deleted {
                    let role = if TABLE.paths.holds_tests(&path) { FileRole::Tests } else { FileRole::Support };
                    let new = if role == FileRole::Tests { text(head, &path)? } else { String::new() };
                    let adds_tests =
                        declared_tests(&new) > 0 && declared_tests(&new) > declared_tests(&text(base, &path)?);
                    changes.may_hold_fix |= !TABLE.paths.is_surely_for_tests(&path);
                    changes.files.push(TestFile { path, text: new, role, adds_tests });
                }
            } else if plan.is_defined_by(&path) || plan.installs_from(&path) {
                changes.includes_build_files |=
                    without_version(&text(base, &path)?) != without_version(&text(head, &path)?);
                build_files.push(path);
            } else if path.ends_with(".rs") {
                changes.add_rust_file(&path, file.kind, &text(base, &path)?, &text(head, &path)?);
            }
        }
        if changes.includes_build_files {
            changes.may_hold_fix = true;
            changes.edits.extend(build_files.into_iter().map(|path| (path, PathEdit::AsIn(head.clone()))));
        }
        history.added_text(Some(base), head, &mut |path, line| {
            let example = pattern!(r"(?-u)^\s*(>>> |iex> |if \(import\.meta\.vitest|//[/!] *(```|assert))");
            let is_source = || !TABLE.paths.tests.matches(path) && TABLE.language_of(path).is_some();
            changes.has_inseparable_tests |= example.is_match(&String::from_utf8_lossy(line)) && is_source();
        })?;
        Ok(changes)
    }

    fn add_rust_file(&mut self, path: &str, kind: ChangeKind, old: &str, new: &str) {
        let tests = rust_tests::test_code(new).unwrap_or_default();
        if tests == rust_tests::test_code(old).unwrap_or_default() {
            return;
        }
        match rust_tests::with_tests_of(old, new).filter(|_| kind != ChangeKind::Added) {
            Some(mixed) => {
                self.edits.insert(path.into(), PathEdit::Write(mixed.into()));
                if !tests.is_empty() {
                    let role = if declared_tests(&tests) > 0 { FileRole::InlineTests } else { FileRole::Support };
                    let adds_tests = declared_tests(&tests) > declared_tests(old);
                    self.files.push(TestFile { path: path.into(), text: tests, role, adds_tests });
                }
            }
            None => self.has_inseparable_tests = true,
        }
    }

    /// The changed files that hold tests, or all of them if none does.
    pub fn subjects(&self) -> Vec<&TestFile> {
        let with_tests: Vec<_> = self.files.iter().filter(|file| file.role != FileRole::Support).collect();
        if with_tests.is_empty() { self.files.iter().collect() } else { with_tests }
    }

    /// Which of these tests the changed files spell out.
    pub fn mentioned<'a>(&self, tests: impl Iterator<Item = &'a TestName> + Clone) -> BTreeSet<&'a TestName> {
        self.subjects().iter().flat_map(|file| file.mentioned(tests.clone())).collect()
    }

    /// `all_paths` are the change's files, and `results` those of a whole run on it.
    pub fn selection<'a>(&self, all_paths: impl Iterator<Item = &'a String>, results: &TestResults) -> Selection {
        let with_tests = || self.files.iter().filter(|file| file.role != FileRole::Support);
        if with_tests().next().is_none() {
            return Selection::default();
        }
        let is_word = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        let texts = with_tests().flat_map(|file| [&file.path, &file.text]);
        let words: HashSet<&str> = texts.flat_map(|text| text.split(|c| !is_word(c))).collect();
        // A file that the changed tests name may hold their helpers.
        let is_needed = |path: &str| {
            let stem = path.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default();
            self.edits.contains_key(path) || words.contains(stem) || stem.contains("helper")
        };
        let left_out = all_paths.filter(|path| TABLE.paths.discovered_tests.matches(path) && !is_needed(path));

        let titles: BTreeSet<&str> = results.tests.keys().map(TestName::title).collect();
        let names: Vec<String> = titles
            .iter()
            .filter(|title| !title.is_empty() && words.contains(*title))
            .map(|it| it.to_string())
            .collect();
        let is_compiled = with_tests().any(|file| !TABLE.paths.discovered_tests.matches(&file.path));
        match is_compiled {
            true if names.len() <= MAX_NAMES && names.len() < titles.len() => Selection { left_out: Vec::new(), names },
            true => Selection::default(),
            false => Selection { left_out: left_out.cloned().collect(), names: Vec::new() },
        }
    }
}

impl TestFile {
    /// Which of these tests the file spells out, in its code or in its own name.
    pub fn mentioned<'a>(&self, tests: impl Iterator<Item = &'a TestName>) -> impl Iterator<Item = &'a TestName> {
        let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let own = letters(&self.path) + &letters(&self.text);
        tests.filter(move |name| {
            Some(letters(name.title())).is_some_and(|title| !title.is_empty() && own.contains(&title))
        })
    }
}

fn declared_tests(code: &str) -> usize {
    let declaration = pattern!(
        r"(?m-u)^\s*((async )?def test|func Test|#\[(\w+::)*(test|rstest)\b|(it|test)[( ][\x22'`]|@Test\b|(public )?function test)"
    );
    declaration.find_iter(code).count()
}

/// A manifest or lock file without the lines that state a package's own version.
fn without_version(text: &str) -> Vec<&str> {
    let version = pattern!(r#"(?i)^\s*("?version"?\s*[:=]|<version>|s(pec)?\.version\s*=)|\bproject\(.*\bversion\b"#);
    text.lines().filter(|line| !version.is_match(line)).collect()
}
