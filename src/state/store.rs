//! The state folder: its identity, its jobs, and the files that go with them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::GoState;
use super::file::{self, Durability};
use crate::config::Workspace;
use crate::error::{Error, ErrorKind, Result};
use crate::event::Events;
use crate::model::{Branch, IssueNumber, Job, RepoName};

pub const FORMAT: u32 = 2;

/// What a state folder is for. It guards against mixing up two repositories' jobs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub format: u32,
    pub remote: String,
    pub branch: Branch,
    pub directory: PathBuf,
    pub repo: RepoName,
    pub host: String,
    /// GitHub's id for the repository, which outlives a rename.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repo_id: Option<String>,
    /// When this program first used the folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
}

#[derive(Clone)]
pub struct Store {
    workspace: Workspace,
    /// The jobs of a Go workspace that has not been converted yet.
    go_jobs: Arc<OnceLock<Option<BTreeMap<IssueNumber, Job>>>>,
}

impl Store {
    pub fn new(workspace: &Workspace) -> Self {
        Self { workspace: workspace.clone(), go_jobs: Arc::default() }
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.workspace.state.join(name)
    }

    fn job_path(&self, issue: IssueNumber) -> PathBuf {
        self.path(&format!("jobs/{issue}.json"))
    }

    pub fn identity(&self) -> Result<Option<Identity>> {
        let path = self.path("state.json");
        let identity = file::read_json::<Identity>(&path).map_err(|error| match error.kind {
            ErrorKind::Issue => error.with_kind(ErrorKind::Setup).hint("restore it from a backup, or move it away"),
            _ => error,
        })?;
        match identity {
            Some(Identity { format, .. }) if format > FORMAT => {
                Err(Error::setup(format!("`{}` has format {format}, from a later release", path.display()))
                    .hint("upgrade bib"))
            }
            identity => Ok(identity),
        }
    }

    pub fn save_identity(&self, identity: &Identity) -> Result<()> {
        file::write_json(&self.path("state.json"), identity)
    }

    fn go_jobs(&self) -> Result<Option<&BTreeMap<IssueNumber, Job>>> {
        if self.go_jobs.get().is_none() {
            let jobs = GoState::read(self)?.map(|state| state.jobs);
            self.go_jobs.get_or_init(|| jobs);
        }
        Ok(self.go_jobs.get().and_then(Option::as_ref))
    }

    pub fn numbers(&self) -> Result<Vec<IssueNumber>> {
        if let Some(jobs) = self.go_jobs()? {
            return Ok(jobs.keys().copied().collect());
        }
        let number = |path: &PathBuf| path.file_stem()?.to_str()?.parse().ok();
        let mut numbers: Vec<_> = file::list(&self.path("jobs"), "json")?.iter().filter_map(number).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub fn job(&self, issue: IssueNumber) -> Result<Option<Job>> {
        match self.go_jobs()? {
            Some(jobs) => Ok(jobs.get(&issue).cloned()),
            None => file::read_json(&self.job_path(issue)),
        }
    }

    pub fn has_job(&self, issue: IssueNumber) -> bool {
        self.job_path(issue).exists()
    }

    /// Every job that can be read, one at a time. The others are reported.
    pub fn jobs(&self, events: &Events) -> Result<impl Iterator<Item = Job> + use<>> {
        let (store, events) = (self.clone(), events.clone());
        let readable = move |issue| store.job(issue).inspect_err(|error| events.warn(error.to_string())).ok()?;
        Ok(self.numbers()?.into_iter().filter_map(readable))
    }

    /// A job's JSON as saved, checked for syntax only, which is several times quicker than [`Self::job`].
    pub fn job_text(&self, issue: IssueNumber) -> Result<Option<String>> {
        if let Some(jobs) = self.go_jobs()? {
            return Ok(jobs.get(&issue).map(serde_json::to_string_pretty).transpose().map_err(io::Error::from)?);
        }
        let text = file::read_json::<Box<serde_json::value::RawValue>>(&self.job_path(issue))?;
        Ok(text.map(|raw| Box::<str>::from(raw).into()))
    }

    /// As [`Self::job`], for the holder of the lock: a damaged file is reported and moved out of the way.
    pub fn job_or_set_aside(&self, issue: IssueNumber, events: &Events) -> Result<Option<Job>> {
        match self.job(issue) {
            Err(damage) if damage.kind == ErrorKind::Issue => {
                let aside = self.path(&format!("jobs/{issue}.json.damaged-{}", Timestamp::now().as_second()));
                fs_err::rename(self.job_path(issue), &aside)?;
                events.about(issue).warn(format!("{damage}; it is kept as `{}`", aside.display()));
                Ok(None)
            }
            other => other,
        }
    }

    pub fn save(&self, job: &Job) -> Result<()> {
        file::write_json(&self.job_path(job.number()), job)
    }

    pub fn remove(&self, issue: IssueNumber) -> Result<()> {
        file::remove(&self.job_path(issue))
    }

    pub fn save_pull_text(&self, issue: IssueNumber, markdown: &str) -> Result<()> {
        let path = self.workspace.evidence(issue).join("pull-request.md");
        file::replace(&path, markdown.as_bytes(), Durability::Unsynced)
    }

    /// What was spent lately, on all issues.
    pub fn ledger<T: DeserializeOwned + Default>(&self) -> Result<T> {
        let ledger = file::read_json(&self.path("ledger.json"));
        Ok(ledger.map_err(|error| error.hint("move it away; the daily budget then starts anew"))?.unwrap_or_default())
    }

    pub fn save_ledger(&self, ledger: &impl Serialize) -> Result<()> {
        file::write_json(&self.path("ledger.json"), ledger)
    }

    /// The recipes that agents wrote. They were paid for, so they are no cache, but a damaged file only costs that.
    pub fn recipes<T: DeserializeOwned + Default>(&self) -> T {
        file::read_json(&self.path("recipes.json")).ok().flatten().unwrap_or_default()
    }

    pub fn save_recipes(&self, recipes: &impl Serialize) -> Result<()> {
        file::write_json(&self.path("recipes.json"), recipes)
    }

    /// A cache that cannot be read is as good as none.
    pub fn cache<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        file::read_json(&self.cache_path(name)).ok().flatten()
    }

    pub fn save_cache(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let bytes = serde_json::to_vec(value).map_err(io::Error::from)?;
        file::replace(&self.cache_path(name), &bytes, Durability::Unsynced)
    }

    fn cache_path(&self, name: &str) -> PathBuf {
        self.workspace.caches().join(format!("{name}.json"))
    }

    /// Free bytes on the fuller of the workspace's two disks.
    pub fn free_space(&self) -> Result<u64> {
        let free = |folder: &Path| fs2::available_space(folder.ancestors().find(|f| f.exists()).unwrap_or(folder));
        Ok(free(&self.workspace.state)?.min(free(&self.workspace.directory)?))
    }
}
