//! Holds `docs/configuration.md` and the example file against the code.

use std::collections::BTreeSet;

use serde_json::Value;

use super::read;
use crate::config::{Check, Checks, Settings};

const MANUAL: &str = include_str!("../../../docs/configuration.md");

/// Each key in the manual's tables, with its default.
fn documented() -> impl Iterator<Item = (&'static str, &'static str)> {
    let tables = MANUAL.split("\n\n").filter(|block| block.starts_with("| Key |"));
    tables.flat_map(|table| table.lines().skip(2)).map(|row| {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        (cells[1].trim_matches('`'), cells[2])
    })
}

/// Every key below `key`. The manual describes a check, and a route's agent, once.
fn keys(schema: &Value, key: &str, found: &mut BTreeSet<String>) {
    let (schema, parent) = schema.get("items").map_or((schema, key.to_owned()), |items| (items, format!("{key}[]")));
    let children =
        schema["properties"].as_object().filter(|keys| !keys.contains_key("name") && key != "routes[].agent");
    if children.is_none() || parent != key || key == "checks" {
        found.insert(key.to_owned());
    }
    for (name, child) in children.into_iter().flatten() {
        keys(child, format!("{parent}.{name}").trim_start_matches('.'), found);
    }
}

#[test]
fn the_manual_lists_every_key_and_no_other() {
    let mut real = BTreeSet::new();
    keys(&Settings::schema(), "", &mut real);
    assert_eq!(documented().map(|(key, _)| key.to_owned()).collect::<BTreeSet<_>>(), real);
}

#[test]
fn the_manual_gives_the_real_defaults() {
    let defaults = serde_json::to_value(Settings { checks: Some(Checks::default()), ..Settings::default() }).unwrap();
    for (key, default) in documented().filter(|(key, _)| *key != "checks") {
        // A default in words stands for none.
        let stated: Value = serde_json::from_str(default.trim_matches('`')).unwrap_or_default();
        assert_eq!(&stated, key.split('.').fold(&defaults, |value, name| &value[name]), "{key}");
    }
    assert!(MANUAL.contains(&format!("`timeout`, which defaults to `\"{}\"`", Check::default_timeout())));
}

#[test]
fn the_examples_are_valid() {
    let blocks = MANUAL.split("```json").skip(1).filter_map(|rest| rest.split("```").next());
    for example in blocks.chain([include_str!("../../../issue-bot.example.json")]) {
        assert!(read(example).unwrap().checks.is_some());
    }
}
