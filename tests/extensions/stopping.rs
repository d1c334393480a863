//! Nothing that an extension does keeps a run from stopping, and it always hears of the end.

use rustix::process::Signal;
use serde_json::json;

use super::{noted, world_with};
use crate::pty::{CTRL_C, CTRL_D, Terminal};
use crate::support::{Reply, World, assert_contains, is_running, wait_for};

fn wait_for_the_guard(world: &World) {
    wait_for("the guard", || noted(world, "blocking") != json!([]));
}

#[test]
fn ctrl_c_ends_a_run_whose_handler_blocks() {
    for way in ["sleep", "spin", "await", "stubborn"] {
        let world = world_with(&["blocking"]);
        world.provider.play([Reply::bash(way)]);
        let running = world.spawn(&["--mode", "json", "go"]);
        wait_for_the_guard(&world);
        running.signal(Signal::INT);
        assert_eq!(running.finish().exits(130).events().pop().unwrap()["kind"], "agent_end");
        assert_eq!(noted(&world, "shutdown"), json!(["quit"]), "{way}");
    }
}

#[test]
fn the_repl_and_its_guards_go_on_after_a_handler_is_interrupted() {
    for way in ["await", "spin", "sleep"] {
        let world = world_with(&["blocking"]);
        world.provider.play([Reply::bash(way), Reply::bash("true"), Reply::say("Back again.")]);
        let terminal = Terminal::repl(&world, &[]);
        terminal.enter("go");
        wait_for_the_guard(&world);
        terminal.send(CTRL_C);
        terminal.wait_for("Stopped.");
        terminal.wait_for_prompt();
        terminal.ask("again", "Back again.");
        assert_eq!(noted(&world, "blocking"), json!([way, "true"]));
    }
}

#[test]
fn the_repl_can_be_left_while_a_handler_refuses_to_stop() {
    let world = world_with(&["blocking"]);
    world.provider.play([Reply::bash("stubborn")]);
    let mut terminal = Terminal::repl(&world, &[]);
    terminal.enter("go");
    wait_for_the_guard(&world);
    terminal.send(CTRL_C);
    terminal.wait_for("Stopped.");
    terminal.wait_for_prompt();
    terminal.send(CTRL_D);
    assert_eq!((terminal.finish(), noted(&world, "shutdown")), (0, json!(["quit"])));
}

#[test]
fn a_signal_kills_the_process_that_a_tool_waits_for() {
    let world = world_with(&["blocking"]);
    world.provider.play([Reply::call("patient", json!({}))]);
    let pid = world.write("pid", "");
    let running = world.spawn(&["-p", "go"]);
    wait_for("the process", || world.read(&pid).ends_with('\n'));
    running.signal(Signal::TERM);
    running.finish().exits(143);
    wait_for("the process to die", || !is_running(&world.read(&pid)));
    assert_eq!(noted(&world, "shutdown"), json!(["quit"]));
}

#[test]
fn a_handler_can_abort_the_run_but_not_exit_the_process() {
    let world = world_with(&["blocking"]);
    world.provider.play([Reply::bash("abort"), Reply::bash("exit"), Reply::say("Still here.")]);
    world.run(&["-p", "go"]).exits(130);
    assert_eq!(world.run(&["-p", "go"]).ok().stdout, "Still here.\n");
    assert_contains(world.provider.request(2).last_tool_result(), "blocked");
    assert_eq!(noted(&world, "shutdown"), json!(["quit", "quit"]));
}

#[test]
fn shutdown_fires_after_a_failure_too() {
    let world = world_with(&["blocking"]);
    world.provider.play([Reply::fail(400, "no")]);
    world.run(&["-p", "go"]).exits(1);
    world.run(&["--model", "nowhere/none", "-p", "go"]).exits(2);
    assert_eq!(noted(&world, "shutdown"), json!(["quit", "quit"]));
}
