//! Whether an issue is bib's to work on: before it starts, and for as long as it works.

use super::{Rules, SkipReason};
use crate::config::{ExistingPulls, Skip};
use crate::github::{Comment, Linked, LinkedPull, Summary, Thread};
use crate::model::{HoldReason, IssueState, Job, Label, Task};
use crate::trust::{ASK_LABEL, Command, VouchStatus};

fn has(labels: &[Label], name: &str) -> bool {
    labels.iter().any(|label| label.is(name))
}

/// What keeps bib off an issue whoever asks.
fn barred(locked: bool, labels: &[Label], rules: &Rules) -> Result<(), SkipReason> {
    match rules.settings.exclude_labels.iter().find(|name| has(labels, name)) {
        _ if locked => Err(SkipReason::Locked),
        Some(name) => Err(SkipReason::Excluded(name.clone())),
        None => Ok(()),
    }
}

fn labelled(labels: &[Label], rules: &Rules) -> Result<(), SkipReason> {
    let missing = rules.settings.labels.iter().find(|name| !has(labels, name));
    missing.map_or(Ok(()), |name| Err(SkipReason::LacksLabel(name.clone())))
}

/// Rules an issue out from its summary, to save reading it. Only a writer's command could overrule this,
/// and an issue that has one is read regardless.
pub fn screen(summary: &Summary, rules: &Rules) -> Result<(), SkipReason> {
    barred(summary.locked, &summary.labels, rules)?;
    match (summary.linked, rules.settings.existing_pulls) {
        _ if has(&summary.labels, ASK_LABEL) => {}
        (Linked::Closing, _) | (Linked::Mention, ExistingPulls::Any) => return Err(SkipReason::HasPull(None)),
        _ => {}
    }
    labelled(&summary.labels, rules)?;
    let trust = &rules.trust;
    let may_be_vouched = trust.reads_everyone
        || trust.is_writer(summary.author.as_ref())
        || trust.vouching_labels.iter().any(|name| has(&summary.labels, name));
    if may_be_vouched { Ok(()) } else { Err(SkipReason::Unvouched) }
}

pub fn accessible(thread: &Thread, rules: &Rules) -> Result<(), SkipReason> {
    if thread.issue.state == IssueState::Closed {
        return Err(SkipReason::Closed);
    }
    barred(thread.issue.locked, &thread.issue.labels, rules)
}

/// Whether a writer has ever asked for work by command, which takes the place of labels.
fn is_commanded(thread: &Thread, rules: &Rules) -> bool {
    let starts_work = |comment| matches!(rules.trust.command(comment), Some(Command::Work | Command::Plan));
    thread.comments.iter().any(starts_work)
}

/// No pull request, whether open, merged or closed, has taken the issue.
pub fn untaken(job: &Job, thread: &Thread, rules: &Rules) -> Result<(), SkipReason> {
    let counts = |pull: &&LinkedPull| {
        (pull.closes || rules.settings.existing_pulls == ExistingPulls::Any)
            && job.progress.fresh_at.is_none_or(|fresh| pull.created_at >= fresh)
            && pull.number.is_none_or(|number| !job.progress.superseded.contains(&number))
    };
    thread.linked.iter().find(counts).map_or(Ok(()), |pull| Err(SkipReason::HasPull(Some(pull.url.clone()))))
}

pub fn vouched(job: &Job, thread: &Thread, rules: &Rules) -> Result<(), SkipReason> {
    match rules.trust.vouch_status(thread, job.progress.named_at) {
        VouchStatus::Vouched => Ok(()),
        VouchStatus::Unvouched => Err(SkipReason::Unvouched),
        VouchStatus::Edited => Err(SkipReason::EditedSinceVouch),
    }
}

/// The issue has the labels, or a writer's command in their place.
pub fn selected(thread: &Thread, rules: &Rules) -> Result<(), SkipReason> {
    labelled(&thread.issue.labels, rules).or_else(|skip| if is_commanded(thread, rules) { Ok(()) } else { Err(skip) })
}

/// Starting on the issue would duplicate nobody's effort.
pub fn unattended(thread: &Thread, rules: &Rules) -> Result<(), SkipReason> {
    let skips = |kind| rules.settings.skip.contains(&kind);
    let is_ours = thread.assignees.contains(&rules.trust.viewer) || rules.trust.vouched_by_label_at(thread).is_some();
    match thread.assignees.first() {
        _ if rules.is_named(thread.number()) || is_commanded(thread, rules) => Ok(()),
        Some(assignee) if skips(Skip::Assigned) && !is_ours => Err(SkipReason::Assigned(assignee.clone())),
        _ if skips(Skip::Blocked) && thread.open_blockers > 0 => Err(SkipReason::HasBlockers),
        _ if skips(Skip::Blocked) && thread.open_sub_issues > 0 => Err(SkipReason::HasSubIssues),
        _ => Ok(()),
    }
}

/// Whether a writer says `stop` in any of `comments`. What follows a stop starts anew, and does not undo it.
pub fn is_stopped<'a>(mut comments: impl Iterator<Item = &'a Comment>, rules: &Rules) -> bool {
    comments.any(|comment| rules.trust.command(comment) == Some(Command::Stop))
}

/// Why the job's attempt should not go on, if there is a reason. A stranger's edit is none, since the agent
/// has the text as it was vouched for.
pub fn objection(job: &Job, thread: &Thread, rules: &Rules) -> Result<(), SkipReason> {
    accessible(thread, rules)?;
    let unhandled = |comment: &&Comment| !job.progress.handled.issue.covers(comment.id, comment.created_at);
    if is_stopped(thread.comments.iter().filter(unhandled), rules) {
        return Err(SkipReason::held(HoldReason::Stopped));
    }
    match job.attempt.as_ref().map(|attempt| &attempt.task) {
        Some(Task::Fix | Task::Plan) => {
            untaken(job, thread, rules).and_then(|()| selected(thread, rules))?;
            // Being assigned in the middle of the work stops nothing. Losing the label that overruled it does.
            let had_label = |(label, _): &(Label, _)| rules.trust.vouching_labels.iter().any(|name| label.is(name));
            if let Err(skip @ SkipReason::Assigned(_)) = unattended(thread, rules)
                && thread.labellings.iter().any(had_label)
            {
                return Err(skip);
            }
        }
        Some(Task::Ask | Task::Split) if job.open_pull().is_none() => {}
        _ => return Ok(()),
    }
    vouched(job, thread, rules).or_else(|skip| if skip == SkipReason::EditedSinceVouch { Ok(()) } else { Err(skip) })
}
