//! When a conversation is summarised, what is kept, and what happens when that fails.

use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{chat, last_request, of_type};
use crate::support::{Reply, Request, World, assert_contains};

const TOO_LONG: &str = "This model's maximum context length is 8192 tokens.";

fn with_window(window: u64) -> World {
    let world = World::new();
    world.mock(json!({"models": [{"id": "m", "contextWindow": window}]}));
    // These tests fill the window with the same call again and again.
    world.settings(json!({"maxRepeats": 0}));
    world
}

fn is_summary(request: &Request) -> bool {
    request.system().starts_with("You write summaries")
}

fn summary_requests(world: &World) -> Vec<Request> {
    world.provider.requests().into_iter().filter(is_summary).collect()
}

/// Answers the nth request for a summary with `Summary n.`
fn number_summaries(world: &World) {
    let count = AtomicUsize::new(1);
    let next = move || Reply::say(&format!("Summary {}.", count.fetch_add(1, Ordering::SeqCst)));
    world.provider.answer_with(move |request| is_summary(request).then(&next));
}

fn saved(world: &World) -> Vec<Value> {
    of_type(&world.session(), "compaction")
}

/// A text of about that many tokens.
fn sized(word: &str, tokens: usize) -> String {
    format!("{word} {}", "abc ".repeat(tokens))
}

fn counted(reply: Reply, tokens: u64) -> Reply {
    Reply { prompt_tokens: Some(tokens), ..reply }
}

/// Two turns, of which only the second is recent. The provider counts `tokens` for the last, and 10
/// for its reply.
fn two_turns(tokens: u64) -> World {
    let world = with_window(100_000);
    world.settings(json!({"compaction": {"keepRecentTokens": 100}}));
    chat(&world, &[], "old question", "old answer");
    world.provider.play([counted(Reply::say("recent answer"), tokens)]);
    world.run(&["-c", "-p", &sized("recent", 100)]).ok();
    world
}

#[test]
fn the_threshold_is_the_window_less_the_reserve() {
    // The reply and the next prompt add 15 tokens.
    let at = 100_000 - 16_384 - 15;
    let cases = [
        (json!({}), at, 0),
        (json!({}), at + 1, 1),
        (json!({"reserveTokens": 50_000}), 50_000, 1),
        (json!({"reserveTokens": -5}), at, 0),
        (json!({"reserveTokens": "lots"}), at + 1, 1),
        (json!({"enabled": false}), 99_000, 0),
    ];
    for (settings, tokens, compactions) in cases {
        let world = two_turns(tokens);
        world.settings(json!({"compaction": settings}));
        number_summaries(&world);
        chat(&world, &["-c"], "next", "ok");
        assert_eq!(saved(&world).len(), compactions, "{settings} at {tokens}");
    }
}

#[test]
fn an_automatic_compaction_is_announced_saved_and_not_repeated() {
    let world = two_turns(90_000);
    number_summaries(&world);
    world.provider.play([Reply::say("ok")]);
    let run = world.run(&["-c", "--mode", "json", "next"]).ok();
    assert_eq!(
        run.events_of("compaction_start")[0]["data"],
        json!({"auto": true, "tokens": 90_015, "contextWindow": 100_000})
    );
    let end = run.events_of("compaction_end").remove(0);
    assert_eq!(
        (&end["data"]["entry"], &end["text"]),
        (&saved(&world)[0], &saved(&world)[0]["summary"])
    );
    assert_eq!(run.events_of("text_delta").len(), 1);
    let first = last_request(&world);
    assert!(!first.body.contains("old answer"));
    assert_eq!(
        chat(&world, &["-c"], "more", "ok").messages()[..first.messages().len()],
        *first.messages()
    );
    assert_eq!(saved(&world).len(), 1);
}

#[test]
fn the_summary_replaces_older_turns_and_recent_ones_stay() {
    let world = two_turns(500);
    let asked = chat(&world, &["-c"], "/compact the parser", "The gist.");
    assert!(asked.tool_names().is_empty());
    assert_contains(
        asked.last_prompt(),
        "<conversation>\n[User]\nold question\n\n[Assistant]\nold answer\n</conversation>",
    );
    let headings = "## Goal\n## Constraints & Preferences\n## Progress\n### Done\n### In \
                    Progress\n### Blocked\n## Key Decisions\n## Next Steps\n## Critical Context";
    assert_contains(asked.last_prompt(), headings);
    assert_contains(asked.last_prompt(), "the parser");

    let again = world.run(&["-c", "-p", "/compact"]).ok();
    assert_contains(&(again.stdout + &again.stderr), "nothing to compact");
    let request = chat(&world, &["-c"], "next", "ok");
    assert_contains(request.texts("user")[0], "<summary>\nThe gist.\n</summary>");
    assert_eq!(request.texts("user")[1..], [&sized("recent", 100), "next"]);
    assert_eq!(request.texts("assistant"), ["recent answer"]);
}

