//! A call's arguments are checked before anything runs.

use serde_json::json;

use super::call;
use crate::support::{Reply, World, assert_contains};

#[test]
fn bad_arguments_are_named_and_change_nothing() {
    let world = World::new();
    world.write("a", "keep");
    for (tool, args, reason) in [
        ("write", json!({"path": "a"}), "`content` is required"),
        ("write", json!({"path": "a", "content": null}), "`content` is required"),
        ("write", json!({"path": "a", "content": ["x"]}), "`content` must be of type string"),
        ("write", json!({"content": "x"}), "`path` is required"),
        ("edit", json!({"path": "a", "old_text": "keep"}), "`new_text` is required"),
        (
            "edit",
            json!({"path": "a", "old_text": "keep", "new_text": null}),
            "`new_text` is required",
        ),
        ("edit", json!({"path": "a", "new_text": "x"}), "`old_text` is required"),
        (
            "edit",
            json!({"path": "a", "edits": [{"old_text": "keep"}]}),
            "`edits[0].new_text` is required",
        ),
        ("read", json!({"path": "a", "start_line": "top"}), "`start_line` must be of type integer"),
        ("grep", json!({}), "`pattern` is required"),
        ("find", json!({}), "`pattern` is required"),
        ("clarify", json!({}), "`question` is required"),
        ("bash", json!({"command": " "}), "`command` is empty"),
    ] {
        call(&world, tool, args).fails_with(reason);
        assert_eq!(world.read("a"), "keep");
    }
}

#[test]
fn harmless_slips_are_forgiven() {
    let world = World::new();
    world.write("a", "one\ntwo\nthree\n");
    for (tool, args, result) in [
        ("read", json!({"path": "a", "start_line": "2", "end_line": 2.0}), "two\n"),
        ("read", json!({"file_path": "a", "startLine": 3, "end_line": null}), "three\n"),
        ("read", json!({"path": "a", "start_line": 3, "end_line": ""}), "three\n"),
        ("read", json!({"path": "a", "offset": 2, "limit": "1"}), "two\n"),
        ("read", json!({"path": "a", "limit": 1}), "one\n"),
        (
            "grep",
            json!({"pattern": "TWO", "ignore_case": "True", "path": "", "glob": ""}),
            "a:2:two\n",
        ),
        ("bash", json!({"cmd": "echo hi", "timeout": "30", "description": "greets"}), "hi\n"),
        (
            "edit",
            json!({"path": "a", "edits": r#"[{"oldText": "one", "newText": 1}]"#}),
            "Edited 1 place in a.",
        ),
    ] {
        assert_eq!(call(&world, tool, args).ok(), result);
    }
    assert_eq!(world.read("a"), "1\ntwo\nthree\n");
}

/// The scripted provider refuses any history whose arguments are not a JSON object.
#[test]
fn arguments_that_are_not_json_never_run_and_never_poison_the_session() {
    for arguments in [r#"{"command": "touch ran"#, "touch ran", "[1]"] {
        let world = World::new();
        let broken = Reply { calls: vec![("bash".into(), arguments.into())], ..Reply::default() };
        world.provider.play([broken, Reply::say("Sorry."), Reply::say("Still here.")]);
        world.run(&["-p", "go"]).ok();
        assert_contains(world.provider.request(1).last_tool_result(), "JSON");
        assert!(!world.work.join("ran").exists());
        assert_eq!(world.run(&["-p", "-c", "again"]).ok().stdout, "Still here.\n");
    }
}
