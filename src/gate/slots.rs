//! Numbered places on disk, each used by one job at a time. They are reused, so that restoring one copies little.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::config::Workspace;

/// It grows to as many as are ever needed at once.
pub struct Slots {
    purpose: &'static str,
    workspace: Workspace,
    locks: Mutex<Vec<Arc<tokio::sync::Mutex<()>>>>,
}

/// It is free again once all its clones are dropped.
#[derive(Clone)]
pub struct Slot {
    pub number: usize,
    pub name: String,
    pub package_cache: PathBuf,
    _lock: Arc<OwnedMutexGuard<()>>,
}

impl Slots {
    pub fn new(purpose: &'static str, workspace: &Workspace) -> Self {
        Self { purpose, workspace: workspace.clone(), locks: Mutex::default() }
    }

    /// The `preferred` slot if it is free, or else the first that is.
    pub fn take(&self, preferred: usize) -> Slot {
        let try_take = |number| Some(self.slot(number, self.lock(number).try_lock_owned().ok()?));
        [preferred].into_iter().chain(0..).find_map(try_take).expect("a new slot is free")
    }

    pub async fn wait_for(&self, number: usize) -> Slot {
        self.slot(number, self.lock(number).lock_owned().await)
    }

    fn lock(&self, number: usize) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.locks.lock();
        if locks.len() <= number {
            locks.resize_with(number + 1, Arc::default);
        }
        locks[number].clone()
    }

    fn slot(&self, number: usize, lock: OwnedMutexGuard<()>) -> Slot {
        let name = format!("{}-{number}", self.purpose);
        Slot { number, package_cache: self.workspace.package_cache(&name), name, _lock: Arc::new(lock) }
    }
}

impl Slot {
    /// A file that was written when the slot and the snapshot were last made equal.
    pub fn stamp(&self) -> PathBuf {
        self.package_cache.with_extension("stamp")
    }
}
