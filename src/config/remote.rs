//! The spellings of a git remote.

use url::{Host, Url};

use super::Transport;
use crate::error::{Error, Result};
use crate::model::RepoName;

pub struct Remote {
    /// As it was spelled, less credentials.
    pub text: String,
    pub transport: Transport,
    /// `None` for a folder on this machine.
    pub url: Option<Url>,
}

impl Remote {
    pub fn parse(spelling: &str) -> Result<Self> {
        let text = without_credentials(spelling.trim());
        let invalid = || {
            Error::setup(format!("`{}` is not a git address that bib can use", text.escape_debug()))
                .hint("write it like `https://github.com/OWNER/REPO.git` or `git@github.com:OWNER/REPO.git`")
        };
        if text.is_empty() || text.starts_with('-') || text.contains(char::is_control) {
            return Err(invalid());
        }
        if is_path(&text) || text.starts_with("file://") {
            return Ok(Self { text, transport: Transport::Local, url: None });
        }
        let url = match text.split_once(':') {
            Some((host, path)) if !path.starts_with("//") && !path.starts_with(':') => {
                Url::parse(&format!("ssh://{host}/{path}"))
            }
            _ => Url::parse(&text),
        };
        // ssh would read a host that starts with a dash as an option.
        let url = url.ok().filter(|url| url.host_str().is_some_and(|host| !host.starts_with('-')));
        // The URL parser forgives these, and git might then reach another host than the one that was judged.
        let url = url.filter(|_| !text.contains(['\\', '#', '?']) && !text.contains(":///"));
        let transport = match url.as_ref().map(Url::scheme) {
            Some("http" | "https") => Transport::Http,
            Some("ssh" | "git+ssh" | "ssh+git") => Transport::Ssh,
            Some("git") => Transport::Local,
            _ => return Err(invalid()),
        };
        Ok(Self { text, transport, url })
    }

    /// The repository that the last two parts of the path name.
    pub fn repo(&self) -> Option<RepoName> {
        let mut parts = self.path().rsplit('/');
        let (name, owner) = (parts.next()?, parts.next()?);
        format!("{owner}/{name}").parse().ok()
    }

    /// Without the slashes around it, or `.git`.
    pub fn path(&self) -> &str {
        let path = self.url.as_ref().map_or(self.text.as_str(), Url::path).trim_matches('/');
        path.strip_suffix(".git").unwrap_or(path)
    }
}

/// By git's rule: an address has a colon before any slash.
pub fn is_path(remote: &str) -> bool {
    remote.split_once(':').is_none_or(|(before, _)| before.contains('/'))
}

/// Works on the spelling, so that it also cleans an address that is about to be quoted as invalid.
pub fn without_credentials(address: &str) -> String {
    let Some((scheme, rest)) = address.split_once("://") else { return address.to_owned() };
    // A password may hold a slash; a path without a password before it may hold an `@`.
    let authority = rest.split('/').next().unwrap_or(rest);
    let searched = if authority.contains(':') && !authority.contains('@') { rest } else { authority };
    let Some(at) = searched.rfind('@') else { return address.to_owned() };
    let (credentials, place) = (&rest[..at], &rest[at + 1..]);
    match credentials.split(':').next().filter(|_| scheme.contains("ssh")) {
        Some(user) => format!("{scheme}://{user}@{place}"),
        None => format!("{scheme}://{place}"),
    }
}

/// Whether a token sent there is hidden from the network.
pub fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
