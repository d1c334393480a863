//! Sessions and signals on Unix.

use std::collections::HashSet;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{self, Pid};

use super::Signal;

pub fn detach(command: &mut Command) {
    // SAFETY: `setsid` is one system call, and touches no memory of the forked child.
    unsafe {
        command.pre_exec(|| {
            process::setsid()?;
            Ok(())
        })
    };
}

fn pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}

#[cfg(not(target_os = "macos"))]
fn all_processes() -> Vec<libc::pid_t> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

#[cfg(target_os = "macos")]
fn all_processes() -> Vec<libc::pid_t> {
    let mut ids = vec![0; 16 << 10];
    // SAFETY: the call writes at most the given number of bytes into the buffer.
    let count = unsafe {
        libc::proc_listallpids(ids.as_mut_ptr().cast(), size_of_val(&ids[..]) as libc::c_int)
    };
    ids.truncate(count.try_into().unwrap_or(0));
    ids
}

fn members(leader: Pid) -> impl Iterator<Item = Pid> {
    // SAFETY: `getsid` takes any number and touches no memory. rustix's form cannot return a kernel
    // thread's 0.
    let is_member = move |id: &libc::pid_t| unsafe { libc::getsid(*id) } == leader.as_raw_pid();
    all_processes().into_iter().filter(is_member).filter_map(Pid::from_raw)
}

pub fn is_alive(id: u32) -> bool {
    pid(id).is_some_and(|leader| {
        process::test_kill_process_group(leader).is_ok() || members(leader).next().is_some()
    })
}

pub fn signal(id: u32, signal: Signal) {
    let Some(leader) = pid(id) else { return };
    let number = if signal == Signal::Kill { process::Signal::KILL } else { process::Signal::TERM };
    let _ = process::kill_process_group(leader, number);
    // A member may make another group between the listing and its death, so the listing is
    // repeated.
    let mut signalled = HashSet::from([leader]);
    loop {
        let groups = members(leader).filter_map(|member| process::getpgid(Some(member)).ok());
        let new: Vec<_> = groups.filter(|group| signalled.insert(*group)).collect();
        for group in &new {
            let _ = process::kill_process_group(*group, number);
        }
        if new.is_empty() || signal == Signal::Terminate {
            return;
        }
    }
}
