//! The user's own checkout. Only [`Checkout::apply`] ever changes it.

use std::path::{Path, PathBuf};

use git2::{ErrorCode, Repository, RepositoryOpenFlags, RepositoryState};

use super::command::Git;
use super::files::{self, Fenced};
use super::history::{commits_between, find, text};
use super::store::{BASE, Store, commit_id, oid, prepare_libgit2};
use super::{ChangeKind, History, lfs};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::model::{Branch, CommitId};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkout {
    /// `None` for a bare repository.
    pub root: Option<PathBuf>,
    pub git_dir: PathBuf,
    /// The address of `origin`, or of the only remote. A bare repository that has none is its own remote.
    pub remote: String,
    /// The remote's default branch, as last seen.
    pub remote_head: Option<Branch>,
}

impl Checkout {
    /// Finds the repository that holds `from`. An inherited `GIT_DIR` does not count.
    pub fn discover(from: &Path) -> Result<Self> {
        prepare_libgit2();
        let ceilings = std::env::var_os("GIT_CEILING_DIRECTORIES").unwrap_or_default();
        let opened = Repository::open_ext(from, RepositoryOpenFlags::empty(), std::env::split_paths(&ceilings));
        let repository = opened.map_err(|error| {
            let place = std::path::absolute(from).unwrap_or_else(|_| from.to_owned());
            match error.code() {
                ErrorCode::NotFound => Error::setup(format!("`{}` is not in a git repository", place.display())),
                _ => Error::setup(format!("could not read the repository at `{}`", place.display()))
                    .cause(error.message()),
            }
            .hint("run bib in a checkout, or name the repository: `bib OWNER/REPO`")
        })?;
        let git_dir = fs_err::canonicalize(repository.path())?;
        let root = repository.workdir().map(fs_err::canonicalize).transpose()?;

        let (remote, branches) = match remote_name(&repository)? {
            Some(name) => {
                let url = text(repository.find_remote(&name)?.url_bytes());
                let is_path = url.starts_with('/') || !url.contains(':');
                let path = root.as_ref().unwrap_or(&git_dir).join(&url);
                let url =
                    if is_path { path.canonicalize().unwrap_or(path).to_string_lossy().into_owned() } else { url };
                (url, format!("refs/remotes/{name}/"))
            }
            None if root.is_none() => (git_dir.to_string_lossy().into_owned(), "refs/heads/".into()),
            None => {
                return Err(Error::setup("this repository has no remote")
                    .hint("add one with `git remote add origin URL`, or name the repository: `bib OWNER/REPO`"));
            }
        };
        let head = if branches == "refs/heads/" { "HEAD".into() } else { format!("{branches}HEAD") };
        let target = repository.find_reference(&head).ok().and_then(|head| head.symbolic_target_bytes().map(text));
        let remote_head = target.and_then(|target| Some(Branch(target.strip_prefix(&branches)?.into())));
        Ok(Self { root, git_dir, remote, remote_head })
    }

    fn open(&self) -> Result<Repository> {
        prepare_libgit2();
        Ok(Repository::open(&self.git_dir)?)
    }

    /// The ref that tracks the remote's `branch`, and whether this is a partial clone. A local branch will not do:
    /// it may hold private commits.
    pub(super) fn copy_of(&self, branch: &Branch) -> Option<(String, bool)> {
        let repository = self.open().ok()?;
        let name = format!("refs/remotes/{}/{branch}", remote_name(&repository).ok()??);
        repository.refname_to_id(&name).ok()?;
        let packs = files::entries(&repository.commondir().join("objects/pack"));
        Some((name, packs.iter().any(|path| path.extension().is_some_and(|kind| kind == "promisor"))))
    }

