//! Hosts that refuse something about a request. No such refusal may end a session.

use std::collections::HashSet;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{ANTHROPIC, COMPLETIONS, RESPONSES, world_with};
use crate::support::{Reply, Request, World, assert_contains};

/// What a host says of a request that breaks its rule.
type Rule = fn(&Request) -> Option<Reply>;

fn refuse(is_broken: bool, status: u16, message: &str) -> Option<Reply> {
    is_broken.then(|| Reply::fail(status, message))
}

fn roles_must_alternate(request: &Request) -> Option<Reply> {
    let roles: Vec<_> = request.messages().iter().map(|message| &message["role"]).collect();
    let is_broken = roles.windows(2).any(|pair| {
        (pair[0] == pair[1] && pair[0] != "tool") || (pair[0] == "tool" && pair[1] == "user")
    });
    refuse(is_broken, 400, "Conversation roles must alternate user/assistant/user/assistant/...")
}

fn ids_must_be_unique(request: &Request) -> Option<Reply> {
    let mut seen = HashSet::new();
    let mut ids = request.messages().iter().filter_map(|message| message["tool_call_id"].as_str());
    refuse(!ids.all(|id| seen.insert(id)), 400, "Duplicate tool call id")
}

fn no_system_role(request: &Request) -> Option<Reply> {
    refuse(request.messages()[0]["role"] == "system", 500, "System role not supported")
}

fn no_stream_options(request: &Request) -> Option<Reply> {
    let is_broken = request.json.get("stream_options").is_some();
    refuse(is_broken, 400, "Unrecognized request argument supplied: stream_options")
}

fn no_replayed_reasoning(request: &Request) -> Option<Reply> {
    let is_broken = request.body.contains("\"reasoning_content\"");
    refuse(is_broken, 400, "property 'reasoning_content' is unsupported")
}

fn small_cap(request: &Request) -> Option<Reply> {
    let is_broken = request.json["max_tokens"].as_u64() > Some(4096);
    refuse(is_broken, 400, "max_tokens must be less than or equal to 4096")
}

fn two_images_at_most(request: &Request) -> Option<Reply> {
    let is_broken = request.body.matches("data:image/").count() > 2;
    refuse(is_broken, 400, "At most 2 image(s) may be provided in one request.")
}

fn small_window(request: &Request) -> Option<Reply> {
    refuse(request.body.len() > 48_000, 400, "This model's maximum context length is 12000 tokens.")
}

fn few_bytes(request: &Request) -> Option<Reply> {
    (request.body.len() > 60_000).then(|| Reply::raw(413, "<h1>413 Request Entity Too Large</h1>"))
}

const RULES: [Rule; 9] = [
    roles_must_alternate,
    ids_must_be_unique,
    no_system_role,
    no_stream_options,
    no_replayed_reasoning,
    small_cap,
    two_images_at_most,
    small_window,
    few_bytes,
];

fn seeing_world() -> World {
    let world = world_with(COMPLETIONS, json!({"input": ["text", "image"]}));
    image::RgbImage::new(4, 4).save(world.work.join("p.png")).unwrap();
    world
}

#[test]
fn each_refusal_is_cured_told_once_and_remembered() {
    let rules: [(Rule, &str); 6] = [
        (roles_must_alternate, "with the roles taking turns"),
        (no_system_role, "with the system prompt in the first message"),
        (no_stream_options, "without `stream_options`"),
        (no_replayed_reasoning, "without earlier reasoning"),
        (small_cap, "with an output cap of 4096 tokens"),
        (two_images_at_most, "with only the latest 2 images"),
    ];
    for (rule, cure) in rules {
        let world = seeing_world();
        world.provider.answer_with(rule);
        let session = || {
            let look = || Reply::call("read", json!({"path": "p.png"})).thinking("Hm.");
            world.provider.play([look(), look(), Reply::say("Done.")]);
            world.run(&["-p", "@p.png", "go"]).ok()
        };
        let first = session();
        assert_eq!(first.stderr.matches(cure).count(), 1, "{first:?}");
        let before = world.provider.requests().len();
        assert_eq!(session().stderr, "");
        assert_eq!(world.provider.requests().len(), before + 3, "{cure}");
    }
}

#[test]
fn an_overflow_is_known_in_words_that_no_list_has() {
    let world = World::new();
    world.mock(json!({"models": [{"id": "m", "contextWindow": 16000}]}));
    world
        .provider
        .answer_with(|request| request.tool_names().is_empty().then(|| Reply::say("Gist.")));
    let large = || Reply { prompt_tokens: Some(10_000), ..Reply::bash("seq 2000") };
    world.provider.play([large(), large(), Reply::fail(400, "Zu viel."), Reply::say("Done.")]);
    assert_eq!(world.run(&["-p", "go"]).ok().stdout, "Done.\n");
    assert!(world.provider.requests().iter().any(|request| request.body.contains("Gist.")));
}

