//! The command line: commands, flags, and how flags override the configuration file.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use crate::config::{Period, Publish, SandboxChoice, Settings, TrustMode};
use crate::error::Result;
use crate::model::{Branch, IssueNumber};

pub const VERSION: &str = env!("BIB_BUILD");

const EXAMPLES: &str = "\
Examples:
  bib doctor                    Check that bib will work in this checkout
  bib queue                     See what it would work on, without doing anything
  bib once --issue 123          Make one attempt at one issue
  bib --label bug --jobs 2      Keep working through the bugs, two at a time
  bib once OWNER/REPO#123       Contribute to somebody else's project, from a fork";

/// Gives a coding agent a focused attempt at each GitHub issue, checks the result, and opens draft pull requests
#[derive(Debug, Parser)]
#[command(name = "bib", version = VERSION, after_help = EXAMPLES, args_override_self = true)]
#[command(override_usage = "bib [COMMAND] [REPOSITORY] [OPTIONS]")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub at: Repository,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Debug, Default, Args)]
pub struct Repository {
    /// A checkout, a URL, OWNER/REPO, or one issue as OWNER/REPO#N [default: the current checkout]
    pub repository: Option<String>,
}

#[derive(Debug, Args)]
pub struct OneIssue {
    /// The issue's number, or OWNER/REPO#N, or its URL
    #[arg(value_name = "ISSUE")]
    pub address: String,
    /// A checkout, a URL or OWNER/REPO [default: the current checkout]
    pub repository: Option<String>,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Work through the issues, and keep watching for more (the default)
    #[command(after_help = "Examples:\n  bib run --label ready\n  bib run --config issue-bot.json --json")]
    Run(Repository),
    /// Do one piece of work, print how it went as a line of JSON, and exit
    #[command(after_help = "Examples:\n  bib once --issue 123\n  while bib once --exit-status; do :; done")]
    Once(Repository),
    /// List what would be worked on, in order, and change nothing
    #[command(after_help = "Examples:\n  bib queue --all\n  bib queue OWNER/REPO --label 'good first issue'")]
    Queue {
        #[command(flatten)]
        at: Repository,
        /// Also list the other open issues, each with the reason
        #[arg(long)]
        all: bool,
    },
    /// Check the whole set-up, and say how to mend what is wrong
    #[command(
        after_help = "It writes nothing to GitHub and prompts no model.\n\nExamples:\n  bib doctor\n  bib doctor --agent claude-agent-acp --model opus"
    )]
    Doctor(Repository),
    /// List the jobs: a table on a terminal, otherwise JSON
    #[command(after_help = "Examples:\n  bib status\n  bib status | jq '.jobs[].status'")]
    Status(Repository),
    /// Show one job's story, evidence, pull request text and changed files
    #[command(after_help = "Examples:\n  bib show 123\n  bib show OWNER/REPO#123 --json")]
    Show(OneIssue),
    /// Replay what the agent said and did on one issue
    #[command(after_help = "Example:\n  bib logs 123 --follow")]
    Logs {
        #[command(flatten)]
        of: OneIssue,
        /// Keep printing as the agent works
        #[arg(long, short)]
        follow: bool,
    },
    /// Count what was opened, merged and closed, with time and cost
    #[command(after_help = "Example:\n  bib report --json | jq .spent_per_merge")]
    Report(Repository),
    /// Give pending and blocked jobs new attempts, and carry on working
    #[command(after_help = "Examples:\n  bib retry --issue 123 --once\n  bib retry --issue 123 --fresh")]
    Retry {
        #[command(flatten)]
        at: Repository,
        /// Start over on a new branch, setting earlier pull requests aside (needs --issue)
        #[arg(long)]
        fresh: bool,
    },
    /// Publish a change that waits for approval, or approve a plan
    #[command(
        after_help = "Commits added by hand in the worktree are checked first.\n\nExamples:\n  bib approve 123\n  bib approve 123 --partial"
    )]
    Approve {
        #[command(flatten)]
        of: OneIssue,
        /// Publish a failed job's commits, with the failure stated
        #[arg(long)]
        partial: bool,
    },
    /// Cherry-pick a job's commits onto the current branch of this checkout
    #[command(after_help = "Example:\n  git switch -c try-123 && bib apply 123")]
    Apply(OneIssue),
    /// Print the path of a job's worktree
    #[command(after_help = "Example:\n  cd \"$(bib path 123)\"")]
    Path(OneIssue),
    /// Delete a job's worktree and its unpublished commits
    #[command(after_help = "Example:\n  bib discard 123 --yes")]
    Discard {
        #[command(flatten)]
        of: OneIssue,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
    /// Remove finished worktrees, old transcripts and caches
    #[command(after_help = "Work that is not on GitHub is kept.\n\nExample:\n  bib gc")]
    Gc(Repository),
    /// Print completions for a shell
    #[command(after_help = "Example:\n  bib completions bash > ~/.local/share/bash-completion/completions/bib")]
    Completions { shell: Shell },
    /// Print the manual page
    #[command(after_help = "Example:\n  bib man | man -l -")]
    Man,
    /// Print the JSON Schema of the configuration file
    #[command(after_help = "Example:\n  bib schema > issue-bot.schema.json")]
    Schema,
    /// Print the release and the commit that it was built from
    Version,
}

