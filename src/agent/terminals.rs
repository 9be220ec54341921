//! Commands that an agent has its client run. They get the agent's own sandbox, and no more.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::time::Duration;

use agent_client_protocol::v1::schema::{
    CreateTerminalRequest, Error, Result, TerminalExitStatus, TerminalId, TerminalOutputResponse,
};
use parking_lot::{Mutex, MutexGuard};
use tokio::io::AsyncReadExt;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Launch;
use crate::model::Token;
use crate::process::{Access, Child, Ending, Role, Sandbox};

const MAX_OUTPUT_BYTES: usize = 1 << 20;
const MAX_TERMINALS: usize = 64;

pub struct Terminals {
    sandbox: Sandbox,
    dir: PathBuf,
    access: Access,
    open: Mutex<HashMap<TerminalId, (Terminal, DropGuard)>>,
}

#[derive(Clone)]
pub struct Terminal {
    screen: watch::Receiver<Screen>,
    stop: CancellationToken,
}

#[derive(Default)]
struct Screen {
    output: VecDeque<u8>,
    truncated: bool,
    exit: Option<TerminalExitStatus>,
}

impl Terminals {
    pub fn new(launch: &Launch) -> Self {
        let (sandbox, dir, access) = (launch.sandbox.clone(), launch.dir.clone(), launch.access.clone());
        Self { sandbox, dir, access, open: Mutex::default() }
    }

    pub fn create(&self, request: CreateTerminalRequest) -> Result<TerminalId> {
        if self.open().len() >= MAX_TERMINALS {
            return Err(Error::invalid_params().data("too many terminals; release some"));
        }
        // The sandbox admits the program that it is given, and its supervisor runs unconfined. So the agent's
        // choice of program, folder and variables takes effect only inside, through a shell.
        let script = r#"exec 2>&1; cd -- "$1" && shift && exec env -- "$@""#;
        let folder = self.dir.join(request.cwd.unwrap_or_default());
        let mut command: Vec<String> =
            ["/bin/sh", "-c", script, "sh", &folder.to_string_lossy()].map(Into::into).into();
        command.extend(request.env.iter().map(|variable| format!("{}={}", variable.name, variable.value)));
        // Some agents send a whole command line as the program.
        let is_line = request.args.is_empty() && !folder.join(&request.command).is_file();
        command.extend(["/bin/sh", "-c"].map(Into::into));
        command.extend((!is_line).then(|| r#"exec "$0" "$@""#.into()));
        command.push(request.command);
        command.extend(request.args);
        let child = self.sandbox.command(Role::Agent, &command, &self.dir, &self.access).and_then(|run| run.spawn());

        let limit = request.output_byte_limit.map_or(MAX_OUTPUT_BYTES, |limit| MAX_OUTPUT_BYTES.min(limit as usize));
        let ((sender, screen), stop) = (watch::channel(Screen::default()), CancellationToken::new());
        tokio::spawn(run(child.map_err(Error::into_internal_error)?, limit, sender, stop.clone()));
        let id = TerminalId::new(Token::random().0);
        self.open().insert(id.clone(), (Terminal { screen, stop: stop.clone() }, stop.drop_guard()));
        Ok(id)
    }

    pub fn get(&self, id: &TerminalId) -> Result<Terminal> {
        let terminal = self.open().get(id).map(|(terminal, _)| terminal.clone());
        terminal.ok_or_else(|| Error::invalid_params().data("no such terminal"))
    }

    pub async fn release(&self, id: &TerminalId) {
        let released = self.open().remove(id);
        if let Some((terminal, _)) = released {
            terminal.kill().await;
        }
    }

    pub async fn release_all(&self) {
        let terminals: Vec<_> = self.open().drain().map(|(_, (terminal, _))| terminal).collect();
        futures_util::future::join_all(terminals.into_iter().map(Terminal::kill)).await;
    }

    fn open(&self) -> MutexGuard<'_, HashMap<TerminalId, (Terminal, DropGuard)>> {
        self.open.lock()
    }
}

impl Terminal {
    pub fn output(&self) -> TerminalOutputResponse {
        let screen = self.screen.borrow();
        let is_continuation = |byte: &u8| byte & 0xC0 == 0x80;
        let bytes: Vec<u8> = screen.output.iter().copied().skip_while(is_continuation).collect();
        TerminalOutputResponse::new(String::from_utf8_lossy(&bytes), screen.truncated).exit_status(screen.exit.clone())
    }

    pub async fn wait(mut self) -> TerminalExitStatus {
        let screen = self.screen.wait_for(|screen| screen.exit.is_some()).await;
        screen.ok().and_then(|screen| screen.exit.clone()).unwrap_or_default()
    }

    pub async fn kill(self) {
        self.stop.cancel();
        self.wait().await;
    }
}

/// Keeps the last `limit` bytes of output until the command ends or is stopped.
async fn run(mut child: Child, limit: usize, screen: watch::Sender<Screen>, stop: CancellationToken) {
    child.stdin.take();
    let mut stdout = child.stdout.take();
    let read = async {
        let mut buffer = vec![0; 8192];
        while let Some(pipe) = &mut stdout
            && let Ok(read @ 1..) = pipe.read(&mut buffer).await
        {
            screen.send_modify(|screen| {
                screen.output.extend(&buffer[..read]);
                let excess = screen.output.len().saturating_sub(limit);
                screen.output.drain(..excess);
                screen.truncated |= excess > 0;
            });
        }
    };
    let end = async {
        let ending = stop.run_until_cancelled(child.wait()).await;
        child.end(Duration::ZERO).await;
        ending
    };
    let status = match tokio::join!(read, end).1 {
        Some(Ending::Exited(code)) => TerminalExitStatus::new().exit_code(code as u32),
        Some(Ending::Signalled(signal)) => TerminalExitStatus::new().signal(signal.to_string()),
        Some(Ending::NotStarted(_)) => TerminalExitStatus::new().exit_code(127),
        Some(Ending::TimedOut) | None => TerminalExitStatus::new().signal("SIGKILL".to_owned()),
    };
    screen.send_modify(|screen| screen.exit = Some(status));
}
