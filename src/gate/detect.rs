//! Finds the projects in a commit, and the commands that might set up and check each. Nothing is run here.

use std::collections::BTreeSet;

use super::plan::{Source, Step, Trigger};
use super::python::{self, Machine};
use super::table::{Command, Language, TABLE, Toolchain};
use super::tree::Tree;
use crate::error::Result;
use crate::model::{Check, CheckKind};

/// How far down projects are looked for, and how many are taken.
const MAX_DEPTH: usize = 3;
const MAX_PROJECTS: usize = 32;

/// The code of one language in one folder.
#[derive(Debug)]
pub struct Project {
    pub folder: String,
    /// `None` stands for a folder that only has a Makefile or the like.
    pub language: Option<Language>,
    /// In the order in which to try them.
    pub candidates: Vec<Candidate>,
    /// Such as `make test`, which may run the tests of several languages.
    pub wrapper: Option<Step>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Candidate {
    pub setup: Vec<Step>,
    pub test: Option<Step>,
    pub lint: Vec<Step>,
    pub leaves: Vec<String>,
    pub only_configures: bool,
}

pub fn projects(tree: &Tree, machine: &Machine) -> Result<Vec<Project>> {
    let mut projects: Vec<Project> = Vec::new();
    for folder in folders(tree) {
        let mut toolchains = Vec::new();
        for toolchain in &TABLE.toolchains {
            if tree.meets(folder, &toolchain.when, &toolchain.unless)?
                && !is_member(tree, folder, &toolchain.language, &projects)?
            {
                toolchains.push(toolchain);
            }
        }
        // A Makefile expects the project's virtual environment to be active.
        let environment = toolchains.iter().find_map(|toolchain| toolchain.environment.as_deref());
        let steps = Steps { tree, folder, environment, language: None, placeholders: Vec::new() };
        let [wrapper, linter] = [CheckKind::Test, CheckKind::Lint]
            .map(|kind| steps.applicable(&TABLE.wrappers, kind, "").map(|all| all.into_iter().next()));
        let (wrapper, linter) = (wrapper?, linter?);

        let mut found = Vec::new();
        for same_language in toolchains.chunk_by(|a, b| a.language == b.language) {
            let mut candidates = Vec::new();
            for toolchain in same_language {
                for candidate in self::candidates(tree, folder, toolchain, machine)? {
                    if !candidates.contains(&candidate) {
                        candidates.push(candidate);
                    }
                }
            }
            let language = Some(same_language[0].language.clone());
            found.push(Project { folder: folder.into(), language, candidates, wrapper: wrapper.clone() });
        }
        if found.is_empty() && folder.is_empty() && (wrapper.is_some() || linter.is_some()) {
            found.push(Project {
                folder: folder.into(),
                language: None,
                candidates: vec![Candidate::default()],
                wrapper,
            });
        }
        if let Some(linter) = linter {
            let candidates = found.iter_mut().flat_map(|project| &mut project.candidates);
            candidates.for_each(|candidate| candidate.lint = vec![linter.clone()]);
        }
        projects.extend(found.into_iter().filter(|project| folder.is_empty() || project.has_tests()));
    }
    projects.truncate(MAX_PROJECTS);
    Ok(projects)
}

impl Project {
    fn has_tests(&self) -> bool {
        self.candidates.iter().any(|candidate| candidate.test.is_some())
    }
}

/// Whether the code of `language` in `folder` belongs to a workspace among the `outer` projects.
fn is_member(tree: &Tree, folder: &str, language: &Language, outer: &[Project]) -> Result<bool> {
    let Some(sign) = TABLE.workspaces.get(language) else { return Ok(false) };
    for project in outer {
        let is_around = project.language.as_ref() == Some(language) && folder.starts_with(&project.folder);
        if is_around && project.has_tests() && tree.find(&project.folder, sign)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The top, and the folders with a manifest, each before those within it.
fn folders(tree: &Tree) -> BTreeSet<&str> {
    let is_manifest = |path: &&String| {
        path.matches('/').count() <= MAX_DEPTH
            && TABLE.paths.manifests.matches(path)
            && !TABLE.paths.not_projects.matches(path)
    };
    let folders = tree.paths().filter(is_manifest).filter_map(|path| Some(&path[..=path.rfind('/')?]));
    folders.chain([""]).collect()
}

/// One for each of the toolchain's test commands, or one without tests.
fn candidates(tree: &Tree, folder: &str, toolchain: &Toolchain, machine: &Machine) -> Result<Vec<Candidate>> {
    let environment = toolchain.environment.as_deref();
    let mut placeholders = vec![("{tool}", toolchain.tool.clone())];
    if environment.is_some() {
        placeholders.extend(python::placeholders(tree, folder, machine)?);
    }
    let steps = Steps { tree, folder, environment, language: Some(&toolchain.language), placeholders };
    let file = tree.find(folder, &toolchain.when[0])?.map(|found| found.file).unwrap_or_default();

    let lines = toolchain.setup.iter().map(|line| steps.fill(line));
    let has_nothing_to_install = |line: &String| line.ends_with("pip install");
    let setup = lines.filter(|line| !has_nothing_to_install(line));
    let checks = &TABLE.checks[&toolchain.checks];
    let candidate = Candidate {
        setup: setup.map(|line| steps.step(CheckKind::Setup, &line, &line, &file)).collect(),
        test: None,
        lint: steps.applicable(checks, CheckKind::Lint, &file)?,
        leaves: toolchain.leaves.iter().map(|pattern| pattern.replace("{folder}", folder)).collect(),
        only_configures: toolchain.only_configures,
    };
    let tests = steps.applicable(checks, CheckKind::Test, &file)?;
    if tests.is_empty() {
        return Ok(vec![candidate]);
    }
    Ok(tests.into_iter().map(|test| Candidate { test: Some(test), ..candidate.clone() }).collect())
}

/// Turns the table's lines into steps for one folder.
struct Steps<'a> {
    tree: &'a Tree,
    folder: &'a str,
    environment: Option<&'a str>,
    language: Option<&'a Language>,
    placeholders: Vec<(&'static str, String)>,
}

impl Steps<'_> {
    /// `file` is the one that defines a command without a sign of its own.
    fn applicable(&self, commands: &[Command], kind: CheckKind, file: &str) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for command in commands.iter().filter(|command| command.kind == kind) {
            if !self.tree.meets(self.folder, &command.when, &command.unless)? {
                continue;
            }
            let sign = command.when.first();
            let found = sign.map(|sign| self.tree.find(self.folder, sign)).transpose()?.flatten();
            let line = self.fill(&command.run).replace("{found}", found.as_ref().map_or("", |found| &found.text));
            let name = command.name.as_ref().unwrap_or(&line);
            let step = self.step(kind, name, &line, found.as_ref().map_or(file, |found| &found.file));
            steps.push(Step { sign: sign.cloned(), ..step });
        }
        Ok(steps)
    }

    fn fill(&self, line: &str) -> String {
        let filled = self.placeholders.iter().fold(line.to_owned(), |line, (name, value)| line.replace(name, value));
        filled.trim().into()
    }

    fn step(&self, kind: CheckKind, name: &str, line: &str, file: &str) -> Step {
        let folder = self.folder.trim_end_matches('/');
        let mut parts = Vec::new();
        if !folder.is_empty() {
            parts.push(format!("cd ./{}", shlex::try_quote(folder).unwrap_or_default()));
        }
        if let Some(environment) = self.environment.filter(|_| kind != CheckKind::Setup) {
            parts.push(format!(r#"export PATH="$PWD/{environment}/bin:$PATH""#));
        }
        let needs_shell = !parts.is_empty() || line.contains(['$', '&', '|', ';', '>']);
        parts.push(line.into());
        let words = shlex::split(line).filter(|_| !needs_shell);
        Step {
            name: if folder.is_empty() { name.into() } else { format!("{name} in {folder}") },
            command: words.unwrap_or_else(|| vec!["sh".into(), "-c".into(), parts.join(" && ")]),
            timeout: Check::default_timeout(),
            kind,
            source: Source::Table,
            reason: format!("detected from {file}"),
            trigger: Trigger::Folder(self.folder.into()),
            languages: self.language.into_iter().cloned().collect(),
            sign: None,
        }
    }
}
