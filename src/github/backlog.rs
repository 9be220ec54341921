//! Many issues at a glance: a scan of the open ones, and news of what changed since.

use std::collections::{BTreeSet, HashSet};

use jiff::{SignedDuration, Timestamp};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::graphql::{Connection, InRepository, actor, document, items};
use super::repository::User;
use super::rest::Page;
use super::{GitHub, RetryPolicy};
use crate::error::{ErrorKind, Result};
use crate::model::{IssueNumber, IssueState, Label, Login, PullNumber};

/// Timestamps are cut to the second, so a second change within one may show no difference at all.
const SAME_SECOND: SignedDuration = SignedDuration::from_secs(2);
/// How late a change may appear in a listing.
const LAG: SignedDuration = SignedDuration::from_secs(60);
const MAX_FEED_PAGES: usize = 20;
const MAX_COMMENT_PAGES: usize = 5;

/// Enough of an open issue to rule it out, never enough to work on it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Summary {
    pub number: IssueNumber,
    pub title: String,
    pub created_at: Timestamp,
    pub locked: bool,
    pub author: Option<Login>,
    pub labels: Vec<Label>,
    pub linked: Linked,
}

/// The closest that a pull request is known to come to an issue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Linked {
    NoneKnown,
    Mention,
    Closing,
}

pub struct ScanPage {
    pub issues: Vec<Summary>,
    pub end: Option<String>,
    pub is_last: bool,
}

pub enum Change {
    Issue { summary: Summary, state: IssueState, has_comments: bool },
    Pull { number: PullNumber, body: String },
}

/// A reader's place in the news.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Feed {
    polled_at: Timestamp,
    /// The first page as it last read.
    #[serde(skip)]
    seen: Option<HashSet<(IssueNumber, Timestamp)>>,
}

impl Feed {
    pub fn starting(at: Timestamp) -> Self {
        Self { polled_at: at, seen: None }
    }

