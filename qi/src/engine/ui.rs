//! What extensions and an interactive front end know of each other.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::Job;
use crate::event::Choice;

#[derive(Default)]
pub struct Surface {
    /// Kept up to date by the front end, for extensions to read.
    pub mirror: Mutex<Mirror>,
    pub views: OnceLock<Arc<dyn Views>>,
    pub shortcuts: Mutex<Vec<Shortcut>>,
}

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Mirror {
    pub editor_text: String,
    pub tools_expanded: bool,
    pub theme: Option<String>,
    pub themes: Vec<String>,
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

#[derive(Clone, Debug, Default, Deserialize)]
pub struct KeyOutcome {
    pub handled: bool,
    /// An editor's text after the key.
    pub text: Option<String>,
}

/// Extensions' components and renderers. Each call is bounded in time, and `None` means "as if there were none".
pub trait Views: Send + Sync {
    fn draw(&self, view: u64, columns: usize) -> Option<Vec<Piece>>;
    /// `key` is a key's name; `text` is what it types or pastes.
    fn press(&self, view: u64, key: &str, text: Option<&str>) -> KeyOutcome;
    fn set_text(&self, view: u64, text: &str);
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
