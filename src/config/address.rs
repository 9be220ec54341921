//! Works out where a repository lives, and where its token may be sent.
//!
//! A token goes only to the host that it is for or to that of the API's address, and never in clear text
//! except to this machine. A remote anywhere else is a mirror, which git reaches without it.

use url::{Position, Url};

use super::remote::{Remote, is_private, without_credentials};
use super::{Env, GitHubSettings, variable};
use crate::error::{Error, Result};
use crate::model::RepoName;

pub(super) const GITHUB: &str = "github.com";
const CLOUD_TOKENS: &[&str] = &["GH_TOKEN", "GITHUB_TOKEN"];
const SERVER_TOKENS: &[&str] = &["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];
/// Any other host is taken for an Enterprise Server.
const OTHER_FORGES: &[&str] = &["gitlab.com", "bitbucket.org", "codeberg.org", "dev.azure.com", "git.sr.ht"];

/// Where a repository lives.
#[derive(Clone, Debug)]
pub struct RepoAddress {
    /// As it was spelled, less credentials.
    pub remote: String,
    pub repo: RepoName,
    /// As `gh` knows it, such as `github.com`; with the port, if that is not the usual one.
    pub host: String,
    /// Ends in a slash, so routes can be joined to it.
    pub rest: Url,
    pub graphql: Url,
    /// The variables that may hold the token, in order.
    pub token_variables: &'static [&'static str],
    pub transport: Transport,
    /// Where git may use the token: the remote itself, or an SSH remote's fallback.
    pub https_remote: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Http,
    Ssh,
    /// A folder or a `git://` mirror: there is no logging in.
    Local,
}

impl RepoAddress {
    /// `ssh_hostname` is what the SSH configuration makes of [`Self::ssh_host`].
    pub fn new(remote: &str, github: &GitHubSettings, ssh_hostname: Option<&str>, env: Env) -> Result<Self> {
        let remote = Remote::parse(remote)?;
        let remote_home = home_of(&remote, ssh_hostname);
        let api = api_override(github, env)?;
        let named_home = match (&github.host, &github.repo) {
            (Some(host), _) => Some(home_named(host).map_err(|error| error.context("`github.host` is invalid"))?),
            (None, Some(_)) => Some(home_named(GITHUB)?),
            (None, None) => None,
        };

        let unknown = || {
            Error::setup(format!("`{}` does not name a GitHub repository", remote.text))
                .hint("use a remote like `https://github.com/OWNER/REPO.git`, or set `github.repo` if this is a mirror")
        };
        let is_plain = remote_home.is_some() && remote.path().split('/').count() == 2;
        let from_remote = remote.repo().filter(|_| is_plain || api.is_some());
        let repo = github.repo.clone().or(from_remote).ok_or_else(unknown)?;
        let api_home = api.as_ref().map(home_of_api);
        let home = named_home.as_ref().or(remote_home.as_ref()).or(api_home.as_ref()).ok_or_else(unknown)?;
        if OTHER_FORGES.contains(&authority(home)) {
            return Err(unknown());
        }

        // An overridden API brings its own token, which a host is not given merely for being the remote's.
        let token_homes = if api.is_some() { [api_home.as_ref(), named_home.as_ref()] } else { [Some(home), None] };
        let token_home = remote_home
            .as_ref()
            .and_then(|remote| token_homes.into_iter().flatten().find(|home| home.host() == remote.host()));
        let https_remote = token_home.zip(remote.url.as_ref()).and_then(|(home, url)| match remote.transport {
            Transport::Http => is_private(url).then(|| remote.text.clone()),
            Transport::Ssh => remote.repo().map(|repo| format!("{home}{repo}.git")),
            Transport::Local => None,
        });

        let token_variables = if api.is_some() || is_cloud(home) { CLOUD_TOKENS } else { SERVER_TOKENS };
        let rest = api.unwrap_or_else(|| usual_api(home));
        Ok(Self {
            host: authority(home).to_owned(),
            graphql: graphql_address(&rest, github, env)?,
            transport: remote.transport,
            remote: remote.text,
            repo,
            rest,
            token_variables,
            https_remote,
        })
    }

    /// The host of an SSH remote, which may be an alias from the SSH configuration.
    pub fn ssh_host(remote: &str) -> Option<String> {
        let remote = Remote::parse(remote).ok().filter(|remote| remote.transport == Transport::Ssh)?;
        Some(remote.url?.host_str()?.to_owned())
    }

