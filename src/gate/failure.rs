//! What goes back to the agent, and how two failures are known to be the same.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::compare::Comparison;
use super::plan::{SetupFailure, Step};
use super::run::Run;
use crate::model::sha256_hex;
use crate::text;

/// The output that one failure may quote, over all its checks.
const OUTPUT_BYTES: usize = 12_000;
/// How many tests a list names, and how many of those come with their message.
const MAX_LISTED: usize = 30;
const MAX_EXPLAINED: usize = 5;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    /// One line, with no output in it.
    pub summary: String,
    /// For the agent: what went wrong, with the relevant output.
    pub detail: String,
    /// Equal for the same failure, whatever its timings, ids and temporary paths.
    pub fingerprint: String,
}

impl Failure {
    pub(super) fn new(summary: String, detail: String) -> Self {
        Self { fingerprint: fingerprint(&detail), summary, detail }
    }

    pub(super) fn of_setup(SetupFailure { step, ending, output, .. }: &SetupFailure) -> Self {
        let detail = format!("`{}` failed ({ending}).\n\n{}", step.line(), quoted(output));
        Self::new(format!("set-up {} failed", text::code(&step.name)), detail)
    }

    pub(super) fn of_checks(red: &[RedCheck]) -> Self {
        let (mut sections, mut prints) = (Vec::new(), String::new());
        for check in red {
            let (tests, output) = (check.broken_tests(), check.run.output());
            let mut section = format!("`{}` failed ({}).\n\n", check.step.line(), check.run.ending);
            if !tests.is_empty() {
                section += &format!("Your change breaks these tests:\n\n{tests}\n");
            }
            if !check.new_errors.is_empty() {
                let errors = text::head_and_tail(&check.new_errors.join("\n"), OUTPUT_BYTES / 4).into_owned();
                section +=
                    &format!("It fails without your change too, but these errors are new:\n\n{}\n\n", quoted(&errors));
            }
            if !check.comparison.old_failures.is_empty() {
                let old = list(check.comparison.old_failures.iter().map(|name| format!("- {name}\n")));
                section += &format!("These fail without your change too, and are not yours to mend:\n\n{old}\n");
            }
            sections.push(section + &quoted(&text::telling_part(&output, OUTPUT_BYTES / red.len())));
            // Without messages from the runner, only the output tells one wrong value from another.
            let has_messages =
                check.comparison.broken.iter().any(|name| !check.run.tests.tally(name).message.is_empty());
            let particulars = if has_messages { &tests } else { &output };
            prints += &fingerprint(&format!("{}\n{}\n{particulars}", check.step.name, check.run.ending));
        }
        let names: Vec<String> = red.iter().map(|check| text::code(&check.step.name)).collect();
        let noun = if red.len() == 1 { "check" } else { "checks" };
        Self {
            summary: format!("{noun} {} failed", names.join(", ")),
            detail: sections.join("\n\n"),
            fingerprint: sha256_hex(prints),
        }
    }
}

/// A check whose run on the change the agent should hear about.
pub struct RedCheck<'a> {
    pub step: &'a Step,
    pub run: &'a Run,
    pub comparison: &'a Comparison,
    /// Lines of its output that the base's, which is red too, does not have.
    pub new_errors: &'a [String],
}

impl RedCheck<'_> {
    fn broken_tests(&self) -> String {
        list(self.comparison.broken.iter().enumerate().map(|(index, name)| {
            let message = &self.run.tests.tally(name).message;
            let lines = message.lines().filter(|_| index < MAX_EXPLAINED).map(|line| format!("    {line}\n"));
            format!("- {name}\n{}", text::for_terminal(&lines.collect::<String>()))
        }))
    }
}

fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().saturating_sub(MAX_LISTED);
    let listed: String = items.take(MAX_LISTED).collect();
    if more == 0 { listed } else { format!("{listed}- and {more} more\n") }
}

fn quoted(output: &str) -> String {
    if output.trim().is_empty() { "It printed nothing.".into() } else { text::fenced(output) }
}

/// Hashes the set of lines, since parallel tests finish in any order. Other numbers stay: a wrong value that
/// has changed, or fewer failing tests, is progress.
fn fingerprint(output: &str) -> String {
    static VARYING: LazyLock<Regex> = LazyLock::new(|| {
        let parts = [
            r"\x1b\[[0-9;]*[a-zA-Z]",
            r"^\s*(Compiling|Checking|Download|Updating|Locking|Blocking|Adding|Fresh|\[INFO\] Download|go: downloading).*",
            r"[^\s'\x22(]*/(tmp|var/folders)/[^\s'\x22)]*|[^\s'\x22(]*/checks-[0-9]+",
            r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ]?[0-9:._]*Z?|[0-9]+:[0-9]{2}:[0-9]{2}[0-9.]*",
            r"[0-9][0-9.]* ?(ns|µs|us|ms|s|secs?|seconds?|m|mins?)(?-u:\b)|[0-9]+m[0-9.]+s",
            r"(?i-u:\b(duration(_ms)?|time|elapsed|took|pid|port|seed|process|node)[:= ]+[0-9][0-9.:]*)",
            r"0x[0-9a-fA-F]+|(?-u:\b)[0-9a-f]{7,}(-[0-9a-f]{4,})*(?-u:\b)|' \([0-9]+\)",
            r":[0-9]+|line [0-9]+",
        ];
        Regex::new(&parts.join("|")).expect("the patterns are valid")
    });
    let lines: BTreeSet<_> = output.lines().map(|line| VARYING.replace_all(line, "").trim().to_owned()).collect();
    sha256_hex(lines.into_iter().collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_the_same_whatever_its_timings_ids_and_paths() {
        let first = "   Compiling itoa v1.0.1\ntest a ... ok\ntest b ... FAILED\nthread 'b' (412) panicked at src/lib.rs:10:5\n\
                     no /tmp/.tmpAb12/x in /w/clone-scratch/checks-0/src at 0x7f00aa\n# duration_ms 41.5\nfinished in 0.31s";
        let second = "test b ... FAILED\ntest a ... ok\nthread 'b' (9977) panicked at src/lib.rs:12:5\n\
                      no /tmp/.tmpZz9/x in /w/clone-scratch/checks-1/src at 0x5511\n# duration_ms 7\nfinished in 1m 2s";
        assert_eq!(fingerprint(first), fingerprint(second));
    }

    #[test]
    fn another_test_or_value_is_another_failure() {
        assert_ne!(fingerprint("test a ... FAILED"), fingerprint("test b ... FAILED"));
        assert_ne!(fingerprint("expected 3, got 4"), fingerprint("expected 3, got 5"));
    }
}
