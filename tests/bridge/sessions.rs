//! When the agent's session is kept, and what a new one is told.

use serde_json::json;

use super::{Stage, bash, say};
use crate::pty::CTRL_C;
use crate::support::{Reply, assert_contains, is_running, wait_for};

#[test]
fn a_warm_session_is_told_only_what_is_new_and_outlasts_a_reload() {
    let turns = json!([[bash("true"), say("One.")], [say("Two.")], [say("Three.")]]);
    let stage = Stage::new(json!({"models": {"m": {}, "other": {}}, "turns": turns}));
    let terminal = stage.repl();
    terminal.ask("first", "One.");
    terminal.ask("second", "Two.");
    terminal.ask("/reload", "eloaded");
    terminal.ask("/model other", "acme/other");
    terminal.ask("third", "Three.");
    assert_eq!(stage.prompts()[1..], ["second", "third"]);
    assert_eq!(stage.processes(), [0, 0, 0]);
    assert_eq!(stage.column("turn", "model"), ["m", "m", "other"]);
}

#[test]
fn a_resumed_conversation_is_replayed_as_text_and_can_move_to_another_provider() {
    let stage = Stage::playing(json!([[bash("echo $((6*7))"), say("One.")], [say("Two.")]]));
    stage.write("AGENTS.md", "Mind the gap.");
    stage.run(&["-p", "first"]).ok();
    stage.run(&["-c", "-p", "second"]).ok();
    let replay = &stage.prompts()[1];
    for part in
        ["Mind the gap.", "<user>\nfirst", "<called tool=\"bash\">", "\n42", "<assistant>\nOne."]
    {
        assert_contains(replay, part);
    }
    assert!(replay.ends_with("second"));
    stage.provider.play([Reply::say("Three.")]);
    stage.run(&["-c", "--model", "mock/m", "-p", "third"]).ok();
    assert_contains(stage.provider.request(0).last_tool_result(), "42");
}

#[test]
fn a_title_is_asked_of_a_cold_session_which_then_ends() {
    let stage = Stage::playing(json!([[say("One.")], [say("A title")], [say("Two.")]]));
    stage.settings(json!({"autoTitle": true}));
    let terminal = stage.repl();
    terminal.ask("first", "One.");
    wait_for("the title", || stage.read(&stage.session_files()[0]).contains("A title"));
    wait_for("its process to end", || {
        !is_running(stage.column("turn", "pid")[1].as_str().unwrap())
    });
    terminal.ask("second", "Two.");
    assert_contains(&stage.prompts()[1], "carry out the last user message. Use no tools.");
    assert_eq!(stage.processes(), [0, 1, 0]);
}

#[test]
fn the_oldest_session_ends_when_there_are_too_many() {
    let stage = Stage::playing(json!([[say("One.")], [say("Two.")], [say("Three.")]]));
    stage.define("acme", json!({"maxSessions": 2}));
    let terminal = stage.repl();
    for answer in ["One.", "Two.", "Three."] {
        terminal.enter("/new");
        terminal.ask("go", answer);
    }
    let pids = stage.column("turn", "pid");
    let running = || pids.iter().map(|pid| is_running(pid.as_str().unwrap())).collect::<Vec<_>>();
    wait_for("the oldest to end", || running() == [false, true, true]);
}

#[test]
fn stopping_a_reply_or_a_tool_keeps_the_session_warm() {
    let turns = json!([[say("Half\n"), {"until_cancelled": null}], [bash("touch begun; sleep 600")], [say("Three.")]]);
    let stage = Stage::playing(turns);
    let terminal = stage.repl();
    terminal.enter("first");
    terminal.wait_for("Half");
    terminal.send(CTRL_C);
    terminal.wait_for_prompt();
    terminal.enter("second");
    wait_for("the command", || stage.work.join("begun").exists());
    terminal.send(CTRL_C);
    terminal.wait_for_prompt();
    terminal.ask("third", "Three.");
    let prompts = stage.prompts();
    assert_eq!(prompts[1], "second");
    assert!(
        prompts[2].starts_with("<result tool=\"bash\" status=\"error\"")
            && prompts[2].ends_with("third"),
        "{prompts:?}"
    );
    assert_eq!(stage.processes(), [0, 0, 0]);
}

#[test]
fn an_overflow_makes_qi_compact_and_go_on() {
    let full = json!([{"refuse": [-32603, "prompt is too long: 210000 tokens"]}]);
    let stage =
        Stage::playing(json!([[say("Old words.")], full, [say("The gist.")], [say("Done.")]]));
    stage.run(&["-p", &"long ".repeat(2000)]).ok();
    assert_eq!(stage.run(&["-c", "-p", "more"]).ok().stdout, "Done.\n");
    let prompts = stage.prompts();
    assert_contains(&prompts[2], "carry out the last user message");
    assert!(prompts[3].contains("The gist.") && !prompts[3].contains("long long"));
}

#[test]
fn the_agent_runs_outside_the_project_and_is_told_where_that_is() {
    let stage = Stage::playing(json!([[bash("ls"), say("Done.")]]));
    stage.write("plugin.js", "");
    stage.run(&["-p", "go"]).ok();
    let start = stage.noted("start").pop().unwrap();
    assert_eq!(start["files"], json!([]));
    assert_eq!(stage.column("session/new", "cwd").last(), Some(&start["cwd"]));
    assert_contains(&stage.prompts()[0], stage.work.to_str().unwrap());
    assert_contains(&stage.results()[0], "plugin.js");
}
