//! A bare repository on bib's side: the clone, or its copy of a submodule.
//!
//! | Ref | Holds |
//! |---|---|
//! | `refs/heads/base` (also `HEAD`) | The base branch as last fetched: the only commit whose settings are believed |
//! | `refs/issues/N/head` | What was last inspected. A commit that it replaces becomes unreachable |
//! | `refs/issues/N/ID` | What the issue's repository borrows |
//! | `refs/tags/…` | The remote's tags on the commits that were fetched |
//! | `refs/kept/…` | What repositories that were set aside or converted borrow |
//! | `refs/incoming/…` | A fetch under way. Each has refs of its own, so that fetches never wait for each other |

use std::path::{Path, PathBuf};
use std::sync::Once;

use git2::{ObjectFormat, Oid, Repository};
use parking_lot::Mutex;

use super::command::Git;
use super::files::{self, Fenced};
use crate::error::{Context, Error, Result};
use crate::model::{Branch, CommitId, IssueNumber};

pub const BASE: &str = "refs/heads/base";
const MARK: &str = "[bib]\n\tmanaged = true\n";

/// Two jobs may write the same ref at the same moment.
static WRITING_REFS: Mutex<()> = Mutex::new(());

#[derive(Debug, Clone)]
pub struct Store {
    pub path: PathBuf,
}

impl Store {
    pub fn at(path: &Path) -> Self {
        Self { path: path.to_owned() }
    }

    pub fn exists(&self) -> bool {
        fs_err::read_to_string(self.path.join("config")).is_ok_and(|config| config.contains(MARK))
    }

    /// Makes the repository, or what is missing of it. The settings come first, since they mark it as bib's.
    pub fn create(&self, format: ObjectFormat) -> Result<()> {
        fs_err::create_dir_all(&self.path)?;
        Fenced::open(&self.path)?.write("config", &format!("{}{MARK}", core_settings(format, true)))?;
        lay_out(&self.path, &format!("ref: {BASE}"))
    }

    pub fn format(&self) -> ObjectFormat {
        let config = fs_err::read_to_string(self.path.join("config")).unwrap_or_default();
        if config.contains("sha256") { ObjectFormat::Sha256 } else { ObjectFormat::Sha1 }
    }

    pub fn objects(&self) -> PathBuf {
        self.path.join("objects")
    }

    pub fn git(&self, args: &[&str]) -> Git {
        Git::trusted(args).dir(&self.path).env("GIT_DIR", &self.path)
    }

    /// A fetch that writes one whole pack and the refs that it is given, and nothing else.
    pub fn fetch(&self) -> Git {
        self.fetch_with_tags().arg("--no-tags")
    }

