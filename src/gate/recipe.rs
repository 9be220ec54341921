//! Recipes: set-up and test commands that an agent wrote. One counts only once bib has replayed it on the base.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::baseline::{self, BaseRunner};
use super::context::Context;
use super::failure::Failure;
use super::plan::Plan;
use super::runner::{CheckRunner, Code, Options};
use super::table::{Language, TABLE};
use super::tree::Tree;
use crate::error::Result;
use crate::git::PathEdit;
use crate::model::Recipe;
use crate::state::Store;
use crate::text;

/// Jobs in review go on from older base commits, which may have other build files.
const MAX_KEPT: usize = 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct ProvenRecipe {
    recipe: Recipe,
    languages: BTreeSet<Language>,
}

impl ProvenRecipe {
    pub fn plan(&self) -> Plan {
        Plan::from_recipe(&self.recipe, &self.languages)
    }
}

/// What came of asking for a recipe.
#[derive(Serialize, Deserialize)]
pub struct Answer {
    /// A hash of the build and CI files.
    build_files: String,
    /// `None` if no recipe worked.
    pub proven: Option<ProvenRecipe>,
}

/// The stored answers, oldest first.
#[derive(Default, Serialize, Deserialize)]
pub struct Recipes(Vec<Answer>);

impl Recipes {
    pub fn answer_for(&self, tree: &Tree) -> Option<&Answer> {
        if self.0.is_empty() {
            return None;
        }
        let build_files = tree.build_files();
        self.0.iter().find(|answer| answer.build_files == build_files)
    }

    pub fn latest(&self) -> Option<&ProvenRecipe> {
        self.0.last()?.proven.as_ref()
    }

    pub fn record(store: &Store, tree: &Tree, proven: Option<ProvenRecipe>) -> Result<()> {
        let (Self(mut answers), build_files) = (store.recipes(), tree.build_files());
        answers.retain(|answer| answer.build_files != build_files);
        answers.push(Answer { build_files, proven });
        answers.drain(..answers.len().saturating_sub(MAX_KEPT));
        store.save_recipes(&Self(answers))
    }
}

/// Runs the recipe in a clean checkout. It counts if it names a test that passes, or if it is green and turns red when
/// the source files are emptied.
pub async fn replay(cx: &Context, tree: &Tree, recipe: &Recipe) -> Result<Result<ProvenRecipe, Failure>> {
    let refuse = |summary: &str, detail: String| Ok(Err(Failure::new(summary.into(), detail)));
    let is_runnable = |word: &String| !word.contains('\0');
    let mut commands = recipe.setup.iter().chain(&recipe.tests).chain(&recipe.lint).map(|check| &check.command);
    if recipe.tests.is_empty() || commands.any(|command| command.is_empty() || !command.iter().all(is_runnable)) {
        return refuse("the recipe is incomplete", "`tests` needs an entry, and each entry a `command`.".into());
    }
    let plan = Plan::from_recipe(recipe, &BTreeSet::new());
    if let Some(failure) = BaseRunner::new(cx).await.complete(&plan).await? {
        return Ok(Err(Failure::of_setup(&failure)));
    }
    let mut runs = Vec::new();
    for step in &plan.checks[..recipe.tests.len()] {
        runs.push((step, baseline::run_of(cx, &plan, step).await?));
    }
    if runs.iter().any(|(_, run)| run.tests.any_passed()) {
        let languages = match runs.iter().all(|(_, run)| !run.tests.languages.is_empty()) {
            true => runs.iter().flat_map(|(_, run)| run.tests.languages.clone()).collect(),
            false => BTreeSet::new(),
        };
        return Ok(Ok(ProvenRecipe { recipe: recipe.clone(), languages }));
    }
    if let Some((step, run)) = runs.iter().find(|(_, run)| !run.passed()) {
        let output = text::fenced(&text::telling_part(&run.output(), 8000));
        let detail = format!("`{}` failed ({}), and named no test that passes.\n\n{output}", step.line(), run.ending);
        return refuse("the recipe's tests fail in a clean checkout", detail);
    }

    let is_named = |path: &str| {
        plan.checks.iter().any(|step| step.line().split_whitespace().any(|word| word.trim_start_matches("./") == path))
    };
    let is_source = |path: &&String| {
        !TABLE.paths.tests.matches(path) && !plan.is_defined_by(path) && !is_named(path) && !path.starts_with('.')
    };
    let edits = tree.paths().filter(is_source).filter(|path| !plan.installs_from(path));
    let (edits, base) = (edits.map(|path| (path.clone(), PathEdit::Write(Vec::new()))).collect(), cx.base.clone());
    let emptied = cx.read(move |history| history.edited(&base, &edits)).await?;
    let mut runner = CheckRunner::new(cx, Code::Change);
    for (step, _) in runs {
        // Set-up that fails without the source does not show that the tests would.
        if runner.prepare(&plan, &emptied).await?.is_some() {
            runner.prepare_as_base(&plan, &emptied).await?;
        }
        if !runner.run(step, Options::default()).await?.passed() {
            return Ok(Ok(ProvenRecipe { recipe: recipe.clone(), languages: BTreeSet::new() }));
        }
    }
    refuse(
        "the recipe tests nothing",
        "Its tests name no test, and still pass when every source file is emptied.".into(),
    )
}
