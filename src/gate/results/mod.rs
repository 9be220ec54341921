//! Reads the names and results of single tests from what test runners write.
//!
//! There is one small reader for each format. Reports come from code that an agent wrote, so a reader takes any
//! input, keeps what it understood, and holds a bounded amount of it.

mod json;
mod junit;
mod lines;
mod tap;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use super::table::{Language, TABLE};
use crate::text::{self, pattern};

const SEPARATOR: &str = " > ";
const MAX_NAME_BYTES: usize = 500;
const MAX_MESSAGE_BYTES: usize = 2000;
/// Beyond this many failures, only names are kept.
const MAX_MESSAGES: usize = 500;
/// In a small suite, this many failures can outnumber the rest and still be the project's own.
const FEW_FAILURES: usize = 10;
const MAX_TESTS: usize = 500_000;
const MAX_REPORT_BYTES: u64 = 256 << 20;

/// A test's file, class or package, and then its own name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TestName(String);

impl TestName {
    /// The test's own name as its source would spell it, without the parameters that a runner adds.
    pub fn title(&self) -> &str {
        let last = self.0.rsplit(SEPARATOR).next().unwrap_or_default();
        last.split(['[', '(', '/']).next().unwrap_or_default().trim()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    Failed,
    #[serde(other)]
    Skipped,
}

/// How the tests of one name ended. Names repeat, and a new failure must not hide behind an old one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub passed: u32,
    pub failed: u32,
    pub skipped: u32,
    /// About the first failure, where the format has it.
    pub message: String,
}

/// All the tests that one run named.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TestResults {
    pub tests: BTreeMap<TestName, Tally>,
    /// The languages of the runners, where their formats say.
    pub languages: BTreeSet<Language>,
}

impl TestResults {
    pub fn any_passed(&self) -> bool {
        self.tests.values().any(|tally| tally.passed > 0)
    }

    /// Whether the suite works well enough to show a regression. Where most of it fails, something is missing on
    /// this machine, and the few tests that pass say little.
    pub fn is_working(&self) -> bool {
        let (passed, failed) = (self.tests.values().filter(|tally| tally.passed > 0).count(), self.failed().count());
        passed > 0 && failed <= passed.max(FEW_FAILURES)
    }

    pub fn any_failed(&self) -> bool {
        self.failed().next().is_some()
    }

    pub fn failed(&self) -> impl Iterator<Item = &TestName> {
        self.tests.iter().filter(|(_, tally)| tally.failed > 0).map(|(name, _)| name)
    }

    pub fn has(&self, name: &TestName) -> bool {
        self.tests.contains_key(name)
    }

    /// All zero for a test that did not appear.
    pub fn tally(&self, name: &TestName) -> &Tally {
        static ABSENT: Tally = Tally { passed: 0, failed: 0, skipped: 0, message: String::new() };
        self.tests.get(name).unwrap_or(&ABSENT)
    }
}

/// Gathers the results of one run.
pub struct Collector {
    results: TestResults,
    /// With a slash at its end. It is taken out of names, which must be the same in every checkout.
    checkout: String,
    /// The language of the report that is being read.
    language: Option<Language>,
    failures: usize,
}

impl Collector {
    pub fn new(checkout: &Path) -> Self {
        let checkout = format!("{}/", checkout.display());
        Self { results: TestResults::default(), checkout, language: None, failures: 0 }
    }

    /// Reads a report. Its `path` is relative to the folder of reports, and tells the format. If the path starts with
    /// the name of a language and a dash or a slash, the tests are that language's.
    pub fn read_report(&mut self, path: &str, content: impl Read) {
        let content = BufReader::new(content.take(MAX_REPORT_BYTES));
        let (prefix, rest) = path.split_once(['-', '/']).unwrap_or_default();
        self.language = TABLE.language_named(prefix);
        match path.rsplit('.').next().unwrap_or_default() {
            "xml" | "trx" => junit::read(content, self),
            "json" => json::read_summary(content, self),
            "jsonl" => json::read_events(content, self),
            "t" | "tap" => tap::read_file(if self.language.is_some() { rest } else { path }, content, self),
            _ => {}
        }
    }

    /// Reads what a command printed. Call it after the reports.
    pub fn read_log(&mut self, log: &str) {
        let log = pattern!(r"\x1b\[[0-9;]*[A-Za-z]|\r").replace_all(log, "");
        lines::read(&log, self);
        // Runners that wrote a report may print the same tests as TAP, and so may the programs that CTest starts.
        if self.is_empty() {
            self.language = None;
            tap::read_log(&log, self);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.results.tests.is_empty()
    }

    pub fn finish(self) -> TestResults {
        self.results
    }

    fn add<'a>(&mut self, parts: impl IntoIterator<Item = &'a str>, status: Status, message: &str) {
        let parts: Vec<&str> = parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).collect();
        let name = parts.join(SEPARATOR).replace(&self.checkout, "");
        // Addresses and temporary folders differ from run to run.
        let name = pattern!(r"0x[0-9a-f]{8,}|[!-~]*/bib-[0-9a-f]{10}-[A-Za-z0-9]+").replace_all(&name, "…");
        if name.is_empty() || self.results.tests.len() >= MAX_TESTS {
            return;
        }
        let name = text::cut(&name.replace(char::is_control, " "), MAX_NAME_BYTES).into_owned();
        self.results.languages.extend(self.language.clone());
        let tally = self.results.tests.entry(TestName(name)).or_default();
        match status {
            Status::Passed => tally.passed += 1,
            Status::Skipped => tally.skipped += 1,
            Status::Failed => {
                tally.failed += 1;
                self.failures += 1;
                if tally.message.is_empty() && self.failures <= MAX_MESSAGES {
                    let message = message.trim().replace(&self.checkout, "");
                    tally.message = text::head_and_tail(&message, MAX_MESSAGE_BYTES).into_owned();
                }
            }
        }
    }
}

/// The lines of a report, whatever bytes it holds.
fn lines_of(content: impl BufRead) -> impl Iterator<Item = String> {
    content.split(b'\n').map_while(Result::ok).map(|line| String::from_utf8_lossy(&line).trim_end().to_owned())
}
