//! The model, effort and mode that a session offers, whether as options or in the older fields of its reply.

use derive_more::Display;
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
#[display(rename_all = "snake_case")]
pub enum Setting {
    Model,
    Effort,
    Mode,
}

/// A session's reply as the agent sent it, since the protocol's types have dropped `models`.
#[derive(Default)]
pub struct Choices(pub Value);

pub struct Choice {
    pub current: String,
    pub offered: Vec<String>,
    method: &'static str,
    /// The request's parameters, and the name under which the value joins them.
    params: (Value, &'static str),
}

impl Choices {
    pub fn get(&self, setting: Setting) -> Option<Choice> {
        match setting {
            Setting::Model => self.option("model").or_else(|| {
                let models = self.0.get("models")?;
                let offered = strings(&models["availableModels"], "modelId");
                Choice::new(&models["currentModelId"], offered, "session/set_model", (json!({}), "modelId"))
            }),
            Setting::Effort => self.option("thought_level"),
            Setting::Mode => self.option("mode").or_else(|| {
                let modes = self.0.get("modes")?;
                let offered = strings(&modes["availableModes"], "id");
                Choice::new(&modes["currentModeId"], offered, "session/set_mode", (json!({}), "modeId"))
            }),
        }
    }

    /// Takes in the reply to a change. The older methods answer with nothing, so there is nothing to confirm.
    pub fn confirm(&mut self, setting: Setting, wanted: &str, mut reply: Value) -> Result<(), String> {
        let Some(options) = reply.get_mut("configOptions") else { return Ok(()) };
        self.0["configOptions"] = options.take();
        match self.get(setting).map(|choice| choice.current) {
            Some(current) if current != wanted => Err(current),
            _ => Ok(()),
        }
    }

    /// Ids differ between agents; categories do not.
    fn option(&self, category: &str) -> Option<Choice> {
        let mut options = self.0.get("configOptions")?.as_array()?.iter();
        let option = options.find(|option| option["category"] == category && option["type"] == "select")?;
        let params = (json!({"configId": option["id"]}), "value");
        Choice::new(&option["currentValue"], strings(&option["options"], "value"), "session/set_config_option", params)
    }
}

impl Choice {
    fn new(current: &Value, offered: Vec<String>, method: &'static str, params: (Value, &'static str)) -> Option<Self> {
        Some(Self { current: current.as_str()?.into(), offered, method, params })
    }

    /// The method and parameters that select `value`.
    pub fn request(self, session: &str, value: &str) -> (&'static str, Value) {
        let (mut params, name) = self.params;
        params["sessionId"] = session.into();
        params[name] = value.into();
        (self.method, params)
    }
}

/// The `field` of each entry in a list, which may hold groups of entries.
fn strings(list: &Value, field: &str) -> Vec<String> {
    let entries = list.as_array().into_iter().flatten();
    entries
        .flat_map(|entry| {
            entry[field].as_str().map_or_else(|| strings(&entry["options"], field), |one| vec![one.into()])
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn models(current: &str) -> Value {
        let groups =
            json!([{"group": "a", "options": [{"value": "small"}]}, {"group": "b", "options": [{"value": "large"}]}]);
        json!({"configOptions": [{"id": "llm", "category": "model", "type": "select", "currentValue": current, "options": groups}]})
    }

    #[test]
    fn options_are_found_by_category_and_confirmed() {
        let mut choices = Choices(models("small"));
        let choice = choices.get(Setting::Model).unwrap();
        assert_eq!(choice.offered, ["small", "large"]);
        assert_eq!(choice.request("s", "large").1, json!({"configId": "llm", "sessionId": "s", "value": "large"}));
        assert_eq!(choices.confirm(Setting::Model, "large", models("small")), Err("small".into()));
        assert_eq!(choices.confirm(Setting::Model, "large", models("large")), Ok(()));
    }

    #[test]
    fn an_agent_without_options_is_set_the_older_way() {
        let choices = Choices(json!({"models": {"currentModelId": "auto", "availableModels": [{"modelId": "pro"}]}}));
        let request = choices.get(Setting::Model).unwrap().request("s", "pro");
        assert_eq!(request, ("session/set_model", json!({"sessionId": "s", "modelId": "pro"})));
        assert!(choices.get(Setting::Effort).is_none());
    }
}
