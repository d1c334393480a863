//! `edit`.

use serde_json::{Value, json};

use super::{call, utf16};
use crate::support::{World, assert_contains};

fn change(old: &str, new: &str) -> Value {
    json!({"old_text": old, "new_text": new})
}

fn everywhere(old: &str, new: &str) -> Value {
    json!({"old_text": old, "new_text": new, "replace_all": true})
}

#[track_caller]
fn edits(before: impl AsRef<[u8]>, mut args: Value, after: impl AsRef<[u8]>) {
    let world = World::new();
    let path = world.write("a", before);
    args["path"] = "a".into();
    call(&world, "edit", args).ok();
    assert_eq!(
        std::fs::read(path).unwrap().escape_ascii().to_string(),
        after.as_ref().escape_ascii().to_string()
    );
}

#[track_caller]
fn refuses(content: &str, mut args: Value, reason: &str) {
    let world = World::new();
    world.write("a", content);
    args["path"] = "a".into();
    call(&world, "edit", args).fails_with(reason);
    assert_eq!(world.read("a"), content);
}

#[test]
fn a_crlf_file_stays_crlf_on_every_path() {
    edits("a\r\nb\r\nc\r\n", change("a\nb", "x\ny\nz"), "x\r\ny\r\nz\r\nc\r\n");
    edits("a\r\nb\r\na\r\nb", everywhere("a\nb", "x\ny"), "x\r\ny\r\nx\r\ny");
    edits(
        "a\r\nb\r\nc",
        json!({"edits": [change("a\nb", "x\ny"), change("c", "d\ne")]}),
        "x\r\ny\r\nd\r\ne",
    );
    edits("“a”\r\nb\r\n", change("\"a\"\nb", "x\ny"), "x\r\ny\r\n");
}

#[test]
fn bytes_outside_the_match_survive() {
    edits(
        "a — b\u{a0}c  \nsay(“hi”)\nend\t\n",
        change("say(\"hi\")", "go()"),
        "a — b\u{a0}c  \ngo()\nend\t\n",
    );
    edits("\u{feff}one\r\ntwo\nthree", change("two", "2"), "\u{feff}one\r\n2\nthree");
    edits(b"caf\xe9 old", change("old", "new"), b"caf\xe9 new");
    edits(utf16("é old\r\n"), change("old", "new\nline"), utf16("é new\r\nline\r\n"));
}

#[test]
fn an_exact_match_wins_over_a_loose_one() {
    edits("“a” \"a\"", change("\"a\"", "b"), "“a” b");
}

#[test]
fn several_edits_apply_in_order_or_not_at_all() {
    edits("one two", json!({"edits": [change("one", "three"), change("three two", "")]}), "");
    refuses(
        "one two",
        json!({"edits": [change("one", "1"), change("six", "6")]}),
        "edit 2 of 2: old_text was not",
    );
}

/// Seen from a small model, which filled in every field of the schema.
#[test]
fn an_edit_given_in_both_forms_is_made_once() {
    edits("a", json!({"old_text": "a", "new_text": "a b", "edits": [change("a", "a b")]}), "a b");
    edits("a", json!({"old_text": "", "new_text": "", "edits": [change("a", "b")]}), "b");
    edits("a c", json!({"old_text": "a", "new_text": "b", "edits": [change("c", "d")]}), "b d");
}

#[test]
fn an_unclear_edit_is_refused_with_what_the_model_needs() {
    refuses("x\ny\nx\n", change("x", "z"), "matches 2 places (lines 1, 3)");
    refuses("aaa", change("aa", "b"), "matches 2 places");
    refuses("x", change("", "z"), "old_text is empty");
    refuses("x", change("x", "x"), "the same as the old");
    let code = "import os\n\ndef total(items):\n\treturn sum(items)\n";
    refuses(
        code,
        change("def total(items):\n    return sum( items )", ""),
        "line 3:\ndef total(items):\n\treturn sum",
    );
}

#[test]
fn the_diff_is_for_the_screen_and_not_the_model() {
    let world = World::new();
    world.write("a", "one\ntwo\n");
    let called = call(&world, "edit", json!({"path": "a", "old_text": "two", "new_text": "2"}));
    assert_contains(
        called.data["details"]["diff"].as_str().unwrap(),
        "@@ -1,2 +1,2 @@\n one\n-two\n+2\n",
    );
    assert_eq!(called.ok(), "Edited 1 place in a.");
}

#[test]
fn a_consistent_slip_in_indentation_is_forgiven_and_the_files_own_is_kept() {
    let tabs = "def f():\n\tif a:\n\t\tb()\n";
    let slip = change("    if a:\n        b()", "    if a:\n        c()\n    d()");
    edits(tabs, slip, "def f():\n\tif a:\n\t\tc()\n\td()\n");
    let nested = "class A:\n    def f():\n        b()\n";
    let outdented = change("def f():\n    b()", "def f():\n    if a:\n        b()");
    edits(nested, outdented, "class A:\n    def f():\n        if a:\n            b()\n");
    refuses(tabs, change("  if a:\n  b()", "  c()"), "if a:");
}

#[test]
fn a_name_that_differs_only_invisibly_is_found() {
    for (own, typed) in
        [("cafe\u{301}.txt", "caf\u{e9}.txt"), ("at 9\u{202f}PM.txt", "at 9 PM.txt")]
    {
        let world = World::new();
        world.write(own, "old");
        call(&world, "edit", json!({"path": typed, "old_text": "old", "new_text": "new"})).ok();
        assert_eq!(world.read(own), "new");
    }
}
