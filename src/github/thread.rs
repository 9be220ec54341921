//! One issue in full: its text, its history, its comments and the pull requests around it.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::GitHub;
use super::graphql::{Connection, InRepository, actor, comment_id, document, items};
use super::pulls::BranchPull;
use super::repository::User;
use crate::error::{Error, Result};
use crate::model::{Branch, CommentId, Issue, IssueNumber, IssueState, Label, Login, PullNumber, RepoName};

/// Covers timestamps that are cut to the second, and a write that was under way during a read.
const OVERLAP: SignedDuration = SignedDuration::from_secs(2);

#[derive(Debug, Clone)]
pub struct Thread {
    pub issue: Issue,
    pub opened: Act,
    /// Of the title or the body.
    pub edits: Vec<Act>,
    /// Every time that a label was applied, oldest first.
    pub labellings: Vec<(Label, Act)>,
    pub assignees: Vec<Login>,
    pub open_blockers: u32,
    pub open_sub_issues: u32,
    pub linked: Vec<LinkedPull>,
    /// The branch whose pull requests `on_branch` holds, newest first.
    pub branch: Branch,
    pub on_branch: Vec<BranchPull>,
    /// Oldest first.
    pub comments: Vec<Comment>,
    pub read_at: Timestamp,
}

/// Somebody did something. `by` is absent when the account is gone.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Act {
    #[serde(rename = "editor", deserialize_with = "actor")]
    pub by: Option<Login>,
    #[serde(rename = "editedAt")]
    pub at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comment {
    #[serde(deserialize_with = "comment_id")]
    pub id: CommentId,
    pub body: String,
    #[serde(deserialize_with = "actor")]
    pub author: Option<Login>,
    #[serde(deserialize_with = "actor")]
    pub editor: Option<Login>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub last_edited_at: Option<Timestamp>,
    /// Folded away by a moderator.
    #[serde(default)]
    pub is_minimized: bool,
    pub viewer_did_author: bool,
}

impl Comment {
    /// When its text last changed.
    pub fn written_at(&self) -> Timestamp {
        self.last_edited_at.unwrap_or(self.created_at)
    }
}

/// Anybody's pull request, in any state, that mentions the issue or would close it.
#[derive(Debug, Clone, PartialEq)]
pub struct LinkedPull {
    /// Absent for a pull request of another repository.
    pub number: Option<PullNumber>,
    pub url: String,
    pub created_at: Timestamp,
    pub closes: bool,
}

impl Thread {
    pub fn number(&self) -> IssueNumber {
        self.issue.number
    }

    /// Who last applied the label, if the issue has it now.
    pub fn labelling(&self, name: &str) -> Option<&Act> {
        let latest = self.labellings.iter().rfind(|(label, _)| label.is(name));
        latest.filter(|_| self.has_label(name)).map(|(_, act)| act)
    }

