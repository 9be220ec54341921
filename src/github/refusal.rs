//! What GitHub means when it says no: wait, or a lasting refusal with its kind and remedy.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::transport::Reply;
use crate::error::{Error, ErrorKind};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Complaint {
    message: String,
    /// Objects or strings.
    errors: Vec<Value>,
}

/// All that the reply says of its failure. For a success without GraphQL errors, nothing.
pub fn message(reply: &Reply) -> String {
    let complaint: Complaint = serde_json::from_slice(&reply.body).unwrap_or_default();
    let words = |error: &Value| match error.get("message").unwrap_or(error) {
        Value::String(text) => format!("{text} {}", error["type"].as_str().unwrap_or_default()).trim().to_owned(),
        other => other.to_string(),
    };
    let parts = std::iter::once(complaint.message).chain(complaint.errors.iter().map(words));
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
}

/// GraphQL reports its own time-outs and crashes under status 200.
pub fn is_timeout(reply: &Reply) -> bool {
    const SIGN: &str = "Something went wrong while executing your query";
    // The search spares nearly every reply a parse; the parse tells GitHub's words from those of an issue.
    reply.status == 200
        && memchr::memmem::find(&reply.body, SIGN.as_bytes()).is_some()
        && serde_json::from_slice::<Value>(&reply.body).is_ok_and(|body| body["data"].is_null())
        && message(reply).contains(SIGN)
}

/// How long to pause, if the reply is a rate limit of any kind. `earlier` counts the pauses for this request.
pub fn rate_limit(reply: &Reply, now: Timestamp, earlier: u32) -> Option<Duration> {
    const SIGNS: [&str; 5] =
        ["rate limit", "rate_limit", "abuse detection", "blocked from content creation", "submitted too quickly"];
    let is_spent = reply.number("x-ratelimit-remaining") == Some(0u32);
    let says_so = || {
        let message = message(reply).to_lowercase();
        SIGNS.iter().any(|sign| message.contains(sign))
    };
    let is_limited = match reply.status.as_u16() {
        429 => true,
        403 => is_spent || reply.header("retry-after").is_some() || says_so(),
        200 | 422 => says_so(),
        _ => false,
    };
    let until_reset = || {
        let reset: i64 = reply.number("x-ratelimit-reset").filter(|_| is_spent)?;
        Some(u64::try_from(reset.saturating_sub(now.as_second())).unwrap_or(0) + 1)
    };
    let seconds = reply.number("retry-after").or_else(until_reset).unwrap_or(60 << earlier);
    is_limited.then(|| Duration::from_secs(seconds.clamp(1, 24 * 3600)))
}

/// Refusals known by their words.
const KNOWN: [(&str, ErrorKind, &str); 8] = [
    ("draft pull requests are not supported", ErrorKind::Setup, "run bib with `--draft=false`; the commit is kept"),
    ("archived", ErrorKind::Setup, "unarchive the repository"),
    ("issues are disabled", ErrorKind::Setup, "switch issues on in the repository's settings"),
    ("saml", ErrorKind::Setup, "authorise the token for the organisation's single sign-on"),
    (
        "not permitted to create",
        ErrorKind::Setup,
        "allow GitHub Actions to create pull requests in the repository's settings, or use an app's token",
    ),
    ("resource not accessible", ErrorKind::Setup, "give the token write access to Contents, Issues and Pull requests"),
    ("is locked", ErrorKind::Issue, "unlock the issue"),
    ("comments", ErrorKind::Issue, "continue in a new issue"),
];

pub fn explain(reply: &Reply) -> Error {
    let message = message(reply);
    let kind = match reply.status.as_u16() {
        301 | 404 | 410 | 422 => ErrorKind::Issue,
        // A GraphQL error that is not known to last.
        200 | 408 | 409 => ErrorKind::Outside,
        _ => ErrorKind::Setup,
    };
    let said = match reply.status.as_u16() {
        200 => format!("GitHub answered: {message}"),
        _ if message.is_empty() => format!("GitHub answered {}", reply.status),
        code => format!("GitHub answered {code}: {message}"),
    };
    let error = Error::new(kind, said);
    if let Some((_, url)) = reply.header("x-github-sso").and_then(|sso| sso.split_once("url=")) {
        return error.with_kind(ErrorKind::Setup).hint(format!("authorise the token for single sign-on at {url}"));
    }
    let message = message.to_lowercase();
    match KNOWN.iter().find(|(words, ..)| message.contains(words)) {
        Some((_, ErrorKind::Issue, _)) if reply.status.is_success() => error,
        Some((_, kind, hint)) => error.with_kind(*kind).hint(*hint),
        None => error,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reply(status: u16, headers: &[(&'static str, &str)], body: Value) -> Reply {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        Reply { status: status.try_into().unwrap(), headers, body: body.to_string().into() }
    }

    fn wait(reply: &Reply, earlier: u32) -> Option<u64> {
        rate_limit(reply, Timestamp::from_second(1000).unwrap(), earlier).map(|wait| wait.as_secs())
    }

    #[test]
    fn every_kind_of_rate_limit_is_waited_out_as_long_as_github_asks() {
        let spent = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1300")];
        let secondary = json!({ "message": "You have exceeded a secondary rate limit." });
        assert_eq!(wait(&reply(403, &spent, json!({})), 0), Some(301));
        assert_eq!(
            wait(&reply(200, &spent, json!({ "errors": [{ "type": "RATE_LIMIT", "message": "" }] })), 0),
            Some(301)
        );
        assert_eq!(wait(&reply(403, &[("retry-after", "6")], secondary.clone()), 0), Some(6));
        assert_eq!(wait(&reply(403, &[], secondary), 2), Some(240));
        assert_eq!(wait(&reply(422, &[], json!({ "errors": ["was submitted too quickly"] })), 0), Some(60));
    }

    #[test]
    fn an_answer_that_spends_the_last_point_or_talks_of_limits_is_no_limit() {
        let body = json!({ "data": { "title": "API rate limit exceeded" } });
        assert_eq!(wait(&reply(200, &[("x-ratelimit-remaining", "0")], body), 0), None);
    }

    #[test]
    fn lasting_refusals_have_an_owner_and_a_remedy() {
        let drafts = json!({ "errors": [{ "message": "Draft pull requests are not supported in this repository." }] });
        let drafts = explain(&reply(422, &[], drafts));
        assert_eq!(drafts.kind, ErrorKind::Setup);
        assert!(drafts.hint.unwrap().contains("--draft=false"));

        let sso = explain(&reply(404, &[("x-github-sso", "required; url=https://example.com/sso")], json!({})));
        assert_eq!(sso.kind, ErrorKind::Setup);
        assert!(sso.hint.unwrap().ends_with("https://example.com/sso"));

        let locked = json!({ "message": "Unable to create comment because issue is locked." });
        assert_eq!(explain(&reply(403, &[], locked)).kind, ErrorKind::Issue);
    }
}
