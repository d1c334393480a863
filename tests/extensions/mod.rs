//! Python extensions, through `qi` and its hand-over to `qi-python`.

mod api;
mod chain;
mod contexts;
mod discovery;
mod events;
mod examples;
mod executables;
mod interface;
mod loading;
mod output;
mod packages;
mod sessions;
mod stopping;
mod tools;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::World;

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn fixture(name: &str) -> PathBuf {
    repository(&format!("tests/extensions/fixtures/{name}.py"))
}

/// Makes a folder into the extension that a fixture holds.
fn place(world: &World, folder: impl AsRef<Path>, name: &str) {
    for (file, source) in [("extension.py", name), ("probe.py", "probe")] {
        world.write(folder.as_ref().join(file), std::fs::read(fixture(source)).unwrap());
    }
}

/// A world whose user has these fixtures as extensions.
fn world_with(names: &[&str]) -> World {
    let world = crate::pty::world();
    for name in names {
        place(&world, world.agent.join("extensions").join(name), name);
    }
    world
}

/// What the fixtures have noted, as labels and values.
fn notes(world: &World) -> Vec<(String, Value)> {
    let text = std::fs::read_to_string(world.work.join("notes.jsonl")).unwrap_or_default();
    let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole.map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The values under one label, as an array.
fn noted(world: &World, label: &str) -> Value {
    notes(world).into_iter().filter(|(own, _)| own == label).map(|(_, value)| value).collect()
}

fn forget_notes(world: &World) {
    world.write("notes.jsonl", "");
}

/// Two exchanges, of which a compaction would keep only the end.
fn converse(world: &World) {
    world.settings(serde_json::json!({"compaction": {"keepRecentTokens": 1}}));
    world.provider.play(["First answer.", "Second answer."].map(crate::support::Reply::say));
    world.run(&["-p", "first question"]).ok();
    world.run(&["-c", "-p", "second question"]).ok();
    forget_notes(world);
}
