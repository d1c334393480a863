//! Secrets reach neither the provider nor any file of qi's, and a mask never replaces one.

use serde_json::json;

use super::{assert_lacks, call, last_request, shell};
use crate::support::{Reply, World, assert_contains};

const MASK: &str = "[key hidden by qi]";
const SECRET: &str = "Zq81mVt4LwPe72RkHs09XbNc53JdGy6A";

/// Plays the calls, and checks that no 12 characters in a row of the secret went anywhere.
#[track_caller]
fn assert_stays_here(world: &World, prompt: &str, calls: impl IntoIterator<Item = Reply>) {
    world.provider.play(calls.into_iter().chain([Reply::say("Done.")]));
    let run = world
        .run(&["--mode", "json", "--verbose", "--record", "../home/.qi/agent/recording", prompt])
        .ok();
    let saved = world
        .command_for("sh", &["-c", "cd ~/.qi/agent; cat sessions/* output/* recording"])
        .output()
        .unwrap()
        .stdout;
    for text in [
        run.stdout,
        run.stderr,
        last_request(world).body,
        String::from_utf8_lossy(&saved).into_owned(),
    ] {
        for start in 0..SECRET.len() - 12 {
            assert_lacks(&text, &SECRET[start..start + 12]);
        }
    }
    assert_contains(&last_request(world).body, MASK);
}

#[test]
fn a_variables_value_is_masked_and_commands_still_get_it() {
    let world = World::new()
        .with_env("DEPLOY_TOKEN", SECRET)
        .with_env("DB_PASSWORD", "admin")
        .with_env("SORT_KEY", "name");
    world.write("AGENTS.md", format!("Deploy with {SECRET}."));
    let calls =
        ["printf %s \"$DEPLOY_TOKEN\" >got", "env | grep -E 'DEPLOY|DB_|SORT' | sort; echo admin"]
            .map(Reply::bash);
    assert_stays_here(&world, &format!("Is {SECRET} right?"), calls);
    assert_eq!(
        last_request(&world).last_tool_result(),
        format!("DB_PASSWORD={MASK}\nDEPLOY_TOKEN={MASK}\nSORT_KEY=name\nadmin\n")
    );
    assert_eq!(world.read("got"), SECRET);
}

#[test]
fn an_env_file_is_masked_however_it_is_reached() {
    for (path, call) in [
        (".env", Reply::bash(". ./.env; echo $SERVICE_SECRET")),
        ("api/.env.local", Reply::call("read", json!({"path": "api/.env.local"}))),
        ("api/prod.env", Reply::call("grep", json!({"pattern": "SERVICE"}))),
        ("api/.env", Reply::bash("cut -d= -f2 */.env")),
        ("api/.env", Reply::bash("find . -name '.e*' -exec cat {} +")),
        (
            "api/.env",
            Reply::call(
                "edit",
                json!({"path": "api/.env", "old_text": "PORT=80", "new_text": "PORT=81"}),
            ),
        ),
    ] {
        let world = World::new();
        world.write(path, format!("SERVICE_SECRET={SECRET}\r\nPORT=80\r\n"));
        assert_stays_here(&world, "go", [call, Reply::call("read", json!({"path": path}))]);
    }
}

#[test]
fn a_private_key_is_masked_from_any_line_on() {
    let frame = |word| format!("-----{word} OPENSSH {} KEY-----", "PRIVATE");
    let key =
        format!("{}\n{}\n{SECRET}{SECRET}\n{}\n", frame("BEGIN"), "b3Bl".repeat(16), frame("END"));
    for call in [
        Reply::call("read", json!({"path": "id", "start_line": 3})),
        Reply::call("grep", json!({"pattern": "Zq81"})),
        Reply::bash("tail -n 2 id"),
        Reply::bash("f=i; cat ${f}d"),
    ] {
        let world = World::new();
        world.write("id", &key);
        assert_stays_here(&world, "go", [call]);
    }
}

#[test]
fn masking_comes_before_every_cut() {
    let world = World::new();
    let token = format!("ghp_{SECRET}abcd");
    world.write("wide", format!("find {} {token} tail\n", "x".repeat(360)));
    world.write("long", format!("{} {token} tail\n", "x".repeat(49_970)));
    world.write("huge", format!("{} {token} {}\n", "x".repeat(12_470), "y".repeat(100_000)));
    world.write("token", &token);
    let calls = [
        Reply::call("grep", json!({"pattern": "find"})),
        Reply::call("read", json!({"path": "long"})),
        Reply::bash("cat huge"),
        Reply::bash("head -c 20 token; sleep 0.3; tail -c 20 token"),
        Reply::call("bash", json!({"command": "cat token; touch printed", "background": true})),
        Reply::bash("until [ -e printed ]; do :; done"),
    ];
    assert_stays_here(&world, "go", calls);
}

#[test]
fn no_tool_writes_the_mask() {
    let world = World::new();
    let content = format!("TOKEN={SECRET}\nPORT=80\n");
    world.write(".env", &content);
    let masked = format!("TOKEN={MASK}\nPORT=81\n");
    for (tool, args) in [
        ("write", json!({"path": ".env", "content": masked})),
        ("write", json!({"path": "copy", "content": masked})),
        ("edit", json!({"path": ".env", "old_text": "PORT=80", "new_text": masked})),
        (
            "edit",
            json!({"path": ".env", "old_text": format!("TOKEN={MASK}"), "new_text": "TOKEN="}),
        ),
        ("bash", json!({"command": format!("cat >.env <<END\n{masked}END")})),
    ] {
        call(&world, tool, args).fails_with("only stands for a real key");
    }
    assert_eq!(world.read(".env"), content);
    shell(&world, "test ! -e copy");
}

#[test]
fn a_write_that_would_remove_a_secret_is_refused_until_the_model_insists() {
    let world = World::new();
    world.write(".env", format!("TOKEN={SECRET}\n"));
    let write = || Reply::call("write", json!({"path": ".env", "content": "TOKEN=your-token\n"}));
    world.provider.play([
        Reply::call("read", json!({"path": ".env"})),
        write(),
        write(),
        Reply::say("Done."),
    ]);
    world.run(&["-p", "go"]).ok();
    assert_contains(world.provider.request(2).last_tool_result(), "holds a real key");
    assert_eq!(world.read(".env"), "TOKEN=your-token\n");
}

#[test]
fn a_search_through_files_that_it_does_not_name_is_masked() {
    let world = World::new();
    let frame = |word| format!("-----{word} {} KEY-----", "PRIVATE");
    world.write(
        "deploy/tls/site.pem",
        format!("{}\n{SECRET}{SECRET}\n{}\n", frame("BEGIN"), frame("END")),
    );
    world.write("services/api/.env", "DB_PASSWORD=correct horse battery\n");
    assert_stays_here(&world, "go", [Reply::bash("grep -r -e Zq -e horse .")]);
    assert_lacks(&last_request(&world).body, "horse battery");
}

#[test]
fn a_secret_that_a_search_colours_in_part_is_masked() {
    let world = World::new();
    world.write(".env", format!("API_TOKEN={SECRET}\n"));
    assert_stays_here(&world, "go", [Reply::bash("grep --color=always Rk .env")]);
}
