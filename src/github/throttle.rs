//! One brake for all requests, so that parallel jobs together stay within GitHub's limits.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until};

const HOUR: Duration = Duration::from_secs(3600);
/// GitHub allows 80 and 500. The rest is for the operator, who often shares the account.
const WRITE_LIMITS: [(usize, Duration); 2] = [(75, Duration::from_secs(61)), (480, HOUR)];
const WRITES_BEFORE_HOLDING_BACK: usize = 400;
const IN_FLIGHT: usize = 8;

pub struct Throttle {
    in_flight: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    paused_until: Option<Instant>,
    /// Of the last hour, newest first.
    writes: VecDeque<Instant>,
}

impl Default for Throttle {
    fn default() -> Self {
        Self { in_flight: Semaphore::new(IN_FLIGHT), state: Mutex::default() }
    }
}

impl Throttle {
    /// Waits until the request may go out.
    pub async fn admit(&self, is_write: bool) -> SemaphorePermit<'_> {
        loop {
            let permit = self.in_flight.acquire().await.expect("the semaphore is never closed");
            let Some(turn) = self.take_turn(is_write) else { return permit };
            drop(permit);
            sleep_until(turn).await;
        }
    }

    /// Counts the request if it may go now, and otherwise says when to ask again.
    fn take_turn(&self, is_write: bool) -> Option<Instant> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        state.writes.retain(|at| *at + HOUR > now);
        let window_opens = |(count, window): &(usize, Duration)| Some(*state.writes.get(count - 1)? + *window);
        let windows = WRITE_LIMITS.iter().filter(|_| is_write).filter_map(window_opens);
        let turn = windows.chain(state.paused_until).max().filter(|turn| *turn > now);
        if turn.is_none() && is_write {
            state.writes.push_front(now);
        }
        turn
    }

    pub fn pause(&self, wait: Duration) {
        let mut state = self.state.lock();
        state.paused_until = state.paused_until.max(Some(Instant::now() + wait));
    }

    pub fn is_short_of_writes(&self) -> bool {
        self.state.lock().writes.get(WRITES_BEFORE_HOLDING_BACK).is_some_and(|at| at.elapsed() < HOUR)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn writes_stay_under_both_of_githubs_limits() {
        let throttle = Throttle::default();
        let mut sent = Vec::new();
        for _ in 0..1200 {
            drop(throttle.admit(true).await);
            sent.push(Instant::now());
        }
        assert!(sent.windows(80).all(|run| run[79] - run[0] > Duration::from_secs(60)));
        assert!(sent.windows(500).all(|run| run[499] - run[0] >= HOUR));
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_holds_back_reads_too() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        throttle.pause(Duration::from_secs(90));
        throttle.pause(Duration::from_secs(5));
        drop(throttle.admit(false).await);
        assert_eq!(start.elapsed(), Duration::from_secs(90));
    }
}
