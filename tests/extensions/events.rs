//! When each event fires, what it carries, and what a handler's answer does.

use qi::internal::HookName as Hook;
use serde_json::{Value, json};

use super::{converse, fixture, noted, notes, repository, world_with};
use crate::support::{Reply, World, assert_contains};

/// One line for each event, without the camelCase twins and the long texts.
fn transcript(world: &World) -> String {
    let line = |(event, mut payload): (String, Value)| {
        let fields = payload.as_object_mut().unwrap();
        assert_eq!(fields.shift_remove("type").unwrap(), event);
        let twins = fields.keys().filter(|key| key.contains('_')).map(|key| key.replace('_', ""));
        for twin in twins.collect::<Vec<_>>() {
            let before = fields.len();
            fields.retain(|key, _| key.to_lowercase() != twin);
            assert_eq!(fields.len(), before - 1, "{event} lacks the twin of {twin}");
        }
        for pointer in
            ["/system_prompt", "/messages/0/content", "/payload", "/timestamp", "/headers"]
        {
            if let Some(value) = payload.pointer_mut(pointer) {
                *value = "…".into();
            }
        }
        format!("{event} {payload}\n")
    };
    world.redact(&notes(world).into_iter().map(line).collect::<String>())
}

#[test]
fn a_run_with_tools_fires_its_events_in_order() {
    let world = world_with(&["recorder"]);
    let calls =
        Reply::say("Checking.").thinking("Hmm.").and_call("bash", json!({"command": "exit 3"}));
    world.provider.play([calls, Reply::pieces(["It ", "fails."])]);
    world.run(&["-p", "check it"]).ok();
    insta::assert_snapshot!(transcript(&world));
}

#[test]
fn the_recorder_and_the_contract_name_every_event() {
    let [recorder, contract] = [fixture("recorder"), repository("spec/hooks.md")]
        .map(|path| std::fs::read_to_string(path).unwrap());
    assert_eq!(Hook::ALL.len(), 36);
    for hook in Hook::ALL {
        assert!(recorder.split_whitespace().any(|word| word == hook.as_str()), "{hook}");
        assert_contains(&contract, &format!("| `{hook}` |"));
    }
}

#[test]
fn provider_events_carry_the_real_exchange_and_no_key() {
    let world = world_with(&["recorder"]);
    world.mock(
        json!({"apiKey": "sk-0123456789abcdef", "headers": {"x-token": "t-0123456789abcdef"}}),
    );
    world
        .provider
        .play([Reply::fail(503, "busy"), Reply::say("Hi.").with_header("x-request-id", "r1")]);
    world.run(&["-p", "hello"]).ok();
    let request = world.provider.request(1);
    assert_eq!(noted(&world, "before_provider_request")[0]["payload"], request.json);
    assert_eq!(
        noted(&world, "before_provider_headers")[0]["headers"],
        json!({"content-type": "application/json"})
    );
    let responses = noted(&world, "after_provider_response");
    assert_eq!([&responses[0]["status"], &responses[1]["status"]], [503, 200]);
    assert_eq!(responses[1]["headers"]["x-request-id"], "r1");
    assert_eq!(request.headers["authorization"], "Bearer sk-0123456789abcdef");
    assert!(!world.read("notes.jsonl").contains("0123456789abcdef"));
}

#[test]
fn patches_reach_the_model_the_tools_and_the_answer() {
    let world = world_with(&["patches"]);
    let calls = Reply::bash("echo one").and_call("bash", json!({"command": "touch forbidden"}));
    world.provider.play([calls, Reply::say("Done.")]);
    let output = world.run(&["--mode", "json", "go"]).ok();
    let request = world.provider.request(1);
    assert_eq!(request.system(), "Be brief.");
    assert_eq!(request.texts("user"), ["GO", "kept for good", "for this request only"]);
    assert_eq!(
        request.texts("tool"),
        ["<one patched> [tool]", "<Error: the call was blocked: not that one> [tool]"]
    );
    assert_eq!((&request.json["seed"], &*request.headers["x-added"]), (&json!(7), "yes"));
    assert!(!request.headers.contains_key("x-dropped") && !world.work.join("forbidden").exists());
    assert_eq!(output.events_of("tool_start")[0]["data"]["args"]["command"], "echo one patched");
    let ends = output.events_of("tool_end");
    assert_eq!(
        (&ends[0]["data"]["details"], &ends[1]["data"]["error"]),
        (&json!({"seen": true}), &json!("denied"))
    );
    assert_eq!(output.events_of("agent_end")[0]["text"], "Done. [assistant]");
    let saved = world.read(&world.session_files()[0]);
    assert!(saved.contains("kept for good") && !saved.contains("for this request only"));
}

#[test]
fn handled_input_is_answered_without_the_model() {
    let world = world_with(&["patches"]);
    assert_eq!(world.run(&["-p", "ping"]).ok().stdout, "pong\n");
    assert!(world.provider.requests().is_empty());
}

#[test]
fn a_compaction_reports_success_and_failure() {
    let world = world_with(&["recorder", "sessions"]);
    converse(&world);
    world.provider.play([Reply::fail(400, "no summary today")]);
    world.run(&["-c", "-p", "/squeeze the dates"]);
    assert_contains(
        noted(&world, "session_compact_failed")[0]["error"].as_str().unwrap(),
        "no summary today",
    );
    assert_eq!(noted(&world, "session_compact"), json!([]));

    world.provider.answer_with(|_| Some(Reply::say("The gist.")));
    world.run(&["-c", "-p", "/squeeze the dates"]).ok();
    let before = &noted(&world, "session_before_compact")[1];
    let after = &noted(&world, "session_compact")[0];
    assert_eq!((&before["instructions"], &before["auto"]), (&json!("the dates"), &json!(false)));
    assert_eq!(before["messages"][0]["content"], "first question");
    assert_contains(after["summary"].as_str().unwrap(), "The gist.");
    assert_eq!(
        (&after["provided"], &after["entry"]["type"]),
        (&json!(false), &json!("compaction"))
    );
}

#[test]
fn moves_between_sessions_fire_their_events_in_order() {
    let world = world_with(&["recorder", "sessions"]);
    converse(&world);
    world.run(&["-c", "-p", "/tour"]).ok();
    assert_eq!(noted(&world, "cancelled"), json!([[false, false, false, false]]));
    assert_eq!(noted(&world, "home again"), json!([true]));
    let events = notes(&world).into_iter().filter(|(_, payload)| payload["type"].is_string());
    world.write("notes.jsonl", events.map(|note| format!("{}\n", json!(note))).collect::<String>());
    insta::assert_snapshot!(transcript(&world));
}
