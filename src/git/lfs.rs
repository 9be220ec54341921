//! Git LFS objects, which only bib's side downloads and uploads.
//!
//! git-lfs runs in the clone, where it reads the `.lfsconfig` of `HEAD`: the base branch's, never an agent's. In a
//! worktree it finds the clone's objects by itself, through the alternates.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use git2::{FileMode, TreeWalkMode, TreeWalkResult};
use sha2::{Digest, Sha256};

use super::command::Git;
use super::files::{self, Fenced};
use super::history::{commits_between, diff, find, text};
use super::mirror::Shared;
use super::remote::Remote;
use super::store::{BASE, Store};
use super::{Mirror, blocking, refusal};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::model::{CommitId, Secret};

const MAX_POINTER_BYTES: usize = 1024;

/// What git stores in place of a large file: the SHA-256 of its contents, in hex.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pointer(String);

impl Pointer {
    pub fn parse(blob: &[u8]) -> Option<Self> {
        let text =
            str::from_utf8(blob).ok().filter(|text| text.len() <= MAX_POINTER_BYTES && text.starts_with("version "))?;
        let id = text.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
        (id.len() == 64 && id.bytes().all(|digit| digit.is_ascii_hexdigit())).then(|| Self(id.to_owned()))
    }

    /// Where `repository` keeps the contents.
    pub fn path(&self, repository: &Path) -> PathBuf {
        objects(repository).join(&self.0[..2]).join(&self.0[2..4]).join(&self.0)
    }

    /// Copies the contents from one repository to another, if `from` has them and they are what the pointer says.
    pub fn copy(&self, from: &Fenced, to: &Path) -> Result<bool> {
        let target = self.path(to);
        if target.exists() {
            return Ok(true);
        }
        let Some(mut source) = from.file(self.path(Path::new(""))) else { return Ok(false) };
        fs_err::create_dir_all(target.parent().unwrap_or(to))?;
        let mut draft = tempfile::Builder::new().prefix("tmp_").tempfile_in(to.join("lfs"))?;
        let (mut hash, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
        while let read @ 1.. = source.read(&mut buffer)? {
            hash.update(&buffer[..read]);
            draft.write_all(&buffer[..read])?;
        }
        if hex::encode(hash.finalize()) != self.0 {
            return Ok(false);
        }
        draft.as_file().sync_all()?;
        draft.persist(target).map_err(io::Error::from)?;
        Ok(true)
    }
}

pub fn objects(repository: &Path) -> PathBuf {
    repository.join("lfs/objects")
}

/// The pointers that the commits between `known` and `head` add.
pub fn new_pointers(clone: &Store, head: &CommitId, known: &[CommitId]) -> Result<BTreeSet<Pointer>> {
    let repository = clone.open()?;
    let (objects, mut pointers) = (repository.odb()?, BTreeSet::new());
    for commit in commits_between(&repository, head, known)? {
        for delta in diff(&repository, commit.parents().next().as_ref(), &commit)?.deltas() {
            let file = delta.new_file();
            if !file.id().is_zero()
                && file.mode() != FileMode::Commit
                && objects.read_header(file.id())?.0 <= MAX_POINTER_BYTES
            {
                pointers.extend(Pointer::parse(objects.read(file.id())?.data()));
            }
        }
    }
    Ok(pointers)
}

/// Copies the objects of a worktree's new commits into the clone. What it lacks may be on the server already.
pub fn take_from_worktree(clone: &Store, repository: &Path, head: &CommitId, known: &[CommitId]) -> Result<()> {
    if !files::exists(&objects(repository)) {
        return Ok(());
    }
    let source = Fenced::open(repository)?;
    for pointer in new_pointers(clone, head, known)? {
        if !pointer.copy(&source, &clone.path)? && files::exists(&pointer.path(repository)) {
            return Err(Error::work(format!("the LFS object {} in the worktree is damaged", pointer.0)));
        }
    }
    Ok(())
}

fn uses_lfs(store: &Store, commit: &CommitId) -> Result<bool> {
    let repository = store.open()?;
    let mut attributes = HashSet::new();
    find(&repository, commit)?.tree()?.walk(TreeWalkMode::PreOrder, |_, found| {
        if found.name_bytes() == b".gitattributes" {
            attributes.insert(found.id());
        }
        TreeWalkResult::Ok
    })?;
    let mut blobs = attributes.into_iter().filter_map(|id| repository.find_blob(id).ok());
    Ok(blobs.any(|blob| text(blob.content()).contains("filter=lfs")))
}

fn command(store: &Store, url: &str, args: &[&str]) -> Git {
    let lfs = store.git(&["lfs"]).args(args).set("remote.origin.url", url);
    // The operator's settings may move the objects, or choose only some.
    lfs.set("lfs.storage", "lfs").set("lfs.fetchRecentAlways", "false").set("lfs.locksVerify", "false")
}

impl Mirror {
    /// Downloads the objects of `commit`. A lasting refusal leaves pointers in their place, with a warning.
    pub(super) async fn download_lfs(
        &self,
        store: &Store,
        remote: &Remote,
        commit: &CommitId,
        token: &Secret,
    ) -> Result<()> {
        let settled = || self.0.lfs_settled.lock();
        if !settled().contains(commit) {
            let (owned_store, owned_commit) = (store.clone(), commit.clone());
            if blocking(move || uses_lfs(&owned_store, &owned_commit)).await? {
                let _turn = self.0.fetching_extras.lock().await;
                self.run_lfs_fetch(store, remote, commit, token).await?;
            }
            settled().insert(commit.clone());
        }
        Ok(())
    }

    async fn run_lfs_fetch(&self, store: &Store, remote: &Remote, commit: &CommitId, token: &Secret) -> Result<()> {
        let Shared { operator, network, events, .. } = &*self.0;
        if !operator.has_lfs {
            events.warn(format!(
                "`{}` uses Git LFS; install git-lfs, or agents and checks see only pointers",
                remote.url
            ));
            return Ok(());
        }
        let output = network.run(remote, token, |url| command(store, url, &["fetch", "origin", commit.as_str()])).await;
        if output.success() {
            return Ok(());
        }
        let error = refusal::explain(&output).context("could not download LFS objects");
        let missing = ["does not exist", "missing object", "not found"].iter().any(|sign| output.stderr.contains(sign));
        if error.kind == ErrorKind::Outside && !missing || refusal::token_was_refused(&error) {
            return Err(error);
        }
        events.warn(format!("{error}; those files stay pointers"));
        Ok(())
    }

    /// Uploads the objects that `commit` adds to the base branch.
    pub(super) async fn upload_lfs(&self, remote: &Remote, commit: &CommitId, token: &Secret) -> Result<()> {
        let Shared { clone, network, operator, .. } = &*self.0;
        if !operator.has_lfs || files::entries(&objects(&clone.path)).is_empty() {
            return Ok(());
        }
        let (store, commit) = (clone.clone(), commit.clone());
        let pointers = blocking(move || new_pointers(&store, &commit, store.tip(BASE).as_slice())).await?;
        let held: Vec<&str> = pointers.iter().filter(|it| it.path(&clone.path).exists()).map(|it| &*it.0).collect();
        for batch in held.chunks(1000) {
            let upload = |url: &str| command(clone, url, &["push", "--object-id", "origin"]).args(batch);
            let output = network.run(remote, token, upload).await;
            if !output.success() {
                return Err(refusal::explain(&output)).context(|| "could not upload LFS objects");
            }
        }
        Ok(())
    }
}
