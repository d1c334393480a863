//! Which files the file tools may touch.

use serde_json::json;

use super::{call, call_with, shell};
use crate::support::{World, assert_contains};

fn world_with_a_neighbour() -> World {
    let world = World::new();
    world.write("../work-other/a", "private");
    shell(
        &world,
        "ln -s ../work-other door; ln -s ../work-other/a window; ln -s ../work-other/new dangling",
    );
    world
}

#[test]
fn no_path_or_link_leads_out_of_the_working_directory() {
    let world = world_with_a_neighbour();
    let absolute = world.root.join("work-other/a");
    for path in [
        "../work-other/a",
        absolute.to_str().unwrap(),
        "door/a",
        "window",
        "dangling",
        "no/../door/new",
    ] {
        for (tool, args) in [
            ("read", json!({"path": path})),
            ("ls", json!({"path": path})),
            ("find", json!({"path": path, "pattern": "a"})),
            ("grep", json!({"path": path, "pattern": "a"})),
            ("write", json!({"path": path, "content": "x"})),
            ("edit", json!({"path": path, "old_text": "private", "new_text": "x"})),
        ] {
            call(&world, tool, args).fails_with("outside the working directory");
        }
    }
    assert_eq!(world.read(&absolute), "private");
    assert!(!world.root.join("work-other/new").exists());
}

#[test]
fn a_search_follows_no_link() {
    let world = world_with_a_neighbour();
    assert_eq!(call(&world, "grep", json!({"pattern": "private"})).ok(), "No matches.");
    assert_eq!(call(&world, "find", json!({"pattern": "*"})).ok(), "dangling\ndoor\nwindow\n");
}

#[test]
fn add_dir_opens_one_more_folder() {
    let world = world_with_a_neighbour();
    call_with(
        &world,
        &["--add-dir", "../work-other"],
        "write",
        json!({"path": "door/a", "content": "shared"}),
    )
    .ok();
    assert_eq!(world.read("window"), "shared");
    assert_contains(world.provider.request(0).system(), "work-other");
    assert_contains(
        &world.run(&["-p", "--add-dir", "gone", "go"]).exits(2).stderr,
        "no such folder",
    );
}

#[test]
fn stored_keys_are_out_of_reach_even_inside_an_allowed_folder() {
    let world = World::new();
    let store = world
        .write(world.agent.join("auth.json"), r#"{"mock": {"type": "api_key", "key": "short"}}"#);
    let flags = ["--add-dir", "~", "--sandbox", "off"];
    call_with(&world, &flags, "read", json!({"path": store})).fails_with("holds qi's credentials");
    assert_eq!(
        call_with(&world, &flags, "grep", json!({"pattern": "api_ke[y]\"", "path": "~"})).ok(),
        "No matches."
    );
}
