//! How a failed run ends, in both modes.

use crate::support::{Reply, World, assert_contains};

#[track_caller]
fn fails(flags: &[&str], reply: &Reply, requests: usize, code: i32, stop: &str, reason: &str) {
    for mode in ["text", "json"] {
        let world = World::new();
        world.provider.play(vec![reply.clone(); requests]);
        let run = world.run(&[flags, &["-p", "--mode", mode, "go"]].concat()).exits(code);
        assert_contains(&run.stderr, reason);
        assert_eq!(world.provider.requests().len(), requests);
        if mode == "text" {
            assert_eq!(run.stdout, if stop == "length" { "Half\n" } else { "" });
            continue;
        }
        let events = run.events();
        let [error, end] = events.last_chunk().unwrap();
        assert_eq!(
            [&error["kind"], &end["kind"], &end["data"]["stop_reason"]],
            ["error", "agent_end", stop]
        );
        assert_contains(error["text"].as_str().unwrap(), reason);
        assert!(run.events_of("text").is_empty());
    }
}

#[test]
fn a_refusal_that_no_retry_can_cure_is_1_with_the_providers_reason() {
    fails(&[], &Reply::fail(401, "that key is revoked"), 1, 1, "error", "that key is revoked");
    fails(&[], &Reply::fail(400, "no such parameter"), 1, 1, "error", "no such parameter");
}

#[test]
fn an_answer_that_is_cut_or_filtered_is_1() {
    let ending = |finish: &str| Reply { finish: Some(finish.into()), ..Reply::say("Half") };
    fails(&[], &ending("length"), 1, 1, "length", "output limit");
    fails(&[], &ending("content_filter"), 1, 1, "refused", "refused");
}

#[test]
fn trouble_that_outlasts_the_retries_is_75() {
    fails(&[], &Reply::fail(503, "overloaded"), 5, 75, "unavailable", "overloaded");
}

#[test]
fn a_mistake_in_the_set_up_is_2() {
    fails(&["--model", "nothing-like-it"], &Reply::default(), 0, 2, "usage", "there is no model");
    fails(&["--model", "openai/some-model"], &Reply::default(), 0, 2, "usage", "OPENAI_API_KEY");
    let world = World::new();
    for (args, reason) in [
        (&["-p"][..], "nothing to do"),
        (&["--no-such-flag"], "--no-such-flag"),
        (&["--mode", "rpc", "go"], "takes no message"),
    ] {
        let run = world.run(args).exits(2);
        assert_contains(&run.stderr, reason);
        assert_eq!(run.stdout, "");
    }
}
