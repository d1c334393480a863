//! The MCP client, against the stand-in server beside this file.

mod calls;
mod declarations;
mod failures;
mod http;

use serde_json::{Value, json};

use crate::support::{Reply, World};

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/mcp/server.py");

/// A stand-in's entry for `mcp.json`, with `patch` laid over it.
pub fn entry(world: &World, name: &str, patch: Value) -> Value {
    let mut entry = json!({"command": which::which("python3").unwrap(), "args": ["-S", SERVER], "env": {"LOG": world.root.join(name)}});
    qi::internal::document::merge(&mut entry, patch);
    entry
}

pub fn declare(world: &World, name: &str, patch: Value) {
    world.merge(
        world.agent.join("mcp.json"),
        json!({"mcpServers": {name: entry(world, name, patch)}}),
    );
}

fn world_with(patch: Value) -> World {
    let world = World::new();
    declare(&world, "s", patch);
    world
}

/// The values that a stand-in has logged under `key`.
pub fn logged(world: &World, name: &str, key: &str) -> Vec<String> {
    let log = std::fs::read_to_string(world.root.join(name)).unwrap_or_default();
    let values = log.lines().filter_map(|line| line.parse::<Value>().ok()?.get(key).cloned());
    values.map(|value| value.as_str().map_or(value.to_string(), str::to_owned)).collect()
}

pub fn through_proxy(tool: &str, text: &str) -> Reply {
    Reply::call("mcp", json!({"tool": tool, "args": {"text": text}}))
}

/// Plays each call in a turn of its own, and returns the results.
pub fn results<const N: usize>(world: &World, flags: &[&str], calls: [Reply; N]) -> [String; N] {
    let before = world.provider.requests().len();
    world.provider.play(calls.into_iter().chain([Reply::say("done")]));
    world.run(&[&["-p", "go"], flags].concat()).ok();
    std::array::from_fn(|at| world.provider.request(before + at + 1).last_tool_result().to_owned())
}
