//! A repository with a managed clone and a gate. The test plays the agent.

use std::path::{Path, PathBuf};
use std::process::Command;

use issue_bot::config::{RepoAddress, SandboxChoice, Settings, Workspace};
use issue_bot::event::Events;
use issue_bot::gate::{Change, Failure, Gate, JobChecks, Report, Request, SetupFailure, Usage, Verdict, unverified};
use issue_bot::git::{Author, Inspection, Mirror, Worktree};
use issue_bot::model::{Branch, CheckOutcome, CommitId, Evidence, IssueNumber, Secret};
use issue_bot::process::Sandbox;
use serde_json::{Value, json};
use tempfile::TempDir;

/// Paths and their contents.
pub type Files<'a> = &'a [(&'a str, &'a str)];

pub struct Project {
    root: TempDir,
    settings: Settings,
    sandbox: Sandbox,
    mirror: Mirror,
    pub workspace: Workspace,
    pub gate: Gate,
    pub base: CommitId,
}

pub fn sh(dir: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(dir).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    for who in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{who}_NAME"), "Agent").env(format!("GIT_{who}_EMAIL"), "agent@example.com");
    }
    let output = command.env("GIT_CONFIG_NOSYSTEM", "1").output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

pub const FIX: &str = "echo hello >> greeting.txt";

/// A project whose tests have no names. It adds `test` to `$OUT/runs` each time that they run.
pub const MAKE: [(&str, &str); 3] = [
    ("Makefile", "test:\n\t@echo test >> $OUT/runs; for t in tests/*.sh; do sh $$t || exit 1; done\n"),
    ("tests/title.sh", "grep -q Reef README.md || { echo 'README lost its title'; exit 1; }\n"),
    ("README.md", "# Reef\n"),
];

/// A project that reports each script in `tests` as TAP, and adds its name to `$OUT/runs`. Exit status 77 is a skip.
pub const TAP: [(&str, &str); 4] = [
    ("Makefile", "test:\n\t@sh tap.sh\n"),
    (
        "tap.sh",
        "set -- tests/*.sh; echo 1..$#; for t; do name=$(basename $t .sh); echo $name >> $OUT/runs; sh $t
         case $? in 0) echo ok - $name;; 77) echo \"ok - $name # SKIP\";; *) echo not ok - $name; red=1;; esac; done; exit $red",
    ),
    MAKE[1],
    MAKE[2],
];

pub fn step(name: &str, script: &str) -> Value {
    json!({ "name": name, "command": ["sh", "-c", script] })
}

pub fn always(script: &str) -> Value {
    json!({ "checks": { "always": [step("mine", script)] } })
}

pub fn outcomes(report: &Report) -> Vec<CheckOutcome> {
    report.evidence.checks.iter().map(|check| check.outcome).collect()
}

#[track_caller]
pub fn failure(report: Report) -> Failure {
    let Verdict::Failed(failure) = report.verdict else { panic!("{report:#?}") };
    failure
}

#[track_caller]
pub fn verified(report: Report) -> Evidence {
    assert!(matches!(report.verdict, Verdict::Passed) && unverified(&report.evidence).is_none(), "{report:#?}");
    report.evidence
}

fn token() -> Secret {
    Secret::new("unused")
}

