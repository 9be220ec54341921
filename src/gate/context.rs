//! What the gate's parts work with: the things that all jobs share, and one job's own.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::cache::{ResultCache, WEEK};
use super::outputs::Difference;
use super::plan::{Plan, SetupFailure, Step};
use super::run::{self, Run};
use super::slots::{Slot, Slots};
use super::snapshot::{Manifest, SnapshotStore};
use super::tree::Tree;
use crate::config::{Allow, Workspace};
use crate::error::Result;
use crate::event::Events;
use crate::git::{History, Mirror, Worktree, blocking};
use crate::model::{CommitId, IssueNumber, Secret, sha256_hex};
use crate::process::{Access, Role, Sandbox};
use crate::text::{self, Secrets};

pub struct Shared {
    pub allow: Allow,
    pub workspace: Workspace,
    pub mirror: Mirror,
    pub sandbox: Sandbox,
    pub cache: ResultCache,
    pub snapshots: SnapshotStore,
    pub checkouts: Slots,
    pub agent_caches: Slots,
    /// Held while the base's code runs, so that the next job finds the results instead of repeating them.
    pub base_runs: tokio::sync::Mutex<()>,
}

/// One issue's work on one base commit.
#[derive(Clone)]
pub struct Context {
    pub shared: Arc<Shared>,
    pub issue: IssueNumber,
    pub base: CommitId,
    pub token: Secret,
    pub events: Events,
}

/// Where a step runs.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub checkout: &'a Worktree,
    pub commit: &'a CommitId,
    pub slot: &'a Slot,
}

impl Context {
    /// Reads history off the async threads, as a repository can be large.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&History) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let history = self.shared.mirror.history();
        blocking(move || read(&history)).await
    }

    pub async fn tree(&self, commit: &CommitId) -> Result<Arc<Tree>> {
        let commit = commit.clone();
        self.read(move |history| Tree::at(history, &commit).map(Arc::new)).await
    }

    pub fn setup_key(&self, plan: &Plan) -> String {
        self.shared.cache.key("set-up", &plan.setup).0
    }

    /// How `commit`, checked out where the snapshot was made, would differ from the snapshot.
    pub async fn difference(&self, snapshot: Option<&Manifest>, plan: &Plan, commit: &CommitId) -> Difference {
        let mut changed = None;
        if let Some(snapshot) = snapshot {
            let (from, to) = (snapshot.commit.clone(), commit.clone());
            let changes = self.read(move |history| history.changes(&from, &to)).await;
            changed = changes.ok().map(|changes| changes.into_iter().map(|change| change.path).collect());
        }
        self.difference_with(snapshot, plan, changed)
    }

    /// The same, given the `changed` paths. They are unknown if the snapshot's commit is gone.
    pub fn difference_with(
        &self,
        snapshot: Option<&Manifest>,
        plan: &Plan,
        changed: Option<BTreeSet<String>>,
    ) -> Difference {
        let is_same_setup = snapshot.is_some_and(|snapshot| {
            snapshot.setup == self.setup_key(plan) && jiff::Timestamp::now() < snapshot.installed_at + WEEK
        });
        Difference {
            is_other_setup: !is_same_setup || changed.is_none(),
            changed: changed.unwrap_or_default(),
            is_other_path: false,
        }
    }

    /// Whether set-up on the base gets something that set-up on a change does not.
    pub fn has_setup_grants(&self) -> bool {
        let grants = &self.shared.allow.setup;
        !(grants.read.is_empty() && grants.write.is_empty() && grants.environment.is_empty())
    }

    /// `label` tells apart several runs of a step on one commit.
    pub async fn execute(&self, step: &Step, target: Target<'_>, role: Role, more: Access, label: &str) -> Result<Run> {
        let mut access = target.checkout.access().and(more);
        access.package_cache = Some(target.slot.package_cache.clone());
        let variables = [
            ("ISSUE_NUMBER", self.issue.to_string()),
            ("BIB_BASE", self.base.to_string()),
            ("BIB_HEAD", target.commit.to_string()),
            // This keeps test runners out of watch mode.
            ("CI", "true".into()),
        ];
        access.environment.extend(variables.map(|(name, value)| (name.into(), value.into())));
        let log = self.log_file(step, target.commit, label);
        run::execute(&self.shared.sandbox, step, role, target.checkout.path(), &access, log).await
    }

    fn log_file(&self, step: &Step, commit: &CommitId, label: &str) -> PathBuf {
        let words = step.name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let name: String = words.collect::<Vec<_>>().join("-").chars().take(40).collect();
        let file = format!("{}-{name}-{}{label}.log", commit.short(), &sha256_hex(step.line())[..6]);
        self.shared.workspace.evidence(self.issue).join(file)
    }

    /// Runs the set-up commands up to the first that fails, and takes back their edits to tracked files.
    pub async fn set_up(&self, plan: &Plan, target: Target<'_>, role: Role) -> Result<Option<SetupFailure>> {
        if plan.setup.is_empty() {
            return Ok(None);
        }
        let edited_before = target.checkout.differences_from(target.commit).await?;
        let mut failure = None;
        for step in &plan.setup {
            self.events.info(format!("setting up: {}", step.name));
            let run = self.execute(step, target, role, Access::default(), "").await?;
            if !run.passed() {
                let granted = self.shared.allow.setup.environment.iter().filter_map(|name| std::env::var(name).ok());
                let secrets = Secrets::default().with(granted.map(Secret::new));
                let output = text::telling_part(&secrets.mask(&run.output()), 4000);
                failure = Some(SetupFailure { step: step.clone(), ending: run.ending, output, log: run.log });
                break;
            }
        }
        let edited = target.checkout.differences_from(target.commit).await?;
        target.checkout.restore(&edited.difference(&edited_before).collect::<Vec<_>>()).await?;
        Ok(failure)
    }
}
