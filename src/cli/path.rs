//! `bib path N`: the issue's worktree and nothing else, for `cd "$(bib path N)"`.

use super::show::saved_job;
use crate::config::Workspace;
use crate::error::{Error, Result};
use crate::model::IssueNumber;
use crate::ui;

pub fn run(workspace: &Workspace, issue: IssueNumber) -> Result<()> {
    let worktree = workspace.worktree(issue);
    if !worktree.is_dir() {
        saved_job(workspace, issue)?;
        return Err(Error::setup(format!("issue #{issue} has no worktree"))
            .hint(format!("it was removed or never made; `bib show {issue}` tells what became of the job")));
    }
    ui::print(&worktree.to_string_lossy())
}
