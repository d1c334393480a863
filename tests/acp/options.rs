//! The model, the thinking level and slash commands.

use serde_json::json;

use super::client::Client;
use crate::support::{Reply, World, assert_contains};

#[test]
fn the_model_and_the_level_are_set_by_option_or_by_command() {
    let world = World::new();
    world.mock(json!({"models": [{"id": "m"}, {"id": "deep", "reasoning": true}]}));
    world.provider.play([Reply::say("Done.")]);
    let (mut client, session) = Client::with_session(&world, &[]);
    let mut set = |id: &str, value: &str| {
        client.call(
            "session/set_config_option",
            json!({"sessionId": session, "configId": id, "value": value}),
        )
    };
    set("colour", "red").fails(-32602, "colour");
    set("thinking", "hard").fails(-32602, "");
    set("model", "nowhere-at-all").fails(-32602, "nowhere");
    set("model", "anthropic/any").fails(-32000, "no key");
    assert_eq!(set("model", "mock/deep").result()["configOptions"][1]["category"], "thought_level");
    assert_eq!(set("thinking", "high").result()["configOptions"][1]["currentValue"], "high");
    client.prompt(&session, "go").stops("end_turn");
    let request = world.provider.request(0).json;
    assert_eq!([&request["model"], &request["reasoning_effort"]], ["deep", "high"]);
    let turn = client.prompt(&session, "/model mock/m").stops("end_turn");
    let options =
        turn.updates("config_option_update").pop().unwrap()["configOptions"].as_array().unwrap();
    assert_eq!((options.len(), &options[0]["currentValue"]), (1, &json!("mock/m")));
}

#[test]
fn commands_are_offered_and_run_except_those_for_a_terminal() {
    let world = World::new();
    world.write(world.agent.join("prompts/review.md"), "Review $1 closely.");
    world.provider.play([Reply::say("Done.")]);
    let (mut client, session) = Client::with_session(&world, &[]);
    let turn = client.prompt(&session, "/review a.rs").stops("end_turn");
    assert_eq!(world.provider.request(0).last_prompt(), "Review a.rs closely.");
    let offered =
        turn.updates("available_commands_update")[0]["availableCommands"].as_array().unwrap();
    let is_offered = |name: &str| offered.iter().any(|command| command["name"] == name);
    assert_eq!(["review", "compact", "new", "quit"].map(is_offered), [true, true, false, false]);
    assert_eq!(
        client.prompt(&session, "/name Plans").updates("session_info_update")[0]["title"],
        "Plans"
    );
    assert_contains(&client.prompt(&session, "/session").stops("end_turn").answer(), &session);
    client.prompt(&session, "/NEW").fails(-32602, "only in a terminal");
    client.prompt(&session, "/thinking hard").fails(-32603, "");
}
