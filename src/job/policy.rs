//! The decisions within an attempt: what follows a setback, and which changes wait for a person.

use crate::config::{Publish, Settings};
use crate::gate::Failure;
use crate::model::{HoldReason, ReceiptStatus, Task};
use crate::text;

/// Something that the agent could mend.
#[derive(Clone)]
pub struct Setback {
    pub failure: Failure,
    pub from_reviewer: bool,
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self { failure, from_reviewer: false }
    }
}

impl Setback {
    /// One that is the same setback whenever its `summary` is.
    pub fn new(summary: &str, detail: impl Into<String>) -> Self {
        Failure { summary: summary.into(), detail: detail.into(), fingerprint: summary.into() }.into()
    }

    pub fn text(&self) -> String {
        format!("{}\n\n{}", self.failure.summary, self.failure.detail)
    }
}

#[derive(Debug, PartialEq)]
pub enum Response {
    Repair,
    /// The attempt has failed. A later one may do better.
    Fail,
    /// A reviewer's finding has survived, which a person should settle.
    Block,
}

/// What follows `setback`, after the `earlier` ones of this attempt.
pub fn respond(setback: &Setback, earlier: &[Setback], repair_rounds: u32) -> Response {
    let is_repeat = earlier.last().is_some_and(|last| last.failure.fingerprint == setback.failure.fingerprint);
    match (is_repeat || earlier.len() >= repair_rounds as usize, setback.from_reviewer) {
        (false, _) => Response::Repair,
        (true, false) => Response::Fail,
        (true, true) => Response::Block,
    }
}

/// The receipts with which an agent may end its turn on `task`.
pub fn accepted(task: &Task) -> &'static [ReceiptStatus] {
    use ReceiptStatus::{Answer, Approve, Blocked, Changes, Plan, Question, Reject, Solved};
    match task {
        Task::Fix => &[Solved, Blocked, Question],
        Task::FollowUp { .. } => &[Solved, Answer, Blocked, Question],
        Task::Plan => &[Plan, Blocked, Question],
        Task::Ask => &[Answer, Blocked, Question],
        Task::Split => &[Answer, Plan, Blocked],
        Task::Review => &[Approve, Changes, Reject, Answer],
        Task::HandOver => &[],
    }
}

/// Why a verified change to these paths must wait for approval, as a reason and in words.
pub fn approval_needed(paths: &[String], settings: &Settings, from_fork: bool) -> Option<(HoldReason, String)> {
    let protected: Vec<_> = paths.iter().filter(|path| settings.protected_paths.matches(path)).collect();
    let sensitive = if !protected.is_empty() {
        let listed: Vec<_> = protected.iter().take(5).map(|path| text::code(path)).collect();
        let more = if protected.len() > listed.len() { " and more" } else { "" };
        Some(format!("it changes protected paths ({}{more})", listed.join(", ")))
    } else {
        (paths.len() > settings.max_changed_files).then(|| format!("it changes {} files", paths.len()))
    };
    match settings.publish.unwrap_or(if from_fork { Publish::Manual } else { Publish::Auto }) {
        Publish::Manual => Some((HoldReason::ManualPublishing, sensitive.unwrap_or("publishing is manual".into()))),
        Publish::Auto => sensitive.map(|why| (HoldReason::SensitiveChange, why)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setbacks(names: &[&str]) -> Vec<Setback> {
        names.iter().map(|name| Setback::new(name, "")).collect()
    }

    #[test]
    fn repairs_stop_at_the_limit_or_at_the_same_failure_twice_running() {
        let red = Setback::new("red", "");
        assert_eq!(respond(&red, &[], 2), Response::Repair);
        assert_eq!(respond(&red, &[], 0), Response::Fail);
        assert_eq!(respond(&red, &setbacks(&["red"]), 9), Response::Fail);
        assert_eq!(respond(&red, &setbacks(&["red", "dirty"]), 9), Response::Repair);
        assert_eq!(respond(&red, &setbacks(&["lint", "dirty"]), 2), Response::Fail);
        assert_eq!(respond(&Setback { from_reviewer: true, ..red }, &setbacks(&["red"]), 9), Response::Block);
    }

    #[test]
    fn by_default_workflows_owners_and_sweeping_changes_wait() {
        let reason =
            |paths: &[String], from_fork| approval_needed(paths, &Settings::default(), from_fork).map(|(r, _)| r);
        for path in [".github/workflows/ci.yml", ".github/actions/a/b.yml", "CODEOWNERS", "docs/CODEOWNERS"] {
            assert_eq!(reason(&[path.into()], false), Some(HoldReason::SensitiveChange), "{path}");
        }
        let files: Vec<_> = (0..=100).map(|n| format!("src/{n}.rs")).collect();
        assert_eq!(reason(&files[1..], false), None);
        assert_eq!(reason(&files, false), Some(HoldReason::SensitiveChange));
        assert_eq!(reason(&files[..1], true), Some(HoldReason::ManualPublishing));
    }
}
