//! The rules on settings that their types do not express.

use std::path::PathBuf;

use super::address::{api_address, home_named};
use super::remote::Remote;
use super::{AgentSettings, Budget, Check, Checks, Period, Settings, Workspace};
use crate::error::{Error, Result};

/// A broken rule, and the key that broke it.
pub struct Fault {
    pub key: String,
    pub error: Box<Error>,
}

type Checked = Result<(), Fault>;

const MIN_CLAIM_TIMEOUT: Period = Period::seconds(30);
const MAX_JOBS: usize = 256;

impl Settings {
    /// [`Self::read`] has done this for the file; flags call for it again.
    pub fn validate(&self) -> Result<()> {
        self.check().map_err(|fault| *fault.error)
    }

    pub(super) fn check(&self) -> Checked {
        self.check_places()?;
        self.check_amounts()?;

        labels("labels", &self.labels)?;
        labels("exclude_labels", &self.exclude_labels)?;
        labels("priority_labels", &self.priority_labels)?;
        label("trigger_label", &self.trigger_label)?;
        each("labels", &self.labels, |key, label| {
            let excluded = self.exclude_labels.iter().any(|other| other.to_lowercase() == label.to_lowercase());
            let problem = format!("requires `{label}`, which `exclude_labels` rules out");
            require(!excluded, key, &problem, "remove it from one of the two")
        })?;
        each("instruction_files", &self.instruction_files, |key, file| filled(key, file))?;

        agent("agent", &self.agent)?;
        command("verify", &self.verify)?;
        command("notify", &self.notify)?;
        self.checks.iter().try_for_each(checks)?;
        each("routes", &self.routes, |key, route| {
            labels(&format!("{key}.labels"), &route.labels)?;
            let chooses = route.agent.is_some() || route.model.is_some() || route.effort.is_some();
            require(chooses, key, "chooses nothing", "give it a `model`, an `effort` or an `agent`")?;
            route.agent.iter().try_for_each(|settings| agent(&format!("{key}.agent"), settings))
        })?;

        let (allow, setup) = (&self.allow, &self.allow.setup);
        grants("allow", &allow.read, &allow.write, &allow.environment)?;
        grants("allow.setup", &setup.read, &setup.write, &setup.environment)
    }

    fn check_places(&self) -> Checked {
        if let Some(remote) = &self.remote {
            blame("remote", Remote::parse(remote))?;
        }
        if let Some(branch) = &self.branch {
            let valid = git2::Branch::name_is_valid(branch.as_str()).unwrap_or(false);
            let valid = valid && !branch.as_str().starts_with("refs/");
            require(valid, "branch", &format!("cannot be `{branch}`"), "give a branch's plain name, like `main`")?;
        }
        if let (Some(directory), Some(state)) = (self.directory.clone(), self.state_directory.clone()) {
            let overlap = Workspace { directory, state }.validate();
            overlap.map_err(|error| Fault { key: "state_directory".into(), error: Box::new(error) })?;
        }
        if let Some(host) = &self.github.host {
            blame("github.host", home_named(host))?;
        }
        if let Some(url) = &self.github.api_url {
            let key = "github.api_url";
            api_address(key, url.as_str()).map_err(|error| Fault { key: key.into(), error: Box::new(error) })?;
        }
        self.github.app.iter().try_for_each(|app| {
            filled("github.app.client_id", &app.client_id)?;
            filled("github.app.private_key_file", &app.private_key_file.to_string_lossy())
        })
    }

    fn check_amounts(&self) -> Checked {
        lasting("poll", self.poll)?;
        lasting("timeout", self.timeout)?;
        lasting("stall_timeout", self.stall_timeout)?;
        require(
            self.claim_timeout >= MIN_CLAIM_TIMEOUT,
            "claim_timeout",
            &format!("is {}, and must be at least {MIN_CLAIM_TIMEOUT}", self.claim_timeout),
            "give a claim time to be renewed, like `15m`",
        )?;
        require(self.attempts > 0, "attempts", "must be at least 1", "use 1 for no retries")?;
        let range = format!("must be from 1 to {MAX_JOBS}");
        require((1..=MAX_JOBS).contains(&self.jobs), "jobs", &range, "use 1 for one agent at a time")?;

        let Budget { usd_per_issue, tokens_per_issue, usd_per_day, attempts_per_day } = self.budget;
        let limits = [
            ("budget.usd_per_issue", usd_per_issue.is_none_or(|usd| usd > 0.0)),
            ("budget.usd_per_day", usd_per_day.is_none_or(|usd| usd > 0.0)),
            ("budget.tokens_per_issue", tokens_per_issue != Some(0)),
            ("budget.attempts_per_day", attempts_per_day != Some(0)),
        ];
        limits.into_iter().try_for_each(|(key, ok)| require(ok, key, "must be above 0", "use `null` for no limit"))
    }
}

