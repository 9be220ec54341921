//! What people do on GitHub's pages. Nothing here checks their rights: a test may tell any story.
//!
//! Timestamps have whole seconds, and bib goes by their order. So an action waits for the next second if its issue
//! has changed in this one, unless [`super::Settings::ties`] is set. Before bib's first request nobody waits.

use std::sync::MutexGuard;
use std::thread;
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::json;

use super::GitHub;
use super::model::*;
use super::state::State;

#[derive(Clone)]
pub struct Person {
    pub(super) github: GitHub,
    pub(super) login: String,
}

/// For an action on no item that exists yet.
const NO_ITEM: u64 = 0;

impl Person {
    fn turn_to(&self, number: u64) -> MutexGuard<'_, State> {
        loop {
            let mut state = self.github.state();
            if state.reach_fresh_second(number) {
                return state;
            }
            drop(state);
            thread::sleep(Duration::from_millis(20));
        }
    }

    fn turn_to_post(&self, id: u64) -> MutexGuard<'_, State> {
        let number = self.github.state().homes[&id];
        self.turn_to(number)
    }

    pub fn open_issue(&self, title: &str, body: &str) -> u64 {
        self.open_labelled_issue(title, body, &[])
    }

    /// As from a template, which applies labels in the author's name.
    pub fn open_labelled_issue(&self, title: &str, body: &str, labels: &[&str]) -> u64 {
        let mut state = self.turn_to(NO_ITEM);
        let number = state.open(&self.login, title, body, None);
        labels.iter().for_each(|label| state.label(number, &self.login, label));
        number
    }

    /// A pull request whose commits do not matter.
    pub fn open_pull(&self, title: &str, body: &str) -> u64 {
        let mut state = self.turn_to(NO_ITEM);
        let branch = format!("topic-{}", state.items.len() + 1);
        let pull = pull_from(&state, &branch, format!("{:040x}", state.items.len() + 1));
        state.open(&self.login, title, body, Some(pull))
    }

    /// A pull request from a branch that [`Person::push`] made.
    pub fn open_pull_from(&self, branch: &str, title: &str, body: &str) -> u64 {
        let mut state = self.turn_to(NO_ITEM);
        let pull = pull_from(&state, branch, state.git.tip(branch).expect("the branch exists"));
        state.open(&self.login, title, body, Some(pull))
    }

    /// Opens a pull request in another repository that mentions `issue`.
    pub fn mention_from(&self, repository: &str, issue: u64) {
        let mut state = self.turn_to(issue);
        let body = format!("See {}#{issue}", state.name);
        let source = Item {
            number: 1,
            elsewhere: Some(repository.into()),
            post: Post { author: self.login.clone(), body, created_at: state.stamp(), ..Post::default() },
            updated_at: state.stamp(),
            pull: Some(Pull { head_repo: repository.into(), ..pull_from(&state, "topic", "f".repeat(40)) }),
            ..Item::default()
        };
        state.record(issue, &self.login, EventKind::MentionedElsewhere(Box::new(source)));
    }

    /// Returns the comment's id.
    pub fn comment(&self, number: u64, body: &str) -> u64 {
        self.turn_to(number).comment(number, &self.login, body).id
    }

    /// Posts a claim as the Go bib would. One that `lasts` a negative time has expired.
    pub fn claim(&self, issue: u64, lasts: SignedDuration) -> u64 {
        let mut state = self.turn_to(issue);
        let token = format!("{:032x}", state.next_id());
        let claim = json!({
            "token": token, "repo": state.name, "issue": issue, "status": "working", "expires_at": state.now() + lasts,
        });
        let body = format!("I'm starting work on this issue.\n\n<!-- issue-bot-claim:v1 {claim} -->");
        state.comment(issue, &self.login, &body).id
    }

    pub fn edit_comment(&self, id: u64, body: &str) {
        self.turn_to_post(id).edit(id, &self.login, body);
    }

    pub fn delete_comment(&self, id: u64) {
        self.turn_to_post(id).delete_comment(id);
    }

    pub fn hide_comment(&self, id: u64) {
        self.turn_to_post(id).post_mut(id).unwrap().hidden = true;
    }

    pub fn edit_body(&self, number: u64, body: &str) {
        let id = self.github.state().items[&number].post.id;
        self.edit_comment(id, body);
    }

    pub fn retitle(&self, number: u64, title: &str) {
        self.turn_to(number).retitle(number, &self.login, title);
    }

    pub fn label(&self, number: u64, name: &str) {
        self.turn_to(number).label(number, &self.login, name);
    }

    pub fn unlabel(&self, number: u64, name: &str) {
        let had_it = self.turn_to(number).unlabel(number, &self.login, name);
        assert!(had_it, "#{number} has no label {name}");
    }

    pub fn assign(&self, number: u64, login: &str) {
        self.turn_to(number).touch(number).assignees.push(login.into());
    }

    pub fn close(&self, number: u64) {
        self.turn_to(number).set_open(number, &self.login, false);
    }

    pub fn reopen(&self, number: u64) {
        self.turn_to(number).set_open(number, &self.login, true);
    }

    pub fn lock(&self, number: u64) {
        self.turn_to(number).touch(number).locked = true;
    }

    pub fn unlock(&self, number: u64) {
        self.turn_to(number).touch(number).locked = false;
    }

    pub fn delete_issue(&self, issue: u64) {
        self.turn_to(issue).quietly(issue).gone = Some(Gone::Deleted);
    }

    pub fn transfer_issue(&self, issue: u64) {
        self.turn_to(issue).quietly(issue).gone = Some(Gone::Transferred);
    }

    pub fn mark_blocked(&self, issue: u64, by: u64) {
        self.turn_to(issue).quietly(issue).blocked_by.push(by);
    }

    pub fn add_sub_issue(&self, parent: u64, child: u64) {
        self.turn_to(parent).quietly(parent).sub_issues.push(child);
    }

    /// Links by hand, in the sidebar.
    pub fn link(&self, issue: u64, pull: u64) {
        self.turn_to(issue).record(issue, &self.login, EventKind::Connected(pull));
    }

    pub fn unlink(&self, issue: u64, pull: u64) {
        self.turn_to(issue).record(issue, &self.login, EventKind::Disconnected(pull));
    }

    /// Submits a review with a thread for each `(path, line, text)`, and returns the threads' ids.
    pub fn review(&self, pull: u64, verdict: Verdict, body: &str, remarks: &[(&str, u64, &str)]) -> Vec<u64> {
        let mut state = self.turn_to(pull);
        let review = state.review(pull, &self.login, verdict, body);
        let start_thread = |&(path, line, text): &(&str, u64, &str)| {
            let comments = vec![ThreadComment { post: state.new_post(pull, &self.login, text), review }];
            let thread = Thread { path: path.into(), line, resolved: false, comments };
            let id = thread.id();
            state.quietly(pull).pull_mut().threads.push(thread);
            id
        };
        remarks.iter().map(start_thread).collect()
    }

    pub fn reply(&self, thread: u64, body: &str) -> u64 {
        let mut state = self.turn_to_post(thread);
        let pull = state.homes[&thread];
        state.reply(pull, thread, &self.login, body).expect("there is such a thread")
    }

    pub fn resolve(&self, thread: u64) {
        let mut state = self.turn_to_post(thread);
        let pull = state.homes[&thread];
        let mut threads = state.quietly(pull).pull_mut().threads.iter_mut();
        threads.find(|candidate| candidate.id() == thread).expect("there is such a thread").resolved = true;
    }

    /// Merges a pull request, which closes the issues linked to it.
    pub fn merge(&self, number: u64) {
        let mut state = self.turn_to(number);
        let pull = state.items[&number].pull().clone();
        if state.git.resolve(&pull.head).is_some() {
            state.git.merge(&self.login, &pull.base, &pull.head, &format!("Merge pull request #{number}"));
        }
        state.quietly(number).pull_mut().merged = true;
        let connected = state.present().filter(|issue| issue.connected().contains(&number)).map(|issue| issue.number);
        for closed in connected.chain(pull.closes).chain([number]).collect::<Vec<_>>() {
            state.set_open(closed, &self.login, false);
        }
    }

    /// Pushes one commit of `(path, content)` pairs and returns its id. A new branch starts at the default one.
    pub fn push(&self, branch: &str, message: &str, files: &[(&str, &str)]) -> String {
        let mut state = self.turn_to(NO_ITEM);
        let commit = state.git.commit(&self.login, branch, message, files);
        state.branch_moved(branch, &self.login);
        commit
    }

    pub fn force_push(&self, branch: &str, revision: &str) {
        let mut state = self.turn_to(NO_ITEM);
        state.git.set_branch(branch, revision);
        state.branch_moved(branch, &self.login);
    }

    pub fn delete_branch(&self, branch: &str) {
        let mut state = self.turn_to(NO_ITEM);
        state.git.delete_branch(branch);
        state.branch_moved(branch, &self.login);
    }
}

fn pull_from(state: &State, branch: &str, head: String) -> Pull {
    let (head_repo, base) = (state.name.clone(), state.default_branch.clone());
    Pull { head_repo, branch: branch.into(), head, base, ..Pull::default() }
}
