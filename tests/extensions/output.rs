//! Whatever an extension writes, stdout holds only qi's output.

use super::world_with;
use crate::support::{Reply, assert_contains};

#[test]
fn prints_descriptors_and_children_all_write_to_stderr() {
    let world = world_with(&["noisy"]);
    world.provider.play(["Answer.", "Answer."].map(Reply::say));
    let output = world.run(&["-p", "go"]).ok();
    assert_eq!(output.stdout, "Answer.\n");
    for way in ["print", "dunder", "descriptor", "child"] {
        for when in &["loading", "running", "leaving"] {
            assert_contains(&output.stderr, &format!("{way} {when}\n"));
        }
    }
    assert_eq!(
        world.run(&["--mode", "json", "go"]).ok().events().pop().unwrap()["kind"],
        "agent_end"
    );
}

#[test]
fn a_message_that_comes_first_keeps_stdout_clean_too() {
    let world = world_with(&["noisy"]);
    world.provider.play([Reply::say("Answer.")]);
    assert_eq!(world.run(&["go", "-p"]).ok().stdout, "Answer.\n");
}

#[test]
fn exit_functions_run_and_open_files_are_flushed() {
    let world = world_with(&["noisy"]);
    world.provider.play([Reply::say("Answer.")]);
    assert_contains(&world.run(&["-p", "go"]).ok().stderr, "print exiting");
    assert_eq!(world.read("left-open.txt"), "buffered");
}
