//! The agent's process, and the JSON-RPC connection over its pipes.
//!
//! The protocol crate queues without bound and hangs up on a byte that is not UTF-8. So bib reads the lines
//! itself, and hands updates, which are nearly all of the traffic, straight to the listener: the next line is read
//! only once the last is dealt with, and every update is in before the reply that follows it.

use std::borrow::Cow;
use std::io;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use agent_client_protocol::v1::schema::{AgentRequest, SessionNotification};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{self as acp, JsonRpcRequest};
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::callbacks::Callbacks;
use super::failure;
use super::listener::Shared;
use crate::error::Error;
use crate::process::{Child, Ending};
use crate::text;

const MAX_LINE_MB: usize = 64;
const MAX_LOG_LINE_BYTES: usize = 16 << 10;
/// For the pipes to run dry after the process has gone, or the reverse.
const SETTLE: Duration = Duration::from_secs(1);
/// Codex takes two seconds to end its commands and exit.
const EXIT_GRACE: Duration = Duration::from_secs(3);

/// Why a request got no result.
#[derive(Debug)]
pub enum Fault {
    Refused(acp::Error),
    /// With its ending, unless it merely closed its output.
    Gone(Option<Ending>),
    Silent(Duration),
    LineTooLong,
}

pub struct Connection {
    pub peer: ConnectionTo<acp::Agent>,
    pub listener: Shared,
    child: Child,
    callbacks: Arc<Callbacks>,
    hang_up: Option<oneshot::Sender<()>>,
    log_reader: JoinSet<()>,
    _tasks: JoinSet<()>,
}

impl Connection {
    pub async fn open(mut child: Child, listener: Shared, callbacks: Callbacks) -> io::Result<Self> {
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("the agent has no pipes"));
        };
        let mut tasks = JoinSet::new();
        let (forward, mut forwarded) = mpsc::channel(1);
        tasks.spawn(read_messages(stdout, listener.clone(), forward));
        let mut log_reader = JoinSet::new();
        log_reader.spawn(read_log(stderr, listener.clone()));
        let incoming = futures_util::stream::poll_fn(move |cx| forwarded.poll_recv(cx).map(|line| line.map(Ok)));
        let outgoing = futures_util::sink::unfold(stdin, async |mut stdin, line: String| {
            // An agent that has gone is noticed by its output and its exit, which say more.
            let _ = stdin.write_all((line + "\n").as_bytes()).await;
            Ok::<_, io::Error>(stdin)
        });

        let callbacks = Arc::new(callbacks);
        let answerer = callbacks.clone();
        let client = acp::Client.v1().on_receive_request(
            async move |request: AgentRequest, responder: Responder, peer: ConnectionTo<acp::Agent>| {
                // Handlers run one at a time, and waiting for a terminal must hold up no other.
                let callbacks = answerer.clone();
                peer.spawn(
                    async move { responder.respond_with_result(callbacks.answer(request).await.map_err(Into::into)) },
                )
            },
            acp::on_receive_request!(),
        );
        let (connected, peer) = oneshot::channel();
        let (hang_up, hung_up) = oneshot::channel();
        tasks.spawn(async move {
            let serve = client.connect_with(acp::Lines::new(outgoing, incoming), async |peer| {
                let _ = connected.send(peer);
                let _ = hung_up.await;
                Ok(())
            });
            if let Err(error) = serve.await {
                tracing::debug!(%error, "the connection to the agent ended");
            }
        });
        let peer = peer.await.map_err(io::Error::other)?;
        Ok(Self { peer, listener, child, callbacks, hang_up: Some(hang_up), log_reader, _tasks: tasks })
    }

    /// Waits for the result for as long as the agent lives and is never silent for `stall_timeout`.
    pub async fn request<R: JsonRpcRequest>(
        &mut self,
        request: R,
        stall_timeout: Duration,
    ) -> Result<R::Response, Fault> {
        self.listener.lock().heard_at = Instant::now();
        let mut reply = pin!(self.peer.send_request(request).block_task());
        let result = tokio::select! {
            result = &mut reply => Some(result),
            _ = self.child.wait() => timeout(SETTLE, reply).await.ok(),
            silence = stall(&self.listener, stall_timeout) => return Err(Fault::Silent(silence)),
        };
        match result {
            Some(Ok(response)) => Ok(response),
            _ if self.listener.lock().line_too_long => Err(Fault::LineTooLong),
            Some(Err(error)) if !acp::is_incoming_transport_closed(&error) && self.peer.termination().is_none() => {
                Err(Fault::Refused(error))
            }
            _ => {
                // Its last words on stderr say why.
                let _ = timeout(SETTLE, self.log_reader.join_next()).await;
                Err(Fault::Gone(timeout(SETTLE, self.child.wait()).await.ok()))
            }
        }
    }

    /// Sends what is queued, closes the agent's input, and ends whatever does not then leave by itself.
    pub async fn close(&mut self) {
        self.hang_up.take();
        let _ = timeout(EXIT_GRACE, self.child.wait()).await;
        tokio::join!(self.child.end(SETTLE), self.callbacks.end_terminals());
    }

    /// Adds the fault to `error` as its cause, with secrets masked.
    pub fn explain(&self, error: Error, fault: &Fault) -> Error {
        let listener = self.listener.lock();
        let cause = match fault {
            Fault::Refused(refusal) => {
                return error.cause(text::cut(&listener.mask(&failure::describe(refusal)), 1000));
            }
            Fault::Gone(Some(ending)) => format!("its program ended: {ending}"),
            Fault::Gone(None) => "it closed its output".into(),
            Fault::Silent(time) => {
                format!("it sent nothing for {:#}", jiff::SignedDuration::try_from(*time).unwrap_or_default())
            }
            Fault::LineTooLong => format!("it sent a line of over {MAX_LINE_MB} MB"),
        };
        let error = error.cause(cause);
        match listener.logged() {
            log if log.is_empty() => error,
            log => error.cause(format!("it logged:\n{log}")),
        }
    }
}

