//! The log for programs: one JSON object a line, with `timestamp`, `level`, `event`, `message` and, where
//! there is one, `issue`.
//!
//! The subscriber is not the global one. Libraries' traces, which may hold requests and prompts, thus never
//! reach the log.

use parking_lot::Mutex;
use tracing::{Dispatch, dispatcher, error, info, warn};
use tracing_subscriber::fmt::MakeWriter;

use super::repeats::Repeats;
use crate::error::Error;
use crate::event::{Activity, Event};
use crate::model::IssueNumber;

fn dispatch(writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) -> Dispatch {
    let format = tracing_subscriber::fmt().with_writer(writer).log_internal_errors(false).json();
    format.flatten_event(true).with_target(false).with_current_span(false).with_span_list(false).finish().into()
}

pub fn reader(
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
) -> impl Fn(Option<IssueNumber>, &Event) + Send + Sync {
    let (dispatch, repeats) = (dispatch(writer), Mutex::new(Repeats::default()));
    move |issue, event| {
        if repeats.lock().is_news(issue, event) {
            dispatcher::with_default(&dispatch, || log(issue.map(|issue| issue.0), event));
        }
    }
}

pub fn log_error(writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static, error: &Error) {
    dispatcher::with_default(&dispatch(writer), || {
        error!(event = "error", hint = error.hint, message = error.to_string());
    });
}

/// The name that a value has in `bib status`.
fn name_of(value: impl serde::Serialize) -> Option<String> {
    serde_json::to_value(value).ok()?.as_str().map(String::from)
}

fn log(issue: Option<u32>, event: &Event) {
    match event {
        Event::Started { repo, branch, directory, state_directory, sandbox } => {
            let (directory, state_directory) = (directory.display(), state_directory.display());
            info!(event = "started", %repo, %branch, %directory, %state_directory, sandbox, "started");
        }
        Event::Info(message) => info!(event = "info", issue, message),
        Event::Warning(message) => warn!(event = "warning", issue, message),
        Event::Phase(phase) => info!(event = "step", issue, step = name_of(phase), "{phase}"),
        Event::Agent(activity) => log_activity(issue, activity),
        Event::CheckStarted { name } => info!(event = "check_started", issue, check = name, "running a check"),
        Event::CheckFinished { name, outcome, seconds } => {
            info!(event = "check_finished", issue, check = name, outcome = name_of(outcome), seconds, "{outcome}");
        }
        Event::Spent(usage) => {
            info!(event = "spent", issue, tokens = usage.tokens, usd = usage.usd, seconds = usage.seconds, "spent");
        }
        Event::Saved(_) => {}
        Event::Finished { summary, job } => {
            let status = job.as_ref().and_then(|job| name_of(job.progress.status));
            let url = job.as_ref().and_then(|job| job.url.as_deref());
            info!(event = "finished", issue, status, url, message = summary);
        }
        Event::PullOpened { url } => info!(event = "pull_opened", issue, url, "opened a pull request"),
        Event::NeedsPerson { reason } => warn!(event = "needs_person", issue, message = reason),
        Event::Queue(queue) => {
            let next = queue.first().map(|queued| queued.issue.0);
            info!(event = "queue", next, length = queue.len(), "issues are ready");
        }
        Event::Idle => info!(event = "idle", "nothing to do for now"),
        Event::Quota { remaining, limit } => info!(event = "quota", remaining, limit, "GitHub's hourly quota"),
        Event::Paused { reason, until } => {
            warn!(event = "paused", until = until.map(tracing::field::display), message = reason);
        }
        Event::Resumed => info!(event = "resumed", "resumed"),
    }
}

/// Prompts, reasoning and the output of tools stay in the private transcript: logs are often shipped elsewhere.
fn log_activity(issue: Option<u32>, activity: &Activity) {
    match activity {
        Activity::Said { text } => info!(event = "said", issue, message = text),
        Activity::Notice { text } => info!(event = "notice", issue, message = text),
        Activity::ToolCall { title } => info!(event = "tool_call", issue, message = title),
        Activity::ToolResult { title, failed, .. } => info!(event = "tool_result", issue, failed, message = title),
        Activity::Plan { entries } => {
            let next = entries.iter().find(|entry| !entry.done).map_or("done", |entry| &entry.text);
            let done = entries.iter().filter(|entry| entry.done).count();
            info!(event = "plan", issue, done, steps = entries.len(), message = next);
        }
        Activity::Prompt { .. } | Activity::Thought { .. } => {}
    }
}
