//! Whatever a host streams, the session that it leaves can go on. The scripted host refuses a
//! malformed history.

use std::sync::LazyLock;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{damage, seeded};
use crate::support::{Reply, World};

/// For each API, the events of a reply with a thought, some words and two calls.
static SAMPLES: LazyLock<[Value; 4]> = LazyLock::new(|| {
    World::APIS.map(|api| {
        let world = World::speaking(api);
        let reply = Reply::say("Let me look.").thinking("Hm.").and_call("ls", json!({}));
        world.provider.play([Reply::say("Hi."), reply.and_call("read", json!({"path": "a"}))]);
        world.run(&["-p", "go"]).ok();
        let request = world.provider.request(0);
        let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
        let post = agent.post(format!("{}{}", world.provider.origin, request.path));
        let post =
            request.headers.iter().fold(post, |post, (name, value)| post.header(name, value));
        let stream = post.send(&request.body).unwrap().body_mut().read_to_string().unwrap();
        stream
            .lines()
            .filter_map(|line| line.strip_prefix("data: ")?.parse::<Value>().ok())
            .collect()
    })
});

#[track_caller]
fn goes_on(from: &str, events: Value, to: &str) {
    let world = World::speaking(from);
    world.settings(json!({"retry": {"maxRetries": 0}, "compaction": {"enabled": false}}));
    world.provider.play([Reply::say("First.")]);
    world.run(&["-p", "one"]).ok();
    world.provider.play([Reply::events(events.as_array().unwrap().clone())]);
    let run = world.run(&["--mode", "json", "-c", "--max-turns", "1", "two"]);
    assert!([0, 1, 3, 75].contains(&run.code) && run.events_of("agent_end").len() == 1, "{run:#?}");

    // Another model is not sent the signatures, which the host would be right to refuse once they
    // are damaged.
    world.mock(json!({"api": to, "models": [{"id": "m"}, {"id": "other"}]}));
    world.provider.answer_with(|_| Some(Reply::say("Last.")));
    let run = world.run(&["-c", "--model", "mock/other", "-p", "three"]).ok();
    assert_eq!((&*run.stdout, &*run.stderr), ("Last.\n", ""));
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 20, ..seeded(24) })]

    #[test]
    fn a_damaged_reply_leaves_a_history_that_any_api_accepts(from in 0..4usize, to in 0..4usize, edits in damage::values()) {
        let mut events = SAMPLES[from].clone();
        for (place, value) in edits {
damage::replace(&mut events, place, value);
}
        goes_on(World::APIS[from], events, World::APIS[to]);
    }
}
