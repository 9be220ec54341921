//! First contact with GitHub: the repository, its writers, the base branch and so the workspace. It changes
//! nothing anywhere.

use std::sync::Arc;

use jiff::Timestamp;

use super::RepoConfig;
use crate::config::Workspace;
use crate::error::{Error, Result};
use crate::event::Events;
use crate::git::{Author, Mirror};
use crate::github::{GitHub, Repository};
use crate::model::{Branch, Login};
use crate::process::Sandbox;
use crate::queue::{Reader, Rules};
use crate::state::{LastSeen, Store};

pub struct Connection {
    pub github: Arc<GitHub>,
    pub repository: Repository,
    /// `None` where the account may not push, and so may not list them.
    pub writers: Option<Vec<Login>>,
    pub base: Branch,
    pub workspace: Workspace,
    /// To save once the workspace is in use, if it is the default one for the default branch.
    pub(super) seen: Option<LastSeen>,
    started_at: Timestamp,
}

impl Connection {
    pub async fn open(config: &RepoConfig, events: &Events) -> Result<Self> {
        let RepoConfig { settings, address, .. } = config;
        let github = Arc::new(GitHub::new(address, settings.github.app.as_ref(), events)?);
        // Asked for together to save a round trip, though only one that can push has a use for the writers.
        let (repository, writers) = tokio::try_join!(github.repository(), async { Ok(github.writers().await) })?;
        let writers = if repository.can_push == Some(false) { None } else { Some(writers?) };

        let base = settings.branch.clone().or(repository.default_branch.clone()).ok_or_else(|| {
            Error::setup(format!("{} is empty", repository.name))
                .hint("push a first commit for pull requests to build on")
        })?;
        if Some(&base) != repository.default_branch.as_ref() && !github.has_branch(&base).await? {
            return Err(Error::setup(format!("{} has no branch `{base}`", repository.name)).hint(
                "if it was renamed, change `--branch` or `branch`; without either, bib uses the default branch",
            ));
        }

        let mut folder = config.folder_for(&base)?;
        let follows_default = settings.branch.is_none() && !config.has_own_workspace();
        if follows_default
            && let Some(seen) = LastSeen::read(&Workspace::root()?, &address.remote)
            // A renamed branch keeps its workspace, and the unfinished work in it.
            && (seen.branch == base || !github.has_branch(&seen.branch).await?)
        {
            folder = seen.folder;
        }
        let workspace = config.workspace_named(&folder)?;
        let seen = follows_default.then(|| LastSeen { branch: base.clone(), folder });
        Ok(Self { started_at: github.now(), github, repository, writers, base, workspace, seen })
    }

    pub fn reader(&self, config: &RepoConfig, events: &Events) -> Result<Reader> {
        let store = Store::new(&self.workspace);
        let rules = Rules {
            settings: Arc::new(config.settings.clone()),
            trust: Rules::trust(&config.settings, &self.repository, self.writers.clone()),
            names: [self.repository.name.clone(), config.address.repo.clone()],
            base: self.base.clone(),
            since: store.identity()?.and_then(|identity| identity.since).unwrap_or(self.started_at),
            started_at: self.started_at,
            from_fork: self.writers.is_none(),
        };
        Ok(Reader { github: self.github.clone(), store, rules: Arc::new(rules), events: events.clone() })
    }

    /// The account commits where git knows nobody. An app always commits as itself.
    pub async fn mirror(
        &self,
        config: &RepoConfig,
        workspace: &Workspace,
        sandbox: &Sandbox,
        events: &Events,
    ) -> Result<Mirror> {
        let (login, host) = (&self.repository.viewer, config.address.host.split(':').next().unwrap_or_default());
        let id = self.repository.viewer_id.map(|id| format!("{id}+")).unwrap_or_default();
        let author = Author { name: login.to_string(), email: format!("{id}{login}@users.noreply.{host}") };
        let seed = config.checkout.as_ref();
        Mirror::open(workspace, &config.address, &self.base, seed, sandbox, author, login.is_app(), events).await
    }

    pub fn cannot_push(&self) -> Error {
        let Repository { viewer, name, .. } = &self.repository;
        Error::setup(format!("{viewer} cannot push to {name}")).hint(format!(
            "use a token with write access; or contribute to one issue from a fork, with `bib once {name}#NUMBER`"
        ))
    }
}
