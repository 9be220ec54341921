//! The baseline: how the checks do on the base commit. It is found once, and shared by all issues.

use super::cache::{self, Key};
use super::context::Context;
use super::plan::{Plan, SetupFailure, Step};
use super::run::{Run, RunOutcome};
use super::runner::{CheckRunner, Code, Options};
use crate::error::Result;
use crate::model::CheckKind;

/// Runs the base's code. Only one exists at a time.
pub struct BaseRunner<'a> {
    cx: &'a Context,
    runner: CheckRunner<'a>,
    _lock: tokio::sync::MutexGuard<'a, ()>,
}

impl<'a> BaseRunner<'a> {
    pub async fn new(cx: &'a Context) -> Self {
        Self { cx, runner: CheckRunner::new(cx, Code::Base), _lock: cx.shared.base_runs.lock().await }
    }

    pub async fn set_up(&mut self, plan: &Plan) -> Result<Option<SetupFailure>> {
        self.runner.prepare(plan, &self.cx.base).await
    }

    /// The step's run on the base, from the cache if it is there.
    pub async fn run(&mut self, plan: &Plan, step: &Step) -> Result<Run> {
        let (cx, key) = (self.cx, run_key(self.cx, plan, step)?);
        if let Some(known) = cx.shared.cache.get(&key) {
            return Ok(known);
        }
        cx.events.info(format!("running `{}` on the base commit", step.name));
        let mut run = self.runner.run_on(plan, &cx.base, step, Options::default()).await?;
        let lasts = match run.outcome {
            RunOutcome::Passed => cache::WEEK,
            RunOutcome::CouldNotRun if step.is_required() => return Ok(run),
            _ if run.tests.any_passed() => cache::DAY,
            _ => cache::BRIEFLY,
        };
        run.log = cx.shared.cache.keep_log(&key, &run.log)?;
        cx.shared.cache.put(&key, &run, lasts)?;
        Ok(run)
    }

    /// Sets the base up, runs its checks and saves the snapshot, as far as any of that is still to do.
    pub async fn complete(mut self, plan: &Plan) -> Result<Option<SetupFailure>> {
        let cx = self.cx;
        if is_settled(cx, plan).await? {
            return Ok(known_failure(cx, plan));
        }
        if let Some(failure) = self.set_up(plan).await? {
            // Configured set-up is tried again at once, since bib is paused until it works.
            if !failure.step.is_required() {
                cx.shared.cache.put(&failure_key(cx, plan), &failure, cache::BRIEFLY)?;
            }
            return Ok(Some(failure));
        }
        for step in baseline_steps(plan) {
            self.run(plan, step).await?;
        }
        // A check may have left the checkout unusable.
        self.set_up(plan).await?;
        self.runner.save_snapshot(plan).await?;
        cx.shared.cache.remove_expired();
        Ok(None)
    }
}

/// A configured check must pass whatever the base does, so of those only the tests are run there, for their names.
pub fn is_in_baseline(step: &Step) -> bool {
    !step.is_required() || step.kind == CheckKind::Test
}

fn baseline_steps(plan: &Plan) -> Vec<&Step> {
    plan.checks.iter().filter(|step| is_in_baseline(step)).collect()
}

/// Makes sure that there is a baseline and a snapshot, unless set-up fails on the base.
pub async fn ensure(cx: &Context, plan: &Plan) -> Result<Option<SetupFailure>> {
    if is_settled(cx, plan).await? {
        return Ok(known_failure(cx, plan));
    }
    BaseRunner::new(cx).await.complete(plan).await
}

/// One step's run on the base.
pub async fn run_of(cx: &Context, plan: &Plan, step: &Step) -> Result<Run> {
    match cx.shared.cache.get(&run_key(cx, plan, step)?) {
        Some(known) => Ok(known),
        None => BaseRunner::new(cx).await.run(plan, step).await,
    }
}

/// Whether the snapshot holds the packages that the base asks for, although it may be from another commit.
pub async fn has_snapshot(cx: &Context, plan: &Plan) -> bool {
    let manifest = cx.shared.snapshots.open().await.manifest;
    !cx.difference(manifest.as_ref(), plan, &cx.base).await.changes_dependencies(plan)
}

/// Whether [`ensure`] has nothing to run.
async fn is_settled(cx: &Context, plan: &Plan) -> Result<bool> {
    let steps = baseline_steps(plan);
    if (plan.setup.is_empty() && steps.is_empty()) || known_failure(cx, plan).is_some() {
        return Ok(true);
    }
    for step in steps {
        if cx.shared.cache.get::<serde::de::IgnoredAny>(&run_key(cx, plan, step)?).is_none() {
            return Ok(false);
        }
    }
    Ok(has_snapshot(cx, plan).await)
}

fn known_failure(cx: &Context, plan: &Plan) -> Option<SetupFailure> {
    cx.shared.cache.get(&failure_key(cx, plan))
}

fn failure_key(cx: &Context, plan: &Plan) -> Key {
    cx.shared.cache.key(("failed set-up", &cx.base), &plan.setup)
}

fn run_key(cx: &Context, plan: &Plan, step: &Step) -> Result<Key> {
    let tree = cx.shared.mirror.history().tree_id(&cx.base)?;
    Ok(cx.shared.cache.key(("base run", tree), plan.setup.iter().chain([step])))
}
