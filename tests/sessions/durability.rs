//! Kills, torn lines, rival writers and full disks.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{chat, entries, last_request, of_type};
use crate::support::{Gate, Reply, Running, World, assert_contains, wait_for};

const ROUNDS: usize = 4;

/// Runs qi until it has printed `lines` events and `delay` has passed. Returns every event that got
/// out.
fn kill_after(world: &World, flags: &[&str], lines: usize, delay: Duration) -> Vec<Value> {
    let mut child = world.command(&[flags, &["--mode", "json", "work"]].concat()).spawn().unwrap();
    let mut stdout =
        BufReader::new(child.stdout.take().unwrap()).split(b'\n').map_while(Result::ok);
    let mut printed: Vec<_> = stdout.by_ref().take(lines).collect();
    // The pause only spreads the kills between events; any length of it must pass.
    std::thread::sleep(delay);
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().code(), None, "qi ended before it was killed");
    printed.extend(stdout);
    printed.iter().filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

#[test]
fn two_hundred_random_kills_lose_nothing_that_was_reported() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut reported = 0;
    for kill in 0..200 {
        let world = World::new();
        world.write("big.txt", "a line of some length\n".repeat(1000));
        world.provider.answer_with(|request| {
            let round = request.texts("assistant").len();
            Some(match request.last_prompt() {
                "go on" => Reply::say("Resumed."),
                _ if round == ROUNDS => Reply::say("Never ends.").stall(),
                _ => Reply::say(&format!("Round {round}."))
                    .and_call("read", json!({"path": "big.txt"}))
                    .and_call("write", json!({"path": format!("{round}.txt"), "content": "x"}))
                    .and_call("bash", json!({"command": format!("echo {round}")})),
            })
        });
        let (first, again): (&[_], &[_]) = if kill % 2 == 0 {
            (&[], &["-c"])
        } else {
            (&["--session-id", "job"], &["--session", "job"])
        };
        // A round prints at least eight events.
        let lines = random.usize(1..=ROUNDS * 8);
        let delay = Duration::from_micros(random.u64(0..3000));
        let events = kill_after(&world, first, lines, delay);

        world.run(&[again, &["-p", "go on"]].concat()).ok();
        let request = world
            .provider
            .requests()
            .into_iter()
            .find(|request| request.last_prompt() == "go on")
            .unwrap();
        for event in &events {
            let has = |message: &Value| match event["kind"].as_str() {
                Some("tool_end") => message["tool_call_id"] == event["data"]["tool_call_id"],
                _ => message["role"] == "assistant",
            } && message["content"] == event["text"];
            if event["kind"] == "tool_end" || event["kind"] == "assistant_message" {
                assert!(request.messages().iter().any(has), "kill {kill} lost {event}");
                reported += 1;
            }
        }
    }
    assert!(reported > 1000, "only {reported} entries were checked");
}

#[test]
fn a_call_that_was_running_at_the_kill_is_answered_as_interrupted() {
    let world = World::new();
    let waits = "touch started; while [ -e started ]; do sleep 0.02; done";
    world.provider.play([Reply::bash(waits).and_call("ls", json!({}))]);
    let running = world.spawn(&["-p", "work"]);
    wait_for("the command", || world.work.join("started").exists());
    running.signal(Signal::KILL);
    running.finish().exits(-9);
    for prompt in ["go on", "and on"] {
        let request = chat(&world, &["-c"], prompt, "ok");
        assert_eq!(
            request.texts("tool").iter().filter(|result| result.contains("interrupted")).count(),
            2
        );
    }
}

#[test]
fn a_half_written_last_line_costs_only_itself() {
    let world = World::new();
    chat(&world, &[], "one", "1");
    let path = world.session_files().remove(0);
    let torn =
        [world.read(&path).as_bytes(), b"{\"type\":\"message\",\"content\":\"\xe6\x97"].concat();
    world.write(&path, &torn);
    world.provider.play([Reply::say("2")]);
    assert_contains(
        &world.run(&["-c", "-p", "two"]).ok().stderr,
        "skipped 1 damaged line (line 6)",
    );
    assert_eq!(chat(&world, &["-c"], "three", "3").texts("user"), ["one", "two", "three"]);
    assert!(std::fs::read(path).unwrap().starts_with(&[&torn[..], b"\n{"].concat()));
}

#[test]
fn a_line_damaged_in_the_middle_costs_only_itself() {
    for damage in [&b"\",,"[..], b"\xff\xfe", b"\\ud83d", b"\0\0"] {
        let world = World::new();
        chat(&world, &[], "one", "LOST");
        chat(&world, &["-c"], "two", "2");
        let path = world.session_files().remove(0);
        let whole = world.read(&path);
        let (before, after) = whole.split_once("LOST").unwrap();
        world.write(&path, [before.as_bytes(), damage, after.as_bytes()].concat());
        world.provider.play([Reply::say("3")]);
        assert_contains(&world.run(&["-c", "-p", "three"]).ok().stderr, "(line 5)");
        let request = last_request(&world);
        assert_eq!(
            (request.texts("user"), request.texts("assistant")),
            (vec!["one", "two", "three"], vec!["2"])
        );
    }
}

