//! The part of GitHub's schema that is modelled: a function for each type, an arm for each field.

use serde_json::json;

use super::super::model::{Event, EventKind, Item, Post, Pull, Role, Thread, Verdict};
use super::super::state::{REPOSITORY_ID, State};
use super::connection::{in_order, page, place};
use super::document::Field;
use super::node::{Miss, Node, Resolution, actor, event_names, node, plain};

/// Every account has it. bib needs it only for a no-reply address.
const ACCOUNT_ID: u64 = 1001;

/// The arguments that a field heeds, besides those for paging. To ignore another would be silently wrong.
fn heeded_arguments(field: &str) -> &'static [&'static str] {
    match field {
        "repository" => &["owner", "name"],
        "issue" | "pullRequest" | "issueOrPullRequest" => &["number"],
        "issues" => &["states", "labels", "orderBy"],
        "pullRequests" | "associatedPullRequests" => &["states", "labels", "orderBy", "headRefName", "baseRefName"],
        "comments" => &["orderBy"],
        "ref" => &["qualifiedName"],
        "refs" => &["refPrefix"],
        "labels" => &["query"],
        "timelineItems" => &["itemTypes"],
        "closedByPullRequestsReferences" => &["includeClosedPrs"],
        _ => &[],
    }
}

pub struct Context<'a> {
    pub state: &'a State,
    pub viewer: &'a str,
}

impl<'a> Context<'a> {
    pub fn resolve(&self, parent: &Node<'a>, field: &Field) -> Resolution<'a> {
        let name = field.name.as_str();
        let is_heeded = |argument: &String| {
            ["first", "last", "after", "before"].iter().chain(heeded_arguments(name)).any(|known| known == argument)
        };
        if !field.arguments.keys().all(is_heeded) {
            return Err(Miss::Unknown);
        }
        match (parent, name) {
            (_, "__typename") => plain(parent.type_name()),
            (Node::Page(page), _) => page.resolve(name),
            // The one place where an app's login keeps its `[bot]`.
            (Node::Query, "viewer") => plain(json!({"login": self.viewer, "databaseId": ACCOUNT_ID})),
            (Node::Query, "repository") => self.find_repository(field),
            (Node::Repository(repository), "nameWithOwner") => plain(repository),
            (Node::Repository(repository), _) if *repository == self.state.name => self.repository(field),
            (Node::Actor(login), "login") => plain(login.trim_end_matches("[bot]")),
            (Node::Label(label), "name") => plain(label),
            (Node::Ref { branch, skip, .. }, "name") => plain(&branch[*skip..]),
            (Node::Ref { tip, .. }, "target") => plain(json!({"oid": tip})),
            (Node::Ref { branch, .. }, "associatedPullRequests") => {
                self.items(field, self.state.pulls_from(branch).filter(|item| item.pull().head_repo == self.state.name))
            }
            (Node::Item(item), _) => self.item(item, field),
            (Node::Edit { at, .. }, "editedAt") => plain(at),
            (Node::Edit { by, .. }, "editor") => actor(by),
            (Node::Event(item, event), _) => self.event(item, event, name),
            (Node::Comment(post), _) => self.post(post, field),
            (Node::Review(review), "state") => plain(review.verdict.name()),
            (Node::Review(review), "submittedAt") => {
                plain((review.verdict != Verdict::Pending).then_some(review.post.created_at))
            }
            (Node::Review(review), _) => self.post(&review.post, field),
            (Node::Thread(item, thread), _) => self.thread(item, thread, field),
            (Node::ThreadComment(item, comment), "pullRequestReview") => {
                node(item.pull().reviews.iter().find(|review| review.post.id == comment.review).map(Node::Review))
            }
            (Node::ThreadComment(_, comment), _) => self.post(&comment.post, field),
            _ => Err(Miss::Unknown),
        }
    }

    fn find_repository(&self, field: &Field) -> Resolution<'a> {
        let name = format!("{}/{}", text(field, "owner")?, text(field, "name")?);
        if self.state.is_called(&name) && self.state.can_read(self.viewer) {
            node(Node::Repository(&self.state.name))
        } else {
            Err(Miss::NotFound(format!("Could not resolve to a Repository with the name '{name}'.")))
        }
    }

