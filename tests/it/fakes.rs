//! The stand-ins behave as the other tests assume.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::agent::{Agent, Script};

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