    /// The same, with the remote's tags on commits that are here afterwards.
    pub fn fetch_with_tags(&self) -> Git {
        self.git(&["fetch", "--quiet", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules"])
            // Another job's ref that goes away while git lists the refs would count as damage.
            .env("GIT_REF_PARANOIA", "0")
            .set("fetch.unpackLimit", "1")
            .set("fetch.writeCommitGraph", "false")
            .set("core.logAllRefUpdates", "false")
            .set("protocol.version", "2")
    }

    pub fn open(&self) -> Result<Repository> {
        prepare_libgit2();
        Repository::open_bare(&self.path).context(|| format!("could not read the repository `{}`", self.path.display()))
    }

    pub fn has(&self, commit: &CommitId) -> bool {
        self.open().is_ok_and(|repository| oid(commit).is_ok_and(|id| repository.find_commit(id).is_ok()))
    }

    pub fn tip(&self, name: &str) -> Option<CommitId> {
        self.open().ok()?.refname_to_id(name).ok().map(commit_id)
    }

    pub fn set_ref(&self, name: &str, commit: &CommitId) -> Result<()> {
        let _turn = WRITING_REFS.lock();
        Fenced::open(&self.path)?.write(name, &format!("{}\n", oid(commit)?))
    }

    /// Keeps `commit` for as long as the issue has a worktree.
    pub fn keep(&self, issue: IssueNumber, commit: &CommitId) -> Result<()> {
        self.set_ref(&format!("{}/{commit}", issue_refs(issue)), commit)
    }

    /// The commits of the refs under `folder`.
    pub fn tips(&self, folder: &str) -> Result<Vec<CommitId>> {
        let repository = self.open()?;
        let refs = repository.references_glob(&format!("{folder}/*"))?;
        Ok(refs.filter_map(|found| found.ok()?.target()).map(commit_id).collect())
    }

    /// The tags, as the text of a `packed-refs` file.
    pub fn packed_tags(&self) -> Result<String> {
        let repository = self.open()?;
        let line =
            |tag: git2::Reference| Some(format!("{} {}\n", tag.target()?, str::from_utf8(tag.name_bytes()).ok()?));
        Ok(repository.references_glob("refs/tags/*")?.flatten().filter_map(line).collect())
    }

    /// Deletes the refs under `folder`. They are files, because bib never packs them.
    pub fn delete_refs(&self, folder: &str) -> Result<()> {
        let _turn = WRITING_REFS.lock();
        files::remove(&self.path.join(folder))?;
        // Somebody may have run `git gc` here.
        if self.path.join("packed-refs").exists() {
            for found in self.open()?.references_glob(&format!("{folder}/*"))? {
                found?.delete()?;
            }
        }
        Ok(())
    }
}

pub fn issue_refs(issue: IssueNumber) -> String {
    format!("refs/issues/{issue}")
}

/// Writes what git expects of a repository, less its settings. `git init` would cost a process, and bring in the
/// operator's template with its hooks.
pub fn lay_out(repository: &Path, head: &str) -> Result<()> {
    for folder in ["objects/info", "objects/pack", "refs/heads", "refs/tags", "hooks", "info"] {
        fs_err::create_dir_all(repository.join(folder))?;
    }
    Fenced::open(repository)?.write("HEAD", &format!("{head}\n"))
}

pub fn core_settings(format: ObjectFormat, bare: bool) -> String {
    let (version, extensions) = match format {
        ObjectFormat::Sha256 => (1, "[extensions]\n\tobjectFormat = sha256\n"),
        _ => (0, ""),
    };
    format!("[core]\n\trepositoryFormatVersion = {version}\n\tbare = {bare}\n{extensions}")
}

/// Also the check that an id from a file or from GitHub is fit for a command line.
pub fn oid(commit: &CommitId) -> Result<Oid> {
    let id = hex::decode(commit.as_str()).ok().and_then(|bytes| Oid::from_bytes(&bytes).ok());
    id.ok_or_else(|| Error::issue(format!("`{commit}` is not a commit id")))
}

pub fn commit_id(id: Oid) -> CommitId {
    CommitId(id.to_string())
}

/// The branch's full name, if git allows it.
pub fn branch_ref(branch: &Branch) -> Result<String> {
    let name = format!("refs/heads/{branch}");
    if name.contains('\0') || !git2::Reference::is_valid_name(&name) {
        return Err(Error::setup(format!("`{branch}` is not a valid name for a branch")).hint("check `--branch`"));
    }
    Ok(name)
}

/// libgit2 would map a gigabyte of a pack at a time and cache 256 MB, and refuse older partial clones.
pub fn prepare_libgit2() {
    static ONCE: Once = Once::new();
    // SAFETY: these write libgit2's global options. Every repository is opened after this function has returned.
    ONCE.call_once(|| unsafe {
        let _ = git2::opts::set_mwindow_size(1 << 20);
        let _ = git2::opts::set_mwindow_mapped_limit(4 << 20);
        let _ = git2::opts::set_cache_max_size(4 << 20);
        let _ = git2::opts::set_extensions(&["partialclone"]);
    });
}
