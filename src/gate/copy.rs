//! Makes one folder tree equal to another, copying only what differs.
//!
//! Times are copied too, since build tools go by them. A program can forge a file's size and time of change, but not
//! its inode's change time, so that decides whether a file is still as it was copied.

use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use rayon::prelude::*;

use crate::error::Result;
use crate::git::remove_tree;

/// A moment by the file system's clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(i64, i64);

impl Moment {
    /// When `file` was last written. For a missing file, that is before all others.
    pub fn of(file: &Path) -> Self {
        fs_err::symlink_metadata(file).map(|found| Self::changed(&found)).unwrap_or_default()
    }

    fn changed(file: &Metadata) -> Self {
        Self(file.ctime(), file.ctime_nsec())
    }
}

/// Makes each second path equal to the first. They were last equal at `equal_at`, and nothing is running in either.
pub fn mirror(pairs: &[(impl AsRef<Path> + Sync, impl AsRef<Path> + Sync)], equal_at: Moment) -> Result<()> {
    // A pool of its own, so that no threads are kept while bib is idle.
    let threads = rayon::ThreadPoolBuilder::new().build().map_err(io::Error::other)?;
    threads.install(|| pairs.par_iter().try_for_each(|(from, to)| mirror_one(from.as_ref(), to.as_ref(), equal_at)))
}

fn mirror_one(from: &Path, to: &Path, equal_at: Moment) -> Result<()> {
    let Ok(source) = from.symlink_metadata() else { return remove_tree(to) };
    let mut existing = to.symlink_metadata().ok();
    if let Some(found) = &existing {
        let is_reusable = match source.is_dir() {
            true => found.is_dir() && found.mode() & 0o700 == 0o700,
            false => is_unchanged(&source, found, equal_at),
        };
        if !is_reusable {
            remove_tree(to)?;
            existing = None;
        }
    }
    if source.is_dir() {
        let mut names = unless_unreadable(names_in(from))?.unwrap_or_default();
        match existing {
            Some(_) => names.extend(names_in(to)?),
            None => fs_err::create_dir(to)?,
        }
        names.sort_unstable();
        names.dedup();
        return names.par_iter().try_for_each(|name| mirror_one(&from.join(name), &to.join(name), equal_at));
    }
    if existing.is_none() && source.is_symlink() {
        fs_err::os::unix::fs::symlink(fs_err::read_link(from)?, to)?;
    } else if existing.is_none() && source.is_file() {
        // On file systems that can, this shares the blocks instead of copying them.
        if unless_unreadable(fs_err::File::open(from))?.is_some() {
            fs_err::copy(from, to)?;
            fs_err::File::open(to)?.file().set_modified(source.modified()?)?;
        }
    }
    Ok(())
}

/// Tests of permissions leave files that nobody may read, and that no later run can need.
fn unless_unreadable<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
        opened => opened.map(Some),
    }
}

fn is_unchanged(source: &Metadata, copy: &Metadata, equal_at: Moment) -> bool {
    let looks =
        |file: &Metadata| (file.len(), file.permissions().mode(), file.modified().ok().filter(|_| file.is_file()));
    looks(source) == looks(copy) && Moment::changed(source).max(Moment::changed(copy)) < equal_at
}

fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    fs_err::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_restored_whatever_was_done_to_it_and_untouched_files_stay() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        let sh = |script: &str| {
            let output = std::process::Command::new("sh").args(["-ec", script]).current_dir(&root).output().unwrap();
            assert!(output.status.success(), "{script}: {output:?}");
        };
        sh(
            "mkdir -p from/lib outside; cd from; echo one > lib/a; echo two > forged; echo three > kept; ln -s kept link",
        );
        mirror(&[(at("from"), at("to"))], Moment::default()).unwrap();
        while Moment::of(&at("stamp")) <= Moment::of(&at("to/kept")) {
            sh("touch stamp");
        }
        let kept = Moment::of(&at("to/kept"));
        sh("cd to; echo bad > forged; touch -r ../from/forged forged; rm -r lib link; ln -s ../outside lib
            mkdir -p locked/in; chmod 500 locked; mkfifo pipe");

        mirror(&[(at("from"), at("to"))], Moment::of(&at("stamp"))).unwrap();

        sh("diff -r from to; test -L to/link; test ! -L to/lib; rmdir outside; test ! to/lib/a -nt from/lib/a");
        assert_eq!(Moment::of(&at("to/kept")), kept);
    }
}
