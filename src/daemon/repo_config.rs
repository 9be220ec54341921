//! Which repository bib serves and where its workspace is, as far as that can be told offline.

use std::path::{Path, PathBuf};

use crate::config::{RepoAddress, Settings, Target, Workspace};
use crate::error::Result;
use crate::event::Events;
use crate::git::{self, Checkout};
use crate::model::Branch;
use crate::process::{Host, Sandbox};
use crate::state::{FORMAT, Identity, LastSeen, Store};

pub struct RepoConfig {
    pub settings: Settings,
    pub address: RepoAddress,
    /// The user's checkout, where bib was pointed at one.
    pub checkout: Option<Checkout>,
    /// The issue was named with its repository, as a contributor from outside would.
    pub is_addressed: bool,
    config_file: Option<PathBuf>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

impl RepoConfig {
    /// `repository` is the command line's: a path, a URL, `OWNER/REPO` or an issue's address.
    pub async fn find(mut settings: Settings, config_file: Option<&Path>, repository: Option<&str>) -> Result<Self> {
        let target = match (repository, &settings.remote) {
            (Some(argument), _) => Target::parse(argument, &variable)?,
            (None, Some(remote)) => Target::Remote(remote.clone()),
            (None, None) => Target::Path(".".into()),
        };
        let is_addressed = matches!(target, Target::Issue { .. });
        let (remote, checkout) = match target {
            Target::Path(path) => {
                Checkout::discover(&path).map(|checkout| (checkout.remote.clone(), Some(checkout)))?
            }
            Target::Remote(remote) => (remote, None),
            Target::Issue { remote, issue } => {
                settings.issue = Some(issue);
                (remote, None)
            }
        };
        let hostname = match RepoAddress::ssh_host(&remote) {
            Some(alias) => git::ssh_hostname(&alias).await,
            None => None,
        };
        let address = RepoAddress::new(&remote, &settings.github, hostname.as_deref(), &variable)?;
        Ok(Self {
            settings,
            address,
            checkout,
            is_addressed,
            config_file: config_file.map(std::path::absolute).transpose()?,
        })
    }

    /// The operator's checkout, the configuration and an app's key stay out of its reach wherever they lie.
    pub async fn sandbox(&self, workspace: &Workspace, events: &Events) -> Result<Sandbox> {
        let Settings { sandbox, allow, github, .. } = &self.settings;
        let mut host = Host::detect();
        let checkout = self.checkout.iter().flat_map(|checkout| checkout.root.iter().chain([&checkout.git_dir]));
        let key = github.app.iter().map(|app| &app.private_key_file);
        host.private.extend(checkout.chain(key).chain(&self.config_file).cloned());
        Sandbox::choose_on(host, *sandbox, allow, workspace, &std::env::current_exe()?, events).await
    }

    /// Whether the settings name both folders, so that no default workspace is needed.
    pub fn has_own_workspace(&self) -> bool {
        self.settings.directory.is_some() && self.settings.state_directory.is_some()
    }

    /// The default workspace of this name, less what the settings place elsewhere.
    pub fn workspace_named(&self, folder: &str) -> Result<Workspace> {
        let workspace = match (self.settings.directory.clone(), self.settings.state_directory.clone()) {
            (Some(directory), Some(state)) => Workspace { directory, state },
            (directory, state) => {
                let default = Workspace::within(&Workspace::root()?.join(folder));
                Workspace { directory: directory.unwrap_or(default.directory), state: state.unwrap_or(default.state) }
            }
        };
        workspace.validate().map(|()| workspace)
    }

    /// The workspace that bib used last for this repository. It need not exist.
    pub fn last_workspace(&self) -> Result<Workspace> {
        let remote = &self.address.remote;
        let folder = match &self.settings.branch {
            Some(branch) => self.folder_for(branch)?,
            None if self.has_own_workspace() => String::new(),
            None => {
                let root = Workspace::root()?;
                let likely = self.checkout.as_ref().and_then(|checkout| checkout.remote_head.as_ref());
                // One that the Go bib made, or one for a branch other than the default.
                let any = || {
                    let folders = self.folders(&root);
                    folders.min_by_key(|(name, it)| (Some(&it.branch) != likely, it.remote != *remote, name.clone()))
                };
                let seen = LastSeen::read(&root, remote).map(|seen| seen.folder).or_else(|| Some(any()?.0));
                seen.unwrap_or_else(|| Workspace::folder_name(remote, &Branch("main".into())))
            }
        };
        self.workspace_named(&folder)
    }

    /// The name of the default workspace for `branch`. A job must be found again however the repository is
    /// spelled, so a workspace made under another spelling comes before a new one.
    pub(super) fn folder_for(&self, branch: &Branch) -> Result<String> {
        let own = Workspace::folder_name(&self.address.remote, branch);
        if self.settings.directory.is_some() || self.settings.state_directory.is_some() {
            return Ok(own);
        }
        let root = Workspace::root()?;
        if Store::new(&Workspace::within(&root.join(&own))).identity() != Ok(None) {
            return Ok(own);
        }
        Ok(self.folders(&root).filter(|(_, it)| it.branch == *branch).map(|(name, _)| name).min().unwrap_or(own))
    }

    /// This repository's default workspaces.
    fn folders(&self, root: &Path) -> impl Iterator<Item = (String, Identity)> {
        fs_err::read_dir(root).into_iter().flatten().flatten().filter_map(|entry| {
            let workspace = Workspace::within(&entry.path());
            let found = Store::new(&workspace).identity().ok()??;
            // The Go bib's state can be told to be this repository's only by its remote.
            let is_respelled = (found.format, &found.host, &found.repo)
                == (FORMAT, &self.address.host, &self.address.repo)
                && found.directory == workspace.directory;
            (found.remote == self.address.remote || is_respelled)
                .then_some((entry.file_name().into_string().ok()?, found))
        })
    }
}
