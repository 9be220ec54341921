//! One job's use of the gate: its plan, its baseline, and the checks on each commit that its agent makes.

use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use super::check::{self, Report, Verdict};
use super::choose::{Candidates, Choice};
use super::context::{Context, Shared};
use super::failure::Failure;
use super::plan::{Plan, SetupFailure};
use super::recipe::{self, Recipes};
use super::slots::Slot;
use super::worktree::{self, Usage};
use super::{baseline, cache};
use crate::error::Result;
use crate::event::Events;
use crate::git::Worktree;
use crate::model::{CheckOutcome, CheckSettings, CommitId, IssueNumber, Recipe, Secret};
use crate::state::Store;

/// What `bib doctor` shows.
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
    /// It has no plan until it is refreshed.
    pub(super) fn new(shared: Arc<Shared>, Request { settings, issue, base, token, events }: Request) -> Self {
        let cx = Context { shared, issue, base, token, events };
        Self { cx, settings, plan: Plan::default(), wants_recipe: false, baseline: None, last_report: None }
    }

    pub(super) async fn preview(mut self) -> Result<Preview> {
        let is_tried = self.find_plan(Planning::RunsNothing).await?;
        Ok(Preview { plan: self.plan, is_tried, wants_recipe: self.wants_recipe })
    }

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

    /// Finds the plan anew, as another job may have stored a recipe.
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
                        Choice { plan: candidates.first_guess(), has_named_tests: true }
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
