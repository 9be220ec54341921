//! Turns the Go bib's clone and linked worktrees into a bare clone and a repository for each unfinished issue.
//!
//! Agents could write the old repository's settings and hooks, so git never runs in it: it is read with git2, and
//! as a source of objects. It is kept whole, and the files in the worktrees are not touched.

use std::path::{Path, PathBuf};

use git2::Repository;

use super::command::Git;
use super::files::{self, Fenced};
use super::history::text;
use super::store::{Store, branch_ref, commit_id, prepare_libgit2};
use super::worktree::{borrow_objects, create_repository, point_at_repository};
use super::{blocking, lfs};
use crate::config::Workspace;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::event::Events;
use crate::model::{Branch, CommitId, IssueNumber};

/// Call it before [`super::Mirror::open`]. It goes on where it was interrupted, and does nothing once it is done.
pub async fn convert_go_clone(
    workspace: &Workspace,
    unfinished: &[(IssueNumber, Branch)],
    events: &Events,
) -> Result<()> {
    let directory = &workspace.directory;
    let (backup, marker) = (files::with_suffix(directory, ".go-backup"), files::with_suffix(directory, ".converting"));
    if files::exists(&directory.join(".git")) {
        if files::exists(&backup) {
            files::move_aside(workspace, &[&backup])?;
        }
        fs_err::File::create(&marker)?.sync_all()?;
        fs_err::rename(directory, &backup)?;
    }
    if !marker.exists() {
        return Ok(());
    }
    let old = Some(backup.join(".git")).filter(|path| path.is_dir()).unwrap_or(workspace.state.join("repository.git"));
    let converted = convert(workspace, &old, unfinished).await;
    converted
        .map_err(|error| if error.kind == ErrorKind::Issue { error.with_kind(ErrorKind::Setup) } else { error })
        .context(|| format!("could not convert the Go bib's clone, which is now `{}`", backup.display()))?;
    fs_err::remove_file(marker)?;
    events.info(format!("converted the Go bib's clone; the old one is kept as `{}`", backup.display()));
    Ok(())
}

async fn convert(workspace: &Workspace, old: &Path, unfinished: &[(IssueNumber, Branch)]) -> Result<()> {
    prepare_libgit2();
    let clone = Store::at(&workspace.directory);
    let (remote, base) = {
        let repository = Repository::open_bare(old)?;
        clone.create(repository.object_format())?;
        let remote = repository.find_remote("origin").map(|origin| text(origin.url_bytes())).unwrap_or_default();
        (without_credentials(remote), base_tip(&repository, unfinished)?)
    };
    if let Some(base) = &base {
        copy_objects(old, &clone.path, &[], format!("{base}\n")).await?;
        clone.set_ref("refs/kept/converted", base)?;
    }
    let (from, to) = (lfs::objects(old), lfs::objects(&clone.path));
    blocking(move || files::copy_tree(&from, &to, &|_| true)).await?;

    for (issue, branch) in unfinished {
        let (worktree, repository) = (workspace.worktree(*issue), workspace.repository(*issue));
        let tip = Repository::open_bare(old)?.refname_to_id(&branch_ref(branch)?).map(commit_id);
        let Ok(tip) = tip else { continue };
        if !repository.exists() {
            let draft = files::with_suffix(&repository, ".converting");
            files::remove(&draft)?;
            create_repository(&draft, &remote, Some(branch), &tip)?;
            let mut request = base.iter().map(|base| format!("^{base}\n")).collect::<String>();
            if let Some(private) = private_folder(old, &worktree) {
                request += &carry_over(old, &private, &draft)?;
            }
            copy_objects(old, &draft, &["--all", "--indexed-objects"], request).await?;
            borrow_objects(&draft, &clone.objects())?;
            fs_err::rename(draft, &repository)?;
        }
        if worktree.join(".git").is_file() {
            relink_submodules(&worktree, &repository)?;
            point_at_repository(&worktree)?;
        }
    }
    Ok(())
}

fn without_credentials(remote: String) -> String {
    match url::Url::parse(&remote) {
        Ok(mut url) if url.scheme().starts_with("http") => {
            let _ = (url.set_username(""), url.set_password(None));
            url.into()
        }
        _ => remote,
    }
}

