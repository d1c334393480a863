//! `ctx.ui` in the REPL, and with nobody there.

use serde_json::json;

use super::{noted, world_with};
use crate::pty::Terminal;
use crate::support::{Reply, assert_contains};

#[test]
fn headless_questions_give_their_defaults_and_notices_go_to_stderr() {
    let world = world_with(&["headless"]);
    let output = world.run(&["-p", "/questions"]).ok();
    assert_eq!(noted(&world, "bare"), json!([[false, null, null, null]]));
    assert_eq!(noted(&world, "defaults"), json!([[true, "b", "c"]]));
    assert_eq!(
        [output.stdout, output.stderr],
        ["", "qi: plain\nqi: warning: careful\nqi: noted\n"]
    );
}

#[test]
fn components_and_renderers_do_nothing_outside_the_fullscreen_interface() {
    let world = world_with(&["headless"]);
    assert_eq!(world.run(&["-p", "/components"]).ok().stderr, "qi: went on\n");
    let terminal = Terminal::repl(&world, &[]);
    terminal.ask("/components", "went on");
    world.provider.play([Reply::call("card", json!({})), Reply::say("As written.")]);
    terminal.ask("go", "As written.");
    assert_eq!(world.provider.request(1).last_tool_result(), "plain card");
    assert_eq!(noted(&world, "custom"), json!([[null, true, false], [null, true, false]]));
    assert_eq!(noted(&world, "themes")[0], json!([[], null, null, false]));
    assert_eq!(noted(&world, "drawn"), json!([]));
}

#[test]
fn the_repl_puts_each_kind_of_question_and_announces_it() {
    let world = world_with(&["dialogs", "recorder"]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.enter("/interview");
    let questions = ["Go on?\n[y/N]", "leaves.\n?", "[nobody] ?", "Your secret?\n?", "? draft"];
    for (question, answer) in questions.into_iter().zip(["y", "2", "", "hunter2", " two"]) {
        terminal.wait_for(question);
        terminal.enter(answer);
    }
    terminal.wait_for("Thanks.");
    assert_eq!(
        noted(&world, "answers"),
        json!([[true, "g", "nobody", "hunter2", "draft two", "repl", true]])
    );
    assert!(!terminal.wire().contains("hunter2"));
    for event in ["ui_prompt_start", "ui_prompt_end"] {
        let payloads = noted(&world, event);
        let kinds: Vec<_> =
            payloads.as_array().unwrap().iter().map(|payload| &payload["kind"]).collect();
        assert_eq!(kinds, ["confirm", "select", "input", "input", "editor"]);
        assert_eq!([&payloads[0]["title"], &payloads[0]["reason"]], ["Interview", "ui_prompt"]);
    }
}

#[test]
fn a_guard_asks_in_the_middle_of_a_run() {
    let world = world_with(&["dialogs"]);
    world.provider.play([
        Reply::bash("touch yes"),
        Reply::bash("touch no"),
        Reply::say("Finished."),
    ]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.enter("go");
    for answer in ["yes", "no"] {
        terminal.wait_for(&format!("Run touch {answer}?\n[y/N]"));
        terminal.enter(answer);
    }
    terminal.wait_for("Finished.");
    assert_eq!(["yes", "no"].map(|name| world.work.join(name).exists()), [true, false]);
    assert_eq!(noted(&world, "typed"), json!(["", ""]));
}

#[test]
fn status_title_draft_and_completions_show_in_the_repl() {
    let world = world_with(&["dialogs"]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.send("/paint ver\t");
    terminal.wait_for("/paint vermilion");
    terminal.enter("");
    assert_contains(&terminal.wait_for("> half and half"), "[build] green");
    assert_contains(&terminal.wire(), ";My title");
}

#[test]
fn a_users_shell_command_is_replaced_or_answered() {
    let world = world_with(&["dialogs"]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.ask("!swap", "swapped");
    terminal.ask("!given", "no shell");
    world.provider.play([Reply::say("Seen.")]);
    terminal.ask("look", "Seen.");
    assert_contains(world.provider.request(0).texts("user")[0], "$ echo swapped\nswapped");
}

#[test]
fn an_extension_starts_a_run_and_ends_the_repl() {
    let world = world_with(&["dialogs", "recorder"]);
    world.provider.play([Reply::say("Woken.")]);
    let mut terminal = Terminal::repl(&world, &[]);
    terminal.ask("/nudge", "Woken.");
    terminal.enter("/leave");
    assert_eq!(terminal.finish(), 0);
    assert_eq!(world.provider.request(0).last_prompt(), "nudged");
    assert_eq!(noted(&world, "session_shutdown")[0]["reason"], "quit");
}

#[test]
fn an_error_is_called_one_and_a_headless_shutdown_says_that_it_does_nothing() {
    let said = world_with(&["habits"]).run(&["-p", "/leave"]).ok().stderr;
    assert!(said.starts_with("qi: error: kept\nqi: ctx.shutdown() ends only"), "{said}");
}

#[test]
fn a_tool_keeps_its_default_argument_and_shows_under_its_label() {
    let world = world_with(&["habits"]);
    world.provider.play([Reply::call("bound", json!({})), Reply::say("Over.")]);
    assert_contains(&Terminal::repl(&world, &[]).ask("go", "Over."), "• Bound tool");
    assert_eq!(world.provider.request(1).last_tool_result(), "kept");
}
