//! What bib may spend on one issue, and on all of them in the last 24 hours.

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::config::Budget;
use crate::error::Result;
use crate::model::{Job, Usage};
use crate::state::Store;

const DAY: SignedDuration = SignedDuration::from_hours(24);
/// Costs this close together are entered as one, which keeps the ledger small.
const GRAIN: SignedDuration = SignedDuration::from_mins(5);

/// A daily limit that has been reached.
#[derive(Debug, Clone, PartialEq)]
pub struct Limit {
    pub reason: String,
    pub until: Timestamp,
}

/// Oldest first.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Ledger {
    attempts: Vec<Timestamp>,
    costs: Vec<(Timestamp, f64)>,
}

impl Ledger {
    fn dollar_limit(&self, budget: &Budget) -> Option<Limit> {
        let (allowed, mut spent) = (budget.usd_per_day?, 0.0);
        let (last_straw, _) = self.costs.iter().rfind(|(_, usd)| {
            spent += usd;
            spent >= allowed
        })?;
        Some(Limit { reason: format!("${allowed:.2} spent in a day (`budget.usd_per_day`)"), until: *last_straw + DAY })
    }

    fn attempts_left(&self, budget: &Budget) -> Result<usize, Limit> {
        let Some(allowed) = budget.attempts_per_day else { return Ok(usize::MAX) };
        match self.attempts.len().checked_sub(allowed).and_then(|excess| self.attempts.get(excess)) {
            Some(oldest) => {
                let reason = format!("{allowed} attempts made in a day (`budget.attempts_per_day`)");
                Err(Limit { reason, until: *oldest + DAY })
            }
            None => Ok(allowed - self.attempts.len()),
        }
    }
}

pub struct Spending {
    budget: Budget,
    store: Store,
    ledger: Mutex<Ledger>,
}

impl Spending {
    pub fn open(budget: &Budget, store: &Store) -> Result<Self> {
        Ok(Self { budget: budget.clone(), store: store.clone(), ledger: Mutex::new(store.ledger()?) })
    }

    fn with_ledger<T>(&self, now: Timestamp, act: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.ledger.lock();
        ledger.attempts.retain(|at| *at + DAY > now);
        ledger.costs.retain(|(at, _)| *at + DAY > now);
        act(&mut ledger)
    }

    fn enter(&self, now: Timestamp, change: impl FnOnce(&mut Ledger)) -> Result<()> {
        self.with_ledger(now, |ledger| {
            change(ledger);
            self.store.save_ledger(ledger)
        })
    }

    pub fn count_attempt(&self, now: Timestamp) -> Result<()> {
        self.enter(now, |ledger| ledger.attempts.push(now))
    }

    pub fn count_dollars(&self, usd: f64, now: Timestamp) -> Result<()> {
        self.enter(now, |ledger| match ledger.costs.last_mut() {
            Some((at, sum)) if *at + GRAIN > now => *sum += usd,
            _ => ledger.costs.push((now, usd)),
        })
    }

    pub fn dollar_limit(&self, now: Timestamp) -> Option<Limit> {
        self.with_ledger(now, |ledger| ledger.dollar_limit(&self.budget))
    }

    /// How many attempts may yet begin.
    pub fn attempts_left(&self, now: Timestamp) -> Result<usize, Limit> {
        self.dollar_limit(now).map_or(Ok(()), Err)?;
        self.with_ledger(now, |ledger| ledger.attempts_left(&self.budget))
    }

    /// Which of its own limits the job has reached since its last retry.
    pub fn issue_limit(&self, job: &Job) -> Option<String> {
        let spent: Usage = job.turns.iter().skip(job.turns_before_retry).map(|turn| turn.usage).sum();
        let dollars = self.budget.usd_per_issue.filter(|allowed| spent.usd >= *allowed);
        let tokens = self.budget.tokens_per_issue.filter(|allowed| spent.tokens >= *allowed);
        let dollars =
            dollars.map(|allowed| format!("spent ${:.2} of ${allowed:.2} (`budget.usd_per_issue`)", spent.usd));
        dollars
            .or(tokens.map(|allowed| format!("spent {} of {allowed} tokens (`budget.tokens_per_issue`)", spent.tokens)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Workspace;

    fn hour(hour: i64) -> Timestamp {
        Timestamp::from_second(hour * 3600).unwrap()
    }

    #[test]
    fn daily_limits_survive_a_restart_and_lift_as_spending_ages() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(&Workspace::within(folder.path()));
        let budget = Budget { usd_per_day: Some(5.0), attempts_per_day: Some(2), ..Budget::default() };
        let first_run = Spending::open(&budget, &store).unwrap();
        first_run.count_attempt(hour(1)).unwrap();
        assert_eq!(first_run.attempts_left(hour(1)), Ok(1));
        first_run.count_attempt(hour(2)).unwrap();

        let spending = Spending::open(&budget, &store).unwrap();
        assert_eq!(spending.attempts_left(hour(3)).unwrap_err().until, hour(25));
        for (at, usd) in [(3, 1.0), (4, 3.0), (5, 2.5)] {
            spending.count_dollars(usd, hour(at)).unwrap();
        }
        assert_eq!(spending.attempts_left(hour(26)).unwrap_err().until, hour(28));
        assert_eq!(spending.attempts_left(hour(28)), Ok(2));
    }
}
