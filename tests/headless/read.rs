//! `read` and `ls`.

use serde_json::json;

use super::{assert_lacks, call, shell, utf16};
use crate::support::{World, assert_contains};

#[test]
fn a_range_is_inclusive_and_a_wrong_one_is_explained() {
    let world = World::new();
    world.write("a", "one\ntwo\nthree");
    let read = |first: i64, last: i64| {
        call(&world, "read", json!({"path": "a", "start_line": first, "end_line": last}))
    };
    assert_eq!(read(1, 2).ok(), "one\ntwo\n");
    assert_eq!(read(3, 99).ok(), "three");
    read(4, 9).fails_with("the file has 3 lines");
    read(3, 2).fails_with("before start_line");
}

#[test]
fn following_the_notes_reads_a_long_file_exactly_once() {
    for (lines, width) in [(4500, 1), (300, 150)] {
        let world = World::new();
        let content: String = (0..lines).map(|n| format!("{n}{}\n", "語".repeat(width))).collect();
        world.write("a", &content);
        let mut seen = String::new();
        let mut next = Some("1".to_owned());
        let mut pages = 0;
        while let Some(line) = next {
            let page = call(&world, "read", json!({"path": "a", "start_line": line})).ok();
            assert!(page.len() < 50_200);
            seen += page.split('[').next().unwrap();
            next = page
                .split_once("start_line=")
                .map(|(_, rest)| rest.trim_end_matches(".]").to_owned());
            pages += 1;
        }
        assert_eq!((seen, pages), (content, 3));
    }
}

#[test]
fn a_giant_line_is_cut_between_characters() {
    let world = World::new();
    world.write("a", format!("x{}\nnext\n", "😀".repeat(30_000)));
    let text = call(&world, "read", json!({"path": "a"})).ok();
    assert_contains(&text, "😀\n[Line 1 is cut");
    assert_contains(&text, "start_line=2");
    assert_lacks(&text, "\u{fffd}");
}

#[test]
fn a_small_window_gets_smaller_results() {
    let world = World::new();
    world.mock(json!({"models": [{"id": "m", "contextWindow": 16_000, "maxTokens": 1000}]}));
    world.write("a", "a line of some length\n".repeat(1500));
    assert!((11_000..12_200).contains(&call(&world, "read", json!({"path": "a"})).ok().len()));
}

#[test]
fn text_is_read_however_it_was_saved() {
    let world = World::new();
    for (bytes, text) in [
        (utf16("héllo\n"), "héllo\n"),
        ("\u{feff}héllo\n".into(), "héllo\n"),
        (
            b"h\xe9llo\n".into(),
            "[This file is not UTF-8. Other bytes are shown as \u{fffd}.]\nh\u{fffd}llo\n",
        ),
        (Vec::new(), "(The file is empty.)"),
    ] {
        world.write("a", bytes);
        assert_eq!(call(&world, "read", json!({"path": "a"})).ok(), text);
    }
}

#[test]
fn what_is_not_text_gets_a_short_refusal() {
    let world = World::new();
    world.write("blob", [0x7f, 0, 1, 2].repeat(5000));
    shell(&world, "mkfifo pipe; mkdir folder; ln -s loop loop");
    for (path, reason) in [
        ("blob", "binary file of 20000 bytes"),
        ("pipe", "not a regular file"),
        ("folder", "is a directory"),
        ("loop", "too many links"),
        ("blobs", "does not exist. Did you mean `blob`?"),
    ] {
        assert!(call(&world, "read", json!({"path": path})).fails_with(reason).text.len() < 100);
    }
    super::call_with(&world, &["--add-dir", "/dev"], "read", json!({"path": "/dev/zero"}))
        .fails_with("device");
}

#[test]
fn the_manual_is_readable() {
    assert_contains(
        &call(&World::new(), "read", json!({"path": "qi://docs/tools"})).ok(),
        "# Tools",
    );
}

#[test]
fn ls_marks_folders_and_links_and_bounds_its_list() {
    let world = World::new();
    shell(&world, "mkdir sub many; touch b .hidden; ln -s b link; cd many; seq 1200 | xargs touch");
    assert_eq!(call(&world, "ls", json!({})).ok(), ".hidden\nb\nlink -> b\nmany/\nsub/\n");
    assert_eq!(call(&world, "ls", json!({"path": "sub"})).ok(), "(The directory is empty.)");
    assert_contains(
        &call(&world, "ls", json!({"path": "many"})).ok(),
        "[1000 of 1200 entries shown.",
    );
    call(&world, "ls", json!({"path": "gone"})).fails_with("gone does not exist");
}
