//! The routes, each under the name by which tests pick requests out.

use percent_encoding::percent_decode_str;

use super::smart_http;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Call {
    /// Any GraphQL query. [`super::Request::operation`] tells which.
    Query,
    GetRepository,
    ListIssues,
    ListComments,
    ListCollaborators,
    ListRefs,
    ListCheckRuns,
    GetStatus,
    GetJobLog,
    /// From the signed address to which [`Call::GetJobLog`] redirects.
    DownloadLog,
    CreateComment,
    EditComment,
    CreateReply,
    React,
    AddLabels,
    RemoveLabel,
    CreatePull,
    EditPull,
    CreateFork,
    GetInstallation,
    CreateToken,
    /// The start of any fetch or push.
    AdvertiseRefs,
    Fetch,
    Push,
    Unknown,
}

/// The decoded parts of a path.
pub fn segments(path: &str) -> Vec<String> {
    path.split('/').skip(1).map(|segment| percent_decode_str(segment).decode_utf8_lossy().into()).collect()
}

impl Call {
    pub(super) fn of(method: &str, path: &str) -> Self {
        match smart_http::split(path) {
            Some((_, "/git-receive-pack")) => return Self::Push,
            Some((_, "/git-upload-pack")) => return Self::Fetch,
            Some(_) => return Self::AdvertiseRefs,
            None => {}
        }
        match (method, &path.split('/').skip(1).collect::<Vec<_>>()[..]) {
            ("POST", ["graphql"]) => Self::Query,
            ("POST", ["app", "installations", _, "access_tokens"]) => Self::CreateToken,
            ("GET", ["signed-logs", _]) => Self::DownloadLog,
            (_, ["repos", _, _, route @ ..] | ["repositories", _, route @ ..]) => Self::in_repository(method, route),
            _ => Self::Unknown,
        }
    }

    fn in_repository(method: &str, route: &[&str]) -> Self {
        match (method, route) {
            ("GET", []) => Self::GetRepository,
            ("GET", ["issues"]) => Self::ListIssues,
            ("GET", ["issues", "comments"]) => Self::ListComments,
            ("GET", ["collaborators"]) => Self::ListCollaborators,
            ("GET", ["git", "matching-refs", "heads", ..]) => Self::ListRefs,
            ("GET", ["commits", _, "check-runs"]) => Self::ListCheckRuns,
            ("GET", ["commits", _, "status"]) => Self::GetStatus,
            ("GET", ["actions", "jobs", _, "logs"]) => Self::GetJobLog,
            ("GET", ["installation"]) => Self::GetInstallation,
            ("POST", ["issues", _, "comments"]) => Self::CreateComment,
            ("PATCH", ["issues", "comments", _]) => Self::EditComment,
            ("POST", ["pulls", _, "comments", _, "replies"]) => Self::CreateReply,
            ("POST", ["issues" | "pulls", "comments", _, "reactions"]) => Self::React,
            ("POST", ["issues", _, "labels"]) => Self::AddLabels,
            ("DELETE", ["issues", _, "labels", _]) => Self::RemoveLabel,
            ("POST", ["pulls"]) => Self::CreatePull,
            ("PATCH", ["pulls", _]) => Self::EditPull,
            ("POST", ["forks"]) => Self::CreateFork,
            _ => Self::Unknown,
        }
    }

    /// Whether it changes something that people can see.
    pub fn is_write(self) -> bool {
        use Call::*;
        [CreateComment, EditComment, CreateReply, React, AddLabels, RemoveLabel, CreatePull, EditPull, CreateFork, Push]
            .contains(&self)
    }

    pub fn is_git(self) -> bool {
        matches!(self, Self::AdvertiseRefs | Self::Fetch | Self::Push)
    }

    pub(super) fn needs_jwt(self) -> bool {
        matches!(self, Self::GetInstallation | Self::CreateToken)
    }
}
