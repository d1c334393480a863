//! What the client can offer the user in a session: the model, the thinking level and the slash commands.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{failed, invalid, parse, sign_in};
use crate::base::rpc::Error;
use crate::config::Thinking;
use crate::engine::Engine;
use crate::engine::commands::Slash;

/// Built-in commands that need a terminal, or would leave the session that the client believes it is in.
const WITHHELD: &[&str] = &[
    "help",
    "scoped-models",
    "settings",
    "login",
    "logout",
    "new",
    "resume",
    "tree",
    "fork",
    "clone",
    "import",
    "copy",
    "share",
    "hotkeys",
    "quit",
];

fn is_withheld(command: &Slash) -> bool {
    command.source == "builtin" && WITHHELD.contains(&command.name.as_str())
}

pub fn commands(engine: &Engine) -> Value {
    let offered = engine.slash_commands().into_iter().filter(|command| !is_withheld(command));
    let describe = |command: Slash| {
        // Only a built-in command is known to take nothing when it names no arguments.
        let fallback = (command.source != "builtin").then_some("arguments");
        let hint = Some(command.usage.as_str()).filter(|usage| !usage.is_empty()).or(fallback);
        json!({"name": command.name, "description": command.description, "input": hint.map(|hint| json!({"hint": hint}))})
    };
    offered.map(describe).collect()
}

pub fn check_command(engine: &Engine, text: &str) -> Result<(), Error> {
    let Some(word) = text.split_whitespace().next().and_then(|word| word.strip_prefix('/')) else { return Ok(()) };
    let (name, commands) = (if word == "exit" { "quit" } else { word }, engine.slash_commands());
    let exact = commands.iter().find(|command| command.name == name);
    match exact.or_else(|| commands.iter().find(|command| command.name.eq_ignore_ascii_case(name))) {
        Some(command) if is_withheld(command) => Err(invalid(format_args!("/{word} works only in a terminal"))),
        _ => Ok(()),
    }
}

/// The session's `configOptions`.
pub fn current(engine: &Engine) -> Value {
    let (config, status) = (engine.config(), engine.status());
    let Some(model) = status.model else { return json!([]) };
    let select = |id: &str, name: &str, category: &str, current: &str, values: Vec<String>| {
        let options: Vec<_> = values.iter().map(|value| json!({"value": value, "name": value})).collect();
        json!({"id": id, "name": name, "category": category, "type": "select", "currentValue": current, "options": options})
    };
    let models = Some(config.scoped_models()).filter(|few| !few.is_empty()).unwrap_or_else(|| config.usable_models());
    let mut names: Vec<_> = models.iter().map(|model| model.name()).collect();
    if !names.contains(&model.name()) {
        names.insert(0, model.name());
    }
    let thinking = status.thinking.map(|level| {
        let levels = Some(&model.thinking_levels[..]).filter(|own| !own.is_empty()).unwrap_or(Thinking::ALL);
        select(
            "thinking",
            "Thinking",
            "thought_level",
            level.as_str(),
            levels.iter().map(Thinking::to_string).collect(),
        )
    });
    [select("model", "Model", "model", &model.name(), names)].into_iter().chain(thinking).collect()
}

pub fn set(engine: &Engine, params: &Value) -> Result<(), Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Request {
        config_id: String,
        value: String,
    }
    let (Request { config_id, value }, config) = (parse(params)?, engine.config());
    match config_id.as_str() {
        "model" => {
            let (model, level) = config.find_model(&value, None).map_err(invalid)?;
            sign_in::check(&config, &model)?;
            engine.set_model(model, "user").map_err(failed)?;
            level.into_iter().try_for_each(|level| engine.set_thinking(level, "user")).map_err(failed)
        }
        "thinking" => engine.set_thinking(value.parse().map_err(invalid)?, "user").map_err(failed),
        other => Err(invalid(format_args!("there is no option `{other}`; the options are `model` and `thinking`"))),
    }
}
