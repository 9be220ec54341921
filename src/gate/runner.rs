//! Runs checks on exact commits, in a checkout that no agent can write.
//!
//! Each commit starts from the snapshot, so nothing that an earlier run left behind can reach it.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::context::{Context, Target};
use super::outputs::{Difference, Output, OutputKind};
use super::plan::{Plan, SetupFailure, Step};
use super::reporting::Reports;
use super::run::{Run, RunOutcome};
use super::slots::Slot;
use super::snapshot::Manifest;
use crate::error::Result;
use crate::git::{Worktree, blocking};
use crate::model::{CheckKind, CommitId};
use crate::process::{Access, Role};

/// Whose code a runner runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Code {
    /// Only the base's. Its set-up gets `allow.setup`, and what it leaves may become the snapshot.
    Base,
    Change,
}

/// Which of the snapshot's outputs a checkout gets.
#[derive(Clone, Copy)]
enum Keep {
    WhatIsCurrent,
    /// Also those that the commit has outdated.
    All,
}

pub struct CheckRunner<'a> {
    cx: &'a Context,
    code: Code,
    slot: Option<Slot>,
    ready: Option<Ready>,
}

/// A checkout that is set up, and what its manifest would be.
struct Ready {
    checkout: Worktree,
    manifest: Manifest,
}

/// How one run differs from the usual.
#[derive(Default, Clone, Copy)]
pub struct Options<'a> {
    /// Added to the name of its log.
    pub label: &'a str,
    /// Run only the tests of these names, where the runner can be told.
    pub only: &'a [String],
}

impl<'a> CheckRunner<'a> {
    pub fn new(cx: &'a Context, code: Code) -> Self {
        Self { cx, code, slot: None, ready: None }
    }

    /// Checks `commit` out and sets it up, unless that is done.
    pub async fn prepare(&mut self, plan: &Plan, commit: &CommitId) -> Result<Option<SetupFailure>> {
        let is_wanted =
            |ready: &Ready| ready.manifest.commit == *commit && ready.manifest.setup == self.cx.setup_key(plan);
        if self.ready.as_ref().is_some_and(is_wanted) {
            return Ok(None);
        }
        let (needs_setup, difference) = self.restore(plan, commit, Keep::WhatIsCurrent).await?;
        if !needs_setup {
            return Ok(None);
        }
        let Some(failure) = self.set_up(plan).await? else { return Ok(None) };
        // The cause may be a login that only the base's set-up gets. What that installed must then do.
        if self.code == Code::Change && self.cx.has_setup_grants() && !difference.changes_dependencies(plan) {
            return self.restore(plan, commit, Keep::All).await.map(|_| None);
        }
        Ok(Some(failure))
    }

    /// Checks `commit` out with all that set-up made on the base, and runs no set-up.
    pub async fn prepare_as_base(&mut self, plan: &Plan, commit: &CommitId) -> Result<()> {
        self.restore(plan, commit, Keep::All).await.map(drop)
    }

    /// If `from` is prepared, moves to `commit`, which only lacks some of its test files, without setting up again.
    pub async fn narrow(&mut self, from: &CommitId, commit: &CommitId) -> Result<()> {
        let (Some(ready), Some(slot)) = (&mut self.ready, &self.slot) else { return Ok(()) };
        if ready.manifest.commit == *from {
            let kept: Vec<&str> = ready.manifest.outputs.iter().map(|output| output.path.as_str()).collect();
            ready.checkout = self.cx.shared.mirror.scratch_checkout(&slot.name, commit, &kept, &self.cx.token).await?;
            ready.manifest.commit = commit.clone();
            self.ready.take_if(|ready| ready.checkout.is_new());
        }
        Ok(())
    }

    /// Removes what checks have left in the checkout, and keeps what set-up made.
    pub async fn clean(&mut self) -> Result<()> {
        let Some(commit) = self.ready.as_ref().map(|ready| ready.manifest.commit.clone()) else { return Ok(()) };
        self.narrow(&commit, &commit).await
    }

