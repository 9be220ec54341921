//! Runs a coding agent in the sandbox, and talks to it over version 1 of the Agent Client Protocol (ACP).
//!
//! An [`Agent`] is the operator's settings, resolved against the table of known agents. A [`Session`] is one
//! process and one conversation. `docs/agents.md` describes both as the operator sees them.

mod callbacks;
mod choices;
mod connection;
mod failure;
mod handshake;
mod home;
mod listener;
mod login;
mod operator;
mod program;
mod receipt;
mod session;
mod spend;
mod table;
mod terminals;
pub mod transcript;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use home::forget;
use serde_json::json;
pub use session::{Reply, Session};
pub use spend::Meter;

use self::callbacks::Callbacks;
use self::connection::Connection;
use self::handshake::Handshake;
use self::home::Home;
use self::operator::{Inheritance, Variables};
use self::table::Profile;
use crate::config::{AgentSettings, SandboxChoice, Workspace};
use crate::error::{Context, Error, Result};
use crate::event::Events;
use crate::model::{IssueNumber, Secret, SessionId};
use crate::process::{Access, Role, Sandbox};
use crate::text::Secrets;

pub struct Agent {
    name: String,
    command: Vec<String>,
    profile: &'static Profile,
    settings: AgentSettings,
    inherited: Inheritance,
    started: AtomicBool,
}

/// Where and how one session runs.
#[derive(Clone)]
pub struct Launch {
    pub sandbox: Sandbox,
    pub workspace: Workspace,
    pub dir: PathBuf,
    pub access: Access,
    /// A session to go on with. Only those that ran in the issue's own worktree are kept.
    pub resume: Option<SessionId>,
    /// Whose transcript this is; `None` for no transcript.
    pub issue: Option<IssueNumber>,
    /// Masked in events and the transcript, as are the agent's own.
    pub secrets: Secrets,
    pub stall_timeout: Duration,
    pub events: Events,
}

fn ambient() -> Variables {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

/// The keys and logins that any agent would be given, for judging a commit whose author is not known.
pub fn secrets_of_any(settings: &AgentSettings) -> Vec<Secret> {
    let ambient = ambient();
    let inherited =
        Profile::all().filter_map(|profile| Inheritance::gather(profile, &ambient, &settings.environment).ok());
    inherited.flat_map(|inherited| inherited.secrets()).collect()
}

impl Agent {
    /// Finds the program, and reads the operator's settings for it. Starts no agent.
    pub async fn resolve(settings: &AgentSettings) -> Result<Agent> {
        let ambient = ambient();
        let search_path = settings.environment.get("PATH").or(ambient.get("PATH"));
        let (command, profile) = program::find(&settings.command, search_path).await?;
        let inherited = Inheritance::gather(profile, &ambient, &settings.environment)?;
        let name = match Path::new(&command[0]).file_name() {
            Some(program) if !profile.is_known() => program.to_string_lossy().into(),
            _ => profile.name.into(),
        };
        Ok(Self { name, command, profile, settings: settings.clone(), inherited, started: AtomicBool::new(false) })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// `None` for an unknown agent.
    pub fn reports_cost(&self) -> Option<bool> {
        self.profile.reports_cost
    }

    /// Its keys, and the tokens now in its login file.
    pub fn secrets(&self) -> Vec<Secret> {
        self.inherited.secrets()
    }

    /// Starts the agent and readies a session, with model, effort and mode confirmed. Sends no prompt.
    pub async fn start(&self, mut launch: Launch) -> Result<Session> {
        self.check_mode(&launch.sandbox)?;
        let home = self.make_home(&launch).await?;
        launch.secrets = launch.secrets.with(self.secrets());
        launch.access = launch.access.clone().and(self.access(&home, &launch)?);

        let listener = listener::Shared::new(self.profile, &launch);
        let callbacks = Callbacks::new(&launch, listener.clone())?;
        let access = launch.access.clone().and(program::adapter_cache(&self.command, &launch.workspace)?);
        let child = launch.sandbox.command(Role::Agent, &self.command, &launch.dir, &access)?.spawn()?;
        let mut connection = Connection::open(child, listener, callbacks).await?;
        let has_key = |names: &[&str]| names.iter().any(|&name| self.inherited.variables.contains_key(name));
        let key_login = self.profile.key_login.filter(|(_, names)| has_key(names) && !home.has_login());
        let key_login = key_login.map(|(method, _)| method);
        let opened = Handshake { agent: self, launch: &launch, connection: &mut connection, key_login }.run().await?;
        self.started.store(true, Ordering::Relaxed);
        Ok(Session::new(self, connection, opened, home, launch.stall_timeout))
    }

    fn has_started(&self) -> bool {
        self.started.load(Ordering::Relaxed)
    }

    /// In such a mode every command would fail, and yet the turn would end as if all were well.
    fn check_mode(&self, sandbox: &Sandbox) -> Result<()> {
        match self.settings.mode.as_deref() {
            Some(mode) if sandbox.kind() == SandboxChoice::Landlock && self.profile.sandboxed_modes.contains(&mode) => {
                Err(Error::setup(format!("in the mode `{mode}`, {} can run no command under Landlock", self.name))
                    .hint("leave out `agent.mode`: bib's own sandbox confines the agent"))
            }
            _ => Ok(()),
        }
    }

    async fn make_home(&self, launch: &Launch) -> Result<Home> {
        // Logging in with a key would write the key over the operator's own login.
        let by_key = self.profile.key_login.is_some_and(|(key, _)| self.settings.auth_method.as_deref() == Some(key));
        let login = self.inherited.login.clone().filter(|_| !by_key);
        let (profile, launch, files) = (self.profile, launch.clone(), self.inherited.files.clone());
        let made = tokio::task::spawn_blocking(move || Home::make(profile, &launch, &files, login.as_deref())).await;
        made.unwrap_or_else(|error| Err(error.into())).context(|| "could not make the agent's home")
    }

    fn access(&self, home: &Home, launch: &Launch) -> Result<Access> {
        let mut access = Access { write: home.writable.clone(), ..Access::default() };
        let environment = &mut access.environment;
        // Without a sandbox, tools look for their files in the operator's home.
        if launch.sandbox.kind() != SandboxChoice::Off {
            environment.insert("HOME".into(), home.path.clone().into());
        }
        environment.extend(self.profile.moved_by.iter().map(|(by, folder)| (by.into(), home.path.join(folder).into())));
        environment.extend(self.profile.environment.iter().map(|(name, value)| (name.into(), value.into())));
        environment.extend(self.inherited.variables.iter().map(|(name, value)| (name.into(), value.into())));
        if let Some(variable) = self.profile.distrust_in {
            let given = self.inherited.variables.get(variable).map_or("{}", String::as_str);
            let mut settings: serde_json::Map<_, _> = serde_json::from_str(given)
                .map_err(|error| Error::setup(format!("{variable} is not a JSON object")).cause(error))?;
            let spellings = [launch.dir.clone(), fs_err::canonicalize(&launch.dir)?];
            let projects =
                spellings.map(|path| (path.to_string_lossy().into_owned(), json!({"trust_level": "untrusted"})));
            settings.insert("projects".into(), projects.into_iter().collect());
            environment.insert(variable.into(), json!(settings).to_string().into());
        }
        Ok(access)
    }
}
