//! qi's private Python environment, where packages go. It is never the project's or the system's.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};

use crate::base::{Abort, files, process, runtime, text};
use crate::config::Config;

/// The interpreter that qi-python links, and its version. `None` in a build without Python.
pub const INTERPRETER: Option<&str> = option_env!("QI_PYTHON_EXECUTABLE");
const VERSION: Option<&str> = option_env!("QI_PYTHON_VERSION");

pub struct Site {
    root: PathBuf,
}

/// An installed package.
#[derive(Clone, Debug, PartialEq)]
pub struct Distribution {
    pub name: String,
    pub version: String,
    /// Its entries in the group `qi.extensions`, as name and `module:attribute`.
    pub entry_points: Vec<(String, String)>,
    pub requires: Vec<String>,
    /// Where it came from, unless that was an index.
    pub url: Option<String>,
    installed: Option<SystemTime>,
}

/// The URL in a `direct_url.json`, as a requirement writes it.
fn direct_url(note: &serde_json::Value) -> Option<String> {
    let url = note["url"].as_str()?;
    let repository = &note["vcs_info"];
    let kind = repository["vcs"].as_str().map(|kind| format!("{kind}+")).unwrap_or_default();
    let revision = repository["requested_revision"]
        .as_str()
        .map(|revision| format!("@{revision}"))
        .unwrap_or_default();
    Some(format!("{kind}{url}{revision}"))
}

/// The name at the start of a requirement, in the one spelling that package indexes use.
pub fn package_name(requirement: &str) -> String {
    let name = requirement
        .trim()
        .split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c))
        .next()
        .unwrap_or_default();
    name.to_lowercase()
        .split(['-', '_', '.'])
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("-")
}

impl Site {
    pub fn new(config: &Config) -> Self {
        Self {
            root: config
                .paths
                .agent
                .join("python")
                .join(format!("env-{}", VERSION.unwrap_or("none"))),
        }
    }

    pub fn packages(&self) -> PathBuf {
        self.root
            .join(if cfg!(windows) {
                "Lib".into()
            } else {
                format!("lib/python{}", VERSION.unwrap_or_default())
            })
            .join("site-packages")
    }

    pub fn python(&self) -> PathBuf {
        self.root.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" })
    }

