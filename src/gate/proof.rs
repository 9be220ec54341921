//! The proof: do the change's tests fail when the fix is taken away?
//!
//! Reviewers rely on it, so where something other than the fix could explain a result, it is inconclusive. The same
//! tests must pass with the fix, fail twice without it, and not have been failing on the base.

use std::collections::{BTreeMap, BTreeSet};

use super::baseline;
use super::context::Context;
use super::plan::{Plan, Step};
use super::results::TestName;
use super::run::{Run, RunOutcome};
use super::runner::{CheckRunner, Options};
use super::spoil;
use super::table::TABLE;
use super::test_changes::{FileRole, Selection, TestChanges, TestFile};
use crate::error::{Owner, Result};
use crate::git::PathEdit;
use crate::model::{CheckKind, CommitId, Evidence, Proof};

/// Each file that is spoiled costs a run.
const MAX_SPOILED: usize = 5;

/// A test check, with its runs so far.
pub struct Tested<'a> {
    pub step: &'a Step,
    pub on_base: &'a Run,
    pub on_change: &'a Run,
}

/// How a run without the fix failed.
#[derive(Debug, PartialEq)]
enum Failing {
    Tests(BTreeSet<TestName>),
    /// These tests gave no result, because they did not compile, load or finish.
    Unreached(BTreeSet<TestName>),
    /// Only the exit status says so.
    Unnamed,
}

/// What one check shows.
enum Finding {
    NeedsFix {
        names: Vec<String>,
        is_build_failure: bool,
    },
    /// It passes without the fix, and was seen to run these changed files.
    Passes(BTreeSet<String>),
    Unclear,
}

