//! What commands may touch, enforced by the kernel. Where it cannot be enforced, there is no
//! sandbox and no run.

#[cfg(target_os = "linux")]
mod sockets;

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::Workspace;
use crate::config::Config;
use crate::config::settings::SandboxMode;

#[derive(Debug)]
pub struct Sandbox {
    /// Where commands can write.
    pub writable: Vec<PathBuf>,
    /// A temporary folder of its own, where the usual one holds something that must not be written.
    scratch: Option<tempfile::TempDir>,
    #[cfg(target_os = "linux")]
    rules: landlock::RulesetCreated,
    #[cfg(target_os = "linux")]
    allows_network: bool,
}

impl Sandbox {
    /// Returns `None` if the settings ask for none.
    pub fn new(config: &Config, workspace: &Workspace) -> Result<Option<Self>> {
        (config.settings.sandbox != SandboxMode::Off)
            .then(|| Self::build(config, workspace))
            .transpose()
    }

    #[cfg(not(target_os = "linux"))]
    fn build(_: &Config, _: &Workspace) -> Result<Self> {
        anyhow::bail!("the sandbox needs Linux; elsewhere, run qi in a container")
    }

    #[cfg(target_os = "linux")]
    fn build(config: &Config, workspace: &Workspace) -> Result<Self> {
        use anyhow::{Context, ensure};

        use crate::base::files;

        let agent = &config.paths.agent;
        let is_read_only = config.settings.sandbox == SandboxMode::ReadOnly;
        let mut writable = if is_read_only { Vec::new() } else { workspace.roots.clone() };
        for folder in &writable {
            ensure!(
                !agent.starts_with(folder),
                "the sandbox cannot protect {}, which is inside {}; work in a folder below that",
                agent.display(),
                folder.display()
            );
        }
        let temporary =
            files::real_path(&config.paths.cwd.join(config.env.get("TMPDIR").unwrap_or("/tmp")))?;
        let read_only_roots = if is_read_only { &workspace.roots[..] } else { &[] };
        let guarded = read_only_roots.iter().chain([agent]);
        let holds_too_much = guarded.into_iter().any(|folder| folder.starts_with(&temporary));
        ensure!(
            !is_read_only || !workspace.roots.iter().any(|root| temporary.starts_with(root)),
            "the sandbox is read-only, but TMPDIR is inside the project"
        );
        let scratch = holds_too_much
            .then(|| tempfile::Builder::new().prefix("qi-").tempdir_in(&temporary))
            .transpose()?;
        writable.push(scratch.as_ref().map_or(temporary, |scratch| scratch.path().to_owned()));

        let output = super::capture::folder(&config.paths);
        files::create_private_dir(&output)
            .with_context(|| format!("cannot create {}", output.display()))?;
        let private =
            ["auth.json", "models.json", "mcp.json", "history", "sessions", "checkpoints"]
                .map(|name| agent.join(name));
        let named = config
            .env
            .get("QI_AGENT_CONFIG")
            .map(|path| config.paths.expand(path, &config.paths.cwd));
        let mut hidden = private
            .iter()
            .chain(&named)
            .map(|path| files::real_path(path))
            .collect::<std::io::Result<Vec<_>>>()?;
        // What lies in a writable folder cannot be hidden without hiding the files that commands
        // create beside it.
        ensure!(
            !writable.iter().any(|folder| hidden[0].starts_with(folder)),
            "the sandbox cannot hide {}",
            hidden[0].display()
        );
        hidden.retain(|path| !writable.iter().any(|folder| path.starts_with(folder)));
        let rules = linux::rules(&writable, &hidden, config.settings.sandbox_net);
        let rules = rules.context(
            "the sandbox cannot be enforced here: it needs Landlock, on Linux 6.7 or later (6.2 \
             with --sandbox-net)",
        )?;
        Ok(Self { writable, scratch, rules, allows_network: config.settings.sandbox_net })
    }

    pub fn confine(&self, command: &mut Command) -> Result<()> {
        if let Some(scratch) = &self.scratch {
            command.env("TMPDIR", scratch.path());
        }
        #[cfg(target_os = "linux")]
        {
            let mut rules = Some(self.rules.try_clone()?);
            let allows_network = self.allows_network;
            let enter = move || match rules.take().map(landlock::RulesetCreated::restrict_self) {
                Some(Ok(status)) if status.ruleset != landlock::RulesetStatus::NotEnforced => {
                    if allows_network {
                        Ok(())
                    } else {
                        sockets::refuse_tcp()
                    }
                }
                _ => Err(std::io::ErrorKind::PermissionDenied.into()),
            };
            // SAFETY: this makes three system calls at most, and allocates nothing in the forked
            // child.
            unsafe { std::os::unix::process::CommandExt::pre_exec(command, enter) };
        }
        Ok(())
    }

    /// Removes its temporary folder, for a process that is about to end without dropping it.
    pub fn clean_up(&self) {
        let _ = self.scratch.as_ref().map(std::fs::remove_dir_all);
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::path::{Path, PathBuf};

    use landlock::{
        ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr,
        RulesetCreated, RulesetCreatedAttr, Scope, path_beneath_rules,
    };

    use crate::base::files;

    pub fn rules(
        writable: &[PathBuf],
        hidden: &[PathBuf],
        allow_network: bool,
    ) -> Result<RulesetCreated, landlock::RulesetError> {
        // Before version 3 a file could still be truncated.
        let everything = AccessFs::from_all(ABI::V3);
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(everything)?;
        if !allow_network {
            ruleset = ruleset.handle_access(AccessNet::from_all(ABI::V4))?;
        }
        let ruleset = ruleset
            .set_compatibility(CompatLevel::BestEffort)
            .scope(Scope::AbstractUnixSocket)?
            .create()?;
        ruleset
            .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
            .add_rules(path_beneath_rules(
                all_but(Path::new("/"), hidden),
                AccessFs::from_read(ABI::V3),
            ))?
            .add_rules(path_beneath_rules(["/dev/null", "/dev/zero", "/dev/full"], everything))?
            .add_rules(path_beneath_rules(
                writable,
                everything & !(AccessFs::MakeBlock | AccessFs::MakeChar),
            ))
    }

    /// Landlock can only allow, so hiding a file means allowing everything beside the way to it.
    fn all_but(path: &Path, hidden: &[PathBuf]) -> Vec<PathBuf> {
        if hidden.iter().any(|secret| secret == path) || path.is_symlink() {
            Vec::new()
        } else if hidden.iter().any(|secret| secret.starts_with(path)) {
            files::children(path).iter().flat_map(|child| all_but(child, hidden)).collect()
        } else {
            vec![path.to_owned()]
        }
    }
}
