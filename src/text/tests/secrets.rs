use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::prelude::*;

use super::{awkward_text, seeded};
use crate::model::Secret;
use crate::text::Secrets;

/// Stand-in keys are put together as the tests run, so that no scanner finds one in this file.
fn random(length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(7);
    (0..length).map(|_| random.alphanumeric()).collect()
}

fn pem(edge: &str) -> String {
    format!("-----{edge} RSA PRIVATE KEY-----")
}

#[test]
fn well_known_shapes_are_named_and_masked_whole() {
    for (key, kind) in [
        (format!("ghp_{}", random(36)), "a GitHub token"),
        (format!("ghs_123_eyJ{0}.{0}.{0}", random(40)), "a GitHub token"),
        (format!("github_pat_{}_{}", random(22), random(59)), "a GitHub token"),
        (format!("sk-proj-{}", random(120)), "an OpenAI key"),
        (format!("sk-ant-api03-{}", random(95)), "an Anthropic key"),
        (format!("AIzaSy{}", random(33)), "a Google key"),
        (format!("AKIA{}", "Q2W3E4R5T6Y7UIOP"), "an AWS key"),
        (format!("npm_{}", random(36)), "an npm token"),
        (format!("{}\n{1}\n{1}\nAb==\n{2}", pem("BEGIN"), random(64), pem("END")), "a private key"),
        (format!(r"{}\n{}\n{}", pem("BEGIN"), random(64), pem("END")), "a private key"),
    ] {
        let line = format!("key = \"{key}\";");
        assert_eq!(Secrets::default().find(line.as_bytes()).as_deref(), Some(kind));
        assert_eq!(Secrets::default().mask(&line), "key = \"[redacted]\";");
    }
    assert!(Secrets::default().find(format!("{}\r\n", pem("BEGIN")).as_bytes()).is_some());
}

#[test]
fn placeholders_and_look_alikes_raise_no_alarm() {
    let secrets = Secrets::default().with(["", "not-needed"].map(Secret::new));
    for line in [
        format!("ghp_{}", "x".repeat(36)),
        format!("AKIA{}", "IOSFODNN7EXAMPLE"),
        format!("if text.starts_with(\"{}\") {{", pem("BEGIN")),
        format!("sha512-{}==", random(86)),
        "a key starts with sk-proj- or ghp_; not-needed; npm_config_registry".into(),
        "class=\"task-admin-panel-with-a-very-long-descriptive-name-for-styling\"".into(),
    ] {
        assert_eq!(secrets.find(line.as_bytes()), None, "{line}");
    }
}

#[test]
fn a_known_secret_is_found_in_its_encodings_and_line_by_line() {
    let key = format!("{}\n{}\n{}", pem("BEGIN"), random(64), pem("END"));
    let secrets = Secrets::default().with([Secret::new("stand/in+\"se_cret\"\n")]).with([Secret::new(key)]);
    for form in ["stand%2Fin%2B%22se_cret%22", r#"stand/in+\"se_cret\""#, r#"stand/in+"se\_cret""#, &random(64)] {
        assert_eq!(secrets.mask(form), "[redacted]");
    }
}

#[test]
fn overlapping_secrets_leave_nothing_behind() {
    let secrets = Secrets::default().with(["first-secret-shared", "shared-second-secret"].map(Secret::new));
    assert_eq!(secrets.mask("é first-secret-shared-second-secret é"), "é [redacted] é");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_known_secret_never_survives(secret in "[!-~]{12,40}é?", before in awkward_text(), after in awkward_text()) {
        let secrets = Secrets::default().with([Secret::new(&secret)]);
        let plain = format!("{before}{secret}{after}");
        for text in [STANDARD.encode(&plain), plain] {
            prop_assert!(secrets.find(text.as_bytes()).is_some_and(|kind| !kind.contains(&secret)));
            prop_assert_eq!(secrets.find(secrets.mask(&text).as_bytes()), None);
        }
    }
}
