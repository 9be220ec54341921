//! Which repository bib serves and where its workspace is, as far as that can be told offline.

use std::path::{Path, PathBuf};

use crate::config::{Settings, Site, Target, Workspace};
use crate::error::Result;
use crate::event::Events;
use crate::git::{self, Checkout};
use crate::model::Branch;
use crate::process::{Host, Sandbox};
use crate::state::{LastSeen, Store};

pub struct Place {
    pub settings: Settings,
    pub site: Site,
    /// The user's checkout, where bib was pointed at one.
    pub checkout: Option<Checkout>,
    /// The issue was named with its repository, as a contributor from outside would.
    pub is_addressed: bool,
    config_file: Option<PathBuf>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

impl Place {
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
        let hostname = match Site::ssh_host(&remote) {
            Some(alias) => git::ssh_hostname(&alias).await,
            None => None,
        };
        let site = Site::new(&remote, &settings.github, hostname.as_deref(), &variable)?;
        Ok(Self {
            settings,
            site,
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
        let remote = &self.site.remote;
        let folder = match &self.settings.branch {
            _ if self.has_own_workspace() => String::new(),
            Some(branch) => Workspace::folder_name(remote, branch),
            None => {
                let root = Workspace::root()?;
                let seen = LastSeen::read(&root, remote).map(|seen| seen.folder).or_else(|| self.any_folder(&root));
                seen.unwrap_or_else(|| Workspace::folder_name(remote, &Branch("main".into())))
            }
        };
        self.workspace_named(&folder)
    }

    /// A workspace that the Go bib made, or one for a branch other than the default.
    fn any_folder(&self, root: &Path) -> Option<String> {
        let likely = self.checkout.as_ref().and_then(|checkout| checkout.remote_head.as_ref());
        let ours = fs_err::read_dir(root).ok()?.flatten().filter_map(|entry| {
            let identity = Store::new(&Workspace::within(&entry.path())).identity().ok()??;
            (identity.remote == self.site.remote).then_some((Some(&identity.branch) != likely, entry.file_name()))
        });
        ours.min()?.1.into_string().ok()
    }
}
