//! Reads commits, trees and diffs from the clone.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use git2::{Commit, Delta, Diff, DiffFormat, DiffOptions, ErrorCode, ObjectType, Oid, Repository, Tree, TreeEntry};

use super::added::{self, LARGE_BLOB};
use super::store::{Store, commit_id, oid};
use crate::error::{Context, Result};
use crate::model::CommitId;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub path: String,
    pub kind: ChangeKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

/// What [`History::edited`] does to one path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PathEdit {
    Remove,
    /// Make it as it is in this commit, which may mean removing it.
    AsIn(CommitId),
    Write(Vec<u8>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NewCommit {
    pub id: CommitId,
    /// Author, committer and whatever else stands before the message.
    pub header: String,
    pub message: String,
}

/// Every call blocks, so a caller wraps those that may be large in `spawn_blocking`.
#[derive(Debug, Clone)]
pub struct History {
    clone: Store,
}

impl History {
    pub fn at(clone: &Path) -> Self {
        Self { clone: Store::at(clone) }
    }

    pub fn has(&self, commit: &CommitId) -> bool {
        self.clone.has(commit)
    }

    /// A commit counts as its own ancestor. One that the clone lacks is nobody's.
    pub fn is_ancestor(&self, ancestor: &CommitId, of: &CommitId) -> Result<bool> {
        Ok(ancestor == of || self.has(ancestor) && self.clone.open()?.graph_descendant_of(oid(of)?, oid(ancestor)?)?)
    }

    pub fn merge_base(&self, a: &CommitId, b: &CommitId) -> Result<Option<CommitId>> {
        Ok(if_found(self.clone.open()?.merge_base(oid(a)?, oid(b)?))?.map(commit_id))
    }

    pub fn tree_id(&self, commit: &CommitId) -> Result<String> {
        Ok(find(&self.clone.open()?, commit)?.tree_id().to_string())
    }

    /// The file's contents, or `None` if there is no file at `path`.
    pub fn file(&self, commit: &CommitId, path: &str) -> Result<Option<Vec<u8>>> {
        let repository = self.clone.open()?;
        let found = entry(&find(&repository, commit)?.tree()?, path, ObjectType::Blob)?;
        found.map(|found| Ok(repository.find_blob(found.id())?.content().to_vec())).transpose()
    }

    /// The names of the files and folders directly in `folder`; `""` is the root.
    pub fn list(&self, commit: &CommitId, folder: &str) -> Result<Vec<String>> {
        let repository = self.clone.open()?;
        let mut tree = find(&repository, commit)?.tree()?;
        if !["", "."].contains(&folder) {
            let Some(found) = entry(&tree, folder, ObjectType::Tree)? else { return Ok(Vec::new()) };
            tree = repository.find_tree(found.id())?;
        }
        Ok(tree.iter().map(|entry| text(entry.name_bytes())).collect())
    }

    /// The subjects of the latest commits that are not merges, newest first.
    pub fn subjects(&self, commit: &CommitId, count: usize) -> Result<Vec<String>> {
        let repository = self.clone.open()?;
        let mut walk = repository.revwalk()?;
        walk.push(oid(commit)?)?;
        let commits = walk.map_while(|id| repository.find_commit(id.ok()?).ok());
        let plain = commits.filter(|commit| commit.parent_count() < 2).take(count);
        Ok(plain.map(|commit| text(commit.summary_bytes().unwrap_or_default())).collect())
    }

    /// A rename is both of its paths.
    pub fn changes(&self, from: &CommitId, to: &CommitId) -> Result<Vec<Change>> {
        let repository = self.clone.open()?;
        let diff = diff(&repository, Some(&find(&repository, from)?), &find(&repository, to)?)?;
        let changes = diff.deltas().map(|delta| Change {
            path: text(delta.new_file().path_bytes().unwrap_or_default()),
            kind: match delta.status() {
                Delta::Added => ChangeKind::Added,
                Delta::Deleted => ChangeKind::Deleted,
                _ => ChangeKind::Modified,
            },
        });
        Ok(changes.collect())
    }

    /// A unified diff of whole lines. If they come to more than `max_bytes`, a last line says that it was cut.
    pub fn patch(&self, from: &CommitId, to: &CommitId, max_bytes: usize) -> Result<String> {
        let repository = self.clone.open()?;
        let diff = diff(&repository, Some(&find(&repository, from)?), &find(&repository, to)?)?;
        let (mut patch, mut cut) = (Vec::new(), false);
        let printed = diff.print(DiffFormat::Patch, |_, _, line| {
            let sign = Some(line.origin()).filter(|sign| "+- ".contains(*sign));
            cut = patch.len() + line.content().len() + usize::from(sign.is_some()) > max_bytes;
            if !cut {
                patch.extend(sign.map(|sign| sign as u8));
                patch.extend(line.content());
            }
            !cut
        });
        if cut {
            writeln!(patch, "[the diff is cut here; it touches {} files in all]", diff.deltas().len())?;
        } else {
            printed?;
        }
        Ok(text(&patch))
    }

    /// The commits that `head` has and none of `known` has, oldest first.
    pub fn new_commits(&self, head: &CommitId, known: &[CommitId]) -> Result<Vec<NewCommit>> {
        let repository = self.clone.open()?;
        let commits = commits_between(&repository, head, known)?;
        Ok(commits
            .iter()
            .map(|it| NewCommit {
                id: commit_id(it.id()),
                header: text(it.raw_header_bytes()),
                message: text(it.message_bytes()),
            })
            .collect())
    }

    /// Shows `visit` the path and text of each line that `to` adds to `from`, or, with `None`, to all of its parents.
    /// A binary file comes whole; a large one, an LFS object or a very long line comes in overlapping pieces.
    pub fn added_text(&self, from: Option<&CommitId>, to: &CommitId, visit: &mut dyn FnMut(&str, &[u8])) -> Result<()> {
        let repository = self.clone.open()?;
        let commit = find(&repository, to)?;
        let parents = match from {
            Some(from) => vec![find(&repository, from)?],
            None => commit.parents().collect(),
        };
        added::visit(&self.clone, &repository, &parents, &commit, visit)
    }

    /// Every file's path, with the id of its content.
    pub fn files(&self, commit: &CommitId) -> Result<BTreeMap<String, Oid>> {
        let (repository, mut files) = (self.clone.open()?, BTreeMap::new());
        let mut folders = vec![(String::new(), find(&repository, commit)?.tree_id())];
        while let Some((folder, tree)) = folders.pop() {
            for entry in &repository.find_tree(tree)? {
                let path = format!("{folder}{}", text(entry.name_bytes()));
                match entry.kind() {
                    Some(ObjectType::Tree) => folders.push((path + "/", entry.id())),
                    Some(ObjectType::Blob) => _ = files.insert(path, entry.id()),
                    _ => {}
                }
            }
        }
        Ok(files)
    }

    /// A child of `parent` with these edits. The same arguments give the same commit.
    pub fn edited(&self, parent: &CommitId, edits: &BTreeMap<String, PathEdit>) -> Result<CommitId> {
        let repository = self.clone.open()?;
        let parent = find(&repository, parent)?;
        let tree = parent.tree()?;
        let mut index = git2::Index::new_ext(parent.id().object_format())?;
        index.read_tree(&tree)?;
        for (path, edit) in edits {
            let entry_in = |tree: &Tree| if_found(tree.get_path(Path::new(path)));
            let file = match edit {
                PathEdit::Remove => None,
                PathEdit::AsIn(commit) => entry_in(&find(&repository, commit)?.tree()?)?
                    .filter(|entry| entry.kind() != Some(ObjectType::Tree))
                    .map(|entry| (entry.id(), entry.filemode())),
                PathEdit::Write(content) => {
                    Some((repository.blob(content)?, entry_in(&tree)?.map_or(0o100644, |entry| entry.filemode())))
                }
            };
            match file {
                // Adding to an index also removes a file that stands where a folder is needed, and the reverse.
                Some((id, mode)) => index.add(&index_entry(path, id, mode))?,
                None => index.remove_path(Path::new(path))?,
            }
        }
        let (tree, author) = (repository.find_tree(index.write_tree_to(&repository)?)?, parent.committer());
        Ok(commit_id(repository.commit(None, &author, &author, "Part of a change\n", &tree, &[&parent])?))
    }
}

fn index_entry(path: &str, id: Oid, mode: i32) -> git2::IndexEntry {
    let never = git2::IndexTime::new(0, 0);
    let (mode, path) = (mode.cast_unsigned(), path.into());
    git2::IndexEntry {
        ctime: never,
        mtime: never,
        dev: 0,
        ino: 0,
        mode,
        uid: 0,
        gid: 0,
        file_size: 0,
        id,
        flags: 0,
        flags_extended: 0,
        path,
    }
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn if_found<T>(result: Result<T, git2::Error>) -> Result<Option<T>> {
    match result {
        Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
        result => Ok(Some(result?)),
    }
}

pub(super) fn find<'r>(repository: &'r Repository, commit: &CommitId) -> Result<Commit<'r>> {
    repository.find_commit(oid(commit)?).context(|| format!("could not read commit {}", commit.short()))
}

