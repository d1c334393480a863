//! The folder of sessions: listing, searching and finding, without reading more of each file than
//! is needed.

use std::fs::{DirEntry, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::SearcherBuilder;
use memchr::memmem::Finder;

use super::log::{Lines, Log, read_at};
use super::{Entry, Header, Session, as_name, owners, preview, spread};
use crate::base::{files, stable_hash};
use crate::config::Config;

/// How much of each end of a file a listing reads.
const HEAD: usize = 4 << 10;
pub(super) const TAIL: u64 = 16 << 10;

#[derive(Clone, Debug)]
pub struct Listing {
    pub path: PathBuf,
    pub header: Header,
    pub name: Option<String>,
    pub modified: SystemTime,
    pub bytes: u64,
}

impl Listing {
    /// Its name, or else how it began.
    pub fn title(&self) -> &str {
        self.name.as_deref().or(self.header.preview.as_deref()).unwrap_or("(empty)")
    }

    pub fn is_from(&self, cwd: &Path) -> bool {
        self.header.cwd.as_deref().is_some_and(|own| Path::new(own) == cwd)
    }
}

/// The id in a file's name, which is `<time>_<id>.jsonl`.
pub fn id_of(path: &Path) -> &str {
    let stem = path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
    stem.split_once('_').map_or(stem, |(_, id)| id)
}

fn entries(folder: &Path) -> Vec<DirEntry> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    all.filter(|entry| {
        entry.file_name().as_encoded_bytes().ends_with(b".jsonl")
            && entry
                .file_type()
                .is_ok_and(|kind| kind.is_file() || (kind.is_symlink() && entry.path().is_file()))
    })
    .collect()
}

fn entries_from(folder: &Path, cwd: &Path) -> Vec<DirEntry> {
    owners::of(folder, entries(folder), cwd, origin)
}

/// The directory in which a session began.
fn origin(path: &Path) -> Option<PathBuf> {
    Some(read_head(&mut File::open(path).ok()?, &mut [0; HEAD])?.0.cwd.unwrap_or_default().into())
}

fn read_head<'a>(file: &mut File, buffer: &'a mut [u8; HEAD]) -> Option<(Header, &'a [u8])> {
    let length = file.read(buffer).ok()?;
    let head = &buffer[..length];
    // The slow way is for a header that is very long, or has a byte-order mark or blank lines
    // before it.
    let header = Header::parse(first_line(head))
        .or_else(|| Header::parse(Lines::of(file).ok()?.next_filled()?));
    Some((header?, head))
}

fn first_line(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(b'\n', bytes).unwrap_or(bytes.len())]
}

fn last_name(bytes: &[u8]) -> Option<String> {
    static START: LazyLock<Finder<'_>> =
        LazyLock::new(|| Finder::new(b"\n{\"type\":\"session_info\""));
    let at = START.find_iter(bytes).last()?;
    if let Entry::Name(name) = Entry::parse(first_line(&bytes[at + 1..])) {
        Some(name)
    } else {
        None
    }
}

/// Finds the first prompt of a file whose header was written before it.
fn first_prompt(file: &File) -> Option<String> {
    let mut lines = Lines::of(file).ok()?;
    std::iter::from_fn(|| lines.next_filled().map(Entry::parse))
        .take(50)
        .find_map(|entry| preview(&entry))
}

fn describe(path: PathBuf) -> Option<Listing> {
    let mut file = File::open(&path).ok()?;
    let metadata = file.metadata().ok()?;
    let mut buffer = [0; HEAD];
    let (mut header, head) = read_head(&mut file, &mut buffer)?;
    let mut tail = Vec::new();
    if metadata.len() > HEAD as u64 {
        tail.resize(metadata.len().min(TAIL) as usize, 0);
        read_at(&file, metadata.len().saturating_sub(TAIL), &mut tail).ok()?;
    }
    // A copy's header has the name that it was made with, which is newer than any at its start.
    let name = last_name(if tail.is_empty() { head } else { &tail })
        .or_else(|| as_name(header.title.clone()))
        .or_else(|| last_name(head));
    let name = as_name(name);
    if name.is_none() && header.preview.is_none() {
        header.preview = first_prompt(&file);
    }
    Some(Listing { path, header, name, modified: metadata.modified().ok()?, bytes: metadata.len() })
}

/// Every session, newest first.
pub fn list(folder: &Path) -> Vec<Listing> {
    newest_first(&entries(folder))
}

/// The sessions that were started in `cwd`, newest first.
pub fn list_from(folder: &Path, cwd: &Path) -> Vec<Listing> {
    let mut sessions = newest_first(&entries_from(folder, cwd));
    sessions.retain(|session| session.is_from(cwd));
    sessions
}

fn newest_first(entries: &[DirEntry]) -> Vec<Listing> {
    let mut all = spread(entries, |entry| describe(entry.path()));
    all.sort_unstable_by(|a, b| {
        (b.modified, b.path.as_os_str()).cmp(&(a.modified, a.path.as_os_str()))
    });
    all
}

