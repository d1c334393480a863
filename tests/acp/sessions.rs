//! Several sessions, and finding saved ones again.

use serde_json::json;

use super::client::Client;
use crate::support::{Reply, World, assert_contains};

#[test]
fn sessions_run_side_by_side_each_in_its_own_directory() {
    let world = World::new();
    let other = world.root.join("other");
    world.write(other.join("AGENTS.md"), "Speak in rhyme.");
    world.provider.play([Reply::say("Slow").stall(), Reply::bash("pwd"), Reply::say("Quick.")]);
    let (mut client, slow) = Client::with_session(&world, &[]);
    let quick = client.open(&other);
    let held = client.begin(&slow, "go");
    client.wait_for_text("Slow");
    client.cancel(&quick);
    client.prompt(&quick, "go").stops("end_turn");
    assert_eq!(world.provider.request(2).last_tool_result().trim(), other.to_str().unwrap());
    assert_eq!(
        [0, 1].map(|at| world.provider.request(at).system().contains("rhyme")),
        [false, true]
    );
    assert_eq!(world.provider.hang_ups(), 0);
    client.cancel(&slow);
    client.wait(&held).stops("cancelled");
}

#[test]
fn load_replays_the_history_and_resume_does_not() {
    let world = World::new();
    let write = Reply::call("write", json!({"path": "a", "content": "new\n"})).thinking("Hm.");
    world.provider.play([write, Reply::say("Written."), Reply::say("Again.")]);
    let session = world.run(&["--mode", "json", "write a"]).ok().events().pop().unwrap()["data"]
        ["session_id"]
        .take();
    let request = json!({"sessionId": session, "cwd": world.work, "mcpServers": []});
    let mut client = Client::start(&world, &[]);
    assert!(client.call("session/resume", request.clone()).before.is_empty());
    let turn = client.call("session/load", request);
    assert_eq!(turn.result()["configOptions"][0]["currentValue"], "mock/m");
    let texts = ["user_message_chunk", "agent_thought_chunk", "agent_message_chunk"]
        .map(|kind| turn.text(kind));
    assert_eq!(texts, ["write a", "Hm.", "Written."]);
    let call = turn.updates("tool_call")[0];
    assert_eq!(
        (&call["status"], &call["content"][0]["newText"]),
        (&json!("completed"), &json!("new\n"))
    );
    client.prompt(session.as_str().unwrap(), "again").stops("end_turn");
    assert_eq!(world.provider.request(2).texts("user"), ["write a", "again"]);

    for wrong in
        [json!("gone"), json!(session.as_str().unwrap()[..4]), json!(world.session_files()[0])]
    {
        client
            .call("session/load", json!({"sessionId": wrong, "cwd": world.work}))
            .fails(-32002, "no saved session");
    }
}

#[test]
fn the_list_is_paged_and_can_be_kept_to_one_directory() {
    let world = World::new();
    world.provider.play([Reply::say("Hello.")]);
    let (mut client, session) = Client::with_session(&world, &[]);
    client.prompt(&session, "the first words").stops("end_turn");
    for _ in 0..100 {
        qi::internal::Session::new(&world.root, Some(&world.agent.join("sessions")), None)
            .save()
            .unwrap();
    }
    let own = client.call("session/list", json!({"cwd": world.work})).result();
    let time = &own["sessions"][0]["updatedAt"];
    let row = json!({"sessionId": session, "cwd": world.work, "title": "the first words", "updatedAt": time});
    assert_eq!(own, json!({"sessions": [row]}));
    let first = client.call("session/list", json!({})).result();
    let second = client.call("session/list", json!({"cursor": first["nextCursor"]})).result();
    assert_eq!([&first, &second].map(|page| page["sessions"].as_array().unwrap().len()), [100, 1]);
    assert!(second["nextCursor"].is_null());
}

#[test]
fn additional_directories_are_open_to_the_file_tools() {
    let world = World::new();
    let file = world.write(world.root.join("library/notes"), "shared text");
    world.provider.play([Reply::call("read", json!({"path": file})), Reply::say("Done.")]);
    let mut client = Client::start(&world, &["--no-session"]);
    let opened = client
        .call("session/new", json!({"cwd": world.work, "additionalDirectories": [file.parent()]}));
    client.prompt(opened.result()["sessionId"].as_str().unwrap(), "go").stops("end_turn");
    assert_contains(world.provider.request(1).last_tool_result(), "shared text");
    assert!(world.session_files().is_empty());
}

#[test]
fn an_untrusted_project_is_not_loaded_and_the_user_is_told() {
    let world = World::new();
    world.write(".qi/settings.json", r#"{"shellPath": "/nowhere"}"#);
    world.provider.play([Reply::bash("echo ran"), Reply::say("Done.")]);
    let (mut client, session) = Client::with_session(&world, &[]);
    let turn = client.prompt(&session, "go").stops("end_turn");
    assert_contains(&turn.text("agent_thought_chunk"), "trust");
    assert_eq!(turn.answer(), "Done.");
    assert_eq!(world.provider.request(1).last_tool_result().trim(), "ran");
}