async fn stall(listener: &Shared, stall_timeout: Duration) -> Duration {
    loop {
        let (silence, patience) = {
            let listener = listener.lock();
            (listener.heard_at.elapsed(), listener.patience(stall_timeout))
        };
        match patience.checked_sub(silence) {
            // The end of a tool call shortens the wait.
            Some(left) => sleep(left.min(stall_timeout)).await,
            None => return patience,
        }
    }
}

/// The next line, or its next `max_bytes`.
async fn next_line(pipe: &mut BufReader<impl AsyncRead + Unpin>, max_bytes: usize) -> Option<Vec<u8>> {
    // A buffer full of lines would otherwise keep the thread from other tasks.
    tokio::task::coop::consume_budget().await;
    let mut line = Vec::new();
    pipe.take(max_bytes as u64).read_until(b'\n', &mut line).await.ok().filter(|&read| read > 0).map(|_| line)
}

async fn read_log(stderr: impl AsyncRead + Unpin, listener: Shared) {
    let mut stderr = BufReader::new(stderr);
    while let Some(line) = next_line(&mut stderr, MAX_LOG_LINE_BYTES).await {
        listener.lock().log(&String::from_utf8_lossy(&line));
    }
}

async fn read_messages(stdout: impl AsyncRead + Unpin, listener: Shared, forward: mpsc::Sender<String>) {
    #[derive(Deserialize)]
    struct Message<'a> {
        id: Option<&'a RawValue>,
        method: Option<Cow<'a, str>>,
        #[serde(borrow)]
        params: Option<&'a RawValue>,
    }

    let mut stdout = BufReader::with_capacity(64 << 10, stdout);
    while let Some(line) = next_line(&mut stdout, (MAX_LINE_MB << 20) + 1).await {
        if line.len() > MAX_LINE_MB << 20 && !line.ends_with(b"\n") {
            listener.lock().line_too_long = true;
            return;
        }
        let line = String::from_utf8_lossy(&line);
        let line = mend_surrogates(&line);
        let Ok(message) = serde_json::from_str::<Message>(&line) else {
            listener.lock().log(&line[..line.floor_char_boundary(MAX_LOG_LINE_BYTES)]);
            continue;
        };
        listener.lock().heard_at = Instant::now();
        if message.id.is_some() {
            // After bib has hung up, reading on lets the agent finish in peace.
            let _ = forward.send(line.trim_end().into()).await;
        } else if let (Some("session/update"), Some(params)) = (message.method.as_deref(), message.params)
            && let Ok(notification) = serde_json::from_str::<SessionNotification>(params.get())
        {
            listener.lock().update(notification.update);
        }
    }
}

/// JavaScript may cut a string inside a character, and Rust refuses the half, with the whole message.
fn mend_surrogates(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})").unwrap()
    });
    if !json.contains("\\ud") && !json.contains("\\uD") {
        return json.into();
    }
    ESCAPE.replace_all(json, |found: &Captures| if found.get(1).is_some() { "\u{fffd}" } else { &found[0] }.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_character_spoils_only_itself() {
        let mended: String = serde_json::from_str(&mend_surrogates(r#""\ude00 \ud83d\ude00 \\ud83d \ud83d""#)).unwrap();
        assert_eq!(mended, "\u{fffd} 😀 \\ud83d \u{fffd}");
    }
}
