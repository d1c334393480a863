//! `--record`, `--replay` and `--replay-strict`.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{facts, in_repository, print, shell, stream};
use crate::support::{Reply, World, assert_contains};

const RECORD: [&str; 2] = ["--record", "../run.jsonl"];
const REPLAY: [&str; 2] = ["--replay", "../run.jsonl"];
const STRICT: [&str; 3] = ["--replay", "../run.jsonl", "--replay-strict"];

/// Another machine, with no key and no configuration, that has only the recording.
fn elsewhere(recording: &str) -> World {
    let world = World::new();
    std::fs::remove_dir_all(&world.agent).unwrap();
    world.write("../run.jsonl", recording);
    world
}

fn recorded(replies: impl IntoIterator<Item = Reply>) -> String {
    let world = World::new();
    world.provider.play(replies);
    print(&world, &RECORD).ok();
    world.read(RECORD[1])
}

/// SmolLM2 1.7B Instruct on llama.cpp, given one tool and a hint.
#[test]
fn a_real_models_run_fixes_the_bug_again() {
    let world = elsewhere(include_str!("fixtures/smollm2.jsonl"));
    world.write("add.sh", "echo $(($1 - $2))\n");
    let run = world
        .run(
            &[
                &REPLAY[..],
                &["--mode", "json", "-t", "edit", "--until", "test $(sh add.sh 2 3) = 5"],
            ]
            .concat(),
        )
        .ok();
    assert_eq!(shell(&world, "sh add.sh 40 2"), "42\n");
    // The system prompt may be reworded without a new recording.
    for departure in run.events_of("departure") {
        assert!(!departure["text"].as_str().unwrap().contains("the input differs"), "{departure}");
    }
}

#[test]
fn a_run_over_any_api_replays_in_another_folder_with_real_tools() {
    for api in World::APIS {
        let world = World::speaking(api);
        let write =
            Reply::call("write", json!({"path": world.work.join("page"), "content": "{{cwd}}"}));
        world.provider.play([
            write.thinking("Hm."),
            Reply::bash("pwd; echo $HOME"),
            Reply::say("Done."),
        ]);
        print(&world, &RECORD).ok();
        let recording = world.read(RECORD[1]);
        assert!(
            !recording.contains(world.root.to_str().unwrap()) && !recording.contains("opaque"),
            "{recording}"
        );
        let other = elsewhere(&recording);
        let run = other.run(&[&STRICT[..], &["-p"]].concat()).ok();
        assert_eq!(
            [run.stdout, run.stderr, other.read("page")],
            ["Done.\n", "", "{{cwd}}"],
            "{api}"
        );
    }
}

