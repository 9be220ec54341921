//! The token in use: the operator's, or a GitHub App's installation token, which lasts an hour.

use jiff::{SignedDuration, Timestamp};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::GitHub;
use super::transport::{Call, Reply};
use crate::config::AppSettings;
use crate::credentials;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::model::Secret;

/// A token handed to git must outlast a slow push.
const RENEW_AHEAD: SignedDuration = SignedDuration::from_mins(15);
const RENEW_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(1);
/// Any app's token older than these has long expired.
const TOKENS_REMEMBERED: usize = 16;

pub struct Auth {
    app: Option<App>,
    current: tokio::sync::Mutex<Option<Current>>,
    /// The latest credentials held. None of them may be published.
    known: Mutex<Vec<Secret>>,
}

struct App {
    client_id: String,
    key: EncodingKey,
}

#[derive(Clone)]
struct Current {
    token: Secret,
    source: &'static str,
    renew_at: Option<Timestamp>,
}

impl Auth {
    pub fn new(app: Option<&AppSettings>) -> Result<Self> {
        let read = |settings: &AppSettings| -> Result<App> {
            let unusable = |cause: &dyn std::fmt::Display| {
                Error::setup(format!("could not use `{}` as the app's key", settings.private_key_file.display()))
                    .cause(cause)
                    .hint("set `github.app.private_key_file` to the PEM file from the app's settings page")
            };
            let pem = fs_err::read(&settings.private_key_file).map_err(|error| unusable(&error))?;
            let key = EncodingKey::from_rsa_pem(&pem).map_err(|error| unusable(&error))?;
            Ok(App { client_id: settings.client_id.clone(), key })
        };
        Ok(Self { app: app.map(read).transpose()?, current: Default::default(), known: Mutex::default() })
    }

    fn remember(&self, token: &Secret) {
        let mut known = self.known.lock();
        known.retain(|earlier| earlier != token);
        known.insert(0, token.clone());
        known.truncate(TOKENS_REMEMBERED);
    }
}

impl GitHub {
    pub async fn token(&self) -> Result<Secret> {
        Ok(self.current(None).await?.token)
    }

    /// Where the token comes from, for messages.
    pub async fn token_source(&self) -> Result<&'static str> {
        Ok(self.current(None).await?.source)
    }

    pub fn secrets(&self) -> Vec<Secret> {
        self.auth.known.lock().clone()
    }

    /// Looks for a successor to a token that GitHub refused.
    pub(super) async fn replace_token(&self, refused: &Secret) -> Result<Secret> {
        Ok(self.current(Some(refused)).await?.token)
    }

    async fn current(&self, refused: Option<&Secret>) -> Result<Current> {
        let mut held = self.auth.current.lock().await;
        let is_good = |held: &Current| Some(&held.token) != refused && held.renew_at.is_none_or(|at| self.now() < at);
        if let Some(current) = held.clone().filter(is_good) {
            return Ok(current);
        }
        let fresh = match &self.auth.app {
            Some(app) => match (self.mint(app).await, held.clone().filter(|held| Some(&held.token) != refused)) {
                // The old token has some minutes left, and GitHub will say when they are over.
                (Err(error), Some(old)) if error.kind == ErrorKind::Outside => {
                    Current { renew_at: Some(self.now() + RENEW_AGAIN_AFTER), ..old }
                }
                (minted, _) => minted.context(|| "could not get a token for the GitHub App")?,
            },
            None => {
                let found = credentials::find(&self.address).await?;
                Current { token: found.token, source: found.source, renew_at: None }
            }
        };
        self.auth.remember(&fresh.token);
        Ok(held.insert(fresh).clone())
    }

    async fn mint(&self, app: &App) -> Result<Current> {
        #[derive(Deserialize)]
        struct Installation {
            id: u64,
        }
        #[derive(Deserialize)]
        struct Minted {
            token: String,
            expires_at: Timestamp,
        }

        let lookup = Call::get(self.repo_url(&["installation"]));
        let mut reply = self.send_as_app(app, &lookup).await?;
        if reply.status == StatusCode::UNAUTHORIZED {
            // The first signature went by this machine's clock. The reply has taught us GitHub's.
            reply = self.send_as_app(app, &lookup).await?;
        }
        let repo = self.repo();
        let refused = |error: Error| {
            match error.kind {
            ErrorKind::Outside => error,
            _ => error.with_kind(ErrorKind::Setup).hint(format!(
                "check `github.app`, that the app is installed on {repo}, and that this is the repository's present name"
            )),
        }
        };
        let installation: Installation = reply.json().map_err(refused)?;
        let url = self.api_url(&["app", "installations", &installation.id.to_string(), "access_tokens"]);
        let call = Call::write(Method::POST, url, json!({ "repositories": [repo.name] }));
        let minted: Minted = self.send_as_app(app, &call).await?.json().map_err(refused)?;
        let ahead = RENEW_AHEAD.min(minted.expires_at.duration_since(self.now()) / 2);
        let renew_at = Some(minted.expires_at - ahead);
        Ok(Current { token: Secret::new(minted.token), source: "github.app", renew_at })
    }

    async fn send_as_app(&self, app: &App, call: &Call) -> Result<Reply> {
        let now = self.now().as_second();
        let claims = json!({ "iss": app.client_id, "iat": now - 60, "exp": now + 9 * 60 });
        let signed = jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &app.key)
            .map_err(|error| Error::setup("could not sign with the app's key").cause(error))?;
        self.send_with(call, &Secret::new(signed)).await
    }
}
