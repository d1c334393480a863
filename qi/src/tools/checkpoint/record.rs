//! What one run changed. These types are a stored format, which spec/checkpoints.md describes.

use std::ffi::OsString;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::facts::{Facts, Identity, Kind, Moment, Owner};

pub const FORMAT: u64 = 2;

/// A path that can be stored even if it is not UTF-8. In JSON it is a string wherever it can be.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StoredPath(PathBuf);

impl From<&Path> for StoredPath {
    fn from(path: &Path) -> Self {
        Self(path.to_owned())
    }
}

impl Deref for StoredPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Serialize for StoredPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.to_str() {
            Some(text) if serializer.is_human_readable() => text.serialize(serializer),
            _ => self.0.as_os_str().serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for StoredPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            Text(String),
            Bytes(OsString),
        }
        if !deserializer.is_human_readable() {
            return OsString::deserialize(deserializer).map(|path| Self(path.into()));
        }
        Ok(Self(match Written::deserialize(deserializer)? {
            Written::Text(text) => text.into(),
            Written::Bytes(bytes) => bytes.into(),
        }))
    }
}

/// What is at a path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub kind: Kind,
    /// The mode is `None` for a link, and where the mode is not known.
    pub mode: Option<u32>,
    pub owner: Option<Owner>,
    /// The name of the copy of its content or target, if the store has one.
    pub object: Option<String>,
    pub size: u64,
    pub modified: Moment,
    /// Another name of the same file.
    pub hard_link: Option<StoredPath>,
}

impl State {
    pub(super) fn new(facts: &Facts, object: Option<String>) -> Self {
        Self {
            kind: facts.kind,
            mode: (facts.kind != Kind::Link).then_some(facts.mode),
            owner: Some(facts.owner),
            object,
            size: facts.size,
            modified: facts.modified,
            hard_link: None,
        }
    }

    /// Where there is no copy to compare, the size and the time of the last write stand for the
    /// content.
    pub(super) fn has_same_content(&self, other: &Self) -> bool {
        match (&self.object, &other.object) {
            _ if self.kind != other.kind => false,
            _ if self.kind == Kind::Folder => true,
            (Some(own), Some(others)) => own == others,
            _ => self.size == other.size && self.modified == other.modified,
        }
    }
}

/// Whether two states agree. `None` stands for "nothing there".
pub(super) fn is_same(a: Option<&State>, b: Option<&State>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => {
            a.has_same_content(b) && a.mode.zip(b.mode).is_none_or(|(a, b)| a == b)
        }
        _ => a.is_none() && b.is_none(),
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub path: StoredPath,
    pub before: Option<State>,
    pub after: Option<State>,
    /// Whether the file itself was changed, under all its names, and not replaced by another.
    pub in_place: bool,
}

impl Change {
    pub fn is_only_a_folder(&self) -> bool {
        self.before.iter().chain(&self.after).all(|state| state.kind == Kind::Folder)
    }
}

/// Something that has no copy, and that the run moved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Move {
    pub from: StoredPath,
    pub to: StoredPath,
    pub identity: Identity,
}

/// Why a path is not put back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    #[error(
        "it was deleted, and there is no copy, as it is very large, special or among many ignored \
         files"
    )]
    Deleted,
    #[error(
        "it was changed, and there is no copy, as it is very large, special or among many ignored \
         files"
    )]
    Changed,
    #[error("it existed elsewhere before the prompt, so it is kept")]
    MovedIn,
    #[error("it is new, but may hold what was lost, so it is kept")]
    MayHoldLostData,
    #[error("it is new, but a repository, special or a large ignored folder, so it is kept")]
    NotListed,
    #[error("a folder has its place, and holds something that is kept")]
    Occupied,
    #[error("someone else changed it while no tool was running")]
    NotTheRuns,
    #[error("it could no longer be read, so what is in it is left as it is")]
    Unreadable,
    #[error("its branches, commits, hooks or settings changed, and undo leaves git alone")]
    Repository,
    #[error("what is staged changed, and undo leaves git alone; see `git status`")]
    Staged,
    #[error("it is a cache, which was changed and is left as it is")]
    Cache,
    #[error("{0}")]
    Failed(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Skipped {
    pub path: StoredPath,
    pub reason: Reason,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub version: u64,
    /// The ids of the user's messages in the run, in order.
    pub messages: Vec<String>,
    /// These are in path order, so a folder comes before what is in it.
    pub changes: Vec<Change>,
    pub moves: Vec<Move>,
    pub skipped: Vec<Skipped>,
    /// These folders were not looked into. Undo looks whether the run touched them.
    pub unlisted: Vec<StoredPath>,
    pub time: Range<Moment>,
    /// Nothing of the run was at work in these parts of its time.
    pub pauses: Vec<Range<Moment>>,
}

impl Record {
    /// Whether the last change to a file fell in a pause of the run.
    pub(super) fn is_in_pause(&self, facts: &Facts) -> bool {
        self.pauses
            .iter()
            .any(|pause| pause.start < facts.changed && facts.changed.at_the_latest() < pause.end)
    }

    /// The files, and the folders with no copy, that undo would put back.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let changed = self
            .changes
            .iter()
            .filter(|change| !change.is_only_a_folder())
            .map(|change| &*change.path);
        changed.chain(self.moves.iter().map(|moved| &*moved.from))
    }
}
