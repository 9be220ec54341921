//! `bib apply N`: copies a job's checked commits onto the current branch of the operator's checkout.

use super::show::saved_job;
use crate::config::Workspace;
use crate::error::{Error, Result};
use crate::git::Checkout;
use crate::model::IssueNumber;
use crate::ui::{self, words};

pub async fn run(workspace: &Workspace, issue: IssueNumber, checkout: &Checkout) -> Result<()> {
    let job = saved_job(workspace, issue)?;
    let (Some(base), Some(evidence)) = (&job.base, &job.evidence) else {
        return Err(Error::setup(format!("issue #{issue} has no checked commit to apply"))
            .hint(format!("`bib show {issue}` tells how far it came, and `bib path {issue}` where its edits are")));
    };
    let commits = {
        let _spinner = ui::progress(&format!("applying #{issue}"));
        checkout.apply(&workspace.directory, base, &evidence.commit).await?
    };
    let events = ui::warnings();
    if commits == 0 {
        events.info(format!("This branch has the change for #{issue} already."));
        return Ok(());
    }
    events.info(format!("Applied {} of #{issue}, up to {}.", words::count(commits, "commit"), evidence.commit.short()));
    for check in evidence.checks.iter().filter(|check| !check.outcome.verifies()) {
        events.warn(format!("the check `{}` {}", check.name, check.outcome));
    }
    Ok(())
}
