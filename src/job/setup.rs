//! Gets the checks, the project's packages and the author ready, and asks for a recipe where one is needed.

use super::brief;
use super::conclusion::Halt;
use super::conversation::{Allowance, Conversation};
use super::pipeline::Pipeline;
use super::policy::Setback;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Event, Phase};
use crate::gate::{JobChecks, Request, SetupFailure, Usage};
use crate::model::{CommitId, ReceiptStatus, Task};

/// How often a recipe that does not work goes back to its author.
const RECIPE_REPAIRS: usize = 2;

impl Pipeline {
    /// The job's checks for work on `base`.
    pub(super) async fn checks_for(&mut self, base: &CommitId) -> Result<&mut JobChecks> {
        let (active, token) = (&self.active, self.active.cx.github.token().await?);
        let mut checks = match self.checks.take().filter(|checks| checks.base() == base) {
            Some(checks) => checks,
            None => {
                let present = active.cx.settings.check_settings();
                let settings = active.with(|job| job.check_settings.get_or_insert(present).clone());
                let (issue, base, events) = (active.issue, base.clone(), active.events.clone());
                active.cx.gate.checks(Request { settings, issue, base, token: token.clone(), events }).await?
            }
        };
        checks.set_token(token);
        Ok(self.checks.insert(checks))
    }

    /// The checks for the commit that the job's branch starts from.
    pub(super) async fn own_checks(&mut self) -> Result<&mut JobChecks> {
        let base = self.active.with(|job| job.base.clone()).expect("a job with a worktree has a base");
        self.checks_for(&base).await
    }

    /// Starts the author, and meanwhile installs the project's packages in its worktree.
    pub(super) async fn start_author(&mut self) -> Result<()> {
        let active = self.active.clone();
        if !self.attempt().task.commits() {
            let cache = active.cx.gate.package_cache().await?;
            self.author = Some(Conversation::start(&active, &self.site().worktree, cache, false).await?);
            return Ok(());
        }
        let on_base = self.own_checks().await?.start_baseline().await?;
        self.pause_if_configured(on_base.as_ref())?;

        let (site, checks) = (self.site(), self.checks.as_ref().expect("just found"));
        let cache = active.cx.gate.package_cache().await?;
        let set_up = async {
            match on_base {
                Some(failure) if site.usage == Usage::Unused => Ok(Some(failure)),
                _ => checks.set_up(&site.worktree, &cache, site.usage).await,
            }
        };
        let (author, failure) =
            tokio::try_join!(Conversation::start(&active, &site.worktree, cache.clone(), true), set_up)?;
        self.author = Some(author);
        if let Some(SetupFailure { step, log, .. }) = &failure {
            // In a used worktree the agent's own edits may be the cause, and only the agent can mend those.
            if self.site().usage == Usage::Unused {
                self.pause_if_configured(failure.as_ref())?;
            }
            active.events.warn(format!(
                "set-up `{}` failed, and the agent will be told; see {}",
                step.name,
                log.display()
            ));
        }
        self.setup_failure = failure;
        Ok(())
    }

    /// Configured set-up that fails on the tip of the base branch would fail for every issue.
    pub(super) fn pause_if_configured(&self, failure: Option<&SetupFailure>) -> Result<()> {
        let is_on_tip = self.checks.as_ref().is_some_and(|checks| *checks.base() == self.site().tips.base);
        match failure.and_then(SetupFailure::pause) {
            Some(error) if is_on_tip => Err(self.wait_for_new_settings(error)),
            _ => Ok(()),
        }
    }

    /// For an error whose remedy may be to correct `checks`: the job will take the next run's.
    pub(super) fn wait_for_new_settings(&self, error: Error) -> Error {
        if self.attempt().approval.is_none() {
            self.active.with(|job| job.check_settings = None);
        }
        error
    }

    /// Has an agent write a recipe, if the project needs one. The session sees no issue, so what it writes may serve
    /// them all.
    pub(super) async fn learn_recipe(&mut self) -> Result<(), Halt> {
        let active = self.active.clone();
        if !self.attempt().task.commits() || !self.own_checks().await?.wants_recipe() {
            return Ok(());
        }
        active.events.emit(Event::Phase(Phase::SettingUp));
        let _lock = active.cx.gate.lock_recipes().await;
        let checks = self.own_checks().await?;
        checks.refresh().await?;
        if !checks.wants_recipe() {
            return Ok(());
        }
        active.events.info("found no command that names this project's tests; asking the agent for a recipe");
        let (prompt, base) = (brief::for_recipe(&active, checks.plan()), checks.base().clone());
        let checkout = active
            .cx
            .mirror
            .throwaway(active.issue, &active.job().branch, &base, &active.cx.github.token().await?)
            .await?;
        let cache = active.cx.gate.package_cache().await?;
        self.helper = Some(Conversation::start(&active, self.helper_site.insert(checkout), cache, false).await?);

        let refusal = match self.ask_for_recipe(prompt).await {
            Ok(refusal) => refusal,
            Err(Halt::Failed(error)) if error.kind == ErrorKind::Work => Some(error.to_string()),
            Err(halt) => return Err(halt),
        };
        self.dismiss_helper();
        match refusal {
            None => active.events.info("the recipe works; `bib doctor` shows it"),
            Some(why) => {
                active.events.warn(format!("going on without a recipe: {}", crate::text::cut(&why, 300)));
                self.own_checks().await?.do_without_recipe().await?;
            }
        }
        Ok(())
    }

    /// Returns why there is no recipe, or `None` if one was adopted.
    async fn ask_for_recipe(&mut self, mut prompt: String) -> Result<Option<String>, Halt> {
        let (helper, checks) = (self.helper.as_mut().expect("just started"), self.checks.as_mut().expect("just found"));
        // The issue's own time is left for the issue.
        let mut allowance = Allowance::new(self.active.cx.settings.timeout);
        let mut refusal = String::new();
        for _ in 0..=RECIPE_REPAIRS {
            let reply = helper.ask(&prompt, &[ReceiptStatus::Recipe, ReceiptStatus::Blocked], &mut allowance).await?;
            helper.require_cost()?;
            let setback: Setback = match reply.map(|receipt| receipt.recipe.ok_or(receipt.detail)) {
                Ok(Ok(recipe)) => match checks.try_recipe(&recipe).await? {
                    Ok(()) => return Ok(None),
                    Err(failure) => failure.into(),
                },
                Ok(Err(why_blocked)) => return Ok(Some(why_blocked)),
                Err(setback) => setback,
            };
            (prompt, refusal) = (brief::repair(&setback, &Task::Ask), setback.failure.summary);
        }
        Ok(Some(refusal))
    }
}
