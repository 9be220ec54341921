//! Takes the workspace and makes everything ready, so that a wrong set-up shows before anything is claimed.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};

use super::{Connection, Daemon, RepoConfig};
use crate::config::Workspace;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Event, Events};
use crate::gate::Gate;
use crate::git::{self, Author, Mirror};
use crate::job::{Agents, Context, Spending, Tidy};
use crate::model::{Job, Status};
use crate::process::Sandbox;
use crate::queue::{Queue, Reader};
use crate::state::{FORMAT, GoState, Identity, Lock, Store};

const NEW_DEFAULTS: &str = "these defaults differ from the Go bib's (the setting in brackets brings the old one back):
  - on a public repository, a stranger's issue waits for a writer's vouch (`\"trust\": \"anyone\"`)
  - the agent and the checks run in a sandbox (`\"sandbox\": \"off\"`)
  - the project's own checks are detected and run (`\"checks\": {}`), and failures go back to the agent (`\"repair_rounds\": 0`)
  - changes to workflows or to over 100 files wait for approval (`protected_paths`, `max_changed_files`)
  - assigned and blocked issues are passed over (`\"skip\": []`)
  - at most 10 pull requests are open (`\"max_open_pulls\": 0`) and 50 attempts made a day (`budget`)
  - pull requests are followed up (`\"follow_up_rounds\": 0`)
  - a silent agent is ended after 10 minutes (`stall_timeout`)
  - GitHub is polled every 10 seconds, at no cost (`\"poll\": \"5m\"`)";

/// What must be in order before the daemon starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Work,
    /// Takes no agent.
    Publish,
    /// Takes no agent, and pushes nothing.
    Discard,
}

impl Daemon {
    pub async fn start(config: &RepoConfig, purpose: Purpose, events: &Events) -> Result<Self> {
        let (settings, agents) = (&config.settings, Agents::new(&config.settings));
        // Publishing can do without an agent, but must know its keys to keep them out.
        let find_agents = async {
            let missing = agents.each().await.into_iter().find_map(Result::err);
            missing.filter(|_| purpose == Purpose::Work).map_or(Ok(()), Err)
        };
        let (connection, ()) = tokio::try_join!(Connection::open(config, events), find_agents)?;
        let Connection { github, repository, base, workspace, .. } = &connection;
        if let Some(obstacle) = repository.obstacle.clone().filter(|_| purpose != Purpose::Discard) {
            return Err(obstacle);
        }
        let reader = connection.reader(config, events)?;
        let saved = settings.issue.and_then(|issue| reader.store.job(issue).ok().flatten());
        let may_fork = config.is_addressed || saved.is_some_and(|job| job.from_fork) || purpose == Purpose::Discard;
        if reader.rules.from_fork && !may_fork {
            return Err(connection.cannot_push());
        }

        let lock = occupy(workspace, events)?;
        let reader = take_over(config, &connection, reader).await?;
        if repository.name != config.address.repo {
            events.info(format!("{} is now called {}", config.address.repo, repository.name));
        }

        let (store, from_fork) = (reader.store.clone(), reader.rules.from_fork);
        let equip = async {
            let sandbox = config.sandbox(workspace, events).await?;
            let (repo, branch, Workspace { directory, state }) =
                (repository.name.clone(), base.clone(), workspace.clone());
            events.emit(Event::Started {
                repo,
                branch,
                directory,
                state_directory: state,
                sandbox: sandbox.kind().to_string(),
            });
            let mirror = connection.mirror(config, workspace, &sandbox, events).await?;
            if purpose != Purpose::Discard && !from_fork {
                let check = || async { mirror.check_push(&github.token().await?).await };
                let briefly = ConstantBuilder::new().with_delay(Duration::from_secs(1));
                check.retry(briefly).when(|error: &Error| error.kind == ErrorKind::Outside).await?;
            }
            Ok((sandbox, mirror))
        };
        let ((sandbox, mirror), queue) = tokio::try_join!(equip, Queue::open(reader.clone()))?;

        let cx = Context {
            settings: reader.rules.settings.clone(),
            workspace: workspace.clone(),
            address: config.address.clone(),
            github: github.clone(),
            gate: Gate::new(&settings.allow, workspace, mirror.clone(), sandbox.clone()),
            spending: Spending::open(&settings.budget, &store)?,
            events: events.clone(),
            store,
            mirror,
            sandbox,
            agents,
        };
        Self::new(Arc::new(cx), queue, lock)
    }
}