/// Adds the proof to the `evidence`. The `runner` has just run the checks on the change.
pub async fn prove(
    cx: &Context,
    plan: &Plan,
    runner: &mut CheckRunner<'_>,
    changes: &TestChanges,
    checks: &[Tested<'_>],
    evidence: &mut Evidence,
) -> Result<()> {
    evidence.proof = Some(Proof::Inconclusive);
    if changes.files.is_empty() && !changes.has_inseparable_tests {
        evidence.proof = Some(Proof::NoTestsChanged);
    }
    if changes.files.is_empty() || checks.is_empty() {
        return Ok(());
    }
    cx.events.info("running the changed tests without the fix");
    let head = evidence.commit.clone();
    match (Prover { cx, plan, runner, changes, head }).prove(checks, evidence).await {
        Err(error) if error.owner != Owner::Outside => {
            cx.events.warn(format!("could not run the tests without the fix: {error}"));
            Ok(())
        }
        result => result,
    }
}

struct Prover<'a, 'r> {
    cx: &'a Context,
    plan: &'a Plan,
    runner: &'a mut CheckRunner<'r>,
    changes: &'a TestChanges,
    head: CommitId,
}

impl Prover<'_, '_> {
    async fn prove(&mut self, checks: &[Tested<'_>], evidence: &mut Evidence) -> Result<()> {
        let changes = self.changes;
        // A configured check of an unknown kind may be a linter, whose complaint would prove nothing.
        let has_known_tests = checks.iter().any(|check| check.step.kind == CheckKind::Test);
        let is_relevant = |check: &&Tested| {
            let is_test = check.step.kind == CheckKind::Test || !has_known_tests || check.on_change.tests.any_passed();
            is_test && changes.files.iter().any(|file| self.plan.calls_for(&file.path, check.step))
        };
        let checks: Vec<&Tested> = checks.iter().filter(is_relevant).collect();
        let (mut seen, mut is_clear) = (BTreeSet::new(), true);
        for check in checks {
            match self.examine(check).await? {
                Finding::NeedsFix { names, is_build_failure } => {
                    evidence.proof = Some(Proof::TestsFailWithoutFix);
                    (evidence.proved_by, evidence.proved_by_build_failure) = (names, is_build_failure);
                    return Ok(());
                }
                Finding::Passes(files) => seen.extend(files),
                Finding::Unclear => is_clear = false,
            }
        }
        let unseen: Vec<&TestFile> = self.subjects().into_iter().filter(|file| !seen.contains(&file.path)).collect();
        if is_clear && unseen.is_empty() && !changes.has_inseparable_tests && !changes.includes_build_files {
            evidence.proof = Some(Proof::TestsPassWithoutFix);
        } else if is_clear {
            let is_code = |file: &&TestFile| file.role != FileRole::Support || TABLE.language_of(&file.path).is_some();
            evidence.tests_not_run = unseen.into_iter().filter(is_code).map(|file| file.path.clone()).collect();
        }
        Ok(())
    }

    /// The changed files that hold tests, or all of them if none does.
    fn subjects(&self) -> Vec<&TestFile> {
        let with_tests: Vec<_> = self.changes.files.iter().filter(|file| file.role != FileRole::Support).collect();
        if with_tests.is_empty() { self.changes.files.iter().collect() } else { with_tests }
    }

    /// Tries the changed tests alone, and the whole suite only where that leaves the question open.
    async fn examine(&mut self, check: &Tested<'_>) -> Result<Finding> {
        let selection = self.changes.selection(self.cx.tree(&self.head).await?.paths(), &check.on_change.tests);
        if !selection.is_empty() {
            let narrowed = self.without(&self.head, &selection).await?;
            self.runner.narrow(&self.head, &narrowed).await?;
            let with_fix = self.run(check.step, &narrowed, &selection, "-changed-tests").await?;
            let fails_alone = with_fix.tests.failed().any(|name| check.on_change.tests.tally(name).failed == 0);
            let has_run = with_fix.tests.any_passed() || (with_fix.passed() && !check.on_change.tests.any_passed());
            if has_run && !fails_alone {
                let finding = self.try_without_fix(check, &with_fix, &selection).await?;
                // A changed helper or fixture may matter to tests that were left out.
                let is_whole = self.changes.files.iter().all(|file| file.role != FileRole::Support);
                match &finding {
                    Finding::NeedsFix { .. } => return Ok(finding),
                    Finding::Passes(seen) if is_whole && seen.len() == self.subjects().len() => return Ok(finding),
                    _ => {}
                }
            }
        }
        self.try_without_fix(check, check.on_change, &Selection::default()).await
    }

    async fn try_without_fix(&mut self, check: &Tested<'_>, with_fix: &Run, selection: &Selection) -> Result<Finding> {
        let (base, edits) = (self.cx.base.clone(), self.changes.edits.clone());
        let unfixed =
            self.without(&self.cx.read(move |history| history.edited(&base, &edits)).await?, selection).await?;
        let first = self.run(check.step, &unfixed, selection, "").await?;
        let mut on_base = check.on_base.clone();
        if !first.passed() && !on_base.passed() && !first.tests.any_failed() {
            // The same selection may be green on the base. A check of an unknown kind has not run there at all.
            if !selection.left_out.is_empty() || !baseline::is_in_baseline(check.step) {
                let narrowed = self.without(&self.cx.base, selection).await?;
                on_base.outcome = self.run(check.step, &narrowed, selection, "-changed-tests").await?.outcome;
            }
        }
        let Some(failure) = failing(&on_base, with_fix, &first) else {
            return self.confirm_passing(check, with_fix, &first, &unfixed, selection).await;
        };

        let second = self.run(check.step, &unfixed, selection, "-again").await?;
        let names = match (failure, failing(&on_base, with_fix, &second)) {
            (Failing::Tests(first), Some(Failing::Tests(second))) if !first.is_disjoint(&second) => {
                let twice: Vec<&TestName> = first.intersection(&second).collect();
                let own = self.mentioned(twice.iter().copied());
                let names = if own.is_empty() { twice } else { own.into_iter().collect() };
                return Ok(Finding::NeedsFix {
                    names: names.iter().map(ToString::to_string).collect(),
                    is_build_failure: false,
                });
            }
            (Failing::Unreached(tests), Some(Failing::Unreached(_))) => {
                let new = self.mentioned(tests.iter().filter(|name| !on_base.tests.has(name)));
                new.iter().map(ToString::to_string).collect()
            }
            (Failing::Unnamed, Some(Failing::Unnamed)) => Vec::new(),
            _ => return self.confirm_passing(check, with_fix, &second, &unfixed, selection).await,
        };
        let messages: String = second.tests.tests.values().map(|tally| tally.message.as_str()).collect();
        let output = second.output() + &messages;
        let files: Vec<String> = self.subjects().iter().map(|file| file.path.clone()).collect();
        // A build file that names a new source file breaks the build whatever the tests are like.
        let is_blamed = |path: &String| path.rsplit('/').next().is_some_and(|name| output.contains(name));
        if self.changes.includes_build_files && !files.iter().any(is_blamed) {
            return Ok(Finding::Unclear);
        }
        Ok(Finding::NeedsFix {
            names: if names.is_empty() { files } else { names },
            is_build_failure: TABLE.says_build_failed(&output),
        })
    }

    /// A changed file passes without the fix only if it was seen to run: by a new name, or because spoiling it shows.
    async fn confirm_passing(
        &mut self,
        check: &Tested<'_>,
        with_fix: &Run,
        without_fix: &Run,
        unfixed: &CommitId,
        selection: &Selection,
    ) -> Result<Finding> {
        let results = &without_fix.tests;
        let is_new = |name: &&TestName| !check.on_base.tests.has(name);
        let own = self.mentioned(with_fix.tests.tests.keys());
        let is_in_doubt = |name: &&TestName| {
            let (with, without) = (with_fix.tests.tally(name), results.tally(name));
            without.passed < with.passed || (is_new(name) && without.passed == 0)
        };
        if !(without_fix.passed() || results.any_passed() && results.any_failed()) || own.iter().any(is_in_doubt) {
            return Ok(Finding::Unclear);
        }
        let (mut seen, mut unseen) = (BTreeSet::new(), Vec::new());
        for file in self.subjects() {
            let mut ran = file.mentioned(results.tests.keys());
            if file.role == FileRole::InlineTests {
                // Spoiling source code always shows, so a test that is not named has not run.
                if ran.next().is_none() {
                    continue;
                }
                if file.text.matches("#[test]").count() > 1 + ran.count() {
                    return Ok(Finding::Unclear);
                }
                seen.insert(file.path.clone());
            } else if ran.any(|name| is_new(&name)) {
                seen.insert(file.path.clone());
            } else {
                unseen.push(file.path.clone());
            }
        }
        if unseen.len() > MAX_SPOILED {
            return Ok(Finding::Unclear);
        }
        for path in unseen {
            let spoiled = spoil::commit(self.cx, unfixed, vec![path.clone()]).await?;
            let run = self.run(check.step, &spoiled, selection, "").await?;
            let has_lost_tests = results.tests.keys().any(|name| !run.tests.has(name));
            let has_new_failure = run.tests.failed().any(|name| results.tally(name).failed == 0);
            if !run.passed() && (without_fix.passed() || has_lost_tests || has_new_failure) {
                seen.insert(path);
            }
        }
        Ok(Finding::Passes(seen))
    }

    fn mentioned<'n>(&self, tests: impl Iterator<Item = &'n TestName> + Clone) -> BTreeSet<&'n TestName> {
        self.subjects().iter().flat_map(|file| file.mentioned(tests.clone())).collect()
    }

    /// `commit` without the test files that the selection leaves out.
    async fn without(&self, commit: &CommitId, selection: &Selection) -> Result<CommitId> {
        if selection.left_out.is_empty() {
            return Ok(commit.clone());
        }
        let edits: BTreeMap<_, _> = selection.left_out.iter().map(|path| (path.clone(), PathEdit::Remove)).collect();
        let commit = commit.clone();
        self.cx.read(move |history| history.edited(&commit, &edits)).await
    }

    async fn run(&mut self, step: &Step, commit: &CommitId, selection: &Selection, label: &str) -> Result<Run> {
        self.runner.run_on(self.plan, commit, step, Options { label, only: &selection.names }).await
    }
}

