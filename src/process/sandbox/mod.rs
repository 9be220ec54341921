//! Confines agents and checks. `docs/sandbox.md` says what they can reach.
//!
//! One [`Policy`] says which files are open. bubblewrap, Landlock and Seatbelt each render it, and `choose`
//! settles which of them this machine can use.

mod base_policy;
mod bubblewrap;
mod choose;
mod environment;
mod host;
#[cfg(target_os = "linux")]
mod kernel;
mod packages;
mod policy;
mod restrictions;
mod seatbelt;
mod system;
mod toolchains;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use sha2::{Digest, Sha256};

use self::base_policy::BasePolicy;
use self::environment::Variables;
pub use self::host::Host;
use self::policy::{Level, Policy, entries, real_path};
pub(super) use self::restrictions::Restrictions;
use self::toolchains::Toolchains;
use super::child::Supervision;
use super::supervisor::Orders;
use super::{Command, tree};
use crate::config::{Allow, SandboxChoice, Workspace};
use crate::error::{Context, Result};

/// What one confined program gets beyond the standing policy. Paths that do not exist are passed over.
#[derive(Clone, Default)]
pub struct Access {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Wins over the policy's variables, `HOME` included.
    pub environment: BTreeMap<OsString, OsString>,
    /// Variables that hold lists, each with an entry to put in front and the list's separator.
    pub prefixes: Vec<(&'static str, OsString, &'static str)>,
    /// Where package managers keep their downloads. Without one, they get a folder that goes with the command.
    pub package_cache: Option<PathBuf>,
}

impl Access {
    /// Both; where they set the same variable, `other` wins.
    #[must_use]
    pub fn and(mut self, other: Access) -> Self {
        self.read.extend(other.read);
        self.write.extend(other.write);
        self.environment.extend(other.environment);
        self.prefixes.extend(other.prefixes);
        self.package_cache = other.package_cache.or(self.package_cache);
        self
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Agent,
    Check,
    /// Set-up on the starting commit, which gets `allow.setup` too.
    TrustedSetup,
}

#[derive(Debug, Clone)]
enum Backend {
    Bubblewrap(PathBuf),
    Landlock,
    Seatbelt,
    Off,
}

#[derive(Clone)]
pub struct Sandbox {
    backend: Backend,
    shared: Arc<Shared>,
}

struct Shared {
    host: Host,
    base_policy: BasePolicy,
    allow: Allow,
    workspace: Workspace,
    supervisor: PathBuf,
    /// Written at the first command, since choosing a sandbox must not touch the workspace.
    settings: OnceLock<Result<Vec<packages::Settings>>>,
}

/// One program's view of the machine.
struct Cell {
    policy: Policy,
    variables: Variables,
    supervision: Supervision,
    private: PathBuf,
    /// A folder, and the second path at which the program sees it.
    alias: Option<(PathBuf, PathBuf)>,
}

impl Sandbox {
    /// Never `Auto`.
    pub fn kind(&self) -> SandboxChoice {
        match self.backend {
            Backend::Bubblewrap(_) => SandboxChoice::Bubblewrap,
            Backend::Landlock => SandboxChoice::Landlock,
            Backend::Seatbelt => SandboxChoice::Seatbelt,
            Backend::Off => SandboxChoice::Off,
        }
    }

    /// Whether the operator has pointed pip at an index, which tools that ignore pip's settings would pass over.
    pub fn has_pip_index(&self) -> bool {
        packages::has_pip_index(&self.shared.host)
    }

    /// `command`, supervised and confined, to run in `dir`. That folder is open only if `access` says so.
    ///
    /// The program that `command` names is opened, and the unconfined supervisor gets the environment. So neither
    /// may be an agent's choice: pass those as arguments to a shell.
    pub fn command(&self, role: Role, command: &[String], dir: &Path, access: &Access) -> Result<Command> {
        let allowed = self.allowed(role);
        let mut cell = self.cell()?;
        if !matches!(self.backend, Backend::Off) {
            self.furnish(&mut cell, &allowed, access).context(|| "could not prepare the sandbox")?;
        }
        cell.variables.insert("PWD".into(), dir.into());
        cell.variables.extend(allowed.environment.into_iter().chain(access.environment.clone()));
        for (name, entry, separator) in &access.prefixes {
            let list = cell.variables.entry(name.into()).or_default();
            *list = if list.is_empty() { entry.clone() } else { [&**entry, list].join(OsStr::new(separator)) };
        }
        Ok(match self.locate(&mut cell, command, dir) {
            Ok(command) => self.confine(cell, command, dir),
            Err(obstacle) => Command::unstartable(obstacle),
        })
    }

