//! Each slash command.

use serde_json::json;

use crate::pty::{Terminal, steady, world};
use crate::support::{Provider, Reply, World, assert_contains};

/// Two exchanges, and a cleared screen.
fn chatted(world: &World) -> Terminal {
    world.provider.play(["Blue.", "Apple."].map(Reply::say));
    let terminal = Terminal::repl(world, &[]);
    terminal.ask("a colour", "Blue.");
    terminal.ask("a fruit", "Apple.");
    clear(&terminal);
    terminal
}

fn clear(terminal: &Terminal) {
    terminal.send("\x0c");
    terminal.wait_until("an empty screen", |screen| screen == ">");
}

/// Enters a line that leads to a question, and returns the screen once that is asked.
fn open(terminal: &Terminal, line: &str, text: &str) -> String {
    terminal.enter(line);
    terminal.wait_until(text, |screen| {
        screen.contains(text) && (screen.ends_with("\n?") || screen.ends_with("N]"))
    })
}

#[test]
fn the_commands_that_inform() {
    let world = world();
    let terminal = chatted(&world);
    terminal.resize(80, 100);
    for (command, text) in [
        ("/name Colours", "called"),
        ("/session", "Usage"),
        ("/hotkeys", "Suspend"),
        ("/modle", "Did you mean"),
    ] {
        terminal.ask(command, text);
    }
    insta::assert_snapshot!(steady(&world, &terminal.screen()));
    for (command, text) in [
        ("/help", "/scoped-models"),
        ("/context", "tool definitions"),
        ("/changelog", "# Changelog"),
    ] {
        terminal.ask(command, text);
    }
}

#[test]
fn models_and_levels_are_picked_by_number_or_by_filter() {
    let world = world();
    world.mock(
        json!({"models": [{"id": "m"}, {"id": "deep-one", "reasoning": true}, {"id": "deep-two", "reasoning": true}]}),
    );
    world.provider.play([Reply::say("Hello.")]);
    let terminal = Terminal::repl(&world, &[]);
    open(&terminal, "/model", "3. mock/deep-two");
    open(&terminal, "deep", "? deep\n");
    terminal.ask(":default 3", "now the default");
    open(&terminal, "/thinking", "xhigh");
    terminal.ask("high", "Thinking: high");
    insta::assert_snapshot!(steady(&world, &terminal.screen()));
    terminal.ask("hi", "Hello.");
    let body = world.provider.request(0).json;
    assert_eq!((&body["model"], &body["reasoning_effort"]), (&json!("deep-two"), &json!("high")));
    assert_eq!(world.run(&["config", "--get", "defaultModel"]).stdout, "deep-two\n");

    clear(&terminal);
    open(&terminal, "/scoped-models", "[ ] mock/m");
    open(&terminal, "1", "[x] mock/m");
    terminal.ask("", "?\n>");
    terminal.ask("/model next", "Model: mock/m");
    Terminal::repl(&world, &["--models", "*one"]).ask("/model next", "Model: mock/deep-one");
}

#[test]
fn settings_trust_and_reload_change_files_and_take_effect() {
    let world = world();
    let terminal = Terminal::repl(&world, &[]);
    insta::assert_snapshot!(steady(&world, &open(&terminal, "/settings", "tuiMode")));
    open(&terminal, "quietStartup", "quietStartup: true");
    terminal.ask("", "?\n>");
    assert_eq!(Terminal::repl(&world, &[]).screen(), ">");
    terminal.ask("/trust", "is trusted");
    assert_eq!(
        world.read(world.agent.join("trust.json")).parse::<serde_json::Value>().unwrap(),
        json!({world.work.to_str().unwrap(): true})
    );
    world.write(".qi/prompts/greet.md", "Greet $1.");
    world.provider.play([Reply::say("Hi Ada.")]);
    terminal.ask("/reload", "Reloaded");
    terminal.ask("/gree\t Ada", "Hi Ada.");
    assert_eq!(world.provider.request(0).last_prompt(), "Greet Ada.");
}

