//! `--confirm`.

use serde_json::json;

use super::{facts, stream};
use crate::pty::{CTRL_C, Terminal, world};
use crate::support::{Reply, World, assert_contains};

#[track_caller]
fn question(terminal: &Terminal, about: &str) -> String {
    terminal.wait_until(about, |screen| screen.contains(about) && screen.ends_with("\n?"))
}

#[test]
fn with_nobody_to_ask_only_reading_is_allowed() {
    let world = World::new();
    world.settings(json!({"confirm": true}));
    world.write("file", "mine");
    let calls = Reply::bash("rm file")
        .and_call("write", json!({"path": "file", "content": "x"}))
        .and_call("edit", json!({"path": "file", "old_text": "mine", "new_text": "x"}))
        .and_call("read", json!({"path": "file"}));
    world.provider.play([calls, Reply::say("Done.")]);
    let run = stream(&world, &[]).ok();
    assert_eq!(
        json!(facts(&run, "tool_end", "error")),
        json!(["denied", "denied", "denied", null])
    );
    assert_eq!(world.read("file"), "mine");
}

#[test]
fn the_diff_is_shown_before_anything_changes() {
    let world = world();
    world.write("file", "old\n");
    world.provider.play([
        Reply::call("edit", json!({"path": "file", "old_text": "old", "new_text": "new"})),
        Reply::say("Done."),
    ]);
    let terminal = Terminal::repl(&world, &["--confirm"]);
    terminal.enter("go");
    assert_contains(&question(&terminal, "Allow edit file?"), "-old\n+new\n");
    assert_eq!(world.read("file"), "old\n");
    terminal.ask("y", "Done.");
    assert_eq!(world.read("file"), "new\n");
}

#[test]
fn nothing_but_a_yes_allows_a_command() {
    let world = world();
    world.provider.play(["touch one", "touch two", "touch three #\x1b[2K\r"].map(Reply::bash));
    let terminal = Terminal::repl(&world, &["--confirm"]);
    terminal.enter("go");
    question(&terminal, "touch one");
    // As a filter, this word fits only "Yes, and every".
    terminal.enter("never");
    question(&terminal, "? never");
    terminal.enter("n");
    question(&terminal, "touch two");
    terminal.enter("");
    question(&terminal, r"touch three #\u{1b}[2K\r");
    terminal.send(CTRL_C);
    terminal.wait_for("Stopped.");
    assert_contains(world.provider.request(2).last_tool_result(), "did not allow");
    assert!(qi::internal::files::children(&world.work).is_empty());
}

#[test]
fn always_covers_one_program_in_one_session() {
    let world = world();
    let write = Reply::call("write", json!({"path": "file", "content": "x"}));
    world.provider.play([
        Reply::bash("touch one"),
        Reply::bash("touch two"),
        write,
        Reply::say("Done."),
        Reply::bash("touch three"),
    ]);
    let terminal = Terminal::repl(&world, &["--confirm"]);
    terminal.enter("go");
    question(&terminal, "touch one");
    terminal.enter("a");
    question(&terminal, "Allow write file?");
    assert!(world.work.join("two").exists());
    terminal.ask("no", "Done.");
    terminal.ask("/new", "> /new");
    terminal.enter("again");
    question(&terminal, "touch three");
}

#[cfg(feature = "python")]
#[test]
fn an_extensions_own_bash_is_asked_about_too() {
    let world = World::new();
    world.write("own/extension.py", include_str!("fixtures/own_bash.py"));
    world.provider.play([Reply::bash("true"), Reply::say("Done.")]);
    assert_eq!(
        facts(&stream(&world, &["--confirm", "-e", "own"]).ok(), "confirm", "allowed"),
        [false]
    );
    assert_contains(&world.provider.request(0).body, "Runs a command elsewhere");
}
