//! The home folder of one session.
//!
//! Each session gets a new one, filled before the agent starts and deleted after it. So nothing that an agent
//! writes there reaches another session or a later run, and bib never writes where a link may have been planted.
//! Only the folder of conversations is kept, for each issue apart, so that a session can be resumed.

use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tempfile::TempDir;

use super::Launch;
use super::login::SharedLogin;
use super::table::Profile;
use crate::config::Workspace;
use crate::error::Result;
use crate::model::{IssueNumber, sha256_hex};

pub struct Home {
    pub path: PathBuf,
    /// What the agent may write.
    pub writable: Vec<PathBuf>,
    /// Where bib notes what the issue's sessions have cost; `None` where no session outlasts its process.
    ledger: Option<PathBuf>,
    login: Option<Mutex<SharedLogin>>,
    _folder: TempDir,
    /// Tells the folder from one that a killed run left behind.
    _lock: fs_err::File,
}

impl Home {
    pub fn make(
        profile: &Profile,
        launch: &Launch,
        files: &[(&str, String)],
        login: Option<&Path>,
    ) -> io::Result<Self> {
        let (folder, lock) = new_folder(&launch.workspace.agent_homes().join("running"))?;
        let mut path = fs_err::canonicalize(folder.path())?;
        let place = |name: &str| {
            let file = profile.mover(name).map_or(path.join(name), |(_, folder, rest)| path.join(folder).join(rest));
            fs_err::create_dir_all(file.parent().unwrap_or(&path)).map(|()| file)
        };
        for (name, text) in files {
            fs_err::write(place(name)?, text)?;
        }
        let login = login.zip(profile.login).map(|(operators, name)| SharedLogin::link(operators, &path.join(name)));
        let login = login.transpose()?.flatten().map(Mutex::new);
        for (_, folder) in profile.moved_by {
            fs_err::create_dir_all(path.join(folder))?;
        }

        let mut writable = vec![path.clone()];
        // A throwaway checkout's session is never resumed, and a reviewer must not see the author's.
        let lasting = launch.issue.filter(|&issue| is_same(&launch.dir, &launch.workspace.worktree(issue)));
        let kept = lasting.map(|issue| kept(&launch.workspace, issue));
        if let Some(kept) = &kept {
            let history = kept.join(if profile.is_known() { profile.name } else { "home" }.to_lowercase());
            fs_err::create_dir_all(&history)?;
            fs_err::set_permissions(kept, PermissionsExt::from_mode(0o700))?;
            let history = fs_err::canonicalize(history)?;
            match profile.history {
                Some(name) => fs_err::os::unix::fs::symlink(&history, place(name)?)?,
                // There is no telling where an unknown agent keeps its conversations, and bib puts nothing there.
                None => path = history.clone(),
            }
            writable.push(history);
        } else if let Some(name) = profile.history {
            fs_err::create_dir_all(path.join(name))?;
        }
        let ledger = kept.map(|kept| kept.join("costs"));
        Ok(Self { path, writable, ledger, login, _folder: folder, _lock: lock })
    }

    pub fn has_login(&self) -> bool {
        self.login.is_some()
    }

    /// The file that holds one session's cost so far.
    pub fn cost_file(&self, session: &str) -> Option<PathBuf> {
        Some(self.ledger.as_ref()?.with_extension(&sha256_hex(session)[..16]))
    }

    pub fn sync_login(&self) {
        if let Some(mut login) = self.login.as_ref().map(Mutex::lock)
            && let Err(error) = login.sync()
        {
            tracing::debug!(%error, "could not share the agent's login");
        }
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        self.sync_login();
    }
}

/// Deletes the conversations that agents keep for `issue`. Its sessions cannot be resumed afterwards.
pub fn forget(workspace: &Workspace, issue: IssueNumber) -> Result<()> {
    match fs_err::remove_dir_all(kept(workspace, issue)) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

fn kept(workspace: &Workspace, issue: IssueNumber) -> PathBuf {
    workspace.agent_homes().join(issue.to_string())
}

fn is_same(one: &Path, other: &Path) -> bool {
    matches!((fs_err::canonicalize(one), fs_err::canonicalize(other)), (Ok(one), Ok(other)) if one == other)
}

/// Makes and locks a folder in `parent`, and deletes those that nobody holds.
fn new_folder(parent: &Path) -> io::Result<(TempDir, fs_err::File)> {
    fs_err::create_dir_all(parent)?;
    let turn = fs_err::File::open(parent)?;
    turn.file().lock()?;
    for entry in fs_err::read_dir(parent)?.flatten() {
        if fs_err::File::open(entry.path()).is_ok_and(|folder| folder.file().try_lock().is_ok()) {
            // What will not go now is tried again at the next start.
            let _ = fs_err::remove_dir_all(entry.path());
        }
    }
    let folder =
        tempfile::Builder::new().prefix("").permissions(PermissionsExt::from_mode(0o700)).tempdir_in(parent)?;
    let lock = fs_err::File::open(folder.path())?;
    lock.file().lock()?;
    turn.file().unlock()?;
    Ok((folder, lock))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn homes_of_killed_runs_go_and_those_in_use_stay() {
        let parent = tempfile::tempdir().unwrap();
        let (in_use, _lock) = new_folder(parent.path()).unwrap();
        fs_err::create_dir_all(parent.path().join("left/.codex")).unwrap();

        new_folder(parent.path()).unwrap();

        assert!(in_use.path().exists() && !parent.path().join("left").exists());
    }
}
