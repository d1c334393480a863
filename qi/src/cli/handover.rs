//! Choosing the extensions, and handing over to a sibling executable that can do what this one
//! cannot.

use std::convert::Infallible;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::Parts;
use super::signals::Signals;
use crate::backend::engine::{Capabilities, Engine, Extension};
use crate::backend::extensions::python::discovery::Inventory;
use crate::backend::extensions::{hooks::Hooks, mcp::Mcp, roles::Roles};
use crate::base::{stdout, text};
use crate::config::{Config, Environment, Options};
use crate::frontend::headless::Headless;

/// Put first, it says that the next word is a message although it could be an extension's
/// subcommand.
const NOT_A_SUBCOMMAND: &str = "--not-a-subcommand";

/// An executable beside this one, or else on `PATH`.
pub fn sibling(env: &Environment, name: &str) -> Option<PathBuf> {
    let beside = std::env::current_exe()
        .ok()?
        .with_file_name(format!("{name}{}", std::env::consts::EXE_SUFFIX));
    beside.exists().then_some(beside).or_else(|| env.which(name))
}

/// Becomes `program`, with this process's arguments after `first`.
pub fn exec(program: &std::path::Path, first: &[&str]) -> Result<Infallible> {
    stdout::release();
    let mut command = Command::new(program);
    command.args(first).args(std::env::args_os().skip(1));
    #[cfg(unix)]
    let error = std::os::unix::process::CommandExt::exec(&mut command);
    #[cfg(not(unix))]
    let error = command
        .status()
        .map(|status| std::process::exit(status.code().unwrap_or(1)))
        .unwrap_or_else(|error| error);
    Err(error).with_context(|| format!("cannot start {}", program.display()))
}

/// qi-python, once it has shown that it starts. After the hand-over nobody could explain a missing
/// libpython.
pub fn python_twin(env: &Environment) -> Result<PathBuf> {
    let twin = sibling(env, "qi-python").context(
        "qi-python is not beside qi or on PATH; `cargo install` builds both where Python 3.10 or \
         later is installed",
    )?;
    let probe = Command::new(&twin)
        .arg("--version")
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {}", twin.display()))?;
    let complaint = text::one_line(&text::decode(&probe.stderr), 400);
    ensure!(
        probe.status.success(),
        "{} does not start ({}): {complaint}. Install the Python that it was built for, or build \
         qi again",
        twin.display(),
        probe.status
    );
    let version = text::one_line(&text::decode(&probe.stdout), 40);
    ensure!(
        version == concat!("qi ", env!("CARGO_PKG_VERSION")),
        "{} is from another release ({version}); install qi again",
        twin.display()
    );
    Ok(twin)
}

/// The Python host if there may be work for it. Without one linked in, this process becomes
/// qi-python instead.
pub fn python(
    parts: &Parts,
    config: &Config,
    may_ask_for_trust: bool,
) -> Result<Option<Arc<dyn crate::backend::extensions::python::Host>>> {
    let inventory = Inventory::take(config);
    let has_code = config.trust.wants_python;
    let undecided =
        may_ask_for_trust && !config.trust.decided && has_code && !config.options.no_extensions;
    match (parts.python, inventory.missing.first()) {
        (Some(host), _) => Ok(Some(host().0)),
        (None, Some(missing)) => {
            bail!(
                "{}. Try `{}`. To start without extensions, pass -ne",
                missing.problem,
                missing.fix
            )
        }
        (None, None) if inventory.needs_host() || undecided => {
            let twin = python_twin(&config.env).map_err(|error| {
                anyhow::anyhow!(
                    "there are Python extensions to load, but {error:#}. To start without them, \
                     pass -ne"
                )
            })?;
            match exec(&twin, &[])? {}
        }
        (None, None) => Ok(None),
    }
}

pub fn extensions(
    parts: &Parts,
    config: &Config,
    may_ask_for_trust: bool,
) -> Result<Vec<Arc<dyn Extension>>> {
    let host = python(parts, config, may_ask_for_trust)?.map(|host| host as Arc<dyn Extension>);
    let mcp = Arc::new(Mcp::default());
    let native =
        [mcp.clone() as _, Arc::new(Roles::new(mcp)) as _, Arc::new(Hooks::default()) as _];
    Ok(host.into_iter().chain(native).collect())
}

/// Runs `qi <word> …` if an extension has registered that word. Only loading them can tell, so if
/// none has, qi starts afresh to take it as a message.
pub fn extension_subcommand(
    parts: &Parts,
    env: &Arc<Environment>,
    is_valid_prompt: bool,
) -> Result<Option<u8>> {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    let is_word = |word: &&str| {
        word.starts_with(char::is_alphabetic)
            && word.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
    };
    let Some(name) = words
        .first()
        .and_then(|word| word.to_str())
        .filter(is_word)
        .filter(|name| !super::args::is_subcommand(name))
    else {
        return Ok(None);
    };
    let has = |flags: &[&str]| words.iter().any(|word| flags.iter().any(|flag| word == flag));
    // A subcommand may have a `-p` of its own, as for a port, but then a value follows it.
    let is_bare =
        |at: usize| words.get(at + 1).is_none_or(|next| next.as_encoded_bytes().starts_with(b"-"));
    let prints = has(&["--print"]) || (0..words.len()).any(|at| words[at] == "-p" && is_bare(at));
    if has(&["-ne", "--no-extensions"]) || (is_valid_prompt && prints) {
        return Ok(None);
    }
    // The other words may be the subcommand's own, so only the flags that restrain qi are heeded.
    let trust = has(&["-na", "--no-approve"]).then_some(false);
    let options = Options { trust, offline: has(&["--offline"]), ..Options::default() };
    // A configuration that does not load is reported on the ordinary path, in the form that the
    // flags ask for.
    let config = Config::load(env.clone(), options)
        .ok()
        .filter(|config| Inventory::take(config).needs_host());
    let Some((Ok(Some(host)), config)) =
        config.map(|config| (python(parts, &config, false), config))
    else {
        return Ok(None);
    };
    // If the word turns out to be a prompt, what extensions print as they load must not reach the
    // answer.
    stdout::claim();
    let closing = Signals::watch(true).closing;
    let engine = Engine::with_sink(
        config,
        Capabilities::PRINT,
        Arc::new(Headless::new(false, false, closing.clone())),
        vec![host.clone()],
        closing,
    )?;
    let arguments: Vec<_> =
        words[1..].iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let job = engine.job();
    let loaded = engine.load(&job).is_ok();
    stdout::release();
    let code = if loaded { host.run_subcommand(&job, name, &arguments) } else { Ok(None) };
    host.stop();
    match code? {
        Some(code) => Ok(Some(code)),
        None => match exec(&std::env::current_exe()?, &[NOT_A_SUBCOMMAND])? {},
    }
}
