//! Decides whose failure it is when an agent's turn goes wrong.

use std::sync::LazyLock;

use agent_client_protocol as acp;
use jiff::civil::{Date, Time};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use regex::Regex;

use crate::error::ErrorKind;

/// The kind of an error in reply to a prompt. [`ErrorKind::Setup`] means the login.
pub fn kind(error: &acp::Error, now: &ZonedDateTime) -> ErrorKind {
    static BAD_LOGIN: LazyLock<Regex> = LazyLock::new(|| {
        let phrases = r"authentication[_ ](error|failed)|unauthorized|\b401\b|(invalid|incorrect) (x-)?api[- ]key";
        Regex::new(&format!("(?i-u){phrases}|api key (is )?(not valid|invalid|missing)")).unwrap()
    });
    let text = describe(error);
    let stated = error.data.as_ref().and_then(|data| data["resetsAt"].as_str()?.parse().ok());
    let waiting = ErrorKind::ModelService { resets_at: stated.or_else(|| reset_in(&text, now)) };
    match i32::from(error.code) {
        -32000 | 401 => ErrorKind::Setup,
        -32003 | 429 => waiting,
        // Gemini passes on the HTTP status, and the others call nearly everything an internal error.
        -32603 | 400..=599 if BAD_LOGIN.is_match(&text) => ErrorKind::Setup,
        -32603 | 400..=599 => waiting,
        _ => ErrorKind::Work,
    }
}

/// The message with its data, which often holds the real cause.
pub fn describe(error: &acp::Error) -> String {
    match &error.data {
        Some(serde_json::Value::String(data)) => format!("{} ({data})", error.message),
        Some(data) if !data.is_null() => format!("{} ({data})", error.message),
        _ => error.message.clone(),
    }
}

/// When a message says to come back: "try again in 2h 5m", or "at Jan 3rd, 2027 4:05 PM" or "resets 3pm (UTC)".
pub fn reset_in(message: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    static AFTER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)(?:try again|retry|resets?) (?:in|after) ((?:[0-9.]+ ?[dhms][a-z]*,? ?)+)").unwrap()
    });
    static AT: LazyLock<Regex> = LazyLock::new(|| {
        let date = r"(?<month>[a-z]{3}) (?<day>\d\d?)(?:st|nd|rd|th)?,? (?:(?<year>\d{4}) )?(?:at )?";
        let time = r"(?<hour>\d\d?)(?::(?<minute>\d\d))? ?(?<half>[ap]m)(?: \((?<zone>[\w/+-]+)\))?";
        Regex::new(&format!("(?i-u)(?:try again at|resets(?: at)?) (?:{date})?{time}")).unwrap()
    });
    if let Some(found) = AFTER.captures(message) {
        let span: jiff::Span = found[1].trim_end_matches([',', ' ']).parse().ok()?;
        return Some(now.checked_add(span).ok()?.timestamp());
    }
    let found = AT.captures(message)?;
    let part = |name| found.name(name).map(|part| part.as_str());
    let now = part("zone").and_then(|zone| now.in_tz(zone).ok()).unwrap_or_else(|| now.clone());
    let clock = format!("{}:{} {}", &found["hour"], part("minute").unwrap_or("00"), &found["half"]);
    let time = Time::strptime("%I:%M %p", clock).ok()?;
    // The time is cut to the minute, so the reset may come up to a minute after it.
    let on = |date: Date| {
        let stated = date.to_datetime(time).to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp();
        stated.checked_add(SignedDuration::from_mins(1)).ok()
    };
    let dates = match part("month") {
        None => [Some(now.date()), now.date().tomorrow().ok()],
        Some(month) => [now.year(), now.year() + 1].map(|year| {
            let year = part("year").map_or(year.to_string(), Into::into);
            Date::strptime("%b %d %Y", format!("{month} {} {year}", &found["day"])).ok()
        }),
    };
    // A time that has only just passed is a clock's error, not tomorrow's.
    let recently = now.timestamp().checked_sub(SignedDuration::from_mins(10)).ok()?;
    dates.into_iter().flatten().filter_map(on).find(|&reset| reset > recently)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn now() -> ZonedDateTime {
        "2026-12-30T14:00:00+01:00[+01:00]".parse().unwrap()
    }

    #[test]
    fn each_form_of_failure_finds_its_owner() {
        let waiting = ErrorKind::ModelService { resets_at: None };
        let until = ErrorKind::ModelService { resets_at: "2027-01-01T00:00:00Z".parse().ok() };
        for (code, message, data, expected) in [
            (-32003, "You've hit your usage limit.", None, waiting),
            (-32003, "Quota exceeded", Some(json!({"resetsAt": "2027-01-01T00:00:00.000Z"})), until),
            (-32603, "Internal error", Some(json!({"errorKind": "rate_limit"})), waiting),
            (-32603, "Internal error", Some(json!({"errorKind": "server_error"})), waiting),
            (-32603, "Credit balance is too low", Some(json!({"errorKind": "billing_error"})), waiting),
            (429, "Rate limit exceeded.", None, waiting),
            (500, "Internal", None, waiting),
            (-32000, "Authentication required", None, ErrorKind::Setup),
            (401, "Request had invalid credentials", None, ErrorKind::Setup),
            (400, "API key not valid. Please pass a valid API key.", None, ErrorKind::Setup),
            (-32603, "Internal error: invalid x-api-key", None, ErrorKind::Setup),
            (-32700, "Parse error", None, ErrorKind::Work),
        ] {
            assert_eq!(kind(&acp::Error::new(code, message).data(data), &now()), expected, "{code} {message}");
        }
    }

    #[test]
    fn a_reset_time_is_read_from_words() {
        for (message, expected) in [
            ("You've hit your usage limit. Try again at 4:05 PM.", Some("2026-12-30T15:06:00Z")),
            ("Upgrade, or try again at Jan 3rd, 2027 12:05 AM.", Some("2027-01-02T23:06:00Z")),
            ("You've hit your limit · resets 9am (UTC)", Some("2026-12-31T09:01:00Z")),
            ("resets Jan 2, 3pm (UTC)", Some("2027-01-02T15:01:00Z")),
            ("Try again at 1:58 PM.", Some("2026-12-30T12:59:00Z")),
            ("Your quota will reset after 2h5m10s.", Some("2026-12-30T15:05:10Z")),
            ("try again in 4 days 2 hours.", Some("2027-01-03T15:00:00Z")),
            ("Please retry in 1.5s", Some("2026-12-30T13:00:01.5Z")),
            ("Try again later.", None),
        ] {
            assert_eq!(reset_in(message, &now()), expected.map(|time| time.parse().unwrap()), "{message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_wording_gives_a_time_long_past(
            message in "try again (in [0-9.]{1,22} ?[dhms]|at (Feb [0-9]{1,2}, [0-9]{4} )?[0-9]{1,2}(:[0-9]{2})?[ap]m)"
        ) {
            let yesterday = now().yesterday().unwrap().timestamp();
            prop_assert!(reset_in(&message, &now()).is_none_or(|reset| reset > yesterday));
        }
    }
}
