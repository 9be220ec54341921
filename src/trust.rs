//! Whose words count.
//!
//! An issue reaches an agent only if a writer wrote it or vouched for it, and a vouch covers the text as it
//! stood. Times tie within a second, and a tie goes against the stranger.

use jiff::Timestamp;

use crate::github::{Act, Comment, Thread};
use crate::model::{Login, Token};
use crate::{marker, text};

pub const ASK_LABEL: &str = "bib:ask";
pub const PLAN_LABEL: &str = "bib:plan";
pub const APPROVED_LABEL: &str = "bib:approved";

#[derive(Debug, Clone, PartialEq)]
pub struct Trust {
    /// On a private repository, or with `--trust anyone`. Steering bib still takes a writer.
    pub reads_everyone: bool,
    /// The account that bib acts as.
    pub viewer: Login,
    /// `None` where bib may not list them, as on a project that it contributes to from a fork.
    pub writers: Option<Vec<Login>>,
    /// The labels by which a writer vouches.
    pub vouching_labels: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VouchStatus {
    Vouched,
    Unvouched,
    /// A stranger changed the text after the latest vouch.
    Edited,
}

/// What a writer can tell bib with a comment that has a line starting `/bib`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Command {
    /// Work on this. Any instructions are in the comment.
    Work,
    Plan,
    Ask,
    Split,
    Review,
    Approve,
    Retry,
    Stop,
}

/// Words that leave a command what it is: "/bib please stop working on this".
const PADDING: &str = "please pls thanks thank you now again it this that the on work working issue pr plan for right \
    immediately all here everything looks good lgtm to me up into smaller issues parts change changes pull request";

impl Command {
    /// Of several commands in one comment, the first counts.
    pub fn in_text(markdown: &str) -> Option<Self> {
        let source = markdown.contains("/bib").then(|| text::commands(markdown))?.into_iter().next()?;
        let line = source.lines().next().unwrap_or_default().to_lowercase();
        let clause = line.split([',', '.', ':', ';', '!', '?', '(', '—']).next().unwrap_or_default();
        let words = clause.split_whitespace().take_while(|word| *word != "-");
        let mut words = words.filter(|word| word.contains(char::is_alphanumeric)).skip_while(|word| *word == "please");
        let verb = words.next().unwrap_or_default();
        // "/bib stop logging passwords" is a request, and "/bib stop, this is wrong" is a stop.
        let stands_alone = words.all(|word| PADDING.split(' ').any(|padding| padding == word));
        // In "/bib retry.rs needs a test", the full stop ends no clause.
        let is_file = line[clause.len()..].strip_prefix('.').is_some_and(|it| it.starts_with(char::is_alphanumeric));
        Some(match verb {
            _ if is_file && clause.ends_with(verb) => Self::Work,
            "plan" => Self::Plan,
            "ask" => Self::Ask,
            "split" if stands_alone => Self::Split,
            "review" if stands_alone => Self::Review,
            "approve" if stands_alone => Self::Approve,
            "retry" if stands_alone => Self::Retry,
            "stop" if stands_alone => Self::Stop,
            _ => Self::Work,
        })
    }

    /// Whether it asks for the text to be given to an agent.
    fn vouches(self) -> bool {
        matches!(self, Self::Work | Self::Plan | Self::Ask | Self::Split)
    }
}

impl Trust {
    pub fn is_writer(&self, login: Option<&Login>) -> bool {
        let writers = self.writers.as_deref().unwrap_or(std::slice::from_ref(&self.viewer));
        login.is_some_and(|login| !login.is_app() && writers.contains(login))
    }

    /// A writer's own words: not bib's under a shared login, and not rewritten by an app.
    pub fn is_writers_word(&self, comment: &Comment) -> bool {
        self.is_writer(comment.author.as_ref())
            && (comment.last_edited_at.is_none() || self.is_writer(comment.editor.as_ref()))
            && !comment.is_minimized
            && !marker::is_bibs(&comment.body)
    }