#[test]
fn a_later_compaction_updates_the_summary_and_carries_the_file_lists() {
    let world = with_window(100_000);
    world.settings(json!({"compaction": {"keepRecentTokens": 100}}));
    number_summaries(&world);
    for name in &["a", "b"] {
        world.write(name, "text");
    }
    let reads = ["a", "b", "missing"]
        .iter()
        .fold(Reply::default(), |reply, path| reply.and_call("read", json!({"path": path})));
    world.provider.play([reads]);
    chat(&world, &[], "first", "1");
    world.provider.play([Reply::call("write", json!({"path": "b", "content": "new"}))]);
    chat(&world, &["-c"], &sized("second", 100), "2");
    world.run(&["-c", "-p", "/compact"]).ok();
    chat(&world, &["-c"], &sized("third", 100), "3");
    world.run(&["-c", "-p", "/compact"]).ok();

    let update = last_request(&world);
    assert_contains(update.last_prompt(), "<previous-summary>\nSummary 1.\n</previous-summary>");
    assert_contains(update.last_prompt(), "Update the previous summary");
    assert!(update.body.contains("second abc") && !update.body.contains("first"));
    let request = chat(&world, &["-c"], "next", "ok");
    assert!(
        request.texts("user")[0]
            .ends_with("Summary 2.\n</summary>\nFiles read: a\nFiles changed: b")
    );
}

#[test]
fn a_split_turn_gets_a_summary_of_its_own() {
    let world = two_turns(500);
    number_summaries(&world);
    world.provider.play([Reply::bash("echo early")]);
    chat(&world, &["-c"], "the task", &sized("late", 100));
    world.run(&["-c", "-p", "/compact"]).ok();
    assert_eq!(
        saved(&world)[0]["summary"],
        "Summary 1.\n\n---\n\n**Turn Context (split turn):**\n\nSummary 2."
    );
    let asked = summary_requests(&world);
    assert!(asked[0].body.contains("old question") && !asked[0].body.contains("the task"));
    assert!(asked[1].body.contains("the task") && asked[1].body.contains("echo early"));
    assert_eq!(saved(&world)[0]["usage"]["llm_calls"], 2);
}

/// A host with 8,192 tokens of `bytes_per_token` each, whose model reads `rounds` files. It refuses
/// what does not fit.
fn work_in_a_small_window(world: &World, bytes_per_token: usize, rounds: usize) {
    let done = AtomicUsize::new(0);
    world.provider.answer_with(move |request| {
        let tokens = (request.body.len() / bytes_per_token) as u64;
        let reply = match () {
            _ if tokens > 8192 => return Some(Reply::fail(400, TOO_LONG)),
            _ if is_summary(request) => Reply::say(&sized("Summary", 200)),
            _ => match done.fetch_add(1, Ordering::SeqCst) {
                round if round < rounds => {
                    Reply::call("read", json!({"path": "part.txt"})).and_call("ls", json!({}))
                }
                _ => Reply::say("Finished."),
            },
        };
        Some(counted(reply, tokens))
    });
}

#[test]
fn a_long_run_in_an_8k_window_compacts_as_it_goes_and_finishes() {
    let world = with_window(8192);
    world.write("part.txt", "a line of the file\n".repeat(80));
    work_in_a_small_window(&world, 4, 60);
    assert_eq!(world.run(&["-p", "Read it all"]).ok().stdout, "Finished.\n");
    assert!((4..20).contains(&saved(&world).len()), "{} compactions", saved(&world).len());
    for request in world.provider.requests() {
        let output = request.json["max_tokens"]
            .as_u64()
            .or(request.json["max_completion_tokens"].as_u64())
            .unwrap();
        assert!(request.body.len() / 4 <= 8192 && output < 8192);
        assert!(!request.body.contains("interrupted before"));
    }
    assert_contains(summary_requests(&world)[0].last_prompt(), "Stay under 512 words");
}

#[test]
fn an_8k_window_survives_huge_files_and_a_tokenizer_that_counts_double() {
    for (lines, bytes_per_token) in [(20_000, 4), (80, 2), (20_000, 2)] {
        let world = with_window(8192);
        world.write("part.txt", "a line of the file\n".repeat(lines));
        work_in_a_small_window(&world, bytes_per_token, 20);
        assert_eq!(world.run(&["-p", "Read it all"]).ok().stdout, "Finished.\n");
    }
}

