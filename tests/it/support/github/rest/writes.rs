//! REST's writes, with the rights and the sizes that each one checks.

use serde_json::{Value, json};

use super::super::model::{Gone, Item, Pull, Reaction, Role};
use super::super::reply::{Answer, Reply};
use super::Handler;

const LONGEST_BODY: usize = 65_536;
const LONGEST_TITLE: usize = 256;
const LONGEST_LABEL: usize = 50;
const MOST_COMMENTS: usize = 2_500;
const REACTIONS: [&str; 8] = ["+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes"];

fn forbidden() -> Reply {
    Reply::error(403, "Must have admin rights to Repository.")
}

fn text<'a>(value: &'a Value, name: &str, longest: usize) -> Result<&'a str, Reply> {
    match value.as_str() {
        Some(text) if text.chars().count() > longest => {
            Err(Reply::invalid(&format!("{name} is too long (maximum is {longest} characters)")))
        }
        Some(text) if !text.trim().is_empty() => Ok(text),
        _ => Err(Reply::invalid(&format!("{name} cannot be blank"))),
    }
}

impl<'a> Handler<'a> {
    pub(super) fn create_comment(&mut self) -> Answer {
        let item = self.item(self.number_at(1)?)?;
        if item.locked && !self.state.can_write(self.login) {
            return Err(Reply::error(403, "Unable to create comment because issue is locked."));
        }
        if item.comments.len() > MOST_COMMENTS {
            return Err(Reply::error(403, "Commenting is disabled on issues with more than 2500 comments"));
        }
        let number = item.number;
        let comment = self.state.comment(number, self.login, self.field("body", LONGEST_BODY)?);
        Ok(Reply::json(201, self.comment_row(&self.state.items[&number], &comment)))
    }

    pub(super) fn edit_comment(&mut self) -> Answer {
        let id = self.number_at(2)?;
        let item = self.home_of(id)?;
        let comment = item.comments.iter().find(|comment| comment.id == id).ok_or_else(Reply::not_found)?;
        self.may_edit(&comment.author)?;
        let number = item.number;
        let comment = self.state.edit(id, self.login, self.field("body", LONGEST_BODY)?);
        Ok(Reply::json(200, self.comment_row(&self.state.items[&number], &comment)))
    }

    pub(super) fn create_reply(&mut self) -> Answer {
        let (number, body) = (self.item(self.number_at(1)?)?.number, self.field("body", LONGEST_BODY)?);
        let id = self.state.reply(number, self.number_at(3)?, self.login, body).ok_or_else(Reply::not_found)?;
        Ok(Reply::json(201, json!({"id": id, "body": body})))
    }

    pub(super) fn react(&mut self) -> Answer {
        let id = self.number_at(2)?;
        let item = self.home_of(id)?;
        let is_there = match self.route[0].as_str() {
            "issues" => item.comments.iter().any(|comment| comment.id == id),
            _ => item.threads().iter().flat_map(|thread| &thread.comments).any(|comment| comment.post.id == id),
        };
        let content = self.request.body["content"].as_str().filter(|content| REACTIONS.contains(content));
        let content = content.ok_or_else(|| Reply::invalid("content is not included in the list"))?;
        let reactions = &mut self.state.post_mut(id).filter(|_| is_there).ok_or_else(Reply::not_found)?.reactions;
        let reaction = Reaction { by: self.login.into(), content: content.into() };
        let is_new = !reactions.contains(&reaction);
        reactions.extend(is_new.then_some(reaction));
        Ok(Reply::json(if is_new { 201 } else { 200 }, json!({"content": content})))
    }

    pub(super) fn add_labels(&mut self) -> Answer {
        let number = self.labellable()?;
        for name in self.request.body["labels"].as_array().into_iter().flatten() {
            self.state.label(number, self.login, text(name, "name", LONGEST_LABEL)?);
        }
        Ok(self.labels_of(number))
    }

    pub(super) fn remove_label(&mut self) -> Answer {
        let number = self.labellable()?;
        match self.state.unlabel(number, self.login, &self.route[3]) {
            true => Ok(self.labels_of(number)),
            false => Err(Reply::error(404, "Label does not exist")),
        }
    }

