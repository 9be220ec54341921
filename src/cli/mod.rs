//! The commands, a file each. This file reads the command line, picks the command and sets the exit code.

mod apply;
mod args;
mod console;
mod direct;
mod doctor;
mod logs;
mod manual;
mod path;
mod pauses;
mod queue;
mod report;
mod run;
mod show;
mod status;

use std::path::Path;
use std::process::ExitCode;

use args::{Cli, Command, Flags, OneIssue, Repository};
use clap::CommandFactory;
use clap::error::ErrorKind;

use crate::config::{Settings, Workspace};
use crate::daemon::{RepoConfig, RunMode};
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
    Cli::command().error(ErrorKind::InvalidValue, crate::text::for_terminal(message)).exit()
}

async fn dispatch(Cli { command, at, flags }: Cli) -> Result<ExitCode> {
    if let (Some(repository), Some(_)) = (&at.repository, &command) {
        wrong_usage(&format!("the command must come before the repository `{repository}`"));
    }
    if let Some(command) = at.repository.as_deref().and_then(misspelled_command) {
        wrong_usage(&format!(
            "`{}` is no command and no folder; did you mean `{command}`?",
            at.repository.unwrap_or_default()
        ));
    }
    let (json, mode) = (flags.json, if flags.once { RunMode::Once } else { RunMode::Forever });
    match command.unwrap_or(Command::Run(at)) {
        Command::Run(at) => return run::run(&config(&flags, &at).await?, mode, None, &flags).await,
        Command::Once(at) => return run::run(&place_or_issue(&flags, at).await?, RunMode::Once, None, &flags).await,
        Command::Doctor(at) => return doctor::run(flags.settings(), config(&flags, &at).await, json).await,
        Command::Retry { at, fresh } => {
            let config = place_or_issue(&flags, at).await?;
            let issue = config.settings.issue;
            if fresh && issue.is_none() {
                wrong_usage("`--fresh` needs `--issue N`");
            }
            return direct::retry(&config, Directive::Retry { issue, fresh }, mode, &flags).await;
        }
        Command::Approve { of, partial } => {
            let (config, issue) = one_issue(&flags, of).await?;
            return direct::approve(&config, Directive::Approve { issue, partial }, &flags).await;
        }
        Command::Discard { of, yes } => {
            let (config, issue) = one_issue(&flags, of).await?;
            direct::discard(&config, issue, yes, json).await?;
        }
        Command::Gc(at) => direct::gc(&config(&flags, &at).await?, json).await?,
        Command::Queue { at, all } => queue::run(&config(&flags, &at).await?, all, json).await?,
        Command::Status(at) => {
            let config = config(&flags, &at).await?;
            status::run(&config.last_workspace()?, config.settings.issue.filter(|_| config.is_addressed), json)?;
        }
        Command::Report(at) => report::run(&config(&flags, &at).await?.last_workspace()?, json)?,
        Command::Show(of) => {
            saved_job(&flags, of).await.and_then(|(workspace, issue)| show::run(&workspace, issue, json))?
        }
        Command::Path(of) => saved_job(&flags, of).await.and_then(|(workspace, issue)| path::run(&workspace, issue))?,
        Command::Logs { of, follow } => {
            let (workspace, issue) = saved_job(&flags, of).await?;
            logs::run(&workspace, issue, follow, json).await?;
        }
        Command::Apply(of) => {
            let (config, issue) = one_issue(&flags, of).await?;
            let workspace = config.last_workspace()?;
            apply::run(&workspace, issue, &config.checkout.map_or_else(|| Checkout::discover(".".as_ref()), Ok)?)
                .await?;
        }
        Command::Completions { shell } => manual::completions(shell)?,
        Command::Man => manual::man()?,
        Command::Schema => ui::print_json(&Settings::schema())?,
        Command::Version => ui::print(&format!("bib {}", args::VERSION))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The command that `word` is close to. The parser cannot tell, since any word may be a repository.
fn misspelled_command(word: &str) -> Option<String> {
    if word.contains(['/', ':']) || Path::new(word).exists() {
        return None;
    }
    let command = Cli::command();
    let distances =
        command.get_subcommands().map(|it| (strsim::damerau_levenshtein(word, it.get_name()), it.get_name()));
    distances.min().filter(|(distance, name)| *distance <= name.len().div_ceil(3)).map(|(_, name)| name.to_owned())
}

async fn config(flags: &Flags, at: &Repository) -> Result<RepoConfig> {
    let settings = flags.settings()?;
    if at.repository.is_some() && settings.remote.is_some() {
        wrong_usage("a repository cannot be given with a `--config` file that names one; leave one of them out");
    }
    RepoConfig::find(settings, flags.config.as_deref(), at.repository.as_deref()).await
}

fn number(word: &str) -> Option<IssueNumber> {
    word.trim_start_matches('#').parse().ok().filter(|issue: &IssueNumber| issue.0 > 0)
}

/// Other commands take an issue's number, so people write `bib retry 123` too.
async fn place_or_issue(flags: &Flags, at: Repository) -> Result<RepoConfig> {
    match at.repository.clone().filter(|word| number(word).is_some() && !Path::new(word).exists()) {
        Some(address) => Ok(one_issue(flags, OneIssue { address, repository: None }).await?.0),
        None => config(flags, &at).await,
    }
}

/// The place, narrowed to the issue that the command names.
async fn one_issue(flags: &Flags, OneIssue { address, repository }: OneIssue) -> Result<(RepoConfig, IssueNumber)> {
    let number = number(&address);
    if number.is_none() && (repository.is_some() || !address.contains('/')) {
        wrong_usage(&format!("`{address}` is not an issue's number"));
    }
    let mut config =
        config(flags, &Repository { repository: if number.is_some() { repository } else { Some(address.clone()) } })
            .await?;
    let issue = number.or(config.settings.issue.filter(|_| config.is_addressed));
    let issue =
        issue.unwrap_or_else(|| wrong_usage(&format!("`{address}` names no issue; write it like `OWNER/REPO#123`")));
    config.settings.issue = Some(issue);
    Ok((config, issue))
}

async fn saved_job(flags: &Flags, of: OneIssue) -> Result<(Workspace, IssueNumber)> {
    let (config, issue) = one_issue(flags, of).await?;
    Ok((config.last_workspace()?, issue))
}
