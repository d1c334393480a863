//! Enforcing the policy's [`Confinement`] on commands. Nothing is set up before the first one.
//!
//! The system's part is in `linux` or `seatbelt`. What no system can hold, such as a path that does
//! not exist yet, is compared after each command and put back.

pub mod explain;
mod history;
mod layout;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod namespaces;
mod proxy;
mod repositories;
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", expect(dead_code))]
mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;
mod view;

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;

use self::history::History;
use self::layout::{Layout, Treatment};
#[cfg(target_os = "linux")]
use self::linux as system;
use self::proxy::Proxy;
pub use self::proxy::Upstream;
use self::repositories::Repositories;
#[cfg(not(target_os = "linux"))]
use self::seatbelt as system;
use self::system::System;
pub use self::view::View;
use super::keeper::{Keeper, Reversal};
use crate::base::files;
use crate::base::process::Group;
use crate::config::settings::SandboxMode;
use crate::policy::Policy;
use crate::policy::confinement::{Confinement, Network, is_rewritten, outermost};

pub struct Sandbox {
    pub confinement: Arc<Confinement>,
    upstream: Upstream,
    /// Why the system cannot confine commands at all, if it cannot.
    pub obstacle: Option<String>,
    temporary: Temporary,
    state: Mutex<Option<State>>,
}

/// The temporary folders in which commands may write.
struct Temporary {
    folders: Vec<PathBuf>,
    /// A folder that is made for them, where the usual one holds what they must not write.
    private: Option<PathBuf>,
}

struct State {
    /// This is `None` where the system cannot confine commands.
    enforcement: Option<Arc<Enforcement>>,
    /// What the system does not enforce, if anything.
    shortfall: Option<String>,
    layout: Arc<Layout>,
    /// Whether the paths have to be looked for again before the next command.
    is_expired: bool,
    keeper: Keeper,
    repositories: Repositories,
    history: History,
}

/// The parts of a sandbox that the system has set up.
struct Enforcement {
    system: System,
    proxy: Option<Proxy>,
    private_temporary: Option<PathBuf>,
}

/// Starts commands in the sandbox.
pub struct Launcher {
    enforcement: Arc<Enforcement>,
    layout: Arc<Layout>,
}

impl Launcher {
    pub fn command(&self, program: &Path, view: View) -> Command {
        self.enforcement.system.command(program, &self.layout.seen_with(view))
    }

    pub fn spawn(
        &self,
        mut command: Command,
        view: View,
    ) -> io::Result<(tokio::process::Child, Group)> {
        let Enforcement { system, proxy, private_temporary } = &*self.enforcement;
        if let Some(folder) = private_temporary {
            command.env("TMPDIR", folder);
        }
        command.envs(proxy.iter().flat_map(Proxy::variables));
        system.spawn(command, &self.layout.seen_with(view))
    }

    pub fn take_refused_hosts(&self) -> Vec<String> {
        self.enforcement.proxy.as_ref().map(Proxy::take_refused).unwrap_or_default()
    }
}

impl Temporary {
    fn choose(confinement: &Confinement) -> Result<Self> {
        let is_read_only = confinement.mode == SandboxMode::ReadOnly;
        let read_only = if is_read_only { confinement.project() } else { Vec::new() };
        let holds_too_much = |folder: &Path| {
            confinement.holds_home(folder) || read_only.iter().any(|root| root.starts_with(folder))
        };
        let usual = files::real_path(&confinement.paths.cwd.join(std::env::temp_dir()))?;
        ensure!(
            !read_only.iter().any(|root| usual.starts_with(root)),
            "the sandbox is read-only, but TMPDIR is inside the project"
        );
        let private =
            holds_too_much(&usual).then(|| usual.join(format!("qi-{}", crate::base::new_id())));
        let mut folders = vec![private.clone().unwrap_or(usual)];
        for shared in ["/tmp", "/var/tmp", "/dev/shm"]
            .into_iter()
            .filter_map(|path| dunce::canonicalize(path).ok())
        {
            if !holds_too_much(&shared) && !folders.contains(&shared) {
                folders.push(shared);
            }
        }
        Ok(Self { folders, private })
    }
}

impl Sandbox {
    pub fn new(confinement: Arc<Confinement>, upstream: Upstream) -> Result<Self> {
        let obstacle = system::check(&confinement).err().map(|error| format!("{error:#}"));
        let temporary = Temporary::choose(&confinement)?;
        Ok(Self { confinement, upstream, obstacle, temporary, state: Mutex::new(None) })
    }

