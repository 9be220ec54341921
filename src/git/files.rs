//! File operations on folders that an agent may have filled with links, pipes and read-only trees.

use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

use crate::config::Workspace;
use crate::error::{Context, Result};
use crate::model::Token;

/// A folder that no link can lead out of.
pub struct Fenced {
    dir: Dir,
    path: PathBuf,
}

impl Fenced {
    pub fn open(path: &Path) -> Result<Self> {
        let dir = Dir::open_ambient_dir(path, cap_std::ambient_authority())
            .context(|| format!("could not open `{}`", path.display()))?;
        Ok(Self { dir, path: path.to_owned() })
    }

    /// The file, if it is a regular one. Opening a pipe must not wait for a writer.
    pub fn file(&self, name: impl AsRef<Path>) -> Option<std::fs::File> {
        let flags = (OFlags::NONBLOCK | OFlags::NOFOLLOW).bits().cast_signed();
        let file = self.dir.open_with(name, OpenOptions::new().read(true).custom_flags(flags)).ok()?;
        file.metadata().ok()?.is_file().then(|| file.into_std())
    }

    /// The text of a small file.
    pub fn read(&self, name: &str) -> Option<String> {
        io::read_to_string(self.file(name)?.take(1 << 20)).ok()
    }

    /// Makes `name` a file with this text. Whatever stands there is replaced, never written through.
    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        if self.read(name).as_deref() == Some(text) {
            return Ok(());
        }
        let draft = format!("{name}.lock");
        let write = || {
            if let Some((folder, _)) = name.rsplit_once('/') {
                self.dir.create_dir_all(folder)?;
            }
            absent_is_fine(self.dir.remove_file(&draft))?;
            self.dir.open_with(&draft, OpenOptions::new().write(true).create_new(true))?.write_all(text.as_bytes())?;
            self.dir.rename(&draft, &self.dir, name)
        };
        write().context(|| format!("could not write `{}`", self.path.join(name).display()))
    }

    pub fn remove_folder(&self, name: &str) -> Result<()> {
        absent_is_fine(self.dir.remove_dir_all(name))
            .context(|| format!("could not remove `{}`", self.path.join(name).display()))
    }

    /// Removes what killed git commands leave in a repository and its submodules: locks, half-written packs and
    /// empty refs.
    pub fn clear_leftovers(&self) {
        fn clear(dir: &Dir, in_refs: bool, depth: usize) {
            for entry in dir.entries().into_iter().flatten().flatten() {
                let name = entry.file_name().to_string_lossy().into_owned();
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    let holds_objects = !in_refs && name.len() == 2 && hex::decode(&name).is_ok();
                    if let (false, 1.., Ok(inner)) = (holds_objects, depth, entry.open_dir()) {
                        clear(&inner, in_refs || name == "refs", depth - 1);
                    }
                } else if name.ends_with(".lock")
                    || !in_refs && (name.starts_with("tmp_") || name.starts_with(".tmp-") || name == "gc.pid")
                    || in_refs && entry.metadata().is_ok_and(|file| file.len() == 0)
                {
                    // One that stays makes git fail with its name.
                    let _ = entry.remove_file();
                }
            }
        }
        clear(&self.dir, false, 32);
    }
}

fn absent_is_fine(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Whether anything, even a broken link, has this name.
pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Whether this is a folder, and not a link to one.
pub fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// The paths in a folder; none if it is missing.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    fs_err::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// Removes a file or a tree, also one with read-only folders, as some build tools leave.
pub fn remove(path: &Path) -> Result<()> {
    fn unlock(folder: &Path) {
        let _ = fs_err::set_permissions(folder, PermissionsExt::from_mode(0o700));
        entries(folder).iter().filter(|path| is_folder(path)).for_each(|path| unlock(path));
    }
    if !is_folder(path) {
        return Ok(absent_is_fine(fs_err::remove_file(path))?);
    }
    if fs_err::remove_dir_all(path).is_err() {
        unlock(path);
        absent_is_fine(fs_err::remove_dir_all(path))?;
    }
    Ok(())
}

/// What the names of trees that are being deleted start with.
pub const DISCARDED: &str = ".discarded-";

/// Frees the name at once, and deletes the tree in the background, where that cannot harm a successor.
pub fn discard(path: &Path) -> Result<JoinHandle<Result<()>>> {
    let doomed = path.with_file_name(format!("{DISCARDED}{}", Token::random()));
    absent_is_fine(fs_err::rename(path, &doomed))?;
    Ok(DELETIONS.spawn_blocking(move || remove(&doomed)))
}

static DELETIONS: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// Waits until the space of removed worktrees is free. What a process leaves unfinished, the next one deletes.
pub async fn finish_deleting() {
    DELETIONS.close();
    DELETIONS.wait().await;
}

/// Where things that bib will not delete are put out of its way.
pub fn aside(workspace: &Workspace) -> PathBuf {
    workspace.issues().join("aside")
}

/// Moves those of `paths` that exist into one new folder, and returns it.
pub fn move_aside(workspace: &Workspace, paths: &[&Path]) -> Result<PathBuf> {
    fs_err::create_dir_all(aside(workspace))?;
    let stamp = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-").to_string();
    let folder = tempfile::Builder::new().prefix(&stamp).tempdir_in(aside(workspace))?.keep();
    for path in paths.iter().filter(|path| exists(path)) {
        fs_err::rename(path, folder.join(path.file_name().unwrap_or_default()))?;
    }
    Ok(folder)
}

/// Copies files and folders, but no links, and none that `wanted` refuses by name at the top.
pub fn copy_tree(from: &Path, to: &Path, wanted: &dyn Fn(&str) -> bool) -> Result<()> {
    fs_err::create_dir_all(to)?;
    for path in entries(from) {
        let Some(name) = path.file_name().filter(|name| wanted(&name.to_string_lossy())) else { continue };
        let found = fs_err::symlink_metadata(&path)?;
        if found.is_dir() {
            copy_tree(&path, &to.join(name), &|_| true)?;
        } else if found.is_file() {
            copy_file(fs_err::File::open(&path)?.into_file(), &to.join(name))?;
        }
    }
    Ok(())
}

/// Copies a file with its time, by which git judges which entries of an index to believe.
pub fn copy_file(mut from: std::fs::File, to: &Path) -> Result<()> {
    let draft = with_suffix(to, ".lock");
    let mut copy = fs_err::File::create(&draft)?;
    io::copy(&mut from, &mut copy)?;
    copy.file().set_modified(from.metadata()?.modified()?)?;
    Ok(fs_err::rename(draft, to)?)
}
