//! A job: all that bib remembers about one issue. Its JSON is the Go bib's, with more keys.

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Branch, CheckSettings, CommentId, CommitId, Evidence, Handled, HoldReason, IssueNumber, Login, Progress,
    PullNumber, Receipt, RepoName, SessionId, Status, Token, Turn, Usage, is_default, null_as_default,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub issue: Issue,
    /// Whether `issue` holds text that somebody vouched for. If not, no agent may read it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vouched: bool,
    pub branch: Branch,
    /// The commit of the base branch that the work starts from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base: Option<CommitId>,
    #[serde(flatten)]
    pub progress: Progress,
    /// Why the last attempt failed, or why the job is held. It may quote output, so it stays on this machine.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<String>,
    /// Of the pull request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub result: Option<Receipt>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub claim: Option<Claim>,
    /// The claim has changed and its comment has yet to show it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claim_pending: bool,
    /// The claim is held and has yet to win its election.
    #[serde(default, skip_serializing_if = "is_default")]
    pub electing: bool,
    /// Work that has begun and not ended. A restart resumes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: Option<Attempt>,
    /// As they were when the work began, so that a later run with other settings cannot swap the checks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub check_settings: Option<CheckSettings>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence: Option<Evidence>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pull: Option<Pull>,
    /// The worktree's latest commit that is known to be on GitHub.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pushed: Option<CommitId>,
    /// The author's latest conversation, to resume.
    #[serde(default, skip_serializing_if = "is_default")]
    pub session: Option<SessionId>,
    /// The operator cannot push to the repository, and contributes through a fork.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_fork: bool,
    /// That fork, once it exists.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fork: Option<RepoName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub turns: Vec<Turn>,
    /// How many of `turns` came before the last retry, and so are outside the budget.
    #[serde(default, skip_serializing_if = "is_default")]
    pub turns_before_retry: usize,
    /// Writes that GitHub has yet to confirm, in the order in which they go out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outbox: Vec<Write>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub story: Vec<Entry>,
}

impl Job {
    pub fn new(issue: Issue, branch: Branch) -> Self {
        Self {
            issue,
            vouched: false,
            branch,
            base: None,
            progress: Progress::default(),
            failure: None,
            url: None,
            result: None,
            claim: None,
            claim_pending: false,
            electing: false,
            attempt: None,
            check_settings: None,
            evidence: None,
            pull: None,
            pushed: None,
            session: None,
            from_fork: false,
            fork: None,
            turns: Vec::new(),
            turns_before_retry: 0,
            outbox: Vec::new(),
            story: Vec::new(),
        }
    }

    pub fn number(&self) -> IssueNumber {
        self.issue.number
    }

    /// Everything spent on this issue.
    pub fn usage(&self) -> Usage {
        self.turns.iter().map(|turn| turn.usage).sum()
    }

    pub fn has_undelivered_writes(&self) -> bool {
        self.claim_pending || !self.outbox.is_empty()
    }

    pub fn open_pull(&self) -> Option<&Pull> {
        self.pull.as_ref().filter(|pull| pull.state == PullState::Open)
    }

    pub fn hold(&self) -> Option<&HoldReason> {
        self.progress.hold.as_ref().map(|hold| &hold.reason)
    }

    pub fn lift_hold(&mut self) {
        self.progress.status = if self.open_pull().is_some() { Status::Submitted } else { Status::Pending };
        self.progress.hold = None;
    }

    /// As [`Self::renew`], with a new budget and the present settings' checks too.
    pub fn retry(&mut self) {
        self.renew();
        self.check_settings = None;
        self.turns_before_retry = self.turns.len();
        // A result is checked again, since somebody may have mended it by hand.
        self.attempt.iter_mut().filter(|attempt| attempt.has_result()).for_each(|attempt| attempt.step = Step::Gate);
        (self.progress.handled.red_head, self.progress.handled.conflicting_base) = (None, None);
    }

    /// Gives the job its attempts and rounds anew, and lifts any hold.
    pub fn renew(&mut self) {
        self.lift_hold();
        (self.progress.tries, self.progress.retry_at, self.progress.rounds) = (0, None, 0);
    }

    /// Starts over on a new branch. Pull requests opened before `at` no longer count.
    pub fn start_fresh(&mut self, base: &Branch, at: Timestamp) {
        self.progress.superseded.extend(self.pull.as_ref().map(|pull| pull.number));
        self.progress.fresh_at = Some(at);
        self.progress.generation += 1;
        self.leave_branch(base);
        self.retry();
    }

    /// Moves to the branch of the present generation, forgetting the work on the last one.
    pub fn leave_branch(&mut self, base: &Branch) {
        self.branch = base.for_issue(self.number(), self.progress.generation);
        (self.base, self.pull, self.url, self.attempt, self.pushed) = (None, None, None, None, None);
        (self.result, self.evidence, self.failure, self.session) = (None, None, None, None);
    }

    /// Adds a line to the story that `bib show` tells.
    pub fn tell(&mut self, at: Timestamp, text: impl Into<String>) {
        self.story.push(Entry { at, text: text.into() });
    }
}

/// The issue as it read when work on it last began.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Issue {
    pub number: IssueNumber,
    pub title: String,
    pub body: String,
    pub html_url: String,
    pub state: IssueState,
    pub locked: bool,
    #[serde(default, deserialize_with = "null_as_default")]
    pub labels: Vec<Label>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IssueState {
    #[serde(alias = "OPEN")]
    Open,
    #[serde(alias = "CLOSED")]
    Closed,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    pub name: String,
}

