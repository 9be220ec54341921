//! The gate: what bib finds out for itself about a commit before anybody else sees it.
//!
//! The checks come from the settings or from the starting commit, never from the agent's work, and run on
//! the exact commit in a checkout that no agent can write. What follows a red result is the job's to decide.

mod bench;
mod failure;
mod memory;
mod plan;
mod proof;
mod run;
mod screen;
mod setup;
mod table;

pub use failure::Failure;
pub use plan::Plan;

use self::bench::{Bench, Pool};
use self::memory::{Memory, Purpose};
use self::plan::{Kind, Step};
use self::run::{Colour, Run};
use self::table::{Project, TABLE};
use crate::config::{Allow, Checks, Settings, Workspace};
use crate::error::{Error, Result};
use crate::event::{Event, Events};
use crate::git::{ChangeKind, History, Mirror};
use crate::model::{CheckOutcome, CheckResult, CommitId, Evidence, IssueNumber, Secret};
use crate::process::Sandbox;
use crate::text;

/// Shared by all jobs.
pub struct Gate {
    checks: Option<Checks>,
    verify: Vec<String>,
    allow: Allow,
    workspace: Workspace,
    mirror: Mirror,
    sandbox: Sandbox,
    memory: Memory,
    pool: Pool,
}

#[derive(Debug, Clone)]
pub struct Change {
    pub issue: IssueNumber,
    pub base: CommitId,
    pub head: CommitId,
}

#[derive(Debug)]
pub struct Report {
    pub evidence: Evidence,
    pub verdict: Verdict,
}

#[derive(Debug)]
pub enum Verdict {
    Passed,
    Failed(Failure),
    /// A required check cannot run, through no fault of the change.
    CannotRun(Error),
}

impl Gate {
    pub fn new(settings: &Settings, workspace: &Workspace, mirror: Mirror, sandbox: Sandbox) -> Self {
        let surroundings = format!("{} {:?}", sandbox.kind(), settings.allow);
        Self {
            checks: settings.checks.clone(),
            verify: settings.verify.clone(),
            allow: settings.allow.clone(),
            workspace: workspace.clone(),
            mirror,
            sandbox,
            memory: Memory::new(workspace.caches().join("checks"), surroundings),
            pool: Pool::default(),
        }
    }

    /// The plan for work that starts from `base`.
    pub fn plan(&self, base: &CommitId) -> Result<Plan> {
        let plan = match &self.checks {
            Some(checks) => Plan::configured(checks),
            None => Plan::detected(Project::at(&self.mirror.history(), base)?.commands()?),
        };
        Ok(plan.with_verify(&self.verify))
    }

    /// Runs the checks that the change calls for.
    pub async fn check(&self, plan: &Plan, change: &Change, token: &Secret, events: &Events) -> Result<Report> {
        let mut evidence = self.survey(plan, change).await?;
        let mut bench = Bench::new(self, plan, token, events);
        let mut finish = |step: &Step, run: &Run, outcome| {
            events.emit(Event::CheckFinished { name: step.name.clone(), outcome, seconds: run.seconds });
            evidence.checks.push(result(step, run, outcome));
        };

        // All of them on the change first, so that the checkout moves to the base once at most.
        let mut doubtful = Vec::new();
        for step in plan.select(&evidence.changed_files) {
            events.emit(Event::CheckStarted { name: step.name.clone() });
            match bench.run(step, change, Purpose::Judge).await? {
                Ok(run) if run.colour == Colour::Green && !self.is_removed(step, change)? => {
                    finish(step, &run, CheckOutcome::Passed);
                }
                Ok(run) => doubtful.push((step, run)),
                Err(broken) => {
                    events.emit(Event::CheckFinished {
                        name: step.name.clone(),
                        outcome: CheckOutcome::Failed,
                        seconds: 0.0,
                    });
                    evidence.checks.push(result(broken.step, &broken.run, CheckOutcome::Failed));
                    let verdict = Verdict::Failed(Failure::of_runs(&[(broken.step, broken.run)]));
                    return Ok(Report { evidence, verdict });
                }
            }
        }

        let (mut red, mut stopper) = (Vec::new(), None);
        for (step, mut run) in doubtful {
            let removed = self.is_removed(step, change)?;
            let outcome = if step.is_required() && run.colour == Colour::Red {
                CheckOutcome::Failed
            } else {
                events.info(format!("`{}` is red; running it without the change, to compare", step.name));
                blame(if removed { Colour::None } else { run.colour }, bench.on_base(step, change).await?)
            };
            finish(step, &run, outcome);
            if outcome == CheckOutcome::Failed {
                if removed || run.colour == Colour::None {
                    run.fail(format!("{}: it runs without your change, which removes it or what it needs", run.ending));
                }
                red.push((step, run));
            } else if step.is_required() {
                stopper.get_or_insert_with(|| cannot_run(step, &run));
            }
        }
        let verdict = match stopper {
            Some(error) => Verdict::CannotRun(error),
            None if red.is_empty() => Verdict::Passed,
            None => Verdict::Failed(Failure::of_runs(&red)),
        };
        Ok(Report { evidence, verdict })
    }

