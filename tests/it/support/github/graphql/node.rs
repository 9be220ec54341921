//! The objects of the schema, as views of the state, and what a field can resolve to.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::super::model::{Event, EventKind, Item, Post, Review, Thread, ThreadComment};
use super::connection::Page;

#[derive(Clone)]
pub enum Node<'a> {
    Query,
    Repository(&'a str),
    Actor(&'a str),
    Label(&'a str),
    /// A branch, named as from the first `skip` bytes on.
    Ref {
        branch: String,
        tip: String,
        skip: usize,
    },
    Item(&'a Item),
    Edit {
        by: &'a str,
        at: Timestamp,
    },
    Event(&'a Item, &'a Event),
    Comment(&'a Post),
    Review(&'a Review),
    Thread(&'a Item, &'a Thread),
    ThreadComment(&'a Item, &'a ThreadComment),
    Page(Page<'a>),
}

pub enum Resolved<'a> {
    /// A scalar, or an object whose fields take no arguments.
    Plain(Value),
    Node(Node<'a>),
    List(Vec<Node<'a>>),
}

pub enum Miss {
    /// An error that GitHub reports, beside a null.
    NotFound(String),
    /// A field or an argument that is not modelled, and perhaps not real.
    Unknown,
}

pub type Resolution<'a> = Result<Resolved<'a>, Miss>;

pub fn plain<'a>(value: impl Serialize) -> Resolution<'a> {
    Ok(Resolved::Plain(json!(value)))
}

pub fn node<'a>(node: impl Into<Option<Node<'a>>>) -> Resolution<'a> {
    Ok(node.into().map_or(Resolved::Plain(Value::Null), Resolved::Node))
}

pub fn actor(login: &str) -> Resolution<'_> {
    node((login != super::super::GHOST).then_some(Node::Actor(login)))
}

impl Node<'_> {
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Query => "Query",
            Self::Repository(_) => "Repository",
            Self::Actor(login) if login.ends_with("[bot]") => "Bot",
            Self::Actor(_) => "User",
            Self::Label(_) => "Label",
            Self::Ref { .. } => "Ref",
            Self::Item(item) if item.pull.is_some() => "PullRequest",
            Self::Item(_) => "Issue",
            Self::Edit { .. } => "UserContentEdit",
            Self::Event(_, event) => event_names(event).0,
            Self::Comment(_) => "IssueComment",
            Self::Review(_) => "PullRequestReview",
            Self::Thread(..) => "PullRequestReviewThread",
            Self::ThreadComment(..) => "PullRequestReviewComment",
            Self::Page(_) => "Connection",
        }
    }

    /// Whether a fragment on this type, interface or union applies.
    pub fn is(&self, kind: &str) -> bool {
        match kind {
            "Actor" => matches!(self, Self::Actor(_)),
            "IssueTimelineItems" => matches!(self, Self::Event(..)),
            "IssueOrPullRequest" | "ReferencedSubject" => matches!(self, Self::Item(_)),
            "Comment" => matches!(self, Self::Item(_) | Self::Comment(_) | Self::Review(_) | Self::ThreadComment(..)),
            _ if matches!(self, Self::Page(_)) => kind.ends_with("Connection"),
            _ => kind == self.type_name(),
        }
    }
}

/// Its type, and its name in `itemTypes`.
pub fn event_names(event: &Event) -> (&'static str, &'static str) {
    match event.kind {
        EventKind::Labeled(_) => ("LabeledEvent", "LABELED_EVENT"),
        EventKind::Unlabeled(_) => ("UnlabeledEvent", "UNLABELED_EVENT"),
        EventKind::Renamed { .. } => ("RenamedTitleEvent", "RENAMED_TITLE_EVENT"),
        EventKind::Closed => ("ClosedEvent", "CLOSED_EVENT"),
        EventKind::Reopened => ("ReopenedEvent", "REOPENED_EVENT"),
        EventKind::MentionedBy(_) | EventKind::MentionedElsewhere(_) => {
            ("CrossReferencedEvent", "CROSS_REFERENCED_EVENT")
        }
        EventKind::Connected(_) => ("ConnectedEvent", "CONNECTED_EVENT"),
        EventKind::Disconnected(_) => ("DisconnectedEvent", "DISCONNECTED_EVENT"),
    }
}
