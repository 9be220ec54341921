//! REST's lists, their pages, and the shapes of their rows.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::super::access::Caller;
use super::super::model::{CiJob, CiKind, Item, Post, Role};
use super::super::reply::{Answer, Reply};
use super::super::server::Request;
use super::super::state::{REPOSITORY_ID, State};
use super::{Handler, stable_url, user};

/// The signed address is on a storage service, which must never see the token.
pub fn download_log(state: &mut State, request: &Request) -> Answer {
    if request.caller != Caller::Anonymous {
        return Err(state.complain("a token was sent to a log's signed address".into()));
    }
    let id = request.path.rsplit('/').next().and_then(|id| id.parse().ok()).unwrap_or_default();
    Ok(Reply::text(200, &actions_job(state, id)?.log))
}

fn actions_job(state: &State, id: u64) -> Result<&CiJob, Reply> {
    state.ci.values().flatten().find(|job| job.id == id && job.kind == CiKind::Actions).ok_or_else(Reply::not_found)
}

impl Handler<'_> {
    pub(super) fn repository(&self) -> Reply {
        let State { name, default_branch, settings, .. } = &*self.state;
        let repository = json!({
            "id": REPOSITORY_ID, "full_name": name, "default_branch": default_branch, "private": settings.private,
            "archived": settings.archived, "has_issues": settings.has_issues,
        });
        Reply::json(200, repository)
    }

    pub(super) fn issues(&mut self) -> Answer {
        self.understand(&["state", "sort", "direction", "since"])?;
        let wanted = self.request.parameter("state").unwrap_or("open".into());
        let items = self.state.present().filter(|item| wanted == "all" || item.is_open() == (wanted == "open"));
        let items = self.ordered(items, |item| (item.post.created_at, item.updated_at))?;
        Ok(self.page(&items, |rows| rows.iter().map(|item| self.issue_row(item)).collect()))
    }

    pub(super) fn comments(&mut self) -> Answer {
        self.understand(&["sort", "direction", "since"])?;
        let comments = self.state.present().flat_map(|item| item.comments.iter().map(move |comment| (item, comment)));
        let comments = self.ordered(comments, |(_, comment)| (comment.created_at, comment.updated_at()))?;
        Ok(self.page(&comments, |rows| rows.iter().map(|(item, comment)| self.comment_row(item, comment)).collect()))
    }

    pub(super) fn collaborators(&mut self) -> Answer {
        self.understand(&["permission"])?;
        if !self.state.can_write(self.login) {
            return Err(Reply::error(403, "Must have push access to view repository collaborators."));
        }
        let least =
            if self.request.parameter("permission").as_deref() == Some("push") { Role::Write } else { Role::Read };
        let people: Vec<_> = self.state.settings.roles.iter().filter(|(_, role)| **role >= least).collect();
        Ok(self.page(&people, |rows| rows.iter().map(|(login, _)| user(login)).collect()))
    }

    pub(super) fn refs(&self) -> Reply {
        let tips = self.state.git.tips(&self.route[3..].join("/")).into_iter();
        let rows = tips.map(|(branch, sha)| json!({"ref": format!("refs/heads/{branch}"), "object": {"sha": sha}}));
        Reply::json(200, rows.collect())
    }

    pub(super) fn check_runs(&mut self) -> Answer {
        self.understand(&[])?;
        if self.state.settings.scopes.is_none() && !self.state.access.is_app(self.login) {
            let refusal = Reply::error(403, "Resource not accessible by personal access token");
            return Err(refusal.header("x-accepted-github-permissions", "checks=read"));
        }
        let row = |job: &&CiJob| {
            let (app, summary) =
                if job.kind == CiKind::Actions { ("github-actions", None) } else { ("ci", Some(&job.log)) };
            json!({
                "id": job.id, "name": job.name, "conclusion": job.conclusion, "app": {"slug": app},
                "status": if job.conclusion.is_some() { "completed" } else { "in_progress" },
                "output": {"title": null, "summary": summary, "text": null},
            })
        };
        let runs: Vec<_> = self.jobs().filter(|job| job.kind != CiKind::Status).rev().collect();
        Ok(self.page(
            &runs,
            |rows| json!({"total_count": runs.len(), "check_runs": Value::from_iter(rows.iter().map(row))}),
        ))
    }

    pub(super) fn status(&mut self) -> Answer {
        self.understand(&[])?;
        let state_of = |job: &CiJob| job.conclusion.clone().unwrap_or("pending".into());
        let row = |job: &&CiJob| json!({"context": job.name, "state": state_of(job), "description": job.log});
        let statuses = self.jobs().filter(|job| job.kind == CiKind::Status);
        let latest: Vec<_> = BTreeMap::from_iter(statuses.map(|job| (&job.name, job))).into_values().collect();
        let any = |state: &str| latest.iter().any(|job| state_of(job) == state);
        let combined = match () {
            () if any("failure") || any("error") => "failure",
            () if any("pending") || latest.is_empty() => "pending",
            () => "success",
        };
        Ok(self.page(&latest, |rows| json!({"state": combined, "statuses": Value::from_iter(rows.iter().map(row))})))
    }

    pub(super) fn job_log(&self) -> Answer {
        let job = actions_job(self.state, self.number_at(2)?)?;
        // Logs are on another host. This server's other name stands in for it.
        let storage = self.state.url.replace("127.0.0.1", "localhost");
        Ok(Reply::empty(302).header("location", format!("{storage}/signed-logs/{}", job.id)))
    }

    /// Those on the commit or the branch that the route names, oldest first.
    fn jobs(&self) -> impl DoubleEndedIterator<Item = &CiJob> {
        let commit = self.state.git.resolve(&self.route[1]).unwrap_or(self.route[1].clone());
        self.state.ci.get(&commit).into_iter().flatten()
    }

    /// To ignore a filter would give a wrong answer silently.
    fn understand(&mut self, known: &[&str]) -> Result<(), Reply> {
        let mut names = url::form_urlencoded::parse(self.request.query.as_bytes()).map(|(name, _)| name);
        match names.find(|name| !known.contains(&&**name) && name != "per_page" && name != "page") {
            Some(name) => Err(self.state.complain(format!("no parameter `{name}` in {}", self.request.path))),
            None => Ok(()),
        }
    }

    /// Applies `since`, `sort` and `direction`. `times` gives when a row was created and when it was updated.
    fn ordered<T>(
        &self,
        rows: impl Iterator<Item = T>,
        times: impl Fn(&T) -> (Timestamp, Timestamp),
    ) -> Result<Vec<T>, Reply> {
        let since = self.request.parameter("since").map_or(Ok(Timestamp::MIN), |since| since.parse());
        let since = since.map_err(|_| Reply::invalid("The since parameter needs to be in ISO 8601 format"))?;
        let mut rows: Vec<_> = rows.filter(|row| times(row).1 > since).collect();
        let by_update = self.request.parameter("sort").as_deref() == Some("updated");
        rows.sort_by_key(|row| if by_update { times(row).1 } else { times(row).0 });
        if self.request.parameter("direction").as_deref() != Some("asc") {
            rows.reverse();
        }
        Ok(rows)
    }

    fn page<T>(&self, rows: &[T], body: impl FnOnce(&[T]) -> Value) -> Reply {
        let number = |name| self.request.parameter(name).and_then(|value| value.parse::<usize>().ok());
        let (size, page) = (number("per_page").unwrap_or(30).clamp(1, 100), number("page").unwrap_or(1).max(1));
        let reply = Reply::json(200, body(rows.chunks(size).nth(page - 1).unwrap_or_default()));
        if page * size >= rows.len() {
            return reply;
        }
        let others = self.request.query.split('&').filter(|pair| !pair.is_empty() && !pair.starts_with("page="));
        let query = others.fold(format!("page={}", page + 1), |query, pair| format!("{query}&{pair}"));
        reply.header("link", format!("<{}?{query}>; rel=\"next\"", stable_url(self.state, self.request)))
    }

    pub(super) fn issue_row(&self, item: &Item) -> Value {
        let html_url = self.state.html_url(item);
        let mut row = json!({
            "number": item.number, "title": item.title, "body": Some(item.body()).filter(|body| !body.is_empty()),
            "state": if item.is_open() { "open" } else { "closed" }, "locked": item.locked, "html_url": html_url,
            "user": user(&item.post.author), "comments": item.comments.len(),
            "labels": Value::from_iter(item.labels.iter().map(|name| json!({"name": name}))),
            "assignees": Value::from_iter(item.assignees.iter().map(|login| user(login))),
            "created_at": item.post.created_at, "updated_at": item.updated_at, "closed_at": item.closed_at,
        });
        if item.pull.is_some() {
            row["pull_request"] = json!({"html_url": html_url});
        }
        row
    }

    pub(super) fn comment_row(&self, item: &Item, comment: &Post) -> Value {
        json!({
            "id": comment.id, "body": comment.body, "user": user(&comment.author),
            "html_url": format!("{}#issuecomment-{}", self.state.html_url(item), comment.id),
            "created_at": comment.created_at, "updated_at": comment.updated_at(),
        })
    }
}
