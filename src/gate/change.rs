//! The commits that the gate compares.

use crate::model::{CommitId, IssueNumber};

#[derive(Debug, Clone)]
pub struct Change {
    pub issue: IssueNumber,
    pub base: CommitId,
    pub head: CommitId,
}
