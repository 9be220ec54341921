//! What an agent inherits from the operator: its provider's variables, and the provider and model settings.
//!
//! The operator's agent folders also hold hooks, tool servers with their keys, and other projects' conversations.
//! So settings are picked by key, and nothing else is copied.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use globset::{Glob, GlobSet};
use regex::Regex;
use serde_json::{Map, Value};

use super::table::{Profile, SettingsFile};
use crate::error::{Error, Result};
use crate::model::Secret;

pub type Variables = BTreeMap<String, String>;

#[derive(Default)]
pub struct Inheritance {
    pub variables: Variables,
    /// Paths in the agent's home, and their text.
    pub files: Vec<(&'static str, String)>,
    /// Where the operator's login is, or would be.
    pub login: Option<PathBuf>,
    keys_in_files: Vec<Secret>,
}

impl Inheritance {
    /// `ambient` is bib's own environment, and `configured` is `agent.environment`.
    pub fn gather(profile: &Profile, ambient: &Variables, configured: &Variables) -> Result<Self> {
        let lookup = |name: &str| configured.get(name).or(ambient.get(name)).filter(|value| !value.is_empty());
        let locate = |path: &str| {
            let moved = profile.mover(path).and_then(|(by, _, rest)| Some(Path::new(lookup(by)?).join(rest)));
            moved.or_else(|| Some(Path::new(lookup("HOME")?).join(path)))
        };
        let of_provider = globs(profile.variables);
        let mut inherited = Self { login: profile.login.and_then(locate), ..Self::default() };
        let mut named = Vec::new();
        for file in profile.settings {
            let Some(mut settings) = locate(file.path).map(|path| read(&path)).transpose()?.flatten() else { continue };
            if let Some(Value::Object(variables)) = settings.remove("env") {
                let as_text = |value: Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
                let kept = variables.into_iter().filter(|(name, _)| of_provider.is_match(name));
                inherited.variables.extend(kept.map(|(name, value)| (name, as_text(value))));
            }
            let kept = Value::Object(pick(settings, "", &globs(file.keys)));
            visit_strings(&kept, "", &mut |key, text| match variables_named(key, text) {
                names if !names.is_empty() => named.extend(names),
                _ if is_secret(key) => inherited.keys_in_files.push(Secret::new(text.trim_start_matches("Bearer "))),
                _ => {}
            });
            if !file.keys.is_empty() {
                inherited.files.push((file.path, render(file, &kept)?));
            }
        }
        let is_github = |name: &str| name.starts_with("GH_") || name.starts_with("GITHUB_");
        let wanted = |name: &String| of_provider.is_match(name) || (named.contains(name) && !is_github(name));
        let passed = ambient.iter().filter(|(name, value)| wanted(name) && !value.is_empty());
        // These said where the operator's folders are; the agent has its own.
        let locates =
            |name: &str| profile.is_known() && (name == "HOME" || profile.moved_by.iter().any(|(by, _)| *by == name));
        let given = configured.iter().filter(|(name, _)| !locates(name));
        inherited.variables.extend(passed.chain(given).map(|(name, value)| (name.clone(), value.clone())));
        Ok(inherited)
    }

    /// Reads the login anew, as its tokens change.
    pub fn secrets(&self) -> Vec<Secret> {
        let in_variables = self.variables.iter().filter(|(name, _)| is_secret(name));
        let mut secrets: Vec<_> = in_variables.map(|(_, value)| Secret::new(value)).collect();
        secrets.extend(self.keys_in_files.iter().cloned());
        if let Some(Ok(Some(login))) = self.login.as_deref().map(read) {
            visit_strings(&Value::Object(login), "", &mut |key, text| {
                if is_secret(key) {
                    secrets.push(Secret::new(text));
                }
            });
        }
        secrets
    }
}

fn globs(patterns: &[&str]) -> GlobSet {
    let globs = patterns.iter().map(|pattern| Glob::new(pattern).expect("the table's patterns are valid"));
    GlobSet::new(globs).expect("the table's patterns are valid")
}

/// Whether a variable, or the last part of a dotted key, is named like a credential.
fn is_secret(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)(key|token|secret|password|authorization|headers|_pat|\.access|\.refresh)$").unwrap()
    });
    NAME.is_match(name)
}

