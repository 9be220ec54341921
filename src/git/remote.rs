//! How git reaches a remote: SSH in batch mode, or HTTP(S) with the token.
//!
//! The token is in the command's environment, and a credential helper that answers for one host alone hands it
//! over. A header would save a round trip, but git sends headers on after a redirect.

use std::collections::HashSet;
use std::time::Duration;

use parking_lot::Mutex;
use url::Url;

use super::command::Git;
use super::refusal;
use crate::config::{RepoAddress, Transport};
use crate::event::Events;
use crate::model::Secret;
use crate::process::{Command, Output};

/// Answers until the token is refused, since git-lfs would try it again without end. The variables have no `GIT_` in
/// their names, because git-lfs copies those that do into its error logs.
const HELPER: &str = r#"!f() { case $1 in
    get) [ -s "$BIB_REFUSAL" ] || printf 'username=x-access-token\npassword=%s\n' "$BIB_REMOTE_TOKEN";;
    erase) echo refused > "$BIB_REFUSAL";;
esac; }; f"#;
const BATCH_MODE: &str = "-o BatchMode=yes -o ConnectTimeout=15 -o ServerAliveInterval=30";

/// The addresses of one repository.
#[derive(Debug, Clone)]
pub struct Remote {
    pub url: String,
    /// Its address on the token's host, if it has one.
    pub https: Option<String>,
    pub is_local: bool,
}

impl From<&RepoAddress> for Remote {
    fn from(address: &RepoAddress) -> Self {
        let is_local = matches!(address.transport, Transport::Local);
        Self { url: address.remote.clone(), https: address.https_remote.clone(), is_local }
    }
}

/// Scheme, host and port.
pub fn origin(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.origin()).filter(url::Origin::is_tuple).map(|origin| origin.ascii_serialization())
}

pub struct Network {
    ssh_command: Option<String>,
    /// The remotes for which SSH would have needed a prompt.
    without_ssh: Mutex<HashSet<String>>,
    events: Events,
}

impl Network {
    pub fn new(ssh_command: Option<String>, events: &Events) -> Self {
        // `GIT_SSH` names a program that need not take OpenSSH's options, so it is left as it is.
        let ssh = ssh_command.or_else(|| std::env::var_os("GIT_SSH").is_none().then(|| "ssh".into()));
        Self {
            ssh_command: ssh.map(|ssh| format!("{ssh} {BATCH_MODE}")),
            without_ssh: Mutex::default(),
            events: events.clone(),
        }
    }

    /// Runs the command that `build` makes for an address of `remote`, and again over HTTPS if SSH is of no use.
    pub async fn run(&self, remote: &Remote, token: &Secret, build: impl Fn(&str) -> Git) -> Output {
        let without_ssh = || self.without_ssh.lock();
        let https = match &remote.https {
            Some(https) if without_ssh().contains(&remote.url) => https,
            https => {
                let output = self.connect(build(&remote.url), remote, token).await;
                match https {
                    Some(https) if !output.success() && refusal::ssh_is_of_no_use(&output.stderr) => https,
                    _ => return output,
                }
            }
        };
        // The longest match wins, so this undoes an operator's rule that turns HTTPS into SSH.
        let pinned = ["insteadOf", "pushInsteadOf"]
            .iter()
            .fold(build(https), |git, rule| git.set(&format!("url.{https}.{rule}"), https));
        let output = self.connect(pinned, remote, token).await;
        if output.success() && without_ssh().insert(remote.url.clone()) {
            self.events.info(format!("SSH cannot reach `{}` unattended; using HTTPS with the token", remote.url));
        }
        output
    }

    async fn connect(&self, git: Git, remote: &Remote, token: &Secret) -> Output {
        let mut git = git
            .env("SSH_ASKPASS_REQUIRE", "never")
            .env("GIT_ALLOW_PROTOCOL", if remote.is_local { "file" } else { "https:http:ssh:git:file" })
            .set("http.lowSpeedLimit", "1")
            .set("http.lowSpeedTime", "120");
        if let Some(ssh) = &self.ssh_command {
            git = git.env("GIT_SSH_COMMAND", ssh);
        }
        let refusal = tempfile::NamedTempFile::with_prefix("bib-refusal-").ok();
        if let Some(file) = &refusal {
            git = git.env("BIB_REFUSAL", file.path());
        }
        if let Some(origin) = remote.https.as_deref().and_then(origin) {
            // The empty value drops the operator's helpers, which would store the token.
            let key = format!("credential.{origin}.helper");
            git = git.set(&key, "").set(&key, HELPER).env("BIB_REMOTE_TOKEN", token.expose());
        }
        let mut output = git.output().await;
        if refusal.is_some_and(|file| file.as_file().metadata().is_ok_and(|file| file.len() > 0)) {
            output.stderr += "\nauthentication failed with bib's token";
        }
        if !token.expose().is_empty() {
            output.stderr = output.stderr.replace(token.expose(), "[token]");
        }
        output
    }
}

/// The host that an alias in the operator's SSH settings stands for. Makes no connection.
pub async fn ssh_hostname(alias: &str) -> Option<String> {
    let output = Command::new("ssh").args(["-G", "--", alias]).deadline(Duration::from_secs(10)).output().await;
    String::from_utf8_lossy(&output.stdout).lines().find_map(|line| line.strip_prefix("hostname ")).map(str::to_owned)
}
