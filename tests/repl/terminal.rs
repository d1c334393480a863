//! What real terminals and links do: pastes, slow keys, small windows, hang-ups, and hostile text.

use rustix::process::Signal;

use crate::pty::{ENTER, Terminal, steady, world};
use crate::support::{Gate, Reply, assert_contains, is_running, wait_for};

#[test]
fn a_paste_is_one_draft_however_its_line_breaks_come() {
    let world = world();
    world.provider.play([Reply::say("Got it.")]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.send("\x1b[200~one\rtwo\x1b[13u三\x1b[27;5;106~four\r\nfive\x1b[201~");
    insta::assert_snapshot!(steady(&world, &terminal.wait_for("five")));
    assert!(world.provider.requests().is_empty());
    terminal.send(ENTER);
    assert_eq!(world.provider.request(0).last_prompt(), "one\ntwo\n三\nfour\nfive");
}

#[test]
fn the_halves_of_alt_enter_are_one_key_over_ssh() {
    let world = world().with_env("SSH_TTY", "/dev/pts/9");
    let gate = Gate::default();
    world.settings(serde_json::json!({"escapeTimeoutMs": 5000}));
    world.provider.play([Reply::say("First").held_by(&gate), Reply::say("Second")]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.enter("go");
    terminal.wait_for("First");
    // The echo of the text shows that the Esc behind it has been read on its own.
    terminal.send("then\x1b");
    terminal.wait_for("> then");
    terminal.send(ENTER);
    terminal.wait_for("follow-up: then");
    gate.open();
    assert!(!terminal.wait_for("Second").contains("Stopped"));
}

#[test]
fn escape_alone_stops_the_run() {
    let world = world();
    world.provider.play([Reply::say("First").stall()]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.enter("go");
    terminal.wait_for("First");
    terminal.send("\x1b");
    terminal.wait_for("Stopped.");
}

#[test]
fn a_tiny_window_clips_by_width_and_recovers() {
    let world = world();
    let wide = "界".repeat(60);
    world.provider.play([
        Reply::bash(&format!("echo {wide}; until [ -e go ]; do sleep 0.01; done")),
        Reply::say("Over."),
        Reply::say(&wide),
    ]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.enter("go");
    terminal.wait_for(&format!("  {}…", "界".repeat(38)));
    for (columns, kept) in [(30, 13), (6, 1)] {
        terminal.resize(columns, 24);
        wait_for("a narrower line", || {
            terminal.wire().contains(&format!("  {}…", "界".repeat(kept)))
        });
    }
    terminal.resize(80, 24);
    world.write("go", "");
    terminal.wait_for("Over.");
    terminal.wait_for_prompt();
    insta::assert_snapshot!(steady(&world, &terminal.ask("\x0cagain 界", "100 in")));
}

#[test]
fn a_hang_up_saves_the_session_and_leaves_nothing_running() {
    let world = world();
    world.provider.play([Reply::say("Starting.").and_call(
        "bash",
        serde_json::json!({"command": "echo $$ > pid; echo up; exec sleep 600"}),
    )]);
    let mut terminal = Terminal::repl(&world, &[]);
    terminal.enter("go");
    terminal.wait_for("  up");
    terminal.hang_up();
    terminal.finish();
    assert_eq!(world.session().last().unwrap()["error"], "interrupted");
    assert!(!is_running(&world.read("pid")));

    let mut idle = Terminal::repl(&world, &["-c"]);
    assert_contains(&idle.screen(), "> go\nStarting.");
    idle.hang_up();
    idle.finish();
}

#[test]
fn a_signal_at_the_prompt_gives_the_terminal_back() {
    let world = world();
    let mut terminal = Terminal::repl(&world, &[]);
    assert!(!terminal.is_cooked());
    terminal.signal(Signal::TERM);
    assert_eq!(terminal.finish(), 143);
    assert!(terminal.is_cooked() && !terminal.look(vt100::Screen::bracketed_paste));
}

#[test]
fn text_from_the_model_or_a_tool_cannot_command_the_terminal() {
    let world = world();
    world.provider.play([
        Reply::pieces(["a\x1b", "]0;title\x07b\x1b[2", "J\u{9b}2J"]).and_call(
            "bash",
            serde_json::json!({"command": "printf '\\033]52;c;eA==\\a\\033[?1049hx' # \x1b[2J"}),
        ),
        Reply::say("Over."),
    ]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.ask("go", "Over.");
    for sequence in ["\x1b]", "\x1b[2J", "\u{9b}", "\x1b[?1049h", "\x07"] {
        assert!(!terminal.wire().contains(sequence), "{sequence:?} got through");
    }
}

#[test]
fn plain_terminals_get_plain_lines() {
    for (name, value, forbidden) in [
        ("TERM", "dumb", "\x1b"),
        ("ACCESSIBILITY_ENABLED", "1", "\x1b"),
        ("NO_COLOR", "1", "\x1b\\[[0-9;]*m|⠋"),
    ] {
        let world = world().with_env(name, value);
        world.provider.play([Reply::bash("echo hi"), Reply::say("**Done**")]);
        let terminal = Terminal::repl(&world, &[]);
        assert_contains(
            &terminal.ask("gox\x7f", "200 in"),
            "> go\nrunning bash echo hi\n• bash echo hi (1 line",
        );
        assert!(
            !regex::Regex::new(forbidden).unwrap().is_match(&terminal.wire()),
            "{name}: {:?}",
            terminal.wire()
        );
    }
}

#[test]
fn an_answer_costs_under_three_times_its_bytes() {
    let world = world();
    let pieces: Vec<_> = (0..2000)
        .map(|n| {
            [format!("word{n} "), "`code` ".into(), "**so** ".into(), "\n".into()][n % 4].clone()
        })
        .collect();
    world.provider.play([Reply::pieces(&pieces)]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.ask("go", "100 in");
    assert!(terminal.wire().len() < 3 * pieces.concat().len());
}
