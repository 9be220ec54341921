//! The facts about the repository and this instance that every decision needs.

use std::sync::Arc;

use jiff::Timestamp;

use crate::claim::Claims;
use crate::config::{Settings, TrustMode};
use crate::github::{BranchPull, Repository, Thread};
use crate::marker;
use crate::model::{Branch, IssueNumber, Job, Login, PullState, RepoName};
use crate::trust::{ASK_LABEL, PLAN_LABEL, Trust};

#[derive(Debug, Clone)]
pub struct Rules {
    pub settings: Arc<Settings>,
    pub trust: Trust,
    /// The repository's present name, and then the one that the operator knows it by.
    pub names: [RepoName; 2],
    pub base: Branch,
    /// When this workspace was first used.
    pub since: Timestamp,
    /// When this run began, which is when `--issue` vouches.
    pub started_at: Timestamp,
    /// The operator cannot push here, and contributes from a fork.
    pub from_fork: bool,
}

impl Rules {
    pub fn trust(settings: &Settings, repository: &Repository, writers: Option<Vec<Login>>) -> Trust {
        let own_labels = [settings.trigger_label.as_str(), ASK_LABEL, PLAN_LABEL].map(String::from);
        Trust {
            reads_everyone: repository.is_private || settings.trust == TrustMode::Anyone,
            viewer: repository.viewer.clone(),
            writers,
            vouching_labels: own_labels.into_iter().chain(settings.labels.iter().cloned()).collect(),
        }
    }

    pub fn repo(&self) -> &RepoName {
        &self.names[0]
    }

    pub fn is_named(&self, issue: IssueNumber) -> bool {
        self.settings.issue == Some(issue)
    }

    pub fn claims<'a>(&self, thread: &'a Thread) -> Claims<'a> {
        Claims::read(thread, &self.trust, &self.names)
    }

    /// The issue that `pull` is bib's pull request for. Author, marker, branch, base and repository must agree.
    pub fn issue_of(&self, pull: &BranchPull) -> Option<IssueNumber> {
        // Anybody who can read a repository can open a pull request from one of its branches.
        let is_instances =
            pull.author.as_ref().is_some_and(Login::is_app) || self.trust.is_writer(pull.author.as_ref());
        let is_from_here = match self.from_fork {
            true => pull.viewer_did_author,
            false => (pull.viewer_did_author || is_instances) && !pull.is_cross_repository,
        };
        let issue = marker::pull_issue(&pull.body, &self.names);
        issue.filter(|_| issue == pull.branch.issue() && pull.base == self.base && is_from_here)
    }

    /// bib's pull request for this job: an open one, or else the newest.
    pub fn own_pull<'a>(&self, job: &Job, thread: &'a Thread) -> Option<&'a BranchPull> {
        // Once known, it stays bib's, whatever people make of its body or its base.
        let is_known = |pull: &BranchPull| job.pull.as_ref().is_some_and(|known| known.number == pull.number);
        let counts = |pull: &&BranchPull| {
            pull.branch == job.branch
                && (is_known(pull) || self.issue_of(pull) == Some(job.number()))
                && !job.progress.superseded.contains(&pull.number)
        };
        thread.on_branch.iter().filter(counts).min_by_key(|pull| pull.state != PullState::Open)
    }
}
