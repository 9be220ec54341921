//! Holds a configuration's JSON against the schema, so that an error can give the line, the key and what was meant.
//!
//! It also reads JSON as Go does, for the sake of files written for the Go bib: a key's letter case does not
//! count, and `null`, or `""` for a text that has no default, is the same as leaving the key out.

use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::error::Error;

/// A fault, and the line that it is on.
pub struct Misfit {
    pub line: usize,
    pub error: Box<Error>,
}

pub struct Shape<'a> {
    text: &'a str,
    schema: &'a Value,
    /// Each key that was read, such as `routes[0].model`, with its value.
    seen: Vec<(String, &'a RawValue)>,
}

impl<'a> Shape<'a> {
    /// `schema` must have no references.
    pub fn new(text: &'a str, schema: &'a Value) -> Self {
        Self { text, schema, seen: Vec::new() }
    }

    /// The JSON, with every key known and every value of the right type.
    pub fn read(&mut self) -> Result<Value, Misfit> {
        let whole = serde_json::from_str(self.text).map_err(|error| self.syntax(&error))?;
        self.value(whole, self.schema, "")
    }

    /// The line of a key that [`Self::read`] came across.
    pub fn line_of(&self, key: &str) -> Option<usize> {
        self.seen.iter().find(|(seen, _)| seen == key).map(|(_, raw)| self.line(raw))
    }

    fn value(&mut self, raw: &'a RawValue, schema: &Value, key: &str) -> Result<Value, Misfit> {
        self.seen.push((key.to_owned(), raw));
        let choices = choices(schema);
        match raw.get().as_bytes()[0] {
            b'{' if allows(schema, "object") => return self.object(raw, schema, key),
            b'[' if allows(schema, "array") => {
                let items: Vec<&RawValue> = self.parse(raw, key)?;
                let items = items.into_iter().enumerate();
                return items.map(|(n, item)| self.value(item, &schema["items"], &format!("{key}[{n}]"))).collect();
            }
            _ => {}
        }
        let value = self.parse(raw, key)?;
        let fits = match &value {
            Value::String(text) if !choices.is_empty() => choices.contains(&text.as_str()),
            other => is_scalar_of(other, schema),
        };
        if fits {
            return Ok(value);
        }
        let name = if key.is_empty() { "the configuration".to_owned() } else { format!("`{key}`") };
        let (wanted, hint) = expectation(&value, schema, &choices);
        Err(self.misfit(raw, Error::setup(format!("{name} must be {wanted}")).hint(hint)))
    }

    fn object(&mut self, raw: &'a RawValue, schema: &Value, parent: &str) -> Result<Value, Misfit> {
        let Entries(entries) = self.parse(raw, parent)?;
        let (mut object, mut names) = (Map::new(), HashSet::new());
        for (spelled, raw) in entries {
            let (name, schema) = match schema["properties"].as_object() {
                Some(known) => match known.get_key_value(&spelled.to_ascii_lowercase()) {
                    Some((name, schema)) => (name.clone(), schema),
                    None => return Err(self.misfit(raw, self.unknown(parent, &spelled, known))),
                },
                None => (spelled, &schema["additionalProperties"]),
            };
            let key = join(parent, &name);
            if !names.insert(name.clone()) {
                return Err(self.misfit(raw, Error::setup(format!("`{key}` is set twice")).hint("remove one of them")));
            }
            match raw.get() {
                "null" | "\"\"" if allows(schema, "null") && (raw.get() == "null" || allows(schema, "string")) => {
                    object.insert(name, Value::Null);
                }
                "null" => {}
                _ => drop(object.insert(name, self.value(raw, schema, &key)?)),
            }
        }
        match strings(&schema["required"]).find(|name| !object.contains_key(*name)) {
            Some(name) => {
                let error = Error::setup(format!("`{}` is missing", join(parent, name)));
                Err(self.misfit(raw, error.hint(format!("add `\"{name}\"` to `{parent}`"))))
            }
            None => Ok(object.into()),
        }
    }

    fn unknown(&self, parent: &str, name: &str, known: &Map<String, Value>) -> Error {
        let here = || known.keys().map(String::as_str);
        let near = closest(name, here());
        let is_exact = near.is_some_and(|near| likeness(name, near) == 1.0);
        let elsewhere = find_key(self.schema, "", name.rsplit('.').next().unwrap_or(name)).filter(|_| !is_exact);
        let hint = match (elsewhere.as_deref().map(|key| key.rsplit_once('.')), near) {
            (Some(Some((parent, name))), _) => format!("`{name}` belongs inside `\"{parent}\": {{…}}`"),
            (Some(None), _) => format!("`{name}` belongs at the top level"),
            (None, Some(near)) => format!("did you mean `{near}`?"),
            (None, None) => format!("remove it; the keys here are {}", listed(here())),
        };
        Error::setup(format!("`{}` is not a setting", join(parent, name))).hint(hint)
    }

