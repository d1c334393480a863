//! What Python extensions draw, and the keys that they take.

use serde_json::json;

use super::{at_each_size, input, open, world};
use crate::pty::Terminal;
use crate::support::{Reply, World, assert_contains};

fn extended(world: &World, size: (u16, u16)) -> Terminal {
    world.write(
        world.agent.join("extensions/screen/extension.py"),
        include_str!("fixtures/screen.py"),
    );
    open(world, &[], size)
}

#[test]
fn widgets_a_header_a_status_and_a_footer_come_and_go() {
    insta::assert_snapshot!(at_each_size(|world, size| {
        let terminal = extended(world, size);
        terminal.enter("/decorate");
        let decorated = terminal.shows("状态");
        crate::support::wait_for("the title", || terminal.wire().contains("\x1b]2;A title\x07"));
        terminal.enter("/footer");
        vec![decorated, terminal.shows("页脚")]
    }));
}

#[test]
fn each_dialog_returns_its_answer() {
    insta::assert_snapshot!(at_each_size(|world, size| {
        let terminal = extended(world, size);
        terminal.enter("/interview");
        let answers = [
            ("Sure?", "y enter"),
            ("Colour?", "down enter"),
            ("Name?", "明 enter"),
            ("Notes?", "ctrl+j 3 enter"),
        ];
        let screens = answers.map(|(question, keys)| {
            let screen = terminal.shows(question);
            terminal.press(keys);
            screen
        });
        terminal.shows(r"Got [True, 'blue', '小明',");
        terminal.shows(r"'one\n二\n3");
        screens.to_vec()
    }));
}

#[test]
fn a_modal_takes_the_keys_until_it_is_done_or_dismissed() {
    insta::assert_snapshot!(at_each_size(|world, size| {
        let terminal = extended(world, size);
        let mut screens = Vec::new();
        for (keys, outcome) in [("down enter", "Chose pear"), ("esc", "Chose None")] {
            terminal.enter("/modal");
            screens.push(terminal.shows("› 苹果"));
            terminal.press(keys);
            terminal.shows(outcome);
            terminal.drafts("");
        }
        screens
    }));
}

#[test]
fn a_replacement_editor_writes_the_message() {
    let world = world();
    let terminal = extended(&world, (80, 24));
    terminal.enter("/shout");
    terminal.shows("▏");
    assert_eq!(input(&terminal.chat(&world, "hello", "Quietly.")), "▏");
    assert_eq!(world.provider.request(0).last_prompt(), "HELLO");
}

#[test]
fn keys_are_intercepted_completed_and_bound_to_shortcuts() {
    let world = world();
    let terminal = extended(&world, (80, 24));
    terminal.enter("/listen");
    terminal.shows("Listening");
    terminal.send("fix #");
    terminal.shows("→ #123");
    terminal.press("tab");
    terminal.drafts("fi #123");
    terminal.press("f2");
    terminal.drafts("<fi #123 >");
}

#[test]
fn the_spinner_labels_folding_and_theme_can_be_changed() {
    let world = world();
    world.settings(json!({"hideThinkingBlock": true}));
    world
        .provider
        .play([Reply::bash("seq -f 'row %g' 8").thinking("Hm."), Reply::say("Nearly").stall()]);
    let terminal = extended(&world, (80, 24));
    let dark = terminal.cell_of("›").unwrap().fgcolor();
    terminal.enter("/restyle");
    terminal.shows("Restyled");
    assert_ne!(terminal.cell_of("›").unwrap().fgcolor(), dark);
    terminal.enter("go");
    terminal.shows("Nearly");
    let screen = terminal.shows("% Brewing");
    assert_contains(&screen, "Musing");
    assert_contains(&screen, "│ row 1");
}

