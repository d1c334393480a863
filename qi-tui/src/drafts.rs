//! Going through the history without losing the draft, or what was changed in an entry on the way.

use std::collections::HashMap;

use rustyline::history::{FileHistory, History};

use crate::editor::Editor;

#[derive(Default)]
pub struct Drafts {
    /// How many entries back the one in the editor is. The draft is at 0.
    depth: usize,
    set_aside: HashMap<usize, Editor>,
}

impl Drafts {
    pub fn step(&mut self, back: isize, editor: &mut Editor, history: &FileHistory) {
        let depth = self.depth.saturating_add_signed(back).min(history.len());
        self.show(depth, editor, || {
            history.iter().nth(history.len() - depth).map_or("", String::as_str)
        });
    }

    pub fn show_draft(&mut self, editor: &mut Editor) {
        self.show(0, editor, || "");
    }

    fn show<'a>(&mut self, depth: usize, editor: &mut Editor, entry: impl FnOnce() -> &'a str) {
        if depth != self.depth {
            let next = self.set_aside.remove(&depth).unwrap_or_else(|| {
                let mut fresh = Editor::default();
                fresh.set(entry());
                fresh
            });
            self.set_aside.insert(std::mem::replace(&mut self.depth, depth), editor.swap(next));
        }
    }

    /// Takes the editor's text for sending. If that was an entry of the history, the draft comes
    /// back.
    pub fn take(&mut self, editor: &mut Editor) -> String {
        let draft = std::mem::take(self).set_aside.remove(&0);
        editor.swap(draft.unwrap_or_default()).expanded()
    }
}
