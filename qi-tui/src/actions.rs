//! What each key does, depending on what has the keyboard.

use std::time::{Duration, Instant};

use qi::engine::{self, Command, Delivery};
use qi::event::Place;
use qi::frontend::terminal::keys::{Input, Key};
use qi::frontend::terminal::{self, history, tty};
use rustyline::history::History;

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
        let views = self.engine.surface.views.get().cloned().filter(|_| !name.is_empty());
        let key = if let Input::Key(key) = input { Some(*key) } else { None };
        let [clears, suspends, cancels] = ["app.clear", "app.suspend", "picker.cancel"]
            .map(|action| key.is_some_and(|key| self.keymap.is(action, key)));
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
        } else if let Some(panel) = &mut self.panel {
            if let Some(answer) = panel.handle(input, &self.keymap) {
                self.engine.send(Command::Answer(panel.id, answer));
                self.panel = None;
                self.await_next_question();
            }
        } else if let (Some(modal), Some(views)) = (self.extras.view(Place::Modal), &views) {
            if clears || (!views.press(modal, &name, typed.as_deref()).handled && cancels) {
                views.dismiss(modal);
                self.extras.place(Place::Modal, String::new(), None);
            }
            self.extras.refresh();
        } else if self.scroll(input) {
        } else if self.search.is_some() {
            self.in_search(input, key);
        } else if let (Some(editor), Some(views), false) = (self.extras.view(Place::Editor), &views, clears) {
            let outcome = views.press(editor, &name, typed.as_deref());
            outcome.text.into_iter().for_each(|text| self.editor.set(&text));
            self.extras.refresh();
            key.filter(|_| !outcome.handled).map(|key| self.in_app(key));
        } else if !key.is_some_and(|key| self.in_completions(key) || self.in_app(key)) {
            self.in_editor(input, key);
        }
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
        let step = match key.and_then(|key| self.keymap.action("picker", key).or(self.keymap.action("app", key))) {
            Some("cancel") => {
                self.search = None;
                return self.transcript.end_search();
            }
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
            (Some("up"), _) if count > 0 => self.completer.selected = (self.completer.selected + count - 1) % count,
            (Some("down"), _) if count > 0 => self.completer.selected = (self.completer.selected + 1) % count,
            _ if count > 0 && self.keymap.is("app.interrupt", key) => self.completer.close(),
            (action, Some((start, value))) if completes || action == Some("accept") => {
                let (text, cursor) = (self.editor.text(), self.editor.cursor());
                let (is_command, is_mention) = (start == 0 && value.starts_with('/'), text[..start].ends_with('@'));
                // Enter sends what was typed, unless that is plainly unfinished or the user has moved in the list.
                if !completes
                    && (text[start..cursor] == value || !(is_command || is_mention || self.completer.selected > 0))
                {
                    return false;
                }
                let gap = if value.ends_with('/') { "" } else { " " };
                self.editor.replace(start..cursor, &format!("{}{gap}", qi::base::text::printable(&value)));
                self.complete();
                return completes || is_mention;
            }
            _ => return false,
        }
        true
    }

    fn complete(&mut self) {
        self.completer.request(&self.editor.text()[..self.editor.cursor()], &self.engine, &self.inbox);
    }

    fn run(&mut self, text: &str, delivery: Delivery) {
        self.busy_since.get_or_insert_with(Instant::now);
        self.engine.send(Command::Submit(engine::Input::new(text), delivery));
    }

    pub fn set_editor_text(&mut self, text: &str) {
        if self.editor.expanded() != text {
            self.editor.set(text);
        }
        self.completer.close();
        if let (Some(editor), Some(views)) = (self.extras.view(Place::Editor), self.engine.surface.views.get()) {
            views.set_text(editor, text);
            self.extras.refresh();
        }
    }

    fn submit(&mut self, delivery: Delivery) {
        let cursor = self.editor.cursor();
        if self.editor.text()[..cursor].ends_with('\\') {
            return self.editor.replace(cursor - 1..cursor, "\n");
        }
        let text = self.editor.take();
        self.set_editor_text("");
        self.browsing = None;
        self.transcript.follow();
        if !text.trim().is_empty() {
            history::remember(&self.engine, &mut self.history, &text);
            self.run(&text, delivery);
        }
    }

    /// Returns whether the key meant anything to the application as a whole.
    fn in_app(&mut self, key: Key) -> bool {
        let Some(action) = self.keymap.action("app", key) else {
            self.primed = None;
            let shortcut = self
                .engine
                .surface
                .shortcuts
                .lock()
                .iter()
                .find(|shortcut| Key::parse(&shortcut.key) == Some(key))
                .cloned();
            return shortcut
                .map(|shortcut| {
                    self.engine.spawn(move |job| (shortcut.run)(job).unwrap_or_else(|error| job.engine.warn(error)))
                })
                .is_some();
        };
        let is_double = self.primed.take().is_some_and(|(first, at)| first == action && at.elapsed() < DOUBLE);
        let is_empty = self.editor.text().is_empty();
        match action {
            "submit" => self.submit(Delivery::Steer),
            "followUp" => self.submit(Delivery::FollowUp),
            "dequeue" => self.engine.send(Command::Dequeue),
            "clear" if is_double => self.ending = Some(None),
            "interrupt" | "clear" if self.engine.is_busy() && (is_empty || action == "interrupt") => {
                self.primed = (action == "clear").then(|| (action, Instant::now()));
                self.engine.send(Command::Abort)
            }
            "interrupt" if is_double && is_empty => {
                match self.engine.config().settings.double_escape_action.to_lowercase().as_str() {
                    "none" => {}
                    "fork" => self.run("/fork", Delivery::Steer),
                    _ => self.run("/tree", Delivery::Steer),
                }
            }
            "interrupt" | "clear" => {
                self.primed = Some((action, Instant::now()));
                if action == "clear" { self.set_editor_text("") } else { self.transcript.follow() }
            }
            "exit" if is_empty => self.ending = Some(None),
            "complete" if !is_completable(&self.editor.text()[..self.editor.cursor()]) => self.editor.insert("\t"),
            "expand" | "thinking" => {
                let flag = if action == "expand" {
                    &mut self.appearance.expanded
                } else {
                    &mut self.appearance.hides_thinking
                };
                *flag = !*flag;
                self.transcript.set_found(None);
                self.transcript.invalidate(true);
            }
            "thinkingLevel" => self.run("/thinking next", Delivery::Steer),
            "model" => self.run("/model", Delivery::Steer),
            "nextModel" => self.run("/model next", Delivery::Steer),
            "previousModel" => self.run("/model previous", Delivery::Steer),
            "copy" => self.run("/copy", Delivery::Steer),
            "search" if !self.painter.is_inline => self.search = Some((Editor::default(), true)),
            "externalEditor" => {
                self.painter.clear();
                match terminal::edit_externally(&self.engine.config(), &self.editor.expanded()) {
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
            self.browsing = None;
            return self.complete();
        }
        let (at, draft) = self.browsing.take().unwrap_or_else(|| (self.history.len(), self.editor.expanded()));
        let to = match key.and_then(|key| self.keymap.action("editor", key)) {
            Some("up") => at.saturating_sub(1),
            Some("down") => (at + 1).min(self.history.len()),
            _ => at,
        };
        let entry = self.history.iter().nth(to).cloned();
        self.set_editor_text(entry.as_ref().unwrap_or(&draft));
        self.browsing = entry.map(|_| (to, draft));
    }
}
