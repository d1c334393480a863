//! Reading and replacing whole files without losing what was there.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, Write};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use super::text;

/// The most that qi takes in as one piece: a prompt, an attachment, a settings or context file.
pub const INPUT_LIMIT: u64 = 16 << 20;

/// Opens a regular file. A FIFO or device is refused before opening, which could block for ever.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let kind = fs::metadata(path)?.file_type();
    if kind.is_dir() {
        return Err(io::Error::new(io::ErrorKind::IsADirectory, "it is a directory"));
    }
    if !kind.is_file() {
        return Err(io::Error::other("it is a pipe, socket or device, not a regular file"));
    }
    File::open(path)
}

pub fn too_large(limit: u64) -> io::Error {
    io::Error::new(
        io::ErrorKind::FileTooLarge,
        format!("it is over the limit of {} MiB", limit >> 20),
    )
}

/// Reads to the end, and gives up as soon as there is more than `limit`.
pub fn read_limited(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(2 << 10);
    reader.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(too_large(limit)) } else { Ok(bytes) }
}

pub fn read_bytes(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = open_regular(path)?;
    if file.metadata()?.len() > limit { Err(too_large(limit)) } else { read_limited(file, limit) }
}

/// Reads a file that a person wrote, with LF line endings whatever the editor saved. Another
/// encoding is an error.
pub fn read_text(path: &Path) -> io::Result<String> {
    match read_any_text(path)? {
        (text, None) => Ok(text),
        (_, Some(damage)) => {
            Err(io::Error::new(io::ErrorKind::InvalidData, format!("{damage}; save it as UTF-8")))
        }
    }
}

/// Works like [`read_text`], for a file that is of use even with a few letters lost. The caller
/// must report the loss.
pub fn read_any_text(path: &Path) -> io::Result<(String, Option<text::NotUtf8>)> {
    let bytes = read_bytes(path, INPUT_LIMIT)?;
    let (text, damage) = text::decode_checked(&bytes);
    Ok((text.replace("\r\n", "\n").replace('\r', "\n"), damage))
}

/// Turns "no such file" into `None`.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// The entries of a folder in name order; none if it cannot be read.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Deletes a folder's files that are over a week old, and then the oldest for as long as it holds
/// over 512 MiB.
pub fn prune(folder: &Path) {
    const FOLDER_LIMIT: u64 = 512 << 20;
    const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
    let facts = |path: PathBuf| {
        path.metadata()
            .ok()
            .map(|m| (m.modified().ok().and_then(|t| t.elapsed().ok()), m.len(), path))
    };
    let mut logs: Vec<_> = children(folder).into_iter().filter_map(facts).collect();
    logs.sort();
    let mut total = 0;
    for (age, size, path) in logs {
        total += size;
        if total > FOLDER_LIMIT || age > Some(KEPT_FOR) {
            let _ = fs::remove_file(path);
        }
    }
}

/// Options for a file that only its owner may read.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Waits for a lock on a folder, which lasts as long as the returned file.
pub fn lock_dir(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let file = if cfg!(unix) { File::open(folder)? } else { File::create(folder.join(".lock"))? };
    file.lock()?;
    Ok(file)
}

/// Where an absolute path leads once every link is followed. Its end need not exist, nor a link's
/// target.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    fn follow(path: &Path, links_left: &mut u32) -> io::Result<PathBuf> {
        let mut real = PathBuf::new();
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => {
                    real.pop();
                }
                Component::Normal(name) => match fs::read_link(real.join(name)) {
                    Ok(target) => {
                        *links_left = links_left
                            .checked_sub(1)
                            .ok_or_else(|| io::Error::other("too many links"))?;
                        real = follow(&real.join(target), links_left)?;
                    }
                    Err(_) => real.push(name),
                },
                root => real.push(root),
            }
        }
        Ok(real)
    }
    dunce::canonicalize(path).or_else(|_| follow(path, &mut 40))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// An existing file keeps its mode; a new one follows the umask.
    Keep,
    OwnerOnly,
}

