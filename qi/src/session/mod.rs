//! A session: a tree of entries in an append-only JSONL file. spec/session.md gives the format.
//!
//! Only the tree's shape is kept in memory. Entries are read back from the file when they are wanted, so a long
//! session costs no more memory than its current context.

pub mod entry;
pub mod export;
mod history;
mod log;
mod owners;
pub mod store;

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

pub use self::entry::{Entry, Kind, Summary};
pub use self::history::{History, Item};
use self::log::{Log, Span};
use crate::base::{new_id, text};
use crate::message::Message;

pub const FORMAT: u64 = 3;

/// A node's place in the file, counted in entries.
pub type NodeId = usize;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    #[serde(rename = "type")]
    kind: String,
    pub version: Value,
    pub id: String,
    pub title: Option<String>,
    pub created_at: String,
    pub cwd: Option<String>,
    #[serde(rename = "parentSession", skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// The start of the first prompt, for lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
}

impl Header {
    fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(line).ok().filter(|header| header.kind == "session")
    }
}

/// Early releases of the Python qi called every session `tui`.
fn as_name(title: Option<String>) -> Option<String> {
    title.filter(|title| !title.is_empty() && title != "tui")
}

/// How a prompt begins, for lists.
fn preview(entry: &Entry) -> Option<String> {
    let Entry::Message(message) = entry else { return None };
    matches!(**message, Message::User(_)).then(|| text::one_line(&message.text(), 100))
}

#[derive(Clone, Debug)]
pub struct Node {
    pub id: Box<str>,
    pub parent: Option<NodeId>,
    pub kind: Kind,
    span: Span,
}

#[derive(Clone, Debug)]
pub struct Label {
    pub text: String,
    pub time: String,
}

pub struct Session {
    pub header: Header,
    /// Where it is or will be saved; `None` if it lives in memory only.
    path: Option<PathBuf>,
    log: Log,
    nodes: Vec<Node>,
    ids: HashMap<Box<str>, NodeId>,
    /// The node that the next entry will follow.
    position: Option<NodeId>,
    name: Option<String>,
    /// Where the name was last written, if not in the header.
    name_offset: Option<u64>,
    labels: HashMap<String, Label>,
    pub warnings: Vec<String>,
}

/// What every line has in common, which is all that opening a session needs.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "type", borrow, default)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(rename = "parentId", borrow, default = "absent")]
    parent: Option<&'a RawValue>,
    #[serde(borrow)]
    role: Option<&'a RawValue>,
}

impl<'a> Envelope<'a> {
    /// `None` for a damaged line.
    fn parse(line: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(line).ok().filter(|text| text.starts_with('{'))?;
        // Text goes to the provider as it was saved, and half a surrogate pair would get every request refused.
        static ESCAPE: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(b"\\u"));
        if ESCAPE.find_iter(line).any(|at| matches!(line.get(at + 2), Some(b'd' | b'D'))) {
            serde_json::from_str::<Value>(text).ok()?;
        }
        serde_json::from_str::<Self>(text).ok().filter(|envelope| !envelope.kind.is_empty())
    }
}

/// No `parentId` at all is not the same as a null one.
fn absent<'a>() -> Option<&'a RawValue> {
    Some(RawValue::FALSE)
}

/// The value of a field, if it is a string.
fn string(field: Option<&RawValue>) -> Option<Cow<'_, str>> {
    let json = field?.get();
    let inside = json.strip_prefix('"')?.strip_suffix('"')?;
    if inside.contains('\\') { serde_json::from_str(json).ok() } else { Some(inside.into()) }
}

