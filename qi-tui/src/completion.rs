//! Completions, found on a thread so that neither a huge tree nor a slow extension holds a key up.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use qi::internal::terminal::{Client, Inbox, Mail};
use qi::protocol::{Choice, Completions, Query, QueryResult, Reach};

const PATIENCE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Completer {
    worker: Option<mpsc::Sender<String>>,
    /// The latest result, with the text that it is for.
    found: Arc<Mutex<(String, Completions)>>,
    /// The text up to the cursor; empty while the list is closed.
    wanted: String,
    pub selected: usize,
}

/// Whether the text up to the cursor is a command, or ends in a mention.
pub fn is_completable(before: &str) -> bool {
    before.starts_with('/')
        || before.rsplit(char::is_whitespace).next().is_some_and(|word| word.starts_with('@'))
}

impl Completer {
    pub fn request(&mut self, before: &str, client: &Client, inbox: &Arc<Inbox>) {
        let is_in_word = before.ends_with(|last: char| !last.is_whitespace());
        if !(is_completable(before) || (is_in_word && client.status().has_views)) {
            return self.close();
        }
        self.wanted = before.to_owned();
        self.selected = 0;
        let worker = self.worker.get_or_insert_with(|| {
            let (sender, requests) = mpsc::channel::<String>();
            let found = self.found.clone();
            let connection = client.connection.clone();
            let inbox = inbox.clone();
            std::thread::spawn(move || {
                while let Ok(first) = requests.recv() {
                    let before = requests.try_iter().last().unwrap_or(first);
                    let query = Query::Complete { before: before.clone(), reach: Reach::Tree };
                    let QueryResult::Completions(completions) = connection.query(query) else {
                        continue;
                    };
                    *found.lock() = (before, completions);
                    inbox.post(Mail::Wake);
                }
            });
            sender
        });
        let _ = worker.send(before.to_owned());
    }

    /// Gives the list a moment to catch up, for a Tab typed right behind its word. Returns whether
    /// one is wanted.
    pub fn catch_up(&self, inbox: &Inbox) -> bool {
        let is_ready = || self.wanted.is_empty() || self.found.lock().0 == self.wanted;
        inbox.when(Some(Instant::now() + PATIENCE), |_| is_ready().then_some(()));
        !self.wanted.is_empty()
    }

    pub fn close(&mut self) {
        self.wanted.clear();
    }

    /// What to show. A list for slightly older text stays up until the new one is there, so that
    /// nothing flickers.
    pub fn shown(&self) -> Vec<Choice> {
        let (before, completions) = &*self.found.lock();
        let is_near =
            before.get(..completions.start + 1).is_some_and(|start| self.wanted.starts_with(start))
                || *before == self.wanted;
        if self.wanted.is_empty() || !is_near { Vec::new() } else { completions.choices.clone() }
    }

    /// Where the selected choice goes and what it is, if the list is for the present text.
    pub fn chosen(&self) -> Option<(usize, String)> {
        let (before, completions) = &*self.found.lock();
        if self.wanted.is_empty() || *before != self.wanted {
            return None;
        }
        let choice = completions.choices.get(self.selected)?;
        Some((completions.start, choice.value.clone()))
    }
}