    /// Ends what a killed run left running, and returns how many processes that was. The caller holds the
    /// workspace's lock and has started nothing yet.
    pub fn end_leftovers(workspace: &Workspace) -> usize {
        let name = name_of(workspace);
        let ended = tree::end_marked(&name);
        for entry in entries(&Host::detect().temporary()) {
            let is_ours = || entry.metadata().is_ok_and(|folder| folder.uid() == rustix::process::geteuid().as_raw());
            if entry.file_name().as_encoded_bytes().starts_with(name.as_bytes()) && is_ours() {
                let _ = fs_err::remove_dir_all(entry.path());
            }
        }
        ended
    }

    /// What the operator's `allow` gives to this role.
    fn allowed(&self, role: Role) -> Access {
        let Shared { allow, host, .. } = &*self.shared;
        let access = |read: &[PathBuf], write: &[PathBuf], names: &[String]| {
            let values = names.iter().filter_map(|name| host.variables.get_key_value(OsStr::new(name)));
            let environment = values.map(|(name, value)| (name.clone(), value.clone())).collect();
            Access { read: read.to_vec(), write: write.to_vec(), environment, ..Access::default() }
        };
        let always = access(&allow.read, &allow.write, &allow.environment);
        match role {
            Role::TrustedSetup => always.and(access(&allow.setup.read, &allow.setup.write, &allow.setup.environment)),
            Role::Agent | Role::Check => always,
        }
    }

    /// The standing policy and a new private folder, whose name is also the mark of the program's processes.
    fn cell(&self) -> Result<Cell> {
        let Shared { host, base_policy, workspace, .. } = &*self.shared;
        let folder = tempfile::Builder::new()
            .prefix(&name_of(workspace))
            .permissions(std::fs::Permissions::from_mode(0o700))
            .tempdir_in(real_path(&host.temporary()))
            .context(|| "could not make a temporary folder")?;
        let (private, mut policy, mut variables) =
            (folder.path().to_owned(), base_policy.policy.clone(), base_policy.variables.clone());
        let temporary = private.join("tmp");
        fs_err::create_dir(&temporary)?;
        policy.grant(&private, Level::Write);
        variables.extend(["TMPDIR", "TMP", "TEMP"].map(|name| (name.into(), temporary.clone().into())));
        let mark = private.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Cell { policy, variables, supervision: Supervision { mark, _private: folder }, private, alias: None })
    }

    /// Adds a home, package caches and the paths that were asked for.
    fn furnish(&self, cell: &mut Cell, allowed: &Access, access: &Access) -> Result<()> {
        let Shared { host, base_policy, workspace, settings, .. } = &*self.shared;
        let Cell { policy, variables, private, alias, .. } = cell;
        let copies = workspace.package_settings();
        let cache = &access.package_cache.clone().unwrap_or_else(|| private.join("packages"));
        let new_home = private.join("home");
        [cache, &copies, &new_home].into_iter().try_for_each(fs_err::create_dir_all)?;
        let settings = settings.get_or_init(|| Ok(packages::copy_settings(host, &copies)?));

        let writable = || allowed.write.iter().chain(&access.write).chain([cache]);
        writable().for_each(|path| policy.distrust(path));
        writable().for_each(|path| _ = policy.grant(path, Level::Write));
        for path in allowed.read.iter().chain(&access.read).chain([&copies]) {
            policy.grant(path, Level::Read);
        }

        if matches!(self.backend, Backend::Landlock) {
            for file in packages::settings_above(&workspace.directory) {
                policy.grant(&file, Level::Read);
            }
        }

        // Cargo rebuilds every dependency when its cache moves, so where it can be, each copy is at the same path.
        if matches!(self.backend, Backend::Bubblewrap(_)) && access.package_cache.is_some() {
            *alias = Some((real_path(cache), real_path(&workspace.package_cache("current"))));
        }
        let seen_at = alias.as_ref().map_or(cache, |(_, path)| path);
        packages::use_cache(variables, seen_at, &private.join("tmp"));
        for file in settings.as_ref().map_err(Clone::clone)? {
            let path = if policy.can_read(&file.original) { &file.original } else { &file.copy };
            variables.insert(file.variable.into(), path.into());
        }
        // Links are a convenience: one whose name is taken is done without.
        if let Some(file) = &base_policy.cargo_settings
            && policy.can_read(file)
            && !packages::cargo_finds(file, cache)
        {
            let _ = packages::link(cache, "cargo/config.toml".as_ref(), file);
        }
        let given_home = access.environment.get(OsStr::new("HOME")).map(Path::new);
        let home = given_home.filter(|home| home.starts_with(workspace.agent_homes())).unwrap_or(&new_home);
        for path in allowed.write.iter().chain(&allowed.read).chain(&base_policy.home_settings) {
            let _ = path.strip_prefix(host.home()).map(|name| packages::link(home, name, path));
        }
        variables.insert("HOME".into(), new_home.into());
        Ok(())
    }

