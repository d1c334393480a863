//! The saved models, their efforts and windows, and token counts.

use serde_json::{Value, json};

use super::{Stage, bash, say};
use crate::support::assert_contains;

fn models() -> Value {
    json!({
        "plain": {},
        "deep": {"efforts": ["low", "medium", "high"], "tiers": ["300K", "1M"]},
        "broken": {"refused": true},
        "narrow": {"tiers": ["200000"]},
    })
}

fn stage() -> Stage {
    Stage::new(json!({"models": models(), "turns": vec![[say("Done.")]; 4]}))
}

fn rows(table: &str) -> Vec<String> {
    table
        .lines()
        .skip(1)
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

#[test]
fn each_model_is_tried_once_and_lists_then_start_no_agent() {
    let stage = stage();
    let listed = stage.run(&["--list-models", "acme"]).ok().stdout;
    assert!(listed.contains("acme/deep") && !listed.contains("broken"), "{listed}");
    assert_eq!(stage.run(&["--list-models", "acme"]).ok().stdout, listed);
    assert_eq!(stage.noted("start").len(), 1);
    stage.run(&["--provider", "acme", "-p", "go"]).ok();
    assert_eq!(
        stage.column("session/set_config_option", "value"),
        ["deep", "broken", "narrow", "plain"]
    );

    stage.define("acme", json!({"hiddenModels": ["plain"]}));
    let table = rows(&stage.run(&["bridge", "models", "acme"]).ok().stdout);
    assert_eq!(
        table,
        ["acme/deep 300.0k 300000, 1000000 low, medium, high", "acme/narrow 200.0k fixed"]
    );
    assert_contains(
        &stage.run(&["--model", "acme/depe", "-p", "go"]).exits(2).stderr,
        "Did you mean `deep`?",
    );
}

#[test]
fn a_session_refreshes_the_list_and_a_failed_refresh_keeps_it() {
    let stage = stage();
    stage.run(&["bridge", "models", "acme"]).ok();
    stage.script(json!({"models": {"plain": {}, "newer": {}}, "turns": [[{"fill": [10, 777_000]}, say("Done.")]]}));
    stage.run(&["-p", "go"]).ok();
    let expected = ["acme/plain 777.0k fixed", "acme/newer unknown fixed"];
    assert_eq!(rows(&stage.run(&["bridge", "models", "acme"]).ok().stdout), expected);

    stage.script(json!({"broken": "the catalog is down"}));
    let output = stage.run(&["bridge", "models", "acme"]).ok();
    assert_eq!(rows(&output.stdout), expected);
    assert_contains(&output.stderr, "stale: `acme` reported: the catalog is down");
    assert_contains(&stage.run(&["bridge", "status"]).ok().stdout, "2 models, stale");
}

#[test]
fn effort_is_the_strongest_unless_a_supported_one_is_named() {
    let stage = stage();
    for flags in
        [&[][..], &["--thinking", "medium"], &["--thinking", "minimal"], &["--thinking", "off"]]
    {
        stage.run(&[&["--model", "acme/deep", "-p", "go"], flags].concat()).ok();
    }
    // The last is the one that the agent starts with, so it is not sent.
    assert_eq!(
        json!(stage.column("turn", "thinkingEffort")),
        json!(["high", "medium", "high", null])
    );
}

#[test]
fn a_window_counts_only_if_it_is_a_tier_and_is_sent_once_after_the_model() {
    let stage = stage();
    stage.define("acme", json!({"contextWindows": {"deep": 1_000_000, "narrow": 1_000_000}}));
    let table = rows(&stage.run(&["bridge", "models", "acme"]).ok().stdout);
    assert!(
        table[1].starts_with("acme/deep 1.0M") && table[2] == "acme/narrow 200.0k fixed",
        "{table:?}"
    );
    let before = stage.noted("session/set_config_option").len();
    let terminal = crate::pty::Terminal::repl(&stage, &["--model", "deep"]);
    terminal.ask("first", "Done.");
    terminal.enter("second");
    terminal.wait_until("the second answer", |screen| screen.matches("Done.").count() == 2);
    assert_eq!(
        stage.column("session/set_config_option", "value")[before..],
        ["deep", "high", "1M"]
    );
}

#[test]
fn agents_with_an_older_list_or_none_work_too() {
    let stage =
        Stage::new(json!({"older": true, "models": {"a": {}, "b": {}}, "turns": [[say("Done.")]]}));
    stage.run(&["--model", "acme/b", "-p", "go"]).ok();
    assert_eq!(stage.column("turn", "model"), ["b"]);
    let stage = Stage::new(json!({"models": {}, "turns": [[say("Done.")]]}));
    assert_eq!(
        stage.run(&["--mode", "json", "go"]).ok().events_of("agent_end")[0]["data"]["model"],
        "acme/default"
    );
}

#[test]
fn the_context_is_the_last_requests_and_not_the_turns_sum() {
    let end = |input: f64| json!({"end": {"usage": {"inputTokens": input, "outputTokens": 4.2}}});
    for (steps, total) in [
        (json!([say("Done."), end(99.5)]), 105),
        (json!([bash("true"), say("Done."), {"fill": [700, 128_000]}, end(1300.0)]), 700),
    ] {
        let output = Stage::playing(json!([steps])).run(&["--mode", "json", "go"]).ok();
        assert_eq!(
            output.events_of("assistant_message").last().unwrap()["data"]["usage"]["total_tokens"],
            total
        );
    }
}

#[test]
fn saved_models_serve_as_a_default_and_stay_in_the_picker_after_a_reload() {
    let stage = Stage::playing(json!([[say("Done.")]]));
    stage.run(&["bridge", "models", "acme"]).ok();
    let terminal = crate::pty::Terminal::repl(&stage, &["--model", "mock/m"]);
    terminal.ask("/reload", "eloaded");
    terminal.ask("/model next", "acme/m");
    stage.mock(json!({"models": []}));
    stage.settings(json!({"defaultProvider": ""}));
    assert_eq!(stage.run(&["-p", "go"]).ok().stdout, "Done.\n");
}

#[test]
fn the_schema_and_the_manual_have_every_key_of_an_agent() {
    let schema: Value = include_str!("../../spec/models.schema.json").parse().unwrap();
    jsonschema::validate(&schema, &json!({"providers": *qi::internal::catalog::agents::BRANDS}))
        .unwrap();
    for key in json!(qi::internal::catalog::Agent::default()).as_object().unwrap().keys() {
        assert!(schema["$defs"]["agent"]["properties"].get(key).is_some(), "{key}");
        assert_contains(include_str!("../../docs/bridge.md"), &format!("`{key}`"));
    }
}
