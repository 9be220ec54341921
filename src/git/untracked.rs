//! What set-up and builds leave in a worktree beside its commit: finding it, ignoring it and removing it.

use std::collections::BTreeSet;
use std::time::Duration;

use super::files::{self, Fenced};
use super::{Worktree, blocking};
use crate::error::{ErrorKind, Result};
use crate::model::CommitId;

const DEADLINE: Duration = Duration::from_secs(600);

/// Ignored files that a person may have put in a worktree, and that no build makes again.
const PERSONAL: [&str; 3] = ["!.env*", "!.idea/", "!.vscode/"];

impl Worktree {
    /// Runs a git command that prints paths, each ended by a zero byte.
    async fn paths(&self, args: &[&str]) -> Result<BTreeSet<String>> {
        let printed = self.git(args)?.deadline(DEADLINE).run(ErrorKind::Work).await?;
        Ok(printed.split('\0').filter(|path| !path.is_empty()).map(|path| path.trim_end_matches('/').into()).collect())
    }

    /// The outermost paths that git does not track, ignored or not.
    pub async fn untracked(&self) -> Result<BTreeSet<String>> {
        let mut paths = self.paths(&["ls-files", "-z", "--others", "--directory"]).await?;
        if files::exists(&self.path.join(".gitmodules")) {
            let list = r#"git ls-files --others --directory | while read -r path; do printf '%s\0' "$displaypath/$path"; done"#;
            paths.extend(self.paths(&["submodule", "--quiet", "foreach", "--recursive", list]).await?);
        }
        Ok(paths)
    }

    /// The tracked paths whose files differ from `commit`.
    pub async fn differences_from(&self, commit: &CommitId) -> Result<BTreeSet<String>> {
        let options = ["diff", "-z", "--name-only", "--no-renames", "--ignore-submodules=untracked"];
        self.paths(&[&options[..], &[commit.as_str(), "--"]].concat()).await
    }

    /// The commit that is checked out.
    pub async fn head(&self) -> Result<CommitId> {
        Ok(CommitId(self.git(&["rev-parse", "--verify", "HEAD"])?.run(ErrorKind::Work).await?.trim().into()))
    }

    /// Takes back the edits to these tracked files.
    pub async fn restore(&self, paths: &[&String]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let restore =
            self.git(&["restore", "--staged", "--worktree", "--pathspec-from-file=-", "--pathspec-file-nul"])?;
        let list: String = paths.iter().map(|path| format!("{path}\0")).collect();
        restore.env("GIT_LITERAL_PATHSPECS", "1").input(list).run(ErrorKind::Work).await.map(drop)
    }

    /// Has git ignore exactly these `paths`, and whatever matches the `patterns`.
    pub fn ignore<'a>(&self, paths: impl IntoIterator<Item = &'a String>, patterns: &[String]) -> Result<()> {
        let repository = Fenced::open(&self.repository)?;
        let mut text = repository.read("info/exclude").unwrap_or_default();
        let known: BTreeSet<String> = text.lines().map(String::from).collect();
        for pattern in paths.into_iter().map(|path| ignore_pattern(path)).chain(patterns.iter().cloned()) {
            if !known.contains(&pattern) {
                text += &format!("\n{pattern}");
            }
        }
        repository.write("info/exclude", &format!("{}\n", text.trim_end_matches('\n')))
    }

    /// Deletes installed packages, build output and whatever else git ignores.
    pub async fn remove_ignored(&self) -> Result<()> {
        let clean = self.git(&["clean", "-ffdXq"])?.args(PERSONAL.map(|pattern| format!("--exclude={pattern}")));
        clean.deadline(DEADLINE).run(ErrorKind::Work).await.map(drop)
    }

    /// Makes these files newer than anything that was built so far, so that build tools read them again.
    pub async fn touch(&self, paths: BTreeSet<String>) -> Result<()> {
        let tree = Fenced::open(&self.path)?;
        let (now, is_empty) = (std::time::SystemTime::now(), paths.is_empty());
        let touch = move || paths.iter().filter_map(|path| tree.file(path)).try_for_each(|file| file.set_modified(now));
        blocking(move || Ok(touch()?)).await?;
        if !is_empty {
            // Commands such as `git apply --index` take a file with another time for an edited one.
            self.git(&["update-index", "-q", "--unmerged", "--refresh"])?
                .deadline(DEADLINE)
                .run(ErrorKind::Work)
                .await?;
        }
        Ok(())
    }

    pub async fn tracked(&self) -> Result<BTreeSet<String>> {
        self.paths(&["ls-files", "-z", "--recurse-submodules"]).await
    }

    /// Whether something has installed git hooks in this worktree's repository.
    pub fn has_hooks(&self) -> Result<bool> {
        let settings = Fenced::open(&self.repository)?.read("config").unwrap_or_default();
        Ok(settings.to_lowercase().contains("hookspath") || !files::entries(&self.repository.join("hooks")).is_empty())
    }
}

/// The ignore pattern for exactly this path.
pub(super) fn ignore_pattern(path: &str) -> String {
    let mut pattern = String::from("/");
    for c in path.chars() {
        match c {
            '\\' | '*' | '?' | '[' | ' ' => pattern.extend(['\\', c]),
            '\n' | '\r' => pattern.push('?'),
            _ => pattern.push(c),
        }
    }
    pattern
}
