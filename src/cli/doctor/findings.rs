//! What `bib doctor` has found, and how it is shown.

use std::sync::{Arc, Mutex, PoisonError};

use derive_more::Display;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::event::{Event, Events};
use crate::{text, ui};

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
}

#[derive(Clone, Default)]
pub struct Findings(Arc<Mutex<Vec<Finding>>>);

impl Findings {
    fn add(&self, subject: &'static str, level: Level, detail: String, remedy: Option<String>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(Finding { subject, level, detail, remedy });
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
    pub fn print(&self, json: bool) -> bool {
        let findings = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let problems = findings.iter().filter(|finding| finding.level == Level::Problem).count();
        if json {
            ui::print_json(&*findings);
            return problems == 0;
        }
        for Finding { subject, level, detail, remedy } in findings.iter() {
            let words = remedy.iter().fold(detail.clone(), |words, remedy| format!("{words}\nhint: {remedy}"));
            let words = text::for_terminal(&words).replace('\n', &format!("\n{:21}", ""));
            ui::print(&format!("{:9}{subject:12}{words}", level.to_string()));
        }
        ui::print(&match problems {
            0 => "\nbib is ready. `bib queue` shows what it would work on.".to_owned(),
            1 => "\nOne problem stands in the way.".to_owned(),
            _ => format!("\n{problems} problems stand in the way."),
        });
        problems == 0
    }
}
