//! Runs any GraphQL query against the state, so that bib may change what it selects without a change here.
//!
//! [`document`] checks and prices a query as GitHub does, and [`schema`] resolves its fields. A field or an argument
//! that the schema does not know fails the test.

mod connection;
mod document;
mod node;
mod schema;

use serde_json::{Map, Value, json};

use super::reply::Reply;
use super::server::Request;
use super::state::State;
use document::{Document, Field};
use node::{Miss, Node, Resolved};
use schema::Context;

const MOST_NODES: u64 = 500_000;

/// What Enterprise Server 3.17 lacks.
const NEWER_FIELDS: [(&str, &str); 3] = [
    ("Issue", "issueDependenciesSummary"),
    ("Repository", "hasPullRequestsEnabled"),
    ("Repository", "pullRequestCreationPolicy"),
];

pub fn operation_name(body: &Value) -> Option<String> {
    Document::read(body).ok()?.name
}

pub fn serve(state: &mut State, request: &Request) -> Reply {
    let document = match Document::read(&request.body) {
        Ok(document) if document.size.nodes <= MOST_NODES => document,
        Ok(document) => return state.complain(format!("a query for {} nodes", document.size.nodes)),
        Err(fault) => return state.complain(format!("{fault}, in {}", request.body["query"])),
    };
    let missing = NEWER_FIELDS.iter().filter(|(_, field)| state.settings.old_enterprise && document.selects(field));
    let undefined = missing.map(|(kind, field)| {
        let extensions = json!({"code": "undefinedField", "typeName": kind, "fieldName": field});
        json!({"message": format!("Field '{field}' doesn't exist on type '{kind}'"), "extensions": extensions})
    });
    let errors: Vec<_> = undefined.collect();
    if !errors.is_empty() {
        return Reply::json(200, json!({"errors": errors}));
    }
    state.limits.spent.graphql += document.size.cost();

    let context = Context { state, viewer: request.login().unwrap() };
    let overloaded = document.size.nodes > state.settings.node_capacity;
    let mut run = Run { context, overloaded, path: Vec::new(), errors: Vec::new() };
    match run.select(&Node::Query, &document.fields) {
        Ok(data) if run.errors.is_empty() => Reply::json(200, json!({"data": data})),
        Ok(data) => Reply::json(200, json!({"data": data, "errors": run.errors})),
        Err(fault) => state.complain(fault),
    }
}

struct Run<'a> {
    context: Context<'a>,
    overloaded: bool,
    path: Vec<Value>,
    errors: Vec<Value>,
}

impl<'a> Run<'a> {
    fn select(&mut self, node: &Node<'a>, fields: &[Field]) -> Result<Value, String> {
        let mut object = Map::new();
        for field in fields.iter().filter(|field| field.conditions.iter().all(|kind| node.is(kind))) {
            self.path.push(json!(field.key));
            let value = match self.context.resolve(node, field) {
                Ok(resolved) => self.complete(resolved, field)?,
                Err(Miss::NotFound(message)) => self.null_because("NOT_FOUND", &message),
                Err(Miss::Unknown) => {
                    let arguments: Vec<_> = field.arguments.keys().collect();
                    return Err(format!(
                        "no field {}.{} with the arguments {arguments:?}",
                        node.type_name(),
                        field.name
                    ));
                }
            };
            self.path.pop();
            merge(object.entry(&field.key).or_insert(Value::Null), value);
        }
        Ok(object.into())
    }

    fn complete(&mut self, resolved: Resolved<'a>, field: &Field) -> Result<Value, String> {
        match resolved {
            Resolved::Plain(value) => project(value, field),
            Resolved::Node(_) if field.fields.is_empty() => Err(format!("{} needs a selection", field.name)),
            Resolved::Node(node) => self.select(&node, &field.fields),
            Resolved::List(nodes) => {
                let mut values = Vec::new();
                for (index, node) in nodes.into_iter().enumerate() {
                    self.path.push(json!(index));
                    values.push(if self.overloaded && index > 0 {
                        self.null_because("RESOURCE_LIMITS_EXCEEDED", "Resource limits for this query exceeded.")
                    } else {
                        self.complete(Resolved::Node(node), field)?
                    });
                    self.path.pop();
                }
                Ok(values.into())
            }
        }
    }

    fn null_because(&mut self, kind: &str, message: &str) -> Value {
        self.errors.push(json!({"type": kind, "path": self.path, "message": message}));
        Value::Null
    }
}

/// Takes what `field` selects from a value that is already whole.
fn project(value: Value, field: &Field) -> Result<Value, String> {
    match value {
        Value::Object(object) if !field.fields.is_empty() => {
            let selected = field.fields.iter().map(|inner| {
                let value = object.get(&inner.name).ok_or_else(|| format!("no field {}.{}", field.name, inner.name))?;
                Ok((inner.key.clone(), project(value.clone(), inner)?))
            });
            selected.collect()
        }
        Value::Null => Ok(value),
        _ if value.is_object() || !field.fields.is_empty() => Err(format!("a wrong selection in {}", field.name)),
        _ => Ok(value),
    }
}

/// Two fragments may select different parts of one field.
fn merge(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(into), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(into), Value::Array(more)) => into.iter_mut().zip(more).for_each(|(a, b)| merge(a, b)),
        (into, more) => *into = more,
    }
}
