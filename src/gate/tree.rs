//! A commit's files, read from the clone, where no agent can change them, and held against the table's signs.

use std::collections::{BTreeMap, HashMap};

use git2::Oid;
use parking_lot::Mutex;

use super::table::{Clue, TABLE};
use crate::error::Result;
use crate::git::History;
use crate::model::{CommitId, Globs, sha256_hex};
use crate::text::pattern;

/// How many files one clue reads. A suite's style shows in its first few.
const MAX_READ: usize = 50;

/// Where a sign was found.
#[derive(Debug, Clone)]
pub struct Found {
    pub file: String,
    /// What the clue's pattern captured, or else the file's path within its folder.
    pub text: String,
}

pub struct Tree {
    history: History,
    commit: CommitId,
    files: BTreeMap<String, Oid>,
    /// By folder and sign.
    known: Mutex<HashMap<(String, String), Option<Found>>>,
}

impl Tree {
    pub fn at(history: &History, commit: &CommitId) -> Result<Self> {
        let files = history.files(commit)?;
        Ok(Self { history: history.clone(), commit: commit.clone(), files, known: Mutex::default() })
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.files.keys()
    }

    /// The paths within `folder`, relative to it. A folder ends in a slash, or is empty for the top.
    pub fn paths_in<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = &'a str> {
        self.files.range(folder.to_owned()..).map_while(move |(path, _)| path.strip_prefix(folder))
    }

    pub fn has_tests(&self) -> bool {
        let is_data = |path: &str| pattern!(r"\.(md|rst|txt|json|ya?ml|snap|png|svg)$").is_match(path);
        self.paths().any(|path| TABLE.paths.tests.matches(path) && !is_data(path))
    }

    /// The file's text without a byte order mark, and with Unix line ends. It is empty if there is no such file.
    pub fn text(&self, path: &str) -> Result<String> {
        let bytes = self.history.file(&self.commit, path)?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n"))
    }

    /// A hash of the build and CI files, which say how the project is tested.
    pub fn build_files(&self) -> String {
        let chosen =
            self.files.iter().filter(|(path, _)| TABLE.paths.is_build_file(path) || TABLE.paths.ci.matches(path));
        sha256_hex(chosen.map(|(path, id)| format!("{id} {path}\n")).collect::<String>())
    }

    /// Whether `folder` shows all the signs in `when`, and none in `unless`.
    pub fn meets(&self, folder: &str, when: &[String], unless: &[String]) -> Result<bool> {
        for (signs, wanted) in [(when, true), (unless, false)] {
            for sign in signs {
                if self.find(folder, sign)?.is_some() != wanted {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    pub fn find(&self, folder: &str, sign: &str) -> Result<Option<Found>> {
        let key = (folder.to_owned(), sign.to_owned());
        if let Some(known) = self.known.lock().get(&key) {
            return Ok(known.clone());
        }
        let mut clues = TABLE.signs.get(sign).into_iter().flatten();
        let found = clues.find_map(|clue| self.find_clue(folder, clue).transpose()).transpose()?;
        self.known.lock().insert(key, found.clone());
        Ok(found)
    }

    fn find_clue(&self, folder: &str, clue: &Clue) -> Result<Option<Found>> {
        if let Some(sign) = &clue.unless
            && self.find(folder, sign)?.is_some()
        {
            return Ok(None);
        }
        let matcher = clue.matcher();
        for file in clue.files.iter().flat_map(|pattern| self.matching(folder, pattern)).take(MAX_READ) {
            let captured = if clue.needs_content() { matcher(&self.text(&file)?) } else { Some(String::new()) };
            if let Some(captured) = captured {
                let name = file.strip_prefix(folder).unwrap_or(&file);
                let text =
                    if captured.is_empty() { shlex::try_quote(name).unwrap_or_default().into() } else { captured };
                return Ok(Some(Found { file, text }));
            }
        }
        Ok(None)
    }

    /// The full paths of the files that match `pattern` in `folder`, the outermost first.
    pub fn matching(&self, folder: &str, pattern: &str) -> Vec<String> {
        let (folder, pattern) = pattern.strip_prefix('/').map_or((folder, pattern), |rest| ("", rest));
        if !pattern.contains(['*', '{']) {
            let path = format!("{folder}{pattern}");
            return if self.files.contains_key(&path) { vec![path] } else { Vec::new() };
        }
        // Most patterns end in an extension that the project does not have, and compiling them all takes long.
        let ending = pattern.rsplit(['*', '}']).next().unwrap_or_default();
        let glob = std::cell::LazyCell::new(|| Globs::new([pattern]).expect("the table's patterns are valid"));
        let paths = self.paths_in(folder).filter(|path| path.ends_with(ending) && glob.matches(path));
        let mut paths: Vec<_> = paths.map(|path| format!("{folder}{path}")).collect();
        paths.sort_by_key(|path| path.matches('/').count());
        paths
    }
}
