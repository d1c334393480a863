//! Moving through the transcript, and searching it.

use super::{tui, world};
use crate::pty::Terminal;
use crate::support::{Gate, Reply};

fn rows(count: usize) -> String {
    (1..=count).map(|number| format!("row {number}.\n")).collect()
}

#[track_caller]
fn starts_at(terminal: &Terminal, row: &str) -> String {
    terminal.frame(row, |screen| {
        screen.lines().next().is_some_and(|first| first.trim().starts_with(row))
    })
}

#[test]
fn keys_and_the_wheel_scroll() {
    let world = world();
    let terminal = tui(&world);
    terminal.chat(&world, "go", &rows(100));
    starts_at(&terminal, "row 83.");
    let moves = [
        ("pageup", "row 66."),
        ("shift+up", "row 65."),
        ("shift+down shift+down", "row 67."),
        ("ctrl+home", "qi "),
        ("pagedown", "row 14."),
        ("ctrl+end", "row 83."),
    ];
    for (keys, first) in moves {
        terminal.press(keys);
        starts_at(&terminal, first);
    }
    terminal.send("\x1b[<64;5;5M");
    assert!(starts_at(&terminal, "row 80.").contains("more below"));
    terminal.send("\x1b[<65;5;5M");
    assert!(!starts_at(&terminal, "row 83.").contains("more below"));
}

#[test]
fn the_view_stays_put_while_the_answer_ends_and_more_arrives() {
    let world = world();
    let gate = Gate::default();
    let first = Reply::say(&rows(100)).and_call("ls", serde_json::json!({})).held_by(&gate);
    world.provider.play([first, Reply::say("The end.")]);
    let terminal = tui(&world);
    terminal.enter("go");
    terminal.shows("row 100.");
    terminal.press("pageup");
    starts_at(&terminal, "row 66.");
    gate.open();
    assert!(terminal.shows("↑200").starts_with(" row 66."));
    terminal.press("ctrl+end");
    terminal.shows("The end.");
}

#[test]
fn search_visits_every_match_and_unfolds_what_hides_one() {
    let world = world();
    world.write("log", format!("Needle in a log\n{}", rows(30)));
    let answer = format!("needle one\n{0}needle two\n{0}", rows(40));
    world.provider.play([Reply::bash("cat log"), Reply::say(&answer)]);
    let terminal = tui(&world);
    terminal.enter("go");
    terminal.shows("↑200");
    terminal.press("ctrl+r");
    terminal.paste("needle");
    terminal.shows("needle two");
    assert_ne!(terminal.cell_of("needle two").unwrap().bgcolor(), vt100::Color::Default);
    for (key, text) in [
        ("up", "needle one"),
        ("up", "Needle in a log"),
        ("down", "needle one"),
        ("down", "needle two"),
    ] {
        terminal.press(key);
        terminal.shows(text);
    }
    terminal.send("s");
    terminal.shows("not found");
    terminal.press("esc");
    terminal.drafts("");
}

#[test]
fn the_search_field_takes_the_editors_place() {
    insta::assert_snapshot!(super::at_each_size(|world, size| {
        let terminal = super::open(world, &[], size);
        terminal.chat(world, "go", &format!("界面 🎉\n{}", rows(30)));
        terminal.press("ctrl+r");
        terminal.paste("界面");
        vec![terminal.shows("Search: 界面")]
    }));
}
