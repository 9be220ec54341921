//! The whole queue at once, for the dry run.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::walk::MAX_BATCH;
use super::{Queue, Rank, Reader, SkipReason, Verdict};
use crate::error::Result;
use crate::github::Summary;
use crate::model::{IssueNumber, Task};

const LISTING_REQUESTS: usize = 4;

pub struct Listing {
    pub issues: Vec<Listed>,
    /// How many of bib's pull requests are open.
    pub open_pulls: usize,
}

pub struct Listed {
    pub issue: IssueNumber,
    pub title: String,
    pub verdict: Result<(Task, Rank), SkipReason>,
}

impl Queue {
    /// Judges the whole backlog anew: the work in its order, and then what is passed over. With `unfiltered`,
    /// that includes the issues that lack a required label.
    pub async fn list(reader: Reader, unfiltered: bool) -> Result<Listing> {
        let mut queue = Self::empty(reader);
        queue.filters = unfiltered.then(Default::default);
        queue.survey(false).await?;
        while !queue.is_scanned() {
            queue.scan_on().await?;
        }
        let Reader { rules, store, .. } = queue.reader.clone();
        let with_job = queue.backlog.entries().map(|entry| entry.summary.number).filter(|issue| store.has_job(*issue));
        let candidates = queue.backlog.candidates(&rules).into_iter().map(|(_, summary)| summary.number);
        let unread: BTreeSet<_> = with_job.chain(candidates).chain(queue.backlog.changed.iter().copied()).collect();

        let (reader, unread) = (queue.reader.clone(), Vec::from_iter(unread));
        let mut batches =
            stream::iter(unread.chunks(MAX_BATCH)).map(|batch| reader.read(batch)).buffered(LISTING_REQUESTS);
        let mut tasks = BTreeMap::new();
        while let Some(snapshots) = batches.try_next().await? {
            for snapshot in snapshots {
                queue.note(&snapshot);
                match snapshot.verdict {
                    Verdict::Work(job) => tasks.extend(job.attempt.map(|attempt| (snapshot.issue, attempt.task))),
                    Verdict::Skip(SkipReason::Gone) if rules.is_named(snapshot.issue) => {
                        return Err(reader.no_such(snapshot.issue));
                    }
                    Verdict::Skip(_) => {}
                }
            }
        }
        let listed =
            |summary: &Summary, verdict| Listed { issue: summary.number, title: summary.title.clone(), verdict };
        let work = queue.backlog.candidates(&rules).into_iter();
        let work = work.filter_map(|(rank, summary)| Some(listed(summary, Ok((tasks.remove(&summary.number)?, rank)))));
        let issues = work.chain(queue.skipped().map(|(summary, skip)| listed(summary, Err(skip)))).collect();
        Ok(Listing { issues, open_pulls: queue.in_review().count() })
    }
}
