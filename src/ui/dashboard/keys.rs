//! What the operator is looking at, and what each key does to it. Keys only ask: the daemon decides.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::board::Board;
use super::card::Card;
use crate::model::{Directive, IssueNumber};
use crate::ui::summary::Stage;

const PAGE: usize = 10;

#[derive(Debug, Default)]
pub struct Focus {
    pub selected: Option<IssueNumber>,
    /// Until the operator chooses, the selection follows the work.
    chosen: bool,
    /// Rows back from the end of the feed, or of the messages.
    pub scroll: usize,
    /// Where the feed ended when scrolling began, so that new lines do not move what is being read.
    pub end: Option<usize>,
    pub overlay: Option<Overlay>,
    /// The answer to the last key.
    pub reply: Option<String>,
    pub stopping: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overlay {
    Help,
    Messages,
    ConfirmDiscard(IssueNumber),
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    Send(Directive),
    Open(IssueNumber),
    Quit,
    /// Ctrl-C, which raw mode keeps the terminal from turning into a signal.
    Interrupt,
}

/// A key that acts on the selected issue.
pub struct Action {
    pub key: &'static str,
    pub name: &'static str,
    pub help: &'static str,
    pub applies: fn(&Card) -> bool,
    effect: fn(IssueNumber) -> Effect,
}

pub const ACTIONS: [Action; 6] = [
    Action {
        key: "n",
        name: "start now",
        help: "put a queued issue first",
        applies: |card| card.stage() == Stage::Queued,
        effect: |issue| Effect::Send(Directive::Start { issue }),
    },
    Action {
        key: "s",
        name: "stop",
        help: "stop the agent; its edits are kept",
        applies: |card| card.live.is_some(),
        effect: |issue| Effect::Send(Directive::Stop { issue }),
    },
    Action {
        key: "r",
        name: "retry",
        help: "try a failed or blocked job again",
        applies: |card| card.live.is_none() && card.job.as_ref().is_some_and(|job| job.can_retry),
        effect: |issue| Effect::Send(Directive::Retry { issue: Some(issue), fresh: false }),
    },
    Action {
        key: "a",
        name: "approve",
        help: "approve a plan, or publish a change that waits",
        applies: |card| card.live.is_none() && card.job.as_ref().is_some_and(|job| job.can_approve),
        effect: |issue| Effect::Send(Directive::Approve { issue, partial: false }),
    },
    Action {
        key: "d",
        name: "discard",
        help: "discard a job's work; asks first",
        applies: |card| card.live.is_none() && card.job.as_ref().is_some_and(|job| job.can_discard),
        effect: |issue| Effect::Send(Directive::Discard { issue }),
    },
    Action {
        key: "o",
        name: "open",
        help: "open the pull request or issue in the browser",
        applies: |_| true,
        effect: Effect::Open,
    },
];

impl Focus {
    /// Keeps the selection on an issue that is on the board.
    pub fn settle(&mut self, board: &Board) {
        let card = self.selected.and_then(|issue| board.cards.get(&issue));
        self.chosen &= card.is_some();
        if !self.chosen && card.is_none_or(|card| card.live.is_none() && board.is_working()) {
            self.selected = board.in_order().first().map(|(_, issue)| *issue);
            self.end = None;
        }
    }

    pub fn press(&mut self, key: KeyEvent, board: &Board) -> Option<Effect> {
        self.reply = None;
        if !(key.modifiers - KeyModifiers::SHIFT).is_empty() {
            return (key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char('c'))
                .then_some(Effect::Interrupt);
        }
        match (self.overlay, key.code) {
            (Some(Overlay::ConfirmDiscard(issue)), KeyCode::Char('y' | 'Y')) => {
                self.overlay = None;
                self.reply = Some(format!("#{issue}: asked to discard"));
                return Some(Effect::Send(Directive::Discard { issue }));
            }
            (None | Some(Overlay::Messages), KeyCode::PageUp) => self.scroll += PAGE,
            (None | Some(Overlay::Messages), KeyCode::PageDown) => self.scroll = self.scroll.saturating_sub(PAGE),
            (Some(_), _) => (self.overlay, self.scroll) = (None, 0),
            (None, KeyCode::Char('q')) => return Some(Effect::Quit),
            (None, KeyCode::Char('?')) => self.overlay = Some(Overlay::Help),
            (None, KeyCode::Char('m')) => (self.overlay, self.scroll) = (Some(Overlay::Messages), 0),
            (None, KeyCode::Up | KeyCode::Char('k')) => self.step(-1, board),
            (None, KeyCode::Down | KeyCode::Char('j')) => self.step(1, board),
            (None, KeyCode::Home) => self.step(isize::MIN, board),
            (None, KeyCode::End) => self.step(isize::MAX, board),
            (None, KeyCode::Char(key)) => return self.act(key, board),
            (None, _) => {}
        }
        None
    }

    fn step(&mut self, by: isize, board: &Board) {
        let order = board.in_order();
        let at = order.iter().position(|(_, issue)| Some(*issue) == self.selected).unwrap_or(0);
        self.selected = order.get(at.saturating_add_signed(by)).or(order.last()).map(|(_, issue)| *issue);
        (self.chosen, self.scroll, self.end) = (true, 0, None);
    }

    fn act(&mut self, key: char, board: &Board) -> Option<Effect> {
        let action = ACTIONS.iter().find(|action| action.key.starts_with(key))?;
        let (&issue, card) = board.cards.get_key_value(&self.selected?)?;
        if !(action.applies)(card) {
            self.reply = Some(format!("#{issue}: `{}` does not apply ({})", action.name, card.note()));
            return None;
        }
        match (action.effect)(issue) {
            Effect::Send(Directive::Discard { issue }) => {
                self.overlay = Some(Overlay::ConfirmDiscard(issue));
                None
            }
            effect => {
                self.reply = Some(format!("#{issue}: asked to {}", action.name));
                Some(effect)
            }
        }
    }
}
