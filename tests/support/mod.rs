//! What the tests share.

mod provider;
mod reply;
mod rules;
mod wire;
mod world;

use std::time::{Duration, Instant};

pub use self::provider::{Provider, Request};
pub use self::reply::{Gate, Reply};
pub use self::world::{Output, Running, World};

/// Only a broken test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Whether a process exists and is no zombie.
pub fn is_running(pid: &str) -> bool {
    let state = std::process::Command::new("ps")
        .args(["-o", "stat=", "-p", pid.trim()])
        .output()
        .unwrap()
        .stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
