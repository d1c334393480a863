//! Which session a run goes into, and when its file appears.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{chat, entries, listed, of_type};
use crate::support::{Reply, Running, World, assert_contains};

#[test]
fn a_command_alone_leaves_no_file() {
    let world = World::new();
    world.run(&["-p", "/session"]).ok();
    assert!(world.session_files().is_empty());
}

#[test]
fn a_name_or_an_id_creates_the_file_before_any_reply() {
    for flags in [["-n", "release"], ["--session-id", "release"]] {
        let world = World::new();
        world.provider.play([Reply::fail(400, "no")]);
        world.run(&[&flags[..], &["-p", "hello"]].concat()).exits(1);
        assert_eq!(of_type(&world.session(), "message")[0]["content"], "hello");
    }
}

#[test]
fn only_the_owner_can_read_a_session() {
    let world = World::new();
    chat(&world, &[], "hello", "hi");
    assert_eq!(world.session_files()[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn no_session_writes_nothing_even_when_it_continues_one() {
    let world = World::new();
    chat(&world, &["--no-session", "-n", "named"], "zero", "0");
    assert!(world.session_files().is_empty());
    chat(&world, &[], "one", "1");
    let before = world.session();
    assert_eq!(chat(&world, &["--no-session", "-c"], "two", "2").texts("user"), ["one", "two"]);
    assert_eq!(world.session(), before);
}

#[test]
fn continue_takes_the_newest_session_of_this_directory() {
    let world = World::new();
    chat(&world, &["-c"], "older", "1");
    chat(&world, &[], "newer", "2");
    world.provider.play([Reply::say("3")]);
    Running::new(world.command(&["-p", "elsewhere"]).current_dir(world.root.join("tmp")))
        .finish()
        .ok();
    assert_eq!(chat(&world, &["-c"], "again", "4").texts("user"), ["newer", "again"]);
}

#[test]
fn a_resumed_request_starts_with_the_same_messages() {
    let world = World::new();
    world.write("a.txt", "é \"quoted\"\n");
    let call =
        Reply::say("Reading.").and_call("read", json!({"path": "a.txt"})).and_call("ls", json!({}));
    world.provider.play([call.thinking("Where is it?")]);
    let before = chat(&world, &[], "look", "seen");
    let after = chat(&world, &["-c"], "more", "done");
    assert_eq!(after.messages()[..before.messages().len()], *before.messages());
    assert_eq!(after.json["tools"], before.json["tools"]);
}

#[test]
fn a_session_is_found_by_id_prefix_file_name_or_path() {
    let world = World::new();
    chat(&world, &[], "first", "1");
    let path = world.session_files().remove(0);
    let id = world.session()[0]["id"].as_str().unwrap().to_owned();
    for reference in
        [&id, &id[..6], path.file_name().unwrap().to_str().unwrap(), path.to_str().unwrap()]
    {
        assert_eq!(chat(&world, &["--session", reference], "again", "2").texts("user")[0], "first");
    }
    assert_eq!(world.session_files(), [path]);
}

#[test]
fn a_missing_ambiguous_or_foreign_session_is_a_usage_error() {
    let world = World::new();
    chat(&world, &["--session-id", "job-1"], "one", "1");
    chat(&world, &["--session-id", "job-2"], "two", "2");
    world.write("data.jsonl", "{\"type\":\"row\"}\n");
    let cases = [
        (["--session", "nope"], "there is no session `nope`"),
        (["--fork", "job"], "fits 2 sessions"),
        (["--session", "data.jsonl"], "is not a qi session"),
        (["--session-id", "../out"], "letters, digits"),
    ];
    for (flags, message) in cases {
        assert_contains(&world.run(&[&flags[..], &["-p", "hi"]].concat()).exits(2).stderr, message);
    }
    assert_eq!(world.read("data.jsonl"), "{\"type\":\"row\"}\n");
}

#[test]
fn session_id_means_exactly_that_id() {
    let world = World::new();
    chat(&world, &["--session-id", "ci_v1.20"], "long", "1");
    assert_eq!(chat(&world, &["--session-id", "ci_v1.2"], "short", "2").texts("user"), ["short"]);
    assert_eq!(
        chat(&world, &["--session-id", "ci_v1.2"], "again", "3").texts("user"),
        ["short", "again"]
    );
    assert_eq!(chat(&world, &["--session", "ci_v1.2"], "more", "4").texts("user")[0], "short");
}

#[test]
fn the_session_dir_flag_wins_over_the_setting() {
    let world = World::new();
    world.settings(json!({"sessionDir": world.root.join("set")}));
    chat(&world, &[], "by setting", "1");
    chat(&world, &["--session-dir", "flag"], "by flag", "2");
    assert_eq!(
        chat(&world, &["-c", "--session-dir", "flag"], "on", "3").texts("user"),
        ["by flag", "on"]
    );
    let files = |folder: &str| world.root.join(folder).read_dir().unwrap().count();
    assert_eq!((files("set"), files("work/flag"), world.session_files().len()), (1, 1, 0));
}

#[test]
fn a_fork_keeps_the_ids_names_its_parent_and_leaves_it_alone() {
    let world = World::new();
    chat(&world, &["--session-id", "base"], "one", "1");
    let path = world.session_files().remove(0);
    let before = world.session();
    assert_eq!(
        chat(&world, &["--fork", "base", "-n", "trial"], "two", "2").texts("user"),
        ["one", "two"]
    );
    let fork = listed(&world).remove(0);
    assert_eq!((&fork["name"], &fork["parent"]), (&json!("trial"), &json!(path)));
    assert_eq!(entries(fork["path"].as_str().unwrap())[1..before.len()], before[1..]);
    assert_eq!(entries(path), before);
}

#[test]
fn clone_copies_the_branch_and_fork_stops_before_a_prompt() {
    for (command, prompts) in [
        ("/clone", &["one", "two", "next"][..]),
        ("/fork 2", &["one", "next"]),
        ("/fork 1", &["next"]),
    ] {
        let world = World::new();
        chat(&world, &["--session-id", "base"], "one", "1");
        chat(&world, &["-c"], "two", "2");
        world.run(&["-c", "-p", command]).ok();
        assert_eq!(chat(&world, &["-c"], "next", "3").texts("user"), prompts);
        assert_eq!(world.session_files().len(), 2);
    }
}

#[test]
fn a_fork_of_a_session_with_an_id_is_titled_by_its_first_prompt() {
    let world = World::new();
    chat(&world, &["--session-id", "base"], "one", "1");
    chat(&world, &["--session", "base"], "two", "2");
    chat(&world, &["--fork", "base"], "three", "3");
    assert_eq!(listed(&world)[0]["title"], "one");
}

#[test]
fn the_model_and_level_come_back_unless_a_flag_names_others() {
    let world = World::new();
    world.mock(
        json!({"models": [{"id": "m", "reasoning": true}, {"id": "deep", "reasoning": true}]}),
    );
    let used = |flags: &[&str]| {
        let request = chat(&world, flags, "hi", "ok").json;
        json!([request["model"], request["reasoning_effort"]])
    };
    assert_eq!(used(&["--model", "mock/deep", "--thinking", "high"]), json!(["deep", "high"]));
    assert_eq!(used(&["-c"]), json!(["deep", "high"]));
    assert_eq!(of_type(&world.session(), "model_change").len(), 1);
    assert_eq!(used(&["-c", "--thinking", "low"]), json!(["deep", "low"]));
    assert_eq!(used(&["-c", "--model", "mock/m"]), json!(["m", "low"]));
    assert_eq!(used(&["-c"]), json!(["m", "low"]));
}
