//! The bytes of a session: in memory until it is worth a file, then in that file.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::base::files;

/// Above a 16 MiB prompt of nothing but escapes, with pictures.
const LINE_LIMIT: u64 = 256 << 20;

fn entry_too_large() -> io::Error {
    io::Error::new(
        io::ErrorKind::FileTooLarge,
        format!("an entry is over the limit of {} MiB", LINE_LIMIT >> 20),
    )
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub offset: u64,
    length: usize,
}

pub enum Log {
    Memory(Vec<u8>),
    /// Offsets count from `base`, so they stay valid when a header is put in front of what was in
    /// memory.
    File {
        file: File,
        base: u64,
        length: u64,
        ends_in_newline: bool,
    },
}

impl Log {
    pub fn memory() -> Self {
        Self::Memory(Vec::new())
    }

    pub fn open(path: &Path, to_write: bool) -> Result<Self> {
        let cannot_open = || format!("cannot open the session {}", path.display());
        let mut file = files::open_regular(path).with_context(cannot_open)?;
        if to_write {
            file = File::options().read(true).append(true).open(path).with_context(cannot_open)?;
            // A file system without locks cannot tell, and refusing every session there would help
            // nobody.
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                let path = path.to_string_lossy();
                let path = shlex::try_quote(&path)?;
                bail!(
                    "the session is in use by another qi. Wait for it, or work on a copy with `qi \
                     --fork {path}`"
                );
            }
        }
        let length = file.metadata()?.len();
        let mut last = *b"\n";
        if length > 0 {
            file.seek(SeekFrom::End(-1)).and_then(|_| file.read_exact(&mut last))?;
        }
        Ok(Self::File { file, base: 0, length, ends_in_newline: last == *b"\n" })
    }

    pub fn is_file(&self) -> bool {
        matches!(self, Self::File { .. })
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::File { length, .. } => *length,
        }
    }

    pub fn move_to_file(&mut self, path: &Path, header: &[u8]) -> io::Result<()> {
        let Self::Memory(bytes) = self else { return Ok(()) };
        let file = create(path, header.chain(&b"\n"[..]).chain(&bytes[..]))?;
        *self = Self::File {
            file,
            base: header.len() as u64 + 1,
            length: bytes.len() as u64,
            ends_in_newline: true,
        };
        Ok(())
    }

    /// Goes on in a new file that holds all of the old one.
    pub fn copy_to(&mut self, path: &Path) -> io::Result<()> {
        if let Self::File { file, .. } = self {
            file.rewind()?;
            *file = create(path, &*file)?;
        }
        Ok(())
    }

    pub fn append(&mut self, mut line: Vec<u8>) -> io::Result<Span> {
        let mut span = Span { offset: self.len(), length: line.len() };
        line.push(b'\n');
        if line.len() as u64 >= LINE_LIMIT {
            return Err(entry_too_large());
        }
        match self {
            Self::Memory(bytes) => bytes.extend(line),
            Self::File { file, base, length, ends_in_newline } => {
                if !*ends_in_newline {
                    line.insert(0, b'\n');
                    span.offset += 1;
                }
                if let Err(error) = file.write_all(&line) {
                    // Take back the part that fitted. If even that fails, the next entry starts a
                    // line of its own.
                    if file.set_len(*base + *length).is_err() {
                        *length = file.metadata()?.len() - *base;
                        *ends_in_newline = false;
                    }
                    return Err(error);
                }
                *length += line.len() as u64;
                *ends_in_newline = true;
            }
        }
        Ok(span)
    }

    pub fn read(&self, span: Span) -> io::Result<Vec<u8>> {
        match self {
            Self::Memory(bytes) => Ok(bytes[span.offset as usize..][..span.length].to_vec()),
            Self::File { file, base, .. } => {
                let mut line = vec![0; span.length];
                read_at(file, base + span.offset, &mut line).map(|()| line)
            }
        }
    }

    /// The lines of a file that was just opened.
    pub fn lines(&self) -> io::Result<Lines> {
        let Self::File { file, .. } = self else { return Err(io::ErrorKind::Unsupported.into()) };
        Lines::with_buffer(file, 32 << 10)
    }
}

/// The file gets its name only when whole and locked, so a kill or a rival never meets half of it.
fn create(path: &Path, mut content: impl Read) -> io::Result<File> {
    let folder = path.parent().unwrap_or(Path::new("."));
    files::create_private_dir(folder)?;
    let open = |path: &Path| files::private().read(true).append(true).create_new(true).open(path);
    let mut draft = tempfile::Builder::new().make_in(folder, open)?;
    let _ = draft.as_file().try_lock();
    io::copy(&mut content, draft.as_file_mut())?;
    Ok(draft.persist_noclobber(path)?)
}

/// Fills `buffer` from `offset`. Several threads may do so at once.
pub fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset);
    #[cfg(windows)]
    match std::os::windows::fs::FileExt::seek_read(file, buffer, offset)? == buffer.len() {
        true => Ok(()),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

pub struct Lines {
    reader: BufReader<File>,
    line: Vec<u8>,
    offset: u64,
}

impl Lines {
    /// Reads a file's lines, for a look at the first few.
    pub fn of(file: &File) -> io::Result<Self> {
        Self::with_buffer(file, 4 << 10)
    }

    fn with_buffer(file: &File, size: usize) -> io::Result<Self> {
        let mut file = file.try_clone()?;
        file.rewind()?;
        Ok(Self { reader: BufReader::with_capacity(size, file), line: Vec::new(), offset: 0 })
    }

    /// The next line that is not blank.
    pub fn next_filled(&mut self) -> Option<&[u8]> {
        loop {
            let start = self.offset;
            let (_, span) = self.next().ok()??;
            if span.length > 0 {
                return Some(&self.line[(span.offset - start) as usize..][..span.length]);
            }
        }
    }

    /// The next line, without a byte-order mark or blanks around it.
    pub fn next(&mut self) -> io::Result<Option<(&[u8], Span)>> {
        self.line.clear();
        let length = (&mut self.reader).take(LINE_LIMIT).read_until(b'\n', &mut self.line)?;
        if length as u64 == LINE_LIMIT {
            return Err(entry_too_large());
        }
        let rest =
            self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line).trim_ascii_start();
        let offset = self.offset + (length - rest.len()) as u64;
        let line = rest.trim_ascii_end();
        self.offset += length as u64;
        Ok((length > 0).then_some((line, Span { offset, length: line.len() })))
    }
}
