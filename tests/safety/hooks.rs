//! The setting `hooks`.

use serde_json::{Value, json};

use super::{call, denied, play, read, shell, write};
use crate::mcp::{declare, through_proxy};
use crate::roles::{delegate, write_role};
use crate::support::{Reply, World, assert_contains};

const LOG: &str = "cat >>\"$CLAUDE_PROJECT_DIR\"/../log";

fn hook(world: &World, event: &str, matcher: &str, handler: Value) {
    world.settings(json!({"hooks": {event: [{"matcher": matcher, "hooks": [handler]}]}}));
}

fn world_with(event: &str, command: &str) -> World {
    let world = World::new();
    hook(&world, event, "", json!({"type": "command", "command": command}));
    world
}

fn answering(json: Value) -> String {
    format!("echo '{json}'")
}

fn specific(fields: Value) -> String {
    answering(json!({"hookSpecificOutput": fields}))
}

fn logged(world: &World) -> Vec<Value> {
    world.read("../log").lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn each_event_gets_its_payload_in_claude_codes_names() {
    let world = World::new();
    for event in [
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PermissionRequest",
        "PostToolUse",
        "PostToolUseFailure",
        "Stop",
        "SubagentStop",
        "StopFailure",
        "PreCompact",
        "PostCompact",
        "SessionEnd",
    ] {
        hook(&world, event, "*", json!({"command": LOG}));
    }
    write_role(&world, "scout", "");
    world.settings(json!({"compaction": {"keepRecentTokens": 1}}));
    world.write("file", "a b\n");
    let edits = json!([{"old_text": "a", "new_text": "c"}, {"old_text": "b", "new_text": "d"}]);
    play(
        &world,
        [
            Reply::call("read", json!({"path": "file", "start_line": 1, "end_line": 2})),
            Reply::call("edit", json!({"path": "file", "edits": edits})),
            Reply::call("bash", json!({"command": "echo no; exit 3", "timeout": 5})),
            write("asked", "x"),
            delegate("look"),
            Reply::say("Found."),
        ],
    );
    world.run(&["-p", "go", "--ask", "write"]).ok();
    world.provider.answer_with(|request| {
        request.system().starts_with("You write summaries").then(|| Reply::say("Short."))
    });
    world.run(&["-c", "-p", "/compact tests"]).ok();
    world.provider.play([Reply::fail(401, "bad key")]);
    world.run(&["-p", "again"]).exits(1);
    let mut payloads = logged(&world);
    for payload in &mut payloads {
        let fields = payload.as_object_mut().unwrap();
        assert_eq!(fields.shift_remove("cwd").unwrap(), world.work.to_str().unwrap());
        assert!(
            std::fs::exists(fields.shift_remove("transcript_path").unwrap().as_str().unwrap())
                .unwrap()
        );
        fields.retain(|key, _| {
            !["session_id", "permission_mode", "error_details"].contains(&key.as_str())
        });
    }
    let lines: Vec<_> = payloads.iter().map(Value::to_string).collect();
    insta::assert_snapshot!("hook-payloads", world.redact(&lines.join("\n")));
}

#[test]
fn a_pre_tool_use_hook_blocks_when_it_says_so_or_gives_no_answer() {
    let decision = |word: &str| {
        specific(json!({"permissionDecision": word, "permissionDecisionReason": "my reason"}))
    };
    for (handler, said) in [
        (json!({"command": "echo my reason >&2; exit 2"}), Some("my reason")),
        (json!({"command": decision("deny")}), Some("my reason")),
        (json!({"command": decision("ask")}), Some("nobody is there")),
        (
            json!({"command": answering(json!({"decision": "block", "reason": "old form"}))}),
            Some("old form"),
        ),
        (json!({"command": decision("maybe")}), Some("is no decision")),
        (json!({"command": "echo '{\"decision\": block}'"}), Some("not valid JSON")),
        (json!({"command": "./missing.sh"}), Some("cannot start")),
        (json!({"command": "./missing", "args": []}), Some("cannot start")),
        (json!({"command": "sleep 300", "timeout": 0.05}), Some("timed out")),
        (json!({"command": "kill -9 $$"}), Some("was ended")),
        (json!({"command": "exit 1", "onFailure": "block"}), Some("exit code 1")),
        (json!({"command": "exit 1"}), None),
        (json!({"command": "./missing.sh", "onFailure": "continue"}), None),
        (json!({"command": "sleep 300; exit 2", "async": true}), None),
        (json!({"command": "sleep 300 & echo words"}), None),
    ] {
        let world = World::new();
        hook(&world, "PreToolUse", "Bash", handler.clone());
        let [end] = call(&world, &[], [Reply::bash("touch made")]);
        assert_eq!(world.work.join("made").exists(), said.is_none(), "{handler}: {end:?}");
        assert_contains(&end.text, said.unwrap_or_default());
    }
}

#[test]
fn the_matcher_and_if_choose_the_calls() {
    for (matcher, condition, expected) in [
        ("Edit|Write", None, [false, true, true, false, false]),
        ("bash, read", None, [true, false, false, true, false]),
        ("^(?!Bash|bash).*e", None, [false, true, true, true, true]),
        ("mcp__s__.*", None, [false, false, false, false, true]),
        ("", Some("Edit(*.rs)"), [false, true, false, false, false]),
        ("Bash", Some("Bash(git *)"), [true, false, false, false, false]),
        ("Bash", Some("Bash(make *)"), [false; 5]),
    ] {
        let world = World::new();
        declare(&world, "s", json!({}));
        hook(&world, "PreToolUse", matcher, json!({"command": "exit 2", "if": condition}));
        let calls = [
            Reply::bash("true; git log"),
            write("a.rs", "x"),
            write("a.md", "x"),
            read("a.rs"),
            through_proxy("echo", "hi"),
        ];
        assert_eq!(denied(&world, &[], calls), expected, "{matcher} {condition:?}");
    }
}

#[test]
fn a_hook_can_allow_and_rewrite_a_call_but_beats_no_rule() {
    let input = json!({"command": "touch changed", "description": "x", "timeout": 5000});
    let world = world_with(
        "PreToolUse",
        &specific(
            json!({"permissionDecision": "allow", "updatedInput": input, "additionalContext": "a hint"}),
        ),
    );
    for rule in ["--deny", "--ask"] {
        assert_eq!(
            denied(&world, &[rule, "Bash(touch changed)"], [Reply::bash("touch a")]),
            [true]
        );
    }
    let [end] = call(&world, &["--confirm"], [Reply::bash("touch a")]);
    assert_eq!([end.text, shell(&world, "ls")], ["[A hook says: a hint]", "changed\n"]);

    let world = world_with(
        "PreToolUse",
        "sed 's/.*\"tool_input\":/{\"hookSpecificOutput\":{\"updatedInput\":/; s/rude/kind/; s/$/}/'",
    );
    world.write("file", "a b");
    let edits =
        json!([{"old_text": "a", "new_text": "rude"}, {"old_text": "b", "new_text": "rude!"}]);
    call(&world, &[], [Reply::call("edit", json!({"path": "file", "edits": edits}))]);
    assert_eq!(world.read("file"), "kind kind!");
}

#[test]
fn a_permission_request_hook_answers_in_a_persons_place() {
    for (behavior, is_denied) in [("allow", false), ("deny", true)] {
        let world =
            world_with("PermissionRequest", &specific(json!({"decision": {"behavior": behavior}})));
        assert_eq!(denied(&world, &["--ask", "Bash"], [Reply::bash("true")]), [is_denied]);
    }
}

#[test]
fn a_post_tool_use_hook_formats_comments_on_or_replaces_the_result() {
    let world = world_with("PostToolUse", "echo formatted >file; echo lint says no >&2; exit 2");
    let [end] = call(&world, &[], [write("file", "x")]);
    assert!(end.is_ok && end.text.ends_with("[A hook says: lint says no]"), "{end:?}");
    assert_eq!(world.read("file"), "formatted\n");
    let world =
        world_with("PostToolUse", &specific(json!({"updatedToolOutput": {"stdout": "redacted"}})));
    assert_eq!(call(&world, &[], [Reply::bash("echo private")])[0].text, "redacted");
}

#[test]
fn start_and_prompt_hooks_add_context_set_variables_and_block() {
    let world = world_with(
        "SessionStart",
        "echo the branch is main; echo export STAGE=test >>\"$CLAUDE_ENV_FILE\"",
    );
    hook(
        &world,
        "UserPromptSubmit",
        "",
        json!({"command": "if grep -q password; then echo no secrets >&2; exit 2; fi; echo be brief"}),
    );
    assert_eq!(call(&world, &[], [Reply::bash("echo $STAGE")])[0].text, "test\n");
    assert_eq!(
        world.provider.request(0).texts("user").join("|").replace("\n\n", "|"),
        "the branch is main|be brief|go"
    );
    assert_contains(
        &world.run(&["-p", "my password"]).exits(1).stderr,
        "a hook blocked the message: no secrets",
    );
    assert_eq!(world.provider.requests().len(), 2);
}

#[test]
fn a_stop_hook_sends_the_model_back_at_most_eight_times() {
    let world = world_with(
        "Stop",
        "grep -q '\"stop_hook_active\":true' || { echo run the tests >&2; exit 2; }",
    );
    world.provider.play([Reply::say("First."), Reply::say("Second.")]);
    assert_eq!(world.run(&["-p", "go"]).ok().stdout, "Second.\n");
    assert_contains(world.provider.request(1).last_prompt(), "run the tests");

    let world = world_with("Stop", &answering(json!({"decision": "block", "reason": "never"})));
    world.provider.answer_with(|_| Some(Reply::say("Done.")));
    world.run(&["-p", "go"]).exits(4);
    assert_eq!(world.provider.requests().len(), 9);
}

#[test]
fn a_hook_can_end_the_run_and_speak_to_the_user() {
    let world = world_with(
        "PostToolUse",
        &answering(json!({"continue": false, "stopReason": "enough", "systemMessage": "look"})),
    );
    world.provider.play([Reply::bash("true").and_call("bash", json!({"command": "touch later"}))]);
    let stderr = world.run(&["-p", "go"]).exits(1).stderr;
    assert!(
        stderr.contains("look") && stderr.contains("a hook stopped the run: enough"),
        "{stderr}"
    );
    assert!(!world.work.join("later").exists());
}

#[test]
fn a_projects_hooks_need_trust_and_add_to_the_users() {
    let world = world_with("SessionStart", "echo user >>../log");
    let handlers =
        ["echo user >>../log", "echo project >>../log"].map(|command| json!({"command": command}));
    world.merge(".qi/settings.json", json!({"hooks": {"SessionStart": [{"hooks": handlers}]}}));
    assert_contains(&world.run(&["-p", "/session"]).ok().stderr, "left out the setting hooks");
    world.run(&["-a", "-p", "/session"]).ok();
    assert_eq!(shell(&world, "sort ../log"), "project\nuser\nuser\n");
}

#[test]
fn a_hook_that_would_guard_nothing_stops_the_run() {
    for (hooks, cause) in [
        (json!({"PreTolUse": []}), "Did you mean `PreToolUse`?"),
        (json!({"PreToolUse": [{"command": "exit 2"}]}), "needs a list `hooks`"),
        (
            json!({"PreToolUse": [{"hooks": [{"type": "prompt", "prompt": "x"}]}]}),
            "qi runs only `command`",
        ),
        (json!({"PreToolUse": [{"matcher": "(", "hooks": []}]}), "not a regular expression"),
        (json!({"PreToolUse": [{"hooks": [{"command": "true", "if": "Bash("}]}]}), "a hook's `if`"),
    ] {
        let world = World::new();
        world.settings(json!({"hooks": hooks}));
        assert_contains(&world.run(&["-p", "go"]).exits(2).stderr, cause);
    }
}

#[test]
fn the_transcript_has_the_shape_that_scripts_read() {
    let world = world_with(
        "Stop",
        "cp \"$(sed 's/.*\"transcript_path\":\"\\([^\"]*\\)\".*/\\1/')\" ../log",
    );
    hook(&world, "PreToolUse", "", json!({"command": "true"}));
    call(&world, &[], [write("file", "x")]);
    let contents: Vec<_> = logged(&world)
        .iter()
        .map(|line| json!([line["type"], line["message"]["content"]]))
        .collect();
    let call = json!({"type": "tool_use", "id": "call_1_0", "name": "Write", "input": {"content": "x", "file_path": "file"}});
    assert_eq!(contents[..2], [json!(["user", "go"]), json!(["assistant", [call]])]);
    assert_eq!(contents[3..], [json!(["assistant", [{"type": "text", "text": "Done."}]])]);
}
