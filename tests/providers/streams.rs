//! Streams that are spelled oddly, cut, or stopped early.

use serde_json::{Value, json};

use super::{ANTHROPIC, COMPLETIONS, GOOGLE, RESPONSES};
use crate::support::{Reply, World, assert_contains};

/// The shortest stream that says `Hi`.
fn greeting(api: &str) -> Vec<Value> {
    let events = match api {
        COMPLETIONS => {
            json!([{"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}])
        }
        RESPONSES => json!([
            {"type": "response.output_text.delta", "output_index": 0, "delta": "Hi"},
            {"type": "response.completed", "response": {}},
        ]),
        ANTHROPIC => json!([
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi"}},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
            {"type": "message_stop"},
        ]),
        _ => {
            json!([{"candidates": [{"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"}]}])
        }
    };
    serde_json::from_value(events).unwrap()
}

fn touch(name: &str) -> Reply {
    Reply::call("write", json!({"path": name, "content": "x"}))
}

#[test]
fn data_needs_no_space_after_its_colon() {
    for api in World::APIS {
        let world = World::speaking(api);
        let stream: String =
            greeting(api).iter().map(|event| format!("data:{event}\n\n")).collect();
        world.provider.play([Reply::raw(200, stream + "data:[DONE]\n\n")]);
        let run = world.run(&["-p", "hi"]).ok();
        assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("Hi\n", ""), "{api}");
    }
}

#[test]
fn unknown_events_and_blocks_are_ignored() {
    let unknown = [
        json!({"type": "novelty", "index": "first", "delta": "text", "usage": null}),
        json!({"type": "content_block_start", "index": 7, "content_block": {"type": "server_tool_use"}}),
        json!({"type": "content_block_delta", "index": 7, "delta": {"partial_json": "{}"}}),
    ];
    for api in World::APIS {
        let world = World::speaking(api);
        world.provider.play([Reply::events(unknown.iter().cloned().chain(greeting(api)))]);
        assert_eq!(world.run(&["-p", "hi"]).ok().stdout, "Hi\n", "{api}");
    }
}

#[test]
fn a_cut_reply_is_tried_again_and_its_call_never_runs() {
    for api in World::APIS {
        let world = World::speaking(api);
        world.provider.play([
            Reply { cut: true, text: vec!["Half".into()], ..touch("half") },
            Reply::say("Whole."),
        ]);
        let run = world.run(&["--mode", "json", "hi"]).ok();
        let kinds: Vec<_> = run.events().iter().map(|event| event["kind"].clone()).collect();
        assert_eq!(
            kinds,
            [
                "agent_start",
                "text_delta",
                "retry",
                "text_delta",
                "assistant_message",
                "text",
                "agent_end"
            ]
        );
        assert_eq!(world.provider.request(0).body, world.provider.request(1).body);
        assert!(
            !world.work.join("half").exists()
                && !json!(world.session()).to_string().contains("Half"),
            "{api}"
        );
    }
}

#[test]
fn the_run_fails_visibly_when_every_try_is_cut() {
    for api in World::APIS {
        let world = World::speaking(api);
        world
            .provider
            .answer_with(|_| Some(Reply { cut: true, text: vec!["Half".into()], ..touch("half") }));
        let run = world.run(&["-p", "hi"]).exits(75);
        assert_contains(run.stderr.lines().last().unwrap(), "cut");
        assert_eq!((run.stdout.as_str(), world.provider.requests().len()), ("", 5), "{api}");
        assert!(!world.work.join("half").exists());
    }
}

#[test]
fn a_body_that_ends_cleanly_without_the_end_marker_is_cut_too() {
    for api in World::APIS {
        let world = World::speaking(api);
        let mut events = greeting(api);
        events.pop();
        world.provider.play([Reply::events(events), Reply::say("Whole.")]);
        assert_eq!(world.run(&["-p", "hi"]).ok().stdout, "Whole.\n", "{api}");
    }
}

#[test]
fn a_reply_cut_by_the_token_limit_or_a_filter_is_not_passed_off_as_complete() {
    for api in World::APIS {
        for (finish, stop) in [("length", "length"), ("content_filter", "refused")] {
            let world = World::speaking(api);
            world
                .provider
                .play([Reply { finish: Some(finish.into()), ..Reply::say("The answer is") }]);
            let run = world.run(&["--mode", "json", "hi"]).exits(1);
            assert_eq!(run.events_of("agent_end")[0]["data"]["stop_reason"], stop, "{api}");
            assert!(run.events_of("text").is_empty() && !run.stderr.is_empty());
        }
    }
}

#[test]
fn a_call_in_a_reply_cut_by_the_token_limit_does_not_run() {
    for api in World::APIS {
        let world = World::speaking(api);
        world.provider.play([
            Reply { finish: Some("length".into()), ..touch("cut") },
            touch("whole"),
            Reply::say("ok"),
        ]);
        world.run(&["-p", "hi"]).ok();
        assert_eq!(
            ["cut", "whole"].map(|name| world.work.join(name).exists()),
            [false, true],
            "{api}"
        );
    }
}

#[test]
fn an_error_inside_a_stream_is_tried_again_if_it_may_pass() {
    let bare = format!(
        "{:#}",
        json!({"error": {"code": 503, "message": "Busy", "status": "UNAVAILABLE"}})
    );
    let event = |event| Reply::events([event]);
    let cases = [
        (COMPLETIONS, event(json!({"error": {"code": 502, "message": "Busy"}})), true),
        (COMPLETIONS, event(json!({"x_groq": {"error": "Busy"}})), true),
        (
            COMPLETIONS,
            event(json!({"choices": [{"finish_reason": "insufficient_system_resource"}]})),
            true,
        ),
        (COMPLETIONS, event(json!({"error": {"code": 402, "message": "Pay"}})), false),
        (
            COMPLETIONS,
            Reply::raw(200, json!({"base_resp": {"status_code": 1008, "status_msg": "Pay"}})),
            false,
        ),
        (
            RESPONSES,
            event(
                json!({"type": "response.failed", "response": {"error": {"code": "server_error"}}}),
            ),
            true,
        ),
        (
            RESPONSES,
            event(json!({"type": "error", "code": "insufficient_quota", "message": "Pay"})),
            false,
        ),
        (
            ANTHROPIC,
            event(
                json!({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}),
            ),
            true,
        ),
        (
            ANTHROPIC,
            event(
                json!({"type": "error", "error": {"type": "invalid_request_error", "message": "Pay"}}),
            ),
            false,
        ),
        (GOOGLE, Reply::raw(200, bare), true),
        (GOOGLE, event(json!({"candidates": [{"finishReason": "MALFORMED_RESPONSE"}]})), true),
    ];
    for (api, failure, passes) in cases {
        let world = World::speaking(api);
        world.provider.play([failure, Reply::say("ok")]);
        let run = world.run(&["-p", "hi"]).exits(if passes { 0 } else { 1 });
        assert_contains(&run.stderr, if passes { "trying again" } else { "Pay" });
    }
}

#[test]
fn a_web_page_in_place_of_a_stream_points_at_the_base_url() {
    let world = World::new();
    let page = Reply::raw(200, "<html>Sign in</html>");
    world.provider.play(vec![page.clone(); 3]);
    assert_contains(&world.run(&["-p", "hi"]).exits(1).stderr, "check `baseUrl`");
    world.provider.play([page, Reply::say("Back.")]);
    assert_eq!(world.run(&["-p", "hi"]).ok().stdout, "Back.\n");
}

#[test]
fn calls_are_told_apart_without_an_index_or_an_id() {
    let call = |path: &str| json!({"name": "write", "arguments": json!({"path": path, "content": "x"}).to_string()});
    let cases = [
        json!([{"id": "a", "function": call("a")}, {"id": "b", "function": call("b")}]),
        json!([{"index": 0, "id": "a", "function": call("a")}, {"index": 0, "id": "b", "function": call("b")}]),
        json!([{"index": 0, "function": call("a")}, {"index": 1, "function": call("b")}]),
        json!([{"index": 0, "id": "a", "function": call("a")}, {"index": 1, "id": "a", "function": call("b")}]),
    ];
    for calls in cases {
        let world = World::new();
        let chunk = json!({"choices": [{"delta": {"tool_calls": calls}, "finish_reason": "stop"}]});
        world.provider.play([Reply::events([chunk]), Reply::say("ok")]);
        world.run(&["-p", "hi"]).ok();
        assert_eq!(world.read("a") + &world.read("b"), "xx");
    }
}

#[test]
fn half_a_character_does_not_spoil_its_reply() {
    for api in World::APIS {
        let world = World::speaking(api);
        let stream: String =
            greeting(api).iter().map(|event| format!("data: {event}\n\n")).collect();
        world
            .provider
            .play([Reply::raw(200, stream.replace("Hi", r"\udeab\\ud83d\ud83d\udeab\ud83d."))]);
        assert_eq!(world.run(&["-p", "hi"]).ok().stdout, "\u{fffd}\\ud83d🚫\u{fffd}.\n", "{api}");
    }
}

#[test]
fn a_character_that_is_split_over_two_events_arrives_whole() {
    let world = World::new();
    let piece = |arguments| json!({"choices": [{"delta": {"tool_calls": [{"index": 0, "function": {"name": "write", "arguments": arguments}}]}}]});
    let events = [
        piece(r#"{"path": "a", "content": "HIGH"#),
        piece(r#"LOW"}"#),
        json!({"choices": [{"finish_reason": "stop"}]}),
    ];
    let stream: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    world.provider.play([
        Reply::raw(200, stream.replace("HIGH", r"\ud83d").replace("LOW", r"\udeab")),
        Reply::say("Done."),
    ]);
    world.run(&["-p", "hi"]).ok();
    assert_eq!(world.read("a"), "🚫");
}

#[test]
fn a_reply_over_the_limit_is_refused_however_it_comes_and_is_not_saved() {
    let big = "x".repeat(33 << 20);
    let done = "stop";
    let calls: Vec<_> =
        (0..30_000).map(|index| json!({"index": index, "function": {"name": "ls"}})).collect();
    let delta = |delta: Value| {
        Reply::events([json!({"choices": [{"delta": delta, "finish_reason": done}]})])
    };
    let signature =
        json!({"type": "content_block_delta", "index": 0, "delta": {"signature": &big[..1 << 20]}});
    let call = json!({"functionCall": {"name": "ls", "args": {"path": big}}});
    let replies = [
        (
            COMPLETIONS,
            Reply::raw(
                200,
                json!({"choices": [{"message": {"content": big}, "finish_reason": done}]}),
            ),
        ),
        (COMPLETIONS, delta(json!({"content": "Hi", "reasoning_details": [{"data": big}]}))),
        (COMPLETIONS, delta(json!({"tool_calls": calls}))),
        (ANTHROPIC, Reply::events(vec![signature; 33])),
        (
            GOOGLE,
            Reply::events([
                json!({"candidates": [{"content": {"parts": [call]}, "finishReason": "STOP"}]}),
            ]),
        ),
    ];
    for (api, reply) in replies {
        let world = World::speaking(api);
        world.provider.play([reply]);
        assert_contains(
            &world.run(&["-p", "hi"]).exits(1).stderr,
            "over the limit of 32 MiB or 10,000 parts",
        );
        assert_eq!(world.session().last().unwrap()["role"], "user", "{api}");
    }
}

#[test]
fn a_call_that_only_the_final_event_names_still_runs() {
    let world = World::speaking(RESPONSES);
    let call = json!({"type": "function_call", "call_id": "c", "name": "write", "arguments": r#"{"path":"a","content":"x"}"#});
    let events = [
        json!({"type": "response.output_text.delta", "output_index": 0, "delta": "I will."}),
        json!({"type": "response.completed", "response": {"output": [call]}}),
    ];
    world.provider.play([Reply::events(events), Reply::say("Done.")]);
    assert_eq!(
        (world.run(&["-p", "hi"]).ok().stdout.as_str(), world.read("a").as_str()),
        ("Done.\n", "x")
    );
}

#[test]
fn arguments_too_deep_to_read_back_are_refused_and_the_turn_is_kept() {
    let world = World::new();
    let deep = (0..124).fold(json!(1), |inner, _| json!([inner]));
    world.provider.play([
        Reply::call("ls", json!({"path": deep})),
        Reply::say("Done."),
        Reply::say("Again."),
    ]);
    world.run(&["-p", "hi"]).ok();
    world.run(&["-p", "-c", "more"]).ok();
    assert_contains(world.provider.request(2).last_tool_result(), "nest over 100 levels");
}
