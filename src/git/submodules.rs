//! Fetches what a commit needs besides its own objects: submodules, and the LFS objects of all of them.
//!
//! An address is taken only from the base branch, and a nested one from the commit that the base branch pins.
//! Otherwise an agent could have bib fetch any repository that the token can read. Each submodule has a store in
//! the clone's `modules/NAME`, where git looks for objects to borrow when a worktree clones it.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use git2::ObjectType;
use url::Url;

use super::command::Git;
use super::history::{entry, find, text};
use super::mirror::Shared;
use super::remote::{Remote, origin};
use super::store::{BASE, Store, commit_id, oid};
use super::{Mirror, Worktree, refusal};
use crate::config::RepoAddress;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{CommitId, Secret};

/// Submodules may include each other in a circle.
const MAX_DEPTH: usize = 8;

struct Submodule {
    name: String,
    path: String,
    url: String,
    commit: CommitId,
}

/// The submodules of one commit, as far as bib has fetched them.
#[derive(Default)]
pub struct Submodules {
    /// Those at the top level.
    pub paths: Vec<String>,
    /// Each store, and the address that it stands in for.
    stores: Vec<(Url, String)>,
    /// The names of those that could not be fetched.
    unavailable: Vec<String>,
    /// The names of those that the base branch does not know.
    unknown: Vec<String>,
    /// Paths that were moved to a commit that their remote does not have.
    unpublished: Vec<String>,
}

impl Submodules {
    pub fn require_published(&self) -> Result<()> {
        match self.unpublished.first() {
            Some(path) => Err(Error::work(format!(
                "the submodule `{path}` points at a commit that is not on its remote, and bib pushes to no submodule"
            ))),
            None => Ok(()),
        }
    }

    /// Checks them out. Those that the base branch does not know are cloned in the sandbox, if they are public. They
    /// come last, since git gives up on all when one fails.
    pub async fn update(&self, worktree: &Worktree) -> Result<()> {
        let update = ["submodule", "--quiet", "update", "--init", "--recursive", "--no-recommend-shallow"];
        self.run(worktree, &update, &self.unknown).await?;
        if self.unknown.is_empty() { Ok(()) } else { self.run(worktree, &update, &[]).await }
    }

    /// Tells those that are checked out about the fetched commits, so that the agent can move to them.
    pub async fn offer(&self, worktree: &Worktree) -> Result<()> {
        let fetch = ["submodule", "--quiet", "foreach", "--recursive", "git fetch --quiet origin || :"];
        self.run(worktree, &fetch, &[]).await
    }

    async fn run(&self, worktree: &Worktree, args: &[&str], except: &[String]) -> Result<()> {
        if self.paths.is_empty() {
            return Ok(());
        }
        let git = (worktree.git(args)?.set("protocol.file.allow", "always"))
            .set("submodule.alternateLocation", "superproject")
            .set("submodule.alternateErrorStrategy", "info");
        let git = self.stores.iter().fold(git, |git, (store, url)| git.set(&format!("url.{store}.insteadOf"), url));
        let skipped = self.unavailable.iter().chain(except);
        let git = skipped.fold(git, |git, name| git.set(&format!("submodule.{name}.update"), "none"));
        match git.run(ErrorKind::Issue).await {
            Err(error) if error.kind == ErrorKind::Issue => {
                worktree.mirror.0.events.warn(format!("could not check out every submodule: {error}"));
                Ok(())
            }
            done => done.map(drop),
        }
    }
}

impl Mirror {
    pub(super) async fn fetch_extras(&self, commit: &CommitId, token: &Secret) -> Result<Submodules> {
        let Shared { clone, address, .. } = &*self.0;
        let mut found = Submodules::default();
        let level = Level {
            store: clone.clone(),
            remote: address.into(),
            trusted: clone.tip(BASE),
            commit: commit.clone(),
            depth: 0,
        };
        self.fetch_level(level, token, &mut found).await?;
        Ok(found)
    }

