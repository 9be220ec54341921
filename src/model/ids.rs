//! Names and numbers, each with a type of its own.

use std::fmt;
use std::str::FromStr;

use derive_more::{Display, FromStr};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, FromStr, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct IssueNumber(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PullNumber(pub u32);

impl PullNumber {
    /// Issues and pull requests share their numbers and their comment routes.
    pub fn as_issue(self) -> IssueNumber {
        IssueNumber(self.0)
    }
}

/// The id of a comment, review or review comment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, FromStr, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CommentId(pub u64);

/// A full commit id in hex: 40 digits, or 64 in a SHA-256 repository.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CommitId(pub String);

impl CommitId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        self.0.get(..7).unwrap_or(&self.0)
    }
}

/// A branch's name without `refs/heads/`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Display, FromStr, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Branch(pub String);

impl Branch {
    /// What every branch of bib's starts with.
    pub const PREFIX: &str = "issue-bot/";

    /// The branch for `issue` on top of this one. Each fresh start has a new `generation`; the first is 0.
    pub fn for_issue(&self, issue: IssueNumber, generation: usize) -> Self {
        let stem = format!("{}{}/{issue}", Self::PREFIX, &sha256_hex(&self.0)[..8]);
        Self(if generation == 0 { stem } else { format!("{stem}-{}", generation + 1) })
    }

    /// The issue that a branch named by [`Self::for_issue`] belongs to.
    pub fn issue(&self) -> Option<IssueNumber> {
        let (_, last) = self.0.strip_prefix(Self::PREFIX)?.split_once('/')?;
        last.split('-').next()?.parse().ok()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// An account's name as REST spells it: an app's ends in `[bot]`. Letter case does not count.
#[derive(Debug, Clone, Eq, Display, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Login(pub String);

impl Login {
    pub fn is_app(&self) -> bool {
        self.0.ends_with("[bot]")
    }
}

impl PartialEq for Login {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

/// `OWNER/REPO`. Letter case does not count.
#[derive(Debug, Clone, Eq, Display, Serialize, Deserialize, JsonSchema)]
#[display("{owner}/{name}")]
#[serde(try_from = "String", into = "String")]
pub struct RepoName {
    pub owner: String,
    pub name: String,
}

impl PartialEq for RepoName {
    fn eq(&self, other: &Self) -> bool {
        self.owner.eq_ignore_ascii_case(&other.owner) && self.name.eq_ignore_ascii_case(&other.name)
    }
}

impl FromStr for RepoName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let valid = |part: &str| {
            !["", ".", ".."].contains(&part) && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match text.split_once('/') {
            Some((owner, name)) if valid(owner) && valid(name) => Ok(Self { owner: owner.into(), name: name.into() }),
            _ => Err(format!("`{text}` is not of the form OWNER/REPO")),
        }
    }
}

impl TryFrom<String> for RepoName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<RepoName> for String {
    fn from(repo: RepoName) -> Self {
        repo.to_string()
    }
}

/// 32 random hex digits, saved before a write so that the write can be recognised afterwards.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Display, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Token(pub String);

impl Token {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().simple().to_string())
    }
}

/// An agent's own name for one conversation.
#[derive(Debug, Clone, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SessionId(pub String);

/// A credential. It has no `Display` and no serialised form, so it cannot slip into a log or a file.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(…)")
    }
}

pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn issue_branches_are_named_as_the_go_bib_names_them() {
        let main = Branch("main".into());
        assert_eq!(main.for_issue(IssueNumber(12), 0).as_str(), "issue-bot/0d6e4079/12");
        assert_eq!(main.for_issue(IssueNumber(12), 1).as_str(), "issue-bot/0d6e4079/12-2");
        assert_eq!(main.for_issue(IssueNumber(12), 1).issue(), Some(IssueNumber(12)));
        assert_eq!(main.issue(), None);
    }

    #[test]
    fn repository_names_cannot_leave_their_route() {
        assert_eq!("Acme/Reef".parse::<RepoName>(), "acme/reef".parse());
        for bad in ["acme", "acme/", "acme/reef/issues", "../reef", "acme/reef?x"] {
            assert!(bad.parse::<RepoName>().is_err(), "{bad}");
        }
    }
}
