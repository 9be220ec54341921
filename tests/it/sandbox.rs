//! What confined programs can and cannot reach.

use issue_bot::config::{Allow, SandboxChoice, Workspace};
use issue_bot::process::{Access, Command, Role, Sandbox};

#[tokio::test]
async fn commands_run() {
    let root = tempfile::tempdir().unwrap();
    let workspace = Workspace { directory: root.path().join("clone"), state: root.path().join("state") };
    let output = tokio::spawn(Command::new("cat").input("hello").output()).await.unwrap();
    assert_eq!(output.stdout, b"hello");
    for choice in [SandboxChoice::Auto, SandboxChoice::Landlock, SandboxChoice::Off] {
        let (allow, events) = (Allow::default(), Default::default());
        let sandbox =
            Sandbox::choose(choice, &allow, &workspace, env!("CARGO_BIN_EXE_bib").as_ref(), &events).await.unwrap();
        let command = ["git".to_owned(), "version".to_owned()];
        let command = sandbox.command(Role::Check, &command, "/".as_ref(), &Access::default()).unwrap();
        let log = root.path().join("log");
        let output = tokio::spawn(async move { command.log_to(&log).await }).await.unwrap().unwrap();
        assert!(output.success() && output.stderr.starts_with("git version"), "{output:?}");
    }
}
