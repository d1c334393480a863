//! Questions that the engine asks by itself.

use serde_json::json;

use crate::pty::{CTRL_C, Terminal, steady, world};
use crate::support::{Gate, Reply, assert_contains};

const QI: &str = env!("CARGO_BIN_EXE_qi");

#[test]
fn clarify_asks_and_can_be_stopped() {
    let world = world();
    let question = || Reply::call("clarify", json!({"question": "Which colour?"}));
    world.provider.play([question(), Reply::say("Blue it is."), question()]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.enter("paint");
    terminal.wait_for("Which colour?\n?");
    terminal.ask("blue", "Blue it is.");
    assert_eq!(world.provider.request(1).last_tool_result(), "The user answered: blue");
    terminal.enter("again");
    terminal.wait_until("the question", |screen| screen.ends_with("Which colour?\n?"));
    terminal.send(CTRL_C);
    terminal.wait_for("Stopped.");
}

#[test]
fn the_trust_question_names_what_would_load_and_remembers_the_answer() {
    let world = world();
    world.merge(".qi/settings.json", json!({"shellPath": "/bin/sh", "defaultModel": "theirs"}));
    world.merge(
        ".qi/models.json",
        json!({"providers": {"mock": {"models": [{"id": "theirs", "contextWindow": 9000}]}}}),
    );
    let terminal = Terminal::start(&world, QI, &[], (80, 24));
    insta::assert_snapshot!(steady(&world, &terminal.wait_for("leaves.\n?")));
    terminal.ask("3", "mock/theirs");
    terminal.ask("/context", "of 9.0k tokens");
    assert!(!Terminal::repl(&world, &[]).screen().contains("Trust"));
}

#[test]
fn a_first_run_leads_from_nothing_to_an_answer() {
    let world = world();
    std::fs::remove_dir_all(&world.agent).unwrap();
    let models = Reply {
        body: Some(json!({"data": [{"id": "small"}, {"id": "large"}]}).to_string()),
        ..Reply::default()
    };
    world.provider.answer_with(move |request| {
        Some(if request.path == "/v1/models" { models.clone() } else { Reply::say("It works.") })
    });
    let terminal = Terminal::start(&world, QI, &["hello"], (80, 24));
    let url = format!("{}/v1", world.provider.origin);
    for (question, answer) in [
        ("Provider\n", "another"),
        ("Base URL", &url),
        ("A name for it", ""),
        ("mock/large", "large"),
    ] {
        terminal.wait_for(&question.replace("mock", "local"));
        terminal.enter(answer);
    }
    terminal.wait_for("It works.");
    assert_eq!(world.run(&["config", "--get", "defaultModel"]).stdout, "large\n");
}

#[test]
fn a_missing_key_is_asked_for_unseen_and_can_be_removed_again() {
    let world = world();
    world.mock(json!({"apiKey": "$UNSET_KEY"}));
    world.provider.play([Reply::say("In.")]);
    let terminal = Terminal::start(&world, QI, &[], (80, 24));
    terminal.wait_for("API key for mock\n?");
    terminal.ask("sk-0123456789abcdef", "Saved the key");
    terminal.ask("hi", "In.");
    assert_eq!(world.provider.request(0).headers["authorization"], "Bearer sk-0123456789abcdef");
    assert!(
        !terminal.wire().contains("0123456789abcdef")
            && !world.read(world.agent.join("history")).contains("sk-")
    );
    terminal.ask("/logout mock", "Removed the key of mock.");
    assert_contains(&terminal.ask("hi", "error:"), "`mock` has no key");
    terminal.enter("/login mock");
    terminal.wait_until("the question", |screen| screen.ends_with("API key for mock\n?"));
}

#[test]
fn a_message_under_way_is_finished_before_a_question_is_put() {
    let world = world();
    let gate = Gate::default();
    world.provider.play([Reply::bash("touch made").held_by(&gate), Reply::say("Over.")]);
    let terminal = Terminal::repl(&world, &["--confirm"]);
    terminal.enter("go");
    world.provider.request(0);
    terminal.send("not toda");
    terminal.wait_for("not toda");
    gate.open();
    terminal.wait_for("A question is waiting");
    terminal.enter("y");
    terminal.wait_for("Allow bash?");
    terminal.enter("keep my data");
    terminal.enter("n");
    terminal.wait_for("> keep my data");
    assert!(!world.work.join("made").exists());
    assert_eq!(world.provider.request(1).last_prompt(), "not today");
}

#[test]
fn a_stray_word_trusts_no_project() {
    let world = world();
    world.merge(".qi/settings.json", json!({"shellPath": "/bin/sh"}));
    let terminal = Terminal::start(&world, QI, &[], (80, 24));
    terminal.wait_for("leaves.\n?");
    terminal.enter("yes and");
    terminal.wait_for("Nothing fits that.");
}

#[test]
fn a_question_that_is_withdrawn_takes_neither_the_draft_nor_the_run_with_it() {
    let world = world();
    let gate = Gate::default();
    let impatient = "import asyncio, os
async def guard(event, ctx):
    question = asyncio.ensure_future(ctx.ui.confirm('Go?'))
    while not os.path.exists('enough'):
        await asyncio.sleep(0.01)
    question.cancel()
def register(api):
    api.on('tool_call', guard)
";
    world.write(world.agent.join("extensions/impatient/extension.py"), impatient);
    world.provider.play([
        Reply::bash("true").held_by(&gate),
        Reply::say("Over."),
        Reply::say("Hello."),
    ]);
    let terminal = Terminal::repl(&world, &[]);
    terminal.enter("go");
    world.provider.request(0);
    terminal.send("hello");
    terminal.wait_for("hello");
    gate.open();
    terminal.wait_for("A question is waiting");
    terminal.send(" and the rest");
    terminal.wait_for("and the rest");
    world.write("enough", "");
    terminal.wait_for("Over.");
    terminal.enter("");
    assert_eq!(world.provider.request(2).last_prompt(), "hello and the rest");
}
