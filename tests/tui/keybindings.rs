//! `keybindings.json`.

use serde_json::json;

use super::{tui, world};
use crate::support::{Reply, assert_contains};

#[test]
fn an_action_takes_the_users_keys_in_place_of_its_own() {
    let world = world();
    world.merge(
        world.agent.join("keybindings.json"),
        json!({"app.search": ["ctrl+f", "F2"], "app.exit": []}),
    );
    let terminal = tui(&world);
    terminal.press("ctrl+d ctrl+r x");
    terminal.drafts("x");
    for key in ["ctrl+f", "f2"] {
        terminal.press(key);
        terminal.shows("Search:");
        terminal.press("esc");
        terminal.hides("Search:");
    }
    terminal.enter("\x7f/hotkeys");
    terminal.shows("Undo");
    terminal.press("pageup");
    terminal.shows("ctrl+f, f2");
}

#[test]
fn a_mistake_is_named_and_the_defaults_stay() {
    let world = world();
    world.merge(
        world.agent.join("keybindings.json"),
        json!({"app.serch": "f2", "app.model": "hyper+m"}),
    );
    let terminal = super::open(&world, &[], (250, 24));
    assert_contains(&terminal.shows("\"hyper+m\", which is not a key"), "`app.search`");
    terminal.press("ctrl+l");
    terminal.shows("→ mock/m");
}

#[test]
fn a_reload_takes_up_new_keys_and_settings() {
    let world = world();
    world.provider.play([Reply::say("Four.").thinking("Two and two.")]);
    let terminal = tui(&world);
    terminal.enter("sum");
    terminal.shows("↑100");
    world.merge(world.agent.join("keybindings.json"), json!({"app.search": "f2"}));
    world.settings(json!({"hideThinkingBlock": true}));
    terminal.enter("/reload");
    assert_contains(&terminal.shows("Reloaded"), "Thinking…");
    terminal.press("f2");
    terminal.shows("Search:");
}
