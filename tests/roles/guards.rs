use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::support::{assert_contains, is_running, wait_for};

#[test]
fn a_child_gains_no_tool_that_its_caller_lacks() {
    let world = world_with("tools: bash, write, read");
    write_role(&world, "lead", "tools: subagent, read, write");
    world.provider.play([delegate("look"), Reply::say("ok"), Reply::say("done")]);
    world.run(&["-p", "go", "--agent", "lead", "-xt", "write"]).ok();
    assert_eq!(world.provider.request(1).tool_names(), ["read"]);
}

#[test]
fn a_childs_requests_count_against_the_budget() {
    let world = world_with("");
    world.provider.answer_with(|request| {
        Some(if request.last_prompt() == "go" { delegate("loop") } else { Reply::bash("true") })
    });
    world.run(&["-p", "go", "--max-turns", "4"]).exits(3);
    assert_eq!(world.provider.requests().len(), 4);
}

#[test]
fn a_child_needs_consent_and_stays_in_the_sandbox() {
    let sandboxed = cfg!(target_os = "linux").then_some("--sandbox=read-only");
    for flag in ["--confirm"].into_iter().chain(sandboxed) {
        let world = world_with("");
        world.provider.play([
            delegate("look"),
            Reply::bash("touch made"),
            Reply::say("ok"),
            Reply::say("done"),
        ]);
        world.run(&["-p", "go", flag]).ok();
        assert!(!world.work.join("made").exists() && world.provider.requests().len() == 4);
    }
}

#[test]
fn a_cost_budget_refuses_a_roles_model_that_has_no_price() {
    let world = world_with("model: mock/free");
    world.mock(json!({"models": [{"id": "m", "cost": {"input": 1, "output": 1}}, {"id": "free"}]}));
    world.provider.play([delegate("look"), Reply::say("done")]);
    world.run(&["-p", "go", "--max-cost", "1"]).ok();
    assert_contains(world.provider.request(1).last_tool_result(), "has no `cost`");
}

#[test]
#[cfg(feature = "python")]
fn an_extensions_guard_binds_a_child() {
    let world = world_with("");
    let guard = "def register(api):\n    api.on('tool_call', lambda event, ctx: {'block': \
                 event['tool_name'] == 'bash', 'reason': 'no shells'})\n";
    world.write(world.agent.join("extensions/guard/extension.py"), guard);
    world.provider.play([
        delegate("look"),
        Reply::bash("touch made"),
        Reply::say("ok"),
        Reply::say("done"),
    ]);
    world.run(&["-p", "go"]).ok();
    assert_contains(world.provider.request(2).last_tool_result(), "no shells");
}

#[test]
fn an_interrupt_ends_a_childs_command() {
    let world = world_with("");
    world.provider.play([delegate("look"), Reply::bash("echo $$ > tmp; mv tmp pid; sleep 600")]);
    let running = world.spawn(&["-p", "go"]);
    wait_for("the command", || world.work.join("pid").exists());
    running.signal(Signal::INT);
    running.finish().exits(130);
    wait_for("it to end", || !is_running(world.read("pid").trim()));
}
