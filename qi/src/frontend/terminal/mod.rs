//! What the REPL and qi-tui share: the terminal's modes, its keys, and one queue for keys and
//! events.

mod client;
pub mod history;
mod inbox;
pub mod keys;
pub mod tty;
mod views;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine as _;

pub use self::client::Client;
pub use self::inbox::{Inbox, Mail};
pub use self::views::Views;
use crate::base::{Abort, files};
use crate::config::{Environment, Paths};
use crate::protocol::{Connection, Halt, Preferences, Status};

/// What a terminal front end starts from.
pub struct Launch {
    pub connection: Connection,
    /// A signal fires this.
    pub closing: Abort,
    pub surroundings: Surroundings,
}

/// What a terminal front end knows of its own machine.
#[derive(Clone)]
pub struct Surroundings {
    pub env: Arc<Environment>,
    pub paths: Paths,
    /// This is the value of `--session-dir`, which the command to go on must repeat.
    pub session_dir: Option<PathBuf>,
}

/// Why a terminal front end leaves.
pub enum Exit {
    Asked,
    Failed(Halt),
}

impl From<Option<Halt>> for Exit {
    fn from(failure: Option<Halt>) -> Self {
        failure.map_or(Self::Asked, Self::Failed)
    }
}

/// How long an Esc waits for the rest of a key. Over SSH the two halves of Alt+Enter can arrive far
/// apart.
pub fn escape_timeout(env: &Environment, preferences: &Preferences) -> Duration {
    let remote = ["SSH_CONNECTION", "SSH_TTY"].iter().any(|name| env.get(name).is_some());
    Duration::from_millis(
        preferences.escape_timeout_ms.unwrap_or(if remote { 400 } else { 100 }).min(5000),
    )
}

/// Asks the terminal to put text on the clipboard, which works over SSH too.
pub fn clipboard_sequence(text: &str) -> String {
    format!("\x1b]52;c;{}\x07", base64::engine::general_purpose::STANDARD.encode(text))
}

pub fn title_sequence(title: &str) -> String {
    format!("\x1b]2;{}\x07", crate::base::text::one_line(title, 100))
}

/// The draft once the engine has handed a text back: that text, and then what was being typed.
pub fn merge_drafts(returned: &str, typed: &str) -> String {
    format!("{}\n\n{typed}", crate::base::text::printable(returned)).trim_end().to_owned()
}

/// Lets the user change `text` in their own editor.
pub fn edit_externally(env: &Environment, text: &str) -> Result<String> {
    let fallback = if cfg!(windows) { "notepad" } else { "vi" };
    let editor = env.get("VISUAL").or(env.get("EDITOR")).unwrap_or(fallback);
    let words = shlex::split(editor).unwrap_or_default();
    let (program, arguments) =
        words.split_first().with_context(|| format!("EDITOR is not a command: {editor}"))?;
    let mut file = tempfile::Builder::new().prefix("qi-").suffix(".md").tempfile()?;
    file.write_all(text.as_bytes())?;
    let path = file.into_temp_path();
    let status = tty::lend(|keyboard| {
        std::process::Command::new(program).args(arguments).arg(&path).stdin(keyboard).status()
    });
    let status = status.with_context(|| format!("cannot run the editor `{program}`"))?;
    ensure!(status.success(), "the editor failed ({status}), so the text is as it was");
    Ok(files::read_text(&path)?.trim_end().to_owned())
}

/// What to say on leaving.
pub fn farewell(status: &Status, surroundings: &Surroundings) -> Option<String> {
    let folder = surroundings.session_dir.as_ref().map(|folder| folder.to_string_lossy());
    let folder = folder
        .and_then(|folder| Some(format!(" --session-dir {}", shlex::try_quote(&folder).ok()?)));
    status
        .is_saved
        .then(|| format!("To go on: qi --session {}{}", status.session, folder.unwrap_or_default()))
}
