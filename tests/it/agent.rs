//! The ACP client, against the scripted agent in the real sandbox.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use issue_bot::agent::{Agent, Launch, Meter, Reply, Session, transcript};
use issue_bot::config::{AgentSettings, Allow, SandboxChoice, Workspace};
use issue_bot::error::{Error, ErrorKind, Result};
use issue_bot::event::{Activity, Event, Events};
use issue_bot::model::{IssueNumber, ReceiptStatus};
use issue_bot::process::{Access, Sandbox};
use serde_json::{Value, json};

use crate::support::agent::{self as scripted, Latch, Login, Resume, Script, Stream};
use crate::support::{is_available, is_for_this_system};

const ISSUE: IssueNumber = IssueNumber(7);
const WAITING: ErrorKind = ErrorKind::ModelService { resets_at: None };

struct Scene {
    root: tempfile::TempDir,
    fake: scripted::Agent,
    settings: AgentSettings,
    launch: Launch,
    seen: Arc<Mutex<Vec<Activity>>>,
}

impl Scene {
    async fn new() -> Self {
        Self::confined_by(SandboxChoice::Off).await.unwrap()
    }

    /// One scene for each sandbox that works here.
    async fn confined() -> Vec<Self> {
        let mut scenes = Vec::new();
        for choice in [SandboxChoice::Bubblewrap, SandboxChoice::Landlock, SandboxChoice::Seatbelt] {
            if is_for_this_system(choice) {
                let scene = Self::confined_by(choice).await;
                if is_available(&choice.to_string(), scene.is_ok()) {
                    scenes.extend(scene);
                }
            }
        }
        scenes
    }

    async fn confined_by(choice: SandboxChoice) -> Result<Self> {
        let root = tempfile::tempdir().unwrap();
        let workspace = Workspace { directory: root.path().join("clone"), state: root.path().join("state") };
        let dir = workspace.worktree(ISSUE);
        fs_err::create_dir_all(&dir).unwrap();
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let events = Events::default().with_reader(move |_, event| {
            if let Event::Agent(activity) = event {
                log.lock().unwrap().push(activity.clone());
            }
        });
        let bib = Path::new(env!("CARGO_BIN_EXE_bib"));
        let launch = Launch {
            sandbox: Sandbox::choose(choice, &Allow::default(), &workspace, bib, &events).await?,
            workspace,
            access: Access { write: vec![dir.clone()], ..Access::default() },
            dir,
            resume: None,
            issue: Some(ISSUE),
            secrets: Default::default(),
            stall_timeout: Duration::from_secs(60),
            events,
        };
        let fake = scripted::Agent::start();
        let settings = AgentSettings { command: fake.command(), ..AgentSettings::default() };
        Ok(Self { root, fake, settings, launch, seen })
    }

    /// Gives the scripted agent a known agent's name, and the operator a home.
    fn pose_as(&mut self, program: &str) {
        let link = self.root.path().join("bin").join(program);
        fs_err::create_dir_all(link.parent().unwrap()).unwrap();
        fs_err::os::unix::fs::symlink(&self.settings.command[0], &link).unwrap();
        self.settings.command[0] = link.display().to_string();
        self.set("HOME", &self.root.path().join("operator").display().to_string());
        self.set("CODEX_HOME", "");
    }

    fn set(&mut self, name: &str, value: &str) {
        self.settings.environment.insert(name.into(), value.into());
    }

    fn file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.root.path().join(name);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(&path, text).unwrap();
        path
    }

    async fn start(&self) -> Result<Session> {
        Agent::resolve(&self.settings).await?.start(self.launch.clone()).await
    }

    async fn refusal(&self) -> Error {
        self.start().await.err().expect("the agent started")
    }

    /// One turn, in a session of its own.
    async fn play(&self, script: Script) -> Result<Reply> {
        self.fake.will(script);
        let mut session = self.start().await?;
        let reply = session.prompt("Work.").await;
        session.close().await;
        reply
    }

    fn transcript(&self) -> String {
        let files = transcript::files(&self.launch.workspace, ISSUE);
        files.iter().map(|file| fs_err::read_to_string(file).unwrap()).collect()
    }
}

