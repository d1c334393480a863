//! Tokens and dollars.

use serde_json::{Value, json};

use super::{COMPLETIONS, GOOGLE, world_with};
use crate::support::{Reply, World, assert_contains};

fn usage(world: &World) -> Value {
    world.run(&["--mode", "json", "hi"]).ok().events_of("agent_end")[0]["data"]["usage"].take()
}

fn counted(prompt_tokens: u64, cached_tokens: (u64, u64), reply: Reply) -> Reply {
    Reply { prompt_tokens: Some(prompt_tokens), cached_tokens, ..reply }
}

fn millionths(usage: &Value) -> f64 {
    (usage["cost"].as_f64().unwrap() * 1e6).round()
}

#[test]
fn every_protocol_counts_and_prices_the_cache_alike() {
    for api in World::APIS {
        let world = world_with(
            api,
            json!({"cost": {"input": 2, "output": 10, "cacheRead": 0.1, "cacheWrite": 2.5}}),
        );
        world.provider.play([
            counted(1000, (0, 800), Reply::call("ls", json!({}))),
            counted(1200, (800, 0), Reply::say("ok")),
        ]);
        let usage = usage(&world);
        // Gemini neither reports nor charges for writes.
        let (written, cost) = if api == GOOGLE { (0, 3080.0) } else { (800, 3480.0) };
        let counts =
            ["prompt_tokens", "completion_tokens", "cache_read_tokens", "cache_write_tokens"]
                .map(|key| &usage[key]);
        assert_eq!(
            (json!(counts), millionths(&usage)),
            (json!([2200, 20, 800, written]), cost),
            "{api}"
        );
    }
}

#[test]
fn other_spellings_of_usage_are_read() {
    let counts = |key: &str| json!({"prompt_tokens": 50, "completion_tokens": 5, key: 30});
    let chunks = [
        json!({"usage": counts("prompt_cache_hit_tokens")}),
        json!({"choices": [{"usage": counts("cached_tokens")}]}),
        json!({"x_groq": {"usage": counts("cached_tokens")}, "usage": null}),
    ];
    for chunk in chunks {
        let world = World::new();
        let words = json!({"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}]});
        world.provider.play([Reply::events([words, chunk])]);
        let usage = usage(&world);
        assert_eq!((&usage["total_tokens"], &usage["cache_read_tokens"]), (&json!(55), &json!(30)));
    }
}

#[test]
fn a_tier_prices_a_larger_request_and_the_cache_costs_as_input_unless_priced() {
    let cost = json!({"input": 1, "output": 2, "tiers": [{"inputTokensAbove": 1000, "input": 3, "output": 4}]});
    let world = world_with(COMPLETIONS, json!({"cost": cost}));
    world.provider.play([1000, 1001].map(|tokens| counted(tokens, (500, 0), Reply::say("ok"))));
    assert_eq!([millionths(&usage(&world)), millionths(&usage(&world))], [1020.0, 3043.0]);
}

#[test]
fn verbose_shows_the_cost_and_an_unknown_one_is_not_zero() {
    let priced = json!({"cost": {"input": 100, "output": 100}});
    let uncounted = Reply::events([
        json!({"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}]}),
    ]);
    let cases = [
        (priced.clone(), Reply::say("ok"), "$0.0110"),
        (json!({"cost": {"input": 0, "output": 0}}), Reply::say("ok"), "$0.0000"),
        (json!({}), Reply::say("ok"), "cost unknown"),
        (priced, uncounted, "cost unknown"),
    ];
    for (facts, reply, shown) in cases {
        let world = world_with(COMPLETIONS, facts);
        world.provider.play([reply.clone(), reply]);
        assert_contains(&world.run(&["--verbose", "-p", "hi"]).ok().stderr, shown);
        assert_eq!(usage(&world)["cost"].is_null(), shown == "cost unknown");
    }
}
