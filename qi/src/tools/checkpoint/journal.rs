//! The files of a checkpoint whose run is under way, from which another process can finish it after
//! a kill.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::task::AbortHandle;

use super::facts::{Identity, Moment};
use super::record::StoredPath;
use super::snapshot::{Snapshot, Watched};
use super::store::Store;
use crate::base::{files, new_id, process, runtime};

/// The journal's time is renewed this often, so that it tells roughly when a run died with its
/// whole container.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// The name changes with the layout of [`Snapshot`], which is not a stable format.
const LATEST: &str = "latest.tree1";
const TREE: &str = "tree1";

#[derive(Serialize, Deserialize)]
pub enum Step {
    Messages(Vec<String>),
    Watched(StoredPath, Watched),
    /// A file tool wrote this file, so its content came from the model.
    Authored(StoredPath),
    /// An older file has turned up at this path, and a call may be about to replace it.
    Arrived(StoredPath, Identity),
    /// A command may have moved in files that it did not name.
    MayHaveMovedIn,
    Paused(Moment),
    Resumed(Moment),
}

/// What the steps so far add up to.
#[derive(Default)]
pub struct Events {
    pub messages: Vec<String>,
    pub watched: BTreeMap<PathBuf, Watched>,
    pub authored: HashSet<PathBuf>,
    pub arrivals: BTreeMap<PathBuf, Identity>,
    pub may_have_moved_in: bool,
    /// Nothing of the run was at work in these times.
    pub pauses: Vec<Range<Moment>>,
}

impl Events {
    fn apply(&mut self, step: Step) {
        match step {
            Step::Messages(ids) => self.messages = ids,
            Step::Watched(path, watched) => self.watched.extend([(path.to_path_buf(), watched)]),
            Step::Authored(path) => self.authored.extend([path.to_path_buf()]),
            Step::Arrived(path, identity) => self.arrivals.extend([(path.to_path_buf(), identity)]),
            Step::MayHaveMovedIn => self.may_have_moved_in = true,
            Step::Paused(moment) => self.pauses.push(moment..Moment::NEVER),
            Step::Resumed(moment) => {
                if let Some(pause) =
                    self.pauses.last_mut().filter(|pause| pause.end == Moment::NEVER)
                {
                    pause.end = moment;
                }
            }
        }
    }
}

pub struct Journal {
    path: PathBuf,
    /// The lock on this file shows that the run is alive.
    file: File,
    heartbeat: Option<AbortHandle>,
    pub events: Events,
}

impl Journal {
    pub fn create(store: &Store, snapshot: &Snapshot) -> Result<Self> {
        let path = store.folder.join("pending").join(new_id()).with_extension("jsonl");
        let file = files::private().append(true).create_new(true).open(&path)?;
        file.lock()?;
        let mut tree =
            files::private().write(true).create_new(true).open(path.with_extension(TREE))?;
        tree.write_all(&postcard::to_stdvec(snapshot)?)?;
        process::leave_on_death(&path.with_extension("dead"));
        let beating = file.try_clone()?;
        let heartbeat = runtime::handle().spawn(async move {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                let _ = beating.set_modified(SystemTime::now());
            }
        });
        Ok(Self {
            path,
            file,
            heartbeat: Some(heartbeat.abort_handle()),
            events: Events::default(),
        })
    }

    /// A step that cannot be written is still known to this process, which finishes the checkpoint
    /// unless it is killed.
    pub fn add(&mut self, step: Step) {
        if let Ok(line) = serde_json::to_string(&step) {
            let _ = self.file.write_all((line + "\n").as_bytes());
        }
        self.events.apply(step);
    }

    /// Ends the journal. Its snapshot stays, to tell the next one which files need no copying.
    pub fn close(self, store: &Store) {
        // Renaming over a file would make some file systems write all of it out first.
        let _ = fs::remove_file(store.folder.join(LATEST));
        let _ = fs::rename(self.path.with_extension(TREE), store.folder.join(LATEST));
        let _ = fs::remove_file(self.path.with_extension("dead"));
        let _ = fs::remove_file(&self.path);
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        if let Some(heartbeat) = &self.heartbeat {
            heartbeat.abort();
        }
    }
}

fn read_snapshot(path: &Path) -> Option<Snapshot> {
    postcard::from_bytes(&fs::read(path).ok()?).ok()
}

pub fn latest_snapshot(store: &Store) -> Option<Snapshot> {
    read_snapshot(&store.folder.join(LATEST))
}

pub fn pending(store: &Store) -> impl Iterator<Item = PathBuf> {
    let paths = files::children(&store.folder.join("pending")).into_iter();
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"))
}

/// The checkpoints that no living process holds.
pub fn abandoned(store: &Store) -> impl Iterator<Item = (Snapshot, Journal)> {
    pending(store).filter_map(|path| {
        let file = File::open(&path).ok().filter(|file| file.try_lock().is_ok())?;
        let snapshot = read_snapshot(&path.with_extension(TREE))?;
        let mut events = Events::default();
        for line in fs::read_to_string(&path).ok()?.lines() {
            if let Ok(step) = serde_json::from_str(line) {
                events.apply(step);
            }
        }
        let modified = |path: &Path| Some(Moment::from(path.metadata().ok()?.modified().ok()?));
        let death = modified(&path.with_extension("dead"))
            .or(modified(&path).map(|beat| beat.after(2 * HEARTBEAT)))?;
        events.apply(Step::Paused(death));
        Some((snapshot, Journal { path, file, heartbeat: None, events }))
    })
}