fn chunk(id: Option<&str>, text: &str) -> Value {
    json!({"sessionUpdate": "agent_message_chunk", "messageId": id, "content": {"type": "text", "text": text}})
}

async fn until(holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.unwrap();
}

#[tokio::test]
async fn the_receipt_is_found_among_split_messages_and_noise() {
    let scene = Scene::new().await;
    let receipt = r#"ISSUE_RESULT {"status":"blocked","detail":"Which?"}"#;
    let noise = Script::new()
        .raw(&b"npm notice \xff\xfe\n\n{\"log\":1}\n"[..])
        .repeat(Stream::Stderr, &b"warning \xff\n"[..], 20_000)
        .update(json!({"sessionUpdate": "something_new"}));
    let by_id =
        [(Some("a"), "Done."), (Some("b"), &receipt[..7]), (Some("b"), &receipt[7..]), (None, "A hook failed.")];
    let by_id = by_id.iter().fold(noise, |script, (id, text)| script.update(chunk(*id, text)));

    for script in [by_id, Script::new().say("I will commit.").shell("true").say(receipt)] {
        assert_eq!(scene.play(script).await.unwrap().receipt.unwrap().detail, "Which?");
    }
    assert!(scene.play(Script::new().say("Fixed.")).await.unwrap().receipt.unwrap_err().contains("ISSUE_RESULT"));
    assert!(scene.transcript().lines().count() < 1100, "stderr is recorded only in part");
}

#[tokio::test]
async fn events_and_the_private_transcript_tell_the_turn_without_its_secrets() {
    let mut scene = Scene::new().await;
    scene.set("MODEL_KEY", "stand-in-model-key");

    scene.play(Script::new().say("It is stand-in-").say("model-key\n").shell("echo $MODEL_KEY; false")).await.unwrap();

    let recorded = scene.transcript();
    let lines = recorded.lines().map(|line| serde_json::from_str::<transcript::Line>(line).unwrap().activity);
    let seen = scene.seen.lock().unwrap();
    assert_eq!(lines.collect::<Vec<_>>(), *seen);
    use Activity::*;
    assert!(
        matches!(seen[..], [Prompt { .. }, Said { .. }, ToolCall { .. }, ToolResult { failed: true, .. }]),
        "{seen:?}"
    );
    assert!(recorded.contains("It is ") && !recorded.contains("model-key"), "{recorded}");
    let file = &transcript::files(&scene.launch.workspace, ISSUE)[0];
    assert_eq!(fs_err::metadata(file).unwrap().permissions().mode() & 0o077, 0);
}

#[tokio::test]
async fn each_way_a_turn_fails_has_its_owner() {
    let scene = Scene::new().await;
    let status = json!({"codex": {"threadStatus": {"type": "systemError"}}});
    let codex_failure = json!({"sessionUpdate": "session_info_update", "_meta": status});
    let reset = "2099-01-01T00:00:00Z";
    let until_reset = ErrorKind::ModelService { resets_at: reset.parse().ok() };
    for (script, kind, cause) in [
        (Script::new().error(-32003, "Usage limit", json!({"resetsAt": reset})), until_reset, "Usage limit"),
        (Script::new().update(codex_failure).say("last status: 429"), WAITING, "429"),
        (Script::new(), WAITING, "no output"),
        (Script::new().error(-32000, "Authentication required", Value::Null), ErrorKind::Setup, "not logged in"),
        (Script::new().solved("Cut short").stop_reason("max_tokens"), ErrorKind::Work, "tokens"),
        (Script::new().say("No.").stop_reason("refusal"), ErrorKind::Work, "refused"),
        (Script::new().say("Hm.").stop_reason("a_new_reason"), ErrorKind::Work, "a_new_reason"),
        (Script::new().stderr("out of memory\n").exit(3), ErrorKind::Work, "code 3: it logged:\nout of memory"),
    ] {
        let error = scene.play(script).await.unwrap_err();
        assert!(error.kind == kind && error.to_string().contains(cause), "{cause}: {error:?}");
    }
}

