//! Finding secrets in text, and putting a mask in their place.
//!
//! A secret is either a value that qi has learnt, or text of a well-known shape. Guessing from
//! randomness alone is turned down: it would mask hashes, ids and test data, and the model could no
//! longer work on them.

mod colours;
mod entries;
mod filter;
mod known;
mod looks;
mod shapes;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use parking_lot::{Mutex, RwLock};
use serde_json::Value;

use self::colours::Plain;
use self::entries::is_env_file;
pub use self::entries::may_hold_secrets;
pub use self::filter::Filter;
use self::known::Known;
use super::credentials::is_secret_header;
use super::{Config, environment};
use crate::base::{files, text};

/// A larger file is not searched for values to learn.
const FILE_LIMIT: u64 = 1 << 20;
/// The search for files with secrets ends after this many names.
const WALK_LIMIT: usize = 20_000;
/// These folders are large, and hold other people's files.
const FOREIGN_FOLDERS: &[&str] =
    &[".git", "node_modules", ".venv", "venv", "target", "vendor", "__pycache__"];

static ALL: Mutex<Vec<Weak<Secrets>>> = Mutex::new(Vec::new());

/// The secrets that qi knows of.
#[derive(Default)]
pub struct Secrets {
    known: RwLock<Known>,
    /// The variables that hold a provider's key.
    key_variables: RwLock<BTreeSet<OsString>>,
    /// The size and time that each file or folder had when it was last searched.
    searched: Mutex<HashMap<PathBuf, (u64, SystemTime)>>,
    /// The project's folders and `.env` files, which are searched again whenever they change.
    watched: Mutex<BTreeSet<PathBuf>>,
    /// The folders that have been searched to their depth.
    walked: Mutex<BTreeSet<PathBuf>>,
}

impl Secrets {
    /// What stands in a secret's place.
    pub const MASK: &str = "[key hidden by qi]";

    /// Makes the secrets of a new engine, which [`Self::hide_for_all`] then masks too.
    pub fn shared() -> Arc<Self> {
        let secrets = Arc::new(Self::default());
        let mut all = ALL.lock();
        all.retain(|others| others.strong_count() > 0);
        all.push(Arc::downgrade(&secrets));
        secrets
    }

    /// Masks the secrets of every engine in the process, for text that belongs to none of them.
    pub fn hide_for_all(text: &str) -> String {
        let all: Vec<_> = ALL.lock().iter().filter_map(Weak::upgrade).collect();
        let hide = |text: &str| {
            let hidden = Self::default().hide(text).into_owned();
            all.iter().fold(hidden, |hidden, secrets| secrets.hide(&hidden).into_owned())
        };
        let mut hidden = hide(text);
        // A log quotes its fields, some of them twice, which escapes a secret's quotes and
        // backslashes.
        let mut unescaped = hidden.clone();
        for _ in 0..2 {
            unescaped = unescaped.replace("\\\\", "\\").replace("\\\"", "\"");
            let masked = hide(&unescaped);
            if masked != unescaped {
                hidden.clone_from(&masked);
                unescaped = masked;
            }
        }
        hidden
    }

    /// Learns the providers' keys, the secrets in the environment, and those in the project's
    /// `.env` files.
    pub fn learn_from(&self, config: &Config) {
        self.learn_provider_keys(config);
        for (name, value) in config.env.variables() {
            if let (Some(name), Some(value)) = (name.to_str(), value.to_str()) {
                entries::learn_variable(&mut self.known.write(), name, value);
            }
        }
        let paths = &config.paths;
        let folders = paths.cwd.ancestors().take_while(|folder| folder.starts_with(paths.top()));
        self.watched.lock().extend(folders.map(Path::to_owned));
        self.refresh();
    }

    fn learn_provider_keys(&self, config: &Config) {
        let mut names = Vec::new();
        let mut keys = Vec::from_iter(config.options.api_key.clone());
        for provider in config.catalog.providers() {
            names.extend(provider.key_variables.iter().map(|name| (*name).to_owned()));
            let headers = provider
                .models
                .if_built()
                .iter()
                .flat_map(|model| &model.headers)
                .chain(&provider.template.headers);
            let secret_headers =
                headers.filter(|(name, _)| is_secret_header(name)).map(|(_, value)| value);
            for reference in
                provider.api_key.iter().chain(secret_headers).filter(|text| !text.starts_with('!'))
            {
                names.extend(environment::referenced(reference));
                keys.extend(config.env.interpolate(reference));
            }
        }
        keys.extend(names.iter().filter_map(|name| config.env.get(name)).map(str::to_owned));
        for name in config.credentials.stored_names() {
            let key = config.credentials.stored(name).unwrap_or_default();
            keys.extend(config.credentials.stored_refresh_token(name).map(str::to_owned));
            if config.catalog.provider(name).is_ok() {
                keys.push(key.to_owned());
            } else {
                self.learn(key);
            }
        }
        let keys: Vec<_> = keys.iter().filter_map(|key| real_key(key)).collect();
        for key in &keys {
            self.learn(key);
        }
        let copies =
            config.env.variables().filter(|(_, value)| keys.iter().any(|key| *value == key));
        let mut variables = self.key_variables.write();
        variables.extend(copies.map(|(name, _)| name.clone()));
        variables.extend(names.into_iter().map(OsString::from));
    }

