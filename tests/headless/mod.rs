//! `-p` and `--mode json`: the loop, the tools, configuration and input.

use serde_json::json;

use crate::support::{Reply, World};

#[test]
fn a_tool_result_reaches_the_model_and_the_answer_reaches_stdout() {
    let world = World::new();
    world.write("note.txt", "forty-two\n");
    world.provider.play([Reply::call("read", json!({"path": "note.txt"})), Reply::say("It says 42.")]);
    let run = world.run(&["-p", "What is in note.txt?"]);
    assert_eq!((run.code, run.stdout.as_str(), run.stderr.as_str()), (0, "It says 42.\n", ""));
    assert_eq!(world.provider.request(1).last_tool_result(), "forty-two\n");
}
