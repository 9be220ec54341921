//! Tells news from repetition. The daemon reports its state at every poll; a log mentions only changes.

use std::collections::HashMap;

use crate::event::{Event, Phase};
use crate::model::IssueNumber;

#[derive(Default)]
pub struct Repeats {
    idle: bool,
    /// Of the last event, if it was one. Requests that are made together fail together.
    warning: Option<(Option<IssueNumber>, String)>,
    pause: Option<String>,
    /// In tenths of the limit.
    quota: Option<u64>,
    queue: Vec<IssueNumber>,
    phases: HashMap<Option<IssueNumber>, Phase>,
}

impl Repeats {
    pub fn is_news(&mut self, issue: Option<IssueNumber>, event: &Event) -> bool {
        let last_warning = self.warning.take();
        match event {
            Event::Warning(words) => Some(&*self.warning.insert((issue, words.clone()))) != last_warning.as_ref(),
            Event::Idle => !std::mem::replace(&mut self.idle, true),
            Event::Paused { reason, .. } => self.pause.replace(reason.clone()).as_ref() != Some(reason),
            Event::Resumed => self.pause.take().is_some(),
            Event::Quota { remaining, limit } => {
                let tenths = (u64::from(*remaining) * 10).checked_div(u64::from(*limit));
                std::mem::replace(&mut self.quota, tenths) != tenths
            }
            Event::Queue(queue) => {
                let before = std::mem::replace(&mut self.queue, queue.iter().map(|queued| queued.issue).collect());
                self.queue.iter().any(|issue| !before.contains(issue))
            }
            Event::Phase(phase) => {
                self.idle = false;
                self.phases.insert(issue, *phase) != Some(*phase)
            }
            Event::Finished { .. } => {
                self.phases.remove(&issue);
                true
            }
            _ => true,
        }
    }
}