#[test]
fn a_recording_is_private_and_holds_no_key_or_address() {
    const KEY: &str = "sk-test-0123456789-not-real";
    let world = World::new();
    world.mock(json!({"apiKey": KEY}));
    world.write("AGENTS.md", KEY);
    world.provider.play([Reply::bash(&format!("echo {KEY}")), Reply::say(KEY)]);
    world.run(&[RECORD[0], RECORD[1], "--model", "mock//models/small.gguf", "-p", KEY]).ok();
    let recording = world.read(RECORD[1]);
    assert!(
        [KEY, "127.0.0.1", "/models/"].iter().all(|part| !recording.contains(part)),
        "{recording}"
    );
    assert_eq!(
        world.root.join("run.jsonl").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
}

#[test]
fn a_changed_prompt_instruction_or_tool_list_is_reported_and_fails_a_strict_replay() {
    let recording = recorded([Reply::bash("touch ran"), Reply::say("Done.")]);
    let cases = [
        (&["faster"][..], "the input differs"),
        (&["--append-system-prompt", "Be brief."], "+Be brief."),
        (&["-xt", "grep"], "-grep"),
    ];
    for (change, report) in cases {
        let world = elsewhere(&recording);
        assert_eq!(
            facts(&stream(&world, &[&STRICT, change].concat()).exits(1), "departure", "line"),
            [2]
        );
        assert!(!world.work.join("ran").exists());
        assert_contains(&print(&world, &[&REPLAY, change].concat()).ok().stderr, report);
        assert!(world.work.join("ran").exists());
    }
}

#[test]
fn too_few_replies_always_fail_and_too_many_fail_a_strict_replay() {
    let recording = recorded([Reply::say("Done.")]);
    let run = print(&elsewhere(&recording), &[REPLAY[0], REPLAY[1], "--until", "false"]).exits(1);
    assert_contains(&run.stderr, "no more replies");
    let world = elsewhere(&format!("{recording}{}\n", recording.lines().last().unwrap()));
    assert_contains(&print(&world, &REPLAY).ok().stderr, "1 recorded turn unused");
    assert_eq!(print(&world, &STRICT).exits(1).stdout, "");
}

#[test]
fn an_overflow_and_its_summary_replay_and_count_as_turns() {
    let world = World::new();
    let too_long = Reply::fail(400, "This model's maximum context length is 8192 tokens.");
    world
        .provider
        .answer_with(|request| request.tool_names().is_empty().then(|| Reply::say("Gist.")));
    world.provider.play([
        Reply::bash("seq 2000"),
        Reply::bash("seq 3"),
        too_long,
        Reply::say("Done."),
    ]);
    print(&world, &RECORD).ok();
    let other = elsewhere(&world.read(RECORD[1]));
    assert_eq!(stream(&other, &STRICT).ok().events_of("compaction_end").len(), 1);
    print(&other, &[REPLAY[0], REPLAY[1], "--max-turns", "4"]).exits(3);
}

#[test]
fn the_example_in_the_spec_is_a_recording() {
    let spec = std::fs::read_to_string(in_repository("spec/recording.md")).unwrap();
    let world = elsewhere(spec.split_once("```json\n").unwrap().1.split_once("```").unwrap().0);
    assert_eq!(world.run(&[REPLAY[0], REPLAY[1], "-p"]).ok().stdout, "Hello.\n");
}

#[test]
fn budgets_bind_a_replay() {
    let world = elsewhere(&recorded([Reply::bash("true"), Reply::say("Done.")]));
    print(&world, &[REPLAY[0], REPLAY[1], "--max-tokens-total", "10"]).exits(3);
}

#[test]
fn what_is_not_a_recording_is_neither_replayed_nor_overwritten() {
    let world = World::new();
    assert_contains(&print(&world, &REPLAY).exits(2).stderr, "cannot read the recording");
    for content in [&b"notes on qi-recording"[..], b"\x89PNG\0\0\xff"] {
        let path = world.write(RECORD[1], content);
        assert_contains(&print(&world, &REPLAY).exits(2).stderr, "not a recording");
        assert_contains(&print(&world, &RECORD).exits(2).stderr, "left alone");
        assert_eq!(std::fs::read(path).unwrap(), content);
    }
    let recording = recorded([Reply::say("Done.")]);
    for (damaged, report) in [
        (recording.clone() + "{\"agent", "line 3"),
        (recording.replace("\"version\":1", "\"version\":9"), "newer qi"),
    ] {
        assert_contains(&print(&elsewhere(&damaged), &REPLAY).exits(2).stderr, report);
    }
    print(&world, &["--replay-strict"]).exits(2);
    print(&world, &[RECORD, REPLAY].concat()).exits(2);
}

#[cfg(feature = "python")]
#[test]
fn extensions_run_in_a_replay_and_their_messages_are_not_taken_for_the_prompt() {
    let extension = "def register(api):\n    api.on('before_agent_start', lambda event, ctx: \
                     {'message': 'Be kind.'})\n";
    let world = World::new();
    world.write("kind/extension.py", extension);
    world.provider.play([Reply::say("Done.")]);
    print(&world, &[RECORD[0], RECORD[1], "-e", "kind"]).ok();
    let other = elsewhere(&world.read(RECORD[1]));
    other.write("kind/extension.py", extension);
    assert_eq!(other.run(&[&STRICT[..], &["-p", "-e", "kind"]].concat()).ok().stdout, "Done.\n");
    assert_contains(&print(&other, &STRICT).exits(1).stderr, "-Be kind.");
}

#[test]
fn a_recording_is_replaced_only_once_there_is_a_new_reply() {
    let world = World::new();
    let old = recorded([Reply::say(&"Old. ".repeat(999))]);
    let path = world.write(RECORD[1], &old);
    world.provider.play([Reply::fail(401, "No"), Reply::say("New.")]);
    print(&world, &RECORD).exits(1);
    assert_eq!(world.read(RECORD[1]), old);
    print(&world, &RECORD).ok();
    assert_eq!(print(&world, &REPLAY).ok().stdout, "New.\n");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
