//! What the file system says about a path.

use std::fs::Metadata;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

const SECOND: i64 = 1_000_000_000;

/// A time, in nanoseconds since 1970.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct Moment(i64);

impl Moment {
    pub const NEVER: Self = Self(i64::MAX);

    pub fn new(seconds: i64, nanoseconds: i64) -> Self {
        Self(seconds.saturating_mul(SECOND).saturating_add(nanoseconds))
    }

    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// The earliest time that a file changed from now on can have. Linux stamps files from a clock
    /// that lags.
    pub fn on_files() -> Self {
        #[cfg(target_os = "linux")]
        {
            let time = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
            Self::new(time.tv_sec, time.tv_nsec)
        }
        #[cfg(not(target_os = "linux"))]
        Self::now()
    }

    pub fn after(self, wait: Duration) -> Self {
        Self(self.0.saturating_add(wait.as_nanos() as i64))
    }

    /// The latest time that this stamp can stand for, since some file systems round down by up to
    /// two seconds.
    pub fn at_the_latest(self) -> Self {
        if self.0 % SECOND == 0 { self.after(Duration::from_secs(2)) } else { self }
    }
}

impl From<SystemTime> for Moment {
    fn from(time: SystemTime) -> Self {
        Self(
            time.duration_since(UNIX_EPOCH)
                .map_or(0, |since| since.as_nanos().try_into().unwrap_or(i64::MAX)),
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    File,
    Link,
    Folder,
    /// A pipe, socket or device.
    Special,
}

/// What stays the same when a file is moved or changed in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub inode: u64,
    /// An inode's number is soon used again, so the time of birth tells its holders apart. Where
    /// the file system keeps no such time, a file's last write stands in.
    pub born: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub user: u32,
    pub group: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub kind: Kind,
    pub mode: u32,
    pub owner: Owner,
    pub size: u64,
    /// How many names the file has.
    pub links: u64,
    pub identity: Identity,
    /// The last write, which a program can set to any time.
    pub modified: Moment,
    /// The last change of any kind, which only the system sets.
    pub changed: Moment,
}

impl Facts {
    /// Returns `None` if nothing is at that place. What is reached through a link lies at another
    /// place.
    pub fn at(path: &Path) -> Option<Self> {
        let metadata = path.symlink_metadata().ok()?;
        let folder = path.parent()?;
        (dunce::canonicalize(folder).ok()? == folder).then(|| Self::from(&metadata))
    }

    /// Whether it may have changed at or after `moment`.
    pub fn has_changed_since(&self, moment: Moment) -> bool {
        self.changed.at_the_latest() >= moment
    }

    pub fn is_older_than(&self, moment: Moment) -> bool {
        self.identity.born != Moment::NEVER && self.identity.born.at_the_latest() < moment
    }
}

impl From<&Metadata> for Facts {
    fn from(metadata: &Metadata) -> Self {
        let kind = match metadata.file_type() {
            kind if kind.is_file() => Kind::File,
            kind if kind.is_dir() => Kind::Folder,
            kind if kind.is_symlink() => Kind::Link,
            _ => Kind::Special,
        };
        let modified = metadata.modified().map(Moment::from).unwrap_or_default();
        let stand_in = if kind == Kind::Folder { Moment::NEVER } else { modified };
        let born = metadata.created().map_or(stand_in, Moment::from);
        let size = if kind == Kind::Folder { 0 } else { metadata.len() };
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            Self {
                kind,
                mode: metadata.mode() & 0o7777,
                owner: Owner { user: metadata.uid(), group: metadata.gid() },
                size,
                links: metadata.nlink(),
                identity: Identity { inode: metadata.ino(), born },
                modified,
                changed: Moment::new(metadata.ctime(), metadata.ctime_nsec()),
            }
        }
        #[cfg(not(unix))]
        {
            let owner = Owner { user: 0, group: 0 };
            let identity = Identity { inode: 0, born };
            Self { kind, mode: 0, owner, size, links: 1, identity, modified, changed: modified }
        }
    }
}
