//! Works out what one turn cost, from agents that report a running total for the session.

use std::path::PathBuf;

use tokio::sync::watch;

/// What the current or last turn has spent. `usd` is `None` until the agent reports a cost.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Meter {
    pub tokens: u64,
    pub usd: Option<f64>,
}

#[derive(Default)]
pub struct Spend {
    pub meter: watch::Sender<Meter>,
    /// The part of the session's total that has been put on the meter.
    counted: f64,
    /// Keeps `counted` for a process that resumes the session.
    file: Option<PathBuf>,
    last_context: u64,
}

impl Spend {
    pub fn keep_in(&mut self, file: Option<PathBuf>, resumed: bool) {
        let saved = file.as_ref().filter(|_| resumed).and_then(|file| fs_err::read_to_string(file).ok()?.parse().ok());
        self.counted = saved.unwrap_or_default();
        self.file = file;
    }

    pub fn begin_turn(&mut self) {
        self.meter.send_replace(Meter::default());
    }

    pub fn session_cost(&mut self, total: f64) {
        // A total that falls has started again from nothing.
        let more = if total < self.counted { total } else { total - self.counted }.max(0.0);
        self.counted = total;
        if let Some(file) = &self.file {
            // Losing this can only overstate the first turn after a resume.
            let _ = fs_err::write(file, total.to_string());
        }
        self.meter.send_modify(|meter| *meter.usd.get_or_insert_default() += more);
    }

    /// Counts one model call by the context that it held, so that a budget can stop a running turn.
    pub fn model_call(&mut self, context: u64) {
        if std::mem::replace(&mut self.last_context, context) != context {
            self.meter.send_modify(|meter| meter.tokens = meter.tokens.saturating_add(context));
        }
    }

    pub fn turn_tokens(&mut self, tokens: u64) {
        self.meter.send_modify(|meter| meter.tokens = tokens);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turn(spend: &mut Spend, totals: &[f64]) -> Option<f64> {
        spend.begin_turn();
        totals.iter().for_each(|&total| spend.session_cost(total));
        spend.meter.borrow().usd
    }

    #[test]
    fn a_turn_costs_what_it_added_to_the_total_also_after_a_resume() {
        let folder = tempfile::tempdir().unwrap();
        let open = |resumed| {
            let mut spend = Spend::default();
            spend.keep_in(Some(folder.path().join("cost")), resumed);
            spend
        };
        let mut first = open(false);
        assert_eq!(turn(&mut first, &[0.5, 2.0]), Some(2.0));
        assert_eq!(turn(&mut first, &[]), None);
        assert_eq!(turn(&mut first, &[2.25]), Some(0.25));

        assert_eq!(turn(&mut open(true), &[3.0]), Some(0.75));
        assert_eq!(turn(&mut open(true), &[0.5, 1.0]), Some(1.0), "the agent counts from nothing again");
        assert_eq!(turn(&mut open(false), &[4.0]), Some(4.0));
    }
}
