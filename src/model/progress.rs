//! How far an issue has come. This part of a job also travels in the claim comment, so that another
//! instance, or this one with an empty disk, neither repeats nor forgets.

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{CommentId, CommitId, PullNumber, Token, is_default, null_as_default};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Display, Serialize, Deserialize)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Under way, or to be tried again.
    #[default]
    Pending,
    /// For a person's answer or approval.
    Waiting,
    Blocked,
    Submitted,
    /// Somebody else's pull request came first.
    HasPr,
    Skipped,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub status: Status,
    /// Attempts that have ended, since the last retry.
    pub tries: u32,
    #[serde(with = "go_zero_time")]
    pub retry_at: Option<Timestamp>,
    /// Pull requests that no longer count.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub superseded: Vec<PullNumber>,
    /// Pull requests opened before this time no longer count either.
    #[serde(skip_serializing_if = "is_default")]
    pub fresh_at: Option<Timestamp>,
    /// Fresh starts so far. Each has a branch of its own.
    #[serde(skip_serializing_if = "is_default")]
    pub generation: usize,
    /// Grows with each claim's start and end. Of two records, the higher one is the newer.
    pub revision: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub hold: Option<Hold>,
    #[serde(skip_serializing_if = "is_default")]
    pub plan: Planning,
    /// When the operator named the issue, which vouches for its text as of then.
    #[serde(skip_serializing_if = "is_default")]
    pub named_at: Option<Timestamp>,
    /// When a writer last answered bib. The reporter's comments up to then come along.
    #[serde(skip_serializing_if = "is_default")]
    pub answered_at: Option<Timestamp>,
    /// Turns taken unasked since a writer last asked for something: rounds on the pull request, or before there
    /// is one, defaults taken for unanswered questions.
    #[serde(skip_serializing_if = "is_default")]
    pub rounds: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub handled: Handled,
}

/// Why bib is leaving a job alone, and since when.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    #[serde(flatten)]
    pub reason: HoldReason,
    pub since: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Display, Serialize, Deserialize)]
#[serde(tag = "for", rename_all = "snake_case")]
pub enum HoldReason {
    #[display("waits for a writer's answer")]
    Question { default: Option<String> },
    /// `note` marks the comment that holds the plan.
    #[display("its plan waits for a writer's approval")]
    Plan { note: Token },
    /// A protected path, or many files.
    #[display("its change is sensitive and waits for approval")]
    SensitiveChange,
    #[display("its change waits for the operator's approval")]
    ManualPublishing,
    #[display("the agent could not solve it; a writer's reply resumes it")]
    Declined,
    #[display("answered")]
    Answered,
    #[display("its budget is spent")]
    Budget,
    #[display("it met a refusal that trying again will not mend")]
    Refused,
    #[display("its pull request was closed unmerged")]
    PullClosed,
    #[display("stopped on request")]
    Stopped,
    #[display("discarded by the operator")]
    Discarded,
    #[display("its pull request needs a person")]
    RoundsSpent,
}

impl HoldReason {
    /// As opposed to a hold that a person brought about, or that leaves nothing to do.
    pub fn needs_person(&self) -> bool {
        !matches!(self, Self::Answered | Self::PullClosed | Self::Stopped | Self::Discarded)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Planning {
    #[default]
    NotAsked,
    Asked,
    /// With the mark of the comment that holds the plan.
    Approved(Token),
}

/// What has been acted on already.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Handled {
    #[serde(skip_serializing_if = "is_default")]
    pub issue: Watermark,
    #[serde(skip_serializing_if = "is_default")]
    pub pull: Watermark,
    /// When the `bib:ask` label that has had its answer was applied.
    #[serde(skip_serializing_if = "is_default")]
    pub ask_label: Option<Timestamp>,
    /// The head whose red CI has had a round.
    #[serde(skip_serializing_if = "is_default")]
    pub red_head: Option<CommitId>,
    /// The base tip whose conflict has had a round.
    #[serde(skip_serializing_if = "is_default")]
    pub conflicting_base: Option<CommitId>,
}

impl Handled {
    /// Takes in the words and labels that `other` has acted on.
    pub fn absorb(&mut self, other: &Self) {
        for (ours, theirs) in [(&mut self.issue, &other.issue), (&mut self.pull, &other.pull)] {
            theirs.ids.iter().for_each(|id| ours.advance(*id, theirs.at));
        }
        self.ask_label = self.ask_label.max(other.ask_label);
    }
}

/// A place in a discussion. Ids do not order reviews against comments, and times tie within a second,
/// so it holds the time and the ids seen in that very second.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Watermark {
    at: Timestamp,
    ids: Vec<CommentId>,
}

impl Watermark {
    pub fn covers(&self, id: CommentId, at: Timestamp) -> bool {
        at < self.at || (at == self.at && self.ids.contains(&id))
    }

    pub fn advance(&mut self, id: CommentId, at: Timestamp) {
        if at > self.at {
            *self = Self { at, ids: vec![id] };
        } else if !self.covers(id, at) {
            self.ids.push(id);
        }
    }
}

/// Go spells "no time" as the first instant of the year 1, and `bib status` keeps that shape.
mod go_zero_time {
    use jiff::Timestamp;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    const ZERO: Timestamp = Timestamp::constant(-62_135_596_800, 0);

    pub fn serialize<S: Serializer>(time: &Option<Timestamp>, serializer: S) -> Result<S::Ok, S::Error> {
        time.unwrap_or(ZERO).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
        Ok(Option::<Timestamp>::deserialize(deserializer)?.filter(|time| *time != ZERO))
    }
}
