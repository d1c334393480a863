//! What each key does, depending on what has the keyboard.

use std::time::{Duration, Instant};

use qi::internal::terminal::keys::{Input, Key};
use qi::internal::terminal::{self, Exit, history, tty};
use qi::protocol::{Command, Delivery, Place};

use crate::app::App;
use crate::completion::is_completable;
use crate::editor::Editor;

/// Two presses this close together are a double press.
const DOUBLE: Duration = Duration::from_millis(800);
const WHEEL_ROWS: isize = 3;

impl App {
    pub fn on_input(&mut self, input: &Input) {
        let (name, typed) = match input {
            Input::Key(key) => (key.to_string(), key.text().map(String::from)),
            Input::Paste(text) => ("paste".into(), Some(text.clone())),
            _ => Default::default(),
        };
        let views = if name.is_empty() { None } else { self.appearance.views.clone() };
        let key = if let Input::Key(key) = input { Some(*key) } else { None };
        let [clears, suspends, cancels, turns] =
            ["app.clear", "app.suspend", "picker.cancel", "picker.focus"]
                .map(|action| key.is_some_and(|key| self.keymap.is(action, key)));
        let is_answering = !self.is_typing();
        // A key typed into a question may be a secret, and no extension may lock the user in.
        if self.panel.is_none()
            && !clears
            && views.as_ref().is_some_and(|views| views.intercept(&name, typed.as_deref()))
        {
            return;
        }
        if suspends {
            self.painter.clear();
            tty::suspend();
            self.resize();
        } else if is_answering && self.panel.is_some() {
            self.in_panel(input);
        } else if let (Some(modal), Some(views), true) =
            (self.extras.view(Place::Modal), &views, is_answering)
        {
            let is_used = || {
                views.press(modal, &name, typed.as_deref()).is_some_and(|outcome| outcome.handled)
            };
            let is_unused = !clears && !is_used();
            if clears || (is_unused && cancels) {
                views.dismiss(modal);
                self.extras.place(Place::Modal, String::new(), None);
            } else if is_unused
                && self.client.state.is_running
                && let Some(text) = typed
            {
                self.begin_message(&text);
            }
            self.extras.refresh();
        } else if turns && self.has_question() && self.completer.shown().is_empty() {
            self.turn_to_question();
        } else if self.scroll(input) {
        } else if self.search.is_some() {
            self.in_search(input, key);
        } else if !name.is_empty() {
            // Until the key turns out to run something, whose questions are expected.
            self.is_composing = true;
            self.catch_up_editor();
            let replacement = if clears { None } else { self.extras.editor().zip(views) };
            match replacement.map(|(editor, views)| views.press(editor, &name, typed.as_deref())) {
                Some(Some(outcome)) => {
                    if let Some(text) = outcome.text.filter(|text| *text != self.editor.expanded())
                    {
                        self.editor.set(&text);
                    }
                    self.extras.refresh();
                    if !outcome.handled
                        && let Some(key) = key
                    {
                        self.in_app(key);
                    }
                }
                unanswered => {
                    self.extras.editor_is_behind |= unanswered.is_some();
                    if !key.is_some_and(|key| self.in_completions(key) || self.in_app(key)) {
                        self.in_editor(input, key);
                    }
                }
            }
            self.is_composing &= !self.editor.text().is_empty();
        }
    }

    pub fn end_search(&mut self) {
        self.search = None;
        self.transcript.end_search();
    }

    fn scroll(&mut self, input: &Input) -> bool {
        let page = (self.appearance.size.1 as isize - 7).max(1);
        let rows = match input {
            _ if self.painter.is_inline => return false,
            Input::Wheel(way) => *way as isize * WHEEL_ROWS,
            Input::Key(key) => match self.keymap.action("scroll", *key) {
                Some("pageUp") => -page,
                Some("pageDown") => page,
                Some("lineUp") => -1,
                Some("lineDown") => 1,
                Some(end) => {
                    if end == "top" {
                        self.transcript.go_to_start()
                    } else {
                        self.transcript.follow()
                    }
                    return true;
                }
                None => return false,
            },
            _ => return false,
        };
        self.transcript.scroll(rows, &self.appearance.look());
        true
    }

    fn in_search(&mut self, input: &Input, key: Option<Key>) {
        let Some((field, found)) = &mut self.search else { return };
        let step = match key
            .and_then(|key| self.keymap.action("picker", key).or(self.keymap.action("app", key)))
        {
            Some("cancel") => return self.end_search(),
            Some("accept" | "up" | "search") => -1,
            Some("down") => 1,
            _ if field.handle(input, &self.keymap) => 0,
            _ => return,
        };
        self.transcript.query = field.expanded();
        *found = self.transcript.search(step, &self.appearance.look()) || (step != 0 && *found);
    }

    fn in_completions(&mut self, key: Key) -> bool {
        let completes = self.keymap.is("app.complete", key);
        if completes && !self.completer.catch_up(&self.inbox) {
            // The list was closed, or the cursor has moved since.
            self.complete();
            self.completer.catch_up(&self.inbox);
        }
        let count = self.completer.shown().len();
        match (self.keymap.action("picker", key), self.completer.chosen()) {
            (Some("up"), _) if count > 0 => {
                self.completer.selected = (self.completer.selected + count - 1) % count
            }
            (Some("down"), _) if count > 0 => {
                self.completer.selected = (self.completer.selected + 1) % count
            }
            _ if count > 0 && self.keymap.is("app.interrupt", key) => self.completer.close(),
            (action, Some((start, value))) if completes || action == Some("accept") => {
                let text = self.editor.text();
                let cursor = self.editor.cursor();
                let is_command = start == 0 && value.starts_with('/');
                let is_mention = text[..start].ends_with('@');
                // Enter sends what was typed, unless that is plainly unfinished or the user has
                // moved in the list.
                let word = &text[start..cursor];
                let has_moved = self.completer.selected > 0;
                let is_whole = self.completer.shown().iter().any(|choice| choice.value == word);
                if !completes
                    && (word == value || !(has_moved || (!is_whole && (is_command || is_mention))))
                {
                    return false;
                }
                let gap = if value.ends_with('/') { "" } else { " " };
                self.editor.replace(
                    start..cursor,
                    &format!("{}{gap}", qi::internal::text::printable(&value)),
                );
                self.complete();
                return completes || is_mention;
            }
            _ => return false,
        }
        true
    }

