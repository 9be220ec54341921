//! GraphQL requests, whose failures arrive under status 200, and the shapes that all queries share.
//!
//! The documents are in `graphql/`. Values always travel as variables, never inside a document.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::transport::{Call, decode};
use super::{GitHub, refusal};
use crate::error::{Error, Result};
use crate::model::{CommentId, IssueNumber, Login};

/// Fields that an Enterprise Server may lack. Each stands alone on a line of its document, so that it can
/// be left out.
const OPTIONAL_FIELDS: [&str; 6] = [
    "issueDependenciesSummary",
    "subIssuesSummary",
    "closedByPullRequestsReferences",
    "hasPullRequestsEnabled",
    "pullRequestCreationPolicy",
    "fullDatabaseId",
];

/// Data, which is partial if there are errors.
pub struct Answer<T> {
    pub data: Option<T>,
    pub errors: Vec<Problem>,
    /// All the errors in one.
    pub failure: Error,
}

#[derive(Deserialize)]
pub struct Problem {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    #[serde(default, deserialize_with = "crate::model::null_as_default")]
    pub path: Vec<Value>,
    pub message: String,
}

impl Problem {
    pub fn is_not_found(&self) -> bool {
        self.kind.as_deref() == Some("NOT_FOUND")
    }
}

impl<T> Answer<T> {
    /// A null beside an error means "unknown", so partial data is no data.
    pub fn whole(self) -> Result<T> {
        self.data.filter(|_| self.errors.is_empty()).ok_or(self.failure)
    }
}

#[derive(Deserialize)]
pub struct InRepository<T> {
    pub repository: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Connection<T> {
    nodes: Vec<Option<T>>,
    page_info: Option<PageInfo>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageInfo {
    has_next_page: bool,
    end_cursor: Option<String>,
}

impl<T> Default for Connection<T> {
    fn default() -> Self {
        Self { nodes: Vec::new(), page_info: None }
    }
}

impl<T> Connection<T> {
    pub fn end(&self) -> Option<String> {
        self.page_info.as_ref()?.end_cursor.clone()
    }

    pub fn next(&self) -> Option<String> {
        self.end().filter(|_| self.page_info.as_ref().is_some_and(|page| page.has_next_page))
    }

    pub fn has_gaps(&self) -> bool {
        self.nodes.iter().any(Option::is_none)
    }

    pub fn into_items(self) -> impl Iterator<Item = T> {
        self.nodes.into_iter().flatten()
    }
}

/// For a field that holds a connection, which may be null.
pub fn items<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Ok(Option::<Connection<T>>::deserialize(deserializer)?.unwrap_or_default().into_items().collect())
}

/// For a field that holds an actor. GraphQL leaves the `[bot]` off an app's login, which would let an app
/// pass for the user of the same name.
pub fn actor<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Login>, D::Error> {
    #[derive(Deserialize)]
    struct Actor {
        __typename: String,
        login: Login,
    }
    Ok(Option::<Actor>::deserialize(deserializer)?.map(|actor| match actor.__typename.as_str() {
        "Bot" if !actor.login.is_app() => Login(format!("{}[bot]", actor.login)),
        _ => actor.login,
    }))
}

/// For `fullDatabaseId`, a string, or an old server's `databaseId`, a number.
pub fn comment_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<CommentId, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(digits) => digits.parse().map_err(serde::de::Error::custom),
        number => CommentId::deserialize(number).map_err(serde::de::Error::custom),
    }
}

impl GitHub {
    /// Runs a document that takes `$owner` and `$name` besides `variables`.
    pub(super) async fn query<T: DeserializeOwned>(&self, document: &str, mut variables: Value) -> Result<Answer<T>> {
        #[derive(Deserialize)]
        struct Envelope {
            data: Option<Box<serde_json::value::RawValue>>,
            #[serde(default, deserialize_with = "crate::model::null_as_default")]
            errors: Vec<Problem>,
        }

        let repo = self.repo();
        variables["owner"] = repo.owner.into();
        variables["name"] = repo.name.into();
        loop {
            let query = self.for_this_server(document);
            let call = Call::query(self.address.graphql.clone(), json!({ "query": query, "variables": variables }));
            let reply = self.send(&call).await?.accepted()?;
            let Envelope { data, errors } = decode(&reply.body)?;
            let is_missing = |field: &&str| {
                data.is_none() && query.contains(field) && errors.iter().any(|error| error.message.contains(field))
            };
            let missing: Vec<_> = OPTIONAL_FIELDS.into_iter().filter(is_missing).collect();
            if !missing.is_empty() {
                self.missing_fields.lock().extend(missing);
                continue;
            }
            let data = data.map(|raw| decode(raw.get().as_bytes())).transpose();
            return Ok(if errors.is_empty() {
                Answer { data: data?, errors, failure: Error::outside("GitHub's reply was incomplete") }
            } else {
                Answer { data: data.unwrap_or(None), errors, failure: refusal::explain(&reply) }
            });
        }
    }

    fn for_this_server(&self, document: &str) -> String {
        let missing = self.missing_fields.lock();
        let document = match missing.contains("fullDatabaseId") {
            true => document.replace("fullDatabaseId", "databaseId"),
            false => document.to_owned(),
        };
        document.split_inclusive('\n').filter(|line| !missing.iter().any(|field| line.contains(field))).collect()
    }

    /// One more page of a connection of an issue or pull request. `document` calls these `page` and `item`.
    pub(super) async fn page_of<T: DeserializeOwned>(&self, document: &str, variables: Value) -> Result<Connection<T>> {
        #[derive(Deserialize)]
        struct Repository<T> {
            item: Item<T>,
        }
        #[derive(Deserialize)]
        struct Item<T> {
            page: Connection<T>,
        }
        Ok(self.query::<InRepository<Repository<T>>>(document, variables).await?.whole()?.repository.item.page)
    }

    /// The items of `first` and of all the pages after it.
    pub(super) async fn all_of<T: DeserializeOwned>(
        &self,
        first: Connection<T>,
        document: &str,
        number: IssueNumber,
    ) -> Result<Vec<T>> {
        let mut next = first.next();
        let mut all: Vec<T> = first.into_items().collect();
        while let Some(after) = next {
            let page = self.page_of(document, json!({ "number": number, "after": after })).await?;
            next = page.next();
            all.extend(page.into_items());
        }
        Ok(all)
    }
}

/// Joins documents from `graphql/`: an operation and the fragments that it uses.
macro_rules! document {
    ($($name:literal),+) => { concat!($(include_str!(concat!("graphql/", $name, ".graphql"))),+) };
}
pub(super) use document;
