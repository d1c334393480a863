//! Files as people save them. What restricts a role or a server is either understood or refused,
//! never passed over.

use serde_json::json;

use crate::support::{Reply, World, assert_contains};

fn with_role(keys: &str) -> World {
    let world = World::new();
    world.write(
        world.agent.join("agents/scout.md"),
        format!("---\ndescription: Looks around\n{keys}\n---\nLook."),
    );
    world
}

#[test]
fn a_roles_tools_are_read_in_each_usual_spelling() {
    for keys in [
        "allowed-tools: read",
        "tools:\n\t- read",
        "tools: ls read\ndisallowedTools:\n\t- l*\nhooks: {}",
    ] {
        let world = with_role(keys);
        world.provider.play([Reply::say("Done.")]);
        world.run(&["--agent", "scout", "-p", "go"]).ok();
        assert_eq!(world.provider.request(0).tool_names(), ["read"], "{keys}");
    }
}

#[test]
fn a_role_whose_restriction_cannot_be_read_does_not_run() {
    let cases = [
        ("tool: read", "`tool` is not a known key"),
        ("tols: read", "`tols` is not a known key"),
        ("excludeTools: bash", "`excludeTools` is not a known key"),
        ("  tools: read", "`tools` is indented"),
        ("disallowed_tools: “ls”", "holds `“ls”`"),
        ("disallowed_tools: [ls, write", "holds `[ls`"),
        ("disallowed_tools: bash;write;edit", "holds `bash;write;edit`"),
        ("disallowed_tools: Bash(rm:*)", "holds `Bash(rm:*)`"),
        ("disallowed_tools: [{bash: true}]", "must be a list of names"),
    ];
    for (keys, reason) in cases {
        assert_contains(
            &with_role(keys).run(&["--agent", "scout", "-p", "go"]).exits(2).stderr,
            reason,
        );
    }
}

#[test]
fn a_server_is_off_when_the_word_is_in_quotes() {
    let world = World::new();
    let servers = json!({"a": {"command": "x", "disabled": "True"}, "b": {"command": "x", "enabled": "false"}});
    world.merge(world.agent.join("mcp.json"), json!({"mcpServers": servers}));
    assert_eq!(world.run(&["mcp", "list"]).ok().stdout.matches(": disabled").count(), 2);
}

#[test]
fn a_file_that_cannot_be_taken_at_its_word_is_refused_with_the_cause() {
    let cases = [
        ("mcp.json", r#"{"mcpServers": {"db": {"command": "x", "disabled": 1}}}"#, "`disabled`"),
        ("mcp.json", r#"{"db": {"command": "x"}}"#, "`mcpServers`, but one is under `db`"),
        ("mcp.json", r#"{"mcpServer": {"db": {"command": "x"}}}"#, "one is under `mcpServer`"),
        ("settings.json", "{“theme”: “dark”}", "straight quotes"),
        ("models.json", "```json\n{}\n```", "Markdown fence"),
    ];
    for (name, content, reason) in cases {
        let world = World::new();
        world.write(world.agent.join(name), content);
        assert_contains(&world.run(&["-p", "go"]).exits(2).stderr, reason);
    }
}
