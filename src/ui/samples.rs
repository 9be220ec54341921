//! Fixed jobs and a fixed clock, for the tests of what is shown.

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::words::Clock;
use crate::event::Event;
use crate::model::{Branch, Job};

pub fn clock() -> Clock {
    Clock { now: "2026-05-04T10:00:00Z".parse().unwrap(), zone: TimeZone::UTC }
}

pub fn started() -> Event {
    Event::Started {
        repo: "acme/reef".parse().unwrap(),
        branch: Branch("main".into()),
        directory: "/state/reef/checkout".into(),
        state_directory: "/state/reef/state".into(),
        sandbox: "bubblewrap".into(),
    }
}

pub fn job(number: u32, title: &str, mut fields: Value) -> Job {
    let html_url = format!("https://github.com/acme/reef/issues/{number}");
    fields["issue"] =
        json!({ "number": number, "title": title, "body": "", "html_url": html_url, "state": "open", "locked": false });
    fields["branch"] = json!(format!("issue-bot/0d6e4079/{number}"));
    fields["turns"] = json!([{ "at": "2026-05-04T09:50:00Z", "tokens": 48_000, "usd": 0.3, "seconds": 185 }]);
    serde_json::from_value(fields).unwrap()
}

pub fn submitted(number: u32, title: &str, state: &str) -> Job {
    let (pull, url) = (number + 100, format!("https://github.com/acme/reef/pull/{}", number + 100));
    job(number, title, json!({ "status": "submitted", "url": url, "pull": { "number": pull, "state": state } }))
}

pub fn merged(number: u32) -> Job {
    submitted(number, "Typo in the README", "merged")
}

pub fn held() -> Job {
    let check = |name, outcome, exit_code| {
        json!({ "name": name, "command": [], "outcome": outcome, "exit_code": exit_code, "duration_seconds": 12.5,
                "reason": "Makefile", "log": format!("/state/evidence/7/{name}.log") })
    };
    let fields = json!({
        "status": "waiting", "tries": 1, "hold": { "for": "manual_publishing", "since": "2026-05-04T09:55:00Z" },
        "result": { "status": "solved", "title": "Keep the last line", "detail": "Keeps the last line.", "tests": ["make test"] },
        "evidence": {
            "commit": "4f9c2d1e", "proof": "tests_fail_without_fix", "changed_files": ["Makefile", "src/parse.rs"],
            "changed_definitions": ["Makefile"],
            "checks": [check("test", "passed", 0), check("lint", "failed_on_base_too", 2)],
        },
        "story": [{ "at": "2026-05-04T09:50:00Z", "text": "claimed" }, { "at": "2026-05-04T09:55:00Z", "text": "verified" }],
    });
    job(7, "Parser drops the last line", fields)
}

pub fn asking() -> Job {
    let fields = json!({
        "status": "waiting", "hold": { "for": "question", "since": "2026-05-04T09:55:00Z" },
        "result": { "status": "question", "detail": "Which format?", "options": ["CSV", "JSON"], "default": "CSV" },
    });
    job(5, "Add an export", fields)
}

pub fn jobs() -> Vec<Job> {
    let failed = json!({ "tries": 1, "retry_at": "2026-05-04T10:15:00Z", "failure": "`test` failed" });
    vec![
        merged(1),
        submitted(2, "Drop the old flag", "closed"),
        submitted(3, "Crash on an empty file", "open"),
        job(4, "Flaky upload", json!({ "status": "blocked", "tries": 3, "failure": "the agent timed out" })),
        asking(),
        job(6, "Slow start", failed),
        held(),
    ]
}
