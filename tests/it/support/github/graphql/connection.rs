//! Pages of a list. A cursor names a place in the order, so rows that come or go before it shift nothing.

use jiff::Timestamp;
use serde_json::json;

use super::document::Field;
use super::node::{Miss, Node, Resolution, Resolved, node, plain};

/// Where a row stands in its list: by a time in seconds, then by an id.
pub type Place = (i64, u64);

#[derive(Clone)]
pub struct Page<'a> {
    nodes: Vec<Node<'a>>,
    total: usize,
    ends: Option<(Place, Place)>,
    has_previous: bool,
    has_next: bool,
}

/// For a list that only grows at its end.
pub fn in_order<'a>(field: &Field, nodes: impl Iterator<Item = Node<'a>>) -> Resolution<'a> {
    page(field, nodes.zip(0..).map(|(node, index)| ((0, index), node)).collect())
}

/// The place of a row under the field's `orderBy`.
pub fn place(field: &Field, id: u64, updated_at: Timestamp) -> Place {
    (if field.argument("orderBy")["field"] == "UPDATED_AT" { updated_at.as_second() } else { 0 }, id)
}

pub fn page<'a>(field: &Field, mut rows: Vec<(Place, Node<'a>)>) -> Resolution<'a> {
    rows.sort_by_key(|(place, _)| *place);
    let descending = field.argument("orderBy")["direction"] == "DESC";
    if descending {
        rows.reverse();
    }
    let precedes = |a: Place, b: Place| if descending { a > b } else { a < b };
    let cursor = |name| field.argument(name).as_str().map(|text| parse(text).ok_or(Miss::Unknown)).transpose();
    let count = |name| field.argument(name).as_u64().map_or(rows.len(), |count| count as usize);

    let start = cursor("after")?.map_or(0, |after| rows.partition_point(|(place, _)| !precedes(after, *place)));
    let end =
        cursor("before")?.map_or(rows.len(), |before| rows.partition_point(|(place, _)| precedes(*place, before)));
    let end = end.clamp(start, start + count("first"));
    let start = start.max(end.saturating_sub(count("last")));
    node(Node::Page(Page {
        total: rows.len(),
        ends: (start < end).then(|| (rows[start].0, rows[end - 1].0)),
        has_previous: start > 0,
        has_next: end < rows.len(),
        nodes: rows.drain(start..end).map(|(_, node)| node).collect(),
    }))
}

fn parse(cursor: &str) -> Option<Place> {
    serde_json::from_slice(&hex::decode(cursor).ok()?).ok()
}

impl<'a> Page<'a> {
    pub fn resolve(&self, name: &str) -> Resolution<'a> {
        let cursor = |place: Place| hex::encode(json!(place).to_string());
        match name {
            "nodes" => Ok(Resolved::List(self.nodes.clone())),
            "totalCount" => plain(self.total),
            "pageInfo" => plain(json!({
                "hasNextPage": self.has_next,
                "hasPreviousPage": self.has_previous,
                "startCursor": self.ends.map(|(start, _)| cursor(start)),
                "endCursor": self.ends.map(|(_, end)| cursor(end)),
            })),
            _ => Err(Miss::Unknown),
        }
    }
}
