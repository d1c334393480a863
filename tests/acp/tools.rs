//! Tool calls as the client sees them.

use serde_json::json;

use super::client::Client;
use crate::support::{Reply, World, assert_contains};

#[test]
fn changes_come_as_diffs_with_their_places() {
    let world = World::new();
    let path =
        world.write("a.txt", (1..=20).map(|number| format!("line {number}\n")).collect::<String>());
    let calls =
        Reply::call("edit", json!({"path": "a.txt", "old_text": "line 10\n", "new_text": "ten\n"}))
            .and_call("write", json!({"path": "./b.txt", "content": "new"}))
            .and_call("read", json!({"path": "gone.txt", "start_line": 3}));
    world.provider.play([calls, Reply::say("Done.")]);
    let (mut client, session) = Client::with_session(&world, &[]);
    let turn = client.prompt(&session, "go").stops("end_turn");
    let starts = turn.updates("tool_call");
    let ends = turn.updates("tool_call_update");
    assert!(
        starts
            .iter()
            .map(|call| &call["toolCallId"])
            .eq(ends.iter().map(|call| &call["toolCallId"]))
    );
    assert_eq!((&starts[0]["title"], &starts[0]["kind"]), (&json!("edit a.txt"), &json!("edit")));
    let around =
        |middle: &str| format!("line 7\nline 8\nline 9\n{middle}\nline 11\nline 12\nline 13\n");
    let diff = json!({"type": "diff", "path": path, "oldText": around("line 10"), "newText": around("ten")});
    assert_eq!(
        (&ends[0]["content"], &ends[0]["locations"]),
        (&json!([diff]), &json!([{"path": path, "line": 10}]))
    );
    let created = json!({"type": "diff", "path": world.work.join("b.txt"), "oldText": null, "newText": "new"});
    assert_eq!(ends[1]["content"], json!([created]));
    assert_eq!(starts[2]["locations"], json!([{"path": world.work.join("gone.txt"), "line": 3}]));
    assert_eq!(
        ends.iter().map(|end| &end["status"]).collect::<Vec<_>>(),
        ["completed", "completed", "failed"]
    );
}

#[test]
fn a_commands_output_shows_while_it_runs_and_it_cannot_read_the_protocol() {
    let world = World::new();
    let command =
        "cat; printf '%s\\n' '```' $((6 * 7))nd; until [ -e go ]; do sleep 0.01; done; exit 3";
    world.provider.play([Reply::bash(command), Reply::say("Done.")]);
    let (mut client, session) = Client::with_session(&world, &[]);
    let id = client.begin(&session, "go");
    client.wait_for_text("42nd");
    world.write("go", "");
    let turn = client.wait(&id).stops("end_turn");
    let end = turn.updates("tool_call_update").pop().unwrap();
    assert_eq!((&end["status"], &end["rawOutput"]["exit_code"]), (&json!("failed"), &json!(3)));
    assert_contains(end["content"][0]["content"]["text"].as_str().unwrap(), "````\n```\n42nd");
}
