//! The Go bib's state, format 1: one file that holds every job.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Deserialize;

use super::file::{self, Durability};
use super::{FORMAT, Identity, Store};
use crate::error::{ErrorKind, Result};
use crate::model::{Hold, HoldReason, IssueNumber, Job, Status, null_as_default};

#[derive(Deserialize)]
pub struct GoState {
    #[serde(default, deserialize_with = "jobs")]
    pub jobs: BTreeMap<IssueNumber, Job>,
}

/// Go spells "none" as an empty string or a zero.
fn jobs<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<IssueNumber, Job>, D::Error> {
    let mut jobs: BTreeMap<IssueNumber, Job> = null_as_default(deserializer)?;
    for job in jobs.values_mut() {
        job.base.take_if(|commit| commit.0.is_empty());
        let mut texts = vec![&mut job.failure, &mut job.url];
        if let Some(claim) = &mut job.claim {
            claim.comment_id.take_if(|id| id.0 == 0);
            texts.extend([&mut claim.detail, &mut claim.url]);
        }
        texts.into_iter().for_each(|text| drop(text.take_if(|text| text.is_empty())));
    }
    Ok(jobs)
}

impl GoState {
    /// `None` unless the folder still has format 1.
    pub fn read(store: &Store) -> Result<Option<Self>> {
        if store.identity()?.is_none_or(|identity| identity.format == FORMAT) {
            return Ok(None);
        }
        file::read_json(&store.path("state.json")).map_err(|error| error.with_kind(ErrorKind::Setup))
    }

    /// Returns the backup of the old file. The identity is written last, so an interrupted conversion starts over.
    pub fn convert(self, store: &Store, identity: &Identity, now: Timestamp) -> Result<PathBuf> {
        let backup = store.path("state.format-1.json");
        file::replace(&backup, &fs_err::read(store.path("state.json"))?, Durability::Synced)?;
        for mut job in self.jobs.into_values() {
            if job.progress.status == Status::Blocked {
                job.progress.hold = Some(Hold { reason: HoldReason::Declined, since: now });
            }
            store.save(&job)?;
        }
        store.save_identity(identity)?;
        Ok(backup)
    }
}
