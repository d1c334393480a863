//! A file keeps the way it is stored, and text in an unknown encoding is never damaged or passed on
//! in silence.

use serde_json::{Value, json};

use super::{call, last_request, utf16};
use crate::support::{Reply, World, assert_contains};

/// `表示 = 1` in Shift-JIS, where the first character ends in the byte of a backslash.
const SHIFT_JIS: &[u8] = b"\x95\x5c\x8e\xa6 = 1\n";

#[track_caller]
fn changes(before: impl AsRef<[u8]>, tool: &str, mut args: Value, after: impl AsRef<[u8]>) {
    let world = World::new();
    let path = world.write("a", before);
    args["path"] = "a".into();
    call(&world, tool, args).ok();
    assert_eq!(
        std::fs::read(path).unwrap().escape_ascii().to_string(),
        after.as_ref().escape_ascii().to_string()
    );
}

#[test]
fn a_rewritten_file_keeps_its_mark_and_line_ends() {
    let content = json!({"content": "é\nb\n"});
    changes("\u{feff}a\r\n", "write", content.clone(), "\u{feff}é\r\nb\r\n");
    changes(utf16("a\r\n"), "write", content.clone(), utf16("é\r\nb\r\n"));
    changes("a\r\nb\n", "write", content, "é\r\nb\n");
}

#[test]
fn what_an_edit_only_quotes_stays_as_the_file_has_it() {
    let edit = |old: &str, new: &str| json!({"old_text": old, "new_text": new});
    changes("a\r\nb\nc\r\n", "edit", edit("a\nb\nc", "a\nb\nC"), "a\r\nb\nC\r\n");
    changes(
        "“one”  \nx — y\n",
        "edit",
        edit("\"one\"\nx - y", "\"one\"\nx - z\n\"new\""),
        "“one”  \nx — z\n\"new\"\n",
    );
}

#[test]
fn a_change_that_could_harm_another_encoding_is_refused() {
    let world = World::new();
    let path = world.write("a", SHIFT_JIS);
    for (tool, args) in [
        ("write", json!({"path": "a", "content": "x = 2\n"})),
        ("edit", json!({"path": "a", "old_text": "= 1", "new_text": "= 日本"})),
        ("edit", json!({"path": "a", "old_text": "\u{fffd} = 1", "new_text": "x"})),
        ("edit", json!({"path": "a", "old_text": "\\", "new_text": "/"})),
    ] {
        call(&world, tool, args).fails_with("not UTF-8");
        assert_eq!(std::fs::read(&path).unwrap(), SHIFT_JIS);
    }
    changes(
        SHIFT_JIS,
        "edit",
        json!({"old_text": "= 1", "new_text": "= 2"}),
        b"\x95\x5c\x8e\xa6 = 2\n",
    );
    world.write("a", b"o\0l\0d\0");
    call(&world, "edit", json!({"path": "a", "old_text": "o", "new_text": "new"}))
        .fails_with("neither UTF-8");
}

#[test]
fn the_model_is_told_wherever_it_meets_such_text() {
    let world = World::new();
    world.write("a", SHIFT_JIS);
    for (tool, args) in [
        ("read", json!({"path": "a"})),
        ("grep", json!({"pattern": "= 1"})),
        ("grep", json!({"pattern": "表示"})),
        ("bash", json!({"command": "cat a"})),
    ] {
        assert_contains(&call(&world, tool, args).ok(), " UTF-8");
    }
}

#[test]
fn the_user_is_told_of_such_text_in_a_message_or_in_instructions() {
    let world = World::new();
    world.write("a", SHIFT_JIS);
    world.write("AGENTS.md", b"Rules\nUse caf\xe9.");
    world.write(".qi/prompts/fix.md", b"caf\xe9");
    world.provider.play([Reply::say("Done.")]);
    let stderr = world.run_with_input(&["-p", "@a"], b"\xff").ok().stderr;
    for place in ["a: line 1", "AGENTS.md: line 2", "fix.md: line 1", "standard input: line 1"] {
        assert_contains(&stderr, &format!("{place} is neither UTF-8"));
    }
    assert_eq!(last_request(&world).body.matches("This text is not UTF-8").count(), 3);
}

#[test]
fn a_settings_file_keeps_its_encoding_or_is_left_alone() {
    let world = World::new();
    let path = world
        .write(world.agent.join("settings.json"), utf16("{\r\n  \"theme\": \"dark\"\r\n}\r\n"));
    world.run(&["config", "--set", "theme=light"]).ok();
    assert_eq!(std::fs::read(&path).unwrap(), utf16("{\r\n  \"theme\": \"light\"\r\n}\r\n"));
    world.write(&path, b"{} // caf\xe9");
    assert_contains(
        &world.run(&["config", "--set", "theme=light"]).exits(2).stderr,
        "is unchanged: line 1",
    );
    world.write(&path, b"{\"sessionDir\": \"caf\xe9\"}");
    assert_contains(&world.run(&["-p", "go"]).exits(2).stderr, "save it as UTF-8");
}

#[test]
fn a_stray_nul_hides_no_match() {
    let world = World::new();
    world.write("a", format!("word\n{}\0\nword\n", "filler\n".repeat(20_000)));
    assert_eq!(call(&world, "grep", json!({"pattern": "word"})).ok(), "a:1:word\na:20003:word\n");
}
