//! One issue and its job, built up act by act. Each act takes a second.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::config::Settings;
pub use crate::github::*;
pub use crate::model::*;
use crate::queue::triage::{Decision, Triage};
pub use crate::queue::{PullView, Rules, SkipReason, Verdict};
use crate::trust::Trust;
use crate::{claim, marker};

pub const BIB: &str = "operator";
pub const WRITER: &str = "maintainer";
pub const REPORTER: &str = "reporter";
pub const STRANGER: &str = "stranger";
pub const APP: &str = "helper[bot]";

pub struct Scene {
    pub job: Job,
    pub thread: Thread,
    pub pull: Option<PullView>,
    pub rules: Rules,
    pub now: Timestamp,
    ids: u64,
}

fn login(name: &str) -> Option<Login> {
    Some(Login(name.into()))
}

impl Scene {
    /// An issue that `author` opened on a public repository.
    pub fn by(author: &str) -> Self {
        let now: Timestamp = "2027-01-01T00:00:00Z".parse().unwrap();
        let (repo, base): (RepoName, _) = ("acme/reef".parse().unwrap(), Branch("main".into()));
        let issue = json!({
            "number": 1, "title": "Title", "body": "Body", "html_url": "", "state": "open", "locked": false,
        });
        let issue: Issue = serde_json::from_value(issue).unwrap();
        let branch = base.for_issue(issue.number, 0);
        let trust = Trust {
            reads_everyone: false,
            viewer: Login(BIB.into()),
            writers: Some([BIB, WRITER].map(|name| Login(name.into())).into()),
            vouching_labels: ["bib", "bib:ask", "bib:plan"].map(String::from).into(),
        };
        let names = [repo.clone(), repo];
        Self {
            job: Job::new(issue.clone(), branch.clone()),
            thread: Thread {
                issue,
                opened: Act { by: login(author), at: now },
                edits: Vec::new(),
                labellings: Vec::new(),
                assignees: Vec::new(),
                open_blockers: 0,
                open_sub_issues: 0,
                linked: Vec::new(),
                branch,
                on_branch: Vec::new(),
                comments: Vec::new(),
                read_at: now,
            },
            pull: None,
            rules: Rules {
                settings: Arc::default(),
                trust,
                names,
                base,
                since: now,
                started_at: now,
                from_fork: false,
            },
            now,
            ids: 0,
        }
    }

    /// A writer's issue with bib's pull request open.
    pub fn in_review() -> Self {
        let mut scene = Self::by(WRITER);
        scene.open_pull(BIB);
        scene
    }

    pub fn settings(&mut self) -> &mut Settings {
        Arc::make_mut(&mut self.rules.settings)
    }

    pub fn wait(&mut self, seconds: i64) -> Timestamp {
        self.now += SignedDuration::from_secs(seconds);
        self.now
    }

    fn act(&mut self, by: &str) -> Act {
        Act { by: login(by), at: self.wait(1) }
    }

    fn post(&mut self, by: &str, body: &str) -> Comment {
        self.ids += 1;
        let at = self.wait(1);
        let comment = json!({
            "id": self.ids, "body": body, "author": { "__typename": "User", "login": by }, "editor": null,
            "createdAt": at, "updatedAt": at, "viewerDidAuthor": by == BIB,
        });
        serde_json::from_value(comment).unwrap()
    }

    pub fn comment(&mut self, by: &str, body: &str) -> &mut Comment {
        let comment = self.post(by, body);
        self.thread.comments.push(comment);
        self.thread.comments.last_mut().unwrap()
    }

    pub fn edit_comment(&mut self, index: usize, by: &str) {
        let (Act { by, at }, comment) = (self.act(by), &mut self.thread.comments[index]);
        (comment.editor, comment.last_edited_at) = (by, Some(at));
    }

    pub fn edit(&mut self, by: &str, body: &str) {
        let act = self.act(by);
        self.thread.edits.push(act);
        self.thread.issue.body = body.into();
    }

    pub fn label(&mut self, by: &str, name: &str) {
        let (label, act) = (Label { name: name.into() }, self.act(by));
        self.thread.issue.labels.push(label.clone());
        self.thread.labellings.push((label, act));
    }

    pub fn unlabel(&mut self, name: &str) {
        self.thread.issue.labels.retain(|label| !label.is(name));
    }

    /// Somebody else's pull request.
    pub fn link(&mut self, closes: bool) {
        let created_at = self.wait(1);
        self.thread.linked.push(LinkedPull { number: Some(PullNumber(9)), url: "/9".into(), created_at, closes });
    }

