//! Which default workspace a remote used last, so that reading commands find it offline.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::file;
use crate::error::Result;
use crate::model::{Branch, sha256_hex};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct LastSeen {
    /// The remote's default branch.
    pub branch: Branch,
    /// The workspace's name. It keeps its first name when the branch is renamed.
    pub folder: String,
}

impl LastSeen {
    fn path(root: &Path, remote: &str) -> PathBuf {
        root.join(".last-seen").join(format!("{}.json", &sha256_hex(remote)[..24]))
    }

    pub fn read(root: &Path, remote: &str) -> Option<Self> {
        file::read_json(&Self::path(root, remote)).ok().flatten()
    }

    pub fn save(&self, root: &Path, remote: &str) -> Result<()> {
        if Self::read(root, remote).as_ref() == Some(self) {
            return Ok(());
        }
        file::write_json(&Self::path(root, remote), self)
    }
}
