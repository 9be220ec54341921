//! Finds the workflows that would run a branch of bib's with the repository's secrets. Unlike a fork's, a
//! branch in the repository itself gets them all.

use std::sync::LazyLock;

use regex::Regex;
use yaml_rust2::{Yaml, YamlLoader};

use crate::config::Globs;
use crate::error::Result;
use crate::git::History;
use crate::model::{Branch, CommitId};

const FOLDER: &str = ".github/workflows";

static SECRET: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\bsecrets(\.\w+|\[|:\s*inherit)|toJSON\(secrets").expect("the pattern is valid"));

pub fn exposing_secrets(history: &History, commit: &CommitId, branch: &Branch) -> Result<Vec<String>> {
    let mut exposing = Vec::new();
    for name in
        history.list(commit, FOLDER)?.into_iter().filter(|name| name.ends_with(".yml") || name.ends_with(".yaml"))
    {
        let source = history.file(commit, &format!("{FOLDER}/{name}"))?.unwrap_or_default();
        exposing.extend(exposes(&String::from_utf8_lossy(&source), branch).then_some(name));
    }
    Ok(exposing)
}

fn exposes(source: &str, branch: &Branch) -> bool {
    let documents = YamlLoader::load_from_str(source.trim_start_matches('\u{feff}')).unwrap_or_default();
    let uses_secrets = SECRET.find_iter(source).any(|found| found.as_str() != "secrets.GITHUB_TOKEN");
    uses_secrets && documents.first().is_some_and(|workflow| runs_for(&workflow["on"], branch))
}

fn words(list: &Yaml) -> Vec<&str> {
    list.as_vec().map_or(std::slice::from_ref(list), Vec::as_slice).iter().filter_map(Yaml::as_str).collect()
}

fn runs_for(triggers: &Yaml, branch: &Branch) -> bool {
    let has = |event: &str| words(triggers).contains(&event) || !triggers[event].is_badvalue();
    let push = &triggers["push"];
    let filters = |key: &str| !push[key].is_badvalue();
    let lists_branch = |key: &str| Globs::new(words(&push[key])).is_ok_and(|globs| globs.matches(branch.as_str()));
    let on_push = match (filters("branches"), filters("branches-ignore")) {
        (true, _) => lists_branch("branches"),
        (false, true) => !lists_branch("branches-ignore"),
        (false, false) => has("push") && !filters("tags") && !filters("tags-ignore"),
    };
    on_push || has("pull_request") || has("pull_request_target")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exposed(triggers: &str, secret: &str) -> bool {
        let source = format!("on: {triggers}\njobs:\n  test:\n    env:\n      KEY: ${{{{ secrets.{secret} }}}}\n");
        exposes(&source, &Branch("issue-bot/0d6e4079/1".into()))
    }

    #[test]
    fn only_workflows_that_run_for_bibs_branches_with_real_secrets_count() {
        for triggers in
            ["push", "[pull_request]", "{push: }", "{push: {branches: ['**']}}", "{push: {branches-ignore: [wip]}}"]
        {
            assert!(exposed(triggers, "DEPLOY_KEY"), "{triggers}");
            assert!(!exposed(triggers, "GITHUB_TOKEN"), "{triggers}");
        }
        for triggers in [
            "release",
            "{push: {branches: [main]}}",
            "{push: {tags: ['v*']}}",
            "{push: {branches-ignore: ['issue-bot/**']}}",
        ] {
            assert!(!exposed(triggers, "DEPLOY_KEY"), "{triggers}");
        }
    }
}
