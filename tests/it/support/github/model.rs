//! What GitHub stores about issues and pull requests. Plain data, which tests read as it is.

use jiff::Timestamp;
use serde_json::Value;

/// A person's access to the repository.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Read,
    Triage,
    Write,
    Maintain,
    Admin,
}

impl Role {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// An issue or a pull request. They share their numbers, comments and labels.
#[derive(Debug, Clone, Default)]
pub struct Item {
    pub number: u64,
    /// Its repository, if that is another one.
    pub elsewhere: Option<String>,
    pub title: String,
    pub post: Post,
    pub closed_at: Option<Timestamp>,
    pub locked: bool,
    pub labels: Vec<String>,
    pub assignees: Vec<String>,
    pub blocked_by: Vec<u64>,
    pub sub_issues: Vec<u64>,
    pub comments: Vec<Post>,
    pub events: Vec<Event>,
    pub updated_at: Timestamp,
    pub gone: Option<Gone>,
    pub pull: Option<Pull>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gone {
    Deleted,
    Transferred,
}

/// Text with an author: the body of an item, a comment or a review.
#[derive(Debug, Clone, Default)]
pub struct Post {
    pub id: u64,
    /// An app's login ends in `[bot]`. A deleted account's is `ghost`.
    pub author: String,
    pub body: String,
    pub created_at: Timestamp,
    /// Folded away by a moderator.
    pub hidden: bool,
    pub edits: Vec<Edit>,
    pub reactions: Vec<Reaction>,
}

#[derive(Debug, Clone)]
pub struct Edit {
    pub by: String,
    pub at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reaction {
    pub by: String,
    /// As REST spells it: `eyes`, `+1`.
    pub content: String,
}

#[derive(Debug, Clone)]
pub struct Event {
    pub id: u64,
    pub by: String,
    pub at: Timestamp,
    pub kind: EventKind,
}

#[derive(Debug, Clone)]
pub enum EventKind {
    Labeled(String),
    Unlabeled(String),
    Renamed { from: String, to: String },
    Closed,
    Reopened,
    MentionedBy(u64),
    MentionedElsewhere(Box<Item>),
    Connected(u64),
    Disconnected(u64),
}

#[derive(Debug, Clone, Default)]
pub struct Pull {
    pub head_repo: String,
    pub branch: String,
    /// The commit that the branch was at when the pull request was last open.
    pub head: String,
    pub base: String,
    pub draft: bool,
    pub merged: bool,
    /// The issues that its body's keywords link.
    pub closes: Vec<u64>,
    pub reviews: Vec<Review>,
    pub threads: Vec<Thread>,
}

#[derive(Debug, Clone)]
pub struct Review {
    pub post: Post,
    pub verdict: Verdict,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Approved,
    ChangesRequested,
    Commented,
    Dismissed,
    /// Begun and not submitted.
    Pending,
}

impl Verdict {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Approved => "APPROVED",
            Self::ChangesRequested => "CHANGES_REQUESTED",
            Self::Commented => "COMMENTED",
            Self::Dismissed => "DISMISSED",
            Self::Pending => "PENDING",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Thread {
    pub path: String,
    pub line: u64,
    pub resolved: bool,
    pub comments: Vec<ThreadComment>,
}

#[derive(Debug, Clone)]
pub struct ThreadComment {
    pub post: Post,
    /// Even a lone reply belongs to a review, which GitHub makes for it.
    pub review: u64,
}

/// One result of CI on a commit.
#[derive(Debug, Clone)]
pub struct CiJob {
    pub id: u64,
    pub name: String,
    pub kind: CiKind,
    /// `success`, `failure` and so on. None while it runs.
    pub conclusion: Option<String>,
    pub log: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CiKind {
    /// A check run whose log can be fetched.
    Actions,
    /// Another app's check run. Its log is its summary.
    CheckRun,
    /// A commit status. Its log is its description.
    Status,
}

impl Item {
    pub fn is_open(&self) -> bool {
        self.closed_at.is_none()
    }

    pub fn body(&self) -> &str {
        &self.post.body
    }

    pub fn has_label(&self, name: &str) -> bool {
        self.labels.iter().any(|label| label.to_lowercase() == name.to_lowercase())
    }

    #[track_caller]
    pub fn pull(&self) -> &Pull {
        self.pull.as_ref().expect("this is an issue, not a pull request")
    }

    #[track_caller]
    pub(super) fn pull_mut(&mut self) -> &mut Pull {
        self.pull.as_mut().expect("this is an issue, not a pull request")
    }

    /// As GraphQL spells it.
    pub fn state(&self) -> &'static str {
        match &self.pull {
            Some(pull) if pull.merged => "MERGED",
            _ if self.is_open() => "OPEN",
            _ => "CLOSED",
        }
    }

    pub(super) fn threads(&self) -> &[Thread] {
        self.pull.as_ref().map_or(&[], |pull| &pull.threads)
    }

    pub(super) fn post_mut(&mut self, id: u64) -> Option<&mut Post> {
        let in_reviews = self.pull.iter_mut().flat_map(|pull| {
            let replies = pull.threads.iter_mut().flat_map(|thread| &mut thread.comments);
            pull.reviews.iter_mut().map(|review| &mut review.post).chain(replies.map(|reply| &mut reply.post))
        });
        [&mut self.post].into_iter().chain(&mut self.comments).chain(in_reviews).find(|post| post.id == id)
    }

    /// The pull requests that are linked to this issue by hand.
    pub(super) fn connected(&self) -> Vec<u64> {
        let mut pulls = Vec::new();
        for event in &self.events {
            match event.kind {
                EventKind::Connected(pull) => pulls.push(pull),
                EventKind::Disconnected(pull) => pulls.retain(|linked| *linked != pull),
                _ => {}
            }
        }
        pulls
    }
}

impl Post {
    pub fn updated_at(&self) -> Timestamp {
        self.edits.last().map_or(self.created_at, |edit| edit.at)
    }

    /// The JSON in its claim marker, read as strictly as the Go bib does.
    pub fn claim(&self) -> Option<Value> {
        let (_, marker) = self.body.rsplit_once("<!-- issue-bot-claim:v1 ")?;
        serde_json::from_str(marker.trim_end().strip_suffix(" -->")?).ok()
    }
}

impl Thread {
    /// That of its first comment.
    pub fn id(&self) -> u64 {
        self.comments[0].post.id
    }
}
