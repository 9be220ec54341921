//! The proof: do the change's tests fail when the rest of the change is taken away?
//!
//! Reviewers rely on it, so where something other than the fix could explain a result, it is inconclusive.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::bench::Bench;
use super::memory::Purpose;
use super::plan::{Kind, Plan, Step};
use super::run::Colour;
use super::table::TABLE;
use super::{Change, Gate};
use crate::error::{Owner, Result};
use crate::event::Events;
use crate::git::History;
use crate::model::{CheckOutcome, Evidence, Proof, Secret};

impl Gate {
    /// Adds the proof to the evidence that [`Gate::check`] gave for the final commit.
    pub async fn prove(
        &self,
        plan: &Plan,
        change: &Change,
        evidence: &mut Evidence,
        token: &Secret,
        events: &Events,
    ) -> Result<()> {
        evidence.proof = Some(match self.proof(plan, change, evidence, token, events).await {
            Ok(proof) => proof,
            Err(error) if error.owner == Owner::Outside => return Err(error),
            Err(error) => {
                events.warn(format!("could not run the tests without the fix: {error}"));
                Proof::Inconclusive
            }
        });
        Ok(())
    }

    async fn proof(
        &self,
        plan: &Plan,
        change: &Change,
        evidence: &Evidence,
        token: &Secret,
        events: &Events,
    ) -> Result<Proof> {
        let (tests, rest): (Vec<String>, Vec<String>) =
            evidence.changed_files.iter().cloned().partition(|path| TABLE.paths.tests.matches(path));
        let inline = self.read(change, changes_inline_tests).await?;
        if tests.len() == evidence.deleted_tests.len() {
            return Ok(if inline { Proof::Inconclusive } else { Proof::NoTestsChanged });
        }
        let passed = |step: &Step| {
            evidence.checks.iter().any(|check| check.command == step.command && check.outcome == CheckOutcome::Passed)
        };
        let mut steps = plan.select(&evidence.changed_files);
        let kind = if steps.iter().any(|step| step.kind == Kind::Test) { Kind::Test } else { Kind::Unknown };
        steps.retain(|step| step.kind == kind);
        let mut doubt = inline || steps.is_empty() || !steps.iter().all(|step| passed(step));
        steps.retain(|step| passed(step));
        // The new tests may need a package, or a line in a build file, that the base lacks.
        if steps.is_empty() || rest.iter().any(|path| plan.installs_from(path)) {
            return Ok(Proof::Inconclusive);
        }

        events.info("running the changed tests without the fix");
        let unfixed = change.at(&self.mirror.history().overlay(&change.base, &change.head, &tests)?);
        let mut bench = Bench::new(self, plan, token, events);
        for step in steps {
            let Ok(run) = bench.run(step, &unfixed, Purpose::Compare).await? else { return Ok(Proof::Inconclusive) };
            if run.colour != Colour::Green {
                if bench.on_base(step, change).await? == Colour::Green {
                    return Ok(Proof::TestsFailWithoutFix);
                }
                doubt = true;
            }
        }
        Ok(if doubt { Proof::Inconclusive } else { Proof::TestsPassWithoutFix })
    }
}

/// Whether the change adds to tests inside source files, which cannot be applied apart from the fix.
fn changes_inline_tests(history: &History, change: &Change) -> Result<bool> {
    static DECLARES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m-u)^\s*(#\[(\w+::)*(test|rstest|cfg\(test\))|>>> |iex> |if \(import\.meta\.vitest)")
            .expect("valid")
    });
    static ASSERTS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)^\s*(///\s*)?(\w+::)*(assert\w*!|expect\()").expect("valid"));
    let (mut declared, mut asserting) = (false, Vec::new());
    history.added_text(Some(&change.base), &change.head, &mut |path, line| {
        let declares = DECLARES.is_match(line);
        let is_source = || !TABLE.paths.tests.matches(path) && !path.ends_with(".md");
        if (declares || ASSERTS.is_match(line)) && is_source() {
            declared |= declares;
            asserting.push(path.to_owned());
        }
    })?;
    asserting.dedup();
    for path in asserting {
        declared = declared || history.file(&change.head, &path)?.is_some_and(|source| DECLARES.is_match(&source));
    }
    Ok(declared)
}
