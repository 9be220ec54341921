//! The operator's git settings, as far as an agent may see them.
//!
//! What passes is listed, not what is withheld: tools keep their tokens under any name they like.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::Checkout;
use super::command::Git;
use super::store::Store;
use crate::error::{Context, ErrorKind, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Author {
    pub name: String,
    pub email: String,
}

/// Sections, and single keys, that say how to work with files and commits.
const PASSED: &str = "advice alias am apply blame branch checkout clean color column diff feature filter grep i18n log \
    merge pull rebase rerere stash status commit.cleanup commit.verbose init.defaultbranch core.abbrev core.autocrlf \
    core.commentchar core.eol core.ignorecase core.precomposeunicode core.quotepath core.safecrlf core.whitespace \
    http.proxy http.sslcainfo http.sslcapath http.sslverify http.version";

/// Within those, what needs the operator's own programs or keys.
const WITHHELD: &[&str] = &["diff.external", "filter.lfs.", "log.showsignature", "merge.verifysignatures"];

/// A password in a URL, a header, or something that calls itself a secret.
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i-u)://[!-.0-~]*@|:[!-~]+@|authorization|bearer|token|passw|secret|api[-_]?key|gh[pousr]_|github_pat_",
    )
    .expect("the pattern is valid")
});

const LFS_FILTER: &[(&str, &str)] = &[
    ("filter.lfs.clean", "git-lfs clean -- %f"),
    ("filter.lfs.smudge", "git-lfs smudge -- %f"),
    ("filter.lfs.process", "git-lfs filter-process"),
    ("filter.lfs.required", "true"),
    // An object that bib could not fetch stays a pointer.
    ("lfs.skipDownloadErrors", "true"),
];

pub struct Operator {
    /// The text of the global settings file that confined programs get.
    pub agent_settings: String,
    /// The ignore and attributes files that it names.
    pub readable: Vec<PathBuf>,
    pub ssh_command: Option<String>,
    pub has_lfs: bool,
}

struct Setting {
    /// From the user's checkout, not the machine.
    local: bool,
    key: String,
    value: String,
}

impl Operator {
    /// Reads the settings as they apply in the user's checkout, where conditional includes choose an identity.
    pub async fn read(clone: &Store, checkout: Option<&Checkout>, author: Author, force_author: bool) -> Result<Self> {
        let repository = checkout.map(|checkout| &checkout.git_dir).filter(|path| path.exists()).unwrap_or(&clone.path);
        let list = Git::trusted(&["config", "--list", "--null", "--show-scope"]).dir(&clone.path);
        let printed =
            list.env("GIT_DIR", repository).run(ErrorKind::Setup).await.context(|| "could not read git's settings")?;
        let settings = parse(&printed);
        let last = |key: &str, local_too: bool| {
            let found = settings.iter().rfind(|setting| setting.key == key && (local_too || !setting.local));
            found.map(|setting| setting.value.clone()).filter(|value| !value.is_empty())
        };
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());

        let mut passed: Vec<(&str, String)> =
            settings.iter().filter(|setting| passes(setting)).map(|it| (it.key.as_str(), it.value.clone())).collect();
        let identity = |key, name| last(key, true).or_else(|| variable(name)).filter(|_| !force_author);
        passed.push(("user.name", identity("user.name", "GIT_AUTHOR_NAME").unwrap_or(author.name)));
        passed.push(("user.email", identity("user.email", "GIT_AUTHOR_EMAIL").unwrap_or(author.email)));
        // Nothing may outlive a command, or repack what is only borrowed.
        passed.extend([("gc.auto", "0".into()), ("maintenance.auto", "false".into())]);
        passed.extend(last("core.hookspath", true).filter(|path| is_in_project(path)).map(|it| ("core.hooksPath", it)));

        let mut readable = Vec::new();
        for (key, default) in [("core.excludesfile", "git/ignore"), ("core.attributesfile", "git/attributes")] {
            let home = std::env::home_dir().unwrap_or_default();
            let path = match last(key, false) {
                Some(path) => path.strip_prefix("~/").map_or_else(|| PathBuf::from(&path), |rest| home.join(rest)),
                None => variable("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from).join(default),
            };
            if let Some(path) = fs_err::canonicalize(path).ok().filter(|path| path.is_file()) {
                passed.push((key, path.to_string_lossy().into_owned()));
                readable.push(path);
            }
        }
        let has_lfs = which::which("git-lfs").is_ok();
        if has_lfs {
            passed.extend(LFS_FILTER.iter().map(|&(key, value)| (key, value.to_owned())));
        }
        let ssh_command = variable("GIT_SSH_COMMAND").or_else(|| last("core.sshcommand", true));
        Ok(Self { agent_settings: render(&passed), readable, ssh_command, has_lfs })
    }
}

fn parse(printed: &str) -> Vec<Setting> {
    let mut fields = printed.split('\0');
    std::iter::from_fn(|| {
        let (scope, entry) = (fields.next()?, fields.next()?);
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        Some(Setting { local: ["local", "worktree"].contains(&scope), key: key.into(), value: value.into() })
    })
    .collect()
}

fn passes(Setting { local, key, value }: &Setting) -> bool {
    static NAMES: LazyLock<BTreeSet<&str>> = LazyLock::new(|| PASSED.split_whitespace().collect());
    !local
        && (NAMES.contains(key.as_str()) || key.split_once('.').is_some_and(|(section, _)| NAMES.contains(section)))
        && !WITHHELD.iter().any(|withheld| key.starts_with(withheld))
        && !CREDENTIAL.is_match(key)
        && !CREDENTIAL.is_match(value)
}

/// Hooks that the repository itself holds, as opposed to the machine's.
fn is_in_project(path: &str) -> bool {
    !path.starts_with('~')
        && Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// Settings as the text of a file.
pub fn render(settings: &[(&str, String)]) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
    let mut text = String::new();
    for (key, value) in settings {
        let Some((header, name)) = key.rsplit_once('.') else { continue };
        let header =
            header.split_once('.').map_or(header.into(), |(section, sub)| format!("{section} {}", quoted(sub)));
        let _ = writeln!(text, "[{header}]\n\t{name} = {}", quoted(value));
    }
    text
}
