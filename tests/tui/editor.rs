//! Writing a message.

use super::{at_each_size, open, tui, world};
use crate::support::Reply;

#[test]
fn each_editing_key_does_what_the_manual_says() {
    let cases = [
        ("left", "one two 三|四"),
        ("ctrl+b ctrl+b ctrl+f", "one two 三|四"),
        ("home right", "o|ne two 三四"),
        ("alt+b alt+left", "one |two 三四"),
        ("ctrl+a alt+f alt+right", "one two| 三四"),
        ("home end", "one two 三四|"),
        ("home ctrl+e", "one two 三四|"),
        ("backspace", "one two 三|"),
        ("home delete ctrl+d", "|e two 三四"),
        ("ctrl+w alt+backspace", "one |"),
        ("home alt+d", "| two 三四"),
        ("alt+b ctrl+u", "|三四"),
        ("alt+b ctrl+k", "one two |"),
        ("ctrl+w ctrl+w ctrl+y ctrl+v", "one two 三四two 三四|"),
        ("ctrl+w home alt+d ctrl+y alt+y", "三四| two"),
        ("ctrl+u ctrl+-", "one two 三四|"),
        ("ctrl+-", "one two|"),
        ("shift+enter ctrl+j up up", "|one two 三四"),
        ("ctrl+j up down", "one two 三四\n   |"),
        ("\\ enter", "one two 三四\n   |"),
        ("home tab", "    |one two 三四"),
    ];
    let world = world();
    let terminal = tui(&world);
    for (keys, expected) in cases {
        terminal.send("one two 三四");
        terminal.press(keys);
        terminal.send("|");
        terminal.drafts(expected);
        terminal.press("ctrl+c");
        terminal.drafts("");
    }
}

#[test]
fn a_long_draft_wraps_by_width() {
    insta::assert_snapshot!(at_each_size(|world, size| {
        let terminal = open(world, &[], size);
        terminal.paste(&format!("{} and then some words that wrap 🎉\nend", "界面".repeat(12)));
        vec![terminal.shows("end")]
    }));
}

#[test]
fn history_outlasts_the_process_and_keeps_the_draft() {
    let world = world();
    let terminal = tui(&world);
    terminal.chat(&world, "first", "One.");
    terminal.chat(&world, "second", "Two.");
    drop(terminal);
    let terminal = tui(&world);
    terminal.send("draft");
    for (key, text) in [("up", "second"), ("up", "first"), ("down", "second"), ("down", "draft")] {
        terminal.press(key);
        terminal.drafts(text);
    }
}

#[test]
fn a_large_paste_is_folded_and_survives_being_cut_and_put_back() {
    let world = world();
    let text = "line\n".repeat(11) + "last";
    world.provider.play(["One.", "Two."].map(Reply::say));
    let terminal = tui(&world);
    terminal.paste(&text);
    terminal.drafts("[paste 1: 12 lines]");
    terminal.press("ctrl+w");
    terminal.drafts("");
    terminal.press("ctrl+y enter");
    terminal.shows("↑100");
    terminal.press("ctrl+y enter");
    assert_eq!(world.provider.request(1).texts("user"), [&text, &text]);
}

#[test]
fn the_users_own_editor_changes_the_draft() {
    let world = world().with_env("EDITOR", "sh edit.sh");
    world.write("edit.sh", r#"echo Type:; read words; echo " $words" >> "$1""#);
    let terminal = tui(&world);
    terminal.send("before");
    terminal.press("ctrl+g");
    terminal.wait_for("Type:");
    assert!(terminal.is_cooked() && !terminal.look(vt100::Screen::alternate_screen));
    terminal.enter("after");
    terminal.drafts("before after");
}

#[test]
fn going_through_the_history_loses_no_edit_and_unfolds_no_paste() {
    let world = world();
    let terminal = tui(&world);
    terminal.chat(&world, "first", "One.");
    terminal.paste(&"line\n".repeat(12));
    for (keys, text) in [("up x", "firstx"), ("down", "[paste 1: 12 lines]"), ("up", "firstx")] {
        terminal.press(keys);
        terminal.drafts(text);
    }
    terminal.chat(&world, "", "Two.");
    terminal.drafts("[paste 1: 12 lines]");
}

#[test]
fn a_message_that_is_handed_back_joins_the_draft_and_not_the_history() {
    let world = world();
    world.provider.play([Reply::say("Slow").stall()]);
    let terminal = tui(&world);
    terminal.enter("run");
    terminal.shows("Slow");
    terminal.enter("queued");
    terminal.shows("steer: queued");
    terminal.send("draft");
    terminal.press("up up esc");
    terminal.drafts("queued\n\n   draft");
}

#[test]
fn pasted_text_that_looks_like_a_marker_is_sent_as_it_is() {
    let world = world();
    let pastes =
        ["A\n".repeat(12), "[paste 1: 12 lines]\n".repeat(12), "[paste 1: 12 lines]".into()];
    let terminal = tui(&world);
    for text in &pastes {
        terminal.paste(text);
    }
    terminal.chat(&world, "", "Seen.");
    assert_eq!(world.provider.request(0).last_prompt(), pastes.concat());
}
