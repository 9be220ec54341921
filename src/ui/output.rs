//! Writing to the two streams: data, tables, errors, questions and spinners.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use comfy_table::{ContentArrangement, Table, presets};
use indicatif::{ProgressBar, ProgressFinish};
use parking_lot::Mutex;
use serde::Serialize;
use textwrap::WordSplitter;

use super::entry::Entry;
use super::repeats::Repeats;
use super::words::{Clock, one_line};
use super::{json, narrator};
use crate::error::{Error, Result};
use crate::event::{Event, Events};
use crate::text::for_terminal;

/// The spinner on show, which steps aside for other words.
static SPINNER: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Text on its way to stdout. All that is added is made safe, so the only escape codes in it are its own.
#[derive(Debug, Default)]
pub struct Page {
    text: String,
    has_styles: bool,
}

impl Page {
    pub fn line(&mut self, text: &str) -> &mut Self {
        self.text.extend([&*for_terminal(text), "\n"]);
        self
    }

    pub fn indented(&mut self, text: &str) -> &mut Self {
        text.trim_end().lines().fold(self, |page, line| page.line(format!("  {line}").trim_end()))
    }

    /// `text` in a column beside `label`. On a terminal it wraps there, between words only.
    pub fn hanging(&mut self, label: &str, text: &str) -> &mut Self {
        let width = rustix::termios::tcgetwinsize(io::stdout()).map_or(usize::MAX, |size| size.ws_col.max(60).into());
        let margin = " ".repeat(label.len());
        let options = textwrap::Options::new(width).initial_indent(label).subsequent_indent(&margin);
        self.line(&textwrap::fill(text, options.break_words(false).word_splitter(WordSplitter::NoHyphenation)))
    }

    /// Set off by a blank line from what is above it.
    pub fn heading(&mut self, text: &str) -> &mut Self {
        let (gap, bold) = (if self.text.is_empty() { "" } else { "\n" }, Style::new().bold());
        self.styled(&format!("{gap}{bold}{}{bold:#}\n", one_line(text)))
    }

    pub(super) fn entry(&mut self, time_of_day: &str, entry: &Entry) -> &mut Self {
        self.styled(&entry.styled(time_of_day, ""))
    }

    fn styled(&mut self, text: &str) -> &mut Self {
        self.has_styles = true;
        self.text.push_str(text);
        self
    }

    /// Adds JSON, or a part of it, with the same meaning.
    pub fn json_text(&mut self, json: &str) -> &mut Self {
        self.text.push_str(&escape_controls(json));
        self
    }

    /// Adds a value as indented JSON.
    pub fn json(&mut self, value: &impl Serialize) -> Result<&mut Self> {
        Ok(self.json_text(&serde_json::to_string_pretty(value).map_err(io::Error::from)?).line(""))
    }

    /// Whether a long output should be printed before more is added.
    pub fn is_full(&self) -> bool {
        self.text.len() >= 64 * 1024
    }

    /// Prints and empties the page. False once nobody reads any more, as behind `| head`.
    pub fn print(&mut self) -> Result<bool> {
        let Self { text, has_styles } = std::mem::take(self);
        let written = if has_styles {
            write_styled(io::stdout().lock(), &text)
        } else {
            io::stdout().lock().write_all(text.as_bytes())
        };
        match written.and_then(|()| io::stdout().flush()) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
            Err(error) => Err(Error::outside("could not write to stdout").cause(error)),
        }
    }
}

/// Without the colours.
impl std::fmt::Display for Page {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        anstream::adapter::strip_str(&self.text).fmt(f)
    }
}

/// In one write. `anstream`'s own streams make one for each stretch between two colours.
fn write_styled(mut stream: impl anstream::stream::RawStream, text: &str) -> io::Result<()> {
    match anstream::AutoStream::choice(&stream) {
        anstream::ColorChoice::Never => stream.write_all(anstream::adapter::strip_str(text).to_string().as_bytes()),
        _ => stream.write_all(text.as_bytes()),
    }
}

/// For text that has been made safe. A failure has nowhere to be reported.
pub(super) fn to_stderr(styled: &str) {
    let (write, spinner) = (|| drop(write_styled(io::stderr().lock(), styled)), SPINNER.lock().clone());
    spinner.map_or_else(write, |spinner| spinner.suspend(write));
}

