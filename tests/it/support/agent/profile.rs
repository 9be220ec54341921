//! What the agent offers outside its turns: login, models, efforts, modes and old sessions.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Script;

#[derive(Clone)]
pub struct Profile {
    /// Its `agentInfo.name`.
    pub name: String,
    pub login: Login,
    pub resume: Resume,
    /// In each of these lists the first is the default. An empty one is not offered.
    pub models: Vec<String>,
    pub efforts: Vec<String>,
    pub modes: Vec<String>,
    /// Offers `models` and `modes` in place of `configOptions`, and so no effort.
    pub legacy_options: bool,
    /// Ignores `session/cancel` and the end of its input.
    pub stubborn: bool,
    /// Played before answering a method, such as `initialize`. `error`, `exit` and `hang` replace the answer.
    pub before: BTreeMap<&'static str, Script>,
    /// Results that replace the usual ones, by method.
    pub results: BTreeMap<&'static str, Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Login {
    In,
    /// Refuses to make a session.
    Out,
    /// Makes a session, and refuses the prompt.
    OutAtPrompt,
    /// Refuses to make a session until `authenticate` names this method.
    Needs(&'static str),
}

/// How it takes up a session that an earlier process began.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resume {
    Never,
    /// By `session/load`, which replays an old message and receipt.
    Load,
    /// By that or `session/resume`.
    Either,
    /// Offers both, and knows no session.
    Forgets,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            name: "scripted-agent".into(),
            login: Login::In,
            resume: Resume::Either,
            models: ["small", "large"].map(String::from).into(),
            efforts: ["low", "high"].map(String::from).into(),
            modes: Vec::new(),
            legacy_options: false,
            stubborn: false,
            before: BTreeMap::new(),
            results: BTreeMap::new(),
        }
    }
}

/// The values in force in a session.
#[derive(Default)]
pub(super) struct Chosen {
    pub model: Option<String>,
    pub effort: Option<String>,
    pub mode: Option<String>,
}

impl Profile {
    pub(super) fn introduction(&self) -> Value {
        let methods = match self.login {
            Login::Needs(id) => json!([{"id": id, "name": id}]),
            _ => json!([]),
        };
        let sessions = match self.resume {
            Resume::Either | Resume::Forgets => json!({"resume": {}}),
            Resume::Never | Resume::Load => json!({}),
        };
        json!({
            "protocolVersion": 1,
            "agentInfo": {"name": self.name, "version": "1.0.0"},
            "authMethods": methods,
            "agentCapabilities": {"loadSession": self.resume != Resume::Never, "sessionCapabilities": sessions},
        })
    }

    pub(super) fn defaults(&self) -> Chosen {
        Chosen {
            model: self.models.first().cloned(),
            effort: self.efforts.first().filter(|_| !self.legacy_options).cloned(),
            mode: self.modes.first().cloned(),
        }
    }

    /// False if `value` is not on offer.
    pub(super) fn choose(&self, chosen: &mut Chosen, option: &str, value: &Value) -> bool {
        let (offered, current) = match option {
            "model" => (&self.models, &mut chosen.model),
            "effort" => (&self.efforts, &mut chosen.effort),
            "mode" => (&self.modes, &mut chosen.mode),
            _ => return false,
        };
        let Some(value) = offered.iter().find(|offer| value == *offer) else { return false };
        *current = Some(value.clone());
        if option == "model" {
            // Real agents do this too, which is why the model must be set first.
            chosen.effort = self.defaults().effort;
        }
        true
    }

    /// The fields that describe a session's options.
    pub(super) fn options(&self, chosen: &Chosen) -> Value {
        let named = |key: &str, values: &[String]| -> Value {
            values.iter().map(|value| json!({key: value, "name": value})).collect()
        };
        if self.legacy_options {
            let models = named("modelId", &self.models);
            let modes = named("id", &self.modes);
            return json!({
                "models": chosen.model.as_ref().map(|id| json!({"currentModelId": id, "availableModels": models})),
                "modes": chosen.mode.as_ref().map(|id| json!({"currentModeId": id, "availableModes": modes})),
            });
        }
        let options = [
            ("model", "model", &self.models, &chosen.model),
            ("effort", "thought_level", &self.efforts, &chosen.effort),
            ("mode", "mode", &self.modes, &chosen.mode),
        ];
        let offered = options.into_iter().filter(|(_, _, values, _)| !values.is_empty());
        let described = offered.map(|(id, category, values, current)| {
            let values = named("value", values);
            json!({"id": id, "name": id, "category": category, "type": "select", "currentValue": current, "options": values})
        });
        json!({"configOptions": described.collect::<Value>()})
    }
}
