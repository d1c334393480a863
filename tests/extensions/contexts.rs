//! What the two kinds of `ctx` show.

use serde_json::json;

use super::{noted, world_with};
use crate::support::{Reply, World, assert_contains};

fn looked(args: &[&str]) -> World {
    let world = world_with(&["contexts"]);
    world.mock(json!({"models": [{"id": "m", "contextWindow": 50000}]}));
    world.write("AGENTS.md", "Be kind.");
    world.provider.play([Reply::call("look", json!({})), Reply::say("Done.")]);
    assert_eq!(world.run(args).ok().stderr, "");
    world
}

#[test]
fn a_handler_sees_the_place_the_model_and_the_run() {
    let world = looked(&["--mode", "json", "-a", "--models", "mock/*", "--thinking", "off", "go"]);
    let one = |label| noted(&world, label)[0].clone();
    assert_eq!(one("place"), json!(["json", world.work, false, true, true]));
    assert_eq!(one("model"), json!(["mock/m", "mock", "m", 50000, "off", ["mock/m"]]));
    assert_eq!(one("run"), json!([false, false, false]));
    let usage = one("usage");
    assert!(
        usage["contextWindow"] == 50000
            && usage["tokens"].as_u64() >= Some(100)
            && usage["percent"].is_f64()
    );
    assert_eq!(one("prompt"), "Rewritten.");
    assert_eq!(one("prompt options")["context_files"], json!([world.work.join("AGENTS.md")]));
    assert_eq!(one("found"), json!(["mock/m", null, true]));
    assert_eq!((one("listed"), one("provider")), (json!([true, true]), json!("mock")));
}

#[test]
fn a_tool_sees_its_call_and_the_limits_of_the_workspace() {
    let world = looked(&["-na", "-p", "go"]);
    let one = |label| noted(&world, label)[0].clone();
    assert_eq!(one("tool place"), json!([world.work, false, false, "qi", null]));
    assert_eq!(
        one("tool call")[0],
        world.provider.request(1).messages().last().unwrap()["tool_call_id"]
    );
    assert_eq!(one("tool call")[1]["QI_SESSION_ID"], world.session()[0]["id"]);
    assert_eq!(one("tool questions"), json!([true, null]));
    assert_eq!(one("guard")[0], json!(world.work.join("inside.txt")));
    assert_contains(one("guard")[1].as_str().unwrap(), "outside");
}
