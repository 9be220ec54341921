//! `bib show N`: one job's story, evidence, pull request text and changed files.

use std::io::ErrorKind;
use std::path::Path;

use serde::Serialize;

use crate::config::Workspace;
use crate::error::{Error, Result};
use crate::model::{CheckOutcome, Evidence, HoldReason, IssueNumber, Job, Receipt, ReceiptStatus, Status};
use crate::state::Store;
use crate::ui::words::{self, Clock};
use crate::ui::{self, JobSummary, Page};

/// The job as `bib status` has it, and what lies beside it on disk.
#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    job: &'a Job,
    worktree: Option<&'a Path>,
    pull_request_text: Option<&'a str>,
}

pub fn run(workspace: &Workspace, issue: IssueNumber, json: bool) -> Result<()> {
    let job = saved_job(workspace, issue)?;
    let pull_text = match fs_err::read_to_string(workspace.evidence(issue).join("pull-request.md")) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        text => Some(text?),
    };
    let worktree = Some(workspace.worktree(issue)).filter(|path| path.is_dir());
    let shown = Shown { job: &job, worktree: worktree.as_deref(), pull_request_text: pull_text.as_deref() };
    if json { ui::print_json(&shown) } else { render(&shown, &Clock::system()).print().map(drop) }
}

/// The job that a command was asked about.
pub(super) fn saved_job(workspace: &Workspace, issue: IssueNumber) -> Result<Job> {
    Store::new(workspace).job(issue)?.ok_or_else(|| {
        Error::setup(format!("bib has no job for issue #{issue}"))
            .hint("`bib status` lists its jobs, and `bib queue --all` says why an issue has none")
    })
}

fn render(shown: &Shown, clock: &Clock) -> Page {
    let job = shown.job;
    let mut page = Page::default();
    page.heading(&format!("#{} {}", job.number(), job.issue.title)).indented(&facts(shown, clock));
    if let Some(failure) = &job.failure {
        page.heading(if job.progress.status == Status::Waiting { "Why it waits" } else { "Last failure" });
        page.indented(failure);
    }
    if !job.story.is_empty() {
        let story = job.story.iter().map(|entry| vec![clock.date_and_time(entry.at), entry.text.clone()]);
        page.heading("Story").indented(&ui::table(&[], story));
    }
    if let Some(evidence) = &job.evidence {
        add_evidence(&mut page, evidence);
    }
    // The pull request's text holds the receipt, unless a later turn has asked or declined something.
    let told = |receipt: &&Receipt| shown.pull_request_text.is_some() && receipt.status == ReceiptStatus::Solved;
    if let Some(receipt) = job.result.as_ref().filter(|receipt| !told(receipt)) {
        add_receipt(&mut page, receipt);
    }
    if let Some(text) = shown.pull_request_text {
        let title = job.result.as_ref().map(|receipt| receipt.title.as_str()).filter(|title| !title.is_empty());
        page.heading(&title.map_or("Pull request".into(), |title| format!("Pull request: {title}"))).indented(text);
    }
    if let Some(evidence) = job.evidence.as_ref().filter(|evidence| !evidence.changed_files.is_empty()) {
        add_files(&mut page, evidence);
    }
    page.heading("Next").indented(&next_steps(shown));
    page
}

fn facts(shown: &Shown, clock: &Clock) -> String {
    let job = shown.job;
    let JobSummary { stage, note } = JobSummary::of(job, clock);
    let spent = format!("{} in {}", words::usage(job.usage()), words::count(job.turns.len(), "turn"));
    let facts = [
        ("state", Some(format!("{stage}: {note}"))),
        ("issue", Some(job.issue.html_url.clone())),
        ("pull request", job.url.clone()),
        ("branch", Some(job.branch.to_string())),
        ("worktree", shown.worktree.map(|path| path.display().to_string())),
        ("attempts", Some(job.progress.tries.to_string())),
        ("spent", Some(spent).filter(|_| !job.turns.is_empty())),
        ("undelivered", job.has_undelivered_writes().then(|| "writes wait to go out to GitHub".into())),
    ];
    // Not a table, which would break long addresses across lines.
    facts.into_iter().filter_map(|(name, value)| Some(format!("{name:<14}{}\n", value?))).collect()
}

