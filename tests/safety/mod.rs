//! Permission rules, command hooks and the sandbox.

mod asking;
mod claude_settings;
mod hooks;
#[cfg(target_os = "linux")]
mod network;
#[cfg(target_os = "linux")]
mod planting;
mod protect;
mod rules;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod systems;

use serde_json::{Value, json};

use crate::support::{Output, Reply, World};
pub use crate::unattended::shell;

const REPOSITORY: &str = "git init -q; git config user.name t; git config user.email t@t; \
                          echo a >file; git add file; git commit -qm first";

/// The result of one tool call.
#[derive(Debug)]
struct End {
    text: String,
    is_ok: bool,
    is_denied: bool,
}

/// Has the model make each call in a turn of its own, and then answer.
fn play(world: &World, calls: impl IntoIterator<Item = Reply>) {
    world.provider.play(calls.into_iter().chain([Reply::say("Done.")]));
}

fn ends(run: &Output) -> Vec<End> {
    let end = |event: Value| End {
        text: event["text"].as_str().unwrap().to_owned(),
        is_ok: event["data"]["status"] == "ok",
        is_denied: event["data"]["error"] == "denied",
    };
    run.events_of("tool_end").into_iter().map(end).collect()
}

#[track_caller]
fn call<const N: usize>(world: &World, flags: &[&str], calls: [Reply; N]) -> [End; N] {
    play(world, calls);
    ends(&world.run(&[flags, &["--mode", "json", "go"]].concat()).ok()).try_into().unwrap()
}

/// Which of the calls were refused.
#[track_caller]
fn denied<const N: usize>(world: &World, flags: &[&str], calls: [Reply; N]) -> [bool; N] {
    call(world, flags, calls).map(|end| end.is_denied)
}

fn write(path: &str, content: &str) -> Reply {
    Reply::call("write", json!({"path": path, "content": content}))
}

fn read(path: &str) -> Reply {
    Reply::call("read", json!({"path": path}))
}
