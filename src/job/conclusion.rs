//! Turns the way an attempt ended into the job's new state and the writes that tell GitHub. This is the one
//! place where a failure's kind decides what it costs.

use jiff::Timestamp;

use super::budget::Limit;
use super::notes;
use super::policy::Setback;
use crate::claim;
use crate::config::Settings;
use crate::error::{Error, ErrorKind};
use crate::github::BranchPull;
use crate::model::{
    Attempt, CommitId, Hold, HoldReason, Job, Receipt, ReceiptStatus, Status, Step, Task, Token, Write,
};
use crate::queue::{self, SkipReason};
use crate::text::Publisher;

/// An attempt ran its course.
pub enum Outcome {
    Opened(Box<BranchPull>),
    RoundDone {
        pushed: Option<CommitId>,
    },
    /// The agent's words are the result: an answer, a plan, a question, or why it gives up.
    Said(Receipt),
    Held {
        reason: HoldReason,
        why: String,
    },
    /// By the reviewer, for this reason.
    Rejected(String),
    HandedOver,
}

/// An attempt was cut short.
pub enum Halt {
    Failed(Error),
    Unrepaired(Setback),
    OverBudget(String),
    DailyLimit(Limit),
    Outvoted {
        ahead: usize,
    },
    /// The issue is no longer bib's to work on.
    Withdrawn(SkipReason),
    /// bib's pull request has appeared, or has been merged or closed.
    Overtaken(Box<BranchPull>),
    /// A branch moved after the commit was verified.
    Outdated,
    /// Somebody deleted or overwrote the claim.
    ClaimLost,
    ClaimExpired,
    Stopped,
    Shutdown,
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// What the daemon needs to know.
#[derive(Debug)]
pub enum Ending {
    Done,
    /// A pull request was opened or updated.
    Published,
    /// The attempt should resume at once.
    Again,
    Outvoted {
        ahead: usize,
    },
    Failed(Error),
}

pub struct Terms<'a> {
    pub settings: &'a Settings,
    pub publisher: &'a Publisher,
    pub now: Timestamp,
}

/// Returns the ending, and a line about it for people.
pub fn conclude(job: &mut Job, result: Result<Outcome, Halt>, terms: &Terms) -> (Ending, String) {
    let mut conclusion = Conclusion { job, terms };
    let (ending, summary) = match result {
        Ok(outcome @ (Outcome::Opened(_) | Outcome::RoundDone { pushed: Some(_) })) => {
            (Ending::Published, conclusion.outcome(outcome))
        }
        Ok(outcome) => (Ending::Done, conclusion.outcome(outcome)),
        Err(halt) => conclusion.halt(halt),
    };
    job.tell(terms.now, &summary);
    (ending, summary)
}

/// Charges a job whose attempt keeps failing in the model service while other issues' do not.
pub fn charge(job: &mut Job, terms: &Terms) {
    conclude(job, Err(Error::work("the model service keeps failing on this issue alone").into()), terms);
}

struct Conclusion<'a> {
    job: &'a mut Job,
    terms: &'a Terms<'a>,
}

