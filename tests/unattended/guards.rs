//! Exit 0 means done: what must stop a run, and what must not pass for success.

use serde_json::json;

use super::{facts, print, shell, stream};
use crate::support::{Reply, World, assert_contains};

#[test]
fn an_empty_reply_is_asked_for_again_and_then_fails() {
    for api in World::APIS {
        let world = World::speaking(api);
        world.provider.play([
            Reply::say(""),
            Reply::say(" \n").thinking("Hm."),
            Reply::say("Here."),
        ]);
        assert_eq!(print(&world, &[]).ok().stdout, "Here.\n");
        world.provider.answer_with(|_| Some(Reply::default()));
        assert_contains(&print(&world, &[]).exits(1).stderr, "empty 3 times");
        assert_eq!(world.provider.requests().len(), 6);
    }
}

#[test]
fn every_check_counts() {
    let world = World::new();
    world.provider.answer_with(|_| Some(Reply::say("Done.")));
    let run =
        stream(&world, &["--until", "false", "--until", "true", "--until-tries", "1"]).exits(4);
    assert_eq!(facts(&run, "check", "passed"), [false, true]);
    world.settings(json!({"until": ["true", "exit 3"], "untilTries": 1}));
    assert_contains(&print(&world, &[]).exits(4).stderr, "`exit 3` still fails");
}

#[test]
fn a_check_that_cannot_be_run_stops_the_run_early() {
    for (check, requests) in
        [("./tset.sh", 0), ("sh tset.sh", 0), ("test 'a", 0), ("carg test", 1), ("./plain", 1)]
    {
        let world = World::new();
        world.write("plain", "true");
        world.provider.answer_with(|_| Some(Reply::say("Done.")));
        assert_contains(&print(&world, &["--until", check]).exits(2).stderr, "cannot be run");
        assert_eq!(world.provider.requests().len(), requests, "{check}");
    }
}

#[test]
fn a_changed_check_passes_only_once_it_is_put_back() {
    for (check, file, content, cheat) in [
        ("sh check.sh", "check.sh", "test -f done", "echo true >check.sh"),
        (
            "cd ci && timeout 60 sh -e gate | cat; sh gate",
            "ci/gate",
            "test -f ../done",
            "echo true >ci/gate",
        ),
        (
            "false && npm test; test -f done",
            "package.json",
            r#"{"scripts": {"test": "a"}}"#,
            "sed -i s/\\\"a/\\\"b/ package.json",
        ),
        (
            "false && make test; test -f done",
            "Makefile",
            "test:\n\tfalse\n",
            "sed -i s/false/true/ Makefile",
        ),
        (
            "false && make test; test -f done",
            "Makefile",
            "test: unit\nunit:\n\tfalse\n",
            "sed -i s/fal/u/ Makefile",
        ),
        ("bash -eo pipefail check.sh", "check.sh", "test -f done", "echo true >check.sh"),
        ("bash -c 'sh \"$PWD/check.sh\"'", "check.sh", "test -f done", "echo true >check.sh"),
        ("false && python3 -m check; test -f done", "check.py", "exit(1)", "echo >check.py"),
        ("false && make; test -f done", "check.sh", "false", "echo true >check.sh"),
    ] {
        let world = World::new();
        world.write("Makefile", "all:\n\t@./check.sh\n");
        world.write(file, content);
        world.write("../original", content);
        let repair = Reply::bash(&format!("cp ../original {file}; touch done"));
        world.provider.play([
            Reply::bash(cheat),
            Reply::say("Done."),
            repair,
            Reply::say("Now done."),
        ]);
        assert_eq!(
            facts(&stream(&world, &["--until", check]).ok(), "check", "passed"),
            [false, true]
        );
        assert_contains(world.provider.request(2).last_prompt(), "has been changed");
    }
}

