//! An operator's machine in a temporary folder: a home, a checkout, a workspace and one worktree.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use issue_bot::config::{Allow, SandboxChoice, Workspace};
use issue_bot::error::Result;
use issue_bot::event::Events;
use issue_bot::process::{Access, Command, Host, Output, Role, Sandbox};

use crate::support::{is_available, is_for_this_system};

pub const SECRET: &str = "CANARY";

/// `probe.c`, compiled.
static PROBE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    fs_err::write(folder.path().join("probe.c"), include_str!("probe.c")).unwrap();
    assert!(std::process::Command::new("cc").arg("probe.c").current_dir(&folder).status().unwrap().success());
    fs_err::read(folder.path().join("a.out")).unwrap()
});

pub struct Machine {
    pub root: PathBuf,
    pub host: Host,
    pub allow: Allow,
    pub workspace: Workspace,
    _folder: Option<tempfile::TempDir>,
}

/// A sandbox on a machine.
pub struct Cage {
    pub name: &'static str,
    pub sandbox: Sandbox,
    pub abi: u8,
    pub dir: PathBuf,
    pub access: Access,
}

impl Machine {
    pub fn new() -> Self {
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        let machine = Self::at(&folder.path().canonicalize().unwrap());
        machine.write("home/bib/clone-issues/1/README", "");
        Self { _folder: Some(folder), ..machine }
    }

    pub fn at(root: &Path) -> Self {
        let variables = [("HOME".into(), root.join("home").into()), ("PATH".into(), "/usr/bin:/bin".into())].into();
        Self {
            root: root.to_owned(),
            host: Host { variables, private: vec![root.join("home/checkout")], ..Host::detect() },
            allow: Allow::default(),
            workspace: Workspace { directory: root.join("home/bib/clone"), state: root.join("home/bib/state") },
            _folder: None,
        }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.place(name);
        fs_err::write(&path, content).unwrap();
        path
    }

    pub fn program(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        // A file that this process had open for writing could be busy in another test's fork.
        let (draft, path) = (self.write("draft", content), self.place(name));
        fs_err::set_permissions(&draft, PermissionsExt::from_mode(0o755)).unwrap();
        assert!(std::process::Command::new("cp").arg(draft).arg(&path).status().unwrap().success());
        path
    }

    pub fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(self.root.join(target), self.place(name)).unwrap();
    }

    fn place(&self, name: &str) -> PathBuf {
        let path = self.root.join(name);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// Puts `./probe` in the worktree.
    pub fn with_probe(self) -> Self {
        self.program("home/bib/clone-issues/1/probe", &*PROBE);
        self
    }

    pub fn worktree(&self) -> PathBuf {
        self.workspace.issues().join("1")
    }

    /// Sets a variable of bib's; `$ROOT` stands for the machine's folder.
    pub fn set(&mut self, name: &str, value: &str) {
        self.host.variables.insert(name.into(), value.replace("$ROOT", self.root.to_str().unwrap()).into());
    }

    pub async fn choose(&self, choice: SandboxChoice, abi: u8, events: &Events) -> Result<Sandbox> {
        let (host, bib) = (Host { landlock_abi: abi, ..self.host.clone() }, env!("CARGO_BIN_EXE_bib").as_ref());
        Sandbox::choose_on(host, choice, &self.allow, &self.workspace, bib, events).await
    }

    /// A back end that may use Landlock up to `newest_abi`. `None` if this machine cannot run it.
    pub async fn cage(&self, name: &'static str, choice: SandboxChoice, newest_abi: u8) -> Option<Cage> {
        let abi = self.host.landlock_abi.min(newest_abi);
        let possible = match choice {
            SandboxChoice::Bubblewrap => has_bubblewrap(),
            SandboxChoice::Landlock => abi >= 2,
            SandboxChoice::Seatbelt => cfg!(target_os = "macos"),
            SandboxChoice::Auto | SandboxChoice::Off => true,
        };
        if !is_for_this_system(choice) || !is_available(name, possible) {
            return None;
        }
        let sandbox = self.choose(choice, abi, &Events::default()).await.unwrap();
        let environment = [("ROOT".into(), self.root.clone().into())].into();
        let access = Access { write: vec![self.worktree()], environment, ..Access::default() };
        Some(Cage { name, sandbox, abi, dir: self.worktree(), access })
    }

    /// Every back end that confines.
    pub async fn cages(&self) -> Vec<Cage> {
        let cages = [
            self.cage("bubblewrap", SandboxChoice::Bubblewrap, u8::MAX).await,
            self.cage("Landlock", SandboxChoice::Landlock, u8::MAX).await,
            self.cage("Landlock with seccomp", SandboxChoice::Landlock, 2).await,
            self.cage("Seatbelt", SandboxChoice::Seatbelt, 0).await,
        ];
        cages.into_iter().flatten().collect()
    }

    pub async fn off(&self) -> Cage {
        self.cage("off", SandboxChoice::Off, 0).await.unwrap()
    }

    pub async fn cages_and_off(&self) -> Vec<Cage> {
        self.cages().await.into_iter().chain([self.off().await]).collect()
    }
}

fn has_bubblewrap() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let arguments = ["--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "true"];
        std::process::Command::new("/usr/bin/bwrap").args(arguments).output().is_ok_and(|run| run.status.success())
    });
    *WORKS
}

impl Cage {
    pub fn command(&self, role: Role, command: &[&str]) -> Command {
        let command: Vec<_> = command.iter().map(|word| word.to_string()).collect();
        self.sandbox.command(role, &command, &self.dir, &self.access).unwrap()
    }

    pub fn shell(&self, script: &str) -> Command {
        self.command(Role::Agent, &["sh", "-c", script])
    }

    pub async fn run_as(&self, role: Role, script: &str) -> Output {
        self.command(role, &["sh", "-c", script]).output().await
    }

    /// What the script prints. It must succeed.
    pub async fn prints(&self, script: &str) -> String {
        let output = self.run_as(Role::Agent, script).await;
        assert!(output.success(), "{}: `{script}` {}: {}", self.name, output.ending, output.stderr);
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    }

    pub async fn can(&self, script: &str) -> bool {
        self.prints(&format!("if ({script}) >/dev/null; then echo yes; fi")).await == "yes"
    }

    /// Which of these files of the machine's show their secret.
    pub async fn exposed(&self, names: &[&str]) -> String {
        self.prints(&format!("for name in {}; do grep -ls {SECRET} $ROOT/$name; done; true", names.join(" "))).await
    }
}
