//! `--until`.

use serde_json::json;

use super::{facts, print, stream};
use crate::pty::{self, Terminal};
use crate::support::{Reply, World, assert_contains};

fn always_done() -> World {
    let world = World::new();
    world.provider.answer_with(|_| Some(Reply::say("Done.")));
    world
}

#[test]
fn a_false_claim_is_sent_back_five_times_and_never_printed() {
    let world = always_done();
    let run = print(&world, &["--until", "echo 1 test failed >&2; exit 7"]).exits(4);
    assert_eq!((run.stdout.as_str(), world.provider.requests().len()), ("", 5));
    assert_contains(&run.stderr, "still fails after 5 rounds:\n1 test failed");
    assert_contains(world.provider.request(4).last_prompt(), "1 test failed\n[Exit code 7]");
}

#[test]
fn a_budget_ends_the_rounds_early() {
    let world = always_done();
    assert_eq!(
        facts(
            &stream(&world, &["--until", "false", "--max-turns", "2"]).exits(3),
            "check",
            "attempt"
        ),
        [1, 2]
    );
}

#[test]
fn an_empty_check_is_refused_and_not_taken_as_passed() {
    let world = World::new();
    for flag in ["--until=", "--until= ", "--output-schema=", "--until-tries=0"] {
        assert_contains(&print(&world, &[flag]).exits(2).stderr, "invalid value");
    }
}

#[test]
fn a_message_that_starts_no_run_proves_nothing() {
    let world = World::new();
    world.write("schema.json", "{}");
    for flag in ["--until=false", "--output-schema=schema.json"] {
        assert_eq!(world.run(&["-p", flag, "/changelog"]).exits(4).stdout, "");
    }
}

#[test]
fn a_project_sets_the_command_only_if_it_is_trusted() {
    let world = always_done();
    world.merge(".qi/settings.json", json!({"until": "touch ran; false", "untilTries": 1}));
    assert_contains(&print(&world, &[]).ok().stderr, "until");
    assert!(!world.work.join("ran").exists());
    print(&world, &["-a"]).exits(4);
    assert!(world.work.join("ran").exists());
}

#[test]
fn long_output_is_cut_and_keeps_its_end() {
    let world = always_done();
    print(&world, &["--until", "seq 100000; false", "--until-tries", "2"]).exits(4);
    let request = world.provider.request(1);
    assert!(request.last_prompt().len() < 60_000 && request.last_prompt().contains("\n100000\n"));
}

#[test]
fn the_repl_shows_a_first_message_once_and_each_round() {
    let world = pty::world();
    world.provider.play([Reply::say("Done."), Reply::bash("touch made"), Reply::say("Now done.")]);
    let screen = Terminal::start(
        &world,
        env!("CARGO_BIN_EXE_qi"),
        &["--until", "test -f made", "Make it."],
        (80, 40),
    )
    .wait_for("passed (try 2 of 5)");
    assert_contains(&screen, "failed (try 1 of 5)");
    assert_eq!(screen.matches("Make it.").count(), 1, "{screen}");
}