    fn repository(&self, field: &Field) -> Resolution<'a> {
        let (state, settings) = (self.state, &self.state.settings);
        let is_issue = |item: &&Item| item.pull.is_none() && settings.has_issues;
        let is_pull = |item: &&Item| item.pull.is_some();
        match field.name.as_str() {
            "id" => plain(format!("R_{REPOSITORY_ID}")),
            "isPrivate" => plain(settings.private),
            "isArchived" => plain(settings.archived),
            "hasIssuesEnabled" => plain(settings.has_issues),
            "hasPullRequestsEnabled" => plain(settings.has_pull_requests),
            "pullRequestCreationPolicy" => {
                plain(if settings.restricts_pull_requests { "COLLABORATORS_ONLY" } else { "ALL" })
            }
            "viewerPermission" if state.access.is_app(self.viewer) => plain(()),
            "viewerPermission" => plain(state.role(self.viewer).unwrap_or(Role::Read).name().to_uppercase()),
            "defaultBranchRef" => self.branch(&state.default_branch),
            "ref" => self.branch(text(field, "qualifiedName")?.trim_start_matches("refs/heads/")),
            "refs" => {
                let prefix = text(field, "refPrefix")?;
                let prefix =
                    prefix.strip_prefix("refs/heads/").filter(|_| prefix.ends_with('/')).ok_or(Miss::Unknown)?;
                let tips = state.git.tips(prefix).into_iter();
                in_order(field, tips.map(|(branch, tip)| Node::Ref { branch, tip, skip: prefix.len() }))
            }
            "labels" => {
                let like = text(field, "query").unwrap_or_default().to_lowercase();
                let labels = state.labels.iter().filter(|label| label.to_lowercase().contains(&like));
                in_order(field, labels.map(|label| Node::Label(label)))
            }
            "issue" => self.numbered(field, "an Issue", is_issue),
            "pullRequest" => self.numbered(field, "a PullRequest", is_pull),
            "issueOrPullRequest" => self.numbered(field, "an issue or pull request", |_| true),
            "issues" => self.items(field, state.present().filter(is_issue)),
            "pullRequests" => match text(field, "headRefName") {
                Ok(branch) => self.items(field, state.pulls_from(branch)),
                Err(_) => self.items(field, state.present().filter(is_pull)),
            },
            _ => Err(Miss::Unknown),
        }
    }

    fn branch(&self, branch: &str) -> Resolution<'a> {
        node(self.state.git.tip(branch).map(|tip| Node::Ref { branch: branch.into(), tip, skip: 0 }))
    }

    fn numbered(&self, field: &Field, kind: &str, fits: impl Fn(&&Item) -> bool) -> Resolution<'a> {
        let number = field.argument("number").as_u64().ok_or(Miss::Unknown)?;
        match self.state.items.get(&number).filter(|item| item.gone.is_none()).filter(fits) {
            Some(item) => node(Node::Item(item)),
            None => Err(Miss::NotFound(format!("Could not resolve to {kind} with the number of {number}."))),
        }
    }

    /// Several labels mean any of them, and letter case counts.
    fn items(&self, field: &Field, items: impl Iterator<Item = &'a Item>) -> Resolution<'a> {
        let any_label = field.argument("labels").is_null();
        let wanted = items.filter(|item| {
            field.admits("states", item.state())
                && (any_label || item.labels.iter().any(|label| field.admits("labels", label)))
                && item.pull.as_ref().is_none_or(|pull| field.admits("baseRefName", &pull.base))
        });
        page(field, wanted.map(|item| (place(field, item.number, item.updated_at), Node::Item(item))).collect())
    }

    fn item(&self, item: &'a Item, field: &Field) -> Resolution<'a> {
        match field.name.as_str() {
            "number" => plain(item.number),
            "title" => plain(&item.title),
            "url" => plain(self.state.html_url(item)),
            "state" => plain(item.state()),
            "locked" => plain(item.locked),
            "updatedAt" => plain(item.updated_at),
            "closedAt" => plain(item.closed_at),
            "repository" => node(Node::Repository(item.elsewhere.as_ref().unwrap_or(&self.state.name))),
            "labels" => in_order(field, item.labels.iter().map(|label| Node::Label(label))),
            "assignees" => in_order(field, item.assignees.iter().map(|login| Node::Actor(login))),
            "comments" => {
                let row = |comment: &'a Post| (place(field, comment.id, comment.updated_at()), Node::Comment(comment));
                page(field, item.comments.iter().map(row).collect())
            }
            "timelineItems" => {
                let events = item.events.iter().filter(|event| field.admits("itemTypes", event_names(event).1));
                in_order(field, events.map(|event| Node::Event(item, event)))
            }
            _ => match &item.pull {
                Some(pull) => self.pull(item, pull, field),
                None => self.issue(item, field),
            },
        }
    }

    fn issue(&self, issue: &'a Item, field: &Field) -> Resolution<'a> {
        let open = |numbers: &[u64]| numbers.iter().filter(|number| self.state.items[number].is_open()).count();
        match field.name.as_str() {
            "issueDependenciesSummary" => {
                plain(json!({"blockedBy": open(&issue.blocked_by), "totalBlockedBy": issue.blocked_by.len()}))
            }
            "subIssuesSummary" => {
                let total = issue.sub_issues.len();
                plain(json!({"total": total, "completed": total - open(&issue.sub_issues)}))
            }
            "closedByPullRequestsReferences" => {
                // Merged ones come even when closed ones are not asked for.
                let wanted = |pull: &&Item| pull.state() != "CLOSED" || field.argument("includeClosedPrs") == true;
                in_order(field, self.state.pulls_closing(issue).into_iter().filter(wanted).map(Node::Item))
            }
            _ => self.post(&issue.post, field),
        }
    }

    fn pull(&self, item: &'a Item, pull: &'a Pull, field: &Field) -> Resolution<'a> {
        // Only its author sees a review that has not been submitted.
        let hidden = pull
            .reviews
            .iter()
            .filter(|review| review.verdict == Verdict::Pending && review.post.author != self.viewer);
        let is_visible = |id: u64| hidden.clone().all(|review| review.post.id != id);
        match field.name.as_str() {
            "isCrossRepository" => plain(pull.head_repo != self.state.name),
            "isDraft" => plain(pull.draft),
            "merged" => plain(pull.merged),
            "headRefName" => plain(&pull.branch),
            "headRefOid" => plain(&pull.head),
            "headRepository" => node(Node::Repository(&pull.head_repo)),
            "baseRefName" => plain(&pull.base),
            "baseRef" => self.branch(&pull.base),
            "mergeable" => plain(match self.state.mergeable(item) {
                Some(true) => "MERGEABLE",
                Some(false) => "CONFLICTING",
                None => "UNKNOWN",
            }),
            "reviews" => {
                in_order(field, pull.reviews.iter().filter(|review| is_visible(review.post.id)).map(Node::Review))
            }
            "reviewThreads" => {
                let threads = pull.threads.iter().filter(|thread| is_visible(thread.comments[0].review));
                in_order(field, threads.map(|thread| Node::Thread(item, thread)))
            }
            _ => self.post(&item.post, field),
        }
    }

    fn thread(&self, item: &'a Item, thread: &'a Thread, field: &Field) -> Resolution<'a> {
        match field.name.as_str() {
            "isResolved" => plain(thread.resolved),
            "path" => plain(&thread.path),
            "line" | "originalLine" => plain(thread.line),
            "comments" => in_order(field, thread.comments.iter().map(|comment| Node::ThreadComment(item, comment))),
            _ => Err(Miss::Unknown),
        }
    }

    fn post(&self, post: &'a Post, field: &Field) -> Resolution<'a> {
        match field.name.as_str() {
            "fullDatabaseId" => plain(post.id.to_string()),
            "body" => plain(&post.body),
            "author" => actor(&post.author),
            "viewerDidAuthor" => plain(post.author == self.viewer),
            "isMinimized" => plain(post.hidden),
            "createdAt" => plain(post.created_at),
            "updatedAt" => plain(post.updated_at()),
            "lastEditedAt" => plain(post.edits.last().map(|edit| edit.at)),
            "editor" => post.edits.last().map_or(plain(()), |edit| actor(&edit.by)),
            "userContentEdits" => {
                // Newest first. Once there is an edit, the first writing counts as one too.
                let edits = post.edits.iter().rev().map(|edit| Node::Edit { by: &edit.by, at: edit.at });
                let writing = post.edits.first().map(|_| Node::Edit { by: &post.author, at: post.created_at });
                in_order(field, edits.chain(writing))
            }
            _ => Err(Miss::Unknown),
        }
    }

    fn event(&self, item: &'a Item, event: &'a Event, name: &str) -> Resolution<'a> {
        use EventKind::*;
        let numbered = |number: &u64| node(Node::Item(&self.state.items[number]));
        match (&event.kind, name) {
            (_, "createdAt") => plain(event.at),
            (_, "actor") => actor(&event.by),
            (Labeled(label) | Unlabeled(label), "label") => node(Node::Label(label)),
            (Renamed { from, .. }, "previousTitle") => plain(from),
            (Renamed { to, .. }, "currentTitle") => plain(to),
            (MentionedBy(source), "source") => numbered(source),
            (MentionedBy(source), "willCloseTarget") => {
                plain(self.state.items[source].pull.as_ref().is_some_and(|pull| pull.closes.contains(&item.number)))
            }
            (MentionedBy(_), "isCrossRepository") | (MentionedElsewhere(_), "willCloseTarget") => plain(false),
            (MentionedElsewhere(_), "isCrossRepository") => plain(true),
            (MentionedElsewhere(source), "source") => node(Node::Item(source)),
            (Connected(_) | Disconnected(_), "source") => node(Node::Item(item)),
            (Connected(pull) | Disconnected(pull), "subject") => numbered(pull),
            _ => Err(Miss::Unknown),
        }
    }
}

fn text<'a>(field: &'a Field, argument: &str) -> Result<&'a str, Miss> {
    field.argument(argument).as_str().ok_or(Miss::Unknown)
}
