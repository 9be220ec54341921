//! The gate: what bib finds out for itself about a commit before anybody else sees it.
//!
//! ```text
//! plan ─▶ baseline, once for each base commit ─▶ run on the change ─▶ compare ─▶ proof
//! ```
//!
//! The checks come from the settings or from the base commit, never from the agent's work, and run on the exact commit
//! in a checkout that no agent can write. What follows a red result is the job's to decide.

// Finding the commands.
mod choose;
mod detect;
mod plan;
mod python;
mod recipe;
mod table;
mod tree;

// Running them.
mod cache;
mod context;
mod copy;
mod outputs;
mod reporting;
mod results;
mod run;
mod runner;
mod slots;
mod snapshot;
mod worktree;

// Judging a change.
mod baseline;
mod change;
mod check;
mod compare;
mod failure;
mod proof;
mod rust_tests;
mod screen;
mod spoil;
mod test_changes;

// All of the above, in the order in which a job needs it.
mod job_checks;

use std::sync::Arc;

pub use change::Change;
pub use check::{Report, Verdict, unverified};
pub use failure::Failure;
pub use job_checks::{JobChecks, Preview, Request};
pub use plan::{Plan, SetupFailure, Source};
pub use slots::Slot;
use tokio::sync::{Mutex, MutexGuard};
pub use worktree::Usage;

use self::cache::ResultCache;
use self::context::Shared;
use self::slots::Slots;
use self::snapshot::SnapshotStore;
use crate::config::{Allow, Workspace};
use crate::error::Result;
use crate::git::{Mirror, blocking};
use crate::model::{CommitId, RepoName, sha256_hex};
use crate::process::Sandbox;
use crate::text::Secrets;

/// Shared by all jobs.
pub struct Gate {
    shared: Arc<Shared>,
    asking_for_recipe: Mutex<()>,
}

impl Gate {
    pub fn new(allow: &Allow, workspace: &Workspace, mirror: Mirror, sandbox: Sandbox) -> Self {
        let (release, table) = (env!("CARGO_PKG_VERSION"), sha256_hex(table::SOURCE));
        let surroundings = format!("{} {allow:?} {workspace:?} {release} {table}", sandbox.kind());
        let shared = Shared {
            allow: allow.clone(),
            workspace: workspace.clone(),
            mirror,
            sandbox,
            cache: ResultCache::new(workspace, surroundings),
            snapshots: SnapshotStore::new(workspace),
            checkouts: Slots::new("checks", workspace),
            agent_caches: Slots::new("agent", workspace),
            base_runs: Mutex::default(),
        };
        Self { shared: Arc::new(shared), asking_for_recipe: Mutex::default() }
    }

    /// Finds the checks for one issue's work on `base`. Where the table's candidates have yet to be tried, that
    /// takes a baseline.
    pub async fn checks(&self, request: Request) -> Result<JobChecks> {
        let mut checks = JobChecks::new(self.shared.clone(), request);
        checks.refresh().await?;
        Ok(checks)
    }

    /// The plan as far as it can be told without running anything.
    pub async fn preview(&self, request: Request) -> Result<Preview> {
        JobChecks::new(self.shared.clone(), request).preview().await
    }

    /// A private copy of the snapshot's package cache, for one agent.
    pub async fn package_cache(&self) -> Result<Slot> {
        let slot = self.shared.agent_caches.take(0);
        self.shared.snapshots.open().await.restore(&slot, "".as_ref(), &[]).await?;
        Ok(slot)
    }

    /// Held while a job asks for a recipe, so that jobs beside it do not pay for another.
    pub async fn lock_recipes(&self) -> MutexGuard<'_, ()> {
        self.asking_for_recipe.lock().await
    }

    /// Looks for what must never be pushed, in the commits that neither the base nor a `published` tip has.
    pub async fn screen(
        &self,
        change: &Change,
        published: &[CommitId],
        repo: &RepoName,
        secrets: &Secrets,
    ) -> Result<Option<Failure>> {
        let (history, change, published) = (self.shared.mirror.history(), change.clone(), published.to_vec());
        let (repo, secrets) = (repo.clone(), secrets.clone());
        blocking(move || screen::screen(&history, &change, &published, &repo, &secrets)).await
    }
}
