//! The members of `api`, other than tools and sessions.

use serde_json::json;

use super::{noted, world_with};
use crate::support::{Reply, World, assert_contains};

fn served() -> (World, String) {
    let world = world_with(&["services"]);
    world.mock(json!({"models": [{"id": "m"}, {"id": "other", "reasoning": true}]}));
    world.provider.play([Reply::say("Done.")]);
    let stderr = world.run(&["-p", "go"]).ok().stderr;
    (world, stderr)
}

#[test]
fn exec_uses_no_shell_and_kills_at_its_timeout() {
    let (world, _) = served();
    assert_eq!(noted(&world, "exec"), json!([["sh", 3, "$HOME *\n", "/\n", false, false]]));
    assert_eq!(noted(&world, "timeout"), json!([true]));
    assert_eq!(noted(&world, "not found"), json!([null]));
}

#[test]
fn extensions_share_channels_and_resolvers() {
    let (world, _) = served();
    assert_eq!(noted(&world, "heard"), json!([1]));
    assert_eq!(noted(&world, "resolved"), json!([["spare"], [], []]));
}

#[test]
fn tools_and_commands_are_listed_and_the_active_set_is_chosen() {
    let (world, stderr) = served();
    let tools = &noted(&world, "tools")[0];
    let command = &noted(&world, "commands")[0][0];
    assert_eq!([&tools["read"], &tools["spare"]], ["builtin", "services"]);
    assert_eq!([&command["description"], &command["source"]], ["Does nothing", "services"]);
    assert_eq!(noted(&world, "active"), json!([["read", "spare"]]));
    assert_eq!(world.provider.request(0).tool_names(), ["read", "spare"]);
    assert_contains(&stderr, "there is no tool `missing`");
}

#[test]
fn the_model_and_its_thinking_level_change_once_and_are_announced() {
    let (world, _) = served();
    assert_eq!(noted(&world, "set_model"), json!([[false, true]]));
    assert_eq!(noted(&world, "now"), json!([["mock/other", "high"]]));
    let request = world.provider.request(0).json;
    assert_eq!([&request["model"], &request["reasoning_effort"]], ["other", "high"]);
    let models = noted(&world, "model_select");
    let levels = noted(&world, "thinking_level_select");
    assert_eq!([&models[0]["model"], &models[0]["previous"]], ["mock/other", "mock/m"]);
    assert_eq!([&levels[0]["level"], &levels[0]["source"]], ["high", "extension"]);
    assert_eq!([&models[0]["session"], &levels[0]["session"]], [&world.session()[0]["id"]; 2]);
    assert!(models[1].is_null() && levels[1].is_null());
}

#[test]
fn messages_steer_follow_up_or_wait_for_the_next_prompt() {
    let world = world_with(&["messages"]);
    world.provider.play([Reply::bash("true"), Reply::say("One."), Reply::say("Two.")]);
    assert_eq!(world.run(&["-p", "go"]).ok().stdout, "Two.\n");
    assert_eq!(world.provider.request(1).texts("user"), ["go", "steered"]);
    assert_eq!(
        world.provider.request(2).texts("user"),
        ["go", "steered", "with the next prompt", "followed"]
    );
    assert_eq!(
        (noted(&world, "pending"), noted(&world, "settled")),
        (json!([true]), json!([null]))
    );
    let hint = world.session().into_iter().find(|entry| entry["content"] == "steered").unwrap();
    assert_eq!([&hint["custom_type"], &hint["injected_by"]], ["hint", "messages"]);
}

#[test]
fn flags_come_from_ext_and_a_wrong_one_is_a_usage_error() {
    let world = world_with(&["command_line"]);
    world.run(&["-p", "/flags"]).ok();
    world.run(&["--ext", "loud", "--ext", "name=a=b", "-p", "/flags"]).ok();
    assert_eq!(noted(&world, "flags"), json!([[false, "world"], [true, "a=b"]]));
    for (flag, complaint) in
        [("lout", "`loud`"), ("name", "needs a value"), ("loud=very", "true or false")]
    {
        assert_contains(&world.run(&["--ext", flag, "-p", "/flags"]).exits(2).stderr, complaint);
    }
}

#[test]
fn commands_of_one_name_are_numbered_and_a_failing_one_fails_the_run() {
    let world = world_with(&["command_line"]);
    world.run(&["-p", "/twin:1 a b"]).ok();
    world.run(&["-p", "/twin:2"]).ok();
    assert_eq!(noted(&world, "twin"), json!([["first", "a b"], ["second", ""]]));
    assert_contains(&world.run(&["-p", "/fail"]).exits(1).stderr, "ZeroDivisionError");
}

#[test]
fn a_subcommand_owns_stdout_and_the_exit_code_and_other_words_stay_messages() {
    let world = world_with(&["command_line"]);
    assert_eq!(world.run(&["shout", "--at", "me"]).exits(5).stdout, "--AT ME\n");
    world.provider.play([Reply::say("Hush.")]);
    assert_eq!(world.run(&["whisper", "-p"]).ok().stdout, "Hush.\n");
    assert_eq!(world.provider.request(0).last_prompt(), "whisper");
}

#[test]
fn a_registered_provider_answers_and_can_be_taken_away() {
    let world = world_with(&["command_line"]);
    let url = format!("{}/own/v1", world.provider.origin);
    let models = world.read(world.agent.join("models.json"));
    let world = world.with_env("HOST_URL", &url);
    world.provider.play([Reply::say("From own.")]);
    world.run(&["--model", "own/x", "-p", "go"]).ok();
    let request = world.provider.request(0);
    assert_eq!(
        [&request.path, &request.headers["authorization"]],
        ["/own/v1/chat/completions", "Bearer own-key-0123456789"]
    );
    world.run(&["-p", "/providers"]).ok();
    assert_eq!(noted(&world, "models"), json!([["own/x", "second/x"], [null, null]]));
    assert_eq!(world.read(world.agent.join("models.json")), models);
}

#[test]
fn discovered_skills_and_templates_are_loaded() {
    let world = world_with(&["command_line"]);
    world.write("more/skills/brew/SKILL.md", "---\ndescription: Makes tea.\n---\nBoil water.");
    world.write("more/prompts/greet.md", "Greet $1.");
    world.provider.play([Reply::say("Done.")]);
    world.run(&["-p", "/greet them"]).ok();
    assert_contains(world.provider.request(0).system(), "Makes tea.");
    assert_eq!(world.provider.request(0).last_prompt(), "Greet them.");
}
