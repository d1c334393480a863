//! Which settings.json and models.json apply, and which of them wins.

use serde_json::json;

use super::{last_request, sent, shell, utf16};
use crate::support::{Reply, Running, World, assert_contains};

#[track_caller]
fn model_in(world: &World, folder: &str) -> serde_json::Value {
    world.provider.play([Reply::say("Done.")]);
    std::fs::create_dir_all(world.work.join(folder)).unwrap();
    let run =
        Running::new(world.command(&["-p", "go"]).current_dir(world.work.join(folder))).finish();
    assert_eq!(run.ok().stderr, "");
    last_request(world).json["model"].take()
}

#[test]
fn a_flag_beats_the_project_which_beats_the_user_key_by_key() {
    let world = World::new();
    world.settings(json!({"defaultTools": ["ls"], "retry": {"maxRetries": 1}}));
    world.merge(
        ".qi/settings.json",
        json!({"defaultModel": "project", "retry": {"baseDelayMs": 2}}),
    );
    let request = sent(&world, &[]);
    assert_eq!((&request.json["model"], request.tool_names()), (&json!("project"), vec!["ls"]));
    assert_eq!(sent(&world, &["--model", "mock/flag"]).json["model"], "flag");
    world.provider.play([Reply::fail(503, "busy"), Reply::fail(503, "busy")]);
    world.run(&["-p", "go"]).exits(75);
}

#[test]
fn only_a_trusted_project_moves_the_conversation_to_another_provider() {
    let world = World::new();
    let other = json!({"baseUrl": format!("{}/v1", world.provider.origin), "apiKey": "none", "models": [{"id": "far"}]});
    world.merge(world.agent.join("models.json"), json!({"providers": {"other": other}}));
    world.merge(".qi/settings.json", json!({"defaultProvider": "other", "defaultModel": "far"}));
    assert_eq!(sent(&world, &[]).json["model"], "m");
    assert_eq!(sent(&world, &["-a"]).json["model"], "far");
}

#[test]
fn the_project_is_the_nearest_qi_folder_within_the_repository() {
    let world = World::new();
    world.merge(".qi/settings.json", json!({"defaultModel": "top"}));
    world.merge("app/.qi/settings.json", json!({"defaultModel": "app"}));
    assert_eq!(model_in(&world, "lib"), "m");
    shell(&world, "mkdir -p .git vendor/.git");
    for (folder, model) in [("lib", "top"), ("app/src", "app"), ("vendor/src", "m")] {
        assert_eq!(model_in(&world, folder), model);
    }
}

#[test]
fn the_users_own_qi_folder_is_never_a_project() {
    let world = World::new();
    world.merge("../home/.qi/settings.json", json!({"defaultModel": "stray"}));
    shell(&world, "mkdir ../home/.git");
    assert_eq!([model_in(&world, "../home"), model_in(&world, "../home/notes")], ["m", "m"]);
}

#[test]
fn models_json_merges_the_user_then_the_project_then_the_named_file() {
    let world = World::new().with_env("QI_AGENT_CONFIG", "named.json");
    world.mock(json!({"headers": {"x-a": "user", "x-b": "user", "x-c": "user"}}));
    world.merge(
        ".qi/models.json",
        json!({"providers": {"mock": {"headers": {"x-b": "project", "x-c": "project"}}}}),
    );
    world.merge("named.json", json!({"providers": {"mock": {"headers": {"x-c": "named"}}}}));
    let headers = sent(&world, &["-a"]).headers;
    assert_eq!([&headers["x-a"], &headers["x-b"], &headers["x-c"]], ["user", "project", "named"]);
}

#[test]
fn a_named_models_file_that_is_missing_is_an_error() {
    let world = World::new().with_env("QI_AGENT_CONFIG", "gone.json");
    assert_contains(&world.run(&["-p", "go"]).exits(2).stderr, "gone.json");
}

#[test]
fn variables_move_the_agent_folder() {
    for (name, value) in [("QI_AGENT_HOME", "~/moved/agent"), ("QI_CONFIG_DIR", "../home/moved")] {
        let world = World::new().with_env(name, value);
        shell(&world, "mv ~/.qi ~/moved");
        assert_eq!(sent(&world, &[]).json["model"], "m");
        assert!(world.root.join("home/moved/agent/sessions").is_dir() && !world.agent.exists());
    }
}

#[test]
fn with_no_default_the_first_provider_with_a_key_is_used_and_verbose_says_so() {
    let world = World::new();
    world.write(world.agent.join("settings.json"), "");
    world.provider.play([Reply::say("Done.")]);
    assert_contains(&world.run(&["-p", "--verbose", "go"]).ok().stderr, "no default is set");
    world.write(world.agent.join("models.json"), "");
    assert_contains(&world.run(&["-p", "go"]).exits(2).stderr, "no model is set up");
}

#[test]
fn settings_load_however_they_were_typed_or_saved() {
    let world = World::new();
    let typed = "// mine\r\n{\"default_model\": \"é\", \"defaultTools\": \"ls\", \"retry\": \
                 {\"maxRetries\": \"2\"},}";
    for bytes in [typed.into(), format!("\u{feff}{typed}").into_bytes(), utf16(typed)] {
        world.write(".qi/settings.json", bytes);
        let request = sent(&world, &[]);
        assert_eq!((&request.json["model"], request.tool_names()), (&json!("é"), vec!["ls"]));
    }
}

#[test]
fn a_damaged_file_is_named_with_its_line_and_left_alone() {
    for name in ["settings.json", "models.json", "auth.json", "trust.json"] {
        let world = World::new();
        let path = world.write(world.agent.join(name), "{\n\"a\": 1,\n\"b\": ]\n}");
        assert_contains(&world.run(&["-p", "go"]).exits(2).stderr, &format!("{name}, line 3"));
        assert_eq!(world.read(path), "{\n\"a\": 1,\n\"b\": ]\n}");
    }
}
