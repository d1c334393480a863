//! The built-in providers. None of them is ever contacted.

use qi::internal::catalog::{PRESETS, Preset};
use serde_json::json;

use super::{KEY, blank_world};
use crate::support::{Reply, World, assert_contains};

fn vendors() -> impl Iterator<Item = (&'static str, &'static Preset, &'static str)> {
    PRESETS.iter().filter_map(|(name, preset)| Some((*name, preset, preset.host["env"].as_str()?)))
}

#[test]
fn its_key_alone_makes_each_preset_the_default() {
    assert_eq!(vendors().count(), 32);
    // Both of Vertex's presets take the same token, and the first wins.
    for (name, preset, variable) in vendors().filter(|(name, ..)| *name != "vertex-claude") {
        let mut world = blank_world().with_env(variable, KEY);
        for part in
            ["AZURE_OPENAI_RESOURCE_NAME", "ANTHROPIC_FOUNDRY_RESOURCE", "GOOGLE_CLOUD_PROJECT"]
        {
            world = world.with_env(part, "mine");
        }
        let report = world.run(&["doctor"]).ok().stdout;
        assert_contains(
            &report,
            &format!("{name}/{}: no default is set", preset.models()[0]["id"].as_str().unwrap()),
        );
        assert_contains(&report, &format!("env:{variable}"));
        assert!(
            preset.host["baseUrl"].as_str().unwrap().starts_with("https://")
                && !report.contains(KEY)
        );
    }
}

#[test]
fn each_presets_first_model_completes_a_tool_round_in_its_hosts_dialect() {
    let mut summary = String::new();
    for (name, preset, _) in vendors().filter(|(name, ..)| *name != "vertex-claude") {
        let world = World::new();
        let mut copy = preset.host.clone();
        copy["baseUrl"] = world.provider.origin.clone().into();
        // A test runs no vendor's key command.
        copy["apiKey"] = KEY.into();
        copy["models"] = preset.models().into();
        world.mock(copy);
        world.provider.play([Reply::call("ls", json!({})).thinking("Hm."), Reply::say("ok")]);
        world.run(&["--provider", "mock", "--session-id", "s", "-p", "hi"]).ok();
        let mut body = world.provider.request(1).json;
        let common = [
            "stream",
            "tools",
            "messages",
            "input",
            "contents",
            "system",
            "instructions",
            "systemInstruction",
        ];
        body.as_object_mut().unwrap().retain(|key, _| !common.contains(&key.as_str()));
        summary += &format!("{name}: {body}\n");
    }
    // The cap is what the window has left, which moves with the length of the prompt.
    insta::assert_snapshot!(
        regex::Regex::new(r#"(okens":)\d+"#).unwrap().replace_all(&summary, "${1}N")
    );
}

#[test]
fn with_no_key_at_all_the_error_says_what_to_do() {
    let world = blank_world();
    assert_contains(&world.run(&["-p", "hi"]).exits(2).stderr, "qi init");
    assert_contains(
        &world.run(&["auth", "check", "--model", "deepseek-flash"]).exits(1).stderr,
        "Set DEEPSEEK_API_KEY",
    );
}

#[test]
fn a_gateway_that_borrows_a_presets_name_gets_its_facts_but_not_its_quirks() {
    let world = World::new().with_env("DEEPSEEK_API_KEY", KEY);
    world.merge(
        world.agent.join("models.json"),
        json!({"providers": {"deepseek": {"baseUrl": world.provider.origin}}}),
    );
    world.provider.play([Reply::say("ok")]);
    world.run(&["--provider", "deepseek", "-p", "hi"]).ok();
    let sent = world.provider.request(0);
    assert_eq!((&sent.json["reasoning_effort"], sent.json.get("thinking")), (&json!("high"), None));
    assert_eq!(sent.headers["authorization"], format!("Bearer {KEY}"));
}

#[test]
fn the_manual_names_every_preset_with_its_variable() {
    let page = World::new().run(&["docs", "providers"]).ok().stdout;
    for (name, _, variable) in vendors() {
        assert_contains(&page, &format!("| `{name}` | `{variable}` |"));
    }
}
