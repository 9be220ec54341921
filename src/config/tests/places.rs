use proptest::prelude::*;
use serde_json::{Value, json};

use crate::config::{RepoAddress, Target, Transport, Workspace};
use crate::error::Result;
use crate::model::{Branch, IssueNumber};
use crate::text::tests::seeded;

type Variables<'a> = &'a [(&'a str, &'a str)];

fn env(variables: Variables) -> impl Fn(&str) -> Option<String> {
    move |name| variables.iter().find(|(set, _)| *set == name).map(|(_, value)| value.to_string())
}

fn address(remote: &str, github: Value, variables: Variables) -> Result<RepoAddress> {
    RepoAddress::new(remote, &serde_json::from_value(github).unwrap(), None, &env(variables))
}

fn summary(address: &RepoAddress) -> String {
    format!("{} {} {} {} {}", address.host, address.repo, address.rest, address.graphql, address.token_variables[0])
}

#[test]
fn every_spelling_finds_the_same_repository() {
    for remote in [
        "https://github.com/acme/reef",
        "https://user:pass/word@GitHub.com/acme/reef.git/",
        "https://www.github.com/acme/reef.git",
        "git@github.com:acme/reef.git",
        "github.com:/acme/reef",
        "ssh://git:password@ssh.github.com:443/acme/reef.git",
    ] {
        let address = address(remote, json!({}), &[("GITHUB_API_URL", "")]).unwrap();
        assert_eq!(
            summary(&address),
            "github.com acme/reef https://api.github.com/ https://api.github.com/graphql GH_TOKEN"
        );
        assert!(address.https_remote.is_some() && !format!("{address:?}").contains("word@"), "{address:?}");
    }
}

#[test]
fn each_kind_of_host_has_its_own_api_and_token() {
    let found = |remote, variables| summary(&address(remote, json!({}), variables).unwrap());
    assert_eq!(
        found("git@a.ghe.com:o/r", &[]),
        "a.ghe.com o/r https://api.a.ghe.com/ https://api.a.ghe.com/graphql GH_TOKEN"
    );
    assert_eq!(
        found("https://git.test:8443/o/r", &[]),
        "git.test:8443 o/r https://git.test:8443/api/v3/ https://git.test:8443/api/graphql GH_ENTERPRISE_TOKEN"
    );
    assert_eq!(
        found("http://127.0.0.1:81/git/o/r.git", &[("GITHUB_API_URL", "http://127.0.0.1:81/api/v3")]),
        "127.0.0.1:81 o/r http://127.0.0.1:81/api/v3/ http://127.0.0.1:81/api/graphql GH_TOKEN"
    );
}

#[test]
fn git_gets_the_token_only_where_it_belongs() {
    let actions: Variables = &[("GITHUB_API_URL", "https://api.github.com")];
    let local: Variables = &[("GITHUB_API_URL", "http://127.0.0.1:81/api/v3")];
    for (remote, github, variables, gets_it) in [
        ("https://github.com/o/r", json!({}), actions, true),
        ("https://other.test/o/r", json!({}), actions, false),
        ("git@other.test:o/r", json!({}), actions, false),
        ("https://other.test/o/r", json!({"repo": "o/r"}), &[], false),
        ("https://git.test/o/r", json!({"repo": "o/r", "host": "git.test"}), &[], true),
        ("https://github.com/o/r", json!({"api_url": "https://git.test/api/v3"}), &[], false),
        ("http://git.test/o/r", json!({}), &[], false),
        ("http://127.0.0.1:81/o/r.git", json!({"repo": "o/r", "host": "github.com"}), local, true),
        ("/srv/mirror.git", json!({"repo": "o/r"}), &[], false),
    ] {
        assert_eq!(address(remote, github, variables).unwrap().https_remote.as_deref(), gets_it.then_some(remote));
    }
}

#[test]
fn graphql_stays_on_the_host_of_the_rest_api() {
    let variables = [("GITHUB_API_URL", "https://a.test/rest"), ("GITHUB_GRAPHQL_URL", "https://a.test/query")];
    let graphql = |github| address("https://a.test/o/r", github, &variables).unwrap().graphql.to_string();
    assert_eq!(graphql(json!({})), "https://a.test/query");
    assert_eq!(graphql(json!({"api_url": "https://b.test/api/v3/"})), "https://b.test/api/graphql");
}

#[test]
fn what_is_not_github_is_refused_without_quoting_credentials() {
    for remote in ["/srv/o/r.git", "https://gitlab.com/o/r", "https://hidden@github.com/o", "ext::sh", "-o:x/y", ""] {
        let error = address(remote, json!({}), &[]).unwrap_err();
        assert!(error.hint.is_some() && !error.to_string().contains("hidden"), "{error}");
    }
    for api in ["http://git.test", "https://hidden@git.test", "git.test"] {
        let error = address("https://git.test/o/r", json!({}), &[("GITHUB_API_URL", api)]).unwrap_err().to_string();
        assert!(error.contains("GITHUB_API_URL") && !error.contains("hidden"), "{error}");
    }
}

