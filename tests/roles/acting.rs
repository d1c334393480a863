use serde_json::json;

use super::*;
use crate::mcp::{declare, entry, logged, results, through_proxy};
use crate::support::assert_contains;

fn tools_as_scout(world: &World, flags: &[&str]) -> Vec<String> {
    results(world, &[&["--agent", "scout"], flags].concat(), []);
    world.provider.requests().last().unwrap().tool_names().into_iter().map(str::to_owned).collect()
}

#[test]
fn a_role_brings_its_instructions_tools_model_and_skills() {
    let world = world_with("tools: Read, grep, edit\ndisallowedTools: [ed*]\nmodel: mock/small");
    world.mock(json!({"models": [{"id": "m"}, {"id": "small"}]}));
    world.write(
        world.agent.join("skills/map/SKILL.md"),
        "---\nname: map\ndescription: outer map\n---\n",
    );
    world.write(
        world.agent.join("agents/scout/skills/map/SKILL.md"),
        "---\nname: map\ndescription: own map\n---\n",
    );
    for (at, flags) in [["--agent", "scout"], ["--ext", "agent=Scout"]].iter().enumerate() {
        results(&world, flags, []);
        let request = world.provider.request(at);
        assert_eq!(
            (request.tool_names(), &request.json["model"]),
            (vec!["read", "grep"], &json!("small"))
        );
        assert!(
            request.system().contains("I am scout.")
                && request.system().contains("own map")
                && !request.system().contains("outer map")
        );
    }
    results(&world, &["--agent", "scout", "--model", "mock/m"], []);
    assert_eq!(world.provider.request(2).json["model"], "m");
}

#[test]
fn an_unknown_or_broken_role_is_explained() {
    let world = world_with("disallowed_tools: bsah");
    world.write(world.agent.join("agents/broken/agent.md"), "---\nname: broken\n---\n");
    let stderr = world.run(&["-p", "go", "--agent", "broken"]).exits(2).stderr;
    assert!(
        stderr.contains("has no `description`") && stderr.contains("The roles are: scout"),
        "{stderr}"
    );
    assert_contains(
        &world.run(&["-p", "go", "--agent", "scout"]).exits(2).stderr,
        "Did you mean `bash`?",
    );
}

#[test]
fn a_slip_never_leaves_a_role_more_tools() {
    let world = world_with("");
    for keys in ["description: d\ntools:", "description: d\ndisallow_tools: bash", "tools: read"] {
        world.write(".qi/agents/scout/agent.md", format!("---\n{keys}\n---\n"));
        assert_contains(
            &world.run(&["-a", "-p", "go", "--agent", "scout"]).exits(2).stderr,
            "skipped the role",
        );
    }
    write_role(&world, "scout", "model: nowhere-to-be-found");
    assert_contains(&world.run(&["doctor"]).exits(1).stdout, "the role scout");
}

#[test]
fn a_projects_role_needs_trust_and_then_comes_first() {
    let world = world_with("");
    world.write(
        ".qi/agents/Scout.MD",
        "\u{feff}---\r\nDescription: Ours: the best\r\ntools:\r\n  - ls\r\n---\r\nProject \
         scout.\r\n",
    );
    assert_eq!(world.run(&["-p", "/agents"]).ok().stdout, "scout (user): The scout\n");
    assert_eq!(
        world.run(&["-a", "-p", "/agents"]).ok().stdout,
        "Scout (project, tools: ls): Ours: the best\n"
    );
    assert_eq!(tools_as_scout(&world, &["-a"]), ["ls"]);
}

#[test]
fn the_tools_key_decides_which_servers_a_role_reaches() {
    let world = World::new();
    declare(&world, "outer", json!({}));
    let own = entry(&world, "own", json!({"includeTools": ["echo"]}));
    world.merge(world.agent.join("agents/scout/mcp.json"), json!({"mcpServers": {"own": own}}));
    let tools = |keys, flags: &[&str]| {
        write_role(&world, "scout", keys);
        tools_as_scout(&world, flags)
            .into_iter()
            .filter(|name| name.starts_with("mcp"))
            .collect::<Vec<_>>()
    };
    assert!(tools("tools: read", &[]).is_empty() && tools("", &["--tools", "read"]).is_empty());
    assert!(tools("", &["-ne"]).is_empty() && logged(&world, "own", "pid").is_empty());
    assert_eq!(tools("", &[]), ["mcp", "mcp__own__echo"]);
    assert_eq!(tools("tools: mcp", &[]), ["mcp", "mcp__own__echo"]);
    assert_eq!(tools("tools: mcp__outer__e*", &[]), ["mcp__outer__echo", "mcp__outer__env"]);
    assert_eq!(tools("tools: mcp__outer__e*", &["-xt", "mcp__outer__env"]), ["mcp__outer__echo"]);
    assert!(tools("tools: mcp__outer__e*", &["-xt", "mcp"]).is_empty());
}

#[test]
fn a_roles_deny_list_binds_the_proxy() {
    let world = world_with("disallowed_tools: mcp__s__env");
    declare(&world, "s", json!({}));
    let [denied, allowed] = results(
        &world,
        &["--agent", "scout"],
        [through_proxy("env", "HOME"), through_proxy("echo", "a")],
    );
    assert!(denied.contains("there is no MCP tool") && allowed == "echo:a");
}