    /// Valid JSON can still fail here: half a surrogate pair, or a number beyond any type.
    fn parse<T: Deserialize<'a>>(&self, raw: &'a RawValue, key: &str) -> Result<T, Misfit> {
        serde_json::from_str(raw.get()).map_err(|error| {
            let error = Error::setup(format!("`{key}` cannot be read")).cause(reason(&error));
            self.misfit(raw, error.hint("write its value again"))
        })
    }

    fn syntax(&self, error: &serde_json::Error) -> Misfit {
        let start: usize = self.text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        let at = self.text.floor_char_boundary(start + error.column().saturating_sub(1));
        let (before, after) = self.text.split_at(at);
        let comma = before.trim_end().strip_suffix(',').filter(|_| after.starts_with(['}', ']']));
        let reason = reason(error);
        let (cause, hint) = match after.chars().next() {
            _ if self.text.trim().is_empty() => ("the file is empty", "write `{}` for the defaults"),
            _ if comma.is_some() => ("trailing comma", "remove the comma after the last item"),
            _ if error.is_eof() => ("the file ends too soon", "close every `{`, `[` and `\"`"),
            _ if reason.contains("escape") => (&*reason, "write a backslash as `\\\\`"),
            _ if reason.contains("control character") => (&*reason, "close the text with `\"` on the same line"),
            Some('/' | '#') => ("JSON has no comments", "remove the comment"),
            Some('\'' | '“' | '”' | '‘' | '’') => {
                ("the wrong kind of quotes", "use straight double quotes: `\"`")
            }
            Some(c) if c.is_whitespace() && !c.is_ascii() => ("a special kind of space", "type a plain space there"),
            Some('"') if reason.contains("`,`") => (&*reason, "put a comma after the item before this one"),
            _ => (&*reason, "put keys and text in double quotes, with commas between items"),
        };
        let before = comma.unwrap_or(before);
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        let error = Error::setup(format!("not valid JSON at column {column}")).cause(cause).hint(hint);
        Misfit { line: before.matches('\n').count() + 1, error: Box::new(error) }
    }

    fn misfit(&self, raw: &RawValue, error: Error) -> Misfit {
        Misfit { line: self.line(raw), error: Box::new(error) }
    }

    /// A raw value is a slice of the text.
    fn line(&self, raw: &RawValue) -> usize {
        self.text[..raw.get().as_ptr().addr() - self.text.as_ptr().addr()].matches('\n').count() + 1
    }
}

/// What `value` should have been, and how to get there. A value may be a secret, so only a choice is quoted.
fn expectation(value: &Value, schema: &Value, choices: &[&str]) -> (String, String) {
    if !choices.is_empty() {
        let near = value.as_str().and_then(|text| closest(text, choices.iter().copied()));
        let hint = near.map_or("choose one, in double quotes".into(), |near| format!("did you mean `{near}`?"));
        return (format!("one of {}", listed(choices.iter().copied())), hint);
    }
    let (wanted, hint) = match strings(&schema["type"]).next() {
        Some("string") if schema["format"] == "go-duration" => {
            ("a duration", "give it a unit and quotes, like `\"90s\"`")
        }
        Some("string") => ("text", "write one value, in double quotes"),
        Some("integer") => ("a whole number, 0 or more", "write it like `3`"),
        Some("number") => ("a number", "write it like `2.5`"),
        Some("boolean") => ("`true` or `false`", "write one of the two, without quotes"),
        Some("array") => ("a list", "put each item, or each word of a command, on its own in `[…]`"),
        _ => ("an object", "write its keys and values in `{…}`"),
    };
    let unquoted = value.as_str().and_then(|text| serde_json::from_str(text).ok());
    let is_quoted = unquoted.is_some_and(|inner| is_scalar_of(&inner, schema));
    (wanted.into(), if is_quoted { "remove the quotes around the value" } else { hint }.into())
}

fn is_scalar_of(value: &Value, schema: &Value) -> bool {
    match value {
        Value::Bool(_) => allows(schema, "boolean"),
        Value::Number(number) => allows(schema, "number") || (allows(schema, "integer") && number.is_u64()),
        Value::String(_) => allows(schema, "string"),
        _ => false,
    }
}

fn allows(schema: &Value, kind: &str) -> bool {
    strings(&schema["type"]).any(|allowed| allowed == kind) || alternatives(schema).any(|other| allows(other, kind))
}

fn choices(schema: &Value) -> Vec<&str> {
    strings(&schema["enum"]).chain(strings(&schema["const"])).chain(alternatives(schema).flat_map(choices)).collect()
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    ["oneOf", "anyOf"].into_iter().filter_map(|word| schema[word].as_array()).flatten()
}

/// A schema may give one string, or a list of them.
fn strings(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str)
}

/// The full key of a setting called `name`, outside lists.
fn find_key(schema: &Value, parent: &str, name: &str) -> Option<String> {
    let known = schema["properties"].as_object()?;
    if known.contains_key(name) {
        return Some(join(parent, name));
    }
    known.iter().find_map(|(child, schema)| find_key(schema, &join(parent, child), name))
}

fn closest<'k>(word: &str, known: impl Iterator<Item = &'k str>) -> Option<&'k str> {
    let scored = known.map(|candidate| (likeness(word, candidate), candidate));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// From 0 to 1. `claimTimeout` and `claim-timeout` are both wholly like `claim_timeout`.
fn likeness(a: &str, b: &str) -> f64 {
    let letters = |word: &str| word.to_lowercase().replace(['_', '-', ' '], "");
    strsim::jaro_winkler(&letters(a), &letters(b))
}

fn listed<'k>(words: impl Iterator<Item = &'k str>) -> String {
    words.map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
}

fn join(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.to_owned() } else { format!("{parent}.{name}") }
}

/// The message without its position.
fn reason(error: &serde_json::Error) -> String {
    error.to_string().split(" at line ").next().unwrap_or_default().to_owned()
}

/// An object's entries in order. A map would hide a repeated key.
#[derive(Default)]
struct Entries<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Entries<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'a> Visitor<'a> for Entries<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
