//! The claims that count on one issue, and what follows from them.

use jiff::{SignedDuration, Timestamp};

use crate::github::{Comment, Thread};
use crate::marker;
use crate::model::{Claim, ClaimStatus, CommentId, Progress, RepoName, Token};
use crate::trust::Trust;

/// Whatever a claim says, it lapses this long after its comment last changed.
const LONGEST_LEASE: SignedDuration = SignedDuration::from_hours(24);

pub struct Posted<'a> {
    pub claim: Claim,
    pub comment: &'a Comment,
}

impl Posted<'_> {
    pub fn expires_at(&self) -> Timestamp {
        self.claim.expires_at.min(self.comment.written_at() + LONGEST_LEASE)
    }

    pub fn is_live(&self, now: Timestamp) -> bool {
        self.claim.status == ClaimStatus::Working && self.expires_at() > now
    }
}

/// Oldest first.
pub struct Claims<'a>(Vec<Posted<'a>>);

impl<'a> Claims<'a> {
    /// `names` are those that the repository goes by.
    pub fn read(thread: &'a Thread, trust: &Trust, names: &[RepoName]) -> Self {
        // A contributor cannot tell who the writers are, and does better to heed a claim than to ignore it.
        let counts = |comment: &&Comment| trust.may_be_instance(comment) || trust.writers.is_none();
        let posted = |comment: &'a Comment| Some(Posted { claim: marker::claim(&comment.body)?, comment });
        let is_for_it = |posted: &Posted| posted.claim.issue == thread.number() && names.contains(&posted.claim.repo);
        let mut claims: Vec<_> = thread.comments.iter().filter(counts).filter_map(posted).filter(is_for_it).collect();
        // A record can vouch for text, so it takes more than a lease does: see `Trust::note`.
        for Posted { claim, comment } in &mut claims {
            let is_writers = comment.viewer_did_author || trust.is_writer(comment.author.as_ref());
            match &mut claim.job {
                Some(_) if is_writers => {}
                Some(record) if trust.may_be_instance(comment) => (record.named_at, record.answered_at) = (None, None),
                record => *record = None,
            }
        }
        Self(claims)
    }

    pub fn find(&self, token: &Token) -> Option<&Posted<'a>> {
        self.0.iter().find(|posted| posted.claim.token == *token)
    }

    fn others<'b>(&'b self, ours: Option<&'b Token>) -> impl Iterator<Item = &'b Posted<'a>> {
        self.0.iter().filter(move |posted| Some(&posted.claim.token) != ours)
    }

    /// The live claim that keeps us off. While ours is live too, none does: an election settles that.
    pub fn rival<'b>(&'b self, ours: Option<&'b Token>, now: Timestamp) -> Option<&'b Posted<'a>> {
        let stands = ours.and_then(|token| self.find(token)).is_some_and(|own| own.is_live(now));
        self.others(ours).find(|posted| !stands && posted.is_live(now))
    }

    /// How many claims beat `ours`, which is comment `id`.
    pub fn ahead_of(&self, ours: &Claim, id: CommentId, now: Timestamp) -> usize {
        let revision = |claim: &Claim| claim.job.as_ref().map(|record| record.revision);
        let beats = |other: &&Posted| match other.claim.status {
            ClaimStatus::Working => other.is_live(now) && other.comment.id < id,
            // It did the work between our first look and our claim.
            ClaimStatus::Done | ClaimStatus::Released => revision(&other.claim) > revision(ours),
        };
        self.others(Some(&ours.token)).filter(beats).count()
    }

    pub fn stands_alone(&self, ours: &Token, now: Timestamp) -> bool {
        !self.others(Some(ours)).any(|posted| posted.is_live(now))
    }

    /// The claim that displaces a winner in comment `id`: an older one of the Go bib's that has come back to life.
    /// The Go bib goes by ids alone, whereas a claim with a record will give way by itself.
    pub fn usurper(&self, id: CommentId, now: Timestamp) -> Option<&Posted<'a>> {
        self.0.iter().find(|posted| posted.comment.id < id && posted.is_live(now) && posted.claim.job.is_none())
    }

    /// The newest progress that an ended or lapsed claim records.
    pub fn record(&self, now: Timestamp) -> Option<&Progress> {
        let ended = self.0.iter().filter(|posted| !posted.is_live(now));
        ended.filter_map(|posted| posted.claim.job.as_ref()).max_by_key(|record| record.revision)
    }

    pub fn last_change(&self) -> Option<Timestamp> {
        self.0.iter().map(|posted| posted.comment.written_at()).max()
    }
}
