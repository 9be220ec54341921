//! Runs the checks that a change calls for, and holds each against the baseline.

use std::collections::BTreeSet;

use super::baseline;
use super::compare::{self, Comparison};
use super::context::Context;
use super::failure::{Failure, RedCheck};
use super::plan::{Plan, SetupFailure, Step};
use super::proof::{self, Tested};
use super::run::{Run, RunOutcome};
use super::runner::{CheckRunner, Code, Options};
use super::table::TABLE;
use super::test_changes::TestChanges;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::git::ChangeKind;
use crate::model::{CheckKind, CheckOutcome, CheckResult, CommitId, Evidence};
use crate::text;

#[derive(Debug, Clone)]
pub struct Report {
    pub evidence: Evidence,
    pub verdict: Verdict,
}

#[derive(Debug, Clone)]
pub enum Verdict {
    Passed,
    /// A check that is red on the base too has new errors. The agent should see them, but they block nothing.
    Doubtful(Failure),
    Failed(Failure),
    /// A required check cannot run, through no fault of the change.
    CannotRun(Error),
}

/// One check's result on the change.
struct Judged<'a> {
    step: &'a Step,
    /// The step's own, unless it turned out to run no tests.
    kind: CheckKind,
    run: Run,
    on_base: Run,
    comparison: Comparison,
    new_errors: Vec<String>,
    flaky: Vec<String>,
}

/// `base_failure` is how set-up failed on the base, if it did.
pub async fn check(cx: &Context, plan: &Plan, head: &CommitId, base_failure: Option<SetupFailure>) -> Result<Report> {
    let mut evidence = survey(cx, plan, head).await?;
    let steps = plan.select(&evidence.changed_files);
    let has_baseline = base_failure.is_none();
    let mut judge = Judge { cx, plan, head, has_baseline, runner: CheckRunner::new(cx, Code::Change) };

    // These come first, since a run on the base may need the checkout that the change is about to take.
    let mut base_runs = Vec::new();
    for step in &steps {
        base_runs.push(judge.base_run(step, baseline::is_in_baseline(step)).await?);
    }
    if !steps.is_empty()
        && let Some(failure) = judge.runner.prepare(plan, head).await?
    {
        let is_old = !has_baseline && !failure.step.is_required();
        let outcome = if is_old { CheckOutcome::CouldNotRun } else { CheckOutcome::Failed };
        evidence.checks.push(result(&failure.step, &Run::not_started("", &failure.log), outcome));
        if is_old {
            evidence.failed_setup.push(failure.step.line());
        }
        let verdict = if is_old { Verdict::Passed } else { Verdict::Failed(Failure::of_setup(&failure)) };
        return Ok(Report { evidence, verdict });
    }
    let mut all = Vec::new();
    for (step, on_base) in steps.into_iter().zip(base_runs) {
        cx.events.emit(Event::CheckStarted { name: step.name.clone() });
        let judged = judge.judge(step, on_base).await?;
        let (outcome, seconds) = (judged.comparison.outcome, judged.run.seconds);
        cx.events.emit(Event::CheckFinished { name: step.name.clone(), outcome, seconds });
        all.push(judged);
    }
    record(&mut evidence, plan, &all);

    let verdict = verdict(&all);
    if matches!(verdict, Verdict::Passed | Verdict::Doubtful(_)) {
        let tested = all.iter().filter(|judged| judged.step.kind.counts_as_test());
        let tested: Vec<_> =
            tested.map(|it| Tested { step: it.step, on_base: &it.on_base, on_change: &it.run }).collect();
        let test_changes = TestChanges::find(cx, plan, head).await?;
        proof::prove(cx, plan, &mut judge.runner, &test_changes, &tested, &mut evidence).await?;
    }
    Ok(Report { evidence, verdict })
}

struct Judge<'a> {
    cx: &'a Context,
    plan: &'a Plan,
    head: &'a CommitId,
    has_baseline: bool,
    runner: CheckRunner<'a>,
}

impl<'a> Judge<'a> {
    async fn base_run(&self, step: &Step, is_wanted: bool) -> Result<Run> {
        if is_wanted && self.has_baseline {
            return baseline::run_of(self.cx, self.plan, step).await;
        }
        Ok(Run::not_started("it was not run", "".as_ref()))
    }

