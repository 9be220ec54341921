//! The stand-ins behave as the other tests assume.

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use jiff::{SignedDuration, Timestamp};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::support::agent::{Agent, Script};
use crate::support::github::{PushRefusal, STRANGER};
use crate::support::{Call, Fault, World};

#[test]
fn the_scripted_agent_plays_its_turn_and_echoes_ids() {
    let folder = tempfile::tempdir().unwrap();
    let agent = Agent::start();
    agent.will(Script::new().write("a/b.txt", "it's here").shell("cat a/b.txt").say("Done.").usage(3, 4));
    let command = agent.command();
    let mut child =
        Command::new(&command[0]).args(&command[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut call = |method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
        writeln!(child.stdin.as_ref().unwrap(), "{request}").unwrap();
        let mut messages = lines.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages.find(|message| message["id"] == method).unwrap()["result"].take()
    };

    assert_eq!(call("initialize", json!({}))["protocolVersion"], 1);
    call("session/new", json!({"cwd": folder.path()}));
    call("session/set_config_option", json!({"configId": "model", "value": "large"}));
    let reply = call("session/prompt", json!({"prompt": [{"type": "text", "text": "Fix #7."}]}));

    assert_eq!((&reply["stopReason"], &reply["usage"]["totalTokens"]), (&json!("end_turn"), &json!(7)));
    let turn = agent.turn(0);
    assert_eq!((turn.issue(), turn.model.as_deref(), turn.ran[1].stdout.as_str()), (7, Some("large"), "it's here"));
    assert!(child.wait().unwrap().success(), "it ends with its input");
}

fn git(folder: &Path, arguments: &[&str]) -> Output {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
    git.env("GIT_TERMINAL_PROMPT", "0").args(["-c", "user.name=operator", "-c", "user.email=operator@example.com"]);
    git.current_dir(folder).args(arguments).output().unwrap()
}

#[test]
fn the_fake_github_takes_pushes_only_with_a_writers_token() {
    let world = World::new();
    let checkout = &world.bib.checkout;
    world.github.maintainer().push("topic", "Begin", &[("a.txt", "a\n")]);
    let pull = world.github.maintainer().open_pull_from("topic", "A topic", "Words.");
    assert!(git(checkout, &["pull", "origin", "topic"]).status.success());
    git(checkout, &["commit", "--allow-empty", "-m", "Go on"]);
    let push = |token: &str| {
        let remote = world.github.remote().replace("://", &format!("://x-access-token:{token}@"));
        String::from_utf8(git(checkout, &["push", &remote, "HEAD:topic"]).stderr).unwrap()
    };

    assert!(push("wrong").contains("Authentication failed"));
    assert!(push(&world.github.token(STRANGER)).contains("denied to stranger"));
    world.github.configure(|github| github.refuses_pushes = Some(PushRefusal::Ruleset));
    assert!(push(&world.bib.token()).contains("GH013"));
    world.github.configure(|github| github.refuses_pushes = None);
    push(&world.bib.token());

    let head = world.github.item(pull).pull().head.clone();
    assert_eq!(world.github.git().subjects("main", &head), ["Begin", "Go on"]);
}

fn call(world: &World, path: &str, body: Value) -> RequestBuilder {
    let (client, url) = (reqwest::Client::builder().no_proxy().build().unwrap(), world.github.url() + path);
    let request = if body.is_null() { client.get(url) } else { client.post(url).json(&body) };
    request.bearer_auth(world.bib.token()).header("user-agent", "test")
}

async fn query(world: &World, selection: &str) -> Value {
    let query = format!(r#"{{ repository(owner: "acme", name: "widgets") {{ {selection} }} }}"#);
    call(world, "/graphql", json!({"query": query})).send().await.unwrap().json().await.unwrap()
}

#[tokio::test]
async fn a_scan_of_the_fake_github_keeps_its_place_and_is_priced_by_its_connections() {
    let world = World::new();
    (0..102).for_each(|_| _ = world.github.open_issue("An issue"));
    let pull = world.github.stranger().open_pull("A fix", "Fixes: #102");
    let scan = |after: &Value| {
        let linked =
            "labels(first: 9) { totalCount } pulls: closedByPullRequestsReferences(first: 9) { nodes { number } }";
        format!("issues(first: 100, states: OPEN, after: {after}) {{ pageInfo {{ endCursor }} nodes {{ {linked} }} }}")
    };

    let first = query(&world, &scan(&Value::Null)).await;
    world.github.maintainer().close(1);
    let second = query(&world, &scan(&first["data"]["repository"]["issues"]["pageInfo"]["endCursor"])).await;

    assert_eq!(second["data"]["repository"]["issues"]["nodes"][1]["pulls"]["nodes"], json!([{"number": pull}]));
    assert_eq!(world.github.points().graphql, 4);
}

#[tokio::test]
async fn the_fake_github_objects_to_what_it_does_not_know() {
    let world = World::new();

    query(&world, "noSuchField").await;
    query(&world, "issues(first: 1, noSuchFilter: 1) { totalCount }").await;
    query(&world, "issues(first: 101) { totalCount }").await;
    call(&world, "/no/such/route", Value::Null).send().await.unwrap();

    assert_eq!(world.github.take_complaints().len(), 4);
}

#[tokio::test]
async fn a_fault_strikes_before_or_after_the_effect_as_it_says() {
    let world = World::new();
    let issue = world.github.open_issue("An issue");
    let faults = [
        (Fault::Status(503), Some(503), 0),
        (Fault::Reset, None, 0),
        (Fault::LoseReply, Some(502), 1),
        (Fault::ResetAfter, None, 2),
    ];
    for (fault, status, comments) in faults {
        world.github.fail_next(Call::CreateComment, fault);
        let reply = call(&world, "/repos/acme/widgets/issues/1/comments", json!({"body": "Hello"})).send().await;
        assert_eq!(reply.ok().map(|reply| reply.status().as_u16()), status);
        assert_eq!(world.github.comments(issue).len(), comments);
    }
}

#[tokio::test]
async fn an_unchanged_list_is_free_and_dated_by_githubs_clock() {
    let world = World::new();
    let issue = world.github.open_issue("An issue");
    world.github.configure(|github| github.skew = SignedDuration::from_hours(3));
    let list = || call(&world, "/repos/acme/widgets/issues", Value::Null);
    let first = list().send().await.unwrap();
    let again = || list().header("if-none-match", &first.headers()["etag"]).send();

    assert_eq!(again().await.unwrap().status(), 304);
    assert_eq!(world.github.points().rest, 1);
    world.github.maintainer().label(issue, "bug");
    assert_eq!(again().await.unwrap().status(), 200);
    let date = jiff::fmt::rfc2822::parse(first.headers()["date"].to_str().unwrap()).unwrap().timestamp();
    assert!(date > Timestamp::now() + SignedDuration::from_hours(2));
}
