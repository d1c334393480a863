//! Where a key comes from, and where it must not go.

use serde_json::json;

use super::{assert_lacks, call, last_request, sent};
use crate::support::{Reply, World, assert_contains};

const KEY: &str = "sk-test-0123456789abcdef";

fn world_with_a_key() -> World {
    let world = World::new().with_env("MOCK_KEY", KEY);
    world.mock(json!({"apiKey": "$MOCK_KEY"}));
    world
}

#[test]
fn a_key_is_a_literal_a_variable_or_a_commands_output() {
    let world = World::new().with_env("PART", "abc");
    for (reference, key) in [
        ("plain", "plain"),
        ("$PART", "abc"),
        ("x-${PART}-y", "x-abc-y"),
        ("${UNSET:-spare}", "spare"),
        ("$!a$$b", "!a$b"),
        ("!echo 'from command'", "from command"),
    ] {
        world.mock(json!({"apiKey": reference}));
        assert_eq!(sent(&world, &[]).headers["authorization"], format!("Bearer {key}"));
    }
}

#[test]
fn the_flag_beats_the_store_which_beats_the_usual_variable_which_beats_models_json() {
    let mut world = World::new();
    let groq = json!({"baseUrl": format!("{}/v1", world.provider.origin), "apiKey": "written"});
    world.merge(world.agent.join("models.json"), json!({"providers": {"groq": groq}}));
    world.settings(json!({"defaultProvider": "groq"}));
    assert_eq!(sent(&world, &[]).headers["authorization"], "Bearer written");
    world = world.with_env("GROQ_API_KEY", "exported");
    assert_eq!(sent(&world, &[]).headers["authorization"], "Bearer exported");
    world.merge(
        world.agent.join("auth.json"),
        json!({"groq": {"type": "api_key", "key": "stored"}}),
    );
    assert_eq!(sent(&world, &[]).headers["authorization"], "Bearer stored");
    assert_eq!(sent(&world, &["--api-key", "flagged"]).headers["authorization"], "Bearer flagged");
}

#[test]
fn a_key_command_runs_once_for_all_turns() {
    let world = World::new();
    world.mock(json!({"apiKey": "!sh -c 'echo ran >>count; echo key'"}));
    call(&world, "ls", json!({})).ok();
    assert_eq!(world.read("count"), "ran\n");
}

#[test]
fn a_key_that_cannot_be_had_is_explained_and_nothing_is_sent() {
    let world = World::new();
    for (reference, reason) in
        [("$UNSET_KEY", "UNSET_KEY"), ("!sh -c 'echo locked >&2; exit 1'", "locked")]
    {
        world.mock(json!({"apiKey": reference}));
        assert_contains(&world.run(&["-p", "go"]).exits(2).stderr, reason);
    }
    assert!(world.provider.requests().is_empty());
}

#[test]
fn commands_inherit_no_variable_that_holds_a_key_unless_it_is_passed() {
    let world = world_with_a_key()
        .with_env("OPENAI_API_KEY", "other")
        .with_env("COPY", KEY)
        .with_env("PLAIN", "p");
    let args = json!({"command": "echo ${MOCK_KEY:+own} ${OPENAI_API_KEY:+preset} ${COPY:+copy} ${PLAIN:+plain}"});
    assert_eq!(call(&world, "bash", args.clone()).ok(), "plain\n");
    world.settings(json!({"passEnv": ["OPENAI_API_KEY"]}));
    assert_eq!(call(&world, "bash", args).ok(), "preset plain\n");
}

#[test]
fn a_key_in_a_file_or_an_error_is_masked_everywhere() {
    let world = world_with_a_key();
    world.write(".env", format!("KEY={KEY}\n"));
    world.provider.play([Reply::bash("cat .env"), Reply::fail(400, &format!("bad key {KEY}"))]);
    let run = world.run(&["--mode", "json", "--verbose", "@.env"]).exits(1);
    assert_eq!(last_request(&world).last_tool_result(), "KEY=[key hidden by qi]\n");
    for text in
        [run.stdout, run.stderr, last_request(&world).body, world.read(&world.session_files()[0])]
    {
        assert_lacks(&text, KEY);
    }
}

#[test]
fn the_mask_is_never_written_over_a_real_key() {
    let world = world_with_a_key();
    world.write(".env", format!("KEY={KEY}\n"));
    call(&world, "write", json!({"path": ".env", "content": "KEY=[key hidden by qi]\nA=1\n"}))
        .fails_with("real key");
    assert_contains(&world.read(".env"), KEY);
}
