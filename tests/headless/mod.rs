//! `-p` and `--mode json`: the loop, the tools, configuration and input.

mod arguments;
mod bash;
mod confinement;
mod edit;
mod encodings;
mod exit_codes;
mod input;
mod keys;
mod layering;
#[cfg(target_os = "linux")]
mod memory;
mod overwriting;
mod prompt;
mod read;
mod replay;
mod rounds;
mod search;
mod secrets;
mod stopping;
mod tool_choice;
mod trust;
mod write;

use serde_json::Value;

use crate::support::{Reply, Request, World, assert_contains};

/// How one tool call went.
#[derive(Debug)]
struct Called {
    /// What the model was sent.
    text: String,
    /// The `data` of its `tool_end`.
    data: Value,
}

impl Called {
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.data["status"], "ok", "{self:#?}");
        self.text
    }

    #[track_caller]
    fn fails_with(self, reason: &str) -> Self {
        assert_eq!(self.data["status"], "error", "{self:#?}");
        assert_contains(&self.text, reason);
        self
    }
}

/// Runs qi with a model that makes one call and then answers.
#[track_caller]
fn call(world: &World, tool: &str, args: Value) -> Called {
    call_with(world, &[], tool, args)
}

#[track_caller]
fn call_with(world: &World, flags: &[&str], tool: &str, args: Value) -> Called {
    world.provider.play([Reply::call(tool, args), Reply::say("Done.")]);
    let run = world.run(&[flags, &["--mode", "json", "go"]].concat()).ok();
    Called {
        text: last_request(world).last_tool_result().into(),
        data: run.events_of("tool_end")[0]["data"].take(),
    }
}

/// Runs qi with a model that answers at once, and returns what that model was sent.
#[track_caller]
fn sent(world: &World, flags: &[&str]) -> Request {
    world.provider.play([Reply::say("Done.")]);
    world.run(&[flags, &["-p", "go"]].concat()).ok();
    last_request(world)
}

#[track_caller]
fn last_request(world: &World) -> Request {
    world.provider.requests().pop().unwrap()
}

#[track_caller]
fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}

/// Runs a shell command in the project, to set a test up.
#[track_caller]
fn shell(world: &World, command: &str) {
    let output = world.command_for("sh", &["-ec", command]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}