    /// Where commands can write.
    pub fn writable(&self) -> Vec<PathBuf> {
        let mut writable = self.confinement.writable();
        writable.extend(self.temporary.folders.iter().cloned());
        writable.retain(|path| !path.is_file());
        Vec::from_iter(indexmap::IndexSet::<_>::from_iter(writable))
    }

    pub fn temporary_folder(&self) -> &Path {
        &self.temporary.folders[0]
    }

    /// What the system turned out not to enforce, once the sandbox has been prepared.
    pub fn shortfall(&self) -> Option<String> {
        self.state.lock().as_ref()?.shortfall.clone()
    }

    /// This is `None` where the system cannot confine commands.
    pub fn launcher(&self) -> Result<Option<Launcher>> {
        let state = self.state.lock();
        let State { enforcement, layout, .. } =
            state.as_ref().context("the sandbox has not been prepared")?;
        Ok(enforcement.clone().map(|enforcement| Launcher { enforcement, layout: layout.clone() }))
    }

    /// Has the next command look for guarded paths afresh, which can mean a walk of the project.
    pub fn expire(&self) {
        if let Some(state) = &mut *self.state.lock() {
            state.is_expired = true;
        }
    }

    /// Sets the sandbox up. It fails if the user has asked for what cannot be enforced.
    pub fn start_once(&self, policy: &Policy) -> Result<()> {
        let mut slot = self.state.lock();
        if slot.is_none() {
            *slot = Some(self.start(policy)?);
        }
        Ok(())
    }

    /// Gets ready for a command that names these paths, by catching up with the files.
    pub fn prepare(&self, policy: &Policy, view: View, named: &[PathBuf]) -> Result<()> {
        self.start_once(policy)?;
        let Some(state) = &mut *self.state.lock() else { return Ok(()) };
        let is_outdated = state.layout.is_outdated();
        if state.is_expired || is_outdated {
            if let Some(enforcement) = state.enforcement.as_ref().filter(|_| is_outdated) {
                enforcement.system.forget_layouts();
            }
            state.layout =
                Arc::new(Layout::survey(&self.confinement, policy, &self.temporary.folders));
            state.is_expired = false;
            self.watch(state);
        }
        let mut more = Vec::from_iter(
            named.iter().filter_map(|path| self.confinement.agent_files_above(path)),
        );
        more.retain(|path| {
            state.layout.with(Treatment::ReadOnly).all(|held| !path.starts_with(held))
        });
        more.extend(state.layout.unlocked().filter(|_| view.unlocks).cloned());
        for path in more {
            if !state.keeper.roots.iter().any(|root| path.starts_with(root)) {
                state.keeper.adopt(path);
                // The next command need not pay for comparing these.
                state.is_expired = true;
            }
        }
        Ok(())
    }

    fn start(&self, policy: &Policy) -> Result<State> {
        let confinement = &self.confinement;
        if self.obstacle.is_none() {
            confinement.make_folders();
            if let Some(hooks) =
                confinement.git_folders().first().map(|folder| folder.join("hooks"))
            {
                let _ = std::fs::create_dir(hooks);
            }
            if let Some(folder) = &self.temporary.private {
                files::create_private_dir(folder)
                    .with_context(|| format!("cannot create {}", folder.display()))?;
            }
        }
        let output = super::capture::folder(&confinement.paths);
        let _ = files::create_private_dir(&output);
        let layout = Arc::new(Layout::survey(confinement, policy, &self.temporary.folders));
        let (enforcement, shortfall) = match self.start_system(&layout) {
            Ok((enforcement, shortfall)) => (Some(Arc::new(enforcement)), shortfall),
            Err(error) if confinement.is_required() => {
                bail!("the sandbox cannot be enforced here: {error:#}")
            }
            Err(error) => {
                let advice = "To accept that without this notice, set `sandbox` to `off`";
                (None, Some(format!("commands run without the sandbox, since {error:#}. {advice}")))
            }
        };
        let git = confinement.env.which("git");
        let history = History::new(git.clone(), &confinement.paths);
        let repositories = Repositories::new(git);
        let mut state = State {
            enforcement,
            history,
            shortfall,
            layout,
            is_expired: false,
            keeper: Keeper::default(),
            repositories,
        };
        self.watch(&mut state);
        Ok(state)
    }

