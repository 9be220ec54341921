//! `bib run` and `bib once`: the daemon, with a terminal and signals around it.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio_util::sync::CancellationToken;

use super::args::Flags;
use crate::daemon::{Daemon, Done, Extent, Notifier, Place, Purpose};
use crate::error::{Error, Owner, Result};
use crate::event::Events;
use crate::model::Directive;
use crate::ui::{self, Controls, Style, Ui};

const NO_PULL_REQUEST: u8 = 3;

/// The operator's side of a daemon: what shows its events, and what stops it.
pub struct Console {
    ui: Ui,
    notifier: Notifier,
    pub events: Events,
    quit: CancellationToken,
}

impl Console {
    pub fn open(style: Style, place: &Place) -> Result<(Self, UnboundedReceiver<Directive>)> {
        let (quit, (directives, received)) = (CancellationToken::new(), unbounded_channel());
        for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
            let (mut signals, quit) = (signal(kind)?, quit.clone());
            tokio::spawn(async move { signals.recv().await.map(|()| quit.cancel()) });
        }
        let (ui, notifier) = (Ui::start(style, Controls { directives, quit: quit.clone() })?, Notifier::default());
        let events = notifier.attach(&place.settings.notify, ui.events());
        Ok((Self { ui, notifier, events, quit }, received))
    }

    /// `None` if the operator gave up first.
    pub async fn start(&self, place: &Place, purpose: Purpose, extent: Extent) -> Result<Option<Daemon>> {
        let waits = ExponentialBuilder::new().with_max_delay(Duration::from_secs(60)).without_max_times();
        let started = (|| Daemon::start(place, purpose, &self.events))
            .retry(waits)
            .when(|error: &Error| error.owner == Owner::Outside && extent == Extent::Forever)
            .notify(|error, _| self.events.warn(format!("{error}; bib will try again")));
        let daemon = self.unless_stopped(started).await?;
        Ok(daemon.inspect(|daemon| self.ui.show_jobs(&daemon.context().store)))
    }

    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
        self.quit.run_until_cancelled(work).await.transpose()
    }

    pub async fn close(self) {
        self.notifier.finish().await;
        self.ui.finish().await;
    }
}

pub fn log_style(json: bool) -> Style {
    if json { Style::Json } else { Style::Plain }
}

/// Runs the daemon, after carrying out `first`.
pub async fn serve(
    place: &Place,
    purpose: Purpose,
    extent: Extent,
    first: Option<Directive>,
    style: Style,
) -> Result<Option<Done>> {
    let (console, directives) = Console::open(style, place)?;
    let served = async {
        let Some(mut daemon) = console.start(place, purpose, extent).await? else { return Ok(None) };
        if let Some(directive) = first {
            let Some(done) = console.unless_stopped(daemon.direct(directive)).await? else { return Ok(None) };
            console.events.info(done);
        }
        daemon.run(extent, directives, &console.quit).await
    };
    let done = served.await;
    console.close().await;
    done
}

pub async fn run(place: &Place, extent: Extent, first: Option<Directive>, flags: &Flags) -> Result<ExitCode> {
    let is_watched = std::io::stdin().is_terminal()
        && std::io::stderr().is_terminal()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    let style = if is_watched && !flags.plain && !flags.json { Style::Dashboard } else { log_style(flags.json) };
    let done = serve(place, Purpose::Work, extent, first, style).await?;
    Ok(if extent == Extent::Once { print_outcome(done.as_ref(), flags) } else { ExitCode::SUCCESS })
}

/// Prints the line of JSON that says how one piece of work went, and returns the exit code for it.
pub fn print_outcome(done: Option<&Done>, flags: &Flags) -> ExitCode {
    let line = match done.map(|done| &done.job) {
        None => json!({ "status": "idle" }),
        Some(job) => {
            let mut line = json!({ "issue": job.number(), "status": job.progress.status });
            job.url.iter().for_each(|url| line["url"] = json!(url));
            line
        }
    };
    ui::print(&line.to_string());
    let is_published = done.is_some_and(|done| done.published);
    if flags.exit_status && !is_published { ExitCode::from(NO_PULL_REQUEST) } else { ExitCode::SUCCESS }
}