    async fn judge(&mut self, step: &'a Step, mut on_base: Run) -> Result<Judged<'a>> {
        let mut run = self.runner.run_on(self.plan, self.head, step, Options::default()).await?;
        if run.outcome == RunOutcome::CouldNotRun && !baseline::is_in_baseline(step) {
            // A new runner holds no checkout, which the run on the base may have to wait for.
            self.runner = CheckRunner::new(self.cx, Code::Change);
            on_base = self.base_run(step, true).await?;
        }
        let was_taken_away = on_base.outcome != RunOutcome::CouldNotRun
            && (run.outcome == RunOutcome::CouldNotRun
                || (!run.tests.any_passed() && self.lacks_definition(step).await?));
        if was_taken_away {
            run.fail("it runs without your change, which removes it or what it needs");
        }

        let mut comparison = self.compare(step, &on_base, &run);
        let mut flaky = Vec::new();
        if was_taken_away {
            comparison.outcome = CheckOutcome::Failed;
        } else if comparison.outcome == CheckOutcome::Failed && may_be_flaky(step, &run) {
            (run, flaky) = self.repeat(step, &on_base, run).await?;
            comparison = self.compare(step, &on_base, &run);
        }
        let new_errors = if flaky.is_empty() { unexplained_errors(&comparison, &on_base, &run) } else { Vec::new() };
        if !new_errors.is_empty() {
            comparison.outcome = CheckOutcome::FailedOnBaseToo;
        }
        let has_run_none = run.passed()
            && !run.tests.any_passed()
            && (!run.tests.tests.is_empty() || TABLE.says_there_are_no_tests(&run.output()));
        let kind = if has_run_none && step.kind == CheckKind::Test { CheckKind::Other } else { step.kind };
        Ok(Judged { step, kind, run, on_base, comparison, new_errors, flaky })
    }

    /// Runs a failed check again, whole and from a clean checkout, since a test that passes alone or on leftovers is
    /// not flaky. Returns the best of the runs, and what was flaky.
    async fn repeat(&mut self, step: &Step, on_base: &Run, mut run: Run) -> Result<(Run, Vec<String>)> {
        self.cx.events.info(format!("`{}` has a new failure; running it again, in case that is flaky", step.name));
        let mut flaky = BTreeSet::new();
        for label in ["-again", "-third"] {
            self.runner.clean().await?;
            let again = self.runner.run_on(self.plan, self.head, step, Options { label, only: &[] }).await?;
            let names;
            (run, names) = compare::best_of(run, again);
            flaky.extend(names.iter().map(ToString::to_string));
            let comparison = self.compare(step, on_base, &run);
            if comparison.outcome != CheckOutcome::Failed && flaky.is_empty() {
                flaky.insert(step.name.clone());
            }
            // Two different flaky tests leave a red run with no test to blame, and only that gets a third run.
            if comparison.outcome != CheckOutcome::Failed || !comparison.broken.is_empty() || flaky.is_empty() {
                break;
            }
        }
        Ok((run, flaky.into_iter().collect()))
    }

    fn compare(&self, step: &Step, on_base: &Run, run: &Run) -> Comparison {
        let mut comparison = compare::compare(on_base, run);
        if step.is_required() {
            comparison.outcome = match run.outcome {
                RunOutcome::Passed => CheckOutcome::Passed,
                RunOutcome::CouldNotRun => CheckOutcome::CouldNotRun,
                RunOutcome::Failed | RunOutcome::TimedOut => CheckOutcome::Failed,
            };
            comparison.broken.append(&mut comparison.old_failures);
        } else if !self.has_baseline && comparison.outcome == CheckOutcome::Failed {
            // The change mends the set-up, so there is no telling which failures are its own.
            comparison.outcome = CheckOutcome::FailedOnBaseToo;
        }
        comparison
    }

    /// Whether the change takes away what defines detected tests. They may then succeed at doing nothing, as
    /// `make test` does beside a folder named `test`.
    async fn lacks_definition(&self, step: &Step) -> Result<bool> {
        match &step.sign {
            Some(sign) if step.kind.counts_as_test() => {
                Ok(self.cx.tree(self.head).await?.find(step.folder(), sign)?.is_none())
            }
            _ => Ok(false),
        }
    }
}

/// An operator's own check is repeated only for tests that it names.
fn may_be_flaky(step: &Step, run: &Run) -> bool {
    step.kind.counts_as_test() && run.outcome != RunOutcome::TimedOut && (run.tests.any_failed() || !step.is_required())
}

/// The new errors of a run that is red on the base too, as far as its failing tests do not account for them.
fn unexplained_errors(comparison: &Comparison, on_base: &Run, run: &Run) -> Vec<String> {
    if run.passed() || !matches!(comparison.outcome, CheckOutcome::FailedOnBaseToo | CheckOutcome::NoNewFailures) {
        return Vec::new();
    }
    let mut errors = compare::new_errors(&on_base.output(), &run.output());
    let has_named_cause = !comparison.old_failures.is_empty() && comparison.removed.is_empty();
    if comparison.outcome == CheckOutcome::NoNewFailures && has_named_cause {
        // The messages of old failures vary from run to run, so only another failed part of the command counts.
        errors.retain(|line| line.contains(": *** ") || TABLE.says_build_failed(line));
    }
    errors
}

/// The evidence that takes no running.
async fn survey(cx: &Context, plan: &Plan, head: &CommitId) -> Result<Evidence> {
    let mut evidence = Evidence::new(head.clone());
    evidence.failed_setup = plan.failed_setup.iter().map(|failure| failure.step.line()).collect();
    let (base, head) = (cx.base.clone(), head.clone());
    for file in cx.read(move |history| history.changes(&base, &head)).await? {
        if file.kind == ChangeKind::Deleted && TABLE.paths.tests.matches(&file.path) {
            evidence.deleted_tests.push(file.path.clone());
        }
        if !plan.checks.is_empty() && plan.is_defined_by(&file.path) {
            evidence.changed_definitions.push(file.path.clone());
        }
        evidence.changed_files.push(file.path);
    }
    Ok(evidence)
}

fn record(evidence: &mut Evidence, plan: &Plan, all: &[Judged]) {
    for Judged { step, kind, run, comparison, flaky, .. } in all {
        evidence.checks.push(CheckResult { kind: *kind, ..result(step, run, comparison.outcome) });
        evidence.flaky.extend(flaky.iter().cloned());
        if comparison.outcome != CheckOutcome::Failed {
            evidence.old_failures.extend(comparison.old_failures.iter().map(ToString::to_string));
            evidence.skipped_tests.extend(comparison.skipped.iter().map(ToString::to_string));
            evidence.removed_tests.extend(comparison.removed.iter().map(ToString::to_string));
        }
    }
    let tests: Vec<&Step> =
        all.iter().filter(|judged| judged.kind.counts_as_test()).map(|judged| judged.step).collect();
    let is_untested = |path: &&String| {
        let paths = &TABLE.paths;
        let is_source = !paths.tests.matches(path) && !paths.is_build_file(path) && !paths.not_projects.matches(path);
        // An operator's rules say what a path needs, even where that is nothing.
        let is_tested = |step: &&Step| step.is_required() || (plan.calls_for(path, step) && step.speaks_for(path));
        // An outer project's tests do not make up for those of an inner one that could not be set up.
        let lacks_own_tests = plan.failed_setup.iter().any(|SetupFailure { step: failed, .. }| {
            failed.is_for(path) && !tests.iter().any(|step| step.is_required() || step.folder() == failed.folder())
        });
        is_source && TABLE.language_of(path).is_some() && (lacks_own_tests || !tests.iter().any(is_tested))
    };
    if !tests.is_empty() {
        evidence.untested_files = evidence.changed_files.iter().filter(is_untested).cloned().collect();
    }
}

fn verdict(all: &[Judged]) -> Verdict {
    let red_checks = |wanted: fn(&Judged) -> bool| -> Vec<RedCheck> {
        let chosen = all.iter().filter(|judged| wanted(judged));
        chosen
            .map(|it| RedCheck { step: it.step, run: &it.run, comparison: &it.comparison, new_errors: &it.new_errors })
            .collect()
    };
    let failed = red_checks(|judged| judged.comparison.outcome == CheckOutcome::Failed);
    let doubtful = red_checks(|judged| !judged.new_errors.is_empty());
    if let Some(stuck) =
        all.iter().find(|it| it.step.is_required() && it.comparison.outcome == CheckOutcome::CouldNotRun)
    {
        Verdict::CannotRun(cannot_run(stuck.step, &stuck.run))
    } else if !failed.is_empty() {
        Verdict::Failed(Failure::of_checks(&failed))
    } else if !doubtful.is_empty() {
        Verdict::Doubtful(Failure::of_checks(&doubtful))
    } else {
        Verdict::Passed
    }
}

fn result(step: &Step, run: &Run, outcome: CheckOutcome) -> CheckResult {
    CheckResult {
        name: step.name.clone(),
        command: step.command.clone(),
        kind: step.kind,
        outcome,
        exit_code: run.exit_code,
        duration_seconds: run.seconds,
        reason: step.reason.clone(),
        log: run.log.clone(),
    }
}

fn cannot_run(step: &Step, run: &Run) -> Error {
    let mut error = Error::setup(format!("the check `{}` cannot run ({})", step.name, run.ending));
    let output = text::telling_part(&run.output(), 1500);
    if !output.trim().is_empty() {
        error = error.cause(output.trim());
    }
    error.hint(format!(
        "install what `{}` needs, admit it to the sandbox with `allow.read`, or correct `checks` or `verify`; \
         then start bib again, and it resumes at the checks",
        step.line()
    ))
}

/// Why a pull request with this evidence must be called unverified, in Markdown. Linters have no say in that.
pub fn unverified(evidence: &Evidence) -> Option<String> {
    let tests: Vec<_> = evidence.checks.iter().filter(|check| check.kind.counts_as_test()).collect();
    let doubts = tests.iter().filter(|check| !check.outcome.verifies());
    let doubts: Vec<String> = doubts.map(|check| format!("{} {}", text::code(&check.name), check.outcome)).collect();
    let first_of = |paths: &[String]| text::code(&paths[0]) + if paths.len() > 1 { " and more" } else { "" };
    if tests.is_empty() && !evidence.failed_setup.is_empty() {
        Some(format!(
            "set-up with {} fails without this change too, so no tests ran.",
            first_of(&evidence.failed_setup)
        ))
    } else if tests.is_empty() {
        Some("bib has no tests to run on this change.".into())
    } else if !doubts.is_empty() {
        Some(format!("{}, which could hide a regression.", doubts.join("; ")))
    } else if !evidence.untested_files.is_empty() {
        Some(format!("none of the tests that bib ran is for {}.", first_of(&evidence.untested_files)))
    } else if !evidence.tests_not_run.is_empty() {
        Some(format!("the checks do not run {}.", first_of(&evidence.tests_not_run)))
    } else {
        None
    }
}
