//! Undo where a checkpoint has no copy, where git has it, and after a kill.

use rustix::process::Signal;
use serde_json::json;

use super::undo::{change, command};
use super::{facts, print, shell, stream};
use crate::support::{Gate, Reply, World, assert_contains, is_running, wait_for};

const TREE: &str =
    "find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort";
const COMMIT: &str =
    "git init -q; git add -A; git -c user.name=t -c user.email=t@t commit -qm first";
/// Enough files that a checkpoint relies on git, with a wait until the index is sure to be newer
/// than all of them.
const MANY: &str = "mkdir src; for n in $(seq 80); do printf \"line $n\\nmore\\n\" >src/$n; done; \
                    touch ../tick; until touch ../tock; [ ../tock -nt ../tick ]; do :; done";
const LARGE_IGNORED: &str =
    "echo deps >>.gitignore; mkdir deps; (cd deps; seq 600 | xargs touch; echo old >lib)";

/// Runs a command as the model, and expects undo and redo to be exact.
#[track_caller]
fn round_trip(setup: &str, script: &str) -> World {
    round_trip_in(World::new(), setup, script)
}

/// Only a command outside the sandbox can take a file from outside the project.
fn unconfined() -> World {
    let world = World::new();
    world.settings(json!({"sandbox": "off"}));
    world
}

#[track_caller]
fn round_trip_in(world: World, setup: &str, script: &str) -> World {
    shell(&world, setup);
    let before = shell(&world, TREE);
    change(&world, Reply::bash(script));
    let after = shell(&world, TREE);
    assert_ne!(after, before);
    for (name, expected) in [("/undo", &before), ("/redo", &after), ("/undo", &before)] {
        command(&world, name).ok();
        assert_eq!(shell(&world, TREE), *expected, "{name} after {script}");
    }
    world
}

#[test]
fn what_was_ignored_moved_or_linked_comes_back() {
    let setup = "mkdir docs empty .venv; echo a >docs/a; touch .venv/init.py; echo A=1 | tee .env \
                 >.env.example; printf '.env\\n.venv\\n' >.gitignore; git init -q; git add -A";
    for script in [
        "mkdir site && mv docs site/docs && ln -s site/docs docs",
        "echo '*.pyc' >.gitignore",
        "sed -i s/1/2/ .env; : >.gitignore",
        "mkdir config; mv .env config/.env",
        "git clean -qfdx",
        "truncate -s 40M docs/a; rmdir empty",
    ] {
        round_trip(setup, script);
    }
}

#[test]
fn what_has_no_copy_is_moved_back() {
    let setup =
        format!("{LARGE_IGNORED}; truncate -s 40M one; truncate -s 41M two; echo small >small");
    round_trip(
        &setup,
        "mkdir lib; mv deps lib/vendor; mv one swap; mv two one; mv swap two; : >.gitignore",
    );
    round_trip(&setup, "cp deps/lib backup; rm deps/lib");
    round_trip(&setup, "mv one small; chmod 600 two; mkdir one");
}

#[test]
fn a_file_that_was_moved_in_from_outside_goes_back_there() {
    for script in [
        "mv ../outside inside",
        "(cd .. && mv outside work/inside)",
        "for name in ../out*; do mv \"$name\" inside; done",
        "cp ../outside inside; rm ../outside",
    ] {
        let world = round_trip_in(
            unconfined(),
            "echo mine >../outside",
            &format!("{script}; sed -i s/mine/changed/ inside"),
        );
        assert_eq!(world.read("../outside"), "mine\n", "{script}");
    }
}

#[test]
fn a_file_that_was_moved_in_unseen_and_then_rewritten_is_kept() {
    let edit = json!({"path": "outside", "old_text": "mine", "new_text": "changed"});
    for reply in [
        Reply::bash(
            "find .. -maxdepth 1 -name outside -exec mv {} . ';'; sed -i s/mine/changed/ outside",
        ),
        Reply::bash("perl -e 'rename \"../outside\", \"outside\"'").and_call("edit", edit),
    ] {
        let world = unconfined();
        shell(
            &world,
            "echo mine >../outside; touch ../tick; until touch ../tock; [ ../tock -nt ../tick ]; \
             do :; done",
        );
        change(&world, reply);
        assert_contains(&command(&world, "/undo").exits(1).stderr, "outside: it ");
        assert_eq!(world.read("outside"), "changed\n");
    }
}