/// How the run without the fix fails, in a way that neither the base nor the run with the fix does.
fn failing(base: &Run, with_fix: &Run, without_fix: &Run) -> Option<Failing> {
    if without_fix.outcome == RunOutcome::CouldNotRun {
        return None;
    }
    let passes_with_fix =
        |name: &&TestName| with_fix.tests.tally(name).passed > 0 && with_fix.tests.tally(name).failed == 0;
    let newly_failing = || without_fix.tests.failed().filter(|name| base.tests.tally(name).failed == 0);
    let base_works = base.passed() || base.tests.any_passed();

    let tests: BTreeSet<TestName> = newly_failing().filter(passes_with_fix).cloned().collect();
    if !tests.is_empty() && base_works {
        return Some(Failing::Tests(tests));
    }
    if without_fix.passed() {
        return None;
    }
    // A runner reports a file that does not load under a name of its own, or reports nothing at all.
    let has_broken = without_fix.tests.tests.is_empty()
        || without_fix.outcome == RunOutcome::TimedOut && base.outcome != RunOutcome::TimedOut
        || newly_failing().any(|name| !with_fix.tests.has(name));
    let unreached = with_fix.tests.tests.keys().filter(|name| passes_with_fix(name) && !without_fix.tests.has(name));
    let unreached: BTreeSet<TestName> = unreached.cloned().collect();
    if has_broken && !unreached.is_empty() && base_works {
        return Some(Failing::Unreached(unreached));
    }
    (base.passed() && with_fix.passed() && !without_fix.tests.any_failed()).then_some(Failing::Unnamed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::compare::tests::run;

    #[test]
    fn only_a_failure_that_the_changed_tests_bring_counts() {
        let cases = [
            ((1, "a -old"), (1, "a -old new"), (1, "a -old -new"), "tests new"),
            ((0, "edited"), (0, "edited"), (1, "-edited"), "tests edited"),
            ((0, "a"), (0, "a new"), (1, "-file"), "unreached a new"),
            ((0, "a"), (0, "a new"), (1, ""), "unreached a new"),
            ((0, ""), (0, ""), (1, ""), "unnamed"),
            // The fix mends a test that was there before.
            ((1, "a -old"), (0, "a old new"), (1, "a -old new"), "nothing"),
            // The base does not build.
            ((1, ""), (0, "a new"), (1, ""), "nothing"),
            ((1, "a -file"), (0, "a b new"), (1, "a -file"), "nothing"),
            ((0, "a"), (0, "a new"), (127, ""), "nothing"),
            ((0, "a"), (0, "a ~new"), (1, "a -new"), "nothing"),
        ];
        for (base, with_fix, without_fix, expected) in cases {
            let names = |names: BTreeSet<TestName>| names.iter().map(|name| format!(" {name}")).collect::<String>();
            let found =
                match failing(&run(base.0, base.1), &run(with_fix.0, with_fix.1), &run(without_fix.0, without_fix.1)) {
                    Some(Failing::Tests(tests)) => format!("tests{}", names(tests)),
                    Some(Failing::Unreached(tests)) => format!("unreached{}", names(tests)),
                    Some(Failing::Unnamed) => "unnamed".into(),
                    None => "nothing".into(),
                };
            assert_eq!(found, expected, "{base:?} {with_fix:?} {without_fix:?}");
        }
    }
}
