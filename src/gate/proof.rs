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
use crate::error::{ErrorKind, Result};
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

impl Failing {
    /// What two runs agree on.
    fn shared_with(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Tests(first), Self::Tests(second)) if first.is_disjoint(&second) => None,
            (Self::Tests(first), Self::Tests(second)) => Some(Self::Tests(&first & &second)),
            (first @ Self::Unreached(_), Self::Unreached(_)) | (first @ Self::Unnamed, Self::Unnamed) => Some(first),
            _ => None,
        }
    }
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
        Err(error) if error.kind != ErrorKind::Outside => {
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
        let unseen: Vec<&TestFile> =
            self.changes.subjects().into_iter().filter(|file| !seen.contains(&file.path)).collect();
        if is_clear && unseen.is_empty() && !changes.has_inseparable_tests && !changes.may_hold_fix {
            evidence.proof = Some(Proof::TestsPassWithoutFix);
        } else if is_clear {
            let is_code = |file: &&TestFile| file.role != FileRole::Support || TABLE.language_of(&file.path).is_some();
            evidence.tests_not_run = unseen.into_iter().filter(is_code).map(|file| file.path.clone()).collect();
        }
        Ok(())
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
                    Finding::Passes(seen) if is_whole && seen.len() == self.changes.subjects().len() => {
                        return Ok(finding);
                    }
                    _ => {}
                }
            }
        }
        self.try_without_fix(check, check.on_change, &Selection::default()).await
    }

    async fn try_without_fix(&mut self, check: &Tested<'_>, with_fix: &Run, selection: &Selection) -> Result<Finding> {
        let (base, edits) = (self.cx.base.clone(), self.changes.edits.clone());
        let unfixed = self.cx.read(move |history| history.edited(&base, &edits)).await?;
        let unfixed = self.without(&unfixed, selection).await?;
        let mut without_fix = self.run(check.step, &unfixed, selection, "").await?;

        // Without names, a red run counts only against a green one. The same selection may be green on a red base,
        // and a check of an unknown kind has not run there at all.
        let needs_green_base = !without_fix.passed() && !without_fix.tests.any_failed() && !check.on_base.passed();
        let mut is_base_green = check.on_base.passed();
        if needs_green_base && (!selection.left_out.is_empty() || !baseline::is_in_baseline(check.step)) {
            let narrowed = self.without(&self.cx.base, selection).await?;
            is_base_green = self.run(check.step, &narrowed, selection, "-changed-tests").await?.passed();
        }

        if let Some(first) = failing(check.on_base, is_base_green, with_fix, &without_fix) {
            self.runner.clean().await?;
            without_fix = self.run(check.step, &unfixed, selection, "-again").await?;
            let second = failing(check.on_base, is_base_green, with_fix, &without_fix);
            if let Some(twice) = second.and_then(|second| first.shared_with(second)) {
                return Ok(attribute(twice, self.changes, check.on_base, &without_fix));
            }
        }
        if !pass_alike(self.changes, check.on_base, with_fix, &without_fix) {
            return Ok(Finding::Unclear);
        }
        self.find_files_that_ran(check, &without_fix, &unfixed, selection).await
    }

    /// A changed file has run if it gave a new name, or if spoiling it shows.
    async fn find_files_that_ran(
        &mut self,
        check: &Tested<'_>,
        run: &Run,
        commit: &CommitId,
        selection: &Selection,
    ) -> Result<Finding> {
        let results = &run.tests;
        let is_new = |name: &TestName| !check.on_base.tests.has(name);
        let (mut seen, mut to_spoil) = (BTreeSet::new(), Vec::new());
        for file in self.changes.subjects() {
            // A runner that names each function would have named a new one. Spoiling the file says nothing then,
            // since a file whose tests are switched off is still compiled, imported or linted.
            let names_functions = TABLE
                .language_of(&file.path)
                .is_some_and(|language| results.languages.contains(language) || file.role == FileRole::InlineTests);
            let ran: Vec<&TestName> = file.mentioned(results.tests.keys()).collect();
            if ran.iter().any(|name| is_new(name)) {
                seen.insert(file.path.clone());
            } else if names_functions && file.adds_tests && !results.tests.keys().any(is_new) {
                continue;
            } else if names_functions && file.role != FileRole::Support && ran.is_empty() {
                return Ok(Finding::Unclear);
            } else {
                to_spoil.push(file.path.clone());
            }
        }
        if to_spoil.len() > MAX_SPOILED {
            return Ok(Finding::Unclear);
        }
        for path in to_spoil {
            let spoiled = spoil::commit(self.cx, commit, vec![path.clone()]).await?;
            let spoiled = self.run(check.step, &spoiled, selection, "").await?;
            let has_lost_tests = results.tests.keys().any(|name| !spoiled.tests.has(name));
            let has_new_failure = spoiled.tests.failed().any(|name| results.tally(name).failed == 0);
            if !spoiled.passed() && (run.passed() || has_lost_tests || has_new_failure) {
                seen.insert(path);
            }
        }
        Ok(Finding::Passes(seen))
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
fn failing(base: &Run, is_base_green: bool, with_fix: &Run, without_fix: &Run) -> Option<Failing> {
    if without_fix.outcome == RunOutcome::CouldNotRun {
        return None;
    }
    let passes_with_fix =
        |name: &&TestName| with_fix.tests.tally(name).passed > 0 && with_fix.tests.tally(name).failed == 0;
    let newly_failing = || without_fix.tests.failed().filter(|name| base.tests.tally(name).failed == 0);
    let base_works = is_base_green || base.tests.any_passed();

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
    (is_base_green && with_fix.passed() && !without_fix.tests.any_failed()).then_some(Failing::Unnamed)
}

/// Says which of the changed tests a failure without the fix belongs to, if it belongs to them.
fn attribute(failure: Failing, changes: &TestChanges, base: &Run, without_fix: &Run) -> Finding {
    let is_new = |name: &&TestName| !base.tests.has(name);
    let names: Vec<String> = match &failure {
        Failing::Tests(tests) => {
            // With new dependencies, old tests may fail on the old source although nobody has touched them.
            let tests = tests.iter().filter(|name| is_new(name) || !changes.includes_build_files);
            let own = changes.mentioned(tests.clone());
            let names: Vec<&TestName> = if own.is_empty() { tests.collect() } else { own.into_iter().collect() };
            if names.is_empty() {
                return Finding::Unclear;
            }
            return Finding::NeedsFix {
                names: names.iter().map(ToString::to_string).collect(),
                is_build_failure: false,
            };
        }
        Failing::Unreached(tests) => {
            changes.mentioned(tests.iter().filter(is_new)).iter().map(ToString::to_string).collect()
        }
        Failing::Unnamed => {
            // If the changed tests are named and have passed, something else is red, such as a limit on coverage.
            if changes.subjects().iter().all(|file| file.mentioned(without_fix.tests.tests.keys()).next().is_some()) {
                return Finding::Unclear;
            }
            Vec::new()
        }
    };
    let messages: String = without_fix.tests.tests.values().map(|tally| tally.message.as_str()).collect();
    let output = without_fix.output() + &messages;
    let files: Vec<String> = changes.subjects().iter().map(|file| file.path.clone()).collect();
    // A build file that names a new source file breaks the build whatever the tests are like.
    let is_blamed = |path: &String| path.rsplit('/').next().is_some_and(|name| output.contains(name));
    if changes.includes_build_files && !files.iter().any(is_blamed) {
        return Finding::Unclear;
    }
    Finding::NeedsFix {
        names: if names.is_empty() { files } else { names },
        is_build_failure: TABLE.says_build_failed(&output),
    }
}

/// Whether the changed tests do as well without the fix as with it, and none of the new ones is skipped.
fn pass_alike(changes: &TestChanges, base: &Run, with_fix: &Run, without_fix: &Run) -> bool {
    let is_red_by_name = without_fix.tests.any_passed() && without_fix.tests.any_failed();
    let passes = |name: &&TestName| {
        let (with, without) = (with_fix.tests.tally(name), without_fix.tests.tally(name));
        without.passed >= with.passed && (without.passed > 0 || base.tests.has(name))
    };
    (without_fix.passed() || is_red_by_name) && changes.mentioned(with_fix.tests.tests.keys()).iter().all(passes)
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
            let found = match failing(
                &run(base.0, base.1),
                base.0 == 0,
                &run(with_fix.0, with_fix.1),
                &run(without_fix.0, without_fix.1),
            ) {
                Some(Failing::Tests(tests)) => format!("tests{}", names(tests)),
                Some(Failing::Unreached(tests)) => format!("unreached{}", names(tests)),
                Some(Failing::Unnamed) => "unnamed".into(),
                None => "nothing".into(),
            };
            assert_eq!(found, expected, "{base:?} {with_fix:?} {without_fix:?}");
        }
    }
}
