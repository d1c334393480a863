//! The session tells the truth: which conversation is the latest, and what it has cost.

use rustix::process::Signal;
use serde_json::json;

use super::{chat, json_of};
use crate::support::{Reply, World, assert_contains};

#[test]
fn a_prompt_is_saved_before_its_first_request() {
    let world = World::new();
    chat(&world, &[], "yesterday", "Old.");
    world.provider.play([Reply::default().stall()]);
    let running = world.spawn(&["-p", "today"]);
    world.provider.request(1);
    running.signal(Signal::KILL);
    running.finish();
    assert_eq!(chat(&world, &["-c"], "go on", "New.").texts("user"), ["today", "go on"]);
}

#[test]
fn a_folder_that_cannot_be_written_is_found_before_any_request() {
    let world = World::new();
    world.write(world.agent.join("sessions"), "in the way");
    assert_contains(&world.run(&["-p", "go"]).exits(1).stderr, "cannot save the session");
    assert!(world.provider.requests().is_empty());
}

#[test]
fn a_session_dated_in_the_future_does_not_win() {
    let world = World::new();
    chat(&world, &[], "earlier", "Old.");
    let tomorrow = std::time::SystemTime::now() + std::time::Duration::from_secs(24 * 3600);
    std::fs::File::open(&world.session_files()[0]).unwrap().set_modified(tomorrow).unwrap();
    chat(&world, &[], "later", "New.");
    assert_eq!(chat(&world, &["-c"], "go on", "Ok.").texts("user"), ["later", "go on"]);
}

#[test]
fn a_session_file_that_a_command_deletes_is_written_again() {
    let world = World::new();
    world.provider.play([Reply::bash("rm \"$QI_SESSION_FILE\""), Reply::say("Gone.")]);
    assert_contains(&world.run(&["-p", "first", "--sandbox", "off"]).ok().stderr, "written again");
    assert_eq!(chat(&world, &["-c"], "second", "Ok.").texts("user"), ["first", "second"]);
}

#[test]
fn a_message_that_is_too_long_for_the_model_does_not_burden_the_next() {
    let world = World::new();
    world.provider.answer_with(|request| {
        (request.body.len() > 500_000).then(|| Reply::fail(400, "prompt is too long"))
    });
    assert_contains(
        &world.run_with_input(&["-p", "go"], "word ".repeat(200_000)).exits(1).stderr,
        "goes on without it",
    );
    assert_eq!(chat(&world, &["-c"], "shorter", "Ok.").texts("user"), ["shorter"]);
    assert_eq!(world.provider.requests().len(), 2);
}

#[test]
fn the_cost_covers_subagents_and_all_branches_and_a_fork_counts_only_its_own() {
    let world = World::new();
    world.mock(json!({"models": [{"id": "m", "cost": {"input": 1, "output": 0}}]}));
    world.write(world.agent.join("agents/scout.md"), "---\ndescription: Scouts\n---\nScout.");
    let costing =
        |thousandths: u64, reply: Reply| Reply { prompt_tokens: Some(thousandths * 1000), ..reply };
    let thousandths = |id: &str| {
        let cost = json_of(world.run(&["sessions", "show", id, "--json"]))["usage"]["cost"]
            .as_f64()
            .unwrap();
        (cost * 1000.0).round()
    };
    let delegate = Reply::call("subagent", json!({"agent": "scout", "task": "look"}));
    world.provider.play([
        costing(1, delegate),
        costing(20, Reply::say("Found.")),
        costing(2, Reply::say("Done.")),
    ]);
    world.run(&["--session-id", "base", "--checkpoints", "-p", "go"]).ok();
    assert_eq!(thousandths("base"), 23.0);

    world.run(&["-c", "-p", "/undo"]).ok();
    world.provider.play([costing(4, Reply::say("Again.")), costing(8, Reply::say("Forked."))]);
    world.run(&["-c", "-p", "again"]).ok();
    let fork = world
        .run(&["--fork", "base", "--mode", "json", "more"])
        .ok()
        .events_of("agent_end")
        .remove(0);
    assert_eq!(
        [thousandths("base"), thousandths(fork["data"]["session_id"].as_str().unwrap())],
        [27.0, 8.0]
    );
}

#[test]
fn an_export_replaces_only_an_export() {
    let world = World::new();
    chat(&world, &[], "hello", "Hi.");
    for name in ["README.md", "index.html"] {
        world.write(name, "# My project\n\nIt does things.\n");
        assert_contains(&world.run(&["--export", name]).exits(1).stderr, "left alone");
        std::fs::remove_file(world.work.join(name)).unwrap();
        world.run(&["--export", name]).ok();
        world.run(&["--export", name]).ok();
    }
}
