//! Reading and replacing one file.

use std::fs::DirBuilder;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Context, Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// Survives a power cut.
    Synced,
    /// Whole or absent, which is enough for a cache.
    Unsynced,
}

pub fn create_private_folder(folder: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.context(|| format!("could not create `{}`", folder.display()))
}

/// Readers see the old content or the new, never a part: a full disk fails before the rename.
pub fn replace(path: &Path, content: &[u8], durability: Durability) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_private_folder(folder)?;
    let write = || -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(content)?;
        if durability == Durability::Synced {
            draft.as_file().sync_all()?;
        }
        draft.persist(path)?;
        if durability == Durability::Synced {
            fs_err::File::open(folder)?.sync_all()?;
        }
        Ok(())
    };
    write().context(|| format!("could not save `{}`", path.display()))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    replace(path, &serde_json::to_vec_pretty(value).map_err(io::Error::from)?, Durability::Synced)
}

pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    unless_missing(fs_err::read(path))
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    read(path)?.map(|bytes| parse(path, &bytes)).transpose()
}

/// Damage has the kind [`crate::error::ErrorKind::Issue`]: it concerns what the file holds and nothing else.
pub fn parse<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| Error::issue(format!("`{}` is damaged", path.display())).cause(error))
}

pub fn remove(path: &Path) -> Result<()> {
    unless_missing(fs_err::remove_file(path)).map(drop)
}

/// The files of `folder` that end in `.extension`, in no order.
pub fn list(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = unless_missing(fs_err::read_dir(folder))?.into_iter().flatten();
    let paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.extension().is_some_and(|found| found == extension)).collect())
}

fn unless_missing<T>(result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => Ok(Some(other?)),
    }
}