    /// Finds the program and opens it. It is looked for here because bubblewrap reports a missing program as
    /// an ordinary failure.
    fn locate(&self, cell: &mut Cell, command: &[String], dir: &Path) -> Result<Vec<OsString>, String> {
        let Shared { host, base_policy, .. } = &*self.shared;
        let (name, arguments) = command.split_first().ok_or("the command is empty")?;
        if !dir.is_dir() {
            return Err(format!("there is no folder `{}`", dir.display()));
        }
        let find = |path: &OsString| which::which_in(name, Some(path), dir).ok();
        let program = cell.variables.get(OsStr::new("PATH")).and_then(find).or_else(|| find(&host.search_path()));
        let program = program.ok_or_else(|| match name.contains('/') {
            true if dir.join(name).exists() => format!("`{name}` is not executable"),
            true => format!("`{name}` was not found"),
            false => format!("`{name}` was not found on PATH"),
        })?;
        if let Some(missing) = toolchains::interpreter(&program).filter(|path| !dir.join(path).exists()) {
            return Err(format!("the interpreter of `{name}`, {missing:?}, was not found"));
        }
        let home = host.home();
        let mut toolchains = Toolchains::new(&mut cell.policy, &home, &base_policy.guarded);
        toolchains.open_program(&program);
        if let Some(script) = toolchains::script(&program, arguments) {
            toolchains.open_program(script);
        }
        Ok([program.into()].into_iter().chain(arguments.iter().map(Into::into)).collect())
    }

    fn confine(&self, cell: Cell, command: Vec<OsString>, dir: &Path) -> Command {
        let Cell { policy, mut variables, supervision, private, alias } = cell;
        let abi = self.shared.host.landlock_abi;
        // A wrapper starts unconfined, so not in a folder where an agent could have left it a library to load.
        let (start_in, restrictions, wrapper) = match &self.backend {
            Backend::Bubblewrap(program) => {
                let arguments = bubblewrap::arguments(&policy, alias.as_ref(), &real_path(dir));
                let wrapper = [vec![program.into()], arguments].concat();
                (Path::new("/"), Restrictions::beside_bubblewrap(abi), wrapper)
            }
            Backend::Landlock => (dir, Restrictions::landlock(&policy, abi), Vec::new()),
            // macOS lets nobody give its own programs a library to load.
            Backend::Seatbelt => {
                (dir, Restrictions::None, [vec![seatbelt::PROGRAM.into()], seatbelt::arguments(&policy)].concat())
            }
            Backend::Off => (dir, Restrictions::None, Vec::new()),
        };
        let orders = Orders { dir: start_in.to_owned(), private, restrictions, command: [wrapper, command].concat() };
        variables.insert(tree::MARK.into(), supervision.mark.clone().into());
        let supervisor = Command::supervisor(&self.shared.supervisor, supervision).args(orders.into_arguments());
        variables.into_iter().fold(supervisor, |command, (name, value)| command.env(name, value))
    }
}

/// What the workspace's private folders and marks start with.
fn name_of(workspace: &Workspace) -> String {
    let digest = Sha256::digest(real_path(&workspace.state).as_os_str().as_encoded_bytes());
    format!("bib-{}-", hex::encode(&digest[..5]))
}
