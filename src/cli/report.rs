//! `bib report`: what came of bib's work here, and what it cost.

use serde::Serialize;

use crate::config::Workspace;
use crate::error::Result;
use crate::model::{IssueNumber, Job, PullNumber, PullState, Status, Usage};
use crate::state::Store;
use crate::text;
use crate::ui::words::{self, Clock};
use crate::ui::{self, JobSummary, Page, Stage};

const TITLE_CHARS: usize = 60;

#[derive(Debug, Default, Serialize)]
struct Report {
    issues: usize,
    /// Pull requests: the sum of the next four.
    opened: usize,
    merged: usize,
    closed: usize,
    in_review: usize,
    /// By a fresh start, after which bib no longer follows them.
    set_aside: usize,
    /// Jobs that need a person.
    waiting: usize,
    spent: Usage,
    /// All that was spent, on failures too, shared among the merged pull requests.
    spent_per_merge: Option<Usage>,
    merged_pulls: Vec<Merged>,
}

#[derive(Debug, Serialize)]
struct Merged {
    issue: IssueNumber,
    pull: PullNumber,
    title: String,
    url: Option<String>,
    #[serde(flatten)]
    spent: Usage,
}

pub fn run(workspace: &Workspace, json: bool) -> Result<()> {
    let report = Report::of(Store::new(workspace).jobs(&ui::warnings())?, &Clock::system());
    if json { ui::print_json(&report) } else { report.render().print().map(drop) }
}

impl Report {
    fn of(jobs: impl Iterator<Item = Job>, clock: &Clock) -> Self {
        let mut report = Self::default();
        for job in jobs {
            let spent = job.usage();
            report.issues += 1;
            report.spent += spent;
            report.set_aside += job.progress.superseded.len();
            report.waiting += usize::from(JobSummary::of(&job, clock).stage == Stage::Waiting);
            match job.pull.as_ref().map(|pull| (pull.number, pull.state)) {
                Some((pull, PullState::Merged)) => {
                    report.merged_pulls.push(Merged {
                        issue: job.number(),
                        pull,
                        title: job.issue.title,
                        url: job.url,
                        spent,
                    });
                }
                Some((_, PullState::Closed)) => report.closed += 1,
                Some((_, PullState::Open)) => report.in_review += 1,
                // The Go bib did not record what became of its pull requests.
                None => report.in_review += usize::from(job.progress.status == Status::Submitted),
            }
        }
        report.merged = report.merged_pulls.len();
        report.opened = report.merged + report.closed + report.in_review + report.set_aside;
        let (Usage { tokens, usd, seconds }, merged) = (report.spent, report.merged);
        report.spent_per_merge = (merged > 0).then(|| Usage {
            tokens: tokens / merged as u64,
            usd: usd / merged as f64,
            seconds: seconds / merged as f64,
        });
        report
    }

    /// The totals come last, where a long list leaves them on the screen.
    fn render(&self) -> Page {
        let mut page = Page::default();
        if !self.merged_pulls.is_empty() {
            let rows = self.merged_pulls.iter().map(|Merged { issue, pull, title, spent, .. }| {
                vec![
                    format!("#{pull}"),
                    format!("#{issue}"),
                    text::cut(title, TITLE_CHARS).into_owned(),
                    words::duration(spent.seconds),
                    words::tokens(spent.tokens),
                    words::dollars(spent.usd),
                ]
            });
            page.heading("Merged")
                .indented(&ui::table(&["pull", "issue", "title", "agent time", "tokens", "cost"], rows));
        }
        let per_merge = self.spent_per_merge.map(words::usage).filter(|spent| !spent.is_empty());
        let totals = [
            ("issues taken", self.issues.to_string()),
            ("pull requests opened", self.opened.to_string()),
            ("merged", self.merged.to_string()),
            ("closed unmerged", self.closed.to_string()),
            ("in review", self.in_review.to_string()),
            (
                "set aside",
                if self.set_aside > 0 { format!("{} (by a fresh start)", self.set_aside) } else { String::new() },
            ),
            ("waiting for a person", self.waiting.to_string()),
            ("spent", words::usage(self.spent)),
            ("spent for each merge", per_merge.map(|spent| spent + " (unmerged work included)").unwrap_or_default()),
        ];
        let totals = totals.into_iter().filter(|(_, value)| !value.is_empty());
        page.heading("Totals").indented(&ui::table(&[], totals.map(|(name, value)| vec![name.into(), value])));
        page
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ui::samples::{clock, jobs};

    #[test]
    fn unmerged_work_counts_towards_the_cost_of_a_merge() {
        insta::assert_snapshot!(Report::of(jobs().into_iter(), &clock()).render());
    }

    #[test]
    fn with_nothing_merged_there_is_no_cost_of_a_merge() {
        assert_eq!(Report::of(std::iter::empty(), &clock()).spent_per_merge, None);
    }
}
