//! Gives an agent's worktree its own copy of the snapshot, so that the agent can run the checks at once.

use super::context::{Context, Target};
use super::outputs::Difference;
use super::plan::{Plan, SetupFailure};
use super::slots::Slot;
use crate::error::Result;
use crate::git::Worktree;
use crate::process::Role;

/// Who has had a worktree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    /// No agent has been prompted in it, and it holds exactly the base commit.
    Unused,
    Used,
}

/// Copies what can be reused, and runs set-up for the rest with the package cache of `slot`.
pub async fn set_up(
    cx: &Context,
    plan: &Plan,
    worktree: &Worktree,
    slot: &Slot,
    usage: Usage,
) -> Result<Option<SetupFailure>> {
    if plan.is_empty() {
        return Ok(None);
    }
    if !worktree.is_new() {
        // A run that was killed may have left half a copy.
        worktree.remove_ignored().await?;
    }
    let snapshot = cx.shared.snapshots.open().await;
    let origin = snapshot.manifest.as_ref();
    let changed = match origin {
        Some(origin) => worktree.differences_from(&origin.commit).await.ok(),
        None => None,
    };
    let difference = Difference { is_other_path: true, ..cx.difference_with(origin, plan, changed) };
    let reuse = difference.reuse(origin.map_or(&[], |origin| &origin.outputs), plan);
    let has_hooks = origin.is_some_and(|origin| origin.has_hooks);

    worktree.ignore(reuse.outputs.iter().map(|output| &output.path), &plan.leaves)?;
    if !reuse.outputs.is_empty() {
        snapshot.copy_into(worktree.path(), &reuse.outputs).await?;
        // Compiled code can hold the path of its source, so the project's own code has to be built again here.
        worktree.touch(worktree.tracked().await?).await?;
    }
    drop(snapshot);
    if plan.setup.is_empty() || !(reuse.needs_setup || has_hooks) {
        return Ok(None);
    }

    let (commit, before) = tokio::try_join!(worktree.head(), worktree.untracked())?;
    let role = if usage == Usage::Unused { Role::TrustedSetup } else { Role::Check };
    let failure = cx.set_up(plan, Target { checkout: worktree, commit: &commit, slot }, role).await?;
    let after = worktree.untracked().await?;
    // In an unused worktree, what was there before is from a set-up that was interrupted.
    worktree.ignore(after.iter().filter(|path| usage == Usage::Unused || !before.contains(*path)), &[])?;
    Ok(failure)
}