    fn fetch_level<'a>(
        &'a self,
        level: Level,
        token: &'a Secret,
        found: &'a mut Submodules,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            let Level { store, remote, trusted, commit, depth } = level;
            self.download_lfs(&store, &remote, &commit, token).await?;
            let wanted = declared(&store, &commit).await?;
            if depth == 0 {
                found.paths = wanted.iter().map(|module| module.path.clone()).collect();
            }
            let Some(trusted) = trusted.filter(|_| !wanted.is_empty() && depth < MAX_DEPTH) else { return Ok(()) };
            let known = declared(&store, &trusted).await?;
            for module in wanted {
                let pinned = known.iter().find(|it| it.name == module.name && it.url == module.url);
                let Some((pinned, remote)) = pinned.zip(locate(&self.0.address, &remote, &module.url)) else {
                    found.unknown.push(module.name);
                    continue;
                };
                let store = Store::at(&store.path.join("modules").join(&pinned.name));
                if let Err(error) = self.fetch_commits(&store, &remote, [&pinned.commit, &module.commit], token).await {
                    let is_missing = error.message.contains("not our ref");
                    if is_missing && store.has(&pinned.commit) {
                        found.unpublished.push(module.path);
                    } else if !is_missing && error.kind == ErrorKind::Outside && remote.https.is_some() {
                        // Only GitHub's outages are waited out. Another host may be gone for good.
                        return Err(error.context(format!("could not fetch the submodule `{}`", module.path)));
                    } else {
                        self.0.events.warn(format!("the submodule `{}` stays empty: {error}", module.path));
                    }
                    found.unavailable.push(module.name);
                    continue;
                }
                if let Ok(local) = Url::from_file_path(&store.path) {
                    found.stores.push((local, remote.url.clone()));
                }
                let trusted = Some(pinned.commit.clone());
                let level = Level { store, remote, trusted, commit: module.commit, depth: depth + 1 };
                self.fetch_level(level, token, found).await?;
            }
            Ok(())
        }
        .boxed()
    }

    /// Fetches the pinned commit, which becomes the store's `HEAD`, and then the wanted one.
    async fn fetch_commits(
        &self,
        store: &Store,
        remote: &Remote,
        commits: [&CommitId; 2],
        token: &Secret,
    ) -> Result<()> {
        let _turn = self.0.fetching_extras.lock().await;
        if !store.exists() {
            store.create(oid(commits[0])?.object_format())?;
        }
        for commit in commits {
            let name = format!("refs/heads/{commit}");
            if store.tip(&name).is_none() {
                let fetch = |url: &str| -> Git { store.fetch().args(["--", url, &format!("{commit}:{name}")]) };
                let output = self.0.network.run(remote, token, fetch).await;
                if !output.success() {
                    return Err(refusal::explain(&output));
                }
            }
        }
        store.set_ref(BASE, commits[0])
    }
}

/// One repository in the tree of submodules.
struct Level {
    store: Store,
    remote: Remote,
    /// The commit whose addresses are believed.
    trusted: Option<CommitId>,
    commit: CommitId,
    depth: usize,
}

/// The submodules that `commit` both describes and holds.
async fn declared(store: &Store, commit: &CommitId) -> Result<Vec<Submodule>> {
    let file = entry(&find(&store.open()?, commit)?.tree()?, ".gitmodules", ObjectType::Blob)?.map(|it| it.id());
    let Some(file) = file else { return Ok(Vec::new()) };
    // A file that git cannot read describes no submodule.
    let list = store.git(&["config", "--list", "--null", "--no-includes", "--blob"]).arg(file.to_string());
    let printed = text(&list.output().await.stdout);
    let settings: BTreeMap<_, _> = printed.split('\0').filter_map(|setting| setting.split_once('\n')).collect();

    let repository = store.open()?;
    let tree = find(&repository, commit)?.tree()?;
    let modules = settings.iter().filter_map(|(key, path)| {
        let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?;
        let setting = |key: &str| settings.get(&*format!("submodule.{name}.{key}")).copied();
        let stays_inside =
            !name.is_empty() && Path::new(name).components().all(|it| matches!(it, Component::Normal(_)));
        let commit = commit_id(entry(&tree, path, ObjectType::Commit).ok()??.id());
        let url = setting("url").filter(|_| stays_inside && setting("update") != Some("none"))?;
        Some(Submodule { name: name.into(), path: (*path).into(), url: url.into(), commit })
    });
    Ok(modules.collect())
}

/// Where the submodule at `url` is. `None` for a path on this machine, unless its parent is one too.
fn locate(address: &RepoAddress, parent: &Remote, url: &str) -> Option<Remote> {
    let url = resolve(&parent.url, url);
    let ssh_host = RepoAddress::ssh_host(&url);
    let is_local = ssh_host.is_none() && (!url.contains("://") || url.starts_with("file:"));
    let token_origin = address.https_remote.as_deref().and_then(origin);
    let https = token_origin.and_then(|token_origin| match &ssh_host {
        Some(host)
            if Url::parse(&token_origin).ok()?.host_str() == Some(host)
                || ssh_host == RepoAddress::ssh_host(&address.remote) =>
        {
            let path = url.split_once("://").map_or(url.split_once(':'), |(_, rest)| rest.split_once('/'))?.1;
            Some(format!("{token_origin}/{}", path.trim_start_matches('/')))
        }
        _ => (origin(&url) == Some(token_origin)).then(|| url.clone()),
    });
    (!is_local || parent.is_local).then_some(Remote { url, https, is_local })
}

/// Applies `./` and `../` to the parent's address as git does, also in the form `host:path`.
fn resolve(parent: &str, url: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.to_owned();
    }
    let (mut folder, mut rest, mut separator) = (parent.trim_end_matches('/'), url, "/");
    loop {
        if let (Some(below), Some(end)) = (rest.strip_prefix("../"), folder.rfind('/').or(folder.rfind(':'))) {
            (separator, folder, rest) = (&folder[end..=end], &folder[..end], below);
        } else if let Some(below) = rest.strip_prefix("./") {
            rest = below;
        } else {
            return format!("{folder}{separator}{}", rest.trim_end_matches('/'));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_addresses_start_from_the_parents() {
        for (parent, url, expected) in [
            ("https://github.com/acme/reef.git/", "../kelp.git", "https://github.com/acme/kelp.git"),
            ("git@github.com:acme/reef.git", "../../other/kelp", "git@github.com:other/kelp"),
            ("/srv/reef", "./kelp", "/srv/reef/kelp"),
            ("/srv/reef", "https://example.com/kelp", "https://example.com/kelp"),
        ] {
            assert_eq!(resolve(parent, url), expected);
        }
    }
}
