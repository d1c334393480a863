//! Tools that extensions register.

use serde_json::json;

use super::{noted, world_with};
use crate::support::{Reply, assert_contains};

#[test]
fn both_signatures_and_each_kind_of_result_reach_the_model() {
    let world = world_with(&["tools"]);
    let names = ["short", "long", "rich", "refusing", "crashing"];
    let calls = names
        .iter()
        .fold(Reply::default(), |reply, name| reply.and_call(name, json!({"text": "x"})));
    world.provider.play([calls.and_call("prepared", json!({"old": "y"})), Reply::say("Done.")]);
    let output = world.run(&["--mode", "json", "go"]).ok();
    let request = world.provider.request(1);
    let results = request.texts("tool");
    assert_eq!(
        results[..4],
        ["short x", "long x True True", "for the model", "Error: no such ticket"]
    );
    assert_contains(results[4], "KeyError: 'oops'");
    assert_eq!(results[5], "short y");
    assert_contains(request.system(), "Prefer short to long.");
    let ends = output.events_of("tool_end");
    let statuses: Vec<_> = ends.iter().map(|end| &end["data"]["status"]).collect();
    assert_eq!(statuses, ["ok", "ok", "ok", "error", "error", "ok"]);
    assert_eq!(ends[2]["data"]["details"], json!({"for": "screens"}));
    assert!(!request.body.contains("screens"));
    assert_eq!(noted(&world, "update"), json!(["halfway"]));
}

#[test]
fn parallel_tools_overlap_and_answer_in_order() {
    let world = world_with(&["tools"]);
    let calls =
        Reply::call("meet", json!({"text": "first"})).and_call("meet", json!({"text": "second"}));
    world.provider.play([calls, Reply::say("Done.")]);
    world.run(&["-p", "go"]).ok();
    assert_eq!(world.provider.request(1).texts("tool"), ["first", "second"]);
}

#[test]
fn a_tool_registered_during_a_run_is_offered_in_the_next_request() {
    let world = world_with(&["tools"]);
    world.provider.play([Reply::call("grow", json!({})), Reply::say("Done.")]);
    world.run(&["-p", "go"]).ok();
    assert_eq!(
        [0, 1].map(|at| world.provider.request(at).tool_names().contains(&"grown")),
        [false, true]
    );
}

#[test]
fn a_child_run_has_its_own_context_and_obeys_the_guards() {
    let world = world_with(&["child", "quick_start"]);
    world.provider.play([Reply::call("delegate", json!({})), Reply::bash("rm -rf nothing")]);
    world.provider.play(["The child's answer.", "Done."].map(Reply::say));
    assert_eq!(world.run(&["-p", "go"]).ok().stdout, "Done.\n");
    let child = world.provider.request(2);
    assert_eq!((child.system(), child.texts("user")), ("You are the child.", vec!["child task"]));
    assert_eq!(child.tool_names(), ["bash"]);
    assert_contains(child.last_tool_result(), "nothing is wiped here");
    assert_eq!(world.provider.request(3).texts("tool"), ["The child's answer."]);
    assert_eq!(noted(&world, "tool_call"), json!(["delegate", "bash"]));
    assert_eq!(noted(&world, "agent_end"), json!(["qi"]));
    let heard = noted(&world, "child event");
    assert!(
        ["tool_end", "text_delta", "text", "agent_end"]
            .iter()
            .all(|kind| heard.as_array().unwrap().contains(&json!(kind)))
    );
}
