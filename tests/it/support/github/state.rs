//! All that the fake GitHub knows, and the changes that people and the API both make, with their side effects.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp, Unit};
use regex::Regex;

use super::access::Access;
use super::limits::Limits;
use super::model::*;
use super::reply::Reply;
use super::repository::Repository;
use super::server::Request;
use super::smart_http::PushRefusal;
use super::{MAINTAINER, OPERATOR, TRIAGER};

pub const REPOSITORY_ID: u64 = 4242;

/// How long before bib's first request a test's first step takes place.
const PREHISTORY: SignedDuration = SignedDuration::from_hours(12);
const SECOND: SignedDuration = SignedDuration::from_secs(1);

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let keyword = r"\b(?<keyword>close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+";
    Regex::new(&format!(r"(?i-u)(?:{keyword}|^|[\s(])(?<repo>[\w.-]+/[\w.-]+)?#(?<number>\d+)\b")).unwrap()
});

/// The switches of the repository and the server.
#[derive(Debug, Clone)]
pub struct Settings {
    pub private: bool,
    pub archived: bool,
    pub has_issues: bool,
    pub has_pull_requests: bool,
    /// Only collaborators may open pull requests.
    pub restricts_pull_requests: bool,
    pub allows_drafts: bool,
    /// The organisation has not authorised any token.
    pub demands_sso: bool,
    /// Those of a classic token. None for a fine-grained one, which cannot use the Checks API.
    pub scopes: Option<Vec<&'static str>>,
    pub refuses_pushes: Option<PushRefusal>,
    /// The GraphQL schema of Enterprise Server 3.17, which lacks some newer fields.
    pub old_enterprise: bool,
    /// A query that asks for more nodes gets partial data and `RESOURCE_LIMITS_EXCEEDED`.
    pub node_capacity: u64,
    /// False while the job that finds conflicts has yet to run.
    pub knows_mergeability: bool,
    /// How long a new fork has no git data.
    pub fork_delay: Duration,
    pub installation_token_life: Duration,
    /// Added to every reply.
    pub latency: Duration,
    /// How far GitHub's clock is ahead of this machine's.
    pub skew: SignedDuration,
    /// People's actions may share a timestamp with the change before them.
    pub ties: bool,
    /// Who holds what role. Anybody else is a stranger.
    pub roles: BTreeMap<String, Role>,
}

impl Default for Settings {
    fn default() -> Self {
        let roles = [(OPERATOR, Role::Write), (MAINTAINER, Role::Admin), (TRIAGER, Role::Triage)];
        Self {
            private: false,
            archived: false,
            has_issues: true,
            has_pull_requests: true,
            restricts_pull_requests: false,
            allows_drafts: true,
            demands_sso: false,
            scopes: Some(vec!["repo", "read:org", "workflow"]),
            refuses_pushes: None,
            old_enterprise: false,
            node_capacity: u64::MAX,
            knows_mergeability: true,
            fork_delay: Duration::ZERO,
            installation_token_life: Duration::from_secs(3600),
            latency: Duration::ZERO,
            skew: SignedDuration::ZERO,
            ties: false,
            roles: roles.into_iter().map(|(login, role)| (login.into(), role)).collect(),
        }
    }
}

/// A repository beside the main one: a fork, or a submodule's. It has git data and nothing else.
pub struct Neighbour {
    pub git: Repository,
    pub is_fork: bool,
    pub ready_at: Timestamp,
}

pub struct State {
    pub url: String,
    pub folder: PathBuf,
    pub settings: Settings,
    /// `OWNER/REPO`.
    pub name: String,
    pub former_names: Vec<String>,
    pub default_branch: String,
    pub git: Repository,
    pub neighbours: BTreeMap<String, Neighbour>,
    pub labels: Vec<String>,
    pub items: BTreeMap<u64, Item>,
    /// By commit.
    pub ci: HashMap<String, Vec<CiJob>>,
    pub access: Access,
    pub limits: Limits,
    pub log: Vec<Request>,
    /// What bib asked for that the fake does not model, or that GitHub would never accept.
    pub complaints: Vec<String>,
    /// The time of a test's last step, until bib's first request brings the clock to the present.
    pub prehistory: Option<Timestamp>,
    /// The item that each post is on.
    pub homes: HashMap<u64, u64>,
    pub pulls_by_branch: HashMap<String, Vec<u64>>,
    last_id: u64,
}

