//! Decides when failures are no longer about one issue, and bib should wait instead of spending its backlog.

use jiff::{SignedDuration, Timestamp};

use crate::error::{Error, ErrorKind};
use crate::job::Limit;
use crate::model::IssueNumber;

const SAME_FAILURES: usize = 3;

/// From a minute, doubling, up to about an hour.
pub fn wait_after(earlier_waits: u32) -> SignedDuration {
    SignedDuration::from_mins(1 << earlier_waits.min(6))
}

#[derive(Default)]
pub struct CircuitBreaker {
    pause: Option<Limit>,
    /// Since something last went well.
    pauses: u32,
    /// The latest failure, and the issues that have met it in a row.
    streak: (String, Vec<IssueNumber>),
}

impl CircuitBreaker {
    pub fn pause(&self, now: Timestamp) -> Option<&Limit> {
        self.pause.as_ref().filter(|pause| pause.until > now)
    }

    pub fn succeeded(&mut self) {
        (self.pauses, self.streak) = Default::default();
    }

    pub fn release(&mut self) {
        self.pause = None;
    }

    pub fn failed(&mut self, issue: IssueNumber, error: &Error, now: Timestamp) {
        if let ErrorKind::ModelService { resets_at } = error.kind {
            return self.apply(error.to_string(), resets_at.filter(|at| *at > now), now);
        }
        if error.kind == ErrorKind::BaseBranch {
            return self.apply(format!("{}; bib tries again when that branch moves", error.message), None, now);
        }
        // Branches' names and the like differ from issue to issue only in their numbers.
        let kind = error.message.replace(|c: char| c.is_ascii_digit(), "");
        if self.streak.0 != kind {
            self.streak = (kind, Vec::new());
        }
        if !self.streak.1.contains(&issue) {
            self.streak.1.push(issue);
        }
        if self.streak.1.len() >= SAME_FAILURES {
            self.apply(format!("{} issues in a row failed alike: {}", self.streak.1.len(), error.message), None, now);
        }
    }

    fn apply(&mut self, reason: String, until: Option<Timestamp>, now: Timestamp) {
        // Parallel jobs meet the same trouble together, which makes it no worse.
        if until.is_some() || self.pause(now).is_none() {
            self.pause = Some(Limit { reason, until: until.unwrap_or(now + wait_after(self.pauses)) });
            self.pauses += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(minute: i64) -> Timestamp {
        Timestamp::from_second(minute * 60).unwrap()
    }

    fn paused_until(breaker: &CircuitBreaker, now: i64) -> Option<Timestamp> {
        breaker.pause(minute(now)).map(|pause| pause.until)
    }

    #[test]
    fn a_failing_model_service_is_waited_for_ever_longer_or_until_its_reset() {
        let failing = |resets_at| Error::new(ErrorKind::ModelService { resets_at }, "overloaded");
        let mut breaker = CircuitBreaker::default();
        breaker.failed(IssueNumber(1), &failing(None), minute(0));
        breaker.failed(IssueNumber(2), &failing(None), minute(0));
        assert_eq!((paused_until(&breaker, 0), paused_until(&breaker, 1)), (Some(minute(1)), None));
        breaker.failed(IssueNumber(1), &failing(None), minute(1));
        assert_eq!(paused_until(&breaker, 1), Some(minute(3)));
        breaker.failed(IssueNumber(1), &failing(Some(minute(500))), minute(2));
        assert_eq!(paused_until(&breaker, 2), Some(minute(500)));
    }

    #[test]
    fn only_three_issues_in_a_row_that_fail_alike_pause_bib() {
        let mut breaker = CircuitBreaker::default();
        let fail = |breaker: &mut CircuitBreaker, issue, message: &str| {
            breaker.failed(IssueNumber(issue), &Error::work(message), minute(0));
            breaker.pause(minute(0)).is_some()
        };
        for (issue, message) in [(1, "crash"), (1, "crash"), (2, "crash"), (3, "red"), (4, "crash"), (5, "crash")] {
            assert!(!fail(&mut breaker, issue, message));
        }
        breaker.succeeded();
        assert_eq!([6, 7, 8].map(|issue| fail(&mut breaker, issue, "crash")), [false, false, true]);
    }
}