#[test]
fn an_ssh_alias_falls_back_to_its_real_host_and_so_does_its_fork() {
    assert_eq!(RepoAddress::ssh_host("git@work:o/r.git").as_deref(), Some("work"));
    assert_eq!(RepoAddress::ssh_host("https://work/o/r.git"), None);
    let address = RepoAddress::new("git@work:O/R.git", &Default::default(), Some("github.com"), &env(&[])).unwrap();
    let fork = address.sibling(&"me/r".parse().unwrap());
    assert_eq!((fork.remote.as_str(), fork.transport), ("git@work:me/r.git", Transport::Ssh));
    assert_eq!(fork.https_remote.as_deref(), Some("https://github.com/me/r.git"));
}

#[test]
fn a_mirrors_fork_is_not_the_mirror() {
    let mirror = address("/srv/mirror.git", json!({"repo": "o/r"}), &[]).unwrap();
    assert_eq!(mirror.sibling(&"me/r".parse().unwrap()).remote, "https://github.com/me/r.git");
}

#[test]
fn the_argument_names_a_folder_a_repository_or_an_issue() {
    let parse = |argument, variables| Target::parse(argument, &env(variables));
    let remote = |address: &str| Ok(Target::Remote(address.into()));
    assert_eq!(parse("src/config", &[]), Ok(Target::Path("src/config".into())));
    assert_eq!(parse("o/r", &[]), remote("https://github.com/o/r.git"));
    assert_eq!(parse("o/r", &[("GH_HOST", "git.test")]), remote("https://git.test/o/r.git"));
    assert_eq!(parse("o/r", &[("GITHUB_API_URL", "https://api.a.ghe.com")]), remote("https://a.ghe.com/o/r.git"));
    assert_eq!(parse("https://github.com/o/r?tab=readme", &[]), remote("https://github.com/o/r"));
    assert_eq!(parse("git@github.com:o/r.git", &[]), remote("git@github.com:o/r.git"));
    for issue in ["o/r#12", "https://github.com/o/r/issues/12#issuecomment-3", "https://github.com/o/r#12"] {
        let expected = Target::Issue { remote: "https://github.com/o/r.git".into(), issue: IssueNumber(12) };
        assert_eq!(parse(issue, &[]), Ok(expected));
    }
    for wrong in ["", "./no/such", "o/r#0", "o/r#x", "https://github.com/o/r/pull/3", "git@github.com:o/r#12"] {
        assert!(parse(wrong, &[]).is_err(), "{wrong}");
    }
}

#[test]
fn workspaces_are_named_as_the_go_bib_names_them() {
    let name = Workspace::folder_name("https://github.com/acme/reef.js.git", &Branch("main".into()));
    assert_eq!(name, "reef-js-7cb7291161826c51023d2420");
}

#[test]
fn folders_may_not_overlap_even_through_a_link() {
    let folder = tempfile::tempdir().unwrap();
    fs_err::create_dir(folder.path().join("checkout")).unwrap();
    fs_err::os::unix::fs::symlink("checkout", folder.path().join("link")).unwrap();
    let with_state = |state| Workspace { state: folder.path().join(state), ..Workspace::within(folder.path()) };
    assert_eq!(with_state("checkout-state").validate(), Ok(()));
    for state in ["checkout", "link/new/state", "checkout-issues/state", "checkout-scratch", ""] {
        assert!(with_state(state).validate().is_err(), "{state}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_spelling_sends_githubs_token_elsewhere(
        remote in r"(https://|http://|ssh://|git@|)(github\.com|other\.test|[@:/\\#?.]|443){1,5}[:/]o/r",
    ) {
        let found = address(&remote, json!({"repo": "o/r"}), &[]).ok().and_then(|address| address.https_remote);
        if let Some(address) = found {
            // git and the URL parser must agree on the host, so the spelling itself is examined.
            let host = address.strip_prefix("https://").and_then(|rest| rest.split('/').next());
            prop_assert!(matches!(host, Some("github.com" | "github.com:" | "github.com:443")), "{address}");
        }
    }

    #[test]
    fn an_argument_never_keeps_its_password(password in "[a-z%/:@]{0,6}", rest in "(/o|/r|/issues|/1|#|\\?){0,5}") {
        let parsed = Target::parse(&format!("https://user:hidden{password}@github.com{rest}"), &env(&[]));
        let shown = format!("{parsed:?}");
        prop_assert!(!shown.contains("hidden"), "{shown}");
    }
}
