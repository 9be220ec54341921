//! The dashboard's picture of a run, built from events and saved jobs alone. Its memory is bounded however
//! long the run and however talkative the agents.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::Timestamp;

use super::card::Card;
use crate::event::{Event, Queued};
use crate::model::{IssueNumber, Job};
use crate::ui::entry::{Entry, Mark};
use crate::ui::narrator::Narrator;
use crate::ui::summary::Stage;
use crate::ui::words::{Clock, one_line};

const DONE_SHOWN: usize = 50;
const MESSAGES_KEPT: usize = 100;

#[derive(Default)]
pub struct Board {
    /// The repository and its branch.
    pub place: String,
    /// The workspace's paths, as told at the start.
    pub opening: Vec<Entry>,
    /// Remaining, and the limit.
    pub quota: Option<(u32, u32)>,
    pub pause: Option<(String, Option<Timestamp>)>,
    pub idle: bool,
    pub cards: BTreeMap<IssueNumber, Card>,
    /// Done so long ago that they are only counted.
    pub shelved: BTreeSet<IssueNumber>,
    /// Kept apart, so that no amount of other news pushes a warning out.
    pub warnings: VecDeque<Message>,
    pub notes: VecDeque<Message>,
    /// The issues that this run has worked on.
    pub worked: BTreeSet<IssueNumber>,
    narrator: Narrator,
}

#[derive(Clone)]
pub struct Message {
    pub at: Timestamp,
    pub issue: Option<IssueNumber>,
    pub entries: Vec<Entry>,
}

impl Board {
    /// Returns what a log would say of the event.
    pub fn apply(&mut self, issue: Option<IssueNumber>, event: &Event, clock: &Clock) -> Vec<Entry> {
        let entries = self.narrator.tell(issue, event, clock);
        match event {
            Event::Started { repo, branch, .. } => {
                self.place = one_line(&format!("{repo} ({branch})"));
                self.opening.clone_from(&entries);
            }
            Event::Warning(_) => remember(&mut self.warnings, issue, &entries, clock),
            Event::Info(_) if issue.is_none() => remember(&mut self.notes, issue, &entries, clock),
            Event::Queue(queue) => self.line_up(queue),
            Event::Idle => self.idle = true,
            Event::Phase(_) => self.idle = false,
            Event::Quota { remaining, limit } => self.quota = Some((*remaining, *limit)),
            Event::Paused { reason, until } => self.pause = Some((one_line(reason), *until)),
            Event::Resumed => self.pause = None,
            _ => {}
        }
        let issue = if let Event::Saved(job) = event { Some(job.number()) } else { issue };
        if let Some(issue) = issue {
            self.apply_to_card(issue, event, &entries, clock);
        }
        entries
    }

    fn apply_to_card(&mut self, issue: IssueNumber, event: &Event, entries: &[Entry], clock: &Clock) {
        if matches!(event, Event::Phase(_) | Event::Saved(_) | Event::Finished { .. }) {
            self.shelved.remove(&issue);
            self.cards.entry(issue).or_default();
        }
        match self.cards.get_mut(&issue) {
            Some(card) => card.apply(event, entries, clock),
            None if matches!(event, Event::Info(_)) => remember(&mut self.notes, Some(issue), entries, clock),
            None => {}
        }
        if let Event::Finished { job, .. } = event {
            self.worked.extend(job.as_ref().map(|job| job.number()));
            self.tidy();
        }
    }

    /// Adds a job from disk, unless an event has already told something newer.
    pub fn load(&mut self, job: &Job, clock: &Clock) {
        let card = self.cards.entry(job.number()).or_default();
        if card.job.is_none() && card.live.is_none() {
            *card = Card { place: card.place, ..Card::saved(job, clock) };
        }
        if self.cards.len().is_multiple_of(4 * DONE_SHOWN) {
            self.tidy();
        }
    }

    fn line_up(&mut self, queue: &[Queued]) {
        self.cards.values_mut().for_each(|card| card.place = None);
        for (place, queued) in queue.iter().enumerate() {
            let card = self.cards.entry(queued.issue).or_default();
            card.title = one_line(&queued.title);
            card.place = Some(place).filter(|_| card.live.is_none());
        }
        self.tidy();
    }

    /// Drops the cards that stand for nothing any more, and shelves the oldest of those that are done.
    pub fn tidy(&mut self) {
        self.cards.retain(|_, card| card.job.is_some() || card.live.is_some() || card.place.is_some());
        let done: Vec<_> = self.in_order().into_iter().filter(|(stage, _)| *stage == Stage::Done).collect();
        for (_, issue) in done.into_iter().skip(DONE_SHOWN) {
            self.cards.remove(&issue);
            self.shelved.insert(issue);
        }
    }

    /// Top to bottom: by stage, then the queue in its order and what is done from the latest.
    pub fn in_order(&self) -> Vec<(Stage, IssueNumber)> {
        let mut cards: Vec<_> = self.cards.iter().collect();
        cards.sort_by_key(|(issue, card)| {
            let latest = (card.stage() == Stage::Done).then_some(Reverse((card.updated, **issue)));
            (card.stage(), card.place.unwrap_or(usize::MAX), latest)
        });
        cards.into_iter().map(|(issue, card)| (card.stage(), *issue)).collect()
    }

    pub fn is_working(&self) -> bool {
        self.cards.values().any(|card| card.live.is_some())
    }

    /// Oldest first.
    pub fn messages(&self) -> Vec<&Message> {
        let mut messages: Vec<_> = self.notes.iter().chain(&self.warnings).collect();
        messages.sort_by_key(|message| message.at);
        messages
    }

    /// What is left on the terminal once the dashboard has gone: the paths, the messages and the results.
    pub fn summary(&self, clock: &Clock) -> String {
        let render = |at, issue, entries: &[Entry]| {
            crate::ui::plain::render(issue, entries, &Clock { now: at, zone: clock.zone.clone() })
        };
        let messages = self.messages();
        let mut text = render(messages.first().map_or(clock.now, |first| first.at), None, &self.opening);
        text.extend(messages.iter().map(|message| render(message.at, message.issue, &message.entries)));
        for (issue, card) in &self.cards {
            let Some(job) = card.job.as_ref().filter(|_| self.worked.contains(issue)) else { continue };
            let outcome = format!("{}: {}\n{}", job.summary.stage, job.summary.note, job.url);
            let entries = Entry::lines(Mark::Heading, &card.title).chain(Entry::lines(Mark::Detail, &outcome));
            text += &render(card.updated, Some(*issue), &entries.collect::<Vec<_>>());
        }
        if !self.opening.is_empty() {
            let pause = self.pause.iter().map(|(reason, until)| crate::ui::narrator::pause(reason, *until, clock));
            let issues = crate::ui::words::count(self.worked.len(), "issue");
            let closing = pause.chain([format!("worked on {issues}; `bib status` lists every job")]);
            let entries: Vec<_> = Entry::lines(Mark::Info, &closing.collect::<Vec<_>>().join("\n")).collect();
            text += &render(clock.now, None, &entries);
        }
        text
    }
}

/// A message that comes again moves to the end.
fn remember(messages: &mut VecDeque<Message>, issue: Option<IssueNumber>, entries: &[Entry], clock: &Clock) {
    messages.retain(|message| message.issue != issue || message.entries != entries);
    messages.push_back(Message { at: clock.now, issue, entries: entries.to_vec() });
    messages.drain(..messages.len().saturating_sub(MESSAGES_KEPT));
}
