//! `bib queue`: the dry run. It asks the daemon's own queue, and saves and sends nothing.

use std::sync::Arc;

use serde::Serialize;

use crate::daemon::{Connection, RepoConfig};
use crate::error::Result;
use crate::event::Events;
use crate::model::IssueNumber;
use crate::queue::{Listed, Listing, Queue, Reader};
use crate::ui;

#[derive(Serialize)]
struct Row {
    issue: IssueNumber,
    title: String,
    eligible: bool,
    reason: String,
}

pub async fn run(config: &RepoConfig, all: bool, json: bool) -> Result<()> {
    let (notes, progress) = (ui::warnings(), ui::progress("reading the issues"));
    let reader = reader(config, &notes).await?;
    let (repo, from_fork) = (reader.rules.repo().clone(), reader.rules.from_fork);
    let Listing { issues, open_pulls } = Queue::list(reader, all).await?;
    drop(progress);

    let cap =
        Some(config.settings.max_open_pulls).filter(|cap| *cap > 0 && config.settings.issue.is_none() && !from_fork);
    let mut capacity = cap.map_or(usize::MAX, |cap| cap.saturating_sub(open_pulls));
    let mut row = |Listed { issue, title, verdict }| {
        let (eligible, reason) = match verdict {
            Err(skip) => (false, skip.to_string()),
            Ok((task, rank)) if rank.adds_a_pull() && capacity == 0 => {
                (true, format!("{task}, once fewer of bib's pull requests are open"))
            }
            Ok((task, rank)) => {
                capacity -= usize::from(rank.adds_a_pull());
                (true, format!("{task} ({rank})"))
            }
        };
        Row { issue, title, eligible, reason }
    };
    let skipped = issues.iter().filter(|listed| listed.verdict.is_err()).count();
    let rows: Vec<_> = issues.into_iter().map(&mut row).filter(|row| all || row.eligible).collect();

    if json {
        return ui::print_json(&rows);
    }
    let cells = |row: &Row| {
        let next = if row.eligible { "work" } else { "pass" };
        vec![format!("#{}", row.issue), next.into(), crate::text::cut(&row.title, 60).into_owned(), row.reason.clone()]
    };
    match rows.is_empty() {
        true => notes.info("No issue is ready."),
        false => ui::print(&ui::table(&["issue", "verdict", "title", "reason"], rows.iter().map(cells)))?,
    }
    if !all && skipped > 0 {
        notes.info("`--all` also lists the other issues, and why each is passed over.");
    }
    if let Some(first) = rows.iter().find(|row| row.eligible && from_fork) {
        notes.info(format!(
            "You cannot push to {repo}, so bib takes only an issue that you name, and works from a fork: \
             `bib once {repo}#{}`. Read the issue first: naming it vouches for it.",
            first.issue
        ));
    }
    Ok(())
}

async fn reader(config: &RepoConfig, events: &Events) -> Result<Reader> {
    let connection = Connection::open(config, events).await?;
    connection.repository.obstacle.clone().map_or(Ok(()), Err)?;
    let mut reader = connection.reader(config, events)?;
    // A contributor names the issue that they choose, and so vouches for it.
    let rules = Arc::make_mut(&mut reader.rules);
    rules.trust.reads_everyone |= rules.from_fork;
    Ok(reader)
}
