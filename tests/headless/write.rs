//! `write`, and how both `write` and `edit` save a file.

use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use super::{call, last_request, shell};
use crate::support::{Reply, Running, World, assert_contains};

/// Two ways to turn a file that holds `old` into one that holds `new`.
fn both_tools(path: &str, new: &str) -> [(&'static str, Value); 2] {
    [
        ("write", json!({"path": path, "content": new})),
        ("edit", json!({"path": path, "old_text": "old", "new_text": new})),
    ]
}

#[test]
fn write_makes_missing_folders_and_keeps_the_content_exact() {
    let world = World::new();
    for content in ["é\r\nno newline", ""] {
        call(&world, "write", json!({"path": "new/deep/a b.txt", "content": content})).ok();
        assert_eq!(world.read("new/deep/a b.txt"), content);
    }
}

#[test]
fn write_refuses_what_is_not_a_file() {
    let world = World::new();
    shell(&world, "mkdir folder; mkfifo pipe");
    for (path, reason) in [
        ("folder", "is a directory"),
        ("pipe", "not a regular file"),
        ("new/", "names a directory"),
    ] {
        call(&world, "write", json!({"path": path, "content": ""})).fails_with(reason);
    }
    assert!(!world.work.join("new").exists());
}

#[test]
fn links_and_mode_survive() {
    for (setup, names) in [("", &["lib/real"][..]), ("ln lib/real twin", &["lib/real", "twin"])] {
        for (tool, args) in both_tools("link", "n") {
            let world = World::new();
            world.write("lib/real", "old");
            shell(&world, &format!("chmod 750 lib/real; ln -s lib/real link; {setup}"));
            call(&world, tool, args).ok();
            assert!(world.work.join("link").is_symlink());
            for name in names {
                assert_eq!(world.read(name), "n");
                assert_eq!(world.work.join(name).metadata().unwrap().mode() & 0o777, 0o750);
            }
        }
    }
}

/// A limit on file size fails a write partway, as a full disk does.
#[test]
fn a_failed_save_leaves_the_old_file_whole_and_no_litter() {
    for (setup, files) in [("true", 1), ("ln a twin", 2)] {
        for (tool, args) in both_tools("a", &"new".repeat(20_000)) {
            let world = World::new();
            world.write("a", "old");
            world.provider.play([Reply::call(tool, args), Reply::say("Done.")]);
            let script = format!("{setup}; ulimit -f 8; exec \"$0\" -p --no-session go");
            Running::new(&mut world.command_for("sh", &["-c", &script, env!("CARGO_BIN_EXE_qi")]))
                .finish()
                .ok();
            assert_contains(
                last_request(&world).last_tool_result(),
                "cannot write a, which is unchanged",
            );
            assert_eq!(
                (world.read("a").as_str(), world.work.read_dir().unwrap().count()),
                ("old", files)
            );
        }
    }
}