    /// Learns a value that is known to be a key.
    pub fn learn(&self, key: &str) {
        if let Some(key) = real_key(key) {
            self.known.write().add(key);
        }
    }

    /// Learns from the watched folders and files that have changed.
    pub fn refresh(&self) {
        let watched = self.watched.lock().clone();
        for path in &watched {
            self.learn_path(path);
        }
    }

    /// Learns the secret entries of an `.env` file and the private keys in any file, so that a part
    /// of the file is masked like the whole. In a folder it looks for `.env` files and key files.
    pub fn learn_path(&self, path: &Path) {
        let Ok(metadata) = path.metadata() else { return };
        let stamp = (metadata.len(), metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH));
        if self.searched.lock().get(path) == Some(&stamp) {
            return;
        }
        if metadata.is_dir() {
            for entry in path.read_dir().into_iter().flatten().flatten() {
                if may_hold_secrets(&entry.file_name()) && entry.path().is_file() {
                    self.learn_path(&entry.path());
                }
            }
        } else if let Ok(bytes) = files::read_bytes(path, FILE_LIMIT) {
            if path.file_name().is_some_and(is_env_file) {
                let learn = if path.ends_with(".pgpass") {
                    entries::learn_postgres_file
                } else {
                    entries::learn_file
                };
                learn(&mut self.known.write(), &text::decode(&bytes));
                self.watched.lock().insert(path.to_owned());
            }
            for line in shapes::private_key_lines(&bytes) {
                self.learn(&String::from_utf8_lossy(&bytes[line]));
            }
        }
        // This comes last, so that a parallel call does not go on before the values are known.
        self.searched.lock().insert(path.to_owned(), stamp);
    }

    /// Learns once from the files below a folder, shallow ones first, since a command such as
    /// `grep -r` can print files that it does not name.
    pub fn learn_below(&self, top: &Path) {
        let mut walked = self.walked.lock();
        if !walked.insert(top.to_owned()) {
            return;
        }
        let mut folders = VecDeque::from([top.to_owned()]);
        let mut names_seen = 0;
        while names_seen < WALK_LIMIT
            && let Some(folder) = folders.pop_front()
        {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                names_seen += 1;
                let name = entry.file_name();
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    if may_hold_secrets(&name) {
                        self.learn_path(&entry.path());
                    }
                } else if !FOREIGN_FOLDERS.iter().any(|foreign| name == *foreign) {
                    folders.push_back(entry.path());
                }
            }
        }
    }

    /// Whether a variable holds a provider's key, which commands do not inherit.
    pub fn is_key_variable(&self, name: &OsString) -> bool {
        self.key_variables.read().contains(name)
    }

    /// Where the secrets are, in order and with no overlap.
    pub fn find(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let search = |bytes: &[u8]| {
            let mut found = shapes::find(bytes);
            found.extend(self.known.read().find(bytes));
            found
        };
        let mut found = search(bytes);
        if let Some(plain) = Plain::of(bytes) {
            let places = search(&plain.bytes).into_iter().filter(|place| !place.is_empty());
            found.extend(places.map(|place| plain.place_in_original(place)));
        }
        found.sort_unstable_by_key(|place| place.start);
        found.dedup_by(|next, previous| {
            let overlaps = next.start < previous.end;
            if overlaps {
                previous.end = previous.end.max(next.end);
            }
            overlaps
        });
        found
    }

    pub fn hide_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let found = self.find(bytes);
        if found.is_empty() {
            return bytes.into();
        }
        let mut hidden = Vec::with_capacity(bytes.len());
        let mut copied = 0;
        for place in found {
            hidden.extend_from_slice(&bytes[copied..place.start]);
            hidden.extend_from_slice(Self::MASK.as_bytes());
            copied = place.end;
        }
        hidden.extend_from_slice(&bytes[copied..]);
        hidden.into()
    }

    /// Masks the secrets in a text. Whoever shortens a text must do this first, or half a secret
    /// would get through.
    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.hide_bytes(text.as_bytes()) {
            Cow::Borrowed(_) => text.into(),
            Cow::Owned(hidden) => String::from_utf8_lossy(&hidden).into_owned().into(),
        }
    }

    pub fn hide_in(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Cow::Owned(hidden) = self.hide(text) {
                    *text = hidden;
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.hide_in(item);
                }
            }
            Value::Object(map) => {
                for item in map.values_mut() {
                    self.hide_in(item);
                }
            }
            _ => {}
        }
    }
}

/// Placeholders such as `none` or `ollama` are ordinary words, and hiding them would garble text.
fn real_key(key: &str) -> Option<&str> {
    Some(key.trim().trim_start_matches("Bearer ")).filter(|key| key.len() >= 12)
}
