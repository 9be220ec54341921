//! Answers what an agent asks of its client: permission, files and terminals.
//!
//! bib itself is not confined, so files are reached only through a handle on the worktree that no path or link
//! can lead out of.

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_client_protocol::v1::schema::*;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Launch;
use super::listener::Shared;
use super::terminals::Terminals;

const MAX_FILE_MB: u64 = 16;

pub struct Callbacks {
    files: Arc<Files>,
    terminals: Terminals,
    listener: Shared,
}

impl Callbacks {
    /// `launch` holds all that the agent itself was granted.
    pub fn new(launch: &Launch, listener: Shared) -> io::Result<Self> {
        Ok(Self { files: Arc::new(Files::open(&launch.dir)?), terminals: Terminals::new(launch), listener })
    }

    pub async fn answer(&self, request: AgentRequest) -> Result<Value> {
        self.listener.lock().callbacks_running += 1;
        let answer = self.dispatch(request).await;
        let mut listener = self.listener.lock();
        listener.callbacks_running -= 1;
        listener.heard_at = Instant::now();
        answer
    }

    async fn dispatch(&self, request: AgentRequest) -> Result<Value> {
        Ok(match request {
            AgentRequest::RequestPermissionRequest(request) => {
                // Gemini announces a call that needs permission in no other way.
                self.listener.lock().update(SessionUpdate::ToolCallUpdate(request.tool_call));
                json!(RequestPermissionResponse::new(approve(&request.options)))
            }
            AgentRequest::ReadTextFileRequest(request) => {
                json!(ReadTextFileResponse::new(self.with_files(move |files| files.read(&request)).await?))
            }
            AgentRequest::WriteTextFileRequest(request) => {
                self.with_files(move |files| files.write(&request.path, &request.content)).await?;
                json!({})
            }
            AgentRequest::CreateTerminalRequest(request) => {
                json!(CreateTerminalResponse::new(self.terminals.create(request)?))
            }
            AgentRequest::TerminalOutputRequest(request) => json!(self.terminals.get(&request.terminal_id)?.output()),
            AgentRequest::WaitForTerminalExitRequest(request) => {
                json!(WaitForTerminalExitResponse::new(self.terminals.get(&request.terminal_id)?.wait().await))
            }
            AgentRequest::KillTerminalRequest(request) => {
                self.terminals.get(&request.terminal_id)?.kill().await;
                json!({})
            }
            AgentRequest::ReleaseTerminalRequest(request) => {
                self.terminals.release(&request.terminal_id).await;
                json!({})
            }
            _ => return Err(Error::method_not_found()),
        })
    }

    pub async fn end_terminals(&self) {
        self.terminals.release_all().await;
    }

    async fn with_files<T: Send + 'static>(
        &self,
        act: impl FnOnce(&Files) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let files = self.files.clone();
        let result = tokio::task::spawn_blocking(move || act(&files)).await.map_err(Error::into_internal_error)?;
        result.map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::resource_not_found(None),
            _ => Error::new(ErrorCode::InvalidParams.into(), error.to_string()),
        })
    }
}

/// The sandbox sets the limits, so everything is allowed. Agents differ in the options' order and ids.
fn approve(options: &[PermissionOption]) -> RequestPermissionOutcome {
    let kinds = [PermissionOptionKind::AllowOnce, PermissionOptionKind::AllowAlways];
    match kinds.iter().find_map(|kind| options.iter().find(|option| option.kind == *kind)) {
        Some(option) => RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone())),
        None => RequestPermissionOutcome::Cancelled,
    }
}

struct Files {
    root: Dir,
    /// As given, and with links resolved.
    spellings: [PathBuf; 2],
}

impl Files {
    fn open(folder: &Path) -> io::Result<Self> {
        let spellings = [folder.into(), fs_err::canonicalize(folder)?];
        Ok(Self { root: Dir::open_ambient_dir(folder, cap_std::ambient_authority())?, spellings })
    }

    /// A path outside the worktree stays absolute, which the handle refuses.
    fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        self.spellings.iter().find_map(|root| path.strip_prefix(root).ok()).unwrap_or(path)
    }

    fn open_file(&self, path: &Path, options: &mut OpenOptions) -> io::Result<cap_std::fs::File> {
        // Opening a named pipe would otherwise wait for ever.
        let file = self.root.open_with(self.relative(path), options.custom_flags(OFlags::NONBLOCK.bits() as i32))?;
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
    }

    fn read(&self, request: &ReadTextFileRequest) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.open_file(&request.path, OpenOptions::new().read(true))?
            .take(MAX_FILE_MB << 20)
            .read_to_end(&mut bytes)?;
        if bytes.len() as u64 == MAX_FILE_MB << 20 {
            return Err(io::Error::other(format!("the file is over {MAX_FILE_MB} MB; read it with a command")));
        }
        // Text with its bytes replaced would be written back damaged.
        let text = String::from_utf8(bytes).map_err(|_| io::Error::other("not UTF-8; read it with a command"))?;
        let lines = text.split_inclusive('\n').skip(request.line.unwrap_or(1).saturating_sub(1) as usize);
        Ok(lines.take(request.limit.map_or(usize::MAX, |limit| limit as usize)).collect())
    }

    fn write(&self, path: &Path, content: &str) -> io::Result<()> {
        if let Some(folder) = self.relative(path).parent() {
            self.root.create_dir_all(folder)?;
        }
        self.open_file(path, OpenOptions::new().write(true).create(true).truncate(true))?.write_all(content.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_reached_in_the_worktree_and_nowhere_else() {
        let root = tempfile::tempdir().unwrap();
        let (worktree, secret) = (root.path().join("worktree"), root.path().join("secret"));
        fs_err::create_dir(&worktree).unwrap();
        fs_err::write(&secret, "stand-in").unwrap();
        fs_err::os::unix::fs::symlink(&secret, worktree.join("link")).unwrap();
        fs_err::os::unix::fs::symlink("..", worktree.join("up")).unwrap();
        let files = Files::open(&worktree).unwrap();

        files.write(&worktree.join("new/file"), "one\r\ntwo\r\nthree").unwrap();
        let second_line = ReadTextFileRequest::new("s", worktree.join("new/file")).line(2).limit(1);
        assert_eq!(files.read(&second_line).unwrap(), "two\r\n");
        files.write(&worktree.join("top"), "").unwrap();

        for path in [secret.clone(), worktree.join("link"), worktree.join("up/secret"), worktree.join("../secret")] {
            assert!(files.read(&ReadTextFileRequest::new("s", &path)).is_err(), "{path:?}");
            assert!(files.write(&path, "").is_err(), "{path:?}");
        }
        assert!(files.write(&root.path().join("made/file"), "").is_err() && !root.path().join("made").exists());
        assert_eq!(fs_err::read_to_string(secret).unwrap(), "stand-in");
    }

    #[test]
    fn permission_is_given_by_kind_and_as_narrowly_as_offered() {
        use PermissionOptionKind::*;
        let chosen = |kinds: &[PermissionOptionKind]| {
            let options: Vec<_> =
                kinds.iter().map(|&kind| PermissionOption::new(format!("{kind:?}"), "", kind)).collect();
            json!(approve(&options))["optionId"].clone()
        };
        assert_eq!(chosen(&[RejectOnce, AllowAlways, AllowOnce]), "AllowOnce");
        assert_eq!(chosen(&[RejectOnce, AllowAlways]), "AllowAlways");
        assert_eq!(chosen(&[RejectOnce]), Value::Null);
    }
}