#[test]
fn a_write_through_a_link_to_an_outside_file_is_undone() {
    let world =
        round_trip("echo mine >../outside; ln -s ../outside link", "echo new >link; touch made");
    assert_eq!(world.read("../outside"), "mine\n");
}

#[cfg(target_os = "linux")]
#[test]
fn what_cannot_be_read_is_never_taken_for_empty() {
    // Root could read anything. This takes that power from the programs that this thread starts.
    use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
    for power in [CapabilitySet::DAC_OVERRIDE, CapabilitySet::DAC_READ_SEARCH] {
        let _ = remove_capability_from_bounding_set(power);
    }
    for (mode, script) in [
        ("755", "chmod 644 d"),
        ("755", "chmod 000 d"),
        ("644", "chmod 755 d; sed -i s/o/O/ d/file"),
    ] {
        let world = World::new();
        shell(&world, &format!("mkdir d; echo old >d/file; chmod {mode} d"));
        change(&world, Reply::bash(script));
        assert_contains(&command(&world, "/undo").exits(1).stderr, "d: it ");
        command(&world, "/redo").ok();
        assert_eq!(shell(&world, "chmod 755 d; tr O o <d/file"), "old\n", "{script}");
    }
    let world = World::new();
    shell(&world, "echo old >file");
    change(&world, Reply::bash("chmod 000 file"));
    command(&world, "/undo").ok();
    assert_eq!(shell(&world, "cat file"), "old\n");
}

#[test]
fn a_commit_is_named_from_a_worktree_and_from_below_the_root() {
    for setup in
        ["git init -q ..", "git init -q ../main; cd ../main; $commit; git worktree add -q ../work"]
    {
        let world = World::new();
        let commit = "git -c user.name=t -c user.email=t@t commit -q --allow-empty -m m";
        shell(&world, &setup.replace("$commit", commit));
        change(&world, Reply::bash(commit));
        assert_contains(&command(&world, "/undo").exits(1).stderr, "its branches, commits");
    }
}

#[test]
fn what_cannot_be_restored_is_named_and_nothing_that_may_hold_it_is_deleted() {
    for (script, named, kept) in [
        ("gzip -1 large", ["large: it was deleted", "large.gz: it is new"], "large.gz"),
        (
            "echo more >>large; find deps -name lib -delete",
            ["large: it was changed", "deps: it was changed"],
            "large",
        ),
        (
            "perl -e 'rename \"../outside\", \"in\"'; git init -q",
            ["in: it existed elsewhere", ".git: it is new"],
            "in",
        ),
    ] {
        let world = unconfined();
        shell(
            &world,
            &format!(
                "echo mine >../outside; {LARGE_IGNORED}; truncate -s 33M large; echo old >file"
            ),
        );
        change(&world, Reply::bash(&format!("echo new >file; {script}")));
        let stderr = command(&world, "/undo").exits(1).stderr;
        for line in named {
            assert_contains(&stderr, line);
        }
        assert!(world.work.join(kept).exists());
        assert_eq!(world.read("file"), "old\n");
    }
}

#[test]
fn a_file_tools_change_in_a_large_ignored_folder_comes_back() {
    let world = World::new();
    shell(&world, LARGE_IGNORED);
    let before = shell(&world, TREE);
    let edit =
        Reply::call("edit", json!({"path": "deps/lib", "old_text": "old", "new_text": "new"}));
    change(&world, edit.and_call("write", json!({"path": "deps/new/deep/file", "content": "x"})));
    command(&world, "/undo").ok();
    assert_eq!(shell(&world, TREE), before);
}

#[test]
fn in_a_repository_a_headless_run_has_a_checkpoint_that_copies_only_what_changed() {
    let world = World::new();
    shell(&world, &format!("{MANY}; {COMMIT}"));
    let git = || shell(&world, "find .git -type f -exec cksum {} + | sort");
    let before = (shell(&world, TREE), git());
    world.provider.play([Reply::bash("echo new >src/1"), Reply::say("Done.")]);
    assert_eq!(facts(&stream(&world, &[]).ok(), "checkpoint", "files"), [json!(["src/1"])]);
    assert_eq!(
        shell(&world, "cat ~/.qi/agent/checkpoints/*/objects/* | sort"),
        "line 1\nmore\nnew\n"
    );
    command(&world, "/undo").ok();
    assert_eq!((shell(&world, TREE), git()), before);

    world.provider.play([Reply::bash("echo new >src/1"), Reply::say("Done.")]);
    assert!(stream(&world, &["--no-checkpoints"]).ok().events_of("checkpoint").is_empty());
}

