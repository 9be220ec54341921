//! Settles which back end to use, by trying it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::base_policy::BasePolicy;
use super::restrictions::{OLDEST_USABLE_ABI, SOCKET_FILES_ABI};
use super::{Backend, Host, Sandbox, Shared};
use crate::config::{Allow, SandboxChoice, Workspace};
use crate::error::{Error, Result};
use crate::event::Events;

const PROBE_DEADLINE: Duration = Duration::from_secs(20);

const GET_BUBBLEWRAP: &str = "install the `bubblewrap` package and let it make user namespaces (on Ubuntu, with the \
    AppArmor profile `bwrap-userns-restrict`; in a container, with a seccomp profile that allows them)";

impl Sandbox {
    /// The chosen sandbox, or for `Auto` the best that works here. `bib` is the program to run as supervisor.
    pub async fn choose(
        choice: SandboxChoice,
        allow: &Allow,
        workspace: &Workspace,
        bib: &Path,
        events: &Events,
    ) -> Result<Sandbox> {
        Self::choose_on(Host::detect(), choice, allow, workspace, bib, events).await
    }

    /// As [`choose`](Self::choose), for a caller that knows more about the host, such as what else is private.
    pub async fn choose_on(
        host: Host,
        choice: SandboxChoice,
        allow: &Allow,
        workspace: &Workspace,
        bib: &Path,
        events: &Events,
    ) -> Result<Sandbox> {
        // Keeps bib's token from other processes of this user, and out of core dumps.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
        let base_policy = match choice {
            SandboxChoice::Off => BasePolicy::unconfined(&host),
            _ => BasePolicy::confined(&host, workspace),
        };
        let (allow, workspace, supervisor) = (allow.clone(), workspace.clone(), lasting_path(bib));
        let shared = Arc::new(Shared { host, base_policy, allow, workspace, supervisor, settings: OnceLock::new() });
        let candidates = match choice {
            SandboxChoice::Auto if cfg!(target_os = "macos") => vec![SandboxChoice::Seatbelt],
            SandboxChoice::Auto => vec![SandboxChoice::Bubblewrap, SandboxChoice::Landlock],
            _ => vec![choice],
        };
        let mut failures = Vec::new();
        for candidate in candidates {
            match Self::probe(candidate, &shared).await? {
                Ok(sandbox) => {
                    sandbox.advise(failures.first(), events);
                    return Ok(sandbox);
                }
                Err(reason) => failures.push(format!("{candidate}: {reason}")),
            }
        }
        let (message, remedy) = match choice {
            SandboxChoice::Auto if cfg!(target_os = "macos") => {
                ("no sandbox works on this machine".to_owned(), "start bib outside any other sandbox".to_owned())
            }
            SandboxChoice::Auto => (
                "no sandbox works on this machine".to_owned(),
                format!("{GET_BUBBLEWRAP}, or use Linux 5.19 or later with Landlock switched on"),
            ),
            SandboxChoice::Bubblewrap => (
                "the bubblewrap sandbox does not work here".to_owned(),
                format!("{GET_BUBBLEWRAP}, or try `--sandbox auto`"),
            ),
            _ => (format!("the {choice} sandbox does not work here"), "try `--sandbox auto`".to_owned()),
        };
        let hint = format!("{remedy}; `--sandbox off` lets agents reach everything that you can");
        Err(failures.into_iter().fold(Error::setup(message), Error::cause).hint(hint))
    }

    /// Runs an empty command under the standing policy. The inner error says why that back end is no use.
    async fn probe(kind: SandboxChoice, shared: &Arc<Shared>) -> Result<Result<Sandbox, String>> {
        let backend = match kind {
            SandboxChoice::Off => return Ok(Ok(Self { backend: Backend::Off, shared: shared.clone() })),
            SandboxChoice::Seatbelt if cfg!(target_os = "macos") => Backend::Seatbelt,
            SandboxChoice::Seatbelt => return Ok(Err("it needs macOS".into())),
            SandboxChoice::Landlock if shared.host.landlock_abi >= OLDEST_USABLE_ABI => Backend::Landlock,
            SandboxChoice::Landlock => return Ok(Err("the kernel lacks it, or has only its first version".into())),
            SandboxChoice::Bubblewrap | SandboxChoice::Auto => {
                match which::which_in("bwrap", Some(shared.host.search_path()), "/") {
                    Ok(program) => Backend::Bubblewrap(program),
                    Err(_) => return Ok(Err("`bwrap` is not on PATH".into())),
                }
            }
        };
        let sandbox = Self { backend, shared: shared.clone() };
        let command = sandbox.confine(sandbox.cell()?, ["/bin/sh", "-c", ":"].map(Into::into).into(), "/".as_ref());
        let output = command.deadline(PROBE_DEADLINE).output().await;
        Ok(match output.stderr.trim() {
            _ if output.success() => Ok(sandbox),
            "" => Err(format!("a trial {}", output.ending)),
            complaint => Err(complaint.to_owned()),
        })
    }

    /// Says what would otherwise come out later, as a puzzling failure.
    fn advise(&self, passed_over: Option<&String>, events: &Events) {
        let Shared { host, base_policy, allow, .. } = &*self.shared;
        if let Some(reason) = passed_over {
            let sockets = if host.landlock_abi < SOCKET_FILES_ABI { " and, on this kernel, Unix sockets" } else { "" };
            events.warn(format!(
                "Using the Landlock sandbox, where programs must do without `/tmp`{sockets} ({reason}). \
                 For the stronger one, {GET_BUBBLEWRAP}."
            ));
        }
        for (name, _) in host.variables.iter().filter(|(name, _)| !base_policy.variables.contains_key(*name)) {
            let name = name.to_string_lossy().into_owned();
            if name.eq_ignore_ascii_case("https_proxy") && !allow.environment.contains(&name) {
                events.warn(format!(
                    "`{name}` holds a login, so agents and checks do not get it. To pass it, add it to `allow.environment`."
                ));
            }
        }
        if let Some(file) = &base_policy.cargo_settings
            && !base_policy.policy.can_read(file)
            && !allow.read.iter().any(|path| file.starts_with(path))
        {
            events.warn(format!(
                "`{}` seems to hold a secret, so it is closed to the sandbox, and Cargo may fail there. \
                 Move the secret to `credentials.toml`, or add the file to `allow.read`.",
                file.display()
            ));
        }
    }
}

/// A path to `bib` that still leads to this version after an upgrade has replaced the file.
fn lasting_path(bib: &Path) -> PathBuf {
    let is_running = cfg!(target_os = "linux") && std::env::current_exe().is_ok_and(|running| running == bib);
    if is_running { "/proc/self/exe".into() } else { bib.to_owned() }
}
