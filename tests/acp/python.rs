//! Sessions with Python extensions, each of which runs in a process of its own.

use serde_json::json;

use super::client::Client;
use crate::support::{Reply, World, assert_contains, is_running, wait_for};

const NOISY: &str = r#"
import os, pathlib, sys

def register(qi):
    print("noise", repr(sys.stdin.read()), flush=True)
    pathlib.Path("pid").write_text(str(os.getpid()))
"#;

#[test]
fn each_session_has_an_interpreter_that_ends_with_it() {
    let world = World::new();
    let other = world.root.join("other");
    world.write(other.join("file"), "");
    world.write(world.agent.join("extensions/noisy/extension.py"), NOISY);
    world.provider.play([
        Reply::bash("touch made"),
        Reply::say("Done."),
        Reply::say("Wait").stall(),
    ]);
    let (mut client, first) = Client::with_session(&world, &["--confirm"]);
    let second = client.open(&other);
    let id = client.begin(&second, "go");
    client.choose(&client.question(0), "yes");
    assert_eq!(client.wait(&id).stops("end_turn").answer(), "Done.");
    assert!(other.join("made").exists());

    let loaded = client.call("session/load", json!({"sessionId": second, "cwd": other}));
    assert_eq!(loaded.answer(), "Done.");
    client.call("session/close", json!({"sessionId": second})).result();
    assert!(!is_running(&world.read(other.join("pid"))));
    let id = client.begin(&first, "go");
    client.wait_for_text("Wait");
    client.cancel(&first);
    client.wait(&id).stops("cancelled");
    assert_contains(&client.finish().stderr, "noise ''");
    assert!(!is_running(&world.read("pid")));
}

#[test]
fn a_broken_extension_or_a_dead_process_costs_one_session() {
    let world = World::new();
    let extension =
        world.write(world.agent.join("extensions/one/extension.py"), "raise ValueError('broken')");
    let mut client = Client::start(&world, &[]);
    client.call("session/new", json!({"cwd": world.work})).fails(-32603, "broken");
    world.write(extension, NOISY);
    let session = client.open(&world.work);
    world.provider.play([Reply::say("Saved."), Reply::say("Wait").stall()]);
    client.prompt(&session, "first").stops("end_turn");
    let id = client.begin(&session, "go");
    client.wait_for_text("Wait");
    let pid = rustix::process::Pid::from_raw(world.read("pid").parse().unwrap()).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
    client.wait(&id).fails(-32603, "has ended");
    wait_for("the hang-up", || world.provider.hang_ups() == 1);
    client.prompt(&session, "go").fails(-32603, "has ended");
    let loaded = client.call("session/load", json!({"sessionId": session, "cwd": world.work}));
    assert_eq!(loaded.answer(), "Saved.");
    client.finish();
}

#[test]
fn a_child_run_shows_its_calls_but_stays_out_of_the_answer() {
    let world = World::new();
    world.write(
        world.agent.join("extensions/child/extension.py"),
        include_str!("../extensions/fixtures/child.py"),
    );
    world.write(
        world.agent.join("extensions/child/probe.py"),
        include_str!("../extensions/fixtures/probe.py"),
    );
    world.provider.play([Reply::call("delegate", json!({})), Reply::bash("echo one")]);
    world.provider.play([Reply::say("The child's answer."), Reply::say("Done.")]);
    let (mut client, session) = Client::with_session(&world, &[]);
    let turn = client.prompt(&session, "go").stops("end_turn");
    assert_eq!(turn.answer(), "Done.");
    assert_contains(turn.updates("tool_call")[1]["title"].as_str().unwrap(), ": bash echo one");
    client.finish();
}
