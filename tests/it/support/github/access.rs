//! Whom a request comes from: users' tokens, and a GitHub App's JWTs and installation tokens.

use std::collections::HashMap;
use std::sync::LazyLock;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::KeyPair as _;
use base64::prelude::*;
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;

pub const APP_CLIENT_ID: &str = "Iv23liSimulatedClient";
pub const APP_LOGIN: &str = "issue-app[bot]";
pub const INSTALLATION_ID: u64 = 77;

const LONGEST_JWT_SECONDS: i64 = 600;

/// Made anew in each run, so that no private key stands in the repository.
static APP_KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).unwrap());

pub fn app_private_key() -> String {
    pem::encode(&pem::Pem::new("PRIVATE KEY", APP_KEY.as_der().unwrap().as_ref()))
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Caller {
    Anonymous,
    /// With a token that is wrong, revoked or expired.
    Rejected,
    /// With the app's JWT.
    App,
    Account(String),
}

struct Grant {
    login: String,
    expires_at: Timestamp,
}

#[derive(Default)]
pub struct Access {
    pub app_installed: bool,
    grants: HashMap<String, Grant>,
}

impl Access {
    pub fn is_app(&self, login: &str) -> bool {
        self.app_installed && login.ends_with("[bot]")
    }

    pub fn issue_token(&mut self, login: &str, expires_at: Timestamp) -> String {
        let prefix = if login.ends_with("[bot]") { "ghs" } else { "ghp" };
        let token = format!("{prefix}_{}", std::iter::repeat_with(fastrand::alphanumeric).take(36).collect::<String>());
        self.grants.insert(token.clone(), Grant { login: login.into(), expires_at });
        token
    }

    pub fn revoke_tokens(&mut self, login: &str) {
        self.grants.retain(|_, grant| grant.login != login);
    }

    pub fn identify(&self, authorization: Option<&str>, now: Timestamp) -> Caller {
        let Some(header) = authorization else { return Caller::Anonymous };
        let Some(token) = token_in(header) else { return Caller::Rejected };
        match self.grants.get(&token) {
            Some(grant) if now < grant.expires_at => Caller::Account(grant.login.clone()),
            None if token.contains('.') && is_app_jwt(&token, now) => Caller::App,
            _ => Caller::Rejected,
        }
    }
}

fn token_in(header: &str) -> Option<String> {
    let (scheme, value) = header.split_once(' ')?;
    match scheme.to_lowercase().as_str() {
        "bearer" | "token" => Some(value.into()),
        "basic" => Some(String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok()?.split_once(':')?.1.into()),
        _ => None,
    }
}

fn is_app_jwt(token: &str, now: Timestamp) -> bool {
    #[derive(Deserialize)]
    struct Claims {
        iss: String,
        iat: i64,
        exp: i64,
    }
    // The library would judge the times by this machine's clock.
    let mut validation = Validation::new(Algorithm::RS256);
    validation.validate_exp = false;
    let key = DecodingKey::from_rsa_der(APP_KEY.public_key().as_ref());
    jsonwebtoken::decode::<Claims>(token, &key, &validation).is_ok_and(|jwt| {
        let (Claims { iss, iat, exp }, now) = (jwt.claims, now.as_second());
        iss == APP_CLIENT_ID && iat <= now && now < exp && exp <= now + LONGEST_JWT_SECONDS
    })
}
