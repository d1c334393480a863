//! Every model that a preset's host serves, those that no list has, and the variables that move a
//! host.

use qi::internal::catalog::{PRESETS, Provider};
use serde_json::{Value, json};

use super::{ANTHROPIC, COMPLETIONS, KEY, blank_world, user_file};
use crate::support::{Reply, Request, World, assert_contains};

fn first_request(world: &World, flags: &[&str]) -> Request {
    world.provider.play([Reply::say("ok")]);
    world.run(&[flags, &["-p", "hi"]].concat()).ok();
    world.provider.requests().pop().unwrap()
}

fn behind_a_gateway(key_variable: &str) -> World {
    let world = blank_world().with_env(key_variable, KEY);
    let origin = world.provider.origin.clone();
    world.with_env("ANTHROPIC_BASE_URL", &origin)
}

fn preset(name: &str, own: Value) -> Provider {
    Provider::new(name, own, &mut Vec::new()).unwrap()
}

#[test]
fn every_model_of_the_catalog_is_whole_and_leaves_room_for_input() {
    let mut count = 0;
    for (name, known) in PRESETS.iter() {
        let provider = preset(name, json!({}));
        for id in known.ids() {
            let model = provider.model(id);
            let facts = (model.context_window, model.max_tokens, model.reasoning, &model.cost);
            assert!(facts != (128_000, 16_384, false, &None), "{name}/{id} has only the defaults");
            assert!(model.max_tokens <= 64_000.min(model.context_window / 2), "{name}/{id}");
            let is_cached =
                *name != "openrouter" || !id.contains("claude") || model.compat.cache_control;
            assert!(is_cached, "{id}");
            count += 1;
        }
    }
    assert!(count > 1000, "{count}");
}

#[test]
fn an_id_is_taken_as_written_and_a_word_is_looked_for() {
    let world = behind_a_gateway("ANTHROPIC_API_KEY");
    for (typed, sent) in [
        ("anthropic/claude-opus-5", "claude-opus-5"),
        ("anthropic/claude-haiku-5", "claude-haiku-5"),
        ("claude-sonnet-5", "claude-sonnet-5"),
        ("opus-4-8", "claude-opus-4-8"),
        ("anthropic/opus", "claude-opus-5-6"),
        ("sonnet", "claude-sonnet-5-6"),
    ] {
        assert_eq!(first_request(&world, &["--model", typed]).json["model"], sent);
    }
    assert_contains(&world.run(&["--list-models"]).ok().stdout, "anthropic/claude-opus-4-8");
}

#[test]
fn an_unlisted_model_borrows_its_familys_facts_but_no_price() {
    let gateway = preset("work", json!({"baseUrl": "https://llm.example.com"}));
    for (provider, id, relative) in [
        (&preset("anthropic", json!({})), "claude-opus-5-9", "claude-opus-5-6"),
        (
            &preset("openrouter", json!({})),
            "anthropic/claude-sonnet-7",
            "anthropic/claude-sonnet-5.6",
        ),
        (&gateway, "us.anthropic.claude-opus-4.8", "claude-opus-4-8"),
        (&gateway, "gpt-7", "gpt-6.2-sol"),
    ] {
        let model = provider.model(id);
        assert_eq!(model.borrowed_from.as_deref(), Some(relative));
        assert!(model.id == id && model.reasoning && model.sees_images() && model.cost.is_none());
    }
    assert!(
        preset("openrouter", json!({})).model("anthropic/claude-sonnet-7").compat.cache_control
    );
    for local in ["gpt-oss:20b", "qwen3:8b", "gemma-3-4b", "gpt-3.5-turbo", "7b", "coder"] {
        assert_eq!(gateway.model(local).borrowed_from, None, "{local}");
    }
}

