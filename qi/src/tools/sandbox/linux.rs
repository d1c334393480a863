//! The sandbox on Linux. Landlock says where commands write. Namespaces protect and hide paths
//! inside those places, and shut the network.
//!
//! One thread enters Landlock and starts every command. Commands then share one domain, so they can
//! see and signal each other, and each pays only for entering the namespaces.

use std::ffi::CString;
use std::io;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;

use anyhow::{Context, Result, ensure};
use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope, path_beneath_rules,
};
use parking_lot::Mutex;
use rustix::thread::CapabilitySet;

use super::layout::{Entry, Layout, Treatment};
use super::namespaces::Namespaces;
use super::seccomp;
use crate::base::process::{self, Group};
use crate::base::{files, spawn_named};
use crate::policy::confinement::{Confinement, Network};

/// Programs open these for writing in the course of ordinary work.
const DEVICES: &[&str] = &[
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/dri",
    "/dev/kfd",
    "/dev/dxg",
    "/dev/kvm",
];

/// With any of these, root could step around the mounts or into qi itself.
const DROPPED: [CapabilitySet; 9] = [
    CapabilitySet::SYS_ADMIN,
    CapabilitySet::SYS_PTRACE,
    CapabilitySet::PERFMON,
    CapabilitySet::BPF,
    CapabilitySet::SYS_MODULE,
    CapabilitySet::SYS_RAWIO,
    CapabilitySet::SYS_BOOT,
    CapabilitySet::NET_ADMIN,
    CapabilitySet::DAC_READ_SEARCH,
];

type Job = Box<dyn FnOnce() + Send>;

pub struct System {
    jobs: mpsc::Sender<Job>,
    /// The latest namespaces with the entries that each applies; empty if there can be none.
    namespaces: Mutex<Vec<(Option<Vec<Entry>>, Namespaces)>>,
    /// Why there are no namespaces, if there are none.
    pub shortfall: Option<String>,
    /// This listens on the commands' own loopback.
    pub listener: Option<TcpListener>,
}

/// Fails if the system can confine nothing. It is cheap enough for every start.
pub fn check(confinement: &Confinement) -> Result<()> {
    // Version 1 would refuse every move between folders, and 2 lets a file be truncated.
    let (least, kernel) =
        if confinement.is_required() { (ABI::V3, "6.2") } else { (ABI::V2, "5.19") };
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let created = ruleset.handle_access(AccessFs::from_write(least)).and_then(Ruleset::create);
    ensure!(created.is_ok(), "it needs Landlock, on Linux {kernel} or later");
    Ok(())
}

impl System {
    pub fn start(confinement: &Confinement, layout: &Layout) -> Result<Self> {
        check(confinement)?;
        let is_shut = confinement.network != Network::Open;
        let (namespaces, listener, shortfall) = match Namespaces::new(&layout.entries, is_shut) {
            Ok((namespaces, listener)) => (Some(namespaces), listener, None),
            Err(error) => {
                (None, None, Some(format!("user namespaces are not available ({error})")))
            }
        };
        let has_namespaces = namespaces.is_some();
        if !has_namespaces {
            // Otherwise a command could read qi's memory through the thread that shares its domain.
            rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
        }
        let rules = rules(confinement, layout, has_namespaces)?;
        let (jobs, queue) = mpsc::channel::<Job>();
        spawn_named("sandbox", move || {
            for job in queue {
                job();
            }
        });
        let system = Self {
            jobs,
            namespaces: Mutex::new(Vec::from_iter(
                namespaces.map(|made| (Some(layout.entries.clone()), made)),
            )),
            shortfall,
            listener,
        };
        let entered = system.on_thread(move || {
            let status = rules.restrict_self().map_err(io::Error::other)?;
            if status.ruleset == landlock::RulesetStatus::NotEnforced {
                return Err(io::ErrorKind::Unsupported.into());
            }
            if is_shut && !has_namespaces { seccomp::refuse_network() } else { Ok(()) }
        });
        entered.context("Landlock cannot be entered")?;
        Ok(system)
    }

