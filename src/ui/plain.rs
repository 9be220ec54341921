//! The scrolling log for people. Every line names its issue, so jobs that run at once can be told apart.

use anstyle::AnsiColor;
use parking_lot::Mutex;

use super::entry::Entry;
use super::narrator::Narrator;
use super::output;
use super::words::Clock;
use crate::event::Event;
use crate::model::IssueNumber;

pub fn reader() -> impl Fn(Option<IssueNumber>, &Event) + Send + Sync {
    let narrator = Mutex::new(Narrator::default());
    move |issue, event| {
        let clock = Clock::system();
        let entries = narrator.lock().tell(issue, event, &clock);
        if !entries.is_empty() {
            output::to_stderr(&render(issue, &entries, &clock));
        }
    }
}

pub fn render(issue: Option<IssueNumber>, entries: &[Entry], clock: &Clock) -> String {
    use AnsiColor::{Blue, Cyan, Green, Magenta, Yellow};
    const COLOURS: [AnsiColor; 5] = [Blue, Magenta, Cyan, Green, Yellow];
    let label = issue.map_or_else(String::new, |IssueNumber(number)| {
        let colour = COLOURS[number as usize % COLOURS.len()].on_default();
        format!("{colour}#{number:<3}{colour:#} ")
    });
    let time = clock.time_of_day(clock.now);
    entries.iter().map(|entry| entry.styled(&time, &label)).collect()
}
