//! The REPOSITORY argument.

use std::path::{Path, PathBuf};

use url::{Position, Url};

use super::address::{GITHUB, api_address, home_named, home_of_api};
use super::remote::{Remote, is_path, without_credentials};
use super::{Env, Transport, variable};
use crate::error::{Context, Error, Result};
use crate::model::{IssueNumber, RepoName};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    Path(PathBuf),
    /// A git address, less credentials.
    Remote(String),
    /// `OWNER/REPO#N`, or an issue's URL.
    Issue {
        remote: String,
        issue: IssueNumber,
    },
}

impl Target {
    /// A path that exists wins over `OWNER/REPO`.
    pub fn parse(argument: &str, env: Env) -> Result<Self> {
        if Path::new(argument).exists() {
            return Ok(Self::Path(argument.into()));
        }
        if !is_path(argument) {
            return Self::from_address(argument);
        }
        let (name, number) = argument.split_once('#').map_or((argument, None), |(name, number)| (name, Some(number)));
        let repo: RepoName = name.strip_suffix(".git").unwrap_or(name).parse().map_err(|_| {
            Error::setup(format!("`{argument}` is neither a folder nor a repository"))
                .hint("give a checkout's path, a git address, `OWNER/REPO` or `OWNER/REPO#NUMBER`")
        })?;
        let remote = format!("{}{repo}.git", default_home(env)?);
        match number {
            Some(number) => Ok(Self::Issue { remote, issue: issue_number(number)? }),
            None => Ok(Self::Remote(remote)),
        }
    }

    /// An address copied from a browser may end in `?tab=readme` or `#usage`.
    fn from_address(argument: &str) -> Result<Self> {
        let address = without_credentials(argument);
        let (page, fragment) = address.split_once('#').unwrap_or((&address, ""));
        let remote = Remote::parse(page.split('?').next().unwrap_or(page))?;
        let Some(url) = remote.url.as_ref().filter(|_| remote.transport == Transport::Http) else {
            return Ok(Self::Remote(Remote::parse(&address)?.text));
        };
        let cloned = |owner, name| format!("{}/{owner}/{name}.git", &url[..Position::BeforePath]);
        match *remote.path().split('/').collect::<Vec<_>>() {
            [owner, name, "issues", number] => {
                Ok(Self::Issue { remote: cloned(owner, name), issue: issue_number(number)? })
            }
            [owner, name, "issues"] => Ok(Self::Remote(cloned(owner, name))),
            [_, _, "pull", _, ..] => Err(Error::setup(format!("`{}` is a pull request", remote.text))
                .hint("give the address of an issue, or of the repository")),
            // Dropping this fragment would turn a request for one issue into one for the whole backlog.
            [owner, name] if fragment.starts_with(char::is_numeric) => {
                Ok(Self::Issue { remote: cloned(owner, name), issue: issue_number(fragment)? })
            }
            _ => Ok(Self::Remote(remote.text)),
        }
    }
}

fn issue_number(text: &str) -> Result<IssueNumber> {
    text.parse()
        .ok()
        .filter(|number| *number != IssueNumber(0))
        .ok_or_else(|| Error::setup(format!("`{text}` is not an issue's number")).hint("write it like `OWNER/REPO#12`"))
}

fn default_home(env: Env) -> Result<Url> {
    for name in ["GH_HOST", "GITHUB_SERVER_URL"] {
        if let Some(host) = variable(env, name) {
            return home_named(&host).context(|| format!("`{name}` is invalid"));
        }
    }
    match variable(env, "GITHUB_API_URL") {
        Some(address) => Ok(home_of_api(&api_address("GITHUB_API_URL", &address)?)),
        None => home_named(GITHUB),
    }
}