    pub fn distributions(&self) -> Vec<Distribution> {
        let folders = files::children(&self.packages())
            .into_iter()
            .filter(|path| path.extension().is_some_and(|end| end == "dist-info"));
        let read = |folder: PathBuf| {
            let (metadata, _) = files::read_any_text(&folder.join("METADATA")).ok()?;
            let head = || metadata.lines().take_while(|line| !line.is_empty());
            let field = |name: &'static str| {
                head().filter_map(move |line| {
                    Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned())
                })
            };
            let listed = files::read_text(&folder.join("entry_points.txt")).unwrap_or_default();
            let group = listed
                .lines()
                .map(str::trim)
                .skip_while(|line| *line != "[qi.extensions]")
                .skip(1)
                .take_while(|line| !line.starts_with('['));
            let entry_points = group
                .filter_map(|line| line.split_once('='))
                .map(|(name, target)| (name.trim().into(), target.trim().into()));
            Some(Distribution {
                name: package_name(&field("Name").next()?),
                version: field("Version").next()?,
                entry_points: entry_points.collect(),
                requires: field("Requires-Dist").collect(),
                url: files::read_text(&folder.join("direct_url.json"))
                    .ok()
                    .and_then(|note| direct_url(&note.parse().ok()?)),
                installed: folder.metadata().and_then(|metadata| metadata.modified()).ok(),
            })
        };
        folders.filter_map(read).collect()
    }

    /// Runs `pip <verb> <arguments>` here, by uv if there is one. `tell` hears each command before
    /// it runs.
    pub fn pip(
        &self,
        config: &Config,
        verb: &str,
        arguments: &[String],
        abort: &Abort,
        tell: &dyn Fn(String),
    ) -> Result<()> {
        let interpreter =
            INTERPRETER.context("this qi was built without Python, so it cannot use packages")?;
        let _lock = files::lock_dir(&config.paths.agent.join("python"))?;
        let uv = config.env.which("uv").map(|path| path.to_string_lossy().into_owned());
        let root = self.root.to_string_lossy();
        let python = self.python().to_string_lossy().into_owned();
        let ready = self.root.join("qi-ready");
        if !ready.exists() || !self.python().exists() {
            let create = match &uv {
                Some(uv) => {
                    vec![uv, "venv", "--quiet", "--allow-existing", "--python", interpreter, &root]
                }
                None => vec![interpreter, "-I", "-m", "venv", &root],
            };
            self.run(config, &create, abort, tell)?;
            std::fs::write(ready, "")?;
        }
        // An environment that uv made has no pip, which matters if uv has since gone.
        if uv.is_none() && !self.packages().join("pip").exists() {
            self.run(config, &[&python, "-I", "-m", "ensurepip"], abort, tell)?;
        }
        let mut words = match &uv {
            Some(uv) if verb == "uninstall" => vec![uv, "pip", verb, "--python", &python],
            // The host writes no bytecode, so without this every start would compile the package
            // again.
            Some(uv) => vec![uv, "pip", verb, "--python", &python, "--compile-bytecode"],
            None if verb == "uninstall" => vec![&python, "-I", "-m", "pip", verb, "--yes"],
            None => vec![&python, "-I", "-m", "pip", verb, "--no-user"],
        };
        words.extend(arguments.iter().map(String::as_str));
        self.run(config, &words, abort, tell)
    }

    fn run(
        &self,
        config: &Config,
        words: &[&str],
        abort: &Abort,
        tell: &dyn Fn(String),
    ) -> Result<()> {
        tell(format!("$ {}", shlex::try_join(words.iter().copied())?));
        let secrets = std::sync::Arc::new(crate::config::Secrets::default());
        secrets.learn_from(config);
        let mut command: Command =
            crate::tools::shell::Shell::new(config, secrets).command(words[0]);
        // Run elsewhere, uv would take its index from the files of a project that may not be
        // trusted.
        command.args(&words[1..]).current_dir(config.paths.agent.join("python"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (child, group) =
            process::spawn(command).with_context(|| format!("cannot run {}", words[0]))?;
        let Some(output) = runtime::wait(abort, child.wait_with_output()).transpose()? else {
            group.kill();
            bail!(crate::protocol::Halt::aborted());
        };
        let said = [output.stdout, output.stderr].concat();
        let failure = || {
            format!(
                "the installer failed ({}):\n{}",
                output.status,
                text::tail(text::decode(&said).trim(), 4000)
            )
        };
        anyhow::ensure!(
            output.status.success(),
            crate::protocol::Halt::new(crate::protocol::Stop::Error, failure())
        );
        Ok(())
    }

    /// The note that the installer has met these requirements. Only it can tell whether a version
    /// is within a bound.
    fn receipt(&self, requirements: &[String]) -> PathBuf {
        self.root.join(format!(
            "qi-script-{:016x}",
            crate::base::stable_hash(requirements.join("\n").as_bytes())
        ))
    }

    /// Writes down what meets them: the packages that they name, and all that those need.
    pub fn note_met(&self, requirements: &[String]) -> Result<()> {
        let installed = self.distributions();
        let find = |requirement: &String| {
            installed.iter().find(|have| have.name == package_name(requirement))
        };
        let mut pending: Vec<_> = requirements.iter().filter_map(find).collect();
        let mut lines: BTreeSet<_> = pending.iter().map(|have| have.name.clone()).collect();
        while let Some(have) = pending.pop() {
            pending.extend(
                have.requires
                    .iter()
                    .filter_map(find)
                    .filter(|needed| lines.insert(needed.name.clone())),
            );
        }
        Ok(std::fs::write(self.receipt(requirements), Vec::from_iter(lines).join("\n"))?)
    }

    /// Whether they have been met, and all that met them is still there.
    pub fn satisfies(&self, requirements: &[String]) -> bool {
        let holds = |receipt: String| {
            let installed = self.distributions();
            // A line may be a whole requirement, and one with a marker need not have applied to
            // this machine.
            let mut names = receipt.lines().filter(|line| !line.contains(';')).map(package_name);
            names.all(|name| installed.iter().any(|have| have.name == name))
        };
        requirements.is_empty()
            || std::fs::read_to_string(self.receipt(requirements)).is_ok_and(holds)
    }

    /// Installs a script's requirements, unless that has been done.
    pub fn provide(
        &self,
        config: &Config,
        requirements: &[String],
        abort: &Abort,
        tell: &dyn Fn(String),
    ) -> Result<()> {
        if !self.satisfies(requirements) {
            self.pip(config, "install", &[&["--".to_owned()], requirements].concat(), abort, tell)?;
            self.note_met(requirements)?;
        }
        Ok(())
    }
}
