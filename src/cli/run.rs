//! `bib run` and `bib once`.

use std::process::ExitCode;

use serde_json::json;

use super::args::Flags;
use super::console::serve;
use crate::daemon::{Done, Purpose, RepoConfig, RunMode};
use crate::error::Result;
use crate::model::Directive;
use crate::ui::{self, Style};

const NO_PULL_REQUEST: u8 = 3;

pub async fn run(config: &RepoConfig, mode: RunMode, first: Option<Directive>, flags: &Flags) -> Result<ExitCode> {
    let done = serve(config, Purpose::Work, mode, first, Style::choose(flags.json, flags.plain)).await?;
    if mode == RunMode::Once { print_outcome(done.as_ref(), flags) } else { Ok(ExitCode::SUCCESS) }
}

/// Prints the line of JSON that says how one piece of work went, and returns the exit code for it.
pub fn print_outcome(done: Option<&Done>, flags: &Flags) -> Result<ExitCode> {
    let line = match done.map(|done| &done.job) {
        None => json!({ "status": "idle" }),
        Some(job) => {
            let mut line = json!({ "issue": job.number(), "status": job.progress.status });
            job.url.iter().for_each(|url| line["url"] = json!(url));
            line
        }
    };
    ui::print(&line.to_string())?;
    let is_published = done.is_some_and(|done| done.published);
    Ok(if flags.exit_status && !is_published { ExitCode::from(NO_PULL_REQUEST) } else { ExitCode::SUCCESS })
}
