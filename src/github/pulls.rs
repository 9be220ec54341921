//! Pull requests: finding bib's own, reading their feedback, and opening one.

use jiff::Timestamp;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::GitHub;
use super::graphql::{Connection, InRepository, actor, document, items};
use super::thread::{Comment, MORE_COMMENTS, Named};
use super::transport::Call;
use crate::error::Result;
use crate::model::{Branch, CommitId, Login, PullNumber, PullState, RepoName, ReviewPlace};

/// A pull request from a branch that has one of bib's names. It may still be anybody's.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BranchPull {
    pub number: PullNumber,
    pub url: String,
    pub state: PullState,
    pub body: String,
    /// Absent when the account is gone, and for one that bib has just opened.
    #[serde(deserialize_with = "actor")]
    pub author: Option<Login>,
    pub created_at: Timestamp,
    pub closed_at: Option<Timestamp>,
    #[serde(rename = "headRefName")]
    pub branch: Branch,
    #[serde(rename = "headRefOid")]
    pub head: CommitId,
    #[serde(rename = "baseRefName")]
    pub base: Branch,
    pub head_repository: Option<Named>,
    /// From a fork. Unlike a comparison of names, this holds through a renaming.
    pub is_cross_repository: bool,
    pub viewer_did_author: bool,
}

impl BranchPull {
    pub fn head_repo(&self) -> Option<&RepoName> {
        self.head_repository.as_ref().map(|repository| &repository.name_with_owner)
    }
}

#[derive(Debug, Clone)]
pub struct PullFacts {
    pub title: String,
    pub body: String,
    pub head: CommitId,
    pub base_tip: Option<CommitId>,
    /// `None` while GitHub is still working it out.
    pub has_conflict: Option<bool>,
    /// Comments, reviews and review comments, in the order in which they were published.
    pub remarks: Vec<Remark>,
}

#[derive(Debug, Clone)]
pub struct Remark {
    /// Its `created_at` is when others could first see it.
    pub comment: Comment,
    pub kind: RemarkKind,
}