#[test]
fn files_that_git_converts_come_back_as_they_were_on_disk() {
    let crlf = "printf 'a\\r\\nb\\r\\n' >crlf; printf 'a\\r\\nb\\n' >mixed; echo lower >filtered";
    for setting in [
        "git config core.autocrlf true",
        "echo '* text=auto' >.gitattributes",
        "echo 'filtered filter=up' >.git/info/attributes; git config filter.up.clean 'tr a-z A-Z'",
    ] {
        round_trip(
            &format!("git init -q; {setting}; {crlf}; {MANY}; {COMMIT}"),
            "rm -r crlf mixed filtered src",
        );
    }
}

#[test]
fn the_files_come_back_even_if_the_run_deleted_the_repository() {
    for (world, packing) in
        [(World::new(), "true"), (World::new(), "git gc -q"), (unconfined(), "true")]
    {
        shell(&world, &format!("{MANY}; {COMMIT}; {packing}"));
        let before = shell(&world, TREE);
        change(&world, Reply::bash("rm -rf .git src"));
        assert_contains(&command(&world, "/undo").exits(1).stderr, ".git: it was deleted");
        assert_eq!(shell(&world, TREE), before);
    }
}

#[test]
fn a_commit_is_named_and_left_alone() {
    let world = World::new();
    shell(&world, &format!("echo old >file; {COMMIT}"));
    change(
        &world,
        Reply::bash("echo new >file; git -c user.name=t -c user.email=t@t commit -qam second"),
    );
    assert_contains(&command(&world, "/undo").exits(1).stderr, ".git: its branches, commits");
    assert_eq!(shell(&world, "cat file; git log --format=%s"), "old\nsecond\nfirst\n");
}

#[test]
fn a_change_to_what_is_staged_is_named_and_a_mere_refresh_is_not() {
    for (script, is_named) in [
        ("echo new >file; git add file", true),
        ("echo new >file; git reset -q -- staged", true),
        ("git mv file renamed", true),
        ("echo new >file; touch staged; git status; git update-index -q --refresh", false),
    ] {
        let world = World::new();
        shell(&world, &format!("echo old >file; {COMMIT}; echo mine >staged; git add staged"));
        change(&world, Reply::bash(script));
        let run = command(&world, "/undo").exits(is_named.into());
        assert_eq!(run.stderr.contains(".git/index: what is staged changed"), is_named, "{script}");
        assert_eq!(shell(&world, "cat file staged"), "old\nmine\n");
    }
}

#[test]
fn a_killed_run_is_undone_and_what_the_user_did_since_is_kept() {
    let world = World::new();
    shell(&world, "git init -q; echo old >file");
    world.provider.play([Reply::bash(
        "echo new >file; touch made; cd $TMPDIR; echo $$ >next; mv next pid; exec sleep 300",
    )]);
    let running = world.spawn(&["-p", "go"]);
    wait_for("the command", || world.root.join("tmp/pid").exists());
    running.signal(Signal::KILL);
    wait_for("the command's end", || !is_running(&world.read("../tmp/pid")));
    let death = "$(echo ~/.qi/agent/checkpoints/*/pending/*.dead)";
    shell(
        &world,
        &format!("until [ -e {death} ] && [ mine -nt {death} ]; do echo mine >mine; done"),
    );
    assert_contains(&command(&world, "/undo").exits(1).stderr, "mine: someone else changed it");
    assert_eq!(shell(&world, "ls; cat file"), "file\nmine\nold\n");
}

#[test]
fn what_the_user_saves_while_the_model_thinks_is_not_undone() {
    let world = World::new();
    shell(&world, "git init -q; echo old | tee file >notes");
    let gate = Gate::default();
    world.provider.play([Reply::bash("echo new >file"), Reply::say("Done.").held_by(&gate)]);
    let running = world.spawn(&["-p", "go"]);
    world.provider.request(1);
    let tick = "touch ../tick; until touch ../tock; [ ../tock -nt ../tick ]; do :; done";
    shell(&world, &format!("{tick}; {tick}; echo mine >notes; {tick}; {tick}"));
    gate.open();
    running.finish().ok();
    assert_contains(&command(&world, "/undo").exits(1).stderr, "notes: someone else changed it");
    assert_eq!([world.read("file"), world.read("notes")], ["old\n", "mine\n"]);
}