    pub fn has_label(&self, name: &str) -> bool {
        self.issue.labels.iter().any(|label| label.is(name))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawIssue {
    number: IssueNumber,
    title: String,
    body: String,
    url: String,
    state: IssueState,
    locked: bool,
    created_at: Timestamp,
    last_edited_at: Option<Timestamp>,
    repository: Named,
    #[serde(deserialize_with = "actor")]
    author: Option<Login>,
    #[serde(deserialize_with = "actor")]
    editor: Option<Login>,
    #[serde(deserialize_with = "items")]
    user_content_edits: Vec<Act>,
    #[serde(deserialize_with = "items")]
    labels: Vec<Label>,
    #[serde(deserialize_with = "items")]
    assignees: Vec<User>,
    issue_dependencies_summary: Option<Dependencies>,
    sub_issues_summary: Option<SubIssues>,
    #[serde(default, deserialize_with = "items")]
    closed_by_pull_requests_references: Vec<Reference>,
    timeline_items: Connection<RawEvent>,
    comments: Connection<Comment>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Named {
    pub name_with_owner: RepoName,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dependencies {
    blocked_by: u32,
}

#[derive(Deserialize)]
struct SubIssues {
    total: u32,
    completed: u32,
}

/// A pull request, or an issue, of which the query selects nothing.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reference {
    number: Option<PullNumber>,
    url: Option<String>,
    created_at: Option<Timestamp>,
    repository: Option<Named>,
}

impl Reference {
    fn pull(self, here: &RepoName, closes: bool) -> Option<LinkedPull> {
        let is_here = self.repository?.name_with_owner == *here;
        Some(LinkedPull {
            number: self.number.filter(|_| is_here),
            url: self.url?,
            created_at: self.created_at?,
            closes,
        })
    }
}

#[derive(Deserialize)]
#[serde(tag = "__typename", rename_all_fields = "camelCase")]
enum RawEvent {
    #[serde(rename = "CrossReferencedEvent")]
    Mentioned { will_close_target: bool, source: Option<Reference> },
    #[serde(rename = "ConnectedEvent")]
    Connected { source: Option<Reference>, subject: Option<Reference> },
    #[serde(rename = "DisconnectedEvent")]
    Disconnected { source: Option<Reference>, subject: Option<Reference> },
    #[serde(rename = "LabeledEvent")]
    Labelled {
        created_at: Timestamp,
        #[serde(deserialize_with = "actor")]
        actor: Option<Login>,
        label: Label,
    },
    #[serde(rename = "RenamedTitleEvent")]
    Renamed {
        created_at: Timestamp,
        #[serde(deserialize_with = "actor")]
        actor: Option<Login>,
    },
}

const FRAGMENTS: &str = document!("thread", "event", "comment", "branch_pull");
pub(super) const MORE_COMMENTS: &str = document!("more_comments", "comment");

/// A query for `count` issues: `iK` is the issue `$nK`, and `pK` the pull requests of the branch `$bK`.
fn threads_document(count: usize) -> String {
    let parameters: String = (0..count).map(|k| format!(", $n{k}: Int!, $b{k}: String!")).collect();
    let fields = (0..count).map(|k| {
        format!(
            "i{k}: issue(number: $n{k}) {{ ...Thread }}\n\
             p{k}: pullRequests(headRefName: $b{k}, first: 20, orderBy: {{ field: CREATED_AT, direction: DESC }}) \
             {{ nodes {{ ...BranchPull }} }}\n"
        )
    });
    format!(
        "query Threads($owner: String!, $name: String!, $order: IssueCommentOrder{parameters}) {{\n\
         repository(owner: $owner, name: $name) {{\n{}}}\n}}\n{FRAGMENTS}",
        fields.collect::<String>()
    )
}

impl GitHub {
    /// Reads several issues in one request. Each is `None` if it was deleted or transferred, and an error if
    /// any part of it could not be read.
    pub async fn threads(&self, wanted: &[(IssueNumber, Branch)]) -> Result<Vec<Result<Option<Thread>>>> {
        self.read_threads(wanted, None).await
    }

    pub async fn thread(&self, issue: IssueNumber, branch: &Branch) -> Result<Option<Thread>> {
        self.threads(&[(issue, branch.clone())]).await?.remove(0)
    }

    /// Reads an issue again in one request, however long its discussion: only comments changed since the
    /// `earlier` reading are fetched. Those changed since `verify_from` are fetched too, which shows deletions.
    pub async fn reread(&self, earlier: &Thread, verify_from: Timestamp) -> Result<Option<Thread>> {
        let since = earlier.read_at.min(verify_from) - OVERLAP;
        self.read_threads(&[(earlier.number(), earlier.branch.clone())], Some((earlier, since))).await?.remove(0)
    }

    async fn read_threads(
        &self,
        wanted: &[(IssueNumber, Branch)],
        earlier: Option<(&Thread, Timestamp)>,
    ) -> Result<Vec<Result<Option<Thread>>>> {
        let mut variables = json!({ "order": earlier.map(|_| newest_first()) });
        for (k, (issue, branch)) in wanted.iter().enumerate() {
            variables[format!("n{k}")] = json!(issue);
            variables[format!("b{k}")] = json!(branch);
        }
        let read_at = self.now();
        let answer =
            self.query::<InRepository<HashMap<String, Value>>>(&threads_document(wanted.len()), variables).await?;
        let Some(InRepository { repository: mut fields }) = answer.data else { return Err(answer.failure) };

        let mut threads = Vec::new();
        for (k, (number, branch)) in wanted.iter().enumerate() {
            let (issue, pulls) = (format!("i{k}"), format!("p{k}"));
            let unreadable = |cause: String| Error::outside(format!("could not read all of #{number}")).cause(cause);
            let concerns_it = |path: &[Value]| path.get(1).is_none_or(|alias| *alias == issue || *alias == pulls);
            threads.push(match answer.errors.iter().find(|problem| concerns_it(&problem.path)) {
                Some(problem) if problem.is_not_found() && problem.path.len() == 2 => Ok(None),
                Some(problem) => Err(unreadable(problem.message.clone())),
                None => match serde_json::from_value(Value::Array(vec![
                    fields.remove(&issue).unwrap_or_default(),
                    fields.remove(&pulls).unwrap_or_default(),
                ])) {
                    Ok((issue, pulls)) => self.complete(issue, pulls, branch, read_at, earlier).await.map(Some),
                    Err(error) => Err(unreadable(error.to_string())),
                },
            });
        }
        Ok(threads)
    }

    async fn complete(
        &self,
        raw: RawIssue,
        on_branch: Connection<BranchPull>,
        branch: &Branch,
        read_at: Timestamp,
        earlier: Option<(&Thread, Timestamp)>,
    ) -> Result<Thread> {
        let RawIssue { number, title, body, url, state, locked, labels, .. } = raw;
        let here = raw.repository.name_with_owner;
        let comments = match earlier {
            None => self.all_of(raw.comments, MORE_COMMENTS, number).await?,
            Some((earlier, since)) => self.update_comments(earlier, since, raw.comments).await?,
        };
        let mut edits = raw.user_content_edits;
        edits.extend(raw.last_edited_at.map(|at| Act { by: raw.editor, at }));
        let closing = raw.closed_by_pull_requests_references.into_iter();
        let mut linked: Vec<_> = closing.filter_map(|pull| pull.pull(&here, true)).collect();

        let (mut labellings, mut connected) = (Vec::new(), Vec::new());
        let either = |ends: [Option<Reference>; 2]| ends.into_iter().flatten().find_map(|end| end.pull(&here, true));
        for event in self.all_of(raw.timeline_items, document!("more_events", "event"), number).await? {
            match event {
                RawEvent::Mentioned { will_close_target, source } => {
                    linked.extend(source.and_then(|source| source.pull(&here, will_close_target)));
                }
                RawEvent::Connected { source, subject } => connected.extend(either([source, subject])),
                RawEvent::Disconnected { source, subject } => {
                    let unlinked = either([source, subject]);
                    connected.retain(|pull| Some(pull) != unlinked.as_ref());
                }
                RawEvent::Labelled { created_at, actor, label } => {
                    labellings.push((label, Act { by: actor, at: created_at }));
                }
                RawEvent::Renamed { created_at, actor } => edits.push(Act { by: actor, at: created_at }),
            }
        }
        linked.extend(connected);

        Ok(Thread {
            issue: Issue { number, title, body, html_url: url, state, locked, labels },
            opened: Act { by: raw.author, at: raw.created_at },
            edits,
            labellings,
            assignees: raw.assignees.into_iter().map(|user| user.login).collect(),
            open_blockers: raw.issue_dependencies_summary.map_or(0, |summary| summary.blocked_by),
            open_sub_issues: raw.sub_issues_summary.map_or(0, |subs| subs.total.saturating_sub(subs.completed)),
            linked,
            branch: branch.clone(),
            on_branch: on_branch.into_items().collect(),
            comments,
            read_at,
        })
    }

    /// `page` starts the list of comments by their last change, newest first.
    async fn update_comments(
        &self,
        earlier: &Thread,
        since: Timestamp,
        mut page: Connection<Comment>,
    ) -> Result<Vec<Comment>> {
        let mut comments = Vec::new();
        while let Some(after) = {
            let next = page.next();
            comments.extend(page.into_items());
            next
        } {
            if comments.last().is_some_and(|oldest: &Comment| oldest.updated_at < since) {
                comments.extend(earlier.comments.iter().filter(|comment| comment.updated_at < since).cloned());
                break;
            }
            let variables = json!({ "number": earlier.number(), "after": after, "order": newest_first() });
            page = self.page_of(MORE_COMMENTS, variables).await?;
        }
        // The sort is stable, so of two readings of a comment the fresh one stays.
        comments.sort_by_key(|comment| comment.id);
        comments.dedup_by_key(|comment| comment.id);
        Ok(comments)
    }
}

fn newest_first() -> Value {
    json!({ "field": "UPDATED_AT", "direction": "DESC" })
}