#[test]
fn a_second_writer_is_refused_and_offered_a_fork() {
    let world = World::new();
    let gate = Gate::default();
    world.provider.play([Reply::call("ls", json!({})), Reply::say("first").held_by(&gate)]);
    let first = world.spawn(&["-p", "one"]);
    world.provider.request(1);
    let id = world.session()[0]["id"].as_str().unwrap().to_owned();
    for args in
        [&["-c", "-p", "two"][..], &["--session-id", &id, "-p", "two"], &["sessions", "rm", &id]]
    {
        assert_contains(
            &world.run(args).exits(2).stderr,
            &format!("qi --fork {}", world.session_files()[0].display()),
        );
    }
    assert_contains(&world.run(&["sessions", "show", &id]).ok().stdout, "one");
    assert_eq!(chat(&world, &["--fork", &id], "two", "2").texts("user"), ["one", "two"]);
    gate.open();
    first.finish().ok();
    assert_eq!(chat(&world, &["--session", &id], "three", "3").texts("user"), ["one", "three"]);
}

#[test]
fn the_fork_offered_for_a_file_outside_the_folder_names_its_path() {
    let world = World::new();
    let path = world.write("my_copy.jsonl", super::fixture("plain-chat"));
    world.provider.play([Reply::say("first").stall()]);
    let _first = world.spawn(&["--session", "my_copy.jsonl", "-p", "one"]);
    world.provider.request(0);
    let refusal = world.run(&["--session", "my_copy.jsonl", "-p", "two"]).exits(2).stderr;
    assert_contains(&refusal, &format!("qi --fork {}", path.display()));
}

#[test]
fn unknown_entries_and_fields_survive_a_resume_and_a_fork() {
    let world = World::new();
    chat(&world, &["--session-id", "job"], "one", "1");
    let path = world.session_files().remove(0);
    let parent = world.session().pop().unwrap()["id"].clone();
    let strange =
        json!({"type": "hologram", "id": "h1", "parentId": parent, "content": ["kept", 1.5]});
    let extended = json!({"type": "message", "id": "h2", "parentId": "h1", "role": "user", "content": "two", "mood": 7});
    world.write(&path, format!("{}{strange}\n{extended}\n", world.read(&path)));
    assert_eq!(chat(&world, &["-c"], "three", "3").texts("user"), ["one", "two", "three"]);
    chat(&world, &["--fork", "job"], "four", "4");
    let kept = world
        .session_files()
        .into_iter()
        .map(entries)
        .filter(|all| all.contains(&strange) && all.contains(&extended));
    assert_eq!(kept.count(), 2);
}

fn with_small_disk(world: &World, args: &[&str]) -> Running {
    let shell = ["-c", "ulimit -f 16; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_qi")];
    Running::new(&mut world.command_for("sh", &[&shell, args].concat()))
}

#[test]
fn a_full_disk_stops_the_run_and_leaves_the_session_whole() {
    let world = World::new();
    chat(&world, &[], "one", "1");
    world.provider.play([Reply::say(&"long ".repeat(10_000))
        .and_call("write", json!({"path": "ran", "content": ""}))]);
    assert_contains(
        &with_small_disk(&world, &["-c", "-p", "two"]).finish().exits(1).stderr,
        "cannot save the session",
    );
    assert!(!world.work.join("ran").exists());
    assert_eq!(of_type(&world.session(), "message").len(), 3);
    assert_eq!(chat(&world, &["-c"], "three", "3").texts("user"), ["one", "two", "three"]);
}

#[test]
fn a_disk_too_full_for_the_first_reply_leaves_the_prompt_and_no_half_entry() {
    let world = World::new();
    world.provider.play([Reply::say(&"long ".repeat(10_000))]);
    assert_contains(
        &with_small_disk(&world, &["-p", "one"]).finish().exits(1).stderr,
        "cannot save the session",
    );
    assert_eq!(world.session().last().unwrap()["content"], "one");
}

#[test]
fn reading_changes_no_file() {
    let world = World::new();
    let old = format!("{}{{\"type\":\"mess", super::fixture("v1-linear"));
    let path = world.write(world.agent.join("sessions/20260801T100000_0a1b2c3d4e5f.jsonl"), &old);
    let modified = || path.metadata().unwrap().modified().unwrap();
    let before = modified();
    world.run(&["sessions", "list", "--all", "calc"]).ok();
    world.run(&["sessions", "show", "0a1b"]).ok();
    world.run(&["--session", "0a1b", "--export", "out.html"]).ok();
    world.run(&["--session", "0a1b", "-p", "/session"]).ok();
    chat(&world, &["--fork", "0a1b"], "hi", "ok");
    assert_eq!((world.read(&path), modified()), (old, before));
}