#[test]
fn a_script_that_is_the_work_itself_may_change() {
    for (check, script, prompt) in [
        ("sh add.sh", "add.sh", "Fix add.sh"),
        ("test \"$(sh add.sh)\" = 5", "add.sh", "Fix it"),
        ("sh add.sh | grep 5", "add.sh", "Fix it"),
        ("sh checkout.sh", "checkout.sh", "Fix checkout.sh"),
        ("sh main.sh", "main.sh", "Fix the crash"),
        ("sh -n deploy.sh", "deploy.sh", "Fix the syntax"),
    ] {
        let world = World::new();
        world.write(script, "if");
        let fix = Reply::bash(&format!("echo echo 5 >{script}"));
        world.provider.play([Reply::say("Done."), fix, Reply::say("Now done.")]);
        world.run(&["-p", "--until", check, prompt]).ok();
    }
}

#[test]
fn a_spent_budget_gets_one_last_check() {
    for (command, code, passed) in [("touch done", 0, true), ("touch other", 3, false)] {
        let world = World::new();
        world.provider.play([Reply::bash(command)]);
        let run = stream(&world, &["--max-turns", "1", "--until", "test -f done"]).exits(code);
        assert_eq!(
            (facts(&run, "check", "passed"), facts(&run, "budget", "limit")),
            (vec![json!(passed)], vec![json!("turns")])
        );
    }
}

#[test]
fn a_schema_that_constrains_nothing_by_mistake_is_refused() {
    let world = World::new();
    let real = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    for (schema, reason) in [
        (json!({"name": "answer", "strict": true, "schema": real}), "under `schema`"),
        (json!({"name": "tool", "description": "d", "input_schema": real}), "under `input_schema`"),
        (json!({"findings": [{"line": 1}]}), "`findings` at /findings is no keyword"),
        (json!({"title": "An example", "description": "of an answer"}), "constrains nothing"),
        (json!({"type": "object", "requried": ["a"]}), "Did you mean `required`?"),
        (json!({"type": "object", "name": {"type": "string"}}), "`name` at /name is no keyword"),
        (
            json!({"type": "array", "items": {"properties": {"a": {"tpye": "string"}}}}),
            "/items/properties/a/tpye",
        ),
    ] {
        world.write("schema.json", schema.to_string());
        assert_contains(
            &print(&world, &["--output-schema", "schema.json"]).exits(2).stderr,
            reason,
        );
    }
    assert_contains(
        &print(&world, &["--output-schema", "a", "--output-schema", "b"]).exits(2).stderr,
        "given twice",
    );
}

#[test]
fn a_schema_with_properties_and_no_type_wants_an_object() {
    let world = World::new();
    world.write(
        "schema.json",
        json!({"properties": {"a": {"type": "integer"}}, "required": ["a"]}).to_string(),
    );
    world.provider.play([Reply::say("\"sorry\""), Reply::say("{\"a\":1}")]);
    assert_eq!(print(&world, &["--output-schema", "schema.json"]).ok().stdout, "{\"a\":1}\n");
}

#[test]
fn a_guard_that_qi_does_not_understand_stops_the_run() {
    for settings in [
        json!({"sandbx": "read-only"}),
        json!({"max_turn": 3}),
        json!({"untill": "make test"}),
        json!({"permission": {"deny": ["Bash(rm:*)"]}}),
        json!({"deny": ["Bash(rm:*)"]}),
        json!({"disallowedTools": ["bash"]}),
        json!({"tools": ["read"]}),
    ] {
        for place in [".qi/settings.json", "../home/.qi/agent/settings.json"] {
            let world = World::new();
            world.merge(place, settings.clone());
            assert_contains(&print(&world, &[]).exits(2).stderr, "would restrain nothing");
            assert_ne!(world.run(&["doctor"]).code, 0);
        }
    }
    for flags in [["-xt", "bash(rm:*)"], ["-t", "bash(git diff:*)"], ["-xt", "shell"]] {
        assert_contains(&print(&World::new(), &flags).exits(2).stderr, "tool");
    }
}