/// Every flag is global, so that it may stand on either side of the command and the repository.
#[derive(Debug, Args)]
pub struct Flags {
    /// Read settings from this JSON file; flags override it
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The base branch [default: the repository's default branch]
    #[arg(long, global = true)]
    branch: Option<Branch>,
    /// Write logs and listings as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Scroll a log in place of the dashboard
    #[arg(long, global = true)]
    pub plain: bool,

    /// Work on this issue alone, and vouch for it
    #[arg(long, global = true, value_name = "N", help_heading = "Issues")]
    issue: Option<IssueNumber>,
    /// Take only issues with this label; repeat to require several
    #[arg(long, global = true, help_heading = "Issues")]
    label: Vec<String>,
    /// Whose issues and comments reach the agent [default: collaborators]
    #[arg(long, global = true, value_name = "WHO", help_heading = "Issues")]
    trust: Option<TrustMode>,
    /// Start no new issue while this many of bib's pull requests are open; 0 for no cap [default: 10]
    #[arg(long, global = true, value_name = "N", help_heading = "Issues")]
    max_open_pulls: Option<usize>,

    /// The ACP agent's program [default: codex-acp]
    #[arg(long, global = true, value_name = "PROGRAM", help_heading = "Agent")]
    agent: Option<String>,
    /// An argument for it; repeat for more
    #[arg(long, global = true, value_name = "ARGUMENT", allow_hyphen_values = true, help_heading = "Agent")]
    agent_arg: Vec<String>,
    /// One of the agent's models
    #[arg(long, global = true, help_heading = "Agent")]
    model: Option<String>,
    /// One of the model's reasoning efforts
    #[arg(long, global = true, help_heading = "Agent")]
    effort: Option<String>,
    /// What confines the agent and the checks [default: auto]
    #[arg(long, global = true, value_name = "KIND", help_heading = "Agent")]
    sandbox: Option<SandboxChoice>,
    /// Agents at once [default: 1]
    #[arg(long, global = true, value_name = "N", help_heading = "Agent")]
    jobs: Option<usize>,
    /// The agent's time in one attempt [default: 2h]
    #[arg(long, global = true, value_name = "DURATION", help_heading = "Agent")]
    timeout: Option<Period>,
    /// Attempts at one issue [default: 3]
    #[arg(long, global = true, value_name = "N", help_heading = "Agent")]
    attempts: Option<u32>,

    /// Open pull requests as drafts [default: true]
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true",
        value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true, help_heading = "Pull requests")]
    draft: Option<bool>,
    /// Have a writer approve a plan before any code is written
    #[arg(long, global = true, help_heading = "Pull requests")]
    plan: bool,
    /// Have a second agent read each change before it is published
    #[arg(long, global = true, help_heading = "Pull requests")]
    review: bool,
    /// When to publish a verified change [default: auto]
    #[arg(long, global = true, value_name = "WHEN", help_heading = "Pull requests")]
    publish: Option<Publish>,

    /// Do one piece of work and exit
    #[arg(long, global = true, help_heading = "Running")]
    pub once: bool,
    /// With `once`, exit with 3 if no pull request was opened or updated
    #[arg(long, global = true, help_heading = "Running")]
    pub exit_status: bool,
    /// How often to ask GitHub whether anything changed [default: 10s]
    #[arg(long, global = true, value_name = "DURATION", help_heading = "Running")]
    poll: Option<Period>,
    /// How long a claim lasts without a heartbeat [default: 15m]
    #[arg(long, global = true, value_name = "DURATION", help_heading = "Running")]
    claim_timeout: Option<Period>,
}

