//! `grep` and `find`.

use serde_json::json;

use super::{assert_lacks, call, shell, utf16};
use crate::support::{World, assert_contains};

fn project() -> World {
    let world = World::new();
    world.write(".gitignore", "build/\n");
    world.write(".git/config", "needle\n");
    world.write("build/out.rs", "needle\n");
    world.write("blob.bin", "\0needle\n");
    world.write("notes.md", "Needle (big)\r\n");
    world.write("src/main.rs", "one\nneedle\nthree\n");
    world.write("src/deep/lib.rs", "needle\n");
    world.write("app/[id]/page.tsx", utf16("wide\n"));
    world
}

#[test]
fn grep_takes_each_option() {
    let world = project();
    for (args, found) in [
        (json!({"pattern": "needle"}), "src/deep/lib.rs:1:needle\nsrc/main.rs:2:needle\n"),
        (json!({"pattern": "needle", "glob": "src/*.rs"}), "src/main.rs:2:needle\n"),
        (
            json!({"pattern": "needle", "glob": "!*.rs", "ignore_case": true}),
            "notes.md:1:Needle (big)\n",
        ),
        (json!({"pattern": "needle", "path": "build"}), "build/out.rs:1:needle\n"),
        (json!({"pattern": "e (b", "literal": true}), "notes.md:1:Needle (big)\n"),
        (json!({"pattern": r"big\)$"}), "notes.md:1:Needle (big)\n"),
        (json!({"pattern": "wide", "glob": "app/[id]/*"}), "app/[id]/page.tsx:1:wide\n"),
        (
            json!({"pattern": "^three", "path": "src/main.rs", "context": 1}),
            "src/main.rs-2-needle\nsrc/main.rs:3:three\n",
        ),
        (json!({"pattern": "haystack"}), "No matches."),
    ] {
        assert_eq!(call(&world, "grep", args).ok(), found);
    }
}

#[test]
fn find_takes_a_part_of_a_name_or_a_glob() {
    let world = project();
    for (args, found) in [
        (json!({"pattern": "*.rs"}), "src/deep/lib.rs\nsrc/main.rs\n"),
        (json!({"pattern": "src/**/*.rs"}), "src/deep/lib.rs\nsrc/main.rs\n"),
        (json!({"pattern": "./src/*.{rs,c}"}), "src/main.rs\n"),
        (json!({"pattern": "deep/*", "path": "src"}), "src/deep/lib.rs\n"),
        (json!({"pattern": "MAIN"}), "src/main.rs\n"),
        (json!({"pattern": "deep"}), "src/deep/\n"),
        (json!({"pattern": "**/[id]/page.tsx"}), "app/[id]/page.tsx\n"),
        (
            json!({"pattern": "config"}),
            "No file has that in its name. To search inside files, use grep.",
        ),
        (json!({"pattern": "*.go"}), "No files match."),
    ] {
        assert_eq!(call(&world, "find", args).ok(), found);
    }
}

#[test]
fn a_search_that_cannot_be_made_is_an_error_and_not_an_empty_result() {
    let world = project();
    shell(&world, "mkfifo pipe");
    call(&world, "grep", json!({"pattern": "(big"})).fails_with("set literal to true");
    call(&world, "grep", json!({"pattern": "needle", "path": "gone"})).fails_with("does not exist");
    call(&world, "grep", json!({"pattern": "needle", "path": "blob.bin"}))
        .fails_with("is a binary file");
    call(&world, "grep", json!({"pattern": "needle", "path": "pipe"}))
        .fails_with("not a regular file");
    call(&world, "find", json!({"pattern": "*.{rs"})).fails_with("the glob is not valid");
    assert_contains(&call(&world, "grep", json!({"pattern": "needle"})).ok(), "src/main.rs");
}

#[test]
fn a_limited_search_shows_the_first_results_in_path_order() {
    let world = World::new();
    for n in 0..1100 {
        world.write(format!("{}/{n:04}", n / 200), "before\nhit\n");
    }
    let found = call(&world, "grep", json!({"pattern": "hit", "max_count": 2, "context": 1})).ok();
    assert!(
        found.starts_with("0/0000-1-before\n0/0000:2:hit\n0/0001-1-before\n0/0001:2:hit\n[More"),
        "{found}"
    );
    let found = call(&world, "find", json!({"pattern": "????"})).ok();
    assert_contains(&found, "4/0998\n4/0999\n[1000 of 1100 paths shown.");
}

#[test]
fn grep_stops_at_the_size_of_a_result() {
    let world = World::new();
    for n in 0..20 {
        world.write(format!("{n:02}"), format!("hit {}\n", "x".repeat(300)).repeat(100));
    }
    let found = call(&world, "grep", json!({"pattern": "hit", "max_count": 5000})).ok();
    assert!((49_000..50_200).contains(&found.len()) && found.starts_with("00:1:hit"));
    assert_contains(found.lines().nth(100).unwrap(), "01:1:hit");
    assert_contains(&found, "[More matches were left out.");
}

#[test]
fn of_a_long_line_grep_shows_the_match() {
    let world = World::new();
    world.write("min.js", format!("{0}needle{0}", "語".repeat(5000)));
    let found = call(&world, "grep", json!({"pattern": "needle"})).ok();
    assert_contains(&found, "語needle語");
    assert_lacks(&found, "\u{fffd}");
    assert!(found.len() < 500);
}

#[test]
fn ignore_rules_stop_at_the_edge_of_a_repository() {
    let world = project();
    world.write("../.git/HEAD", "");
    world.write("../.gitignore", "*\n");
    assert_eq!(
        call(&world, "find", json!({"pattern": "*.rs"})).ok(),
        "src/deep/lib.rs\nsrc/main.rs\n"
    );
    assert_eq!(call(&world, "grep", json!({"pattern": "three"})).ok(), "src/main.rs:3:three\n");
}

#[test]
fn ignore_files_count_outside_a_repository_too() {
    let world = project();
    shell(&world, "rm -r .git");
    assert_eq!(
        call(&world, "find", json!({"pattern": "*.rs"})).ok(),
        "src/deep/lib.rs\nsrc/main.rs\n"
    );
}
