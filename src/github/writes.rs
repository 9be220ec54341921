//! Comments, reactions and labels.

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::transport::Call;
use super::{GitHub, backoff};
use crate::error::{ErrorKind, Result};
use crate::model::{CommentId, IssueNumber, PullNumber, Reaction};

#[derive(Deserialize)]
struct Created {
    id: CommentId,
}

impl GitHub {
    /// Creates something exactly once. A request that failed may have landed, so before each repeat
    /// `find` looks for the result.
    pub async fn create_once<T, Create, Find>(create: impl Fn() -> Create, find: impl Fn() -> Find) -> Result<T>
    where
        Create: Future<Output = Result<T>>,
        Find: Future<Output = Result<Option<T>>>,
    {
        let mut waits = backoff();
        loop {
            match create().await {
                Err(error) if error.kind == ErrorKind::Outside => tokio::time::sleep(waits.next().ok_or(error)?).await,
                outcome => return outcome,
            }
            if let Some(found) = find().await? {
                return Ok(found);
            }
        }
    }

    /// Not repeated on failure: see [`Self::create_once`].
    pub async fn create_comment(&self, on: IssueNumber, body: &str) -> Result<CommentId> {
        self.create_body(&["issues", &on.to_string(), "comments"], body).await
    }

    /// Not repeated on failure: see [`Self::create_once`].
    pub async fn create_reply(&self, pull: PullNumber, thread: CommentId, body: &str) -> Result<CommentId> {
        self.create_body(&["pulls", &pull.to_string(), "comments", &thread.to_string(), "replies"], body).await
    }

    async fn create_body(&self, route: &[&str], body: &str) -> Result<CommentId> {
        let call = Call::create(self.repo_url(route), json!({ "body": body }));
        Ok(self.send(&call).await?.json::<Created>()?.id)
    }

    /// Returns whether the comment is still there.
    pub async fn edit_comment(&self, comment: CommentId, body: &str) -> Result<bool> {
        self.change(Method::PATCH, &["issues", "comments", &comment.to_string()], json!({ "body": body })).await
    }

    /// As [`Self::edit_comment`], with one try only.
    pub async fn try_edit_comment(&self, comment: CommentId, body: &str) -> Result<bool> {
        let url = self.repo_url(&["issues", "comments", &comment.to_string()]);
        self.apply(&Call::write(Method::PATCH, url, json!({ "body": body })).without_retries()).await
    }

    pub async fn react(&self, comment: CommentId, in_review: bool, reaction: Reaction) -> Result<()> {
        let route = [if in_review { "pulls" } else { "issues" }, "comments", &comment.to_string(), "reactions"];
        self.change(Method::POST, &route, json!({ "content": reaction })).await.map(drop)
    }

    /// GitHub creates a label that the repository lacks.
    pub async fn add_label(&self, issue: IssueNumber, label: &str) -> Result<()> {
        self.change(Method::POST, &["issues", &issue.to_string(), "labels"], json!({ "labels": [label] }))
            .await
            .map(drop)
    }

    pub async fn remove_label(&self, issue: IssueNumber, label: &str) -> Result<()> {
        self.change(Method::DELETE, &["issues", &issue.to_string(), "labels", label], Value::Null).await.map(drop)
    }

    /// Returns whether there was anything to change.
    async fn change(&self, method: Method, route: &[&str], body: Value) -> Result<bool> {
        self.apply(&Call::write(method, self.repo_url(route), body)).await
    }

    async fn apply(&self, call: &Call) -> Result<bool> {
        let reply = self.send(call).await?;
        if reply.is_gone() { Ok(false) } else { reply.accepted().map(|_| true) }
    }
}
