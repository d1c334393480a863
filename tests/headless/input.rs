//! The message: arguments, `@file` and standard input.

use std::io::Write;
use std::process::Stdio;

use rustix::process::Signal;

use super::{last_request, sent, utf16};
use crate::support::{Reply, Running, World, assert_contains, wait_for};

const LIMIT: usize = 16 << 20;

#[test]
fn piped_text_comes_first_then_files_then_words() {
    let world = World::new();
    world.write("my notes.txt", utf16("noté\n"));
    world.provider.play([Reply::say("Done.")]);
    world.run_with_input(&["sum", "@my notes.txt", "-p", "up", "--", "-nt"], "piped\n").ok();
    let expected = "piped\n\n<file name=\"my notes.txt\">\nnoté\n</file>\n\nsum up -nt";
    assert_eq!(last_request(&world).last_prompt(), expected);
}

#[test]
fn piped_text_alone_is_a_message_and_needs_no_flag() {
    let world = World::new();
    world.provider.play([Reply::say("Done.")]);
    assert_eq!(world.run_with_input(&[], utf16("héllo\r\n")).ok().stdout, "Done.\n");
    assert_eq!(last_request(&world).last_prompt(), "héllo");
}

#[test]
fn a_sentence_may_begin_with_an_at_sign() {
    assert_eq!(sent(&World::new(), &["@alice asked me to"]).last_prompt(), "@alice asked me to go");
}

#[test]
fn input_that_cannot_be_used_is_refused_before_any_request() {
    let world = World::new();
    world.write("blob", [1, 0, 2]);
    std::fs::File::create(world.work.join("huge")).unwrap().set_len(1 << 30).unwrap();
    world.write("half", "x".repeat(LIMIT / 2 + 1));
    for (files, reason) in [
        (&["@gone"][..], "cannot attach @gone"),
        (&["@blob"], "neither text nor"),
        (&["@huge"], "16 MiB"),
        (&["@half", "@half"], "16 MiB"),
    ] {
        assert_contains(&world.run(&[files, &["-p", "go"]].concat()).exits(2).stderr, reason);
    }
    assert_contains(&world.run_with_input(&["-p", "go"], [1, 0, 2]).exits(2).stderr, "not text");
    assert!(world.provider.requests().is_empty() && world.session_files().is_empty());
}

#[test]
fn too_much_piped_input_is_refused_without_waiting_for_its_end() {
    let world = World::new();
    let mut running = Running::new(world.command(&["-p", "go"]).stdin(Stdio::piped()));
    let mut stdin = running.child.stdin.take().unwrap();
    stdin.write_all(&vec![b'x'; LIMIT + 1]).unwrap();
    assert_contains(&running.finish().exits(2).stderr, "16 MiB");
}

#[test]
fn a_silent_pipe_is_remarked_on_once_and_loses_nothing() {
    let worlds = ["", "early "].map(|early| {
        let world = World::new();
        world.provider.play([Reply::say("Done.")]);
        let running = Running::new(world.command(&["-p", "go"]).stdin(Stdio::piped()));
        running.child.stdin.as_ref().unwrap().write_all(early.as_bytes()).unwrap();
        (world, running, early)
    });
    for (world, mut running, early) in worlds {
        wait_for("the remark", || running.stderr().contains("--no-stdin"));
        running.child.stdin.take().unwrap().write_all(b"late").unwrap();
        assert_eq!(running.finish().ok().stderr.lines().count(), 1);
        assert_eq!(last_request(&world).last_prompt(), format!("{early}late\n\ngo"));
    }
}

#[test]
fn no_stdin_leaves_an_open_pipe_alone() {
    let world = World::new();
    world.provider.play([Reply::say("Done.")]);
    let mut running =
        Running::new(world.command(&["-p", "--no-stdin", "go"]).stdin(Stdio::piped()));
    let _open = running.child.stdin.take();
    assert_eq!(running.finish().ok().stderr, "");
}

#[test]
fn a_signal_ends_the_wait_for_input() {
    let world = World::new();
    let mut running = Running::new(world.command(&["--mode", "json", "go"]).stdin(Stdio::piped()));
    let mut stdin = running.child.stdin.take().unwrap();
    // More than a pipe holds, so qi is reading by the time that this returns.
    stdin.write_all(&vec![b'x'; 2 << 20]).unwrap();
    running.signal(Signal::TERM);
    assert_eq!(
        running.finish().exits(143).events().pop().unwrap()["data"]["stop_reason"],
        "aborted"
    );
}
