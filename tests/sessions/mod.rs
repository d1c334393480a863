//! Session files, compaction, skills and export.

mod compaction;
mod damage;
mod durability;
mod export;
mod flags;
mod formats;
mod listing;
mod manual;
mod record;
mod skills;
mod templates;
mod tree;

use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use crate::support::{Output, Reply, Request, World};

/// One exchange that must succeed. Returns the request that it made.
#[track_caller]
fn chat(world: &World, flags: &[&str], prompt: &str, answer: &str) -> Request {
    world.provider.play([Reply::say(answer)]);
    world.run(&[flags, &["-p", prompt]].concat()).ok();
    last_request(world)
}

#[track_caller]
fn last_request(world: &World) -> Request {
    world.provider.requests().pop().unwrap()
}

#[track_caller]
fn json_of(output: Output) -> Value {
    output.ok().stdout.parse().unwrap()
}

/// What `qi sessions list` gives for this directory.
#[track_caller]
fn listed(world: &World) -> Vec<Value> {
    serde_json::from_value(json_of(world.run(&["sessions", "list", "--json"]))).unwrap()
}

/// The lines that are whole.
fn entries(path: impl AsRef<Path>) -> Vec<Value> {
    let bytes = std::fs::read(path).unwrap();
    bytes
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect()
}

fn of_type(entries: &[Value], kind: &str) -> Vec<Value> {
    entries.iter().filter(|entry| entry["type"] == kind).cloned().collect()
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A session that the Python qi wrote.
fn fixture(name: &str) -> String {
    std::fs::read_to_string(in_repository(&format!("tests/sessions/fixtures/{name}.jsonl")))
        .unwrap()
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() }
}
