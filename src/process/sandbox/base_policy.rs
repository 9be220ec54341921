//! The standing policy: what every confined program gets, worked out once from the operator's machine.

use std::env::{join_paths, split_paths};
use std::path::{Path, PathBuf};

use super::environment::{self, Variables, holds_secret};
use super::policy::{Level, Policy, entries, real_path};
use super::toolchains::{Toolchains, UV_PYTHONS};
use super::{Host, packages, system};
use crate::config::Workspace;

/// Folders in the home that many programs share, so that none of them is a toolchain.
const SHARED_IN_HOME: &[&str] = &[".local/share", ".local/state", ".config", ".cache", ".ssh", ".gnupg", "Library"];

#[derive(Debug, Default)]
pub struct BasePolicy {
    pub policy: Policy,
    pub variables: Variables,
    /// Folders that no toolchain may take in.
    pub guarded: Vec<PathBuf>,
    /// Files in the operator's home that appear at the same place in a confined program's.
    pub home_settings: Vec<PathBuf>,
    /// The operator's settings for Cargo, which are open unless they hold a secret.
    pub cargo_settings: Option<PathBuf>,
}

impl BasePolicy {
    /// With the sandbox off, only the environment is looked after.
    pub fn unconfined(host: &Host) -> Self {
        let mut variables = environment::scrub(&host.variables);
        variables.insert("PATH".into(), host.search_path());
        Self { variables, ..Self::default() }
    }

    pub fn confined(host: &Host, workspace: &Workspace) -> Self {
        let home = host.home();
        let writable = [workspace.issues(), workspace.scratch(), workspace.agent_homes()];
        let own = [home.clone(), workspace.directory.clone(), workspace.state.clone()];
        let private: Vec<_> = own.into_iter().chain(writable.clone()).chain(host.private.clone()).collect();
        let mut policy = system::policy(&private);
        writable.iter().for_each(|folder| policy.distrust(folder));

        let shared = ["/tmp", "/var/tmp", "/run", "/dev/shm"].map(PathBuf::from).into_iter();
        let shared = shared.chain(host.variable("TMPDIR")).chain(host.variable("XDG_RUNTIME_DIR"));
        let shared = shared.chain(SHARED_IN_HOME.iter().map(|folder| home.join(folder)));
        let guarded: Vec<_> = private.into_iter().chain(shared).map(|folder| real_path(&folder)).collect();

        let mut variables = environment::scrub(&host.variables);
        let mut toolchains = Toolchains::new(&mut policy, &home, &guarded);
        variables.extend(toolchains.open_known(&host.variables));
        // The checkout's own tools belong to the operator's copy of the project, not to the agent's.
        let projects: Vec<_> = host
            .private
            .iter()
            .map(|path| real_path(path))
            .filter(|path| !real_path(&home).starts_with(path))
            .collect();
        let in_project = |entry: &Path| projects.iter().any(|project| real_path(entry).starts_with(project));
        // A shell stops at the first program of a name, even one that it may not run. So closed entries go.
        let mut path: Vec<_> = split_paths(&host.search_path()).collect();
        path.retain(|entry| !in_project(entry) && toolchains.open_path_entry(entry));
        // uv installs further Pythons in the cache, and finds the operator's here.
        path.extend(entries(&home.join(UV_PYTHONS)).map(|python| python.path().join("bin")).filter(|bin| bin.is_dir()));
        variables.extend(join_paths(path).ok().map(|path| ("PATH".into(), path)));
        if home.join(".local/lib").is_dir() {
            variables.entry("PYTHONUSERBASE".into()).or_insert(home.join(".local").into());
        }

        let cargo_settings = packages::cargo_settings(host);
        let cargo_text = cargo_settings.as_deref().and_then(packages::read).unwrap_or_default();
        packages::build_in_place(&mut variables, &cargo_text);

        let named = variables.iter().filter(|(name, _)| environment::names_certificates(&name.to_string_lossy()));
        let registries = packages::registry_settings(host).map(|(_, _, text)| text).chain([cargo_text]);
        let in_settings = registries.flat_map(|text| packages::certificates(&text));
        for path in named.flat_map(|(_, value)| split_paths(value)).chain(in_settings) {
            if !guarded.iter().any(|folder| folder.starts_with(real_path(&path))) {
                policy.grant(&path, Level::Read);
            }
        }

        let is_harmless = |file: &PathBuf| packages::read(file).is_some_and(|text| !holds_secret(&text));
        let home_settings: Vec<_> =
            packages::HOME_SETTINGS.iter().map(|name| home.join(name)).filter(is_harmless).collect();
        for file in home_settings.iter().chain(cargo_settings.iter().filter(|file| is_harmless(file))) {
            policy.grant(file, Level::Read);
        }
        Self { policy, variables, guarded, home_settings, cargo_settings }
    }
}
