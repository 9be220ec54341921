//! The snapshot: the package cache, installed packages and build caches that a base commit's own runs left.
//!
//! It is all that issues share. No sandbox can reach it, and every agent and check works on a private copy.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedRwLockReadGuard, RwLock};

use super::copy::{self, Moment};
use super::outputs::Output;
use super::slots::Slot;
use crate::config::Workspace;
use crate::error::{Context, Result};
use crate::git::{blocking, remove_tree};
use crate::model::CommitId;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub commit: CommitId,
    /// A hash of the set-up commands and their surroundings.
    pub setup: String,
    pub installed_at: Timestamp,
    /// The number of the checkout in which it was made.
    pub slot: usize,
    pub outputs: Vec<Output>,
    /// Set-up installs git hooks, which are outside the checkout.
    pub has_hooks: bool,
}

pub struct SnapshotStore {
    folder: PathBuf,
    lock: Arc<RwLock<()>>,
}

/// The snapshot, which stays as it is while this or a clone of it exists.
#[derive(Clone)]
pub struct Snapshot {
    /// `None` before the first baseline.
    pub manifest: Option<Manifest>,
    folder: PathBuf,
    _lock: Arc<OwnedRwLockReadGuard<()>>,
}

impl SnapshotStore {
    pub fn new(workspace: &Workspace) -> Self {
        Self { folder: workspace.scratch().join("snapshot"), lock: Arc::default() }
    }

    pub async fn open(&self) -> Snapshot {
        let lock = Arc::new(self.lock.clone().read_owned().await);
        let bytes = fs_err::read(self.folder.join("manifest.json")).unwrap_or_default();
        Snapshot { manifest: serde_json::from_slice(&bytes).ok(), folder: self.folder.clone(), _lock: lock }
    }

    /// Replaces the snapshot with what is in `slot` and its `checkout`, where only the base's code has run.
    pub async fn save(&self, manifest: Manifest, slot: &Slot, checkout: &Path) -> Result<()> {
        let lock = self.lock.clone().write_owned().await;
        let (folder, slot, checkout) = (self.folder.clone(), slot.clone(), checkout.to_owned());
        let saved = blocking(move || {
            let _lock = lock;
            // Without its manifest, a snapshot that a crash left half written is none.
            remove_tree(&folder.join("manifest.json"))?;
            fs_err::create_dir_all(folder.join("outputs"))?;
            let mut pairs = vec![(slot.package_cache.clone(), folder.join("packages"))];
            pairs.extend(manifest.outputs.iter().map(|it| (checkout.join(&it.path), stored(&folder, it))));
            for entry in fs_err::read_dir(folder.join("outputs"))? {
                let path = entry?.path();
                if !pairs.iter().any(|(_, kept)| *kept == path) {
                    remove_tree(&path)?;
                }
            }
            mirror(&pairs, &slot)?;
            Ok(fs_err::write(folder.join("manifest.json"), serde_json::to_vec(&manifest).expect("plain data"))?)
        });
        saved.await.context(|| "could not keep what set-up installed")
    }
}

impl Snapshot {
    /// Makes the slot's package cache, and these `outputs` in its `checkout`, as they are in the snapshot.
    pub async fn restore(&self, slot: &Slot, checkout: &Path, outputs: &[Output]) -> Result<()> {
        let mut pairs = self.pairs(checkout, outputs);
        let packages = if self.manifest.is_some() { "packages" } else { "nothing" };
        pairs.push((self.folder.join(packages), slot.package_cache.clone()));
        let (snapshot, slot) = (self.clone(), slot.clone());
        blocking(move || {
            let _lock = snapshot;
            fs_err::create_dir_all(&slot.package_cache)?;
            mirror(&pairs, &slot)
        })
        .await
    }

    /// Copies `outputs` into an agent's worktree. What is there already stays.
    pub async fn copy_into(&self, worktree: &Path, outputs: &[Output]) -> Result<()> {
        let (mut pairs, snapshot) = (self.pairs(worktree, outputs), self.clone());
        blocking(move || {
            let _lock = snapshot;
            // An agent may have put a link in place of a folder on the way.
            let is_real = |folder: &Path| folder.canonicalize().is_ok_and(|real| real == folder);
            pairs.retain(|(_, to)| to.symlink_metadata().is_err() && to.parent().is_some_and(is_real));
            copy::mirror(&pairs, Moment::default())
        })
        .await
    }

    fn pairs(&self, checkout: &Path, outputs: &[Output]) -> Vec<(PathBuf, PathBuf)> {
        let checkout = checkout.canonicalize().unwrap_or_else(|_| checkout.into());
        let pairs = outputs.iter().map(|output| (stored(&self.folder, output), checkout.join(&output.path)));
        // The change may have deleted the folder that an output was in.
        pairs.filter(|(_, to)| to.parent().is_some_and(Path::is_dir)).collect()
    }
}

fn stored(snapshot: &Path, output: &Output) -> PathBuf {
    snapshot.join("outputs").join(&crate::model::sha256_hex(&output.path)[..16])
}

fn mirror(pairs: &[(PathBuf, PathBuf)], slot: &Slot) -> Result<()> {
    copy::mirror(pairs, Moment::of(&slot.stamp()))?;
    remove_tree(&slot.stamp())?;
    Ok(fs_err::write(slot.stamp(), "")?)
}
