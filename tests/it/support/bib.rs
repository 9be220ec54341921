//! One installation of the real `bib`: its home, its checkout and its settings. It starts from an empty environment.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::agent::Agent;
use super::github::{APP_CLIENT_ID, GitHub, OPERATOR};
use super::process::{Finished, Killer, Running};

pub struct Bib {
    pub home: PathBuf,
    /// The operator's own clone, in which bib is started.
    pub checkout: PathBuf,
    root: PathBuf,
    program: Vec<String>,
    github: GitHub,
    agent: Arc<Agent>,
    environment: Mutex<BTreeMap<String, OsString>>,
    /// With none, bib gets no configuration file.
    settings: Mutex<Option<Value>>,
    killer: Killer,
}

impl Bib {
    pub(super) fn new(program: &[String], root: &Path, github: &GitHub, agent: &Arc<Agent>) -> Self {
        let (home, checkout, temporary) = (root.join("home"), root.join("checkout"), root.join("tmp"));
        fs_err::create_dir_all(&home).unwrap();
        fs_err::create_dir_all(&temporary).unwrap();
        let identity = format!("[user]\nname = {OPERATOR}\nemail = {OPERATOR}@example.com\n");
        fs_err::write(home.join(".gitconfig"), identity).unwrap();
        github.git().clone_to(&checkout, &github.remote());
        let environment = [
            ("PATH", env::var_os("PATH").unwrap()),
            ("HOME", home.clone().into()),
            ("TMPDIR", temporary.into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("GITHUB_API_URL", github.url().into()),
            ("GH_TOKEN", github.token(OPERATOR).into()),
        ];
        Self {
            home,
            checkout,
            root: root.into(),
            program: program.into(),
            github: github.clone(),
            agent: agent.clone(),
            environment: Mutex::new(environment.into_iter().map(|(name, value)| (name.into(), value)).collect()),
            settings: Mutex::default(),
            killer: Killer::default(),
        }
    }

    pub fn set_env(&self, name: &str, value: impl AsRef<OsStr>) {
        self.environment.lock().unwrap().insert(name.into(), value.as_ref().into());
    }

    pub fn remove_env(&self, name: &str) {
        self.environment.lock().unwrap().remove(name);
    }

    pub fn token(&self) -> String {
        self.environment.lock().unwrap()["GH_TOKEN"].display().to_string()
    }

    /// Sets top-level keys of a configuration file, which every command gets from now on. The file names the scripted
    /// agent unless `agent.command` is set.
    pub fn configure(&self, keys: Value) {
        let mut settings = self.settings.lock().unwrap();
        let settings = settings.get_or_insert_with(|| json!({}));
        settings.as_object_mut().unwrap().extend(keys.as_object().expect("settings are an object").clone());
        if settings["agent"]["command"].is_null() {
            settings["agent"]["command"] = json!(self.agent.command());
        }
        fs_err::write(self.settings_file(), format!("{settings:#}\n")).unwrap();
    }

    pub fn settings_file(&self) -> PathBuf {
        self.root.join("issue-bot.json")
    }

    /// Installs the GitHub App, and leaves bib no other credential. Returns the file of its private key.
    pub fn act_as_app(&self) -> PathBuf {
        let key = self.root.join("app.pem");
        fs_err::write(&key, self.github.install_app()).unwrap();
        self.remove_env("GH_TOKEN");
        self.configure(json!({"github": {"app": {"client_id": APP_CLIENT_ID, "private_key_file": key}}}));
        key
    }

    /// bib in its environment and its checkout, with no arguments.
    pub fn bare_command(&self) -> Command {
        let mut command = Command::new(&self.program[0]);
        command.args(&self.program[1..]).current_dir(&self.checkout).env_clear();
        command.envs(&*self.environment.lock().unwrap());
        command
    }

    /// `arguments` start with the subcommand. The configuration file is added, or else the scripted agent.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.bare_command();
        command.arg(arguments[0]);
        if self.settings.lock().unwrap().is_some() {
            command.arg("--config").arg(self.settings_file());
        } else if !arguments.contains(&"--agent") {
            let agent = self.agent.command();
            command.args(["--agent", &agent[0]]).args(agent[1..].iter().map(|word| format!("--agent-arg={word}")));
        }
        command.args(&arguments[1..]);
        command
    }

    /// Starts a command from [`Bib::command`] or [`Bib::bare_command`].
    pub fn spawn(&self, command: Command) -> Running {
        Running::start(command, &self.root, &self.killer, true)
    }

    /// The same, with this process's own terminal.
    pub fn spawn_on_terminal(&self, command: Command) -> Running {
        Running::start(command, &self.root, &self.killer, false)
    }

    /// Runs any subcommand to its end.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Finished {
        self.spawn(self.command(arguments)).wait()
    }

    #[track_caller]
    pub fn once(&self, flags: &[&str]) -> Finished {
        self.run(&[&["once"], flags].concat())
    }

    /// Starts `bib run`. It polls five times a second, unless the flags or the settings say how often.
    pub fn daemon(&self, flags: &[&str]) -> Running {
        let configured = self.settings.lock().unwrap().as_ref().is_some_and(|settings| !settings["poll"].is_null());
        let poll: &[&str] = if configured || flags.contains(&"--poll") { &[] } else { &["--poll", "200ms"] };
        self.spawn(self.command(&[&["run"], poll, flags].concat()))
    }

    /// For a hook or a script, to signal this instance at an exact moment.
    pub fn killer(&self) -> Killer {
        self.killer.clone()
    }

    /// What `bib status` prints.
    #[track_caller]
    pub fn status(&self) -> Value {
        self.run(&["status"]).succeeded().json()
    }

    /// The job's JSON from `bib status`, or null.
    #[track_caller]
    pub fn job(&self, issue: u64) -> Value {
        self.status()["jobs"][issue.to_string()].clone()
    }

    /// The default workspace, which holds `checkout`, `checkout-issues` and `state`.
    #[track_caller]
    pub fn workspace(&self) -> PathBuf {
        let folders = fs_err::read_dir(self.workspaces()).unwrap().map(|entry| entry.unwrap().path());
        let mut found: Vec<_> = folders.filter(|folder| folder.join("state").is_dir()).collect();
        assert_eq!(found.len(), 1, "the workspaces: {found:?}");
        found.remove(0)
    }

    pub fn worktree(&self, issue: u64) -> PathBuf {
        self.workspace().join(format!("checkout-issues/{issue}"))
    }

    /// Deletes all that bib keeps, as on a runner that starts with an empty disk.
    pub fn lose_state(&self) {
        fs_err::remove_dir_all(self.workspaces()).unwrap();
    }

    fn workspaces(&self) -> PathBuf {
        self.home.join(".local/state/issue-bot")
    }
}