#[tokio::test]
async fn an_endless_line_fails_the_turn() {
    let scene = Scene::new().await;
    let error = scene.play(Script::new().repeat(Stream::Stdout, vec![b'x'; 1 << 16], 1025).hang()).await.unwrap_err();
    assert!(error.kind == ErrorKind::Work && error.to_string().contains("64 MB"), "{error:?}");
}

#[tokio::test]
async fn silence_ends_a_turn_and_is_borne_longer_in_a_tool_call() {
    let mut scene = Scene::new().await;
    scene.launch.stall_timeout = Duration::from_millis(300);
    for (script, patience) in [(Script::new().hang(), "300ms"), (Script::new().shell("sleep 600"), "900ms")] {
        let error = scene.play(script).await.unwrap_err();
        assert!(error.kind == ErrorKind::Work && error.to_string().contains(patience), "{error:?}");
    }
    assert!(scene.fake.turn(0).cancelled);
}

#[tokio::test]
async fn an_agent_that_ignores_requests_to_stop_is_ended() {
    let scene = Scene::new().await;
    scene.fake.profile(|profile| profile.stubborn = true);
    let latch = Latch::new();
    scene.fake.will(Script::new().cost(2.5).wait_for(&latch));
    let mut session = scene.start().await.unwrap();
    let mut meter = session.meter();

    tokio::select! {
        reply = session.prompt("Work.") => panic!("{reply:?}"),
        _ = meter.wait_for(|meter| meter.usd == Some(2.5)) => {}
    }
    session.close().await;

    until(|| scene.fake.running() == 0).await;
}

#[tokio::test]
async fn model_effort_and_mode_are_set_or_refused_with_what_is_on_offer() {
    let mut scene = Scene::new().await;
    scene.fake.profile(|profile| profile.modes = vec!["ask".into(), "code".into()]);
    scene.settings.model = Some("huge".into());
    let error = scene.refusal().await;
    assert_eq!((error.kind, error.hint.unwrap()), (ErrorKind::Setup, "choose one of `small`, `large`".into()));

    (scene.settings.model, scene.settings.effort) = (Some("large".into()), Some("high".into()));
    scene.settings.mode = Some("code".into());
    scene.play(Script::new().blocked("No.")).await.unwrap();
    scene.fake.profile(|profile| profile.legacy_options = true);
    assert!(scene.refusal().await.message.contains("no choice of effort"));
    scene.settings.effort = None;
    scene.play(Script::new().blocked("No.")).await.unwrap();

    let chosen = |turn: scripted::Turn| [turn.model, turn.effort, turn.mode].map(Option::unwrap_or_default);
    assert_eq!(chosen(scene.fake.turn(0)), ["large", "high", "code"]);
    assert_eq!(chosen(scene.fake.turn(1)), ["large", "", "code"]);
}

#[tokio::test]
async fn a_session_is_resumed_where_it_can_be_with_its_options_and_cost() {
    for (ability, resumes) in
        [(Resume::Either, true), (Resume::Load, true), (Resume::Forgets, false), (Resume::Never, false)]
    {
        let mut scene = Scene::new().await;
        scene.fake.profile(|profile| profile.resume = ability);
        scene.settings.model = Some("large".into());
        scene.fake.will(Script::new().cost(1.0).blocked("No.")).will(Script::new().cost(1.5).say("Hm.").usage(9, 1));
        let mut first = scene.start().await.unwrap();
        assert_eq!(first.prompt("Work.").await.unwrap().receipt.unwrap().status, ReceiptStatus::Blocked);
        scene.launch.resume = Some(first.id().clone());
        first.close().await;

        let mut second = scene.start().await.unwrap();
        let reply = second.prompt("Go on.").await.unwrap();

        assert!(reply.receipt.is_err(), "a replayed receipt does not count");
        assert_eq!((second.resumed(), scene.fake.turn(1).model), (resumes, Some("large".into())), "{ability:?}");
        assert_eq!(*second.meter().borrow(), Meter { tokens: 10, usd: Some(if resumes { 0.5 } else { 1.5 }) });
    }
}

