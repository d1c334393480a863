//! The four protocols, retries, networks, and the subcommands that set them up.

mod auth;
mod catalog;
mod choosing;
mod config;
mod cost;
mod doctor;
mod history;
mod images;
mod init;
mod llama;
mod models_file;
mod network;
mod presets;
mod protocols;
mod retries;
mod sign_in;
mod small_models;
mod streams;
mod strict_hosts;
mod thinking;

use serde_json::{Value, json};

use crate::support::World;

const COMPLETIONS: &str = World::APIS[0];
const RESPONSES: &str = World::APIS[1];
const ANTHROPIC: &str = World::APIS[2];
const GOOGLE: &str = World::APIS[3];

/// Long enough for qi to treat it as a secret.
const KEY: &str = "sk-test-0123456789-not-real";

/// A world whose `mock/m` thinks, and has these facts too.
fn world_with(api: &str, facts: Value) -> World {
    let world = World::speaking(api);
    let mut model = json!({"id": "m", "reasoning": true});
    qi::internal::document::merge(&mut model, facts);
    world.mock(json!({"models": [model]}));
    world
}

/// A world in which nothing has been set up.
fn blank_world() -> World {
    let world = World::new();
    std::fs::remove_dir_all(&world.agent).unwrap();
    world
}

/// One of the user's own files.
fn user_file(world: &World, name: &str) -> Value {
    qi::internal::document::read(&world.agent.join(name)).unwrap()
}

/// The list in a request that holds the conversation.
fn conversation(body: &Value) -> &[Value] {
    ["messages", "input", "contents"].iter().find_map(|key| body[key].as_array()).unwrap()
}
