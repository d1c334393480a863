//! Prompts, answers, tools, and typing while a run is under way.

use serde_json::json;

use crate::pty::{ALT_ENTER, CTRL_C, CTRL_D, Terminal, steady, world};
use crate::support::{Gate, Reply, assert_contains, is_running, wait_for};

#[test]
fn a_chat_with_tools_stays_in_the_scrollback() {
    let world = world();
    world.write("calc.py", "def add(a, b):\n    return a - b\n");
    world.provider.play([
        Reply::say("Let me see.")
            .thinking("It may subtract.")
            .and_call("read", json!({"path": "calc.py"})),
        Reply::call("edit", json!({"path": "calc.py", "old_text": "a - b", "new_text": "a + b"})),
        Reply::bash("echo FAILED; exit 3"),
        Reply::pieces(["## Do", "ne\nI fixed `a", "dd`, **mostly**. 界面 🎉"]),
    ]);
    let mut terminal = Terminal::repl(&world, &[]);
    terminal.ask("fix it", "400 in");
    terminal.send(CTRL_D);
    assert_eq!(terminal.finish(), 0);
    insta::assert_snapshot!(steady(&world, &terminal.screen()));
    assert_contains(&terminal.wire(), "\x1b[32m  +    return a + b");
    assert!(!terminal.wire().contains("\x1b[?1049h") && terminal.is_cooked());
}

#[test]
fn a_message_on_the_command_line_opens_the_chat() {
    let world = world();
    world.provider.play([Reply::say("Hello there.")]);
    assert_contains(
        &Terminal::repl(&world, &["say", "hello"]).screen(),
        "> say hello\nHello there.",
    );
}

#[test]
fn a_command_shows_its_latest_lines_while_it_runs() {
    let world = world();
    world
        .provider
        .play([Reply::bash("seq 9; until [ -e go ]; do sleep 0.01; done"), Reply::say("Over.")]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.enter("count");
    insta::assert_snapshot!(steady(
        &world,
        &terminal
            .wait_until("the tail", |screen| screen.contains("  9\n") && screen.ends_with("stops"))
    ));
    world.write("go", "");
    terminal.wait_for("Over.");
}

#[test]
fn steering_follows_the_round_and_a_follow_up_follows_the_run() {
    let world = world();
    let gate = Gate::default();
    world.provider.play([
        Reply::bash("true").held_by(&gate),
        Reply::say("Steered."),
        Reply::say("Followed."),
    ]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.enter("start");
    world.provider.request(0);
    terminal.send(&format!("later{ALT_ENTER}now\r"));
    terminal.wait_for("steering: now");
    gate.open();
    terminal.wait_for("Followed.");
    insta::assert_snapshot!(steady(&world, &terminal.wait_for_prompt()));
    assert_eq!(world.provider.request(1).texts("user"), ["start", "now"]);
    assert_eq!(world.provider.request(2).texts("user"), ["start", "now", "later"]);
}

#[test]
fn ctrl_c_keeps_the_partial_answer_and_hands_the_queue_back() {
    let world = world();
    world.provider.play([Reply::say("The first half").stall(), Reply::say("Going on.")]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.enter("explain");
    terminal.wait_for("The first half");
    terminal.enter("briefly");
    terminal.wait_for("steering: briefly");
    terminal.send(CTRL_C);
    insta::assert_snapshot!(steady(
        &world,
        &terminal.wait_until("the draft", |screen| screen.ends_with("Stopped.\n\n> briefly"))
    ));
    wait_for("the socket to close", || world.provider.hang_ups() == 1);
    terminal.ask("", "Going on.");
    assert_eq!(world.provider.request(1).texts("assistant"), ["The first half"]);
}

#[test]
fn ctrl_c_ends_a_running_command() {
    let world = world();
    world.provider.play([Reply::bash("echo $$ > pid; echo up; exec sleep 600")]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.enter("wait");
    terminal.wait_for("  up");
    terminal.send(CTRL_C);
    terminal.wait_for("Stopped.");
    assert!(!is_running(&world.read("pid")));
}

#[test]
fn shell_lines_and_mentions_reach_the_model_unless_private() {
    let world = world();
    world.write("notes/a b.txt", "from the file");
    world.provider.play([Reply::say("Seen.")]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.ask("!echo pub$((1+1))", "pub2");
    terminal.ask("!!echo priv$((1+1))", "priv2");
    terminal.send("see @no\t");
    terminal.wait_for("@notes/");
    terminal.ask("\t and @nobody", "Seen.");
    let body = world.provider.request(0).body;
    assert!(
        body.contains("pub2")
            && body.contains("from the file")
            && body.contains("@nobody")
            && !body.contains("priv2"),
        "{body}"
    );
}

#[test]
fn lines_can_be_joined_edited_outside_and_found_again() {
    let world = world().with_env("EDITOR", "sed -i s/draft/edited/");
    world.provider.play(["One.", "Two.", "Three."].map(Reply::say));
    let mut terminal = Terminal::repl(&world, &[]);
    terminal.ask("a\\\rb\nc", "One.");
    terminal.send("my draft\x07");
    terminal.wait_for("> my edited");
    terminal.ask("", "Two.");
    terminal.send(CTRL_D);
    terminal.finish();
    Terminal::repl(&world, &[]).ask("\x12edit", "Three.");
    let prompts: Vec<_> =
        world.provider.requests().iter().map(|request| request.last_prompt().to_owned()).collect();
    assert_eq!(prompts, ["a\nb\nc", "my edited", "my edited"]);
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&world.agent.join("history").metadata().unwrap())
            & 0o777,
        0o600
    );
}

#[test]
fn a_title_is_asked_for_after_the_answer_and_never_holds_up_the_prompt() {
    let world = world();
    let gate = Gate::default();
    world.settings(json!({"autoTitle": true}));
    world.provider.play([Reply::say("Answer."), Reply::say("\"Fix the parser\"").held_by(&gate)]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.ask("the parser is broken", "Answer.");
    assert!(world.provider.request(1).tool_names().is_empty());
    gate.open();
    wait_for("the title", || {
        world.session().iter().any(|entry| entry["title"] == "Fix the parser")
    });
}
