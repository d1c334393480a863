//! `bash`.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::{Called, assert_lacks, call, call_with};
use crate::support::{Reply, World, assert_contains, is_running, wait_for};

#[track_caller]
fn bash(world: &World, command: &str) -> Called {
    call(world, "bash", json!({"command": command}))
}

#[test]
fn both_streams_come_in_order_with_the_exit_code() {
    let called = bash(&World::new(), "echo 1; echo 2 >&2; echo 3; exit 7")
        .fails_with("1\n2\n3\n[Exit code 7]");
    assert_eq!((&called.data["exit_code"], &called.data["error"]), (&json!(7), &json!(null)));
    bash(&World::new(), "kill -9 $$").fails_with("SIGKILL");
}

#[test]
fn a_command_learns_of_its_own_session_and_never_of_an_outer_one() {
    let world = World::new().with_env("QI_SESSION_FILE", "outer").with_env("QI_MODEL", "outer");
    world.mock(json!({"models": [{"id": "m", "reasoning": true}]}));
    let args = json!({"command": "echo $QI_PROVIDER $QI_MODEL $QI_REASONING_LEVEL $QI_SESSION_ID ${QI_SESSION_FILE-unset}"});
    let printed = call_with(&world, &["--thinking", "high"], "bash", args.clone()).ok();
    let header = &world.session()[0];
    let file = &world.session_files()[0];
    assert_eq!(
        printed,
        format!("mock m high {} {}\n", header["id"].as_str().unwrap(), file.display())
    );
    assert!(call_with(&world, &["--no-session"], "bash", args).ok().ends_with(" unset\n"));
}

#[test]
fn output_is_reported_while_the_command_runs() {
    let world = World::new();
    world.provider.play([
        Reply::bash("echo early; until [ -e go ]; do sleep 0.01; done"),
        Reply::say("Done."),
    ]);
    let running = world.spawn(&["--mode", "json", "go"]);
    wait_for("an update", || running.stdout().contains("tool_update"));
    world.write("go", "");
    assert_eq!(running.finish().ok().events_of("tool_update")[0]["text"], "early\n");
}

#[test]
fn long_output_keeps_both_ends_and_the_rest_is_in_a_private_file_that_read_opens() {
    let world = World::new();
    let called = bash(&world, "seq 100000");
    let saved = called.data["details"]["full_output"].as_str().unwrap().to_owned();
    let text = called.ok();
    assert!(text.starts_with("1\n2\n") && text.ends_with("99999\n100000\n") && text.len() < 50_300);
    assert_contains(&text, &saved);
    assert_eq!(std::fs::metadata(&saved).unwrap().mode() & 0o777, 0o600);
    assert_eq!(
        call(&world, "read", json!({"path": saved, "start_line": 50_000, "end_line": 50_000})).ok(),
        "50000\n"
    );
    call(&world, "write", json!({"path": saved, "content": ""})).fails_with("outside");
}

#[test]
fn no_cut_falls_inside_a_character() {
    let world = World::new();
    for padding in ["", "x", "xx", "xxx"] {
        world.write("text", format!("{padding}{}{padding}", "語😀".repeat(20_000)));
        assert_lacks(&bash(&world, "cat text").ok(), "\u{fffd}");
    }
    world
        .provider
        .play([Reply::bash(&format!("echo {}", "語😀".repeat(200))), Reply::say("Done.")]);
    assert_lacks(&world.run(&["-p", "--verbose", &"語😀".repeat(200)]).ok().stderr, "\u{fffd}");
}

#[test]
fn output_that_is_not_utf8_is_bounded_too() {
    let world = World::new();
    for size in [45_000, 200_000] {
        world.write("blob", b"a\xff\xfe".repeat(size / 3));
        assert!(bash(&world, "cat blob").ok().len() < 50_300);
    }
}

#[test]
fn a_timeout_keeps_the_output_and_ends_even_what_ignores_sigterm() {
    let world = World::new();
    let command = "trap '' TERM; sleep 300 & echo $! >pid; echo partial; wait";
    let called = call(&world, "bash", json!({"command": command, "timeout": 2}))
        .fails_with("partial\n[Timed out");
    assert_eq!(called.data["error"], "timeout");
    wait_for("the child to end", || !is_running(&world.read("pid")));
}

#[test]
fn a_background_child_that_holds_the_pipe_lives_until_qi_ends() {
    let world = World::new();
    let start = "(while :; do echo x; sleep 0.01; done) & echo $! >pid; echo done";
    world.provider.play([
        Reply::bash(start),
        Reply::bash("kill -0 $(cat pid) && echo alive"),
        Reply::say("Done."),
    ]);
    world.run(&["-p", "go"]).ok();
    assert_contains(world.provider.request(1).last_tool_result(), "done\n");
    assert_eq!(world.provider.request(2).last_tool_result(), "alive\n");
    wait_for("the child to end", || !is_running(&world.read("pid")));
}

#[test]
fn a_background_command_returns_at_once_and_writes_a_log() {
    let world = World::new();
    let server = Reply::call(
        "bash",
        json!({"command": "echo $$ >pid; echo up; sleep 300", "background": true}),
    );
    let look = Reply::bash("until grep -h up ~/.qi/agent/output/*.log; do sleep 0.01; done");
    world.provider.play([server, look, Reply::say("Done.")]);
    world.run(&["-p", "go"]).ok();
    assert_eq!(world.provider.request(2).last_tool_result(), "up\n");
    wait_for("the command to end", || !is_running(&world.read("pid")));
}

#[test]
fn a_command_has_no_terminal_editor_or_input_even_when_qi_has() {
    let world = World::new().with_env("EDITOR", "vi").with_env("PAGER", "less");
    let command =
        "cat; (: </dev/tty) 2>/dev/null || echo no terminal; echo $EDITOR $GIT_EDITOR $PAGER";
    world.provider.play([Reply::bash(command), Reply::say("Done.")]);
    let terminal =
        portable_pty::native_pty_system().openpty(portable_pty::PtySize::default()).unwrap();
    let mut qi = portable_pty::CommandBuilder::new(env!("CARGO_BIN_EXE_qi"));
    qi.args(["-p", "go"]);
    qi.cwd(&world.work);
    qi.env_clear();
    for (name, value) in &world.env {
        qi.env(name, value);
    }
    let mut child = terminal.slave.spawn_command(qi).unwrap();
    assert_eq!(world.provider.request(1).last_tool_result(), "no terminal\nfalse true cat\n");
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_command_may_be_longer_than_an_argument() {
    let command = format!("wc -c <<END\n{}\nEND", "x".repeat(199_999));
    assert_eq!(bash(&World::new(), &command).ok().trim(), "200000");
}
