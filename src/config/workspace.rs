//! Where things lie in a workspace.

use std::path::{Path, PathBuf};

use super::paths;
use crate::error::{Error, Result};
use crate::model::{Branch, IssueNumber, sha256_hex};

/// The two absolute folders that everything else hangs from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Workspace {
    /// The managed clone, a bare repository.
    pub directory: PathBuf,
    /// Private to bib: no sandbox can read it.
    pub state: PathBuf,
}

impl Workspace {
    /// The folder that holds the default workspaces. It is the Go bib's, on macOS too.
    pub fn root() -> Result<PathBuf> {
        let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let state = named.unwrap_or_else(|| "~/.local/state".into());
        paths::absolute(&state.join("issue-bot"), Path::new("/"))
    }

    /// The name of the default workspace in [`Self::root`], as the Go bib makes it.
    pub fn folder_name(remote: &str, branch: &Branch) -> String {
        let last = remote.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let plain = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
        let name: String = last.strip_suffix(".git").unwrap_or(last).chars().map(plain).take(48).collect();
        format!("{name}-{}", &sha256_hex(format!("{remote}\0{branch}"))[..24])
    }

    pub fn within(folder: &Path) -> Self {
        Self { directory: folder.join("checkout"), state: folder.join("state") }
    }

    /// Refuses folders that overlap: confined programs could then read the state, or write the clone.
    pub fn validate(&self) -> Result<()> {
        let folders = [
            ("`directory`", self.directory.clone()),
            ("`state_directory`", self.state.clone()),
            ("the worktrees' folder", self.issues()),
            ("the scratch folder", self.scratch()),
            ("the agents' folder", self.agent_homes()),
        ]
        .map(|(name, path)| (name, paths::real(&path).components().collect::<PathBuf>()));
        for (name, path) in &folders {
            if let Some((outer, around)) = folders.iter().find(|(other, at)| other != name && path.starts_with(at)) {
                let message = format!("{name} ({}) overlaps {outer} ({})", path.display(), around.display());
                return Err(Error::setup(message)
                    .hint("put `directory` and `state_directory` side by side, like `var/checkout` and `var/state`"));
            }
        }
        Ok(())
    }

    fn beside_clone(&self, suffix: &str) -> PathBuf {
        let mut path = self.directory.clone().into_os_string();
        path.push(suffix);
        path.into()
    }

    pub fn issues(&self) -> PathBuf {
        self.beside_clone("-issues")
    }

    pub fn worktree(&self, issue: IssueNumber) -> PathBuf {
        self.issues().join(issue.to_string())
    }

    /// The small repository that the issue's worktree belongs to.
    pub fn repository(&self, issue: IssueNumber) -> PathBuf {
        self.issues().join(format!("{issue}.git"))
    }

    /// Folders that confined programs write, and that can be made again.
    pub fn scratch(&self) -> PathBuf {
        self.beside_clone("-scratch")
    }

    pub fn package_cache(&self, name: &str) -> PathBuf {
        self.scratch().join("packages").join(name)
    }

    /// In the scratch folder, but not to be deleted under a running bib, whose sandbox writes it only once.
    pub fn package_settings(&self) -> PathBuf {
        self.scratch().join("packages/settings")
    }

    /// The homes of agents: their sessions, and copies of the operator's model settings.
    pub fn agent_homes(&self) -> PathBuf {
        self.beside_clone("-agents")
    }

    pub fn locks(&self) -> [PathBuf; 2] {
        [self.state.join("daemon.lock"), self.beside_clone(".issue-bot.lock")]
    }

    pub fn transcripts(&self, issue: IssueNumber) -> PathBuf {
        self.all_transcripts().join(issue.to_string())
    }

    pub fn all_transcripts(&self) -> PathBuf {
        self.state.join("sessions")
    }

    /// The checks' full logs and the pull request's text.
    pub fn evidence(&self, issue: IssueNumber) -> PathBuf {
        self.state.join("evidence").join(issue.to_string())
    }

    /// Files that may be deleted at any time.
    pub fn caches(&self) -> PathBuf {
        self.state.join("cache")
    }
}
