//! Compares a check's run on a change with its run on the base, test by test. Nothing here runs anything.

use std::collections::HashMap;

use super::results::TestName;
use super::run::{Run, RunOutcome};
use crate::model::CheckOutcome;
use crate::text::{self, pattern};

#[derive(Debug, PartialEq)]
pub struct Comparison {
    pub outcome: CheckOutcome,
    /// Tests that fail and did not on the base.
    pub broken: Vec<TestName>,
    pub old_failures: Vec<TestName>,
    /// These two passed on the base.
    pub skipped: Vec<TestName>,
    pub removed: Vec<TestName>,
}

pub fn compare(base: &Run, change: &Run) -> Comparison {
    let (before, after) = (&base.tests, &change.tests);
    let (broken, old_failures): (Vec<_>, Vec<_>) =
        after.failed().cloned().partition(|name| after.tally(name).failed > before.tally(name).failed);
    let (mut skipped, mut removed) = (Vec::new(), Vec::new());
    for (name, was) in before.tests.iter().filter(|(_, tally)| tally.passed > 0) {
        let now = after.tally(name);
        if now.skipped > was.skipped && now.passed < was.passed {
            skipped.push(name.clone());
        } else if !after.has(name) {
            removed.push(name.clone());
        }
    }
    let lost_all = before.any_passed() && after.tests.is_empty();
    let is_worse = match (base.outcome, change.outcome) {
        (_, RunOutcome::Passed) | (RunOutcome::CouldNotRun, _) => false,
        (RunOutcome::Passed, _) => true,
        (on_base, on_change) => on_change != RunOutcome::Failed && on_change != on_base,
    };
    let outcome = match change.outcome {
        _ if is_worse || lost_all || !broken.is_empty() => CheckOutcome::Failed,
        RunOutcome::CouldNotRun => CheckOutcome::CouldNotRun,
        RunOutcome::Passed if old_failures.is_empty() => CheckOutcome::Passed,
        RunOutcome::Passed | RunOutcome::Failed if after.is_working() => CheckOutcome::NoNewFailures,
        _ => CheckOutcome::FailedOnBaseToo,
    };
    Comparison { outcome, broken, old_failures, skipped, removed }
}

/// Joins two runs on one commit into one in which only what failed twice has failed. Also returns the tests that
/// failed once and passed once.
pub fn best_of(first: Run, second: Run) -> (Run, Vec<TestName>) {
    let is_second_better = second.passed() || (first.tests.tests.len() < second.tests.tests.len());
    let (mut best, other) = if is_second_better { (second, first) } else { (first, second) };
    let mut flaky = Vec::new();
    for (name, theirs) in other.tests.tests {
        let ours = best.tests.tally(&name).clone();
        if theirs.failed < ours.failed && theirs.passed > ours.passed {
            best.tests.tests.insert(name.clone(), theirs);
            flaky.push(name);
        } else if theirs.failed > ours.failed && theirs.passed < ours.passed {
            flaky.push(name);
        }
    }
    (best, flaky)
}

/// The errors in the change's output that the base's does not have. Numbers do not count, as edits move lines.
pub fn new_errors(base_output: &str, change_output: &str) -> Vec<String> {
    let is_finding =
        |line: &&str| text::is_error(line) || pattern!(r"\.\w+[:(][0-9]+|^\s+[0-9]+:[0-9]+\s").is_match(line);
    let gist = |line: &str| {
        pattern!(r"[!-~]*/(tmp|checks-[0-9]+)/[!-~]*|0x[0-9a-f]+|[0-9.]+ ?(m?s\b)?|s\b|\s+")
            .replace_all(line, "")
            .into_owned()
    };
    let mut known: HashMap<String, usize> = HashMap::new();
    for line in base_output.lines().filter(is_finding) {
        *known.entry(gist(line)).or_default() += 1;
    }
    let mut new = Vec::new();
    for line in change_output.lines().filter(is_finding) {
        match known.get_mut(&gist(line)) {
            Some(count @ 1..) => *count -= 1,
            _ => new.push(text::for_terminal(line).into_owned()),
        }
    }
    new
}

