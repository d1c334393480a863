//! Colours.

use serde_json::json;
use vt100::Color;

use super::{tui, world};
use crate::pty::Terminal;

const DARK: Color = Color::Rgb(0x6c, 0xb6, 0xff);

#[track_caller]
fn wait_for_color(terminal: &Terminal, text: &str, fits: impl Fn(Color) -> bool) {
    terminal.frame("a colour", |_| terminal.cell_of(text).is_some_and(|cell| fits(cell.fgcolor())));
}

fn accent(terminal: &Terminal) -> Color {
    terminal.cell_of("›").unwrap().fgcolor()
}

#[test]
fn auto_follows_the_terminals_background() {
    let world = world().with_env("COLORTERM", "truecolor");
    let terminal = tui(&world);
    assert!(terminal.wire().contains("\x1b]11;?"));
    assert_eq!(accent(&terminal), DARK);
    terminal.send("\x1b]11;rgb:ffff/ffff/ffff\x1b\\");
    wait_for_color(&terminal, "›", |color| matches!(color, Color::Rgb(..)) && color != DARK);
    assert_eq!(accent(&terminal), accent(&tui(&world.with_env("QI_THEME", "light"))));
}

#[test]
fn a_named_theme_ignores_the_background() {
    let world = world().with_env("COLORTERM", "truecolor");
    world.settings(json!({"theme": "dark"}));
    let terminal = tui(&world);
    terminal.send("\x1b]11;rgb:ffff/ffff/ffff\x07x");
    terminal.drafts("x");
    assert_eq!(accent(&terminal), DARK);
}

#[test]
fn colours_fall_back_to_256_or_to_none() {
    let world = world();
    let terminal = tui(&world);
    assert_eq!(accent(&terminal), Color::Idx(75));
    assert!(!terminal.wire().contains("38;2;"));
    assert_eq!(accent(&tui(&world.with_env("NO_COLOR", "1"))), Color::Default);
}

#[test]
fn a_theme_file_colours_the_screen_and_code() {
    let world = world().with_env("COLORTERM", "truecolor");
    let colors = json!({"accent": "sea", "syntaxKeyword": 214});
    world.merge(
        world.agent.join("themes/sea.json"),
        json!({"vars": {"sea": "#2aa198"}, "colors": colors}),
    );
    world.settings(json!({"theme": "sea"}));
    let terminal = tui(&world);
    assert_eq!(accent(&terminal), Color::Rgb(0x2a, 0xa1, 0x98));
    terminal.chat(&world, "go", "```python\nreturn 1\n```");
    wait_for_color(&terminal, "return", |color| color == Color::Idx(214));
    world.merge(world.agent.join("themes/sea.json"), json!({"colors": {"syntaxKeyword": 99}}));
    terminal.enter("/reload");
    wait_for_color(&terminal, "return", |color| color == Color::Idx(99));
}

#[test]
fn a_bad_theme_is_named_and_the_built_in_one_stays() {
    for (name, complaint) in [("sea", "no colour such as"), ("ligth", "`light`")] {
        let world = world().with_env("QI_THEME", name);
        world.merge(world.agent.join("themes/sea.json"), json!({"colors": {"accent": "wet"}}));
        let terminal = super::open(&world, &[], (250, 24));
        terminal.shows(complaint);
        assert_eq!(accent(&terminal), Color::Idx(75));
    }
}
