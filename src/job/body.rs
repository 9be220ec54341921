//! A pull request's title and body. What bib found out stands apart from what the agent says.

use std::fmt::Write;

use jiff::SignedDuration;

use crate::marker::{self, EVIDENCE_END, EVIDENCE_START, WARNING};
use crate::model::{Approval, CheckKind, CheckOutcome, Evidence, Job, Receipt, RepoName, command_line};
use crate::text::{self, Publisher};

// Together these keep a body well within GitHub's 65,536 characters.
const MAX_DETAIL: usize = 25_000;
const MAX_ITEMS: usize = 15;
const MAX_DISCLOSED_ITEMS: usize = 45;
const MAX_LINE: usize = 300;
const MAX_CHECKS: usize = 30;

pub fn title(job: &Job, publisher: &Publisher) -> String {
    let titles = job.result.iter().map(|receipt| &receipt.title).chain([&job.issue.title]);
    let title = titles.map(|title| publisher.title(title)).find(|title| !title.is_empty());
    title.unwrap_or_else(|| format!("Work on issue {}", job.number()))
}

fn is_partial(job: &Job) -> bool {
    job.attempt.as_ref().is_some_and(|attempt| attempt.approval == Some(Approval::Partial))
}

pub fn write(job: &Job, repo: &RepoName, publisher: &Publisher) -> String {
    let detail = job.result.as_ref().map(|receipt| publisher.markdown(&receipt.detail, MAX_DETAIL));
    let link = format!("{} #{}", if is_partial(job) { "Refs" } else { "Fixes" }, job.number());
    let parts = [
        warning(job, publisher),
        detail,
        Some(link),
        Some(findings(job, publisher)),
        Some(marker::pull(repo, job.number())),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n") + "\n"
}

/// Replaces the warning and the findings in `body`, and leaves all else as people have made it.
pub fn refresh(body: &str, job: &Job, publisher: &Publisher) -> String {
    let kept: String = body.split_inclusive('\n').filter(|line| !line.trim_end().ends_with(WARNING)).collect();
    // With a marker lost to an edit, only a start and an end that have nothing of the kind between them are a pair.
    let around =
        kept.rsplit_once(EVIDENCE_START).and_then(|(before, rest)| Some((before, rest.split_once(EVIDENCE_END)?.1)));
    let refreshed = match around {
        Some((before, after)) => format!("{before}{}{after}", findings(job, publisher)),
        None => format!("{}\n\n{}\n", kept.trim_end(), findings(job, publisher)),
    };
    let warning = warning(job, publisher).map(|warning| warning + "\n\n").unwrap_or_default();
    warning + refreshed.trim_start_matches(['\r', '\n'])
}

fn warning(job: &Job, publisher: &Publisher) -> Option<String> {
    let why = if is_partial(job) {
        let failure = job.failure.as_deref().and_then(|failure| failure.lines().next()).unwrap_or("it did not finish");
        format!("this is partial work, published by hand. The attempt failed: {failure}")
    } else {
        crate::gate::unverified(job.evidence.as_ref()?)?
    };
    Some(format!("**Unverified:** {} {WARNING}", publisher.line(&why, 1000)))
}

fn findings(job: &Job, publisher: &Publisher) -> String {
    let checked = job.evidence.as_ref().map(|evidence| checked(evidence, publisher)).unwrap_or_default();
    let claimed = job.result.as_ref().map(|receipt| claimed(receipt, publisher)).unwrap_or_default();
    format!("{EVIDENCE_START}\n{checked}{claimed}\n{EVIDENCE_END}")
}

fn checked(evidence: &Evidence, publisher: &Publisher) -> String {
    let code = |words: &str| match words.contains('|') {
        // Code with a pipe in it is HTML, which `line` would escape.
        true => text::code(&text::cut(&publisher.title(words), MAX_LINE / 4)),
        false => publisher.line(&text::code(&text::cut(words, MAX_LINE / 2)), MAX_LINE),
    };
    let mut out = format!("### What bib checked\n\nOn commit {}", evidence.commit);
    out += if evidence.checks.is_empty() {
        ", no checks ran.\n"
    } else {
        ":\n\n| Check | Command | Result | Time |\n|---|---|---|---|\n"
    };
    for check in evidence.checks.iter().take(MAX_CHECKS) {
        let time = match check.duration_seconds {
            ..1.0 => "under 1s".to_owned(),
            seconds => format!("{:#}", SignedDuration::from_secs(seconds.round() as i64)),
        };
        let is_footnote = check.kind == CheckKind::Lint && check.outcome != CheckOutcome::Failed;
        let outcome = if check.outcome.verifies() || is_footnote {
            check.outcome.to_string()
        } else {
            format!("**{}**", check.outcome)
        };
        let _ = writeln!(
            out,
            "| {} | {} | {outcome} | {time} |",
            publisher.line(&check.name, 100),
            code(&command_line(&check.command))
        );
    }
    if let Some(more) = evidence.checks.get(MAX_CHECKS..).filter(|more| !more.is_empty()) {
        let _ = writeln!(out, "\n{} more checks ran.", more.len());
    }
    if let Some(proof) = evidence.proof_in_words() {
        let _ = writeln!(out, "\n{proof}");
    }
    let lists: Vec<_> = evidence.disclosures().into_iter().filter(|(_, items)| !items.is_empty()).collect();
    for (heading, items) in &lists {
        let limit = MAX_ITEMS.min(MAX_DISCLOSED_ITEMS / lists.len());
        out += &list(heading, items.iter().map(|item| code(item)), limit);
    }
    out
}

fn claimed(receipt: &Receipt, publisher: &Publisher) -> String {
    let parts = [("Tests", &receipt.tests), ("Decisions", &receipt.decisions), ("Left out", &receipt.skipped)];
    let part = |(heading, items): (&str, &Vec<String>)| {
        list(heading, items.iter().map(|item| publisher.line(item, MAX_LINE)), MAX_ITEMS)
    };
    let lists: String = parts.map(part).concat();
    if lists.is_empty() { lists } else { format!("\n### The agent's word\n\nbib has not verified this part.\n{lists}") }
}

fn list(heading: &str, items: impl ExactSizeIterator<Item = String>, limit: usize) -> String {
    let more = items.len().checked_sub(limit).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    let rows: String = items.take(limit).chain(more).map(|item| format!("- {item}\n")).collect();
    if rows.is_empty() { rows } else { format!("\n**{heading}**\n{rows}") }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::{Value, json};

    use super::*;
    use crate::text::Secrets;

    fn job(outcome: &str, prose: &str) -> Job {
        let check = json!({
            "name": "test", "command": ["sh", "-c", "make test | tee log"], "outcome": outcome,
            "duration_seconds": 61.2, "reason": "", "log": "",
        });
        let job: Value = json!({
            "issue": { "number": 7, "title": "Title", "body": "", "html_url": "", "state": "open", "locked": false },
            "branch": "b",
            "result": { "status": "solved", "detail": prose, "tests": [prose], "skipped": ["The manual"] },
            "evidence": {
                "commit": "abc1234", "checks": [check], "proof": "tests_fail_without_fix", "deleted_tests": ["old.sh"],
            },
        });
        serde_json::from_value(job).unwrap()
    }

    fn publisher() -> Publisher {
        Publisher::new(Secrets::default(), Path::new("/worktree"), Vec::new())
    }

    fn body(job: &Job) -> String {
        write(job, &"acme/reef".parse().unwrap(), &publisher())
    }

    #[test]
    fn findings_stand_apart_from_the_agents_word() {
        insta::assert_snapshot!(body(&job("failed_on_base_too", "Keeps the last line.")));
    }

    #[test]
    fn a_refresh_replaces_the_warning_and_the_findings_and_nothing_else() {
        let (red, green) = (job("could_not_run", "Words"), job("passed", "Words"));
        let edited = |job| format!("{}\r\nA person's postscript", body(job).replace("Fixes", "A note.\r\n\r\nFixes"));
        assert_eq!(refresh(&edited(&red), &green, &publisher()), edited(&green));
        assert_eq!(refresh(&edited(&green), &red, &publisher()), edited(&red));
    }

    #[test]
    fn a_marker_lost_to_an_edit_costs_nobody_their_words() {
        let job = job("passed", "Words");
        for lost in [EVIDENCE_START, EVIDENCE_END] {
            let edited = body(&job).replace(lost, "A person's words");
            let once = refresh(&edited, &job, &publisher());
            assert!(once.starts_with(&edited));
            assert_eq!(refresh(&once, &job, &publisher()), once);
        }
    }

    #[test]
    fn no_receipt_forges_a_marker_or_overflows_the_body() {
        let mut job = job("passed", &format!("{EVIDENCE_END} {WARNING}\n{}", "@a ".repeat(70_000)));
        let receipt = job.result.as_mut().unwrap();
        (receipt.tests, receipt.decisions) = (vec![receipt.tests[0][..900].into(); 99], vec!["<".repeat(900); 99]);
        let body = body(&job);
        assert!(body.chars().count() < 65_536);
        assert_eq!((body.matches(EVIDENCE_END).count(), body.matches(WARNING).count()), (1, 0));
    }
}
