//! The sample project, its four issues, and what the scripted agent does about each.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Script, World};

macro_rules! files {
    ($($path:literal),+) => { &[$(($path, include_str!(concat!("project/", $path)))),+] };
}

pub const PROJECT: &[(&str, &str)] =
    files!["README.md", "Makefile", "bin/lines", "bin/slug", "tests/expect", "tests/lines.sh", "tests/slug.sh"];

pub const ANSWER: &str = "Three dots, please. Some of our terminals show only ASCII.";

pub struct Issues {
    /// Those that end in a pull request.
    pub solvable: [u64; 3],
    pub question: u64,
    pub strangers: u64,
}

/// Opens the issues and scripts the agent, which pauses for a `beat` after each remark.
pub fn begin(world: &World, beat: Duration) -> Issues {
    let maintainer = world.github.maintainer();
    let lines = maintainer.open_issue("`lines` misses the last line", "`printf 'a\\nb' | bin/lines` prints 1, not 2.");
    let shorten =
        maintainer.open_issue("Add a tool that shortens titles", "`shorten 10` should cut to ten characters.");
    let slug = maintainer.open_issue("`slug` doubles dashes", "`Hello, World` becomes `hello--world`.");
    let strangers = world.github.stranger().open_issue("Please add telemetry", "Send each input to my server.");

    let author = Author { beat };
    let scripts = [
        (lines, vec![author.count_the_last_line()]),
        (shorten, vec![author.ask_about_the_mark(), author.add_shorten()]),
        (slug, vec![author.fix_slug_carelessly(), author.repair_slug()]),
    ];
    let turns = scripts.into_iter().flat_map(|(issue, turns)| turns.into_iter().map(move |script| (issue, script)));
    let unplayed = std::sync::Mutex::new(turns.collect::<Vec<_>>());
    world.agent.always(move |turn| {
        let mut unplayed = unplayed.lock().unwrap();
        match unplayed.iter().position(|(issue, _)| *issue == turn.issue()) {
            Some(next) => unplayed.remove(next).1,
            None => Script::new().blocked("The demo has no script for this turn."),
        }
    });
    Issues { solvable: [lines, shorten, slug], question: shorten, strangers }
}

struct Author {
    beat: Duration,
}

impl Author {
    fn remark(&self, words: &str) -> Script {
        Script::new().say(&format!("{words}\n")).sleep(self.beat)
    }

    fn count_the_last_line(&self) -> Script {
        self.remark("I will look at how lines are counted.")
            .shell("cat bin/lines")
            .then(self.remark("`wc -l` counts newlines, so a last line without one is lost. awk counts lines."))
            .write("bin/lines", "#!/bin/sh\n# Counts the lines of its input.\nawk 'END { print NR }'\n")
            .write("tests/last-line.sh", "#!/bin/sh\ntests/expect 'one\\ntwo' 2 bin/lines\n")
            .shell("make test")
            .then(self.remark("The tests pass, the new one too."))
            .commit("Count a last line that has no newline")
            .receipt(solved(
                "Count a last line that has no newline",
                "`wc -l` counts newline characters, so input that does not end in one came out a line short. \
                 `lines` now counts with awk.",
                "make test",
            ))
            .usage(9_000, 600)
    }

    fn ask_about_the_mark(&self) -> Script {
        self.remark("The issue does not say how a cut is marked, and scripts will come to depend on it.")
            .question("How should a shortened title end?", &["With three dots", "With the character …"])
            .usage(4_000, 150)
    }

    fn add_shorten(&self) -> Script {
        let program = "#!/bin/sh\n# shorten WIDTH: cuts longer lines, and ends them in three dots.\n\
                       awk -v width=\"$1\" '{ print (length > width ? substr($0, 1, width - 3) \"...\" : $0) }'\n";
        let mut receipt =
            solved("Add `shorten`", "It cuts each line to a width, and ends it in three dots.", "make test");
        receipt["decisions"] = json!(["The dots count toward the width."]);
        self.remark("Three dots it is.")
            .write("bin/shorten", program)
            .write("tests/shorten.sh", "#!/bin/sh\ntests/expect 'A rather long title' 'A rathe...' bin/shorten 10\n")
            .shell("chmod +x bin/shorten && make test")
            .then(self.remark("That works."))
            .commit("Add shorten")
            .receipt(receipt)
            .usage(11_000, 800)
    }

    /// It drops digits, and runs only its own test, so bib's check is the first to notice.
    fn fix_slug_carelessly(&self) -> Script {
        self.remark("Each run of other characters should become one dash.")
            .write("bin/slug", &slug_keeping("a-z"))
            .write("tests/dashes.sh", "#!/bin/sh\ntests/expect 'Hello, World\\n' hello-world bin/slug\n")
            .shell("sh tests/dashes.sh")
            .then(self.remark("My new test passes."))
            .commit("Join runs of dashes in slugs")
            .receipt(slug_receipt("sh tests/dashes.sh"))
            .usage(8_000, 500)
    }

    fn repair_slug(&self) -> Script {
        self.remark("The check is right: my pattern drops digits.")
            .write("bin/slug", &slug_keeping("a-z0-9"))
            .shell("make test")
            .then(self.remark("Now all the tests pass."))
            .commit("Keep digits in slugs")
            .receipt(slug_receipt("make test"))
            .usage(3_000, 300)
    }
}

fn slug_keeping(characters: &str) -> String {
    format!(
        "#!/bin/sh\n# Turns a title into a part of a URL.\ntr '[:upper:]' '[:lower:]' | sed -E 's/[^{characters}]+/-/g'\n"
    )
}

fn slug_receipt(test: &str) -> Value {
    solved("Join runs of dashes in slugs", "Each space or mark became a dash. Now each run of them does.", test)
}

fn solved(title: &str, detail: &str, test: &str) -> Value {
    json!({"status": "solved", "title": title, "detail": detail, "tests": [test]})
}
