//! What CI says about a commit. Check runs and commit statuses are two systems; here they are one list.

use std::collections::{BTreeMap, HashSet};

use backon::Retryable;
use serde::Deserialize;

use super::transport::{Call, root_cause};
use super::{GitHub, RetryPolicy, backoff};
use crate::error::{Error, ErrorKind, Result};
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
    html_url: Option<String>,
    app: Option<App>,
    output: Option<Output>,
}

impl CheckRun {
    /// The run of an Actions workflow that it belongs to.
    fn workflow_run(&self) -> Option<u64> {
        self.html_url.as_ref()?.split_once("/actions/runs/")?.1.split('/').next()?.parse().ok()
    }
}

#[derive(Deserialize)]
struct WorkflowRuns {
    workflow_runs: Vec<WorkflowRun>,
}

#[derive(Deserialize)]
struct WorkflowRun {
    id: u64,
    workflow_id: u64,
    event: String,
}

/// A later run replaces an earlier one of the same name, workflow and event. Other workflows may use the name too.
fn latest(mut runs: Vec<CheckRun>, workflows: &[WorkflowRun]) -> impl Iterator<Item = CiJob> {
    runs.sort_by_key(|run| run.id);
    let key = |run: &CheckRun| {
        let workflow = workflows.iter().find(|workflow| Some(workflow.id) == run.workflow_run());
        (run.name.clone(), workflow.map(|workflow| (workflow.workflow_id, workflow.event.clone())))
    };
    runs.into_iter().map(|run| (key(&run), run)).collect::<BTreeMap<_, _>>().into_values().map(CiJob::from)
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
        let of_commit = |list| self.repo_query(&["commits", commit.as_str(), list], &[("per_page", "100")]);
        let (runs, statuses) = tokio::try_join!(
            self.if_readable::<CheckRuns>("check runs", of_commit("check-runs")),
            self.if_readable::<Statuses>("commit statuses", of_commit("status"))
        )?;
        let runs: Vec<_> = runs.into_iter().flat_map(|page| page.check_runs).collect();
        let mut names = HashSet::new();
        let mut workflows = Vec::new();
        if runs.iter().any(|run| run.workflow_run().is_some() && !names.insert(&run.name)) {
            let url = self.repo_query(&["actions", "runs"], &[("head_sha", commit.as_str()), ("per_page", "100")]);
            let pages = self.if_readable::<WorkflowRuns>("workflow runs", url).await?;
            workflows.extend(pages.into_iter().flat_map(|page| page.workflow_runs));
        }
        let statuses = statuses.into_iter().flat_map(|page| page.statuses).map(CiJob::from);
        Ok(latest(runs, &workflows).chain(statuses).collect())
    }

    /// A token may lack the right to a list: a fine-grained one can never read check runs.
    async fn if_readable<T: serde::de::DeserializeOwned>(&self, list: &'static str, url: url::Url) -> Result<Vec<T>> {
        if self.forbidden_lists.lock().contains(list) {
            return Ok(Vec::new());
        }
        match self.poll_pages(url).await {
            Err(error) if error.kind == ErrorKind::Setup => {
                if self.forbidden_lists.lock().insert(list) {
                    self.events.warn(format!("bib cannot read {list}, so it may miss red CI: {error}"));
                }
                Ok(Vec::new())
            }
            other => other,
        }
    }

    /// Logs lie on another host, which a firewall may block for good, so a download gets only a few tries.
    pub async fn job_log(&self, job: u64) -> Result<String> {
        let download = || RetryPolicy::Brief.during(self.download_log(job));
        download.retry(backoff().take(5)).when(|error: &Error| error.kind == ErrorKind::Outside).await
    }

    async fn download_log(&self, job: u64) -> Result<String> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_green_job_hides_a_red_one_of_its_name_only_in_its_own_workflow() {
        let run = |id, conclusion: &str| CheckRun {
            id,
            name: "test".into(),
            conclusion: Some(conclusion.into()),
            html_url: Some(format!("https://example.com/acme/reef/actions/runs/{id}/job/{id}")),
            app: None,
            output: None,
        };
        let is_red = |second_workflow| {
            let workflow = |id, workflow_id| WorkflowRun { id, workflow_id, event: "push".into() };
            let workflows = [workflow(1, 7), workflow(2, second_workflow)];
            latest(vec![run(2, "success"), run(1, "failure")], &workflows).any(|job| job.state != CiState::NotRed)
        };
        assert_eq!((is_red(7), is_red(8)), (false, true));
    }
}