    /// The evidence that takes no running.
    async fn survey(&self, plan: &Plan, change: &Change) -> Result<Evidence> {
        let files = self.read(change, |history, change| history.changes(&change.base, &change.head)).await?;
        let paths = |wanted: &dyn Fn(bool, &str) -> bool| {
            let chosen = files.iter().filter(|file| wanted(file.kind == ChangeKind::Deleted, &file.path));
            chosen.map(|file| file.path.clone()).collect()
        };
        Ok(Evidence {
            commit: change.head.clone(),
            checks: Vec::new(),
            proof: None,
            changed_files: paths(&|_, _| true),
            deleted_tests: paths(&|deleted, path| deleted && TABLE.paths.tests.matches(path)),
            changed_definitions: paths(&|_, path| plan.has_checks() && plan.is_defined_by(path)),
        })
    }

    /// Whether the change takes away the definition of detected tests. They may then succeed at doing nothing,
    /// as `make test` does beside a folder named `test`.
    fn is_removed(&self, step: &Step, change: &Change) -> Result<bool> {
        match step.row {
            Some(row) if step.kind == Kind::Test => {
                Ok(Project::at(&self.mirror.history(), &change.head)?.defines(row)?.is_none())
            }
            _ => Ok(false),
        }
    }

    /// Reads history off the async threads, as a change can be large.
    async fn read<T: Send + 'static>(
        &self,
        change: &Change,
        read: impl FnOnce(&History, &Change) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (history, change) = (self.mirror.history(), change.clone());
        let task = tokio::task::spawn_blocking(move || read(&history, &change));
        task.await.map_err(|error| Error::outside("could not read the change").cause(error))?
    }
}

/// The outcome of a check that is not green on the change.
fn blame(on_change: Colour, on_base: Colour) -> CheckOutcome {
    match (on_change, on_base) {
        (Colour::None, Colour::None) => CheckOutcome::CouldNotRun,
        (Colour::None, _) | (_, Colour::Green) => CheckOutcome::Failed,
        _ => CheckOutcome::FailedOnBaseToo,
    }
}

fn result(step: &Step, run: &Run, outcome: CheckOutcome) -> CheckResult {
    CheckResult {
        name: step.name.clone(),
        command: step.command.clone(),
        outcome,
        exit_code: run.exit_code,
        duration_seconds: run.seconds,
        reason: step.reason.clone(),
        log: run.log.clone(),
    }
}

fn cannot_run(step: &Step, run: &Run) -> Error {
    let mut error = Error::setup(format!("the check `{}` cannot run ({})", step.name, run.ending));
    error.causes.extend(Some(text::telling_part(&run.output(), 1500).trim().to_owned()).filter(|it| !it.is_empty()));
    error.hint(format!(
        "install what `{}` needs, admit it to the sandbox with `allow.read`, or correct `checks` or `verify`; \
         then start bib again, and it resumes at the checks",
        step.line()
    ))
}

/// Why a pull request with this evidence must be called unverified, in Markdown.
pub fn unverified(evidence: &Evidence) -> Option<String> {
    if evidence.checks.is_empty() {
        return Some("bib has no checks to run on this change.".into());
    }
    let doubts = evidence.checks.iter().filter(|check| check.outcome != CheckOutcome::Passed);
    let doubts: Vec<String> = doubts.map(|check| format!("{} {}", text::code(&check.name), check.outcome)).collect();
    (!doubts.is_empty()).then(|| format!("{}, which could hide a regression.", doubts.join("; ")))
}
