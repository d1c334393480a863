//! Children in process groups of their own, so that none of them, nor their descendants, outlives qi.

#[cfg(unix)]
mod reaper;

use std::io;
use std::process::Command;

use parking_lot::Mutex;

/// Groups that may still have members.
static GROUPS: Mutex<Vec<u32>> = Mutex::new(Vec::new());

fn change_groups<T>(change: impl FnOnce(&mut Vec<u32>) -> T) -> T {
    let mut groups = GROUPS.lock();
    let result = change(&mut groups);
    #[cfg(unix)]
    reaper::watch(&groups);
    result
}

/// Starts `command` with no controlling terminal, as the leader of a new group.
pub fn spawn(mut command: Command) -> io::Result<(tokio::process::Child, Group)> {
    detach(&mut command);
    let _runtime = super::runtime::handle().enter();
    change_groups(|groups| {
        let child = tokio::process::Command::from(command).spawn()?;
        let id = child.id().ok_or_else(|| io::Error::other("the process ended at once"))?;
        // A group that has emptied is forgotten before its number can be given to a stranger.
        groups.retain(|id| is_alive(*id));
        groups.push(id);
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
        GROUPS.lock().contains(&self.0) && is_alive(self.0)
    }

    /// Asks the group to end, which lets programs such as git remove their lock files.
    pub fn terminate(self) {
        if self.is_alive() {
            signal(self.0, false);
        }
    }

    pub fn kill(self) {
        change_groups(|groups| groups.extract_if(.., |id| *id == self.0).for_each(|id| signal(id, true)));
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

    pub fn kill(&self) {
        self.0.lock().drain(..).for_each(Group::kill);
    }
}

pub fn kill_all() {
    change_groups(|groups| groups.drain(..).for_each(|id| signal(id, true)));
}

#[cfg(unix)]
fn detach(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    static HAS_TERMINAL: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| std::fs::File::open("/dev/tty").is_ok());
    if *HAS_TERMINAL {
        // SAFETY: `setsid` is one system call, and touches no memory of the forked child.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    } else {
        // With no terminal to leave, a new group is enough, and the standard library can then avoid a fork.
        command.process_group(0);
    }
}

#[cfg(unix)]
fn pid(id: u32) -> Option<rustix::process::Pid> {
    rustix::process::Pid::from_raw(id.try_into().ok()?)
}

#[cfg(unix)]
fn is_alive(id: u32) -> bool {
    pid(id).is_some_and(|pid| rustix::process::test_kill_process_group(pid).is_ok())
}

#[cfg(unix)]
fn signal(id: u32, force: bool) {
    use rustix::process::{Signal, kill_process_group};
    if let Some(pid) = pid(id) {
        let _ = kill_process_group(pid, if force { Signal::KILL } else { Signal::TERM });
    }
}

#[cfg(windows)]
fn detach(command: &mut Command) {
    const CREATE_NO_WINDOW: u32 = 0x0800_0000;
    std::os::windows::process::CommandExt::creation_flags(command, CREATE_NO_WINDOW);
}

#[cfg(windows)]
fn is_alive(id: u32) -> bool {
    let listing = Command::new("tasklist").args(["/NH", "/FO", "CSV", "/FI", &format!("PID eq {id}")]).output();
    listing.is_ok_and(|listing| listing.stdout.starts_with(b"\""))
}

#[cfg(windows)]
fn signal(id: u32, _force: bool) {
    let _ = Command::new("taskkill").args(["/F", "/T", "/PID", &id.to_string()]).output();
}
