//! Has test runners name their tests and go on past a failure, and gathers what they wrote.
//!
//! All of it goes through the environment, so that it also reaches a runner behind `make test` or `npm test`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::WalkDir;

use super::results::{Collector, TestResults};
use super::table::TABLE;
use crate::config::Workspace;
use crate::error::Result;
use crate::git::{self, Fenced};
use crate::process::Access;

const SHIMMED: [&str; 4] = ["cargo", "go", "ctest", "meson"];

/// `{reports}` is the folder that a runner may write reports in.
const VARIABLES: [(&str, &str); 7] = [
    ("BIB_REPORTS", "{reports}"),
    ("CTEST_OUTPUT_ON_FAILURE", "1"),
    ("PERL_TEST_HARNESS_DUMP_TAP", "{reports}/perl"),
    ("GOTESTSUM_JUNITFILE", "{reports}/go-gotestsum.xml"),
    ("NEXTEST_HIDE_PROGRESS_BAR", "1"),
    ("VSTestLogger", "trx"),
    ("VSTestResultsDirectory", "{reports}/dotnet"),
];

/// Entries for variables that hold lists, with the list's separator. `{reporters}` holds the files of `reporters/`.
const PREFIXES: [(&str, &str, &str); 8] = [
    ("PATH", "{reporters}/bin", ":"),
    ("NODE_OPTIONS", r#"--require "{reporters}/node.cjs""#, " "),
    ("PYTHONPATH", "{reporters}/python", ":"),
    (
        "PYTEST_ADDOPTS",
        "'--junitxml={reports}/python-$BIB_PYTHON_RUN.xml' --continue-on-collection-errors --maxfail=0",
        " ",
    ),
    (
        "TOX_OVERRIDE",
        "testenv.pass_env+=BIB_*,PYTEST_ADDOPTS,PYTHONPATH;tool.tox.env_run_base.pass_env+=BIB_*,PYTEST_ADDOPTS,PYTHONPATH",
        ";",
    ),
    ("TESTOPTS", "-v", " "),
    ("SPEC_OPTS", "--no-fail-fast --format progress --format json --out '{reports}/ruby-rspec.json'", " "),
    ("MAKEFLAGS", "-k", " "),
];

/// An empty folder for the reports of one run.
pub struct Reports {
    folder: PathBuf,
    reporters: PathBuf,
    since: SystemTime,
}

impl Reports {
    /// The paths are the same for every run in the checkout `name`, since builds start over when their environment
    /// changes.
    pub fn prepare(workspace: &Workspace, name: &str) -> Result<Self> {
        let (folder, reporters) =
            (workspace.scratch().join("reports").join(name), workspace.scratch().join("reporters"));
        git::remove_tree(&folder)?;
        fs_err::create_dir_all(&folder)?;
        write_reporters(&reporters)?;
        Ok(Self { since: fs_err::metadata(&folder)?.modified()?, folder, reporters })
    }

    /// What a test command needs in order to report here.
    pub fn access(&self) -> Access {
        let fill = |text: &str| -> OsString {
            let text = text.replace("{reports}", &self.folder.to_string_lossy());
            text.replace("{reporters}", &self.reporters.to_string_lossy()).into()
        };
        Access {
            read: vec![self.reporters.clone()],
            write: vec![self.folder.clone()],
            environment: VARIABLES.iter().map(|(name, value)| (name.into(), fill(value))).collect(),
            prefixes: PREFIXES.iter().map(|(name, entry, separator)| (*name, fill(entry), *separator)).collect(),
            package_cache: None,
        }
    }

    /// Reads the reports and the `log` of the command that has just run in `checkout`.
    pub fn read(&self, checkout: &Path, log: &str) -> TestResults {
        let mut tests = Collector::new(&fs_err::canonicalize(checkout).unwrap_or_else(|_| checkout.into()));
        self.read_files(&self.folder, |_| true, &mut tests);
        tests.read_log(log);
        // Maven, Gradle and runners with a report of their own write into the checkout.
        if tests.is_empty() {
            self.read_files(checkout, |path| TABLE.paths.reports.matches(path), &mut tests);
        }
        tests.finish()
    }

    fn read_files(&self, root: &Path, is_report: impl Fn(&str) -> bool, tests: &mut Collector) {
        let Ok(folder) = Fenced::open(root) else { return };
        let relative = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned();
        let entries = WalkDir::new(root).into_iter();
        let is_package = |path: &Path| root != self.folder && TABLE.paths.installed.matches(&relative(path));
        for entry in entries.filter_entry(|entry| !is_package(entry.path())).flatten() {
            let path = relative(entry.path());
            if is_report(&path)
                && let Some(file) = folder.file(&path)
                && file.metadata().and_then(|file| file.modified()).is_ok_and(|at| at >= self.since)
            {
                tests.read_report(&path, file);
            }
        }
    }
}

fn write_reporters(folder: &Path) -> Result<()> {
    static WRITING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _lock = WRITING.lock();
    fs_err::create_dir_all(folder)?;
    let files = Fenced::open(folder)?;
    files.write("node.cjs", include_str!("reporters/node.cjs"))?;
    files.write("python/sitecustomize.py", include_str!("reporters/sitecustomize.py"))?;
    // A shim for a tool that is not installed would make it look installed.
    for tool in SHIMMED {
        let name = format!("bin/{tool}");
        if which::which(tool).is_ok() {
            files.write(&name, include_str!("reporters/shim.sh"))?;
            fs_err::set_permissions(folder.join(name), std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        } else {
            git::remove_tree(&folder.join(name))?;
        }
    }
    Ok(())
}
