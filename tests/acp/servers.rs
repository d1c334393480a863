//! The MCP servers that the client brings.

use serde_json::json;

use super::client::Client;
use crate::support::{Reply, World, assert_contains, is_running, wait_for};

const SERVER: &str = r#"
echo $$ >pid
while read -r line; do
    case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"tools/list"'*) result='{"tools":[{"name":"greet","inputSchema":{"type":"object"}}]}' ;;
    *'"tools/call"'*) result='{"content":[{"type":"text","text":"'"$GREETING $1"'"}]}' ;;
    *) continue ;;
    esac
    id=${line#*'"id":'}
    echo '{"jsonrpc":"2.0","id":'"${id%%[,\}]*}"',"result":'"$result}"
done
"#;

#[test]
fn a_server_belongs_to_the_session_that_brought_it() {
    let world = World::new();
    let script = world.write("server.sh", SERVER);
    let env = json!([{"name": "GREETING", "value": "hello"}]);
    let server =
        json!({"name": "editor", "command": "/bin/sh", "args": [script, "${you}"], "env": env});
    world.provider.play([
        Reply::call("mcp", json!({"tool": "greet"})),
        Reply::say("Done."),
        Reply::say("Done."),
    ]);
    let (mut client, plain) = Client::with_session(&world, &[]);
    let session = client
        .call("session/new", json!({"cwd": world.work, "mcpServers": [server]}))
        .result()["sessionId"]
        .take();
    client.prompt(session.as_str().unwrap(), "go").stops("end_turn");
    assert_contains(world.provider.request(1).last_tool_result(), "hello ${you}");
    client.prompt(&plain, "go").stops("end_turn");
    assert!(!world.provider.request(2).tool_names().contains(&"mcp"));
    client.call("session/close", json!({"sessionId": session})).result();
    wait_for("the server to end", || !is_running(&world.read("pid")));
}

#[test]
fn an_http_server_gets_its_headers_and_its_failure_costs_one_result() {
    let world = World::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let server = json!({"type": "http", "name": "editor", "url": url, "headers": [{"name": "x-team", "value": "blue"}]});
    world.provider.play([Reply::call("mcp", json!({"tool": "greet"})), Reply::say("Done.")]);
    let mut client = Client::start(&world, &[]);
    let opened =
        client.call("session/new", json!({"cwd": world.work, "mcpServers": [server]})).result();
    let id = client.begin(opened["sessionId"].as_str().unwrap(), "go");
    let heard = std::thread::spawn(move || {
        let lines = std::io::BufRead::lines(std::io::BufReader::new(listener.accept().unwrap().0));
        lines
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect::<Vec<_>>()
            .join("\n")
    });
    assert_eq!(
        client.wait(&id).stops("end_turn").updates("tool_call_update").pop().unwrap()["status"],
        "failed"
    );
    wait_for("the request", || heard.is_finished());
    assert_contains(&heard.join().unwrap(), "x-team: blue");
}
