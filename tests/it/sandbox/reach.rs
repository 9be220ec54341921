//! What is open other than files: variables, sockets, other processes and the kernel.

use std::os::unix::net::{UnixDatagram, UnixListener};

use super::machine::{Machine, SECRET};

#[tokio::test]
async fn secret_variables_do_not_pass_even_with_the_sandbox_off() {
    let mut machine = Machine::new();
    ["GH_TOKEN", "AWS_SECRET_ACCESS_KEY", "SSH_AUTH_SOCK", "GIT_DIR"].iter().for_each(|name| machine.set(name, SECRET));
    machine.set("JAVA_HOME", "/opt/java");
    machine.set("TEST_TOKEN", "allowed");
    machine.allow.environment.push("TEST_TOKEN".into());
    for mut cage in machine.cages_and_off().await {
        cage.access.environment.insert("MODEL_KEY".into(), "given".into());
        assert!(!cage.prints("env").await.contains(SECRET), "{}", cage.name);
        // Cargo sets the last one for this process, so it shows what is inherited.
        let passed = cage.prints("echo $JAVA_HOME $TEST_TOKEN $MODEL_KEY $CARGO_PKG_NAME").await;
        assert_eq!(passed, "/opt/java allowed given", "{}", cage.name);
    }
}

#[tokio::test]
async fn socket_files_outside_cannot_be_reached() {
    let machine = Machine::new().with_probe();
    let _agent = UnixListener::bind(machine.root.join("home/agent")).unwrap();
    let _log = UnixDatagram::bind(machine.root.join("home/log")).unwrap();
    for cage in machine.cages_and_off().await {
        for attempt in ["./probe connect $ROOT/home/agent", "./probe datagram $ROOT/home/log"] {
            assert_eq!(cage.can(attempt).await, cage.name == "off", "{}: {attempt}", cage.name);
        }
        assert!(cage.can("./probe pair").await, "{}", cage.name);
        let by_seccomp = cage.name.starts_with("Landlock") && cage.abi < 9;
        assert_eq!(cage.can("./probe serve $TMPDIR/own").await, !by_seccomp, "{}", cage.name);
    }
}

#[tokio::test]
async fn an_open_descriptor_of_bibs_is_not_inherited() {
    let machine = Machine::new();
    let file = fs_err::File::open(machine.write("home/key", SECRET)).unwrap();
    let inherited = rustix::io::fcntl_dupfd_cloexec(&file, 100).unwrap();
    rustix::io::fcntl_setfd(&inherited, rustix::io::FdFlags::empty()).unwrap();
    let number = std::os::fd::AsRawFd::as_raw_fd(&inherited);
    for cage in machine.cages().await {
        assert!(!cage.can(&format!("test -e /dev/fd/{number} || test -e /dev/fd/3")).await, "{}", cage.name);
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::SocketAddr;

    use issue_bot::config::SandboxChoice;
    use issue_bot::process::Command;

    use super::*;

    #[tokio::test]
    async fn an_abstract_message_bus_cannot_be_reached() {
        let machine = Machine::new().with_probe();
        let name = format!("{}/dbus", machine.root.display());
        let _bus = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
        let on_an_old_kernel = machine.cage("bubblewrap with seccomp", SandboxChoice::Bubblewrap, 0).await;
        for cage in machine.cages_and_off().await.into_iter().chain(on_an_old_kernel) {
            assert_eq!(cage.can("./probe connect @$ROOT/dbus").await, cage.name == "off", "{}", cage.name);
        }
    }

    #[tokio::test]
    async fn other_processes_cannot_be_read_or_signalled() {
        let machine = Machine::new();
        let script = format!("echo $$ > {}/pid; echo; read line", machine.worktree().display());
        let mut other = Command::new("sh").args(["-c", &script]).env("TOKEN", SECRET).spawn().unwrap();
        tokio::io::AsyncReadExt::read_u8(other.stdout.as_mut().unwrap()).await.unwrap();
        let on_an_old_kernel = machine.cage("bubblewrap alone", SandboxChoice::Bubblewrap, 0).await;
        for cage in machine.cages_and_off().await.into_iter().chain(on_an_old_kernel) {
            let read = cage.can(&format!("grep {SECRET} /proc/$(cat pid)/environ")).await;
            assert_eq!(read, cage.name == "off", "{}", cage.name);
            let unscoped = cage.name == "off" || (cage.name.starts_with("Landlock") && cage.abi < 6);
            assert_eq!(cage.can("kill -0 $(cat pid)").await, unscoped, "{}", cage.name);
        }
    }

    #[tokio::test]
    async fn the_kernel_offers_no_capabilities_no_keyring_and_no_way_round_seccomp() {
        let machine = Machine::new().with_probe();
        for cage in machine.cages().await {
            assert!(cage.can("grep -E '^CapPrm:.0{16}' /proc/self/status").await, "{}", cage.name);
            assert!(!cage.can("./probe keyring").await, "{}", cage.name);
            assert!(cage.name != "Landlock with seccomp" || !cage.can("./probe io_uring").await);
        }
    }

    #[tokio::test]
    async fn bibs_own_memory_is_closed_to_other_processes_of_its_user() {
        Machine::new().off().await;
        assert_eq!(rustix::process::dumpable_behavior().unwrap(), rustix::process::DumpableBehavior::NotDumpable);
    }
}
