//! Makes, finds and removes worktrees.
//!
//! While an issue's worktree is being made or deleted, a file `N.incomplete` stands beside it, out of the agent's
//! reach. Only that file lets bib delete what it finds after a crash; anything else is moved aside.

use std::path::{Path, PathBuf};

use super::files::{self, Fenced};
use super::mirror::Shared;
use super::store::{BASE, issue_refs};
use super::untracked::ignore_pattern;
use super::{Mirror, Worktree, blocking};
use crate::config::Workspace;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::model::{Branch, CommitId, IssueNumber, Secret, Token};

fn throwaways(workspace: &Workspace) -> PathBuf {
    workspace.scratch().join("throwaway")
}

fn checkouts(workspace: &Workspace) -> PathBuf {
    workspace.scratch().join("checkouts")
}

/// Starts deleting a killed run's throwaways, and the trees that it was deleting.
pub fn clear_abandoned(workspace: &Workspace) -> Result<()> {
    let is_discarded =
        |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().starts_with(files::DISCARDED);
    let others = [workspace.issues(), checkouts(workspace)].map(|folder| files::entries(&folder)).concat();
    let mut abandoned = others.into_iter().filter(is_discarded).chain(files::entries(&throwaways(workspace)));
    abandoned.try_for_each(|path| files::discard(&path).map(drop))
}

impl Worktree {
    fn marker(&self) -> PathBuf {
        files::with_suffix(&self.path, ".incomplete")
    }

    fn has_repository(&self) -> bool {
        !files::exists(&self.marker()) && files::is_folder(&self.repository) && self.repository.join("HEAD").is_file()
    }

    /// A large tree takes many seconds to delete, which nobody needs to wait for.
    fn delete_files(&self) -> Result<()> {
        [&self.path, &self.repository].into_iter().try_for_each(|path| files::discard(path).map(drop))
    }

    /// Empties the place of a worktree that cannot be used.
    fn make_room(&self) -> Result<()> {
        let Shared { workspace, events, .. } = &*self.mirror.0;
        if files::exists(&self.marker()) {
            return self.delete_files();
        }
        // Only an empty folder goes this way.
        let _ = fs_err::remove_dir(&self.path);
        if files::exists(&self.path) || files::exists(&self.repository) {
            let (path, folder) = (self.path.display(), files::move_aside(workspace, &[&self.path, &self.repository])?);
            events.warn(format!("`{path}` was not a worktree of bib's; its files are now in `{}`", folder.display()));
        }
        Ok(())
    }

    /// Fills the working tree of a new repository.
    async fn populate(&self, commit: &CommitId, token: &Secret) -> Result<()> {
        let submodules = self.mirror.fetch_extras(commit, token).await?;
        self.check_out().await?;
        submodules.update(self).await
    }
}

impl Mirror {
    fn issue_worktree(&self, issue: IssueNumber, branch: Option<&Branch>) -> Worktree {
        Worktree::at(self, self.0.workspace.worktree(issue), Some(issue), branch)
    }

    /// The issue's worktree as it stands, or a new one at `start`. Nothing may be running in it.
    pub async fn worktree(
        &self,
        issue: IssueNumber,
        branch: &Branch,
        start: &CommitId,
        token: &Secret,
    ) -> Result<Worktree> {
        let mut worktree = self.issue_worktree(issue, Some(branch));
        let (clone, repository) = (&self.0.clone, worktree.repository.clone());
        if clone.has(start) {
            clone.keep(issue, start)?;
        }
        if worktree.has_repository() && (files::is_folder(&worktree.path) || !files::exists(&worktree.path)) {
            blocking(move || Fenced::open(&repository).map(|repository| repository.clear_leftovers())).await?;
            // Somebody deleted the files, but the commits are still here.
            let emptied = files::entries(&worktree.path).iter().all(|path| path.ends_with(".git"));
            fs_err::create_dir_all(&worktree.path)?;
            worktree.link()?;
            if emptied {
                worktree.populate(start, token).await?;
            }
            return Ok(worktree);
        }
        self.require(start)?;
        worktree.make_room()?;
        fs_err::create_dir_all(self.0.workspace.issues())?;
        fs_err::write(worktree.marker(), "")?;
        worktree.create_repository(start)?;
        worktree.populate(start, token).await?;
        // A marker that came back after a power cut would condemn the agent's work.
        fs_err::remove_file(worktree.marker())?;
        let folder = fs_err::File::open(self.0.workspace.issues())?;
        blocking(move || Ok(folder.sync_all()?)).await?;
        worktree.is_new = true;
        Ok(worktree)
    }

    fn require(&self, commit: &CommitId) -> Result<()> {
        if self.0.clone.has(commit) {
            return Ok(());
        }
        Err(Error::issue(format!("the managed clone does not have commit {}", commit.short()))
            .hint("start over with `bib retry --fresh`"))
    }

    /// The issue's worktree, if it has one. Changes nothing.
    pub fn existing_worktree(&self, issue: IssueNumber, branch: &Branch) -> Option<Worktree> {
        Some(self.issue_worktree(issue, Some(branch))).filter(|it| it.has_repository() && files::is_folder(&it.path))
    }

