//! Turns paths as people write them into absolute ones.

use std::path::{Component, Path, PathBuf};

use directories::BaseDirs;

use crate::error::{Error, Result};

pub fn home() -> Result<PathBuf> {
    BaseDirs::new()
        .map(|folders| folders.home_dir().to_owned())
        .ok_or_else(|| Error::setup("this user has no home folder").hint("set `HOME`"))
}

/// `path` as seen from the absolute folder `base`, with `~` for the home folder.
///
/// `..` is taken by its spelling, as the Go bib takes it, so that both name the same workspace.
pub fn absolute(path: &Path, base: &Path) -> Result<PathBuf> {
    let joined = match path.strip_prefix("~") {
        Ok(rest) => home()?.join(rest),
        Err(_) => base.join(path),
    };
    let mut clean = PathBuf::new();
    for part in joined.components() {
        match part {
            Component::ParentDir => drop(clean.pop()),
            other => clean.push(other),
        }
    }
    Ok(clean)
}

/// Where `path` really is, or will be once it is made.
pub fn real(path: &Path) -> PathBuf {
    path.ancestors()
        .find_map(|known| Some(fs_err::canonicalize(known).ok()?.join(path.strip_prefix(known).ok()?)))
        .unwrap_or_else(|| path.to_owned())
}