#[tokio::test]
async fn set_up_failures_name_their_remedy() {
    let mut scene = Scene::new().await;
    scene.fake.profile(|profile| profile.login = Login::Out);
    assert!(scene.refusal().await.hint.unwrap().contains("agent.environment"));
    scene.pose_as("claude-agent-acp");
    assert!(scene.refusal().await.hint.unwrap().contains("CLAUDE_CODE_OAUTH_TOKEN"));

    scene.fake.profile(|profile| _ = profile.results.insert("initialize", json!({"protocolVersion": 2})));
    let error = scene.refusal().await;
    assert!(error.kind == ErrorKind::Setup && error.to_string().contains("version 1"), "{error:?}");
    scene.settings.command = vec!["no-such-agent".into()];
    assert!(scene.refusal().await.message.contains("`no-such-agent`"));

    scene.settings.command.clear();
    for (name, text) in [("old/npx", "#!/usr/bin/env node\n"), ("old/node", "#!/bin/sh\necho v20.20.2\n")] {
        // Written by another process, so that no fork of this one holds the script open.
        let copy = format!("cp {name}.txt {name} && chmod +x {name}");
        scene.file(&format!("{name}.txt"), text);
        std::process::Command::new("sh").args(["-c", &copy]).current_dir(&scene.root).status().unwrap();
    }
    scene.set("PATH", &scene.root.path().join("old").display().to_string());
    let error = scene.refusal().await;
    assert!(error.kind == ErrorKind::Setup && error.message.contains("Codex needs Node.js 22.15"), "{error:?}");
}

