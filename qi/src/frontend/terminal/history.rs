//! What the user has typed before, in one private file for both front ends.

use std::path::PathBuf;

use rustyline::history::{FileHistory, History};

use crate::base::files;
use crate::engine::Engine;

const ENTRIES: usize = 1000;
const LONGEST: usize = 64 << 10;

fn path(engine: &Engine) -> PathBuf {
    engine.config().paths.agent.join("history")
}

pub fn load(engine: &Engine) -> FileHistory {
    let mut history = FileHistory::new();
    // History is a convenience, and not worth an error.
    let _ = history.set_max_len(ENTRIES).and_then(|()| history.load(&path(engine)));
    history
}

/// Under `--no-session` a line is remembered only until qi ends, and so is one that holds a key.
pub fn remember(engine: &Engine, history: &mut FileHistory, line: &str) {
    if line.len() > LONGEST || !history.add(&engine.secrets.hide(line)).unwrap_or(false) {
        return;
    }
    if engine.conversation().session.path().is_some() && files::create_private_dir(&engine.config().paths.agent).is_ok()
    {
        let _ = history.append(&path(engine));
    }
}
