//! Which key does what. No handler names a key of its own.

use qi::internal::terminal::keys::Key;
use qi::internal::text;
use qi::internal::{Paths, document};

/// Each action, its keys, and what `/hotkeys` says of it. The part before the dot is where it
/// applies.
const DEFAULTS: &[(&str, &str, &str)] = &[
    ("app.submit", "enter", "Send; during a run, steer it"),
    ("app.followUp", "alt+enter", "Queue a follow-up"),
    ("app.dequeue", "alt+up", "Take queued messages back"),
    ("app.interrupt", "escape", "Stop the run; twice, open the tree"),
    ("app.clear", "ctrl+c", "Clear the editor; twice, leave"),
    ("app.exit", "ctrl+d", "Leave, if the editor is empty"),
    ("app.complete", "tab", "Take the completion"),
    ("app.expand", "ctrl+o", "Unfold or fold tool output"),
    ("app.thinking", "ctrl+t", "Show or hide thinking"),
    ("app.thinkingLevel", "shift+tab", "Next thinking level"),
    ("app.model", "ctrl+l", "Choose the model"),
    ("app.nextModel", "ctrl+p", "Next model"),
    ("app.previousModel", "ctrl+shift+p alt+p", "Previous model"),
    ("app.copy", "ctrl+x", "Copy the last answer"),
    ("app.externalEditor", "ctrl+g", "Write the message in $EDITOR"),
    ("app.search", "ctrl+r", "Search the transcript"),
    ("app.suspend", "ctrl+z", "Suspend"),
    ("scroll.pageUp", "pageup", "Scroll up"),
    ("scroll.pageDown", "pagedown", "Scroll down"),
    ("scroll.lineUp", "shift+up", ""),
    ("scroll.lineDown", "shift+down", ""),
    ("scroll.top", "ctrl+home", "Go to the start"),
    ("scroll.bottom", "ctrl+end", "Go to the end"),
    ("editor.newline", "shift+enter ctrl+j", "New line"),
    ("editor.up", "up", "Up; on the first line, history"),
    ("editor.down", "down", ""),
    ("editor.left", "left ctrl+b", ""),
    ("editor.right", "right ctrl+f", ""),
    ("editor.wordLeft", "alt+b alt+left ctrl+left", "Back a word"),
    ("editor.wordRight", "alt+f alt+right ctrl+right", "Forward a word"),
    ("editor.lineStart", "home ctrl+a", ""),
    ("editor.lineEnd", "end ctrl+e", ""),
    ("editor.backspace", "backspace shift+backspace", ""),
    ("editor.delete", "delete ctrl+d", ""),
    ("editor.killWordLeft", "ctrl+w alt+backspace", "Cut the word before"),
    ("editor.killWordRight", "alt+d", "Cut the word after"),
    ("editor.killToStart", "ctrl+u", "Cut to the line's start"),
    ("editor.killToEnd", "ctrl+k", "Cut to the line's end"),
    ("editor.yank", "ctrl+y ctrl+v", "Put back what was cut"),
    ("editor.yankPop", "alt+y", "Swap it for an earlier cut"),
    ("editor.undo", "ctrl+-", "Undo"),
    ("picker.up", "up", ""),
    ("picker.down", "down", ""),
    ("picker.accept", "enter", ""),
    ("picker.cancel", "escape ctrl+c", ""),
    ("picker.focus", "tab", ""),
    ("picker.save", "ctrl+s", ""),
    ("sessions.scope", "tab", ""),
    ("sessions.named", "ctrl+n", ""),
    ("sessions.sort", "ctrl+s", ""),
    ("sessions.paths", "ctrl+p", ""),
    ("sessions.rename", "ctrl+r", ""),
    ("sessions.delete", "ctrl+d", ""),
    ("tree.default", "ctrl+d", ""),
    ("tree.noTools", "ctrl+t", ""),
    ("tree.mine", "ctrl+u", ""),
    ("tree.labelled", "ctrl+l", ""),
    ("tree.all", "ctrl+a", ""),
    ("tree.nextFilter", "ctrl+o", ""),
    ("tree.previousFilter", "ctrl+shift+o", ""),
    ("tree.label", "shift+l", ""),
    ("tree.times", "shift+t", ""),
];

