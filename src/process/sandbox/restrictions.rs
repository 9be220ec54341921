//! What the supervisor asks of the Linux kernel just before the program starts, and how a policy becomes that.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::policy::{Level, Policy, entries};

/// Under the first version of Landlock no file can move between folders, which breaks compilers.
pub const OLDEST_USABLE_ABI: u8 = 2;
/// From here on Landlock confines signals and abstract sockets.
pub const SCOPES_ABI: u8 = 6;
/// From here on it confines socket files.
pub const SOCKET_FILES_ABI: u8 = 9;

/// `/dev/pts` is left out: it holds the operator's terminals.
const DEVICES: &[&str] =
    &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"];

/// Landlock's rights to a path and everything within it. The value is its letter on the supervisor's command line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Right {
    List = b'l',
    Read = b'r',
    Write = b'w',
    /// To make files and use those whose names one knows, as shared memory needs.
    Share = b's',
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Restrictions {
    #[default]
    None,
    Linux {
        /// The version of Landlock to use; 0 for none.
        abi: u8,
        /// Whether to refuse all Unix sockets, for want of a way to tell one from another.
        close_sockets: bool,
        /// Empty where bubblewrap looks after files.
        files: Vec<(Right, PathBuf)>,
    },
}

impl Restrictions {
    pub fn landlock(policy: &Policy, abi: u8) -> Self {
        let mut files: Vec<_> = DEVICES.iter().map(|device| (Right::Write, device.into())).collect();
        files.push((Right::Read, "/proc".into()));
        if policy.closed_within("/dev/shm".as_ref()).is_none() {
            files.push((Right::Share, "/dev/shm".into()));
        }
        for (path, level) in policy.rules().filter(|(_, level)| level.is_open()) {
            grant_around(policy, path, if level == Level::Write { Right::Write } else { Right::Read }, &mut files);
        }
        Self::Linux { abi, close_sockets: abi < SOCKET_FILES_ABI, files }
    }

    /// bubblewrap shares the network, and abstract sockets are part of that. Where Landlock cannot close just
    /// those, all Unix sockets are closed if a desktop or its message bus listens on one.
    pub fn beside_bubblewrap(abi: u8) -> Self {
        let sockets = || String::from_utf8_lossy(&fs_err::read("/proc/net/unix").unwrap_or_default()).into_owned();
        Self::Linux { abi, close_sockets: abi < SCOPES_ABI && has_desktop(&sockets()), files: Vec::new() }
    }

    pub fn into_arguments(self) -> Vec<OsString> {
        let Self::Linux { abi, close_sockets, files } = self else { return Vec::new() };
        let files = files.into_iter().map(|(right, path)| {
            let mut argument = OsString::from(char::from(right as u8).to_string());
            argument.push(path);
            argument
        });
        [abi.to_string().into(), close_sockets.to_string().into()].into_iter().chain(files).collect()
    }

    pub fn parse(mut arguments: impl Iterator<Item = OsString>) -> Option<Self> {
        let Some(abi) = arguments.next() else { return Some(Self::None) };
        let (abi, close_sockets) = (abi.to_str()?.parse().ok()?, arguments.next()?.to_str()?.parse().ok()?);
        let files = arguments.map(|argument| {
            let (letter, path) = argument.as_bytes().split_first()?;
            let right =
                [Right::List, Right::Read, Right::Write, Right::Share].into_iter().find(|r| *r as u8 == *letter)?;
            Some((right, OsStr::from_bytes(path).into()))
        });
        Some(Self::Linux { abi, close_sockets, files: files.collect::<Option<_>>()? })
    }

    /// Does all that can fail with a message. The step that it returns confines the process that calls it.
    pub fn prepare(self) -> std::io::Result<Box<dyn FnMut() -> std::io::Result<()> + Send + Sync>> {
        match self {
            Self::None => Ok(Box::new(|| Ok(()))),
            #[cfg(target_os = "linux")]
            Self::Linux { abi, close_sockets, files } => {
                let mut confinement = super::kernel::Confinement::new(abi, close_sockets, &files)?;
                Ok(Box::new(move || confinement.enter()))
            }
            #[cfg(not(target_os = "linux"))]
            Self::Linux { .. } => Err(std::io::Error::other("this sandbox needs Linux")),
        }
    }
}

/// Landlock cannot take a right back further down. So a folder with something closed in it is granted entry
/// by entry.
fn grant_around(policy: &Policy, path: &Path, right: Right, files: &mut Vec<(Right, PathBuf)>) {
    let Some(closed) = policy.closed_within(path) else { return files.push((right, path.to_owned())) };
    if closed == Level::Secret {
        files.push((Right::List, path.to_owned()));
    }
    for entry in entries(path).filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())) {
        if policy.level(&entry.path()).is_open() {
            grant_around(policy, &entry.path(), right, files);
        }
    }
}

/// Whether the kernel's table of Unix sockets lists an abstract one of a display or a message bus.
fn has_desktop(sockets: &str) -> bool {
    let mut names = sockets.lines().filter_map(|line| Some(line.split_once(" @")?.1));
    names.any(|name| name.contains("dbus") || name.contains(".X11-unix"))
}
