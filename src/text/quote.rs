//! Quotes any text as Markdown code.

use std::borrow::Cow;

use regex::Captures;

use super::characters::{BREAK, one_line};
use super::references::defused;
use super::{for_terminal, pattern};

/// GitHub stops counting a delimiter's length not far above this.
pub const LONGEST_DELIMITER: usize = 64;

/// An inline code span that nothing breaks out of, in a table cell too.
pub fn code(text: &str) -> String {
    let text = one_line(&for_terminal(&one_line(text)));
    let text = quotable(&text);
    if !text.contains('|') {
        return span(&text);
    }
    // A pipe ends a cell even inside backticks, and the backslash that prevents it would show outside a table.
    let defused = defused(&text);
    let special = pattern!(r"[|&<>`*_~\[\]\\$:]|www\.");
    let escaped = special.replace_all(&defused, |found: &Captures| {
        let (plain, sign) = found[0].split_at(found[0].len() - 1);
        format!("{plain}&#{};", sign.as_bytes()[0])
    });
    format!("<code>{escaped}</code>")
}

/// A fenced block that nothing breaks out of. It must begin a line, and does not end in a newline.
pub fn fenced(text: &str) -> String {
    let text = quotable(text);
    let fence = "`".repeat(longest_run(&text).max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.strip_suffix('\n').unwrap_or(&text))
}

/// Backticks around one line.
pub fn span(line: &str) -> String {
    let ticks = "`".repeat(longest_run(line) + 1);
    let pad = if line.is_empty() || line.starts_with('`') || line.ends_with('`') { " " } else { "" };
    format!("{ticks}{pad}{line}{pad}{ticks}")
}

/// Breaks up what not even code may hold: a run of backticks too long to enclose, and bib's markers, which
/// are searched for as plain text.
pub fn quotable(text: &str) -> Cow<'_, str> {
    pattern!(r"`{32}|(?i-u)<!--\s*issue-bot")
        .replace_all(text, |found: &Captures| format!("{}{BREAK}{}", &found[0][..1], &found[0][1..]))
}

pub fn longest_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
