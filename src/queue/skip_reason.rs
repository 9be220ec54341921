//! The reasons for which bib passes over an issue, in the words that people are shown.

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{HoldReason, Login};

#[derive(Debug, Clone, PartialEq, Display, Serialize, Deserialize)]
pub enum SkipReason {
    #[display("closed")]
    Closed,
    #[display("deleted or transferred")]
    Gone,
    #[display("locked")]
    Locked,
    #[display("lacks the label `{_0}`")]
    LacksLabel(String),
    #[display("has the excluded label `{_0}`")]
    Excluded(String),
    #[display("has a pull request{}", _0.as_ref().map_or(String::new(), |url| format!(": {url}")))]
    HasPull(Option<String>),
    #[display("no writer has vouched for it")]
    Unvouched,
    #[display("edited since a writer vouched for it")]
    EditedSinceVouch,
    #[display("assigned to {_0}")]
    Assigned(Login),
    #[display("blocked by an open issue")]
    HasBlockers,
    #[display("has open sub-issues")]
    HasSubIssues,
    #[display("claimed by another instance until {until:.0}")]
    Claimed { until: Timestamp },
    #[display("its last attempt failed; the next is due at {until:.0}")]
    RetryLater { until: Timestamp },
    #[display("all its attempts failed; `bib retry` gives it more")]
    Exhausted,
    #[display("{reason}")]
    Held { reason: HoldReason, until: Option<Timestamp> },
    /// `until` is set while GitHub has yet to say something about it.
    #[display("bib's pull request is in review")]
    InReview { until: Option<Timestamp> },
    #[display("bib's pull request was merged")]
    Merged,
    #[display("unknown for now: {cause}")]
    Unknown { cause: String, until: Timestamp },
}

impl SkipReason {
    pub fn held(reason: HoldReason) -> Self {
        Self::Held { reason, until: None }
    }

    /// When the reason lapses without anything changing on GitHub.
    pub fn until(&self) -> Option<Timestamp> {
        match self {
            Self::Claimed { until } | Self::RetryLater { until } | Self::Unknown { until, .. } => Some(*until),
            Self::Held { until, .. } | Self::InReview { until } => *until,
            _ => None,
        }
    }

    pub fn wants_vouch(&self) -> bool {
        matches!(self, Self::Unvouched | Self::EditedSinceVouch)
    }
}
