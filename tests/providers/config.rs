//! `qi config`, `qi completions`, and writing files that people edit too.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use super::{blank_world, user_file};
use crate::support::{Running, World, assert_contains};

#[test]
fn a_setting_is_set_read_and_unset() {
    let world = blank_world();
    let get = |key| world.run(&["config", "--get", key]);
    assert_eq!(get("retry.baseDelayMs").ok().stdout, "1000\n");
    let pairs = ["retry.baseDelayMs=5", "defaultModel=4", "modelThinkingLevels.a/b-1.5=low"];
    world.run(&["config", "--set", pairs[0], "--set", pairs[1], "--set", pairs[2]]).ok();
    let saved = json!({"retry": {"baseDelayMs": 5}, "defaultModel": "4", "modelThinkingLevels": {"a/b-1.5": "low"}});
    assert_eq!(user_file(&world, "settings.json"), saved);
    assert_eq!(
        world.run(&["config", "--json"]).ok().stdout.parse::<Value>().unwrap()["settings"],
        saved
    );
    world.run(&["config", "-l", "--set", "retry.baseDelayMs=7"]).ok();
    assert_eq!(get("retry.baseDelayMs").ok().stdout, "7\n");
    world.run(&["config", "--unset", "defaultModel"]).ok();
    get("defaultModel").exits(1);
}

#[test]
fn a_mistyped_key_gets_a_suggestion_and_a_bad_value_is_not_saved() {
    let world = World::new();
    assert_contains(
        &world.run(&["config", "--set", "defaultModle=x"]).ok().stderr,
        "Did you mean `defaultModel`?",
    );
    assert_contains(
        &world.run(&["config", "--set", "retry.maxRetries=many"]).exits(2).stderr,
        "retry.maxRetries",
    );
    assert_eq!(user_file(&world, "settings.json")["retry"], json!({"baseDelayMs": 1}));
}

#[test]
fn comments_unknown_keys_and_a_trailing_comma_survive_a_save() {
    let world = blank_world();
    let before = "// top\n{\n    \"theme\": \"dark\", // why\n    /* kept */\n    \"mine\": \
                  [1.50, 2,],\n}\n";
    let path = world.write(world.agent.join("settings.json"), before);
    world.run(&["config", "--set", "theme=light"]).ok();
    assert_eq!(world.read(&path), before.replace("dark", "light"));
    world.run(&["init", "--preset", "groq"]).ok();
    assert_contains(&world.read(&path), before.replace("dark", "light").trim_end_matches("}\n"));
    assert_eq!(user_file(&world, "settings.json")["defaultProvider"], "groq");
}

#[test]
fn a_file_that_does_not_parse_is_named_with_its_line_and_left_alone() {
    let world = blank_world();
    let broken = "{\n  \"theme\": \"dark\",\n  \"mine\": ]\n}\n";
    let path = world.write(world.agent.join("settings.json"), broken);
    assert_contains(
        &world.run(&["config", "--set", "theme=light"]).exits(2).stderr,
        "settings.json, line 3",
    );
    assert_eq!(world.read(path), broken);
}

#[test]
fn concurrent_writers_lose_nothing() {
    const WRITERS: usize = 8;
    let world = blank_world();
    let start = |name: String| {
        let mut login =
            Running::new(world.command(&["auth", "login", &name]).stdin(Stdio::piped()));
        login.child.stdin.take().unwrap().write_all(b"key\n").unwrap();
        let init = [
            "init",
            "-y",
            "--provider",
            &name,
            "--model",
            "m",
            "--base-url",
            "https://models.invalid",
        ];
        [login, world.spawn(&init), world.spawn(&["config", "--set", &format!("mine.{name}=1")])]
    };
    let writers: Vec<_> = (0..WRITERS).flat_map(|number| start(format!("p{number}"))).collect();
    for writer in writers {
        writer.finish().ok();
    }
    let [auth, models, settings] =
        ["auth.json", "models.json", "settings.json"].map(|name| user_file(&world, name));
    assert_eq!(
        [&auth, &models["providers"], &settings["mine"]]
            .map(|table| table.as_object().unwrap().len()),
        [WRITERS; 3]
    );
    assert_eq!(qi::internal::files::children(&world.agent).len(), 3);
}

#[test]
fn completions_cover_each_shell() {
    let world = blank_world();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert_contains(&world.run(&["completions", shell]).ok().stdout, "list-presets");
    }
    world.write("qi.bash", world.run(&["completions", "bash"]).stdout);
    let complete =
        ". ./qi.bash; COMP_WORDS=(qi doc); COMP_CWORD=1; _qi qi doc qi; echo ${COMPREPLY[@]}";
    assert_eq!(
        Running::new(&mut world.command_for("bash", &["-c", complete])).finish().ok().stdout,
        "doctor docs\n"
    );
    world.run(&["completions", "cmd"]).exits(2);
}