#[test]
fn a_system_prompt_that_fills_the_window_does_not_cause_a_summary_every_turn() {
    let world = with_window(8192);
    world.settings(json!({"compaction": {"keepRecentTokens": 100}}));
    world.write("AGENTS.md", sized("rules", 5500));
    world.write("part.txt", "short\n");
    work_in_a_small_window(&world, 4, 30);
    world.run(&["-p", "Read it all"]).ok();
    assert!((1..10).contains(&saved(&world).len()), "{} compactions", saved(&world).len());
}

#[test]
fn an_overflow_error_is_cured_by_compacting() {
    let world = two_turns(500);
    number_summaries(&world);
    world.provider.play([Reply::fail(400, TOO_LONG)]);
    let request = chat(&world, &["-c"], "next", "ok");
    assert!(!request.body.contains("old answer"));
    assert_eq!((request.last_prompt(), saved(&world).len()), ("next", 1));
}

#[test]
fn an_overflow_after_one_huge_prompt_is_cured_too() {
    let world = with_window(8192);
    number_summaries(&world);
    world.provider.play([counted(Reply::bash("echo hi"), 8000), Reply::fail(400, TOO_LONG)]);
    let request = chat(&world, &[], &sized("huge", 7000), "ok");
    assert!(!request.body.contains("huge abc"));
    assert_eq!(request.last_tool_result().trim(), "hi");
}

#[test]
fn an_overflow_that_no_summary_cures_fails_with_the_providers_words() {
    let world = two_turns(500);
    world.provider.answer_with(|request| {
        Some(if is_summary(request) { Reply::say("Gist.") } else { Reply::fail(400, TOO_LONG) })
    });
    assert_contains(&world.run(&["-c", "-p", "next"]).exits(1).stderr, "maximum context length");
    assert!(world.provider.requests().len() < 12);
}

#[test]
fn a_history_too_long_for_the_summariser_goes_in_parts() {
    // The second window is configured larger than the host's real one.
    for window in [8192, 1_000_000] {
        let world = with_window(1_000_000);
        for turn in 0..8 {
            chat(&world, &["-c"], &sized(&format!("turn-{turn}"), 3000), "ok");
        }
        world.mock(json!({"models": [{"id": "m", "contextWindow": window}]}));
        world.settings(json!({"compaction": {"keepRecentTokens": 100}}));
        let fits = |request: &Request| request.body.len() < 8192 * 4;
        world.provider.answer_with(move |request| {
            Some(if fits(request) { Reply::say("So far.") } else { Reply::fail(400, TOO_LONG) })
        });
        world.run(&["-c", "-p", "/compact"]).ok();
        let parts: Vec<_> = summary_requests(&world).into_iter().filter(fits).collect();
        assert!(
            parts.len() > 2
                && parts[1..]
                    .iter()
                    .all(|part| part.last_prompt().starts_with("<previous-summary>\nSo far."))
        );
        assert!(
            (0..7).all(|turn| parts.iter().any(|part| part.body.contains(&format!("turn-{turn}"))))
        );
        assert_eq!(saved(&world).len(), 1);
    }
}

#[test]
fn only_a_complete_summary_is_saved_and_a_failure_does_not_stop_the_run() {
    let failures = [
        Reply::fail(400, "no"),
        Reply::fail(503, "busy"),
        Reply::say(" "),
        Reply::say("Half").and_call("ls", json!({})),
        Reply { finish: Some("length".into()), ..Reply::say("Half") },
        Reply { finish: Some("content_filter".into()), ..Reply::say("Half") },
        Reply { cut: true, ..Reply::say("Half") },
    ];
    for failure in failures {
        let world = two_turns(90_000);
        world.provider.answer_with(move |request| is_summary(request).then(|| failure.clone()));
        let by_hand = world.run(&["-c", "-p", "/compact"]);
        assert!(
            [1, 75].contains(&by_hand.code) && by_hand.stderr.contains("compaction failed"),
            "{by_hand:?}"
        );

        world.provider.play([counted(Reply::bash("true"), 90_100), Reply::say("ok")]);
        let run = world.run(&["-c", "--mode", "json", "next"]).ok();
        let errors = run.events_of("error");
        assert_eq!((errors.len(), &errors[0]["data"]["fatal"]), (1, &json!(false)));
        assert!(saved(&world).is_empty() && last_request(&world).body.contains("old answer"));
    }
}

#[test]
fn an_interrupt_during_a_summary_saves_none_of_it() {
    let world = two_turns(90_000);
    world.provider.play([Reply::say("Half").stall()]);
    let running = world.spawn(&["-c", "-p", "next"]);
    assert!(is_summary(&world.provider.request(2)));
    running.signal(Signal::INT);
    running.finish().exits(130);
    assert!(saved(&world).is_empty());
}