    async fn slot(&mut self) -> Slot {
        if let Some(slot) = &self.slot {
            return slot.clone();
        }
        let checkouts = &self.cx.shared.checkouts;
        let origin = self.cx.shared.snapshots.open().await.manifest.map_or(0, |manifest| manifest.slot);
        // Elsewhere set-up may have to run again, which a change cannot do without the grants.
        let slot = if self.cx.has_setup_grants() { checkouts.wait_for(origin).await } else { checkouts.take(origin) };
        self.slot.insert(slot).clone()
    }

    /// Returns whether set-up has to run, and how the commit differs from the snapshot's.
    async fn restore(&mut self, plan: &Plan, commit: &CommitId, keep: Keep) -> Result<(bool, Difference)> {
        let (cx, slot) = (self.cx, self.slot().await);
        self.ready = None;
        let snapshot = cx.shared.snapshots.open().await;
        let origin = snapshot.manifest.as_ref();
        let mut difference = cx.difference(origin, plan, commit).await;
        difference.is_other_path = origin.is_some_and(|origin| origin.slot != slot.number);
        let outputs = origin.map_or(&[][..], |origin| &origin.outputs);
        let reuse = match keep {
            Keep::All => {
                Difference { is_other_path: difference.is_other_path, ..Difference::default() }.reuse(outputs, plan)
            }
            Keep::WhatIsCurrent => difference.reuse(outputs, plan),
        };

        let kept: Vec<&str> = reuse.outputs.iter().map(|output| output.path.as_str()).collect();
        let checkout = cx.shared.mirror.scratch_checkout(&slot.name, commit, &kept, &cx.token).await?;
        snapshot.restore(&slot, checkout.path(), &reuse.outputs).await?;
        if !reuse.outputs.is_empty() {
            // Compiled code can hold the path of its source, so in another checkout all of it is out of date.
            let is_all_stale = difference.is_other_path || difference.is_other_setup;
            checkout.touch(if is_all_stale { checkout.tracked().await? } else { difference.changed.clone() }).await?;
        }
        let unchanged = origin.filter(|_| !difference.changes_dependencies(plan));
        let manifest = Manifest {
            commit: commit.clone(),
            setup: cx.setup_key(plan),
            installed_at: unchanged.map_or_else(Timestamp::now, |origin| origin.installed_at),
            slot: slot.number,
            outputs: reuse.outputs,
            has_hooks: unchanged.is_some_and(|origin| origin.has_hooks),
        };
        self.ready = Some(Ready { checkout, manifest });
        Ok((reuse.needs_setup && !plan.setup.is_empty(), difference))
    }

    async fn set_up(&mut self, plan: &Plan) -> Result<Option<SetupFailure>> {
        let (slot, mut ready) = (self.slot().await, self.ready.take().expect("a commit is checked out"));
        let role = if self.code == Code::Base { Role::TrustedSetup } else { Role::Check };
        let target = Target { checkout: &ready.checkout, commit: &ready.manifest.commit, slot: &slot };
        let failure = self.cx.set_up(plan, target, role).await?;
        if failure.is_none() {
            let paths = ready.checkout.untracked().await?;
            ready.manifest.outputs = self.examine(&ready.checkout, paths, plan).await?;
            ready.manifest.has_hooks = ready.checkout.has_hooks()?;
            self.ready = Some(ready);
        }
        Ok(failure)
    }

    async fn examine(&self, checkout: &Worktree, mut paths: BTreeSet<String>, plan: &Plan) -> Result<Vec<Output>> {
        // Python trusts bytecode by its source's size and whole second, which two commits can share.
        paths.retain(|path| !path.ends_with("__pycache__"));
        if self.code == Code::Change {
            // These never reach the snapshot, so there is no need to read them.
            let output = |path| Output { path, kind: OutputKind::Built, is_tied_to_path: true };
            return Ok(paths.into_iter().map(output).collect());
        }
        let (checkout, plan) = (checkout.path().to_owned(), plan.clone());
        let scratch = fs_err::canonicalize(self.cx.shared.workspace.scratch())?;
        blocking(move || Ok(paths.iter().map(|path| Output::examine(&checkout, path, &plan, &scratch)).collect())).await
    }

