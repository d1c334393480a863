//! Thinking levels, in each host's own words.

use serde_json::{Value, json};

use super::{ANTHROPIC, COMPLETIONS, GOOGLE, RESPONSES, world_with};
use crate::support::{Reply, World, assert_contains};

/// All that a request says about thinking.
fn asked(world: &World, args: &[&str]) -> Value {
    world.provider.play([Reply::say("ok")]);
    world.run(&[args, &["-p", "hi"]].concat()).ok();
    let mut body = world.provider.requests().pop().unwrap().json;
    let mut fields =
        if body["generationConfig"].is_object() { body["generationConfig"].take() } else { body };
    let words = ["think", "reason", "output_config", "kwargs"];
    fields.as_object_mut().unwrap().retain(|key, _| words.iter().any(|word| key.contains(word)));
    fields
}

#[test]
fn a_level_reaches_each_host_in_its_own_words() {
    let format = |name: &str| json!({"compat": {"thinkingFormat": name}});
    let adaptive = json!({"thinkingMode": "adaptive"});
    let effort = |level: &str| json!({"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": level}});
    let budget = |tokens: u64| json!({"thinking": {"type": "enabled", "budget_tokens": tokens}});
    let cases = [
        (COMPLETIONS, json!({}), "off", json!({"reasoning_effort": "none"})),
        (COMPLETIONS, json!({}), "max", json!({"reasoning_effort": "max"})),
        (COMPLETIONS, json!({"reasoning": false}), "high", json!({})),
        (COMPLETIONS, format("none"), "high", json!({})),
        (COMPLETIONS, format("switch"), "low", json!({"thinking": {"type": "enabled"}})),
        (
            COMPLETIONS,
            format("switch-and-effort"),
            "off",
            json!({"thinking": {"type": "disabled"}}),
        ),
        (
            COMPLETIONS,
            format("switch-and-effort"),
            "low",
            json!({"thinking": {"type": "enabled"}, "reasoning_effort": "low"}),
        ),
        (COMPLETIONS, format("openrouter"), "xhigh", json!({"reasoning": {"effort": "xhigh"}})),
        (
            COMPLETIONS,
            format("chat-template"),
            "off",
            json!({"chat_template_kwargs": {"enable_thinking": false}}),
        ),
        (
            COMPLETIONS,
            json!({"compat": {"thinkingFormat": "enable-thinking", "thinkingTokenBudgetField": "thinking_budget"}}),
            "low",
            json!({"enable_thinking": true, "thinking_budget": 2048}),
        ),
        (RESPONSES, json!({}), "off", json!({"reasoning": {"effort": "none"}})),
        (RESPONSES, json!({}), "high", json!({"reasoning": {"effort": "high", "summary": "auto"}})),
        (ANTHROPIC, json!({}), "off", json!({"thinking": {"type": "disabled"}})),
        (
            ANTHROPIC,
            json!({"compat": {"thinkingOff": "between_tools"}}),
            "off",
            json!({"thinking": {"type": "between_tools"}}),
        ),
        (ANTHROPIC, json!({}), "minimal", budget(1024)),
        (ANTHROPIC, json!({"maxTokens": 64000}), "max", budget(16384)),
        (ANTHROPIC, json!({"maxTokens": 4096}), "max", budget(3072)),
        (ANTHROPIC, json!({"maxTokens": 1500}), "max", json!({"thinking": {"type": "disabled"}})),
        (ANTHROPIC, adaptive.clone(), "minimal", effort("low")),
        (ANTHROPIC, adaptive, "max", effort("max")),
        (
            GOOGLE,
            json!({}),
            "off",
            json!({"thinkingConfig": {"includeThoughts": false, "thinkingLevel": "MINIMAL"}}),
        ),
        (
            GOOGLE,
            json!({}),
            "max",
            json!({"thinkingConfig": {"includeThoughts": true, "thinkingLevel": "XHIGH"}}),
        ),
        (
            GOOGLE,
            json!({"thinkingMode": "budget"}),
            "off",
            json!({"thinkingConfig": {"includeThoughts": false, "thinkingBudget": 0}}),
        ),
    ];
    for (api, facts, level, expected) in cases {
        assert_eq!(
            asked(&world_with(api, facts.clone()), &["--thinking", level]),
            expected,
            "{api} {facts} {level}"
        );
    }
}

