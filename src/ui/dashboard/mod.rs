//! The full-screen view of a run. It reads events and saved jobs, and its keys send directives; it changes
//! nothing itself.
//!
//! An event only updates the board in memory. Drawing has a thread of its own, which sleeps until something
//! has changed, so a slow terminal holds up no job and an idle bib uses no processor time.

mod board;
mod card;
mod keys;
mod screen;
#[cfg(test)]
mod tests;
mod view;

use std::io;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossterm::event::{Event as Input, KeyEventKind};
use parking_lot::Mutex;
use rustix::process::{Signal, getpid, kill_process};
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;

pub use screen::restore;

use self::board::Board;
use self::keys::{Effect, Focus};
use self::screen::Screen;
use super::words::Clock;
use super::{Controls, output, plain};
use crate::error::{Error, Result};
use crate::event::Events;
use crate::model::IssueNumber;
use crate::state::Store;

const FRAME: Duration = Duration::from_millis(50);
/// The answer to a key stands where the keys are listed.
const REPLY_SHOWN: Duration = Duration::from_secs(5);

pub struct Dashboard {
    shared: Arc<Shared>,
    painter: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    board: Mutex<Board>,
    store: OnceLock<Store>,
    changed: Notify,
    finished: CancellationToken,
}

impl Dashboard {
    pub fn start(controls: Controls) -> Result<Self> {
        let screen = Screen::take().map_err(|error| {
            Error::setup("could not open the dashboard").cause(error).hint("pass `--plain` for a scrolling log")
        })?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let shared = Arc::new(Shared::default());
        let painting = Arc::clone(&shared);
        let painter = std::thread::Builder::new().name("dashboard".into()).spawn(move || {
            if let Err(error) = runtime.block_on(painting.paint(screen, &controls)) {
                output::warnings().warn(format!("the dashboard has closed: {error}"));
            }
        })?;
        Ok(Self { shared, painter: Some(painter) })
    }

    pub fn events(&self) -> Events {
        let shared = Arc::clone(&self.shared);
        Events::default().with_reader(move |issue, event| {
            let clock = Clock::system();
            let entries = shared.board.lock().apply(issue, event, &clock);
            if screen::is_taken() {
                shared.changed.notify_one();
            } else if !entries.is_empty() {
                output::to_stderr(&plain::render(issue, &entries, &clock));
            }
        })
    }

    /// Reads in the background, so that ten thousand old jobs do not delay the first new one.
    pub fn show_jobs(&self, store: &Store) {
        let (shared, events, store) = (Arc::clone(&self.shared), self.events(), store.clone());
        std::thread::spawn(move || {
            let clock = Clock::system();
            // Damaged files are the daemon's to report.
            match shared.store.get_or_init(|| store).jobs(&Events::default()) {
                Ok(jobs) => jobs.for_each(|job| shared.board.lock().load(&job, &clock)),
                Err(error) => events.warn(format!("could not list earlier jobs: {error}")),
            }
            shared.board.lock().tidy();
            shared.changed.notify_one();
        });
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        self.shared.finished.cancel();
        let _ = self.painter.take().map(JoinHandle::join);
        let summary = self.shared.board.lock().summary(&Clock::system());
        output::to_stderr(&summary);
    }
}

/// On a thread that nobody waits for: once the terminal has hung up, crossterm's reading never returns, and
/// its `EventStream` would take the painter, and so the shutdown, with it.
fn read_inputs() -> mpsc::Receiver<io::Result<Input>> {
    let (sender, inputs) = mpsc::channel(64);
    std::thread::spawn(move || while sender.blocking_send(crossterm::event::read()).is_ok() {});
    inputs
}

impl Shared {
    async fn paint(&self, mut screen: Screen, controls: &Controls) -> io::Result<()> {
        let (mut inputs, mut focus, mut pressed_at) = (read_inputs(), Focus::default(), Instant::now());
        while screen::is_taken() {
            focus.stopping = controls.quit.is_cancelled();
            focus.reply.take_if(|_| pressed_at.elapsed() > REPLY_SHOWN);
            let clocks_run = self.draw(&mut screen, &mut focus)? || focus.reply.is_some();
            let next_frame = tokio::time::sleep(FRAME);
            let input = tokio::select! {
                biased;
                () = self.finished.cancelled() => break,
                input = inputs.recv() => Some(input.ok_or(io::ErrorKind::UnexpectedEof)?),
                () = controls.quit.cancelled(), if !focus.stopping => None,
                () = self.changed.notified() => None,
                () = tokio::time::sleep(Duration::from_secs(1)), if clocks_run => None,
            };
            // Keys that are already waiting share a frame.
            for input in input.into_iter().chain(std::iter::from_fn(|| inputs.try_recv().ok())) {
                self.handle(input?, &mut focus, controls);
                pressed_at = Instant::now();
            }
            next_frame.await;
        }
        Ok(())
    }

    /// Returns whether the picture holds a running clock.
    fn draw(&self, screen: &mut Screen, focus: &mut Focus) -> io::Result<bool> {
        // Locked before stderr, as a panic under this lock would do, and let go before the terminal is written.
        let board = self.board.lock();
        let clocks_run = board.is_working();
        focus.settle(&board);
        screen.draw(move |frame| view::draw(frame, &board, focus, &Clock::system()))?;
        Ok(clocks_run)
    }

    fn handle(&self, input: Input, focus: &mut Focus, controls: &Controls) {
        let Input::Key(key) = input else { return };
        let effect = (key.kind == KeyEventKind::Press).then(|| focus.press(key, &self.board.lock())).flatten();
        match effect {
            Some(Effect::Interrupt) if controls.quit.is_cancelled() => _ = kill_process(getpid(), Signal::INT),
            Some(Effect::Quit | Effect::Interrupt) => controls.quit.cancel(),
            Some(Effect::Send(directive)) => {
                let refused = controls.directives.send(directive).is_err();
                focus.reply = refused.then(|| "this run takes no requests".into()).or(focus.reply.take());
            }
            Some(Effect::Open(issue)) => {
                focus.reply = self.address(issue).map(|url| match open::that_detached(url.as_str()) {
                    Ok(()) => format!("opening {url}"),
                    Err(_) => format!("no browser here: {url}"),
                });
            }
            None => {}
        }
    }

    /// Only ever a web address: the system's opener would run other things too.
    fn address(&self, issue: IssueNumber) -> Option<url::Url> {
        let known = self.board.lock().cards.get(&issue)?.job.as_ref().map(|job| job.url.clone());
        let address = known.or_else(|| {
            let identity = self.store.get()?.identity().ok()??;
            Some(format!("https://{}/{}/issues/{issue}", identity.host, identity.repo))
        })?;
        url::Url::parse(&address).ok().filter(|url| matches!(url.scheme(), "https" | "http"))
    }
}
