//! Building a session's tree from lines: those of its file, or those of another session.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use compact_str::CompactString;
use indexmap::IndexMap;
use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

use super::log::{Log, Span};
use super::{Entry, FORMAT, Header, Kind, Node, NodeId, Session, as_name, store};
use crate::base::text;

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
    /// Returns `None` for a damaged line.
    fn parse(line: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(line).ok().filter(|text| text.starts_with('{'))?;
        // Text goes to the provider as it was saved, and half a surrogate pair would get every
        // request refused.
        static ESCAPE: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(b"\\u"));
        if ESCAPE.find_iter(line).any(|at| matches!(line.get(at + 2), Some(b'd' | b'D'))) {
            serde_json::from_str::<serde_json::Value>(text).ok()?;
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

/// Finds parents by id. It is filled only as far as the last branching point, and most sessions
/// have none.
#[derive(Default)]
struct Ids {
    known: HashMap<CompactString, NodeId>,
    seen: usize,
}

impl Ids {
    fn find(&mut self, nodes: &[Node], id: &str) -> Option<NodeId> {
        self.known.extend((self.seen..nodes.len()).map(|node| (nodes[node].id.clone(), node)));
        self.seen = nodes.len();
        self.known.get(id).copied()
    }
}

impl Session {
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
        let mut number = 0;
        let mut damaged = Vec::new();
        let mut ids = Ids::default();
        while let Some((line, span)) = lines
            .next()
            .with_context(|| format!("cannot read line {} of {}", number + 1, path.display()))?
        {
            number += 1;
            match Envelope::parse(line) {
                _ if line.is_empty() => {}
                Some(envelope) if envelope.kind == "session" && session.header.kind.is_empty() => {
                    session.header = Header::parse(line).unwrap_or_default();
                    session.name = as_name(session.header.title.clone());
                }
                Some(envelope) => session.index(&envelope, line, span, number, &mut ids),
                None => damaged.push(number.to_string()),
            }
        }
        if session.header.kind.is_empty() {
            if !session.nodes.iter().any(|node| node.kind == Kind::User) {
                bail!(
                    "{} is not a qi session: no line of it is a session header or a prompt",
                    path.display()
                );
            }
            session.header.kind = "session".into();
            session.header.id = store::id_of(path).to_owned();
        }
        if let Some(version) = session.header.version.as_u64().filter(|version| *version > FORMAT) {
            bail!("{} is in session format {version}, which needs a newer qi", path.display());
        }
        if !damaged.is_empty() {
            let count = text::count(damaged.len(), "damaged line");
            let lines = text::one_line(&damaged.join(", "), 60);
            session.warnings.push(format!(
                "{}: skipped {count} (line {lines}); the rest is whole",
                path.display()
            ));
        }
        Ok(session)
    }

    fn index(
        &mut self,
        envelope: &Envelope<'_>,
        line: &[u8],
        span: Span,
        number: usize,
        ids: &mut Ids,
    ) {
        // Format 1 has no ids. Numbering by line gives the same ones on every read, so the file
        // need not change.
        let id = string(envelope.id).unwrap_or_else(|| format!("{number:012x}").into());
        let previous = self.nodes.len().checked_sub(1);
        let parent = envelope.parent.and_then(|_| match string(envelope.parent) {
            Some(named) if previous.is_some_and(|previous| *self.nodes[previous].id != *named) => {
                ids.find(&self.nodes, &named).or(previous)
            }
            // An entry whose parent was lost follows the one before it, so a torn line costs only
            // itself.
            _ => previous,
        });
        let kind = Kind::of(&envelope.kind, &string(envelope.role).unwrap_or_default());
        if matches!(kind, Kind::Name | Kind::Label)
            || (kind == Kind::User && self.header.preview.is_none())
        {
            self.note(&Entry::parse(line), span);
        }
        self.add(Node { id: id.into(), parent, kind, span });
    }

    /// An entry's line for another file, in which its id and parent cannot be told from its place.
    fn portable_line(&self, node: NodeId) -> Result<Vec<u8>> {
        let line = self.line(node)?;
        let id = &*self.nodes[node].id;
        let parent = self.parent_id(node);
        let envelope: Envelope<'_> = serde_json::from_slice(&line)?;
        if string(envelope.id).as_deref() == Some(id)
            && string(envelope.parent).as_deref() == parent
        {
            return Ok(line);
        }
        let mut fields: IndexMap<String, Box<RawValue>> = serde_json::from_slice(&line)?;
        fields.extend([
            ("id".into(), to_raw_value(id)?),
            ("parentId".into(), to_raw_value(&parent)?),
        ]);
        Ok(serde_json::to_vec(&fields)?)
    }

    /// A new, saved session that holds copies of `nodes`, ids and all.
    pub fn copy(
        &self,
        nodes: &[NodeId],
        cwd: &Path,
        folder: Option<&Path>,
        name: Option<&str>,
    ) -> Result<Self> {
        let mut copy = Self::new(cwd, folder, None);
        copy.header.parent = self.file().map(|path| path.to_string_lossy().into_owned());
        copy.header.inherited = Some(nodes.len());
        let mut ids = Ids::default();
        for node in nodes {
            let line = self.portable_line(*node)?;
            let span = copy.log.append(line.clone())?;
            copy.index(&serde_json::from_slice(&line)?, &line, span, 0, &mut ids);
        }
        for (node, copied) in nodes.iter().zip(0..) {
            let label = self.label(*node);
            if label.map(|label| &label.text) != copy.label(copied).map(|label| &label.text) {
                copy.append(&Entry::Label {
                    target: self.nodes[*node].id.to_string(),
                    label: label.cloned(),
                })?;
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
