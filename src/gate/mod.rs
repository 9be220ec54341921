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

use std::sync::Arc;

pub use change::Change;
pub use check::{Report, Verdict, unverified};
pub use failure::Failure;
pub use plan::{Plan, SetupFailure, Source};
pub use slots::Slot;
use tokio::sync::{Mutex, MutexGuard};
use tokio_util::task::AbortOnDropHandle;
pub use worktree::Usage;

use self::cache::ResultCache;
use self::choose::Candidates;
use self::context::{Context, Shared};
use self::recipe::Recipes;
use self::slots::Slots;
use self::snapshot::SnapshotStore;
use crate::config::{Allow, Workspace};
use crate::error::{Error, Owner, Result};
use crate::event::Events;
use crate::git::{Mirror, Worktree, blocking};
use crate::model::{CheckOutcome, CheckSettings, CommitId, IssueNumber, Recipe, RepoName, Secret, sha256_hex};
use crate::process::Sandbox;
use crate::state::Store;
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
        let mut checks = self.unplanned(request);
        checks.find_plan(Planning::MayRun).await?;
        Ok(checks)
    }

    /// The plan as far as it can be told without running anything.
    pub async fn preview(&self, request: Request) -> Result<Preview> {
        let mut checks = self.unplanned(request);
        let is_tried = checks.find_plan(Planning::RunsNothing).await?;
        Ok(Preview { plan: checks.plan, is_tried, wants_recipe: checks.wants_recipe })
    }

    fn unplanned(&self, Request { settings, issue, base, token, events }: Request) -> JobChecks {
        let cx = Context { shared: self.shared.clone(), issue, base, token, events };
        JobChecks { cx, settings, plan: Plan::default(), wants_recipe: false, baseline: None, last_report: None }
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

pub struct Preview {
    pub plan: Plan,
    /// If not, it is the first of the table's candidates.
    pub is_tried: bool,
    pub wants_recipe: bool,
}

/// Whose checks are wanted.
pub struct Request {
    pub settings: CheckSettings,
    pub issue: IssueNumber,
    pub base: CommitId,
    pub token: Secret,
    pub events: Events,
}

#[derive(Clone, Copy, PartialEq)]
enum Planning {
    MayRun,
    RunsNothing,
}

/// One issue's checks on one base commit, for the length of an attempt.
pub struct JobChecks {
    cx: Context,
    settings: CheckSettings,
    plan: Plan,
    wants_recipe: bool,
    /// A baseline that runs while the agent works.
    baseline: Option<AbortOnDropHandle<Result<Option<SetupFailure>>>>,
    /// An agent may answer a failure without a new commit.
    last_report: Option<Report>,
}

impl JobChecks {
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn base(&self) -> &CommitId {
        &self.cx.base
    }

    /// Tokens are renewed while an agent works.
    pub fn set_token(&mut self, token: Secret) {
        self.cx.token = token;
    }

    /// The project has tests, the table runs none of them by name, and no agent has been asked about it.
    pub fn wants_recipe(&self) -> bool {
        self.wants_recipe
    }

    /// Takes a recipe into account that another job has stored meanwhile.
    pub async fn refresh(&mut self) -> Result<()> {
        self.find_plan(Planning::MayRun).await.map(drop)
    }

    /// The plan comes from the settings, a recipe or the table. Returns whether it is more than a guess.
    async fn find_plan(&mut self, planning: Planning) -> Result<bool> {
        let (cx, mut is_tried) = (&self.cx, true);
        self.wants_recipe = false;
        let plan = if let Some(checks) = &self.settings.checks {
            Plan::configured(checks)
        } else {
            let tree = cx.tree(&cx.base).await?;
            let recipes: Recipes = Store::new(&cx.shared.workspace).recipes();
            let answer = recipes.answer_for(&tree);
            if let Some(proven) = answer.and_then(|answer| answer.proven.as_ref()) {
                proven.plan()
            } else {
                let candidates = Candidates::find(cx, &tree).await?;
                let choice = match candidates.known_choice(&cx.shared.cache) {
                    Some(known) => known,
                    None if planning == Planning::MayRun => candidates.choose(cx).await?,
                    None => {
                        is_tried = false;
                        choose::Choice { plan: candidates.first_guess(), has_named_tests: true }
                    }
                };
                self.wants_recipe = !choice.has_named_tests && answer.is_none() && tree.has_tests();
                // Until an agent can be asked, the recipe for earlier build files is the best that there is.
                recipes.latest().filter(|_| self.wants_recipe).map_or(choice.plan, |earlier| earlier.plan())
            }
        };
        self.plan = plan.with_verify(&self.settings.verify);
        Ok(is_tried)
    }

    /// Replays an agent's recipe, and adopts it if it works.
    pub async fn try_recipe(&mut self, recipe: &Recipe) -> Result<Result<(), Failure>> {
        let tree = self.cx.tree(&self.cx.base).await?;
        match recipe::replay(&self.cx, &tree, recipe).await? {
            Ok(proven) => Recipes::record(&Store::new(&self.cx.shared.workspace), &tree, Some(proven))?,
            Err(failure) => return Ok(Err(failure)),
        }
        self.refresh().await.map(Ok)
    }

    /// Records that no recipe works, so that none is asked for until the build files change.
    pub async fn do_without_recipe(&mut self) -> Result<()> {
        Recipes::record(&Store::new(&self.cx.shared.workspace), &*self.cx.tree(&self.cx.base).await?, None)?;
        self.refresh().await
    }

    /// Sees to the baseline. If the snapshot has the right packages already, it runs in the background.
    pub async fn start_baseline(&mut self) -> Result<Option<SetupFailure>> {
        if !baseline::has_snapshot(&self.cx, &self.plan).await {
            return baseline::ensure(&self.cx, &self.plan).await;
        }
        let (cx, plan) = (self.cx.clone(), self.plan.clone());
        self.baseline = Some(AbortOnDropHandle::new(tokio::spawn(async move { baseline::ensure(&cx, &plan).await })));
        Ok(None)
    }

    /// Waits for the baseline, and returns how set-up failed on the base, if it did.
    pub async fn finish_baseline(&mut self) -> Result<Option<SetupFailure>> {
        match self.baseline.take() {
            Some(running) => running.await?,
            None => baseline::ensure(&self.cx, &self.plan).await,
        }
    }

    /// Installs the project's packages in the agent's worktree.
    pub async fn set_up(&self, worktree: &Worktree, cache: &Slot, usage: Usage) -> Result<Option<SetupFailure>> {
        worktree::set_up(&self.cx, &self.plan, worktree, cache, usage).await
    }

    /// Runs the checks that the change from the base to `head` calls for, and the proof if they pass.
    /// `base_failure` is what [`Self::finish_baseline`] returned.
    pub async fn check(&mut self, head: &CommitId, base_failure: Option<SetupFailure>) -> Result<Report> {
        if let Some(report) = self.last_report.as_ref().filter(|report| report.evidence.commit == *head) {
            return Ok(report.clone());
        }
        let (cx, plan) = (&self.cx, &self.plan);
        let key = cx.shared.cache.key(("evidence", cx.issue, &cx.base, head), plan.setup.iter().chain(&plan.checks));
        if let Some(evidence) = cx.shared.cache.get(&key) {
            return Ok(Report { evidence, verdict: Verdict::Passed });
        }
        let report = check::check(cx, plan, head, base_failure).await?;
        let checks = &report.evidence.checks;
        let has_all_run = !checks.is_empty() && checks.iter().all(|check| check.outcome != CheckOutcome::CouldNotRun);
        match report.verdict {
            Verdict::Passed if has_all_run => cx.shared.cache.put(&key, &report.evidence, cache::WEEK)?,
            Verdict::Failed(_) | Verdict::Doubtful(_) => self.last_report = Some(report.clone()),
            Verdict::Passed | Verdict::CannotRun(_) => {}
        }
        Ok(report)
    }
}

impl SetupFailure {
    /// The error that pauses bib, if the command is configured. Detected set-up that fails stops nothing.
    pub fn pause(&self) -> Option<Error> {
        if !self.step.is_required() {
            return None;
        }
        let message = format!("set-up `{}` fails on the base branch ({})", self.step.line(), self.ending);
        let mut error = Error::new(Owner::BaseBranch, message);
        if !self.output.trim().is_empty() {
            error = error.cause(self.output.trim());
        }
        Some(error.hint(format!(
            "mend the base branch or `checks.setup`. If it needs a private registry, grant its files or variables \
             under `allow.setup`. The whole output is in {}",
            self.log.display()
        )))
    }
}