    /// A fork, or this repository's new name, on the same host and transport.
    ///
    /// A mirror whose path does not end in `OWNER/REPO` has no such neighbour, so GitHub itself is used.
    pub fn sibling(&self, repo: &RepoName) -> Self {
        let renamed = |address: &str| {
            let old = self.repo.to_string().to_ascii_lowercase();
            let (before, after) = address.split_at(address.to_ascii_lowercase().rfind(&old)?);
            let suffix = &after[old.len()..];
            let is_whole = before.ends_with(['/', ':']) && ["", ".git"].contains(&suffix.trim_end_matches('/'));
            is_whole.then(|| format!("{before}{repo}{suffix}"))
        };
        let (remote, transport, https_remote) = match renamed(&self.remote) {
            Some(remote) => (remote, self.transport, self.https_remote.as_deref().and_then(renamed)),
            None => {
                let remote = format!("{}{repo}.git", home_of_api(&self.rest));
                (remote.clone(), Transport::Http, Some(remote))
            }
        };
        Self { remote, repo: repo.clone(), transport, https_remote, ..self.clone() }
    }
}

/// A host's home is its front page, such as `https://github.com/`. `name` may already be spelled that way.
pub(super) fn home_named(name: &str) -> Result<Url> {
    let address = if name.contains("://") { name.to_owned() } else { format!("https://{name}") };
    let is_bare = |url: &Url| url[Position::BeforePath..] == *"/" && url.username().is_empty();
    let home = Url::parse(&address).ok().filter(|url| is_private(url) && is_bare(url)).ok_or_else(|| {
        Error::setup(format!("`{}` is not the name of an HTTPS host", without_credentials(name)))
            .hint("write it like `github.com` or `github.example.com`")
    })?;
    Ok(without_prefix(home, &["www.", "ssh."]))
}

fn home_of(remote: &Remote, ssh_hostname: Option<&str>) -> Option<Url> {
    let url = remote.url.as_ref()?;
    let name = match remote.transport {
        Transport::Http if is_private(url) => &url.origin().ascii_serialization(),
        Transport::Ssh => ssh_hostname.or(url.host_str())?,
        _ => url.host_str()?,
    };
    home_named(name).ok()
}

pub(super) fn home_of_api(api: &Url) -> Url {
    without_prefix(beside(api, "/"), &["api."])
}

/// GitHub's own hosts have other names for their services. An Enterprise Server's name is left as it is.
fn without_prefix(home: Url, prefixes: &[&str]) -> Url {
    let shorter = prefixes.iter().find_map(|prefix| authority(&home).strip_prefix(prefix));
    shorter.and_then(|name| Url::parse(&format!("https://{name}")).ok()).filter(is_cloud).unwrap_or(home)
}

fn authority(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

fn is_cloud(home: &Url) -> bool {
    authority(home) == GITHUB || authority(home).ends_with(".ghe.com")
}

fn beside(url: &Url, path: &str) -> Url {
    let mut url = url.clone();
    url.set_path(path);
    url
}

fn usual_api(home: &Url) -> Url {
    let cloud = Url::parse(&format!("https://api.{}", authority(home))).ok().filter(|_| is_cloud(home));
    cloud.unwrap_or_else(|| beside(home, "/api/v3/"))
}

fn api_override(github: &GitHubSettings, env: Env) -> Result<Option<Url>> {
    let url = match (&github.api_url, variable(env, "GITHUB_API_URL")) {
        (Some(url), _) => api_address("github.api_url", url.as_str())?,
        (None, Some(address)) => api_address("GITHUB_API_URL", &address)?,
        (None, None) => return Ok(None),
    };
    Ok(Some(beside(&url, &format!("{}/", url.path().trim_end_matches('/')))))
}

/// `source` is the key or variable that holds `address`.
pub(super) fn api_address(source: &str, address: &str) -> Result<Url> {
    let shown = without_credentials(address);
    let invalid = |why: &str| {
        Error::setup(format!("`{source}` is `{shown}`, which {why}"))
            .hint("write it like `https://github.example.com/api/v3`")
    };
    match Url::parse(address) {
        Ok(url) if url.scheme() == "http" && !is_private(&url) => Err(invalid("would send the token in clear text")),
        Ok(_) if shown != address => Err(invalid("must be given without credentials")),
        Ok(url) if is_private(&url) && url[Position::AfterPath..].is_empty() => Ok(url),
        _ => Err(invalid("is not the address of an API")),
    }
}

fn graphql_address(rest: &Url, github: &GitHubSettings, env: Env) -> Result<Url> {
    // The two variables describe one server, which `github.api_url` may have replaced by another.
    if let Some(address) = variable(env, "GITHUB_GRAPHQL_URL") {
        let url = api_address("GITHUB_GRAPHQL_URL", &address)?;
        if url.host() == rest.host() {
            return Ok(url);
        }
        if github.api_url.is_none() && variable(env, "GITHUB_API_URL").is_some() {
            return Err(Error::setup("`GITHUB_GRAPHQL_URL` and `GITHUB_API_URL` name different hosts")
                .hint("unset `GITHUB_GRAPHQL_URL`; bib finds GraphQL beside the REST API"));
        }
    }
    let folder = rest.path().strip_suffix("/v3/").unwrap_or(rest.path().trim_end_matches('/'));
    Ok(beside(rest, &format!("{folder}/graphql")))
}
