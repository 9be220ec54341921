//! The way of every request: it is named, shown to the test's hooks, answered or failed, counted and logged.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::TcpListener;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

use jiff::fmt::rfc2822::DateTimePrinter;
use serde_json::Value;
use wiremock::matchers::any;
use wiremock::{Mock, MockServer, ResponseTemplate};

use super::access::Caller;
use super::call::Call;
use super::reply::{Answer, Reply};
use super::state::State;
use super::{GitHub, graphql, rest, smart_http};

/// One request, as hooks and the log see it.
#[derive(Debug, Clone)]
pub struct Request {
    pub call: Call,
    pub method: String,
    pub path: String,
    pub query: String,
    /// Null unless it is JSON.
    pub body: Value,
    pub caller: Caller,
    pub at: Instant,
    /// Of the reply. 0 in a hook, and for a connection that was reset.
    pub status: u16,
}

impl Request {
    pub fn login(&self) -> Option<&str> {
        if let Caller::Account(login) = &self.caller { Some(login) } else { None }
    }

    /// The name of its GraphQL operation.
    pub fn operation(&self) -> Option<String> {
        graphql::operation_name(&self.body)
    }

    /// A parameter in its URL.
    pub fn parameter(&self, name: &str) -> Option<String> {
        url::form_urlencoded::parse(self.query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into())
    }
}

/// What goes wrong with a request.
#[derive(Debug, Clone)]
pub enum Fault {
    /// It has no effect, and gets this status.
    Status(u16),
    /// It has no effect, and gets this reply.
    Reply(Reply),
    /// It has no effect, and the connection is closed.
    Reset,
    /// It takes effect, and gets a 502.
    LoseReply,
    /// It takes effect, and the connection is closed.
    ResetAfter,
    /// It takes effect, and the reply comes late.
    Delay(Duration),
}

/// Runs before the request takes effect. It may use the [`GitHub`], but holds up every other request meanwhile.
pub type Hook = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

/// Serves until the result is dropped. wiremock has a thread of its own, so tests need not be async.
pub fn start(listener: TcpListener, github: GitHub) -> MockServer {
    // A wiremock responder either always replies or always hangs up. So the matcher of the one that replies does the
    // work, and leaves the request to the other if there is no reply. wiremock takes requests one at a time.
    let outbox = Arc::new(Mutex::new(None));
    let inbox = outbox.clone();
    let has_reply = move |request: &wiremock::Request| {
        let reply = catch_unwind(AssertUnwindSafe(|| handle(&github, request))).unwrap_or_else(|_| {
            github.state().complain(format!("a panic while answering {}", request.url.path()));
            None
        });
        inbox.lock().unwrap().insert(reply).is_some()
    };
    let reply = move |_: &wiremock::Request| outbox.lock().unwrap().take().flatten().unwrap();
    let hang_up = |_: &wiremock::Request| io::Error::from(io::ErrorKind::ConnectionReset);
    let start = async {
        let server = MockServer::builder().listener(listener).disable_request_recording().start().await;
        server.register(Mock::given(has_reply).respond_with(reply)).await;
        server.register(Mock::given(any()).respond_with_err(hang_up)).await;
        server
    };
    // On another thread, as the caller's may be in a runtime already.
    let run = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(start);
    thread::scope(|scope| scope.spawn(run).join().unwrap())
}

