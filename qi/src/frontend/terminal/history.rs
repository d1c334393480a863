//! What the user has typed before, in one private file for both front ends.

use rustyline::history::{FileHistory, History};

use super::Client;
use crate::base::files;
use crate::config::Paths;
use crate::protocol::{Query, QueryResult};

const ENTRIES: usize = 1000;
const LONGEST: usize = 64 << 10;
const FILE: &str = "history";

pub fn load(paths: &Paths) -> FileHistory {
    let mut history = FileHistory::new();
    // History is a convenience, and not worth an error.
    let _ = history.set_max_len(ENTRIES).and_then(|()| history.load(&paths.agent.join(FILE)));
    history
}

/// Adds a line with its secrets masked. Under `--no-session` it is remembered only until qi ends.
pub fn remember(client: &Client, paths: &Paths, history: &mut FileHistory, line: &str) {
    if line.len() > LONGEST {
        return;
    }
    let QueryResult::Text(masked) = client.connection.query(Query::Mask { text: line.into() })
    else {
        return;
    };
    let is_new = history.add(&masked).unwrap_or(false);
    if is_new && !client.status().is_temporary && files::create_private_dir(&paths.agent).is_ok() {
        let _ = history.append(&paths.agent.join(FILE));
    }
}
