//! Chooses among the table's candidates by trying them on the base. The first that names a passing test is taken.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::baseline::{self, BaseRunner};
use super::cache::{self, Key};
use super::context::Context;
use super::detect::{self, Candidate, Project};
use super::plan::{Plan, SetupFailure, Step};
use super::python::Machine;
use super::run::{Run, RunOutcome};
use super::runner::{CheckRunner, Code, Options};
use super::spoil;
use super::table::TABLE;
use super::tree::Tree;
use crate::error::Result;
use crate::model::CheckKind;

/// What came of trying the candidates.
#[derive(Serialize, Deserialize)]
pub struct Choice {
    pub plan: Plan,
    /// Some check names a test that passes on the base.
    pub has_named_tests: bool,
}

/// The table's candidates for one base commit.
pub struct Candidates {
    projects: Vec<Project>,
    tree: Arc<Tree>,
    /// For a choice that holds until the build files change.
    lasting_key: Key,
    /// For a choice that a failure on this commit has shaped.
    provisional_key: Key,
}

impl Candidates {
    pub async fn find(cx: &Context, tree: &Arc<Tree>) -> Result<Self> {
        let (machine, read) = (Machine::inspect(tree, cx.shared.sandbox.has_pip_index()).await, tree.clone());
        let (projects, build_files) =
            cx.read(move |_| Ok((detect::projects(&read, &machine)?, read.build_files()))).await?;
        let candidates = projects.iter().flat_map(|project| &project.candidates);
        let steps =
            candidates.flat_map(|candidate| candidate.setup.iter().chain(&candidate.test).chain(&candidate.lint));
        let wrappers = projects.iter().flat_map(|project| &project.wrapper);
        let lasting_key = cx.shared.cache.key(("plan", build_files), steps.chain(wrappers));
        let provisional_key = cx.shared.cache.key((&lasting_key, &cx.base), []);
        Ok(Self { projects, tree: tree.clone(), lasting_key, provisional_key })
    }

    /// The choice, if it takes no running.
    pub fn known_choice(&self, cache: &cache::ResultCache) -> Option<Choice> {
        if self.projects.is_empty() {
            return Some(Choice { plan: Plan::default(), has_named_tests: false });
        }
        cache.get(&self.lasting_key).or_else(|| cache.get(&self.provisional_key))
    }

    /// The plan that would be tried first.
    pub fn first_guess(&self) -> Plan {
        let mut trials: Vec<Trial> = self.projects.iter().map(Trial::new).collect();
        for trial in &mut trials {
            trial.chosen =
                trial.project.wrapper.iter().chain(&trial.project.candidates[0].test).take(1).cloned().collect();
        }
        plan_of(&trials)
    }

    /// Tries the candidates, which also gives the first baseline.
    pub async fn choose(&self, cx: &Context) -> Result<Choice> {
        let mut base = BaseRunner::new(cx).await;
        if let Some(known) = self.known_choice(&cx.shared.cache) {
            return Ok(known);
        }
        let mut trials: Vec<Trial> = self.projects.iter().map(Trial::new).collect();
        let mut wrapper_runs = BTreeMap::new();
        while let Some(next) = trials.iter().position(|trial| trial.state == State::Open) {
            let plan = plan_of(&trials);
            match base.set_up(&plan).await? {
                Some(failure) => {
                    cx.events.warn(format!("set-up `{}` failed ({})", failure.step.name, failure.ending));
                    let is_cause =
                        |trial: &&mut Trial| trial.candidate().is_some_and(|it| it.setup.contains(&failure.step));
                    trials.iter_mut().find(is_cause).expect("the step is from a candidate").set_up_failed(failure);
                }
                None => trials[next].try_tests(&mut base, &plan, &mut wrapper_runs).await?,
            }
        }
        let mut plan = plan_of(&trials);
        let has_failed = base.complete(&plan).await?.is_some();
        if !has_failed {
            self.demote_checks_that_run_no_tests(cx, &mut plan).await?;
        }
        let is_provisional = has_failed || trials.iter().any(Trial::is_provisional);
        let choice = Choice { plan, has_named_tests: trials.iter().any(|trial| trial.state == State::Named) };
        match is_provisional {
            true => cx.shared.cache.put(&self.provisional_key, &choice, cache::BRIEFLY)?,
            false => cx.shared.cache.put(&self.lasting_key, &choice, cache::WEEK)?,
        }
        Ok(choice)
    }

    /// A green command that names no test may only run a demo. If it stays green with the tests spoiled, it does.
    async fn demote_checks_that_run_no_tests(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        for index in 0..plan.checks.len() {
            let step = &plan.checks[index];
            if step.kind != CheckKind::Test {
                continue;
            }
            let on_base = baseline::run_of(cx, plan, step).await?;
            let in_folder = self.tree.paths().filter(|path| path.starts_with(step.folder()));
            let tests: Vec<String> = in_folder.filter(|path| TABLE.paths.holds_tests(path)).cloned().collect();
            if !on_base.passed() || on_base.tests.any_passed() || tests.is_empty() {
                continue;
            }
            let spoiled = spoil::commit(cx, &cx.base, tests).await?;
            if CheckRunner::new(cx, Code::Change).run_on(plan, &spoiled, step, Options::default()).await?.passed() {
                cx.events.warn(format!("`{}` does not run the project's tests", step.name));
                plan.checks[index].kind = CheckKind::Other;
            }
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    Open,
    Named,
    /// No candidate names a test.
    Exhausted,
}

/// The search through one project's candidates.
struct Trial<'a> {
    project: &'a Project,
    state: State,
    /// The candidate that is being tried, or was chosen. It is past the end if none can be set up.
    index: usize,
    chosen: Vec<Step>,
    fallback: Option<Fallback>,
    failed_setup: Option<SetupFailure>,
}

/// The best candidate so far among those that name no test.
struct Fallback {
    index: usize,
    test: Option<Step>,
    outcome: RunOutcome,
}

impl<'a> Trial<'a> {
    fn new(project: &'a Project) -> Self {
        Self { project, state: State::Open, index: 0, chosen: Vec::new(), fallback: None, failed_setup: None }
    }