#[test]
fn a_level_moves_to_the_nearest_that_the_model_accepts() {
    let cases = [
        (json!(["low", "high"]), "off", "low"),
        (json!(["low", "high"]), "medium", "high"),
        (json!(["low", "high"]), "max", "high"),
        (json!(["off", "high"]), "minimal", "high"),
    ];
    for (levels, wanted, sent) in cases {
        let world = world_with(COMPLETIONS, json!({"thinkingLevels": levels}));
        assert_eq!(
            asked(&world, &["--thinking", wanted])["reasoning_effort"],
            sent,
            "{levels} {wanted}"
        );
    }
}

#[test]
fn the_flag_beats_the_suffix_which_beats_the_models_setting_which_beats_the_default() {
    let world = World::speaking(COMPLETIONS);
    let level = |args: &[&str]| asked(&world, args)["reasoning_effort"].take();
    world.settings(json!({"defaultThinkingLevel": "minimal"}));
    assert_eq!(level(&[]), "minimal");
    world.settings(json!({"modelThinkingLevels": {"mock/m": "low"}}));
    assert_eq!(level(&[]), "low");
    assert_eq!(level(&["--model", "mock/m:high"]), "high");
    assert_eq!(level(&["--model", "mock/m:high", "--thinking", "max"]), "max");
    assert_contains(
        &world.run(&["--thinking", "lots", "-p", "hi"]).exits(2).stderr,
        "off, minimal, low",
    );
}

#[test]
fn thinking_budgets_replace_the_usual_ones() {
    let world = World::speaking(ANTHROPIC);
    world.settings(json!({"thinkingBudgets": {"low": 3000, "minimal": 10}}));
    assert_eq!(asked(&world, &["--thinking", "low"])["thinking"]["budget_tokens"], 3000);
    assert_eq!(asked(&world, &["--thinking", "minimal"])["thinking"]["budget_tokens"], 1024);
}

#[test]
fn a_model_that_binds_its_thinking_is_asked_to_drop_what_no_longer_fits() {
    let world = world_with(
        ANTHROPIC,
        json!({"thinkingMode": "adaptive", "compat": {"thinkingBinding": true}}),
    );
    assert_eq!(
        asked(&world, &[])["thinking"]["block_binding"],
        json!({"prefix_mismatch_behavior": "drop_block"})
    );
    assert_eq!(asked(&world, &["--thinking", "off"]), json!({"thinking": {"type": "disabled"}}));
}

#[test]
fn a_rejected_thinking_parameter_is_dropped_for_the_rest_of_the_run() {
    let fields =
        ["\"reasoning_effort\":", "\"reasoning\":", "\"thinking\":", "\"thinkingConfig\":"];
    for (api, field) in World::APIS.into_iter().zip(fields) {
        let world = World::speaking(api);
        world.settings(json!({"retry": {"maxRetries": 0}}));
        let refusal = Reply::fail(400, "this model does not support thinking");
        world.provider.play([refusal, Reply::call("ls", json!({})), Reply::say("ok")]);
        assert_contains(&world.run(&["-p", "hi"]).ok().stderr, "without the thinking parameter");
        let sent: Vec<_> =
            world.provider.requests().iter().map(|request| request.body.contains(field)).collect();
        assert_eq!(sent, [true, false, false], "{api}");
    }
}

#[test]
fn the_try_without_thinking_happens_once() {
    let world = World::speaking(COMPLETIONS);
    world.provider.answer_with(|_| Some(Reply::fail(400, "there is no model kimi-thinking")));
    assert_contains(&world.run(&["-p", "hi"]).exits(1).stderr, "there is no model");
    assert_eq!(world.provider.requests().len(), 2);
}

#[test]
fn thinking_stays_on_when_dropping_it_did_not_help() {
    let world = World::speaking(COMPLETIONS);
    world.settings(json!({"compaction": {"keepRecentTokens": 1}}));
    world.provider.play([Reply::say(&"word ".repeat(500)), Reply::say("two")]);
    world.run(&["-p", "one"]).ok();
    world.run(&["-c", "-p", "two"]).ok();
    world.provider.play([
        Reply::fail(400, "bad request to a reasoning model"),
        Reply::fail(400, "prompt is too long"),
    ]);
    world
        .provider
        .answer_with(|request| request.tool_names().is_empty().then(|| Reply::say("A summary.")));
    world.provider.play([Reply::say("ok")]);
    world.run(&["-c", "-p", "three"]).ok();
    assert_eq!(world.provider.requests().pop().unwrap().json["reasoning_effort"], "medium");
}
