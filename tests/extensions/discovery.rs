//! Where extensions are found, in which order, and what trust has to do with it.

use serde_json::{Value, json};

use super::{forget_notes, noted, place, world_with};
use crate::support::{World, assert_contains};

/// An extension in each channel, named so that the alphabet gives the wrong order.
fn everywhere() -> World {
    let world = world_with(&[]);
    let user = [
        "extensions/x-user",
        "extensions/w-user",
        "more/u-user-setting",
        "more/left-out",
        "s-package",
    ];
    for folder in &user {
        place(&world, world.agent.join(folder), "named");
    }
    for folder in &[".qi/extensions/z-project", ".qi/v-project-setting", "t-flag"] {
        place(&world, folder, "named");
    }
    world.settings(
        json!({"extensions": ["more", "-more/left-out"], "packages": ["local:s-package"]}),
    );
    world.merge(".qi/settings.json", json!({"extensions": ["v-project-setting"]}));
    world
}

/// The extensions that a run with these flags starts, and its stderr.
fn started(world: &World, flags: &[&str]) -> (Value, String) {
    forget_notes(world);
    let stderr = world.run(&[flags, &["-e", "t-flag", "-p", "/t-flag"]].concat()).ok().stderr;
    (noted(world, "started"), stderr)
}

fn all() -> Value {
    json!([
        "z-project",
        "w-user",
        "x-user",
        "v-project-setting",
        "u-user-setting",
        "t-flag",
        "s-package"
    ])
}

fn users() -> Value {
    json!(["w-user", "x-user", "u-user-setting", "t-flag", "s-package"])
}

#[test]
fn handlers_run_in_the_order_of_the_channels() {
    assert_eq!(started(&everywhere(), &["-a"]), (all(), String::new()));
}

#[test]
fn an_untrusted_project_adds_nothing_and_says_so() {
    let world = everywhere();
    let (names, stderr) = started(&world, &[]);
    assert_eq!(names, users());
    assert_contains(&stderr, "-a");
    assert_eq!(started(&world, &["-na"]).0, users());
}

#[test]
fn no_extensions_leaves_only_those_on_the_command_line() {
    assert_eq!(started(&everywhere(), &["-a", "-ne"]).0, json!(["t-flag"]));
}

#[test]
fn the_first_vote_settles_trust_and_may_be_remembered() {
    let world = everywhere();
    place(&world, world.agent.join("extensions/voter"), "voter");
    assert_eq!((started(&world, &[]).0, noted(&world, "second voter")), (users(), json!([null])));
    assert_eq!(
        (started(&world, &["--ext", "vote=yes"]).0, noted(&world, "second voter")),
        (all(), json!([]))
    );
    assert_eq!(started(&world, &["--ext", "vote=yes", "-na"]).0, users());
    assert_eq!(started(&world, &[]).0, users());
    started(&world, &["--ext", "vote=yes", "--ext", "remember"]);
    assert_eq!(started(&world, &[]).0, all());
    assert_eq!(started(&world, &["--ext", "vote=no"]).0, users());
}

#[test]
fn a_project_has_no_vote_on_itself() {
    let world = everywhere();
    world.write(
        ".qi/extensions/self/extension.py",
        "def register(api): api.on('project_trust', lambda p, c: {'trusted': 'yes'})",
    );
    assert_eq!(started(&world, &[]).0, users());
}

#[test]
fn a_folder_that_two_channels_name_is_loaded_once() {
    let world = everywhere();
    place(&world, world.agent.join("extensions/voter"), "voter");
    for flags in [
        &["-a"][..],
        &["--ext", "vote=yes"],
        &["--ext", "vote=yes", "--ext", "remember"],
        &["--ext", "vote=no"],
    ] {
        let (names, _) =
            started(&world, &[flags, &["-e", ".qi/extensions/z-project/extension.py"]].concat());
        assert_eq!(names.as_array().unwrap().iter().filter(|name| *name == "z-project").count(), 1);
    }
}

#[test]
fn config_turns_folders_and_packages_off_and_on() {
    let world = everywhere();
    world.run(&["config", "--disable", "w-user", "--disable", "s-package"]).ok();
    world.run(&["config", "-a", "-l", "--disable", "x-user"]).ok();
    assert_eq!(started(&world, &["-na"]).0, json!(["x-user", "u-user-setting", "t-flag"]));
    assert_eq!(
        started(&world, &["-a"]).0,
        json!(["z-project", "v-project-setting", "u-user-setting", "t-flag"])
    );
    insta::assert_snapshot!(world.redact(&world.run(&["list", "-a"]).ok().stdout));
    world.run(&["config", "--enable", "w-user", "--enable", "s-package"]).ok();
    assert_eq!(started(&world, &["-na"]).0, users());
    assert_contains(&world.run(&["config", "--disable", "w-usr"]).exits(2).stderr, "`w-user`");
}
