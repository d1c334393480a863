//! Completing commands and paths.

use super::{at_each_size, open, tui, world};

#[test]
fn commands_and_paths_are_listed_below_the_editor() {
    insta::assert_snapshot!(at_each_size(|world, size| {
        world.write("src/界面🎉.rs", "");
        world.write("src/main.rs", "");
        let terminal = open(world, &[], size);
        terminal.send("/");
        let commands = terminal.shows("→ /");
        terminal.press("backspace");
        terminal.paste("see @src/");
        // How many commands there are is not this test's business.
        let commands =
            regex::Regex::new(r"1/\d\d").unwrap().replace(&commands, "1/nn").into_owned();
        vec![commands, terminal.shows("main.rs")]
    }));
}

#[test]
fn a_path_is_found_from_scattered_letters_unless_it_is_ignored() {
    let world = world();
    world.write(".git/HEAD", "ref: refs/heads/main\n");
    world.write(".gitignore", "build/\n");
    world.write("src/deep/parser.rs", "fn parse() {}");
    world.write("build/parser.rs", "");
    let terminal = tui(&world);
    terminal.paste("see @prsr");
    assert!(!terminal.shows("→ src/deep/parser.rs").contains("build/"));
    terminal.press("tab");
    terminal.drafts("see @src/deep/parser.rs");
    terminal.chat(&world, "", "Seen.");
    assert!(world.provider.request(0).last_prompt().contains("fn parse() {}"));
}

#[test]
fn the_list_is_moved_through_closed_and_opened_again() {
    let world = world();
    world.write("note-a", "");
    world.write("note-b", "");
    let terminal = tui(&world);
    terminal.paste("@note");
    terminal.shows("→ note-a");
    terminal.press("down");
    terminal.shows("→ note-b");
    terminal.press("esc");
    terminal.drafts("@note");
    terminal.press("tab");
    terminal.drafts("@note-a");
}

#[test]
fn enter_runs_the_command_that_is_selected() {
    let world = world();
    let terminal = tui(&world);
    terminal.paste("/hotk");
    terminal.shows("→ /hotkeys");
    terminal.press("enter");
    terminal.shows("Undo");
}
