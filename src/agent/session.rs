//! One conversation with a running agent.

use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol::v1::schema::{CancelNotification, PromptRequest, PromptResponse, StopReason};
use jiff::ZonedDateTime;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::choices::Setting;
use super::connection::{Connection, Fault};
use super::handshake::Opened;
use super::home::Home;
use super::listener::Turn;
use super::table::Profile;
use super::{Agent, Meter, failure};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Receipt, SessionId};
use crate::text;

const LOGIN_SYNC_PERIOD: Duration = Duration::from_secs(1);
/// How long after the reply an agent that reports cost is given to do so.
const COST_GRACE: Duration = Duration::from_millis(500);

/// Dropping it ends the agent and all that it started, at once.
pub struct Session {
    name: String,
    profile: &'static Profile,
    opened: Opened,
    stall_timeout: Duration,
    connection: Connection,
    _login_sync: Option<AbortOnDropHandle<()>>,
    /// Last, so that it goes after the agent.
    home: Arc<Home>,
}

#[derive(Debug)]
pub struct Reply {
    /// An `Err` says what is wrong, in words for the agent.
    pub receipt: Result<Receipt, String>,
}

impl Session {
    pub(super) fn new(
        agent: &Agent,
        connection: Connection,
        opened: Opened,
        home: Home,
        stall_timeout: Duration,
    ) -> Self {
        connection.listener.lock().spend.keep_in(home.cost_file(&opened.id.0), opened.resumed);
        let home = Arc::new(home);
        let watched = Arc::downgrade(&home);
        let sync = async move {
            while watched.upgrade().map(|home| home.sync_login()).is_some() {
                tokio::time::sleep(LOGIN_SYNC_PERIOD).await;
            }
        };
        let _login_sync = home.has_login().then(|| AbortOnDropHandle::new(tokio::spawn(sync)));
        Self { name: agent.name.clone(), profile: agent.profile, opened, stall_timeout, connection, _login_sync, home }
    }

    pub fn id(&self) -> &SessionId {
        &self.opened.id
    }

    /// Whether the agent remembers the session that it was asked to resume.
    pub fn resumed(&self) -> bool {
        self.opened.resumed
    }

    pub fn models(&self) -> Vec<String> {
        self.offered(Setting::Model)
    }

    /// Those of the chosen model.
    pub fn efforts(&self) -> Vec<String> {
        self.offered(Setting::Effort)
    }

    fn offered(&self, setting: Setting) -> Vec<String> {
        self.opened.choices.get(setting).map(|choice| choice.offered).unwrap_or_default()
    }

    /// The current or last turn's spend, live. Each prompt resets it.
    pub fn meter(&self) -> watch::Receiver<Meter> {
        self.connection.listener.lock().spend.meter.subscribe()
    }

    /// Runs one turn. After an `Err`, or if the future is dropped, the session is only good for closing.
    pub async fn prompt(&mut self, text: &str) -> Result<Reply> {
        self.connection.listener.lock().begin_turn(text);
        let request = PromptRequest::new(self.opened.id.0.clone(), vec![text.into()]);
        let response = self.connection.request(request, self.stall_timeout).await;
        // So that a token renewed during the turn is among the agent's secrets before its work is screened.
        self.home.sync_login();
        let response = response.map_err(|fault| self.failed(&fault))?;
        if self.profile.reports_cost == Some(true) {
            let _ = tokio::time::timeout(COST_GRACE, self.meter().wait_for(|meter| meter.usd.is_some())).await;
        }
        let mut listener = self.connection.listener.lock();
        if let Some(usage) = &response.usage {
            listener.spend.turn_tokens(usage.total_tokens);
        }
        judge(&self.name, &response, listener.end_turn())
    }

    /// Returns as soon as the agent and all that it started are gone.
    pub async fn close(mut self) {
        if self.connection.listener.lock().in_turn() {
            let _ = self.connection.peer.send_notification(CancelNotification::new(self.opened.id.0.clone()));
        }
        self.connection.close().await;
        self.connection.listener.lock().end_turn();
        let home = self.home;
        let _ = tokio::task::spawn_blocking(move || drop(home)).await;
    }

    fn failed(&self, fault: &Fault) -> Error {
        let name = &self.name;
        let error = match fault {
            Fault::Refused(refusal) => match failure::kind(refusal, &ZonedDateTime::now()) {
                ErrorKind::Setup => Error::setup(format!("{name} is not logged in")).hint(self.profile.login_hint),
                ErrorKind::Work => Error::work(format!("{name} could not finish its turn")),
                waiting => model_failed(name).with_kind(waiting),
            },
            Fault::Silent(_) => Error::work(format!("{name} stalled"))
                .hint("raise `stall_timeout` if the project's commands are quiet for longer"),
            Fault::Gone(_) | Fault::LineTooLong => Error::work(format!("{name} could not finish its turn")),
        };
        self.connection.explain(error, fault)
    }
}

fn model_failed(name: &str) -> Error {
    Error::new(
        ErrorKind::ModelService { resets_at: None },
        format!("{name}'s model service is failing or out of quota"),
    )
}

fn judge(name: &str, response: &PromptResponse, turn: Turn) -> Result<Reply> {
    let stopped = |why: &str| Err(Error::work(format!("{name} stopped before it had finished")).cause(why));
    let receipt = turn.receipt.finish();
    match response.stop_reason {
        // With a receipt, the failure was overcome, or was a helper's.
        StopReason::EndTurn if turn.model_failed && receipt.is_err() => {
            let resets_at = failure::reset_in(&turn.last_words, &ZonedDateTime::now());
            Err(model_failed(name)
                .with_kind(ErrorKind::ModelService { resets_at })
                .cause(text::cut(&turn.last_words, 1000)))
        }
        StopReason::EndTurn if !turn.had_output => {
            Err(model_failed(name).cause("the turn ended with no output at all"))
        }
        StopReason::EndTurn => Ok(Reply { receipt }),
        StopReason::MaxTokens => stopped("the model reached its limit of tokens"),
        StopReason::MaxTurnRequests => stopped("it reached its limit of model calls for one turn"),
        StopReason::Refusal => stopped("the model refused to go on"),
        _ => stopped("the turn was cancelled"),
    }
}
