//! A conversation over tool rounds, resumes and changes of provider.

use serde_json::{Value, json};

use super::{ANTHROPIC, COMPLETIONS, GOOGLE, RESPONSES, conversation, world_with};
use crate::support::{Reply, World, assert_contains};

/// What the scripted hosts' signatures start with, or for Chat Completions the thought itself.
const SIGNED: [&str; 4] = ["Private thought", "\"openai-", "\"anthro-", "\"google-"];

fn round() -> [Reply; 2] {
    let calls = Reply::call("ls", json!({})).and_call("bash", json!({"command": "true"}));
    [calls.thinking("Private thought 1"), Reply::say("Done.").thinking("Private thought 2")]
}

#[test]
fn signatures_survive_a_tool_round_and_a_resume() {
    for (api, mark) in World::APIS.into_iter().zip(SIGNED) {
        let world = World::speaking(api);
        world.provider.play(round().into_iter().chain([Reply::say("Bye.")]));
        world.run(&["-p", "go"]).ok();
        world.run(&["-c", "-p", "more"]).ok();
        let counts: Vec<_> =
            world.provider.requests().iter().map(|sent| sent.body.matches(mark).count()).collect();
        assert_eq!(counts, [0, 1, 2], "{api}");
    }
}

#[test]
fn a_conversation_moves_from_any_protocol_to_any_other_and_back() {
    for (from, mark) in World::APIS.into_iter().zip(SIGNED) {
        for to in World::APIS {
            let world = World::speaking(from);
            let other = json!({"baseUrl": world.provider.origin, "api": to, "models": [{"id": "n", "reasoning": true}]});
            world.merge(world.agent.join("models.json"), json!({"providers": {"other": other}}));
            world.provider.play(round().into_iter().chain(round()).chain([Reply::say("Bye.")]));
            world.run(&["-p", "go"]).ok();
            world.run(&["-c", "--model", "other/n", "-p", "again"]).ok();
            world.run(&["-c", "--model", "mock/m", "-p", "back"]).ok();
            let moved = world.provider.request(2);
            let back = world.provider.request(4);
            assert_eq!(moved.api(), Some(to));
            assert!(
                !moved.body.contains(mark) && !moved.body.contains("Private thought"),
                "{from} to {to}"
            );
            assert_contains(&moved.body, "Done.");
            assert_eq!(moved.body.contains("skip_thought_signature_validator"), to == GOOGLE);
            assert_eq!(back.body.matches(mark).count(), 2, "{from} after {to}");
        }
    }
}

#[test]
fn foreign_call_ids_become_nine_letters_or_digits_and_stay_apart() {
    let world = World::speaking(COMPLETIONS);
    let call =
        json!({"index": 0, "id": "functions.ls:0", "function": {"name": "ls", "arguments": "{}"}});
    let reply = Reply::events([
        json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "stop"}]}),
    ]);
    world.provider.play([reply.clone(), reply, Reply::say("Done."), Reply::say("Bye.")]);
    world.run(&["-p", "go"]).ok();
    world.mock(json!({"api": ANTHROPIC}));
    world.run(&["-c", "-p", "more"]).ok();
    let sent = world.provider.request(3);
    let ids = [1, 3].map(|at| sent.messages()[at]["content"][0]["id"].as_str().unwrap());
    assert!(
        ids[0] != ids[1]
            && ids.iter().all(|id| id.len() == 9 && id.chars().all(char::is_alphanumeric)),
        "{ids:?}"
    );
}

#[test]
fn a_made_up_tool_name_or_broken_arguments_do_not_poison_later_requests() {
    for api in World::APIS {
        for (name, arguments) in [("no such.tool", "{}"), ("7zip", "{}"), ("read", "{\"path\": ")] {
            let world = World::speaking(api);
            let call = Reply { calls: vec![(name.into(), arguments.into())], ..Reply::default() };
            world.provider.play([call.thinking("Hm."), Reply::say("Sorry.")]);
            assert_eq!(world.run(&["-p", "go"]).ok().stdout, "Sorry.\n", "{api} {name}");
            assert_contains(&world.provider.request(1).body, "Error: ");
        }
    }
}