impl State {
    pub fn new(url: String, folder: PathBuf, name: &str, default_branch: &str) -> Self {
        Self {
            url,
            git: Repository::create(folder.join("main.git"), default_branch),
            folder,
            settings: Settings::default(),
            name: name.into(),
            former_names: Vec::new(),
            default_branch: default_branch.into(),
            neighbours: BTreeMap::new(),
            labels: Vec::new(),
            items: BTreeMap::new(),
            ci: HashMap::new(),
            access: Access::default(),
            limits: Limits::default(),
            log: Vec::new(),
            complaints: Vec::new(),
            prehistory: Some(Timestamp::now().round(Unit::Second).unwrap() - PREHISTORY),
            homes: HashMap::new(),
            pulls_by_branch: HashMap::new(),
            // Real ids have outgrown 32 bits.
            last_id: 5_000_000_000,
        }
    }

    /// GitHub's clock, which shows whole seconds.
    pub fn now(&self) -> Timestamp {
        Timestamp::from_second((Timestamp::now() + self.settings.skew).as_second()).unwrap()
    }

    /// The time to give a change.
    pub fn stamp(&self) -> Timestamp {
        self.prehistory.map_or(self.now(), |then| (then + self.settings.skew).min(self.now() - SECOND))
    }

    /// Moves on to a second in which item `number` has not changed, if that can be done without waiting.
    pub fn reach_fresh_second(&mut self, number: u64) -> bool {
        if let Some(then) = &mut self.prehistory {
            *then += SECOND;
            return true;
        }
        self.settings.ties || self.items.get(&number).is_none_or(|item| item.updated_at != self.now())
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn role(&self, login: &str) -> Option<Role> {
        self.settings.roles.get(login).copied()
    }

    /// Notes a request that must fail the test, whatever bib makes of the reply.
    pub fn complain(&mut self, complaint: String) -> Reply {
        let reply = Reply::error(400, &format!("the fake GitHub objects: {complaint}"));
        self.complaints.push(complaint);
        reply
    }

    pub fn can_read(&self, login: &str) -> bool {
        !self.settings.private || self.role(login).is_some() || self.access.is_app(login)
    }

    /// An installed app has no role, and may write.
    pub fn can_write(&self, login: &str) -> bool {
        self.role(login) >= Some(Role::Write) || self.access.is_app(login)
    }

    /// Whether `name` is, or was, the main repository's.
    pub fn is_called(&self, name: &str) -> bool {
        self.former_names.iter().chain([&self.name]).any(|known| known.eq_ignore_ascii_case(name))
    }

    pub fn git_of(&self, name: &str) -> Option<&Repository> {
        if self.is_called(name) { Some(&self.git) } else { self.neighbours.get(name).map(|other| &other.git) }
    }

    pub fn add_neighbour(&mut self, name: &str, is_fork: bool) -> Repository {
        let git = Repository::create(self.folder.join(format!("{}.git", self.neighbours.len())), &self.default_branch);
        let mut ready_at = Timestamp::now();
        if is_fork {
            git.borrow_objects(&self.git);
            self.git.borrow_objects(&git);
            git.set_branch(&self.default_branch, &self.git.tip(&self.default_branch).unwrap());
            ready_at += self.settings.fork_delay;
        }
        self.neighbours.insert(name.into(), Neighbour { git: git.clone(), is_fork, ready_at });
        git
    }

    pub fn html_url(&self, item: &Item) -> String {
        let kind = if item.pull.is_some() { "pull" } else { "issues" };
        format!("{}/{}/{kind}/{}", self.url, item.elsewhere.as_ref().unwrap_or(&self.name), item.number)
    }

    /// Those that are still here, oldest first.
    pub fn present(&self) -> impl DoubleEndedIterator<Item = &Item> {
        self.items.values().filter(|item| item.gone.is_none())
    }

    pub fn pulls_from(&self, branch: &str) -> impl Iterator<Item = &Item> {
        self.pulls_by_branch.get(branch).into_iter().flatten().map(|number| &self.items[number])
    }

    /// Those linked to `issue` by a keyword or by hand, whatever their state.
    pub fn pulls_closing(&self, issue: &Item) -> Vec<&Item> {
        let mentions = issue.events.iter().filter_map(|event| match event.kind {
            EventKind::MentionedBy(source) => Some(source),
            _ => None,
        });
        let closes =
            |source: &u64| self.items[source].pull.as_ref().is_some_and(|pull| pull.closes.contains(&issue.number));
        let mut numbers: Vec<_> = mentions.filter(closes).chain(issue.connected()).collect();
        numbers.sort();
        numbers.dedup();
        numbers.iter().map(|number| &self.items[number]).collect()
    }

    /// None while GitHub does not know.
    pub fn mergeable(&self, item: &Item) -> Option<bool> {
        let pull = item.pull();
        (item.is_open() && self.settings.knows_mergeability).then(|| self.git.merges_cleanly(&pull.base, &pull.head))
    }

    /// For a change that leaves `updated_at` alone.
    #[track_caller]
    pub fn quietly(&mut self, number: u64) -> &mut Item {
        self.items.get_mut(&number).unwrap_or_else(|| panic!("there is no #{number}"))
    }

    /// For a change that moves `updated_at`.
    #[track_caller]
    pub fn touch(&mut self, number: u64) -> &mut Item {
        let now = self.stamp();
        let item = self.quietly(number);
        item.updated_at = now;
        item
    }

    pub fn record(&mut self, number: u64, by: &str, kind: EventKind) {
        let event = Event { id: self.next_id(), by: by.into(), at: self.stamp(), kind };
        self.quietly(number).events.push(event);
    }

    pub fn new_post(&mut self, number: u64, author: &str, body: &str) -> Post {
        let id = self.next_id();
        self.homes.insert(id, number);
        Post { id, author: author.into(), body: body.into(), created_at: self.stamp(), ..Post::default() }
    }

    pub fn post_mut(&mut self, id: u64) -> Option<&mut Post> {
        self.items.get_mut(self.homes.get(&id)?).filter(|item| item.gone.is_none())?.post_mut(id)
    }

    pub fn open(&mut self, author: &str, title: &str, body: &str, pull: Option<Pull>) -> u64 {
        let number = self.items.len() as u64 + 1;
        if let Some(pull) = &pull {
            self.pulls_by_branch.entry(pull.branch.clone()).or_default().push(number);
        }
        let post = self.new_post(number, author, body);
        let item = Item { number, title: title.into(), updated_at: post.created_at, post, pull, ..Item::default() };
        self.items.insert(number, item);
        self.link_keywords(number);
        self.mention(number, author, &format!("{title}\n{body}"));
        number
    }

    pub fn comment(&mut self, number: u64, author: &str, body: &str) -> Post {
        let post = self.new_post(number, author, body);
        self.touch(number).comments.push(post.clone());
        self.mention(number, author, body);
        post
    }

    /// Edits any post: a body, a comment or a review.
    pub fn edit(&mut self, id: u64, by: &str, body: &str) -> Post {
        let (number, at) = (self.homes[&id], self.stamp());
        let post = self.touch(number).post_mut(id).unwrap();
        post.body = body.into();
        post.edits.push(Edit { by: by.into(), at });
        let post = post.clone();
        self.link_keywords(number);
        self.mention(number, by, body);
        post
    }

    pub fn delete_comment(&mut self, id: u64) {
        let number = self.homes.remove(&id).expect("there is such a comment");
        self.touch(number).comments.retain(|comment| comment.id != id);
    }

    pub fn retitle(&mut self, number: u64, by: &str, title: &str) {
        let from = std::mem::replace(&mut self.touch(number).title, title.into());
        if from != title {
            self.record(number, by, EventKind::Renamed { from, to: title.into() });
        }
    }

    /// The label's name as the repository spells it.
    pub fn stored_label(&self, name: &str) -> Option<&String> {
        self.labels.iter().find(|label| label.to_lowercase() == name.to_lowercase())
    }

    pub fn label(&mut self, number: u64, by: &str, name: &str) {
        if self.stored_label(name).is_none() {
            self.labels.push(name.into());
        }
        let name = self.stored_label(name).unwrap().clone();
        if !self.items[&number].has_label(&name) {
            self.touch(number).labels.push(name.clone());
            self.record(number, by, EventKind::Labeled(name));
        }
    }

    /// False if the item lacks the label.
    pub fn unlabel(&mut self, number: u64, by: &str, name: &str) -> bool {
        let Some(name) = self.stored_label(name).filter(|name| self.items[&number].has_label(name)).cloned() else {
            return false;
        };
        self.touch(number).labels.retain(|label| *label != name);
        self.record(number, by, EventKind::Unlabeled(name));
        true
    }

    pub fn set_open(&mut self, number: u64, by: &str, open: bool) {
        if self.items[&number].is_open() != open {
            self.touch(number).closed_at = (!open).then_some(self.stamp());
            self.record(number, by, if open { EventKind::Reopened } else { EventKind::Closed });
        }
    }

    pub fn review(&mut self, number: u64, author: &str, verdict: Verdict, body: &str) -> u64 {
        let post = self.new_post(number, author, body);
        let id = post.id;
        let item = if verdict == Verdict::Pending { self.quietly(number) } else { self.touch(number) };
        item.pull_mut().reviews.push(Review { post, verdict });
        id
    }

    /// None unless `thread` is the id of a thread's first comment.
    pub fn reply(&mut self, number: u64, thread: u64, author: &str, body: &str) -> Option<u64> {
        let index = self.items[&number].threads().iter().position(|candidate| candidate.id() == thread)?;
        let review = self.review(number, author, Verdict::Commented, "");
        let post = self.new_post(number, author, body);
        let id = post.id;
        self.touch(number).pull_mut().threads[index].comments.push(ThreadComment { post, review });
        Some(id)
    }

    /// Moves the open pull requests from `branch` along with it, and closes them if it is gone.
    pub fn branch_moved(&mut self, branch: &str, by: &str) {
        for number in self.pulls_by_branch.get(branch).cloned().unwrap_or_default() {
            let item = &self.items[&number];
            let Some(git) = self.git_of(&item.pull().head_repo).filter(|_| item.is_open()) else { continue };
            match git.tip(branch) {
                Some(tip) if tip != item.pull().head => self.touch(number).pull_mut().head = tip,
                Some(_) => {}
                None => self.set_open(number, by, false),
            }
        }
    }

    /// The items here that `text` refers to, and whether with a closing keyword.
    fn references(&self, text: &str) -> Vec<(u64, bool)> {
        let here = REFERENCE
            .captures_iter(text)
            .filter(|found| found.name("repo").is_none_or(|repo| self.is_called(repo.as_str())));
        here.filter_map(|found| Some((found["number"].parse().ok()?, found.name("keyword").is_some())))
            .filter(|(number, _)| self.items.contains_key(number))
            .collect()
    }

    fn mention(&mut self, source: u64, by: &str, text: &str) {
        for (target, _) in self.references(text) {
            let known = |event: &Event| matches!(event.kind, EventKind::MentionedBy(earlier) if earlier == source);
            if target != source && !self.items[&target].events.iter().any(known) {
                self.record(target, by, EventKind::MentionedBy(source));
            }
        }
    }

    fn link_keywords(&mut self, number: u64) {
        let item = &self.items[&number];
        if item.pull.as_ref().is_some_and(|pull| pull.base == self.default_branch) {
            let closing = self.references(item.body()).into_iter().filter(|(_, closes)| *closes);
            self.quietly(number).pull_mut().closes = closing.map(|(issue, _)| issue).collect();
        }
    }
}
