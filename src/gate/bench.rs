//! The checkouts that checks run in. No agent can write them, and each serves one job at a time.
//!
//! A checkout keeps its build output for the next commit. Build tools notice an edited source, but many do
//! not notice a deleted one, changed rules or a target that a failed run left half made. After those, only
//! output that is known to be safe stays.

use std::collections::BTreeSet;
use std::path::PathBuf;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::memory::{Purpose, source_of};
use super::plan::{Plan, Step};
use super::run::{Colour, Run, Status};
use super::setup::{Broken, unless_missing};
use super::table::TABLE;
use super::{Change, Gate};
use crate::error::Result;
use crate::event::Events;
use crate::git::{ChangeKind, Worktree};
use crate::model::{CommitId, Secret};
use crate::process::Role;

/// The numbers of the checkouts in use. It grows to as many as are ever needed at once.
#[derive(Default)]
pub struct Pool(Mutex<BTreeSet<usize>>);

struct Lease<'a> {
    pool: &'a Pool,
    number: usize,
}

impl Pool {
    /// Takes the lowest free number, whose checkout is the most used and so the warmest.
    fn lease(&self) -> Lease<'_> {
        let mut taken = self.0.lock();
        let number = (0..=taken.len()).find(|number| !taken.contains(number)).unwrap_or_default();
        taken.insert(number);
        Lease { pool: self, number }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.pool.0.lock().remove(&self.number);
    }
}

/// What a checkout's output was built from. It is off the disk while anything runs there.
#[derive(Serialize, Deserialize)]
struct Built {
    commit: CommitId,
    all_green: bool,
}

/// A checkout that is set up for a commit.
struct Ready {
    checkout: Worktree,
    built: Built,
    /// The checks' variables that its files name.
    mentions: String,
}

/// One job's use of the checkouts. It takes one only when a result is not remembered.
pub struct Bench<'a> {
    gate: &'a Gate,
    plan: &'a Plan,
    token: &'a Secret,
    events: &'a Events,
    lease: Option<Lease<'a>>,
    ready: Option<Ready>,
}

impl<'a> Bench<'a> {
    pub fn new(gate: &'a Gate, plan: &'a Plan, token: &'a Secret, events: &'a Events) -> Self {
        Self { gate, plan, token, events, lease: None, ready: None }
    }

