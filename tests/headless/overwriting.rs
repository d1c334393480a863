//! `write` and `edit` lose nobody's work.

use serde_json::json;

use super::{call, call_with, last_request, shell};
use crate::support::{Reply, World, assert_contains};

fn write(content: &str) -> Reply {
    Reply::call("write", json!({"path": "a", "content": content}))
}

#[test]
fn a_file_that_changed_since_it_was_seen_is_not_overwritten_in_a_later_run_either() {
    let edit = Reply::call("edit", json!({"path": "a", "old_text": "zero", "new_text": "one"}));
    for (look, prompt) in [
        (Reply::call("read", json!({"path": "a"})), "go"),
        (Reply::bash("cat a"), "go"),
        (write("one\n"), "go"),
        (edit, "go"),
        (Reply::call("ls", json!({})), "@a"),
    ] {
        let world = World::new();
        world.write("a", "zero\n");
        world.provider.play([look, Reply::say("Seen.")]);
        world.run(&["-p", prompt]).ok();
        world.write("a", "one\nthe user's line\n");
        let refusal = call_with(&world, &["-c"], "write", json!({"path": "a", "content": "two\n"}));
        assert_contains(
            &refusal.fails_with("has changed since you saw it").text,
            "-the user's line\n",
        );
        assert_eq!(world.read("a"), "one\nthe user's line\n");
        call_with(
            &world,
            &["-c"],
            "write",
            json!({"path": "a", "content": "two\nthe user's line\n"}),
        )
        .ok();
    }
}

#[test]
fn an_edit_does_not_count_as_seeing_what_someone_else_changed() {
    let world = World::new();
    world.write("a", "one\n");
    let edit = Reply::call("edit", json!({"path": "a", "old_text": "one", "new_text": "two"}));
    let read = Reply::call("read", json!({"path": "a"}));
    world.provider.play([
        read,
        Reply::bash("echo other >>a"),
        edit,
        write("three\n"),
        Reply::say("Done."),
    ]);
    world.run(&["-p", "go"]).ok();
    assert_contains(last_request(&world).last_tool_result(), "has changed since");
    assert_eq!(world.read("a"), "two\nother\n");
}

#[test]
fn replacing_an_unread_file_is_said_and_an_ignored_one_is_refused() {
    let world = World::new();
    shell(&world, "echo mine | tee a >local.cfg; echo '*.cfg' >.gitignore");
    assert_contains(
        &call(&world, "write", json!({"path": "a", "content": "x"})).ok(),
        "replaced the 5 bytes",
    );
    call(&world, "write", json!({"path": "local.cfg", "content": "x"}))
        .fails_with("exists already");
    assert_eq!(world.read("local.cfg"), "mine\n");
}

