//! GitHub's time, as this machine's wall clock plus the offset that replies show.
//!
//! The wall clock, unlike a monotonic one, keeps running while a laptop sleeps.

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

#[derive(Default)]
pub struct Clock {
    /// `None` until GitHub has answered.
    offset: Mutex<Option<SignedDuration>>,
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        Timestamp::now() + self.offset.lock().unwrap_or_default()
    }

    pub fn has_heard(&self) -> bool {
        self.offset.lock().is_some()
    }

    /// `date` is a reply's `Date` header, and `sent` the local time of its request.
    pub fn hear(&self, date: Option<&str>, sent: Timestamp) {
        let mut offset = self.offset.lock();
        let offset = offset.get_or_insert_default();
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        if let Some(date) = date.and_then(|date| parser.parse_timestamp(date).ok()) {
            // The header is cut to the second and was written some time during the request. The offset
            // moves only as far as that proves it wrong.
            let least = date.duration_since(Timestamp::now());
            let most = date.duration_since(sent) + SignedDuration::from_secs(1);
            *offset = (*offset).max(least).min(most);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heard(skew: SignedDuration) -> SignedDuration {
        let (clock, sent) = (Clock::default(), Timestamp::now());
        let date = jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&(sent + skew)).unwrap();
        clock.hear(Some(&date), sent);
        clock.offset.lock().unwrap()
    }

    #[test]
    fn a_right_clock_is_left_alone_and_a_wrong_one_corrected() {
        assert_eq!(heard(SignedDuration::ZERO), SignedDuration::ZERO);
        assert!((-3600..=-3599).contains(&heard(SignedDuration::from_hours(-1)).as_secs()));
    }
}
