//! Results that are known already, so that no check runs twice on one tree.
//!
//! A result is filed under the tree and all that says how the check runs. It also records those of the
//! check's variables that the check may have read, and counts only where they are the same. A red result may
//! be a flake, so it is short-lived: on a change it lasts for the attempt, and elsewhere for an hour.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;

use super::Change;
use super::plan::{Plan, Step};
use super::run::{Colour, Run};
use super::setup::unless_missing;
use crate::error::Result;
use crate::model::{IssueNumber, sha256_hex};

const RED_LASTS: Duration = Duration::from_secs(60 * 60);
/// Toolchains and unpinned dependencies move on.
const GREEN_LASTS: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const LARGEST_SCRIPT: u64 = 1 << 20;

/// Why a check runs on a commit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It decides about the change.
    Judge,
    /// It shows how things are without the change.
    Compare,
}

#[derive(Serialize, Deserialize)]
struct Record {
    run: Run,
    read: BTreeMap<String, String>,
}

pub struct Memory {
    folder: PathBuf,
    /// The sandbox and what it allows.
    surroundings: String,
    running: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

/// The place for one check's result on one tree. One job holds it at a time, so that the next finds the result.
pub struct Entry<'a> {
    memory: &'a Memory,
    key: String,
    _turn: OwnedMutexGuard<()>,
}

impl Memory {
    pub fn new(folder: PathBuf, surroundings: String) -> Self {
        Self { folder, surroundings, running: Mutex::default() }
    }

    pub async fn entry(&self, plan: &Plan, step: &Step, tree: &str) -> Entry<'_> {
        let steps = || plan.setup.iter().chain([step]);
        let commands: Vec<_> = steps().map(|step| (&step.command, step.timeout, step.is_required())).collect();
        let stamp = |file: PathBuf| fs_err::metadata(file).ok().map(|it| (it.len(), it.modified().ok()));
        let programs: Vec<_> = steps().flat_map(outside_files).map(stamp).collect();
        let key = sha256_hex(format!("{tree} {commands:?} {programs:?} {}", self.surroundings));
        let lock = {
            let mut running = self.running.lock();
            running.retain(|_, lock| lock.strong_count() > 0);
            let lock = running.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            running.insert(key.clone(), Arc::downgrade(&lock));
            lock
        };
        Entry { memory: self, key, _turn: lock.lock_owned().await }
    }

    pub fn forget_failures(&self, issue: IssueNumber) -> Result<()> {
        unless_missing(fs_err::remove_dir_all(self.failures(issue)))
    }

    fn failures(&self, issue: IssueNumber) -> PathBuf {
        self.folder.join(format!("failures-{issue}"))
    }

    /// A file for a note that is safe to lose.
    pub fn note(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn write(&self, file: &Path, content: &[u8]) -> Result<()> {
        let folder = file.parent().unwrap_or(&self.folder);
        fs_err::create_dir_all(folder)?;
        let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
        temporary.write_all(content)?;
        temporary.persist(file).map_err(|failure| failure.error)?;
        Ok(())
    }
}

impl Entry<'_> {
    fn file(&self, colour: Colour, purpose: Purpose, issue: IssueNumber) -> PathBuf {
        let folder = match (colour, purpose) {
            (Colour::Green, _) => self.memory.note("green"),
            (_, Purpose::Compare) => self.memory.note("red"),
            (_, Purpose::Judge) => self.memory.failures(issue),
        };
        folder.join(&self.key)
    }

    /// The remembered result, with its output copied to `log`. A damaged record is no record.
    pub fn recall(&self, purpose: Purpose, change: &Change, log: &Path) -> Option<Run> {
        let red_lasts = if purpose == Purpose::Judge { GREEN_LASTS } else { RED_LASTS };
        [(Colour::Green, GREEN_LASTS), (Colour::Red, red_lasts)].into_iter().find_map(|(colour, lasts)| {
            let file = self.file(colour, purpose, change.issue);
            let age = fs_err::metadata(&file).ok()?.modified().ok()?.elapsed().unwrap_or_default();
            let Record { run, read } = serde_json::from_slice(&fs_err::read(&file).ok()?).ok()?;
            let same = change.variables().iter().all(|(name, value)| read.get(*name).is_none_or(|was| was == value));
            (same && age < lasts && fs_err::copy(file.with_extension("log"), log).is_ok())
                .then(|| Run { log: log.into(), ..run })
        })
    }

    /// `readable` is all the text in which the check could have named a variable.
    pub fn remember(&self, purpose: Purpose, change: &Change, run: &Run, readable: &str) -> Result<()> {
        if run.colour == Colour::None {
            return Ok(());
        }
        let read = change.variables().into_iter().filter(|(name, _)| readable.contains(name));
        let record = Record { run: run.clone(), read: read.map(|(name, value)| (name.into(), value)).collect() };
        let file = self.file(run.colour, purpose, change.issue);
        self.memory.write(&file.with_extension("log"), &fs_err::read(&run.log)?)?;
        self.memory.write(&file, &serde_json::to_vec(&record).expect("a record is plain data"))
    }
}

/// The step's command, and the scripts outside the repository that it names.
pub fn source_of(step: &Step) -> String {
    let scripts = outside_files(step).filter(|file| fs_err::metadata(file).is_ok_and(|it| it.len() <= LARGEST_SCRIPT));
    let texts = scripts.flat_map(fs_err::read).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    // An operator's check may call programs that bib cannot read, so it is never shared between issues.
    let assumed = if step.is_required() { "ISSUE_NUMBER BIB_BASE" } else { "" };
    texts.chain([step.line(), assumed.into()]).collect()
}

/// The step's program, and the other programs and scripts that it names by absolute path.
fn outside_files(step: &Step) -> impl Iterator<Item = PathBuf> {
    let on_path = step.command.first().filter(|program| !program.contains('/')).and_then(|it| which::which(it).ok());
    let arguments = step.command.iter().map(PathBuf::from).filter(|path| path.is_absolute() && path.is_file());
    let words = step.command.iter().flat_map(|argument| argument.split([' ', '\n', ';', '"', '\'']));
    on_path.into_iter().chain(arguments).chain(words.filter(|word| word.starts_with('/')).flat_map(which::which))
}
