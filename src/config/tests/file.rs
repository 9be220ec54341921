use std::path::Path;
use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{read, read_in};
use crate::config::{Globs, Period, Settings, paths};
use crate::error::ErrorKind;
use crate::text::tests::seeded;

fn as_json(settings: Settings) -> Value {
    serde_json::to_value(settings).unwrap()
}

/// The error from the line number on, and its hint.
fn refusal(content: impl AsRef<[u8]>) -> String {
    let error = read(content).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Setup);
    let message = error.to_string();
    let (_, rest) = message.split_once("réglages.json").expect("the file is named");
    format!("{} => {}", rest.trim_start_matches([',', ':', ' ']), error.hint.expect("there is a remedy"))
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = "\u{feff}{\r\n\t\"labels\": [\"à faire\"]\r\n}\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        assert_eq!(read(bytes).unwrap().labels, ["à faire"]);
    }
}

#[test]
fn the_go_bibs_empty_values_mean_the_defaults() {
    let go = json!({
        "remote": "", "branch": "", "directory": "", "issue": 0, "labels": null, "verify": null, "poll": null,
        "agent": {"command": null, "environment": null, "auth_method": "", "mode": "", "model": "", "effort": ""},
        "github": {"repo": "", "host": ""}, "Timeout": "2h0m0s",
    });
    assert_eq!(as_json(read(go.to_string()).unwrap()), as_json(Settings::default()));
}

#[test]
fn what_is_set_to_nothing_on_purpose_stays_so() {
    let text = r#"{"budget": {"attempts_per_day": null}, "checks": {}, "agent": {"environment": {"Ci": ""}}}"#;
    let settings = read(text).unwrap();
    assert!(settings.budget.attempts_per_day.is_none() && settings.checks.is_some());
    assert_eq!(settings.agent.environment["Ci"], "");
}

#[test]
fn paths_are_relative_to_the_file_but_checks_to_the_checkout() {
    let folder = tempfile::tempdir().unwrap();
    let file = json!({
        "remote": "mirrors/reef.git", "directory": "./a/../clone/", "verify": ["bin/verify", "./argument"],
        "notify": ["~/notify"], "agent": {"command": ["codex-acp"]}, "allow": {"setup": {"read": ["~"]}},
        "routes": [{"labels": ["hard"], "agent": {"command": ["./agent"]}}],
        "checks": {"always": [{"name": "test", "command": ["./gradlew"]}]},
    });
    let settings = as_json(read_in(folder.path(), file.to_string()).unwrap());
    let (here, home) = (folder.path(), paths::home().unwrap());
    for (key, expected) in [
        ("/remote", json!(here.join("mirrors/reef.git"))),
        ("/directory", json!(here.join("clone"))),
        ("/state_directory", json!(here.join("var/state"))),
        ("/verify", json!([here.join("bin/verify"), "./argument"])),
        ("/notify/0", json!(home.join("notify"))),
        ("/agent/command/0", json!("codex-acp")),
        ("/allow/setup/read/0", json!(home.components().as_path())),
        ("/routes/0/agent/command/0", json!(here.join("agent"))),
        ("/checks/always/0/command/0", json!("./gradlew")),
    ] {
        assert_eq!(settings.pointer(key), Some(&expected), "{key}");
    }
}

#[test]
fn a_near_miss_is_told_where_and_what_to_do() {
    let misses = [
        "{\n\"lables\": []}",
        r#"{"claimTimeout": "1m"}"#,
        r#"{"model": "large"}"#,
        r#"{"agent": {"timeout": "1h"}}"#,
        r#"{"github": {"token": "x"}}"#,
        "{\"agent\": {\"environment\": {\"A\": \"1\",\n\"A\": \"2\"}}}",
        r#"{"jobs": 1, "Jobs": 2}"#,
        r#"{"jobs": "3"}"#,
        r#"{"jobs": -1}"#,
        r#"{"jobs": 0}"#,
        r#"{"draft": "false"}"#,
        r#"{"poll": 30}"#,
        "{\n\n\"poll\": \"1d\"}",
        r#"{"claim_timeout": "10s"}"#,
        r#"{"verify": "make test"}"#,
        r#"{"checks": []}"#,
        r#"{"checks": {"always": [{"name": "a"}]}}"#,
        r#"{"publish": "manaul"}"#,
        r#"{"labels": ["bug,ready"]}"#,
        r#"{"branch": "a b"}"#,
        r#"{"allow": {"read": [""]}}"#,
        r#"{"allow": {"environment": ["KEY=value"]}}"#,
        r#"{"budget": {"usd_per_day": 0}}"#,
        r#"{"github": {"api_url": "http://git.example.com"}}"#,
        "{\r\n\"labels\": [\"é\"],\r\n}",
        "{\"jobs\": 1\n\"plan\": true}",
        "{\n// why\n}",
        "{“jobs”: 1}",
        r#"{"directory": "C:\work"}"#,
        "{\"jobs\": 1",
        "[]",
        "",
    ];
    insta::assert_snapshot!(misses.map(refusal).join("\n"));
}

#[test]
fn what_is_not_a_configuration_is_refused() {
    assert!(refusal(" ".repeat(2 << 20)).starts_with("it is larger than 1 MiB"));
    assert!(refusal(b"{\n\"labels\": [\"\xe0 faire\"]}").starts_with("line 2 is not UTF-8"));
    assert!(refusal("[".repeat(100_000)).contains("not valid JSON"));
    assert!(refusal(r#"{"directory": "var", "state_directory": "var/state"}"#).contains("`state_directory` ("));
    assert_eq!(Settings::read(Path::new("/no/such/file.json")).unwrap_err().kind, ErrorKind::Setup);
}

#[test]
fn durations_are_read_as_go_reads_them() {
    let millis = |text: &str| text.parse::<Period>().ok().map(|period| period.0.as_millis());
    for text in ["1h30m0s", "1.5h", "+90m", "30m1h", ".5h60m", "0.5h3600s", "5400000000µs", "5400000000μs"] {
        assert_eq!(millis(text), Some(5_400_000), "{text}");
    }
    assert_eq!([millis("0"), millis("500ms")], [Some(0), Some(500)]);
    for text in ["", "30", "h", "-5m", "1h-5m", "1d", "1h30", "99999999999999999999h"] {
        assert_eq!(millis(text), None, "{text}");
    }
}

#[test]
fn a_folders_name_covers_what_is_in_it() {
    let globs = Globs::new(["/deploy/", "./docs", "src/*"]).unwrap();
    assert!(["deploy/a/b", "docs/a", "docs", "src/a"].iter().all(|path| globs.matches(path)));
    assert!(!["a/deploy/b", "docs2", "src/a/b"].iter().any(|path| globs.matches(path)));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_duration_reads_back_as_it_is_written(nanos in 0..1_u64 << 56, noise in "[0-9.hmsµ +é-]{0,12}") {
        let period = Period(Duration::from_nanos(nanos));
        for period in noise.parse().into_iter().chain([period]) {
            prop_assert_eq!(period.to_string().parse(), Ok::<Period, String>(period));
        }
    }

    #[test]
    fn a_damaged_file_is_read_or_refused_with_a_remedy(at: prop::sample::Index, lost in 0..4_usize, typed in r#"[\[\]{}",:\\0é\n]{0,3}"#) {
        let text = include_str!("../../../issue-bot.example.json");
        let at = at.index(text.len() - lost);
        if let Err(error) = read(format!("{}{typed}{}", &text[..at], &text[at + lost..])) {
            prop_assert!(error.message.contains("réglages.json, line ") && error.hint.is_some(), "{error}");
        }
    }
}
