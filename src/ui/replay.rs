//! A transcript as people read it. Unlike the live log it has prompts, reasoning and the output of tools.

use super::entry::{Entry, Mark};
use super::output::Page;
use super::words::{self, Clock};
use crate::event::Activity;

/// Lines shown from each end of a prompt or of a tool's output.
const ENDS: usize = 6;

impl Page {
    pub fn activity(&mut self, at: jiff::Timestamp, activity: &Activity, clock: &Clock) -> &mut Self {
        let entries: Vec<Entry> = match activity {
            Activity::Prompt { text } => {
                self.heading(&format!("Turn of {}", clock.date_and_time(at)));
                excerpt(Mark::Prompt, text)
            }
            Activity::Said { text } => Entry::lines(Mark::Said, text).collect(),
            Activity::Thought { text } => Entry::lines(Mark::Thought, text).collect(),
            Activity::Notice { text } => Entry::lines(Mark::Warning, text).collect(),
            Activity::ToolCall { title } => excerpt(Mark::Tool, title),
            Activity::ToolResult { title, failed, output } => {
                let failure = if *failed { format!("failed: {}", words::one_line(title)) } else { String::new() };
                excerpt(Mark::Detail, output).into_iter().chain(Entry::lines(Mark::Bad, &failure)).collect()
            }
            Activity::Plan { entries } => {
                let steps =
                    entries.iter().map(|step| format!("[{}] {}\n", if step.done { 'x' } else { ' ' }, step.text));
                Entry::lines(Mark::Info, &steps.collect::<String>()).collect()
            }
        };
        let time = clock.time_of_day(at);
        entries.iter().fold(self, |page, entry| page.entry(&time, entry))
    }
}

fn excerpt(mark: Mark, text: &str) -> Vec<Entry> {
    let mut entries: Vec<_> = Entry::lines(mark, text).collect();
    if entries.len() > 2 * ENDS + 1 {
        let note = format!("… {} more lines, which `--json` shows", entries.len() - 2 * ENDS);
        entries.splice(ENDS..entries.len() - ENDS, Entry::lines(mark, &note));
    }
    entries
}
