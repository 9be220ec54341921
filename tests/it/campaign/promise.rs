//! The promise, checked against what GitHub, the agent and the machine saw. bib's own account is not asked for.

use std::collections::BTreeSet;
use std::path::Path;
use std::thread;
use std::time::Duration;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use walkdir::WalkDir;

use super::story::{Part, Story};
use crate::support::World;
use crate::support::github::MAINTAINER;

pub struct Facts<'a> {
    pub world: &'a World,
    pub parts: Vec<Part>,
    pub instances: usize,
    /// Clean stops. Each may have released an attempt, for another instance to make anew.
    pub stops: usize,
}

impl Facts<'_> {
    pub fn violations(&self, story: &Story) -> Vec<String> {
        let (github, issue, acts) = (&self.world.github, story.issue, story.plot.acts());
        let handovers = if self.instances > 1 { self.stops } else { 0 };
        let mut found = Vec::new();
        let mut require =
            |holds: bool, otherwise: String| found.extend((!holds).then(|| format!("#{issue}: {otherwise}")));

        let pulls = github.pulls().iter().filter(|pull| pull.pull().branch.ends_with(&format!("/{issue}"))).count();
        require(pulls == 1, format!("{pulls} pull requests"));
        let words = story.words(github);
        require(words == acts - 1, format!("{words} comments and replies"));
        for command in story.posts(github).iter().filter(|it| it.author == MAINTAINER && it.body.starts_with("/bib")) {
            let reactions: BTreeSet<_> = command.reactions.iter().map(|it| it.content.as_str()).collect();
            require(reactions == ["eyes"].into(), format!("`{}` got the reactions {reactions:?}", command.body));
        }

        let claims = github.claims(issue);
        let tokens: BTreeSet<_> = claims.iter().map(|claim| claim["token"].as_str()).collect();
        require(tokens.len() == claims.len(), "a claim was posted twice".into());
        require(claims.iter().all(|claim| claim["status"] != "working"), "a claim still stands".into());
        require(claims.iter().any(|claim| claim["status"] == "done"), "no claim says that it is done".into());
        // A lost election leaves a comment too. It records nothing that is not in the winner's.
        let attempts: BTreeSet<_> = claims.iter().filter_map(|claim| claim["job"]["revision"].as_u64()).collect();
        require(attempts.len() <= acts + handovers, format!("claims record {} attempts", attempts.len()));
        require(self.instances > 1 || claims.len() <= acts + self.stops, format!("{} claims", claims.len()));

        let head = story.pull(github).map_or("HEAD".into(), |pull| pull.pull().head.clone());
        let is_published = |part: &Part| github.git().file(&head, &format!("work/{}", part.file())).is_some();
        for act in (1..=acts).filter(|act| story.plot.commits_in(*act)) {
            let parts: Vec<_> = self.parts.iter().filter(|part| part.issue == issue && part.act == act).collect();
            require(parts.iter().any(|part| is_published(part)), format!("act {act} is not in the pull request"));
            require(!parts.iter().any(|part| part.was_verified), format!("act {act} was paid for once verified"));
            for part in parts.into_iter().filter(|part| self.has_edited(part)) {
                let is_kept = is_published(part) || (handovers > 0 && self.is_on_disk(part));
                require(is_kept, format!("the edit of turn {} is lost", part.turn));
            }
        }
        found
    }

    fn has_edited(&self, part: &Part) -> bool {
        self.world.agent.turn(part.turn).ran.first().is_some_and(|edit| edit.succeeded())
    }

    fn is_on_disk(&self, part: &Part) -> bool {
        WalkDir::new(self.world.root()).into_iter().flatten().any(|entry| *entry.file_name() == *part.file())
    }
}

/// Complains of the processes, of those that `counts` by name, that stay on in a folder under `root`.
pub fn stragglers(root: &Path, counts: impl Fn(&str) -> bool) -> Option<String> {
    let look = || {
        let (mut system, wanted) = (System::new().unwrap(), ProcessRefreshKind::nothing().without_tasks());
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted.with_cwd(UpdateKind::Always));
        let here = system.processes().values().filter(|it| it.cwd().is_some_and(|cwd| cwd.starts_with(root)));
        here.map(|it| it.name().display().to_string()).filter(|name| counts(name)).collect::<Vec<_>>()
    };
    // Those that have just been told to go get time for it.
    for _ in 0..60 {
        if look().is_empty() {
            return None;
        }
        thread::sleep(Duration::from_millis(500));
    }
    Some(format!("processes were left: {:?}", look()))
}