impl Project {
    /// In the files and the settings, `$OUT` is a folder that checks can write, and `$VAULT` one that they cannot read.
    pub async fn new(files: Files<'_>, settings: Value) -> Self {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().canonicalize().unwrap().join(name);
        let fill = |text: &str| {
            text.replace("$OUT", at("out").to_str().unwrap()).replace("$VAULT", at("vault").to_str().unwrap())
        };
        sh(root.path(), "mkdir out vault && echo granted > vault/key && git init -q -b main origin");
        for (name, content) in files.iter().chain(&[("greeting.txt", "goodbye\n")]) {
            let file = at("origin").join(name);
            fs_err::create_dir_all(file.parent().unwrap()).unwrap();
            fs_err::write(file, fill(content)).unwrap();
        }
        sh(&at("origin"), "find . -name '*.sh' -exec chmod +x {} + && git add -A && git commit -qm Start");

        let mut settings: Settings = serde_json::from_str(&fill(&settings.to_string())).unwrap();
        settings.allow.write.push(at("out"));
        settings.github = serde_json::from_value(json!({ "repo": "acme/reef" })).unwrap();
        let (workspace, events) = (Workspace::within(&at("workspace")), Events::default());
        let choose = |choice| {
            Sandbox::choose(choice, &settings.allow, &workspace, Path::new(env!("CARGO_BIN_EXE_bib")), &events)
        };
        let sandbox = match choose(settings.sandbox).await {
            Ok(sandbox) => sandbox,
            Err(_) => choose(SandboxChoice::Off).await.unwrap(),
        };
        let address = RepoAddress::new(at("origin").to_str().unwrap(), &settings.github, None, &|_| None).unwrap();
        let author = Author { name: "bib".into(), email: "bib@example.com".into() };
        let mirror = Mirror::open(&workspace, &address, &Branch("main".into()), None, &sandbox, author, false, &events)
            .await
            .unwrap();
        let base = mirror.fetch(None, None, &token()).await.unwrap().base;
        let gate = Gate::new(&settings.allow, &workspace, mirror.clone(), sandbox.clone());
        Self { root, settings, sandbox, mirror, workspace, gate, base }
    }

    pub fn restart(&mut self) {
        self.gate = Gate::new(&self.settings.allow, &self.workspace, self.mirror.clone(), self.sandbox.clone());
    }

    pub fn is_confined(&self) -> bool {
        self.sandbox.kind() != SandboxChoice::Off
    }

    pub fn out(&self, name: &str) -> PathBuf {
        self.root.path().join("out").join(name)
    }

    /// The words that checks have added to `$OUT/runs` since the last call.
    pub fn runs(&self) -> String {
        let text = fs_err::read_to_string(self.out("runs")).unwrap_or_default();
        fs_err::write(self.out("runs"), "").unwrap();
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub async fn worktree(&self, issue: u32) -> Worktree {
        let branch = Branch("main".into()).for_issue(IssueNumber(issue), 0);
        self.mirror.worktree(IssueNumber(issue), &branch, &self.base, &token()).await.unwrap()
    }

    /// Somebody commits what `script` does to the base branch.
    pub async fn advance(&mut self, script: &str) {
        sh(&self.root.path().join("origin"), &format!("{script}\ngit add -A; git commit -qm Advance"));
        self.base = self.mirror.fetch(None, None, &token()).await.unwrap().base;
    }

    pub fn request(&self, issue: u32) -> Request {
        let (settings, base) = (self.settings.check_settings(), self.base.clone());
        Request { settings, issue: IssueNumber(issue), base, token: token(), events: Events::default() }
    }

    pub async fn checks(&self, issue: u32) -> JobChecks {
        self.gate.checks(self.request(issue)).await.unwrap()
    }

    /// Readies the issue's worktree as for an agent.
    pub async fn set_up(&self, issue: u32) -> Result<Worktree, SetupFailure> {
        let (worktree, mut checks) = (self.worktree(issue).await, self.checks(issue).await);
        checks.finish_baseline().await.unwrap().map_or(Ok(()), Err)?;
        let usage = if worktree.is_new() { Usage::Unused } else { Usage::Used };
        let cache = self.gate.package_cache().await.unwrap();
        checks.set_up(&worktree, &cache, usage).await.unwrap().map_or(Ok(worktree), Err)
    }

    /// Runs `script` in the issue's worktree and commits what it leaves.
    pub async fn commit(&self, issue: u32, script: &str) -> Change {
        let worktree = self.worktree(issue).await;
        sh(worktree.path(), &format!("{script}\ngit add -A\ngit commit -q --allow-empty -m 'Work on {issue}'"));
        let Inspection::Commit(head) = worktree.inspect(&self.base).await.unwrap() else { panic!("not committed") };
        Change { issue: IssueNumber(issue), base: self.base.clone(), head }
    }

    pub async fn check(&self, change: &Change) -> Report {
        let mut checks = self.checks(change.issue.0).await;
        let base_failure = checks.finish_baseline().await.unwrap();
        checks.check(&change.head, base_failure).await.unwrap()
    }

    pub async fn judge(&self, issue: u32, script: &str) -> Report {
        self.check(&self.commit(issue, script).await).await
    }
}
