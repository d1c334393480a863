//! Checkpoints, `/undo`, `/redo` and `/diff`.

use serde_json::json;

use super::{print, shell, stream};
use crate::pty::{CTRL_C, Terminal, world};
use crate::support::{Output, Reply, World, assert_contains, wait_for};

/// Every file outside `.git`, with its kind, mode and content.
const TREE: &str = "find . -name .git -prune -o ! -type d -print | sort | while read -r f; do ls \
                    -ld \"$f\" | cut -c1-10; echo \"$f\"; cat \"$f\"; done";

#[track_caller]
pub(super) fn change(world: &World, reply: Reply) {
    world.provider.play([reply, Reply::say("Done.")]);
    print(world, &["-c", "--checkpoints"]).ok();
}

#[track_caller]
pub(super) fn command(world: &World, name: &str) -> Output {
    world.run(&["-c", "-p", name])
}

#[test]
fn files_and_conversation_go_back_and_forth_together() {
    let world = world();
    world.write("file", "zero\n");
    world.provider.play([
        Reply::bash("echo one >file"),
        Reply::say("First."),
        Reply::bash("echo two >file"),
        Reply::say("Second."),
        Reply::say("Third."),
    ]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.ask("first", "First.");
    terminal.ask("second", "Second.");
    terminal.ask("/diff", "-zero\n+two");
    terminal.ask("/diff last", "-one\n+two");
    terminal.ask("/undo", "Took back: second");
    assert_eq!(world.read("file"), "one\n");
    terminal.ask("/undo", "Took back: first");
    assert_eq!(world.read("file"), "zero\n");
    terminal.ask("/undo", "nothing to undo");
    terminal.ask("/redo", "Redone: 1 file.");
    assert_eq!(world.read("file"), "one\n");
    terminal.ask("third", "Third.");
    assert_eq!(world.provider.request(4).texts("user"), ["first", "third"]);
    terminal.ask("/redo", "nothing to redo");
}

#[test]
fn whatever_a_command_did_is_taken_back_and_git_is_left_alone() {
    let world = World::new();
    shell(
        &world,
        "mkdir dir; for f in kept gone moved run swap dir/inner; do echo $f >$f; done; ln -s kept \
         link; git init -q; git add kept",
    );
    let git = || shell(&world, "find .git -type f -exec cksum {} + | sort");
    let before = (shell(&world, TREE), git());
    let script = "echo x >>kept; rm gone; mv moved 'new name'; chmod +x run; ln -sf run link; \
                  printf '\\0\\1' >binary; rm -r dir; echo x >dir; rm swap; mkdir -p swap/deep; \
                  echo x >swap/deep/inner";
    change(&world, Reply::bash(script));
    let after = shell(&world, TREE);
    command(&world, "/undo").ok();
    assert_eq!((shell(&world, TREE), git()), before);
    command(&world, "/redo").ok();
    assert_eq!(shell(&world, TREE), after);
}

#[test]
fn a_later_edit_by_the_user_is_discarded_only_after_a_yes() {
    let world = world();
    world.write("file", "zero");
    change(&world, Reply::bash("echo one >file"));
    world.write("file", "mine");
    world.write("other", "mine");
    assert_contains(&command(&world, "/undo").stderr, "nothing was touched:\nfile");
    let terminal = Terminal::repl(&world, &["-c"]);
    for (answer, report, content) in
        [("", "Nothing was undone.", "mine"), ("y", "Took back", "zero")]
    {
        terminal.enter("/undo");
        terminal.wait_until("the question", |screen| screen.ends_with("file\n[y/N]"));
        terminal.ask(answer, report);
        assert_eq!([world.read("file"), world.read("other")], [content, "mine"]);
    }
}

#[test]
fn an_ignored_file_comes_back_if_a_file_tool_changed_it_and_is_never_deleted() {
    let world = World::new();
    shell(&world, "echo '*.env' >.gitignore; echo old >a.env; echo mine >b.env");
    change(
        &world,
        Reply::call("edit", json!({"path": "a.env", "old_text": "old", "new_text": "new"}))
            .and_call("bash", json!({"command": "rm .gitignore"})),
    );
    command(&world, "/undo").ok();
    assert_eq!(
        [".gitignore", "a.env", "b.env"].map(|name| world.read(name)),
        ["*.env\n", "old\n", "mine\n"]
    );
}

#[test]
fn a_stopped_run_can_be_undone() {
    let world = world();
    world.provider.play([Reply::bash("mkdir -p new/deep; touch new/deep/file; sleep 300")]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.enter("go");
    wait_for("the file", || world.work.join("new/deep/file").exists());
    terminal.send(CTRL_C);
    terminal.wait_for_prompt();
    terminal.ask("/undo", "Undone: 1 file.");
    assert!(!world.work.join("new").exists());
}

#[test]
fn a_folder_that_was_there_before_stays() {
    let world = World::new();
    shell(&world, "mkdir empty");
    change(&world, Reply::bash("touch empty/file"));
    command(&world, "/undo").ok();
    assert_eq!(shell(&world, "find ."), ".\n./empty\n");
}

#[test]
fn nothing_is_copied_for_a_headless_run_outside_git_or_one_that_only_reads() {
    let world = World::new();
    change(&world, Reply::call("ls", json!({})));
    world.provider.play([Reply::bash("touch file"), Reply::say("Done.")]);
    assert!(stream(&world, &["-c"]).ok().events_of("checkpoint").is_empty());
    assert!(!world.agent.join("checkpoints").exists());
    assert_contains(&command(&world, "/undo").stderr, "no checkpoint");
}

#[test]
fn old_copies_are_pruned_and_what_needs_them_is_refused() {
    let world = World::new();
    let age = || {
        shell(
            &world,
            "mkdir -p ~/.qi/agent/checkpoints/other; find ~/.qi/agent/checkpoints -exec touch -t \
             200001010000 {} +",
        )
    };
    world.write("file", "ancient");
    change(&world, Reply::bash("echo one >file"));
    age();
    change(&world, Reply::bash("echo two >file"));
    assert_eq!(
        shell(&world, "cd ~/.qi/agent/checkpoints; ls | grep -c .; cat */objects/* | sort"),
        "1\none\ntwo\n"
    );
    command(&world, "/undo").ok();
    assert_contains(&command(&world, "/undo").stderr, "no checkpoint");
    shell(&world, "rm -r ~/.qi/agent/checkpoints");
    assert_contains(&command(&world, "/redo").stderr, "pruned");
    assert_eq!(world.read("file"), "one\n");
}
