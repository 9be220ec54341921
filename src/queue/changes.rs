//! Keeps the backlog current: from the repository's list of changed issues while that is enough, and otherwise by starting over.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::backlog::{Backlog, Found};
use super::walk::fingerprint;
use super::{Queue, Reader, SkipReason};
use crate::config::TrustMode;
use crate::error::Result;
use crate::github::{Change, Summary};
use crate::marker;
use crate::model::{IssueNumber, IssueState, Login};
use crate::trust::Command;

/// Linking or unlinking a pull request makes no news, so now and then everything is looked at anew.
const SWEEP_EVERY: SignedDuration = SignedDuration::from_hours(6);
/// How far back a new scan looks for commands on issues that it would otherwise rule out.
const COMMANDS_SINCE: SignedDuration = SignedDuration::from_hours(30 * 24);
const TRUST_EVERY: SignedDuration = SignedDuration::from_mins(10);

impl Queue {
    /// Finds what a scan would rule out unseen: bib's own pull requests, and writers' commands.
    pub(super) async fn survey(&mut self, is_warm: bool) -> Result<()> {
        if let Some(issue) = self.pinned() {
            (self.backlog.scan.is_finished, self.backlog.priority_scan.is_finished) = (true, true);
            self.backlog.changed.insert(issue);
            return Ok(());
        }
        let Reader { github, rules, .. } = self.reader.clone();
        let is_command =
            |author: &Login, body: &str| rules.trust.is_writer(Some(author)) && Command::in_text(body).is_some();
        let commanded = async {
            if is_warm {
                Ok(BTreeSet::new())
            } else {
                github.commented(github.now() - COMMANDS_SINCE, is_command).await
            }
        };
        let first_page = async { if is_warm { Ok(()) } else { self.scan_on().await } };
        let (pulls, commanded, ()) = tokio::try_join!(github.open_pulls(), commanded, first_page)?;
        for pull in pulls {
            rules.issue_of(&pull).into_iter().for_each(|issue| self.watch.add(issue, pull.number));
        }
        self.backlog.changed.extend(self.watch.issues().chain(commanded));
        Ok(())
    }

    /// Asks what has changed, for free while nothing has. Returns those of the changed issues that a worker has.
    pub async fn poll(&mut self) -> Result<Vec<IssueNumber>> {
        self.read_changes().await?;
        let now = self.reader.github.now();
        self.backlog.reconsider(|skip| skip.until().is_some_and(|until| until <= now));
        Ok(self.backlog.changed.extract_if(.., |issue| self.busy.contains(issue)).collect())
    }

    /// Asks about bib's pull requests what the news leaves out.
    pub async fn poll_pulls(&mut self) -> Result<()> {
        self.backlog.changed.extend(self.watch.changed(&self.reader.github, &self.reader.rules.base).await?);
        Ok(())
    }

    pub(super) async fn read_changes(&mut self) -> Result<()> {
        let github = self.reader.github.clone();
        let mut feed = self.backlog.feed.clone();
        let changes = github.changes(&mut feed).await?;
        let now = github.now();
        // Before anybody's new words are judged, it must be known who has write access, and who can write at all.
        if changes.as_ref().is_none_or(|changes| !changes.is_empty()) || now > self.trust_read_at + TRUST_EVERY {
            self.read_trust().await?;
        }
        let is_stale =
            now > self.backlog.begun_at + SWEEP_EVERY || self.backlog.fingerprint != fingerprint(&self.reader.rules);
        match changes.filter(|_| !is_stale) {
            Some(changes) => changes.into_iter().for_each(|change| self.take_in(change)),
            None => self.sweep(now).await?,
        }
        self.backlog.feed = feed;
        Ok(())
    }

    async fn read_trust(&mut self) -> Result<()> {
        if self.reader.rules.trust.writers.is_some() {
            let writers = Some(self.reader.github.writers().await?);
            if writers != self.reader.rules.trust.writers {
                Arc::make_mut(&mut self.reader.rules).trust.writers = writers;
            }
        }
        let Reader { github, rules, .. } = &mut self.reader;
        if rules.trust.reads_everyone && rules.settings.trust != TrustMode::Anyone && !github.is_private().await? {
            Arc::make_mut(rules).trust.reads_everyone = false;
            self.reader.events.warn("the repository is public now, so strangers' issues wait for a writer's vouch");
        }
        self.trust_read_at = self.reader.github.now();
        Ok(())
    }

    /// Starts over, reading again every issue that a summary alone might rule out wrongly.
    async fn sweep(&mut self, now: Timestamp) -> Result<()> {
        self.backlog.reconsider(|skip| {
            !matches!(skip, SkipReason::HasPull(_) | SkipReason::LacksLabel(_) | SkipReason::Merged)
        });
        let mut fresh = Backlog::new(fingerprint(&self.reader.rules), now);
        let ready = self.backlog.entries().filter(|entry| matches!(entry.found, Found::Ready(_)));
        fresh.changed = ready.map(|entry| entry.summary.number).chain(self.busy.iter().copied()).collect();
        fresh.changed.append(&mut self.backlog.changed);
        self.backlog = fresh;
        let surveyed = self.survey(false).await;
        if surveyed.is_err() {
            // So that the next poll sweeps again.
            self.backlog.fingerprint.clear();
        }
        surveyed
    }

    fn take_in(&mut self, change: Change) {
        match change {
            Change::Pull { number, body } => {
                let issue = self.watch.issue_of(number).or_else(|| marker::pull_issue(&body, &self.reader.rules.names));
                issue.into_iter().for_each(|issue| self.look_at(issue));
            }
            Change::Issue { summary: Summary { number, .. }, .. } if self.pinned().is_some() => self.look_at(number),
            Change::Issue { summary, state, has_comments } => {
                let issue = summary.number;
                let has_job = self.reader.store.has_job(issue);
                if has_job || self.busy.contains(&issue) || (has_comments && state == IssueState::Open) {
                    self.look_at(issue);
                }
                match state {
                    IssueState::Open => self.backlog.update(summary),
                    IssueState::Closed => {
                        self.backlog.remove(issue);
                        self.backlog
                            .reconsider(|skip| matches!(skip, SkipReason::HasBlockers | SkipReason::HasSubIssues));
                    }
                }
            }
        }
    }
}
