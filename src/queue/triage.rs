//! Decides what, if anything, to do about one issue.
//!
//! In order: what bars the issue, a writer's command, an attempt to resume, bib's pull request, whatever the
//! job is waiting for, and last a new start.

use jiff::Timestamp;

use super::admission::{accessible, objection, selected, unattended, untaken, vouched};
use super::feedback::{self, PullView, Signal};
use super::{Pass, Rules};
use crate::github::{Comment, Thread};
use crate::model::{
    Approval, Attempt, HoldReason, Job, Planning, PullState, Reaction, Request, Status, Step, Task, Token, Write,
};
use crate::text;
use crate::trust::{APPROVED_LABEL, ASK_LABEL, Command, PLAN_LABEL};

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    /// The job as it will be once its claim has won, with the attempt to make.
    Work(Box<Job>),
    Pass(Pass),
}

pub struct Decision {
    pub verdict: Verdict,
    /// For commands that start no work. Those that do are acknowledged under the claim.
    pub reactions: Vec<Write>,
}

pub struct Triage<'a> {
    /// Already reconciled with `thread`.
    pub job: &'a Job,
    pub thread: &'a Thread,
    /// Present if bib has an open pull request here, and follows it.
    pub pull: Option<&'a PullView>,
    pub rules: &'a Rules,
    pub now: Timestamp,
}

