//! What extensions and an interactive front end know of each other.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::{Engine, Job, Mode};
use crate::base::text;
use crate::event::{Choice, Event, Ui};

#[derive(Default)]
pub struct Surface {
    /// Kept up to date by the front end, for extensions to read.
    pub mirror: Mutex<Mirror>,
    pub views: OnceLock<Arc<dyn Views>>,
    pub shortcuts: Mutex<Vec<Shortcut>>,
    pub labels: Mutex<HashMap<String, String>>,
}

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Mirror {
    pub editor_text: String,
    /// How many bytes of that come after the cursor.
    pub after_cursor: usize,
    pub tools_expanded: bool,
    pub theme: Option<String>,
    pub themes: Vec<String>,
    /// How many changes the front end has yet to make. Until it has, what it shows is older than this.
    pending: usize,
}

impl Engine {
    /// Asks the front end for a change, which an extension can read back at once.
    pub fn change_ui(&self, change: Ui) {
        if self.mode.is_interactive() {
            let mirror = &mut *self.surface.mirror.lock();
            mirror.pending += 1;
            match &change {
                Ui::EditorText(new) => (mirror.editor_text, mirror.after_cursor) = (text::printable(new).into(), 0),
                Ui::Paste(more) => {
                    let cursor = mirror.editor_text.len() - text::tail(&mirror.editor_text, mirror.after_cursor).len();
                    mirror.editor_text.insert_str(cursor, &text::printable(more));
                }
                Ui::ToolsExpanded(expanded) if self.mode == Mode::Tui => mirror.tools_expanded = *expanded,
                Ui::Theme(name) => mirror.theme = Some(name.clone()),
                _ => {}
            }
        }
        self.emit(Event::Ui(change));
    }
}

impl Surface {
    /// A front end calls this for each [`Event::Ui`].
    pub fn acknowledge(&self) {
        let mut mirror = self.mirror.lock();
        mirror.pending = mirror.pending.saturating_sub(1);
    }

    /// Lets the front end write down what it shows, unless it is behind.
    pub fn reflect(&self, write: impl FnOnce(&mut Mirror)) {
        let mut mirror = self.mirror.lock();
        if mirror.pending == 0 {
            write(&mut mirror);
        }
    }

    /// The name under which a tool is drawn.
    pub fn label(&self, tool: &str) -> String {
        self.labels.lock().get(tool).map_or(tool, String::as_str).to_owned()
    }
}

#[derive(Clone)]
pub struct Shortcut {
    pub key: String,
    pub description: String,
    pub run: Action,
}

type Action = Arc<dyn Fn(&Job) -> anyhow::Result<()> + Send + Sync>;

/// A part of what an extension draws.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Piece {
    Markdown {
        markdown: String,
    },
    /// Runs of text, each with the name of a theme colour.
    Line(Vec<(String, Option<String>)>),
}

#[derive(Clone, Debug, Deserialize)]
pub struct Rendering {
    pub pieces: Vec<Piece>,
    /// Whether it goes inside the usual card.
    pub framed: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct KeyOutcome {
    pub handled: bool,
    /// An editor's text after the key.
    pub text: Option<String>,
}

/// Extensions' components and renderers. Each call is bounded in time, and `None` means "as if there were none".
pub trait Views: Send + Sync {
    fn draw(&self, view: u64, columns: usize) -> Option<Vec<Piece>>;
    /// `key` is a key's name; `text` is what it types or pastes.
    fn press(&self, view: u64, key: &str, text: Option<&str>) -> Option<KeyOutcome>;
    /// Returns whether the editor took it.
    fn set_text(&self, view: u64, text: &str) -> bool;
    /// Takes a modal away without a result.
    fn dismiss(&self, view: u64);
    /// `kind` is `call`, `result`, `entry` or `message`; `name` is the tool or the custom type.
    fn render(&self, kind: &str, name: &str, subject: &dyn Fn() -> Value, columns: usize) -> Option<Rendering>;
    fn transform(&self, markdown: &str) -> Option<String>;
    /// Whether an extension takes the key for itself.
    fn intercept(&self, key: &str, text: Option<&str>) -> bool;
    /// Unlike the others, this may take as long as the job allows.
    fn suggest(&self, job: &Job, text: &str, cursor: usize) -> Vec<Choice>;
}