    fn on_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (sender, outcome) = mpsc::sync_channel(1);
        let _ = self.jobs.send(Box::new(move || _ = sender.send(work())));
        outcome.recv().map_err(io::Error::other)?
    }

    fn namespaces_for(&self, layout: &Layout) -> io::Result<Option<Namespaces>> {
        const KEPT: usize = 4;
        let mut known = self.namespaces.lock();
        if let Some((_, namespaces)) =
            known.iter().find(|(entries, _)| entries.as_ref() == Some(&layout.entries))
        {
            return Ok(Some(namespaces.clone()));
        }
        let Some((_, latest)) = known.first() else { return Ok(None) };
        let namespaces = latest.rearranged(&layout.entries)?;
        known.insert(0, (Some(layout.entries.clone()), namespaces.clone()));
        known.truncate(KEPT);
        Ok(Some(namespaces))
    }

    /// Forgets the mounts of earlier layouts, since a file that has been replaced has left them.
    pub fn forget_layouts(&self) {
        for (entries, _) in self.namespaces.lock().iter_mut() {
            *entries = None;
        }
    }

    pub fn command(&self, program: &Path, _: &Layout) -> Command {
        Command::new(program)
    }

    pub fn spawn(
        &self,
        mut command: Command,
        layout: &Layout,
    ) -> io::Result<(tokio::process::Child, Group)> {
        let namespaces = self.namespaces_for(layout)?;
        let folder = command.get_current_dir().unwrap_or(Path::new("/"));
        let folder = CString::new(folder.as_os_str().as_encoded_bytes())?;
        let is_root = rustix::process::geteuid().is_root();
        let enter = move || {
            if let Some(namespaces) = &namespaces {
                namespaces.enter()?;
                rustix::process::chdir(&*folder)?;
            }
            // Any other user loses every capability with `exec`. Where root may not drop these, it
            // does not have them.
            for capability in DROPPED.into_iter().filter(|_| is_root) {
                let _ = rustix::thread::remove_capability_from_bounding_set(capability);
            }
            Ok(())
        };
        // SAFETY: this only makes system calls, and allocates nothing in the forked child.
        unsafe { command.pre_exec(enter) };
        process::spawn_by(command, |command| self.on_thread(|| process::start(command)))
    }
}

fn rules(
    confinement: &Confinement,
    layout: &Layout,
    has_namespaces: bool,
) -> Result<RulesetCreated> {
    let is_shut = confinement.network != Network::Open;
    let mut handled = AccessFs::from_write(ABI::V3);
    if !has_namespaces {
        handled |= AccessFs::ReadFile;
    }
    let granted = handled & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    // No rule grants this, so commands reach only the socket files of their own servers.
    if is_shut {
        handled |= AccessFs::ResolveUnix;
    }
    let mut ruleset = Ruleset::default().handle_access(handled)?;
    if is_shut && !has_namespaces {
        ruleset = ruleset
            .handle_access(AccessNet::from_all(ABI::V10))?
            .scope(Scope::AbstractUnixSocket)?;
    }
    if confinement.is_required() {
        ruleset = ruleset.scope(Scope::Signal)?;
    }
    let mut devices = Vec::from_iter(DEVICES.iter().map(PathBuf::from));
    if Path::new("/dev/nvidiactl").exists() {
        let is_card = |path: &PathBuf| path.to_string_lossy().starts_with("/dev/nvidia");
        devices.extend(files::children(Path::new("/dev")).into_iter().filter(is_card));
    }
    // Programs name their threads there. Root could change the kernel's settings too.
    if !rustix::process::geteuid().is_root() {
        devices.push("/proc".into());
    }
    let mut ruleset =
        ruleset
            .create()?
            .add_rules(path_beneath_rules(&layout.writable, granted))?
            .add_rules(path_beneath_rules(devices, AccessFs::WriteFile | AccessFs::Truncate))?;
    if !has_namespaces {
        let hidden: Vec<_> = layout.with(Treatment::Hidden).collect();
        ruleset = ruleset
            .add_rules(path_beneath_rules(all_but(Path::new("/"), &hidden), AccessFs::ReadFile))?;
    }
    Ok(ruleset)
}

/// Landlock can only allow, so hiding a file means allowing everything beside the way to it.
fn all_but(path: &Path, hidden: &[&PathBuf]) -> Vec<PathBuf> {
    if hidden.iter().any(|secret| *secret == path) || path.is_symlink() {
        Vec::new()
    } else if hidden.iter().any(|secret| secret.starts_with(path)) {
        files::children(path).iter().flat_map(|child| all_but(child, hidden)).collect()
    } else {
        vec![path.to_owned()]
    }
}