#[test]
fn renderers_draw_calls_results_entries_messages_and_markdown() {
    let world = world();
    let calls = Reply::call("asked", json!({"city": "北京"}))
        .and_call("answered", json!({}))
        .and_call("tabled", json!({}));
    world.provider.play([calls, Reply::say("Over :tada:")]);
    let terminal = extended(&world, (200, 40));
    terminal.enter("/record");
    terminal.shows(" 3 points\n");
    terminal.enter("go");
    terminal.shows("Over 🎉");
    for part in [
        "Aside: psst",
        "│ Asking about 北京",
        "\n It is sunny",
        "│ sunny",
        "cannot draw the Textual widget DataTable",
    ] {
        terminal.shows(part);
    }
}

#[test]
fn a_textual_static_shows_its_text_and_another_widget_gets_a_note() {
    let world = world();
    let terminal = extended(&world, (200, 24));
    terminal.enter("/textual");
    let screen = terminal.shows("cannot draw the Textual widget DataTable");
    assert_contains(&screen, "~/calc");
    terminal.shows("A Static's text");
}

fn with_edges(world: &World, args: &[&str]) -> Terminal {
    world.write(
        world.agent.join("extensions/edges/extension.py"),
        include_str!("fixtures/edges.py"),
    );
    open(world, args, (100, 24))
}

#[test]
fn a_command_typed_in_full_is_the_one_that_runs_and_handlers_keep_their_defaults() {
    let world = world();
    let terminal = with_edges(&world, &[]);
    terminal.paste("/log");
    terminal.shows("→ /log\n");
    terminal.press("enter");
    terminal.shows("ran log");
    terminal.press("f2");
    terminal.shows("default kept");
    terminal.shows("shortcut `ctrl+t` is taken by `app.thinking`");
}

#[test]
fn a_replacement_editor_loses_no_key_while_python_is_busy() {
    let world = world();
    world.provider.play([Reply::call("busy", json!({})), Reply::say("Over.")]);
    let terminal = with_edges(&world, &[]);
    terminal.enter("/editor");
    terminal.shows("▏");
    terminal.enter("go");
    crate::support::wait_for("the tool", || world.work.join("started").exists());
    terminal.send("during");
    terminal.drafts("during");
    world.write("go", "");
    terminal.shows("Over.");
    terminal.send(" after");
    terminal.shows("during after▏");
}

#[test]
fn a_tool_finishes_on_screen_however_many_cards_came_after_it() {
    let world = world();
    world.provider.play([Reply::call("noisy", json!({})), Reply::say("Over.")]);
    let terminal = with_edges(&world, &["--tui-mode", "regular"]);
    terminal.enter("go");
    terminal.shows("Over.");
    crate::support::wait_for("the scrollback", || terminal.wire().contains("quiet now"));
}

#[test]
fn a_key_names_one_widget_wherever_it_is() {
    let world = world();
    let terminal = with_edges(&world, &[]);
    terminal.enter("/put above");
    terminal.shows("widget above");
    terminal.enter("/put below");
    assert!(!terminal.shows("widget below").contains("widget above"));
    terminal.enter("/drop");
    terminal.hides("widget");
}

#[test]
fn what_was_set_is_read_back_at_once() {
    let world = world();
    let terminal = with_edges(&world, &[]);
    terminal.enter("/readback");
    terminal.shows("Error: 0 stale, and theme None");
    terminal.drafts("199!");
}

#[test]
fn two_modals_at_once_take_turns() {
    let world = world();
    let terminal = with_edges(&world, &[]);
    terminal.enter("/both");
    for item in ["› apple", "› pear"] {
        terminal.shows(item);
        terminal.press("enter");
    }
    terminal.shows("Chose ['apple', 'pear']");
}

#[test]
fn a_renderer_that_changes_the_screen_is_not_called_again_for_it() {
    let world = world();
    world.provider.play([Reply::call("counted", json!({})), Reply::say("Over.")]);
    let terminal = with_edges(&world, &[]);
    terminal.enter("go");
    terminal.shows("was drawn");
    terminal.shows("↑200");
    let screen = terminal.chat(&world, "again", "Still.");
    assert_contains(&screen, "● Counter");
    assert_contains(&screen, "drawing 1.");
}
