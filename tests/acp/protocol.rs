//! The handshake, signing in, and input that is wrong.

use serde_json::{Value, json};

use super::client::Client;
use crate::support::{Reply, World, assert_contains};

#[test]
fn any_version_is_answered_with_1_and_a_terminal_is_used_only_if_offered() {
    let world = World::new();
    let mut client = Client::start(&world, &[]);
    let plain = client.call("initialize", json!({"protocolVersion": 2})).result();
    assert_eq!(plain["protocolVersion"], 1);
    assert!(!plain["authMethods"].to_string().contains(r#""type":"terminal""#));
    let offer = json!({"protocolVersion": 1, "clientCapabilities": {"auth": {"terminal": true}}});
    assert_eq!(
        client.call("initialize", offer).result()["authMethods"][0]["args"],
        json!(["init"])
    );
    assert_eq!(client.finish().stderr, "");
    let appended = world.run(&["--mode", "acp", "init"]);
    let direct = world.run(&["init"]);
    assert_eq!((appended.code, appended.stderr), (direct.code, direct.stderr));
}

#[test]
fn bad_input_gets_an_error_and_the_connection_goes_on() {
    let world = World::new();
    let (mut client, session) = Client::with_session(&world, &[]);
    for (line, code) in
        [(&b"{nope"[..], -32700), (b"\xff\xfe", -32700), (b"[1]", -32600), (b"{}", -32600)]
    {
        client.write(line);
        client.wait(&Value::Null).fails(code, "");
    }
    let prompt = |blocks: Value| json!({"sessionId": session, "prompt": blocks});
    let cases = [
        ("session/fly", json!({}), -32601, "session/fly"),
        ("session/new", json!(7), -32602, "invalid type"),
        ("session/new", json!({"cwd": "work"}), -32602, "absolute"),
        ("session/new", json!({"cwd": world.root.join("gone")}), -32602, "not a directory"),
        (
            "session/new",
            json!({"cwd": world.work, "mcpServers": [{"name": "x"}]}),
            -32602,
            "no command",
        ),
        ("session/load", json!({"cwd": world.work}), -32602, "sessionId"),
        ("session/list", json!({"cursor": "x"}), -32602, "cursor"),
        ("session/prompt", json!([]), -32602, "sessionId"),
        ("session/close", json!({"sessionId": "other"}), -32002, "other"),
        ("session/prompt", prompt(json!("hi")), -32602, "prompt"),
        ("session/prompt", prompt(json!([])), -32602, "empty"),
        ("session/prompt", prompt(json!([{"type": "audio", "data": ""}])), -32602, "audio"),
        ("session/prompt", prompt(json!([{"type": "image", "data": "AAAA"}])), -32602, "image"),
        (
            "session/prompt",
            prompt(json!([{"type": "resource", "resource": {"uri": "x:y", "blob": "AAAA"}}])),
            -32602,
            "x:y",
        ),
        ("authenticate", json!({"methodId": "init"}), -32602, "stored-key"),
    ];
    for (method, params, code, words) in cases {
        client.call(method, params).fails(code, words);
    }
    client.write(
        "\r\n{\"jsonrpc\":\"2.0\",\"id\":99,\"result\":{}}\n{\"jsonrpc\":\"2.0\",\"method\":\"\
         unknown\"}",
    );
    client.cancel("other");
    client.cancel(&session);
    world.provider.play([Reply::say("Still here.")]);
    let turn = client.prompt(&session, "go").stops("end_turn");
    assert!(turn.before.iter().all(|message| message["method"] == "session/update"), "{turn:#?}");
    client.finish();
}

#[test]
fn flags_that_are_the_clients_business_are_refused() {
    let world = World::new();
    assert_contains(&world.run(&["--mode", "acp", "hello"]).exits(2).stderr, "takes no message");
    assert_contains(&world.run(&["--mode", "acp", "-c"]).exits(2).stderr, "the client chooses");
}

#[test]
fn a_missing_key_asks_for_signing_in_until_one_is_stored() {
    let world = World::new();
    world.mock(json!({"apiKey": "$MOCK_KEY"}));
    let mut client = Client::start(&world, &[]);
    client.call("session/new", json!({"cwd": world.work})).fails(-32000, "MOCK_KEY");
    client.call("authenticate", json!({"methodId": "stored-key"})).fails(-32000, "MOCK_KEY");
    world.run_with_input(&["auth", "login", "mock"], "first-key-0123456789").ok();
    client.call("authenticate", json!({"methodId": "stored-key"})).result();
    let session = client.open(&world.work);

    world.provider.play([Reply::fail(401, "expired"), Reply::say("Hello.")]);
    client.prompt(&session, "go").fails(-32000, "expired");
    world.run_with_input(&["auth", "login", "mock"], "second-key-0123456789").ok();
    client.prompt(&session, "again").stops("end_turn");
    assert_contains(&world.provider.request(1).headers["authorization"], "second-key");
}

#[test]
fn no_model_at_all_asks_for_signing_in_but_a_broken_file_does_not() {
    let world = World::new();
    for name in &["settings.json", "models.json"] {
        world.write(world.agent.join(name), "{}");
    }
    let mut client = Client::start(&world, &[]);
    client.call("session/new", json!({"cwd": world.work})).fails(-32000, "qi init");
    world.write(world.agent.join("settings.json"), "{");
    client.call("session/new", json!({"cwd": world.work})).fails(-32603, "settings.json");
}
