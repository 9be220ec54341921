//! Gives every pause one beginning and one end, for all readers of events.
//!
//! Pauses have two sources that do not know of each other. The daemon says when its own are over. A rate limit
//! is announced by each request that meets it, and only names the time at which it will lift.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::event::{Event, Events};

/// Those in force, the latest last.
#[derive(Default)]
struct Pauses(Vec<(String, Option<Timestamp>)>);

impl Pauses {
    /// Returns whether the pause is news.
    fn begin(&mut self, reason: &str, until: Option<Timestamp>) -> bool {
        let is_news = self.0.last().is_none_or(|(latest, _)| latest != reason);
        self.0.retain(|(known, _)| known != reason);
        self.0.push((reason.into(), until));
        is_news
    }

    /// Lifts the pauses that were to last until `now`. Returns what holds instead, if that has changed.
    fn lift(&mut self, now: Timestamp) -> Option<Event> {
        let latest = self.0.last().cloned();
        self.0.retain(|(_, until)| until.is_none_or(|until| until > now));
        let rest = self.0.last().cloned();
        (rest != latest).then(|| rest.map_or(Event::Resumed, |(reason, until)| Event::Paused { reason, until }))
    }
}

pub fn relay(readers: Events) -> Events {
    let (pauses, runtime) = (Arc::new(Mutex::new(Pauses::default())), tokio::runtime::Handle::current());
    Events::default().with_reader(move |issue, event| {
        let is_news = match event {
            Event::Paused { reason, until } => {
                if let Some(until) = *until {
                    let (pauses, readers) = (pauses.clone(), readers.clone());
                    runtime.spawn(async move {
                        tokio::time::sleep(until.duration_since(Timestamp::now()).try_into().unwrap_or_default()).await;
                        let change = pauses.lock().lift(until);
                        change.into_iter().for_each(|event| readers.emit(event));
                    });
                }
                pauses.lock().begin(reason, *until)
            }
            Event::Resumed => {
                pauses.lock().0.clear();
                true
            }
            _ => true,
        };
        if is_news {
            issue.map_or_else(|| readers.clone(), |issue| readers.about(issue)).emit(event.clone());
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_rate_limit_is_told_once_and_lifts_with_its_last_request() {
        let mut pauses = Pauses::default();
        assert_eq!([10, 12].map(|until| pauses.begin("rate limit", Some(second(until)))), [true, false]);
        assert_eq!([10, 12, 13].map(|now| pauses.lift(second(now))), [None, Some(Event::Resumed), None]);
        assert!(pauses.begin("rate limit", Some(second(20))));
    }

    #[test]
    fn a_longer_pause_comes_back_into_view() {
        let mut pauses = Pauses::default();
        pauses.begin("disk", None);
        pauses.begin("rate limit", Some(second(10)));
        assert_eq!(pauses.lift(second(10)), Some(Event::Paused { reason: "disk".into(), until: None }));
    }
}