fn add_evidence(page: &mut Page, evidence: &Evidence) {
    page.heading(&format!("Checks that bib ran on {}", evidence.commit.short()));
    let rows = evidence.checks.iter().map(|check| {
        let code = check.exit_code.filter(|code| *code != 0).map(|code| format!(" (exit {code})"));
        let outcome = format!("{}{}", check.outcome, code.unwrap_or_default());
        vec![check.name.clone(), outcome, words::duration(check.duration_seconds), check.reason.clone()]
    });
    if evidence.checks.is_empty() {
        page.indented("None, so the change is unverified.");
    } else {
        page.indented(&ui::table(&["check", "outcome", "time", "chosen because"], rows));
    }
    for check in evidence.checks.iter().filter(|check| check.outcome != CheckOutcome::Passed) {
        page.indented(&format!("Log of `{}`: {}", check.name, check.log.display()));
    }
    if let Some(proof) = evidence.proof_in_words() {
        page.indented(&proof);
    }
    for (heading, items) in evidence.disclosures().into_iter().filter(|(_, items)| !items.is_empty()) {
        page.heading(heading).indented(&items.join("\n"));
    }
}

fn add_receipt(page: &mut Page, receipt: &Receipt) {
    page.heading(&format!("The agent's word: {}", receipt.status)).indented(&receipt.title).indented(&receipt.detail);
    let lists: [(_, &[String]); 5] = [
        ("tested", &receipt.tests),
        ("decided", &receipt.decisions),
        ("skipped", &receipt.skipped),
        ("option", &receipt.options),
        ("default", receipt.default.as_slice()),
    ];
    for (name, items) in lists {
        items.iter().for_each(|item| _ = page.indented(&format!("- {name}: {item}")));
    }
}

fn add_files(page: &mut Page, evidence: &Evidence) {
    page.heading(&format!("Changed files ({})", evidence.changed_files.len()));
    for file in &evidence.changed_files {
        page.indented(&words::one_line(file));
    }
}

/// Not a table, which would break a command across lines.
fn next_steps(Shown { job, worktree, .. }: &Shown) -> String {
    const RETRY: (&str, &str) = ("retry --issue {}", "try again");
    const DISCARD: (&str, &str) = ("discard {}", "throw it away");
    let has_failed = job.failure.is_some() && job.pull.is_none() && job.attempt.is_none();
    let steps: &[_] = match (job.progress.status, job.hold()) {
        (_, Some(HoldReason::SensitiveChange | HoldReason::ManualPublishing)) => {
            &[("approve {}", "publish the change"), ("apply {}", "copy it onto your branch"), DISCARD]
        }
        (_, Some(HoldReason::Plan { .. })) => &[("approve {}", "have the plan carried out"), DISCARD],
        (_, Some(HoldReason::PullClosed)) => &[("retry --fresh --issue {}", "start over on a new branch")],
        (Status::Blocked | Status::Pending, _) if has_failed && worktree.is_some() && job.evidence.is_some() => {
            &[RETRY, ("approve --partial {}", "publish it with the failure stated"), DISCARD]
        }
        (Status::Blocked, _) | (_, Some(HoldReason::Discarded | HoldReason::RoundsSpent)) => &[RETRY],
        _ => &[],
    };
    // A contributor may have no checkout in which a bare number means this repository.
    let command = |step: &str| match job.from_fork {
        true => step.replace("--issue ", "").replace("{}", &job.issue.html_url),
        false => step.replace("{}", &job.number().to_string()),
    };
    let steps = steps.iter().chain(&[("logs {}", "see what the agent did")]);
    let steps: Vec<_> = steps.map(|(step, purpose)| (command(step), purpose)).collect();
    let width = steps.iter().map(|(command, _)| command.len()).max().unwrap_or_default();
    steps.iter().map(|(command, purpose)| format!("bib {command:width$}  {purpose}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ui::samples::{asking, clock, held};

    #[test]
    fn a_held_change_is_shown_with_all_that_approving_it_needs() {
        let (job, worktree) = (held(), Some(Path::new("/state/checkout-issues/7")));
        let shown = Shown { job: &job, worktree, pull_request_text: Some("Keeps the last line.\n\nFixes #7\n") };
        insta::assert_snapshot!(render(&shown, &clock()));
    }

    #[test]
    fn a_question_is_shown_with_its_options() {
        insta::assert_snapshot!(render(&Shown { job: &asking(), worktree: None, pull_request_text: None }, &clock()));
    }
}
