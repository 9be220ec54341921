//! `bib retry`, `approve`, `discard` and `gc`. Each hands its directive to the daemon if one is running, and
//! otherwise takes the workspace itself.

use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;

use super::args::Flags;
use super::console::serve;
use super::run;
use super::show::saved_job;
use crate::daemon::{Daemon, Purpose, RepoConfig, RunMode};
use crate::error::{Error, Result};
use crate::model::{Directive, IssueNumber, Status};
use crate::state::{Answer, FORMAT, Inbox, Lock, Store};
use crate::text;
use crate::ui::{self, Style};

const ANSWER_WITHIN: Duration = Duration::from_secs(120);
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub async fn retry(config: &RepoConfig, directive: Directive, mode: RunMode, flags: &Flags) -> Result<ExitCode> {
    if hand_over(config, &directive, flags.json).await? {
        return Ok(ExitCode::SUCCESS);
    }
    run::run(config, mode, Some(directive), flags).await
}

pub async fn approve(config: &RepoConfig, directive: Directive, flags: &Flags) -> Result<ExitCode> {
    if hand_over(config, &directive, flags.json).await? {
        return Ok(ExitCode::SUCCESS);
    }
    let done = serve(config, Purpose::Publish, RunMode::Once, Some(directive), Style::choose(flags.json, true)).await?;
    let code = run::print_outcome(done.as_ref(), flags)?;
    match done.map(|done| done.job).filter(|job| ![Status::Submitted, Status::Waiting].contains(&job.progress.status)) {
        Some(job) => Err(Error::issue(format!("#{} was not published", job.number()))
            .cause(job.failure.as_deref().unwrap_or("it is no longer bib's to publish"))
            .hint(format!("`bib show {}` tells its story, and what can be done next", job.number()))),
        None => Ok(code),
    }
}

pub async fn discard(config: &RepoConfig, issue: IssueNumber, yes: bool, json: bool) -> Result<()> {
    let job = saved_job(&config.last_workspace()?, issue)?;
    let title = text::cut(&job.issue.title, 60);
    if !yes && !ui::confirm(&format!("Delete the worktree and the unpublished commits of #{issue} ({title})?"))? {
        return Err(Error::issue("nothing was discarded"));
    }
    let directive = Directive::Discard { issue };
    if hand_over(config, &directive, json).await? {
        return Ok(());
    }
    let progress = ui::progress("discarding");
    let done = Daemon::start(config, Purpose::Discard, &ui::warnings()).await?.direct(directive).await?;
    crate::git::finish_deleting().await;
    drop(progress);
    say(&done, json)
}

pub async fn gc(config: &RepoConfig, json: bool) -> Result<()> {
    if hand_over(config, &Directive::Collect, json).await? {
        return Ok(());
    }
    let progress = ui::progress("tidying");
    let done = config.collect(&ui::warnings()).await?;
    crate::git::finish_deleting().await;
    drop(progress);
    say(&done, json)
}

fn say(done: &str, json: bool) -> Result<()> {
    if json { ui::print_json(&json!({ "done": done })) } else { ui::print(done) }
}

/// Returns whether a running daemon carried the directive out.
async fn hand_over(config: &RepoConfig, directive: &Directive, json: bool) -> Result<bool> {
    let workspace = config.last_workspace()?;
    let store = Store::new(&workspace);
    let is_held = || Ok::<_, Error>(Lock::try_take(&workspace)?.is_none());
    // The Go bib takes no requests.
    if store.identity()?.is_none_or(|identity| identity.format != FORMAT) || !is_held()? {
        return Ok(false);
    }
    let (letter, progress) = (Inbox::new(&store).send(directive)?, ui::progress("asking the running bib"));
    let answered = async {
        loop {
            // In this order, so that an answer given just before the daemon ended is not missed.
            let is_running = is_held()?;
            match letter.take_answer()? {
                None if is_running => tokio::time::sleep(LOOK_EVERY).await,
                answer => return Ok::<_, Error>(answer),
            }
        }
    };
    let answer = tokio::select! {
        answer = tokio::time::timeout(ANSWER_WITHIN, answered) => answer.ok(),
        _ = tokio::signal::ctrl_c() => None,
    };
    drop(progress);
    // A directive that nobody waits for any more must not surprise a later run.
    letter.withdraw()?;
    let silent = || Error::outside("the running bib did not answer").hint("its log may say what it is waiting for");
    match answer.ok_or_else(silent)?? {
        Some(Answer::Done(done)) => {
            say(&done, json)?;
            if !json && matches!(directive, Directive::Retry { .. } | Directive::Approve { .. }) {
                ui::warnings()
                    .info("The running bib sees to it, with its own settings. `bib status` shows how it goes.");
            }
        }
        Some(Answer::Refused { message, hint }) => return Err(Error { hint, ..Error::issue(message) }),
        None => return Ok(false),
    }
    Ok(true)
}
