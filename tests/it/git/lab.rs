//! A home folder, a remote, and somebody's checkout of it.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{env, thread};

use issue_bot::config::{Allow, GitHubSettings, RepoAddress, SandboxChoice, Workspace};
use issue_bot::event::{Event, Events};
use issue_bot::git::{Author, Checkout, Inspection, Mirror, Worktree};
use issue_bot::model::{Branch, CommitId, IssueNumber, Secret};
use issue_bot::process::{Role, Sandbox};
use wiremock::MockServer;

use crate::support::github::{GitHub, OPERATOR};
use crate::support::show;

pub const ONE: IssueNumber = IssueNumber(1);
pub const TWO: IssueNumber = IssueNumber(2);
pub const COMMIT: &str = "git add -A && git commit -qm Work";

pub fn main_branch() -> Branch {
    Branch("main".into())
}

pub fn branch(issue: IssueNumber) -> Branch {
    main_branch().for_issue(issue, 0)
}

pub struct Lab {
    pub root: PathBuf,
    pub github: GitHub,
    pub address: RepoAddress,
    pub token: Secret,
    pub workspace: Workspace,
    pub sandbox: Sandbox,
    pub events: Events,
    said: Arc<Mutex<String>>,
    _server: MockServer,
}

/// Runs the calling test again in a process of its own, because git's settings come from the environment. That
/// environment is untidy on purpose: it names another repository, and its paths have spaces and accents.
pub fn in_lab(test: impl AsyncFnOnce(Lab)) {
    if let Some(root) = env::var_os("LAB") {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        return runtime.block_on(async { test(Lab::new(root.into()).await).await });
    }
    let folder = tempfile::TempDir::with_prefix("bib läb ").unwrap();
    let root = fs_err::canonicalize(folder.path()).unwrap();
    let path = env::var_os("PATH").unwrap();
    let path = env::join_paths([root.join("bin")].into_iter().chain(env::split_paths(&path))).unwrap();
    let mut again = Command::new(env::current_exe().unwrap());
    again.args([thread::current().name().unwrap(), "--exact", "--nocapture", "--include-ignored"]).env_clear();
    again.env("LAB", &root).env("HOME", root.join("home")).env("PATH", path).env("GIT_CONFIG_NOSYSTEM", "1");
    let output =
        again.env("GIT_DIR", root.join("elsewhere")).env("GIT_INDEX_FILE", root.join("index")).output().unwrap();
    show(&String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"));
}

pub fn address(remote: &str, api: &str) -> RepoAddress {
    let repo = Some("acme/widgets".parse().unwrap());
    let settings = GitHubSettings { repo, api_url: Some(api.parse().unwrap()), ..Default::default() };
    RepoAddress::new(remote, &settings, None, &|_| None).unwrap()
}

impl Lab {
    async fn new(root: PathBuf) -> Self {
        fs_err::create_dir_all(root.join("home")).unwrap();
        let (github, _server) = GitHub::start(&root.join("github"));
        let workspace = Workspace { directory: root.join("var/checkout"), state: root.join("var/state") };
        let said = Arc::<Mutex<String>>::default();
        let heard = said.clone();
        let events = Events::default().with_reader(move |_, event| {
            if let Event::Info(text) | Event::Warning(text) = event {
                show(text);
                heard.lock().unwrap().push_str(text);
            }
        });
        let (address, token) = (address(&github.remote(), &github.url()), Secret::new(github.token(OPERATOR)));
        let sandbox = sandbox(SandboxChoice::Auto, &workspace).await;
        let lab = Self { root, github, address, token, workspace, sandbox, events, said, _server };
        lab.sh(r#"git init -qb main person && cd person && git remote add origin "$ORIGIN""#);
        lab.advance("echo goodbye > greeting.txt && echo target > .gitignore");
        lab
    }

    pub async fn use_sandbox(&mut self, choice: SandboxChoice) {
        self.sandbox = sandbox(choice, &self.workspace).await;
    }

    /// Makes the remote a path, as a mirror on this machine is.
    pub fn use_local_remote(&mut self, path: &Path) {
        self.address = address(path.to_str().unwrap(), &self.github.url());
    }

    pub fn said(&self) -> String {
        self.said.lock().unwrap().clone()
    }

    /// Runs a person's script in the root. `$ORIGIN` is the remote's folder, and `$CLONE` the managed clone.
    pub fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.root).env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE");
        shell.env("ORIGIN", self.github.git().path).env("CLONE", &self.workspace.directory);
        shell.env(
            "GIT_CONFIG_PARAMETERS",
            "'user.name=Person' 'user.email=person@example.com' 'protocol.file.allow=always'",
        );
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    pub fn script(&self, name: &str, text: &str) -> PathBuf {
        let path = self.root.join(name);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(&path, format!("#!/bin/sh\n{text}\n")).unwrap();
        fs_err::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        path
    }

    /// A person commits this change to their current branch and pushes it.
    pub fn advance(&self, change: &str) -> CommitId {
        CommitId(
            self.sh(&format!("cd person\n{{ {change}\n}} >&2\n{COMMIT}\ngit push -q origin HEAD; git rev-parse HEAD")),
        )
    }

    pub async fn open(&self, seed: Option<&Checkout>) -> Mirror {
        let author = Author { name: "bib".into(), email: "bib@example.com".into() };
        let Self { workspace, address, sandbox, events, .. } = self;
        Mirror::open(workspace, address, &main_branch(), seed, sandbox, author, false, events).await.unwrap()
    }

    /// The clone, the base's tip, and a worktree there for the first issue.
    pub async fn start(&self) -> (Mirror, CommitId, Worktree) {
        let mirror = self.open(None).await;
        let base = mirror.fetch(None, None, &self.token).await.unwrap().base;
        let worktree = mirror.worktree(ONE, &branch(ONE), &base, &self.token).await.unwrap();
        (mirror, base, worktree)
    }

    /// Runs a script as an agent would.
    pub async fn agent(&self, worktree: &Worktree, script: &str) -> String {
        let line = ["sh", "-ec", script].map(String::from);
        let output =
            self.sandbox.command(Role::Agent, &line, worktree.path(), &worktree.access()).unwrap().output().await;
        assert!(output.success(), "{script}: {}", output.stderr);
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    /// An agent commits this change, and it passes inspection.
    pub async fn commit(&self, worktree: &Worktree, start: &CommitId, change: &str) -> CommitId {
        self.agent(worktree, &format!("{change}\n{COMMIT}")).await;
        match worktree.inspect(start).await.unwrap() {
            Inspection::Commit(commit) => commit,
            other => panic!("{other:?}"),
        }
    }
}

async fn sandbox(choice: SandboxChoice, workspace: &Workspace) -> Sandbox {
    let bib = Path::new(env!("CARGO_BIN_EXE_bib"));
    Sandbox::choose(choice, &Allow::default(), workspace, bib, &Events::default()).await.unwrap()
}
