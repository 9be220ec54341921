//! A real bare repository, as the server and other people change it. It goes through git2 and spawns nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use git2::{Commit, Index, IndexEntry, IndexTime, Oid, RepositoryInitOptions, Signature};

#[derive(Debug, Clone)]
pub struct Repository {
    pub path: PathBuf,
}

impl Repository {
    pub(super) fn create(path: PathBuf, default_branch: &str) -> Self {
        let mut options = RepositoryInitOptions::new();
        options.bare(true).external_template(false).initial_head(default_branch).unwrap();
        git2::Repository::init_opts(&path, &options).unwrap();
        Self { path }
    }

    pub fn open(&self) -> git2::Repository {
        git2::Repository::open_bare(&self.path).unwrap()
    }

    pub fn tip(&self, branch: &str) -> Option<String> {
        self.open().refname_to_id(&format!("refs/heads/{branch}")).ok().map(|id| id.to_string())
    }

    /// The commit that a branch's name or an id stands for.
    pub fn resolve(&self, revision: &str) -> Option<String> {
        find(&self.open(), revision).map(|commit| commit.id().to_string())
    }

    /// The branches whose names start with `prefix`, with their tips.
    pub fn tips(&self, prefix: &str) -> BTreeMap<String, String> {
        let git = self.open();
        let branches = git.references_glob(&format!("refs/heads/{prefix}*")).unwrap().flatten();
        branches.map(|branch| (text(branch.shorthand_bytes()), branch.target().unwrap().to_string())).collect()
    }

    pub fn branches(&self) -> Vec<String> {
        self.tips("").into_keys().collect()
    }

    pub fn file(&self, revision: &str, path: &str) -> Option<String> {
        let git = self.open();
        let file = git.revparse_single(&format!("{revision}:{path}")).ok()?;
        Some(text(file.as_blob()?.content()))
    }

    /// The subjects of the commits that `head` has and `base` lacks, oldest first.
    pub fn subjects(&self, base: &str, head: &str) -> Vec<String> {
        let git = self.open();
        let mut walk = git.revwalk().unwrap();
        walk.set_sorting(git2::Sort::TOPOLOGICAL | git2::Sort::REVERSE).unwrap();
        walk.push_range(&format!("{base}..{head}")).unwrap();
        walk.map(|id| text(git.find_commit(id.unwrap()).unwrap().summary_bytes().unwrap_or_default())).collect()
    }

    /// What a pull request from `head` into `base` changes.
    pub fn patch(&self, base: &str, head: &str) -> String {
        let git = self.open();
        let (base, head) = (find(&git, base).unwrap(), find(&git, head).unwrap());
        let start = git.find_commit(git.merge_base(base.id(), head.id()).unwrap()).unwrap();
        let diff = git.diff_tree_to_tree(Some(&start.tree().unwrap()), Some(&head.tree().unwrap()), None).unwrap();
        let patches = (0..diff.deltas().len()).filter_map(|index| git2::Patch::from_diff(&diff, index).unwrap());
        patches.map(|mut patch| text(&patch.to_buf().unwrap())).collect()
    }

    /// Whether `commit` is in the history of `revision`.
    pub fn contains(&self, revision: &str, commit: &str) -> bool {
        let git = self.open();
        let (Some(tip), Some(commit)) = (find(&git, revision), find(&git, commit)) else { return false };
        git.merge_base(tip.id(), commit.id()).is_ok_and(|base| base == commit.id())
    }

    pub fn merges_cleanly(&self, base: &str, head: &str) -> bool {
        let git = self.open();
        let (Some(base), Some(head)) = (find(&git, base), find(&git, head)) else { return true };
        base.id() == head.id() || !git.merge_commits(&base, &head, None).unwrap().has_conflicts()
    }

    /// Adds a commit to `branch`, which if new starts at the default branch. A file that starts with `#!` is executable.
    pub(super) fn commit(&self, author: &str, branch: &str, message: &str, files: &[(&str, &str)]) -> String {
        let git = self.open();
        let parent = find(&git, branch).or_else(|| find(&git, "HEAD"));
        let mut index = Index::new().unwrap();
        if let Some(parent) = &parent {
            index.read_tree(&parent.tree().unwrap()).unwrap();
        }
        for (path, content) in files {
            let mode = if content.starts_with("#!") { 0o100755 } else { 0o100644 };
            index.add(&entry(path, mode, git.blob(content.as_bytes()).unwrap())).unwrap();
        }
        record(&git, author, branch, message, &mut index, &Vec::from_iter(&parent))
    }

    pub(super) fn merge(&self, author: &str, base: &str, head: &str, message: &str) -> String {
        let git = self.open();
        let (ours, theirs) = (find(&git, base).unwrap(), find(&git, head).unwrap());
        let mut index = git.merge_commits(&ours, &theirs, None).unwrap();
        assert!(!index.has_conflicts(), "{head} conflicts with {base}");
        record(&git, author, base, message, &mut index, &[&ours, &theirs])
    }

    /// Creates or forces a branch.
    pub(super) fn set_branch(&self, branch: &str, revision: &str) {
        let git = self.open();
        git.reference(&format!("refs/heads/{branch}"), find(&git, revision).unwrap().id(), true, "").unwrap();
    }

    pub(super) fn delete_branch(&self, branch: &str) {
        self.open().find_reference(&format!("refs/heads/{branch}")).unwrap().delete().unwrap();
    }

    /// Lets it read the objects of `other`, as the repositories of one fork network do.
    pub(super) fn borrow_objects(&self, other: &Repository) {
        let alternates = self.path.join("objects/info/alternates");
        let so_far = fs_err::read_to_string(&alternates).unwrap_or_default();
        fs_err::write(alternates, format!("{so_far}{}\n", other.path.join("objects").display())).unwrap();
    }

    /// A person's own clone, whose `origin` is `url`.
    pub fn clone_to(&self, folder: &Path, url: &str) {
        let clone = git2::Repository::clone(self.path.to_str().unwrap(), folder).unwrap();
        clone.remote_set_url("origin", url).unwrap();
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn find<'a>(git: &'a git2::Repository, revision: &str) -> Option<Commit<'a>> {
    git.revparse_single(revision).and_then(|object| object.peel_to_commit()).ok()
}

fn entry(path: &str, mode: u32, id: Oid) -> IndexEntry {
    let never = IndexTime::new(0, 0);
    let path = path.into();
    IndexEntry {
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

fn record(
    git: &git2::Repository,
    author: &str,
    branch: &str,
    message: &str,
    index: &mut Index,
    parents: &[&Commit],
) -> String {
    let tree = git.find_tree(index.write_tree_to(git).unwrap()).unwrap();
    let author = Signature::now(author, &format!("{author}@example.com")).unwrap();
    git.commit(Some(&format!("refs/heads/{branch}")), &author, &author, message, &tree, parents).unwrap().to_string()
}