fn handle(github: &GitHub, raw: &wiremock::Request) -> Option<ResponseTemplate> {
    let mut request = read(&mut github.state(), raw);
    let fault = github.run_hooks(&request);
    let answer = || answer(github, &request, raw).unwrap_or_else(|refusal| refusal);
    let mut delay = github.state().settings.latency;
    let reply = match fault {
        None => Some(answer()),
        Some(Fault::Status(status)) => Some(Reply::error(status, "Simulated failure")),
        Some(Fault::Reply(reply)) => Some(reply),
        Some(Fault::Reset) => None,
        Some(Fault::LoseReply) => {
            answer();
            Some(Reply::text(502, "<html>Bad Gateway</html>"))
        }
        Some(Fault::ResetAfter) => {
            answer();
            None
        }
        Some(Fault::Delay(time)) => {
            delay += time;
            Some(answer())
        }
    };

    let mut state = github.state();
    request.status = reply.as_ref().map_or(0, |reply| reply.status);
    state.log.push(request);
    let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&state.now()).unwrap();
    let Reply { status, headers, body } = reply?.header("date", date);
    let response = ResponseTemplate::new(status).append_headers(headers).set_body_bytes(body);
    Some(if delay.is_zero() { response } else { response.set_delay(delay) })
}

fn header<'a>(raw: &'a wiremock::Request, name: &str) -> Option<&'a str> {
    raw.headers.get(name)?.to_str().ok()
}

fn read(state: &mut State, raw: &wiremock::Request) -> Request {
    state.prehistory = None;
    Request {
        call: Call::of(raw.method.as_str(), raw.url.path()),
        method: raw.method.to_string(),
        path: raw.url.path().into(),
        query: raw.url.query().unwrap_or_default().into(),
        body: raw.body_json().unwrap_or_default(),
        caller: state.access.identify(header(raw, "authorization"), state.now()),
        at: Instant::now(),
        status: 0,
    }
}

fn answer(github: &GitHub, request: &Request, raw: &wiremock::Request) -> Answer {
    if request.call.is_git() {
        return smart_http::serve(github, request, raw);
    }
    let state = &mut *github.state();
    if request.call == Call::DownloadLog {
        return rest::download_log(state, request);
    }
    admit(state, request, raw)?;
    let reply = match state.limits.refusal(request.call) {
        Some(refusal) => refusal,
        None if request.call == Call::Query => graphql::serve(state, request),
        None => {
            let reply = conditional(rest::serve(state, request).unwrap_or_else(|refusal| refusal), request, raw);
            state.limits.spent.rest += u64::from(reply.status != 304);
            reply
        }
    };
    let scopes =
        state.settings.scopes.as_ref().filter(|_| request.login().is_some_and(|login| !login.ends_with("[bot]")));
    let reply = scopes.into_iter().fold(reply, |reply, scopes| reply.header("x-oauth-scopes", scopes.join(", ")));
    Ok(state.limits.with_headers(reply, request.call, state.now()))
}

fn admit(state: &mut State, request: &Request, raw: &wiremock::Request) -> Result<(), Reply> {
    if request.call == Call::Unknown {
        return Err(state.complain(format!("no route for {} {}", request.method, request.path)));
    }
    if header(raw, "user-agent").is_none() {
        return Err(state.complain(format!("no User-Agent in {} {}", request.method, request.path)));
    }
    match (&request.caller, request.call.needs_jwt()) {
        (Caller::Account(_), false) if state.settings.demands_sso => {
            let refusal = Reply::error(403, "Resource protected by organization SAML enforcement.");
            Err(refusal.header("x-github-sso", format!("required; url={}/orgs/sso?authorization_request=1", state.url)))
        }
        (Caller::Account(_), false) | (Caller::App, true) => Ok(()),
        (_, true) => Err(Reply::error(401, "A JSON web token could not be decoded")),
        (_, false) => Err(Reply::error(401, "Bad credentials")),
    }
}

/// An ETag depends on the URL and the token, as well as on the body.
fn conditional(reply: Reply, request: &Request, raw: &wiremock::Request) -> Reply {
    if request.method != "GET" || reply.status != 200 {
        return reply;
    }
    let mut hasher = DefaultHasher::new();
    (raw.url.as_str(), header(raw, "authorization"), &reply.body).hash(&mut hasher);
    let tag = format!("W/\"{:x}\"", hasher.finish());
    let reply = if header(raw, "if-none-match") == Some(&tag) { Reply::empty(304) } else { reply };
    reply.header("etag", tag)
}
