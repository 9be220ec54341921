//! Results that are known already: the base's runs, the plan that they settled, and the evidence for a change.

use std::fmt::Debug;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::plan::Step;
use crate::config::Workspace;
use crate::error::Result;
use crate::model::sha256_hex;
use crate::state::Store;

/// Toolchains and unpinned dependencies move on.
pub const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
/// For failed tests, which may have been flaky.
pub const DAY: SignedDuration = SignedDuration::from_hours(24);
/// For what did not get as far as the tests, since the cause may be an outage.
pub const BRIEFLY: SignedDuration = SignedDuration::from_mins(30);

const FOLDER: &str = "checks";

pub struct ResultCache {
    store: Store,
    folder: PathBuf,
    /// The sandbox, what it allows, where the workspace is, and the release of bib.
    surroundings: String,
}

/// Names one entry.
#[derive(Debug, Clone, PartialEq)]
pub struct Key(pub String);

#[derive(Serialize, Deserialize)]
struct Entry<T> {
    expires_at: Timestamp,
    value: T,
}

impl ResultCache {
    pub fn new(workspace: &Workspace, surroundings: String) -> Self {
        Self { store: Store::new(workspace), folder: workspace.caches().join(FOLDER), surroundings }
    }

    /// The key for a result that depends on `inputs` and on these `steps`, with the programs that they start.
    pub fn key<'a>(&self, inputs: impl Debug, steps: impl IntoIterator<Item = &'a Step>) -> Key {
        let stamp = |file: PathBuf| fs_err::metadata(file).ok().map(|file| (file.len(), file.modified().ok()));
        let describe = |step: &Step| {
            format!("{:?} {} {:?}", step.command, step.timeout, programs(step).map(stamp).collect::<Vec<_>>())
        };
        let steps: Vec<String> = steps.into_iter().map(describe).collect();
        Key(sha256_hex(format!("{inputs:?} {steps:?} {}", self.surroundings)))
    }

    pub fn get<T: DeserializeOwned>(&self, key: &Key) -> Option<T> {
        let entry: Entry<T> = self.store.cache(&format!("{FOLDER}/{}", key.0))?;
        (entry.expires_at > Timestamp::now()).then_some(entry.value)
    }

    pub fn put(&self, key: &Key, value: &impl Serialize, lasts: SignedDuration) -> Result<()> {
        self.store.save_cache(&format!("{FOLDER}/{}", key.0), &Entry { expires_at: Timestamp::now() + lasts, value })
    }

    /// Copies a log to where it lasts as long as the entry, and returns that place.
    pub fn keep_log(&self, key: &Key, log: &std::path::Path) -> Result<PathBuf> {
        let kept = self.folder.join(format!("{}.log", key.0));
        fs_err::create_dir_all(&self.folder)?;
        fs_err::copy(log, &kept)?;
        Ok(kept)
    }

    pub fn remove_expired(&self) {
        for file in fs_err::read_dir(&self.folder).into_iter().flatten().flatten() {
            let age = file.metadata().and_then(|file| file.modified()).ok().and_then(|at| at.elapsed().ok());
            if age.is_some_and(|age| age > WEEK.unsigned_abs()) {
                // What will not go now is tried again with the next baseline.
                let _ = crate::git::remove_tree(&file.path());
            }
        }
    }
}

/// The programs and scripts outside the repository that a step names.
fn programs(step: &Step) -> impl Iterator<Item = PathBuf> {
    let scripts = step.command.iter().map(PathBuf::from).filter(|path| path.is_absolute() && path.is_file());
    let words = step.command.iter().flat_map(|argument| argument.split([' ', '\n', ';', '"', '\'']));
    scripts.chain(words.filter(|word| word.starts_with('/') || !word.contains('/')).flat_map(which::which))
}
