//! Which failures get another try, how often, and after how long.

use serde_json::{Value, json};

use super::{COMPLETIONS, world_with};
use crate::support::{Reply, World, assert_contains, wait_for};

fn coded(status: u16, error: Value) -> Reply {
    Reply::raw(status, json!({"error": error}))
}

/// The `retry` events of a run that recovers from these failures.
fn retries(world: &World, failures: impl IntoIterator<Item = Reply>) -> Vec<Value> {
    world.provider.play(failures.into_iter().chain([Reply::say("ok")]));
    world.run(&["--mode", "json", "hi"]).ok().events_of("retry")
}

#[test]
fn passing_trouble_gets_another_try() {
    let plain = [408, 409, 429, 500, 502, 503, 504, 529].map(|status| Reply::fail(status, "Busy"));
    let others = [
        Reply::raw(502, "<html>Bad Gateway</html>"),
        Reply::fail(429, "You exceeded your quota for this minute; see billing"),
        Reply::fail(429, "Too many tokens; reduce the length of the messages"),
        Reply::fail(402, "In-flight budget").with_header("retry-after", "0"),
        Reply::fail(400, "Odd").with_header("x-should-retry", "true"),
        coded(429, json!({"code": "1302", "message": "Slow down"})),
    ];
    for failure in plain.into_iter().chain(others) {
        assert_eq!(retries(&World::new(), [failure.clone()]).len(), 1, "{:?}", failure.body);
    }
}

#[test]
fn a_bad_key_a_spent_quota_or_a_bad_request_does_not() {
    let daily = json!([{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]);
    let failures = [400, 401, 402, 403, 404, 422].map(|status| Reply::fail(status, "No")).into_iter().chain([
        coded(429, json!({"type": "insufficient_quota", "message": "No"})),
        coded(429, json!({"code": "project_spend_limit_exceeded", "message": "No"})),
        coded(429, json!({"type": "rate_limit_error", "message": "No", "details": {"error_code": "enforced_spend_limit_reached"}})),
        coded(429, json!({"code": 429, "message": "No", "details": daily})),
        coded(429, json!({"code": 429, "message": "No quota, limit: 0, model: m"})),
        coded(429, json!({"code": "1113", "message": "No"})),
        coded(429, json!({"type": "exceeded_current_quota_error", "message": "No"})),
        coded(413, json!({"code": "rate_limit_exceeded", "message": "No, reduce the length of the messages"})),
        Reply::raw(400, json!({"detail": "No"})),
        Reply::fail(500, "No").with_header("x-should-retry", "false"),
    ]);
    for failure in failures {
        let world = World::new();
        world.provider.play([failure.clone()]);
        assert_contains(
            &world.run(&["-p", "hi"]).exits(1).stderr,
            &format!("answered {}: No", failure.status.unwrap()),
        );
        assert_eq!(world.provider.requests().len(), 1);
    }
}

#[test]
fn a_host_may_use_the_code_of_a_spent_quota_for_a_throttle() {
    let world =
        world_with(COMPLETIONS, json!({"compat": {"throttleCodes": ["insufficient_quota"]}}));
    assert_eq!(retries(&world, [coded(429, json!({"code": "insufficient_quota"}))]).len(), 1);
}

#[test]
fn the_two_settings_name_one_layer_of_retries() {
    let cases = [
        (json!({"maxRetries": 2}), 3),
        (json!({"maxRetries": 0}), 1),
        (json!({"provider": {"maxRetries": 1}}), 2),
        (json!({"maxRetries": 2, "provider": {"maxRetries": 3}}), 3),
        (json!({"enabled": false, "maxRetries": 2}), 1),
    ];
    for (retry, tries) in cases {
        let world = World::new();
        world.settings(json!({"retry": retry}));
        world.provider.answer_with(|_| Some(Reply::fail(503, "Busy")));
        let run = world.run(&["--mode", "json", "hi"]).exits(75);
        assert_eq!(
            (world.provider.requests().len(), run.events_of("retry").len()),
            (tries, tries - 1),
            "{retry}"
        );
        assert_eq!(run.events().pop().unwrap()["kind"], "agent_end");
    }
}

#[test]
fn each_request_has_its_own_tries() {
    let world = World::new();
    world.settings(json!({"retry": {"maxRetries": 1}}));
    let events = retries(
        &world,
        [Reply::fail(503, "Busy"), Reply::call("ls", json!({})), Reply::fail(503, "Busy")],
    );
    assert_eq!(
        events.iter().map(|event| event["data"]["attempt"].clone()).collect::<Vec<_>>(),
        [1, 1]
    );
}

#[test]
fn the_announced_delay_doubles_less_some_jitter() {
    let world = World::new();
    world.settings(json!({"retry": {"baseDelayMs": 40}}));
    let events = retries(&world, vec![Reply::fail(503, "Busy"); 4]);
    let delays: Vec<_> =
        events.iter().map(|event| event["data"]["delay_ms"].as_u64().unwrap()).collect();
    let full = [40, 80, 160, 320];
    assert!(
        delays != full && (0..4).all(|at| (full[at] * 3 / 4..=full[at]).contains(&delays[at])),
        "{delays:?}"
    );
}

#[test]
fn the_host_may_name_the_delay() {
    let limited = || Reply::fail(429, "Slow down");
    let cases = [
        (limited().with_header("Retry-After", "0.05"), 50),
        (limited().with_header("retry-after-ms", "30").with_header("retry-after", "900"), 30),
        (limited().with_header("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT"), 0),
        (
            coded(
                429,
                json!({"details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.02s"}]}),
            ),
            20,
        ),
        (Reply::fail(429, "Quota exceeded. Please retry in 0.04s."), 40),
        (Reply::fail(429, "Quota exceeded. Please retry in 25.5ms."), 25),
    ];
    for (failure, delay) in cases {
        let world = World::new();
        world.settings(json!({"retry": {"baseDelayMs": 2000}}));
        assert_eq!(retries(&world, [failure])[0]["data"]["delay_ms"], delay);
    }
}

