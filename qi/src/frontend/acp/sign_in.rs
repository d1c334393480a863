//! Telling the client that a key is needed, and how the user can give one. No key ever crosses the
//! protocol.

use serde_json::{Value, json};

use super::{Startup, configure, failed, invalid};
use crate::base::rpc::{Answer, Error};
use crate::config::Config;

/// After `--mode acp`, this word runs `qi init`.
pub const SIGN_IN_WORD: &str = "init";
const STORED_KEY: &str = "stored-key";

pub fn methods(has_terminal: bool) -> Vec<Value> {
    let terminal = json!({
        "type": "terminal",
        "id": "init",
        "name": "Set up a provider and its key",
        "args": [SIGN_IN_WORD],
    });
    let stored = json!({
        "id": STORED_KEY,
        "name": "Use a stored key",
        "description": "Run `qi init` or `qi auth login PROVIDER` in a terminal first",
    });
    has_terminal.then_some(terminal).into_iter().chain([stored]).collect()
}

pub fn authenticate(startup: &Startup, params: &Value) -> Answer {
    if params["methodId"] != STORED_KEY {
        return Err(invalid(format_args!("`methodId` must be `{STORED_KEY}`")));
    }
    let config = configure(startup, startup.env.cwd.clone(), startup.options.clone())?;
    let model = match config.flagged_model().map_err(failed)? {
        Some((model, _)) => model,
        None => config.default_model().map_err(|error| explain(&config, error))?.0,
    };
    config.check_key(&model).map_err(|why| Error::new(Error::SIGN_IN, why))?;
    Ok(json!({}))
}

/// Classes a failure to start: with no model named and none usable, it is for want of signing in.
pub fn explain(config: &Config, error: anyhow::Error) -> Error {
    let is_unnamed = config.options.model.is_none() && config.options.provider.is_none();
    let has_none =
        is_unnamed && config.settings.replay.is_none() && config.usable_models().is_empty();
    Error::new(if has_none { Error::SIGN_IN } else { Error::INTERNAL }, error)
}
