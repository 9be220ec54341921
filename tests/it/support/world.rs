//! The setting of a scenario: a fake GitHub, a scripted agent, and the real `bib` in a checkout of its own.
//!
//! ```ignore
//! let world = World::new();
//! let issue = world.github.open_issue("Parser drops the last line");
//! world.github.fail_next(Call::CreatePull, Fault::LoseReply);
//! world.bib.once(&[]).succeeded();
//! assert_eq!(world.github.pulls_closing(issue).len(), 1);
//! ```

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use tempfile::TempDir;
use wiremock::MockServer;

use super::agent::Agent;
use super::bib::Bib;
use super::github::{DEFAULT_BRANCH, GitHub};

/// A project with no checks to detect.
pub const PLAIN_PROJECT: &[(&str, &str)] = &[("README.md", "# Widgets\n")];

/// Dropping it fails the test if the fake GitHub met a request that it does not know.
pub struct World {
    pub github: GitHub,
    pub agent: Arc<Agent>,
    /// The first instance. [`World::another_bib`] makes more.
    pub bib: Bib,
    command: Vec<String>,
    _server: MockServer,
    root: PathBuf,
    _folder: TempDir,
}

impl World {
    pub fn new() -> Self {
        Self::with_files(PLAIN_PROJECT)
    }

    /// With these `(path, content)` pairs as the repository's first commit.
    pub fn with_files(files: &[(&str, &str)]) -> Self {
        // Cargo names the binary to tests. An example is told which one to run.
        let bib = option_env!("CARGO_BIN_EXE_bib").ok_or("an example must call `World::running`");
        Self::running(vec![bib.unwrap().into()], files)
    }

    /// With any command line for bib.
    pub fn running(command: Vec<String>, files: &[(&str, &str)]) -> Self {
        let folder = TempDir::with_prefix("bib-world-").unwrap();
        let root = fs_err::canonicalize(folder.path()).unwrap();
        let (github, server) = GitHub::start(&root.join("github"));
        github.maintainer().push(DEFAULT_BRANCH, "Start the project", files);
        let agent = Arc::new(Agent::start());
        let bib = Bib::new(&command, &root.join("first"), &github, &agent);
        Self { github, agent, bib, command, _server: server, root, _folder: folder }
    }

    /// An instance as on another machine, with its own home, checkout and state, in the folder `name`.
    pub fn another_bib(&self, name: &str) -> Bib {
        Bib::new(&self.command, &self.root.join(name), &self.github, &self.agent)
    }

    /// A folder that is deleted with the world.
    pub fn root(&self) -> &Path {
        &self.root
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // Hooks hold handles to the fake that holds them.
        self.github.recover();
        let complaints = self.github.take_complaints().join("\n");
        if thread::panicking() {
            super::show(&complaints);
        } else {
            assert!(complaints.is_empty(), "the fake GitHub objects to bib's requests:\n{complaints}");
        }
    }
}
