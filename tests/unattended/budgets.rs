//! `--max-turns`, `--max-tokens-total`, `--max-cost`, `--max-time` and `--max-repeats`.

use serde_json::json;

use super::{facts, print, stream};
use crate::pty::{self, Terminal};
use crate::support::{Reply, World, assert_contains, is_running, wait_for};

fn never_done(world: World) -> World {
    world
        .provider
        .answer_with(|_| Some(Reply { prompt_tokens: Some(1000), ..Reply::call("ls", json!({})) }));
    world.mock(json!({"models": [{"id": "m", "cost": {"input": 1000, "output": 0}}]}));
    world
}

#[test]
fn each_budget_stops_the_run_as_a_flag_and_as_a_setting() {
    let cases = [
        ("turns", "--max-turns", "maxTurns", json!(3)),
        ("tokens", "--max-tokens-total", "maxTokensTotal", json!(2500)),
        ("cost", "--max-cost", "maxCost", json!(2.5)),
    ];
    for (limit, flag, setting, amount) in cases {
        let world = never_done(World::new());
        assert_eq!(
            facts(&stream(&world, &[flag, &amount.to_string()]).exits(3), "budget", "limit"),
            [limit]
        );
        assert_eq!(world.provider.requests().len(), 3, "{flag}");
        world.settings(json!({setting: amount}));
        let run = print(&world, &[]).exits(3);
        assert_eq!((run.stdout.as_str(), world.provider.requests().len()), ("", 6), "{setting}");
        assert_contains(&run.stderr, "ran out");
    }
}

#[test]
fn a_run_that_was_stopped_can_go_on_and_an_answer_on_the_last_turn_counts() {
    let world = World::new();
    world.provider.play([Reply::bash("echo half"), Reply::say("Whole.")]);
    assert_eq!(
        print(&world, &["--max-turns", "1"]).exits(3).stderr,
        "qi: the budget of 1 request ran out\n"
    );
    assert_eq!(print(&world, &["-c", "--max-turns", "1"]).ok().stdout, "Whole.\n");
    assert_eq!(world.provider.request(1).last_tool_result(), "half\n");
}

#[test]
fn time_runs_out_in_a_request_a_command_a_check_and_a_wait_to_retry() {
    let sleeper = "echo $$ >pid; sleep 300";
    let busy = Reply::fail(429, "Slow down.").with_header("retry-after", "100");
    std::thread::scope(|scope| {
        for reply in [Reply::say("Hm").stall(), Reply::bash(sleeper), Reply::say("Done."), busy] {
            scope.spawn(move || {
                let world = World::new();
                world.provider.play([reply]);
                let run = stream(&world, &["--max-time", "2s", "--until", sleeper]).exits(3);
                assert_eq!(facts(&run, "budget", "limit"), ["time"]);
                assert_eq!(facts(&run, "agent_end", "stop_reason"), ["budget"]);
                let pid = std::fs::read_to_string(world.work.join("pid")).unwrap_or_default();
                wait_for("the command to end", || !is_running(&pid));
            });
        }
    });
}

#[test]
fn a_budget_that_cannot_be_kept_is_refused_before_any_request() {
    let world = World::new();
    assert_contains(&print(&world, &["--max-cost", "1"]).exits(2).stderr, "mock/m has no `cost`");
    for flag in
        ["--max-cost=-1", "--max-cost=nan", "--max-turns=-1", "--max-time=soon", "--max-time=-5s"]
    {
        print(&world, &[flag]).exits(2);
    }
    let world = never_done(world);
    let run = print(&world, &["--max-cost", "1", "--fallback-model", "mock/spare"]).exits(2);
    assert_contains(&run.stderr, "mock/spare has no `cost`");
    assert!(world.provider.requests().is_empty() && world.session_files().is_empty());
}

#[test]
fn time_is_a_setting_in_words_or_seconds() {
    let world = World::new();
    for time in [json!("0s"), json!(0)] {
        world.settings(json!({"maxTime": time}));
        assert_eq!(print(&world, &[]).exits(3).stderr, "qi: the time budget of 0.0s ran out\n");
    }
}

#[test]
fn tokens_that_a_host_does_not_count_are_estimated() {
    let world = World::new();
    let call = json!({"index": 0, "id": "a", "function": {"name": "ls", "arguments": "{}"}});
    world.provider.play([Reply::events([
        json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}),
    ])]);
    assert_eq!(
        facts(&stream(&world, &["--max-tokens-total", "50"]).exits(3), "budget", "limit"),
        ["tokens"]
    );
}

#[test]
fn a_failing_call_is_warned_of_at_three_and_stopped_at_six() {
    let world = World::new();
    world.provider.answer_with(|_| Some(Reply::bash("false")));
    let run = stream(&world, &[]).exits(3);
    let warned: Vec<_> = run
        .events_of("tool_end")
        .iter()
        .map(|end| end["text"].as_str().unwrap().contains("This same call"))
        .collect();
    assert_eq!(warned, [false, false, true, true, true, true]);
    assert_eq!(facts(&run, "budget", "limit"), ["repeats"]);
    assert_eq!(
        facts(&stream(&world, &["--max-repeats", "0", "--max-turns", "8"]), "budget", "limit"),
        ["turns"]
    );
}

#[test]
fn a_test_that_fails_again_after_each_change_is_no_repeat() {
    let world = World::new();
    let attempt = Reply::call("write", json!({"path": "a", "content": "x"}))
        .and_call("bash", json!({"command": "false"}));
    world.provider.play(vec![attempt; 7].into_iter().chain([Reply::say("I give up.")]));
    assert_eq!(print(&world, &[]).ok().stdout, "I give up.\n");
}

#[test]
fn in_the_repl_each_prompt_has_its_own_budget() {
    let world = pty::world();
    world.provider.play([Reply::call("ls", json!({})), Reply::say("Finished.")]);
    let terminal = Terminal::repl(&world, &["--max-turns", "1"]);
    terminal.ask("go", "ran out");
    terminal.ask("go on", "Finished.");
}
