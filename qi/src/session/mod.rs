//! A session: a tree of entries in an append-only JSONL file. spec/session.md gives the format.
//!
//! Only the tree's shape is kept in memory. Entries are read back from the file when they are
//! wanted, so a long session costs no more memory than its current context.

mod choice;
pub mod entry;
pub mod export;
mod history;
mod load;
mod log;
mod owners;
pub mod store;
mod transcript;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::choice::{SessionChoice, Source};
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
    /// How many of its first entries are copies from that session, which has paid for them.
    #[serde(rename = "inheritedEntries", skip_serializing_if = "Option::is_none")]
    pub inherited: Option<usize>,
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
    pub id: CompactString,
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
    /// The node that the next entry will follow.
    position: Option<NodeId>,
    name: Option<String>,
    /// Where the name was last written, if not in the header.
    name_offset: Option<u64>,
    labels: HashMap<String, Label>,
    pub warnings: Vec<String>,
}

/// Reads on all cores when there are enough items to pay for the threads, keeping their order.
fn spread<'a, T: Sync, R: Send>(
    items: &'a [T],
    work: impl Fn(&'a T) -> Option<R> + Sync,
) -> Vec<R> {
    crate::base::parallel::filter_map(items, 256, work)
}

fn now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

impl Session {
    /// A new session. With a folder it is saved there, once it holds a message or [`Self::save`] is
    /// called.
    pub fn new(cwd: &Path, folder: Option<&Path>, id: Option<&str>) -> Self {
        let id = id.map_or_else(new_id, str::to_owned);
        let created_at = now();
        let path = folder.map(|folder| {
            folder.join(format!("{}_{id}.jsonl", created_at.replace(['-', ':', 'Z'], "")))
        });
        let cwd = Some(cwd.to_string_lossy().into_owned());
        let header = Header {
            kind: "session".into(),
            version: FORMAT.into(),
            id,
            created_at,
            cwd,
            ..Header::default()
        };
        Self::empty(header, path, Log::memory())
    }

    fn empty(header: Header, path: Option<PathBuf>, log: Log) -> Self {
        Self {
            name: as_name(header.title.clone()),
            header,
            path,
            log,
            nodes: Default::default(),
            position: None,
            name_offset: None,
            labels: Default::default(),
            warnings: Default::default(),
        }
    }

    fn add(&mut self, node: Node) {
        self.position = Some(self.nodes.len());
        self.nodes.push(node);
    }

    /// Names, labels and the preview hold for the whole file, whatever branch they were written on.
    fn note(&mut self, entry: &Entry, span: Span) {
        match entry {
            Entry::Name(name) => {
                (self.name, self.name_offset) = (as_name(Some(name.clone())), Some(span.offset))
            }
            Entry::Label { target, label: Some(label) } => {
                self.labels.insert(target.clone(), label.clone());
            }
            Entry::Label { target, label: None } => {
                self.labels.remove(target);
            }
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
        if matches!(entry.kind(), Kind::User | Kind::Assistant | Kind::Name) {
            self.save()?;
        }
        Ok(self.nodes.len() - 1)
    }

    fn cannot_save(&self) -> String {
        format!(
            "cannot save the session to {}",
            self.path.as_deref().unwrap_or(Path::new("memory")).display()
        )
    }

    /// Creates the file if it does not exist yet.
    pub fn save(&mut self) -> Result<()> {
        if self.log.is_file() {
            return Ok(());
        }
        let Some(path) = self.path.as_ref() else { return Ok(()) };
        self.header.title = Some(self.name.clone().unwrap_or_default());
        let header = serde_json::to_vec(&self.header)?;
        self.log.move_to_file(path, &header).with_context(|| self.cannot_save())?;
        self.name_offset = None;
        Ok(())
    }

    /// Writes the file again if a command has deleted it. Returns whether that was needed.
    pub fn rewrite_if_deleted(&mut self) -> Result<bool> {
        let Some(path) = self.path.as_ref().filter(|path| self.log.is_file() && !path.exists())
        else {
            return Ok(false);
        };
        self.log.copy_to(path).with_context(|| self.cannot_save())?;
        Ok(true)
    }

    /// Lists read only the two ends of each file, so a name that has drifted from the end is
    /// written again.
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
        if self.log.is_file() { self.path() } else { None }
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn find(&self, id: &str) -> Option<NodeId> {
        self.nodes.iter().rposition(|node| node.id == id)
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
        let mut path: Vec<_> =
            std::iter::successors(leaf, |node| self.nodes[*node].parent).collect();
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

    /// An entry with every field that it was written with, and the id and parent that it has in the
    /// tree.
    pub fn json(&self, node: NodeId) -> Result<Value> {
        let line = self.line(node)?;
        // A `Value` has limits of depth and magnitude that JSON has not.
        let as_text = |_| json!({"type": "unknown", "line": String::from_utf8_lossy(&line)});
        let mut json = serde_json::from_slice(&line).unwrap_or_else(as_text);
        json["id"] = (*self.nodes[node].id).into();
        json["parentId"] = self.parent_id(node).into();
        Ok(json)
    }

    fn parent_id(&self, node: NodeId) -> Option<&str> {
        self.nodes[node].parent.map(|parent| &*self.nodes[parent].id)
    }

    /// The latest entry of a kind on the active branch.
    pub fn latest(&self, kind: Kind) -> Result<Option<Entry>> {
        let mut upward = std::iter::successors(self.position, |node| self.nodes[*node].parent);
        upward.find(|node| self.nodes[*node].kind == kind).map(|node| self.entry(node)).transpose()
    }
}
