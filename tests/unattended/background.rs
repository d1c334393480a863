//! `bash {background: true}`.

use serde_json::json;

use super::print;
use crate::support::{Reply, World, assert_contains, is_running, wait_for};

fn server() -> Reply {
    Reply::call(
        "bash",
        json!({"command": "sleep 300 & echo up; echo $! >pid; wait", "background": true}),
    )
}

#[test]
fn the_model_stops_a_command_and_reads_its_log_as_it_was_told_to() {
    let modes: &[&str] = if cfg!(target_os = "linux") { &["off", "workspace"] } else { &["off"] };
    for mode in modes {
        let world = World::new();
        world.provider.answer_with(|request| {
            let results = request.texts("tool");
            let told =
                |label| results[0].lines().find_map(|line| line.strip_prefix(label)).unwrap();
            Some(match results.len() {
                0 => server(),
                1 => Reply::bash(&format!(
                    "until test -s pid; do sleep 0.01; done; {} && until grep -q ended {}; do \
                     sleep 0.01; done",
                    told("To stop it, run: "),
                    told("Log: ")
                )),
                2 => Reply::call("read", json!({"path": told("Log: ")})),
                _ => Reply::say(results[2]),
            })
        });
        assert_contains(
            &print(&world, &["--sandbox", mode]).ok().stdout,
            "up\n[The command ended: signal: 15",
        );
    }
}

#[test]
fn it_ends_with_a_run_that_a_budget_stops() {
    let world = World::new();
    world.provider.play([server(), Reply::bash("until test -s pid; do sleep 0.01; done")]);
    print(&world, &["--max-turns", "2"]).exits(3);
    wait_for("the command to end", || !is_running(&world.read("pid")));
}
