use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::support::{assert_contains, is_running, wait_for};

fn assert_all_gone(world: &World) {
    let pids = logged(world, "s", "pid");
    assert!(!pids.is_empty());
    wait_for("the server's processes to end", || !pids.iter().any(|pid| is_running(pid)));
}

#[test]
fn a_crash_costs_one_result_and_the_next_call_starts_it_again() {
    let world = world_with(json!({}));
    let [_, crashed, again] =
        results(&world, &[], ["spawn", "crash", "echo"].map(|tool| through_proxy(tool, "a")));
    assert_eq!(crashed, "Error: MCP server `s`: it ended (exit status: 7). out of cheese");
    assert_eq!(again, "echo:a");
    assert_all_gone(&world);
}

#[test]
fn a_slow_call_is_cancelled_and_only_a_frozen_server_is_replaced() {
    let world = world_with(json!({"requestTimeoutMs": 1500}));
    let [slow, frozen, again] =
        results(&world, &[], ["wait", "freeze", "echo"].map(|tool| through_proxy(tool, "a")));
    for result in &[slow, frozen] {
        assert_contains(result, "did not answer within");
    }
    assert_eq!(again, "echo:a");
    assert!(logged(&world, "s", "method").contains(&"notifications/cancelled".into()));
    assert_eq!(logged(&world, "s", "pid").len(), 2);
    assert_all_gone(&world);
}

#[test]
fn an_interrupt_cancels_the_call_and_leaves_no_process() {
    let world = world_with(json!({}));
    world.provider.play([through_proxy("spawn", ""), through_proxy("wait", "")]);
    let running = world.spawn(&["-p", "go"]);
    wait_for("the call", || {
        logged(&world, "s", "method").iter().filter(|method| *method == "tools/call").count() == 2
    });
    running.signal(Signal::INT);
    running.finish().exits(130);
    assert_all_gone(&world);
}

#[test]
fn a_server_that_cannot_start_says_why_and_spares_the_others() {
    let world = world_with(json!({}));
    let servers = json!({
        "missing": {"command": "no-such-program"}, "dies": {"command": "sh", "args": ["-c", "echo no config >&2; exit 3"]},
        "old": {"type": "sse", "url": "http://127.0.0.1:1"}, "empty": {}, "unset": {"command": "${NOT_SET}"},
    });
    world.merge(world.agent.join("mcp.json"), json!({"mcpServers": servers}));
    let [counts, echoed] =
        results(&world, &[], [Reply::call("mcp", json!({})), through_proxy("echo", "a")]);
    let reasons = [
        "s: 12 tools",
        "cannot start no-such-program",
        "3). no config",
        "`sse` is not implemented",
        "neither a `command`",
        "NOT_SET is not set",
    ];
    for reason in &reasons {
        assert_contains(&counts, reason);
    }
    assert_eq!(echoed, "echo:a");
    assert_contains(&world.run(&["doctor"]).exits(1).stdout, "cannot start no-such-program");
}

#[test]
fn a_direct_server_that_fails_is_a_warning() {
    let world = world_with(json!({"command": "no-such-program", "directTools": true}));
    world.provider.play([Reply::say("done")]);
    assert_contains(
        &world.run(&["-p", "go"]).ok().stderr,
        "MCP server `s`: cannot start no-such-program",
    );
}