#[test]
fn a_level_or_an_image_that_is_left_out_is_named_once() {
    let world = World::new();
    image::RgbImage::new(4, 4).save(world.work.join("p.png")).unwrap();
    world.provider.play([Reply::call("read", json!({"path": "p.png"})), Reply::say("ok")]);
    let run = world.run(&["--thinking", "high", "-p", "@p.png", "hi"]).ok();
    for loss in ["mock/m is not known to think", "mock/m is not known to see images"] {
        assert_eq!(run.stderr.matches(loss).count(), 1, "{run:?}");
    }
}

#[test]
fn the_usual_variables_move_a_host_and_give_its_token() {
    let sent = first_request(&behind_a_gateway("ANTHROPIC_AUTH_TOKEN"), &[]);
    assert_eq!((sent.api(), sent.headers.get("x-api-key")), (Some(ANTHROPIC), None));
    assert_eq!(sent.headers["authorization"], format!("Bearer {KEY}"));

    let world = blank_world().with_env("OPENAI_API_KEY", KEY);
    let url = format!("{}/v1", world.provider.origin);
    let world = world.with_env("OPENAI_BASE_URL", &url);
    assert_eq!(first_request(&world, &[]).path, "/v1/chat/completions");

    let report = blank_world().with_env("GOOGLE_API_KEY", KEY).run(&["doctor"]).ok().stdout;
    assert_contains(&report, "env:GOOGLE_API_KEY");
}

#[test]
fn a_preset_keeps_its_quirks_in_its_vendors_other_region() {
    let moved = preset("zhipu", json!({"baseUrl": "https://api.z.ai/api/coding/paas/v4"}));
    assert_eq!(moved.template.compat, preset("zhipu", json!({})).template.compat);
}

