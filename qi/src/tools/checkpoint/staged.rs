//! Finding out whether a run changed what is staged in git.
//!
//! The index's time cannot tell, since `git status` rewrites the file too.

use ring::digest::{Context as Hasher, SHA256};
use serde::{Deserialize, Serialize};

use super::facts::Facts;
use super::git::read_index;
use super::record::StoredPath;

/// What git's index held when a checkpoint was taken.
#[derive(Serialize, Deserialize)]
pub struct Staged {
    pub path: StoredPath,
    facts: Option<Facts>,
    is_sha256: bool,
    digest: Vec<u8>,
}

impl Staged {
    pub fn new(index: &gix_index::File) -> Self {
        Self {
            path: index.path().into(),
            facts: Facts::at(index.path()),
            is_sha256: index.object_hash() == gix_index::hash::Kind::Sha256,
            digest: digest(index),
        }
    }

    /// The index's facts as they are now, if it holds something else than it did.
    pub fn changed(&self) -> Option<Facts> {
        let now = Facts::at(&self.path)?;
        if Some(now) == self.facts {
            return None;
        }
        let index = read_index(&self.path, self.is_sha256)?;
        (digest(&index) != self.digest).then_some(now)
    }
}

fn digest(index: &gix_index::File) -> Vec<u8> {
    let mut hasher = Hasher::new(&SHA256);
    for entry in index.entries() {
        hasher.update(entry.path(index));
        hasher.update(&[0, entry.stage_raw() as u8]);
        hasher.update(&entry.mode.bits().to_le_bytes());
        hasher.update(entry.id.as_bytes());
    }
    hasher.finish().as_ref().to_vec()
}
