//! The managed clone: the only repository that meets the network.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fs2::FileExt;
use git2::ObjectFormat;
use tokio::sync::Mutex;

use super::command::Git;
use super::files::{self, Fenced};
use super::remote::{Network, Remote};
use super::settings::Operator;
use super::store::{BASE, Store, branch_ref, oid};
use super::{Author, Checkout, History, blocking, refusal, version, worktrees};
use crate::config::{RepoAddress, Workspace};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::event::Events;
use crate::model::{Branch, CommitId, IssueNumber, Secret, Token};
use crate::process::Sandbox;

const INCOMING: &str = "refs/incoming";
const SEED: &str = "refs/incoming/seed";

/// Every fetch and inspection adds a pack. git itself tidies up at this number.
const MAX_PACKS: usize = 50;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tips {
    pub base: CommitId,
    /// `None` when the remote has no such branch.
    pub branch: Option<CommitId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pushed {
    Done,
    /// The remote branch has commits that the pushed one lacks.
    Behind,
}

/// Safe to share between jobs, as long as no two of them work on the same issue.
#[derive(Clone)]
pub struct Mirror(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub workspace: Workspace,
    pub address: RepoAddress,
    pub base: Branch,
    pub clone: Store,
    pub sandbox: Sandbox,
    pub operator: Operator,
    pub network: Network,
    pub events: Events,
    pub seed: Option<Checkout>,
    /// Held through the first download, which is worth waiting for instead of repeating.
    first_fetch: Mutex<()>,
    /// Held while submodules or LFS objects are fetched, for the same reason.
    pub fetching_extras: Mutex<()>,
    /// The commits whose LFS objects, if any, have been seen to.
    pub lfs_settled: parking_lot::Mutex<HashSet<CommitId>>,
    repacking: Mutex<()>,
    /// Tells another process that opens the clone that the locks in it are not stale.
    _in_use: fs_err::File,
}

impl Mirror {
    /// Creates or repairs the clone, offline. `author` commits when the operator has no identity, or when forced.
    #[expect(clippy::too_many_arguments, reason = "each comes from a different place, and there is one caller")]
    pub async fn open(
        workspace: &Workspace,
        address: &RepoAddress,
        base: &Branch,
        seed: Option<&Checkout>,
        sandbox: &Sandbox,
        author: Author,
        force_author: bool,
        events: &Events,
    ) -> Result<Self> {
        branch_ref(base)?;
        let clone = Store::at(&workspace.directory);
        let in_use = {
            let (workspace, events) = (workspace.clone(), events.clone());
            blocking(move || repair(&workspace, &events)).await?
        };
        let (version, operator) = tokio::join!(version(), Operator::read(&clone, seed, author, force_author));
        let operator = version.and(operator)?;
        Ok(Self(Arc::new(Shared {
            workspace: workspace.clone(),
            address: address.clone(),
            base: base.clone(),
            clone,
            sandbox: sandbox.clone(),
            network: Network::new(operator.ssh_command.clone(), events),
            operator,
            events: events.clone(),
            seed: seed.cloned(),
            first_fetch: Mutex::default(),
            fetching_extras: Mutex::default(),
            lfs_settled: Default::default(),
            repacking: Mutex::default(),
            _in_use: in_use,
        })))
    }

    pub fn history(&self) -> History {
        History::at(&self.0.clone.path)
    }

    /// Checks that the remote would accept bib's branches. Changes nothing there.
    pub async fn check_push(&self, token: &Secret) -> Result<()> {
        let Shared { clone, network, address, base, .. } = &*self.0;
        // A branch named like one of the folders of ours would block them all. To rehearse deleting those "unless
        // they exist" tests for that and for the right to push in one request, and needs no commit.
        let sample = branch_ref(&base.for_issue(IssueNumber(0), 0))?;
        let folders: Vec<_> = Path::new(&sample).ancestors().skip(1).take(2).map(Path::to_string_lossy).collect();
        let rehearse = |url: &str| {
            (push_command(clone).arg("--dry-run").deadline(Duration::from_secs(60)))
                .args(folders.iter().map(|name| format!("--force-with-lease={name}:")))
                .args(["--", url])
                .args(folders.iter().map(|name| format!(":{name}")))
        };
        let output = network.run(&address.into(), token, rehearse).await;
        let printed = String::from_utf8_lossy(&output.stdout);
        let in_the_way = |name: &str| printed.contains(&format!("{name}\t[rejected] (stale info)"));
        if let Some(name) = folders.iter().find(|name| in_the_way(name)) {
            let name = name.trim_start_matches("refs/heads/");
            return Err(Error::setup(format!(
                "the branch `{name}` of `{}` is in the way of bib's branches",
                address.repo
            ))
            .hint(format!("rename or delete it: git cannot have both `{name}` and `{name}/…`")));
        }
        // A remote that forbids deleting has let us in all the same.
        if output.success() || printed.contains("does not support deleting") {
            return Ok(());
        }
        Err(refusal::explain(&output).context(format!("cannot push to `{}`", address.repo)))
    }

    /// Fetches the base branch, and `branch` (from `fork`, if given). The download goes on if the call is dropped,
    /// so that a lost election does not waste it.
    pub async fn fetch(&self, branch: Option<&Branch>, fork: Option<&RepoAddress>, token: &Secret) -> Result<Tips> {
        let (mirror, branch, fork, token) = (self.clone(), branch.cloned(), fork.cloned(), token.clone());
        tokio::spawn(async move {
            let incoming = format!("{INCOMING}/{}", Token::random());
            let tips = mirror.fetch_into(&incoming, branch.as_ref(), fork.as_ref(), &token).await;
            mirror.0.clone.delete_refs(&incoming)?;
            tokio::spawn(mirror.clone().repack());
            tips.context(|| format!("could not fetch `{}` from `{}`", mirror.0.base, mirror.0.address.repo))
        })
        .await?
    }

    async fn fetch_into(
        &self,
        refs: &str,
        branch: Option<&Branch>,
        fork: Option<&RepoAddress>,
        token: &Secret,
    ) -> Result<Tips> {
        let Shared { clone, address, base, first_fetch, .. } = &*self.0;
        let first = Some(first_fetch.lock().await).filter(|_| self.is_shallow() || clone.tip(BASE).is_none());
        let seed = if first.is_some() { self.take_seed().await } else { None };

        let mut wanted = vec![format!("+{}:{refs}/base", branch_ref(base)?)];
        // A pattern may match nothing, where a plain name that is missing would fail the whole fetch.
        let pattern = branch
            .map(branch_ref)
            .transpose()?
            .and_then(|name| name.rsplit_once('/').map(|(folder, last)| format!("+{folder}*/{last}:{refs}/branch*")));
        wanted.extend(pattern.clone().filter(|_| fork.is_none()));
        let mut fetched = self.download(address, &wanted, token).await;
        if first.is_some() && fetched.as_ref().is_err_and(|error| error.message.contains("mismatched algorithms")) {
            clone.create(ObjectFormat::Sha256)?;
            fetched = self.download(address, &wanted, token).await;
        }
        fetched?;

        let tip = clone.tip(&format!("{refs}/base")).ok_or_else(|| Error::outside("git fetched no commit"))?;
        if first.is_some() {
            clone.delete_refs(SEED)?;
            let history = self.history();
            // What the remote has since dropped from its branch may have been dropped for a reason.
            if self.is_shallow() || seed.is_some_and(|seed| history.is_ancestor(&seed, &tip) != Ok(true)) {
                self.drop_unreachable("now").await?;
            }
        }
        clone.set_ref(BASE, &tip)?;
        drop(first);
        if let (Some(fork), Some(pattern)) = (fork, pattern) {
            self.download(fork, &[pattern], token).await.map_err(fork_may_be_new)?;
        }
        Ok(Tips { base: tip, branch: clone.tip(&format!("{refs}/branch")) })
    }

    fn is_shallow(&self) -> bool {
        self.0.clone.path.join("shallow").exists()
    }

    async fn download(&self, address: &RepoAddress, refspecs: &[String], token: &Secret) -> Result<()> {
        let deepen = self.is_shallow().then_some("--unshallow");
        let fetch = |url: &str| {
            let is_fork = address.repo != self.0.address.repo;
            let fetch = if is_fork { self.0.clone.fetch() } else { self.0.clone.fetch_with_tags() };
            fetch.args(deepen).args(["--", url]).args(refspecs)
        };
        let output = self.0.network.run(&address.into(), token, fetch).await;
        if output.success() { Ok(()) } else { Err(refusal::explain(&output)) }
    }

    /// Copies the remote's branch, as the user's checkout last saw it, and nothing else of that checkout. If that
    /// fails, the branch is simply downloaded.
    async fn take_seed(&self) -> Option<CommitId> {
        let Shared { clone, seed, base, .. } = &*self.0;
        let checkout = seed.as_ref()?;
        let (name, is_partial) = checkout.copy_of(base)?;
        // A partial clone has whole files only for what it has checked out, and must not fetch more for our sake.
        let fetch = clone.fetch().arg(if is_partial { "--depth=1" } else { "--update-shallow" });
        let fetch = fetch.env("GIT_ALLOW_PROTOCOL", "file").env("GIT_NO_LAZY_FETCH", "1");
        fetch.arg(&checkout.git_dir).arg(format!("+{name}:{SEED}/base")).output().await;
        clone.tip(&format!("{SEED}/base"))
    }

    /// Pushes exactly `commit`, with its LFS objects, and never by force.
    pub async fn push(
        &self,
        commit: &CommitId,
        branch: &Branch,
        issue: IssueNumber,
        fork: Option<&RepoAddress>,
        token: &Secret,
    ) -> Result<Pushed> {
        let Shared { clone, network, address, .. } = &*self.0;
        let address = fork.unwrap_or(address);
        let push = async {
            let (remote, refspec) = (Remote::from(address), format!("{}:{}", oid(commit)?, branch_ref(branch)?));
            if !clone.has(commit) {
                return Err(Error::issue(format!("the managed clone no longer has commit {}", commit.short()))
                    .hint(format!("run `bib retry --issue {issue}`")));
            }
            self.upload_lfs(&remote, commit, token).await?;
            let output = network.run(&remote, token, |url| push_command(clone).args(["--", url, &refspec])).await;
            match output.success() {
                true => Ok(Pushed::Done),
                false if refusal::is_behind(&output) => Ok(Pushed::Behind),
                false => Err(refusal::explain(&output)),
            }
        };
        let pushed = push.await.map_err(|error| if fork.is_some() { fork_may_be_new(error) } else { error });
        pushed.context(|| format!("could not push `{branch}` to `{}`", address.repo))
    }

    /// Merges small packs. This drops no object, so it is safe beside running jobs.
    async fn repack(self) {
        let Shared { clone, repacking, events, .. } = &*self.0;
        let packs = files::entries(&clone.objects().join("pack"));
        let count = packs.iter().filter(|path| path.extension().is_some_and(|kind| kind == "pack")).count();
        if count > MAX_PACKS
            && let Ok(_alone) = repacking.try_lock()
        {
            let repack = clone.git(&["repack", "-d", "-n", "--quiet", "--geometric=2", "--no-write-bitmap-index"]);
            if let Err(error) = repack.run(ErrorKind::Outside).await {
                events.warn(format!("could not repack the managed clone: {error}"));
            }
        }
    }

    pub(super) async fn drop_unreachable(&self, older_than: &str) -> Result<()> {
        let collect = self.0.clone.git(&["gc", "--quiet"]).arg(format!("--prune={older_than}"));
        collect.set("gc.packRefs", "false").set("gc.writeCommitGraph", "false").run(ErrorKind::Outside).await.map(drop)
    }
}

/// A push that none of the operator's settings can widen.
fn push_command(clone: &Store) -> Git {
    clone
        .git(&["push", "--porcelain", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"])
        .set("push.pushOption", "")
        .set("push.negotiate", "false")
}

/// GitHub announces a fork some minutes before git can reach it.
fn fork_may_be_new(error: Error) -> Error {
    if refusal::repository_is_missing(&error) { error.with_kind(ErrorKind::Outside) } else { error }
}

/// Makes sure that there is a clone, and clears away what a killed run left. Returns the sign that it is in use.
fn repair(workspace: &Workspace, events: &Events) -> Result<fs_err::File> {
    let clone = Store::at(&workspace.directory);
    let path = clone.path.display();
    let holds_files = files::entries(&clone.path).iter().any(|path| !path.ends_with("config.lock"));
    if !clone.exists() && (holds_files || clone.path.is_file()) {
        if files::exists(&clone.path.join(".git")) {
            return Err(Error::setup(format!("`{path}` is somebody's checkout, and bib needs a folder of its own"))
                .hint("set `directory` to a new folder, or move this one away"));
        }
        let folder = files::move_aside(workspace, &[&clone.path])?;
        events.warn(format!("`{path}` was not bib's clone; its files are now in `{}`", folder.display()));
    }
    clone.create(clone.format())?;
    let in_use = fs_err::File::create(clone.path.join("in-use"))?;
    if in_use.file().try_lock_exclusive().is_ok() {
        Fenced::open(&clone.path)?.clear_leftovers();
        clone.delete_refs(INCOMING)?;
        worktrees::clear_abandoned(workspace)?;
    }
    FileExt::lock_shared(in_use.file())?;
    Ok(in_use)
}