impl RepoConfig {
    /// `bib gc` where no daemon runs. It works offline, and returns what it freed, in words.
    pub async fn collect(&self, events: &Events) -> Result<String> {
        let workspace = &self.last_workspace()?;
        let Some(found) = Store::new(workspace).identity()? else {
            return Ok("nothing to free, since bib has not run here".into());
        };
        if found.format != FORMAT {
            return Err(Error::setup("this workspace is still the Go bib's").hint("`bib once` converts it"));
        }
        if let Some(difference) = other_directory(&found, &workspace.directory) {
            return Err(belongs_to(workspace, &difference));
        }
        let _lock = occupy(workspace, events)?;
        let sandbox = self.sandbox(workspace, events).await?;
        // Nothing is committed here.
        let nobody = Author { name: "bib".into(), email: "bib@localhost".into() };
        let mirror =
            Mirror::open(workspace, &self.address, &found.branch, None, &sandbox, nobody, false, events).await?;
        Ok(Tidy { workspace, mirror: &mirror, events }.collect_all().await?.to_string())
    }
}

fn occupy(workspace: &Workspace, events: &Events) -> Result<Lock> {
    let lock = Lock::try_take(workspace)?.ok_or_else(|| {
        Error::setup(format!("another bib is using `{}`", workspace.state.display()))
            .hint("`bib status` shows what it is doing, and `--jobs` lets one bib work on several issues")
    })?;
    let leftovers = Sandbox::end_leftovers(workspace);
    if leftovers > 0 {
        events.info(format!("ended {leftovers} processes that the last run left behind"));
    }
    Ok(lock)
}

/// Makes sure that the state folder is this repository's, and converts it if it is the Go bib's.
async fn take_over(config: &RepoConfig, connection: &Connection, reader: Reader) -> Result<Reader> {
    let Connection { repository, workspace, .. } = connection;
    let Reader { store, rules, events, .. } = &reader;
    let identity = Identity {
        format: FORMAT,
        remote: config.address.remote.clone(),
        branch: rules.base.clone(),
        directory: workspace.directory.clone(),
        repo: repository.name.clone(),
        host: config.address.host.clone(),
        repo_id: Some(repository.id.clone()),
        since: Some(rules.since),
    };
    let found = store.identity()?;
    if let Some(found) = &found {
        check_identity(found, &identity, connection).await?;
    }
    if let Some(state) = GoState::read(store)? {
        let is_unfinished = |job: &&Job| job.progress.status != Status::Submitted;
        let unfinished: Vec<_> =
            state.jobs.values().filter(is_unfinished).map(|job| (job.number(), job.branch.clone())).collect();
        git::convert_go_clone(workspace, &unfinished, events).await?;
        let backup = state.convert(store, &identity, connection.github.now())?;
        events.info(format!("converted the Go bib's workspace; its state is kept as `{}`", backup.display()));
        events.info(NEW_DEFAULTS);
    } else if found.as_ref() != Some(&identity) {
        store.save_identity(&identity)?;
    }
    if let Some(seen) = &connection.seen {
        seen.save(&Workspace::root()?, &config.address.remote)?;
    }
    // The first reader's store may have seen the folder in its old format.
    connection.reader(config, events)
}

async fn check_identity(found: &Identity, wanted: &Identity, connection: &Connection) -> Result<()> {
    // GitHub's id outlives a change of name or address. The Go bib did not record it.
    let is_same_repository = match &found.repo_id {
        Some(_) => found.repo_id == wanted.repo_id && (found.host == wanted.host || found.remote == wanted.remote),
        None => found.remote == wanted.remote,
    };
    let difference = if !is_same_repository {
        format!("the repository {} at {}", found.repo, found.remote)
    } else if let Some(difference) = other_directory(found, &wanted.directory) {
        difference
    } else if found.branch != wanted.branch
        && (found.format != FORMAT || connection.github.has_branch(&found.branch).await?)
    {
        format!("the branch `{}`", found.branch)
    } else {
        return Ok(());
    };
    Err(belongs_to(&connection.workspace, &difference))
}

fn other_directory(found: &Identity, wanted: &Path) -> Option<String> {
    let real = |path| fs_err::canonicalize(path).ok();
    let is_same = found.directory == wanted || real(&*found.directory).is_some_and(|it| Some(it) == real(wanted));
    (!is_same).then(|| format!("the `directory` {}", found.directory.display()))
}

fn belongs_to(workspace: &Workspace, owner: &str) -> Error {
    Error::setup(format!("the state in `{}` belongs to {owner}", workspace.state.display()))
        .hint("put the setting back, or give this one a `directory` and a `state_directory` of its own")
}
