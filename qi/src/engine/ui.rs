//! What extensions put on a front end's screen, and what they can read of it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::Value;

use super::{Engine, Job};
use crate::base::text;
use crate::protocol::{
    Choice, Event, KeyHelp, KeyOutcome, Piece, RenderKind, Rendering, Screen, Ui,
};

#[derive(Default)]
pub struct Surface {
    mirror: Mutex<Mirror>,
    views: OnceLock<Arc<dyn Views>>,
    shortcuts: Mutex<Vec<Shortcut>>,
    labels: Mutex<BTreeMap<String, String>>,
}

/// What the front end shows, or will show once it has made the changes that it was asked for.
#[derive(Default)]
struct Mirror {
    screen: Screen,
    /// This counts the changes that are not published yet.
    unpublished: usize,
    /// This is the sequence number of the latest change.
    changed_at: u64,
}

#[derive(Clone)]
pub struct Shortcut {
    pub key: String,
    pub description: String,
    pub run: ShortcutHandler,
}

type ShortcutHandler = Arc<dyn Fn(&Job) -> anyhow::Result<()> + Send + Sync>;

/// Extensions' components and renderers. Each call is bounded in time, and `None` means "as if
/// there were none".
pub trait Views: Send + Sync {
    fn draw(&self, view: u64, columns: usize) -> Option<Vec<Piece>>;
    /// `key` is a key's name, and `text` is what it types or pastes.
    fn press(&self, view: u64, key: &str, text: Option<&str>) -> Option<KeyOutcome>;
    /// Returns whether the editor took the text.
    fn set_text(&self, view: u64, text: &str) -> bool;
    /// Takes a modal away without a result.
    fn dismiss(&self, view: u64);
    /// `name` is the tool or the custom type.
    fn render(
        &self,
        kind: RenderKind,
        name: &str,
        subject: Value,
        columns: usize,
    ) -> Option<Rendering>;
    fn transform(&self, markdown: &str) -> Option<String>;
    /// Returns whether an extension takes the key for itself.
    fn intercept(&self, key: &str, text: Option<&str>) -> bool;
    /// Unlike the others, this may take as long as the job allows.
    fn suggest(&self, job: &Job, text: &str, cursor: usize) -> Vec<Choice>;
}

impl Engine {
    /// Asks the front ends for a change, which an extension can read back at once.
    #[cfg_attr(not(feature = "python"), expect(dead_code))]
    pub fn change_ui(&self, change: Ui) {
        let mut mirror = self.surface.mirror.lock();
        mirror.unpublished += 1;
        let screen = &mut mirror.screen;
        match &change {
            _ if !self.capabilities.has_keyboard => {}
            Ui::EditorText(new) => {
                screen.editor_text = text::printable(new).into();
                screen.after_cursor = 0;
            }
            Ui::Paste(more) => {
                let cursor = screen.editor_text.len()
                    - text::tail(&screen.editor_text, screen.after_cursor).len();
                screen.editor_text.insert_str(cursor, &text::printable(more));
            }
            Ui::ToolsExpanded(expanded) if self.capabilities.folds_tools => {
                screen.tools_expanded = *expanded
            }
            Ui::Theme(name) => screen.theme = Some(name.clone()),
            _ => {}
        }
        drop(mirror);

        let seq = self.output.emit(&self.main.agent(), Event::Ui { change });
        let mut mirror = self.surface.mirror.lock();
        mirror.unpublished -= 1;
        mirror.changed_at = mirror.changed_at.max(seq);
    }
}

impl Surface {
    #[cfg_attr(not(feature = "python"), expect(dead_code))]
    pub fn screen(&self) -> Screen {
        self.mirror.lock().screen.clone()
    }

    /// Takes a front end's word for what it shows, unless it has yet to make a change.
    pub(super) fn reflect(&self, seen: u64, screen: Screen) {
        let mut mirror = self.mirror.lock();
        if mirror.unpublished == 0 && seen >= mirror.changed_at {
            mirror.screen = screen;
        } else {
            mirror.screen.themes = screen.themes;
        }
    }

    #[cfg_attr(not(feature = "python"), expect(dead_code))]
    pub fn set_views(&self, views: Arc<dyn Views>) {
        self.views.get_or_init(|| views);
    }

    pub(super) fn views(&self) -> Option<&dyn Views> {
        self.views.get().map(|views| &**views)
    }

    /// Sets the name under which a tool is drawn.
    #[cfg_attr(not(feature = "python"), expect(dead_code))]
    pub fn set_label(&self, tool: String, label: String) {
        self.labels.lock().insert(tool, label);
    }

    pub(super) fn labels(&self) -> BTreeMap<String, String> {
        self.labels.lock().clone()
    }

    #[cfg_attr(not(feature = "python"), expect(dead_code))]
    pub fn add_shortcut(&self, shortcut: Shortcut) {
        self.shortcuts.lock().push(shortcut);
    }

    pub(super) fn shortcut(&self, key: &str) -> Option<Shortcut> {
        self.shortcuts.lock().iter().find(|shortcut| shortcut.key == key).cloned()
    }

    pub(super) fn shortcut_keys(&self) -> Vec<KeyHelp> {
        let help = |shortcut: &Shortcut| KeyHelp {
            key: shortcut.key.clone(),
            description: shortcut.description.clone(),
        };
        self.shortcuts.lock().iter().map(help).collect()
    }
}
