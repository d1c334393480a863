//! Completions, found on a thread so that neither a huge tree nor a slow extension holds a key up.

use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use qi::engine::Engine;
use qi::engine::commands::{Completions, FileIndex};
use qi::event::Choice;
use qi::frontend::terminal::{Inbox, Mail};

#[derive(Default)]
pub struct Completer {
    worker: Option<mpsc::Sender<String>>,
    /// The latest result, with the text that it is for.
    found: Arc<Mutex<(String, Completions)>>,
    /// The text up to the cursor; empty while the list is closed.
    wanted: String,
    pub selected: usize,
}

impl Completer {
    pub fn request(&mut self, before: &str, engine: &Engine, inbox: &Arc<Inbox>) {
        let word = before.rsplit(char::is_whitespace).next().unwrap_or_default();
        if !(before.starts_with('/')
            || word.starts_with('@')
            || (!word.is_empty() && engine.surface.views.get().is_some()))
        {
            return self.close();
        }
        (self.wanted, self.selected) = (before.to_owned(), 0);
        let worker = self.worker.get_or_insert_with(|| {
            let ((sender, requests), found, engine, inbox) =
                (mpsc::channel::<String>(), self.found.clone(), engine.clone(), inbox.clone());
            std::thread::spawn(move || {
                let mut index = FileIndex::default();
                while let Ok(first) = requests.recv() {
                    let before = requests.try_iter().last().unwrap_or(first);
                    let completions = engine.complete_in_tree(&before, &mut index);
                    *found.lock() = (before, completions);
                    inbox.post(Mail::Wake);
                }
            });
            sender
        });
        let _ = worker.send(before.to_owned());
    }

    pub fn close(&mut self) {
        self.wanted.clear();
    }

    /// What to show. A list for slightly older text stays up until the new one is there, so that nothing flickers.
    pub fn shown(&self) -> Vec<Choice> {
        let (before, completions) = &*self.found.lock();
        let is_near = before.get(..completions.start + 1).is_some_and(|start| self.wanted.starts_with(start))
            || *before == self.wanted;
        if self.wanted.is_empty() || !is_near { Vec::new() } else { completions.choices.clone() }
    }

    /// Where the selected choice goes and what it is, if the list is for the present text.
    pub fn chosen(&self) -> Option<(usize, String)> {
        let (before, completions) = &*self.found.lock();
        let choice =
            completions.choices.get(self.selected).filter(|_| !self.wanted.is_empty() && *before == self.wanted)?;
        Some((completions.start, choice.value.clone()))
    }
}
