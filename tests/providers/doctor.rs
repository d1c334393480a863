//! `qi doctor`.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{KEY, blank_world};
use crate::support::{Running, World, assert_contains};

/// The fix of the only problem.
fn fix(world: &World) -> String {
    let report: Value = world.run(&["doctor", "--json"]).exits(1).stdout.parse().unwrap();
    let problems: Vec<_> = report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["status"] == "problem")
        .collect();
    assert_eq!((&report["ok"], problems.len()), (&json!(false), 1), "{report:#}");
    let fix = problems[0]["fix"].as_str().unwrap();
    assert_contains(&world.run(&["doctor"]).exits(1).stdout, &format!("fix: {fix}\n"));
    fix.to_owned()
}

/// Runs the fix in a shell, with a key on its input, after which all must be well.
fn paste(world: &World) {
    let script = format!("qi() {{ \"$0\" \"$@\"; }}; echo {KEY} | {}", fix(world));
    Running::new(&mut world.command_for("sh", &["-c", &script, env!("CARGO_BIN_EXE_qi")]))
        .finish()
        .ok();
    world.run(&["doctor"]).ok();
}

#[test]
fn a_sound_set_up_passes_without_a_request() {
    let world = World::new();
    assert_contains(&world.run(&["doctor"]).ok().stdout, "All is well.");
    assert_eq!(world.run(&["doctor", "--json"]).ok().stdout.parse::<Value>().unwrap()["ok"], true);
    assert!(world.provider.requests().is_empty());
}

#[test]
fn pasting_the_fix_cures_the_problem() {
    let world = World::new();
    world.mock(json!({"apiKey": "$UNSET"}));
    paste(&world);
    std::fs::set_permissions(world.agent.join("auth.json"), PermissionsExt::from_mode(0o644))
        .unwrap();
    paste(&world);
    world.settings(json!({"shellPath": "/no/such/shell"}));
    paste(&world);
}

#[test]
fn a_fault_in_a_file_points_an_editor_at_it() {
    for (name, content) in [
        ("settings.json", "{"),
        ("auth.json", "[]"),
        ("models.json", r#"{"providers": {"a": {"api": "x"}}}"#),
    ] {
        let world = World::new();
        let path = world.write(world.agent.join(name), content);
        assert_eq!(fix(&world), format!("${{EDITOR:-vi}} {}", path.display()));
    }
}

#[test]
fn having_no_model_points_to_init() {
    assert_eq!(fix(&blank_world()), "qi init");
}