#[test]
fn a_wait_of_an_hour_is_left_to_the_caller() {
    let world = World::new();
    world.provider.play([Reply::fail(429, "Slow down").with_header("retry-after", "3600")]);
    assert_contains(&world.run(&["-p", "hi"]).exits(75).stderr, "a wait of 60m");
}

#[test]
fn a_stalled_stream_is_hung_up_on_and_tried_again() {
    let world = World::new();
    world.settings(json!({"retry": {"provider": {"timeoutMs": 300}}}));
    // On a busy machine the second try may time out as well.
    world.provider.play([Reply::say("Hal").stall(), Reply::say("ok"), Reply::say("ok")]);
    assert_contains(retries(&world, [])[0]["text"].as_str().unwrap(), "stalled");
    wait_for("the hang-up", || world.provider.hang_ups() == 1);
}

#[test]
fn a_host_that_drops_every_connection_exhausts_the_tries() {
    let world = World::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    world.mock(json!({"baseUrl": format!("http://{}", listener.local_addr().unwrap())}));
    let host = std::thread::spawn(move || listener.incoming().take(5).count());
    let run = world.run(&["--mode", "json", "hi"]).exits(75);
    assert_contains(&run.stderr, "cannot reach");
    assert_eq!((run.events_of("retry").len(), host.join().unwrap()), (4, 5));
}

#[test]
fn a_signal_ends_the_wait_between_tries() {
    let world = World::new();
    world.provider.play([Reply::fail(429, "Slow down").with_header("retry-after", "110")]);
    let running = world.spawn(&["-p", "hi"]);
    wait_for("the notice", || running.stderr().contains("trying again"));
    running.signal(rustix::process::Signal::INT);
    running.finish().exits(130);
}

#[test]
fn a_prompt_that_an_error_quotes_is_not_taken_for_the_error() {
    let world = World::new();
    let detail = json!({"messages": ["Mind the order"], "request": {"messages": [{"role": "user", "content": "prompt is too long"}]}, "detail": [{"msg": "Field required", "input": {"content": "maximum context length"}}]});
    world.provider.play([Reply::say("One."), Reply::raw(422, detail)]);
    world.run(&["-p", "one"]).ok();
    let run = world.run(&["-p", "-c", "two"]).exits(1);
    assert_contains(&run.stderr, "Field required");
    assert_contains(&run.stderr, "Mind the order");
    assert!(world.provider.requests().len() == 2 && !run.stderr.contains("context length"));
}