/// The variables that a setting takes a key from, in Codex's and OpenCode's notations.
fn variables_named(key: &str, text: &str) -> Vec<String> {
    if key.ends_with(".env_key") || key.contains(".env_http_headers.") {
        return vec![text.into()];
    }
    text.split("{env:").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.into())).collect()
}

fn visit_strings(value: &Value, key: &str, visit: &mut dyn FnMut(&str, &str)) {
    match value {
        Value::String(text) => visit(key, text),
        Value::Object(map) => {
            map.iter().for_each(|(name, inner)| visit_strings(inner, &format!("{key}.{name}"), visit))
        }
        _ => {}
    }
}

fn pick(settings: Map<String, Value>, prefix: &str, wanted: &GlobSet) -> Map<String, Value> {
    let kept = settings.into_iter().filter_map(|(name, value)| {
        let key = format!("{prefix}{name}");
        match value {
            _ if wanted.is_match(&key) => Some((name, value)),
            Value::Object(inner) => {
                let inner = pick(inner, &format!("{key}."), wanted);
                // A profile may be named elsewhere, so it stays even when emptied.
                (!inner.is_empty() || prefix == "profiles.").then_some((name, Value::Object(inner)))
            }
            _ => None,
        }
    });
    kept.collect()
}

/// A file of variables reads as `{"env": …}`, which is how JSON settings hold theirs.
fn read(path: &Path) -> Result<Option<Map<String, Value>>> {
    let unreadable = |cause: String| {
        let message = format!("could not read the agent's settings in `{}`", path.display());
        Error::setup(message).cause(cause).hint("mend that file; bib takes the provider and model from it")
    };
    let text = match fs_err::read_to_string(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        text => text.map_err(|error| unreadable(error.to_string()))?,
    };
    let text = text.trim_start_matches('\u{feff}');
    // A parser's own report quotes the line, which may hold a key.
    let settings = if text.trim().is_empty() {
        Ok(Map::new())
    } else if path.ends_with(".env") {
        let variables = dotenvy::from_read_iter(text.as_bytes()).flatten().map(|(name, value)| (name, value.into()));
        Ok(Map::from_iter([("env".into(), Value::Object(variables.collect()))]))
    } else if path.extension().is_some_and(|extension| extension == "toml") {
        toml::from_str(text).map_err(|error| {
            let line = text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|&byte| byte == b'\n');
            format!("{} at line {}", error.message(), line.count() + 1)
        })
    } else {
        json5::from_str(text).map_err(|error| error.to_string())
    };
    settings.map(Some).map_err(unreadable)
}

