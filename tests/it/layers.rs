//! The source keeps to the rows of `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

type Imports = BTreeMap<String, BTreeSet<String>>;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn documented_rows() -> BTreeMap<String, u32> {
    let page = fs_err::read_to_string(root().join("docs/architecture.md")).unwrap();
    let rows = Regex::new(r"(?m)^\| (\d) \| ([^|]+) \|").unwrap();
    let modules = |row: regex::Captures| -> Vec<_> {
        row[2].split(", ").map(|name| (name.trim_matches('`').to_owned(), row[1].parse().unwrap())).collect()
    };
    rows.captures_iter(&page).flat_map(modules).collect()
}

fn imports() -> Imports {
    let (source, paths) = (root().join("src"), Regex::new(r"\bcrate::(\w+|\{[^}]*\})").unwrap());
    let mut imports = Imports::new();
    for file in walkdir::WalkDir::new(&source).into_iter().map(|entry| entry.unwrap().path().to_owned()) {
        let top =
            file.strip_prefix(&source).unwrap().iter().next().and_then(|top| Path::new(top).file_stem()?.to_str());
        let Some(module) = top.filter(|top| !["lib", "main"].contains(top)) else { continue };
        let text =
            if file.extension() == Some("rs".as_ref()) { fs_err::read_to_string(&file).unwrap() } else { continue };
        let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        let named: Vec<_> = paths.captures_iter(&code.join(" ")).map(|path| path[1].to_owned()).collect();
        let named = named.iter().flat_map(|path| path.trim_matches(['{', '}']).split(','));
        let named = named.filter_map(|path| path.trim().split("::").next()).filter(|name| *name != module);
        imports.entry(module.into()).or_default().extend(named.map(String::from));
    }
    imports
}

#[test]
fn modules_import_from_their_own_row_or_below() {
    let (rows, imports) = (documented_rows(), imports());
    assert_eq!(Vec::from_iter(imports.keys()), Vec::from_iter(rows.keys()));
    for (module, imported) in imports {
        for other in imported {
            assert!(rows[&other] <= rows[&module], "`{module}` imports `{other}`");
        }
    }
}

#[test]
fn modules_never_import_in_a_circle() {
    let mut left = imports();
    while let Some(leaf) = left.keys().find(|module| left[*module].iter().all(|it| !left.contains_key(it))).cloned() {
        left.remove(&leaf);
    }
    assert_eq!(left, Imports::new());
}