#[test]
fn parallel_subagents_lose_no_edit() {
    let world = World::new();
    world.write(world.agent.join("agents/worker.md"), "---\ndescription: Works\n---\nWork.");
    let lines = |word: &str| {
        String::from_iter(
            (0..2000).map(|n| format!("{} {n};\n", if n < 40 { word } else { "rest" })),
        )
    };
    world.write("a", lines("old"));
    world.provider.answer_with(|request| {
        let edit = |reply: Reply, n: usize| {
            reply.and_call(
                "edit",
                json!({"path": "a", "old_text": format!("old {n};"), "new_text": format!("new {n};")}),
            )
        };
        let tasks = Vec::from_iter((0..4).map(|n| json!({"agent": "worker", "task": n.to_string()})));
        Some(match request.last_prompt().parse::<usize>() {
            _ if !request.texts("tool").is_empty() => Reply::say("Done."),
            Ok(worker) => (worker * 10..worker * 10 + 10).fold(Reply::default(), edit),
            Err(_) => Reply::call("subagent", json!({"tasks": tasks})),
        })
    });
    world.run(&["-p", "go"]).ok();
    assert_eq!(world.read("a"), lines("new"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_replaced_file_keeps_its_access_list_and_other_attributes() {
    // The owner may read and write, user 1234 may read, and nobody else may do anything.
    let entries: [(u16, u16, u32); 5] =
        [(1, 6, !0), (2, 4, 1234), (4, 0, !0), (0x10, 4, !0), (0x20, 0, !0)];
    let entries = entries.map(|(tag, rights, id)| {
        [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat()
    });
    let attributes = [
        ("system.posix_acl_access", [vec![2, 0, 0, 0], entries.concat()].concat()),
        ("user.note", b"kept".to_vec()),
    ];
    let world = World::new();
    let path = world.write("a", "old");
    // Not every file system has both kinds.
    let supported = Vec::from_iter(
        attributes.iter().filter(|(name, value)| xattr::set(&path, name, value).is_ok()),
    );
    call(&world, "edit", json!({"path": "a", "old_text": "old", "new_text": "new"})).ok();
    call(&world, "write", json!({"path": "a", "content": "newer"})).ok();
    for (name, value) in supported {
        assert_eq!(xattr::get(&path, name).unwrap().as_ref(), Some(value));
    }
}

#[test]
fn an_argument_that_cannot_be_honoured_is_an_error() {
    let world = World::new();
    world.write("a", "keep");
    let edits = json!([{"old_text": "keep", "new_text": "x"}]);
    for (tool, args, reason) in [
        (
            "edit",
            json!({"path": "a", "old_text": "keep", "new_text": "x", "dry_run": true}),
            "no argument `dry_run`",
        ),
        (
            "edit",
            json!({"path": "a", "edits": [{"old_text": "keep", "new_text": "x", "regex": true}]}),
            "`regex`",
        ),
        ("edit", json!({"path": "a", "edits": edits, "replace_all": true}), "applies to none"),
        (
            "write",
            json!({"path": "a", "content": "x", "append": true}),
            "Its arguments are: path, content",
        ),
        (
            "write",
            json!({"path": "a", "file_path": "b", "content": "x"}),
            "`file_path` contradicts `path`",
        ),
        ("bash", json!({"command": "rm a", "workdir": "gone"}), "not a directory"),
        ("bash", json!({"command": "rm a", "timeout": 120_000}), "in seconds"),
        ("bash", json!({"command": "rm a", "timeout": -1}), "in seconds"),
        ("read", json!({"path": "a", "offset": -5}), "counts from 1"),
        ("read", json!({"path": "a", "limit": "all"}), "`limit` must be"),
        ("grep", json!({"pattern": "a", "context": 500}), "at most 50"),
        ("grep", json!({"pattern": "a", "output_mode": "count"}), "no argument `output_mode`"),
    ] {
        call(&world, tool, args).fails_with(reason);
        assert_eq!(world.read("a"), "keep");
    }
}

#[test]
fn other_agents_common_arguments_work() {
    let world = World::new();
    world.write("build/a", "Word\n");
    for (tool, args, result) in [
        ("bash", json!({"command": "ls", "workdir": "build"}), "a\n"),
        (
            "bash",
            json!({"command": "basename $PWD", "cwd": "build", "timeout_ms": 60_000}),
            "build\n",
        ),
        (
            "grep",
            json!({"pattern": "word", "-i": true, "-n": true, "output_mode": "content"}),
            "build/a:1:Word\n",
        ),
        (
            "grep",
            json!({"pattern": "word", "case_sensitive": false, "include": "a"}),
            "build/a:1:Word\n",
        ),
    ] {
        assert_eq!(call(&world, tool, args).ok(), result);
    }
}

#[test]
fn neither_a_partial_read_nor_an_unread_refusal_counts_as_seeing_a_change() {
    let read = Reply::call("read", json!({"path": "a"}));
    let first_line = Reply::call("read", json!({"path": "a", "end_line": 1}));
    let twice = write("x\n").and_call("write", json!({"path": "a", "content": "y\n"}));
    for attempt in [vec![first_line, write("x\n")], vec![twice]] {
        let world = World::new();
        world.write("a", "one\ntwo\n");
        let opening = [read.clone(), Reply::bash("echo other >>a")];
        world.provider.play(opening.into_iter().chain(attempt).chain([Reply::say("Done.")]));
        world.run(&["-p", "go"]).ok();
        assert_eq!(world.read("a"), "one\ntwo\nother\n");
    }
}