#[test]
fn the_tree_branches_with_a_summary_and_keeps_both_branches() {
    let world = world();
    let terminal = chatted(&world);
    world.provider.play(["We spoke of apples.", "Otter."].map(Reply::say));
    open(&terminal, "/tree", "4. qi: Apple.");
    open(&terminal, "3", "summary of the branch");
    terminal.enter("y");
    terminal.wait_until("the draft", |screen| screen.ends_with("> a fruit"));
    terminal.ask("\x15an animal", "Otter.");
    let prompts = world.provider.request(3).texts("user").join("|");
    assert!(prompts.contains("We spoke of apples.") && !prompts.contains("a fruit"), "{prompts}");
    clear(&terminal);
    open(&terminal, "/tree", "Otter");
    open(&terminal, ":label 4", "Label");
    insta::assert_snapshot!(steady(&world, &open(&terminal, "tasty", "[tasty]")));
    open(&terminal, "4", "summary of the branch");
    terminal.ask("n", "Moved.");
    // The jump outlasts the process.
    drop(terminal);
    world.provider.play([Reply::say("Yes.")]);
    world.run(&["-p", "-c", "sure?"]).ok();
    assert_eq!(world.provider.request(4).texts("user"), ["a colour", "a fruit", "sure?"]);
}

#[test]
fn sessions_are_forked_cloned_renamed_deleted_and_resumed() {
    let world = world();
    let terminal = chatted(&world);
    terminal.ask("/clone Twin", "Now in a copy");
    open(&terminal, "/fork", "2. a fruit");
    terminal.enter("2");
    terminal.wait_until("the draft", |screen| {
        screen.ends_with("Forked into a new session.\n> a fruit")
    });
    terminal.ask("\x15/name Fork", "called Fork");
    terminal.ask("/new", "New session.");
    clear(&terminal);
    insta::assert_snapshot!(steady(&world, &open(&terminal, "/resume", "Fork")));
    open(&terminal, ":rename twin", "New name");
    open(&terminal, "Double", "└ Double");
    open(&terminal, ":delete fork", "for good?");
    terminal.enter("y");
    terminal.ask("double", "Resumed.");
    assert_eq!(world.session_files().len(), 2);
    terminal.ask("/session", "Name    Double");

    let picker = Terminal::start(&world, env!("CARGO_BIN_EXE_qi"), &["-r"], (80, 24));
    picker.wait_for("Sessions of this folder");
    picker.ask("1", "> a fruit\nApple.");
}

#[test]
fn a_session_is_compacted_exported_imported_and_copied() {
    let world = world();
    world.settings(json!({"compaction": {"keepRecentTokens": 10}}));
    let mut terminal = chatted(&world);
    world.provider.play([Reply::say("## Goal\nColours.")]);
    terminal.ask("/compact the colour", "compacted");
    assert_contains(world.provider.request(2).last_prompt(), "Dwell on: the colour");
    terminal.ask("/export out.jsonl", "Exported");
    open(&terminal, "/export out.jsonl", "Replace out.jsonl?");
    terminal.ask("n", "[y/N] n");
    terminal.ask("/import out.jsonl", "Imported");
    terminal.ask("/copy", "Copied");
    insta::assert_snapshot!(steady(&world, &terminal.screen()));
    assert_contains(&terminal.wire(), "\x1b]52;c;QXBwbGUu\x07");
    terminal.enter("/quit");
    assert_eq!((terminal.finish(), world.session_files().len()), (0, 2));
}

#[test]
fn sharing_uploads_only_after_a_yes() {
    let github = Provider::start();
    github.play([Reply {
        status: Some(201),
        body: Some(json!({"html_url": "https://gist.example/1"}).to_string()),
        ..Reply::default()
    }]);
    let world = world()
        .with_env("GITHUB_API_URL", &github.origin)
        .with_env("GITHUB_TOKEN", "ghp_0123456789abcdef");
    let terminal = chatted(&world);
    open(&terminal, "/share", "secret gist?");
    terminal.ask("", "Nothing was uploaded.");
    assert!(github.requests().is_empty());
    clear(&terminal);
    open(&terminal, "/share", "secret gist?");
    terminal.ask("y", "https://gist.example/1");
    let upload = github.request(0);
    assert_eq!(
        (&*upload.path, &upload.json["public"], &*upload.headers["authorization"]),
        ("/gists", &json!(false), "Bearer ghp_0123456789abcdef")
    );
    assert_contains(&upload.body, "Apple.");
}
