//! A GitHub with one repository, on a loopback port: REST, GraphQL and git over HTTP.
//!
//! It is a model with state, not a list of canned replies. A test acts as people do ([`GitHub::by`]), sets switches
//! ([`GitHub::configure`], [`GitHub::fail_next`]), and reads what bib left behind. A request that the model does not
//! know fails the test.

mod access;
mod call;
mod graphql;
mod limits;
mod model;
mod person;
mod reply;
mod repository;
mod rest;
mod server;
mod smart_http;
mod state;
mod timeline;

use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use wiremock::MockServer;

pub use access::{APP_CLIENT_ID, APP_LOGIN, Caller};
pub use call::Call;
pub use limits::{Points, RateLimit};
pub use model::*;
pub use person::Person;
pub use reply::Reply;
pub use repository::Repository;
pub use server::{Fault, Request};
pub use smart_http::PushRefusal;
pub use state::Settings;

use server::Hook;
use state::State;

/// The repository's name, until it is renamed.
pub const REPO: &str = "acme/widgets";
pub const DEFAULT_BRANCH: &str = "main";

/// The account whose token bib holds. It has write access.
pub const OPERATOR: &str = "operator";
/// An administrator.
pub const MAINTAINER: &str = "maintainer";
/// May label, and may not push.
pub const TRIAGER: &str = "triager";
/// Has no role, like every login that [`Settings::roles`] lacks.
pub const STRANGER: &str = "stranger";
/// A deleted account.
pub const GHOST: &str = "ghost";

/// A handle, which is cheap to clone into hooks and scripts.
#[derive(Clone)]
pub struct GitHub {
    state: Arc<Mutex<State>>,
    hooks: Arc<Mutex<Vec<Hook>>>,
}

impl GitHub {
    /// Keeps its repositories in `folder`, the main one as yet empty. It answers until the server is dropped.
    pub fn start(folder: &Path) -> (Self, MockServer) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State::new(url, folder.into(), REPO, DEFAULT_BRANCH)));
        let github = Self { state, hooks: Arc::default() };
        (github.clone(), server::start(listener, github))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Of the API, and of the pages.
    pub fn url(&self) -> String {
        self.state().url.clone()
    }

    pub fn remote(&self) -> String {
        let state = self.state();
        format!("{}/{}.git", state.url, state.name)
    }

    pub fn now(&self) -> Timestamp {
        self.state().now()
    }

    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.state().settings);
    }
}

/// What happens on GitHub.
impl GitHub {
    pub fn by(&self, login: &str) -> Person {
        Person { github: self.clone(), login: login.into() }
    }

    pub fn maintainer(&self) -> Person {
        self.by(MAINTAINER)
    }

    pub fn stranger(&self) -> Person {
        self.by(STRANGER)
    }

    /// A maintainer's issue, which bib may work on as it stands.
    pub fn open_issue(&self, title: &str) -> u64 {
        self.maintainer().open_issue(title, "Please see to it.")
    }

    /// A job of GitHub Actions ends on a commit, or on a branch's tip.
    pub fn ci(&self, revision: &str, name: &str, conclusion: &str, log: &str) {
        self.report_ci(revision, CiKind::Actions, name, Some(conclusion), log);
    }

    /// Any other result of CI. One with no conclusion is still running.
    pub fn report_ci(&self, revision: &str, kind: CiKind, name: &str, conclusion: Option<&str>, log: &str) {
        let mut state = self.state();
        let commit = state.git.resolve(revision).expect("there is such a commit");
        let conclusion = conclusion.map(String::from);
        let job = CiJob { id: state.next_id(), name: name.into(), kind, conclusion, log: log.into() };
        state.ci.entry(commit).or_default().push(job);
    }

    /// Renames or transfers the repository. Its old name redirects.
    pub fn rename(&self, name: &str) {
        let state = &mut *self.state();
        let former = std::mem::replace(&mut state.name, name.into());
        let pulls = state.items.values_mut().filter_map(|item| item.pull.as_mut());
        pulls.filter(|pull| pull.head_repo == former).for_each(|pull| pull.head_repo = name.into());
        state.former_names.push(former);
    }

    /// Renames the default branch, and retargets its pull requests.
    pub fn rename_default_branch(&self, name: &str) {
        let state = &mut *self.state();
        let former = std::mem::replace(&mut state.default_branch, name.into());
        state.git.set_branch(name, &former);
        state.git.open().set_head(&format!("refs/heads/{name}")).unwrap();
        state.git.delete_branch(&former);
        let pulls = state.items.values_mut().filter_map(|item| item.pull.as_mut());
        pulls.filter(|pull| pull.base == former).for_each(|pull| pull.base = name.into());
    }

    /// Serves another repository over git alone, as for a submodule, and returns its one commit.
    pub fn add_repository(&self, name: &str, files: &[(&str, &str)]) -> String {
        self.state().add_neighbour(name, false).commit(MAINTAINER, DEFAULT_BRANCH, "Start", files)
    }

