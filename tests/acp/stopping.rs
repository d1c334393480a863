//! Cancelling, closing and leaving.

use rustix::process::Signal;
use serde_json::json;

use super::client::Client;
use crate::support::{Reply, World, assert_contains, is_running, wait_for};

const SLEEPER: &str = "sleep 300 & echo $! >new; mv new pid; wait";

#[test]
fn a_cancel_keeps_the_partial_answer_and_drops_waiting_prompts() {
    let world = World::new();
    world.provider.play([Reply::say("Half of").stall(), Reply::say("Done.")]);
    let (mut client, session) = Client::with_session(&world, &[]);
    let first = client.begin(&session, "first");
    let waiting = client.begin(&session, "waiting");
    client.wait_for_text("Half of");
    client.cancel(&session);
    let next = client.begin(&session, "next");
    client.wait(&first).stops("cancelled");
    client.wait(&waiting).stops("cancelled");
    client.wait(&next).stops("end_turn");
    let request = world.provider.request(1);
    assert_eq!(request.texts("user"), ["first", "next"]);
    assert_contains(request.texts("assistant")[0], "Half of");
}

#[test]
fn a_cancel_right_behind_its_prompt_is_never_lost() {
    let world = World::new();
    world.provider.answer_with(|_| Some(Reply::say("Wait").stall()));
    let (mut client, session) = Client::with_session(&world, &[]);
    for _ in 0..20 {
        let id = client.begin(&session, "go");
        client.cancel(&session);
        client.wait(&id).stops("cancelled");
    }
}

#[test]
fn the_end_of_stdin_or_a_signal_saves_the_run_and_leaves_no_process() {
    for by_signal in [false, true] {
        let world = World::new();
        world.provider.play([Reply::bash(SLEEPER)]);
        let (mut client, session) = Client::with_session(&world, &[]);
        client.begin(&session, "go");
        wait_for("the command", || world.work.join("pid").exists());
        let output = if by_signal {
            client.running.signal(Signal::TERM);
            client.running.finish().exits(143)
        } else {
            client.finish()
        };
        assert_eq!(output.events().pop().unwrap()["result"]["stopReason"], "cancelled");
        wait_for("the grandchild to end", || !is_running(&world.read("pid")));
        assert_contains(&json!(world.session()).to_string(), "interrupted");
    }
}

#[test]
fn closing_a_session_ends_its_processes_and_no_others() {
    let world = World::new();
    let mut client = Client::start(&world, &[]);
    let sessions = ["a", "b"].map(|name| {
        world.provider.play([
            Reply::bash(&format!("sleep 300 >/dev/null 2>&1 & echo $! >{name}")),
            Reply::say("Up."),
        ]);
        let session = client.open(&world.work);
        client.prompt(&session, "go").stops("end_turn");
        client.prompt(&session, "/reload").stops("end_turn");
        session
    });
    client.call("session/close", json!({"sessionId": sessions[0]})).result();
    wait_for("the first to end", || !is_running(&world.read("a")));
    assert!(is_running(&world.read("b")));
    client.prompt(&sessions[0], "go").fails(-32002, &sessions[0]);
    world.provider.play([Reply::say("Free.")]);
    world.run(&["-p", "--session", &sessions[0], "go"]).ok();
    client.finish();
    wait_for("the second to end", || !is_running(&world.read("b")));
}
