//! A working tree, and the small repository beside it, that an agent or a check may write.
//!
//! Nothing in either is believed. git runs there only in the sandbox, bib's own file calls follow no link out of
//! them, and every question about history is put to the clone.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::command::Git;
use super::files::{self, Fenced};
use super::mirror::Shared;
use super::store::{self, BASE, branch_ref, issue_refs, oid};
use super::{Mirror, Tips, blocking, lfs, settings};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::model::{Branch, CommitId, IssueNumber, Secret};
use crate::process::Access;

/// In the repository, so that `git config --global` works and reaches no other issue.
const GLOBAL_SETTINGS: &str = "global-config";

/// GitHub takes no larger push.
const MAX_PACK_BYTES: u64 = 2 << 30;

/// How many uncommitted paths a report names.
const MAX_LISTED: usize = 50;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Inspection {
    /// Now in the clone. It may be the starting commit.
    Commit(CommitId),
    /// Lines of `git status --porcelain`.
    Uncommitted(String),
    /// Where `HEAD` is instead.
    OffBranch(String),
    /// The branch no longer descends from the starting commit.
    Rewritten,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TreeState {
    pub head: CommitId,
    /// Lines of `git status --porcelain`.
    pub uncommitted: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CaughtUp {
    Yes,
    /// The worktree was left as it was.
    NeedsMerge,
}

pub struct Worktree {
    pub(super) mirror: Mirror,
    pub(super) path: PathBuf,
    pub(super) repository: PathBuf,
    /// The issue whose refs in the clone are this worktree's; `None` for one that is not kept.
    pub(super) issue: Option<IssueNumber>,
    /// `None` when detached.
    pub(super) branch: Option<Branch>,
    pub(super) is_new: bool,
    pub(super) delete_on_drop: Option<PathBuf>,
}

impl Worktree {
    pub(super) fn at(mirror: &Mirror, path: PathBuf, issue: Option<IssueNumber>, branch: Option<&Branch>) -> Self {
        let (mirror, repository) = (mirror.clone(), files::with_suffix(&path, ".git"));
        Self { mirror, path, repository, issue, branch: branch.cloned(), is_new: false, delete_on_drop: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the call that returned it also made it.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// What a confined program needs to work and commit here.
    pub fn access(&self) -> Access {
        let Shared { clone, operator, .. } = &*self.mirror.0;
        let environment = [
            ("GIT_CONFIG_GLOBAL", self.repository.join(GLOBAL_SETTINGS).into_os_string()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("GIT_TERMINAL_PROMPT", "0".into()),
            ("GIT_EDITOR", "true".into()),
        ];
        Access {
            // git opens the clone as a repository before it borrows from a submodule's store there.
            read: [clone.path.clone()].into_iter().chain(operator.readable.clone()).collect(),
            write: vec![self.path.clone(), self.repository.clone()],
            environment: environment.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            ..Access::default()
        }
    }

    /// A confined command that heeds neither the `.git` file nor `core.worktree`.
    pub(super) fn git(&self, args: &[&str]) -> Result<Git> {
        let git = Git::confined(&self.mirror.0.sandbox, args, &self.path, &self.access())?;
        Ok(git.env("GIT_DIR", &self.repository).env("GIT_WORK_TREE", &self.path))
    }

    /// Writes a new repository whose `HEAD` is `commit`. The working tree is not touched.
    pub(super) fn create_repository(&self, commit: &CommitId) -> Result<()> {
        let Shared { clone, address, .. } = &*self.mirror.0;
        fs_err::create_dir_all(&self.path)?;
        create_repository(&self.repository, &address.remote, self.branch.as_ref(), commit)?;
        // Many builds take their version from `git describe`.
        Fenced::open(&self.repository)?.write("packed-refs", &clone.packed_tags()?)?;
        self.track(&self.mirror.0.base, &clone.tip(BASE).unwrap_or_else(|| commit.clone()))?;
        self.link()
    }

    /// Restores the ties that an agent, or a move of the workspace, may have cut.
    pub(super) fn link(&self) -> Result<()> {
        let Shared { workspace, clone, operator, events, .. } = &*self.mirror.0;
        let dot_git = self.path.join(".git");
        if files::is_folder(&dot_git) {
            let folder = files::move_aside(workspace, &[&dot_git])?;
            events.warn(format!("`{}` was another repository; it is now in `{}`", dot_git.display(), folder.display()));
        }
        let link = || {
            point_at_repository(&self.path)?;
            borrow_objects(&self.repository, &clone.objects())?;
            Fenced::open(&self.repository)?.write(GLOBAL_SETTINGS, &operator.agent_settings)
        };
        link().map_err(|error| self.damaged(error))
    }

    /// Trouble inside the worktree is this issue's alone, unless the disk is full.
    fn damaged(&self, error: Error) -> Error {
        if error.to_string().contains("No space left") {
            return error;
        }
        let error =
            error.with_kind(ErrorKind::Issue).context(format!("the worktree `{}` is damaged", self.path.display()));
        error.hint("mend it, or start over with `bib retry --fresh`")
    }

    /// Sets `origin/BRANCH`.
    fn track(&self, branch: &Branch, tip: &CommitId) -> Result<()> {
        if let Some(issue) = self.issue {
            self.mirror.0.clone.keep(issue, tip)?;
        }
        let name = branch_ref(branch)?.replacen("heads", "remotes/origin", 1);
        Fenced::open(&self.repository)?.write(&name, &format!("{}\n", oid(tip)?)).map_err(|error| self.damaged(error))
    }

    /// Makes the index and the tracked files those of `HEAD`.
    pub(super) async fn check_out(&self) -> Result<()> {
        let checkout = self.git(&["read-tree", "--reset", "-u", "HEAD"])?.set("checkout.workers", "0");
        let done = checkout.set("core.splitIndex", "false").run(ErrorKind::Issue).await;
        done.map(drop).context(|| format!("could not check out files in `{}`", self.path.display()))
    }

    async fn status(&self) -> Result<Status> {
        let status = self.git(&[
            "status",
            "--porcelain=v2",
            "--branch",
            "--no-ahead-behind",
            "--no-renames",
            "--untracked-files=normal",
            "--ignore-submodules=none",
        ])?;
        let status = status.set("core.quotePath", "false").deadline(std::time::Duration::from_secs(600));
        let printed = status.run(ErrorKind::Work).await;
        Ok(Status::parse(&printed.context(|| format!("could not read the state of `{}`", self.path.display()))?))
    }

    pub async fn state(&self) -> Result<TreeState> {
        let Status { head, uncommitted, .. } = self.status().await?;
        let head = head.ok_or_else(|| Error::work(format!("`{}` has no commit checked out", self.path.display())))?;
        Ok(TreeState { head, uncommitted })
    }

    /// Judges what the agent left. A commit that passes is in the clone afterwards, and stays there.
    pub async fn inspect(&self, start: &CommitId) -> Result<Inspection> {
        self.link()?;
        let Status { head, branch, mut uncommitted } = self.status().await?;
        if branch != self.branch {
            return Ok(Inspection::OffBranch(branch.map_or("a detached HEAD".into(), |branch| branch.0)));
        }
        let Some(head) = head else { return Ok(Inspection::Rewritten) };
        if !uncommitted.is_empty() {
            if let more @ 1.. = uncommitted.len().saturating_sub(MAX_LISTED) {
                uncommitted.splice(MAX_LISTED.., [format!("… and {more} more")]);
            }
            return Ok(Inspection::Uncommitted(uncommitted.join("\n")));
        }
        self.bring_in(&head, start).await?;
        let (history, start, commit) = (self.mirror.history(), start.clone(), head.clone());
        let descends = blocking(move || history.is_ancestor(&start, &commit)).await?;
        Ok(if descends { Inspection::Commit(head) } else { Inspection::Rewritten })
    }

    /// Copies `head`, with its LFS objects, into the clone whatever state the worktree is in, and keeps it there in
    /// place of the last one. The clone checks each object's form and id, and that nothing it names is missing.
    pub async fn bring_in(&self, head: &CommitId, start: &CommitId) -> Result<()> {
        let clone = &self.mirror.0.clone;
        let known: Vec<_> = clone.tip(BASE).into_iter().chain(clone.has(start).then(|| start.clone())).collect();
        if !clone.has(head) {
            let request = known.iter().fold(format!("{}\n", oid(head)?), |request, id| format!("{request}^{id}\n"));
            let send = self.git(&["pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset"])?;
            let receive =
                clone.git(&["index-pack", "--stdin", "--strict"]).arg(format!("--max-input-size={MAX_PACK_BYTES}"));
            let copied = send.pipe(&request, receive, ErrorKind::Work).await.and_then(|()| {
                if clone.has(head) { Ok(()) } else { Err(Error::work("the repository does not hold it")) }
            });
            copied.context(|| format!("could not take commit {} from the worktree", head.short()))?;
        }
        if let Some(issue) = self.issue {
            clone.set_ref(&format!("{}/head", issue_refs(issue)), head)?;
        }
        let (clone, repository, head) = (clone.clone(), self.repository.clone(), head.clone());
        blocking(move || lfs::take_from_worktree(&clone, &repository, &head, &known)).await
    }

    /// Makes what was fetched available here, and takes in the commits that others have pushed to the branch.
    pub async fn catch_up(&self, tips: &Tips, token: &Secret) -> Result<CaughtUp> {
        self.track(&self.mirror.0.base, &tips.base)?;
        // The agent may be asked to merge either tip, and can fetch nothing that needs the token.
        let mut submodules = self.mirror.fetch_extras(&tips.base, token).await?;
        let (Some(branch), Some(tip)) = (&self.branch, &tips.branch) else {
            submodules.offer(self).await?;
            return Ok(CaughtUp::Yes);
        };
        self.track(branch, tip)?;
        submodules = self.mirror.fetch_extras(tip, token).await?;
        submodules.offer(self).await?;

        let status = self.status().await?;
        if status.head.as_ref() == Some(tip) {
            return Ok(CaughtUp::Yes);
        }
        let merging = || files::exists(&self.repository.join("MERGE_HEAD"));
        if status.branch != self.branch || merging() {
            return Ok(CaughtUp::NeedsMerge);
        }
        let message = format!("Merge the commits pushed to {branch}");
        let merge = self.git(&["merge", "--ff", "--commit", "--no-squash", "--no-autostash", "-m", &message])?;
        match merge.arg(tip.as_str()).run(ErrorKind::Work).await {
            Ok(said) if said.starts_with("Already up") => Ok(CaughtUp::Yes),
            Ok(_) => submodules.update(self).await.map(|()| CaughtUp::Yes),
            Err(error) if error.kind != ErrorKind::Work => Err(error),
            Err(_) => {
                if merging() {
                    self.git(&["merge", "--abort"])?
                        .run(ErrorKind::Issue)
                        .await
                        .context(|| "could not undo a merge")?;
                }
                Ok(CaughtUp::NeedsMerge)
            }
        }
    }
}

impl Drop for Worktree {
    fn drop(&mut self) {
        if let (Some(folder), Ok(_)) = (&self.delete_on_drop, tokio::runtime::Handle::try_current()) {
            // The next start clears what is left.
            let _ = files::discard(folder);
        }
    }
}

/// Writes a worktree's repository, with `commit` on `branch`, or detached.
pub(super) fn create_repository(path: &Path, remote: &str, branch: Option<&Branch>, commit: &CommitId) -> Result<()> {
    let (id, branch) = (oid(commit)?, branch.map(branch_ref).transpose()?);
    store::lay_out(path, &branch.as_ref().map_or(id.to_string(), |name| format!("ref: {name}")))?;
    let repository = Fenced::open(path)?;
    if let Some(name) = branch {
        repository.write(&name, &format!("{id}\n"))?;
    }
    let mut own = vec![
        ("remote.origin.url", remote.to_owned()),
        ("remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*".into()),
    ];
    // What `git init` would find out about the file system.
    if files::exists(&path.join("head")) {
        own.push(("core.ignoreCase", "true".into()));
    }
    if cfg!(target_os = "macos") {
        own.push(("core.precomposeUnicode", "true".into()));
    }
    repository.write("config", &(store::core_settings(id.object_format(), false) + &settings::render(&own)))
}

/// The path is relative, so that the two folders can be moved together.
pub(super) fn point_at_repository(worktree: &Path) -> Result<()> {
    let name = worktree.file_name().unwrap_or_default().to_string_lossy();
    Fenced::open(worktree)?.write(".git", &format!("gitdir: ../{name}.git\n"))
}

pub(super) fn borrow_objects(repository: &Path, objects: &Path) -> Result<()> {
    let line = String::from_utf8_lossy(objects.as_os_str().as_bytes()) + "\n";
    Fenced::open(repository)?.write("objects/info/alternates", &line)
}

#[derive(Debug, Default, PartialEq)]
struct Status {
    head: Option<CommitId>,
    branch: Option<Branch>,
    uncommitted: Vec<String>,
}

impl Status {
    /// Reads the second porcelain format, which alone gives the commit, and writes changes as the first does.
    fn parse(printed: &str) -> Self {
        let mut status = Self::default();
        for line in printed.lines() {
            let changed = |fields_before_path: usize| {
                let code = line.get(2..4).unwrap_or_default().replace('.', " ");
                format!("{code} {}", line.splitn(fields_before_path + 1, ' ').last().unwrap_or_default())
            };
            match line.split_once(' ') {
                Some(("#", header)) => match header.split_once(' ') {
                    Some(("branch.oid", id)) => status.head = Some(CommitId(id.into())).filter(|id| oid(id).is_ok()),
                    Some(("branch.head", name)) if name != "(detached)" => status.branch = Some(Branch(name.into())),
                    _ => {}
                },
                Some(("1", _)) => status.uncommitted.push(changed(8)),
                Some(("u", _)) => status.uncommitted.push(changed(10)),
                _ => status.uncommitted.push(format!("?{line}")),
            }
        }
        status
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn status_reads_as_people_know_it() {
        let id = "a".repeat(40);
        let status = Status::parse(&format!(
            "# branch.oid {id}\n# branch.head topic\n1 .M N... 100644 100644 100644 {id} {id} my notes.txt\n\
             u UU N... 100644 100644 100644 100644 {id} {id} {id} both.txt\n? new/\n"
        ));
        assert_eq!((status.head, status.branch), (Some(CommitId(id)), Some(Branch("topic".into()))));
        assert_eq!(status.uncommitted, [" M my notes.txt", "UU both.txt", "?? new/"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_line_passes_for_a_clean_tree_or_a_commit(line in "(1 |u |# branch.oid )?\\PC{1,30}") {
            let status = Status::parse(&line);
            prop_assert_eq!(status.head, None);
            prop_assert_eq!(status.uncommitted.is_empty(), line.starts_with("# "));
        }
    }
}
