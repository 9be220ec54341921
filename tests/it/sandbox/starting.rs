//! Choosing a sandbox, starting a program and collecting its output.

use std::os::unix::fs::PermissionsExt;

use issue_bot::process::{Command, Ending, Role};

use super::machine::Machine;

#[cfg(target_os = "linux")]
#[tokio::test]
async fn without_bubblewrap_landlock_is_used_and_without_either_bib_stops() {
    use std::sync::{Arc, Mutex};

    use issue_bot::config::SandboxChoice;
    use issue_bot::error::ErrorKind;
    use issue_bot::event::{Event, Events};

    let mut machine = Machine::new();
    machine.program("bin/bwrap", "#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1");
    machine.set("PATH", "$ROOT/bin:/usr/bin:/bin");
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let heard = warnings.clone();
    let events = Events::default().with_reader(move |_, event| {
        if let Event::Warning(text) = event {
            heard.lock().unwrap().push(text.clone());
        }
    });

    let error = machine.choose(SandboxChoice::Auto, 1, &events).await.err().unwrap();
    assert_eq!((error.kind, &*error.causes[0]), (ErrorKind::Setup, "bubblewrap: bwrap: no namespaces"));
    assert!(["`bubblewrap`", "Landlock", "--sandbox off"].iter().all(|way| error.hint.as_ref().unwrap().contains(way)));

    if let abi @ 2.. = machine.host.landlock_abi {
        assert!(machine.choose(SandboxChoice::Bubblewrap, abi, &events).await.is_err());
        assert_eq!(machine.choose(SandboxChoice::Auto, abi, &events).await.unwrap().kind(), SandboxChoice::Landlock);
        let warnings = warnings.lock().unwrap();
        assert!(matches!(&warnings[..], [only] if only.contains("install the `bubblewrap` package")), "{warnings:?}");
    }
    assert!(!machine.workspace.scratch().exists(), "choosing leaves the workspace alone");
}

#[tokio::test]
async fn a_program_that_cannot_start_is_told_from_one_that_fails() {
    let machine = Machine::new();
    machine.program("home/bib/clone-issues/1/crlf", "#!/bin/sh\r\n");
    let cases = [("absent", "was not found on PATH"), ("./README", "is not executable"), ("./crlf", r#""/bin/sh\r""#)];
    for cage in machine.cages_and_off().await {
        for (program, reason) in cases {
            let ending = cage.command(Role::Check, &[program]).output().await.ending;
            assert!(matches!(&ending, Ending::NotStarted(why) if why.contains(reason)), "{}: {ending}", cage.name);
        }
        assert!(cage.command(Role::Agent, &["absent"]).spawn().is_err());
        assert_eq!(cage.shell("exit 127").output().await.ending, Ending::Exited(127));
    }
    assert!(matches!(Command::new("/absent").output().await.ending, Ending::NotStarted(_)));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_command_leads_a_session_without_a_terminal() {
    let output = Command::new("cat").arg("/proc/self/stat").output().await;
    let stat = String::from_utf8(output.stdout).unwrap();
    let fields: Vec<_> = stat.split(' ').collect();
    let (process, session, terminal) = (fields[0], fields[5], fields[6]);
    assert_eq!((session, terminal), (process, "0"));
}

#[tokio::test]
async fn input_and_output_larger_than_a_pipe_do_not_block_each_other() {
    let input = vec![0xff; 1 << 20];
    assert!(Command::new("cat").input(input.clone()).output().await.stdout == input);
}

#[tokio::test]
async fn floods_of_output_are_bounded() {
    let flood = "echo first; head -c 20000000 /dev/zero >&2; echo last";
    let machine = Machine::new();
    let file = machine.root.join("logs/check");

    let output = Command::new("sh").args(["-c", flood]).log_to(&file).await.unwrap();

    let log = fs_err::read_to_string(&file).unwrap();
    assert!(output.success() && output.stderr.len() < 300_000 && log.len() < 18_000_000);
    assert!([&log, &output.stderr].iter().all(|text| text.starts_with("first\n") && text.ends_with("last\n")));
    assert_eq!(fs_err::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    let output = Command::new("head").args(["-c", "70000000", "/dev/zero"]).output().await;
    assert!(!output.success() && output.stderr.ends_with("more than 64 MB to stdout"), "{}", output.stderr);
}
