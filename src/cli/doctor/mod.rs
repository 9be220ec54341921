//! `bib doctor`: tries every part of the set-up and reports on all of them in one go. It writes nothing to GitHub
//! and prompts no model.

mod findings;
mod workflows;

use std::process::ExitCode;

use findings::Findings;
use indicatif::HumanBytes;

use crate::agent::Launch;
use crate::config::{Settings, TrustMode, Workspace};
use crate::daemon::{Connection, MIN_FREE_BYTES, RepoConfig};
use crate::error::{Error, Result};
use crate::event::Events;
use crate::gate::{Gate, Preview, Request, Source};
use crate::git;
use crate::job::Agents;
use crate::model::{IssueNumber, Job};
use crate::process::{Access, Sandbox};
use crate::state::{FORMAT, Lock, Store};
use crate::ui;

pub async fn run(settings: Result<Settings>, config: Result<RepoConfig>, json: bool) -> Result<ExitCode> {
    let findings = Findings::default();
    let progress = ui::progress("checking");
    findings.check("git", git::version().await, Clone::clone);
    match settings {
        Err(error) => findings.problem("settings", error),
        Ok(settings) => {
            let config =
                findings.check("repository", config, |it| format!("{} at {}", it.address.repo, it.address.remote));
            examine(&settings, config.as_ref(), &findings).await?;
        }
    }
    drop(progress);
    Ok(if findings.print(json)? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Without a `config`, what belongs to this machine can still be tried.
async fn examine(settings: &Settings, config: Option<&RepoConfig>, findings: &Findings) -> Result<()> {
    let (mut connection, mut workspace) = (None, None);
    if let Some(config) = config {
        // A try that fails on the way is no finding.
        let opened = Connection::open(config, &Events::default()).await;
        connection = findings.check("GitHub", opened, |found| format!("signed in as {}", found.repository.viewer));
        if let Some(connection) = &connection {
            account(connection, config, findings).await;
        }
        let found = connection.as_ref().map_or_else(|| config.last_workspace(), |found| Ok(found.workspace.clone()));
        workspace = findings.check("workspace", found, |workspace| workspace.state.display().to_string());
    }
    let lock = workspace.as_ref().and_then(|workspace| stored(workspace, findings));

    // A running bib's workspace, or the Go bib's, must be left as it is.
    let spare = tempfile::tempdir()?;
    let real = workspace.unwrap_or_else(|| Workspace::within(spare.path()));
    let workspace = if lock.is_some() { real.clone() } else { Workspace::within(spare.path()) };
    let events = findings.events("sandbox");
    let sandbox = match config {
        Some(config) => config.sandbox(&workspace, &events).await,
        None => {
            Sandbox::choose(settings.sandbox, &settings.allow, &workspace, &std::env::current_exe()?, &events).await
        }
    };
    let sandbox = findings.check("sandbox", sandbox, |sandbox| sandbox.kind().to_string());
    if let (Some(config), Some(connection), Some(sandbox)) = (config, &connection, &sandbox)
        && let Err(error) = project(config, connection, &workspace, &real, sandbox, findings).await
    {
        findings.problem("clone", error);
    }
    for agent in Agents::new(settings).each().await {
        let tried = match (agent, &sandbox) {
            (Ok(agent), Some(sandbox)) => try_agent(agent, settings, &workspace, sandbox).await,
            (agent, _) => agent.map(|it| format!("`{}` is installed; without the sandbox it was not tried", it.name())),
        };
        findings.check("agent", tried, Clone::clone);
    }
    if let Some(program) = settings.notify.first() {
        let missing = |_| Error::setup(format!("could not find `{program}`")).hint("install it, or mend `notify`");
        findings.check("notify", which::which(program).map_err(missing), |path| path.display().to_string());
    }
    Ok(())
}

/// The token's rights, the repository's settings, and whose words count.
async fn account(connection: &Connection, config: &RepoConfig, findings: &Findings) {
    let settings = &config.settings;
    let Connection { github, repository, writers, base, .. } = connection;
    let source = github.token_source().await.unwrap_or_default();
    let scopes = findings.check("token", github.scopes().await, |scopes| match scopes {
        Some(scopes) => format!("from `{source}`, with the scopes {}", scopes.join(", ")),
        None => format!(
            "from `{source}`\nnot tried, since only a write would show it: whether it may write issues and pull requests"
        ),
    });
    if scopes.flatten().is_some_and(|scopes| !scopes.iter().any(|scope| scope == "workflow")) {
        let lacking = Error::setup("without the `workflow` scope, a change to a workflow cannot be pushed");
        findings.warning("token", lacking.hint("if bib should be able to, run `gh auth refresh --scopes workflow`"));
    }

    let kind = if repository.is_private { "private" } else { "public" };
    let obstacle = repository.obstacle.clone().map_or(Ok(()), Err);
    findings.check("repository", obstacle, |()| {
        format!("{kind}, takes issues and pull requests; the base branch is `{base}`")
    });
    if repository.default_branch.as_ref() != Some(base) {
        let unlinked = Error::setup(format!("`{base}` is not the default branch, so merging will close no issue"));
        findings.warning("repository", unlinked.hint("close them by hand, or leave out `--branch`"));
    }

    match writers {
        None if config.is_addressed => findings.fine("rights", "no write access, so bib will work from a fork"),
        None => findings.problem("rights", connection.cannot_push()),
        Some(_) if repository.is_private => {
            findings.fine("trust", "everybody with access, since the repository is private")
        }
        Some(_) if settings.trust == TrustMode::Anyone => {
            let exposed = Error::setup("any stranger's issue or comment reaches the agent");
            findings
                .warning("trust", exposed.hint("leave out `--trust anyone`, and label the issues that bib may take"));
        }
        Some(writers) => {
            let (count, label) = (writers.len(), &settings.trigger_label);
            findings.fine(
                "trust",
                format!("issues by the {count} writers, and those that they label `{label}` or answer with `/bib`"),
            );
        }
    }
}

/// Reports on the state folder. Returns its lock if the workspace is free to use.
fn stored(workspace: &Workspace, findings: &Findings) -> Option<Lock> {
    let store = Store::new(workspace);
    let space = store.free_space().and_then(|free| match free < MIN_FREE_BYTES {
        true => {
            Err(Error::setup(format!("only {} is free, so no work would start", HumanBytes(free))).hint("run `bib gc`"))
        }
        false => Ok(free),
    });
    findings.check("disk", space, |free| format!("{} free", HumanBytes(*free)));

    let undelivered = store.jobs(&findings.events("state")).map(|jobs| jobs.filter(Job::has_undelivered_writes));
    match undelivered.map(|jobs| jobs.map(|job| format!("#{}", job.number())).collect::<Vec<_>>()) {
        Ok(issues) if issues.is_empty() => findings.fine("state", "nothing waits to be sent to GitHub"),
        Ok(issues) => {
            let waiting = Error::outside(format!("comments for {} have not reached GitHub yet", issues.join(", ")));
            findings.warning("state", waiting.hint("the next run sends them"));
        }
        Err(error) => findings.problem("state", error),
    }
    let is_ours = store.identity().ok()?.is_none_or(|identity| identity.format == FORMAT);
    let lock = Lock::try_take(workspace).inspect_err(|error| findings.problem("workspace", error.clone()));
    lock.ok()?.filter(|_| is_ours)
}

/// Whether bib can push, and what it finds in the project. The `real` workspace is only read.
async fn project(
    config: &RepoConfig,
    connection: &Connection,
    workspace: &Workspace,
    real: &Workspace,
    sandbox: &Sandbox,
    findings: &Findings,
) -> Result<()> {
    let mirror = connection.mirror(config, workspace, sandbox, &Events::default()).await?;
    let token = connection.github.token().await?;
    if connection.writers.is_some() {
        findings.check("rights", mirror.check_push(&token).await, |()| "git can push".into());
    }
    let tip = mirror.fetch(None, None, &token).await?.base;

    let (settings, events) = (config.settings.check_settings(), Events::default());
    let request = Request { settings, issue: IssueNumber(0), base: tip.clone(), token, events };
    let gate = Gate::new(&config.settings.allow, real, mirror.clone(), sandbox.clone());
    report_plan(&gate.preview(request).await?, findings);

    let branch = connection.base.for_issue(IssueNumber(1), 0);
    match workflows::exposing_secrets(&mirror.history(), &tip, &branch)? {
        exposing if exposing.is_empty() => findings.fine("workflows", "none hands secrets to a branch that bib pushes"),
        exposing => findings.warning(
            "workflows",
            Error::setup(format!(
                "these run an agent's code with secrets before anybody has read it: {}",
                exposing.join(", ")
            ))
            .hint("move the secrets to an environment that needs a review, or use `--publish manual`"),
        ),
    }
    Ok(())
}

fn report_plan(Preview { plan, is_tried, wants_recipe }: &Preview, findings: &Findings) {
    for failure in plan.failed_setup() {
        let error = Error::setup(format!("set-up `{}` failed ({})", failure.step.line(), failure.ending));
        findings.warning("checks", error.hint(format!("its output is in {}", failure.log.display())));
    }
    if *wants_recipe {
        findings.fine("checks", "no known command names this project's tests, so bib will ask the agent for a recipe");
    } else if plan.test_commands().is_empty() {
        let untested = Error::setup("none of them runs tests, so every pull request will say that it is unverified");
        findings
            .warning("checks", untested.hint("name the project's test command under `checks` in a configuration file"));
    }
    if !plan.is_empty() {
        let source = match plan.source() {
            Source::Settings => "from the `checks` setting",
            Source::Recipe => "from an agent's recipe, which bib has replayed",
            Source::Table if *is_tried => "from bib's table of projects, and tried on the base branch",
            Source::Table => "from bib's table of projects; if these name no test on the first run, bib tries others",
        };
        findings.plan(format!("{source}:\n{}", plan.describe().join("\n")), plan.to_setting());
    }
}

/// Opens a session, which settles the login for most agents, and the model and effort for all.
async fn try_agent(
    agent: &crate::agent::Agent,
    settings: &Settings,
    workspace: &Workspace,
    sandbox: &Sandbox,
) -> Result<String> {
    fs_err::create_dir_all(workspace.scratch())?;
    let empty = tempfile::tempdir_in(workspace.scratch())?;
    let session = agent.start(Launch {
        sandbox: sandbox.clone(),
        workspace: workspace.clone(),
        dir: empty.path().to_owned(),
        access: Access { write: vec![empty.path().to_owned()], ..Access::default() },
        resume: None,
        issue: None,
        secrets: crate::text::Secrets::default().with(agent.secrets()),
        stall_timeout: settings.stall_timeout.0,
        events: Events::default(),
    });
    let session = session.await?;
    let offers =
        [("models", session.models()), ("efforts", session.efforts())].into_iter().filter(|(_, all)| !all.is_empty());
    let offers: String = offers
        .map(|(what, all)| crate::text::cut(&format!("\n{what}: {}", all.join(", ")), 400).into_owned())
        .collect();
    session.close().await;
    let untried = "not tried: a prompt, at which some agents first show that they are signed out or out of quota";
    Ok(format!("`{}` starts and opens a session{offers}\n{untried}", agent.name()))
}