    fn start_system(&self, layout: &Layout) -> Result<(Enforcement, Option<String>)> {
        let confinement = &self.confinement;
        let mut system = System::start(confinement, layout)?;
        let hosts = match &confinement.network {
            Network::Shut(hosts) => hosts.clone(),
            Network::Open => Vec::new(),
        };
        let mut shortfall = None;
        if let Some(cause) = &system.shortfall {
            let is_exposed =
                |path: &&PathBuf| layout.writable.iter().any(|folder| path.starts_with(folder));
            let exposed = layout
                .with(Treatment::Hidden)
                .find(is_exposed)
                .map(|path| confinement.paths.display(path));
            ensure!(hosts.is_empty(), "{cause}, and --allow-host needs them");
            let mut lost =
                "guarded files are put back after each command, and are not read-only during it"
                    .to_owned();
            if let Some(path) = exposed {
                ensure!(!confinement.is_required(), "{cause}, so {path} cannot be hidden");
                lost += &format!("; commands can read secrets in writable folders, such as {path}");
            }
            if confinement.network != Network::Open {
                lost += "; commands cannot reach even their own servers";
            }
            shortfall = Some(format!("the sandbox is weaker here, since {cause}: {lost}"));
        }
        let listener = system.listener.take().filter(|_| !hosts.is_empty());
        let proxy = listener
            .map(|listener| Proxy::start(listener, hosts, self.upstream.clone()))
            .transpose()?;
        Ok((
            Enforcement { system, proxy, private_temporary: self.temporary.private.clone() },
            shortfall,
        ))
    }

    /// Starts to watch what the system does not hold, taking it as it is now to be right.
    fn watch(&self, state: &mut State) {
        let confinement = &self.confinement;
        let layout = &state.layout;
        let mut roots = layout.loose.clone();
        roots.extend(confinement.git_scripts().into_iter().filter(|path| is_rewritten(path)));
        if state.shortfall.is_some() && confinement.mode != SandboxMode::ReadOnly {
            // A folder of the home folder may be huge, and other programs write there all the time.
            let is_busy = |path: &Path| {
                path.is_dir()
                    && (path.parent() == confinement.paths.home.as_deref()
                        || confinement.paths.agent.starts_with(path))
            };
            roots.extend(layout.with(Treatment::ReadOnly).filter(|path| !is_busy(path)).cloned());
        }
        let openings = confinement.openings();
        roots.retain(|root| !openings.iter().any(|opening| opening.starts_with(root)));
        state.keeper.roots = outermost(roots);
        state.keeper.accept();
        state.repositories.guarded =
            layout.with(Treatment::ReadOnly).chain(&layout.loose).cloned().collect();
        for folder in confinement.git_folders() {
            state.repositories.add(&folder);
        }
        for root in confinement.project() {
            let children = root.read_dir().into_iter().flatten().flatten();
            for child in children
                .filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir()))
                .take(1000)
            {
                state.repositories.add(&child.path().join(".git"));
            }
        }
        state.repositories.accept();
    }

    /// Also watches any repository of the project in which one of these paths lies.
    pub fn watch_repositories(&self, named: &[PathBuf]) {
        let Some(state) = &mut *self.state.lock() else { return };
        let project = self.confinement.project();
        for path in named.iter().chain(&project) {
            for folder in path
                .ancestors()
                .take_while(|folder| project.iter().any(|root| folder.starts_with(root)))
            {
                state.repositories.add(&folder.join(".git"));
            }
        }
    }

    /// Takes the guarded files as they are now to be the user's doing.
    pub fn accept(&self) {
        if let Some(state) = &mut *self.state.lock() {
            state.keeper.accept();
            state.repositories.accept();
        }
    }

    /// Takes back what has been planted since then.
    pub fn restore(&self) -> Vec<Reversal> {
        let Some(state) = &mut *self.state.lock() else { return Vec::new() };
        let paths = &self.confinement.paths;
        // Git is asked about the files only once its configuration is clean.
        let mut reversals = state.repositories.restore(paths);
        let State { keeper, history, .. } = state;
        if keeper.has_changed() {
            for (path, content) in keeper.files() {
                history.remember(path, content);
            }
            keeper.accept_some(|changed| history.vouch(changed));
            reversals.extend(keeper.restore(paths));
        }
        reversals
    }

    /// Removes its temporary folder, for a process that is about to end without dropping it.
    pub fn clean_up(&self) {
        let _ = self.temporary.private.as_ref().map(std::fs::remove_dir_all);
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.clean_up();
    }
}
