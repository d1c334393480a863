//! What goes to the model, what streams back, and how a turn ends.

use serde_json::json;

use super::client::Client;
use crate::support::{Gate, Reply, World, assert_contains};

fn png() -> String {
    let mut bytes = std::io::Cursor::new(Vec::new());
    image::RgbImage::new(2, 2).write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    base64::Engine::encode(&base64::engine::general_purpose::STANDARD, bytes.into_inner())
}

#[test]
fn words_arrive_while_the_model_is_still_writing_and_usage_follows() {
    let world = World::new();
    let gate = Gate::default();
    world.mock(json!({"models": [{"id": "m", "contextWindow": 50_000, "cost": {"input": 1000, "output": 0}}]}));
    let reply =
        Reply { prompt_tokens: Some(2000), ..Reply::pieces(["One, ", "two."]).thinking("Count.") };
    world.provider.play([reply.held_by(&gate)]);
    let (mut client, session) = Client::with_session(&world, &[]);
    let id = client.begin(&session, "count");
    client.wait_for_text("two.");
    gate.open();
    let turn = client.wait(&id).stops("end_turn");
    assert_eq!(
        (turn.answer(), turn.text("agent_thought_chunk")),
        ("One, two.".into(), "Count.".into())
    );
    let usage = turn.updates("usage_update").pop().unwrap();
    assert_eq!(
        (&usage["size"], &usage["cost"]),
        (&json!(50_000), &json!({"amount": 2.0, "currency": "USD"}))
    );
    assert!(usage["used"].as_u64().unwrap() >= 2000, "{usage}");
}

#[test]
fn links_resources_and_images_reach_the_model() {
    let world = World::new();
    world.mock(json!({"models": [{"id": "m", "input": ["text", "image"]}]}));
    world.write("my notes.txt", "on disk");
    world.write(world.root.join("outside.txt"), "not for the model");
    let uri = |name: &str| format!("file://{}/{name}", world.root.display());
    let blocks = json!([
        {"type": "text", "text": "Compare"},
        {"type": "resource_link", "name": "notes", "uri": uri("work/my%20notes.txt")},
        {"type": "text", "text": " with "},
        {"type": "resource", "resource": {"uri": uri("work/draft.rs#L2:3"), "text": "unsaved"}},
        {"type": "resource_link", "name": "outside", "uri": uri("outside.txt")},
        {"type": "resource", "resource": {"uri": "memo:1", "blob": "aGVsbG8="}},
        {"type": "image", "mimeType": "image/png", "data": png()},
    ]);
    world.provider.play([Reply::say("Done.")]);
    let (mut client, session) = Client::with_session(&world, &[]);
    client
        .call("session/prompt", json!({"sessionId": session, "prompt": blocks}))
        .stops("end_turn");
    let request = world.provider.request(0);
    let parts = [
        r#"<file name=\"my notes.txt\">\non disk\n"#,
        r#"<file name=\"draft.rs#L2:3\">\nunsaved\n"#,
        r#"<file name=\"memo:1\">\nhello\n"#,
        "Compare my notes.txt with draft.rs#L2:3 ",
        "outside.txt",
        &png(),
    ];
    for part in &parts {
        assert_contains(&request.body, part);
    }
    assert!(!request.body.contains("not for the model"));
}

#[test]
fn each_ending_has_its_stop_reason_and_each_prompt_its_own_budget() {
    let world = World::new();
    let ending = |finish: &str| Reply { finish: Some(finish.into()), ..Reply::say("So") };
    world.provider.play([Reply::bash("true"), ending("length"), ending("content_filter")]);
    world.provider.play([Reply::fail(400, "no such thing"), Reply::say("Fine.")]);
    let (mut client, session) = Client::with_session(&world, &["--max-turns", "1"]);
    assert_contains(
        &client.prompt(&session, "a").stops("max_turn_requests").text("agent_thought_chunk"),
        "budget",
    );
    client.prompt(&session, "b").stops("max_tokens");
    client.prompt(&session, "c").stops("refusal");
    client.prompt(&session, "d").fails(-32603, "no such thing");
    assert_eq!(client.prompt(&session, "e").stops("end_turn").answer(), "Fine.");
}

#[test]
fn a_retry_is_an_aside_unless_words_have_already_gone_out() {
    let world = World::new();
    world.provider.play([Reply::fail(503, "busy"), Reply::say("Whole.")]);
    world.provider.play([Reply { cut: true, ..Reply::say("Hal") }, Reply::say("Whole.")]);
    let (mut client, session) = Client::with_session(&world, &[]);
    let turn = client.prompt(&session, "a").stops("end_turn");
    assert_eq!(turn.answer(), "Whole.");
    assert_contains(&turn.text("agent_thought_chunk"), "trying again");
    let turn = client.prompt(&session, "b").stops("end_turn");
    let chunks = turn.updates("agent_message_chunk");
    assert_contains(chunks[1]["content"]["text"].as_str().unwrap(), "trying again");
    assert_ne!(chunks[0]["messageId"], chunks[2]["messageId"]);
}

#[test]
fn prompts_that_are_sent_together_are_answered_in_order() {
    let world = World::new();
    world.provider.answer_with(|request| Some(Reply::say(&request.last_prompt().to_uppercase())));
    let (mut client, session) = Client::with_session(&world, &[]);
    let ids = ["a", "b", "c"].map(|text| client.begin(&session, text));
    assert_eq!(ids.map(|id| client.wait(&id).stops("end_turn").answer()), ["A", "B", "C"]);
}