    /// Runs a check on the commit that was last prepared.
    pub async fn run(&mut self, step: &Step, options: Options<'_>) -> Result<Run> {
        let (slot, ready) = (self.slot().await, self.ready.take().expect("a commit is prepared"));
        let target = Target { checkout: &ready.checkout, commit: &ready.manifest.commit, slot: &slot };
        let mut run = if step.kind == CheckKind::Lint {
            self.cx.execute(step, target, Role::Check, Access::default(), options.label).await?
        } else {
            let reports = Reports::prepare(&self.cx.shared.workspace, &slot.name)?;
            let mut access = reports.access();
            access.environment.insert("BIB_TESTS".into(), options.only.join(" ").into());
            let mut run = self.cx.execute(step, target, Role::Check, access, options.label).await?;
            let checkout = ready.checkout.path().to_owned();
            blocking(move || {
                run.tests = reports.read(&checkout, &run.output());
                Ok(run)
            })
            .await?
        };
        if run.outcome == RunOutcome::CouldNotRun && run.tests.any_passed() && !step.is_required() {
            // Only a later part of the command is missing.
            run.outcome = RunOutcome::Failed;
        }

        let (head, edited) = tokio::join!(ready.checkout.head(), ready.checkout.differences_from(target.commit));
        let (damage, is_usable) = match (head, edited) {
            (Ok(head), Ok(_)) if head != *target.commit => (Some("moved HEAD".to_owned()), false),
            (Ok(_), Ok(edited)) if edited.is_empty() => (None, true),
            (Ok(_), Ok(edited)) => {
                let list = edited.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
                let is_restored = ready.checkout.restore(&edited.iter().collect::<Vec<_>>()).await.is_ok();
                (Some(format!("altered {}", crate::text::cut(&list, 300))), is_restored)
            }
            _ => (Some("damaged the checkout".to_owned()), false),
        };
        if let Some(damage) = damage.filter(|_| run.outcome != RunOutcome::CouldNotRun) {
            run.fail(&format!("it {damage}; a check must leave the commit and its files as they were"));
        }
        if is_usable {
            self.ready = Some(ready);
        }
        Ok(run)
    }

    /// Prepares `commit` and runs the check there. If set-up fails, the check could not run.
    pub async fn run_on(&mut self, plan: &Plan, commit: &CommitId, step: &Step, options: Options<'_>) -> Result<Run> {
        match self.prepare(plan, commit).await? {
            Some(failure) => Ok(Run::not_started(format!("set-up `{}` failed", failure.step.name), &failure.log)),
            None => self.run(step, options).await,
        }
    }

    /// Keeps what set-up left, and the caches that the checks have filled since.
    pub async fn save_snapshot(mut self, plan: &Plan) -> Result<()> {
        assert!(self.code == Code::Base, "only the base writes what issues share");
        let (Some(Ready { checkout, mut manifest }), Some(slot)) = (self.ready.take(), &self.slot) else {
            return Ok(());
        };
        let mut new = checkout.untracked().await?;
        manifest.outputs.retain(|output| new.remove(&output.path));
        new.retain(|path| Output::kind_without_setup(checkout.path(), path).is_some());
        manifest.outputs.extend(self.examine(&checkout, new, plan).await?);
        // Cargo marks its folder as a cache only with the first build.
        for output in &mut manifest.outputs {
            output.kind = Output::kind_without_setup(checkout.path(), &output.path).unwrap_or(output.kind);
        }
        self.cx.shared.snapshots.save(manifest, slot, checkout.path()).await
    }
}
