use serde_json::{Value, json};

use super::*;
use crate::pty::{self, Terminal};
use crate::support::{Gate, assert_contains, wait_for};

/// The main run makes this call and repeats the result. A child answers `did <task>`, or fails if
/// the task is `fail`.
fn script(world: &World, args: Value, gate: &Gate) {
    let gate = gate.clone();
    world.provider.answer_with(move |request| {
        Some(match request.last_prompt() {
            "go" if request.texts("tool").is_empty() => Reply::call("subagent", args.clone()),
            "go" => Reply::say(request.last_tool_result()),
            "fail" => Reply::fail(400, "bad request"),
            task => Reply::say(&format!("did {task}")).held_by(&gate),
        })
    });
}

fn outcome(args: Value) -> String {
    let world = world_with("");
    let gate = Gate::default();
    gate.open();
    script(&world, args, &gate);
    world.run(&["-p", "go"]).ok().stdout
}

fn tasks(tasks: &[&str]) -> Value {
    tasks.iter().map(|task| json!({"agent": "scout", "task": task})).collect()
}

#[test]
fn a_child_has_a_fresh_context_its_own_name_and_a_share_of_the_total() {
    let world = world_with("");
    world.provider.play([delegate("look"), Reply::say("found it"), Reply::say("done")]);
    let output = world.run(&["--mode", "json", "go"]).ok();
    assert_eq!(world.provider.request(1).texts("user"), ["look"]);
    assert_contains(world.provider.request(1).system(), "I am scout.");
    assert_eq!(world.provider.request(2).last_tool_result(), "found it");
    assert!(
        output
            .events()
            .iter()
            .any(|event| event["agent"] == "scout" && event["text"] == "found it")
    );
    let last = output.events().pop().unwrap();
    assert_eq!(
        (&last["agent"], &last["text"], &last["data"]["usage"]["llm_calls"]),
        (&json!("qi"), &json!("done"), &json!(3))
    );
}

#[test]
fn four_tasks_run_at_once_and_the_answers_keep_their_order() {
    let world = world_with("");
    let gate = Gate::default();
    script(&world, json!({"tasks": tasks(&["a", "b", "c", "d", "e", "f"])}), &gate);
    let running = world.spawn(&["-p", "go"]);
    wait_for("four children", || world.provider.requests().len() == 5);
    gate.open();
    let stdout = running.finish().ok().stdout;
    assert_eq!(
        stdout.lines().filter_map(|line| line.strip_prefix("did ")).collect::<String>(),
        "abcdef"
    );
}

#[test]
fn a_failure_spares_parallel_tasks_and_stops_a_chain() {
    let parallel = outcome(json!({"tasks": tasks(&["fail", "b"])}));
    assert!(
        parallel.starts_with("## 1. scout (failed)")
            && parallel.contains("bad request")
            && parallel.ends_with("did b\n")
    );
    let chain = outcome(json!({"chain": tasks(&["a", "after {previous}", "fail", "d"])}));
    assert!(
        chain.starts_with("Error:")
            && chain.contains("did after did a")
            && chain.contains("4. scout (not started)")
    );
}

#[test]
fn a_bad_call_starts_nothing() {
    assert_contains(&outcome(json!({})), "exactly one of");
    assert_contains(&outcome(json!({"tasks": tasks(&["a"; 9])})), "at most 8");
    assert_contains(&outcome(json!({"agent": "scuot", "task": "a"})), "The roles are: scout");
}

#[test]
fn nesting_stops_at_three_or_where_a_role_forbids_it() {
    let world = world_with("");
    world.provider.answer_with(|request| {
        Some(if request.texts("tool").is_empty() {
            delegate("on")
        } else {
            Reply::say(request.last_tool_result())
        })
    });
    assert_contains(&world.run(&["-p", "go"]).ok().stdout, "only 3 deep");
    write_role(&world, "scout", "delegate: false");
    assert_contains(&world.run(&["-p", "go"]).ok().stdout, "there is no tool `subagent`");
}

#[test]
fn the_repl_shows_a_child_while_it_works() {
    let world = pty::world();
    write_role(&world, "scout", "");
    world.provider.play([
        delegate("look"),
        Reply::bash("echo marker"),
        Reply::say("thinking").stall(),
    ]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.enter("go");
    terminal.wait_until("the child's call", |screen| {
        screen.lines().any(|line| line.contains("scout") && line.contains("echo marker"))
    });
}