#[cfg(test)]
pub mod tests {
    use std::path::Path;

    use super::*;
    use crate::gate::results::Collector;

    /// A run with this exit status, and tests such as `a -b ~c`: `a` passes, `b` fails and `c` is skipped.
    pub fn run(status: i32, tests: &str) -> Run {
        let line = |test: &str| match test.split_at(1) {
            ("-", name) => format!("not ok - {name}\n"),
            ("~", name) => format!("ok - {name} # SKIP\n"),
            _ => format!("ok - {test}\n"),
        };
        let mut collector = Collector::new(Path::new("/checkout"));
        collector.read_log(&format!("1..0\n{}", tests.split_whitespace().map(line).collect::<String>()));
        let outcome = match status {
            0 => RunOutcome::Passed,
            124 => RunOutcome::TimedOut,
            127 => RunOutcome::CouldNotRun,
            _ => RunOutcome::Failed,
        };
        Run { outcome, tests: collector.finish(), ..Run::not_started("", Path::new("")) }
    }

    fn names(names: &[TestName]) -> String {
        names.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_what_is_worse_than_the_base_fails() {
        use CheckOutcome::{CouldNotRun, Failed, FailedOnBaseToo, NoNewFailures, Passed};
        let cases = [
            ((0, "a"), (0, "a b"), Passed, ""),
            ((1, "a -b"), (0, "a b"), Passed, ""),
            ((1, "a -b"), (1, "a -b c"), NoNewFailures, ""),
            ((1, "a -b"), (1, "-a -b"), Failed, "a"),
            ((1, "a -b"), (1, "a -b -new"), Failed, "new"),
            ((1, "a -a"), (1, "-a -a"), Failed, "a"),
            ((1, "a -b"), (1, ""), Failed, ""),
            ((1, "a -b c"), (1, "a -b"), NoNewFailures, ""),
            ((1, "a -b"), (124, "a -b"), Failed, ""),
            ((0, "a"), (0, "-a"), Failed, "a"),
            ((0, "a"), (0, ""), Failed, ""),
            ((0, "a"), (1, "a"), Failed, ""),
            ((0, ""), (127, ""), Failed, ""),
            ((1, ""), (1, ""), FailedOnBaseToo, ""),
            ((1, "-b"), (1, "-b"), FailedOnBaseToo, ""),
            ((124, "a"), (124, "a"), FailedOnBaseToo, ""),
            ((1, "a -b -c -d -e -f -g -h -i -j -k -l"), (1, "a -b -c -d -e -f -g -h -i -j -k -l"), FailedOnBaseToo, ""),
            ((127, ""), (127, ""), CouldNotRun, ""),
        ];
        for (base, change, outcome, broken) in cases {
            let found = compare(&run(base.0, base.1), &run(change.0, change.1));
            assert_eq!((found.outcome, names(&found.broken).as_str()), (outcome, broken), "{base:?} {change:?}");
        }
    }

    #[test]
    fn old_failures_and_skipped_and_removed_tests_are_named() {
        let found = compare(&run(1, "a b c -d ~e"), &run(1, "a ~b -d ~e"));
        let lists = [&found.old_failures, &found.skipped, &found.removed].map(|list| names(list));
        assert_eq!((found.outcome, lists), (CheckOutcome::NoNewFailures, ["d", "b", "c"].map(String::from)));
    }

    #[test]
    fn a_test_is_flaky_only_if_it_was_seen_to_pass() {
        let (best, flaky) = best_of(run(1, "-a b -c -d"), run(1, "a -b -c"));
        assert_eq!(names(&best.tests.failed().cloned().collect::<Vec<_>>()), "c d");
        assert_eq!(names(&flaky), "a b");
    }

    #[test]
    fn errors_that_only_moved_are_not_new() {
        let base = "a.py:3:1: F401 unused `os`\nFound 1 error in 0.3s";
        let change = "a.py:9:1: F401 unused `os`\na.py:12:5: F821 undefined `x`\nFound 2 errors in 12ms";
        assert_eq!(new_errors(base, change), ["a.py:12:5: F821 undefined `x`"]);
    }
}
