//! An item's history in words, for snapshots and for the messages of failed tests.

use super::model::{Event, EventKind, Post};
use super::state::State;

pub fn tell(state: &State, number: u64) -> String {
    let item = &state.items[&number];
    let said = |post: &Post, verb: &str| {
        let words = post.body.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        (post.id, format!("{} {verb}: {words}", post.author))
    };
    let comments = item.comments.iter().map(|comment| match comment.claim() {
        Some(claim) => said(comment, &format!("claimed ({})", claim["status"].as_str().unwrap_or_default())),
        None => said(comment, "commented"),
    });
    let reviews = item.pull.iter().flat_map(|pull| &pull.reviews).filter(|review| !review.post.body.is_empty());
    let reviews = reviews.map(|review| said(&review.post, &format!("reviewed ({:?})", review.verdict)));
    let in_threads = item.threads().iter().flat_map(|thread| {
        thread.comments.iter().map(|comment| said(&comment.post, &format!("wrote on {}:{}", thread.path, thread.line)))
    });
    let events = item.events.iter().map(|event| (event.id, format!("{} {}", event.by, describe(state, event))));

    let mut lines: Vec<_> = comments.chain(reviews).chain(in_threads).chain(events).collect();
    lines.sort();
    lines.into_iter().map(|(_, line)| line.replace(&state.url, "") + "\n").collect()
}

fn describe(state: &State, event: &Event) -> String {
    match &event.kind {
        EventKind::Labeled(label) => format!("added the label {label}"),
        EventKind::Unlabeled(label) => format!("removed the label {label}"),
        EventKind::Renamed { to, .. } => format!("changed the title to: {to}"),
        EventKind::Closed => "closed it".into(),
        EventKind::Reopened => "reopened it".into(),
        EventKind::MentionedBy(source) => {
            let kind = if state.items[source].pull.is_some() { "pull request" } else { "issue" };
            format!("mentioned it in {kind} #{source}")
        }
        EventKind::MentionedElsewhere(source) => format!("mentioned it in {}", state.html_url(source)),
        EventKind::Connected(pull) => format!("linked #{pull}"),
        EventKind::Disconnected(pull) => format!("unlinked #{pull}"),
    }
}