#[test]
fn blank_words_and_broken_replies_are_fit_to_resend() {
    for api in World::APIS {
        let world = World::speaking(api);
        world.settings(json!({"retry": {"enabled": false}}));
        let cut =
            Reply { cut: true, ..Reply::say("Half").thinking("Hm.").and_call("ls", json!({})) };
        let only_thought =
            Reply { finish: Some("length".into()), ..Reply::default().thinking("Hm.") };
        world.provider.play([
            Reply::say("\n\n").and_call("ls", json!({})),
            cut,
            only_thought,
            Reply::say("Whole."),
        ]);
        world.run(&["-p", "go"]).exits(75);
        world.run(&["-c", "-p", "again"]).exits(1);
        assert_eq!(world.run(&["-c", "-p", "once more"]).ok().stdout, "Whole.\n", "{api}");
    }
}

#[test]
fn a_session_that_opens_with_a_reply_is_fit_to_resend() {
    for api in World::APIS {
        let world = World::speaking(api);
        world.provider.play([Reply::say("First."), Reply::say("ok")]);
        world.run(&["-p", "forgotten"]).ok();
        let file = &world.session_files()[0];
        world.write(file, world.read(file).replace("forgotten", ""));
        world.run(&["-c", "-p", "more"]).ok();
        assert_contains(&world.provider.request(1).body, "The conversation begins here.");
    }
}

#[test]
fn a_refused_signature_costs_the_thinking_but_not_the_run() {
    let cases = [
        (
            ANTHROPIC,
            "Invalid `signature` in `thinking` block. The block is bound to a different \
             conversation",
        ),
        (RESPONSES, "The encrypted content for item rs_1 could not be verified."),
        (
            RESPONSES,
            "Item 'fc_1' of type 'function_call' was provided without its required 'reasoning' \
             item",
        ),
        (GOOGLE, "Corrupted thought signature."),
    ];
    let unsigned =
        Reply::events([json!({"candidates": [{"finishReason": "MISSING_THOUGHT_SIGNATURE"}]})]);
    let refusals = cases.map(|(api, complaint)| (api, Reply::fail(400, complaint)));
    for (api, refusal) in refusals.into_iter().chain([(GOOGLE, unsigned)]) {
        let world = World::speaking(api);
        let [calls, answer] = round();
        world.provider.play([calls, refusal, answer]);
        assert_contains(&world.run(&["-p", "go"]).ok().stderr, "without earlier thinking");
        assert!(SIGNED.iter().all(|mark| !world.provider.request(2).body.contains(mark)), "{api}");
    }
}

#[test]
fn reasoning_goes_back_in_the_form_that_the_host_wants() {
    let detail = |text: &str| json!({"type": "reasoning.text", "index": 0, "text": text});
    let listed = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}, {"type": "text", "text": "Hi"}]);
    let cases = [
        (json!({}), json!({"reasoning": "hm", "content": "Hi"}), json!({"reasoning": "hm"})),
        (
            json!({}),
            json!({"reasoning_content": "hm", "reasoning": "hm", "content": "Hi"}),
            json!({"reasoning_content": "hm"}),
        ),
        (
            json!({"reasoningReplay": "never"}),
            json!({"reasoning": "hm", "content": "Hi"}),
            json!({}),
        ),
        (
            json!({"reasoningReplay": "always"}),
            json!({"content": "Hi"}),
            json!({"reasoning_content": ""}),
        ),
        (
            json!({"thinkTags": true}),
            json!({"content": "<think>hm</think>Hi"}),
            json!({"content": "<think>hm</think>Hi"}),
        ),
        (json!({}), json!({"content": listed}), json!({"content": listed})),
        (
            json!({}),
            json!({"reasoning": "hm", "reasoning_details": [detail("h"), detail("m")], "content": "Hi"}),
            json!({"reasoning_details": [detail("hm")]}),
        ),
    ];
    for (compat, delta, replayed) in cases {
        let world = world_with(COMPLETIONS, json!({"compat": compat}));
        world.provider.play([
            Reply::events([json!({"choices": [{"delta": delta, "finish_reason": "stop"}]})]),
            Reply::say("ok"),
        ]);
        assert_eq!(world.run(&["-p", "go"]).ok().stdout, "Hi\n");
        world.run(&["-c", "-p", "more"]).ok();
        let mut expected = json!({"role": "assistant", "content": "Hi"});
        qi::internal::document::merge(&mut expected, replayed);
        assert_eq!(world.provider.request(1).messages()[2], expected);
    }
}