    fn complete(&mut self) {
        self.completer.request(
            &self.editor.text()[..self.editor.cursor()],
            &self.client,
            &self.inbox,
        );
    }

    fn run(&mut self, text: &str, delivery: Delivery) {
        self.is_composing = false;
        self.busy_since.get_or_insert_with(Instant::now);
        self.client.submit(text.into(), delivery);
    }

    pub fn set_editor_text(&mut self, text: &str) {
        if self.editor.expanded() != text {
            self.editor.set(text);
        }
        self.draft_changed();
    }

    /// Call this after a change that was not typed.
    pub fn draft_changed(&mut self) {
        self.completer.close();
        self.is_composing &= !self.editor.text().is_empty();
        self.extras.editor_is_behind = true;
        self.catch_up_editor();
    }

    /// Gives a replacement editor the draft that it has missed, if Python is free to take it.
    pub fn catch_up_editor(&mut self) {
        let replacement = self.extras.view(Place::Editor).zip(self.appearance.views.as_ref());
        if let Some((editor, views)) = replacement
            && self.extras.editor_is_behind
        {
            self.extras.editor_is_behind = !views.set_text(editor, &self.editor.expanded());
            self.extras.refresh();
        }
    }

    fn submit(&mut self, delivery: Delivery) {
        let cursor = self.editor.cursor();
        if self.editor.text()[..cursor].ends_with('\\') {
            return self.editor.replace(cursor - 1..cursor, "\n");
        }
        let text = self.drafts.take(&mut self.editor);
        self.draft_changed();
        self.transcript.follow();
        if !text.trim().is_empty() {
            history::remember(&self.client, &self.surroundings.paths, &mut self.history, &text);
            self.run(&text, delivery);
        }
    }

    /// Returns whether the key meant anything to the application as a whole.
    fn in_app(&mut self, key: Key) -> bool {
        let Some(action) = self.keymap.action("app", key) else {
            self.primed = None;
            let shortcuts = &self.client.status().shortcuts;
            let Some(shortcut) =
                shortcuts.iter().find(|shortcut| Key::parse(&shortcut.key) == Some(key))
            else {
                return false;
            };
            self.client.send(Command::Shortcut { key: shortcut.key.clone() });
            self.is_composing = false;
            return true;
        };
        let is_double =
            self.primed.take().is_some_and(|(first, at)| first == action && at.elapsed() < DOUBLE);
        let is_empty = self.editor.text().is_empty();
        match action {
            "submit" => self.submit(Delivery::Steer),
            "followUp" => self.submit(Delivery::FollowUp),
            "dequeue" => self.client.send(Command::Dequeue {}),
            "clear" if is_double => self.exit = Some(Exit::Asked),
            "interrupt" | "clear"
                if self.client.is_busy() && (is_empty || action == "interrupt") =>
            {
                self.primed = (action == "clear").then(|| (action, Instant::now()));
                self.client.send(Command::Abort {})
            }
            "interrupt" if is_double && is_empty => {
                match self.followed.double_escape_action.to_lowercase().as_str() {
                    "none" => {}
                    "fork" => self.run("/fork", Delivery::Steer),
                    _ => self.run("/tree", Delivery::Steer),
                }
            }
            "interrupt" | "clear" => {
                self.primed = Some((action, Instant::now()));
                if action == "clear" { self.set_editor_text("") } else { self.transcript.follow() }
            }
            "exit" if is_empty => self.exit = Some(Exit::Asked),
            "complete" if !is_completable(&self.editor.text()[..self.editor.cursor()]) => {
                self.editor.insert("\t")
            }
            "expand" | "thinking" => {
                let flag = if action == "expand" {
                    &mut self.appearance.expanded
                } else {
                    &mut self.appearance.hides_thinking
                };
                *flag = !*flag;
                self.transcript.set_found(None);
                self.transcript.invalidate();
            }
            "thinkingLevel" => self.run("/thinking next", Delivery::Steer),
            "model" => self.run("/model", Delivery::Steer),
            "nextModel" => self.run("/model next", Delivery::Steer),
            "previousModel" => self.run("/model previous", Delivery::Steer),
            "copy" => self.run("/copy", Delivery::Steer),
            "search" if !self.painter.is_inline => self.search = Some((Editor::default(), true)),
            "externalEditor" => {
                self.painter.clear();
                match terminal::edit_externally(&self.surroundings.env, &self.editor.expanded()) {
                    Ok(text) => self.set_editor_text(&text),
                    Err(error) => self.note("error", format!("Error: {error:#}")),
                }
                self.resize();
            }
            _ => return false,
        }
        true
    }

    fn in_editor(&mut self, input: &Input, key: Option<Key>) {
        let before = self.editor.text().len();
        if self.editor.handle(input, &self.keymap) {
            if self.editor.text().len() == before {
                return self.completer.close();
            }
            return self.complete();
        }
        let back = match key.and_then(|key| self.keymap.action("editor", key)) {
            Some("up") => 1,
            Some("down") => -1,
            _ => return,
        };
        self.drafts.step(back, &mut self.editor, &self.history);
        self.draft_changed();
    }
}
