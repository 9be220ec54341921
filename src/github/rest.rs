//! REST addresses, and conditional reads: an unchanged answer costs no quota.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::StatusCode;
use serde::de::DeserializeOwned;
use url::Url;

use super::GitHub;
use super::transport::{Call, Reply, decode};
use crate::error::Result;

const FORGET_AFTER: Duration = Duration::from_secs(3600);

/// The last answer from each address that is polled.
#[derive(Default)]
pub struct Remembered(Mutex<HashMap<Url, (Arc<Reply>, Instant)>>);

pub struct Page<T> {
    pub content: T,
    pub next: Option<Url>,
}

impl Reply {
    /// The `Link` is followed as given, provided that it stays on the API's host.
    fn page<T: DeserializeOwned>(&self, from: &Url) -> Result<Page<T>> {
        let links = self.header("link").unwrap_or_default();
        let next = links.split('<').filter_map(|link| link.split_once('>')).find(|(_, rel)| rel.contains("\"next\""));
        let next = next.and_then(|(url, _)| from.join(url).ok()).filter(|url| url.origin() == from.origin());
        Ok(Page { content: decode(&self.body)?, next })
    }
}

impl GitHub {
    /// Each segment is percent-encoded, so a name cannot leave its place in the route.
    pub(super) fn api_url(&self, segments: &[&str]) -> Url {
        let mut url = self.address.rest.clone();
        url.path_segments_mut().expect("an API address has a path").pop_if_empty().extend(segments);
        url
    }

    pub(super) fn repo_url(&self, segments: &[&str]) -> Url {
        let repo = self.repo();
        self.api_url(&[&["repos", &repo.owner, &repo.name], segments].concat())
    }

    pub(super) fn repo_query(&self, segments: &[&str], query: &[(&str, &str)]) -> Url {
        let mut url = self.repo_url(segments);
        url.query_pairs_mut().extend_pairs(query);
        url
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<Page<T>> {
        self.send(&Call::get(url.clone())).await?.accepted()?.page(url)
    }

    pub(super) async fn poll<T: DeserializeOwned>(&self, url: &Url) -> Result<Page<T>> {
        let earlier = self.remembered.0.lock().get(url).map(|(reply, _)| reply.clone());
        let etag = earlier.as_ref().and_then(|reply| reply.header("etag")).map(str::to_owned);
        let reply = self.send(&Call::get(url.clone()).unless_unchanged(etag)).await?;
        let reply = match earlier {
            Some(earlier) if reply.status == StatusCode::NOT_MODIFIED => earlier,
            _ => Arc::new(reply.accepted()?),
        };
        let mut remembered = self.remembered.0.lock();
        remembered.retain(|_, (_, used)| used.elapsed() < FORGET_AFTER);
        remembered.insert(url.clone(), (reply.clone(), Instant::now()));
        reply.page(url)
    }

    pub(super) async fn poll_pages<T: DeserializeOwned>(&self, first: Url) -> Result<Vec<T>> {
        let (mut pages, mut next) = (Vec::new(), Some(first));
        while let Some(url) = next {
            let page = self.poll(&url).await?;
            pages.push(page.content);
            next = page.next;
        }
        Ok(pages)
    }
}
