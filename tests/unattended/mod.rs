//! What makes a run safe to leave alone: budgets, proof, replay, consent and undo.

mod background;
mod budgets;
mod confirm;
mod deadline;
mod fallback;
mod guards;
mod recipes;
mod replay;
mod schema;
mod undo;
mod undo_exact;
mod undo_random;
mod until;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Output, Running, World};

#[track_caller]
fn stream(world: &World, flags: &[&str]) -> Output {
    world.run(&[flags, &["--mode", "json", "go"]].concat())
}

#[track_caller]
fn print(world: &World, flags: &[&str]) -> Output {
    world.run(&[flags, &["-p", "go"]].concat())
}

/// One key of `data`, from each event of a kind.
fn facts(run: &Output, kind: &str, key: &str) -> Vec<Value> {
    run.events_of(kind).iter().map(|event| event["data"][key].clone()).collect()
}

/// Runs a command in the project, as its user would, and returns what it printed.
#[track_caller]
pub fn shell(world: &World, command: &str) -> String {
    Running::new(&mut world.command_for("sh", &["-ec", command])).finish().ok().stdout
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}
