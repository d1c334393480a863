//! Files from the Python qi, and the frozen sample of format 3.

use serde_json::{Value, json};

use super::{chat, entries, fixture, in_repository, json_of, of_type};
use crate::support::{Reply, Request, World, assert_contains};

const OLD: [&str; 7] = [
    "branch",
    "compaction",
    "fork",
    "plain-chat",
    "thinking-and-model-change",
    "tool-calls",
    "v1-linear",
];

fn resume(content: impl AsRef<[u8]>) -> Request {
    let world = World::new();
    world.write("old.jsonl", content);
    chat(&world, &["--session", "old.jsonl"], "next", "ok")
}

fn assert_valid(lines: &[Value]) {
    let schema = std::fs::read_to_string(in_repository("spec/session.schema.json")).unwrap();
    let validator = jsonschema::validator_for(&schema.parse().unwrap()).unwrap();
    assert!(!validator.is_valid(&json!({"type": "tool", "id": "a", "parentId": null, "ts": ""})));
    for line in lines {
        validator.validate(line).unwrap_or_else(|error| panic!("{error} in {line}"));
    }
}

#[test]
fn every_old_file_opens_resumes_and_keeps_all_its_entries() {
    for name in OLD {
        let world = World::new();
        let old = fixture(name);
        let lines = entries(world.write("old.jsonl", &old));
        let shown = json_of(world.run(&["sessions", "show", "old.jsonl", "--json"]));
        assert_eq!(shown["entries"].as_array().unwrap().len(), old.lines().count() - 1, "{name}");
        for (line, shown) in lines[1..].iter().zip(shown["entries"].as_array().unwrap()) {
            assert!(
                line.as_object().unwrap().iter().all(|(key, value)| shown[key] == *value),
                "{name}: {line}"
            );
        }

        let first = chat(&world, &["--session", "old.jsonl"], "next", "ok");
        assert_eq!(
            first.texts("assistant").pop(),
            lines.last().unwrap()["content"].as_str(),
            "{name}"
        );
        for flag in ["--fork", "--session"] {
            let second = chat(&world, &[flag, "old.jsonl"], "more", "ok");
            assert_eq!(
                second.messages()[..first.messages().len()],
                *first.messages(),
                "{name} {flag}"
            );
        }
        assert!(world.read("old.jsonl").starts_with(&old), "{name}");
    }
}

#[test]
fn old_tool_entries_are_replayed_as_calls_with_ids() {
    let request = resume(fixture("tool-calls"));
    let calls: Vec<_> =
        request.messages().iter().filter_map(|message| message.get("tool_calls")).collect();
    let names: Vec<_> = calls.iter().map(|calls| &calls[0]["function"]["name"]).collect();
    assert_eq!(names, ["read", "bash", "read", "edit", "bash"]);
    assert_eq!(
        calls
            .iter()
            .map(|calls| calls[0]["id"].as_str().unwrap())
            .collect::<std::collections::HashSet<_>>()
            .len(),
        5
    );
    assert_eq!(request.messages()[2]["content"], "I will read the file and run the check.");
    assert_contains(request.texts("tool")[1], "FAIL: add(2, 3)");
}

#[test]
fn only_the_active_branch_and_its_summaries_are_replayed() {
    let request = resume(fixture("branch"));
    assert_contains(request.texts("user")[1], "another branch");
    assert_eq!(request.texts("assistant"), ["Otter."]);
    let request = resume(fixture("compaction"));
    assert_contains(request.texts("user")[0], "**Turn Context (split turn):**");
    assert_eq!(
        request.texts("user")[1..],
        ["Explain part 4 of the parser", "Explain part 5 of the parser", "next"]
    );
}

