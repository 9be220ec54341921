//! All that the operator sees: the live log or dashboard of a run, and the output of commands.
//!
//! Data goes to stdout and everything else to stderr. Two things hold for both: text is made safe for a
//! terminal on its way out, and a stream that has been closed does no harm.

mod dashboard;
mod entry;
mod json;
mod narrator;
mod output;
mod plain;
mod repeats;
mod replay;
#[cfg(test)]
pub(crate) mod samples;
mod summary;
#[cfg(test)]
mod tests;
pub mod words;

use std::io::IsTerminal;

use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

pub use dashboard::restore as restore_terminal;
pub use output::{Page, confirm, print, print_json, progress, report_error, table, warnings};
pub use summary::{JobSummary, Stage};

use self::dashboard::Dashboard;
use crate::error::Result;
use crate::event::Events;
use crate::model::Directive;
use crate::state::Store;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Dashboard,
    Plain,
    Json,
}

impl Style {
    /// The dashboard, unless a flag says otherwise or there is no terminal to hold it.
    pub fn choose(json: bool, plain: bool) -> Self {
        let capable = std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        // A background job that took over the terminal would be stopped by it.
        let in_front = rustix::termios::tcgetpgrp(std::io::stdin()) == Ok(rustix::process::getpgrp());
        if json {
            Self::Json
        } else if !plain && capable && in_front && std::io::stderr().is_terminal() {
            Self::Dashboard
        } else {
            Self::Plain
        }
    }
}

/// How the dashboard's keys reach the daemon.
#[derive(Clone)]
pub struct Controls {
    pub directives: UnboundedSender<Directive>,
    pub quit: CancellationToken,
}

/// The live view of a run. Dropping it has the effect of [`Ui::finish`].
pub struct Ui {
    events: Events,
    dashboard: Option<Dashboard>,
}

impl Ui {
    pub fn start(style: Style, controls: Controls) -> Result<Self> {
        let (events, dashboard) = match style {
            Style::Json => (Events::default().with_reader(json::reader(output::JsonStderr::default)), None),
            Style::Plain => (Events::default().with_reader(plain::reader()), None),
            Style::Dashboard => {
                let dashboard = Dashboard::start(controls)?;
                (dashboard.events(), Some(dashboard))
            }
        };
        Ok(Self { events, dashboard })
    }

    pub fn events(&self) -> Events {
        self.events.clone()
    }

    /// Puts the jobs of earlier runs on the board.
    pub fn show_jobs(&self, store: &Store) {
        if let Some(dashboard) = &self.dashboard {
            dashboard.show_jobs(store);
        }
    }

    /// Restores the terminal and leaves a summary on it.
    pub async fn finish(self) {
        if let Some(dashboard) = self.dashboard {
            let _ = tokio::task::spawn_blocking(move || drop(dashboard)).await;
        }
    }
}