/// Maps on all cores when there are enough items to pay for the threads, keeping their order.
fn spread<'a, T: Sync, R: Send>(items: &'a [T], work: impl Fn(&'a T) -> Option<R> + Sync) -> Vec<R> {
    if items.len() < 256 {
        return items.iter().filter_map(work).collect();
    }
    let threads = std::thread::available_parallelism().map_or(1, |count| count.get().min(8));
    std::thread::scope(|scope| {
        let parts = items.chunks(items.len().div_ceil(threads));
        let workers: Vec<_> =
            parts.map(|part| scope.spawn(|| part.iter().filter_map(&work).collect::<Vec<_>>())).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

fn now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

impl Session {
    /// A new session. With a folder it is saved there, once it holds a reply or [`Self::save`] is called.
    pub fn new(cwd: &Path, folder: Option<&Path>, id: Option<&str>) -> Self {
        let (id, created_at) = (id.map_or_else(new_id, str::to_owned), now());
        let path = folder.map(|folder| folder.join(format!("{}_{id}.jsonl", created_at.replace(['-', ':', 'Z'], ""))));
        let cwd = Some(cwd.to_string_lossy().into_owned());
        let header =
            Header { kind: "session".into(), version: FORMAT.into(), id, created_at, cwd, ..Header::default() };
        Self::empty(header, path, Log::memory())
    }

    fn empty(header: Header, path: Option<PathBuf>, log: Log) -> Self {
        let (nodes, ids, labels, warnings) = Default::default();
        Self {
            name: as_name(header.title.clone()),
            header,
            path,
            log,
            nodes,
            ids,
            position: None,
            name_offset: None,
            labels,
            warnings,
        }
    }

    /// Opens a session to go on with it. Only one process at a time can.
    pub fn open(path: &Path) -> Result<Self> {
        Self::load(path, Log::open(path, true)?)
    }

    /// Opens a session to look at it, even while another process writes to it.
    pub fn peek(path: &Path) -> Result<Self> {
        Self::load(path, Log::open(path, false)?)
    }

    fn load(path: &Path, log: Log) -> Result<Self> {
        let mut lines = log.lines()?;
        let mut session = Self::empty(Header::default(), Some(path.to_owned()), log);
        let (mut number, mut damaged) = (0, Vec::new());
        while let Some((line, span)) = lines.next().with_context(|| format!("cannot read {}", path.display()))? {
            number += 1;
            match Envelope::parse(line) {
                _ if line.is_empty() => {}
                Some(envelope) if envelope.kind == "session" && session.header.kind.is_empty() => {
                    session.header = Header::parse(line).unwrap_or_default();
                    session.name = as_name(session.header.title.clone());
                }
                Some(envelope) => session.index(&envelope, line, span, number),
                None => damaged.push(number.to_string()),
            }
        }
        if session.header.kind.is_empty() {
            if !session.nodes.iter().any(|node| node.kind == Kind::User) {
                bail!("{} is not a qi session: no line of it is a session header or a prompt", path.display());
            }
            (session.header.kind, session.header.id) = ("session".into(), store::id_of(path).to_owned());
        }
        if let Some(version) = session.header.version.as_u64().filter(|version| *version > FORMAT) {
            bail!("{} is in session format {version}, which needs a newer qi", path.display());
        }
        if !damaged.is_empty() {
            let (count, lines) = (text::count(damaged.len(), "damaged line"), text::one_line(&damaged.join(", "), 60));
            session.warnings.push(format!("{}: skipped {count} (line {lines}); the rest is whole", path.display()));
        }
        Ok(session)
    }

    fn index(&mut self, envelope: &Envelope<'_>, line: &[u8], span: Span, number: usize) {
        // Format 1 has no ids. Numbering by line gives the same ones on every read, so the file need not change.
        let id = string(envelope.id).unwrap_or_else(|| format!("{number:012x}").into());
        let previous = self.nodes.len().checked_sub(1);
        let parent = envelope.parent.and_then(|_| match string(envelope.parent) {
            Some(named) if previous.is_some_and(|previous| *self.nodes[previous].id != *named) => {
                self.find(&named).or(previous)
            }
            // An entry whose parent was lost follows the one before it, so a torn line costs only itself.
            _ => previous,
        });
        let kind = Kind::of(&envelope.kind, &string(envelope.role).unwrap_or_default());
        if matches!(kind, Kind::Name | Kind::Label) || (kind == Kind::User && self.header.preview.is_none()) {
            self.note(&Entry::parse(line), span);
        }
        self.add(Node { id: id.into(), parent, kind, span });
    }

    fn add(&mut self, node: Node) {
        self.position = Some(self.nodes.len());
        self.ids.insert(node.id.clone(), self.nodes.len());
        self.nodes.push(node);
    }

    /// Names, labels and the preview hold for the whole file, whatever branch they were written on.
    fn note(&mut self, entry: &Entry, span: Span) {
        match entry {
            Entry::Name(name) => (self.name, self.name_offset) = (as_name(Some(name.clone())), Some(span.offset)),
            Entry::Label { target, label: Some(label) } => drop(self.labels.insert(target.clone(), label.clone())),
            Entry::Label { target, label: None } => drop(self.labels.remove(target)),
            _ if self.header.preview.is_none() => self.header.preview = preview(entry),
            _ => {}
        }
    }

    /// Adds an entry after the current position, with one write.
    pub fn append(&mut self, entry: &Entry) -> Result<NodeId> {
        let id = new_id();
        let line = entry.to_line(&id, self.position.map(|parent| &*self.nodes[parent].id), &now());
        let span = self.log.append(line).with_context(|| self.cannot_save())?;
        self.note(entry, span);
        self.add(Node { id: id.into(), parent: self.position, kind: entry.kind(), span });
        if matches!(entry.kind(), Kind::Assistant | Kind::Name) {
            self.save()?;
        }
        Ok(self.nodes.len() - 1)
    }

    fn cannot_save(&self) -> String {
        format!("cannot save the session to {}", self.path.as_deref().unwrap_or(Path::new("memory")).display())
    }

    /// Creates the file if it does not exist yet.
    pub fn save(&mut self) -> Result<()> {
        let Some(path) = self.path.as_ref().filter(|_| !self.log.is_file()) else { return Ok(()) };
        self.header.title = Some(self.name.clone().unwrap_or_default());
        let header = serde_json::to_vec(&self.header)?;
        self.log.move_to_file(path, &header).with_context(|| self.cannot_save())?;
        self.name_offset = None;
        Ok(())
    }

    /// Lists read only the two ends of each file, so a name that has drifted from the end is written again.
    pub fn keep_name_listed(&mut self) -> Result<()> {
        if self.name_offset.is_some_and(|offset| self.log.len() - offset > store::TAIL / 2) {
            self.append(&Entry::Name(self.name.clone().unwrap_or_default()))?;
        }
        Ok(())
    }

    pub fn id(&self) -> &str {
        &self.header.id
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Where it is or will be saved.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Its file, once that exists.
    pub fn file(&self) -> Option<&Path> {
        self.path().filter(|_| self.log.is_file())
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn find(&self, id: &str) -> Option<NodeId> {
        self.ids.get(id).copied()
    }

    pub fn label(&self, node: NodeId) -> Option<&Label> {
        self.labels.get(&*self.nodes[node].id)
    }

    pub fn position(&self) -> Option<NodeId> {
        self.position
    }

    /// Makes the next entry a child of `node`, or a new root. Nothing is written until then.
    pub fn jump(&mut self, node: Option<NodeId>) {
        self.position = node;
    }

    /// The nodes from a root down to `leaf`.
    pub fn path_to(&self, leaf: Option<NodeId>) -> Vec<NodeId> {
        let mut path: Vec<_> = std::iter::successors(leaf, |node| self.nodes[*node].parent).collect();
        path.reverse();
        path
    }

    /// The active branch.
    pub fn branch(&self) -> Vec<NodeId> {
        self.path_to(self.position)
    }

    fn line(&self, node: NodeId) -> Result<Vec<u8>> {
        self.log.read(self.nodes[node].span).context("cannot read the session back")
    }

    pub fn entry(&self, node: NodeId) -> Result<Entry> {
        Ok(Entry::parse(&self.line(node)?))
    }

    /// An entry with every field that it was written with, and the id and parent that it has in the tree.
    pub fn json(&self, node: NodeId) -> Result<Value> {
        let line = self.line(node)?;
        // A `Value` has limits of depth and magnitude that JSON has not.
        let as_text = |_| json!({"type": "unknown", "line": String::from_utf8_lossy(&line)});
        let mut json = serde_json::from_slice(&line).unwrap_or_else(as_text);
        (json["id"], json["parentId"]) = ((*self.nodes[node].id).into(), self.parent_id(node).into());
        Ok(json)
    }

    fn parent_id(&self, node: NodeId) -> Option<&str> {
        self.nodes[node].parent.map(|parent| &*self.nodes[parent].id)
    }

    /// An entry's line for another file, in which its id and parent cannot be told from its place.
    fn portable_line(&self, node: NodeId) -> Result<Vec<u8>> {
        let (line, id, parent) = (self.line(node)?, &*self.nodes[node].id, self.parent_id(node));
        let envelope: Envelope<'_> = serde_json::from_slice(&line)?;
        if string(envelope.id).as_deref() == Some(id) && string(envelope.parent).as_deref() == parent {
            return Ok(line);
        }
        let mut fields: IndexMap<String, Box<RawValue>> = serde_json::from_slice(&line)?;
        fields.extend([("id".into(), to_raw_value(id)?), ("parentId".into(), to_raw_value(&parent)?)]);
        Ok(serde_json::to_vec(&fields)?)
    }

    /// The latest entry of a kind on the active branch.
    pub fn latest(&self, kind: Kind) -> Result<Option<Entry>> {
        let mut upward = std::iter::successors(self.position, |node| self.nodes[*node].parent);
        upward.find(|node| self.nodes[*node].kind == kind).map(|node| self.entry(node)).transpose()
    }

    /// A new, saved session that holds copies of `nodes`, ids and all.
    pub fn copy(&self, nodes: &[NodeId], cwd: &Path, folder: Option<&Path>, name: Option<&str>) -> Result<Self> {
        let mut copy = Self::new(cwd, folder, None);
        copy.header.parent = self.file().map(|path| path.to_string_lossy().into_owned());
        for node in nodes {
            let line = self.portable_line(*node)?;
            let span = copy.log.append(line.clone())?;
            copy.index(&serde_json::from_slice(&line)?, &line, span, 0);
        }
        for (node, copied) in nodes.iter().zip(0..) {
            let label = self.label(*node);
            if label.map(|label| &label.text) != copy.label(copied).map(|label| &label.text) {
                copy.append(&Entry::Label { target: self.nodes[*node].id.to_string(), label: label.cloned() })?;
            }
        }
        match name.or(self.name()) {
            Some(name) if copy.name_offset.is_some() && copy.name() != Some(name) => {
                copy.append(&Entry::Name(name.into()))?;
            }
            name => copy.name = name.map(str::to_owned),
        }
        copy.save()?;
        Ok(copy)
    }
}
