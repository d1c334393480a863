//! Which tools the model is offered.

use serde_json::json;

use super::{call_with, sent};
use crate::support::{World, assert_contains};

#[test]
fn flags_choose_the_tools() {
    let world = World::new();
    for (flags, offered) in [
        (&[][..], "read ls find grep write edit bash clarify"),
        (&["-t", "bash, read"], "read bash"),
        (&["-xt", "write,edit,bash"], "read ls find grep clarify"),
        (&["-t", "read,ls", "-xt", "ls"], "read"),
        (&["-nt"], ""),
        (&["-nbt"], ""),
    ] {
        assert_eq!(sent(&world, flags).tool_names().join(" "), offered);
    }
}

#[test]
fn default_tools_apply_unless_a_flag_names_others() {
    let world = World::new();
    world.settings(json!({"defaultTools": ["read", "grep"]}));
    assert_eq!(sent(&world, &[]).tool_names(), ["read", "grep"]);
    assert_eq!(sent(&world, &["-t", "bash"]).tool_names(), ["bash"]);
}

#[test]
fn a_withheld_tool_does_not_run_when_called_anyway() {
    let world = World::new();
    call_with(&world, &["-xt", "bash"], "bash", json!({"command": "touch ran"}))
        .fails_with("no tool `bash`");
    assert!(!world.work.join("ran").exists());
}

#[test]
fn a_misspelt_tool_stops_the_run() {
    assert_contains(
        &World::new().run(&["-p", "-xt", "bsah", "go"]).exits(2).stderr,
        "Did you mean `bash`?",
    );
}
