//! Decides what, if anything, to do about one issue.
//!
//! In order: what bars the issue, an attempt to resume, a writer's command, the label that asks a question,
//! bib's pull request, whatever the job is waiting for, and last a new start.

use jiff::Timestamp;

use super::admission::{accessible, objection, selected, unattended, untaken, vouched};
use super::feedback::{self, PullView, Signal};
use super::{Rules, SkipReason};
use crate::github::{Comment, Thread};
use crate::model::{
    Approval, Attempt, Hold, HoldReason, Job, Planning, PullState, Reaction, Request, Status, Step, Task, Token, Write,
};
use crate::trust::{APPROVED_LABEL, ASK_LABEL, Command, PLAN_LABEL};

/// An agent that meets every default with another question would otherwise never stop.
const MAX_DEFAULTS: u32 = 2;

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    /// The job as it will be once its claim has won, with the attempt to make.
    Work(Box<Job>),
    Skip(SkipReason),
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
        let verdict = self.work(&mut reactions).map_or_else(Verdict::Skip, |job| Verdict::Work(Box::new(job)));
        Decision { verdict, reactions }
    }

    fn work(&self, reactions: &mut Vec<Write>) -> Result<Job, SkipReason> {
        let Self { job, thread, pull, rules, now } = *self;
        accessible(thread, rules)?;
        let own_token = job.claim.as_ref().map(|claim| &claim.token);
        if let Some(rival) = rules.claims(thread).rival(own_token, now) {
            return Err(SkipReason::Claimed { until: rival.expires_at() });
        }

        let signals = feedback::signals(job, thread, pull, rules);
        // A stop voids all that came before it.
        let stop = signals.iter().rposition(|signal| signal.command == Command::Stop);
        reactions.extend(stop.and_then(|stop| signals[stop].reaction(Reaction::Eyes)));
        let objected = match stop {
            Some(_) => Some(SkipReason::held(HoldReason::Stopped)),
            None if is_interrupted(job) => match objection(job, thread, rules) {
                Ok(()) => return Ok(under_way(job.clone())),
                Err(skip) => Some(skip),
            },
            None => None,
        };

        let mut refusal = None;
        for next in stop.map_or(0, |stop| stop + 1)..signals.len() {
            match self.obey(&signals, next) {
                Ok(job) => return Ok(job),
                Err(reason) => refusal = reason.or(refusal),
            }
            // A command older than the pull request was taken up by whichever instance opened that.
            let at = signals[next].comment.created_at;
            if rules.own_pull(job, thread).is_none_or(|own| at >= own.created_at) {
                reactions.extend(signals[next].reaction(Reaction::Confused));
            }
        }
        objected.map_or(Ok(()), Err)?;
        let mut job = self.uncommanded().map_err(|skip| refusal.unwrap_or(skip))?;
        // A command that did not apply must not lie in wait for the day that it does.
        feedback::dismiss(&mut job, &signals);
        Ok(job)
    }

    /// Carries out `signals[next]`, together with the requests that directly follow a request.
    fn obey(&self, signals: &[Signal], next: usize) -> Obeyed {
        let is_request = |signal: &&Signal| matches!(signal.command, Command::Work | Command::Retry);
        let count = signals[next..].iter().take_while(is_request).count().max(1);
        let (void, taken) = (&signals[..next], &signals[next..next + count]);
        let mut job = self.job.clone();
        job.progress.handled = feedback::taken_up(&job);
        feedback::dismiss(&mut job, void);
        let mut job = self.commanded(job, taken)?;

        let attempt = job.attempt.as_mut().expect("a command makes an attempt");
        taken.iter().for_each(|signal| signal.mark(&mut attempt.handles));
        attempt.requests.extend(taken.iter().filter_map(Signal::request));
        attempt.on_pull |= taken[0].on_pull.is_some();
        if is_side_task(&attempt.task) && job.hold().is_none() && void.iter().any(|it| it.command == Command::Stop) {
            // Asking what went wrong does not set bib going again.
            job.progress.hold = Some(Hold { reason: HoldReason::Stopped, since: self.now });
            job.progress.status = if job.pull.is_some() { job.progress.status } else { Status::Blocked };
        }
        job.outbox.extend(taken.iter().filter_map(|signal| signal.reaction(Reaction::Eyes)));
        Ok(job)
    }

    fn commanded(&self, mut job: Job, taken: &[Signal]) -> Obeyed {
        let Self { thread, rules, .. } = *self;
        let (first, last) = (&taken[0], taken[taken.len() - 1].comment);
        let (is_open, has_result) = (job.open_pull().is_some(), job.attempt.as_ref().is_some_and(Attempt::has_result));
        if taken.iter().any(|signal| signal.command == Command::Retry) {
            job.retry();
        }
        match (first.command, self.pull) {
            (Command::Approve, _) => self.approved(job, first.comment),
            (Command::Stop, _) | (Command::Review, None) => Err(None),
            // One attempt at a time: a change that waits for approval would be forgotten.
            (Command::Review | Command::Ask | Command::Split, _) if has_result => Err(None),
            (Command::Review, Some(_)) => Ok(side_task(job, Task::Review)),
            (Command::Ask | Command::Split, _) => {
                if !is_open {
                    vouched(&job, thread, rules)?;
                }
                Ok(side_task(job, if first.command == Command::Ask { Task::Ask } else { Task::Split }))
            }
            _ if self.is_overtaken(taken) => Err(None),
            (Command::Retry, _) if has_result && taken.iter().all(|it| it.command == Command::Retry) => {
                objection(&job, thread, rules)?;
                Ok(job)
            }
            (Command::Work | Command::Retry, Some(pull)) => {
                job.renew();
                // A round that was held up is taken into this one.
                let requests = job.attempt.iter().flat_map(|held| held.requests.clone()).collect();
                Ok(Job { attempt: Some(Attempt { requests, ..feedback::round(&job, pull) }), ..job })
            }
            _ if is_open => Err(None),
            (command, _) => {
                // The writer has seen the pull requests that there were, and wants one from bib all the same.
                job.progress.fresh_at = job.progress.fresh_at.max(Some(last.created_at));
                if job.pull.is_some() {
                    job.start_fresh(&rules.base, last.created_at);
                }
                let is_answer = matches!(job.hold(), Some(HoldReason::Question { .. }));
                job.progress.plan = match (command, job.progress.plan.clone()) {
                    (Command::Plan, _) => Planning::Asked,
                    (Command::Work, Planning::Asked) if !is_answer => Planning::NotAsked,
                    (_, plan) => plan,
                };
                job.progress.handled.ask_label = self.asked_at();
                job.renew();
                Ok(self.start(job, Vec::new())?)
            }
        }
    }

    /// Whether bib's pull request has since done what these commands ask for, or been merged or turned down.
    fn is_overtaken(&self, taken: &[Signal]) -> bool {
        let Some(pull) = self.rules.own_pull(self.job, self.thread) else { return false };
        taken.iter().all(|signal| {
            let at = signal.comment.created_at;
            Some(at) < pull.closed_at || (signal.is_bare() && at < pull.created_at)
        })
    }

    /// An approval counts only for what was there before it.
    fn approved(&self, mut job: Job, approval: &Comment) -> Obeyed {
        let Hold { reason, since } = job.progress.hold.clone().ok_or(None)?;
        match (reason, &mut job.attempt) {
            (HoldReason::Plan { note }, _) if self.plan(&note).is_some_and(|plan| plan.id < approval.id) => {
                Ok(self.run_plan(job, note)?)
            }
            (HoldReason::SensitiveChange, Some(attempt)) if attempt.has_result() && approval.created_at > since => {
                (attempt.approval, attempt.step) = (Some(Approval::Whole), Step::Gate);
                job.lift_hold();
                objection(&job, self.thread, self.rules)?;
                Ok(job)
            }
            _ => Err(None),
        }
    }

    fn plan(&self, note: &Token) -> Option<&Comment> {
        let holds_it = |comment: &&Comment| self.rules.trust.note(comment).is_some_and(|(token, _)| token == *note);
        self.thread.comments.iter().find(holds_it)
    }

    fn run_plan(&self, mut job: Job, note: Token) -> Result<Job, SkipReason> {
        job.progress.plan = Planning::Approved(note);
        job.lift_hold();
        self.start(job, Vec::new())
    }

    fn asked_at(&self) -> Option<Timestamp> {
        self.thread.labelling(ASK_LABEL).map(|act| act.at)
    }

    /// With no command to carry out and no attempt to resume.
    fn uncommanded(&self) -> Result<Job, SkipReason> {
        let Self { thread, rules, now, .. } = *self;
        let mut job = self.job.clone();
        let is_asked = self.asked_at() > job.progress.handled.ask_label && !rules.from_fork;
        if is_asked && job.attempt.is_none() && selected(thread, rules).and(vouched(&job, thread, rules)).is_ok() {
            let mut job = side_task(job, Task::Ask);
            job.attempt.iter_mut().for_each(|attempt| attempt.handles.ask_label = self.asked_at());
            return Ok(job);
        }
        match (job.pull.as_ref().map(|pull| pull.state), self.pull, job.progress.hold.clone()) {
            (Some(PullState::Open), Some(pull), _) => {
                let attempt = feedback::unprompted(&job, pull, rules, now)?;
                job.progress.rounds += u32::from(attempt.task != Task::HandOver);
                Ok(Job { attempt: Some(attempt), ..job })
            }
            (Some(PullState::Open), None, _) => Err(SkipReason::InReview { until: None }),
            (Some(PullState::Merged), ..) => Err(SkipReason::Merged),
            (Some(PullState::Closed), ..) => Err(SkipReason::held(HoldReason::PullClosed)),
            (None, _, Some(hold)) => self.released(job, hold),
            (None, _, None) => {
                untaken(&job, thread, rules)?;
                match job.progress.retry_at {
                    _ if job.progress.tries >= rules.settings.attempts => Err(SkipReason::Exhausted),
                    Some(until) if until > now => Err(SkipReason::RetryLater { until }),
                    _ => self.start(job, Vec::new()).and_then(|job| unattended(thread, rules).map(|()| job)),
                }
            }
        }
    }

    /// The work of a job that is held, if what it waits for has come.
    fn released(&self, mut job: Job, hold: Hold) -> Result<Job, SkipReason> {
        let Self { thread, rules, now, .. } = *self;
        let answers = feedback::answers(&job, thread, rules);
        if let Some(last) = answers.last() {
            job.renew();
            job.progress.answered_at = Some(last.created_at);
            return self.start(job, answers.into_iter().filter_map(feedback::request).collect());
        }
        let timeout = rules.settings.answer_timeout.filter(|_| job.progress.rounds < MAX_DEFAULTS);
        let default_due = timeout.map(|timeout| hold.since + timeout.0);
        let is_approved = |plan: &Comment| rules.trust.labelled_at(thread, APPROVED_LABEL) > Some(plan.created_at);
        match hold.reason {
            HoldReason::Question { default: Some(_) } if default_due.is_some_and(|due| due <= now) => {
                job.lift_hold();
                job.progress.rounds += 1;
                // Any app can write a record, so the default is not quoted from there.
                let text = "Nobody answered your last question in time. Go on with what you said you would choose.";
                self.start(job, vec![Request { author: rules.trust.viewer.clone(), text: text.into(), thread: None }])
            }
            HoldReason::Plan { note } if self.plan(&note).is_some_and(is_approved) => self.run_plan(job, note),
            HoldReason::Answered if rules.trust.vouched_by_label_at(thread) > Some(hold.since) => {
                job.renew();
                self.start(job, Vec::new())
            }
            reason @ HoldReason::Answered => Err(SkipReason::held(reason)),
            reason => {
                untaken(&job, thread, rules)?;
                let has_default = matches!(reason, HoldReason::Question { default: Some(_) });
                Err(SkipReason::Held { reason, until: default_due.filter(|_| has_default) })
            }
        }
    }

    /// A new attempt to plan or to fix.
    fn start(&self, mut job: Job, requests: Vec<Request>) -> Result<Job, SkipReason> {
        let Self { thread, rules, .. } = *self;
        untaken(&job, thread, rules)?;
        selected(thread, rules)?;
        vouched(&job, thread, rules)?;
        let wants_plan = (rules.settings.plan || thread.has_label(PLAN_LABEL)) && !rules.from_fork;
        let task = match job.progress.plan {
            Planning::Asked => Task::Plan,
            Planning::NotAsked if wants_plan => Task::Plan,
            Planning::NotAsked | Planning::Approved(_) => Task::Fix,
        };
        (job.progress.status, job.progress.retry_at, job.url) = (Status::Pending, None, None);
        Ok(Job { attempt: Some(Attempt { requests, ..Attempt::new(task, job.progress.handled.clone()) }), ..job })
    }
}

/// The error is `None` for a command that simply does not apply.
type Obeyed = Result<Job, Option<SkipReason>>;

/// It ends in a comment, and leaves the job waiting for whatever it waited for.
fn is_side_task(task: &Task) -> bool {
    matches!(task, Task::Ask | Task::Split | Task::Review)
}

fn side_task(job: Job, task: Task) -> Job {
    under_way(Job { attempt: Some(Attempt::new(task, job.progress.handled.clone())), ..job })
}

fn is_interrupted(job: &Job) -> bool {
    job.attempt.as_ref().is_some_and(|attempt| job.hold().is_none() || is_side_task(&attempt.task))
}

fn under_way(mut job: Job) -> Job {
    if job.pull.is_none() && job.hold().is_none() {
        job.progress.status = Status::Pending;
    }
    job
}
