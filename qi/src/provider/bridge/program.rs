//! Finding an agent's program, afresh each time, and building its command line.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use crate::base::{Abort, files};
use crate::config::catalog::Agent;
use crate::config::catalog::agents::BRANDS;
use crate::config::{Config, Secrets};

/// The file to run, or an error that says how to get it.
pub fn find(config: &Config, agent: &Agent) -> Result<PathBuf> {
    let named = override_path(config, agent).filter(|path| !is_foreign(agent, path));
    let named = named
        .map(|path| config.paths.expand(path, &config.paths.cwd))
        .filter(|path| path.is_file());
    let on_path = || match agent.command.contains(['/', '\\']) {
        true => Some(config.paths.expand(&agent.command, &config.paths.cwd))
            .filter(|path| path.is_file()),
        false => config
            .env
            .which(&agent.command)
            .map(|found| behind_shim(agent, &found).unwrap_or(found)),
    };
    let in_npm = || npm_roots(config).iter().find_map(|root| entry(agent, root));
    named.or_else(on_path).or_else(in_npm).ok_or_else(|| {
        let title = &agent.title;
        let command = &agent.command;
        let name = &agent.name;
        let advice = match &agent.package {
            Some(package) => {
                format!("Run `qi bridge install {name}`, which gets {package} from npm")
            }
            None => "Install it, or correct `command` in models.json".into(),
        };
        let hint = foreign_hint(config, agent).map(|hint| format!(" ({hint})")).unwrap_or_default();
        anyhow!("{title} needs `{command}`, which is not installed. {advice}{hint}")
    })
}

fn override_path<'a>(config: &'a Config, agent: &Agent) -> Option<&'a str> {
    config.env.get(agent.path_variable.as_ref()?)
}

/// Whether a path names the program of another brand that reads the same variable.
fn is_foreign(agent: &Agent, path: &str) -> bool {
    let sharing = BRANDS
        .values()
        .filter(|brand| brand["pathVariable"].as_str() == agent.path_variable.as_deref());
    let named = sharing
        .filter_map(|brand| brand["command"].as_str())
        .filter(|name| path.to_lowercase().contains(name));
    // One edition's name is the start of the other's.
    named.max_by_key(|name| name.len()).is_some_and(|name| name != agent.command)
}

pub fn foreign_hint(config: &Config, agent: &Agent) -> Option<String> {
    override_path(config, agent).filter(|path| is_foreign(agent, path))?;
    Some(format!("{} names the other edition, and is ignored", agent.path_variable.as_ref()?))
}

/// npm's `.cmd` shim would put cmd.exe between qi and the agent's pipes.
fn behind_shim(agent: &Agent, found: &Path) -> Option<PathBuf> {
    found.extension().filter(|extension| extension.eq_ignore_ascii_case("cmd"))?;
    entry(agent, &found.with_file_name("node_modules"))
}

/// Where global packages are, in the layouts of Unix and of Windows.
fn npm_roots(config: &Config) -> Vec<PathBuf> {
    let node = config.env.which("node");
    let beside_node =
        node.iter().flat_map(|node| node.ancestors().skip(1).take(2)).map(Path::to_owned);
    let named = ["NPM_CONFIG_PREFIX", "npm_config_prefix"]
        .into_iter()
        .filter_map(|name| config.env.get(name));
    let roaming = config.env.get("APPDATA").map(|folder| Path::new(folder).join("npm"));
    let prefixes = named.map(PathBuf::from).chain(roaming).chain(beside_node);
    prefixes
        .flat_map(|prefix| [prefix.join("lib/node_modules"), prefix.join("node_modules")])
        .collect()
}

fn manifest(folder: &Path) -> Option<Value> {
    files::read_text(&folder.join("package.json")).ok()?.parse().ok()
}

fn entry(agent: &Agent, root: &Path) -> Option<PathBuf> {
    let folder = root.join(agent.package.as_ref()?);
    let manifest = manifest(&folder)?;
    let entries = [&manifest["bin"][&agent.command], &manifest["bin"], &manifest["main"]];
    entries
        .into_iter()
        .filter_map(Value::as_str)
        .map(|entry| folder.join(entry))
        .find(|path| path.is_file())
}

/// Read from the package that holds `program`, which is not started for it.
pub fn version(agent: &Agent, program: &Path) -> Option<String> {
    let package = agent.package.as_ref()?;
    let real = dunce::canonicalize(program).ok()?;
    let own = real
        .ancestors()
        .skip(1)
        .filter_map(manifest)
        .find(|manifest| manifest["name"] == **package)?;
    own["version"].as_str().map(str::to_owned)
}

/// The program with its environment, but no arguments yet.
pub fn command(config: &Config, agent: &Agent, abort: &Abort) -> Result<Command> {
    let program = find(config, agent)?;
    let is_script = program
        .extension()
        .is_some_and(|extension| ["js", "mjs", "cjs"].iter().any(|js| extension == *js));
    let mut command = Command::new(&program);
    if is_script || (cfg!(windows) && program.extension().is_none()) {
        let node = config
            .env
            .which("node")
            .with_context(|| format!("{} needs `node` on PATH", agent.title))?;
        command = Command::new(node);
        command.arg(program);
    }
    let room = room(config, agent);
    files::create_private_dir(&room)
        .with_context(|| format!("cannot create {}", room.display()))?;
    command.current_dir(&room).env("PWD", &room);

    // One vendor's program has no business with another's keys.
    let secrets = Secrets::default();
    secrets.learn_from(config);
    for (name, _) in config.env.variables().filter(|(name, _)| secrets.is_key_variable(name)) {
        command.env_remove(name);
    }
    if let Some(name) = agent.path_variable.as_ref()
        && foreign_hint(config, agent).is_some()
    {
        command.env_remove(name);
    }
    if let Some(name) = &agent.home_variable {
        let home = home(config, agent);
        files::create_private_dir(&home)
            .with_context(|| format!("cannot create {}", home.display()))?;
        command.env(name, home);
    }
    for (name, reference) in &agent.env {
        let value = config.credentials.resolve(reference, abort);
        match value.with_context(|| format!("cannot set {name} for `{}`", agent.name))? {
            value if value.is_empty() => command.env_remove(name),
            value => command.env(name, value),
        };
    }
    Ok(command)
}

/// The empty folder that an agent runs in. In the project it would load the plugins, hooks and
/// servers that it finds there, whether or not the user trusts the project.
pub fn room(config: &Config, agent: &Agent) -> PathBuf {
    agent.folder(&config.paths.agent).join("room")
}

/// The state folder of an agent that has a `home_variable`.
pub fn home(config: &Config, agent: &Agent) -> PathBuf {
    agent.folder(&config.paths.agent).join("home")
}
