//! What CI says about a commit. Check runs and commit statuses are two systems; here they are one list.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::transport::{Call, root_cause};
use super::{GitHub, locked};
use crate::error::{Error, Owner, Result};
use crate::model::{CommitId, RedJob};
use crate::process::Excerpt;

/// A log is read whole, but only this much of its start and end is kept.
const MAX_LOG_BYTES: usize = 4 << 20;

#[derive(Debug, Clone, PartialEq)]
pub struct CiJob {
    pub name: String,
    pub state: CiState,
}

#[derive(Debug, Clone, PartialEq)]
pub enum CiState {
    Unfinished,
    Red(RedJob),
    /// Also skipped, cancelled, or anything else that no commit would mend.
    NotRed,
}

#[derive(Deserialize)]
struct CheckRuns {
    check_runs: Vec<CheckRun>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
    app: Option<App>,
    output: Option<Output>,
}

#[derive(Deserialize)]
struct App {
    slug: Option<String>,
}

#[derive(Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct Statuses {
    statuses: Vec<Status>,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
}

impl From<CheckRun> for CiJob {
    fn from(run: CheckRun) -> Self {
        let state = match run.conclusion.as_deref() {
            None => CiState::Unfinished,
            Some("failure" | "timed_out") => {
                let is_actions = run.app.is_some_and(|app| app.slug.as_deref() == Some("github-actions"));
                let words = run.output.into_iter().flat_map(|output| [output.title, output.summary, output.text]);
                let summary = crate::text::cut(&words.flatten().collect::<Vec<_>>().join("\n"), 4000).into_owned();
                CiState::Red(RedJob { name: run.name.clone(), actions_job: is_actions.then_some(run.id), summary })
            }
            Some(_) => CiState::NotRed,
        };
        Self { name: run.name, state }
    }
}

impl From<Status> for CiJob {
    fn from(status: Status) -> Self {
        let (name, summary) = (status.context, status.description.unwrap_or_default());
        let state = match status.state.as_str() {
            "pending" => CiState::Unfinished,
            "failure" | "error" => CiState::Red(RedJob { name: name.clone(), actions_job: None, summary }),
            _ => CiState::NotRed,
        };
        Self { name, state }
    }
}

impl GitHub {
    /// The latest run of each job on `commit`. Free while unchanged.
    pub async fn ci(&self, commit: &CommitId) -> Result<Vec<CiJob>> {
        let (runs, statuses) = tokio::try_join!(
            self.if_readable::<CheckRuns>(commit, "check-runs"),
            self.if_readable::<Statuses>(commit, "status")
        )?;
        let mut runs: Vec<_> = runs.into_iter().flat_map(|page| page.check_runs).collect();
        runs.sort_by_key(|run| run.id);
        let statuses = statuses.into_iter().flat_map(|page| page.statuses).map(CiJob::from);
        let jobs = runs.into_iter().map(CiJob::from).chain(statuses);
        Ok(jobs.map(|job| (job.name.clone(), job)).collect::<BTreeMap<_, _>>().into_values().collect())
    }

    /// A token may lack the right to one of the two lists: a fine-grained one can never read check runs.
    async fn if_readable<T: serde::de::DeserializeOwned>(
        &self,
        commit: &CommitId,
        list: &'static str,
    ) -> Result<Vec<T>> {
        if locked(&self.forbidden_lists).contains(list) {
            return Ok(Vec::new());
        }
        match self.poll_pages(self.repo_query(&["commits", commit.as_str(), list], &[("per_page", "100")])).await {
            Err(error) if error.owner == Owner::Setup => {
                if locked(&self.forbidden_lists).insert(list) {
                    self.events.warn(format!("bib cannot read commits' `{list}`, so it will miss red CI: {error}"));
                }
                Ok(Vec::new())
            }
            other => other,
        }
    }

    pub async fn job_log(&self, job: u64) -> Result<String> {
        let reply = self.send(&Call::get(self.repo_url(&["actions", "jobs", &job.to_string(), "logs"]))).await?;
        let mut log = Excerpt::new(MAX_LOG_BYTES);
        match reply.header("location").filter(|_| reply.status.is_redirection()) {
            // The address is signed, and gets no token.
            Some(location) => {
                let failed = |error: reqwest::Error| {
                    Error::outside("could not download the log").cause(root_cause(&error.without_url()))
                };
                let response = self.http.get(location).send().await.and_then(reqwest::Response::error_for_status);
                let mut response = response.map_err(failed)?;
                while let Some(chunk) = response.chunk().await.map_err(failed)? {
                    log.push(&chunk);
                }
            }
            None => log.push(&reply.accepted()?.body),
        }
        Ok(log.text())
    }
}