#[test]
fn one_round_of_results_fits_the_window() {
    let world = World::new();
    world.mock(json!({"models": [{"id": "m", "contextWindow": 16000}]}));
    let mut round = Reply::say("");
    for n in 0..12 {
        round = round.and_call("bash", json!({"command": format!("seq {n} 9000")}));
    }
    world
        .provider
        .answer_with(|request| request.tool_names().is_empty().then(|| Reply::say("Gist.")));
    world.provider.play([round, Reply::say("Done.")]);
    world.run(&["-p", "go"]).ok();
    assert!(world.provider.requests().iter().all(|request| request.body.len() < 16_000 * 4));
}

fn world_with_fallback(api: &str) -> World {
    let world = World::speaking(api);
    world.mock(json!({"models": ["m", "spare"]}));
    world
}

const WITH_FALLBACK: [&str; 4] = ["--fallback-model", "mock/spare", "-p", "go"];

#[test]
fn a_safety_stop_is_neither_retried_nor_handed_on() {
    let error = json!({"code": "misalignment_policy_violation", "message": "Stopped for review."});
    for stop in [
        Reply::events([json!({"type": "response.failed", "response": {"error": error}})]),
        Reply::raw(403, json!({"error": error})),
    ] {
        let world = world_with_fallback(RESPONSES);
        world.provider.play([stop]);
        let run = world.run(&WITH_FALLBACK);
        assert!(![0, 75].contains(&run.code) && !run.stderr.contains("auth login"), "{run:?}");
        assert_contains(&run.stderr, "Stopped for review.");
    }
}

#[test]
fn spent_credit_goes_to_the_fallback() {
    let world = world_with_fallback(ANTHROPIC);
    let spent = Reply::fail(400, "Your credit balance is too low to access the API.");
    world.provider.play([spent, Reply::say("Done.")]);
    world.run(&WITH_FALLBACK).ok();
    assert_eq!(world.provider.request(1).json["model"], "spare");
}

#[test]
fn a_gateways_error_shows_the_cause_behind_it() {
    let world = World::new();
    let error =
        json!({"message": "Provider returned error", "metadata": {"raw": "region is closed"}});
    world.provider.play([Reply::raw(404, json!({"error": error}))]);
    assert_contains(&world.run(&["-p", "go"]).exits(1).stderr, "region is closed");
}

/// A call as a host sends it that numbers the calls of each reply from 0.
fn call_with_a_stale_id() -> Reply {
    let call = json!({"index": 0, "id": "call_0", "function": {"name": "ls", "arguments": "{}"}});
    let choice = json!({"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"});
    Reply::events([json!({"choices": [choice]})])
}

fn random_call(random: &mut Rng, is_completions: bool) -> Reply {
    match random.u8(..5) {
        0 => Reply::bash(&format!("seq {}", random.u32(1..6000))),
        1 => {
            Reply::call("read", json!({"path": "p.png"})).and_call("read", json!({"path": "p.png"}))
        }
        2 if is_completions => call_with_a_stale_id(),
        3 => Reply::call("no_such_tool", json!({"n": random.u32(..)})),
        _ => Reply::call("ls", json!({})).thinking("Hm."),
    }
}

/// Each seed gives a host with some of the rules, and one session that is aborted, compacted and
/// moved between protocols at random. The scripted host also checks every request's form.
#[test]
fn no_random_history_leaves_a_session_stuck() {
    for seed in 0..12 {
        let mut random = Rng::with_seed(seed);
        let world = seeing_world();
        for api in [ANTHROPIC, RESPONSES] {
            let model = json!({"id": "m", "reasoning": true, "input": ["text", "image"]});
            let host = json!({"baseUrl": world.provider.origin, "api": api, "models": [model]});
            world.merge(world.agent.join("models.json"), json!({"providers": {api: host}}));
        }
        let rules: Vec<_> = RULES.into_iter().filter(|_| random.u8(..3) > 0).collect();
        let script: Arc<Mutex<Vec<Reply>>> = Arc::default();
        let pending = script.clone();
        world.provider.answer_with(move |request| {
            let strict = rules.iter().filter(|_| request.api() == Some(COMPLETIONS));
            let refusal = strict.into_iter().find_map(|rule| rule(request));
            let is_summary = request.json.get("tools").is_none_or(Value::is_null);
            refusal.or_else(|| {
                if is_summary { Some(Reply::say("Gist.")) } else { pending.lock().pop() }
            })
        });
        for step in 0..8 {
            let provider = ["mock", "mock", "mock", ANTHROPIC, RESPONSES][random.usize(..5)];
            let ending = random.u8(..5);
            let last = if ending == 0 { Reply::say("Half").stall() } else { Reply::say("Done.") };
            let calls = (0..random.u8(..4)).map(|_| random_call(&mut random, provider == "mock"));
            *script.lock() = std::iter::once(last).chain(calls).collect();
            let model = format!("{provider}/m");
            let flags = ["--session-id", "s", "--model", &model, "-p"];
            let running = world.spawn(&[&flags[..], &["@p.png", "go"]].concat());
            if ending == 0 {
                crate::support::wait_for("the last reply", || script.lock().is_empty());
                running.signal(Signal::INT);
                running.finish().exits(130);
                continue;
            }
            let run = running.finish();
            assert_eq!(
                (run.code, &*run.stdout),
                (0, "Done.\n"),
                "seed {seed}, step {step}: {run:?}"
            );
            if ending == 1 {
                world.run(&[&flags[..], &["/compact"]].concat());
            }
        }
    }
}
