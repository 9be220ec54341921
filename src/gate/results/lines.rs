//! Runners that print a line for each test: Cargo, Go, CTest, Meson, Automake and minitest.

use regex::Captures;
use serde::Deserialize;

use super::{Collector, Status};
use crate::gate::table::TABLE;
use crate::text::pattern;

pub fn read(log: &str, tests: &mut Collector) {
    type Reader = fn(&str, &mut Collector);
    let readers: [(&str, Reader); 5] =
        [("rust", libtest), ("go", go), ("go", go_json), ("ruby", minitest), ("c", build_tools)];
    for (language, reader) in readers {
        tests.language = TABLE.language_named(language);
        reader(log, tests);
    }
}

fn status(word: &str) -> Status {
    match word.to_ascii_lowercase().as_str() {
        "ok" | "pass" | "passed" | "." | "xfail" | "expectedfail" => Status::Passed,
        "ignored" | "skip" | "skipped" | "s" | "disabled" => Status::Skipped,
        _ => Status::Failed,
    }
}

fn part<'a>(found: &Captures<'a>, name: &str) -> &'a str {
    found.name(name).map_or("", |part| part.as_str())
}

/// Rust's own harness, and nextest.
fn libtest(log: &str, tests: &mut Collector) {
    let line = pattern!(concat!(
        r"(?m-u)^(?: +Running (?:(?u:.*) \()?(?u:.*)deps/(?<program>\w+)-[0-9a-f]+\)?$",
        r"|   Doc-tests (?<documented>\w+)$",
        r"|test (?<name>(?u:.+?))(?: - should panic| - compile fail| - compile)? \.\.\. (?<status>ok|FAILED|ignored)\b",
        r"| +(?<verdict>PASS|FAIL|TIMEOUT|SIG[A-Z]+) \[[ 0-9.s]+\] (?:\([ 0-9/]+\) )?(?<binary>[!-~]+) (?<test>[!-~]+)$",
        r"|  process didn't exit successfully: `(?u:.*)deps/(?<crashed>\w+)-[0-9a-f]+)",
    ));
    let mut program = "";
    for found in line.captures_iter(log) {
        if let Some(name) = found.name("name") {
            // A doctest is named after its line, which any edit above it moves.
            let name = pattern!(r" \(line [0-9]+\)$").replace(name.as_str(), "");
            let (module, name) = name.rsplit_once("::").filter(|_| !name.contains(' ')).unwrap_or(("", &name));
            tests.add([program, module, name], status(&found["status"]), "");
        } else if let Some(name) = found.name("test") {
            let (module, name) = name.as_str().rsplit_once("::").unwrap_or(("", name.as_str()));
            tests.add([&found["binary"], module, name], status(&found["verdict"]), "");
        } else if let Some(crashed) = found.name("crashed") {
            tests.add([crashed.as_str()], Status::Failed, "The test program ended early.");
        } else {
            program = found.name("program").map_or(part(&found, "documented"), |name| name.as_str());
        }
    }
}

/// `go test -v`, which names the package after its tests.
fn go(log: &str, tests: &mut Collector) {
    let line = pattern!(
        r"(?m-u)--- (?<status>PASS|FAIL|SKIP): (?<name>(?u:\S+)) \([0-9.]+s\)$|^(?<ending>ok  |FAIL)\t(?<package>[!-~]+)"
    );
    let mut pending = Vec::new();
    for found in line.captures_iter(log) {
        let Some(package) = found.name("package") else {
            pending.push((part(&found, "name"), status(&found["status"])));
            continue;
        };
        if &found["ending"] == "FAIL" && !pending.iter().any(|(_, status)| *status == Status::Failed) {
            tests.add([package.as_str()], Status::Failed, "The package does not build, or its tests ended early.");
        }
        for (name, status) in pending.drain(..) {
            tests.add([package.as_str(), name], status, "");
        }
    }
}

/// `go test -json`.
fn go_json(log: &str, tests: &mut Collector) {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Event {
        action: String,
        package: String,
        #[serde(default)]
        test: String,
    }
    let lines = log.lines().filter(|line| line.starts_with(r#"{"Time":"#));
    for Event { action, package, test } in lines.flat_map(serde_json::from_str) {
        if action == "fail" || (!test.is_empty() && ["pass", "skip"].contains(&action.as_str())) {
            tests.add([package.as_str(), &test], status(&action), "");
        }
    }
}

/// `minitest -v`. Whatever a test prints comes between its name and its result.
fn minitest(log: &str, tests: &mut Collector) {
    if !log.contains("# Running:") {
        return;
    }
    // A spec's number moves when one is added before it.
    let line = pattern!(
        r"(?m)^(?<class>.+?)#(?:test_[0-9]{4}_(?<spec>.*?)|(?<name>test_.*?)) = (?s:.*?)[0-9]+\.[0-9]+ s = (?<status>[.FES])"
    );
    for found in line.captures_iter(log) {
        tests.add([&found["class"], part(&found, "spec"), part(&found, "name")], status(&found["status"]), "");
    }
    if log.matches("# Running:").count() > pattern!(r"(?m)^[0-9]+ runs, ").find_iter(log).count() {
        tests.add(["minitest"], Status::Failed, "The tests ended early.");
    }
}

/// CTest, Meson and Automake, where each test is a program.
fn build_tools(log: &str, tests: &mut Collector) {
    let ctest = pattern!(
        r"(?m)^ *[0-9]+/[0-9]+ Test +#[0-9]+: (?<name>.+?) \.* *(?:\*\*\*)?(?:Not Run \()?(?<status>Passed|Failed|Skipped|Disabled|Timeout|Exception|Not Run|Subprocess)"
    );
    // Meson shows suites only once some test has one, so they are left out.
    let meson = pattern!(
        r"(?m)^ *[0-9]+/[0-9]+ (?:[!-~]+ [/-] )?(?:[!-9;-~]+:)?(?<name>.+?) +(?<status>OK|FAIL|SKIP|TIMEOUT|ERROR|EXPECTEDFAIL|UNEXPECTEDPASS|INTERRUPT) +[0-9.]+s"
    );
    let automake = pattern!(r"(?m)^(?<status>PASS|FAIL|SKIP|XFAIL|XPASS|ERROR): (?<name>.+)$");
    let formats = [(ctest, " Test "), (meson, "meson-logs"), (automake, "Testsuite summary")];
    for (line, _) in formats.iter().filter(|(_, sign)| log.contains(sign)) {
        for found in line.captures_iter(log) {
            tests.add([&found["name"]], status(&found["status"]), "");
        }
    }
}
