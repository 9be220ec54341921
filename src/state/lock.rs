//! One process to a workspace. The lock files are the Go bib's, so the two exclude each other.

use std::fs::File;

use fs2::FileExt;

use super::file;
use crate::config::Workspace;
use crate::error::Result;

/// Held until dropped, or until the process dies.
pub struct Lock {
    _files: Vec<File>,
}

impl Lock {
    /// `None` when another process holds the workspace.
    pub fn try_take(workspace: &Workspace) -> Result<Option<Self>> {
        let mut files = Vec::new();
        for path in workspace.locks() {
            path.parent().map(file::create_private_folder).transpose()?;
            let file = fs_err::OpenOptions::new().create(true).append(true).open(&path)?.into_file();
            match file.try_lock_exclusive() {
                Err(error) if error.kind() == fs2::lock_contended_error().kind() => return Ok(None),
                taken => taken?,
            }
            files.push(file);
        }
        Ok(Some(Self { _files: files }))
    }
}