#[test]
fn qis_own_files_in_the_project_are_never_rolled_back() {
    let world = World::new();
    shell(&world, "git init -q");
    world.provider.play([Reply::say("First."), Reply::bash("touch made"), Reply::say("Second.")]);
    let qi = format!("{} --session-dir kept -c", env!("CARGO_BIN_EXE_qi"));
    shell(
        &world,
        &format!(
            "{qi} -p one; {qi} --mode json two >events; {qi} -p /undo; test ! -e made; {qi} -p \
             /redo"
        ),
    );
    assert_eq!(
        shell(&world, "ls; cat events kept/* | grep -c '\"content\":\"Second'"),
        "events\nkept\nmade\n2\n"
    );
}

#[test]
fn a_run_with_no_checkpoint_is_not_reported_as_undone() {
    let world = World::new();
    world.provider.play([
        Reply::call("bash", json!({"command": "touch made; sleep 300", "timeout": 0.1})),
        Reply::say("Done."),
    ]);
    print(&world, &[]).ok();
    for name in ["/undo", "/diff"] {
        assert_contains(&command(&world, name).exits(1).stderr, "no checkpoint");
    }
}

#[test]
fn a_checkpoint_that_fails_is_an_event_before_the_change() {
    let world = World::new();
    world.write(world.agent.join("checkpoints"), "in the way");
    world.provider.play([Reply::bash("touch made"), Reply::say("Done.")]);
    let events = stream(&world, &["--checkpoints"]).ok().events();
    let error = events.iter().position(|event| event["kind"] == "error").unwrap();
    assert_contains(events[error]["text"].as_str().unwrap(), "there is no checkpoint");
    assert_eq!(
        (&events[error]["data"]["fatal"], &events[error + 1]["kind"]),
        (&json!(false), &json!("tool_end"))
    );
}

#[test]
fn the_diff_is_a_patch_that_git_applies() {
    let world = World::new();
    shell(
        &world,
        &format!(
            "mkdir sub; printf '\\357\\273\\277a\\r\\n' >sub/marked; echo x | tee gone run >swap; \
             {COMMIT}"
        ),
    );
    let script = "printf 'b\\r\\n' >>sub/marked; rm gone swap; ln -s run swap; chmod +x run; \
                  touch empty; seq 40000 >'long name'; printf 'no end' >'say \"hi\"'";
    change(&world, Reply::bash(script));
    let after = shell(&world, TREE);
    world.write("../patch", command(&world, "/diff").ok().stdout);
    command(&world, "/undo").ok();
    shell(&world, "git apply ../patch");
    assert_eq!(shell(&world, TREE), after);
}

#[test]
fn a_record_of_format_1_is_undone_and_redone() {
    let world = World::new();
    shell(&world, "echo old >file; mkdir dir; echo inner >dir/inner");
    let before = shell(&world, TREE);
    change(
        &world,
        Reply::bash(
            "echo new >file; rm -r dir; echo new >dir; mkdir -p made/deep; ln -s file \
             made/deep/link",
        ),
    );
    let after = shell(&world, TREE);
    let object =
        |content: &str| shell(&world, &format!("printf '{content}' | sha256sum"))[..64].to_owned();
    let file = |content: &str| json!({"object": object(content), "mode": 0o644});
    let path = |name: &str| world.work.join(name);
    let record = json!({
        "first": world.session().iter().find(|entry| entry["role"] == "user").unwrap()["id"],
        "changes": [
            {"path": path("dir"), "before": null, "after": file("new\\n"), "new_folders": 0},
            {"path": path("dir/inner"), "before": file("inner\\n"), "after": null, "new_folders": 0},
            {"path": path("file"), "before": file("old\\n"), "after": file("new\\n"), "new_folders": 0},
            {"path": path("made/deep/link"), "before": null, "after": {"object": object("file"), "mode": null}, "new_folders": 2},
        ],
    });
    world.write(shell(&world, "ls ~/.qi/agent/checkpoints/*/runs/*").trim(), record.to_string());
    for (name, expected) in [("/undo", before), ("/redo", after)] {
        command(&world, name).ok();
        assert_eq!(shell(&world, TREE), expected);
    }
}