pub struct Keymap {
    /// The user's own come first, so they win a key that a default also has.
    bindings: Vec<(&'static str, Key)>,
    /// What was wrong in keybindings.json.
    pub warnings: Vec<String>,
}

impl Default for Keymap {
    fn default() -> Self {
        let bindings = DEFAULTS.iter().flat_map(|(action, keys, _)| {
            keys.split(' ').filter_map(Key::parse).map(|key| (*action, key))
        });
        Self { bindings: bindings.collect(), warnings: Vec::new() }
    }
}

impl Keymap {
    /// The defaults under keybindings.json.
    pub fn load(paths: &Paths) -> Self {
        let path = paths.agent.join("keybindings.json");
        let mut bindings = Vec::new();
        let mut changed = Vec::new();
        let mut warnings = Vec::new();
        let own = document::read(&path)
            .inspect_err(|error| warnings.push(format!("{error:#}")))
            .unwrap_or_default();
        for (name, keys) in own.as_object().into_iter().flatten() {
            let Some((action, ..)) =
                DEFAULTS.iter().find(|(action, ..)| document::same_key(action, name))
            else {
                let hint = text::did_you_mean(name, DEFAULTS.iter().map(|(action, ..)| *action));
                warnings.push(format!("{}: there is no action `{name}`.{hint}", path.display()));
                continue;
            };
            let names = keys.as_array().map_or(std::slice::from_ref(keys), Vec::as_slice);
            match names
                .iter()
                .map(|key| key.as_str().and_then(Key::parse))
                .collect::<Option<Vec<_>>>()
            {
                Some(keys) => {
                    bindings.extend(keys.into_iter().map(|key| (*action, key)));
                    changed.push(*action);
                }
                None => warnings.push(format!(
                    "{}: `{name}` is {keys}, which is not a key such as \"ctrl+k\"",
                    path.display()
                )),
            }
        }
        bindings.extend(
            Self::default().bindings.into_iter().filter(|(action, _)| !changed.contains(action)),
        );
        Self { bindings, warnings }
    }

    /// What the key does in one place, without the place's prefix.
    pub fn action(&self, place: &str, key: Key) -> Option<&'static str> {
        self.bindings
            .iter()
            .filter(|(_, bound)| *bound == key)
            .find_map(|(action, _)| action.strip_prefix(place)?.strip_prefix('.'))
    }

    pub fn is(&self, action: &str, key: Key) -> bool {
        self.bindings.contains(&(
            DEFAULTS.iter().find(|(known, ..)| *known == action).map_or("", |(known, ..)| known),
            key,
        ))
    }

    /// The name of an action's first key, for a hint.
    pub fn name(&self, action: &str) -> String {
        self.bindings
            .iter()
            .find(|(known, _)| *known == action)
            .map(|(_, key)| key.to_string().replace("escape", "esc"))
            .unwrap_or_default()
    }

    pub fn described(&self) -> Vec<(String, String)> {
        let keys = |action| {
            self.bindings
                .iter()
                .filter(|(known, _)| *known == action)
                .map(|(_, key)| key.to_string())
                .collect::<Vec<_>>()
                .join(", ")
        };
        DEFAULTS
            .iter()
            .filter(|(.., meaning)| !meaning.is_empty())
            .map(|(action, _, meaning)| (keys(*action), (*meaning).to_owned()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_is_a_key_and_is_in_the_manual() {
        let manual = qi::internal::manual::page("tui").unwrap();
        for (action, keys, _) in DEFAULTS {
            assert!(keys.split(' ').all(|key| Key::parse(key).is_some()), "{action}");
            assert!(manual.contains(&format!("`{action}`")), "{action} is not in docs/tui.md");
        }
    }
}
