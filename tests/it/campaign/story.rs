//! What happens to one issue: the maintainer's part, the agent's, and what must come of them.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::chaos::Chaos;
use crate::support::agent::Turn;
use crate::support::github::{GitHub, Item, MAINTAINER, Post, Verdict};
use crate::support::{Script, World};

/// Words that reach a brief only once the maintainer has taken the story into its second act.
const CUE: &str = "turn the widget purple";
/// Opens everything that the agent has to say to people.
const VOICE: &str = "The agent speaks";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Plot {
    Fix,
    /// A stranger's issue, which `/bib` starts.
    Vouched,
    Review,
    RedCi,
    /// `/bib` and a request, on the pull request.
    Request,
    Question,
    Plan,
}

impl Plot {
    pub const ALL: [Self; 7] =
        [Self::Fix, Self::Vouched, Self::Review, Self::RedCi, Self::Request, Self::Question, Self::Plan];

    /// One attempt each.
    pub fn acts(self) -> usize {
        if matches!(self, Self::Fix | Self::Vouched) { 1 } else { 2 }
    }

    pub fn commits_in(self, act: usize) -> bool {
        act == 2 || !matches!(self, Self::Question | Self::Plan)
    }
}

pub struct Story {
    pub plot: Plot,
    pub issue: u64,
    has_second_act: bool,
}

impl Story {
    pub fn begin(github: &GitHub, plot: Plot) -> Self {
        let author = if plot == Plot::Vouched { github.stranger() } else { github.maintainer() };
        let labels: &[&str] = if plot == Plot::Plan { &["bib:plan"] } else { &[] };
        let issue = author.open_labelled_issue("A widget is broken", "Please see to it.", labels);
        if plot == Plot::Vouched {
            github.maintainer().comment(issue, "/bib");
        }
        Self { plot, issue, has_second_act: false }
    }

    /// The maintainer acts as soon as there is something to act on, whatever state bib is in.
    pub fn advance(&mut self, github: &GitHub) {
        if self.has_second_act {
            return;
        }
        let (maintainer, request) = (github.maintainer(), format!("Please {CUE}."));
        match (self.plot, self.pull(github)) {
            (Plot::Review, Some(pull)) => {
                maintainer.review(pull.number, Verdict::ChangesRequested, "", &[("README.md", 1, &request)]);
            }
            (Plot::RedCi, Some(pull)) => github.ci(&pull.pull().head, "test", "failure", &format!("error: {CUE}")),
            (Plot::Request, Some(pull)) => _ = maintainer.comment(pull.number, &format!("/bib {request}")),
            (Plot::Question, _) if self.words(github) > 0 => _ = maintainer.comment(self.issue, &request),
            (Plot::Plan, _) if self.words(github) > 0 => _ = maintainer.comment(self.issue, "/bib approve"),
            _ => return,
        }
        self.has_second_act = true;
    }

    pub fn pull(&self, github: &GitHub) -> Option<Item> {
        github.pulls_closing(self.issue).pop()
    }

    /// The comments and replies on the issue and its pull request, less the claims.
    pub fn posts(&self, github: &GitHub) -> Vec<Post> {
        let mut posts = github.comments(self.issue);
        if let Some(pull) = self.pull(github) {
            posts.extend(pull.pull().threads.iter().flat_map(|thread| &thread.comments).map(|it| it.post.clone()));
            posts.extend(pull.comments);
        }
        posts
    }

    /// How many of them bib wrote. A second act makes exactly one.
    pub fn words(&self, github: &GitHub) -> usize {
        self.posts(github).iter().filter(|post| post.author != MAINTAINER).count()
    }

    pub fn is_over(&self, github: &GitHub) -> bool {
        self.pull(github).is_some()
            && self.words(github) + 1 >= self.plot.acts()
            && github.claims(self.issue).iter().all(|claim| claim["status"] != "working")
    }
}

/// A turn of the agent's.
#[derive(Clone)]
pub struct Part {
    pub turn: usize,
    pub issue: u64,
    pub act: usize,
    session: String,
    /// A commit of this act had reached the checks before the turn began.
    pub was_verified: bool,
}

impl Part {
    /// Each turn's edit is a file of its own in `work/`.
    pub fn file(&self) -> String {
        format!("{}{}", prefix(self.issue, self.act), self.turn)
    }
}

pub fn prefix(issue: u64, act: usize) -> String {
    format!("issue-{issue}-act-{act}-turn-")
}

/// Gives the agent its lines. The check lists the files of each commit that it verifies in `verified`.
pub fn cast(world: &World, stories: &[Story], verified: PathBuf, chaos: &Chaos) -> Arc<Mutex<Vec<Part>>> {
    let plots: Vec<_> = stories.iter().map(|story| (story.issue, story.plot)).collect();
    let parts = Arc::new(Mutex::new(Vec::<Part>::new()));
    let (played, github, chaos) = (parts.clone(), world.github.clone(), chaos.clone());
    world.agent.always(move |turn| {
        let (issue, plot) = *plots.iter().find(|(issue, _)| *issue == turn.issue()).expect("an issue of the backlog");
        let mut played = played.lock().unwrap();
        let goes_on = played.iter().any(|part| part.session == turn.session && part.act == 2);
        let act = if goes_on || turn.prompt.contains(CUE) { 2 } else { 1 };
        let was_verified = fs_err::read_to_string(&verified).unwrap_or_default().contains(&prefix(issue, act));
        let part = Part { turn: turn.index, issue, act, session: turn.session.clone(), was_verified };
        played.push(part.clone());
        lines(&github, plot, &part, turn, &chaos)
    });
    parts
}

fn lines(github: &GitHub, plot: Plot, part: &Part, turn: &Turn, chaos: &Chaos) -> Script {
    let peril = || {
        let (chaos, cwd) = (chaos.clone(), turn.cwd.clone());
        move || chaos.during_a_turn(&cwd)
    };
    // A process that leaves the agent's group, and that only bib can end.
    let straggler = "$(command -v setsid) sleep 600 >/dev/null 2>&1 &";
    if !plot.commits_in(part.act) {
        let script = Script::new().shell(straggler).meanwhile(peril());
        return match plot {
            Plot::Plan => script.receipt(json!({"status": "plan", "detail": format!("{VOICE}: I will {CUE}.")})),
            _ => script.question(&format!("{VOICE}: which colour?"), &["red", "blue"]),
        };
    }
    let merge = regex::Regex::new("git merge [0-9a-f]{40}").unwrap();
    let merge = merge.find(&turn.prompt).map_or("true", |command| command.as_str());
    let threads = github.pulls_closing(part.issue).pop().map(|pull| pull.pull().threads.clone()).unwrap_or_default();
    let replies: serde_json::Map<_, _> = threads.iter().map(|it| (it.id().to_string(), json!(VOICE))).collect();
    Script::new()
        .shell(format!("mkdir -p work && echo edit > work/{} && {{ {straggler} }}", part.file()))
        .meanwhile(peril())
        .shell(format!("git add -A && git commit -qm 'Mend the widget' && {merge}"))
        .meanwhile(peril())
        .receipt(json!({"status": "solved", "title": "Mend", "detail": VOICE, "tests": ["none"], "replies": replies}))
}
