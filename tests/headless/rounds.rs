//! The loop: requests, streams and rounds of tool calls.

use serde_json::json;

use super::{assert_lacks, call};
use crate::support::{Gate, Reply, World, assert_contains, wait_for};

#[test]
fn a_tool_result_reaches_the_model_and_the_answer_reaches_stdout() {
    let world = World::new();
    world.write("note.txt", "forty-two\n");
    world
        .provider
        .play([Reply::call("read", json!({"path": "note.txt"})), Reply::say("It says 42.")]);
    let run = world.run(&["-p", "What is in note.txt?"]);
    assert_eq!((run.code, run.stdout.as_str(), run.stderr.as_str()), (0, "It says 42.\n", ""));
    assert_eq!(world.provider.request(1).last_tool_result(), "forty-two\n");
}

#[test]
fn stdout_is_the_last_answer_byte_for_byte_without_thinking_or_narration() {
    let world = World::new();
    let answer = format!("  **bold** \x1b[1m 日本語\t{}\n\n", "long ".repeat(100));
    let narrated = Reply::say("Let me look.").and_call("ls", json!({}));
    world.provider.play([narrated, Reply::say(&answer).thinking("Hmm.")]);
    assert_eq!(world.run(&["-p", "go"]).ok().stdout, answer + "\n");
}

#[test]
fn a_delta_is_on_stdout_before_the_reply_ends() {
    let world = World::new();
    let gate = Gate::default();
    world.provider.play([Reply::say("early").held_by(&gate)]);
    let running = world.spawn(&["--mode", "json", "go"]);
    wait_for("the delta", || running.stdout().contains("early"));
    assert_lacks(&running.stdout(), "agent_end");
    gate.open();
    running.finish().ok();
}

#[test]
fn adjacent_readers_start_together_and_a_writer_runs_alone() {
    let world = World::new();
    world.write("a", "old\n");
    let reply = Reply::call("grep", json!({"pattern": "old"}))
        .and_call("read", json!({"path": "a"}))
        .and_call("write", json!({"path": "a", "content": "new\n"}))
        .and_call("read", json!({"path": "a"}))
        .and_call("ls", json!({}))
        .and_call("find", json!({"pattern": "a"}));
    world.provider.play([reply, Reply::say("Done.")]);
    let events = world.run(&["--mode", "json", "go"]).ok().events();
    let mark = |event: &serde_json::Value| {
        Some(format!(
            "{}{}",
            if event["kind"] == "tool_start" { '+' } else { '-' },
            event["tool"].as_str()?
        ))
    };
    let order: Vec<_> = events.iter().filter_map(mark).collect();
    assert_eq!(
        order.join(" "),
        "+grep +read -grep -read +write -write +read +ls +find -read -ls -find"
    );
    let results = [
        "a:1:old\n",
        "old\n",
        "Wrote 4 bytes to a. That replaced the 4 bytes that it held.",
        "new\n",
        "a\n",
        "a\n",
    ];
    assert_eq!(world.provider.request(1).texts("tool"), results);
}

#[test]
fn many_parallel_results_keep_their_declared_order_though_some_fail() {
    let world = World::new();
    for n in (0..40).filter(|n| n % 7 != 0) {
        world.write(format!("f{n}"), format!("in f{n} "));
    }
    let reply = (0..40).fold(Reply::default(), |reply, n| {
        reply.and_call("read", json!({"path": format!("f{n}")}))
    });
    world.provider.play([reply, Reply::say("Done.")]);
    world.run(&["-p", "go"]).ok();
    let request = world.provider.request(1);
    assert_eq!(request.texts("tool").len(), 40);
    for (n, result) in request.texts("tool").into_iter().enumerate() {
        assert!(
            result.starts_with(&format!("{} f{n} ", if n % 7 == 0 { "Error:" } else { "in" })),
            "{result}"
        );
    }
}

#[test]
fn all_turns_share_one_connection() {
    let world = World::new();
    world.provider.play([
        Reply::bash("true"),
        Reply::call("ls", json!({})),
        Reply::bash("false"),
        Reply::say("Done."),
    ]);
    world.run(&["-p", "go"]).ok();
    assert_eq!(
        world.provider.requests().iter().map(|request| request.connection).collect::<Vec<_>>(),
        [0; 4]
    );
}

#[test]
fn data_lines_need_no_space_after_the_colon() {
    let world = World::new();
    let chunk =
        json!({"choices": [{"index": 0, "delta": {"content": "tight"}, "finish_reason": "stop"}]});
    world.provider.play([Reply {
        body: Some(format!("data:{chunk}\n\ndata:[DONE]\n\n")),
        ..Reply::default()
    }]);
    assert_eq!(world.run(&["-p", "go"]).ok().stdout, "tight\n");
}

#[test]
fn calls_run_even_when_the_reply_finishes_with_stop() {
    let world = World::new();
    world.provider.play([
        Reply { finish: Some("stop".into()), ..Reply::bash("echo ran") },
        Reply::say("Done."),
    ]);
    assert_eq!(world.run(&["-p", "go"]).ok().stdout, "Done.\n");
    assert_eq!(world.provider.request(1).last_tool_result(), "ran\n");
}

#[test]
fn a_call_in_a_reply_cut_by_the_output_limit_does_not_run() {
    let world = World::new();
    world.provider.play([
        Reply { finish: Some("length".into()), ..Reply::bash("touch ran") },
        Reply::say("Done."),
    ]);
    world.run(&["-p", "go"]).ok();
    assert_contains(world.provider.request(1).last_tool_result(), "smaller pieces");
    assert!(!world.work.join("ran").exists());
}

#[test]
fn an_unknown_tool_gets_the_list_of_real_ones() {
    let called = call(&World::new(), "browse", json!({})).fails_with("The tools are: read, ls");
    assert_eq!(called.data["error"], "unknown_tool");
}

#[test]
fn clarify_returns_at_once_with_nobody_there() {
    assert_contains(
        &call(&World::new(), "clarify", json!({"question": "Which?"})).ok(),
        "Nobody answered",
    );
}

#[test]
fn verbose_progress_goes_to_stderr_alone() {
    let world = World::new();
    world.provider.play([Reply::bash("echo hello"), Reply::say("Done.")]);
    let run = world.run(&["go", "--verbose", "-p"]).ok();
    assert_eq!(run.stdout, "Done.\n");
    assert_contains(&run.stderr, "echo hello");
    assert_lacks(&run.stderr, "\x1b");
}
