//! Every setting, with its default. The doc comments here are also the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::ValueEnum;
use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Checks, Globs, Period};
use crate::model::{Branch, CheckSettings, IssueNumber, RepoName};

/// bib's configuration. Every key is optional, and paths are relative to the file.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// For editors. bib ignores it.
    #[serde(rename = "$schema")]
    pub schema: Option<String>,
    /// The repository's git address. Without it, bib discovers the repository and uses the default workspace.
    pub remote: Option<String>,
    /// The base branch. By default, the repository's default branch.
    pub branch: Option<Branch>,
    /// The managed clone. Worktrees go beside it, in `DIRECTORY-issues`.
    pub directory: Option<PathBuf>,
    /// Jobs, transcripts, logs and caches.
    pub state_directory: Option<PathBuf>,
    /// Files of the repository that the agent is told to read first.
    pub instruction_files: Vec<String>,
    pub agent: AgentSettings,
    pub github: GitHubSettings,
    /// How often to ask GitHub whether anything changed.
    pub poll: Period,
    /// The agent's time in one attempt.
    pub timeout: Period,
    /// How long a claim lasts without a heartbeat.
    pub claim_timeout: Period,
    /// The wait after a failed attempt.
    pub retry_delay: Period,
    /// Silence that ends a turn. It is three times as long inside a tool call.
    pub stall_timeout: Period,
    /// When to take a question's default answer.
    pub answer_timeout: Option<Period>,
    /// Attempts at one issue.
    pub attempts: u32,
    /// Labels that an issue must all have.
    pub labels: Vec<String>,
    /// Labels that keep bib off an issue.
    pub exclude_labels: Vec<String>,
    /// Labels whose issues go first.
    pub priority_labels: Vec<String>,
    /// The label by which a writer vouches for an issue.
    pub trigger_label: String,
    /// Work on this issue alone.
    pub issue: Option<IssueNumber>,
    /// Open pull requests as drafts.
    pub draft: bool,
    /// One more check that must pass, as a program and its arguments.
    pub verify: Vec<String>,
    /// Agents at once.
    pub jobs: usize,
    /// Start no new issue while this many of bib's pull requests are open. 0 for no cap.
    pub max_open_pulls: usize,
    pub trust: TrustMode,
    pub existing_pulls: ExistingPulls,
    /// Kinds of issue to pass over.
    pub skip: Vec<Skip>,
    pub sandbox: SandboxChoice,
    pub allow: Allow,
    /// A change to these paths waits for approval.
    pub protected_paths: Globs,
    /// A change to more files waits for approval.
    pub max_changed_files: usize,
    /// Replaces the detected checks. `{}` for none.
    pub checks: Option<Checks>,
    /// How often, in one attempt, a failure goes back to the agent.
    pub repair_rounds: u32,
    /// Unprompted rounds on a pull request. 0 turns follow-up off.
    pub follow_up_rounds: u32,
    /// A second agent reads the diff before it is published.
    pub review: bool,
    /// A writer approves a plan before any code is written.
    pub plan: bool,
    pub budget: Budget,
    /// By default `auto`, and `manual` when contributing from a fork.
    pub publish: Option<Publish>,
    /// Show each job's state as a label.
    pub status_labels: bool,
    /// Choose the agent, model or effort by label. The first match counts.
    pub routes: Vec<Route>,
    /// A program and its arguments, run with a JSON event on stdin when bib needs a person.
    pub notify: Vec<String>,
}

