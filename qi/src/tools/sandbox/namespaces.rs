//! The user, mount and network namespaces in which commands run.
//!
//! They are built once and kept as file descriptors, so a command only has to enter them. A process
//! with threads cannot make a user namespace, so a short-lived helper builds them.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::sync::Arc;

use rustix::mount::{self, MountFlags, MountPropagationFlags};
use rustix::process::{Pid, WaitOptions};
use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};

use super::layout::{Entry, Treatment};

#[derive(Clone)]
pub struct Namespaces {
    /// This is `None` for root, who needs none and would lose its rights over other users' files.
    user: Option<Arc<File>>,
    network: Option<Arc<File>>,
    mounts: Arc<File>,
}

impl Namespaces {
    /// With `has_own_network`, also returns a socket that listens on its loopback.
    pub fn new(
        entries: &[Entry],
        has_own_network: bool,
    ) -> io::Result<(Self, Option<TcpListener>)> {
        in_helper(|| {
            let user = match unshare(UnshareFlags::NEWNS) {
                Ok(()) => None,
                Err(_) => Some(become_own_user()?),
            };
            let mounts = arrange(entries)?;
            if !has_own_network {
                return Ok((Self { user, network: None, mounts }, None));
            }
            unshare(UnshareFlags::NEWNET)?;
            start_loopback()?;
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            Ok((Self { user, network: Some(own("net")?), mounts }, Some(listener)))
        })
    }

    /// The same user and network with other mounts. Commands that still run keep the old ones.
    pub fn rearranged(&self, entries: &[Entry]) -> io::Result<Self> {
        in_helper(|| {
            if let Some(user) = &self.user {
                move_into_link_name_space(user.as_fd(), None)?;
            }
            unshare(UnshareFlags::NEWNS)?;
            Ok(Self { mounts: arrange(entries)?, ..self.clone() })
        })
    }

    /// Moves a forked child into them, which resets its working directory. It allocates nothing.
    pub fn enter(&self) -> io::Result<()> {
        for namespace in self.user.iter().chain(&self.network).chain([&self.mounts]) {
            move_into_link_name_space(namespace.as_fd(), None)?;
        }
        Ok(())
    }
}

fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: only unsharing the table of file descriptors is unsafe, and no caller asks for that.
    Ok(unsafe { unshare_unsafe(flags) }?)
}

fn own(kind: &str) -> io::Result<Arc<File>> {
    File::open(format!("/proc/self/ns/{kind}")).map(Arc::new)
}

fn become_own_user() -> io::Result<Arc<File>> {
    let user = rustix::process::geteuid().as_raw();
    let group = rustix::process::getegid().as_raw();
    unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    own("user")
}

/// Applies the entries to the helper's new mount namespace, and returns it.
fn arrange(entries: &[Entry]) -> io::Result<Arc<File>> {
    // Nothing that is mounted here may show in the system's own namespace.
    mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    let mounts = own("mnt")?;
    // Entering a namespace leads to its root, which in a chroot is another one.
    let root = || rustix::fs::stat("/").map(|root| (root.st_dev, root.st_ino));
    let before = root()?;
    move_into_link_name_space(mounts.as_fd(), None)?;
    if root()? != before {
        return Err(io::Error::other("qi runs in a chroot"));
    }
    for entry in entries {
        match treat(entry) {
            // What the helper cannot reach, a command cannot either.
            Err(_) if entry.path.symlink_metadata().is_err() => {}
            Err(error) => {
                return Err(io::Error::other(format!("{}: {error}", entry.path.display())));
            }
            Ok(()) => {}
        }
    }
    Ok(mounts)
}

fn treat(entry: &Entry) -> io::Result<()> {
    let path = &entry.path;
    match entry.treatment {
        Treatment::Hidden if entry.is_folder => {
            Ok(mount::mount("qi", path, "tmpfs", MountFlags::RDONLY, c"mode=0")?)
        }
        // A device on a mount that allows none cannot be opened, not even by root. An empty file
        // would pass for the real content.
        Treatment::Hidden => {
            mount::mount_bind("/dev/null", path)?;
            set_attributes(path, libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV, 0)
        }
        Treatment::Pinned => Ok(mount::mount_bind_recursive(path, path)?),
        Treatment::ReadOnly => {
            mount::mount_bind_recursive(path, path)?;
            set_attributes(path, libc::MOUNT_ATTR_RDONLY, 0)
        }
        Treatment::Reopened => {
            mount::mount_bind_recursive(path, path)?;
            // This fails for a folder that is read-only outside the sandbox too.
            let _ = set_attributes(path, 0, libc::MOUNT_ATTR_RDONLY);
            Ok(())
        }
    }
}

fn set_attributes(path: &Path, set: u64, clear: u64) -> io::Result<()> {
    let path = std::ffi::CString::new(path.as_os_str().as_encoded_bytes())?;
    let attributes =
        libc::mount_attr { attr_set: set, attr_clr: clear, propagation: 0, userns_fd: 0 };
    // SAFETY: the kernel only reads the path and the attributes, which outlive the call.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            libc::AT_RECURSIVE,
            &attributes,
            size_of_val(&attributes),
        )
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn start_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    // SAFETY: zeroes are a valid `ifreq`, and the kernel only reads it during the call.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Does `work` in a process of its own that shares qi's memory and file descriptors.
///
/// The calling thread sleeps until that process has ended, so the work can use the thread's own
/// state, and can allocate, as if it were an ordinary call.
fn in_helper<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    extern "C" fn run(task: *mut libc::c_void) -> libc::c_int {
        // SAFETY: this is the pointer to `task` below, whose thread waits for the helper.
        unsafe { (*task.cast::<&mut dyn FnMut()>())() };
        0
    }
    let mut work = Some(work);
    let mut outcome = None;
    let mut task: &mut dyn FnMut() = &mut || outcome = work.take().map(|work| work());
    let mut stack = Vec::<u128>::with_capacity(8 << 10);
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES | libc::SIGCHLD;
    // SAFETY: the stack is aligned, and outlives the helper because of CLONE_VFORK. Signals are
    // blocked so that none of qi's handlers runs in the helper.
    let started = unsafe {
        let mut all = std::mem::zeroed();
        let mut before = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let top = stack.as_mut_ptr().add(stack.capacity());
        let id = libc::clone(run, top.cast(), flags, (&raw mut task).cast());
        let started = if id < 0 { Err(io::Error::last_os_error()) } else { Ok(id) };
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        started
    };
    let _ = rustix::process::waitpid(Pid::from_raw(started?), WaitOptions::empty());
    outcome.unwrap_or_else(|| Err(io::Error::other("the system stopped the attempt")))
}
