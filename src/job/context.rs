//! What all jobs share.

use std::sync::Arc;

use tokio::sync::OnceCell;

use super::Spending;
use crate::agent::Agent;
use crate::config::{AgentSettings, RepoAddress, Settings, Workspace};
use crate::error::{Error, Result};
use crate::event::{Event, Events};
use crate::gate::Gate;
use crate::git::Mirror;
use crate::github::GitHub;
use crate::model::{IssueNumber, Job, Label};
use crate::process::Sandbox;
use crate::state::Store;
use crate::text::{Publisher, Secrets};

pub struct Context {
    pub settings: Arc<Settings>,
    pub workspace: Workspace,
    pub address: RepoAddress,
    pub github: Arc<GitHub>,
    pub store: Store,
    pub mirror: Mirror,
    pub sandbox: Sandbox,
    pub gate: Gate,
    pub agents: Agents,
    pub spending: Spending,
    pub events: Events,
}

impl Context {
    pub fn save(&self, job: &Job) -> Result<()> {
        self.store.save(job)?;
        self.events.about(job.number()).emit(Event::Saved(Box::new(job.clone())));
        Ok(())
    }

    /// Asked for anew each time, since tokens are renewed while bib runs.
    pub fn secrets(&self) -> Secrets {
        let agents = self.agents.routes.iter().filter_map(|route| route.agent.get()).flat_map(Agent::secrets);
        Secrets::default().with(self.github.secrets().into_iter().chain(agents))
    }

    pub fn publisher(&self, issue: IssueNumber) -> Publisher {
        let Workspace { directory, state } = self.workspace.clone();
        let own = [self.workspace.issues(), self.workspace.scratch(), self.workspace.agent_homes(), directory, state];
        let home = directories::BaseDirs::new().map(|folders| folders.home_dir().to_owned());
        Publisher::new(self.secrets(), &self.workspace.worktree(issue), own.into_iter().chain(home).collect())
    }
}

/// The agent for each route, and last the default. One that is missing matters only when it is needed, so that
/// approving a change takes none.
pub struct Agents {
    routes: Vec<Route>,
    counts_dollars: bool,
}

struct Route {
    labels: Vec<String>,
    settings: AgentSettings,
    agent: OnceCell<Agent>,
}

impl Agents {
    pub fn new(settings: &Settings) -> Self {
        let routed = settings.routes.iter().map(|route| {
            let mut agent = route.agent.as_ref().unwrap_or(&settings.agent).clone();
            agent.model = route.model.clone().or(agent.model);
            agent.effort = route.effort.clone().or(agent.effort);
            (route.labels.clone(), agent)
        });
        let all = routed.chain([(Vec::new(), settings.agent.clone())]);
        Self {
            routes: all.map(|(labels, settings)| Route { labels, settings, agent: OnceCell::new() }).collect(),
            counts_dollars: settings.budget.usd_per_issue.or(settings.budget.usd_per_day).is_some(),
        }
    }

    pub async fn for_labels(&self, labels: &[Label]) -> Result<&Agent> {
        let matches = |route: &&Route| route.labels.iter().all(|name| labels.iter().any(|label| label.is(name)));
        self.resolve(self.routes.iter().find(matches).expect("the default route asks for no label")).await
    }

    pub async fn each(&self) -> Vec<Result<&Agent>> {
        futures_util::future::join_all(self.routes.iter().map(|route| self.resolve(route))).await
    }

    async fn resolve<'a>(&self, route: &'a Route) -> Result<&'a Agent> {
        let agent = route.agent.get_or_try_init(|| Agent::resolve(&route.settings)).await?;
        self.require_cost(agent.name(), agent.reports_cost() != Some(false))?;
        Ok(agent)
    }

    /// A budget in dollars is never ignored.
    pub fn require_cost(&self, agent: &str, is_reported: bool) -> Result<()> {
        if is_reported || !self.counts_dollars {
            return Ok(());
        }
        Err(Error::setup(format!("`{agent}` reports no cost, so bib cannot keep to a budget in dollars"))
            .hint("use `budget.tokens_per_issue` in place of `usd_per_issue` and `usd_per_day`"))
    }
}