#[tokio::test]
async fn codex_logs_in_with_a_key_distrusts_the_worktree_and_may_commit() {
    let mut scene = Scene::new().await;
    scene.pose_as("codex-acp");
    scene.set("OPENAI_API_KEY", "stand-in-model-key");
    scene.set("CODEX_CONFIG", r#"{"model":"mine"}"#);
    scene.fake.profile(|profile| {
        profile.login = Login::Needs("api-key");
        profile.modes = vec!["agent".into(), "agent-full-access".into()];
    });

    scene.play(Script::new().blocked("No.")).await.unwrap();

    let turn = scene.fake.turn(0);
    let config: Value = serde_json::from_str(&turn.process.environment["CODEX_CONFIG"]).unwrap();
    assert_eq!(config["projects"][scene.launch.dir.to_str().unwrap()]["trust_level"], "untrusted");
    assert_eq!((&config["model"], turn.mode.unwrap().as_str()), (&json!("mine"), "agent-full-access"));

    // Logging in with a key writes the login file, which must then not be the operator's.
    let login = scene.file("operator/.codex/auth.json", r#"{"token":"mine"}"#);
    scene.settings.auth_method = Some("api-key".into());
    scene.play(Script::new().shell(r#"echo '{"key":1}' > "$CODEX_HOME/auth.json""#)).await.unwrap();
    assert_eq!(fs_err::read_to_string(login).unwrap(), r#"{"token":"mine"}"#);
}

#[tokio::test]
async fn the_other_agents_skip_the_repositorys_settings_and_can_run_commands() {
    let mut scene = Scene::new().await;
    scene.fake.profile(|profile| profile.modes = vec!["auto".into(), "default".into()]);
    for program in ["claude-agent-acp", "gemini", "opencode"] {
        scene.settings.command = scene.fake.command();
        scene.pose_as(program);
        scene.play(Script::new().cost(0.0).blocked("No.")).await.unwrap();
    }

    let claude = &scene.fake.calls("session/new")[0]["_meta"]["claudeCode"];
    assert_eq!(claude["options"]["settingSources"], json!(["user"]));
    assert_eq!(scene.fake.turn(0).mode.unwrap(), "default");
    let [gemini, opencode] = [1, 2].map(|turn| scene.fake.turn(turn).process.environment);
    assert_eq!([&gemini["GEMINI_CLI_TRUST_WORKSPACE"], &gemini["GEMINI_PTY_INFO"]], ["false", "child_process"]);
    assert_eq!(opencode["OPENCODE_DISABLE_PROJECT_CONFIG"], "1");
}

#[tokio::test]
async fn an_agent_shares_the_login_and_changes_no_settings_for_anyone() {
    for mut scene in Scene::confined().await {
        scene.pose_as("codex-acp");
        let settings = "model = \"big\"\nnotify = [\"say\"]\n";
        let config = scene.file("operator/.codex/config.toml", settings);
        let login = scene.file("operator/.codex/auth.json", r#"{"token":"first"}"#);
        let private = scene.file("operator/.codex/sessions/other", "another project");
        let meddle = Script::new()
            .shell(format!("cat {0}; echo x >> {1}; ls ~/.codex/sessions/", private.display(), config.display()))
            .shell(format!(
                "cd ~/.codex; ln -sf {} config.toml; echo x > AGENTS.md; echo kept > sessions/a",
                private.display()
            ))
            .shell(r#"echo '{"token":"second"}' > ~/.codex/auth.json"#);
        let look = Script::new()
            .shell("cd ~/.codex; cat config.toml auth.json sessions/a AGENTS.md")
            .shell(r#"cd ~/.codex; echo '{"token":"third"}' > new; mv new auth.json"#);

        scene.fake.will(meddle);
        let mut first = scene.start().await.unwrap();
        first.prompt("Work.").await.unwrap();
        scene.play(look).await.unwrap();
        first.close().await;

        assert_eq!(scene.fake.turn(0).ran[0].stdout, "");
        assert_eq!(scene.fake.turn(1).ran[0].stdout, "model = \"big\"\n{\"token\":\"second\"}\nkept\n");
        let files = [config, private, login].map(|file| fs_err::read_to_string(file).unwrap());
        assert_eq!(files, [settings, "another project", "{\"token\":\"third\"}\n"]);
        let secrets = Agent::resolve(&scene.settings).await.unwrap().secrets();
        assert!(secrets.iter().any(|secret| secret.expose() == "third"));
        assert_eq!(fs_err::read_dir(scene.launch.workspace.agent_homes().join("running")).unwrap().count(), 0);
    }
}

#[tokio::test]
async fn terminals_run_in_the_agents_sandbox() {
    for scene in Scene::confined().await {
        let private = scene.file("private/tool", "#!/bin/sh\necho stand-in secret\n");
        fs_err::set_permissions(&private, PermissionsExt::from_mode(0o755)).unwrap();
        let run = |params| {
            let steps = ["terminal/wait_for_exit", "terminal/output", "terminal/release"];
            steps
                .iter()
                .fold(Script::new().request("terminal/create", params), |script, step| script.request(step, json!({})))
        };
        let variables = json!([{"name": "WORD", "value": "é$HOME"}]);
        let line = "echo dropped; printf \"$WORD\" >&2; exit 7";
        let script = run(json!({"command": "sh", "args": ["-c", line], "env": variables, "outputByteLimit": 6}))
            .then(run(json!({"command": private})))
            .then(run(json!({"command": "cat tool", "cwd": private.parent()})))
            .request("terminal/create", json!({"command": "sleep", "args": ["600"]}))
            .request("terminal/kill", json!({}))
            .request("terminal/wait_for_exit", json!({}))
            .blocked("No.");

        scene.play(script).await.unwrap();

        let answers: Vec<_> = scene.fake.turn(0).answers.into_iter().map(Result::unwrap).collect();
        assert_eq!(answers[2], json!({"output": "$HOME", "truncated": true, "exitStatus": {"exitCode": 7}}));
        for output in [&answers[6], &answers[10]] {
            assert!(output["exitStatus"]["exitCode"] != 0 && !output.to_string().contains("stand-in"), "{output}");
        }
        assert_eq!(answers[14]["signal"], "SIGKILL");
    }
}
