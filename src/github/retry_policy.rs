//! How long a failing request is tried again. That depends on who waits for it, not on the request, so it is set
//! for a whole piece of work.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

#[derive(Debug, Clone, Copy)]
pub enum RetryPolicy {
    /// About three minutes.
    Full,
    /// A second or two, for a caller that has a better way to go on.
    Brief,
}

tokio::task_local! {
    static POLICY: RetryPolicy;
}

impl RetryPolicy {
    pub fn current() -> Self {
        POLICY.try_get().unwrap_or(Self::Full)
    }

    /// It does not reach tasks that `work` spawns.
    pub fn during<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        POLICY.scope(self, work)
    }
}

/// The waits between tries: from under a second up to a minute.
pub fn backoff() -> impl Iterator<Item = Duration> + Send {
    let retries = match RetryPolicy::current() {
        RetryPolicy::Full => 9,
        RetryPolicy::Brief => 2,
    };
    // Jitter adds up to as much again.
    let (shortest, longest) = (Duration::from_millis(400), Duration::from_secs(30));
    ExponentialBuilder::new()
        .with_min_delay(shortest)
        .with_max_delay(longest)
        .with_max_times(retries)
        .with_jitter()
        .build()
}
