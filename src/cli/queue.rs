//! `bib queue`: the dry run. It asks the daemon's own queue, and saves and sends nothing.

use std::sync::Arc;

use serde::Serialize;

use super::run::{Console, log_style};
use crate::daemon::{Connection, Place};
use crate::error::Result;
use crate::model::IssueNumber;
use crate::queue::{Listed, Listing, Queue};
use crate::ui;

#[derive(Serialize)]
struct Row {
    issue: IssueNumber,
    title: String,
    eligible: bool,
    reason: String,
}

pub async fn run(place: &Place, all: bool, json: bool) -> Result<()> {
    let (console, _directives) = Console::open(log_style(json), place)?;
    let listing = console.unless_stopped(list(place, all, &console)).await;
    console.close().await;
    let Some(Listing { issues, open_pulls }) = listing? else { return Ok(()) };

    let cap = Some(place.settings.max_open_pulls).filter(|cap| *cap > 0 && place.settings.issue.is_none());
    let mut room = cap.map_or(usize::MAX, |cap| cap.saturating_sub(open_pulls));
    let mut row = |Listed { issue, title, verdict }| {
        let (eligible, reason) = match verdict {
            Err(pass) => (false, pass.to_string()),
            Ok((task, rank)) if rank.adds_a_pull() && room == 0 => {
                (true, format!("{task}, once fewer of bib's pull requests are open"))
            }
            Ok((task, rank)) => {
                room -= usize::from(rank.adds_a_pull());
                (true, format!("{task} ({rank})"))
            }
        };
        Row { issue, title, eligible, reason }
    };
    let passed = issues.iter().filter(|listed| listed.verdict.is_err()).count();
    let rows: Vec<_> = issues.into_iter().map(&mut row).filter(|row| all || row.eligible).collect();

    if json {
        ui::print_json(&rows);
        return Ok(());
    }
    let cells = |row: &Row| {
        let next = if row.eligible { "work" } else { "pass" };
        vec![format!("#{}", row.issue), next.into(), crate::text::cut(&row.title, 60).into_owned(), row.reason.clone()]
    };
    ui::print(&match rows.is_empty() {
        true => "No issue is ready.".into(),
        false => ui::table(&["ISSUE", "VERDICT", "TITLE", "REASON"], rows.iter().map(cells)),
    });
    if !all && passed > 0 {
        ui::print("\n`bib queue --all` says why the other issues are passed over.");
    }
    Ok(())
}

async fn list(place: &Place, all: bool, console: &Console) -> Result<Listing> {
    let _progress = ui::progress("reading the issues");
    let mut reader = Connection::open(place, &console.events).await?.reader(place, &console.events)?;
    // A contributor names the issue that they choose, and so vouches for it.
    let rules = Arc::make_mut(&mut reader.rules);
    rules.trust.reads_everyone |= rules.from_fork;
    Queue::list(reader, all).await
}