/// JSON escapes only the first 32 control characters. This spells out the others that a terminal acts on.
fn escape_controls(json: &str) -> Cow<'_, str> {
    if json.is_ascii() && !json.contains('\x7f') {
        return json.into();
    }
    let (mut escaped, mut copied) = (String::with_capacity(json.len()), 0);
    let symbols = json.match_indices(|c: char| c > '~' && !c.is_alphanumeric());
    for (at, control) in symbols.filter(|(_, found)| for_terminal(found).is_empty()) {
        escaped.push_str(&json[copied..at]);
        escaped.extend(control.encode_utf16().map(|unit| format!("\\u{unit:04x}")));
        copied = at + control.len();
    }
    (escaped + &json[copied..]).into()
}

/// Stderr for the JSON log, which writes a whole line at a time.
#[derive(Default)]
pub(super) struct JsonStderr;

impl Write for JsonStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(escape_controls(&String::from_utf8_lossy(line)).as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Data on stdout, with a newline.
pub fn print(text: &str) -> Result<()> {
    Page::default().line(text).print().map(drop)
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    Page::default().json(value)?.print().map(drop)
}

/// Columns without borders, which on a terminal wrap to its width. `header` may be empty.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    if !header.is_empty() {
        table.set_header(header.iter().map(|name| name.to_uppercase()));
    }
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| one_line(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// The one place that prints an error.
pub fn report_error(error: &Error, json: bool) {
    super::restore_terminal();
    if json { json::log_error(JsonStderr::default, error) } else { to_stderr(&render_error(error)) }
}

fn labelled(label: &str, colour: AnsiColor, text: &str) -> String {
    let style = colour.on_default().bold();
    format!("{style}{label}:{style:#} {}\n", hanging(text))
}

fn hanging(text: &str) -> String {
    for_terminal(text.trim_end()).replace('\n', "\n    ")
}

pub(super) fn render_error(error: &Error) -> String {
    let mut text = labelled("error", AnsiColor::Red, &error.message);
    for cause in &error.causes {
        let _ = writeln!(text, "  caused by: {}", hanging(cause));
    }
    if let Some(hint) = &error.hint {
        let _ = write!(text, "\n{}", labelled("hint", AnsiColor::Cyan, hint));
    }
    text
}

/// Events for a command that has no live log: its warnings and notes go to stderr.
pub fn warnings() -> Events {
    let repeats = Mutex::new(Repeats::default());
    Events::default().with_reader(move |issue, event| match event {
        _ if !repeats.lock().is_news(issue, event) => {}
        Event::Warning(message) => to_stderr(&labelled("warning", AnsiColor::Yellow, message)),
        Event::Info(message) => to_stderr(&format!("{}\n", hanging(message))),
        Event::Paused { reason, until } => {
            to_stderr(&labelled("warning", AnsiColor::Yellow, &narrator::pause(reason, *until, &Clock::system())));
        }
        _ => {}
    })
}

/// Asks on the terminal. Anything but yes is no.
pub fn confirm(question: &str) -> Result<bool> {
    if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return Err(
            Error::setup(format!("there is no terminal to ask on: {question}")).hint("pass `--yes` to go ahead")
        );
    }
    to_stderr(&format!("{} [y/N] ", for_terminal(question)));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// A spinner on stderr, on a terminal only, until the result is dropped.
#[must_use]
pub fn progress(message: &str) -> impl Drop + use<> {
    struct Spinner;
    impl Drop for Spinner {
        fn drop(&mut self) {
            SPINNER.lock().take().inspect(ProgressBar::finish_using_style);
        }
    }
    let bar = ProgressBar::new_spinner().with_message(one_line(message)).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    *SPINNER.lock() = Some(bar);
    Spinner
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_meaning_and_holds_no_control_character() {
        let title = "é\u{1b}[2J\u{9b}2J\u{7f}\u{202e}";
        let json = Page::default().json(&title).unwrap().text.clone();
        assert_eq!(json, "\"é\\u001b[2J\\u009b2J\\u007f\\u202e\"\n");
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), title);
    }

    #[test]
    fn a_cell_stays_in_its_row() {
        let table = table(&["Issue", "Title"], [vec!["#1".into(), "two\nlines\u{7}".into()]]);
        assert_eq!(table.lines().count(), 2);
        assert!(table.starts_with("ISSUE  TITLE\n#1     two lines") && !table.contains('\u{7}'), "{table}");
    }

    #[test]
    fn an_error_gives_causes_and_the_remedy() {
        let error = Error::setup("could not push").cause("the remote said:\nno").hint("grant write access");
        insta::assert_snapshot!(anstream::adapter::strip_str(&render_error(&error)), @"
        error: could not push
          caused by: the remote said:
            no

        hint: grant write access
        ");
    }
}
