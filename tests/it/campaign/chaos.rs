//! What goes wrong, and when. The seed decides the odds and every throw; the scheduler decides the rest.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use super::Tally;
use crate::support::github::{Reply, Request};
use crate::support::{Call, Fault, Killer, Signal};

pub struct Target {
    pub login: String,
    pub home: PathBuf,
    pub killer: Killer,
}

#[derive(Clone)]
pub struct Chaos(Arc<Mutex<State>>);

struct State {
    rng: Rng,
    targets: Vec<Target>,
    /// Which of them have been signalled since they last started.
    signalled: Vec<bool>,
    /// Scales all odds, so that some runs spend their faults early and others late.
    zeal: f64,
    kills_left: usize,
    failures_left: usize,
    tally: Tally,
}

impl Chaos {
    pub fn new(mut rng: Rng, targets: Vec<Target>) -> Self {
        let (zeal, kills_left, failures_left) = (0.5 + 1.5 * rng.f64(), rng.usize(1..=5), rng.usize(1..=6));
        let (signalled, tally) = (vec![false; targets.len()], Tally::new());
        Self(Arc::new(Mutex::new(State { rng, targets, signalled, zeal, kills_left, failures_left, tally })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn on_request(&self, request: &Request) -> Option<Fault> {
        let mut state = self.state();
        // Polls are most of the requests, and writes are where the danger is.
        let odds = match request.call {
            call if call.is_write() => 0.12,
            Call::Query | Call::Fetch | Call::AdvertiseRefs => 0.025,
            _ => 0.005,
        };
        if state.happens(odds) {
            let is_sender = |target: &Target| request.login().is_none_or(|login| login == target.login);
            return match state.rng.u8(..4) {
                0 => state.kill("before a request takes effect", is_sender).then_some(Fault::Reset),
                1 => {
                    self.kill_soon(&mut state, request.login());
                    None
                }
                _ => {
                    state.kill("as a request takes effect", is_sender);
                    None
                }
            };
        }
        (state.failures_left > 0 && state.happens(odds * 1.5)).then(|| state.fail(request.call))
    }

    /// Reaches the work that follows a request and makes none: git, the checks, saving.
    fn kill_soon(&self, state: &mut State, login: Option<&str>) {
        let (chaos, login, delay) = (self.clone(), login.map(String::from), state.rng.u64(..400));
        thread::spawn(move || {
            thread::sleep(Duration::from_millis(delay));
            chaos.state().kill("at a random moment", |target| login.as_ref().is_none_or(|it| *it == target.login));
        });
    }

    pub fn during_a_turn(&self, cwd: &Path) {
        let mut state = self.state();
        if state.happens(0.15) {
            state.kill("during the agent's turn", |target| cwd.starts_with(&target.home));
        } else if state.happens(0.1) {
            let login = state.targets.iter().find(|it| cwd.starts_with(&it.home)).map(|it| it.login.clone());
            self.kill_soon(&mut state, login.as_deref());
        }
    }

    /// Starts an instance that has ended. Returns that, and whether it had been told to end.
    pub fn restart<T>(&self, index: usize, start: impl FnOnce() -> T) -> (T, bool) {
        let mut state = self.state();
        (start(), std::mem::take(&mut state.signalled[index]))
    }

    /// Nothing goes wrong from now on. Returns what did.
    pub fn end(&self) -> Tally {
        let mut state = self.state();
        (state.kills_left, state.failures_left) = (0, 0);
        state.tally.clone()
    }
}

impl State {
    fn happens(&mut self, odds: f64) -> bool {
        self.rng.f64() < odds * self.zeal
    }

    fn kill(&mut self, when: &str, is_meant: impl Fn(&Target) -> bool) -> bool {
        let alive = (0..self.targets.len()).filter(|index| !self.signalled[*index] && is_meant(&self.targets[*index]));
        let Some(index) = self.rng.choice(alive.collect::<Vec<_>>()).filter(|_| self.kills_left > 0) else {
            return false;
        };
        let (signal, name) = if self.rng.u8(..4) == 0 { (Signal::TERM, "SIGTERM") } else { (Signal::KILL, "SIGKILL") };
        self.targets[index].killer.signal(signal);
        (self.signalled[index], self.kills_left) = (true, self.kills_left - 1);
        *self.tally.entry(format!("kills: {name} {when}")).or_default() += 1;
        true
    }

    fn fail(&mut self, call: Call) -> Fault {
        let limit = Reply::error(403, "You have exceeded a secondary rate limit.").header("retry-after", 1);
        let timeout =
            json!({"data": null, "errors": [{"message": "Something went wrong while executing your query."}]});
        let (name, fault) = match self.rng.u8(..8) {
            0 if call == Call::Query => ("time-out under status 200", Fault::Reply(Reply::json(200, timeout))),
            0 | 1 => ("5xx before the effect", Fault::Status(500 + self.rng.u16(..4))),
            2 => ("reset before the effect", Fault::Reset),
            3 if !call.is_git() => ("rate limit", Fault::Reply(limit)),
            3 | 4 => ("5xx after the effect", Fault::LoseReply),
            5 | 6 => ("reset after the effect", Fault::ResetAfter),
            _ => ("late reply", Fault::Delay(Duration::from_millis(self.rng.u64(500..3000)))),
        };
        self.failures_left -= 1;
        *self.tally.entry(format!("faults, {}: {name}", if call.is_git() { "git" } else { "API" })).or_default() += 1;
        fault
    }
}
