//! What people and CI have said since bib last acted, on an issue and on its pull request.

use jiff::{SignedDuration, Timestamp};

use super::{Rules, SkipReason};
use crate::github::{CiJob, CiState, Comment, PullFacts, Remark, RemarkKind, ReviewState, Thread};
use crate::model::{Attempt, Handled, HoldReason, Job, Reaction, RedJob, Request, Task, Write};
use crate::trust::Command;
use crate::{marker, text};

/// How soon to ask again for what GitHub has yet to work out.
const SOON: SignedDuration = SignedDuration::from_secs(30);

/// bib's open pull request, with CI on both its ends.
#[derive(Debug, Clone)]
pub struct PullView {
    pub facts: PullFacts,
    pub ci: Vec<CiJob>,
    /// Read only when something is red.
    pub base_ci: Vec<CiJob>,
}

impl PullView {
    pub fn red(ci: &[CiJob]) -> impl Iterator<Item = &RedJob> {
        ci.iter().filter_map(|job| match &job.state {
            CiState::Red(red) => Some(red),
            _ => None,
        })
    }

    /// Whether the Go bib opened it and no writer has asked this one to take it up.
    fn is_inherited(&self, job: &Job) -> bool {
        !self.facts.body.contains(marker::EVIDENCE_START) && job.progress.revision == 0
    }
}

/// A writer's words that bib has not acted on.
#[derive(Debug, Clone)]
pub struct Signal<'a> {
    pub comment: &'a Comment,
    /// `None` on the issue.
    pub on_pull: Option<&'a RemarkKind>,
    /// Feedback in a review is `Work`, like a request by command.
    pub command: Command,
    is_typed: bool,
}

impl Signal<'_> {
    pub fn mark(&self, handled: &mut Handled) {
        let watermark = if self.on_pull.is_some() { &mut handled.pull } else { &mut handled.issue };
        watermark.advance(self.comment.id, self.comment.created_at);
    }

    /// Only a command gets one, and a review's summary cannot take one.
    pub fn reaction(&self, reaction: Reaction) -> Option<Write> {
        let in_review = matches!(self.on_pull, Some(RemarkKind::InThread { .. }));
        let can_react = self.is_typed && !matches!(self.on_pull, Some(RemarkKind::Review(_)));
        can_react.then_some(Write::React { comment: self.comment.id, in_review, reaction })
    }

    /// A command with nothing else in its comment.
    pub fn is_bare(&self) -> bool {
        let own_words = if self.command == Command::Work { 1 } else { 2 };
        self.is_typed && self.comment.body.split_whitespace().count() <= own_words
    }

    pub fn request(&self) -> Option<Request> {
        let thread = match self.on_pull {
            Some(RemarkKind::InThread { place, .. }) => Some(place.clone()),
            _ => None,
        };
        // "/bib" alone in a thread asks for what the thread says.
        request(self.comment).filter(|_| thread.is_some() || !self.is_bare()).map(|it| Request { thread, ..it })
    }
}

pub fn request(comment: &Comment) -> Option<Request> {
    Some(Request { author: comment.author.clone()?, text: text::visible(&comment.body), thread: None })
}

/// What has been acted on, or is by the job's attempt.
pub fn taken_up(job: &Job) -> Handled {
    let mut handled = job.progress.handled.clone();
    job.attempt.iter().for_each(|attempt| handled.absorb(&attempt.handles));
    handled
}

/// Makes sure that nothing comes of these signals, now or once the job's attempt has ended.
pub fn dismiss(job: &mut Job, signals: &[Signal]) {
    for signal in signals {
        signal.mark(&mut job.progress.handled);
        job.attempt.iter_mut().for_each(|attempt| signal.mark(&mut attempt.handles));
    }
}

/// Oldest first.
pub fn signals<'a>(job: &Job, thread: &'a Thread, pull: Option<&'a PullView>, rules: &Rules) -> Vec<Signal<'a>> {
    let handled = taken_up(job);
    let on_issue = thread.comments.iter().filter(|comment| !handled.issue.covers(comment.id, comment.created_at));
    let on_issue = on_issue.filter_map(|comment| {
        Some(Signal { comment, on_pull: None, command: rules.trust.command(comment)?, is_typed: true })
    });
    let remarks = pull.iter().flat_map(|pull| &pull.facts.remarks);
    let remarks = remarks.filter(|remark| !handled.pull.covers(remark.comment.id, remark.comment.created_at));
    let mut on_pull: Vec<_> = remarks.filter_map(|remark| signal(remark, rules)).collect();

    let is_new = |signal: &Signal| signal.is_typed || signal.comment.created_at >= rules.since;
    if pull.is_some_and(|pull| pull.is_inherited(job)) && !on_pull.iter().any(is_new) {
        on_pull.clear();
    }
    let mut signals: Vec<_> = on_issue.chain(on_pull).collect();
    signals.sort_by_key(|signal| signal.comment.created_at);
    signals
}