    /// The check's result on `change.head`, unless that commit breaks the set-up.
    pub async fn run(&mut self, step: &Step, change: &Change, purpose: Purpose) -> Result<Result<Run, Broken<'a>>> {
        let gate = self.gate;
        let entry = gate.memory.entry(self.plan, step, &gate.mirror.history().tree_id(&change.head)?).await;
        if let Some(run) = entry.recall(purpose, change, &gate.log_file(step, change)?) {
            return Ok(Ok(run));
        }
        let mut ready = match self.ready.take().filter(|ready| ready.built.commit == change.head) {
            Some(ready) => ready,
            None => match self.prepare(change).await? {
                Ok(ready) => ready,
                Err(broken) => return Ok(Err(broken)),
            },
        };
        let note = self.note();
        unless_missing(fs_err::remove_file(&note))?;
        let mut run = gate.execute(self.plan, step, Role::Check, change, &ready.checkout).await?;
        let meddling = meddling(gate.status(&ready.checkout).await.ok(), &change.head);
        if let Some(what) = &meddling
            && run.colour != Colour::None
        {
            run.fail(format!(
                "{}, and it {what}; a check must leave the commit and its files as they were",
                run.ending
            ));
        }
        let sources: String = self.plan.setup.iter().chain([step]).map(source_of).collect();
        entry.remember(purpose, change, &run, &(sources + &ready.mentions))?;
        if meddling.is_none() {
            self.shelter_output(&ready.checkout).await?;
            ready.built.all_green &= run.colour == Colour::Green;
            gate.memory.write(&note, &serde_json::to_vec(&ready.built).expect("plain data"))?;
            self.ready = Some(ready);
        }
        Ok(Ok(run))
    }

    /// The check's colour on the base.
    pub async fn on_base(&mut self, step: &Step, change: &Change) -> Result<Colour> {
        match self.run(step, &change.at(&change.base), Purpose::Compare).await? {
            Ok(run) => Ok(run.colour),
            Err(broken) => Err(self.gate.cannot_set_up(&broken)),
        }
    }

    fn name(&mut self) -> String {
        let pool = &self.gate.pool;
        format!("checks-{}", self.lease.get_or_insert_with(|| pool.lease()).number)
    }

    fn note(&mut self) -> PathBuf {
        self.gate.memory.note(&self.name())
    }

    async fn prepare(&mut self, change: &Change) -> Result<Result<Ready, Broken<'a>>> {
        let mut checkout = self.check_out(&change.head).await?;
        if let Some(broken) = self.install(Role::Check, change, &checkout).await? {
            match self.prepare_from_base(change, broken).await? {
                Ok(prepared) => checkout = prepared,
                Err(broken) => return Ok(Err(broken)),
            }
        }
        let mentions = self.gate.mentioned(&checkout, &change.variables().map(|(name, _)| name)).await?;
        Ok(Ok(Ready { checkout, built: Built { commit: change.head.clone(), all_green: true }, mentions }))
    }

    /// Set-up has failed: because of the change, for want of `allow.setup`, or for a reason that stops bib.
    async fn prepare_from_base(&mut self, change: &Change, broken: Broken<'a>) -> Result<Result<Worktree, Broken<'a>>> {
        let (gate, base) = (self.gate, change.at(&change.base));
        let on_base = if change.head == change.base {
            broken
        } else {
            let checkout = self.check_out(&base.head).await?;
            match self.install(Role::Check, &base, &checkout).await? {
                Some(on_base) => on_base,
                None => return Ok(Err(broken)),
            }
        };
        let grants = &gate.allow.setup;
        if grants.read.is_empty() && grants.write.is_empty() && grants.environment.is_empty() {
            return Err(gate.cannot_set_up(&on_base));
        }
        // Agents' code has run in this checkout, and nothing that it left may meet the grants.
        let name = self.name();
        let used = gate.mirror.scratch_checkout(&name, &base.head, self.token).await?;
        let checkout = self.replace(used, &base.head).await?;
        if let Some(broken) = self.install(Role::TrustedSetup, &base, &checkout).await? {
            return Err(gate.cannot_set_up(&broken));
        }
        self.shelter_output(&checkout).await?;
        let checkout = gate.mirror.scratch_checkout(&name, &change.head, self.token).await?;
        let changes = gate.mirror.history().changes(&change.base, &change.head)?;
        if changes.iter().any(|file| self.plan.installs_from(&file.path))
            && let Some(broken) = self.install(Role::Check, change, &checkout).await?
        {
            return Ok(Err(broken));
        }
        Ok(Ok(checkout))
    }

    async fn install(&self, role: Role, change: &Change, checkout: &Worktree) -> Result<Option<Broken<'a>>> {
        self.gate.install(self.plan, role, change, checkout, &Status::default(), self.events).await
    }

    /// Checks `commit` out, and removes the output that could be stale for it.
    async fn check_out(&mut self, commit: &CommitId) -> Result<Worktree> {
        let (gate, note) = (self.gate, self.note());
        let built: Option<Built> = fs_err::read(&note).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        unless_missing(fs_err::remove_file(&note))?;
        let checkout = gate.mirror.scratch_checkout(&self.name(), commit, self.token).await?;
        if checkout.is_new() {
            return Ok(checkout);
        }
        let mut kept: Vec<&String> = TABLE.output.self_checking.iter().collect();
        if let Some(built) = built
            && let Ok(changes) = gate.mirror.history().changes(&built.commit, commit)
            && !changes.iter().any(|file| self.plan.installs_from(&file.path))
        {
            let unnoticed =
                |kind, path: &str| kind == &ChangeKind::Deleted || TABLE.paths.often_untracked.matches(path);
            if built.all_green && !changes.iter().any(|file| unnoticed(&file.kind, &file.path)) {
                return Ok(checkout);
            }
            kept.extend(&TABLE.output.installed);
        }
        let mut words = vec!["git", "clean", "-ffdxq"];
        words.extend(kept.iter().flat_map(|pattern| ["-e", pattern.as_str()]));
        match gate.chore(&checkout, &words, String::new()).await {
            Ok(_) => Ok(checkout),
            Err(_) => self.replace(checkout, commit).await,
        }
    }

    /// A checkout of `commit` in which nothing of `used` is left.
    async fn replace(&mut self, used: Worktree, commit: &CommitId) -> Result<Worktree> {
        let removal = tokio::task::spawn_blocking(move || fs_err::remove_dir_all(used.path()));
        unless_missing(removal.await.map_err(std::io::Error::other)?)?;
        self.gate.mirror.scratch_checkout(&self.name(), commit, self.token).await
    }

    /// Only ignored files outlast a checkout, so the costly folders are made to ignore themselves.
    async fn shelter_output(&self, checkout: &Worktree) -> Result<()> {
        let is_exposed = |folder: &&str| {
            let path = checkout.path().join(folder);
            path.is_dir() && !path.is_symlink() && !path.join(".gitignore").exists()
        };
        let folders: Vec<&str> = TABLE.output.costly.iter().map(String::as_str).filter(is_exposed).collect();
        if !folders.is_empty() {
            let script =
                r#"for folder; do [ -n "$(git ls-files "$folder")" ] || echo '*' > "$folder/.gitignore"; done"#;
            self.gate.chore(checkout, &[&["sh", "-c", script, "sh"], &folders[..]].concat(), String::new()).await?;
        }
        Ok(())
    }
}

/// What a check did that it must not do. New files are let be: many tools leave some.
fn meddling(status: Option<Status>, commit: &CommitId) -> Option<String> {
    match status {
        None => Some("damaged the checkout".into()),
        Some(status) if status.head != commit.as_str() => Some("moved HEAD".into()),
        Some(status) if status.altered.is_empty() => None,
        Some(status) => Some(format!("altered {}", crate::text::cut(&status.altered.join(", "), 300))),
    }
}
