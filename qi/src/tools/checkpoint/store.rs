//! One working directory's folder of checkpoints. spec/checkpoints.md gives its layout.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ring::digest::{Context as Hasher, SHA256};

use super::facts::{Facts, Kind, Moment};
use super::legacy;
use super::record::{FORMAT, Record};
use crate::base::files::{self, Access};
use crate::base::stable_hash;
use crate::config::{Config, Environment};

/// The SHA-256 of a file's content or a link's target.
pub type Digest = [u8; 32];

pub struct Store {
    pub(super) folder: PathBuf,
    pub(super) env: Arc<Environment>,
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

/// Copies `content` to `copy`, and returns its digest.
fn digest(mut content: impl Read, mut copy: impl Write) -> io::Result<Digest> {
    let mut hasher = Hasher::new(&SHA256);
    let mut buffer = [0; 16 << 10];
    loop {
        let length = content.read(&mut buffer)?;
        if length == 0 {
            return hasher.finish().as_ref().try_into().map_err(io::Error::other);
        }
        hasher.update(&buffer[..length]);
        copy.write_all(&buffer[..length])?;
    }
}

impl Store {
    pub fn new(config: &Config) -> Self {
        let name = format!("{:016x}", stable_hash(config.paths.cwd.as_os_str().as_encoded_bytes()));
        Self { folder: config.paths.agent.join("checkpoints").join(name), env: config.env.clone() }
    }

    pub(super) fn create(&self) -> io::Result<()> {
        files::create_private_dir(&self.folder.join("objects"))?;
        files::create_private_dir(&self.folder.join("pending"))
    }

    pub(super) fn object(&self, name: &str) -> PathBuf {
        self.folder.join("objects").join(name)
    }

    pub(super) fn add(&self, content: impl Read) -> io::Result<Digest> {
        let mut draft = tempfile::NamedTempFile::new_in(self.folder.join("objects"))?;
        let digest = digest(content, &mut draft)?;
        draft.persist(self.object(&hex(&digest)))?;
        Ok(digest)
    }

    /// Keeps a copy of the file or link at `path`.
    pub(super) fn keep(&self, path: &Path, facts: &Facts) -> io::Result<Digest> {
        if facts.kind == Kind::Link {
            return self.add(path.read_link()?.as_os_str().as_encoded_bytes());
        }
        // Making a file costs more than reading one twice, and the content is often there already.
        let mut file: File = files::open_regular(path)?;
        let digest = digest(&mut file, io::sink())?;
        if self.object(&hex(&digest)).exists() {
            return Ok(digest);
        }
        file.rewind()?;
        self.add(file)
    }

    fn record_path(&self, message: &str) -> PathBuf {
        self.folder.join("runs").join(format!("{:016x}.json", stable_hash(message.as_bytes())))
    }

    /// Files a record under each of its run's messages.
    pub(super) fn save(&self, record: &Record) -> Result<()> {
        let json = serde_json::to_vec(record)?;
        for message in &record.messages {
            files::replace(&self.record_path(message), &json, Access::OwnerOnly)?;
        }
        Ok(())
    }

    /// The record of the run that a message was part of. `sent` is when the message was sent.
    pub fn record(&self, message: &str, sent: Moment) -> Result<Option<Record>> {
        let path = self.record_path(message);
        let read = || -> Result<Option<Record>> {
            let Some(bytes) = files::optional(fs::read(&path))? else { return Ok(None) };
            let json: serde_json::Value = serde_json::from_slice(&bytes)?;
            let Some(version) = json["version"].as_u64() else {
                return legacy::convert(json, sent).map(Some);
            };
            ensure!(version <= FORMAT, "it needs a newer qi");
            Ok(Some(serde_json::from_value(json)?))
        };
        read().with_context(|| format!("cannot read the checkpoint {}", path.display()))
    }
}
