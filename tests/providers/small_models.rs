//! Models that write their calls as text, slip, only talk, or go round in circles.

use serde_json::json;

use crate::support::{Reply, World, assert_contains};

const WRITE: &str = r#"{"name": "write", "arguments": {"path": "a.txt", "content": "new"}}"#;

#[test]
fn a_call_written_as_text_runs_and_is_never_the_answer() {
    for written in [
        WRITE.to_owned(),
        format!("I will write it.\n<tool_call>\n{WRITE}\n</tool_call>"),
        format!("<think>Hm.</think>\n[TOOL_CALLS][{WRITE}]"),
        "{'name': 'write_file', 'parameters': {'path': 'a.txt', 'content': 'new',}}".into(),
        "<function=write><parameter=path>a.txt</parameter><parameter=content>new</parameter></function>".into(),
    ] {
        let world = World::new();
        world.provider.play([Reply::say(&written), Reply::say("<think>So.</think>Done.")]);
        assert_eq!(world.run(&["-p", "go"]).ok().stdout, "Done.\n", "{written}");
        assert_eq!(world.read("a.txt"), "new");
        assert_contains(world.provider.request(1).last_tool_result(), "Wrote");
    }
}

#[test]
fn a_call_written_as_text_meets_the_usual_checks() {
    let world = World::new();
    world.settings(json!({"permissions": {"deny": ["Edit(a.txt)"]}}));
    world.provider.play([Reply::say(WRITE), Reply::say("I may not.")]);
    world.run(&["-p", "go"]);
    assert!(!world.work.join("a.txt").exists());
    assert_contains(world.provider.request(1).last_tool_result(), "Edit(a.txt)");
}

#[test]
fn a_quoted_call_and_an_answer_to_a_schema_never_run() {
    for quoted in [
        format!("A call looks like this:\n{WRITE}"),
        format!("Use this:\n```json\n{WRITE}\n```\nThat is all."),
        format!("The log has `<tool_call>{WRITE}</tool_call>` in it."),
    ] {
        let world = World::new();
        world.provider.play([Reply::say(&quoted)]);
        assert_eq!(world.run(&["-p", "go"]).ok().stdout.trim(), quoted);
        assert!(!world.work.join("a.txt").exists());
    }

    let world = World::new();
    world.write("page.txt", WRITE);
    world.provider.play([Reply::call("read", json!({"path": "page.txt"})), Reply::say(WRITE)]);
    assert_eq!(world.run(&["-p", "Print the page"]).ok().stdout.trim(), WRITE);

    world.write("schema.json", r#"{"type": "object"}"#);
    world.provider.play([Reply::say(WRITE)]);
    assert_contains(
        &world.run(&["--output-schema", "schema.json", "-p", "go"]).ok().stdout,
        "a.txt",
    );
    assert!(!world.work.join("a.txt").exists());
}

#[test]
fn an_unclear_call_is_sent_back_and_then_fails_the_run() {
    let world = World::new();
    world.provider.answer_with(|_| Some(Reply::say(&format!("```json\n{WRITE}\n```"))));
    let run = world.run(&["-p", "go"]);
    assert!(run.code != 0 && run.stdout.is_empty(), "{run:?}");
    assert_contains(&run.stderr, "keeps writing tool calls as text");
    assert_contains(world.provider.request(1).last_prompt(), "That was not run");
    assert!(!world.work.join("a.txt").exists());
}

#[test]
fn a_model_that_only_describes_the_change_is_told_and_then_stopped() {
    let world = World::new();
    let talk = || Reply::say("To fix it, you can write:\n```\nnew\n```");
    world.provider.play([talk(), Reply::say(WRITE), Reply::say("Done.")]);
    assert_eq!(world.run(&["-p", "Fix a.txt"]).ok().stdout, "Done.\n");
    assert_contains(world.provider.request(1).last_prompt(), "No file has been changed");

    world.provider.play([talk(), talk(), talk(), talk()]);
    let run = world.run(&["-p", "Fix a.txt"]);
    assert_ne!(run.code, 0);
    assert_contains(&run.stderr, "described a change, but made none");
}

#[test]
fn a_model_that_says_it_cannot_see_the_files_is_told_to_look() {
    let world = World::new();
    let blind = || Reply::say("I don't have access to your files.");
    world.provider.play([blind(), Reply::call("ls", json!({})), blind()]);
    world.run(&["-p", "Where is it?"]).ok();
    assert_contains(world.provider.request(1).last_prompt(), "Look with your tools");
}

#[test]
fn a_local_model_that_rambles_on_about_not_seeing_the_files_is_not_waited_for() {
    let world = World::new();
    world.provider.answer_with(|request| request.api().is_none().then(|| Reply::fail(404, "No.")));
    let ramble = format!("I can't see the code. {}", "But in general, bugs are bad. ".repeat(10));
    let endless = Reply::say(&ramble).with_header("server", "llama.cpp").stall();
    world.provider.play([endless, Reply::call("ls", json!({})), Reply::say("Here.")]);
    assert_eq!(world.run(&["-p", "Where is it?"]).ok().stdout, "Here.\n");
}

#[test]
fn a_model_that_gets_on_with_it_pays_no_extra_turn() {
    for (prompt, answer) in [
        ("Fix a.txt", "It is already right, so I have left it."),
        ("Explain how to fix a.txt", "You can write:\n```\nnew\n```"),
        ("What is the weather?", "I don't have access to the weather."),
        ("What are the create, update, and delete handlers in api.rs?", "These:\n```\nf()\n```"),
        ("Put simply, what does main.rs do?", "This:\n```\nf()\n```"),
        ("Draft a reply to the reporter", "Please provide the log file."),
        ("Write a haiku", "I have five, seven and five."),
        ("Give me a user as JSON", r#"{"name": "Ada", "arguments": {"age": 36}}"#),
    ] {
        let world = World::new();
        world.provider.play([Reply::say(answer)]);
        assert_eq!(world.run(&["-p", prompt]).ok().stdout.trim(), answer);
    }
}

#[test]
fn a_model_that_repeats_a_call_for_nothing_is_told_and_then_stopped() {
    let world = World::new();
    world.provider.answer_with(|_| Some(Reply::call("ls", json!({}))));
    assert_contains(&world.run(&["-p", "go"]).exits(3).stderr, "the same call 12 times");
    assert_contains(world.provider.request(4).last_tool_result(), "this same result");
}

#[test]
fn a_local_server_is_asked_for_its_window_and_made_to_call() {
    let world = World::new();
    let from_llama = |text: &str| Reply::say(text).with_header("server", "llama.cpp");
    world.provider.answer_with(|request| {
        let facts = json!({"default_generation_settings": {"n_ctx": 8192}});
        request.path.ends_with("/props").then(|| Reply::raw(200, facts))
    });
    world.provider.play([from_llama("You can fix it so."), from_llama(WRITE), from_llama("Done.")]);
    world.run(&["-p", "Fix a.txt"]).ok();
    let second = world.provider.request(2).json;
    assert_contains(&second["response_format"].to_string(), r#"{"name":{"const":"edit"}"#);
    assert!(second["max_tokens"].as_u64().unwrap() < 8192);
    assert_eq!(world.provider.request(3).json.get("response_format"), None);
}

#[test]
fn a_prompt_may_begin_with_a_dash() {
    let world = World::new();
    world.provider.play([Reply::say("ok")]);
    world.run(&["-p", "- first\n- second"]).ok();
    assert_eq!(world.provider.request(0).last_prompt(), "- first\n- second");
    world.run(&["-p", "--no-such-flag"]).exits(2);
}
