//! `qi auth`, and where keys come from.

use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use super::{KEY, blank_world, user_file};
use crate::support::{Reply, World, assert_contains, wait_for};

fn login(world: &World, name: &str, key: &str) {
    world.run_with_input(&["auth", "login", name], key).ok();
}

fn key_of(world: &World, name: &str) -> String {
    world.run(&["auth", "print-api-key", "--provider", name]).ok().stdout.trim_end().to_owned()
}

#[test]
fn a_piped_key_is_stored_privately_listed_and_removed() {
    let world = blank_world();
    let run = world.run_with_input(&["auth", "login", "groq"], format!("\u{feff} {KEY}\r\n")).ok();
    assert!(!(run.stdout + &run.stderr).contains(KEY));
    assert_eq!(user_file(&world, "auth.json"), json!({"groq": {"type": "api_key", "key": KEY}}));
    assert_eq!(world.agent.join("auth.json").metadata().unwrap().mode() & 0o777, 0o600);
    assert_eq!(world.run(&["auth", "list"]).ok().stdout, "groq\n");
    let token = world.run(&[
        "auth",
        "print-bearer-token",
        "--model",
        "groq/gpt-oss-20b",
        "--min-expiry",
        "30m",
        "--no-refresh",
    ]);
    assert_eq!(token.ok().stdout, format!("{KEY}\n"));
    assert_contains(&world.run(&["auth", "rm", "groq"]).ok().stderr, "Removed");
    assert_contains(&world.run(&["auth", "logout", "groq"]).ok().stderr, "No key");
    assert_eq!(world.run(&["auth", "print-api-key", "--provider", "groq"]).exits(1).stdout, "");
}

#[test]
fn a_typed_key_is_not_shown() {
    let world = blank_world();
    let terminal = portable_pty::native_pty_system().openpty(Default::default()).unwrap();
    let mut command = portable_pty::CommandBuilder::new(env!("CARGO_BIN_EXE_qi"));
    command.env_clear();
    for (name, value) in &world.env {
        command.env(name, value);
    }
    command.args(["auth", "login", "groq"]);
    command.cwd(&world.work);
    let mut child = terminal.slave.spawn_command(command).unwrap();
    drop(terminal.slave);
    let echoes = || terminal.master.get_termios().unwrap().local_flags.bits() & libc::ECHO != 0;
    wait_for("echo to be turned off", || !echoes());
    let mut keyboard = terminal.master.take_writer().unwrap();
    writeln!(keyboard, "{KEY}").unwrap();
    let mut screen = String::new();
    terminal.master.try_clone_reader().unwrap().read_to_string(&mut screen).unwrap();
    assert!(
        child.wait().unwrap().success() && screen.contains("Saved") && !screen.contains(KEY),
        "{screen}"
    );
    assert_eq!(key_of(&world, "groq"), KEY);
}

#[test]
fn what_cannot_be_a_key_is_not_stored_and_a_mistyped_provider_gets_a_suggestion() {
    let world = blank_world();
    for (typed, complaint) in [("", "empty"), ("clé\n", "non-ASCII")] {
        assert_contains(
            &world.run_with_input(&["auth", "login", "groq"], typed).exits(2).stderr,
            complaint,
        );
    }
    assert!(!world.agent.join("auth.json").exists());
    assert_contains(
        &world.run_with_input(&["auth", "login", "grok"], KEY).ok().stderr,
        "Did you mean `groq`?",
    );
}

#[test]
fn the_store_comes_before_the_variable_which_comes_before_models_json() {
    let world = blank_world();
    world.merge(
        world.agent.join("models.json"),
        json!({"providers": {"groq": {"apiKey": "written"}}}),
    );
    assert_eq!(key_of(&world, "groq"), "written");
    let world = world.with_env("GROQ_API_KEY", "exported");
    assert_eq!(key_of(&world, "groq"), "exported");
    login(&world, "groq", "stored");
    assert_eq!(key_of(&world, "groq"), "stored");
}

#[test]
fn check_tells_ready_from_missing_from_broken() {
    let cases = [
        ("a-${PART}-$PART", 0, "a-b-b"),
        ("$$x$!", 0, "$x!"),
        ("!printf '%s\\n' 'a | b'", 0, "a | b"),
        ("a-$UNSET", 1, "not_ready"),
        ("!false", 2, "invalid"),
        ("!echo 'open", 2, "invalid"),
        ("!true", 2, "invalid"),
    ];
    for (reference, code, printed) in cases {
        let world = World::new().with_env("PART", "b");
        world.mock(json!({"apiKey": reference}));
        let run = world.run(&["auth", "check", "--provider", "mock", "--credentials"]).exits(code);
        assert_eq!(run.stdout.trim_end(), printed);
        let report: Value = world
            .run(&["auth", "check", "--model", "mock/m", "--json"])
            .exits(code)
            .stdout
            .parse()
            .unwrap();
        assert_eq!((report["status"] == "ready", report.get("credentials")), (code == 0, None));
    }
}

#[test]
fn only_a_header_that_signs_in_stands_in_for_a_vendors_key() {
    for (header, code) in [("HTTP-Referer", 1), ("Authorization", 0)] {
        let world = blank_world();
        world.merge(
            world.agent.join("models.json"),
            json!({"providers": {"openrouter": {"headers": {header: "x"}}}}),
        );
        world.run(&["auth", "check", "--provider", "openrouter"]).exits(code);
    }
}

#[test]
fn a_key_command_runs_once_and_again_when_its_token_expires() {
    let world = World::new();
    world.mock(json!({"apiKey": "!sh -c 'echo >>runs; wc -l <runs'"}));
    let call = Reply::call("ls", json!({}));
    world.provider.play([call.clone(), call, Reply::fail(401, "Expired"), Reply::say("ok")]);
    world.run(&["-p", "hi"]).ok();
    let sent: Vec<_> = world
        .provider
        .requests()
        .iter()
        .map(|request| request.headers["authorization"].clone())
        .collect();
    assert_eq!(sent, ["Bearer 1", "Bearer 1", "Bearer 1", "Bearer 2"]);
}

#[test]
fn providers_with_similar_names_keep_their_own_keys() {
    let world = blank_world();
    login(&world, "my-proxy", "one");
    login(&world, "myproxy", "two");
    for _ in 0..2 {
        world.run(&["auth", "logout", "myproxy"]).ok();
    }
    assert_eq!(
        user_file(&world, "auth.json"),
        json!({"my-proxy": {"type": "api_key", "key": "one"}})
    );
}

#[test]
fn any_name_that_logs_in_also_logs_out() {
    let world = blank_world();
    for name in ["gemini", "Google"] {
        login(&world, name, KEY);
        assert_eq!(key_of(&world, "google"), KEY);
        world.run(&["auth", "logout", name]).ok();
        assert_eq!(user_file(&world, "auth.json"), json!({}));
    }
}

#[test]
fn a_damaged_store_is_named_with_its_line_and_never_overwritten() {
    let world = World::new();
    let damaged = "{\n  \"groq\": {\"key\": \"precious\"\n";
    let path = world.write(world.agent.join("auth.json"), damaged);
    let run = world.run_with_input(&["auth", "login", "xai"], KEY).exits(2);
    assert_contains(&run.stderr, "auth.json, line ");
    assert_eq!((world.read(path).as_str(), run.stderr.contains("precious")), (damaged, false));
}
