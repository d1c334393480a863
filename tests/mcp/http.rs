use std::process::{Child, Stdio};

use serde_json::json;

use super::*;
use crate::support::{assert_contains, wait_for};

/// The server ends when its input closes, which dropping the child does.
fn serve(world: &World, mut entry: Value) -> Child {
    let mut command = world.command_for(which::which("python3").unwrap(), &[SERVER, "http"]);
    let server = command
        .env("LOG", world.root.join("h"))
        .env("EXTRA", "forget")
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    wait_for("the server", || !logged(world, "h", "port").is_empty());
    entry["url"] = format!("http://127.0.0.1:{}/mcp", logged(world, "h", "port")[0]).into();
    world.merge(world.agent.join("mcp.json"), json!({"mcpServers": {"h": entry}}));
    server
}

#[test]
fn a_session_goes_through_json_and_streams_is_renewed_and_is_ended() {
    let world = World::new().with_env("TOKEN", "a-token-for-the-stand-in");
    let mut server = serve(&world, json!({"auth": "bearer", "bearerTokenEnv": "TOKEN"}));
    let calls = [
        through_proxy("echo", "a"),
        through_proxy("forget", ""),
        through_proxy("echo", "b"),
        Reply::bash("echo $TOKEN"),
    ];
    let [first, _, renewed, printed] = results(&world, &[], calls);
    assert_eq!([first, renewed], ["echo:a", "echo:b"]);
    assert!(!printed.contains("a-token"));
    let methods = logged(&world, "h", "method");
    assert_eq!(methods.iter().filter(|method| *method == "initialize").count(), 2);
    assert_eq!(methods.last().unwrap(), "DELETE");
    server.wait().unwrap();
}

#[test]
fn a_demand_for_oauth_is_explained() {
    let world = World::new();
    let mut server = serve(&world, json!({}));
    let [refused] = results(&world, &[], [through_proxy("echo", "a")]);
    assert_contains(
        &refused,
        "MCP server `h`: it wants a sign-in (HTTP 401). qi does not speak OAuth",
    );
    server.wait().unwrap();
}

#[test]
fn an_unset_variable_fails_before_any_request() {
    let world = World::new();
    let mut server = serve(&world, json!({"headers": {"Authorization": "Bearer ${TOKEN}"}}));
    assert_eq!(
        results(&world, &[], [through_proxy("echo", "")]),
        ["Error: MCP server `h`: the variable TOKEN is not set"]
    );
    server.wait().unwrap();
}
