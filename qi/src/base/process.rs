//! Children in sessions of their own, so that none of them, nor their descendants, outlives qi.
//!
//! A process group would not be enough: `timeout`, `make` and shells with job control make groups
//! of their own. Only `setsid` leaves a session, and a program calls that to become a daemon.

#[cfg(unix)]
mod reaper;
#[cfg_attr(unix, path = "process/unix.rs")]
#[cfg_attr(windows, path = "process/windows.rs")]
mod system;

use std::io;
use std::path::Path;
use std::process::Command;

use parking_lot::Mutex;

/// The leaders of the groups that may still have members.
static GROUPS: Mutex<Vec<u32>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq)]
enum Signal {
    Terminate,
    Kill,
}

fn change_groups<T>(change: impl FnOnce(&mut Vec<u32>) -> T) -> T {
    let mut groups = GROUPS.lock();
    let result = change(&mut groups);
    #[cfg(unix)]
    reaper::watch(&groups);
    result
}

/// Starts `command` with no controlling terminal, as the leader of a new group.
pub fn spawn(command: Command) -> io::Result<(tokio::process::Child, Group)> {
    spawn_by(command, start)
}

/// Starts a command as it is, on the calling thread.
pub fn start(command: Command) -> io::Result<tokio::process::Child> {
    let _runtime = super::runtime::handle().enter();
    tokio::process::Command::from(command).spawn()
}

/// Works like [`spawn`], where `launch` has some other thread call [`start`].
pub fn spawn_by(
    mut command: Command,
    launch: impl FnOnce(Command) -> io::Result<tokio::process::Child>,
) -> io::Result<(tokio::process::Child, Group)> {
    system::detach(&mut command);
    // A thread that the runtime got from a confined one would be confined too.
    super::runtime::handle();
    change_groups(|groups| {
        let child = launch(command)?;
        let id = child.id().ok_or_else(|| io::Error::other("the process ended at once"))?;
        groups.push(id);
        // A group that has emptied is forgotten before its number can be given to a stranger.
        groups.retain(|known| *known == id || system::is_alive(*known));
        Ok((child, Group(id)))
    })
}

/// A child and all that it started. Dropping this leaves them running until [`kill_all`].
#[derive(Clone, Copy, Debug)]
pub struct Group(u32);

impl Group {
    pub fn id(self) -> u32 {
        self.0
    }

    pub fn is_alive(self) -> bool {
        GROUPS.lock().contains(&self.0) && system::is_alive(self.0)
    }

    /// Forgets the group if it has no members left.
    pub fn forget_if_empty(self) {
        if !self.is_alive() {
            change_groups(|groups| groups.retain(|id| *id != self.0));
        }
    }

    /// Asks the group to end, which lets programs such as git remove their lock files.
    pub fn terminate(self) {
        if self.is_alive() {
            system::signal(self.0, Signal::Terminate);
        }
    }

    pub fn kill(self) {
        change_groups(|groups| {
            for id in groups.extract_if(.., |id| *id == self.0) {
                system::signal(id, Signal::Kill);
            }
        });
    }
}

/// The groups of one owner, which may end while the process goes on.
#[derive(Default)]
pub struct Family(Mutex<Vec<Group>>);

impl Family {
    pub fn add(&self, group: Group) {
        let mut groups = self.0.lock();
        groups.retain(|group| GROUPS.lock().contains(&group.0));
        groups.push(group);
    }

    /// Whether any of their processes still runs.
    pub fn is_alive(&self) -> bool {
        self.0.lock().iter().any(|group| group.is_alive())
    }

    pub fn kill(&self) {
        for group in self.0.lock().drain(..) {
            group.kill();
        }
    }
}

/// Ends every child, for a process that is about to end.
pub fn kill_all() {
    let mut groups = GROUPS.lock();
    for id in groups.drain(..) {
        system::signal(id, Signal::Kill);
    }
    #[cfg(unix)]
    reaper::stop();
}

/// Has an empty file made at `path` if qi is killed, once its commands are dead. The file's time
/// tells when that was.
pub fn leave_on_death(path: &Path) {
    #[cfg(unix)]
    {
        reaper::set_marker(path);
        change_groups(|_| {});
    }
    #[cfg(not(unix))]
    let _ = path;
}
