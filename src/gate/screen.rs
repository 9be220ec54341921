//! What must never be pushed: secrets, messages that close other issues, and conflict markers.
//!
//! A push sends every commit, so a secret that a later commit removes still counts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::change::Change;
use super::failure::Failure;
use crate::error::Result;
use crate::git::{ChangeKind, History, NewCommit};
use crate::model::{CommitId, RepoName};
use crate::text::{self, Closes, Secrets};

/// How many places a failure names.
const MAX_LISTED: usize = 20;

/// Looks through the commits that neither the base nor any of the `published` tips has.
pub fn screen(
    history: &History,
    change: &Change,
    published: &[CommitId],
    repo: &RepoName,
    secrets: &Secrets,
) -> Result<Option<Failure>> {
    let known = [published, std::slice::from_ref(&change.base)].concat();
    let commits = history.new_commits(&change.head, &known)?;
    let rewrite = "Rewrite your unpushed commits (`git commit --amend`, or `git reset --soft` and commit again)";
    let findings = [
        (
            "a new commit holds a secret",
            leaks(history, change, &commits, secrets)?,
            format!("{rewrite} so that none of them holds it. Removing it in a further commit is not enough."),
        ),
        (
            "a commit message would close another issue",
            closings(change, &commits, repo),
            format!("{rewrite} without the closing keyword. Only #{} may be closed.", change.issue),
        ),
        ("conflict markers are left", conflicts(history, change)?, "Resolve the conflicts and commit.".into()),
    ];
    let (mut summaries, mut detail) = (Vec::new(), String::new());
    for (summary, places, remedy) in findings.iter().filter(|(_, places, _)| !places.is_empty()) {
        let list: String = places.iter().take(MAX_LISTED).map(|place| format!("- {place}\n")).collect();
        detail += &format!("bib will not push this: {summary}.\n\n{list}\n{remedy}\n\n");
        summaries.push(*summary);
    }
    Ok((!summaries.is_empty()).then(|| Failure::new(summaries.join("; "), secrets.mask(detail.trim_end()).into())))
}

fn closings(change: &Change, commits: &[NewCommit], repo: &RepoName) -> BTreeSet<String> {
    let of = |commit: &NewCommit| -> Vec<String> {
        let others = text::closed_issues(&commit.message, repo).into_iter().filter_map(|closes| match closes {
            Closes::Here(issue) => (issue != change.issue).then(|| format!("#{issue}")),
            Closes::Elsewhere(reference) => Some(reference),
        });
        others.map(|issue| format!("commit {} closes {}", commit.id.short(), text::code(&issue))).collect()
    };
    commits.iter().flat_map(of).collect()
}

/// A line of equals signs alone does not count, as it also underlines headings.
fn conflicts(history: &History, change: &Change) -> Result<BTreeSet<String>> {
    let mut paths = BTreeSet::new();
    history.added_text(Some(&change.base), &change.head, &mut |path, line| {
        let is_marker =
            |sign: &[u8]| line.strip_prefix(sign).is_some_and(|rest| rest.first().is_none_or(u8::is_ascii_whitespace));
        if is_marker(b"<<<<<<<") || is_marker(b">>>>>>>") {
            paths.insert(text::code(path));
        }
    })?;
    Ok(paths)
}

/// A secret that is a leak unless the base holds it already.
#[derive(Default)]
struct Suspect {
    /// The secrets' own text.
    values: BTreeSet<Vec<u8>>,
    /// Something was found that `values` does not account for.
    unexplained: bool,
}

impl Suspect {
    /// Takes in a piece of text that holds a secret. `whole` is what it was cut from: the first line of a private
    /// key is the same for every key, so the rest must be compared too.
    fn add(&mut self, secrets: &Secrets, piece: &[u8], whole: impl FnOnce() -> Vec<u8>) {
        static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)[\w.+/%-]*\w").expect("valid"));
        static KEY: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?s-u)-----BEGIN [A-Z ]*PRIVATE KEY.*?(-----END|\z)").expect("valid"));
        if KEY.is_match(piece) {
            let keys: Vec<Vec<u8>> = KEY.find_iter(&whole()).map(|key| key.as_bytes().into()).collect();
            self.unexplained |= keys.is_empty();
            self.values.extend(keys);
        }
        let mut rest = KEY.replace_all(piece, &b" "[..]).into_owned();
        for word in WORD.find_iter(&rest.clone()).filter(|word| secrets.find(word.as_bytes()).is_some()) {
            self.values.insert(word.as_bytes().into());
            rest[word.range()].fill(b' ');
        }
        // A known secret can hold any character.
        if secrets.find(&rest).is_some() {
            self.values.insert(piece.trim_ascii().into());
        }
    }
}

fn leaks(history: &History, change: &Change, commits: &[NewCommit], secrets: &Secrets) -> Result<BTreeSet<String>> {
    let mut suspects: BTreeMap<String, Suspect> = BTreeMap::new();
    for NewCommit { id, header, message } in commits {
        let mut examine = |piece: &[u8], place: &dyn Fn() -> String, whole: &dyn Fn() -> Vec<u8>| {
            if let Some(kind) = secrets.find(piece) {
                let finding = format!("commit {} has {kind} in {}", id.short(), place());
                suspects.entry(finding).or_default().add(secrets, piece, whole);
            }
        };
        examine(header.as_bytes(), &|| "its author or committer".into(), &|| header.clone().into());
        examine(message.as_bytes(), &|| "its message".into(), &|| message.clone().into());
        for file in history.changes(&change.base, id)?.iter().filter(|file| file.kind == ChangeKind::Added) {
            examine(file.path.as_bytes(), &|| format!("the name of {}", text::code(&file.path)), &Vec::new);
        }
        history.added_text(None, id, &mut |path, piece| {
            examine(piece, &|| text::code(path), &|| history.file(id, path).ok().flatten().unwrap_or_default());
        })?;
    }
    let mut new: Vec<&Vec<u8>> = suspects.values().flat_map(|suspect| &suspect.values).collect();
    drop_held(history, &change.base, "", &mut new)?;
    let is_leak = |suspect: &Suspect| suspect.unexplained || suspect.values.iter().any(|value| new.contains(&value));
    Ok(suspects.iter().filter(|(_, suspect)| is_leak(suspect)).map(|(finding, _)| finding.clone()).collect())
}

/// Removes from `values` what `commit` holds at or below `path`. It reads nothing once they are gone.
fn drop_held(history: &History, commit: &CommitId, path: &str, values: &mut Vec<&Vec<u8>>) -> Result<()> {
    if values.is_empty() {
        return Ok(());
    }
    let content = if path.is_empty() { None } else { history.file(commit, path)? };
    let holds = |text: &[u8], value: &[u8]| memchr::memmem::find(text, value).is_some();
    values.retain(|value| !holds(path.as_bytes(), value) && !content.as_ref().is_some_and(|text| holds(text, value)));
    if content.is_none() {
        for name in history.list(commit, path)? {
            drop_held(history, commit, format!("{path}/{name}").trim_start_matches('/'), values)?;
        }
    }
    Ok(())
}
