//! Where things lie in a workspace.

use std::path::PathBuf;

use crate::model::IssueNumber;

/// The two absolute folders that everything else hangs from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Workspace {
    /// The managed clone, a bare repository.
    pub directory: PathBuf,
    /// Private to bib: no sandbox can read it.
    pub state: PathBuf,
}

impl Workspace {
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