/// Gives a file new content, so that a failure leaves the old content whole. Links, mode, owner,
/// access list and other extended attributes survive.
pub fn replace(path: &Path, content: &[u8], access: Access) -> io::Result<()> {
    let path = real_path(&std::path::absolute(path)?)?;
    let folder = path.parent().ok_or_else(|| io::Error::other("it is a directory"))?;
    let old = optional(open_regular(&path))?.map(|file| file.metadata()).transpose()?;
    if old.is_some() {
        // A rename would succeed on a read-only file, so ask for write access first.
        OpenOptions::new().write(true).open(&path)?;
    }
    fs::create_dir_all(folder)?;
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    if access == Access::Keep && old.is_none() {
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    }
    let mut draft = match builder.prefix(".qi-").tempfile_in(folder) {
        Err(error) if old.is_some() && error.kind() == io::ErrorKind::PermissionDenied => {
            return overwrite(&path, content);
        }
        draft => draft?,
    };
    if let Some(old) = &old {
        if !can_stand_in(draft.as_file(), old)
            || (access == Access::Keep && !copy_attributes(&path, draft.path()))
        {
            return overwrite(&path, content);
        }
        if access == Access::Keep {
            draft.as_file().set_permissions(old.permissions())?;
        }
    }
    draft.as_file_mut().write_all(content)?;
    match draft.persist(&path) {
        // A file that is mounted on its own, as containers do, cannot be renamed over.
        Err(failure) if failure.error.kind() == io::ErrorKind::ResourceBusy => {
            overwrite(&path, content)
        }
        result => result.map(drop).map_err(|failure| failure.error),
    }
}

/// Whether renaming `draft` over the old file would keep its owner and its other names.
#[cfg(unix)]
fn can_stand_in(draft: &File, old: &fs::Metadata) -> bool {
    use std::os::unix::fs::{MetadataExt, fchown};
    old.nlink() == 1 && fchown(draft, Some(old.uid()), Some(old.gid())).is_ok()
}

/// On Windows a renamed file would bring its own access list.
#[cfg(not(unix))]
fn can_stand_in(_: &File, _: &fs::Metadata) -> bool {
    false
}

/// Gives `draft` the extended attributes of `old`, which hold its access list. Returns whether that
/// worked.
#[cfg(unix)]
fn copy_attributes(old: &Path, draft: &Path) -> bool {
    let names = |path: &Path| xattr::list(path).map(Vec::from_iter).unwrap_or_default();
    let wanted = names(old);
    // A new file inherits its folder's default access list, which the old file may not have had.
    let is_cleared =
        names(draft).iter().all(|name| wanted.contains(name) || xattr::remove(draft, name).is_ok());
    let copy = |name| {
        xattr::get(old, name).and_then(|value| xattr::set(draft, name, &value.unwrap_or_default()))
    };
    is_cleared && wanted.iter().all(|name| copy(name).is_ok())
}

#[cfg(not(unix))]
fn copy_attributes(_: &Path, _: &Path) -> bool {
    true
}

/// Writes in place. The file is grown first, so a full disk is met before any old byte has changed.
fn overwrite(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = OpenOptions::new().read(true).write(true).open(path)?;
    let mut old = Vec::new();
    file.read_to_end(&mut old)?;
    let shared = old.len().min(content.len());
    let write_start =
        |file: &mut File, bytes: &[u8]| file.rewind().and_then(|()| file.write_all(bytes));
    match file
        .write_all(&content[shared..])
        .and_then(|()| write_start(&mut file, &content[..shared]))
    {
        Ok(()) => file.set_len(content.len() as u64),
        Err(error) => {
            // The first error is the one to report, whether or not the repair works.
            let _ = file.set_len(old.len() as u64).and_then(|()| write_start(&mut file, &old));
            Err(error)
        }
    }
}
