//! Syntax colours, worked out on a thread: a language's first line can take tens of milliseconds.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use qi::internal::stable_hash;
use qi::internal::terminal::{Inbox, Mail};
use syntect::parsing::{ParseState, Scope, ScopeStack};

const LINE_LIMIT: usize = 2000;
const LONGEST_LINE: usize = 1000;
const CACHED_LINES: usize = 20_000;

const COLORS: &[(&str, &str)] = &[
    ("comment", "syntaxComment"),
    ("string", "syntaxString"),
    ("constant", "syntaxNumber"),
    ("keyword.operator", ""),
    ("keyword", "syntaxKeyword"),
    ("storage", "syntaxKeyword"),
    ("entity.name.function", "syntaxFunction"),
    ("support.function", "syntaxFunction"),
    ("variable.function", "syntaxFunction"),
    ("entity.name", "syntaxType"),
    ("support.type", "syntaxType"),
    ("markup.inserted", "toolDiffAdded"),
    ("markup.deleted", "toolDiffRemoved"),
];

/// Where each run of a line ends, and its colour.
pub type Runs = Arc<[(usize, &'static str)]>;

/// Keyed by a hash of a line and all before it, so that a block which grows keeps what it has.
type Cache = Arc<Mutex<HashMap<u64, Runs>>>;

pub struct Highlighter {
    inbox: Arc<Inbox>,
    cache: Cache,
    worker: OnceCell<mpsc::Sender<(String, String)>>,
    /// This is set when something was drawn without its colours, and should be drawn again later.
    pub missed: Cell<bool>,
}

fn keyed<'a>(language: &str, code: &'a str) -> impl Iterator<Item = (u64, &'a str)> {
    let whole_lines =
        code.split_inclusive('\n').take_while(|line| line.ends_with('\n')).take(LINE_LIMIT);
    whole_lines.scan(stable_hash(language.as_bytes()), |key, line| {
        *key = key.rotate_left(5).wrapping_mul(31) ^ stable_hash(line.as_bytes());
        Some((*key, line))
    })
}

impl Highlighter {
    pub fn new(inbox: Arc<Inbox>) -> Self {
        Self { inbox, cache: Cache::default(), worker: OnceCell::new(), missed: Cell::new(false) }
    }

    /// Empties a full cache. Call it before drawing something new, and not before drawing something
    /// again: what needs more than the cache holds would otherwise never have all its colours at
    /// once.
    pub fn make_room(&self) {
        let mut cache = self.cache.lock();
        if cache.len() > CACHED_LINES {
            cache.clear();
        }
    }

    /// The runs of as many of the first lines as are ready. A `Wake` follows when there are more.
    pub fn runs(&self, language: &str, code: &str) -> Vec<Runs> {
        if language.is_empty() {
            return Vec::new();
        }
        let keys: Vec<_> = keyed(language, code).collect();
        let cache = self.cache.lock();
        let ready: Vec<_> = keys.iter().map_while(|(key, _)| cache.get(key).cloned()).collect();
        if ready.len() < keys.len() {
            self.missed.set(true);
            let worker = self.worker.get_or_init(|| {
                let (sender, requests) = mpsc::channel();
                let cache = self.cache.clone();
                let inbox = self.inbox.clone();
                std::thread::spawn(move || work(&requests, &cache, &inbox));
                sender
            });
            let _ = worker.send((language.to_owned(), code.to_owned()));
        }
        ready
    }
}

fn work(requests: &mpsc::Receiver<(String, String)>, cache: &Cache, inbox: &Inbox) {
    let syntaxes = two_face::syntax::extra_newlines();
    let colors: Vec<_> = COLORS
        .iter()
        .filter_map(|(scope, color)| Some((Scope::new(scope).ok()?, *color)))
        .collect();
    let color_of = |stack: &ScopeStack| {
        let mut scopes = stack.as_slice().iter().rev();
        scopes
            .find_map(|scope| colors.iter().find(|(known, _)| known.is_prefix_of(*scope)))
            .map_or("", |(_, color)| *color)
    };
    let are_cached =
        |lines: &[(u64, &str)]| lines.iter().all(|(key, _)| cache.lock().contains_key(key));
    let mut last: Option<(u64, ParseState, ScopeStack)> = None;
    for (language, code) in requests {
        let lines: Vec<_> = keyed(&language, &code).collect();
        if are_cached(&lines) {
            continue;
        }
        let resumed = last.take().and_then(|(done, parser, stack)| {
            let start = lines.iter().position(|(key, _)| *key == done)? + 1;
            are_cached(&lines[..start]).then_some((start, parser, stack))
        });
        let syntax = || {
            syntaxes
                .find_syntax_by_token(&language)
                .unwrap_or_else(|| syntaxes.find_syntax_plain_text())
        };
        let (start, mut parser, mut stack) =
            resumed.unwrap_or_else(|| (0, ParseState::new(syntax()), ScopeStack::new()));
        for (key, line) in &lines[start..] {
            let changes = if line.len() > LONGEST_LINE {
                Vec::new()
            } else {
                parser.parse_line(line, &syntaxes).unwrap_or_default()
            };
            let mut runs = Vec::new();
            for (at, change) in changes {
                runs.push((at.min(line.len() - 1), color_of(&stack)));
                let _ = stack.apply(&change);
            }
            runs.push((line.len() - 1, color_of(&stack)));
            runs.dedup_by(|later, earlier| {
                (later.1 == earlier.1).then(|| earlier.0 = later.0).is_some()
            });
            cache.lock().insert(*key, runs.into());
        }
        last = lines.last().map(|(key, _)| (*key, parser, stack));
        inbox.post(Mail::Wake);
    }
}
