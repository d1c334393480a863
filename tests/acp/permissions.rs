//! `--confirm`.

use serde_json::json;

use super::client::Client;
use crate::support::{Reply, World};

fn write(path: &str) -> Reply {
    Reply::call("write", json!({"path": path, "content": "text\n"}))
}

#[test]
fn each_answer_is_obeyed_and_always_holds_for_one_session() {
    let world = World::new();
    world.provider.play(["no", "odd", "yes", "always", "unasked"].map(write));
    world.provider.play([Reply::say("Done."), write("other")]);
    let (mut client, session) = Client::with_session(&world, &["--confirm"]);
    let id = client.begin(&session, "go");
    for (index, option) in ["no", "odd", "yes", "always"].into_iter().enumerate() {
        let question = client.question(index);
        assert_eq!(question["params"]["toolCall"]["content"][0]["newText"], "text\n");
        assert!(!world.work.join(option).exists());
        client.choose(&question, option);
    }
    let turn = client.wait(&id).stops("end_turn");
    let exists =
        ["no", "odd", "yes", "always", "unasked"].map(|name| world.work.join(name).exists());
    assert_eq!(exists, [false, false, true, true, true]);
    let statuses: Vec<_> = turn.updates("tool_call").iter().map(|call| &call["status"]).collect();
    assert_eq!(statuses, ["pending", "pending", "pending", "pending", "in_progress"]);
    let first = client.question(0)["params"].clone();
    assert_eq!(first["toolCall"]["toolCallId"], turn.updates("tool_call_update")[0]["toolCallId"]);
    let kinds: Vec<_> =
        first["options"].as_array().unwrap().iter().map(|option| &option["kind"]).collect();
    assert_eq!(kinds, ["allow_once", "allow_always", "reject_once"]);

    let other = client.open(&world.work);
    client.begin(&other, "go");
    assert_eq!(client.question(4)["params"]["sessionId"], other);
    client.finish();
    assert!(!world.work.join("other").exists());
}

#[test]
fn an_error_for_an_answer_is_a_no() {
    let world = World::new();
    world.provider.play([write("file"), Reply::say("Done.")]);
    let (mut client, session) = Client::with_session(&world, &["--confirm"]);
    let id = client.begin(&session, "go");
    let refusal = json!({"jsonrpc": "2.0", "id": client.question(0)["id"], "error": {"code": -32601, "message": "no"}});
    client.write(refusal.to_string());
    client.wait(&id).stops("end_turn");
    assert!(!world.work.join("file").exists());
}

#[test]
fn a_cancel_needs_no_answer_and_a_late_yes_allows_nothing() {
    let world = World::new();
    world.provider.play([write("file"), Reply::say("Next.")]);
    let (mut client, session) = Client::with_session(&world, &["--confirm"]);
    let id = client.begin(&session, "go");
    let question = client.question(0);
    client.cancel(&session);
    assert_eq!(
        client.wait(&id).stops("cancelled").updates("tool_call_update").pop().unwrap()["status"],
        "failed"
    );
    client.choose(&question, "yes");
    assert_eq!(client.prompt(&session, "next").stops("end_turn").answer(), "Next.");
    assert!(!world.work.join("file").exists());
}