/// The base branch is the one that the issues' branches are named after.
fn base_tip(repository: &Repository, unfinished: &[(IssueNumber, Branch)]) -> Result<Option<CommitId>> {
    for prefix in ["refs/remotes/origin/", "refs/heads/"] {
        for found in repository.references_glob(&format!("{prefix}*"))?.flatten() {
            let name = Branch(text(&found.name_bytes()[prefix.len()..]));
            if unfinished.iter().any(|(issue, branch)| name.for_issue(*issue, 0) == *branch) {
                return Ok(found.target().map(commit_id));
            }
        }
    }
    Ok(repository.refname_to_id("refs/remotes/origin/HEAD").ok().map(commit_id))
}

/// Packs what `request` and `options` reach into `to`, a repository that bib has just written.
async fn copy_objects(old: &Path, to: &Path, options: &[&str], request: String) -> Result<()> {
    // Quoted, since a colon would otherwise separate two paths.
    let source = format!("\"{}\"", old.join("objects").to_string_lossy().replace('\\', r"\\").replace('"', "\\\""));
    let pack = Git::trusted(&["pack-objects", "--quiet", "--revs", "--non-empty", "--delta-base-offset"]).args(options);
    let pack = pack.dir(to).env("GIT_DIR", to).env("GIT_ALTERNATE_OBJECT_DIRECTORIES", source);
    pack.arg(to.join("objects/pack/pack")).input(request).run(ErrorKind::Setup).await.map(drop)
}

/// Where the old repository keeps this worktree's `HEAD` and index.
fn private_folder(old: &Path, worktree: &Path) -> Option<PathBuf> {
    let link = Fenced::open(worktree).ok()?.read(".git")?;
    Some(old.join("worktrees").join(Path::new(link.trim()).file_name()?)).filter(|path| files::is_folder(path))
}

/// Copies the index, `HEAD`, an unfinished merge or rebase, and submodules. Returns the commits that they need.
fn carry_over(old: &Path, private: &Path, draft: &Path) -> Result<String> {
    let kept = ["index", "sharedindex.", "MERGE_", "CHERRY_PICK_HEAD", "rebase-", "sequencer", "modules"];
    files::copy_tree(private, draft, &|name| !name.ends_with(".lock") && kept.iter().any(|it| name.starts_with(it)))?;
    let (private, draft, repository) = (Fenced::open(private)?, Fenced::open(draft)?, Repository::open_bare(old)?);
    let resolve = |name: &str| {
        let content = private.read(name)?;
        let commit = repository.revparse_single(content.trim().trim_start_matches("ref: ")).ok()?.id();
        Some((content, commit))
    };
    if let Some((content, commit)) = resolve("HEAD") {
        if let Some(name) = content.trim().strip_prefix("ref: ").filter(|name| name.starts_with("refs/heads/")) {
            draft.write(name, &format!("{commit}\n"))?;
        }
        draft.write("HEAD", &content)?;
    }
    Ok(["MERGE_HEAD", "CHERRY_PICK_HEAD"].into_iter().filter_map(resolve).map(|(_, id)| format!("{id}\n")).collect())
}

/// Points the submodules that are checked out in `worktree` and their copied repositories at each other.
fn relink_submodules(worktree: &Path, repository: &Path) -> Result<()> {
    let mut folders = if repository.join("modules").is_dir() { vec![worktree.to_owned()] } else { Vec::new() };
    while let Some(folder) = folders.pop() {
        folders.extend(files::entries(&folder).into_iter().filter(|path| files::is_folder(path)));
        let fenced = Fenced::open(&folder)?;
        let Some(link) = fenced.read(".git") else { continue };
        let Some((_, name)) = link.trim().rsplit_once("/worktrees/").and_then(|(_, rest)| rest.split_once('/')) else {
            continue;
        };
        let module = repository.join(name);
        let Some(settings) = Fenced::open(repository)?.read(&format!("{name}/config")) else { continue };
        let place = folder.to_str().ok_or_else(|| Error::setup(format!("`{}` is not UTF-8", folder.display())))?;
        let others: String =
            settings.lines().filter(|it| !it.trim().starts_with("worktree =")).flat_map(|it| [it, "\n"]).collect();
        let own = super::settings::render(&[("core.worktree", place.into())]);
        Fenced::open(repository)?.write(&format!("{name}/config"), &(others + &own))?;
        fenced.write(".git", &format!("gitdir: {}\n", module.display()))?;
    }
    Ok(())
}