impl Conclusion<'_> {
    fn outcome(&mut self, outcome: Outcome) -> String {
        let Terms { publisher, now, settings } = *self.terms;
        match outcome {
            Outcome::Opened(pull) => self.note_pull(&pull),
            Outcome::RoundDone { pushed } => {
                let attempt = self.end_attempt();
                self.job.outbox.extend(notes::round(self.job, &attempt, pushed.as_ref(), publisher));
                self.job.failure = None;
                self.close(None);
                pushed.map_or("answered on the pull request".into(), |commit| format!("pushed {}", commit.short()))
            }
            Outcome::Said(receipt) => self.said(receipt),
            Outcome::Held { reason, why } => {
                let words = notes::held(&reason, &publisher.line(&why, 1000));
                if self.job.pull.is_some() {
                    self.comment(true, Token::random(), words.clone());
                }
                self.hold(Status::Waiting, reason);
                self.job.failure = Some(format!("waits for approval: {why}"));
                self.close(Some(words));
                // A contributor may have no checkout to find the repository from.
                let issue =
                    if self.job.from_fork { self.job.issue.html_url.clone() } else { self.job.number().to_string() };
                format!("verified, and waits because {why}; `bib approve {issue}` publishes it")
            }
            Outcome::Rejected(finding) => {
                self.end_attempt();
                self.decline(notes::rejected(&finding, publisher), format!("the reviewer objects: {finding}"))
            }
            Outcome::HandedOver => {
                self.end_attempt();
                self.comment(true, Token::random(), notes::hand_over(settings.follow_up_rounds));
                self.job.progress.hold = Some(Hold { reason: HoldReason::RoundsSpent, since: now });
                self.close(None);
                "its unprompted rounds are spent, so it asks for a person".into()
            }
        }
    }

    fn said(&mut self, receipt: Receipt) -> String {
        let (attempt, note, publisher) = (self.end_attempt(), Token::random(), self.terms.publisher);
        let works_on_issue = attempt.task.works_on_issue();
        let gist = crate::text::cut(receipt.detail.lines().next().unwrap_or_default(), 200).into_owned();
        let words = notes::said(&attempt.task, &receipt, publisher);
        self.job.result = Some(receipt.clone());
        if works_on_issue && receipt.status == ReceiptStatus::Blocked {
            return self.decline(words, receipt.detail);
        }
        self.comment(attempt.on_pull, note.clone(), words);
        let summary = match receipt.status {
            ReceiptStatus::Question if works_on_issue => {
                let default = receipt.default.map(|default| publisher.line(&default, 500));
                self.hold(Status::Waiting, HoldReason::Question { default });
                format!("waits for a writer's answer: {gist}")
            }
            ReceiptStatus::Plan if works_on_issue => {
                self.hold(Status::Waiting, HoldReason::Plan { note });
                "its plan waits for approval".into()
            }
            _ => {
                self.rest_after_answer();
                format!("answered: {gist}")
            }
        };
        self.close(self.job.hold().filter(|_| works_on_issue).map(|_| notes::WAITING.into()));
        summary
    }

    /// Whoever asked a question did not ask for a fix.
    fn rest_after_answer(&mut self) {
        let is_answered = self.job.hold() == Some(&HoldReason::Answered);
        if is_answered || (self.job.progress.status == Status::Pending && self.job.progress.tries == 0) {
            self.hold(Status::Skipped, HoldReason::Answered);
        }
    }

    fn decline(&mut self, words: String, failure: String) -> String {
        let summary = format!("blocked: {}", crate::text::cut(failure.lines().next().unwrap_or_default(), 200));
        self.job.progress.tries += 1;
        self.job.failure = Some(failure);
        self.hold(Status::Blocked, HoldReason::Declined);
        self.close(Some(words));
        summary
    }

    fn halt(&mut self, halt: Halt) -> (Ending, String) {
        let Terms { settings, now, .. } = *self.terms;
        let summary = match halt {
            Halt::Failed(error) => return (Ending::Failed(error.clone()), self.failure(&error, error.to_string())),
            Halt::Unrepaired(setback) => {
                let error = Error::work(&setback.failure.summary);
                return (Ending::Failed(error.clone()), self.failure(&error, setback.text()));
            }
            Halt::Outdated => {
                self.job.attempt.iter_mut().for_each(|attempt| attempt.step = Step::Gate);
                return (Ending::Again, "a branch has moved, so the change is checked again".into());
            }
            Halt::ClaimExpired => {
                self.suspend();
                return (Ending::Again, "the claim ran out before it could be renewed".into());
            }
            Halt::Outvoted { ahead } => return (Ending::Outvoted { ahead }, "left to another instance".into()),
            Halt::Overtaken(pull) => self.note_pull(&pull),
            Halt::Withdrawn(skip) => {
                queue::stand_down(self.job, &skip, now);
                format!("stopped: {skip}")
            }
            Halt::ClaimLost => {
                (self.job.claim, self.job.claim_pending, self.job.electing) = (None, false, false);
                self.job.attempt.take_if(|attempt| attempt.step == Step::Agent);
                self.job.progress.retry_at = Some(now + settings.retry_delay.0);
                "stopped: the claim was deleted or changed".into()
            }
            Halt::OverBudget(limit) => self.block(HoldReason::Budget, notes::OVER_BUDGET, limit),
            Halt::Stopped => self.block(HoldReason::Stopped, notes::STOPPED, "stopped by the operator".into()),
            Halt::DailyLimit(limit) => {
                self.suspend();
                format!("paused: {}", limit.reason)
            }
            Halt::Shutdown => {
                self.suspend();
                "interrupted; the next run resumes it".into()
            }
        };
        (Ending::Done, summary)
    }

    /// `full` may quote output. It is kept for the next attempt and the operator, and never published.
    fn failure(&mut self, error: &Error, full: String) -> String {
        let Terms { settings, publisher, now } = *self.terms;
        match error.kind {
            ErrorKind::Work => {
                let attempt = self.end_attempt();
                (self.job.failure, self.job.session) = (Some(full), None);
                let cause = publisher.line(&error.message, 300);
                if !attempt.task.works_on_issue() {
                    // Trying again unasked is how loops begin.
                    self.comment(attempt.on_pull, Token::random(), notes::gave_up(&cause));
                    self.rest_after_answer();
                    self.close(None);
                    return format!("failed: {error}");
                }
                self.job.progress.tries += 1;
                let (tries, attempts) = (self.job.progress.tries, settings.attempts);
                self.job.progress.retry_at = (tries < attempts).then(|| now + settings.retry_delay.0);
                self.close(Some(notes::failed(&cause, tries, attempts)));
                format!("attempt {tries} of {attempts} failed: {error}")
            }
            ErrorKind::Issue => {
                let remedy = error.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default();
                self.block(HoldReason::Refused, notes::REFUSED, format!("{error}{remedy}"))
            }
            ErrorKind::Outside | ErrorKind::Setup | ErrorKind::BaseBranch | ErrorKind::ModelService { .. } => {
                let is_unexplained = error.kind == ErrorKind::ModelService { resets_at: None };
                self.job.attempt.iter_mut().for_each(|attempt| attempt.model_failures += u32::from(is_unexplained));
                self.suspend();
                format!("held up, at no cost in attempts: {error}")
            }
        }
    }

    fn has_result(&self) -> bool {
        self.job.attempt.as_ref().is_some_and(Attempt::has_result)
    }

    /// Keeps the attempt, to be resumed at its step. With a result it keeps the claim too, for what is left of the
    /// lease, so that no other instance pays for the same commit meanwhile.
    fn suspend(&mut self) {
        if !self.has_result() {
            self.close(None);
        }
    }

    /// A result that is ready is kept, so that a retry goes on from there without the agent. So is a round, whose
    /// requests count as handled and would not come up again.
    fn block(&mut self, reason: HoldReason, words: &str, failure: String) -> String {
        let is_kept = |attempt: &Attempt| attempt.has_result() || matches!(attempt.task, Task::FollowUp { .. });
        if !self.job.attempt.as_ref().is_some_and(is_kept) {
            self.end_attempt();
        }
        self.hold(if self.job.open_pull().is_some() { Status::Submitted } else { Status::Blocked }, reason);
        self.close(Some(words.into()));
        format!("blocked: {}", self.job.failure.insert(failure))
    }

    fn note_pull(&mut self, pull: &BranchPull) -> String {
        queue::note_own_pull(self.job, pull, self.terms.now);
        self.job.story.pop_if(|entry| entry.at == self.terms.now);
        self.close(None);
        format!("pull request {}: {}", pull.state, pull.url)
    }

    fn end_attempt(&mut self) -> Attempt {
        let attempt = self.job.attempt.take().expect("a job has its attempt until that is concluded");
        self.job.progress.handled = attempt.handles.clone();
        attempt
    }

    fn hold(&mut self, status: Status, reason: HoldReason) {
        // An attempt that is kept has dealt with its commands all the same, and the record must say so.
        if let Some(attempt) = &self.job.attempt {
            self.job.progress.handled = attempt.handles.clone();
        }
        (self.job.progress.status, self.job.progress.retry_at) = (status, None);
        self.job.progress.hold = Some(Hold { reason, since: self.terms.now });
    }

    fn comment(&mut self, on_pull: bool, note: Token, body: String) {
        let pull = self.job.pull.as_ref().filter(|_| on_pull);
        let on = pull.map_or(self.job.number(), |pull| pull.number.as_issue());
        self.job.outbox.push(Write::Comment { on, note, body });
    }

    fn close(&mut self, detail: Option<String>) {
        claim::close(self.job, detail, self.terms.now);
    }
}

#[cfg(test)]
mod tests;
