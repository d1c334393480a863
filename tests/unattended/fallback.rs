//! `--fallback-model`.

use serde_json::json;

use super::{facts, print, stream};
use crate::support::{Reply, World, assert_contains};

#[test]
fn each_model_gets_its_retries_once_and_then_the_run_fails() {
    let world = World::new();
    world.settings(
        json!({"retry": {"maxRetries": 1}, "fallbackModels": ["mock/a", "mock/m", "mock/b"]}),
    );
    world.provider.answer_with(|_| Some(Reply::fail(503, "Overloaded.")));
    assert_eq!(facts(&stream(&world, &[]).exits(75), "fallback", "to"), ["mock/a", "mock/b"]);
    let asked: Vec<_> =
        world.provider.requests().iter().map(|request| request.json["model"].clone()).collect();
    assert_eq!(asked, ["m", "m", "a", "a", "b", "b"]);
}

#[test]
fn a_spent_quota_hands_the_work_so_far_to_another_api() {
    for api in World::APIS {
        let world = World::new();
        let spare = json!({"api": api, "baseUrl": format!("{}/v1", world.provider.origin), "apiKey": "none", "models": [{"id": "s"}]});
        world.merge(world.agent.join("models.json"), json!({"providers": {"spare": spare}}));
        let spent = Reply::raw(
            429,
            json!({"error": {"code": "insufficient_quota", "message": "No credit."}}),
        );
        world.provider.play([
            Reply::bash("echo $((6 * 7))x").thinking("Hm."),
            spent,
            Reply::say("Done."),
        ]);
        let run = print(&world, &["--fallback-model", "spare/s,mock/never"]).ok();
        assert_eq!((run.stdout.as_str(), world.provider.request(2).api()), ("Done.\n", Some(api)));
        assert_contains(&run.stderr, "going on with spare/s");
        assert_contains(&world.provider.request(2).body, "42x");
    }
}

#[test]
fn a_bad_key_or_request_is_not_hidden_by_a_fallback() {
    let world = World::new();
    for status in [400, 401] {
        world.provider.play([Reply::fail(status, "No.")]);
        assert!(
            stream(&world, &["--fallback-model", "mock/a"])
                .exits(1)
                .events_of("fallback")
                .is_empty()
        );
    }
}

#[test]
fn a_fallback_that_could_not_serve_is_refused_up_front() {
    let world = World::new();
    world.merge(
        world.agent.join("models.json"),
        json!({"providers": {"spare": {"baseUrl": world.provider.origin, "apiKey": "$UNSET"}}}),
    );
    assert_contains(&print(&world, &["--fallback-model", "spare/a"]).exits(2).stderr, "has no key");
    assert_contains(&print(&world, &["--fallback-model", "nowhere/a"]).exits(2).stderr, "nowhere");
}
