//! Takes a process that has just started to a session that is ready for its first prompt.

use std::path::Path;
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, AuthenticateRequest, ClientCapabilities, ClientSessionCapabilities, FileSystemCapabilities,
    Implementation, InitializeRequest, InitializeResponse, NoticeCapabilities,
};
use agent_client_protocol::{ErrorCode, JsonRpcRequest, UntypedMessage};
use serde_json::{Value, json};

use super::choices::{Choices, Setting};
use super::connection::{Connection, Fault};
use super::{Agent, Launch, failure};
use crate::error::{Error, ErrorKind, Result};
use crate::model::SessionId;

/// Starting may include a download.
const LEAST_PATIENCE: Duration = Duration::from_secs(120);

pub struct Opened {
    pub id: SessionId,
    pub resumed: bool,
    pub choices: Choices,
}

pub struct Handshake<'a> {
    pub agent: &'a Agent,
    pub launch: &'a Launch,
    pub connection: &'a mut Connection,
    /// The method that logs in with a key from the environment, should the agent ask for a login.
    pub key_login: Option<&'static str>,
}

impl Handshake<'_> {
    pub async fn run(mut self) -> Result<Opened> {
        let agent = self.initialize().await?;
        if let Some(method) = &self.agent.settings.auth_method {
            self.request(AuthenticateRequest::new(method.clone())).await.map_err(|fault| {
                let offered: Vec<_> = agent.auth_methods.iter().map(|method| method.id().to_string()).collect();
                let hint =
                    format!("`agent.auth_method` may be {}; or {}", list(&offered), self.agent.profile.login_hint);
                self.failed(&format!("could not log in by `{method}`"), fault).hint(hint)
            })?;
        }
        let mut opened = self.open(&agent.agent_capabilities).await;
        if let (Err(fault), Some(method)) = (&opened, self.key_login)
            && wants_login(fault)
            && self.request(AuthenticateRequest::new(method)).await.is_ok()
        {
            opened = self.open(&agent.agent_capabilities).await;
        }
        let mut opened = opened.map_err(|fault| self.failed("could not open a session", fault))?;

        // A change of model alters the other two, and a resumed session has forgotten all three.
        let settings = &self.agent.settings;
        self.choose(&mut opened, Setting::Model, settings.model.as_deref()).await?;
        self.choose(&mut opened, Setting::Effort, settings.effort.as_deref()).await?;
        let usual_mode = self.agent.profile.mode.filter(|_| opened.choices.get(Setting::Mode).is_some());
        self.choose(&mut opened, Setting::Mode, settings.mode.as_deref().or(usual_mode)).await?;
        Ok(opened)
    }

    async fn initialize(&mut self) -> Result<InitializeResponse> {
        let capabilities = ClientCapabilities::new()
            .fs(FileSystemCapabilities::new().read_text_file(true).write_text_file(true))
            .terminal(true)
            // Without this, warnings arrive as the agent's words.
            .session(ClientSessionCapabilities::new().notices(NoticeCapabilities::new()));
        let request = InitializeRequest::new(ProtocolVersion::V1)
            .client_capabilities(capabilities)
            .client_info(Implementation::new("bib", env!("CARGO_PKG_VERSION")));
        self.request(request).await.map_err(|fault| self.failed("did not start", fault))
    }

    async fn open(&mut self, capabilities: &AgentCapabilities) -> Result<Opened, Fault> {
        let mut params = session_params(&self.launch.dir, self.agent.profile.session_meta);
        let resume = capabilities.session_capabilities.resume.as_ref().map(|_| "session/resume");
        if let (Some(id), Some(method)) =
            (&self.launch.resume, resume.or(capabilities.load_session.then_some("session/load")))
        {
            let mut params = params.clone();
            params["sessionId"] = json!(id);
            match self.untyped(method, params).await {
                Ok(reply) => return Ok(Opened { id: id.clone(), resumed: true, choices: Choices(reply) }),
                Err(fault @ Fault::Refused(_)) if !wants_login(&fault) => {
                    self.launch.events.info("the agent no longer has its earlier session, so it starts a new one");
                }
                Err(fault) => return Err(fault),
            }
        }
        let reply = self.untyped("session/new", params.take()).await?;
        let id = serde_json::from_value(reply["sessionId"].clone()).map_err(|error| Fault::Refused(error.into()))?;
        Ok(Opened { id, resumed: false, choices: Choices(reply) })
    }

    async fn choose(&mut self, opened: &mut Opened, setting: Setting, wanted: Option<&str>) -> Result<()> {
        let Some(wanted) = wanted else { return Ok(()) };
        let name = &self.agent.name;
        let Some(choice) = opened.choices.get(setting) else {
            let message = format!("{name} offers no choice of {setting} here, so `{wanted}` cannot be set");
            return Err(Error::setup(message).hint(format!("leave out `agent.{setting}` and its flag")));
        };
        if choice.current == wanted {
            return Ok(());
        }
        let hint = format!("choose {}", list(&choice.offered));
        // Some agents take any name, and fail only at the first prompt.
        if !choice.offered.iter().any(|offered| offered == wanted) {
            return Err(Error::setup(format!("{name} offers no {setting} `{wanted}`")).hint(hint));
        }
        let (method, params) = choice.request(&opened.id.0, wanted);
        let reply = self.untyped(method, params).await;
        let reply =
            reply.map_err(|fault| self.failed(&format!("refused the {setting} `{wanted}`"), fault).hint(&hint))?;
        opened.choices.confirm(setting, wanted, reply).map_err(|current| {
            Error::setup(format!("{name} was asked for the {setting} `{wanted}` but chose `{current}`")).hint(hint)
        })
    }

    async fn request<R: JsonRpcRequest>(&mut self, request: R) -> Result<R::Response, Fault> {
        self.connection.request(request, self.launch.stall_timeout.max(LEAST_PATIENCE)).await
    }

    async fn untyped(&mut self, method: &str, params: Value) -> Result<Value, Fault> {
        let reply = self.request(UntypedMessage { method: method.into(), params }).await?;
        Ok(if reply.is_object() { reply } else { json!({}) })
    }

    fn failed(&self, what: &str, fault: Fault) -> Error {
        let (name, profile) = (&self.agent.name, self.agent.profile);
        let error = self.connection.explain(Error::setup(format!("{name} {what}")), &fault);
        if wants_login(&fault) {
            return Error { message: format!("{name} is not logged in"), ..error }.hint(profile.login_hint);
        }
        if let Fault::Refused(refusal) = &fault
            && matches!(i32::from(refusal.code), -32003 | 429 | 500..=599)
        {
            return error.with_kind(failure::kind(refusal, &jiff::ZonedDateTime::now()));
        }
        // An agent that has worked before has met the network or the machine, not a wrong setting.
        let kind = if self.agent.has_started() { ErrorKind::Outside } else { ErrorKind::Setup };
        error.with_kind(kind).hint(format!(
            "check that `{}` starts an ACP agent; if it needs files or variables that the sandbox withholds, name \
             them in `allow` or `agent.environment`",
            self.launch.secrets.mask(&self.agent.command.join(" "))
        ))
    }
}

fn session_params(dir: &Path, meta: Option<&str>) -> Value {
    let mut params = json!({"cwd": dir.to_string_lossy(), "mcpServers": []});
    if let Some(meta) = meta {
        params["_meta"] = serde_json::from_str(meta).expect("the table's JSON is valid");
    }
    params
}

fn wants_login(fault: &Fault) -> bool {
    matches!(fault, Fault::Refused(error) if error.code == ErrorCode::AUTH_REQUIRED)
}

fn list(names: &[String]) -> String {
    if names.is_empty() { "left out".into() } else { format!("one of `{}`", names.join("`, `")) }
}
