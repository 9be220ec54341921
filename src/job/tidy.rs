//! Gives disk space back, without ever losing work that is not on GitHub.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::HumanBytes;
use walkdir::Metadata;

use super::Context;
use crate::config::Workspace;
use crate::error::Result;
use crate::event::Events;
use crate::git::{self, Mirror};
use crate::model::{CommitId, IssueNumber, Job, PullState, Status};
use crate::state::Store;

const KEEP_TRANSCRIPTS: Duration = Duration::from_secs(30 * 24 * 3600);

fn is_finished(job: &Job) -> bool {
    let is_over = match &job.pull {
        Some(pull) => pull.state != PullState::Open,
        None => matches!(job.progress.status, Status::HasPr | Status::Skipped),
    };
    is_over && job.attempt.is_none()
}

/// Removes a finished job's worktree if all that it holds is on GitHub, which has `pull_head` among the rest.
pub async fn remove_if_finished(cx: &Context, job: &Job, pull_head: Option<&CommitId>) -> Result<bool> {
    Ok(is_finished(job) && Tidy::of(cx).remove_if_pushed(job, pull_head).await?)
}

/// For the holder of the workspace's lock. It needs no network.
pub struct Tidy<'a> {
    pub workspace: &'a Workspace,
    pub mirror: &'a Mirror,
    pub events: &'a Events,
}

/// What `bib gc` did.
#[derive(Default)]
pub struct Freed {
    bytes: u64,
    worktrees: usize,
    transcripts: usize,
    caches: bool,
    /// Finished, with work that is not on GitHub.
    kept: Vec<IssueNumber>,
}

impl<'a> Tidy<'a> {
    pub fn of(cx: &'a Context) -> Self {
        Self { workspace: &cx.workspace, mirror: &cx.mirror, events: &cx.events }
    }

    /// Deletes the issue's worktree, whatever it holds, and the agent's conversations about it.
    pub async fn remove(&self, issue: IssueNumber) -> Result<()> {
        self.mirror.remove_worktree(issue).await?;
        crate::agent::forget(self.workspace, issue)
    }

    async fn remove_if_pushed(&self, job: &Job, pull_head: Option<&CommitId>) -> Result<bool> {
        let Some(worktree) = self.mirror.existing_worktree(job.number(), &job.branch) else { return Ok(false) };
        let state = worktree.state().await?;
        let is_safe = state.uncommitted.is_empty()
            && [pull_head, job.pushed.as_ref(), job.base.as_ref()].contains(&Some(&state.head));
        if is_safe {
            self.remove(job.number()).await?;
        }
        Ok(is_safe)
    }

    /// `bib gc`. Package caches and the checks' build output stay while any issue is `busy`.
    pub async fn collect(&self, busy: &[IssueNumber]) -> Result<Freed> {
        let (workspace, mut freed) = (self.workspace, Freed::default());
        let jobs = Store::new(workspace).jobs(self.events)?;
        for job in jobs.filter(|job| is_finished(job) && !busy.contains(&job.number())) {
            let issue = job.number();
            if !workspace.worktree(issue).exists() {
                crate::agent::forget(workspace, issue)?;
                continue;
            }
            let bytes = size(&workspace.worktree(issue)) + size(&workspace.repository(issue));
            match self.remove_if_pushed(&job, None).await {
                Ok(true) => (freed.bytes, freed.worktrees) = (freed.bytes + bytes, freed.worktrees + 1),
                Ok(false) => freed.kept.push(issue),
                Err(error) => self.events.warn(format!("could not remove the worktree of #{issue}: {error}")),
            }
        }

        let is_old =
            |meta: &Metadata| meta.modified().is_ok_and(|at| at.elapsed().unwrap_or_default() > KEEP_TRANSCRIPTS);
        for (path, meta) in files(&workspace.all_transcripts()).filter(|(_, meta)| is_old(meta)) {
            fs_err::remove_file(path)?;
            (freed.bytes, freed.transcripts) = (freed.bytes + meta.len(), freed.transcripts + 1);
        }

        freed.caches = busy.is_empty();
        if freed.caches {
            let scratch = all_but(&workspace.scratch(), &workspace.package_settings());
            for path in scratch.into_iter().chain([workspace.caches()]) {
                freed.bytes += size(&path);
                git::remove_tree(&path)?;
            }
        }
        Ok(freed)
    }

    /// Also shrinks the clone. That is for when no daemon runs, since even an idle one may be fetching.
    pub async fn collect_all(&self) -> Result<Freed> {
        let (mut freed, before) = (self.collect(&[]).await?, size(&self.workspace.directory));
        self.mirror.prune().await.unwrap_or_else(|error| self.events.warn(error.to_string()));
        freed.bytes += before.saturating_sub(size(&self.workspace.directory));
        Ok(freed)
    }
}

impl fmt::Display for Freed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let caches = if self.caches { "all" } else { "none, since jobs are running" };
        let Self { worktrees, transcripts, .. } = self;
        let bytes = HumanBytes(self.bytes);
        write!(f, "freed {bytes} (finished worktrees: {worktrees}; old transcripts: {transcripts}; caches: {caches})")?;
        self.kept.iter().try_for_each(|issue| {
            write!(f, "\nkept the worktree of #{issue}, which holds unpushed work; `bib discard {issue}` removes it")
        })
    }
}

/// The fewest paths that cover all of `folder` except `kept`.
fn all_but(folder: &Path, kept: &Path) -> Vec<PathBuf> {
    let entries = fs_err::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let cover = |path: PathBuf| if kept.starts_with(&path) { all_but(&path, kept) } else { vec![path] };
    entries.filter(|path| path != kept).flat_map(cover).collect()
}

fn files(folder: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    entries.filter_map(|entry| Some((entry.path().to_owned(), entry.metadata().ok()?)))
}

fn size(folder: &Path) -> u64 {
    files(folder).map(|(_, meta)| meta.len()).sum()
}
