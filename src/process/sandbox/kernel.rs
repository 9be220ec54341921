//! The Linux calls that confine a process: Landlock, seccomp for what Landlock misses, and no capabilities.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::restrictions::{Right, SCOPES_ABI};

/// From here on Landlock confines truncation.
const TRUNCATE_ABI: u8 = 3;

/// The kernel's version of Landlock; 0 for none.
pub fn landlock_abi() -> u8 {
    const ASK_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads no memory and makes nothing.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0_usize, ASK_VERSION) };
    version.try_into().unwrap_or(0)
}

pub struct Confinement {
    ruleset: Option<RulesetCreated>,
    filters: Vec<BpfProgram>,
    /// bubblewrap needs root's capabilities for its mounts, and drops them itself.
    drop_capabilities: bool,
}

impl Confinement {
    pub fn new(abi: u8, close_sockets: bool, files: &[(Right, PathBuf)]) -> io::Result<Self> {
        let confines_files = !files.is_empty();
        let ruleset = (confines_files || abi >= SCOPES_ABI).then(|| ruleset(abi, files)).transpose();
        let filters = filters(close_sockets, confines_files && abi < TRUNCATE_ABI);
        Ok(Self {
            ruleset: ruleset.map_err(|error| io::Error::other(format!("Landlock: {error}")))?,
            filters: filters.map_err(|error| io::Error::other(format!("seccomp: {error}")))?,
            drop_capabilities: confines_files,
        })
    }

    pub fn enter(&mut self) -> io::Result<()> {
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        // This also keeps root from getting its capabilities back at the next exec.
        rustix::thread::set_no_new_privs(true)?;
        if self.drop_capabilities {
            let none = CapabilitySet::empty();
            rustix::thread::set_capabilities(
                None,
                CapabilitySets { effective: none, permitted: none, inheritable: none },
            )?;
        }
        self.ruleset.take().map(RulesetCreated::restrict_self).transpose().map_err(io::Error::other)?;
        self.filters.iter().try_for_each(|filter| seccompiler::apply_filter(filter).map_err(io::Error::other))
    }
}

fn ruleset(version: u8, files: &[(Right, PathBuf)]) -> Result<RulesetCreated, landlock::RulesetError> {
    let abi = ABI::from(i32::from(version));
    let mut ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    if !files.is_empty() {
        ruleset = ruleset.handle_access(AccessFs::from_all(abi))?;
    }
    if version >= SCOPES_ABI {
        ruleset = ruleset.scope(Scope::AbstractUnixSocket | Scope::Signal)?;
    }
    let mut ruleset = ruleset.create()?;
    for (right, path) in files {
        // What has vanished, or become a link, since the policy was made is not granted.
        let Ok(file) = rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()) else {
            continue;
        };
        let possible = match rustix::fs::fstat(&file).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
            Ok(FileType::Directory) => AccessFs::from_all(abi),
            Ok(FileType::Symlink) | Err(_) => continue,
            Ok(_) => AccessFs::from_file(abi),
        };
        let wanted = match right {
            Right::List => AccessFs::ReadDir.into(),
            Right::Read => AccessFs::from_read(abi),
            Right::Write => AccessFs::from_all(abi),
            Right::Share => {
                AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::MakeReg | AccessFs::RemoveFile
            }
        };
        ruleset = ruleset.add_rule(PathBeneath::new(file, wanted & possible))?;
    }
    Ok(ruleset)
}

type Calls = BTreeMap<i64, Vec<SeccompRule>>;

fn filters(close_sockets: bool, close_truncation: bool) -> Result<Vec<BpfProgram>, seccompiler::BackendError> {
    let when = |argument, mask: libc::c_int, value: libc::c_int| {
        let masked = SeccompCmpOp::MaskedEq(mask.cast_unsigned().into());
        SeccompRule::new(vec![SeccompCondition::new(
            argument,
            SeccompCmpArgLen::Dword,
            masked,
            value.cast_unsigned().into(),
        )?])
    };
    let always = |call| (call, Vec::new());
    // Calls that are absent, so that programs fall back to others. The first are the kernel's own keyring.
    let mut absent = Calls::from([libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key].map(always));
    let mut refused = Calls::new();
    if close_sockets {
        const KIND: libc::c_int = 0xf;
        refused.insert(libc::SYS_socket, vec![when(0, !0, libc::AF_UNIX)?]);
        // A pair of stream sockets talks only to itself, but a datagram can be addressed to anyone.
        refused.insert(libc::SYS_socketpair, vec![when(1, KIND, libc::SOCK_DGRAM)?, when(1, KIND, libc::SOCK_RAW)?]);
        // io_uring opens sockets with no system call to filter.
        absent.extend([always(libc::SYS_io_uring_setup)]);
    }
    if close_truncation {
        let truncating = |flags| {
            let modes = [libc::O_RDONLY, libc::O_ACCMODE].into_iter();
            modes
                .map(|mode| when(flags, libc::O_ACCMODE | libc::O_TRUNC, mode | libc::O_TRUNC))
                .collect::<Result<_, _>>()
        };
        refused.extend([always(libc::SYS_truncate), (libc::SYS_openat, truncating(2)?)]);
        #[cfg(target_arch = "x86_64")]
        refused.insert(libc::SYS_open, truncating(1)?);
        absent.extend([always(libc::SYS_openat2)]);
    }
    let compile = |(mut calls, error): (Calls, libc::c_int)| {
        if cfg!(target_arch = "x86_64") {
            const X32: i64 = 0x4000_0000;
            calls.extend(calls.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
        }
        let refusal = SeccompAction::Errno(error.cast_unsigned());
        SeccompFilter::new(calls, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
    };
    let lists = [(absent, libc::ENOSYS), (refused, libc::EACCES)];
    lists.into_iter().filter(|(calls, _)| !calls.is_empty()).map(compile).collect()
}