/// The sessions whose name or conversation holds `words`, in any letter case.
pub fn search(sessions: &[Listing], words: &str) -> Result<Vec<Listing>> {
    let escaped = serde_json::to_string(words)?;
    let matcher = RegexMatcherBuilder::new()
        .case_insensitive(true)
        .fixed_strings(true)
        .build(&escaped[1..escaped.len() - 1])?;
    let words = words.to_lowercase();
    Ok(spread(sessions, |session| {
        let mut found = session.title().to_lowercase().contains(&words);
        // A hit in the raw line may be in a key or an id, so the entry's own text has the last
        // word.
        let confirm = grep_searcher::sinks::Bytes(|_, line| {
            found |= matches!(Entry::parse(line), Entry::Message(message) if message.text().to_lowercase().contains(&words));
            Ok(!found)
        });
        SearcherBuilder::new().build().search_path(&matcher, &session.path, confirm).ok()?;
        found.then(|| session.clone())
    }))
}

/// The file that names the session which was last given a prompt in the working directory.
fn last_used(config: &Config) -> PathBuf {
    let name = format!("{:016x}", stable_hash(config.paths.cwd.as_os_str().as_encoded_bytes()));
    config.paths.agent.join("latest").join(name)
}

/// Remembers which session was used last, for when the files' own times cannot tell.
pub fn note_use(config: &Config, session: &Path) {
    let note = last_used(config);
    let name = session.file_name().unwrap_or_default().as_encoded_bytes();
    // Truncating a file would make some file systems write it out at once.
    let _ = std::fs::remove_file(&note);
    let _ = files::create_private_dir(note.parent().unwrap_or(&note))
        .and_then(|()| std::fs::write(&note, name));
}

/// The most recently changed session that was started in the working directory.
pub fn latest(config: &Config) -> Option<PathBuf> {
    let cwd = &config.paths.cwd;
    let entries = entries_from(&config.session_dir(), cwd);
    let mut by_age =
        spread(&entries, |entry| Some((entry.metadata().ok()?.modified().ok()?, entry)));
    by_age
        .sort_unstable_by(|a, b| b.0.cmp(&a.0).then_with(|| b.1.file_name().cmp(&a.1.file_name())));
    // A time in the future comes from a clock that was wrong, and says nothing of the order.
    if by_age.first().is_some_and(|(modified, _)| *modified > SystemTime::now()) {
        let name = std::fs::read(last_used(config)).unwrap_or_default();
        by_age.sort_by_key(|(_, entry)| entry.file_name().as_encoded_bytes() != name);
    }
    by_age
        .iter()
        .map(|(_, entry)| entry.path())
        .find(|path| origin(path).is_some_and(|began| began == *cwd))
}

/// Finds a session by its path, its id, or the start of its id or file name.
pub fn resolve(folder: &Path, cwd: &Path, reference: &str) -> Result<PathBuf> {
    ensure!(!reference.is_empty(), "name a session by its id or path");
    if cwd.join(reference).is_file() {
        return Ok(cwd.join(reference));
    }
    let paths: Vec<_> = entries(folder).iter().map(DirEntry::path).collect();
    let exact: Vec<_> = paths.iter().filter(|path| id_of(path) == reference).collect();
    let starts = |path: &&PathBuf| {
        id_of(path).starts_with(reference)
            || path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(reference))
    };
    let mut found: Vec<PathBuf> =
        if exact.is_empty() { paths.iter().filter(starts).collect() } else { exact }
            .into_iter()
            .cloned()
            .collect();
    if found.is_empty() {
        let renamed =
            list(folder).into_iter().filter(|session| session.header.id.starts_with(reference));
        found.extend(renamed.map(|session| session.path));
    }
    match &found[..] {
        [path] => Ok(path.clone()),
        [] => bail!("there is no session `{reference}`; see `qi sessions list`"),
        several => {
            let names: Vec<_> =
                several.iter().take(5).filter_map(|path| path.file_stem()?.to_str()).collect();
            bail!("`{reference}` fits {} sessions, such as {}", several.len(), names.join(", "))
        }
    }
}

/// Opens the session of exactly this id, and creates it if there is none.
pub fn open_or_create(folder: &Path, cwd: &Path, id: &str) -> Result<Session> {
    let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    ensure!(
        is_plain && (1..=100).contains(&id.len()),
        "a session id is up to 100 letters, digits, dots, dashes and underscores"
    );
    let locked = files::create_private_dir(folder).and_then(|()| files::lock_dir(folder));
    let _lock = locked.with_context(|| format!("cannot use {}", folder.display()))?;
    if let Some(path) = entries(folder).iter().map(DirEntry::path).find(|path| id_of(path) == id) {
        return Session::open(&path);
    }
    let mut session = Session::new(cwd, Some(folder), Some(id));
    session.save()?;
    Ok(session)
}

/// Deletes a session, unless it is in use or is no session at all.
pub fn remove(path: &Path) -> Result<()> {
    remove_all(&[path.to_owned()])
}

/// Deletes none of them if one is in use or is no session at all.
pub fn remove_all(paths: &[PathBuf]) -> Result<()> {
    // They are not all held at once, since there may be more of them than a process can have open.
    for path in paths {
        Session::open(path)?;
    }
    for path in paths {
        let _held = Log::open(path, true)?;
        std::fs::remove_file(path).with_context(|| format!("cannot delete {}", path.display()))?;
    }
    Ok(())
}
