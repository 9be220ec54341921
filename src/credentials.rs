//! Finds the operator's GitHub token: in the environment, in `gh`'s order, and then from `gh` itself.

use std::time::Duration;

use crate::config::RepoAddress;
use crate::error::{Error, Result};
use crate::model::Secret;
use crate::process::Command;

pub struct Found {
    pub token: Secret,
    /// Where it came from, for messages.
    pub source: &'static str,
}

pub async fn find(address: &RepoAddress) -> Result<Found> {
    let from_variable = |name: &&'static str| Some((std::env::var(name).ok()?, *name));
    let mut found =
        address.token_variables.iter().filter_map(from_variable).find(|(value, _)| !value.trim().is_empty());
    if found.is_none() && api_belongs_to_host(address) {
        let gh = Command::new("gh").args(["auth", "token", "--hostname", &address.host]);
        let output = gh.deadline(Duration::from_secs(30)).output().await;
        found = output.success().then(|| (String::from_utf8_lossy(&output.stdout).into_owned(), "gh auth token"));
    }
    let Some((value, source)) = found.filter(|(value, _)| !value.trim().is_empty()) else {
        let variable = address.token_variables.first().unwrap_or(&"GH_TOKEN");
        return Err(Error::setup(format!("found no GitHub token for {}", address.host))
            .hint(format!("set `{variable}`, or run `gh auth login --hostname {}`", address.host)));
    };
    let value = value.trim();
    if !value.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::setup(format!("the token from `{source}` holds spaces or other stray characters"))
            .hint("copy the token again"));
    }
    Ok(Found { token: Secret::new(value), source })
}

/// A stored login is for one host, and must not follow an overridden API address elsewhere.
fn api_belongs_to_host(address: &RepoAddress) -> bool {
    let api = address.rest.authority();
    [api, api.trim_start_matches("api.")].iter().any(|host| host.eq_ignore_ascii_case(&address.host))
}
