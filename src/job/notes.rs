//! The words of bib's comments. Whatever an agent wrote passes through the publisher here.

use std::collections::BTreeSet;

use crate::model::{Attempt, CommitId, HoldReason, Job, Receipt, ReceiptStatus, Task, Token, Write};
use crate::text::Publisher;

/// Leaves room for bib's own words within GitHub's 65,536 characters.
const MAX_COMMENT: usize = 50_000;
/// A claim holds its detail twice, once escaped for JSON.
const MAX_IN_CLAIM: usize = 4000;

pub const WAITING: &str = "I am waiting for a maintainer; see my comment below.";
pub const OVER_BUDGET: &str = "The budget for this issue is spent. A maintainer's `/bib retry` gives it a new one.";
pub const STOPPED: &str = "My operator stopped this work.";
pub const REFUSED: &str = "I met an obstacle that trying again will not clear. My operator's log has the cause.";
/// Ends a plan's comment, and is no part of the plan.
pub const HOW_TO_APPROVE: &str = "Maintainers: edit this comment as you like. Reply `/bib approve`, or add the label \
    `bib:approved`, and I carry it out as it then reads. `/bib plan` followed by advice gets you another.";
const RESUMES: &str = "A reply from a maintainer resumes the work.";

pub fn said(task: &Task, receipt: &Receipt, publisher: &Publisher) -> String {
    let works_on_issue = task.works_on_issue();
    let in_claim = works_on_issue && receipt.status == ReceiptStatus::Blocked;
    let detail = publisher.markdown(&receipt.detail, if in_claim { MAX_IN_CLAIM } else { MAX_COMMENT });
    let go_on = if works_on_issue { RESUMES } else { "A maintainer's `/bib` followed by an answer resumes the work." };
    match (task, receipt.status) {
        (_, ReceiptStatus::Blocked) => format!("**I could not do this.**\n\n{detail}\n\n{go_on}"),
        (_, ReceiptStatus::Question) => {
            let options = receipt.options.iter().take(20).map(|option| format!("- {}", publisher.line(option, 500)));
            let options = options.collect::<Vec<_>>().join("\n");
            let default = receipt.default.as_ref().map(|it| format!("I would choose: {}", publisher.line(it, 500)));
            let parts = ["**A question before I go on**", &detail, &options, &default.unwrap_or_default(), go_on];
            parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
        }
        (Task::Plan, _) => format!("**Plan**\n\n{detail}\n\n---\n{HOW_TO_APPROVE}"),
        (Task::Split, _) => format!("**A way to split this issue**\n\n{detail}"),
        (Task::Review, ReceiptStatus::Approve) => format!("**An agent's review: no objection**\n\n{detail}"),
        (Task::Review, ReceiptStatus::Changes) => format!("**An agent's review: it needs changes**\n\n{detail}"),
        (Task::Review, ReceiptStatus::Reject) => format!("**An agent's review: it should not be merged**\n\n{detail}"),
        _ => detail,
    }
}

/// The answers to a round on the pull request: in the threads where the agent gave them, and otherwise in
/// one comment.
pub fn round(job: &Job, attempt: &Attempt, pushed: Option<&CommitId>, publisher: &Publisher) -> Vec<Write> {
    let (Some(pull), Some(receipt)) = (&job.pull, &job.result) else { return Vec::new() };
    let threads: BTreeSet<_> =
        attempt.requests.iter().filter_map(|request| Some(request.thread.as_ref()?.id)).collect();
    let reply = |thread: &crate::model::CommentId| {
        let words = receipt.replies.get(&thread.to_string()).filter(|words| !words.trim().is_empty())?;
        let body = publisher.markdown(words, MAX_COMMENT);
        Some(Write::Reply { pull: pull.number, thread: *thread, note: Token::random(), body })
    };
    let mut writes: Vec<_> = threads.iter().filter_map(reply).collect();
    let all_in_threads = !threads.is_empty() && attempt.requests.iter().all(|request| request.thread.is_some());
    if !all_in_threads || writes.len() < threads.len() {
        let opening = pushed.map_or("I changed nothing.".into(), |commit| format!("I pushed {commit}."));
        let body = format!("{opening}\n\n{}", publisher.markdown(&receipt.detail, MAX_COMMENT));
        writes.push(Write::Comment { on: pull.number.as_issue(), note: Token::random(), body });
    }
    writes.extend(pushed.map(|_| Write::RefreshBody { pull: pull.number }));
    writes
}

pub fn held(reason: &HoldReason, why: &str) -> String {
    let who = match reason {
        HoldReason::SensitiveChange => "A maintainer's `/bib approve`, or my operator, publishes it.",
        _ => "My operator decides whether to publish it.",
    };
    format!("I have a change ready, and have not pushed it, because {why}. {who}")
}

pub fn rejected(finding: &str, publisher: &Publisher) -> String {
    let finding = publisher.markdown(finding, MAX_IN_CLAIM);
    format!("**A second agent read my change and objected, so I have not published it.**\n\n{finding}\n\n{RESUMES}")
}

pub fn failed(cause: &str, tries: u32, attempts: u32) -> String {
    let next = if tries < attempts { "I will try again later." } else { "A maintainer's `/bib retry` gives me more." };
    format!("Attempt {tries} of {attempts} failed: {cause}. {next}")
}

pub fn gave_up(cause: &str) -> String {
    format!("I could not finish this: {cause}. A maintainer's `/bib`, with any advice, has me try again.")
}

pub fn hand_over(rounds: u32) -> String {
    let tried = if rounds == 1 { "once".into() } else { format!("{rounds} times") };
    format!(
        "This pull request needs a person: CI is red or it conflicts with its base, and I have stepped in unasked \
         {tried}, which is my limit. A maintainer's review, or `/bib` followed by a request, sets me going again."
    )
}