    /// Deletes the issue's worktree, with its repository and its refs in the clone.
    pub async fn remove_worktree(&self, issue: IssueNumber) -> Result<()> {
        let worktree = self.issue_worktree(issue, None);
        if worktree.has_repository() {
            fs_err::write(worktree.marker(), "")?;
        }
        worktree.make_room()?;
        files::remove(&worktree.marker())?;
        self.0.clone.delete_refs(&issue_refs(issue))
    }

    /// Frees the issue's place for a fresh start. The old worktree goes on working where it is put.
    pub async fn set_worktree_aside(&self, issue: IssueNumber) -> Result<()> {
        let Shared { workspace, clone, events, .. } = &*self.0;
        let worktree = self.issue_worktree(issue, None);
        if worktree.has_repository() {
            for commit in clone.tips(&issue_refs(issue))? {
                clone.set_ref(&format!("refs/kept/{commit}"), &commit)?;
            }
            let folder = files::move_aside(workspace, &[&worktree.path, &worktree.repository])?;
            events.about(issue).info(format!("the earlier worktree is now in `{}`", folder.display()));
        }
        self.remove_worktree(issue).await
    }

    /// A detached checkout of exactly `commit`. One of the same name is reused: unchanged files keep their times
    /// and the `kept` paths stay, so that builds are incremental. Nothing else that ran there leaves a trace.
    pub async fn scratch_checkout(
        &self,
        name: &str,
        commit: &CommitId,
        kept: &[&str],
        token: &Secret,
    ) -> Result<Worktree> {
        self.require(commit)?;
        let name = name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
        let mut worktree = Worktree::at(self, checkouts(&self.0.workspace).join(name), None, None);
        let submodules = self.fetch_extras(commit, token).await?;
        submodules.require_published()?;

        // The repository is made anew, around the index as it was before any check ran.
        let (repository, saved_index) = (worktree.repository.clone(), files::with_suffix(&worktree.path, ".index"));
        let reuse = async {
            let index = fs_err::File::open(&saved_index)?;
            files::discard(&repository)?.await??;
            worktree.create_repository(commit)?;
            files::copy_file(index.into_file(), &repository.join("index"))?;
            let (tree, paths) = (Fenced::open(&worktree.path)?, submodules.paths.clone());
            blocking(move || paths.iter().try_for_each(|path| tree.remove_folder(path))).await?;
            worktree.check_out().await?;
            let exceptions = kept.iter().map(|path| format!("--exclude={}", ignore_pattern(path)));
            worktree.git(&["clean", "-ffdxq"])?.args(exceptions).run(ErrorKind::Issue).await
        };
        if reuse.await.is_err() {
            files::remove(&saved_index)?;
            worktree.delete_files()?;
            worktree.create_repository(commit)?;
            worktree.check_out().await?;
            worktree.is_new = true;
        }
        if let Some(index) = Fenced::open(&repository)?.file("index") {
            files::copy_file(index, &saved_index)?;
        }
        submodules.update(&worktree).await?;
        Ok(worktree)
    }

    /// A worktree whose commits lead nowhere, for plans, answers and reviews. It is deleted when dropped.
    pub async fn throwaway(
        &self,
        issue: IssueNumber,
        branch: &Branch,
        commit: &CommitId,
        token: &Secret,
    ) -> Result<Worktree> {
        self.require(commit)?;
        let folder = throwaways(&self.0.workspace).join(&Token::random().0[..8]);
        let mut worktree = Worktree::at(self, folder.join(issue.to_string()), None, Some(branch));
        (worktree.is_new, worktree.delete_on_drop) = (true, Some(folder));
        worktree.create_repository(commit)?;
        worktree.populate(commit, token).await?;
        Ok(worktree)
    }

    /// Deletes the clone's unreachable objects, such as rejected commits. No job may be running.
    pub async fn prune(&self) -> Result<()> {
        let Shared { workspace, clone, .. } = &*self.0;
        let Some(base) = clone.tip(BASE) else { return Ok(()) };
        // git does not store an object that it can borrow, so a worktree may lean on another issue's leavings.
        let folders = files::entries(&files::aside(workspace)).into_iter().chain([workspace.issues()]);
        for path in folders.flat_map(|folder| files::entries(&folder)).filter(|path| is_worktree(path)) {
            let worktree = Worktree::at(self, path, None, None);
            let own = worktree.git(&["pack-objects", "--quiet", "--revs", "--all", "--reflog", "--indexed-objects"])?;
            let own = own.arg("--non-empty").arg(worktree.repository.join("objects/pack/pack"));
            let packed = own.input(format!("^{base}\n")).run(ErrorKind::Issue).await;
            packed.context(|| format!("could not secure the commits of `{}`", worktree.path.display()))?;
        }
        clone.set_ref("refs/kept/pruned-at", &base)?;
        self.drop_unreachable("now").await.context(|| "could not prune the managed clone")
    }
}

fn is_worktree(path: &Path) -> bool {
    files::is_folder(path) && files::with_suffix(path, ".git/objects/info/alternates").exists()
}
