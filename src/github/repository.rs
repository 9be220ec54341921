//! The repository as a whole: its settings, its writers, its branches and forks.

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::GitHub;
use super::graphql::{InRepository, Problem, document, items};
use super::transport::Call;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::model::{Branch, CommitId, Label, Login, RepoName};

#[derive(Debug, Clone)]
pub struct Repository {
    pub id: String,
    pub name: RepoName,
    pub is_private: bool,
    /// `None` while the repository is empty.
    pub default_branch: Option<Branch>,
    /// `None` for an app, whose rights GitHub does not show here.
    pub can_push: Option<bool>,
    /// The account that bib acts as.
    pub viewer: Login,
    pub viewer_id: Option<u64>,
    /// A setting that leaves bib nothing to do here.
    pub obstacle: Option<Error>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawRepository {
    id: String,
    name_with_owner: RepoName,
    is_private: bool,
    is_archived: bool,
    has_issues_enabled: bool,
    has_pull_requests_enabled: Option<bool>,
    pull_request_creation_policy: Option<String>,
    viewer_permission: Option<String>,
    default_branch_ref: Option<NamedRef>,
}

#[derive(Deserialize)]
struct NamedRef {
    name: Branch,
}

#[derive(Deserialize)]
pub(super) struct User {
    pub login: Login,
}

impl RawRepository {
    fn can_push(&self) -> Option<bool> {
        self.viewer_permission.as_deref().map(|role| ["ADMIN", "MAINTAIN", "WRITE"].contains(&role))
    }

    fn obstacle(&self) -> Option<Error> {
        let members_only = self.pull_request_creation_policy.as_deref() == Some("COLLABORATORS_ONLY");
        let (problem, remedy) = if self.is_archived {
            ("is archived", "unarchive it")
        } else if !self.has_issues_enabled {
            ("has issues switched off", "switch them on in its settings; in a fork, name the upstream repository")
        } else if self.has_pull_requests_enabled == Some(false) {
            ("has pull requests switched off", "switch them on in its settings")
        } else if members_only && self.can_push() == Some(false) {
            ("takes pull requests from collaborators only", "ask for write access")
        } else {
            return None;
        };
        Some(Error::setup(format!("{} {problem}", self.name_with_owner)).hint(remedy))
    }
}

impl GitHub {
    /// From here on, requests use the repository's present name.
    pub async fn repository(&self) -> Result<Repository> {
        #[derive(Deserialize)]
        struct Data {
            viewer: Viewer,
            repository: RawRepository,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Viewer {
            login: Login,
            database_id: Option<u64>,
        }

        let answer = self.query::<Data>(document!("repository"), json!({})).await?;
        if answer.errors.iter().any(Problem::is_not_found) {
            return Err(Error::setup(format!("found no repository {} on {}", self.repo(), self.address.host))
                .hint("check the name, and that the token may read it (single sign-on needs authorising)"));
        }
        let Data { viewer, repository } = answer.whole()?;
        *self.repo.lock() = repository.name_with_owner.clone();
        Ok(Repository {
            can_push: repository.can_push(),
            obstacle: repository.obstacle(),
            id: repository.id,
            name: repository.name_with_owner,
            is_private: repository.is_private,
            default_branch: repository.default_branch_ref.map(|branch| branch.name),
            viewer: viewer.login,
            viewer_id: viewer.database_id,
        })
    }

    /// A classic token's scopes. Other tokens have none to show.
    pub async fn scopes(&self) -> Result<Option<Vec<String>>> {
        let reply = self.send(&Call::get(self.repo_url(&[]))).await?.accepted()?;
        Ok(reply.header("x-oauth-scopes").map(|scopes| scopes.split(',').map(|s| s.trim().to_owned()).collect()))
    }

    /// Free while the repository is unchanged.
    pub async fn is_private(&self) -> Result<bool> {
        #[derive(Deserialize)]
        struct Found {
            private: bool,
        }
        Ok(self.poll::<Found>(&self.repo_url(&[])).await?.content.private)
    }

    /// Everybody with write access, by any route. It needs write access itself, and is free while unchanged.
    pub async fn writers(&self) -> Result<Vec<Login>> {
        let url = self.repo_query(&["collaborators"], &[("permission", "push"), ("per_page", "100")]);
        let pages = self.poll_pages::<Vec<User>>(url).await.context(|| "could not list who has write access")?;
        Ok(pages.into_iter().flatten().map(|user| user.login).collect())
    }

    pub async fn has_branch(&self, branch: &Branch) -> Result<bool> {
        #[derive(Deserialize)]
        struct Found {
            r#ref: Option<NamedRef>,
        }
        let variables = json!({ "ref": format!("refs/heads/{branch}") });
        let found = self.query::<InRepository<Found>>(document!("branch"), variables).await?.whole()?;
        Ok(found.repository.r#ref.is_some())
    }

    /// The tips of the branches whose names start with `prefix`. Free while unchanged.
    pub async fn tips(&self, prefix: &str) -> Result<Vec<(Branch, CommitId)>> {
        #[derive(Deserialize)]
        struct Ref {
            r#ref: String,
            object: Object,
        }
        #[derive(Deserialize)]
        struct Object {
            sha: CommitId,
        }
        let route: Vec<_> = ["git", "matching-refs", "heads"].into_iter().chain(prefix.split('/')).collect();
        let refs = self.poll_pages::<Vec<Ref>>(self.repo_url(&route)).await?.into_iter().flatten();
        Ok(refs.map(|found| (Branch(found.r#ref.replacen("refs/heads/", "", 1)), found.object.sha)).collect())
    }

    /// A label's name as the repository spells it, since the scan's filter may mind letter case.
    pub async fn spelling(&self, label: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Found {
            #[serde(deserialize_with = "items")]
            labels: Vec<Label>,
        }
        let found = self.query::<InRepository<Found>>(document!("labels"), json!({ "like": label })).await?.whole()?;
        Ok(found.repository.labels.into_iter().find(|stored| stored.is(label)).map_or(label.into(), |l| l.name))
    }

    /// The account's fork, made if need be. A new one takes a while to accept pushes.
    pub async fn fork(&self) -> Result<RepoName> {
        #[derive(Deserialize)]
        struct Fork {
            full_name: RepoName,
        }
        let call = Call::write(Method::POST, self.repo_url(&["forks"]), json!({ "default_branch_only": true }));
        let fork = self.send(&call).await?.json::<Fork>().map_err(|error| match error.kind {
            ErrorKind::Outside => error,
            _ => error
                .with_kind(ErrorKind::Setup)
                .hint("forking needs a user's classic token, and must be allowed there"),
        });
        Ok(fork.context(|| format!("could not fork {}", self.repo()))?.full_name)
    }
}
