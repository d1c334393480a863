//! What the client can offer the user in a session: the model, the thinking level and the slash
//! commands.

use serde::Deserialize;
use serde_json::{Value, json};

use super::endings::{Ending, Endings};
use super::{failed, invalid, parse};
use crate::base::rpc::Error;
use crate::protocol::{
    Command, CommandInfo, Connection, Delivery, Halt, Offer, Query, QueryResult, Status, Stop,
};

/// Built-in commands that need a terminal, or would leave the session that the client believes it
/// is in.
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

fn is_withheld(command: &CommandInfo) -> bool {
    command.is_built_in && WITHHELD.contains(&command.name.as_str())
}

pub fn offer(connection: &Connection) -> Offer {
    if let QueryResult::Offer(offer) = connection.query(Query::Offer {}) {
        offer
    } else {
        Offer::default()
    }
}

pub fn status(connection: &Connection) -> Status {
    if let QueryResult::Status(status) = connection.query(Query::Status {}) {
        *status
    } else {
        Status::default()
    }
}

pub fn commands(offer: &Offer) -> Value {
    let describe = |command: &CommandInfo| {
        // Only a built-in command is known to take nothing when it names no arguments.
        let input = match command.usage.as_str() {
            "" if command.is_built_in => Value::Null,
            "" => json!({"hint": "arguments"}),
            usage => json!({"hint": usage}),
        };
        json!({"name": command.name, "description": command.description, "input": input})
    };
    offer.commands.iter().filter(|command| !is_withheld(command)).map(describe).collect()
}

pub fn check_command(connection: &Connection, text: &str) -> Result<(), Error> {
    let Some(word) = text.split_whitespace().next().and_then(|word| word.strip_prefix('/')) else {
        return Ok(());
    };
    let name = if word == "exit" { "quit" } else { word };
    let commands = offer(connection).commands;
    let exact = commands.iter().find(|command| command.name == name);
    match exact.or_else(|| commands.iter().find(|command| command.name.eq_ignore_ascii_case(name)))
    {
        Some(command) if is_withheld(command) => {
            Err(invalid(format_args!("/{word} works only in a terminal")))
        }
        _ => Ok(()),
    }
}

/// The session's `configOptions`.
pub fn current(status: &Status, offer: &Offer) -> Value {
    let Some(model) = &status.model else { return json!([]) };
    let select = |id: &str, name: &str, category: &str, current: &str, values: &[String]| {
        let options: Vec<_> =
            values.iter().map(|value| json!({"value": value, "name": value})).collect();
        json!({
            "id": id,
            "name": name,
            "category": category,
            "type": "select",
            "currentValue": current,
            "options": options,
        })
    };
    let mut names = offer.models.clone();
    if !names.contains(&model.name) {
        names.insert(0, model.name.clone());
    }
    let mut options = vec![select("model", "Model", "model", &model.name, &names)];
    if let Some(level) = &status.thinking {
        options.push(select(
            "thinking",
            "Thinking",
            "thought_level",
            level,
            &model.thinking_levels,
        ));
    }
    options.into()
}

pub fn set(connection: &Connection, endings: &Endings, params: &Value) -> Result<(), Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Request {
        config_id: String,
        value: String,
    }
    let Request { config_id, value } = parse(params)?;
    if config_id != "model" && config_id != "thinking" {
        return Err(invalid(format_args!(
            "there is no option `{config_id}`; the options are `model` and `thinking`"
        )));
    }
    let change = endings.expect();
    let id = change.id();
    connection.send(match config_id.as_str() {
        "model" => Command::SetModel { id, model: value, delivery: Delivery::Steer },
        _ => Command::SetThinking { id, level: value, delivery: Delivery::Steer },
    });
    match change.wait() {
        Ending::Done => Ok(()),
        Ending::Rejected(message) | Ending::Failed(Halt { stop: Stop::Invalid, message }) => {
            Err(invalid(message))
        }
        Ending::Failed(Halt { stop: Stop::Unauthorized, message }) => {
            Err(Error::new(Error::SIGN_IN, message))
        }
        Ending::Failed(halt) => Err(failed(halt)),
    }
}