#[test]
fn redacted_thinking_goes_back_untouched() {
    let world = World::speaking(ANTHROPIC);
    let blocks = [
        json!({"type": "redacted_thinking", "data": "sealed"}),
        json!({"type": "text", "text": "Hi"}),
    ];
    let starts = (0..).zip(&blocks).map(
        |(at, block)| json!({"type": "content_block_start", "index": at, "content_block": block}),
    );
    let end = [
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
        json!({"type": "message_stop"}),
    ];
    world.provider.play([Reply::events(starts.chain(end)), Reply::say("ok")]);
    world.run(&["-p", "go"]).ok();
    world.run(&["-c", "-p", "more"]).ok();
    assert_eq!(world.provider.request(1).messages()[1]["content"], json!(blocks));
}

#[test]
fn each_request_repeats_the_last_one_to_the_byte_across_rounds_and_runs() {
    // Anthropic's breakpoints move along, and are no part of what it caches.
    let bytes =
        |value: Value| value.to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "");
    for api in World::APIS {
        let world = world_with(api, json!({"compat": {"promptCacheKey": true}}));
        let unsorted = Reply::call("write", json!({"path": "é.txt", "content": "1.0\n"}));
        world.provider.play([unsorted].into_iter().chain(round()).chain(round()));
        world.run(&["-p", "go"]).ok();
        world.run(&["-c", "-p", "more"]).ok();
        for pair in world.provider.requests().windows(2) {
            let length = conversation(&pair[0].json).len();
            let mut later = pair[1].json.clone();
            for key in ["messages", "input", "contents"] {
                if let Some(list) = later.get_mut(key) {
                    list.as_array_mut().unwrap().truncate(length);
                }
            }
            assert_eq!(bytes(later), bytes(pair[0].json.clone()), "{api}");
        }
    }
}

#[test]
fn separate_runs_send_the_same_bytes() {
    for api in World::APIS {
        let world = World::speaking(api);
        world.provider.answer_with(|_| Some(Reply::say("ok")));
        let [first, second] =
            [0, 1].map(|at| (world.run(&["-p", "hi"]).ok(), world.provider.request(at).body).1);
        assert_eq!(first, second, "{api}");
    }
}

#[test]
fn cache_fields_go_with_the_conversation_and_not_with_a_summary() {
    for api in [COMPLETIONS, RESPONSES, ANTHROPIC] {
        let world =
            world_with(api, json!({"compat": {"promptCacheKey": true, "cacheControl": true}}));
        world.settings(json!({"compaction": {"keepRecentTokens": 1}}));
        world.provider.answer_with(|_| Some(Reply::say(&"word ".repeat(200))));
        for prompt in ["one", "two", "/compact"] {
            world.run(&["--session-id", "talk", "-p", prompt]).ok();
        }
        let turn = world.provider.request(1);
        let summary = world.provider.request(2);
        assert_eq!(turn.json["prompt_cache_key"] == "talk", api != ANTHROPIC);
        assert_eq!(turn.body.contains("cache_control"), api != RESPONSES);
        assert!(
            !summary.body.contains("cache_control") && !summary.body.contains("prompt_cache_key"),
            "{api}"
        );
    }
}

#[test]
fn a_tool_round_reuses_the_connection() {
    for api in World::APIS {
        let world = World::speaking(api);
        world.provider.play((0..5).map(|_| Reply::call("ls", json!({}))).chain([Reply::say("ok")]));
        world.run(&["-p", "go"]).ok();
        // qi gives up on a connection whose last bytes are slow, as they may be on a busy machine.
        assert!(world.provider.request(5).connection < 5, "{api}");
    }
}