#[test]
fn a_clouds_address_is_made_from_its_variables() {
    let world = blank_world().with_env("AZURE_OPENAI_API_KEY", KEY);
    assert_contains(&world.run(&["-p", "hi"]).exits(2).stderr, "needs AZURE_OPENAI_RESOURCE_NAME");

    let world = blank_world().with_env("CLOUDSDK_AUTH_ACCESS_TOKEN", KEY).with_env("PROJECT", "p1");
    let mut host = PRESETS["vertex-claude"].host.clone();
    host["baseUrl"] = format!("{}/projects/${{PROJECT}}", world.provider.origin).into();
    host["apiKey"] = KEY.into();
    world.merge(world.agent.join("models.json"), json!({"providers": {"vertex-claude": host}}));
    world.provider.play([Reply::fail(404, "No.")]);
    world.run(&["--provider", "vertex-claude", "-p", "hi"]).exits(1);
    let sent = world.provider.request(0);
    assert_eq!(sent.path, "/projects/p1/models/claude-sonnet-5-6:streamRawPredict");
    assert_eq!(sent.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(
        (sent.json.get("model"), &sent.json["anthropic_version"]),
        (None, &json!("vertex-2023-10-16"))
    );
}

#[test]
fn pis_compat_keys_are_honoured_or_named() {
    let world = World::new();
    let compat = json!({
        "supportsUsageInStreaming": false,
        "supportsDeveloperRole": false,
        "thinkingFormat": "Qwen",
        "openRouterRouting": {"only": ["a"]},
        "requiresToolResultName": true,
    });
    world.mock(json!({"compat": compat, "models": [{"id": "m", "reasoning": true}]}));
    world.provider.play([Reply::say("ok")]);
    let run = world.run(&["-p", "hi"]).ok();
    assert_eq!(run.stderr.lines().count(), 1, "{run:?}");
    assert_contains(&run.stderr, "`compat.requiresToolResultName` has no effect");
    let sent = world.provider.request(0).json;
    assert_eq!((sent.get("stream_options"), &sent["enable_thinking"]), (None, &json!(true)));
    assert_eq!(sent["provider"], json!({"only": ["a"]}));
}

#[test]
fn a_refresh_keeps_what_the_host_says_a_model_can_do() {
    let world = World::new();
    let yes = json!({"supported": true});
    let thinking = json!({"supported": true, "types": {"adaptive": yes}});
    let listing = json!({"data": [
        {"id": "a", "capabilities": {"image_input": yes, "thinking": thinking, "effort": {"low": yes, "max": yes}}},
        {"id": "b", "architecture": {"input_modalities": ["text"]}, "reasoning": {"supported_efforts": ["high"], "mandatory": false}},
        {"id": "c", "max_context_length": 32768, "capabilities": {"vision": true, "reasoning": false}},
        {"id": "old", "lifecycle": "retired"},
        {"id": "vectors", "capabilities": {"completion_chat": false}},
        {"id": "whisper-1"},
    ]});
    world.provider.play([Reply::raw(200, listing)]);
    world.run(&["init", "--refresh", "mock"]).ok();
    let file = user_file(&world, "models.json");
    let seeing = json!(["text", "image"]);
    assert_eq!(
        file["providers"]["mock"]["models"].as_array().unwrap()[1..],
        [
            json!({"id": "a", "input": seeing, "reasoning": true, "thinkingLevels": ["low", "max"], "thinkingMode": "adaptive"}),
            json!({"id": "b", "input": ["text"], "reasoning": true, "thinkingLevels": ["off", "high"]}),
            json!({"id": "c", "input": seeing, "reasoning": false, "contextWindow": 32768}),
        ]
    );
}

#[test]
fn a_clouds_protocol_holds_only_on_that_cloud() {
    let api = |url: &str| preset("bedrock", json!({"baseUrl": url})).template.api.as_str();
    assert_eq!(api("https://bedrock-runtime.eu-west-1.amazonaws.com/anthropic"), ANTHROPIC);
    assert_eq!(api("https://bedrock-runtime.eu-west-1.amazonaws.com/openai/v1"), COMPLETIONS);
    assert_eq!(api("http://localhost:4000/v1"), COMPLETIONS);
}

#[test]
fn what_the_user_wrote_for_a_provider_overrules_the_catalog() {
    let own = preset("deepseek", json!({"compat": {"thinkingFormat": "none"}}));
    assert_eq!(own.model("deepseek-v4-pro").compat.thinking_format.as_str(), "none");
    assert_eq!(preset("ollama", json!({})).model("mistral-small:latest").borrowed_from, None);
}

#[test]
fn no_key_goes_to_a_host_that_it_is_not_meant_for() {
    let world = behind_a_gateway("ANTHROPIC_AUTH_TOKEN");
    world.run_with_input(&["auth", "login", "anthropic"], "sk-stored-for-the-vendor").ok();
    assert!(!format!("{:?}", first_request(&world, &[]).headers).contains("sk-stored"));

    let world = blank_world().with_env("ANTHROPIC_BASE_URL", "https://gateway.invalid");
    world.run_with_input(&["auth", "login", "anthropic"], KEY).ok();
    let check = world.run(&["auth", "check", "--provider", "anthropic"]).exits(1);
    assert_contains(&check.stderr, "ANTHROPIC_BASE_URL moves");

    let world = blank_world().with_env("OPENROUTER_API_KEY", KEY).with_env("GOOGLE_API_KEY", KEY);
    let at = |path: &str| json!({"baseUrl": format!("{}/{path}", world.provider.origin)});
    let hosts = json!({"openai": at("openai"), "openrouter": at("openrouter"), "google": {"apiKey": "own"}});
    world.merge(world.agent.join("models.json"), json!({"providers": hosts}));
    world.merge(
        world.agent.join("models.json"),
        json!({"providers": {"openai": {"apiKey": "$UNSET"}}}),
    );
    let sent = first_request(&world, &["--model", "openai/gpt-4o", "--api-key", "flagged"]);
    assert_eq!(sent.path, "/openai/chat/completions");
    assert_eq!(world.run(&["auth", "print-api-key", "--provider", "google"]).ok().stdout, "own\n");
}
