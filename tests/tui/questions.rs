//! Questions that come unasked: typing never answers one by chance, and none hides what it asks
//! about.

use serde_json::json;

use super::{input, open, program, world};
use crate::pty::Terminal;
use crate::support::{Gate, Reply, World};

/// Each way of being asked whether a command may run, with what starts it. Enter alone would allow
/// all but the first.
fn guards() -> Vec<(World, Terminal)> {
    let python = ["confirm", "select", "modal"].into_iter().filter(|_| cfg!(feature = "python"));
    let start = |form: Option<&str>| {
        let world = world();
        let flag = form.map_or("--confirm".into(), |form| {
            world.write(
                world.agent.join("extensions/guard/extension.py"),
                include_str!("fixtures/guard.py"),
            );
            format!("--ext=form={form}")
        });
        let terminal = open(&world, &[&flag], (80, 24));
        (world, terminal)
    };
    [None].into_iter().chain(python.map(Some)).map(start).collect()
}

#[test]
fn a_message_under_way_keeps_the_keyboard_when_a_question_comes() {
    for (world, terminal) in guards() {
        let gate = Gate::default();
        world.provider.play([Reply::bash("touch made").held_by(&gate), Reply::say("Over.")]);
        terminal.enter("go");
        terminal.send("not toda");
        terminal.drafts("not toda");
        gate.open();
        terminal.shows("To answer");
        terminal.enter("y");
        terminal.shows("steer: not today");
        terminal.press("esc");
        terminal.shows("Over.");
        assert!(!world.work.join("made").exists());
        assert_eq!(world.provider.request(1).last_prompt(), "not today");
    }
}

#[test]
fn a_message_begun_at_a_question_goes_to_the_model() {
    for (world, terminal) in guards() {
        world.provider.play([Reply::bash("touch made"), Reply::say("Over.")]);
        terminal.enter("go");
        terminal.shows("Allow");
        terminal.enter("yes, but keep my data");
        terminal.shows("steer: yes, but keep my data");
        terminal.press("esc");
        terminal.shows("Over.");
        assert!(!world.work.join("made").exists());
    }
}

#[test]
fn an_enter_too_many_answers_nothing_and_tab_sets_the_draft_aside() {
    for (world, terminal) in guards().into_iter().take(3) {
        world.provider.play([Reply::bash("touch made"), Reply::say("Over.")]);
        terminal.enter("go");
        terminal.shows("Allow");
        terminal.send("wait\r\rwhy");
        terminal.shows("› why");
        assert!(input(&terminal.shows("To answer")).contains("Allow"));
        terminal.press("tab");
        terminal.enter("y");
        terminal.shows("Over.");
        terminal.drafts("why");
        assert!(world.work.join("made").exists());
    }
}

#[test]
fn a_word_typed_at_the_start_trusts_no_project() {
    let world = world();
    world.merge(".qi/settings.json", json!({"shellPath": "/bin/sh"}));
    world.provider.play([Reply::say("Heard.")]);
    let terminal = Terminal::start(&world, &program(), &[], (80, 24));
    terminal.shows("Trust the project");
    terminal.send("yes and");
    terminal.shows("To answer");
    terminal.press("enter enter");
    terminal.hides("To answer");
    terminal.enter("no");
    terminal.shows("Heard.");
    assert_eq!(world.provider.request(0).last_prompt(), "yes and");
    assert!(!world.agent.join("trust.json").exists());
}

/// Pages through the question until it shows `text`.
fn page_to(terminal: &Terminal, text: &str) {
    terminal.shows("Allow");
    terminal.press(&["pagedown"; 20].join(" "));
    terminal.frame(text, |screen| input(screen).contains(text));
}

#[test]
fn a_question_shows_all_of_a_command_however_it_looks() {
    let long = "echo a\n".repeat(30) + "touch LAST";
    let commands = [
        (long.as_str(), "LAST"),
        ("--- x\ntouch SECOND\n y", "SECOND"),
        ("a\x1b];touch IN\x07", "touch IN"),
    ];
    for (world, terminal) in guards().into_iter().take(3) {
        for (command, text) in commands {
            world.provider.play([Reply::bash(command), Reply::say(&format!("Not {text}."))]);
            terminal.enter("go");
            page_to(&terminal, text);
            terminal.enter("n");
            terminal.shows(&format!("Not {text}."));
        }
    }
}

#[test]
fn a_long_line_is_whole_in_the_question_and_marked_as_cut_in_the_card() {
    let world = world();
    let content = format!("echo{}; touch TAIL\n", " ".repeat(2100));
    world.provider.play([
        Reply::call("write", json!({"path": "a.sh", "content": content})),
        Reply::say("Over."),
    ]);
    let terminal = open(&world, &["--confirm"], (80, 24));
    terminal.enter("go");
    page_to(&terminal, "touch TAIL");
    terminal.enter("y");
    terminal.shows("… 117 bytes more (ctrl+o)");
    terminal.press("ctrl+o");
    terminal.shows("touch TAIL");
}

#[test]
fn a_yes_with_a_comma_allows_one_call_and_no_more() {
    let world = world();
    world.provider.play([Reply::bash("touch one"), Reply::bash("touch two")]);
    let terminal = open(&world, &["--confirm"], (80, 24));
    terminal.enter("go");
    page_to(&terminal, "touch one");
    terminal.enter("Yes,");
    page_to(&terminal, "touch two");
    assert!(world.work.join("one").exists());
}
