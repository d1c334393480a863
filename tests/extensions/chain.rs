//! How the handlers of one event combine.

use serde_json::json;

use super::{noted, world_with};
use crate::support::{Reply, assert_contains};

#[test]
fn each_handler_sees_earlier_changes_and_a_failure_is_shown_and_skipped() {
    let world = world_with(&["chain"]);
    world.provider.play([Reply::say("Done.")]);
    let output = world.run(&["-p", "zero"]).ok();
    let request = world.provider.request(0);
    assert_eq!((request.system(), request.last_prompt()), ("a b c d", "zero one two"));
    assert_contains(
        &output.stderr,
        "extension chain failed on before_agent_start: ValueError: out of order",
    );
    assert_contains(&output.stderr, "extension.py, line 7");
}

#[test]
fn handled_input_ends_the_chain() {
    let world = world_with(&["chain"]);
    assert_eq!(world.run(&["-p", "mine"]).ok().stdout, "dealt\n");
    assert_eq!(noted(&world, "last input handler"), json!([]));
}

#[test]
fn a_guard_stops_a_call_by_a_true_verdict_or_by_failing() {
    let world = world_with(&["chain"]);
    world.provider.play(["touch allow", "touch deny", "touch crash"].map(Reply::bash));
    world.provider.play([Reply::say("Done.")]);
    world.run(&["-p", "go"]).ok();
    assert_eq!(
        ["allow", "deny", "crash"].map(|name| world.work.join(name).exists()),
        [true, false, false]
    );
    assert_eq!(noted(&world, "last guard"), json!(["touch allow"]));
    assert_contains(world.provider.request(2).last_tool_result(), "denied by name");
    assert_contains(world.provider.request(3).last_tool_result(), "the guard chain failed");
}

#[test]
fn a_handler_added_during_an_event_first_hears_the_next_one() {
    let world = world_with(&["chain"]);
    world.provider.play([Reply::bash("true"), Reply::say("Done.")]);
    world.run(&["-p", "go"]).ok();
    assert_eq!(noted(&world, "added handler"), json!([2]));
}

#[test]
fn either_spelling_reads_and_changes_a_key_and_names_a_member() {
    let world = world_with(&["spellings"]);
    world.provider.play([Reply::say("Done.")]);
    assert_eq!(world.run(&["-p", "go"]).ok().stderr, "");
    let request = world.provider.request(0);
    assert_eq!(
        (request.system(), request.texts("user")),
        ("a b c d e f", vec!["go", "first", "second"])
    );
    assert_eq!(noted(&world, "unaliased"), json!([]));
    assert_eq!(noted(&world, "aliases"), json!([[true, true, false]]));
}
