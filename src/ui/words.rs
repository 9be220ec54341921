//! How times, amounts and counts are spelled, everywhere alike.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::model::Usage;
use crate::text;

/// `0.4s`, `12s`, `1h 2m 3s`.
pub fn duration(seconds: f64) -> String {
    if seconds < 10.0 {
        format!("{:.1}s", seconds.max(0.0)).replace(".0", "")
    } else {
        format!("{:#}", SignedDuration::from_secs(seconds.round() as i64))
    }
}

pub fn tokens(count: u64) -> String {
    match count {
        0..1_000 => count.to_string(),
        1_000..999_500 => format!("{:.0}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// Empty for nothing: an agent that reports no cost is not free.
pub fn dollars(usd: f64) -> String {
    match usd {
        0.005.. => format!("${usd:.2}"),
        _ if usd > 0.0 => "<$0.01".into(),
        _ => String::new(),
    }
}

/// The parts that were reported, as in `3m 5s, 48k tokens, $0.31`.
pub fn usage(usage: Usage) -> String {
    let time = (usage.seconds > 0.0).then(|| duration(usage.seconds));
    let count = (usage.tokens > 0).then(|| format!("{} tokens", tokens(usage.tokens)));
    let cost = (usage.usd > 0.0).then(|| dollars(usage.usd));
    [time, count, cost].into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// `1 commit`, `2 commits`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Safe for a terminal, and on one line.
pub fn one_line(text: &str) -> String {
    text::for_terminal(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The present, and the operator's time zone.
#[derive(Debug, Clone)]
pub struct Clock {
    pub now: Timestamp,
    pub zone: TimeZone,
}

impl Clock {
    pub fn system() -> Self {
        Self { now: Timestamp::now(), zone: TimeZone::system() }
    }

    pub fn time_of_day(&self, at: Timestamp) -> String {
        self.zone.to_datetime(at).strftime("%T").to_string()
    }

    pub fn date_and_time(&self, at: Timestamp) -> String {
        self.zone.to_datetime(at).strftime("%F %T").to_string()
    }

    /// With the date only if it is not today's.
    pub fn moment(&self, at: Timestamp) -> String {
        let today = self.zone.to_datetime(at).date() == self.zone.to_datetime(self.now).date();
        if today { self.time_of_day(at) } else { self.date_and_time(at) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_names_only_what_was_reported() {
        assert_eq!(usage(Usage { tokens: 48_200, usd: 0.314, seconds: 185.2 }), "3m 5s, 48k tokens, $0.31");
        assert_eq!(usage(Usage { tokens: 999_900, usd: 0.0, seconds: 0.42 }), "0.4s, 1.0M tokens");
        assert_eq!(usage(Usage { tokens: 0, usd: 0.001, seconds: 2.0 }), "2s, <$0.01");
        assert_eq!(usage(Usage::default()), "");
    }
}
