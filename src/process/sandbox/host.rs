//! The facts about the operator's machine that a sandbox is built from.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use super::environment::Variables;

#[derive(Clone)]
pub struct Host {
    /// bib's own environment.
    pub variables: Variables,
    /// What must stay out of reach even if it lies in the system's folders: the operator's checkout, bib's
    /// configuration, an app's key. The home folder and the workspace need not be listed.
    pub private: Vec<PathBuf>,
    /// The kernel's version of Landlock; 0 for none.
    pub landlock_abi: u8,
}

impl Host {
    /// This machine, with the checkout that bib was started in kept private.
    pub fn detect() -> Self {
        let dir = std::env::current_dir().unwrap_or_default();
        Self {
            variables: std::env::vars_os().collect(),
            private: dir.ancestors().filter(|folder| folder.join(".git").exists()).take(1).map(Into::into).collect(),
            #[cfg(target_os = "linux")]
            landlock_abi: super::kernel::landlock_abi(),
            #[cfg(not(target_os = "linux"))]
            landlock_abi: 0,
        }
    }

    /// The absolute path in a variable.
    pub(super) fn variable(&self, name: &str) -> Option<PathBuf> {
        self.variables.get(OsStr::new(name)).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    pub(super) fn home(&self) -> PathBuf {
        self.variable("HOME").or_else(std::env::home_dir).unwrap_or_else(|| "/nonexistent".into())
    }

    /// `PATH` without its relative entries, through which a file in a worktree could stand in for any program.
    pub(super) fn search_path(&self) -> OsString {
        let path =
            self.variables.get(OsStr::new("PATH")).map_or("/usr/local/bin:/usr/bin:/bin".as_ref(), OsString::as_os_str);
        std::env::join_paths(std::env::split_paths(path).filter(|entry| entry.is_absolute())).unwrap_or_default()
    }

    /// Where private folders are made. A socket's whole path must fit in about 100 bytes.
    pub(super) fn temporary(&self) -> PathBuf {
        const MAX_LENGTH: usize = 24;
        let chosen = self.variable("TMPDIR").filter(|folder| folder.is_dir());
        let shared_works = || rustix::fs::access("/tmp", rustix::fs::Access::WRITE_OK).is_ok();
        chosen
            .filter(|folder| folder.as_os_str().len() <= MAX_LENGTH || !shared_works())
            .unwrap_or_else(|| "/tmp".into())
    }
}
