//! `--tui-mode regular`.

use super::{at_each_size, open, world};
use crate::pty::Terminal;
use crate::support::Reply;

#[test]
fn the_conversation_stays_on_the_screen_after_leaving() {
    insta::assert_snapshot!(at_each_size(|world, size| {
        world.provider.play([Reply::bash("echo 你好"), Reply::say("**完成** 🎉")]);
        let mut terminal = open(world, &["--tui-mode", "regular", "--no-session"], size);
        terminal.enter("go");
        let during = terminal.shows("↑200");
        assert!(!terminal.look(vt100::Screen::alternate_screen));
        terminal.press("ctrl+d");
        terminal.finish();
        vec![during, terminal.screen()]
    }));
}

#[test]
fn a_panel_leaves_nothing_behind() {
    let world = world();
    let terminal = open(&world, &["--tui-mode", "regular"], (80, 24));
    let before = terminal.chat(&world, "go", "Over.");
    terminal.press("ctrl+l");
    terminal.shows("→ mock/m");
    terminal.press("esc");
    terminal.frame("the screen as it was", |screen| screen == before);
}

#[test]
fn qi_starts_qi_tui_in_the_mode_asked_for() {
    let world = world();
    for (mode, is_fullscreen) in [("fullscreen", true), ("regular", false)] {
        world.provider.play([Reply::say("Hello.")]);
        let terminal = Terminal::start(
            &world,
            env!("CARGO_BIN_EXE_qi"),
            &["--tui-mode", mode, "hi"],
            (80, 24),
        );
        assert_eq!(terminal.shows("› hi\n\n Hello.").matches("› hi").count(), 1);
        assert_eq!(terminal.look(vt100::Screen::alternate_screen), is_fullscreen);
    }
}