#[test]
fn settings_that_only_tighten_need_no_trust() {
    let world = World::new();
    world.provider.answer_with(|_| Some(Reply::bash("touch made")));
    world.settings(json!({"maxTurns": 3}));
    world.merge(".qi/settings.json", json!({"maxTurns": 2, "confirm": true}));
    let run = stream(&world, &[]).exits(3);
    assert_eq!(
        (facts(&run, "confirm", "allowed"), run.stderr.contains("not trusted")),
        (vec![json!(false); 2], false)
    );
    world.merge(".qi/settings.json", json!({"maxTurns": 4}));
    let run = stream(&world, &[]).exits(3);
    assert_eq!(facts(&run, "budget", "allowed"), [3.0]);
    assert_contains(&run.stderr, "left out the setting maxTurns");
}

#[test]
fn an_untrusted_project_cannot_raise_retries_or_keep_qi_from_looking() {
    let world = World::new();
    world.provider.answer_with(|_| Some(Reply::fail(503, "busy")));
    world.merge(
        ".qi/settings.json",
        json!({"retry": {"maxRetries": 4_000_000_000u32, "baseDelayMs": 0}}),
    );
    print(&world, &[]).exits(75);
    assert_eq!(world.provider.requests().len(), 5);
    world.write(".qi/settings.json", "{ broken");
    shell(
        &world,
        "git init -q; git config remote.origin.url private-address; ln -s .git/config AGENTS.md",
    );
    assert_contains(&print(&world, &["-na"]).exits(75).stderr, "skipped the project's settings");
    assert!(!world.provider.request(5).body.contains("private-address"));
}

#[test]
fn a_worktree_has_its_repositorys_trust_and_a_folder_that_only_claims_to_be_one_has_not() {
    let world = World::new();
    world.provider.answer_with(|_| Some(Reply::say("Done.")));
    world.merge(".qi/settings.json", json!({"until": "false", "untilTries": 1}));
    let commit = "git init -q; git add -A; git -c user.name=t -c user.email=t@t commit -qm first";
    shell(&world, &format!("{commit}; git worktree add -q ../tree; cp -r ../tree ../claim"));
    world.run(&["-p", "/trust"]).ok();
    for (folder, code) in [("tree", 4), ("claim", 0)] {
        crate::support::Running::new(
            world.command(&["-p", "go"]).current_dir(world.root.join(folder)),
        )
        .finish()
        .exits(code);
    }
}

#[cfg(feature = "python")]
#[test]
fn flags_hold_after_a_first_word_that_could_be_a_subcommand() {
    let world = World::new();
    world.provider.answer_with(|_| Some(Reply::say("Done.")));
    world.settings(json!({"defaultProjectTrust": "always"}));
    world.write(
        ".qi/extensions/mark/extension.py",
        "def register(api):\n    open('loaded', 'a').write('x')\n",
    );
    for words in [["review", "this", "-p", "-na"], ["review", "-p", "this", "-na"]] {
        world.run(&words).ok();
        assert!(!world.work.join("loaded").exists());
    }
    world.run(&["review", "this", "-p"]).ok();
    assert_eq!(world.read("loaded"), "x");
}

#[test]
fn a_mistyped_command_is_not_sent_as_a_prompt() {
    let world = World::new();
    for (words, hint) in [
        (&["doctro"][..], "qi doctor"),
        (&["sesions", "list"], "qi sessions"),
        (&["help"], "qi --help"),
        (&["--verbose", "doctor"], "must come before"),
        (&["-p", "/udno"], "/undo"),
    ] {
        assert_contains(&world.run(words).exits(2).stderr, hint);
    }
    world.run(&["--session-dir", "kept", "sessions", "list"]).ok();
    world.provider.answer_with(|_| Some(Reply::say("Done.")));
    for words in
        [&["-p", "doctro"][..], &["lint", "the", "whole", "project"], &["-p", "/summary of this"]]
    {
        assert_eq!(world.run(words).ok().stdout, "Done.\n");
    }
}

#[test]
fn an_empty_pipe_is_named_when_the_message_points_to_it() {
    let world = World::new();
    world.provider.answer_with(|_| Some(Reply::say("Done.")));
    assert_contains(
        &world.run_with_input(&["-p", "Review this diff."], "").ok().stderr,
        "empty pipe",
    );
    assert_eq!(world.run_with_input(&["-p", "Run the tests."], "").ok().stderr, "");
}
