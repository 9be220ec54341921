//! One request, seen through outages, rate limits, redirects and a token that has expired.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::{ACCEPT, HeaderMap, IF_NONE_MATCH};
use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::{GitHub, backoff, refusal};
use crate::error::{Error, ErrorKind, Result};
use crate::event::Event;
use crate::model::Secret;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// GitHub itself gives up after ten seconds.
pub const TIMEOUT: Duration = Duration::from_secs(30);
/// An address that has never answered is more likely mistyped than down.
const TRIES_BEFORE_FIRST_CONTACT: usize = 3;
const MAX_PAUSES: u32 = 6;
const MAX_REDIRECTS: usize = 3;

pub struct Call {
    method: Method,
    url: Url,
    body: Option<Value>,
    etag: Option<String>,
    kind: Kind,
}

#[derive(PartialEq)]
enum Kind {
    Read,
    /// Doing it twice does no harm.
    Write,
    /// It may have landed although it failed, so the caller must look before repeating it.
    Create,
}

impl Call {
    pub fn get(url: Url) -> Self {
        Self { method: Method::GET, url, body: None, etag: None, kind: Kind::Read }
    }

    pub fn query(url: Url, body: Value) -> Self {
        Self { method: Method::POST, body: Some(body), ..Self::get(url) }
    }

    pub fn write(method: Method, url: Url, body: Value) -> Self {
        Self { method, body: Some(body).filter(|body| !body.is_null()), kind: Kind::Write, ..Self::get(url) }
    }

    pub fn create(url: Url, body: Value) -> Self {
        Self { kind: Kind::Create, ..Self::query(url, body) }
    }

    /// For a caller that has its own schedule of retries.
    pub fn without_retries(self) -> Self {
        Self { kind: Kind::Create, ..self }
    }

    pub fn unless_unchanged(self, etag: Option<String>) -> Self {
        Self { etag, ..self }
    }
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn number<T: std::str::FromStr>(&self, header: &str) -> Option<T> {
        self.header(header)?.parse().ok()
    }

    pub fn is_gone(&self) -> bool {
        [StatusCode::NOT_FOUND, StatusCode::GONE, StatusCode::MOVED_PERMANENTLY].contains(&self.status)
    }

    pub fn accepted(self) -> Result<Self> {
        if self.status.is_success() { Ok(self) } else { Err(refusal::explain(&self)) }
    }

    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        decode(&self.accepted()?.body)
    }
}

pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| Error::outside("could not understand GitHub's reply").cause(error))
}

pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

impl GitHub {
    /// Returns GitHub's considered answer, whatever its status.
    pub(super) async fn send(&self, call: &Call) -> Result<Reply> {
        let token = self.token().await?;
        let mut reply = self.send_with(call, &token).await?;
        if reply.status == StatusCode::UNAUTHORIZED {
            // Repeating a bad token can lock the account out, so only a different one is tried.
            let successor = self.replace_token(&token).await?;
            if successor != token {
                reply = self.send_with(call, &successor).await?;
            }
        }
        if reply.status == StatusCode::UNAUTHORIZED {
            let source = self.token_source().await?;
            return Err(Error::setup(format!("GitHub refused the token from `{source}`"))
                .cause(refusal::message(&reply))
                .hint("it may have expired or been revoked; set a new one, or run `gh auth login`"));
        }
        Ok(reply)
    }

    /// Hands the token to git, and then its successor if git is refused and there is one.
    pub async fn with_token<T, F: Future<Output = Result<T>>>(&self, action: impl Fn(Secret) -> F) -> Result<T> {
        let token = self.token().await?;
        match action(token.clone()).await {
            Err(refusal) if refusal.kind == ErrorKind::Setup => match self.replace_token(&token).await {
                Ok(successor) if successor != token => action(successor).await,
                _ => Err(refusal),
            },
            outcome => outcome,
        }
    }

    pub(super) async fn send_with(&self, call: &Call, token: &Secret) -> Result<Reply> {
        let (mut waits, mut failures, mut pauses) = (backoff(), 0, 0);
        loop {
            let (cause, unreachable) = match self.exchange(call, token).await {
                Ok(reply) if reply.status.is_server_error() => (format!("it answered {}", reply.status), false),
                Ok(reply) if refusal::is_timeout(&reply) => ("the query timed out".into(), false),
                Ok(reply) => match refusal::rate_limit(&reply, self.now(), pauses) {
                    None => return Ok(reply),
                    Some(_) if pauses == MAX_PAUSES => return Err(Error::outside("GitHub's rate limit does not lift")),
                    Some(wait) => {
                        pauses += 1;
                        self.pause(wait);
                        continue;
                    }
                },
                Err(error) => (root_cause(&error), error.is_connect()),
            };
            failures += 1;
            let error = Error::outside(format!("no answer from GitHub at {}", call.url.authority())).cause(cause);
            if unreachable && !self.clock.has_heard() && failures == TRIES_BEFORE_FIRST_CONTACT {
                return Err(error.hint("check the network, any proxy, and `github.host` or `github.api_url`"));
            }
            let Some(wait) = waits.next().filter(|_| call.kind != Kind::Create) else { return Err(error) };
            if failures == 2 {
                self.events.warn(format!("{error}; trying again"));
            }
            tokio::time::sleep(wait).await;
        }
    }

    fn pause(&self, wait: Duration) {
        self.throttle.pause(wait);
        self.events.emit(Event::Paused { reason: "GitHub's rate limit".into(), until: Some(Timestamp::now() + wait) });
    }

    /// Follows a renamed repository, but never takes the token to another host.
    async fn exchange(&self, call: &Call, token: &Secret) -> reqwest::Result<Reply> {
        let mut reply = self.round_trip(call, &call.url, token).await?;
        for _ in 0..MAX_REDIRECTS {
            let keeps_method = call.method == Method::GET || [307, 308].contains(&reply.status.as_u16());
            let target = reply.header("location").and_then(|location| call.url.join(location).ok());
            let Some(target) = target.filter(|target| target.origin() == call.url.origin()) else { break };
            if !reply.status.is_redirection() || !keeps_method {
                break;
            }
            reply = self.round_trip(call, &target, token).await?;
        }
        Ok(reply)
    }

    async fn round_trip(&self, call: &Call, url: &Url, token: &Secret) -> reqwest::Result<Reply> {
        let mut request = self
            .http
            .request(call.method.clone(), url.clone())
            .bearer_auth(token.expose())
            .header(ACCEPT, "application/vnd.github+json")
            .header("x-github-api-version", "2022-11-28");
        if let Some(body) = &call.body {
            request = request.json(body);
        }
        if let Some(etag) = &call.etag {
            request = request.header(IF_NONE_MATCH, etag);
        }
        let _permit = self.throttle.admit(call.kind != Kind::Read).await;
        let sent = Timestamp::now();
        let response = request.send().await?;
        let mut reply = Reply { status: response.status(), headers: response.headers().clone(), body: Vec::new() };
        self.clock.hear(reply.header("date"), sent);
        if let Some((remaining, limit)) = reply.number("x-ratelimit-remaining").zip(reply.number("x-ratelimit-limit")) {
            self.events.emit(Event::Quota { remaining, limit });
        }
        reply.body = response.bytes().await?.into();
        Ok(reply)
    }
}
