//! Real test runners, on the small projects of `tests/fixtures/projects.toml`, with no configuration.

use std::collections::BTreeMap;

use issue_bot::gate::unverified;
use issue_bot::model::{CheckOutcome, Proof};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

use super::project::{Project, failure};
use crate::support::can_run;

#[derive(Deserialize)]
struct Sample {
    needs: Vec<String>,
    source: String,
    files: BTreeMap<String, String>,
    adds: BTreeMap<String, String>,
}

/// These keep a processor busy, and the scenarios beside them must not starve.
static AT_ONCE: Semaphore = Semaphore::const_new(2);

async fn verifies_proves_and_catches(name: &str) {
    let samples: BTreeMap<String, Sample> = toml::from_str(include_str!("../../fixtures/projects.toml")).unwrap();
    let Sample { needs, source, files, adds } = &samples[name];
    if !needs.iter().all(|need| can_run(need)) {
        return;
    }
    let _turn = AT_ONCE.acquire().await;
    let files: Vec<(&str, &str)> = files.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect();
    let project = Project::new(&files, json!({})).await;
    let is_about = |word: &str, names: &[String]| names.len() == 1 && names[0].to_lowercase().contains(word);

    let append = |(path, text): (&String, &String)| {
        format!("printf %s {} >> {path}; case {path} in *.sh) chmod +x {path}; esac\n", shlex::try_quote(text).unwrap())
    };
    let evidence = project.judge(1, &adds.iter().map(append).collect::<String>()).await.evidence;
    let result = (evidence.checks[0].outcome, evidence.proof, unverified(&evidence));
    assert_eq!(result, (CheckOutcome::NoNewFailures, Some(Proof::TestsFailWithoutFix), None), "{evidence:#?}");
    assert!(is_about("printer", &evidence.old_failures) && is_about("three", &evidence.proved_by), "{evidence:#?}");
    assert!(evidence.removed_tests.is_empty() && evidence.flaky.is_empty(), "{evidence:#?}");

    let detail =
        failure(project.judge(2, &format!("sed s/2/22/ {source} > new; cat new > {source}; rm new")).await).detail;
    let first_named = detail.lines().find(|line| line.starts_with("- ")).unwrap_or_default();
    assert!(first_named.to_lowercase().contains("keeps"), "{detail}");
}

macro_rules! samples {
    ($($name:ident)+) => {
        $(#[tokio::test]
        async fn $name() {
            verifies_proves_and_catches(stringify!($name)).await;
        })+
    };
}

samples!(pytest unittest node_test mocha jest vitest ava cargo go ctest meson automake minitest rspec prove phpunit);
