//! Roles, and the `subagent` tool.

mod acting;
mod delegating;
mod guards;

use serde_json::json;

use crate::support::{Reply, World};

/// A role whose instructions are `I am <name>.`
pub fn write_role(world: &World, name: &str, keys: &str) {
    let source = format!("---\nname: {name}\ndescription: The {name}\n{keys}\n---\nI am {name}.\n");
    world.write(world.agent.join(format!("agents/{name}/agent.md")), source);
}

fn world_with(keys: &str) -> World {
    let world = World::new();
    write_role(&world, "scout", keys);
    world
}

pub fn delegate(task: &str) -> Reply {
    Reply::call("subagent", json!({"agent": "scout", "task": task}))
}
