//! The lists and questions that take the editor's place.

use serde_json::json;

use super::{at_each_size, input, open, tui, world};
use crate::pty::Terminal;
use crate::support::{Reply, World, assert_contains};

fn with_models(world: &World) {
    world.mock(json!({"models": [{"id": "m"}, {"id": "深思", "reasoning": true}, {"id": "deep", "reasoning": true}]}));
}

/// Waits for a panel that has all of `there` and none of `gone`.
#[track_caller]
fn lists(terminal: &Terminal, there: &[&str], gone: &[&str]) -> String {
    terminal.frame(&format!("{there:?} without {gone:?}"), |screen| {
        let panel = input(screen);
        there.iter().all(|text| panel.contains(text))
            && !gone.iter().any(|text| panel.contains(text))
    })
}

#[test]
fn each_panel_fits_the_screen() {
    insta::assert_snapshot!(at_each_size(|world, size| {
        with_models(world);
        let terminal = open(world, &[], size);
        terminal.chat(world, "颜色 🎨", "蓝色 🎉");
        let panels = [
            ("/model", "Model"),
            ("/scoped-models", "Models to"),
            ("/thinking", "minimal"),
            ("/settings", "Settings"),
            ("/resume", "Sessions of"),
            ("/tree", "Go on from"),
            ("/fork", "→ 颜色"),
            ("/login", "Provider"),
        ];
        let show = |(command, text)| {
            terminal.paste(command);
            terminal.press("enter");
            let screen = lists(&terminal, &[text], &[command]);
            terminal.press("esc");
            terminal.drafts("");
            screen
        };
        panels.map(show).to_vec()
    }));
}

#[test]
fn models_and_levels_are_chosen_and_cycled() {
    let world = world();
    with_models(&world);
    let terminal = tui(&world);
    let in_footer = |text: &str| terminal.frame(text, |screen| screen.ends_with(text));
    for (key, model) in [
        ("ctrl+p", "深思 · medium"),
        ("alt+p", "mock/m"),
        ("ctrl+shift+p", "deep · medium"),
        ("shift+tab", "deep · high"),
    ] {
        terminal.press(key);
        in_footer(model);
    }
    terminal.press("ctrl+l");
    lists(&terminal, &["→ mock/deep"], &[]);
    terminal.press("down down up enter");
    in_footer("mock/m");
    terminal.press("ctrl+l");
    lists(&terminal, &["→ mock/m"], &[]);
    terminal.send("re:e{2}");
    lists(&terminal, &["→ mock/deep"], &["mock/m"]);
    terminal.press("ctrl+s");
    terminal.shows("now the default");
    assert_eq!(world.run(&["config", "--get", "defaultModel"]).stdout, "deep\n");
    terminal.enter("/scoped-models");
    lists(&terminal, &["→ [ ] mock/m"], &[]);
    terminal.press("enter");
    lists(&terminal, &["→ [x] mock/m"], &[]);
    terminal.press("ctrl+c");
    terminal.drafts("");
}

#[test]
fn the_tree_is_filtered_labelled_and_jumped_through() {
    let world = world();
    world.provider.play([Reply::bash("true"), Reply::say("Blue.")]);
    let terminal = tui(&world);
    terminal.enter("a colour");
    terminal.shows("↑200");
    terminal.chat(&world, "a fruit", "Apple.");
    terminal.enter("/tree");
    lists(&terminal, &["(default)", "bash true"], &[]);
    terminal.press("shift+l");
    lists(&terminal, &["Label"], &[]);
    terminal.enter("tasty");
    lists(&terminal, &["[tasty] qi: Apple."], &[]);
    let steps: [(_, &[_], &[_]); 8] = [
        ("ctrl+t", &["(no-tools)", "Blue."], &["bash"]),
        ("ctrl+u", &["(mine)", "a fruit"], &["Blue."]),
        ("ctrl+l", &["(labelled)", "tasty"], &["a fruit"]),
        ("shift+t", &["[tasty 20"], &[]),
        ("ctrl+a", &["(all)", "[label]"], &[]),
        ("ctrl+shift+o", &["(labelled)"], &[]),
        ("ctrl+o", &["(all)"], &[]),
        ("ctrl+d", &["(default)"], &["[label]"]),
    ];
    for (key, there, gone) in steps {
        terminal.press(key);
        lists(&terminal, there, gone);
    }
    world.provider.play([Reply::say("We spoke of apples.")]);
    terminal.press("up enter");
    lists(&terminal, &["summary of the branch"], &[]);
    terminal.enter("y");
    assert!(!terminal.drafts("a fruit").contains("Apple."));
    terminal.press("ctrl+o");
    terminal.shows("◆ Summary of another branch\n │ We spoke of apples.");
}