fn agent(key: &str, agent: &AgentSettings) -> Checked {
    command(&format!("{key}.command"), &agent.command)?;
    let key = format!("{key}.environment");
    agent.environment.iter().try_for_each(|(name, value)| {
        variable_name(&key, name)?;
        passable(&format!("{key}.{name}"), value)
    })
}

fn checks(checks: &Checks) -> Checked {
    each("checks.setup", &checks.setup, check)?;
    each("checks.always", &checks.always, check)?;
    each("checks.otherwise", &checks.otherwise, check)?;
    each("checks.rules", &checks.rules, |key, rule| {
        let has_paths = !rule.paths.patterns().is_empty();
        require(has_paths, &format!("{key}.paths"), "is empty", "give a pattern like `src/**`")?;
        each(&format!("{key}.checks"), &rule.checks, check)
    })
}

fn check(key: &str, check: &Check) -> Checked {
    filled(&format!("{key}.name"), &check.name)?;
    lasting(&format!("{key}.timeout"), check.timeout)?;
    let key = format!("{key}.command");
    require(!check.command.is_empty(), &key, "is empty", r#"write it like `["make", "test"]`"#)?;
    command(&key, &check.command)
}

fn command(key: &str, words: &[String]) -> Checked {
    let named = words.first().is_none_or(|program| !program.trim().is_empty());
    require(named, key, "names no program", "put the program first, then its arguments")?;
    each(key, words, |key, word| passable(key, word))
}

fn grants(key: &str, read: &[PathBuf], write: &[PathBuf], environment: &[String]) -> Checked {
    for (kind, paths) in [("read", read), ("write", write)] {
        each(&format!("{key}.{kind}"), paths, |key, path| filled(key, &path.to_string_lossy()))?;
    }
    each(&format!("{key}.environment"), environment, |key, name| variable_name(key, name))
}

fn labels(key: &str, names: &[String]) -> Checked {
    each(key, names, |key, name| label(key, name))
}

/// GitHub's label filter is separated by commas, and no label starts or ends with a space.
fn label(key: &str, name: &str) -> Checked {
    filled(key, name)?;
    require(!name.contains(','), key, &format!("has a comma in `{name}`"), "give each label on its own")?;
    require(name.trim() == name, key, &format!("has spaces around `{}`", name.trim()), "remove them")
}

/// The name is not quoted: a wrong one is most often `NAME=secret`.
fn variable_name(key: &str, name: &str) -> Checked {
    let valid = !name.is_empty() && !name.contains(['=', '\0', '$', ' ']);
    require(valid, key, "holds something that is not a variable's name", "give the name alone, like `NPM_TOKEN`")
}

fn passable(key: &str, text: &str) -> Checked {
    require(!text.contains('\0'), key, "holds a NUL character, which no program can be given", "remove it")
}

fn filled(key: &str, text: &str) -> Checked {
    require(!text.trim().is_empty(), key, "is blank", "fill it in, or remove it")
}

fn lasting(key: &str, period: Period) -> Checked {
    require(!period.0.is_zero(), key, "must be longer than 0s", "write it like `30s` or `10m`")
}

fn each<T>(key: &str, items: &[T], check: impl Fn(&str, &T) -> Checked) -> Checked {
    items.iter().enumerate().try_for_each(|(n, item)| check(&format!("{key}[{n}]"), item))
}

fn require(holds: bool, key: &str, problem: &str, hint: &str) -> Checked {
    if holds {
        return Ok(());
    }
    Err(Fault { key: key.into(), error: Box::new(Error::setup(format!("`{key}` {problem}")).hint(hint)) })
}

fn blame<T>(key: &str, result: Result<T>) -> Checked {
    result
        .map(drop)
        .map_err(|error| Fault { key: key.into(), error: Box::new(error.context(format!("`{key}` is invalid"))) })
}
