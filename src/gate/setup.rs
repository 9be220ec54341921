//! Set-up: installing what a project needs, without leaving its checkout looking edited.

use std::io::ErrorKind;

use super::plan::{Plan, Step};
use super::run::{Colour, Run, Status};
use super::{Change, Gate};
use crate::error::{Error, Result};
use crate::event::Events;
use crate::git::Worktree;
use crate::model::{CommitId, IssueNumber, Secret, sha256_hex};
use crate::process::Role;
use crate::text::{self, Secrets};

/// A set-up command that failed.
pub struct Broken<'a> {
    pub step: &'a Step,
    pub run: Run,
}

impl Gate {
    /// Readies `worktree` for the agent. `pristine` says that it is new, and exactly `base`.
    ///
    /// This begins an attempt, so the issue's red results are forgotten: a flaky check gets another chance.
    pub async fn set_up(
        &self,
        plan: &Plan,
        issue: IssueNumber,
        base: &CommitId,
        worktree: &Worktree,
        pristine: bool,
        events: &Events,
    ) -> Result<()> {
        self.memory.forget_failures(issue)?;
        // A worktree whose first set-up never ended has seen no agent, although it is no longer new.
        let place = sha256_hex(worktree.path().as_os_str().as_encoded_bytes());
        let unfinished = self.memory.note(&format!("unfinished-{}", &place[..16]));
        if !plan.setup.is_empty() {
            let mut before = if pristine { Status::default() } else { self.status(worktree).await? };
            let untouched = pristine || (unfinished.exists() && before.head == base.as_str());
            let head = if pristine { base.clone() } else { CommitId(before.head.clone()) };
            if untouched {
                before.untracked.clear();
                self.memory.write(&unfinished, b"")?;
            }
            let role = if untouched { Role::TrustedSetup } else { Role::Check };
            let change = Change { issue, base: base.clone(), head };
            match self.install(plan, role, &change, worktree, &before, events).await? {
                Some(broken) if untouched => return Err(self.cannot_set_up(&broken)),
                // The agent's earlier edits may be the cause, and only the agent can mend those.
                Some(Broken { step, run }) => {
                    events.warn(format!("set-up `{}` failed on the work so far; see {}", step.name, run.log.display()));
                }
                None => {}
            }
        }
        unless_missing(fs_err::remove_file(unfinished))
    }

    /// Runs the set-up commands up to the first that fails, then tidies up after them.
    pub(super) async fn install<'a>(
        &self,
        plan: &'a Plan,
        role: Role,
        change: &Change,
        checkout: &Worktree,
        before: &Status,
        events: &Events,
    ) -> Result<Option<Broken<'a>>> {
        if plan.setup.is_empty() {
            return Ok(None);
        }
        let mut broken = None;
        for step in &plan.setup {
            events.info(format!("setting up: {}", step.name));
            let run = self.execute(plan, step, role, change, checkout).await?;
            match run.colour {
                Colour::Green => {}
                Colour::None if !step.is_required() => {
                    events.warn(format!("passing over `{}`: a program that it needs is not installed", step.name));
                }
                _ => {
                    broken = Some(Broken { step, run });
                    break;
                }
            }
        }
        self.tidy(plan, checkout, before).await?;
        Ok(broken)
    }

    /// Has git ignore the files that are new since `before`, and takes back the edits to tracked ones.
    async fn tidy(&self, plan: &Plan, checkout: &Worktree, before: &Status) -> Result<()> {
        let after = self.status(checkout).await?;
        let litter = after.untracked.iter().filter(|path| !before.untracked.contains(path));
        let mut patterns: Vec<String> = litter.map(|path| ignore_pattern(path)).collect();
        if checkout.is_new() {
            patterns.extend(plan.setup_rows().flat_map(|row| row.leaves.iter().cloned()));
        }
        if !patterns.is_empty() {
            let append = r#"file=$(git rev-parse --git-path info/exclude) && mkdir -p "${file%/*}" && cat >> "$file""#;
            self.chore(checkout, &["sh", "-c", append], format!("\n{}\n", patterns.join("\n"))).await?;
        }
        let edited: String =
            after.altered.iter().filter(|path| !before.altered.contains(path)).flat_map(|path| [path, "\0"]).collect();
        if !edited.is_empty() {
            let restore =
                "git --literal-pathspecs restore --staged --worktree --pathspec-from-file=- --pathspec-file-nul";
            self.chore(checkout, &restore.split(' ').collect::<Vec<_>>(), edited).await?;
        }
        Ok(())
    }

    pub(super) fn cannot_set_up(&self, Broken { step, run }: &Broken) -> Error {
        let granted = self.allow.setup.environment.iter().filter_map(|name| std::env::var(name).ok());
        let secrets = Secrets::default().with(granted.map(Secret::new));
        let error = Error::setup(format!("set-up `{}` failed on the starting commit ({})", step.line(), run.ending));
        let output = text::telling_part(&secrets.mask(&run.output()), 3000);
        let error = if output.trim().is_empty() { error } else { error.cause(output.trim()) };
        error.hint(format!(
            "if it needs a private registry, grant its files or variables under `allow.setup`; otherwise name \
             commands that work under `checks` (`{{}}` for none). The whole output is in {}",
            run.log.display()
        ))
    }
}

/// The ignore pattern for exactly this path.
fn ignore_pattern(path: &str) -> String {
    let mut pattern = String::from("/");
    for c in path.chars() {
        match c {
            '\\' | '*' | '?' | '[' | ' ' => pattern.extend(['\\', c]),
            '\n' | '\r' => pattern.push('?'),
            _ => pattern.push(c),
        }
    }
    pattern
}

/// For removals: what is not there is as good as removed.
pub fn unless_missing(removal: std::io::Result<()>) -> Result<()> {
    match removal {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}
