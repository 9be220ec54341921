//! A session with an agent, with every turn timed, counted and held to the budget.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::ActiveJob;
use super::conclusion::Halt;
use super::policy::Setback;
use crate::agent::{Launch, Meter, Session};
use crate::config::Period;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::gate::Slot;
use crate::git::Worktree;
use crate::model::{Receipt, ReceiptStatus, Turn, Usage};
use crate::process::Access;
use crate::text::Secrets;

/// Some agents state a turn's cost just before its reply. A result that has been paid for is not thrown away.
const REPLY_GRACE: Duration = Duration::from_millis(300);

/// What is left of the agents' time in one attempt.
pub struct Allowance {
    whole: Period,
    left: Duration,
    pub model_worked: bool,
}

impl Allowance {
    pub fn new(whole: Period) -> Self {
        Self { whole, left: whole.0, model_worked: false }
    }
}

pub struct Conversation {
    active: Arc<ActiveJob>,
    session: Session,
    agent: String,
    /// The job remembers this session, to resume it.
    is_remembered: bool,
    has_spoken: bool,
    _package_cache: Slot,
}

impl Conversation {
    pub async fn start(
        active: &Arc<ActiveJob>,
        checkout: &Worktree,
        package_cache: Slot,
        is_remembered: bool,
    ) -> Result<Self> {
        let (cx, job) = (&active.cx, active.job());
        let agent = cx.agents.for_labels(&job.issue.labels).await?;
        let launch = Launch {
            sandbox: cx.sandbox.clone(),
            workspace: cx.workspace.clone(),
            dir: checkout.path().to_owned(),
            access: Access { package_cache: Some(package_cache.package_cache.clone()), ..checkout.access() },
            resume: job.session.filter(|_| is_remembered),
            issue: Some(active.issue),
            secrets: cx.secrets(),
            stall_timeout: cx.settings.stall_timeout.0,
            events: active.events.clone(),
        };
        let session = agent.start(launch).await?;
        Ok(Self {
            active: active.clone(),
            session,
            agent: agent.name().to_owned(),
            is_remembered,
            has_spoken: false,
            _package_cache: package_cache,
        })
    }

    pub fn has_spoken(&self) -> bool {
        self.has_spoken
    }

    pub fn is_resumed(&self) -> bool {
        self.session.resumed()
    }

    /// The inner error is a turn that ended without one of the `accepted` receipts.
    pub async fn ask(
        &mut self,
        prompt: &str,
        accepted: &[ReceiptStatus],
        allowance: &mut Allowance,
    ) -> Result<Result<Receipt, Setback>, Halt> {
        within_budget(&self.active)?;
        self.active.update(|job| {
            job.session = Some(self.session.id().clone()).filter(|_| self.is_remembered).or(job.session.take());
            job.turns.push(Turn { at: self.active.now(), usage: Usage::default() });
        })?;
        self.has_spoken = true;

        let mut account = Account {
            active: &self.active,
            meter: self.session.meter(),
            began: Instant::now(),
            entered: Usage::default(),
        };
        let reply = tokio::select! {
            biased;
            reply = timeout(allowance.left, self.session.prompt(prompt)) => reply,
            halt = account.until_spent() => return Err(halt),
        };
        allowance.left = allowance.left.saturating_sub(account.began.elapsed());
        drop(account);
        let out_of_time = |_| Error::work(format!("the agent ran out of time (`timeout` is {})", allowance.whole));
        let reply = reply.map_err(out_of_time)??;
        allowance.model_worked = true;

        let fitting = reply.receipt.and_then(|receipt| match accepted.contains(&receipt.status) {
            true => Ok(masked(receipt, &self.active.cx.secrets())),
            false => {
                let names: Vec<_> = accepted.iter().map(|status| format!("`{status}`")).collect();
                Err(format!("The status `{}` does not fit this task. Use one of {}.", receipt.status, names.join(", ")))
            }
        });
        Ok(fitting.map_err(|problem| Setback::new("the agent gave no valid receipt", problem)))
    }

    /// Fails if the last turn's cost is unknown although there is a budget in dollars.
    pub fn require_cost(&self) -> Result<()> {
        self.active.cx.agents.require_cost(&self.agent, self.session.meter().borrow().usd.is_some())
    }

    pub async fn close(conversation: Option<Self>) {
        if let Some(conversation) = conversation {
            conversation.session.close().await;
        }
    }
}

/// A receipt may be published by a later run, which has another agent and does not know this one's keys.
fn masked(mut receipt: Receipt, secrets: &Secrets) -> Receipt {
    let Receipt { status: _, title, detail, tests, decisions, skipped, options, default, replies, recipe: _ } =
        &mut receipt;
    let lists = [tests, decisions, skipped, options].into_iter().flatten();
    for text in [title, detail].into_iter().chain(lists).chain(default).chain(replies.values_mut()) {
        *text = secrets.mask(text).into_owned();
    }
    receipt
}

fn within_budget(active: &ActiveJob) -> Result<(), Halt> {
    let spending = &active.cx.spending;
    active.with(|job| spending.issue_limit(job)).map(Halt::OverBudget).map_or(Ok(()), Err)?;
    spending.dollar_limit(active.now()).map(Halt::DailyLimit).map_or(Ok(()), Err)
}

/// Keeps the job's last turn in step with the meter, also when the turn is cut short.
struct Account<'a> {
    active: &'a ActiveJob,
    meter: watch::Receiver<Meter>,
    began: Instant,
    /// What is on disk already.
    entered: Usage,
}

impl Account<'_> {
    fn enter(&mut self) -> Result<()> {
        let meter = *self.meter.borrow();
        let usage =
            Usage { tokens: meter.tokens, usd: meter.usd.unwrap_or(0.0), seconds: self.began.elapsed().as_secs_f64() };
        let total = self.active.with(|job| {
            job.turns.last_mut().into_iter().for_each(|turn| turn.usage = usage);
            job.usage()
        });
        self.active.events.emit(Event::Spent(total));
        let counts_tokens = self.active.cx.settings.budget.tokens_per_issue.is_some();
        if usage.usd > self.entered.usd || (counts_tokens && usage.tokens > self.entered.tokens) {
            self.active.update(|_| ())?;
        }
        if usage.usd > self.entered.usd {
            self.active.cx.spending.count_dollars(usage.usd - self.entered.usd, self.active.now())?;
        }
        self.entered = usage;
        Ok(())
    }

    async fn until_spent(&mut self) -> Halt {
        while self.meter.changed().await.is_ok() {
            if let Err(halt) = self.enter().map_err(Halt::from).and_then(|()| within_budget(self.active)) {
                sleep(REPLY_GRACE).await;
                return halt;
            }
        }
        std::future::pending().await
    }
}

impl Drop for Account<'_> {
    fn drop(&mut self) {
        self.enter().unwrap_or_else(|error| self.active.events.warn(error.to_string()));
    }
}
