//! `bib status`: every job, as a table on a terminal and as JSON otherwise. It takes no lock.

use std::cmp::Reverse;
use std::io::{self, IsTerminal};

use crate::config::Workspace;
use crate::error::Result;
use crate::model::{IssueNumber, Job};
use crate::state::{Identity, Store};
use crate::text;
use crate::ui::words::{self, Clock};
use crate::ui::{self, JobSummary, Page, Stage};

/// Finished jobs pile up without end, and would scroll the others off the screen.
const DONE_SHOWN: usize = 20;
const TITLE_CHARS: usize = 60;

pub fn run(workspace: &Workspace, issue: Option<IssueNumber>, json: bool) -> Result<()> {
    let store = Store::new(workspace);
    let identity = store.identity()?;
    let mut page = Page::default();
    match (identity, json || !io::stdout().is_terminal()) {
        (None, true) => _ = page.line("null"),
        (None, false) => _ = page.line("bib has not run here yet. `bib queue` shows what it would work on."),
        (Some(identity), true) => return print_json(&store, &identity, issue),
        (Some(identity), false) => {
            page.heading(&format!("{} ({})", identity.repo, identity.branch));
            page.line(&match issue {
                Some(issue) => table(store.job(issue)?.into_iter(), &Clock::system()),
                None => table(store.jobs(&ui::warnings())?, &Clock::system()),
            });
        }
    }
    page.print().map(drop)
}

/// Copies each job's saved text into place, which is several times quicker than reading it as a job, and
/// holds one at a time.
fn print_json(store: &Store, identity: &Identity, only: Option<IssueNumber>) -> Result<()> {
    let head = serde_json::to_string_pretty(identity).map_err(io::Error::from)?;
    let mut page = Page::default();
    page.json_text(head.trim_end_matches(['}', '\n'])).json_text(",\n  \"jobs\": {");
    let mut comma = "";
    for issue in only.map_or_else(|| store.numbers(), |issue| Ok(vec![issue]))? {
        let text = store.job_text(issue).inspect_err(|error| ui::warnings().warn(error.to_string()));
        let Ok(Some(text)) = text else { continue };
        page.json_text(&format!("{comma}\n    \"{issue}\": ")).json_text(&text.replace('\n', "\n    "));
        comma = ",";
        if page.is_full() && !page.print()? {
            return Ok(());
        }
    }
    page.json_text(if comma.is_empty() { "}\n}\n" } else { "\n  }\n}\n" }).print().map(drop)
}

fn table(jobs: impl Iterator<Item = Job>, clock: &Clock) -> String {
    let mut rows: Vec<_> =
        jobs.map(|job| (JobSummary::of(&job, clock), job.number(), job.usage(), job.issue.title)).collect();
    if rows.is_empty() {
        return "No jobs. `bib queue` shows what bib would work on.".into();
    }
    rows.sort_by_key(|(summary, issue, ..)| (summary.stage, Reverse(*issue)));
    let unfinished = rows.partition_point(|(summary, ..)| summary.stage != Stage::Done);
    let left_out = rows.len().saturating_sub(unfinished + DONE_SHOWN);
    rows.truncate(unfinished + DONE_SHOWN);

    let cells = rows.into_iter().map(|(JobSummary { stage, note }, issue, usage, title)| {
        let title = text::cut(&title, TITLE_CHARS).into_owned();
        vec![format!("#{issue}"), stage.to_string(), title, note, words::dollars(usage.usd)]
    });
    let table = ui::table(&["issue", "state", "title", "detail", "cost"], cells);
    match left_out {
        0 => table,
        _ => format!("{table}\nand {left_out} more that are done; `bib status --json` lists all"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ui::samples::{clock, jobs, merged};

    #[test]
    fn the_table_leads_with_what_needs_a_person() {
        insta::assert_snapshot!(table(jobs().into_iter(), &clock()));
    }

    #[test]
    fn old_finished_jobs_are_only_counted() {
        let table = table((1..=100).map(merged), &clock());
        assert!(table.contains("#100") && table.contains("#81") && !table.contains("#80 "), "{table}");
        assert!(table.contains("and 80 more"), "{table}");
    }
}
