//! The one way by which an agent's words, or a program's output, get onto GitHub.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use super::characters::{one_line, unix_lines, without_invisible};
use super::quote::quotable;
use super::references::defused;
use super::{Secrets, cut, for_terminal, inert};

const MAX_TITLE_CHARS: usize = 256;

/// Masks secrets and local paths, makes Markdown inert, and cuts to size.
#[derive(Clone)]
pub struct Publisher {
    secrets: Secrets,
    /// Longest first, so that a folder is found before the one around it.
    folders: Vec<(String, Folder)>,
}

#[derive(Clone, Copy)]
enum Folder {
    Worktree,
    Private,
}

impl Publisher {
    /// Paths in `worktree` become relative. `private_paths` are masked, as in `…/.cargo/bin`.
    pub fn new(secrets: Secrets, worktree: &Path, private_paths: Vec<PathBuf>) -> Self {
        let private = private_paths.into_iter().map(|path| (path, Folder::Private));
        let mut folders: Vec<_> = std::iter::once((worktree.to_owned(), Folder::Worktree))
            .chain(private)
            .filter(|(path, _)| path.is_absolute() && path.parent().is_some())
            .map(|(path, kind)| (path.to_string_lossy().trim_end_matches('/').to_owned(), kind))
            .collect();
        folders.sort_by_key(|(path, _)| Reverse(path.len()));
        Self { secrets, folders }
    }

    /// Closed blocks of at most `max_chars` in all. Put a blank line before and after them.
    pub fn markdown(&self, prose: &str, max_chars: usize) -> String {
        fitted(self.masked(prose).trim(), max_chars, inert::blocks)
    }

    /// One line of at most `max_chars`, for a list item or a table cell.
    pub fn line(&self, prose: &str, max_chars: usize) -> String {
        fitted(&one_line(&self.masked(prose)), max_chars, inert::inline)
    }

    /// One line of plain text within GitHub's limit. A squash merge makes it a commit's subject.
    pub fn title(&self, prose: &str) -> String {
        let line = one_line(&self.masked(prose)).replace('\t', " ");
        cut(&defused(&quotable(&line)), MAX_TITLE_CHARS).into_owned()
    }

    /// Comes before any cut, which could leave half a secret that is no longer recognised.
    fn masked(&self, prose: &str) -> String {
        let shown = without_invisible(&for_terminal(&unix_lines(prose))).into_owned();
        let masked = self.secrets.mask(&shown).into_owned();
        self.folders.iter().fold(masked, |text, (path, kind)| without_folder(&text, path, *kind))
    }
}

/// Escaping makes text longer, and a cut after it could undo it. So the source is cut until the result fits.
fn fitted(source: &str, max_chars: usize, escape: fn(&str) -> String) -> String {
    let (mut room, mut margin) = (max_chars.min(source.chars().count()), 1);
    while room > 0 {
        let escaped = escape(&cut(source, room));
        let length = escaped.chars().count();
        if length <= max_chars {
            return escaped;
        }
        room = (room * max_chars / length).saturating_sub(margin);
        margin *= 4;
    }
    String::new()
}

fn without_folder(text: &str, folder: &str, kind: Folder) -> String {
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let (mut result, mut done) = (String::with_capacity(text.len()), 0);
    for (at, _) in text.match_indices(folder) {
        let (before, after) = (&text[..at], &text[at + folder.len()..]);
        // `/root` is also a part of `src/root`; a deeper path is nobody else's, even right after `-I`.
        let is_inner = before.ends_with(in_name) && !folder[1..].contains('/');
        if at < done || is_inner || after.trim_start_matches(['.', '_']).starts_with(in_name) {
            continue;
        }
        let names_a_file = after.strip_prefix('/').is_some_and(|rest| rest.starts_with(|c: char| !c.is_whitespace()));
        let (shown, slash) = match kind {
            Folder::Worktree if names_a_file => ("", 1),
            Folder::Worktree => (".", 0),
            Folder::Private => ("…", 0),
        };
        result.extend([text[done..at].trim_end_matches("file://"), shown]);
        done = at + folder.len() + slash;
    }
    result + &text[done..]
}