    fn is_change(&self, item: &Listed) -> bool {
        let is_unseen = self.seen.as_ref().is_none_or(|seen| !seen.contains(&(item.number, item.updated_at)));
        item.updated_at >= self.polled_at - if is_unseen { LAG } else { SAME_SECOND }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scanned {
    number: IssueNumber,
    title: String,
    created_at: Timestamp,
    locked: bool,
    #[serde(deserialize_with = "actor")]
    author: Option<Login>,
    #[serde(deserialize_with = "items")]
    labels: Vec<Label>,
    closed_by_pull_requests_references: Option<Count>,
    #[serde(default, deserialize_with = "items")]
    timeline_items: Vec<Mention>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Count {
    total_count: u32,
}

#[derive(Deserialize)]
struct Mention {
    source: Option<Typed>,
}

#[derive(Deserialize)]
struct Typed {
    __typename: String,
}

impl From<Scanned> for Summary {
    fn from(issue: Scanned) -> Self {
        let mut mentions = issue.timeline_items.iter().filter_map(|mention| mention.source.as_ref());
        let linked = if issue.closed_by_pull_requests_references.is_some_and(|pulls| pulls.total_count > 0) {
            Linked::Closing
        } else if mentions.any(|source| source.__typename == "PullRequest") {
            Linked::Mention
        } else {
            Linked::NoneKnown
        };
        let Scanned { number, title, created_at, locked, author, labels, .. } = issue;
        Self { number, title, created_at, locked, author, labels, linked }
    }
}

/// A row of REST's list of issues, which holds pull requests too.
#[derive(Deserialize)]
struct Listed {
    number: IssueNumber,
    title: String,
    body: Option<String>,
    state: IssueState,
    locked: bool,
    created_at: Timestamp,
    updated_at: Timestamp,
    user: Option<User>,
    labels: Vec<Label>,
    comments: u32,
    pull_request: Option<IgnoredAny>,
}

impl From<Listed> for Change {
    fn from(item: Listed) -> Self {
        if item.pull_request.is_some() {
            return Self::Pull { number: PullNumber(item.number.0), body: item.body.unwrap_or_default() };
        }
        let Listed { number, title, created_at, locked, labels, state, .. } = item;
        let author = item.user.map(|user| user.login);
        let summary = Summary { number, title, created_at, locked, author, labels, linked: Linked::NoneKnown };
        Self::Issue { summary, state, has_comments: item.comments > 0 }
    }
}

impl GitHub {
    /// The next open issues in order of creation, which stays put while issues close. With `labels`, those
    /// that have any of them. `mentions` also looks for pull requests that only mention an issue.
    pub async fn scan(&self, after: Option<&str>, labels: &[String], mentions: bool) -> Result<ScanPage> {
        #[derive(Deserialize)]
        struct Found {
            issues: Connection<Scanned>,
        }

        let labels = Some(labels).filter(|labels| !labels.is_empty());
        let mut size = 100;
        loop {
            let variables = json!({ "size": size, "after": after, "labels": labels, "mentions": mentions });
            // GitHub cuts off a page that is too heavy, which looks like an outage.
            let can_shrink = size > 20;
            let retry_policy = if can_shrink { RetryPolicy::Brief } else { RetryPolicy::current() };
            let answer = retry_policy.during(self.query::<InRepository<Found>>(document!("scan"), variables)).await;
            let (data, failure) = answer.map_or_else(|error| (None, error), |answer| (answer.data, answer.failure));
            // A missing field only leaves an issue to be read in full. A missing issue would be overlooked.
            match data.map(|found| found.repository.issues).filter(|page| !page.has_gaps()) {
                Some(page) => {
                    let (end, is_last) = (page.end(), page.next().is_none());
                    return Ok(ScanPage { issues: page.into_items().map(Summary::from).collect(), end, is_last });
                }
                None if can_shrink && failure.kind == ErrorKind::Outside => size /= 3,
                None => return Err(failure.context("could not list the issues")),
            }
        }
    }

    /// What changed since the last call, newest first; `None` if that is too much to read. Free while nothing does.
    pub async fn changes(&self, feed: &mut Feed) -> Result<Option<Vec<Change>>> {
        // One fixed address, since an ETag belongs to it, and `all`, since closing is news too.
        let query = [("state", "all"), ("sort", "updated"), ("direction", "desc"), ("per_page", "30")];
        let polled_at = self.now();
        let mut page: Page<Vec<Listed>> = self.poll(&self.repo_query(&["issues"], &query)).await?;
        let seen = Some(page.content.iter().map(|item| (item.number, item.updated_at)).collect());
        let mut changes = Vec::new();
        let mut is_whole = false;
        for _ in 0..MAX_FEED_PAGES {
            let next = page.next.filter(|_| page.content.last().is_some_and(|oldest| feed.is_change(oldest)));
            changes.extend(page.content.into_iter().filter(|item| feed.is_change(item)).map(Change::from));
            let Some(next) = next else {
                is_whole = true;
                break;
            };
            page = self.get(&next).await?;
        }
        *feed = Feed { polled_at, seen };
        Ok(is_whole.then_some(changes))
    }

    /// The issues on which one of the latest comments, none older than `since`, is `wanted`.
    pub async fn commented(
        &self,
        since: Timestamp,
        wanted: impl Fn(&Login, &str) -> bool,
    ) -> Result<BTreeSet<IssueNumber>> {
        #[derive(Deserialize)]
        struct Row {
            body: Option<String>,
            user: Option<User>,
            html_url: url::Url,
        }
        let issue_of = |row: Row| match row.html_url.path_segments()?.collect::<Vec<_>>()[..] {
            [.., "issues", number] if wanted(&row.user?.login, &row.body?) => number.parse::<IssueNumber>().ok(),
            _ => None,
        };

        let since = format!("{since:.0}");
        let query = [("sort", "updated"), ("direction", "desc"), ("per_page", "100"), ("since", &since)];
        let (mut issues, mut next) = (BTreeSet::new(), Some(self.repo_query(&["issues", "comments"], &query)));
        for _ in 0..MAX_COMMENT_PAGES {
            let Some(url) = next else { break };
            let page = self.get::<Vec<Row>>(&url).await?;
            issues.extend(page.content.into_iter().filter_map(issue_of));
            next = page.next;
        }
        Ok(issues)
    }
}
