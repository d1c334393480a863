//! Peak memory does not follow the size of a file, of a command's output, or of a reader's backlog.

use std::io::{Read, Seek, Write};

use serde_json::json;

use super::last_request;
use crate::support::{Gate, Reply, Running, World, assert_contains};

const BOUND: u64 = 20 << 20;

/// Peak RSS less the program's own code, which in a debug build is most of it.
fn peak(running: &Running) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", running.child.id())).unwrap();
    let bytes = |name: &str| {
        let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
    };
    bytes("VmHWM:").saturating_sub(bytes("RssFile:"))
}

/// Makes one call, checks the peak while qi waits for the answer, and returns the call's result.
#[track_caller]
fn bounded(world: &World, call: Reply) -> String {
    let gate = Gate::default();
    world.provider.play([call, Reply::say("Done.").held_by(&gate)]);
    let next = world.provider.requests().len() + 1;
    let running = world.spawn(&["--mode", "json", "go"]);
    world.provider.request(next);
    assert!(peak(&running) < BOUND, "{} bytes", peak(&running));
    gate.open();
    running.finish().ok();
    last_request(world).last_tool_result().into()
}

#[test]
fn a_command_may_print_a_gigabyte() {
    let world = World::new();
    assert_contains(
        &bounded(&world, Reply::bash("yes | head -c 1000000000")),
        "The middle of 1000000000 bytes",
    );
    let saved = qi::internal::files::children(&world.agent.join("output"));
    assert_eq!(saved[0].metadata().unwrap().len(), 64 << 20);
}

#[test]
fn lines_are_read_from_either_side_of_a_hole_in_a_gigabyte_file() {
    let world = World::new();
    let mut file = std::fs::File::options()
        .write(true)
        .open(world.write("big", "line\n".repeat(1000)))
        .unwrap();
    file.seek(std::io::SeekFrom::Start(64 << 20))
        .and_then(|_| file.write_all(b"\nbeyond\n"))
        .unwrap();
    file.set_len(1 << 30).unwrap();
    assert_eq!(
        bounded(&world, Reply::call("read", json!({"path": "big", "end_line": 5}))),
        "line\n".repeat(5)
    );
    let far = json!({"path": "big", "start_line": 1002, "end_line": 1002});
    assert_eq!(bounded(&world, Reply::call("read", far)), "beyond\n");
}

#[test]
fn grep_holds_no_more_than_it_can_show() {
    let world = World::new();
    world.write("big", (format!("{}\n", "x".repeat(399)).repeat(99) + "hit\n").repeat(1200));
    let everything = json!({"pattern": "hit", "context": 50, "max_count": 5000});
    assert_contains(&bounded(&world, Reply::call("grep", everything)), "big:100:hit");
}

#[test]
fn thousands_of_deltas_for_a_lagging_reader_give_linear_output() {
    let world = World::new();
    let gate = Gate::default();
    let pieces: Vec<_> = (0..10_000).map(|n| format!("{n:09} ")).collect();
    world.provider.play([Reply::pieces(&pieces).held_by(&gate)]);
    let (mut reader, writer) = std::io::pipe().unwrap();
    let running = Running::new(world.command(&["--mode", "json", "go"]).stdout(writer));
    // Reads this small keep the pipe full.
    let mut stream = String::new();
    while !stream.ends_with("000009999") {
        assert!((&mut reader).take(1).read_to_string(&mut stream).unwrap() > 0);
    }
    assert!(peak(&running) < BOUND);
    gate.open();
    reader.read_to_string(&mut stream).unwrap();
    running.finish().ok();
    let events = stream.lines().map(|line| line.parse::<serde_json::Value>().unwrap());
    let deltas: Vec<_> = events.filter(|event| event["kind"] == "text_delta").collect();
    assert_eq!(
        deltas.iter().map(|event| event["text"].as_str().unwrap()).collect::<String>(),
        pieces.concat()
    );
    assert!(stream.len() < 150 * pieces.len());
}