pub(super) fn entry(tree: &Tree, path: &str, kind: ObjectType) -> Result<Option<TreeEntry<'static>>> {
    Ok(if_found(tree.get_path(Path::new(path)))?.filter(|found| found.kind() == Some(kind)))
}

pub(super) fn diff<'r>(repository: &'r Repository, from: Option<&Commit>, to: &Commit) -> Result<Diff<'r>> {
    let mut options = DiffOptions::new();
    // Without `ignore_submodules(false)`, the operator's `diff.ignoreSubmodules` would hide changes.
    options.include_typechange(true).ignore_submodules(false).max_size(LARGE_BLOB as i64);
    let from = from.map(Commit::tree).transpose()?;
    Ok(repository.diff_tree_to_tree(from.as_ref(), Some(&to.tree()?), Some(&mut options))?)
}

pub(super) fn commits_between<'r>(
    repository: &'r Repository,
    head: &CommitId,
    known: &[CommitId],
) -> Result<Vec<Commit<'r>>> {
    let mut walk = repository.revwalk()?;
    walk.set_sorting(git2::Sort::TOPOLOGICAL | git2::Sort::REVERSE)?;
    walk.push(find(repository, head)?.id())?;
    for commit in known.iter().filter_map(|commit| find(repository, commit).ok()) {
        walk.hide(commit.id())?;
    }
    walk.map(|id: Result<Oid, _>| Ok(repository.find_commit(id?)?)).collect()
}
