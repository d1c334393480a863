//! models.json: its schema, its layers, and the ways in which people write it.

use qi::internal::{Api, Model, ReasoningReplay, Thinking, ThinkingFormat, ThinkingMode};
use serde_json::{Value, json};

use super::{blank_world, user_file};
use crate::support::{Reply, World, assert_contains};

fn schema() -> Value {
    include_str!("../../spec/models.schema.json").parse().unwrap()
}

fn keys(object: &Value) -> Vec<&String> {
    let mut keys: Vec<_> = object.as_object().unwrap().keys().collect();
    keys.sort();
    keys
}

#[test]
fn the_schema_fits_the_presets_and_what_init_writes() {
    let schema = schema();
    let mut presets: serde_json::Map<_, _> =
        serde_json::from_str(include_str!("../../qi/catalog/presets.json")).unwrap();
    for preset in presets.values_mut() {
        preset
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !["env", "otherEnv", "like"].contains(&&**key));
    }
    jsonschema::validate(&schema, &json!({"providers": presets})).unwrap();
    let world = blank_world();
    world.run(&["init", "--preset", "anthropic,openrouter"]).ok();
    jsonschema::validate(&schema, &user_file(&world, "models.json")).unwrap();
    for wrong in
        [json!({"api": "grpc"}), json!({"models": [{}]}), json!({"compat": {"thinkTag": true}})]
    {
        assert!(!jsonschema::is_valid(&schema, &json!({"providers": {"a": wrong}})), "{wrong}");
    }
}

#[test]
fn the_schema_and_the_manual_have_every_key_word_and_default() {
    let schema = schema();
    let page = include_str!("../../docs/models.md");
    let model =
        json!(serde_json::from_value::<Model>(json!({"cost": {"input": 1, "output": 1}})).unwrap());
    for (name, example) in
        [("model", &model), ("compat", &model["compat"]), ("cost", &model["cost"])]
    {
        let properties = &schema["$defs"][name]["properties"];
        assert_eq!(keys(properties), keys(example));
        for key in keys(example) {
            assert_contains(page, &format!("`{key}`"));
            assert!(
                properties[key].get("default").is_none_or(|default| *default == example[key]),
                "{key}"
            );
        }
    }
    let lists = [
        ("api", json!(Api::ALL)),
        ("level", json!(Thinking::ALL)),
        ("model/properties/thinkingMode", json!(ThinkingMode::ALL)),
        ("compat/properties/thinkingFormat", json!(ThinkingFormat::ALL)),
        ("compat/properties/reasoningReplay", json!(ReasoningReplay::ALL)),
    ];
    for (place, words) in &lists {
        assert_eq!(schema.pointer(&format!("/$defs/{place}/enum")), Some(words));
    }
}

#[test]
fn a_project_and_then_the_named_file_are_laid_over_the_users() {
    let world = World::new();
    let layer = |tokens: u64| json!({"providers": {"mock": {"models": [{"id": "m", "maxTokens": tokens}]}}});
    let cap = |world: &World, trust: &str| {
        world.provider.play([Reply::say("ok")]);
        world.run(&[trust, "-p", "hi"]).ok();
        world.provider.requests().pop().unwrap().json["max_tokens"].take()
    };
    world.merge(".qi/models.json", layer(200));
    world.merge("named.json", layer(300));
    assert_eq!([cap(&world, "-na"), cap(&world, "-a")], [16_384, 200]);
    let world = world.with_env("QI_AGENT_CONFIG", "named.json");
    assert_eq!(cap(&world, "-a"), 300);
    assert_contains(
        &world.with_env("QI_AGENT_CONFIG", "typo.json").run(&["-p", "hi"]).exits(2).stderr,
        "typo.json",
    );
}

#[test]
fn a_plain_intent_is_read_however_it_is_spelled() {
    let world = World::new();
    let model =
        r#"{"ID": "m", "max_tokens": "200", "Reasoning": "True", "input": "text", "cost": null,}"#;
    let provider = format!(
        r#"{{"base_url": " {}/v1/ ", "API": "OpenAI-Responses", "models": [{model}]}}"#,
        world.provider.origin
    );
    world.write(
        world.agent.join("models.json"),
        format!("\u{feff}// mine\r\n{{\"providers\": {{\"mock\": {provider}}}}}\r\n"),
    );
    world.provider.play([Reply::say("ok")]);
    assert_eq!(world.run(&["-p", "hi"]).ok().stderr, "");
    let sent = world.provider.request(0).json;
    assert_eq!(
        (&sent["max_output_tokens"], &sent["reasoning"]["effort"]),
        (&json!(200), &json!("medium"))
    );
}

#[test]
fn a_mistake_names_the_file_and_the_key() {
    let cases = [
        (json!({"models": [{"id": "m", "contextWindwo": 5}]}), 0, "Did you mean `contextWindow`?"),
        (json!({"compat": {"thinkTag": true}}), 0, "Did you mean `thinkTags`?"),
        (json!({"api": "grpc"}), 2, "`api`: `grpc` is not one of openai-completions"),
        (json!({"models": [{"name": "m"}]}), 2, "has no `id`"),
        (
            json!({"models": [{"id": "m", "contextWindow": "128k"}]}),
            2,
            "model `m`: `contextWindow`",
        ),
        (json!({"models": [{"id": "m", "maxTokens": 0}]}), 2, "above 0"),
    ];
    for (patch, code, help) in cases {
        let world = World::new();
        world.mock(patch);
        world.provider.play([Reply::say("ok")]);
        let complaint = world.run(&["-p", "hi"]).exits(code).stderr;
        for part in &[help, "models.json"] {
            assert_contains(&complaint, part);
        }
    }
}