    /// A claim that lasts so many seconds.
    pub fn claim(&mut self, by: &str, status: ClaimStatus, lasts: i64, record: Option<Progress>) -> Claim {
        let claim = json!({
            "token": Token::random(), "repo": "acme/reef", "issue": 1, "status": status, "job": record,
            "expires_at": self.now + SignedDuration::from_secs(lasts),
        });
        let claim = serde_json::from_value(claim).unwrap();
        let comment_id = Some(self.comment(by, &claim::comment(&claim)).id);
        Claim { comment_id, ..claim }
    }

    /// From the job's branch, with bib's marker.
    pub fn open_pull(&mut self, by: &str) {
        let body = format!("{}\n{}", marker::EVIDENCE_START, marker::pull(self.rules.repo(), IssueNumber(1)));
        let pull = json!({
            "number": 2, "url": "/2", "state": "OPEN", "body": body, "createdAt": self.wait(1),
            "author": { "__typename": "User", "login": by }, "viewerDidAuthor": by == BIB,
            "headRefName": self.job.branch, "headRefOid": "head", "baseRefName": "main",
            "headRepository": { "nameWithOwner": "acme/reef" }, "isCrossRepository": false,
        });
        self.thread.on_branch.push(serde_json::from_value(pull).unwrap());
        let (head, base_tip) = (CommitId("head".into()), Some(CommitId("base".into())));
        let facts = PullFacts { title: "".into(), body, head, base_tip, has_conflict: Some(false), remarks: vec![] };
        self.pull = Some(PullView { facts, ci: Vec::new(), base_ci: Vec::new() });
    }

    pub fn end_pull(&mut self, state: PullState) {
        (self.thread.on_branch[0].closed_at, self.thread.on_branch[0].state) = (Some(self.wait(1)), state);
        self.pull = None;
    }

    pub fn view(&mut self) -> &mut PullView {
        self.pull.as_mut().unwrap()
    }

    pub fn remark(&mut self, by: &str, kind: RemarkKind, body: &str) {
        let comment = self.post(by, body);
        self.view().facts.remarks.push(Remark { comment, kind });
    }

    pub fn decide(&mut self) -> Decision {
        crate::queue::reconcile::reconcile(&mut self.job, &self.thread, &self.rules, self.now);
        let Self { job, thread, pull, rules, now, .. } = &*self;
        Triage { job, thread, pull: pull.as_ref(), rules, now: *now }.decide()
    }

    /// The task that would start.
    pub fn next(&mut self) -> Result<Task, SkipReason> {
        match self.decide().verdict {
            Verdict::Work(job) => Ok(job.attempt.unwrap().task),
            Verdict::Skip(skip) => Err(skip),
        }
    }

    pub fn is_confused(&mut self) -> bool {
        self.decide().reactions.iter().any(|it| matches!(it, Write::React { reaction: Reaction::Confused, .. }))
    }

    #[track_caller]
    pub fn begin(&mut self) -> Attempt {
        match self.decide().verdict {
            Verdict::Work(job) => self.job = *job,
            Verdict::Skip(skip) => panic!("nothing begins: {skip}"),
        }
        self.job.progress.revision += 1;
        self.job.attempt.clone().unwrap()
    }

    /// Begins the next attempt and sees it to its end.
    #[track_caller]
    pub fn work(&mut self) -> Attempt {
        let attempt = self.begin();
        (self.job.attempt, self.job.progress.handled) = (None, attempt.handles.clone());
        self.wait(3);
        attempt
    }

    pub fn hold(&mut self, reason: HoldReason) {
        self.job.progress.status = Status::Waiting;
        self.job.progress.hold = Some(Hold { reason, since: self.wait(1) });
    }

    /// Begins the next attempt, whose change then waits for approval.
    pub fn hold_change(&mut self, reason: HoldReason) {
        self.begin();
        self.job.attempt.as_mut().unwrap().step = Step::Gate;
        self.hold(reason);
    }

    pub fn post_plan(&mut self) {
        let note = Token::random();
        self.hold(HoldReason::Plan { note: note.clone() });
        self.comment(BIB, &marker::with_note("1. Do it", &note));
    }
}

pub fn texts(attempt: &Attempt) -> Vec<&str> {
    attempt.requests.iter().map(|request| request.text.as_str()).collect()
}

pub fn held(reason: HoldReason) -> Result<Task, SkipReason> {
    Err(SkipReason::held(reason))
}

pub const QUIET: Result<Task, SkipReason> = Err(SkipReason::InReview { until: None });
pub const ROUND: Result<Task, SkipReason> = Ok(Task::FollowUp { red: Vec::new(), conflict: false });