fn render(file: &SettingsFile, settings: &Value) -> Result<String> {
    if !file.path.ends_with(".toml") {
        return Ok(format!("{settings:#}"));
    }
    toml::to_string(settings).map_err(|error| Error::setup(format!("could not copy `{}`", file.path)).cause(error))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(pairs: &[(&str, &str)]) -> Variables {
        pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
    }

    fn gather(agent: &str, files: &[(&str, &str)], ambient: &[(&str, &str)]) -> (Inheritance, Vec<String>) {
        let home = tempfile::tempdir().unwrap();
        for (path, text) in files {
            fs_err::create_dir_all(home.path().join(path).parent().unwrap()).unwrap();
            fs_err::write(home.path().join(path), text).unwrap();
        }
        let mut ambient = variables(ambient);
        ambient.insert("HOME".into(), home.path().to_str().unwrap().into());
        let inherited = Inheritance::gather(Profile::of(&[agent.into()]), &ambient, &Variables::new()).unwrap();
        let secrets = inherited.secrets().iter().map(|secret| secret.expose().to_owned()).collect();
        (inherited, secrets)
    }

    #[test]
    fn codex_gets_its_provider_and_nothing_that_runs_commands() {
        let config = "model = 'big'\nnotify = ['say']\n[mcp_servers.db]\ncommand = 'psql'\n\
                      [profiles.quick]\nmodel = 'small'\nsandbox_mode = 'read-only'\n\
                      [model_providers.own]\nenv_key = 'OWN_KEY'\nrequest_max_retries = 2\n\
                      [model_providers.models]\nenv_key = 'GITHUB_TOKEN'\n";
        let login = r#"{"auth_mode": "chatgpt", "tokens": {"refresh_token": "renew-me"}, "last_refresh": "2026"}"#;
        let ambient = [("OWN_KEY", "own"), ("GITHUB_TOKEN", "gh"), ("ANTHROPIC_API_KEY", "other"), ("NPM_TOKEN", "n")];

        let (inherited, secrets) =
            gather("codex-acp", &[(".codex/config.toml", config), (".codex/auth.json", login)], &ambient);

        let copy: Value = toml::from_str(&inherited.files[0].1).unwrap();
        let providers = serde_json::json!({
            "own": {"env_key": "OWN_KEY", "request_max_retries": 2}, "models": {"env_key": "GITHUB_TOKEN"}});
        let profiles = serde_json::json!({"quick": {"model": "small"}});
        assert_eq!(copy, serde_json::json!({"model": "big", "profiles": profiles, "model_providers": providers}));
        assert_eq!(inherited.variables, variables(&[("OWN_KEY", "own")]));
        assert_eq!(secrets, ["own", "renew-me"]);
    }

    #[test]
    fn variables_in_settings_are_filtered_like_any_other() {
        let settings = r#"{"model": "opus", "hooks": {}, "env": {"ANTHROPIC_AUTH_TOKEN": "t", "GH_TOKEN": "gh"}}"#;
        let (claude, secrets) = gather("claude-agent-acp", &[(".claude/settings.json", settings)], &[]);
        assert_eq!(claude.files, [(".claude/settings.json", "{\n  \"model\": \"opus\"\n}".into())]);
        assert_eq!((claude.variables, secrets), (variables(&[("ANTHROPIC_AUTH_TOKEN", "t")]), vec!["t".into()]));

        let (gemini, _) = gather("gemini", &[(".gemini/.env", "export GEMINI_API_KEY=\"g\"\r\nGH_TOKEN=gh\n")], &[]);
        assert_eq!((gemini.variables, gemini.files), (variables(&[("GEMINI_API_KEY", "g")]), vec![]));
    }

    #[test]
    fn keys_written_in_commented_settings_count_as_secrets() {
        let settings = "\u{feff}{ // mine\n\"provider\": {\"a\": {\"options\": {\"apiKey\": \"inline\"}},\n\
                        \"b\": {\"options\": {\"apiKey\": \"{env:B_KEY}\"}},}, \"plugin\": [\"x\"]}";
        let (inherited, secrets) =
            gather("opencode", &[(".config/opencode/opencode.jsonc", settings)], &[("B_KEY", "b")]);
        assert_eq!(secrets, ["b", "inline"]);
        assert!(!inherited.files[0].1.contains("plugin"));
    }

    #[test]
    fn an_unknown_agent_gets_model_keys_and_no_others() {
        let ambient = [("OPENAI_API_KEY", "o"), ("AWS_SECRET_ACCESS_KEY", "aws"), ("GH_TOKEN", "gh")];
        assert_eq!(gather("goose", &[], &ambient).0.variables, variables(&[("OPENAI_API_KEY", "o")]));
    }

    #[test]
    fn a_moved_folder_is_read_but_not_handed_to_the_agent() {
        let configured = variables(&[("CODEX_HOME", "/nowhere/codex")]);
        let inherited =
            Inheritance::gather(Profile::of(&["codex-acp".into()]), &Variables::new(), &configured).unwrap();
        assert_eq!(inherited.login, Some("/nowhere/codex/auth.json".into()));
        assert!(inherited.variables.is_empty());
    }
}
