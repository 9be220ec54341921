//! Reads commits, trees and diffs from the clone.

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

    /// A child of `base` in which `paths` are as in `head`. The same arguments give the same commit.
    pub fn overlay(&self, base: &CommitId, head: &CommitId, paths: &[String]) -> Result<CommitId> {
        let repository = self.clone.open()?;
        let (base, head) = (find(&repository, base)?, find(&repository, head)?);
        let wanted: std::collections::HashSet<&str> = paths.iter().map(String::as_str).collect();
        let (mut removals, mut additions) =
            (git2::build::TreeUpdateBuilder::new(), git2::build::TreeUpdateBuilder::new());
        let base_tree = base.tree()?;
        for delta in diff(&repository, Some(&base), &head)?.deltas() {
            let file = delta.new_file();
            let Some(path) = file.path().filter(|path| wanted.contains(&*path.to_string_lossy())) else { continue };
            // Whatever stands at the path, or is a file where it needs a folder, has to go first.
            let in_the_way = path.ancestors().find(|above| {
                base_tree.get_path(above).is_ok_and(|found| *above == path || found.kind() != Some(ObjectType::Tree))
            });
            if let Some(path) = in_the_way {
                removals.remove(path)?;
            }
            if delta.status() != Delta::Deleted {
                additions.upsert(path, file.id(), file.mode())?;
            }
        }
        let cleared = repository.find_tree(removals.create_updated(&repository, &base_tree)?)?;
        let tree = repository.find_tree(additions.create_updated(&repository, &cleared)?)?;
        let author = head.committer();
        Ok(commit_id(repository.commit(None, &author, &author, "Part of a change\n", &tree, &[&base])?))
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