    /// Cherry-picks the commits from `base` to `head` onto the current branch, and returns how many were new to it.
    /// No hook runs, since those commits may have written it. On any failure the checkout is left as it was.
    pub async fn apply(&self, clone: &Path, base: &CommitId, head: &CommitId) -> Result<usize> {
        let Some(root) = &self.root else {
            return Err(Error::setup("a bare repository has no files to change").hint("run this in a checkout"));
        };
        let git = |args: &[&str]| Git::trusted(args).dir(root);
        let changes = git(&["status", "--porcelain", "--untracked-files=no"]).run(ErrorKind::Setup).await?;
        if !changes.is_empty() || self.open()?.state() != RepositoryState::Clean {
            return Err(Error::setup(format!(
                "`{}` has uncommitted changes or an unfinished operation",
                root.display()
            ))
            .hint("commit or stash them first"));
        }
        let store = Store::at(clone);
        let (base, head) = without_merges(&store, base, head)?;
        let fetch = git(&["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"]);
        let fetch = fetch.set("protocol.version", "2").env("GIT_ALLOW_PROTOCOL", "file").arg(clone).arg(head.as_str());
        fetch.run(ErrorKind::Setup).await.context(|| "could not copy the commits")?;
        let range = [format!("HEAD...{head}"), format!("^{base}")];
        let list = git(&["rev-list", "--reverse", "--right-only", "--cherry-pick"]).args(range);
        let commits = list.run(ErrorKind::Setup).await?;
        if commits.is_empty() {
            return Ok(0);
        }
        self.prepare_files(root, &store, &commits)?;

        let mut pick = git(&["cherry-pick", "--keep-redundant-commits"]).args(commits.lines());
        if self.open()?.signature().is_err() {
            let repository = store.open()?;
            let author = find(&repository, &head)?.author().to_owned();
            pick = pick.set("user.name", &text(author.name_bytes())).set("user.email", &text(author.email_bytes()));
        }
        if let Err(error) = pick.run(ErrorKind::Issue).await {
            git(&["cherry-pick", "--abort"]).output().await;
            return Err(error.context("the change does not apply to this branch, which is as it was").hint(format!(
                "to resolve the conflicts yourself, run `git cherry-pick {}..{}`",
                base.short(),
                head.short()
            )));
        }
        Ok(commits.lines().count())
    }

    /// Brings the commits' LFS objects along, and refuses to add a file where git would overwrite an ignored one.
    fn prepare_files(&self, root: &Path, clone: &Store, commits: &str) -> Result<()> {
        let (repository, history) = (self.open()?, History::at(&clone.path));
        let tracked = repository.head()?.peel_to_tree()?;
        for commit in commits.lines().map(|id| CommitId(id.into())) {
            let parent = commit_id(find(&clone.open()?, &commit)?.parent_id(0)?);
            for change in history.changes(&parent, &commit)?.iter().filter(|it| it.kind == ChangeKind::Added) {
                if files::exists(&root.join(&change.path)) && tracked.get_path(Path::new(&change.path)).is_err() {
                    return Err(Error::setup(format!(
                        "the change would overwrite `{}`, which git does not track",
                        change.path
                    ))
                    .hint("move that file away first"));
                }
            }
            for pointer in lfs::new_pointers(clone, &commit, &[parent])? {
                pointer.copy(&Fenced::open(&clone.path)?, repository.commondir())?;
            }
        }
        Ok(())
    }
}

fn remote_name(repository: &Repository) -> Result<Option<String>> {
    let mut names: Vec<String> = repository.remotes()?.iter_bytes().map(text).collect();
    if names.iter().any(|name| name == "origin") {
        return Ok(Some("origin".into()));
    }
    if names.len() > 1 {
        return Err(Error::setup(format!(
            "this repository has several remotes ({}) and no `origin`",
            names.join(", ")
        ))
        .hint("name the repository: `bib OWNER/REPO`"));
    }
    Ok(names.pop())
}

/// The range to pick. Picking around a merge would lose how its conflicts were resolved, so a range that holds one
/// becomes a single commit.
fn without_merges(clone: &Store, base: &CommitId, head: &CommitId) -> Result<(CommitId, CommitId)> {
    let repository = clone.open()?;
    if commits_between(&repository, head, std::slice::from_ref(base))?.iter().all(|it| it.parent_count() < 2) {
        return Ok((base.clone(), head.clone()));
    }
    let upstream = clone.tip(BASE).unwrap_or_else(|| base.clone());
    let fork_point = repository.merge_base_many(&[oid(head)?, oid(base)?, oid(&upstream)?])?;
    let own = commits_between(&repository, head, &[commit_id(fork_point)])?;
    let messages: Vec<_> = own.iter().filter(|it| it.parent_count() < 2).map(|it| text(it.message_bytes())).collect();
    let (head, parent) = (find(&repository, head)?, repository.find_commit(fork_point)?);
    let whole =
        repository.commit(None, &head.author(), &head.committer(), &messages.join("\n"), &head.tree()?, &[&parent])?;
    Ok((commit_id(fork_point), commit_id(whole)))
}