fn signal<'a>(Remark { comment, kind }: &'a Remark, rules: &Rules) -> Option<Signal<'a>> {
    if let Some(command) = rules.trust.command(comment) {
        return Some(Signal { comment, on_pull: Some(kind), command, is_typed: true });
    }
    let asks = |state: &ReviewState| matches!(state, ReviewState::ChangesRequested | ReviewState::Commented);
    let is_feedback = match kind {
        RemarkKind::Comment => false,
        RemarkKind::Review(state) => asks(state),
        RemarkKind::InThread { is_resolved, review, .. } => !is_resolved && asks(review),
    };
    (is_feedback && !comment.body.trim().is_empty() && rules.trust.is_writers_word(comment)).then_some(Signal {
        comment,
        on_pull: Some(kind),
        command: Command::Work,
        is_typed: false,
    })
}

/// Marks any `/bib stop`, and what it voided, as handled.
pub fn dismiss_stop(job: &mut Job, thread: &Thread, pull: Option<&PullView>, rules: &Rules) {
    let signals = signals(job, thread, pull, rules);
    let through = signals.iter().rposition(|signal| signal.command == Command::Stop).map_or(0, |stop| stop + 1);
    dismiss(job, &signals[..through]);
}

/// A round that mends whatever is wrong with the pull request and has not had a round yet.
pub fn round(job: &Job, pull: &PullView) -> Attempt {
    let mut handles = job.progress.handled.clone();
    let is_fine_on_base =
        |red: &&RedJob| pull.base_ci.iter().all(|job| job.name != red.name || job.state == CiState::NotRed);
    let is_new_head = handles.red_head.as_ref() != Some(&pull.facts.head);
    let red: Vec<_> = PullView::red(&pull.ci).filter(|_| is_new_head).filter(is_fine_on_base).cloned().collect();
    if !red.is_empty() {
        handles.red_head = Some(pull.facts.head.clone());
    }
    let conflict = pull.facts.has_conflict == Some(true) && handles.conflicting_base != pull.facts.base_tip;
    if conflict {
        handles.conflicting_base.clone_from(&pull.facts.base_tip);
    }
    Attempt { on_pull: true, ..Attempt::new(Task::FollowUp { red, conflict }, handles) }
}

/// The round that nobody asked for, if one is due.
pub fn unprompted(job: &Job, pull: &PullView, rules: &Rules, now: Timestamp) -> Result<Attempt, SkipReason> {
    if let Some(reason) = job.hold() {
        return Err(SkipReason::held(reason.clone()));
    }
    let mut attempt = round(job, pull);
    if pull.is_inherited(job) || attempt.handles == job.progress.handled {
        let awaits_base =
            |job: &CiJob| job.state == CiState::Unfinished && PullView::red(&pull.ci).any(|red| red.name == job.name);
        let is_unsettled = pull.facts.has_conflict.is_none() || pull.base_ci.iter().any(awaits_base);
        return Err(SkipReason::InReview { until: is_unsettled.then_some(now + SOON) });
    }
    if job.progress.rounds >= rules.settings.follow_up_rounds {
        // What is wrong stays unhandled, for the round that a writer's request starts.
        (attempt.task, attempt.handles) = (Task::HandOver, job.progress.handled.clone());
    }
    Ok(attempt)
}

/// The writers' replies that answer a question, or an agent's reason for giving up.
pub fn answers<'a>(job: &Job, thread: &'a Thread, rules: &Rules) -> Vec<&'a Comment> {
    let Some(hold) = &job.progress.hold else { return Vec::new() };
    let takes_answer = matches!(hold.reason, HoldReason::Question { .. } | HoldReason::Declined);
    // The hold's time has a fraction, which a comment's lacks.
    let is_answer = |comment: &&Comment| {
        comment.created_at.as_second() >= hold.since.as_second()
            && Some(comment.created_at) > job.progress.answered_at
            && rules.trust.is_writers_word(comment)
            && Command::in_text(&comment.body).is_none()
    };
    thread.comments.iter().filter(|_| takes_answer).filter(is_answer).collect()
}