#[derive(Debug, Clone, PartialEq)]
pub enum RemarkKind {
    Comment,
    Review(ReviewState),
    InThread { place: ReviewPlace, is_resolved: bool, review: ReviewState },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ReviewState {
    Approved,
    ChangesRequested,
    Commented,
    Dismissed,
    /// A draft, which bib sees when the operator shares its login.
    #[serde(other)]
    Pending,
}

#[derive(Serialize)]
pub struct NewPull<'a> {
    pub title: &'a str,
    pub body: &'a str,
    /// `OWNER:BRANCH`.
    pub head: String,
    pub base: &'a Branch,
    pub draft: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawPull {
    title: String,
    body: String,
    head_ref_oid: CommitId,
    mergeable: String,
    base_ref: Option<RawRef>,
    comments: Connection<Comment>,
    reviews: Connection<RawReview>,
    review_threads: Connection<RawReviewThread>,
}

#[derive(Deserialize)]
struct RawRef {
    target: RawTarget,
}

#[derive(Deserialize)]
struct RawTarget {
    oid: CommitId,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Submission {
    state: ReviewState,
    submitted_at: Option<Timestamp>,
}

impl Submission {
    fn publish(self, mut comment: Comment, kind: RemarkKind) -> Option<Remark> {
        comment.created_at = comment.created_at.max(self.submitted_at.unwrap_or(comment.created_at));
        (self.state != ReviewState::Pending).then_some(Remark { comment, kind })
    }
}

#[derive(Deserialize)]
struct RawReview {
    #[serde(flatten)]
    comment: Comment,
    #[serde(flatten)]
    submission: Submission,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawReviewThread {
    is_resolved: bool,
    path: String,
    line: Option<u32>,
    original_line: Option<u32>,
    #[serde(deserialize_with = "items")]
    comments: Vec<RawReviewComment>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawReviewComment {
    #[serde(flatten)]
    comment: Comment,
    pull_request_review: Option<Submission>,
}

impl RawReviewThread {
    fn remarks(self) -> Vec<Remark> {
        let Some(first) = self.comments.first() else { return Vec::new() };
        let place = ReviewPlace { id: first.comment.id, path: self.path, line: self.line.or(self.original_line) };
        let remark = |raw: RawReviewComment| {
            let review =
                raw.pull_request_review.unwrap_or(Submission { state: ReviewState::Commented, submitted_at: None });
            let kind =
                RemarkKind::InThread { place: place.clone(), is_resolved: self.is_resolved, review: review.state };
            review.publish(raw.comment, kind)
        };
        self.comments.into_iter().filter_map(remark).collect()
    }
}

impl GitHub {
    /// The open pull requests from this repository's branches that have bib's prefix.
    pub async fn open_pulls(&self) -> Result<Vec<BranchPull>> {
        #[derive(Deserialize)]
        struct Found {
            refs: Connection<Ref>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Ref {
            #[serde(deserialize_with = "items")]
            associated_pull_requests: Vec<BranchPull>,
        }

        let (mut pulls, mut after) = (Vec::new(), None);
        loop {
            let variables = json!({ "prefix": format!("refs/heads/{}", Branch::PREFIX), "after": after });
            let found = self.query::<InRepository<Found>>(document!("open_pulls", "branch_pull"), variables);
            let refs = found.await?.whole()?.repository.refs;
            after = refs.next();
            pulls.extend(refs.into_items().flat_map(|branch| branch.associated_pull_requests));
            if after.is_none() {
                return Ok(pulls);
            }
        }
    }

    pub async fn pull(&self, pull: PullNumber) -> Result<PullFacts> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Found {
            pull_request: RawPull,
        }

        let document = document!("pull", "comment", "review", "review_thread");
        let raw = self.query::<InRepository<Found>>(document, json!({ "number": pull })).await?;
        let (raw, number) = (raw.whole()?.repository.pull_request, pull.as_issue());
        let comments = self.all_of(raw.comments, MORE_COMMENTS, number).await?;
        let reviews = self.all_of(raw.reviews, document!("more_reviews", "review"), number).await?;
        let threads =
            self.all_of(raw.review_threads, document!("more_review_threads", "review_thread"), number).await?;

        let comments = comments.into_iter().map(|comment| Remark { comment, kind: RemarkKind::Comment });
        let review = |raw: RawReview| raw.submission.publish(raw.comment, RemarkKind::Review(raw.submission.state));
        let in_threads = threads.into_iter().flat_map(RawReviewThread::remarks);
        let mut remarks: Vec<_> = comments.chain(reviews.into_iter().filter_map(review)).chain(in_threads).collect();
        remarks.sort_by_key(|remark| remark.comment.created_at);
        Ok(PullFacts {
            title: raw.title,
            body: raw.body,
            head: raw.head_ref_oid,
            base_tip: raw.base_ref.map(|base| base.target.oid),
            has_conflict: (raw.mergeable != "UNKNOWN").then(|| raw.mergeable == "CONFLICTING"),
            remarks,
        })
    }

    /// Not repeated on failure, since it may have landed: see [`Self::create_once`].
    pub async fn create_pull(&self, pull: &NewPull<'_>) -> Result<BranchPull> {
        #[derive(Deserialize)]
        struct Created {
            number: PullNumber,
            html_url: String,
            body: Option<String>,
            head: End,
            base: End,
        }
        #[derive(Deserialize)]
        struct End {
            r#ref: Branch,
            sha: CommitId,
            repo: Option<Repo>,
        }
        #[derive(PartialEq, Deserialize)]
        struct Repo {
            full_name: RepoName,
        }

        let created: Created = self.send(&Call::create(self.repo_url(&["pulls"]), json!(pull))).await?.json()?;
        Ok(BranchPull {
            number: created.number,
            url: created.html_url,
            state: PullState::Open,
            body: created.body.unwrap_or_default(),
            author: None,
            created_at: self.now(),
            closed_at: None,
            branch: created.head.r#ref,
            head: created.head.sha,
            base: created.base.r#ref,
            is_cross_repository: created.head.repo != created.base.repo,
            head_repository: created.head.repo.map(|repo| Named { name_with_owner: repo.full_name }),
            viewer_did_author: true,
        })
    }

    pub async fn edit_pull_body(&self, pull: PullNumber, body: &str) -> Result<()> {
        let call = Call::write(Method::PATCH, self.repo_url(&["pulls", &pull.to_string()]), json!({ "body": body }));
        self.send(&call).await?.accepted().map(drop)
    }
}