    pub(super) fn create_pull(&mut self) -> Answer {
        let (title, body) = (self.field("title", LONGEST_TITLE)?, self.field("body", LONGEST_BODY)?);
        let (head, base) = (self.field("head", usize::MAX)?, self.field("base", usize::MAX)?);
        let draft = self.request.body["draft"] == true;
        let state = &*self.state;
        let own_prefix = &state.name[..=state.name.find('/').unwrap()];
        let (prefix, branch) =
            head.split_once(':').map_or((own_prefix.into(), head), |(owner, branch)| (format!("{owner}/"), branch));
        let forks = state.neighbours.iter().filter(|(_, other)| other.is_fork).map(|(name, _)| name);
        let head_repo =
            [&state.name].into_iter().chain(forks).find(|name| name.to_lowercase().starts_with(&prefix.to_lowercase()));

        let invalid = |field: &str| {
            let error = json!({"resource": "PullRequest", "field": field, "code": "invalid"});
            Reply::json(422, json!({"message": "Validation Failed", "errors": [error]}))
        };
        let head_repo = head_repo.ok_or_else(|| invalid("head"))?.clone();
        let tip = state.git_of(&head_repo).unwrap().tip(branch).ok_or_else(|| invalid("head"))?;
        state.git.tip(base).ok_or_else(|| invalid("base"))?;
        let is_twin =
            |other: &Item| other.is_open() && other.pull().head_repo == head_repo && other.pull().base == base;
        if !state.settings.has_pull_requests {
            return Err(Reply::not_found());
        } else if state.settings.restricts_pull_requests && !state.can_write(self.login) {
            return Err(Reply::invalid("must be a collaborator"));
        } else if state.pulls_from(branch).any(is_twin) {
            return Err(Reply::invalid(&format!("A pull request already exists for {head}.")));
        } else if state.git.contains(base, &tip) {
            return Err(Reply::invalid(&format!("No commits between {base} and {branch}")));
        } else if draft && !state.settings.allows_drafts {
            return Err(Reply::invalid("Draft pull requests are not supported in this repository."));
        }
        let pull = Pull { head_repo, branch: branch.into(), head: tip, base: base.into(), draft, ..Pull::default() };
        let number = self.state.open(self.login, title, body, Some(pull));
        Ok(Reply::json(201, self.pull_row(number)))
    }

    pub(super) fn edit_pull(&mut self) -> Answer {
        let item =
            Some(self.item(self.number_at(1)?)?).filter(|item| item.pull.is_some()).ok_or_else(Reply::not_found)?;
        self.may_edit(&item.post.author)?;
        let (number, id) = (item.number, item.post.id);
        for name in self.request.body.as_object().into_iter().flat_map(|fields| fields.keys()) {
            match name.as_str() {
                "body" => drop(self.state.edit(id, self.login, self.field(name, LONGEST_BODY)?)),
                "title" => self.state.retitle(number, self.login, self.field(name, LONGEST_TITLE)?),
                _ => return Err(self.state.complain(format!("no way to change a pull request's `{name}`"))),
            }
        }
        Ok(Reply::json(200, self.pull_row(number)))
    }

    pub(super) fn create_fork(&mut self) -> Answer {
        if self.state.access.is_app(self.login) {
            return Err(Reply::error(403, "Resource not accessible by integration"));
        }
        let prefix = format!("{}/", self.login);
        let existing = self.state.neighbours.iter().find(|(name, other)| other.is_fork && name.starts_with(&prefix));
        let name = existing.map(|(name, _)| name.clone()).unwrap_or_else(|| {
            let name = prefix + self.state.name.split_once('/').unwrap().1;
            self.state.add_neighbour(&name, true);
            name
        });
        Ok(Reply::json(202, json!({"full_name": name, "fork": true})))
    }

    fn field(&self, name: &str, longest: usize) -> Result<&'a str, Reply> {
        text(&self.request.body[name], name, longest)
    }

    fn item(&self, number: u64) -> Result<&Item, Reply> {
        let item = self.state.items.get(&number).ok_or_else(Reply::not_found)?;
        match item.gone {
            Some(Gone::Deleted) => Err(Reply::error(410, "This issue was deleted")),
            Some(Gone::Transferred) => {
                let location = format!("{}/repos/elsewhere/tracker/issues/1", self.state.url);
                Err(Reply::error(301, "Moved Permanently").header("location", location))
            }
            None if item.pull.is_none() && !self.state.settings.has_issues => {
                Err(Reply::error(410, "Issues are disabled for this repo"))
            }
            None => Ok(item),
        }
    }

    fn home_of(&self, post: u64) -> Result<&Item, Reply> {
        self.state.homes.get(&post).and_then(|number| self.item(*number).ok()).ok_or_else(Reply::not_found)
    }

    fn may_edit(&self, author: &str) -> Result<(), Reply> {
        if author == self.login || self.state.can_write(self.login) { Ok(()) } else { Err(forbidden()) }
    }

    fn labellable(&self) -> Result<u64, Reply> {
        let number = self.item(self.number_at(1)?)?.number;
        let may = self.state.can_write(self.login) || self.state.role(self.login) == Some(Role::Triage);
        if may { Ok(number) } else { Err(forbidden()) }
    }

    fn labels_of(&self, number: u64) -> Reply {
        Reply::json(200, self.issue_row(&self.state.items[&number])["labels"].take())
    }

    fn pull_row(&self, number: u64) -> Value {
        let item = &self.state.items[&number];
        let (pull, mut row) = (item.pull(), self.issue_row(item));
        let end = |branch: &str, sha, repo: &str| json!({"ref": branch, "sha": sha, "repo": {"full_name": repo}});
        row["head"] = end(&pull.branch, Some(pull.head.clone()), &pull.head_repo);
        row["base"] = end(&pull.base, self.state.git.tip(&pull.base), &self.state.name);
        row["draft"] = json!(pull.draft);
        row
    }
}
