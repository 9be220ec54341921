//! Gives disk space back, without ever losing work that is not on GitHub.

use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::HumanBytes;

use super::Context;
use crate::error::Result;
use crate::model::{CommitId, IssueNumber, Job, PullState, Status};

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
    let worktree = is_finished(job).then(|| cx.mirror.existing_worktree(job.number(), &job.branch));
    let Some(worktree) = worktree.flatten() else { return Ok(false) };
    let state = worktree.state().await?;
    let is_safe = state.uncommitted.is_empty()
        && [pull_head, job.pushed.as_ref(), job.base.as_ref()].contains(&Some(&state.head));
    if is_safe {
        cx.mirror.remove_worktree(job.number()).await?;
    }
    Ok(is_safe)
}

/// `bib gc`. Returns what it freed, in words. Package caches and the checks' build output stay while any
/// issue is `busy`.
pub async fn collect(cx: &Context, busy: &[IssueNumber]) -> Result<String> {
    let workspace = &cx.workspace;
    let (mut freed, mut worktrees, mut kept, mut transcripts) = (0, 0, 0, 0);
    for job in cx.store.jobs(&cx.events)?.filter(|job| is_finished(job) && !busy.contains(&job.number())) {
        let folders = [workspace.worktree(job.number()), workspace.repository(job.number())];
        let bytes: u64 = folders.iter().map(|folder| size(folder)).sum();
        if remove_if_finished(cx, &job, None).await? {
            (freed, worktrees) = (freed + bytes, worktrees + 1);
        } else {
            kept += usize::from(folders[0].exists());
        }
    }
    let is_old =
        |meta: &walkdir::Metadata| meta.modified().is_ok_and(|at| at.elapsed().is_ok_and(|age| age > KEEP_TRANSCRIPTS));
    for (path, meta) in files(&workspace.all_transcripts()).filter(|(_, meta)| is_old(meta)) {
        fs_err::remove_file(path)?;
        (freed, transcripts) = (freed + meta.len(), transcripts + 1);
    }
    for folder in [workspace.scratch(), workspace.caches()].iter().filter(|folder| busy.is_empty() && folder.exists()) {
        freed += size(folder);
        crate::git::remove_tree(folder)?;
    }

    let caches = if busy.is_empty() { "the caches" } else { "no caches, since jobs are running" };
    let kept =
        if kept > 0 { format!("; kept {kept} finished worktrees that hold unpushed work") } else { String::new() };
    Ok(format!("freed {}: {worktrees} worktrees, {transcripts} old transcripts and {caches}{kept}", HumanBytes(freed)))
}

fn files(folder: &Path) -> impl Iterator<Item = (PathBuf, walkdir::Metadata)> {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    entries.filter_map(|entry| Some((entry.path().to_owned(), entry.metadata().ok()?)))
}

fn size(folder: &Path) -> u64 {
    files(folder).map(|(_, meta)| meta.len()).sum()
}
