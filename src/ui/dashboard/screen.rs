//! Takes the terminal over and gives it back, on every way out: a finished run, an error or a panic.

use std::io::{self, BufWriter, Stderr};
use std::mem::ManuallyDrop;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use crossterm::{cursor, execute};
use ratatui::backend::CrosstermBackend;
use ratatui::style::Color;
use ratatui::{Frame, Terminal};

/// Changed only under the lock of stderr, which frames are written under too, so that no frame lands on the
/// restored screen. That lock is reentrant: a panic in the middle of a frame can still restore.
static TAKEN: AtomicBool = AtomicBool::new(false);

pub fn is_taken() -> bool {
    TAKEN.load(Ordering::SeqCst)
}

/// Gives the terminal back, if the dashboard has it. The run's log scrolls from then on.
pub fn restore() {
    let mut stderr = io::stderr().lock();
    if TAKEN.swap(false, Ordering::SeqCst) {
        let _ = disable_raw_mode();
        let _ = execute!(stderr, DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
    }
}

pub struct Screen {
    /// Its own `drop` only shows the cursor, as [`restore`] does, and panics if the terminal has hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stderr>>>>,
    coloured: bool,
}

impl Screen {
    pub fn take() -> io::Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                restore();
                report(panic);
            }));
        });
        let screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(CrosstermBackend::new(BufWriter::new(io::stderr())))?),
            coloured: anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never,
        };
        enable_raw_mode()?;
        TAKEN.store(true, Ordering::SeqCst);
        // So that pasted text is not taken for keys.
        execute!(io::stderr(), EnterAlternateScreen, EnableBracketedPaste)?;
        Ok(screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        let _stderr = io::stderr().lock();
        if is_taken() {
            self.terminal.draw(|frame| {
                draw(frame);
                if !self.coloured {
                    frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
                }
            })?;
        }
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}
