//! Keeps an eye on bib's open pull requests. CI results and a moving base do not show in the repository's
//! news, so they are polled for, with conditional requests that cost nothing while nothing changes.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;

use super::{IssueSnapshot, PullView, Rules};
use crate::error::Result;
use crate::github::GitHub;
use crate::model::{Branch, CommitId, IssueNumber, Job, PullNumber, PullState, RedJob};

/// Free requests still count against GitHub's limit for a minute, so many pull requests take turns.
const PULLS_PER_POLL: usize = 20;

#[derive(Default)]
pub struct Watch {
    open: BTreeMap<IssueNumber, Watched>,
    turn: usize,
}

struct Watched {
    number: PullNumber,
    /// `None` until the pull request has been read, and when it is not followed.
    seen: Option<Seen>,
}

struct Seen {
    head: CommitId,
    base_tip: Option<CommitId>,
    red: Vec<RedJob>,
}

impl Watch {
    pub fn issues(&self) -> impl Iterator<Item = IssueNumber> {
        self.open.keys().copied()
    }

    pub fn issue_of(&self, pull: PullNumber) -> Option<IssueNumber> {
        self.open.iter().find(|(_, watched)| watched.number == pull).map(|(issue, _)| *issue)
    }

    pub fn add(&mut self, issue: IssueNumber, number: PullNumber) {
        self.open.entry(issue).or_insert(Watched { number, seen: None });
    }

    pub fn remove(&mut self, issue: IssueNumber) {
        self.open.remove(&issue);
    }

    pub fn note(&mut self, snapshot: &IssueSnapshot, rules: &Rules) {
        let Some(thread) = &snapshot.thread else { return };
        let mut open = thread.on_branch.iter().filter(|pull| pull.state == PullState::Open);
        let known = snapshot.job.as_ref().and_then(Job::open_pull).map(|pull| pull.number);
        let Some(pull) = open.find(|pull| Some(pull.number) == known || rules.issue_of(pull).is_some()) else {
            return self.remove(snapshot.issue);
        };
        let seen = snapshot.pull.as_ref().map(|view| Seen {
            head: view.facts.head.clone(),
            base_tip: view.facts.base_tip.clone(),
            red: PullView::red(&view.ci).cloned().collect(),
        });
        self.open.insert(snapshot.issue, Watched { number: pull.number, seen });
    }

    /// The issues whose pull requests are not as they were last read.
    pub async fn changed(&mut self, github: &GitHub, base: &Branch) -> Result<Vec<IssueNumber>> {
        let followed: Vec<_> =
            self.open.iter().filter_map(|(issue, open)| Some((*issue, open.seen.as_ref()?))).collect();
        if followed.is_empty() {
            return Ok(Vec::new());
        }
        self.turn = (self.turn + PULLS_PER_POLL) % followed.len();
        let in_turn = followed.iter().cycle().skip(self.turn).take(PULLS_PER_POLL.min(followed.len()));
        let reddened = try_join_all(in_turn.map(|(issue, seen)| async move {
            let ci = github.ci(&seen.head).await?;
            Ok(Some(*issue).filter(|_| !PullView::red(&ci).eq(&seen.red)))
        }));
        let (bases, heads, reddened) =
            tokio::try_join!(github.tips(base.as_str()), github.tips(Branch::PREFIX), reddened)?;

        let base_tip = bases.into_iter().find(|(branch, _)| branch == base).map(|(_, tip)| tip);
        let has_moved = |(issue, seen): &&(IssueNumber, &Seen)| {
            let mut tips = heads.iter().filter(|(branch, _)| branch.issue() == Some(*issue)).peekable();
            seen.base_tip != base_tip || (tips.peek().is_some() && tips.all(|(_, tip)| *tip != seen.head))
        };
        let moved = followed.iter().filter(has_moved).map(|(issue, _)| *issue);
        Ok(moved.chain(reddened.into_iter().flatten()).collect())
    }
}
