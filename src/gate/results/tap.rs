//! The Test Anything Protocol (TAP): Perl's tests, Ava, tape, Bats and many hand-written runners.

use std::io::BufRead;

use super::{Collector, Status, lines_of};
use crate::text::pattern;

/// Stands for the tests that a program announced and did not run.
const UNFINISHED: &str = "(runs to its end)";

/// The output of one test program.
pub fn read_file(file: &str, content: impl BufRead, tests: &mut Collector) {
    read(file, lines_of(content), tests);
}

/// A log counts as TAP only if it has a plan or a version line, since any program may print "ok".
pub fn read_log(log: &str, tests: &mut Collector) {
    if pattern!(r"(?m)^(1\.\.[0-9]+( |$)|TAP version [0-9]+$)").is_match(log) {
        read("", log.lines(), tests);
    }
}

fn read(file: &str, lines: impl Iterator<Item = impl AsRef<str>>, tests: &mut Collector) {
    let result = pattern!(r"^(not )?ok(?: +[0-9]+)?(?: +-)?(?: +(.*?))??(?: +# *(?i:(skip|todo)|time=).*)?$");
    // The open groups, each with the indentation of its `# Subtest` line.
    let mut groups: Vec<(usize, String)> = Vec::new();
    // tape names a test in a comment, and its assertions in the results.
    let (mut has_version, mut heading) = (false, String::new());
    let (mut planned, mut seen, mut in_yaml) = (None, 0, false);
    for whole in lines {
        let line = whole.as_ref().trim_start();
        let depth = whole.as_ref().len() - line.len();
        if in_yaml && depth > 0 || line.is_empty() {
            in_yaml &= line != "...";
            continue;
        }
        in_yaml = line == "---" && depth > 0;
        has_version |= line.starts_with("TAP version");
        if let Some(name) = line.strip_prefix("# Subtest: ") {
            groups.retain(|(outer, _)| *outer < depth);
            groups.push((depth, name.into()));
            heading.clear();
        } else if let Some(comment) = line.strip_prefix("# ") {
            if has_version && depth == 0 && groups.is_empty() {
                heading = comment.into();
            }
        } else if let Some(plan) = pattern!(r"^1\.\.([0-9]{1,9})( |$)").captures(line) {
            if depth == 0 {
                *planned.get_or_insert(0) += plan[1].parse::<u64>().unwrap_or_default();
            }
        } else if let Some(found) = result.captures(line) {
            groups.retain(|(outer, _)| *outer < depth);
            seen += u64::from(depth == 0);
            let status = match (found.get(3), found.get(1)) {
                (Some(_), _) => Status::Skipped,
                (None, Some(_)) => Status::Failed,
                (None, None) => Status::Passed,
            };
            // Numbers move when a test is added, so tests without a name are counted together.
            let name = found.get(2).map_or("(unnamed)", |name| name.as_str());
            let parts = [file, &heading].into_iter().chain(groups.iter().map(|(_, name)| name.as_str()));
            // Ava puts the file in front only when there are several, and a name must not depend on that.
            tests.add(parts.chain(name.rsplit(" › ").next()), status, "");
        }
    }
    if planned.is_none_or(|planned| seen < planned) {
        tests.add([file, UNFINISHED], Status::Failed, "The tests stopped before the end of their plan.");
    }
}
