//! `--model`, `--provider`, `--api-key` and `--list-models`.

use serde_json::json;

use super::KEY;
use crate::support::{Reply, World, assert_contains};

fn world() -> World {
    let world = World::new();
    world.mock(json!({"models": ["m", "zeta-small", "zeta-small-2", {"id": "z9", "name": "Big Thinker"}, "quux:8b"]}));
    let gate = json!({"baseUrl": world.provider.origin, "models": ["acme/rocket", "zeta-small", "openai/gated"]});
    world.merge(world.agent.join("models.json"), json!({"providers": {"gate": gate}}));
    world.provider.answer_with(|_| Some(Reply::say("ok")));
    world
}

#[test]
fn a_model_is_found_by_what_a_person_would_type() {
    let world = world();
    let cases: [(&[&str], _); 11] = [
        (&["--model", "mock/zeta-small"], "mock/zeta-small"),
        (&["--model", "SMALL-2"], "mock/zeta-small-2"),
        (&["--model", "big think"], "mock/z9"),
        (&["--model", "quux:8b"], "mock/quux:8b"),
        (&["--model", "quux:8b:high"], "mock/quux:8b"),
        (&["--model", "acme/rocket"], "gate/acme/rocket"),
        (&["--model", "gate/rocket"], "gate/acme/rocket"),
        (&["--model", "openai/gated"], "gate/openai/gated"),
        (&["--model", "mock/not-listed"], "mock/not-listed"),
        (&["--provider", "Gate", "--model", "zeta"], "gate/zeta-small"),
        (&["--provider", "gate"], "gate/acme/rocket"),
    ];
    for (flags, name) in cases {
        let run = world.run(&[flags, &["--mode", "json", "hi"]].concat()).ok();
        assert_eq!(run.events()[0]["data"]["model"], name, "{flags:?}");
        assert_eq!(
            world.provider.requests().pop().unwrap().json["model"],
            name.split_once('/').unwrap().1
        );
    }
}

#[test]
fn an_ambiguous_or_mistyped_name_gets_help() {
    let world = world();
    let cases = [
        ("--model", "zeta-small", "mock/zeta-small, gate/zeta-small"),
        ("--model", "zeta-smlal-2", "Did you mean `zeta-small-2`?"),
        ("--model", "mokc/z9", "Did you mean `mock/z9`?"),
        ("--model", "mock/", "names no model"),
        ("--provider", "gaet", "Did you mean `gate`?"),
    ];
    for (flag, name, help) in cases {
        assert_contains(&world.run(&[flag, name, "-p", "hi"]).exits(2).stderr, help);
    }
    assert!(world.provider.requests().is_empty());
}

#[test]
fn the_key_of_the_flag_wins_and_is_not_stored() {
    let world = world();
    world.run_with_input(&["auth", "login", "mock"], "stored\n").ok();
    world.run(&["--api-key", KEY, "-p", "hi"]).ok();
    assert_eq!(world.provider.request(0).headers["authorization"], format!("Bearer {KEY}"));
    assert!(!world.read(world.agent.join("auth.json")).contains(KEY));
}

#[test]
fn the_list_puts_usable_models_first_and_can_be_searched() {
    let world = world();
    world.mock(json!({"models": [{"id": "zeta", "contextWindow": 8192, "reasoning": true, "cost": {"input": 0.5, "output": 2}}]}));
    insta::assert_snapshot!(world.run(&["--list-models", "ZETA"]).ok().stdout);
    let all = world.run(&["--list-models"]).ok().stdout;
    assert!(
        all.find("gate/").unwrap() < all.find("missing (ANTHROPIC_API_KEY is not set)").unwrap()
    );
    assert_contains(&world.run(&["--list-models", "nothing"]).exits(1).stderr, "`nothing`");
}

#[test]
fn an_unlisted_model_that_the_host_does_not_know_gets_a_suggestion() {
    let world = world();
    world.provider.answer_with(|_| Some(Reply::fail(404, "No such model")));
    assert_contains(
        &world.run(&["--model", "gate/zeta-smoll", "-p", "hi"]).exits(1).stderr,
        "Did you mean `zeta-small`?",
    );
}