    /// A fork that exists already. Its owner is the first part of `name`.
    pub fn add_fork(&self, name: &str) {
        self.state().add_neighbour(name, true);
    }

    /// A new token that acts as `login`.
    pub fn token(&self, login: &str) -> String {
        self.state().access.issue_token(login, Timestamp::MAX)
    }

    pub fn revoke_tokens(&self, login: &str) {
        self.state().access.revoke_tokens(login);
    }

    /// Installs the app [`APP_CLIENT_ID`], which acts as [`APP_LOGIN`], and returns its private key in PEM form.
    pub fn install_app(&self) -> String {
        self.state().access.app_installed = true;
        access::app_private_key()
    }
}

/// What goes wrong.
impl GitHub {
    /// Shows `hook` every request before it takes effect. All hooks run, and the first fault counts.
    pub fn on_request(&self, hook: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.hooks.lock().unwrap().push(Box::new(hook));
    }

    /// Runs `action` once, just before the next `call` takes effect.
    pub fn before_next(&self, call: Call, action: impl FnOnce() -> Option<Fault> + Send + 'static) {
        let mut action = Some(action);
        self.on_request(move |request| action.take_if(|_| request.call == call)?());
    }

    pub fn fail_next(&self, call: Call, fault: Fault) {
        self.before_next(call, || Some(fault));
    }

    /// Removes every hook.
    pub fn recover(&self) {
        self.hooks.lock().unwrap().clear();
    }

    /// Refuses API requests from now on, for this long.
    pub fn rate_limit(&self, limit: RateLimit, time: Duration) {
        self.state().limits.impose(limit, time);
    }

    fn run_hooks(&self, request: &Request) -> Option<Fault> {
        let mut hooks = self.hooks.lock().unwrap_or_else(PoisonError::into_inner);
        hooks.iter_mut().map(|hook| hook(request)).fold(None, Option::or)
    }
}

/// What there is to see.
impl GitHub {
    /// An issue or a pull request, as it is now.
    #[track_caller]
    pub fn item(&self, number: u64) -> Item {
        self.state().quietly(number).clone()
    }

    /// All pull requests, in any state, oldest first.
    pub fn pulls(&self) -> Vec<Item> {
        self.state().present().filter(|item| item.pull.is_some()).cloned().collect()
    }

    /// Those linked to `issue` by a keyword or by hand, in any state.
    pub fn pulls_closing(&self, issue: u64) -> Vec<Item> {
        let state = self.state();
        state.pulls_closing(&state.items[&issue]).into_iter().cloned().collect()
    }

    /// The one pull request that closes `issue`.
    #[track_caller]
    pub fn pull_for(&self, issue: u64) -> Item {
        let mut pulls = self.pulls_closing(issue);
        assert_eq!(pulls.len(), 1, "the pull requests that close #{issue}, after\n{}", self.timeline(issue));
        pulls.remove(0)
    }

    /// The JSON of each claim on `issue`, oldest first.
    pub fn claims(&self, issue: u64) -> Vec<Value> {
        self.item(issue).comments.iter().filter_map(Post::claim).collect()
    }

    /// Whether the latest claim on `issue` says so, which comes last when a pull request is opened.
    pub fn is_done(&self, issue: u64) -> bool {
        self.claims(issue).last().is_some_and(|claim| claim["status"] == "done")
    }

    /// The comments that are not claims.
    pub fn comments(&self, number: u64) -> Vec<Post> {
        self.item(number).comments.into_iter().filter(|comment| comment.claim().is_none()).collect()
    }

    /// The item's history, a line for each thing that happened, with nothing that differs from run to run.
    pub fn timeline(&self, number: u64) -> String {
        timeline::tell(&self.state(), number)
    }

    pub fn git(&self) -> Repository {
        self.state().git.clone()
    }

    /// A fork, or another repository that was added.
    pub fn git_of(&self, name: &str) -> Option<Repository> {
        self.state().git_of(name).cloned()
    }

    /// Every request so far, git's too, in order.
    pub fn requests(&self) -> Vec<Request> {
        self.state().log.clone()
    }

    /// How often `call` was made, whatever came of it.
    pub fn count(&self, call: Call) -> usize {
        self.state().log.iter().filter(|request| request.call == call).count()
    }

    /// The calls so far that were meant to change something.
    pub fn writes(&self) -> Vec<Call> {
        self.state().log.iter().map(|request| request.call).filter(|call| call.is_write()).collect()
    }

    pub fn points(&self) -> Points {
        self.state().limits.spent
    }

    /// Requests that the model does not know, or that GitHub would never accept.
    pub fn take_complaints(&self) -> Vec<String> {
        std::mem::take(&mut self.state().complaints)
    }
}
