//! Runs the operator's `notify` command, with a JSON event on stdin, when bib pauses, waits for a person or
//! opens a pull request.

use std::sync::OnceLock;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio_util::task::TaskTracker;

use super::RepoConfig;
use crate::event::{Event, Events};
use crate::process::Command;

const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Notifier {
    running: TaskTracker,
}

impl Notifier {
    /// Adds the command, if there is one, to the readers of `events`.
    pub fn attach(&self, config: &RepoConfig, events: Events) -> Events {
        let Some((program, arguments)) = config.settings.notify.split_first() else { return events };
        let (program, arguments, running, log) =
            (program.clone(), arguments.to_vec(), self.running.clone(), events.clone());
        // The present name is known only once GitHub has answered, and a pause may come before that.
        let (repo, configured) = (OnceLock::new(), config.address.repo.clone());
        events.with_reader(move |issue, event| {
            if let Event::Started { repo: name, .. } = event {
                repo.get_or_init(|| name.clone());
            }
            let Some(mut message) = message(event) else { return };
            (message["repo"], message["issue"], message["at"]) =
                (json!(repo.get().unwrap_or(&configured)), json!(issue), json!(Timestamp::now()));
            let command = Command::new(&program).args(&arguments).input(format!("{message}\n")).deadline(DEADLINE);
            let log = log.clone();
            running.spawn(async move {
                let output = command.output().await;
                if !output.success() {
                    log.warn(format!("the `notify` command failed ({}): {}", output.ending, output.stderr.trim()));
                }
            });
        })
    }

    /// Lets the commands that are running finish.
    pub async fn finish(self) {
        self.running.close();
        self.running.wait().await;
    }
}

fn message(event: &Event) -> Option<Value> {
    match event {
        Event::Paused { reason, until } => Some(json!({ "event": "paused", "reason": reason, "until": until })),
        Event::NeedsPerson { reason } => Some(json!({ "event": "waiting", "reason": reason })),
        Event::PullOpened { url } => Some(json!({ "event": "pull_request_opened", "url": url })),
        _ => None,
    }
}
