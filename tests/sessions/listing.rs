//! `qi sessions`.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::{chat, json_of, listed};
use crate::support::{Reply, Running, World, assert_contains};

fn titles(world: &World, args: &[&str]) -> Vec<Value> {
    let rows = json_of(world.run(&[&["sessions", "list", "--json"], args].concat()));
    rows.as_array().unwrap().iter().map(|row| row["title"].clone()).collect()
}

#[test]
fn the_list_is_newest_first_and_of_this_directory_unless_all() {
    let world = World::new();
    assert_eq!(titles(&world, &[]), [""; 0]);
    chat(&world, &[], "first\nprompt", "1");
    chat(&world, &["-n", "Named"], "second", "2");
    world.provider.play([Reply::say("3")]);
    Running::new(world.command(&["-p", "elsewhere"]).current_dir(world.root.join("tmp")))
        .finish()
        .ok();
    world.write(world.agent.join("sessions/junk.jsonl"), "not a session\n");
    assert_eq!(titles(&world, &[]), ["Named", "first prompt"]);
    assert_eq!(titles(&world, &["--all"]), ["elsewhere", "Named", "first prompt"]);
    let table = world.run(&["sessions"]).ok().stdout;
    assert!(
        table.starts_with(listed(&world)[0]["id"].as_str().unwrap())
            && table.ends_with("first prompt\n"),
        "{table}"
    );
}

#[test]
fn search_matches_what_was_said_and_not_the_files_own_keys() {
    let world = World::new();
    chat(&world, &[], "one", "Look in C:\\Temp for the \"Éclair\" (maybe).");
    chat(&world, &["-n", "Bakery"], "two", "nothing");
    for words in ["c:\\temp", "\"éclair\" (MAYBE"] {
        assert_eq!(titles(&world, &[words]), ["one"]);
    }
    assert_eq!(titles(&world, &["bakery"]), ["Bakery"]);
    assert_eq!(titles(&world, &["parentId"]), [""; 0]);
}

#[test]
fn a_long_first_prompt_still_gives_a_title() {
    let world = World::new();
    chat(&world, &["--session-id", "job"], &"日本語 ".repeat(3000), "ok");
    assert!(listed(&world)[0]["title"].as_str().unwrap().starts_with("日本語 日本語"));
}

#[test]
fn the_latest_name_is_listed_however_much_follows_it() {
    let world = World::new();
    let long = "word ".repeat(8000);
    chat(&world, &["-n", "draft"], "one", &long);
    world.run(&["-c", "-p", "/name final"]).ok();
    assert_eq!(titles(&world, &[]), ["final"]);
    chat(&world, &["-c"], "two", &long);
    assert_eq!(titles(&world, &[]), ["final"]);
    let id = listed(&world)[0]["id"].as_str().unwrap().to_owned();
    chat(&world, &["--fork", &id], "three", &long);
    assert_eq!(titles(&world, &[]), ["final", "final"]);
}

#[test]
fn show_prints_the_conversation_without_terminal_escapes() {
    let world = World::new();
    chat(&world, &["--session-id", "job"], "ask", "in \u{1b}[31mred\u{7}");
    assert_eq!(
        world.run(&["sessions", "show", "job"]).ok().stdout,
        "# ask\n\n## User\n\nask\n\n## Assistant\n\nin red\n"
    );
    let report = json_of(world.run(&["sessions", "show", "job", "--json"]));
    assert_eq!(report["entries"], json!(world.session()[1..]));
    assert_eq!(report["usage"]["total_tokens"], 110);
}

#[test]
fn rm_deletes_all_that_it_was_given_or_nothing() {
    let world = World::new();
    for id in ["a1", "b1", "c1"] {
        chat(&world, &["--session-id", id], id, "ok");
    }
    world.write("notes.txt", "mine");
    assert_contains(
        &world.run(&["sessions", "rm", "a1", "nope"]).exits(2).stderr,
        "no session `nope`",
    );
    assert_contains(
        &world.run(&["sessions", "rm", "a1", "notes.txt"]).exits(2).stderr,
        "not a qi session",
    );
    assert_eq!((world.session_files().len(), world.read("notes.txt")), (3, "mine".into()));
    assert_eq!(
        json_of(world.run(&["sessions", "rm", "a1", "b", "a", "--json"])),
        json!({"removed": ["a1", "b1"]})
    );
    assert_eq!(titles(&world, &[]), ["c1"]);
}

#[test]
fn a_large_folder_follows_files_that_are_added_replaced_and_deleted_by_hand() {
    let world = World::new();
    let put = |id: &str, cwd: &std::path::Path, age: u64| {
        let header = json!({"type": "session", "version": 3, "id": id, "title": id, "cwd": cwd});
        let draft = world.write(
            "draft",
            format!("{header}\n{}\n", json!({"type": "message", "role": "user", "content": id})),
        );
        let modified = SystemTime::now() - Duration::from_secs(age);
        std::fs::File::open(&draft).unwrap().set_modified(modified).unwrap();
        let path = world.agent.join(format!("sessions/1_{id}.jsonl"));
        std::fs::rename(draft, &path).map(|()| path).unwrap()
    };
    std::fs::create_dir(world.agent.join("sessions")).unwrap();
    for other in 0..300 {
        put(&format!("other{other}"), &world.root, 10);
    }
    put("oldest", &world.work, 900);
    let continued =
        || chat(&world, &["-c", "--no-session"], "hi", "ok").texts("user")[0].to_owned();
    assert_eq!([continued(), continued()], ["oldest", "oldest"]);
    let added = put("added", &world.work, 800);
    assert_eq!(continued(), "added");
    std::fs::remove_file(added).unwrap();
    put("other7", &world.work, 700);
    assert_eq!(titles(&world, &[]), ["other7", "oldest"]);
    world.write(world.agent.join("sessions/.directories-1"), "damaged ".repeat(99));
    assert_eq!((continued(), titles(&world, &["--all"]).len()), ("other7".into(), 301));
}

#[test]
fn a_prefix_that_fits_two_renamed_files_deletes_neither_and_a_pipe_is_passed_over() {
    let world = World::new();
    for (name, id) in [("one", "abc111"), ("two", "abc222")] {
        let header = json!({"type": "session", "version": 3, "id": id, "cwd": world.work});
        world.write(world.agent.join(format!("sessions/{name}.jsonl")), format!("{header}\n"));
    }
    let pipe = world.root.join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    std::os::unix::fs::symlink(pipe, world.agent.join("sessions/pipe.jsonl")).unwrap();
    assert_contains(&world.run(&["sessions", "rm", "abc"]).exits(2).stderr, "fits 2 sessions");
    assert_eq!(listed(&world).len(), 2);
}