#[test]
fn sessions_are_filtered_renamed_deleted_and_resumed() {
    let mut world = world();
    world.provider.play(["Blue.", "Apple.", "Otter."].map(Reply::say));
    world.run(&["-p", "a colour"]).ok();
    world.run(&["-p", "a fruit"]).ok();
    let project = std::mem::replace(&mut world.work, world.root.join("work"));
    world.run(&["-p", "an animal"]).ok();
    world.work = project;
    let terminal = tui(&world);
    terminal.enter("/resume");
    lists(&terminal, &["a colour", "a fruit"], &["an animal"]);
    let steps: [(_, &[_], &[_]); 8] = [
        ("tab", &["an animal"], &[]),
        ("ctrl+p", &["~/.qi/agent/sessions"], &[]),
        ("ctrl+p", &["an animal"], &["~/.qi"]),
        ("f r u i t", &["→ a fruit"], &["a colour"]),
        ("ctrl+r", &["New name"], &[]),
        ("f r u i t y enter", &["→ fruity"], &[]),
        ("ctrl+u ctrl+n", &["Named", "→ fruity"], &["a colour"]),
        ("ctrl+d", &["for good?"], &[]),
    ];
    for (keys, there, gone) in steps {
        terminal.press(keys);
        lists(&terminal, there, gone);
    }
    terminal.enter("y");
    lists(&terminal, &["Nothing fits"], &[]);
    terminal.press("ctrl+n");
    lists(&terminal, &["a colour"], &[]);
    terminal.enter("colour");
    terminal.shows("› a colour\n\n Blue.");
    assert_eq!(world.session_files().len(), 2);
}

#[test]
fn a_key_is_typed_unseen() {
    let world = world();
    world.mock(json!({"apiKey": "$UNSET_KEY"}));
    let terminal = Terminal::start(&world, &super::program(), &[], (80, 24));
    terminal.shows("API key for mock");
    terminal.paste("sk-0123456789abcdef");
    terminal.shows("› *******************");
    terminal.press("enter");
    terminal.shows("Saved the key");
    terminal.chat(&world, "hi", "In.");
    assert_contains(&world.provider.request(0).headers["authorization"], "sk-0123456789abcdef");
    assert!(!terminal.wire().contains("0123456789"));
}

#[test]
fn forks_are_listed_under_their_source_or_by_age() {
    let world = world();
    let terminal = tui(&world);
    terminal.chat(&world, "a colour", "Blue.");
    terminal.enter("/clone Twin");
    terminal.shows("Now in a copy");
    terminal.enter("/resume");
    lists(&terminal, &["└ Twin"], &[]);
    terminal.press("ctrl+s");
    lists(&terminal, &["Twin"], &["└"]);
}

#[test]
fn escape_twice_opens_the_tree() {
    let world = world();
    world.provider.play([Reply::say("Blue.")]);
    world.run(&["-p", "a colour"]).ok();
    let terminal = open(&world, &["-c"], (80, 24));
    // Until qi has finished starting, Esc means stop, and nothing on the screen tells when that is.
    let polls = std::cell::Cell::new(0);
    terminal.wait_until("the tree", |screen| {
        let is_open = screen.contains("Go on from");
        if !is_open && polls.replace(polls.get() + 1) % 500 == 0 {
            terminal.press("esc esc");
        }
        is_open
    });
    lists(&terminal, &["Go on from", "qi: Blue."], &[]);
}

#[test]
fn a_change_is_shown_before_it_is_allowed_and_paging_skips_none_of_it() {
    insta::assert_snapshot!(at_each_size(|world, size| {
        let content: String = (1..=30).map(|number| format!("行 {number} 🎉\n")).collect();
        world.provider.play([
            Reply::call("write", json!({"path": "a.txt", "content": content})),
            Reply::say("Over."),
        ]);
        let terminal = open(world, &["--confirm"], size);
        terminal.enter("go");
        let asked = lists(&terminal, &["+行 1 "], &[]);
        assert!(!world.work.join("a.txt").exists());
        for number in 2..=30 {
            let line = format!("+行 {number} ");
            if !terminal.shows("Allow").contains(&line) {
                terminal.press("pagedown");
                terminal.shows(&line);
            }
        }
        terminal.press("up up enter");
        terminal.shows("Over.");
        assert_eq!(world.read("a.txt"), content);
        vec![asked]
    }));
}
