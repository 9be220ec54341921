//! The commands, a file each. This file reads the command line, picks the command and sets the exit code.

mod apply;
mod args;
mod direct;
mod doctor;
mod logs;
mod path;
mod queue;
mod report;
mod run;
mod show;
mod status;

use std::process::ExitCode;

use args::{Cli, Command, Flags, OneIssue, Repository};
use clap::CommandFactory;
use clap::error::ErrorKind;

use crate::config::{Settings, Workspace};
use crate::daemon::{Extent, Place};
use crate::error::{Error, Result};
use crate::git::Checkout;
use crate::model::{Directive, IssueNumber};
use crate::ui;

pub fn main() -> ExitCode {
    let cli = Cli::from_arguments(std::env::args_os()).unwrap_or_else(|usage| usage.exit());
    let json = cli.flags.json;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_all().build();
    let outcome = runtime.map_err(Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(cli));
        // A look-up of a host's name that hangs must not hold up the exit.
        runtime.shutdown_timeout(std::time::Duration::from_secs(2));
        outcome
    });
    outcome.unwrap_or_else(|error| {
        ui::report_error(&error, json);
        ExitCode::FAILURE
    })
}

fn wrong_usage(message: &str) -> ! {
    Cli::command().error(ErrorKind::ArgumentConflict, message).exit()
}

async fn dispatch(Cli { command, at, flags }: Cli) -> Result<ExitCode> {
    if let (Some(repository), Some(_)) = (&at.repository, &command) {
        wrong_usage(&format!("the command must come before the repository `{repository}`"));
    }
    let (json, extent) = (flags.json, if flags.once { Extent::Once } else { Extent::Forever });
    match command.unwrap_or(Command::Run(at)) {
        Command::Run(at) => return run::run(&place(&flags, &at).await?, extent, None, &flags).await,
        Command::Once(at) => return run::run(&place(&flags, &at).await?, Extent::Once, None, &flags).await,
        Command::Doctor(at) => return doctor::run(place(&flags, &at).await, json).await,
        Command::Retry { at, fresh } => {
            let place = place(&flags, &at).await?;
            let issue = place.settings.issue;
            if fresh && issue.is_none() {
                wrong_usage("`--fresh` needs `--issue N`");
            }
            return direct::retry(&place, Directive::Retry { issue, fresh }, extent, &flags).await;
        }
        Command::Approve { of, partial } => {
            let (place, issue) = one_issue(&flags, of).await?;
            return direct::approve(&place, Directive::Approve { issue, partial }, &flags).await;
        }
        Command::Discard { of, yes } => {
            let (place, issue) = one_issue(&flags, of).await?;
            if yes || ui::confirm(&format!("Delete the worktree and the unpublished commits of #{issue}?"))? {
                direct::tidy(&place, Directive::Discard { issue }, json).await?;
            }
        }
        Command::Gc(at) => direct::tidy(&place(&flags, &at).await?, Directive::Collect, json).await?,
        Command::Queue { at, all } => queue::run(&place(&flags, &at).await?, all, json).await?,
        Command::Status(at) => {
            let place = place(&flags, &at).await?;
            status::run(&place.last_workspace()?, place.settings.issue.filter(|_| place.is_addressed), json)?;
        }
        Command::Report(at) => report::run(&place(&flags, &at).await?.last_workspace()?, json)?,
        Command::Show(of) => {
            saved_job(&flags, of).await.and_then(|(workspace, issue)| show::run(&workspace, issue, json))?
        }
        Command::Path(of) => saved_job(&flags, of).await.and_then(|(workspace, issue)| path::run(&workspace, issue))?,
        Command::Logs { of, follow } => {
            let (workspace, issue) = saved_job(&flags, of).await?;
            logs::run(&workspace, issue, follow, json).await?;
        }
        Command::Apply(of) => {
            let (place, issue) = one_issue(&flags, of).await?;
            let workspace = place.last_workspace()?;
            apply::run(&workspace, issue, &place.checkout.map_or_else(|| Checkout::discover(".".as_ref()), Ok)?)
                .await?;
        }
        Command::Completions { shell } => {
            print_with(|out| clap_complete::aot::Generator::try_generate(&shell, &built(), out))?
        }
        Command::Man => print_with(|out| clap_mangen::Man::new(Cli::command()).render(out))?,
        Command::Schema => ui::print_json(&Settings::schema()),
        Command::Version => ui::print(&format!("bib {}", args::VERSION)),
    }
    Ok(ExitCode::SUCCESS)
}

fn built() -> clap::Command {
    let mut command = Cli::command().bin_name("bib");
    command.build();
    command
}

fn print_with(generate: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> Result<()> {
    let mut text = Vec::new();
    generate(&mut text)?;
    ui::print(String::from_utf8_lossy(&text).trim_end());
    Ok(())
}

async fn place(flags: &Flags, at: &Repository) -> Result<Place> {
    let settings = flags.settings()?;
    if at.repository.is_some() && settings.remote.is_some() {
        wrong_usage("a repository cannot be given with a `--config` file that names one; leave one of them out");
    }
    Place::find(settings, flags.config.as_deref(), at.repository.as_deref()).await
}

/// The place, narrowed to the issue that the command names.
async fn one_issue(flags: &Flags, OneIssue { address, repository }: OneIssue) -> Result<(Place, IssueNumber)> {
    let number = address.trim_start_matches('#').parse::<IssueNumber>().ok();
    if number.is_none() && (repository.is_some() || !address.contains('/')) {
        wrong_usage(&format!("`{address}` is not an issue's number"));
    }
    let mut place =
        place(flags, &Repository { repository: if number.is_some() { repository } else { Some(address.clone()) } })
            .await?;
    let issue = number.or(place.settings.issue.filter(|_| place.is_addressed));
    let issue =
        issue.unwrap_or_else(|| wrong_usage(&format!("`{address}` names no issue; write it like `OWNER/REPO#123`")));
    place.settings.issue = Some(issue);
    Ok((place, issue))
}

async fn saved_job(flags: &Flags, of: OneIssue) -> Result<(Workspace, IssueNumber)> {
    let (place, issue) = one_issue(flags, of).await?;
    Ok((place.last_workspace()?, issue))
}
