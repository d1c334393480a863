//! Signals, and a reader of stdout that leaves.

use std::io::{BufRead, BufReader};

use rustix::process::Signal;
use serde_json::json;

use super::assert_lacks;
use crate::support::{Reply, Running, World, assert_contains, is_running, wait_for};

const SLEEPER: &str = "echo partial; sleep 300 & echo $! >new; mv new pid; wait";

#[test]
fn an_interrupt_closes_the_socket_and_keeps_the_partial_answer() {
    let world = World::new();
    world.provider.play([Reply::say("Half of").stall(), Reply::say("Done.")]);
    let running = world.spawn(&["--mode", "json", "go"]);
    wait_for("the delta", || running.stdout().contains("Half of"));
    running.signal(Signal::INT);
    let end = running.finish().exits(130).events().pop().unwrap();
    assert_eq!((&end["text"], &end["data"]["stop_reason"]), (&json!("Half of"), &json!("aborted")));
    wait_for("the hang-up", || world.provider.hang_ups() == 1);
    world.run(&["-p", "-c", "go on"]).ok();
    assert_contains(world.provider.request(1).texts("assistant")[0], "Half of");
}

#[test]
fn each_signal_ends_the_command_and_gives_every_open_call_a_result() {
    for (signal, code) in
        [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129), (Signal::QUIT, 131)]
    {
        // A test runner under `nohup` would hand its deafness on to qi.
        if signal == Signal::HUP && !dies_of_hang_up() {
            continue;
        }
        let world = World::new();
        world.provider.play([
            Reply::bash(SLEEPER).and_call("bash", json!({"command": "touch ran"})),
            Reply::say("Done."),
        ]);
        let running = world.spawn(&["-p", "go"]);
        wait_for("the command", || world.work.join("pid").exists());
        running.signal(signal);
        assert_eq!(running.finish().exits(code).stdout, "");
        wait_for("the grandchild to end", || !is_running(&world.read("pid")));
        assert!(!world.work.join("ran").exists());
        assert_eq!(
            world
                .session()
                .iter()
                .filter(|entry| entry.to_string().contains("interrupted"))
                .count(),
            2
        );
        world.run(&["-p", "-c", "go on"]).ok();
        assert_eq!(world.provider.request(1).texts("tool")[0], "partial\n[Interrupted]");
    }
}

#[test]
fn a_run_that_ends_leaves_no_process_for_another_to_reap() {
    let world = World::new();
    world.provider.play([
        Reply::bash("sleep 0"),
        Reply::bash("cat /proc/$PPID/task/*/children"),
        Reply::say("Done."),
    ]);
    world.run(&["-p", "go"]).ok();
    let request = world.provider.request(2);
    let children: Vec<_> = request.last_tool_result().split_whitespace().collect();
    assert!(
        children.len() == 2
            && !children.iter().any(|pid| std::fs::exists(format!("/proc/{pid}")).unwrap()),
        "{children:?}"
    );
}

#[test]
fn commands_do_not_outlive_a_qi_that_is_killed() {
    let world = World::new().with_env("TMPDIR", "/no/such");
    let earlier = Reply::bash("sleep 300 & echo $! >earlier");
    world.provider.play([earlier, Reply::bash("true"), Reply::bash(SLEEPER)]);
    let running = world.spawn(&["-p", "go"]);
    wait_for("the command", || world.work.join("pid").exists());
    running.signal(Signal::KILL);
    wait_for("both to end", || {
        !is_running(&world.read("pid")) && !is_running(&world.read("earlier"))
    });
}

fn dies_of_hang_up() -> bool {
    !std::process::Command::new("sh").args(["-c", "kill -HUP $$"]).status().unwrap().success()
}

#[test]
fn under_nohup_a_hang_up_changes_nothing() {
    let world = World::new();
    world.provider.play([Reply::bash("kill -HUP $PPID"), Reply::say("Done.")]);
    let run =
        Running::new(&mut world.command_for("nohup", &[env!("CARGO_BIN_EXE_qi"), "-p", "go"]))
            .finish();
    assert_eq!(run.ok().stdout, "Done.\n");
}

#[test]
fn an_interrupt_ends_the_wait_before_a_retry() {
    let world = World::new();
    world.settings(json!({"retry": {"baseDelayMs": 100_000}}));
    world.provider.play([Reply::fail(503, "busy")]);
    let running = world.spawn(&["--mode", "json", "go"]);
    wait_for("the retry", || running.stdout().contains("\"retry\""));
    running.signal(Signal::TERM);
    assert_eq!(running.finish().exits(143).events().pop().unwrap()["kind"], "agent_end");
}

#[test]
fn a_reader_that_leaves_stops_even_a_silent_run_and_the_session_still_loads() {
    let world = World::new();
    world
        .provider
        .play([Reply::bash("sleep 300 & echo $! >new; mv new pid; wait"), Reply::say("Done.")]);
    let (reader, writer) = std::io::pipe().unwrap();
    let running = Running::new(world.command(&["--mode", "json", "go"]).stdout(writer));
    wait_for("the command", || world.work.join("pid").exists());
    assert_contains(&BufReader::new(reader).lines().next().unwrap().unwrap(), "agent_start");
    assert_eq!(running.finish().exits(141).stderr, "");
    wait_for("the command to end", || !is_running(&world.read("pid")));
    assert_lacks(&world.run(&["-p", "-c", "go on"]).ok().stderr, "warning");
    assert_eq!(world.provider.request(1).texts("user"), ["go", "go on"]);
}

#[test]
fn a_stdout_closed_from_the_start_is_a_quiet_exit() {
    for args in [&["-p", "go"][..], &["--mode", "json", "go"], &["--list-models"]] {
        let world = World::new();
        world.provider.play([Reply::say("Done.")]);
        let (_, writer) = std::io::pipe().unwrap();
        assert_eq!(Running::new(world.command(args).stdout(writer)).finish().exits(141).stderr, "");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_answer_that_cannot_be_written_is_a_failure() {
    let world = World::new();
    world.provider.play([Reply::say("Done.")]);
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let run = Running::new(world.command(&["-p", "go"]).stdout(full)).finish();
    assert_contains(&run.exits(1).stderr, "cannot write to stdout");
}
