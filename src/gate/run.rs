//! Running one step in a checkout, confined, and seeing what it did to the checkout.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::plan::{Kind, Plan, Step};
use super::table::TABLE;
use super::{Change, Gate};
use crate::error::{Error, Result};
use crate::git::Worktree;
use crate::model::{CommitId, sha256_hex};
use crate::process::{Command, Ending, Output, Role};
use crate::text;

const CHORE_DEADLINE: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Colour {
    Green,
    Red,
    /// It did not start, or a program that it needs is missing.
    None,
}

/// How one step ended on one commit.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub colour: Colour,
    pub exit_code: Option<i32>,
    pub seconds: f64,
    /// How it ended, in words.
    pub ending: String,
    #[serde(skip)]
    pub log: PathBuf,
}

impl Run {
    pub fn output(&self) -> String {
        fs_err::read(&self.log).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).unwrap_or_default()
    }

    pub fn fail(&mut self, ending: impl Into<String>) {
        (self.colour, self.ending) = (Colour::Red, ending.into());
    }
}

impl Change {
    /// What a check is told about the commit that it runs on.
    pub(super) fn variables(&self) -> [(&'static str, String); 3] {
        [
            ("ISSUE_NUMBER", self.issue.to_string()),
            ("BIB_BASE", self.base.to_string()),
            ("BIB_HEAD", self.head.to_string()),
        ]
    }

    /// The same work, with another commit checked out.
    pub(super) fn at(&self, head: &CommitId) -> Self {
        Self { head: head.clone(), ..self.clone() }
    }
}

/// How a checkout differs from its commit. Ignored files do not count.
#[derive(Default)]
pub struct Status {
    pub head: String,
    pub altered: Vec<String>,
    pub untracked: Vec<String>,
}

impl Status {
    fn parse(porcelain: &str) -> Self {
        let mut status = Self::default();
        for entry in porcelain.split('\0') {
            let last_of = |fields: usize| entry.splitn(fields, ' ').last().map(String::from);
            match entry.get(..2) {
                Some("? ") => status.untracked.extend(last_of(2)),
                Some("1 ") => status.altered.extend(last_of(9)),
                Some("u ") => status.altered.extend(last_of(11)),
                _ => status.head.extend(entry.strip_prefix("# branch.oid ")),
            }
        }
        status
    }
}

impl Gate {
    pub(super) fn log_file(&self, step: &Step, change: &Change) -> Result<PathBuf> {
        let folder = self.workspace.evidence(change.issue);
        fs_err::create_dir_all(&folder)?;
        let words: Vec<&str> =
            step.name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
        let name: String = words.join("-").chars().take(40).collect();
        Ok(folder.join(format!("{}-{name}-{}.log", change.head.short(), &sha256_hex(step.line())[..6])))
    }

    pub(super) async fn execute(
        &self,
        plan: &Plan,
        step: &Step,
        role: Role,
        change: &Change,
        checkout: &Worktree,
    ) -> Result<Run> {
        let mut access = checkout.access();
        access.environment.extend(change.variables().map(|(name, value)| (name.into(), value.into())));
        // `CI` keeps test runners out of watch mode. Python trusts bytecode by its source's size and whole
        // second, which two commits checked out one after the other can share.
        access
            .environment
            .extend([("CI", "true"), ("PYTHONDONTWRITEBYTECODE", "1")].map(|(k, v)| (k.into(), v.into())));
        let mut words = step.command.clone();
        // A Makefile expects the environment that set-up made to be active.
        if let Some(bin) = plan.setup_rows().find_map(|row| row.bin.as_ref())
            && !step.is_required()
            && step.kind != Kind::Setup
        {
            words.splice(..0, ["sh", "-c", r#"PATH="$PWD/$1:$PATH"; shift; exec "$@""#, "sh", bin].map(String::from));
        } else if words.first().is_some_and(|program| program.contains('/') && !program.starts_with('/')) {
            // The sandbox opens the program that it is given, and one in the checkout is the agent's choice.
            words.splice(..0, ["sh", "-c", r#"exec "$@""#, "sh"].map(String::from));
        }
        let log = self.log_file(step, change)?;
        let command = self.sandbox.command(role, &words, checkout.path(), &access)?;
        let output = command.deadline(step.timeout.0).log_to(&log).await?;
        let colour = match output.ending {
            Ending::Exited(0) => Colour::Green,
            Ending::Exited(126 | 127) | Ending::NotStarted(_) => Colour::None,
            Ending::Exited(_) if !step.is_required() && TABLE.says_tool_is_missing(&output.stderr) => Colour::None,
            _ => Colour::Red,
        };
        let (exit_code, ending) = match output.ending {
            Ending::Exited(code) => (Some(code), format!("exit status {code}")),
            Ending::TimedOut => (None, format!("no result within {}", step.timeout)),
            other => (None, other.to_string()),
        };
        Ok(Run { colour, exit_code, seconds: output.elapsed.as_secs_f64(), ending, log })
    }

    /// A checkout's git settings are written by whatever ran there, so git is confined too.
    fn confined(&self, checkout: &Worktree, words: &[&str]) -> Result<Command> {
        let command: Vec<String> = words.iter().map(|word| word.to_string()).collect();
        let command = self.sandbox.command(Role::Check, &command, checkout.path(), &checkout.access())?;
        // Where `.git` has been removed, git must not go on to a repository further up.
        let above = checkout.path().parent().unwrap_or(checkout.path());
        Ok(command.env("GIT_CEILING_DIRECTORIES", above).deadline(CHORE_DEADLINE))
    }

    pub(super) async fn chore(&self, checkout: &Worktree, words: &[&str], input: String) -> Result<String> {
        let output = self.confined(checkout, words)?.input(input).output().await;
        stdout_of(output, checkout.path())
    }

    pub(super) async fn status(&self, checkout: &Worktree) -> Result<Status> {
        let line =
            "git status --porcelain=v2 -z --branch --no-renames --untracked-files=normal --ignore-submodules=untracked";
        Ok(Status::parse(&self.chore(checkout, &line.split(' ').collect::<Vec<_>>(), String::new()).await?))
    }

    /// The names among `names` that a tracked file holds; all of them when git cannot say.
    pub(super) async fn mentioned(&self, checkout: &Worktree, names: &[&str]) -> Result<String> {
        let grep = ["git", "grep", "--no-color", "--recurse-submodules", "-IohF", "-f", "-"];
        let output = self.confined(checkout, &grep)?.input(names.join("\n")).output().await;
        Ok(match output.ending {
            Ending::Exited(0 | 1) => String::from_utf8_lossy(&output.stdout).into_owned(),
            _ => names.join("\n"),
        })
    }
}

fn stdout_of(output: Output, checkout: &Path) -> Result<String> {
    if output.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let error = Error::work(format!("git failed in {}", checkout.display())).cause(&output.ending);
    Err(error.cause(text::cut(output.stderr.trim(), 1000)))
}