impl Label {
    /// Label names are unique ignoring case.
    pub fn is(&self, name: &str) -> bool {
        self.name.chars().flat_map(char::to_lowercase).eq(name.chars().flat_map(char::to_lowercase))
    }
}

/// bib's pull request for a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pull {
    pub number: PullNumber,
    pub state: PullState,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, Serialize, Deserialize)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum PullState {
    #[serde(alias = "OPEN")]
    Open,
    #[serde(alias = "MERGED")]
    Merged,
    #[serde(alias = "CLOSED")]
    Closed,
}

/// A lease on an issue, as it stands in the hidden marker of a comment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub token: Token,
    #[serde(default, skip_serializing_if = "is_default")]
    pub comment_id: Option<CommentId>,
    pub repo: RepoName,
    pub issue: IssueNumber,
    pub status: ClaimStatus,
    pub expires_at: Timestamp,
    /// Already safe to publish.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detail: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: Option<String>,
    /// The Go bib neither writes nor reads this.
    #[serde(default, deserialize_with = "readable_progress", skip_serializing_if = "is_default")]
    pub job: Option<Progress>,
}

/// A later release may record what this one cannot read. Its lease must hold all the same.
fn readable_progress<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Progress>, D::Error> {
    Ok(serde_json::from_value(serde_json::Value::deserialize(deserializer)?).ok())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClaimStatus {
    Working,
    Done,
    Released,
}

/// One run through the pipeline.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub task: Task,
    pub step: Step,
    /// What writers asked for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requests: Vec<Request>,
    /// What counts as handled once this attempt has ended.
    pub handles: Handled,
    /// Approval given ahead, so that the change is not held again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: Option<Approval>,
    /// It was asked for on the pull request, so the answer goes there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_pull: bool,
    /// How often the model service failed it, other than by a quota with a stated end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub model_failures: u32,
}

impl Attempt {
    pub fn new(task: Task, handles: Handled) -> Self {
        Self {
            task,
            step: Step::Agent,
            requests: Vec::new(),
            handles,
            approval: None,
            on_pull: false,
            model_failures: 0,
        }
    }

    /// The agent has done its part, which is not to be paid for again.
    pub fn has_result(&self) -> bool {
        self.step != Step::Agent
    }

    /// The model service has failed it twice, so the issue itself may be the cause.
    pub fn is_suspect(&self) -> bool {
        self.model_failures >= 2
    }
}

/// What an attempt is for. Tasks differ in their brief and in what becomes of the result.
#[derive(Debug, Clone, PartialEq, Display, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Task {
    #[display("fix")]
    Fix,
    #[display("plan")]
    Plan,
    #[display("answer")]
    Ask,
    #[display("split")]
    Split,
    /// Read bib's pull request and comment on it.
    #[display("review")]
    Review,
    #[display("follow-up")]
    FollowUp { red: Vec<RedJob>, conflict: bool },
    /// The unprompted rounds are spent: say so, once.
    #[display("ask for a person")]
    HandOver,
}

impl Task {
    /// Whether it leads towards a first pull request, and so spends the issue's attempts.
    pub fn works_on_issue(&self) -> bool {
        matches!(self, Self::Fix | Self::Plan)
    }

    /// Whether the agent works on the job's branch, as opposed to a throwaway checkout.
    pub fn commits(&self) -> bool {
        matches!(self, Self::Fix | Self::FollowUp { .. })
    }
}

/// A CI job that failed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RedJob {
    pub name: String,
    /// Of a GitHub Actions job, whose log can be fetched.
    pub actions_job: Option<u64>,
    /// The job's own account of the failure.
    pub summary: String,
}

/// Where an attempt resumes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "at", rename_all = "snake_case")]
pub enum Step {
    Agent,
    /// The agent has finished, and its receipt is the job's `result`.
    Gate,
    /// `commit` is verified and in the managed clone.
    Publish {
        commit: CommitId,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    /// Of a verified change.
    Whole,
    /// Of a failed job's commits, published with the failure stated.
    Partial,
}

/// Something that a writer asked for, in a comment or a review.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub author: Login,
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub thread: Option<ReviewPlace>,
}

/// A review thread: its first comment, and what it is attached to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReviewPlace {
    pub id: CommentId,
    pub path: String,
    pub line: Option<u32>,
}

/// A write to GitHub that can be repeated or recognised. Its texts are already safe to publish.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Write {
    Comment {
        on: IssueNumber,
        note: Token,
        body: String,
    },
    Reply {
        pull: PullNumber,
        thread: CommentId,
        note: Token,
        body: String,
    },
    React {
        comment: CommentId,
        in_review: bool,
        reaction: Reaction,
    },
    /// Brings bib's part of the pull request's body up to date with the job.
    RefreshBody {
        pull: PullNumber,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reaction {
    /// The command is being carried out.
    Eyes,
    /// The command does not apply.
    Confused,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    pub text: String,
}

/// What the operator asks of the process that holds the workspace.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Directive {
    /// Without an issue, every pending and blocked job.
    Retry {
        issue: Option<IssueNumber>,
        fresh: bool,
    },
    Approve {
        issue: IssueNumber,
        partial: bool,
    },
    Discard {
        issue: IssueNumber,
    },
    /// Put this issue at the head of the queue.
    Start {
        issue: IssueNumber,
    },
    Stop {
        issue: IssueNumber,
    },
    /// Remove finished worktrees, old transcripts and caches.
    Collect,
}