#[test]
fn an_old_sessions_model_is_restored_or_its_absence_is_reported() {
    let world = World::new();
    world.write("old.jsonl", fixture("thinking-and-model-change"));
    world.provider.play([Reply::say("ok")]);
    assert_contains(
        &world.run(&["--fork", "old.jsonl", "-p", "next"]).ok().stderr,
        "demo/reasoner has no provider",
    );
    assert_eq!(world.provider.request(0).json["model"], "m");

    let url = format!("{}/v1", world.provider.origin);
    let demo = json!({"baseUrl": url, "apiKey": "none", "models": [{"id": "reasoner", "reasoning": true}]});
    world.merge(world.agent.join("models.json"), json!({"providers": {"demo": demo}}));
    let request = chat(&world, &["--session", "old.jsonl"], "next", "ok").json;
    assert_eq!(json!([request["model"], request["reasoning_effort"]]), json!(["reasoner", "high"]));
}

#[test]
fn line_endings_a_byte_order_mark_and_blank_lines_change_nothing() {
    let old = fixture("tool-calls");
    let expected = resume(&old).messages()[1..].to_vec();
    for saved in [
        old.replace('\n', "\r\n"),
        format!("\u{feff}{old}"),
        format!("\n{}", old.replace('\n', " \n\n")),
        old.trim().into(),
    ] {
        let world = World::new();
        world.write(
            world.agent.join("sessions/old.jsonl"),
            saved.replace("/srv/demo\"", &format!("{}\"", world.work.display())),
        );
        assert_eq!(chat(&world, &["-c"], "next", "ok").messages()[1..], expected);
    }
}

#[test]
fn a_field_or_block_of_an_unexpected_shape_does_not_hide_its_message() {
    let sample = std::fs::read_to_string(in_repository("spec/samples/session-3.jsonl")).unwrap();
    let expected = resume(&sample).messages()[1..].to_vec();
    let changes = [
        (r#""exit_code":0"#, r#""exit_code":0.0"#),
        (r#""exit_code":0"#, r#""exit_code":"0""#),
        (r#""blocks":["#, r#""blocks":[{"type":"hologram"},"#),
        (r#""finish":"complete""#, r#""finish":7"#),
    ];
    for (usual, odd) in changes {
        assert_contains(&sample, usual);
        assert_eq!(resume(sample.replace(usual, odd)).messages()[1..], expected, "{odd}");
    }
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let world = World::new();
    let newer = fixture("plain-chat").replace("\"version\": 2", "\"version\": 4");
    world.write("new.jsonl", &newer);
    assert_contains(
        &world.run(&["--session", "new.jsonl", "-p", "hi"]).exits(2).stderr,
        "needs a newer qi",
    );
    assert_eq!(world.read("new.jsonl"), newer);
}

#[test]
fn the_frozen_sample_opens_and_resumes() {
    let sample = in_repository("spec/samples/session-3.jsonl");
    let lines = entries(&sample);
    assert_valid(&lines);
    let request = resume(std::fs::read(sample).unwrap());
    let summary = of_type(&lines, "compaction").remove(0);
    assert_contains(request.texts("user")[0], summary["summary"].as_str().unwrap());
    assert_contains(request.texts("user")[0], "Files changed: calc.py");
    assert_eq!(request.texts("user")[1..], ["Run the check", "next"]);
    assert_eq!(request.texts("tool"), ["ok\n"]);
    assert_eq!(request.texts("assistant").pop(), Some("The check passes."));
}

#[test]
fn what_qi_writes_today_fits_the_schema() {
    let world = World::new();
    world.settings(json!({"compaction": {"keepRecentTokens": 1}}));
    let calls = Reply::bash("exit 3")
        .and_call("write", json!({"path": "a", "content": "b"}))
        .and_call("nope", json!({}));
    world.provider.play([calls.thinking("Hm.")]);
    chat(&world, &["-n", "name"], "one", "1");
    chat(&world, &["-c"], "/compact", "summary");
    assert_eq!(of_type(&world.session(), "compaction").len(), 1);
    assert_valid(&world.session());
}
