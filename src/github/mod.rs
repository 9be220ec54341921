//! The only module that speaks HTTP: typed requests to one GitHub repository.
//!
//! `transport` makes a request survive outages, rate limits and an expired token; the other files say
//! what to ask. A look-up that fails is an error, never an empty answer.

mod auth;
mod backlog;
mod ci;
mod clock;
mod graphql;
mod pulls;
mod refusal;
mod repository;
mod rest;
mod retry_policy;
mod thread;
mod throttle;
mod transport;
mod writes;

use std::collections::HashSet;

pub use backlog::{Change, Feed, Linked, ScanPage, Summary};
pub use ci::{CiJob, CiState};
use jiff::Timestamp;
use parking_lot::Mutex;
pub use pulls::{BranchPull, NewPull, PullFacts, Remark, RemarkKind, ReviewState};
pub use repository::Repository;
pub use retry_policy::{RetryPolicy, backoff};
pub use thread::{Act, Comment, LinkedPull, Thread};

use crate::config::{AppSettings, RepoAddress};
use crate::error::{Error, Result};
use crate::event::Events;
use crate::model::RepoName;

pub struct GitHub {
    http: reqwest::Client,
    address: RepoAddress,
    /// The repository's present name, which differs from the site's after a rename.
    repo: Mutex<RepoName>,
    auth: auth::Auth,
    clock: clock::Clock,
    throttle: throttle::Throttle,
    remembered: rest::Remembered,
    /// Optional GraphQL fields that this server turned out to lack.
    missing_fields: Mutex<HashSet<&'static str>>,
    /// Lists of CI results that the token may not read.
    forbidden_lists: Mutex<HashSet<&'static str>>,
    events: Events,
}

impl GitHub {
    pub fn new(address: &RepoAddress, app: Option<&AppSettings>, events: &Events) -> Result<Self> {
        let http = reqwest::Client::builder()
            .user_agent(concat!("bib/", env!("CARGO_PKG_VERSION")))
            // reqwest would turn a redirected POST into a GET, which can pass for success.
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(transport::CONNECT_TIMEOUT)
            .timeout(transport::TIMEOUT)
            .build()
            .map_err(|error| Error::setup("could not set up HTTPS").cause(transport::root_cause(&error)))?;
        Ok(Self {
            http,
            address: address.clone(),
            repo: Mutex::new(address.repo.clone()),
            auth: auth::Auth::new(app)?,
            clock: clock::Clock::default(),
            throttle: throttle::Throttle::default(),
            remembered: rest::Remembered::default(),
            missing_fields: Mutex::default(),
            forbidden_lists: Mutex::default(),
            events: events.clone(),
        })
    }

    pub fn repo(&self) -> RepoName {
        self.repo.lock().clone()
    }

    /// The time by GitHub's clock, by which all instances judge claims.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Whether so much of the hourly allowance of writes is used that new work could starve the heartbeats.
    pub fn is_short_of_writes(&self) -> bool {
        self.throttle.is_short_of_writes()
    }
}
