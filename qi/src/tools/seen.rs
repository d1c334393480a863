//! What the model has seen of a file, so that it cannot overwrite what it has not seen.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::Context;
use crate::base::{files, stable_hash};
use crate::message::Sighting;

/// A larger file is told by its size and time, so that reading a few of its lines stays quick.
const HASHED_SIZE: u64 = 4 << 20;

/// The files that a run and its children have saved.
#[derive(Default)]
pub struct Written(pub(super) Mutex<HashSet<PathBuf>>);

/// A note of how a file is now. Take it before reading the file, so that a change in between is not
/// missed.
pub fn sighting(real: &Path) -> Option<Sighting> {
    let metadata = real.metadata().ok().filter(|metadata| metadata.is_file())?;
    let version = if metadata.len() <= HASHED_SIZE {
        format!("{:016x}", stable_hash(&files::read_bytes(real, HASHED_SIZE).ok()?))
    } else {
        let modified = metadata.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
        format!("{} {}", metadata.len(), modified.as_nanos())
    };
    Some(Sighting { path: real.to_string_lossy().into_owned(), version, warned: false })
}

/// Whether the model has seen a file, and it has changed since.
pub(super) fn is_outdated(real: &Path, context: &Context<'_>) -> bool {
    (context.last_seen)(real)
        .is_some_and(|seen| sighting(real).is_none_or(|now| now.version != seen.version))
}
