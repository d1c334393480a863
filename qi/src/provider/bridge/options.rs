//! A session's choices of model, effort and window, as ACP's configuration options hold them.

use serde_json::{Value, json};

use super::fatal;
use super::link::Link;
use crate::base::{Abort, rpc};
use crate::config::catalog::{DEFAULT_MODEL, Offered};
use crate::config::{Model, Thinking};
use crate::provider::{ModelError, items, text};

#[derive(Clone, Copy, PartialEq)]
enum Setting {
    Model,
    Effort,
    Window,
}

pub struct Options {
    pub session: String,
    options: Vec<Value>,
    /// The agent lists its models the way that ACP did before it had options, and takes
    /// `session/set_model`.
    is_older: bool,
}

fn effort(value: &str) -> Option<Thinking> {
    if value == "none" { Some(Thinking::Off) } else { value.parse().ok() }
}

/// Reads `300000`, `300K` or `1M`.
fn tokens(value: &str) -> Option<u64> {
    let digits = value.trim_end_matches(char::is_alphabetic);
    let scale = match value[digits.len()..].to_lowercase().as_str() {
        "" => 1.0,
        "k" => 1e3,
        "m" => 1e6,
        _ => return None,
    };
    Some((digits.parse::<f64>().ok()? * scale) as u64).filter(|tokens| *tokens > 0)
}

impl Options {
    /// Opens a session.
    pub fn open(link: &Link, servers: &[Value], abort: &Abort) -> Result<Self, ModelError> {
        let params = json!({"cwd": link.room.to_string_lossy(), "mcpServers": servers});
        let opened = link.call("session/new", params, abort)?;
        let session = opened["sessionId"]
            .as_str()
            .ok_or_else(|| fatal("the agent gave its session no id"))?
            .to_owned();
        let mut this =
            Self { session, options: items(&opened["configOptions"]).to_vec(), is_older: false };
        if let (None, Some(models)) =
            (this.get(Setting::Model), opened["models"]["availableModels"].as_array())
        {
            let choices: Vec<_> =
                models.iter().map(|m| json!({"value": m["modelId"], "name": m["name"]})).collect();
            this.options.push(json!({
                "id": "model",
                "currentValue": opened["models"]["currentModelId"],
                "options": choices,
            }));
            this.is_older = true;
        }
        Ok(this)
    }

    fn position(&self, setting: Setting) -> Option<usize> {
        let (ids, category): (&[&str], _) = match setting {
            Setting::Model => (&["model"], Some("model")),
            Setting::Effort => {
                (&["thinkingEffort", "reasoning_effort", "effort"], Some("thought_level"))
            }
            Setting::Window => (&["context_window", "contextWindow"], None),
        };
        let by_id = self.options.iter().position(|option| ids.contains(&text(&option["id"])));
        by_id.or_else(|| {
            self.options
                .iter()
                .position(|option| category.is_some_and(|name| option["category"] == name))
        })
    }

    fn get(&self, setting: Setting) -> Option<&Value> {
        self.options.get(self.position(setting)?)
    }

    fn current(&self, setting: Setting) -> Option<&str> {
        self.get(setting)?["currentValue"].as_str()
    }

    /// The values with their names. An agent may sort them into groups.
    fn choices(&self, setting: Setting) -> impl Iterator<Item = (&str, Option<&str>)> {
        let entries = self.get(setting).into_iter().flat_map(|option| items(&option["options"]));
        let choices = entries.flat_map(|entry| items(&entry["options"]).iter().chain([entry]));
        choices.filter_map(|choice| Some((choice["value"].as_str()?, choice["name"].as_str())))
    }

    fn set(
        &mut self,
        link: &Link,
        setting: Setting,
        value: &str,
        abort: &Abort,
    ) -> Result<Result<(), rpc::Error>, ModelError> {
        if self.current(setting) == Some(value) {
            return Ok(Ok(()));
        }
        let Some(at) = self.position(setting) else { return Ok(Ok(())) };
        let (method, params) = match setting {
            Setting::Model if self.is_older => {
                ("session/set_model", json!({"sessionId": self.session, "modelId": value}))
            }
            _ => (
                "session/set_config_option",
                json!({
                    "sessionId": self.session,
                    "configId": self.options[at]["id"],
                    "value": value,
                }),
            ),
        };
        Ok(link.ask(method, params, abort)?.map(|answer| {
            match answer["configOptions"].as_array() {
                Some(options) if !self.is_older => self.options.clone_from(options),
                _ => self.options[at]["currentValue"] = value.into(),
            }
        }))
    }

    /// The advertised models, the current one first. An agent that offers no choice has one.
    pub fn models(&self) -> Vec<Offered> {
        let offered = |id: &str, name: Option<&str>| Offered {
            id: id.into(),
            name: name.map(String::from),
            ..Offered::default()
        };
        if self.get(Setting::Model).is_none() {
            return vec![offered(DEFAULT_MODEL, None)];
        }
        let mut models: Vec<_> =
            self.choices(Setting::Model).map(|(id, name)| offered(id, name)).collect();
        models.sort_by_key(|model| Some(model.id.as_str()) != self.current(Setting::Model));
        models
    }

    /// Selects a model to learn its efforts and windows. Returns `None` if the agent refuses it.
    pub fn probe(
        &mut self,
        link: &Link,
        model: Offered,
        abort: &Abort,
    ) -> Result<Option<Offered>, ModelError> {
        if self.set(link, Setting::Model, &model.id, abort)?.is_err() {
            return Ok(None);
        }
        let mut efforts: Vec<_> =
            self.choices(Setting::Effort).filter_map(|(value, _)| effort(value)).collect();
        efforts.sort();
        let tiers = self.choices(Setting::Window).filter_map(|(value, _)| tokens(value)).collect();
        Ok(Some(Offered {
            efforts,
            tiers,
            window: self.current(Setting::Window).and_then(tokens),
            ..model
        }))
    }

    /// Sends whichever of the three differ. The model goes first, since it decides what the others
    /// can be.
    pub fn apply(
        &mut self,
        link: &Link,
        model: &Model,
        level: Option<Thinking>,
        abort: &Abort,
    ) -> Result<(), ModelError> {
        self.set(link, Setting::Model, &model.id, abort)?.map_err(|error| link.refusal(&error))?;
        for setting in [Setting::Effort, Setting::Window] {
            let fits = |value: &&str| match setting {
                Setting::Effort => level.is_some() && effort(value) == level,
                _ => tokens(value) == Some(model.context_window),
            };
            let wanted =
                self.choices(setting).map(|(value, _)| value).find(fits).map(str::to_owned);
            if let Some(value) = wanted {
                self.set(link, setting, &value, abort)?.map_err(|error| link.refusal(&error))?;
            }
        }
        Ok(())
    }
}
