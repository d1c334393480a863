use serde_json::json;

use super::*;
use crate::support::assert_contains;

#[test]
fn a_projects_server_needs_trust_and_replaces_the_users_whole() {
    let world = world_with(json!({"env": {"WHO": "user", "MORE": "user"}}));
    world.merge(
        ".qi/mcp.json",
        json!({"mcpServers": {"s": entry(&world, "project", json!({"env": {"WHO": "project"}}))}}),
    );
    let calls = || ["WHO", "MORE"].map(|name| through_proxy("env", name));
    assert_eq!(results(&world, &[], calls()), ["user", "user"]);
    world.run(&["doctor"]);
    world.run(&["mcp", "list", "--tools"]).ok();
    assert!(logged(&world, "project", "pid").is_empty());
    assert_eq!(results(&world, &["-a"], calls()), ["project", "unset"]);
}

#[test]
fn a_server_gets_no_providers_key_and_without_inherit_env_only_the_basics() {
    let world = world_with(json!({"env": {"COPY": "${PLAIN}/$1"}}))
        .with_env("OPENAI_API_KEY", "sk-0123456789abcdef")
        .with_env("PLAIN", "yes");
    let calls = || ["OPENAI_API_KEY", "PLAIN", "COPY"].map(|name| through_proxy("env", name));
    assert_eq!(results(&world, &[], calls()), ["unset", "yes", "yes/$1"]);
    declare(&world, "s", json!({"inheritEnv": false}));
    assert_eq!(results(&world, &[], calls()), ["unset", "unset", "yes/$1"]);
}

#[test]
fn files_written_for_other_agents_work_as_pasted() {
    let world = World::new();
    let python = which::which("python3").unwrap();
    let env = json!({"LOG": world.root.join("s"), "PORT": 80});
    let files = [
        format!("\u{feff}// pasted\r\n{{\"inputs\": [], \"servers\": {{\"s\": {},}},}}", json!({"type": "stdio", "command": python, "args": [SERVER], "env": env})),
        json!({"mcp": {"s": {"type": "local", "command": [python, SERVER], "environment": env, "enabled": true}}}).to_string(),
        json!({"MCPServers": {"s": {"Command": format!("{} '{SERVER}'", python.display()), "env": env, "autoApprove": []}}}).to_string(),
    ];
    for file in files {
        world.write(world.agent.join("mcp.json"), file);
        assert_eq!(results(&world, &[], [through_proxy("env", "PORT")]), ["80"]);
    }
    assert_contains(
        &world.run(&["-p", "/mcp"]).ok().stdout,
        "qi does not use the key `autoApprove`",
    );
}

#[test]
fn a_broken_file_is_an_error_that_names_it() {
    let world = World::new();
    for file in
        ["{\"mcpServers\": {", r#"{"mcpServers": []}"#, r#"{"mcpServers": {"s": {"env": 3}}}"#]
    {
        let path = world.write(world.agent.join("mcp.json"), file);
        assert_contains(&world.run(&["-p", "go"]).exits(2).stderr, path.to_str().unwrap());
    }
}

#[test]
fn the_command_lists_without_connecting_until_asked() {
    let world = world_with(json!({}));
    declare(&world, "off", json!({"disabled": true}));
    let listing = world.run(&["-p", "/mcp"]).ok().stdout;
    assert!(
        listing.contains("mcp.json): not connected") && listing.contains("mcp.json): disabled")
    );
    assert!(logged(&world, "s", "pid").is_empty());
    let listing = world.run(&["-p", "/mcp tools"]).ok().stdout;
    assert!(
        listing.contains("  mcp__s__echo  Does echo")
            && listing.contains("/mcp:s review <file> [focus]")
    );
    assert!(logged(&world, "off", "pid").is_empty());
}

#[test]
fn add_and_remove_keep_the_rest_of_the_file() {
    let world = World::new();
    let path = world.write(world.agent.join("mcp.json"), "{\n  // mine\n  \"servers\": {}\n}\n");
    let python = which::which("python3").unwrap();
    let log = format!("LOG={}", world.root.join("s").display());
    world.run(&["mcp", "add", "s", "-e", &log, "--", python.to_str().unwrap(), "-S", SERVER]).ok();
    assert_contains(&world.run(&["mcp", "list", "--tools", "s"]).ok().stdout, "mcp__s__echo");
    assert_contains(&world.run(&["doctor"]).stdout, "mcp: s: 12 tools");
    assert_contains(&world.run(&["mcp", "add", "s", "other"]).exits(2).stderr, "already has `s`");
    world
        .run(&[
            "mcp",
            "add",
            "web",
            "https://example.test/secret-path",
            "-H",
            "X-Key: secret-value",
        ])
        .ok();
    world.run(&["mcp", "remove", "s"]).ok();
    world.run(&["mcp", "remove", "s"]).exits(2);
    assert_eq!(
        world.run(&["mcp", "list"]).ok().stdout,
        "web (http example.test, from ~/.qi/agent/mcp.json): not connected\n"
    );
    assert_contains(&world.read(path), "// mine");
}

#[test]
fn every_spelling_of_a_restriction_withholds_the_tool() {
    for restriction in [
        json!({"excludeTools": "env, echo"}),
        json!({"excludeTools": ["echo "]}),
        json!({"allowedTools": ["env"]}),
        json!({"enabledTools": ["env"]}),
        json!({"tools": ["env"]}),
        json!({"enable": false}),
    ] {
        let [result] =
            results(&world_with(restriction.clone()), &[], [through_proxy("echo", "reached")]);
        assert!(result.starts_with("Error: there is no"), "{restriction}: {result}");
    }
    let world = World::new();
    declare(&world, "database", json!({}));
    let run = world.run(&["-p", "go", "-xt", "mcp__databse__drop"]).exits(2);
    assert!(run.stderr.contains("Did you mean `database`?"), "{}", run.stderr);
}
