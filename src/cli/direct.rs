//! `bib retry`, `approve`, `discard` and `gc`. Each hands its directive to the daemon if one is running, and
//! otherwise takes the workspace itself.

use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;

use super::args::Flags;
use super::run::{self, Console, log_style};
use crate::daemon::{Extent, Place, Purpose};
use crate::error::{Error, Result};
use crate::model::{Directive, Status};
use crate::state::{Answer, Inbox, Lock, Store};
use crate::{text, ui};

const ANSWER_WITHIN: Duration = Duration::from_secs(120);
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub async fn retry(place: &Place, directive: Directive, extent: Extent, flags: &Flags) -> Result<ExitCode> {
    if hand_over(place, &directive, flags.json).await? {
        return Ok(ExitCode::SUCCESS);
    }
    run::run(place, extent, Some(directive), flags).await
}

pub async fn approve(place: &Place, directive: Directive, flags: &Flags) -> Result<ExitCode> {
    if hand_over(place, &directive, flags.json).await? {
        return Ok(ExitCode::SUCCESS);
    }
    let done = run::serve(place, Purpose::Publish, Extent::Once, Some(directive), log_style(flags.json)).await?;
    let code = run::print_outcome(done.as_ref(), flags);
    match done.map(|done| done.job).filter(|job| ![Status::Submitted, Status::Waiting].contains(&job.progress.status)) {
        Some(job) => Err(Error::issue(format!("#{} was not published", job.number()))
            .cause(job.failure.as_deref().unwrap_or("it is no longer bib's to publish"))
            .hint(format!("`bib show {}` tells its story", job.number()))),
        None => Ok(code),
    }
}

pub async fn tidy(place: &Place, directive: Directive, json: bool) -> Result<()> {
    if hand_over(place, &directive, json).await? {
        return Ok(());
    }
    let (console, _directives) = Console::open(log_style(json), place)?;
    let done = async {
        let Some(mut daemon) = console.start(place, Purpose::Tidy, Extent::Once).await? else { return Ok(None) };
        let _progress = ui::progress("tidying");
        daemon.direct(directive).await.map(Some)
    };
    let done = done.await;
    console.close().await;
    done?.iter().for_each(|done| say(done, json));
    Ok(())
}

fn say(done: &str, json: bool) {
    ui::print(&if json { json!({ "done": done }).to_string() } else { text::for_terminal(done).into_owned() });
}

/// Returns whether a running daemon carried the directive out.
async fn hand_over(place: &Place, directive: &Directive, json: bool) -> Result<bool> {
    let workspace = place.last_workspace()?;
    let store = Store::new(&workspace);
    let is_held = || Ok::<_, Error>(store.identity()?.is_some() && Lock::try_take(&workspace)?.is_none());
    if !is_held()? {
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
        Some(Answer::Done(done)) => say(&done, json),
        Some(Answer::Refused { message, hint }) => return Err(Error { hint, ..Error::issue(message) }),
        None => return Ok(false),
    }
    Ok(true)
}
