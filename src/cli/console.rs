//! The operator's side of a daemon: what shows its events, and what stops it.

use std::io::IsTerminal;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio_util::sync::CancellationToken;

use super::pauses;
use crate::daemon::{Daemon, Done, Notifier, Purpose, RepoConfig, RunMode};
use crate::error::{Error, ErrorKind, Result};
use crate::event::Events;
use crate::model::Directive;
use crate::ui::{self, Controls, Style, Ui};

/// A launcher passes on the very Ctrl-C that the terminal has sent to bib already.
const ECHO: Duration = Duration::from_millis(300);
const INTERRUPTED: i32 = 130;

struct Console {
    ui: Ui,
    events: Events,
    quit: CancellationToken,
}

/// Runs the daemon, after carrying out `first`.
pub async fn serve(
    config: &RepoConfig,
    purpose: Purpose,
    mode: RunMode,
    first: Option<Directive>,
    style: Style,
) -> Result<Option<Done>> {
    let (quit, (directives, received)) = (CancellationToken::new(), unbounded_channel());
    watch_signals(quit.clone(), style == Style::Json)?;
    let (ui, notifier) = (Ui::start(style, Controls { directives, quit: quit.clone() })?, Notifier::default());
    let events = pauses::relay(notifier.attach(config, ui.events()));
    let console = Console { ui, events, quit };
    let done = console.serve(config, purpose, mode, first, received).await;
    notifier.finish().await;
    console.ui.finish().await;
    done
}

impl Console {
    async fn serve(
        &self,
        config: &RepoConfig,
        purpose: Purpose,
        mode: RunMode,
        first: Option<Directive>,
        directives: UnboundedReceiver<Directive>,
    ) -> Result<Option<Done>> {
        let waits = ExponentialBuilder::new().with_max_delay(Duration::from_secs(60)).without_max_times();
        let ready = async {
            let mut daemon = (|| Daemon::start(config, purpose, &self.events))
                .retry(waits)
                .when(|error: &Error| error.kind == ErrorKind::Outside && mode == RunMode::Forever)
                .notify(|error, _| self.events.warn(format!("{error}; bib will try again")))
                .await?;
            self.ui.show_jobs(&daemon.context().store);
            if let Some(directive) = first {
                self.events.info(daemon.direct(directive).await?);
            }
            Ok::<_, Error>(daemon)
        };
        match self.quit.run_until_cancelled(ready).await {
            Some(daemon) => daemon?.run(mode, directives, &self.quit).await,
            None => Ok(None),
        }
    }
}

/// A signal asks for a clean stop. A Ctrl-C after that ends bib on the spot, which its state is made to survive.
fn watch_signals(quit: CancellationToken, json: bool) -> Result<()> {
    // `nohup` takes the terminal away, and then a hang-up must stay ignored.
    let hangup = std::io::stderr().is_terminal().then(SignalKind::hangup);
    for kind in [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup) {
        let (mut signals, quit) = (signal(kind)?, quit.clone());
        tokio::spawn(async move { signals.recv().await.map(|()| quit.cancel()) });
    }
    tokio::spawn(async move {
        quit.cancelled().await;
        tokio::time::sleep(ECHO).await;
        if tokio::signal::ctrl_c().await.is_ok() {
            let hint = "the work is kept, and the next run resumes it; a claim that is left runs out by itself";
            ui::report_error(&Error::outside("interrupted while stopping").hint(hint), json);
            std::process::exit(INTERRUPTED);
        }
    });
    Ok(())
}
