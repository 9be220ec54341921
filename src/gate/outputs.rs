//! What set-up and the baseline leave in a checkout, and which of it another commit or checkout may reuse.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use aho_corasick::AhoCorasick;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::plan::{Plan, Source};
use super::table::TABLE;

/// An untracked file or folder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub path: String,
    pub kind: OutputKind,
    /// It holds the path of the checkout or of the package cache, as a virtual environment does. A copy elsewhere
    /// would go on using the original's source.
    pub is_tied_to_path: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputKind {
    /// Good for as long as the same packages are asked for.
    Installed,
    /// It is marked as a cache, as Cargo's `target` is. Its tool knows what in it is out of date.
    Cache,
    /// Set-up made it, perhaps from the source.
    Built,
    /// The same, and tests are among what was compiled.
    BuiltWithTests,
}

impl Output {
    /// `scratch` is the folder that holds the checkout and the package cache.
    pub fn examine(checkout: &Path, path: &str, plan: &Plan, scratch: &Path) -> Self {
        let is_test =
            |file: &Path| TABLE.paths.tests.matches(&file.strip_prefix(checkout).unwrap_or(file).to_string_lossy());
        let entries = || WalkDir::new(checkout.join(path)).into_iter().flatten();
        let kind = match Self::kind_without_setup(checkout, path) {
            Some(kind) => kind,
            None if plan.only_configures => OutputKind::Installed,
            None if entries().any(|entry| is_test(entry.path())) => OutputKind::BuiltWithTests,
            None => OutputKind::Built,
        };
        let finder = AhoCorasick::new([scratch.as_os_str().as_bytes()]).expect("one short pattern");
        let holds_path = |file: &Path| match file.read_link() {
            Ok(target) => target.starts_with(scratch),
            Err(_) if file.is_file() => {
                fs_err::File::open(file).is_ok_and(|file| finder.stream_find_iter(file).next().is_some())
            }
            Err(_) => false,
        };
        let is_tied_to_path = kind != OutputKind::Cache && entries().any(|entry| holds_path(entry.path()));
        Self { path: path.into(), kind, is_tied_to_path }
    }

    /// What `path` is, if it is worth keeping although a check made it and not set-up.
    pub fn kind_without_setup(checkout: &Path, path: &str) -> Option<OutputKind> {
        if TABLE.paths.installed.matches(path) {
            Some(OutputKind::Installed)
        } else if checkout.join(path).join("CACHEDIR.TAG").is_file() {
            Some(OutputKind::Cache)
        } else {
            None
        }
    }
}

/// How a checkout differs from the one in which the outputs were made.
#[derive(Debug, Default)]
pub struct Difference {
    pub changed: BTreeSet<String>,
    /// The set-up commands or their surroundings differ, or the changed paths are not known.
    pub is_other_setup: bool,
    pub is_other_path: bool,
}

#[derive(Debug, PartialEq)]
pub struct Reuse {
    pub outputs: Vec<Output>,
    pub needs_setup: bool,
}

impl Difference {
    pub fn changes_dependencies(&self, plan: &Plan) -> bool {
        self.is_other_setup || self.changed.iter().any(|path| plan.installs_from(path))
    }

    /// Which of the `outputs` are still right, and whether set-up has to run on top of them.
    pub fn reuse(&self, outputs: &[Output], plan: &Plan) -> Reuse {
        let changes_dependencies = self.changes_dependencies(plan);
        let changes_source = self.changed.iter().any(|path| !TABLE.paths.is_surely_for_tests(path));
        // Commands that are not the table's may build anything, and install it where bib does not look.
        let is_unknown = plan.source != Source::Table;
        let is_right = |output: &&Output| {
            let is_current = match output.kind {
                OutputKind::Cache => true,
                _ if changes_dependencies || (self.is_other_path && output.is_tied_to_path) => false,
                OutputKind::Installed => true,
                OutputKind::Built if !is_unknown => !changes_source,
                OutputKind::Built | OutputKind::BuiltWithTests => self.changed.is_empty(),
            };
            let overlaps =
                |path: &String| Path::new(path).starts_with(&output.path) || Path::new(&output.path).starts_with(path);
            is_current && !self.changed.iter().any(overlaps)
        };
        let mut kept: Vec<Output> = outputs.iter().filter(is_right).cloned().collect();
        let needs_setup = changes_dependencies || kept.len() < outputs.len() || (is_unknown && changes_source);
        if needs_setup && is_unknown {
            // Such commands have only been seen to work in a clean checkout.
            kept.retain(|output| output.kind == OutputKind::Cache);
        }
        Reuse { outputs: kept, needs_setup }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The names of the kept outputs, and `+` if set-up runs.
    fn reuse(outputs: &[(&str, OutputKind, bool)], source: Source, changed: &[&str], is_other_path: bool) -> String {
        let output =
            |&(path, kind, is_tied_to_path): &(&str, _, _)| Output { path: path.into(), kind, is_tied_to_path };
        let changed = changed.iter().map(|path| path.to_string()).collect();
        let difference = Difference { changed, is_other_setup: false, is_other_path };
        let reuse =
            difference.reuse(&outputs.iter().map(output).collect::<Vec<_>>(), &Plan { source, ..Plan::default() });
        let names = reuse.outputs.iter().map(|output| output.path.as_str());
        names.chain(reuse.needs_setup.then_some("+")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn installed_packages_last_until_they_are_asked_for_anew_or_would_point_elsewhere() {
        let outputs = [(".venv", OutputKind::Installed, true), ("target", OutputKind::Cache, false)];
        assert_eq!(reuse(&outputs, Source::Table, &["a.py"], false), ".venv target");
        assert_eq!(reuse(&outputs, Source::Table, &["uv.lock"], false), "target +");
        assert_eq!(reuse(&outputs, Source::Table, &[], true), "target +");
        assert_eq!(reuse(&outputs, Source::Table, &[".venv/lib/planted.py"], false), "target +");
        assert_eq!(reuse(&outputs, Source::Recipe, &["a.py"], false), "target +");
    }

    #[test]
    fn what_set_up_built_never_stands_in_for_changed_source() {
        let outputs = [("dist", OutputKind::Built, false)];
        assert_eq!(reuse(&outputs, Source::Table, &["src/a.ts"], false), "+");
        assert_eq!(reuse(&outputs, Source::Table, &["src/a.test.ts"], true), "dist");
        assert_eq!(reuse(&outputs, Source::Settings, &["src/a.test.ts"], false), "+");
        assert_eq!(reuse(&[("dist", OutputKind::BuiltWithTests, false)], Source::Table, &["a.test.ts"], false), "+");
    }
}
