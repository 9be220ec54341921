//! Which Python a project allows, and what has to be installed to test it.

use std::time::Duration;

use pep440_rs::{Version, VersionSpecifiers};
use toml::Value;

use super::tree::Tree;
use crate::error::Result;
use crate::process::Command;
use crate::text::pattern;

/// Names of extras, dependency groups and requirements files that hold what the tests need.
const FOR_TESTS: [&str; 3] = ["test", "tests", "testing"];
/// Used when there is none of the above.
const FOR_DEVELOPERS: [&str; 3] = ["dev", "develop", "development"];

/// What this machine offers to Python projects.
#[derive(Default)]
pub struct Machine {
    /// uv is installed, and would use the same index as pip.
    pub can_use_uv: bool,
    /// The interpreters on `PATH`, the default first and then the newest.
    pub pythons: Vec<(String, Version)>,
}

impl Machine {
    /// Interpreters are only looked for if a project in `tree` says which it allows.
    pub async fn inspect(tree: &Tree, has_pip_index: bool) -> Self {
        let mut machine = Self { can_use_uv: !has_pip_index && which::which("uv").is_ok(), pythons: Vec::new() };
        if tree.paths().any(|path| ["pyproject.toml", "setup.cfg", "setup.py"].iter().any(|it| path.ends_with(it))) {
            let names =
                ["python3".to_owned()].into_iter().chain((7..=20).rev().map(|minor| format!("python3.{minor}")));
            let versions = names.filter(|name| which::which(name).is_ok()).map(|name| async move {
                let asked = Command::new(&name).arg("--version").dir("/").deadline(Duration::from_secs(30));
                let printed = String::from_utf8(asked.output().await.stdout).ok()?;
                Some((name, printed.trim().strip_prefix("Python ")?.parse().ok()?))
            });
            machine.pythons = futures_util::future::join_all(versions).await.into_iter().flatten().collect();
        }
        machine
    }
}

/// What the placeholders in the table's Python commands stand for in `folder`.
pub fn placeholders(tree: &Tree, folder: &str, machine: &Machine) -> Result<Vec<(&'static str, String)>> {
    let read = |name: &str| tree.text(&format!("{folder}{name}"));
    let project = Value::Table(read("pyproject.toml")?.parse().unwrap_or_default());
    let setup_files = read("setup.cfg")? + &read("setup.py")?;
    let at = |path: &str| path.split('.').try_fold(&project, |value, key| value.get(key));
    let keys = |path| at(path).and_then(Value::as_table).into_iter().flat_map(|table| table.keys().cloned());

    let in_setup_files = pattern!(r#"(?m)(?:^|["'])([a-z]+)["']? *[=:] *(?:\[|$)"#).captures_iter(&setup_files);
    let extras = keys("project.optional-dependencies").chain(in_setup_files.map(|found| found[1].to_owned()));
    let (extras, groups) = (for_tests(extras.collect()), for_tests(keys("dependency-groups").collect()));
    let options = |option: &str, names: &[String]| -> Vec<_> {
        names.iter().map(|name| format!("{option} {}", shlex::try_quote(name).unwrap_or_default())).collect()
    };

    let allowed = at("project.requires-python").or(at("tool.poetry.dependencies.python")).and_then(Value::as_str);
    let in_setup = pattern!(r#"python_requires *= *["']?([^"'\n]+)"#).captures(&setup_files);
    let allowed = allowed.or(in_setup.as_ref().and_then(|found| Some(found.get(1)?.as_str())));
    // Poetry's `^3.9` means `~=3.9`.
    let allowed: Option<VersionSpecifiers> = allowed.and_then(|text| text.replace('^', "~=").parse().ok());
    let python = machine.pythons.iter().find(|(_, version)| allowed.as_ref().is_none_or(|it| it.contains(version)));

    let mut tools = Vec::new();
    for (linter, pinned, used) in [("ruff", "ruff-pinned", "ruff"), ("mypy", "mypy-pinned", "mypy-files")] {
        if let (Some(version), Some(_)) = (tree.find(folder, pinned)?, tree.find(folder, used)?) {
            tools.push(format!("{linter}=={}", version.text));
        }
    }
    if tree.find(folder, "pytest")?.is_some() {
        tools.push("pytest".into());
    }

    let mut requirements = options("-r", &requirements_files(tree, folder));
    let is_package = !setup_files.is_empty() && !tree.matching(folder, "setup.py").is_empty()
        || at("project").or(at("build-system")).is_some();
    let opts_out = [at("tool.uv.package"), at("tool.poetry.package-mode")].contains(&Some(&Value::Boolean(false)));
    if is_package && !opts_out {
        requirements.push(if extras.is_empty() { "-e .".into() } else { format!("-e '.[{}]'", extras.join(",")) });
    }
    requirements.extend(options("--group", &groups).into_iter().chain(tools.clone()));

    let name = python.map_or("python3", |(name, _)| name);
    // The pip that comes with Python may be too old for dependency groups.
    let venv_with_pip = format!("{name} -m venv{} .venv", if groups.is_empty() { "" } else { " --upgrade-deps" });
    let (venv, pip) = match &allowed {
        _ if !machine.can_use_uv => (venv_with_pip.clone(), ".venv/bin/pip"),
        // uv can fetch an interpreter that the machine lacks.
        Some(allowed) if python.is_none() => {
            (format!("uv venv --seed --allow-existing --python '{allowed}' .venv"), "uv pip")
        }
        _ => (format!("uv venv --seed --allow-existing --python {name} .venv"), "uv pip"),
    };
    let poetry_groups = for_tests(keys("tool.poetry.group").collect());
    Ok(vec![
        ("{python}", name.into()),
        ("{venv}", venv),
        ("{venv_with_pip}", venv_with_pip),
        ("{pip}", pip.into()),
        ("{requirements}", requirements.join(" ")),
        ("{uv_selection}", [options("--extra", &extras), options("--group", &groups)].concat().join(" ")),
        ("{poetry_selection}", [options("--extras", &extras), options("--with", &poetry_groups)].concat().join(" ")),
        ("{unlocked_tools}", tools.join(" ")),
    ])
}

/// Those of `names` that are for tests, or else those that are for developers.
fn for_tests(mut names: Vec<String>) -> Vec<String> {
    let has = |name: &String, words: [&str; 3]| name.split(['-', '_', '.', '/']).any(|word| words.contains(&word));
    // `test-docs` and `tests-min` are for other jobs than the plain one.
    let is_plain = |name: &String| {
        let known = [&FOR_TESTS[..], &FOR_DEVELOPERS, &["requirements", "txt"]].concat();
        name.split(['-', '_', '.', '/']).all(|word| known.contains(&word))
    };
    names.retain(is_plain);
    let words = if names.iter().any(|name| has(name, FOR_TESTS)) { FOR_TESTS } else { FOR_DEVELOPERS };
    names.retain(|name| has(name, words));
    names.sort();
    names.dedup();
    names
}

fn requirements_files(tree: &Tree, folder: &str) -> Vec<String> {
    let named = |pattern| tree.matching(folder, pattern).into_iter().map(|path| path[folder.len()..].to_owned());
    let others = named("{,test/,tests/}*requirements*.txt").chain(named("requirements/*.txt"));
    named("requirements.txt").chain(for_tests(others.collect())).collect()
}
