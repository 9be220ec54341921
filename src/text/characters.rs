//! Characters that act, or hide, instead of showing.

use std::borrow::Cow;

use regex::Captures;

use super::pattern;

/// Takes no room, yet ends a mention, a reference or a marker that it is put into.
pub const BREAK: char = '\u{200b}';

/// Without escape sequences, and control or bidirectional characters. Newlines and tabs stay.
pub fn for_terminal(text: &str) -> Cow<'_, str> {
    pattern!(concat!(
        r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[()][0-9A-Z]",
        r"|[\p{Cc}\p{Bidi_Control}\u{2028}\u{2029}--\n\t]",
    ))
    .replace_all(text, "")
}

/// Without the characters that have no shape, except a joiner or selector that emoji and some scripts need.
pub fn without_invisible(text: &str) -> Cow<'_, str> {
    let runs = pattern!(r"[\p{Cc}\p{Default_Ignorable_Code_Point}\u{2028}\u{2029}\u{fff9}-\u{fffb}--\n\t\r]+");
    runs.replace_all(text, |found: &Captures| {
        let run = found.get_match();
        let follows_script = text[..run.start()].ends_with(|c: char| !c.is_ascii());
        let needed = ["\u{200c}", "\u{200d}", "\u{fe0f}", "\u{fe0f}\u{200d}"].into_iter();
        needed.filter(|_| follows_script).find(|joiner| *joiner == run.as_str()).unwrap_or_default()
    })
}

/// With every line ended by a newline alone.
pub fn unix_lines(text: &str) -> Cow<'_, str> {
    pattern!(r"\r\n?").replace_all(text, "\n")
}

pub fn one_line(text: &str) -> String {
    text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}
