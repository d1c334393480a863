//! What real terminals and links do, and how the terminal is given back.

use rustix::process::Signal;
use serde_json::json;

use super::{open, program, tui, world};
use crate::pty::Terminal;
use crate::support::{Gate, Reply, is_running, wait_for};

const MODES: [&str; 2] = ["fullscreen", "regular"];

fn is_restored(terminal: &Terminal) -> bool {
    let is_plain = |screen: &vt100::Screen| {
        !(screen.alternate_screen() || screen.bracketed_paste() || screen.hide_cursor())
            && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
    };
    let wire = terminal.wire();
    terminal.is_cooked()
        && terminal.look(is_plain)
        && wire.matches("\x1b[>1u").count() == wire.matches("\x1b[<u").count()
}

#[test]
fn every_way_out_gives_the_terminal_back() {
    type Leave = fn(&Terminal);
    let ways: [(Leave, u32); 5] = [
        (|terminal| terminal.press("ctrl+d"), 0),
        (|terminal| terminal.press("ctrl+c ctrl+c"), 0),
        (|terminal| terminal.enter("/quit"), 0),
        (|terminal| terminal.signal(Signal::TERM), 143),
        (|terminal| terminal.signal(Signal::HUP), 129),
    ];
    let world = world();
    for mode in MODES {
        for (leave, code) in ways {
            let mut terminal = open(&world, &["--tui-mode", mode], (80, 24));
            assert!(!is_restored(&terminal));
            leave(&terminal);
            assert_eq!(terminal.finish(), code);
            assert!(is_restored(&terminal), "{mode}, {code}");
        }
    }
}

#[test]
fn ctrl_z_hands_the_terminal_to_the_shell_and_comes_back_at_the_new_size() {
    let world = world();
    let script = format!("set -m; '{}'; echo Suspended; read line; fg", program());
    let terminal = Terminal::start(&world, "/bin/sh", &["-c", &script], (80, 24));
    terminal.shows("mock/m");
    terminal.send("draft\x1a");
    terminal.wait_for("Suspended");
    assert!(is_restored(&terminal));
    terminal.resize(50, 14);
    terminal.enter("");
    assert!(terminal.drafts("draft").ends_with("mock/m"));
    assert!(terminal.look(vt100::Screen::alternate_screen) && !terminal.is_cooked());
}

#[test]
fn text_from_the_model_or_a_tool_cannot_command_the_terminal() {
    for mode in MODES {
        let world = world();
        world.provider.play([
            Reply::pieces([
                "a\x1b",
                "]0;title\x07b\x1b[3",
                "J\u{9b}3J &#27;[3J\n```\x1b[3J\n\x1b[3J\n```",
            ])
            .thinking("\x1b[3J")
            .and_call("bash", json!({"command": "printf '\\033]52;c;eA==\\a\\033[3J' # \x1b[3J"}))
            .and_call("write", json!({"path": "\x1b[3J", "content": "\x1b[3J"}))
            .and_call("\x1b[3J", json!({})),
            Reply::say("Over."),
        ]);
        let terminal = open(&world, &["--tui-mode", mode], (80, 60));
        terminal.press("ctrl+o");
        terminal.enter("go");
        terminal.shows("Over.");
        for sequence in ["\x1b]0", "\x1b]52", "\x1b[3J", "\u{9b}", "\x07"] {
            assert!(!terminal.wire().contains(sequence), "{sequence:?} got through");
        }
    }
}

#[test]
fn a_paste_is_one_draft_however_its_line_breaks_come() {
    let world = world();
    let terminal = tui(&world);
    terminal.paste("one\rtwo\x1b[13u三\x1b[27;5;106~four\r\nfive");
    terminal.drafts("one\n   two\n   三\n   four\n   five");
    assert!(world.provider.requests().is_empty());
    terminal.chat(&world, "", "Got it.");
    assert_eq!(world.provider.request(0).last_prompt(), "one\ntwo\n三\nfour\nfive");
}

#[test]
fn a_tiny_window_clips_by_width_and_recovers() {
    let world = world();
    let wide = "界".repeat(60);
    world.provider.play([
        Reply::bash(&format!("echo {wide}")),
        Reply::say(&format!("|{wide}|b|\n|-|-|\n|🎉|{wide}|")),
    ]);
    let terminal = tui(&world);
    terminal.enter("go");
    terminal.shows("↑200");
    let before = terminal.wait_until_idle();
    for (columns, rows) in [(30, 10), (6, 4), (2, 2), (80, 24)] {
        let clears = || terminal.wire().matches("\x1b[2J").count();
        let so_far = clears();
        terminal.resize(columns, rows);
        wait_for("a new frame", || clears() > so_far && terminal.is_between_frames());
    }
    terminal.frame("the screen as it was", |screen| screen == before);
}

#[test]
fn the_halves_of_alt_enter_are_one_key_over_ssh() {
    let world = world().with_env("SSH_TTY", "/dev/pts/9");
    let gate = Gate::default();
    world.settings(json!({"escapeTimeoutMs": 5000}));
    world.provider.play([Reply::say("First").held_by(&gate), Reply::say("Second")]);
    let terminal = tui(&world);
    terminal.enter("go");
    terminal.shows("First");
    terminal.send("then\x1b");
    terminal.drafts("then");
    terminal.send("\r");
    terminal.shows("follow-up: then");
    gate.open();
    assert!(!terminal.shows("Second").contains("Stopped"));
}

#[test]
fn a_hang_up_saves_the_session_and_leaves_nothing_running() {
    let world = world();
    world.provider.play([Reply::bash("echo $$ > pid; echo up; exec sleep 600")]);
    let mut terminal = tui(&world);
    terminal.enter("go");
    terminal.shows("│ up");
    terminal.hang_up();
    terminal.finish();
    assert_eq!(world.session().last().unwrap()["error"], "interrupted");
    assert!(!is_running(&world.read("pid")));

    let mut idle = open(&world, &["-c"], (80, 24));
    idle.shows("› go");
    idle.hang_up();
    idle.finish();
}