impl Settings {
    pub fn check_settings(&self) -> CheckSettings {
        CheckSettings { checks: self.checks.clone(), verify: self.verify.clone() }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            schema: None,
            remote: None,
            branch: None,
            directory: None,
            state_directory: None,
            instruction_files: ["AGENTS.md", "CONTRIBUTING.md", "README.md"].map(String::from).into(),
            agent: AgentSettings::default(),
            github: GitHubSettings::default(),
            poll: Period::seconds(10),
            timeout: Period::minutes(120),
            claim_timeout: Period::minutes(15),
            retry_delay: Period::minutes(15),
            stall_timeout: Period::minutes(10),
            answer_timeout: None,
            attempts: 3,
            labels: Vec::new(),
            exclude_labels: Vec::new(),
            priority_labels: Vec::new(),
            trigger_label: "bib".into(),
            issue: None,
            draft: true,
            verify: Vec::new(),
            jobs: 1,
            max_open_pulls: 10,
            trust: TrustMode::default(),
            existing_pulls: ExistingPulls::default(),
            skip: vec![Skip::Assigned, Skip::Blocked],
            sandbox: SandboxChoice::default(),
            allow: Allow::default(),
            protected_paths: Globs::new([".github/workflows/**", ".github/actions/**", "**/CODEOWNERS"])
                .expect("the default patterns are valid"),
            max_changed_files: 100,
            checks: None,
            repair_rounds: 2,
            follow_up_rounds: 3,
            review: false,
            plan: false,
            budget: Budget::default(),
            publish: None,
            status_labels: false,
            routes: Vec::new(),
            notify: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    /// An ACP agent and its arguments. By default `codex-acp`, through `npx` if it is not installed.
    pub command: Vec<String>,
    /// Variables for the agent.
    pub environment: BTreeMap<String, String>,
    /// The ACP authentication method to ask for.
    pub auth_method: Option<String>,
    /// The session mode. By default, one in which the agent can commit.
    pub mode: Option<String>,
    /// One of the models that the agent offers.
    pub model: Option<String>,
    /// One of the reasoning efforts that the model offers.
    pub effort: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GitHubSettings {
    /// `OWNER/REPO`, where the remote does not say, as with a local mirror.
    pub repo: Option<RepoName>,
    /// The GitHub host, where the remote does not say.
    pub host: Option<String>,
    /// The address of the REST API.
    #[schemars(with = "Option<String>")]
    pub api_url: Option<Url>,
    /// Act as a GitHub App.
    pub app: Option<AppSettings>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AppSettings {
    /// The app's client id.
    pub client_id: String,
    /// Its private key, in PEM form.
    pub private_key_file: PathBuf,
}

/// Whose issues and comments reach the agent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TrustMode {
    /// Writers', and those that a writer vouched for
    #[default]
    Collaborators,
    /// Everybody's
    Anyone,
}

/// Which pull requests take an issue.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExistingPulls {
    /// Any that mentions it.
    #[default]
    Any,
    /// Only one that would close it.
    Closing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    /// Assigned to somebody else.
    Assigned,
    /// Blocked by an open issue, or with open sub-issues.
    Blocked,
}

/// What confines the agent and the checks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Display, ValueEnum, Serialize, Deserialize, JsonSchema)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum SandboxChoice {
    #[default]
    Auto,
    Bubblewrap,
    Landlock,
    Seatbelt,
    Off,
}

/// When a verified change is published.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Publish {
    /// At once, unless it touches protected paths
    Auto,
    /// After `bib approve`
    Manual,
}

/// More for the sandbox.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Allow {
    /// Paths to read.
    pub read: Vec<PathBuf>,
    /// Paths to read and write.
    pub write: Vec<PathBuf>,
    /// Names of variables to pass in.
    pub environment: Vec<String>,
    /// The same, for set-up commands on the starting commit alone.
    pub setup: Grants,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    /// Paths to read.
    pub read: Vec<PathBuf>,
    /// Paths to read and write.
    pub write: Vec<PathBuf>,
    /// Names of variables to pass in.
    pub environment: Vec<String>,
}

/// Limits on spending. A day is the last 24 hours.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// Blocks the job.
    pub usd_per_issue: Option<f64>,
    /// Blocks the job.
    pub tokens_per_issue: Option<u64>,
    /// Pauses bib.
    pub usd_per_day: Option<f64>,
    /// Pauses bib. `null` for no limit.
    pub attempts_per_day: Option<usize>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { usd_per_issue: None, tokens_per_issue: None, usd_per_day: None, attempts_per_day: Some(50) }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    /// The issue must have all of these.
    pub labels: Vec<String>,
    /// Replaces the `agent` setting as a whole.
    #[serde(default)]
    pub agent: Option<AgentSettings>,
    #[serde(default)]
    pub model: Option<String>,
    #[serde(default)]
    pub effort: Option<String>,
}