    fn candidate(&self) -> Option<&'a Candidate> {
        self.project.candidates.get(self.index)
    }

    fn set_up_failed(&mut self, failure: SetupFailure) {
        let failed = &self.project.candidates[self.index].setup;
        let later = self.project.candidates.iter().skip(self.index).take_while(|candidate| candidate.setup == *failed);
        self.failed_setup.get_or_insert(failure);
        self.fallback.take_if(|best| self.project.candidates[best.index].setup == *failed);
        (self.state, self.chosen) = (State::Open, Vec::new());
        self.index += later.count();
        if self.candidate().is_none() && self.project.wrapper.is_none() {
            self.give_up();
        }
    }

    /// Runs the folder's wrapper, unless that is done, and then the candidate's own tests.
    async fn try_tests(
        &mut self,
        base: &mut BaseRunner<'_>,
        plan: &Plan,
        wrapper_runs: &mut BTreeMap<String, Run>,
    ) -> Result<()> {
        let Project { folder, language, wrapper, .. } = self.project;
        if let Some(wrapper) = wrapper {
            if !wrapper_runs.contains_key(folder) {
                wrapper_runs.insert(folder.clone(), base.run(plan, wrapper).await?);
            }
            let run = &wrapper_runs[folder];
            let languages = run.tests.languages.clone();
            if run.tests.is_working() {
                let is_for_this_project = language.as_ref().is_none_or(|language| languages.contains(language));
                self.chosen = vec![Step { languages, ..wrapper.clone() }];
                if is_for_this_project {
                    self.state = State::Named;
                    return Ok(());
                }
            } else {
                self.consider(Some(wrapper), run.outcome);
            }
        }
        match self.candidate().and_then(|candidate| candidate.test.as_ref()) {
            Some(test) => {
                let run = base.run(plan, test).await?;
                if run.tests.is_working() {
                    self.chosen.push(test.clone());
                    self.state = State::Named;
                    return Ok(());
                }
                self.consider(Some(test), run.outcome);
            }
            None => self.consider(None, RunOutcome::CouldNotRun),
        }
        // Other set-up is no help to a project without tests, or to a command that has passed.
        let has_passed = |test: &Step| matches!(&self.fallback, Some(Fallback { test: Some(best), outcome: RunOutcome::Passed, .. }) if best.name == test.name);
        let is_worth_trying = |candidate: &Candidate| candidate.test.as_ref().is_some_and(|test| !has_passed(test));
        match self.project.candidates.iter().skip(self.index + 1).position(is_worth_trying) {
            Some(skipped) => self.index += 1 + skipped,
            None => self.give_up(),
        }
        Ok(())
    }

    fn consider(&mut self, test: Option<&Step>, outcome: RunOutcome) {
        let rank = |outcome| {
            [RunOutcome::CouldNotRun, RunOutcome::TimedOut, RunOutcome::Failed, RunOutcome::Passed]
                .iter()
                .position(|it| *it == outcome)
        };
        if self.fallback.as_ref().is_none_or(|best| rank(outcome) > rank(best.outcome)) {
            self.fallback = Some(Fallback { index: self.index, test: test.cloned(), outcome });
        }
    }

    fn give_up(&mut self) {
        // A wrapper that names tests of another language is in the plan already.
        self.state = if self.chosen.is_empty() { State::Exhausted } else { State::Named };
        if let Some(Fallback { index, test, .. }) = &self.fallback {
            self.index = *index;
            self.chosen.extend(test.clone());
        }
    }

    /// Whether another commit, or another try, might give a better choice.
    fn is_provisional(&self) -> bool {
        let is_red =
            matches!(self.fallback, Some(Fallback { test: Some(_), outcome, .. }) if outcome != RunOutcome::Passed);
        self.state == State::Exhausted && (is_red || self.failed_setup.is_some())
    }
}

fn plan_of(trials: &[Trial]) -> Plan {
    let mut plan = Plan::default();
    let mut linters = Vec::new();
    for trial in trials {
        add_new(&mut plan.checks, &trial.chosen);
        if let Some(candidate) = trial.candidate() {
            add_new(&mut plan.setup, &candidate.setup);
            add_new(&mut linters, &candidate.lint);
            plan.leaves.extend(candidate.leaves.clone());
            plan.only_configures |= candidate.only_configures;
        }
        if trial.state == State::Exhausted || trial.candidate().is_none() {
            plan.failed_setup.extend(trial.failed_setup.clone());
        }
    }
    plan.checks.extend(linters);
    plan
}

/// Projects in one folder share its wrappers.
fn add_new(steps: &mut Vec<Step>, more: &[Step]) {
    for step in more {
        if !steps.iter().any(|had| had.command == step.command) {
            steps.push(step.clone());
        }
    }
}
