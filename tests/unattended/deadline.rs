//! `--max-time` and an abort bind everything around a run too.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use super::{facts, stream};
use crate::support::{Reply, Running, World, assert_contains, is_running, wait_for};

#[test]
fn the_time_runs_while_standard_input_stays_open() {
    let world = World::new();
    let mut running = Running::new(
        world.command(&["--mode", "json", "--max-time", "0.2", "go"]).stdin(Stdio::piped()),
    );
    let _open = running.child.stdin.take();
    let run = running.finish().exits(3);
    assert_eq!(
        (facts(&run, "budget", "limit"), facts(&run, "agent_end", "stop_reason")),
        (vec![json!("time")], vec![json!("budget")])
    );
}

#[test]
fn the_time_runs_while_nobody_reads_the_events() {
    let world = World::new();
    world.provider.answer_with(|_| Some(Reply::say(&"word ".repeat(100_000))));
    let (_unread, pipe) = std::io::pipe().unwrap();
    let running =
        Running::new(world.command(&["--mode", "json", "--max-time", "1", "go"]).stdout(pipe));
    assert_contains(&running.finish().exits(3).stderr, "time budget");
}

#[cfg(feature = "python")]
#[test]
fn the_time_runs_while_an_extension_blocks() {
    for (place, codes) in [
        ("register", &[3][..]),
        ("session_start", &[3]),
        ("agent_settled", &[0, 3]),
        ("session_shutdown", &[0, 3]),
    ] {
        let world = World::new();
        let body = if place == "register" {
            "time.sleep(600)".into()
        } else {
            format!("api.on('{place}', lambda *_: time.sleep(600))")
        };
        world.write(
            world.agent.join("extensions/slow/extension.py"),
            format!("import time\ndef register(api):\n    {body}\n"),
        );
        world.provider.answer_with(|_| Some(Reply::say("Done.")));
        let run = stream(&world, &["--max-time", "1"]);
        assert!(codes.contains(&run.code), "{place}: {run:#?}");
        assert_eq!(run.events().pop().unwrap()["kind"], "agent_end");
    }
}

#[test]
fn a_server_that_never_lists_its_tools_again_cannot_hold_the_run() {
    let world = World::new();
    let server =
        json!({"directTools": true, "requestTimeoutMs": 600_000, "env": {"MUTE_ONCE_GROWN": "1"}});
    crate::mcp::declare(&world, "s", server);
    world.provider.play([Reply::call("mcp__s__grow", json!({}))]);
    let running = world.spawn(&["--mode", "json", "go"]);
    wait_for("the second listing", || !crate::mcp::logged(&world, "s", "mute").is_empty());
    running.signal(Signal::INT);
    assert_eq!(facts(&running.finish().exits(130), "agent_end", "stop_reason"), ["aborted"]);
}

#[test]
fn keep_alives_do_not_count_as_an_answer() {
    use std::io::Write;
    for ping in [": ping\n\n", "event: ping\ndata: {\"type\": \"ping\"}\n\n", " "] {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let world = World::new();
        world.mock(json!({"baseUrl": format!("http://{}/v1", listener.local_addr().unwrap())}));
        world.settings(json!({"retry": {"enabled": false, "provider": {"timeoutMs": 300}}}));
        let running = world.spawn(&["-p", "go"]);
        let (mut socket, _) = listener.accept().unwrap();
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        wait_for("the hang-up", || socket.write_all(ping.as_bytes()).is_err());
        assert_contains(&running.finish().exits(75).stderr, "stalled");
    }
}

/// `timeout` puts itself in a process group of its own, unless bash becomes it.
const ESCAPING: &str = "timeout 300 sh -c 'echo $$ >new; mv new pid; exec sleep 300' 2>&1 | cat";

#[test]
fn a_child_in_a_group_of_its_own_ends_with_the_timeout() {
    let world = World::new();
    let command = format!("({ESCAPING}) & until [ -e pid ]; do :; done");
    let timed = Reply::call("bash", json!({"command": ESCAPING, "timeout": 2}));
    world.provider.play([
        timed,
        Reply::bash(&format!("mv pid first; {command}")),
        Reply::say("Done.").stall(),
    ]);
    let running = world.spawn(&["-p", "go"]);
    world.provider.request(2);
    wait_for("the first child's end", || !is_running(&world.read("first")));
    assert!(is_running(&world.read("pid")), "what a finished command left lives as long as qi");
    running.signal(Signal::TERM);
    wait_for("the second child's end", || !is_running(&world.read("pid")));
}

#[test]
fn a_child_in_a_group_of_its_own_ends_with_qi_and_a_daemon_does_not() {
    for signal in [Signal::INT, Signal::KILL] {
        let world = World::new();
        let daemon = "setsid sh -c 'echo $$ >daemon; until [ -e stop ] || [ ! -e daemon ]; do \
                      sleep 0.05; done' >/dev/null 2>&1 &";
        world
            .provider
            .play([Reply::bash(&format!("{daemon} until [ -s daemon ]; do :; done; {ESCAPING}"))]);
        let running = world.spawn(&["-p", "go"]);
        wait_for("the command", || world.work.join("pid").exists());
        running.signal(signal);
        wait_for("the child's end", || !is_running(&world.read("pid")));
        assert!(is_running(&world.read("daemon")));
        world.write("stop", "");
    }
}

#[test]
fn a_background_command_that_fails_is_reported_at_once_or_with_a_later_result() {
    let world = World::new();
    let background =
        |command: &str| Reply::call("bash", json!({"command": command, "background": true}));
    world.provider.answer_with(move |request| {
        let results = request.texts("tool").concat();
        Some(match request.texts("tool").len() {
            0 => background("no-such-server"),
            1 => background("until [ -e stop ]; do sleep 0.01; done; exit 9"),
            _ if results.contains("exit status: 127")
                && results.contains("has failed (exit status: 9)") =>
            {
                Reply::say("Seen.")
            }
            _ => Reply::bash("touch stop"),
        })
    });
    assert_eq!(world.run(&["-p", "go"]).ok().stdout, "Seen.\n");
}
