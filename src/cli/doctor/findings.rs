//! What `bib doctor` has found, and how it is shown.

use std::sync::Arc;

use derive_more::Display;
use parking_lot::Mutex;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::event::{Event, Events};
use crate::model::Checks;
use crate::ui::{self, Page};

#[derive(Debug, Clone, Copy, PartialEq, Display, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    #[display("ok")]
    Ok,
    #[display("warning")]
    Warning,
    #[display("PROBLEM")]
    Problem,
}

#[derive(Serialize)]
struct Finding {
    subject: &'static str,
    level: Level,
    detail: String,
    remedy: Option<String>,
    /// A value for the `checks` setting.
    #[serde(skip_serializing_if = "Option::is_none")]
    checks: Option<Checks>,
}

#[derive(Clone, Default)]
pub struct Findings(Arc<Mutex<Vec<Finding>>>);

impl Findings {
    fn add(&self, subject: &'static str, level: Level, detail: String, remedy: Option<String>) {
        self.0.lock().push(Finding { subject, level, detail, remedy, checks: None });
    }

    pub fn plan(&self, detail: String, checks: Checks) {
        self.0.lock().push(Finding { subject: "checks", level: Level::Ok, detail, remedy: None, checks: Some(checks) });
    }

    pub fn fine(&self, subject: &'static str, detail: impl Into<String>) {
        self.add(subject, Level::Ok, detail.into(), None);
    }

    pub fn warning(&self, subject: &'static str, error: Error) {
        self.add(subject, Level::Warning, error.to_string(), error.hint);
    }

    pub fn problem(&self, subject: &'static str, error: Error) {
        self.add(subject, Level::Problem, error.to_string(), error.hint);
    }

    /// Records how something went, and hands on its result for the checks that build on it.
    pub fn check<T>(&self, subject: &'static str, result: Result<T>, describe: impl FnOnce(&T) -> String) -> Option<T> {
        result.inspect(|value| self.fine(subject, describe(value))).map_err(|error| self.problem(subject, error)).ok()
    }

    /// Events whose warnings become findings.
    pub fn events(&self, subject: &'static str) -> Events {
        let findings = self.clone();
        Events::default().with_reader(move |_, event| {
            if let Event::Warning(words) | Event::Info(words) = event {
                findings.add(subject, Level::Warning, words.clone(), None);
            }
        })
    }

    /// Returns whether bib can work here.
    pub fn print(&self, json: bool) -> Result<bool> {
        let findings = self.0.lock();
        let problems = findings.iter().filter(|finding| finding.level == Level::Problem).count();
        if json {
            return ui::print_json(&*findings).map(|()| problems == 0);
        }
        let mut page = Page::default();
        for Finding { subject, level, detail, remedy, .. } in findings.iter() {
            let words = remedy.iter().fold(detail.clone(), |words, remedy| format!("{words}\nhint: {remedy}"));
            page.hanging(&format!("{:9}{subject:12}", level.to_string()), &words);
        }
        if let Some(checks) = findings.iter().find_map(|finding| finding.checks.as_ref()) {
            page.line("").line("To keep or change these checks, put this under `checks` in a configuration file:");
            page.json_text(&as_json(checks)).line("");
        }
        page.line("").line(&match problems {
            0 => "Found nothing in the way. `bib queue` shows what bib would work on.".to_owned(),
            1 => "One problem stands in the way.".to_owned(),
            _ => format!("{problems} problems stand in the way."),
        });
        page.print().map(|_| problems == 0)
    }
}

/// JSON with a line for each check or rule.
fn as_json(Checks { setup, always, rules, otherwise }: &Checks) -> String {
    fn list(key: &str, entries: &[impl Serialize]) -> Option<String> {
        let lines: Vec<String> = entries.iter().flat_map(serde_json::to_string).collect();
        if lines.is_empty() { None } else { Some(format!("  \"{key}\": [\n    {}\n  ]", lines.join(",\n    "))) }
    }
    let lists = [list("setup", setup), list("always", always), list("rules", rules), list("otherwise", otherwise)];
    format!("{{\n{}\n}}", lists.into_iter().flatten().collect::<Vec<_>>().join(",\n"))
}
