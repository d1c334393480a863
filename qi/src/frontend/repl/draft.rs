//! The least of line editing, for where readline cannot be: during a run, on a dumb terminal, and
//! for a key.

use unicode_width::UnicodeWidthStr;

use crate::frontend::terminal::keys::{Code, Input, Key};

#[derive(Default)]
pub struct Draft(String);

impl Draft {
    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.0)
    }

    pub fn insert(&mut self, text: &str) {
        self.0.push_str(text);
    }

    /// Applies an input, and returns what a terminal must be sent to show the change.
    pub fn edit(&mut self, input: &Input) -> String {
        let keep = match input {
            Input::Key(Key { code: Code::Backspace, .. }) => {
                self.0.char_indices().next_back().map_or(0, |(at, _)| at)
            }
            Input::Key(key) if *key == Key::ctrl('w') => {
                self.0.trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len()
            }
            Input::Key(key) if *key == Key::ctrl('u') => 0,
            _ => {
                let added = match input {
                    Input::Paste(text) => text.clone(),
                    Input::Key(key)
                        if *key == Key::ctrl('j') || (key.code == Code::Enter && key.shift) =>
                    {
                        "\n".into()
                    }
                    Input::Key(key) => key.text().map(String::from).unwrap_or_default(),
                    _ => String::new(),
                };
                self.0.push_str(&added);
                return added;
            }
        };
        "\x08 \x08".repeat(self.0.split_off(keep).width())
    }
}