    /// Whether a marker in this comment may be taken for an instance's.
    pub fn may_be_instance(&self, comment: &Comment) -> bool {
        comment.viewer_did_author
            || comment.author.as_ref().is_some_and(Login::is_app)
            || self.is_writer(comment.author.as_ref())
    }

    /// Whether what it says in bib's name may be believed. An app may repeat a stranger's text, marker and all,
    /// or edit anybody's comment, so only bib's own account and writers will do.
    pub fn may_speak_for_bib(&self, comment: &Comment) -> bool {
        let is_untouched = comment.last_edited_at.is_none() || comment.editor == comment.author;
        (comment.viewer_did_author || self.is_writer(comment.author.as_ref()))
            && (is_untouched || self.is_writer(comment.editor.as_ref()))
    }

    /// The token and the words of a comment that bib wrote, other than a claim.
    pub fn note(&self, comment: &Comment) -> Option<(Token, String)> {
        marker::note(&comment.body).filter(|_| self.may_speak_for_bib(comment))
    }

    pub fn command(&self, comment: &Comment) -> Option<Command> {
        Command::in_text(&comment.body).filter(|_| self.is_writers_word(comment))
    }

    /// When a writer applied the label, if the issue has it from one.
    pub fn labelled_at(&self, thread: &Thread, label: &str) -> Option<Timestamp> {
        thread.labelling(label).filter(|act| self.is_writer(act.by.as_ref())).map(|act| act.at)
    }

    pub fn vouched_by_label_at(&self, thread: &Thread) -> Option<Timestamp> {
        self.vouching_labels.iter().filter_map(|label| self.labelled_at(thread, label)).max()
    }

    /// `named_at` is when the operator named the issue.
    fn latest_vouch(&self, thread: &Thread, named_at: Option<Timestamp>) -> Option<Timestamp> {
        let command = thread.comments.iter().rfind(|comment| self.command(comment).is_some_and(Command::vouches));
        command.map(|comment| comment.created_at).max(self.vouched_by_label_at(thread)).max(named_at)
    }

    pub fn vouch_status(&self, thread: &Thread, named_at: Option<Timestamp>) -> VouchStatus {
        if self.reads_everyone {
            return VouchStatus::Vouched;
        }
        let authored = Some(thread.opened.at).filter(|_| self.is_writer(thread.opened.by.as_ref()));
        let Some(vouched) = self.latest_vouch(thread, named_at).max(authored) else { return VouchStatus::Unvouched };
        let undoes_it = |edit: &Act| edit.at >= vouched && !self.is_writer(edit.by.as_ref());
        if thread.edits.iter().any(undoes_it) { VouchStatus::Edited } else { VouchStatus::Vouched }
    }

    /// Whether an agent may read it with no vouch. On a pull request there are no vouches.
    pub fn is_readable(&self, comment: &Comment) -> bool {
        is_shown(comment) && (self.reads_everyone || self.is_writers_word(comment) || self.note(comment).is_some())
    }

    /// The comments on an issue that an agent may read. `answered_at` is when a writer last answered bib.
    pub fn discussion<'a>(
        &self,
        thread: &'a Thread,
        named_at: Option<Timestamp>,
        answered_at: Option<Timestamp>,
    ) -> Vec<&'a Comment> {
        let vouched = self.latest_vouch(thread, named_at);
        let is_vouched = |comment: &Comment| {
            let precedes = |time: Option<Timestamp>| time.is_some_and(|time| comment.written_at() < time);
            let is_reporters = comment.author.is_some() && comment.author == thread.opened.by;
            is_shown(comment) && (precedes(vouched) || (is_reporters && precedes(answered_at)))
        };
        thread.comments.iter().filter(|comment| self.is_readable(comment) || is_vouched(comment)).collect()
    }
}

fn is_shown(comment: &Comment) -> bool {
    !comment.is_minimized && marker::claim(&comment.body).is_none()
}
