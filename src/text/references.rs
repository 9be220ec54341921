//! The words that GitHub acts on: mentions, and references to issues.
//!
//! GitHub looks for them in rendered text, titles and commit messages, so no Markdown is parsed here.

use std::borrow::Cow;

use regex::{Captures, Regex};

use super::characters::BREAK;
use super::pattern;
use crate::model::{IssueNumber, RepoName};

/// An issue that a commit message would close.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Closes {
    Here(IssueNumber),
    /// In another repository, as the message spells it.
    Elsewhere(String),
}

/// The issues that `message` would close once it reached the default branch of `repo`.
pub fn closed_issues(message: &str, repo: &RepoName) -> Vec<Closes> {
    let closing = pattern!(concat!(
        r"(?i-u)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)\b\s*:?\s*(?<reference>",
        r"(?:#|GH-|(?:(?:https?://)?[\w.:-]+/)?(?<repo>[\w.-]+/[\w.-]+)(?:#|/issues/|/pull/))(?<number>\d+))",
    ));
    let closes = |found: Captures| {
        let is_here = found.name("repo").is_none_or(|name| name.as_str().parse().as_ref() == Ok(repo));
        match found["number"].parse() {
            Ok(number) if is_here => Closes::Here(number),
            _ => Closes::Elsewhere(found["reference"].to_owned()),
        }
    };
    closing.captures_iter(message).map(closes).collect()
}

/// Matches up to the place where a [`BREAK`] goes, and one character more. Markdown may escape any punctuation.
fn starts() -> &'static Regex {
    pattern!(r"(?i-u)(?:\B@|_@)[a-z0-9]|(?:#|GH\\?-|/(?:issues|pulls?|discussions)\\?/)[0-9]")
}

pub fn has_reference(text: &str) -> bool {
    starts().is_match(text)
}

/// Looks the same, but mentions nobody and refers to no issue.
pub fn defused(text: &str) -> Cow<'_, str> {
    // One may begin inside another, as in `@gh-1`; never more than one deep.
    match split_starts(text) {
        Cow::Owned(once) => split_starts(&once).into_owned().into(),
        untouched => untouched,
    }
}

fn split_starts(text: &str) -> Cow<'_, str> {
    starts().replace_all(text, |found: &Captures| {
        let (sign, first) = found[0].split_at(found[0].len() - 1);
        format!("{sign}{BREAK}{first}")
    })
}
