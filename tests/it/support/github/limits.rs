//! Counts points, and refuses requests in each of the ways that GitHub's rate limits do.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::call::Call;
use super::reply::Reply;

const HOURLY_POINTS: u64 = 5_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RateLimit {
    /// No points remain: 403 from REST, and 200 with `RATE_LIMITED` from GraphQL.
    Primary,
    /// The same in its other spelling: 429, and `RATE_LIMIT` with a code.
    PrimaryAlreadyExceeded,
    /// 403 with `retry-after`.
    Secondary,
    /// With no `retry-after`: 403 from REST, and 200 from GraphQL.
    SecondaryUntimed,
    /// Writes alone get a 422, "was submitted too quickly".
    ContentCreation,
}

/// Spent from the two primary budgets.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Points {
    pub rest: u64,
    pub graphql: u64,
}

impl Points {
    pub fn total(self) -> u64 {
        self.rest + self.graphql
    }
}

#[derive(Default)]
pub struct Limits {
    pub spent: Points,
    imposed: Option<(RateLimit, Instant)>,
}

impl Limits {
    pub fn impose(&mut self, limit: RateLimit, time: Duration) {
        self.imposed = Some((limit, Instant::now() + time));
    }

    /// The limit in force, and the whole seconds that are left of it.
    fn in_force(&self) -> Option<(RateLimit, i64)> {
        let (limit, until) = self.imposed?;
        Some((limit, until.checked_duration_since(Instant::now())?.as_secs_f64().ceil() as i64))
    }

    pub fn refusal(&self, call: Call) -> Option<Reply> {
        const PRIMARY: &str = "API rate limit exceeded for user ID 1.";
        const SECONDARY: &str =
            "You have exceeded a secondary rate limit. Please wait a few minutes before you try again.";
        let (limit, seconds) = self.in_force()?;
        let under_200 = |error| Reply::json(200, json!({"errors": [error]}));
        Some(match (limit, call == Call::Query) {
            (RateLimit::Primary, false) => Reply::error(403, PRIMARY),
            (RateLimit::Primary, true) => under_200(json!({"type": "RATE_LIMITED", "message": PRIMARY})),
            (RateLimit::PrimaryAlreadyExceeded, false) => Reply::error(429, PRIMARY),
            (RateLimit::PrimaryAlreadyExceeded, true) => under_200(json!({
                "type": "RATE_LIMIT", "code": "graphql_rate_limit", "message": "API rate limit already exceeded for user ID 1.",
            })),
            (RateLimit::Secondary, _) => Reply::error(403, SECONDARY).header("retry-after", seconds),
            (RateLimit::SecondaryUntimed, false) => Reply::error(403, SECONDARY),
            (RateLimit::SecondaryUntimed, true) => under_200(json!({"message": SECONDARY})),
            (RateLimit::ContentCreation, _) if call.is_write() => Reply::invalid("was submitted too quickly"),
            (RateLimit::ContentCreation, _) => return None,
        })
    }

    /// What is left, and when the budget is renewed. Spending alone never ends it: only an imposed limit does.
    fn budget(&self, graphql: bool, now: Timestamp) -> (u64, Timestamp) {
        let spent = if graphql { self.spent.graphql } else { self.spent.rest };
        match self.in_force() {
            // `now` is rounded down.
            Some((RateLimit::Primary | RateLimit::PrimaryAlreadyExceeded, seconds)) => {
                (0, now + SignedDuration::from_secs(seconds + 1))
            }
            _ => (HOURLY_POINTS - spent % HOURLY_POINTS, now + SignedDuration::from_hours(1)),
        }
    }

    pub fn with_headers(&self, reply: Reply, call: Call, now: Timestamp) -> Reply {
        let (remaining, reset) = self.budget(call == Call::Query, now);
        reply
            .header("x-ratelimit-limit", HOURLY_POINTS)
            .header("x-ratelimit-remaining", remaining)
            .header("x-ratelimit-used", HOURLY_POINTS - remaining)
            .header("x-ratelimit-reset", reset.as_second())
            .header("x-ratelimit-resource", if call == Call::Query { "graphql" } else { "core" })
    }
}