impl Cli {
    /// Parses the arguments, also as Go spells flags: `-once` for `--once`.
    pub fn from_arguments(arguments: impl IntoIterator<Item = OsString>) -> Result<Self, clap::Error> {
        let (command, mut is_value) = (Self::command(), false);
        let respell = |argument: OsString| {
            let word = argument.to_str().filter(|_| !std::mem::take(&mut is_value)).unwrap_or_default();
            let name = word.trim_start_matches('-').split('=').next().filter(|_| word.starts_with('-'));
            let flag = command.get_arguments().find(|flag| name.is_some() && flag.get_long() == name);
            is_value = flag.is_some_and(clap::Arg::is_allow_hyphen_values_set) && !word.contains('=');
            if flag.is_some() && !word.starts_with("--") { format!("-{word}").into() } else { argument }
        };
        let arguments: Vec<_> = arguments.into_iter().map(respell).collect();
        let mut command = command.bin_name("bib");
        command.build();
        Self::from_arg_matches(&command.mut_subcommands(hide_idle_flags).try_get_matches_from(arguments)?)
    }
}

/// Every command accepts every flag, so that one alias serves for all. Its help lists those that it heeds.
fn hide_idle_flags(command: clap::Command) -> clap::Command {
    let also: &[&str] = match command.get_name() {
        "run" | "once" | "retry" => return command,
        "doctor" => &["trust", "agent", "agent_arg", "model", "effort", "sandbox"],
        "queue" => &["issue", "label", "trust", "max_open_pulls", "attempts", "plan"],
        "approve" => &["draft", "sandbox", "agent", "agent_arg"],
        _ => &[],
    };
    let common: &[&str] = match command.get_name() {
        "completions" | "man" | "schema" | "version" => &[],
        "apply" | "path" => &["config", "branch"],
        _ => &["config", "branch", "json"],
    };
    command.mut_args(|flag| {
        let is_heeded = !flag.is_global_set() || common.iter().chain(also).any(|name| flag.get_id() == name);
        flag.hide(!is_heeded)
    })
}

impl Flags {
    /// The configuration file's settings, or the defaults, with the flags on top.
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = self.config.as_deref().map_or_else(|| Ok(Settings::default()), Settings::read)?;
        macro_rules! replace {
            ($($flag:ident),+) => { $(settings.$flag = self.$flag.unwrap_or(settings.$flag);)+ };
        }
        replace!(trust, max_open_pulls, sandbox, jobs, timeout, attempts, draft, poll, claim_timeout);
        settings.branch = self.branch.clone().or(settings.branch);
        // To the Go bib, 0 meant none.
        settings.issue = self.issue.or(settings.issue).filter(|issue| issue.0 > 0);
        settings.publish = self.publish.or(settings.publish);
        settings.plan |= self.plan;
        settings.review |= self.review;
        if !self.label.is_empty() {
            settings.labels.clone_from(&self.label);
        }

        let agent = &mut settings.agent;
        match &self.agent {
            Some(program) => agent.command = vec![program.clone()],
            None if agent.command.is_empty() && !self.agent_arg.is_empty() => agent.command = vec!["codex-acp".into()],
            None => {}
        }
        agent.command.extend_from_slice(&self.agent_arg);
        agent.model = self.model.clone().or(agent.model.take());
        agent.effort = self.effort.clone().or(agent.effort.take());
        settings.validate().map(|()| settings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Cli {
        Cli::from_arguments(line.split(' ').map(OsString::from)).unwrap()
    }

    #[test]
    fn the_go_bibs_command_lines_keep_working() {
        let cli = parse(
            "bib once -label bug ./repo --label=ready -draft=false --agent my-acp -agent-arg -model --timeout 1h30m0s",
        );
        let settings = cli.flags.settings().unwrap();
        assert!(matches!(cli.command, Some(Command::Once(Repository { repository: Some(path) })) if path == "./repo"));
        assert_eq!((settings.labels, settings.draft), (vec!["bug".to_owned(), "ready".to_owned()], false));
        assert_eq!(
            (settings.agent.command, settings.timeout),
            (vec!["my-acp".to_owned(), "-model".to_owned()], Period::minutes(90))
        );
    }

    #[test]
    fn a_bare_draft_flag_does_not_swallow_the_repository() {
        let cli = parse("bib --draft acme/reef");
        assert_eq!((cli.at.repository.as_deref(), cli.flags.draft), (Some("acme/reef"), Some(true)));
    }
}
