//! Which sessions began in a directory.
//!
//! All directories share one folder, and only a file's header says whose it is. A large folder
//! therefore keeps those answers in a cache. It is not an index that writers must maintain: the
//! folder is listed every time, so files that were added or deleted by hand, or by the Python qi,
//! need no care.

use std::collections::HashMap;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use super::spread;
use crate::base::files::{self, Access};
use crate::base::stable_hash;

/// Pairs of little-endian hashes: a file, and its directory.
const CACHE: &str = ".directories-1";
/// A folder with fewer sessions gets no cache.
const WORTH_A_CACHE: usize = 256;
/// Reading this many headers costs about as much as writing the cache again.
const WORTH_A_REWRITE: usize = 32;

fn file_key(entry: &DirEntry) -> u64 {
    let name = stable_hash(entry.file_name().as_encoded_bytes());
    // A file that was replaced under the same name is another file.
    #[cfg(unix)]
    let name = name ^ std::os::unix::fs::DirEntryExt::ino(entry);
    name
}

fn directory_key(path: &Path) -> u64 {
    stable_hash(PathBuf::from_iter(path.components()).as_os_str().as_encoded_bytes())
}

/// The files whose header names `cwd`, as far as a hash can tell.
pub fn of(
    folder: &Path,
    files: Vec<DirEntry>,
    cwd: &Path,
    origin: fn(&Path) -> Option<PathBuf>,
) -> Vec<DirEntry> {
    let all: Vec<_> = files.into_iter().map(|entry| (file_key(&entry), entry)).collect();
    let cache = (all.len() >= WORTH_A_CACHE).then(|| folder.join(CACHE));
    let bytes = cache
        .as_ref()
        .and_then(|cache| files::read_bytes(cache, files::INPUT_LIMIT).ok())
        .unwrap_or_default();
    let pairs = bytes.as_chunks().0.as_chunks().0.iter();
    let mut owners: HashMap<_, _> =
        pairs.map(|[file, cwd]| (u64::from_le_bytes(*file), u64::from_le_bytes(*cwd))).collect();

    let unknown: Vec<_> = all.iter().filter(|(key, _)| !owners.contains_key(key)).collect();
    let learned =
        spread(&unknown, |(key, entry)| Some((*key, directory_key(&origin(&entry.path())?))));
    let cache = if learned.len() >= WORTH_A_REWRITE { cache } else { None };
    owners.extend(learned);
    if let Some(cache) = cache {
        let known = all
            .iter()
            .filter_map(|(key, _)| Some([key.to_le_bytes(), owners.get(key)?.to_le_bytes()]));
        // Without it the next look is only slower.
        let _ = files::replace(
            &cache,
            known.collect::<Vec<_>>().as_flattened().as_flattened(),
            Access::OwnerOnly,
        );
    }
    let ours = directory_key(cwd);
    all.into_iter()
        .filter(|(key, _)| owners.get(key) == Some(&ours))
        .map(|(_, entry)| entry)
        .collect()
}