impl Triage<'_> {
    pub fn decide(&self) -> Decision {
        let mut reactions = Vec::new();
        let verdict = self.work(&mut reactions).map_or_else(Verdict::Pass, |job| Verdict::Work(Box::new(job)));
        Decision { verdict, reactions }
    }

    fn work(&self, reactions: &mut Vec<Write>) -> Result<Job, Pass> {
        let Self { job, thread, pull, rules, now } = *self;
        accessible(thread, rules)?;
        let own_token = job.claim.as_ref().map(|claim| &claim.token);
        if let Some(rival) = rules.board(thread).rival(own_token, now) {
            return Err(Pass::Claimed { until: rival.expires_at() });
        }

        let signals = feedback::signals(job, thread, pull, rules);
        // A stop voids all that came before it.
        let stop = signals.iter().rposition(|signal| signal.command == Command::Stop);
        reactions.extend(stop.and_then(|stop| signals[stop].reaction(Reaction::Eyes)));
        let resumes = job.attempt.is_some() && job.progress.hold.is_none();
        for next in stop.map_or(0, |stop| stop + 1)..signals.len() {
            if resumes && stop.is_none() {
                break;
            }
            match self.obey(&signals, next)? {
                Some(job) => return Ok(job),
                None => reactions.extend(signals[next].reaction(Reaction::Confused)),
            }
        }
        if stop.is_some() {
            return Err(Pass::held(HoldReason::Stopped));
        }

        if resumes {
            objection(job, thread, rules)?;
            let mut job = job.clone();
            job.progress.status = if job.pull.is_some() { job.progress.status } else { Status::Pending };
            return Ok(job);
        }
        match (job.pull.as_ref().map(|pull| pull.state), pull) {
            (Some(PullState::Open), Some(pull)) => {
                let mut job = job.clone();
                let attempt = feedback::unprompted(&job, pull, rules, now)?;
                job.progress.rounds += u32::from(attempt.task != Task::HandOver);
                Ok(Job { attempt: Some(attempt), ..job })
            }
            (Some(PullState::Open), None) => Err(Pass::InReview { until: None }),
            (Some(PullState::Merged), _) => Err(Pass::Merged),
            (Some(PullState::Closed), _) => Err(Pass::held(HoldReason::PullClosed)),
            (None, _) => self.unbidden(),
        }
    }

    /// Carries out `signals[next]`, together with the requests that directly follow it. `None` if it does not apply.
    fn obey(&self, signals: &[Signal], next: usize) -> Result<Option<Job>, Pass> {
        let is_request = |signal: &&Signal| matches!(signal.command, Command::Work(_) | Command::Retry);
        let count = signals[next..].iter().take_while(is_request).count().max(1);
        let taken = &signals[next..next + count];
        let Some(mut job) = self.commanded(taken)? else { return Ok(None) };

        let attempt = job.attempt.as_mut().expect("a command makes an attempt");
        signals[..next].iter().for_each(|void| void.mark(&mut job.progress.handled));
        signals[..next + count].iter().for_each(|signal| signal.mark(&mut attempt.handles));
        let has_words = |signal: &&Signal| !matches!(signal.command, Command::Approve | Command::Retry);
        attempt.requests.extend(taken.iter().filter(has_words).filter_map(Signal::request));
        attempt.on_pull |= taken[0].on_pull.is_some();
        job.outbox.extend(taken.iter().filter_map(|signal| signal.reaction(Reaction::Eyes)));
        Ok(Some(job))
    }

    fn commanded(&self, taken: &[Signal]) -> Result<Option<Job>, Pass> {
        let (first, last) = (&taken[0], taken[taken.len() - 1].comment);
        let mut job = self.job.clone();
        let is_open = job.open_pull().is_some();
        if taken.iter().any(|signal| signal.command == Command::Retry) {
            job.retry();
        }
        let aside = |task, job: Job| Job { attempt: Some(Attempt::new(task, job.progress.handled.clone())), ..job };
        Ok(match (&first.command, self.pull) {
            (Command::Approve, _) => return self.approved(job, first.comment),
            (Command::Stop, _) | (Command::Review(_), None) => None,
            (Command::Retry, _) if taken.len() == 1 && job.attempt.as_ref().is_some_and(Attempt::has_result) => {
                objection(&job, self.thread, self.rules).or_else(|pass| match pass {
                    Pass::Held { reason: HoldReason::Stopped, .. } => Ok(()),
                    pass => Err(pass),
                })?;
                Some(job)
            }
            // One attempt at a time: a change that waits for approval would be forgotten.
            (Command::Review(_) | Command::Ask(_) | Command::Split(_), _) if job.attempt.is_some() => None,
            (Command::Review(_), Some(_)) => Some(aside(Task::Review, job)),
            (Command::Ask(_) | Command::Split(_), _) => {
                if !is_open {
                    vouched(&job, self.thread, self.rules)?;
                }
                Some(aside(if matches!(first.command, Command::Ask(_)) { Task::Ask } else { Task::Split }, job))
            }
            (Command::Work(_) | Command::Retry, Some(pull)) => {
                job.renew();
                Some(Job { attempt: Some(feedback::round(&job, pull)), ..job })
            }
            _ if is_open => None,
            (command, _) => {
                // The writer has seen the pull requests that there were, and wants one from bib all the same.
                job.progress.fresh_at = job.progress.fresh_at.max(Some(last.created_at));
                if untaken(&job, self.thread, self.rules).is_err() {
                    return Ok(None);
                }
                if job.pull.is_some() {
                    job.start_fresh(&self.rules.base, last.created_at);
                }
                job.renew();
                match command {
                    Command::Plan(_) => job.progress.plan = Planning::Asked,
                    Command::Work(_) if job.progress.plan == Planning::Asked => job.progress.plan = Planning::NotAsked,
                    _ => {}
                }
                job.progress.handled.ask_label = self.thread.labelling(ASK_LABEL).map(|act| act.at);
                Some(self.start(job, Vec::new())?)
            }
        })
    }

    /// An approval counts only for what was there before it.
    fn approved(&self, mut job: Job, approval: &Comment) -> Result<Option<Job>, Pass> {
        let Some(hold) = job.progress.hold.clone() else { return Ok(None) };
        match hold.reason {
            HoldReason::Plan { note } if self.plan(&note).is_some_and(|plan| plan.id < approval.id) => {
                self.run_plan(job, note).map(Some)
            }
            HoldReason::SensitiveChange if approval.created_at > hold.since => {
                let Some(attempt) = &mut job.attempt else { return Ok(None) };
                (attempt.approval, attempt.step) = (Some(Approval::Whole), Step::Gate);
                job.lift_hold();
                objection(&job, self.thread, self.rules).map(|()| Some(job))
            }
            _ => Ok(None),
        }
    }

    fn plan(&self, note: &Token) -> Option<&Comment> {
        self.thread
            .comments
            .iter()
            .find(|comment| self.rules.trust.note(comment).is_some_and(|(token, _)| token == *note))
    }

    fn run_plan(&self, mut job: Job, note: Token) -> Result<Job, Pass> {
        job.progress.plan = Planning::Approved(note);
        job.lift_hold();
        self.start(job, Vec::new())
    }

    /// For a job with no pull request, no attempt under way and no command.
    fn unbidden(&self) -> Result<Job, Pass> {
        let Self { thread, rules, now, .. } = *self;
        let mut job = self.job.clone();
        let Some(hold) = job.progress.hold.clone() else {
            if !self.is_asked_by_label(&job) {
                untaken(&job, thread, rules)?;
            }
            return match job.progress.retry_at {
                _ if job.progress.tries >= rules.settings.attempts => Err(Pass::Exhausted),
                Some(until) if until > now => Err(Pass::RetryLater { until }),
                _ => self.start(job, Vec::new()).and_then(|job| self.if_unattended(job)),
            };
        };

        let answers = feedback::answers(&job, thread, rules);
        if let Some(last) = answers.last() {
            job.renew();
            job.progress.answered_at = Some(last.created_at);
            let request = |comment: &&Comment| {
                Some(Request { author: comment.author.clone()?, text: text::visible(&comment.body), thread: None })
            };
            return self.start(job, answers.iter().filter_map(request).collect());
        }
        let default_due = rules.settings.answer_timeout.map(|timeout| hold.since + timeout.0);
        let labelled_after = |label, time| rules.trust.labelled_at(thread, label).is_some_and(|at| at > time);
        match hold.reason {
            HoldReason::Question { default: Some(default) } if default_due.is_some_and(|due| due <= now) => {
                job.lift_hold();
                let text = format!("Nobody answered your question in time. Go on with your default: {default}");
                self.start(job, vec![Request { author: rules.trust.viewer.clone(), text, thread: None }])
            }
            reason @ HoldReason::Question { default: Some(_) } => Err(Pass::Held { reason, until: default_due }),
            HoldReason::Plan { note }
                if self.plan(&note).is_some_and(|plan| labelled_after(APPROVED_LABEL, plan.created_at)) =>
            {
                self.run_plan(job, note)
            }
            HoldReason::Answered if rules.trust.vouched_by_label_at(thread).is_some_and(|at| at > hold.since) => {
                job.renew();
                self.start(job, Vec::new())
            }
            reason => {
                if reason != HoldReason::Answered {
                    untaken(&job, thread, rules)?;
                }
                Err(Pass::held(reason))
            }
        }
    }

    fn is_asked_by_label(&self, job: &Job) -> bool {
        let labelled_at = self.thread.labelling(ASK_LABEL).map(|act| act.at);
        labelled_at > job.progress.handled.ask_label && !self.rules.from_fork
    }

    fn if_unattended(&self, job: Job) -> Result<Job, Pass> {
        let only_answers = job.attempt.as_ref().is_some_and(|attempt| attempt.task == Task::Ask);
        if only_answers { Ok(job) } else { unattended(self.thread, self.rules).map(|()| job) }
    }

    /// A new attempt on the issue itself.
    fn start(&self, mut job: Job, requests: Vec<Request>) -> Result<Job, Pass> {
        let Self { thread, rules, .. } = *self;
        let mut handles = job.progress.handled.clone();
        let wants_plan = (rules.settings.plan || thread.has_label(PLAN_LABEL)) && !rules.from_fork;
        let task = match job.progress.plan {
            _ if self.is_asked_by_label(&job) => Task::Ask,
            Planning::Asked => Task::Plan,
            Planning::NotAsked if wants_plan => Task::Plan,
            Planning::NotAsked | Planning::Approved(_) => Task::Fix,
        };
        if task == Task::Ask {
            handles.ask_label = thread.labelling(ASK_LABEL).map(|act| act.at);
        } else {
            untaken(&job, thread, rules)?;
        }
        selected(thread, rules)?;
        vouched(&job, thread, rules)?;
        (job.progress.status, job.progress.retry_at, job.url) = (Status::Pending, None, None);
        Ok(Job { attempt: Some(Attempt { requests, ..Attempt::new(task, handles) }), ..job })
    }
}
