//! Finding a provider's key.

use std::collections::HashMap;
use std::fmt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::catalog::LLAMA;
use super::{Environment, Paths, Provider, document, environment};
use crate::base::files::{self, Access};
use crate::base::{Abort, process, runtime, text};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

/// Where a key comes from, or why there is none.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Store,
    Variable(String),
    Literal,
    Command,
    NotNeeded,
    /// There is no key. This names the variable that would have held it.
    Missing(Option<String>),
}

impl Source {
    pub fn is_usable(&self) -> bool {
        !matches!(self, Self::Missing(_))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Store => formatter.write_str("auth.json"),
            Self::Variable(name) => write!(formatter, "env:{name}"),
            Self::Literal => formatter.write_str("models.json"),
            Self::Command => formatter.write_str("command in models.json"),
            Self::NotNeeded => formatter.write_str("no key needed"),
            Self::Missing(Some(name)) => write!(formatter, "missing ({name} is not set)"),
            Self::Missing(None) => formatter.write_str("missing"),
        }
    }
}

pub struct Credentials {
    env: Arc<Environment>,
    store: Value,
    /// What each `!command` printed, so that it runs once.
    printed: Mutex<HashMap<String, String>>,
}

impl Credentials {
    pub(super) fn load(paths: &Paths, env: Arc<Environment>) -> Result<Self> {
        Ok(Self { env, store: document::read(&paths.auth_file())?, printed: Mutex::default() })
    }

    pub fn stored(&self, name: &str) -> Option<&str> {
        let entry = &self.store[name];
        let token = entry["access"].as_str().filter(|_| self.has_tokens(name));
        let key = entry["key"].as_str().or(entry.as_str()).or(token);
        key.map(str::trim).filter(|key| !key.is_empty())
    }

    /// Whether what is stored comes from a sign-in of qi's own, and expires. Another program's
    /// tokens were issued to that program, and are not used.
    pub fn has_tokens(&self, name: &str) -> bool {
        self.store[name]["tokenUrl"].is_string()
    }

    pub fn stored_refresh_token(&self, name: &str) -> Option<&str> {
        self.store[name]["refresh"].as_str()
    }

    pub fn stored_names(&self) -> Vec<&str> {
        let names = self.store.as_object().into_iter().flat_map(|store| store.keys());
        names.map(String::as_str).filter(|name| self.stored(name).is_some()).collect()
    }

    pub fn source(&self, provider: &Provider) -> Source {
        let is_set = |name: &&&str| self.env.get(name).is_some();
        let variable = provider.key_variables.iter().find(is_set);
        let in_variable = variable.map(|name| Source::Variable((*name).to_owned()));
        // The variable may be meant for another program, so no key on disk follows it.
        if provider.moved_by.is_some() {
            return match in_variable {
                Some(source) => source,
                None if is_loopback(&provider.template.base_url) => Source::NotNeeded,
                None => Source::Missing(provider.key_variables.first().map(|name| (*name).into())),
            };
        }
        if self.stored(&provider.name).is_some() {
            return Source::Store;
        }
        let written = self.written_source(provider);
        let is_usual_variable = variable == provider.key_variables.first();
        let is_written = provider.api_key.is_some() && written.is_usable();
        in_variable.filter(|_| is_usual_variable || !is_written).unwrap_or(written)
    }

    /// Where the key comes from if neither auth.json nor a preset's variable has it.
    fn written_source(&self, provider: &Provider) -> Source {
        match provider.api_key.as_deref().filter(|reference| !reference.is_empty()) {
            Some(reference) if reference.starts_with('!') => Source::Command,
            Some(reference) => match self.env.interpolate(reference) {
                Ok(_) => environment::referenced(reference)
                    .pop()
                    .map_or(Source::Literal, Source::Variable),
                Err(name) => Source::Missing(Some(name)),
            },
            None if provider.name == LLAMA || provider.name == "ollama" => Source::NotNeeded,
            None if provider.sign_in.is_some() && provider.key_variables.is_empty() => {
                Source::Missing(None)
            }
            // A local server, or a gateway that takes its key in a header of its own.
            None if is_loopback(&provider.template.base_url) || signs_in_by_header(provider) => {
                Source::NotNeeded
            }
            None => Source::Missing(provider.key_variables.first().map(|name| (*name).to_owned())),
        }
    }

    /// The key to send, or `None` for a provider that needs none.
    pub fn key(&self, provider: &Provider, abort: &Abort) -> Result<Option<String>> {
        let name = &provider.name;
        let source = self.source(provider);
        let key = match &source {
            Source::NotNeeded => return Ok(None),
            Source::Missing(Some(variable)) if let Some(moved_by) = &provider.moved_by => {
                bail!(
                    "{moved_by} moves `{name}` to another host, which gets no stored key. Set \
                     {variable}, or unset {moved_by}"
                )
            }
            Source::Missing(Some(variable)) => {
                bail!("`{name}` has no key. Set {variable}, or run `qi auth login {name}`")
            }
            Source::Missing(None) if provider.sign_in.is_some() => {
                bail!("you are not signed in to `{name}`. Run `qi auth login {name}`")
            }
            Source::Missing(None) => {
                bail!("`{name}` has no key. Run `qi auth login {name}`, or give it an `apiKey`")
            }
            Source::Store => self.stored(name).unwrap_or_default().to_owned(),
            Source::Variable(variable) if provider.key_variables.contains(&variable.as_str()) => {
                self.env.get(variable).unwrap_or_default().to_owned()
            }
            _ => self
                .resolve(provider.api_key.as_deref().unwrap_or_default(), abort)
                .with_context(|| format!("cannot get the key for `{name}`"))?,
        };
        check_key(&key)
            .with_context(|| format!("the key for `{name}` ({source}) cannot be used"))
            .map(Some)
    }

    /// The value of a reference: a literal, text with `$VARIABLE`, or `!command`.
    pub fn resolve(&self, reference: &str, abort: &Abort) -> Result<String> {
        let Some(command) = reference.strip_prefix('!') else {
            return self.env.interpolate(reference).map_err(|name| anyhow!("{name} is not set"));
        };
        let mut printed = self.printed.lock();
        if !printed.contains_key(command) {
            printed.insert(command.to_owned(), run(command, abort)?);
        }
        Ok(printed[command].clone())
    }

    /// Forgets what commands printed, since a short-lived token may have expired. Returns whether
    /// there was any.
    pub fn refresh(&self) -> bool {
        self.printed.lock().drain().count() > 0
    }
}

/// A vendor is known to want a key, so there a header such as `HTTP-Referer` does not stand in for
/// one.
fn signs_in_by_header(provider: &Provider) -> bool {
    provider
        .template
        .headers
        .keys()
        .any(|name| provider.key_variables.is_empty() || is_secret_header(name))
}

/// Trims a key, and refuses what cannot be one.
pub fn check_key(key: &str) -> Result<String> {
    let key = key.trim();
    ensure!(!key.is_empty(), "it is empty");
    ensure!(
        key.bytes().all(|byte| (b' '..=b'~').contains(&byte)),
        "it holds a line break or a non-ASCII character"
    );
    Ok(key.to_owned())
}

fn run(line: &str, abort: &Abort) -> Result<String> {
    let words = shlex::split(line).context("the key command has an unclosed quote")?;
    let (program, arguments) = words.split_first().context("the key command is empty")?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (child, group) =
        process::spawn(command).with_context(|| format!("cannot run `{program}`"))?;
    let finished = runtime::wait(abort, async {
        tokio::time::timeout(COMMAND_TIMEOUT, child.wait_with_output()).await
    });
    let Some(Ok(output)) = finished else {
        group.kill();
        bail!("`{program}` did not finish within {} seconds", COMMAND_TIMEOUT.as_secs());
    };
    let output = output?;
    let complaint = text::one_line(&text::decode(&output.stderr), 200);
    ensure!(output.status.success(), "`{program}` failed ({}) {complaint}", output.status);
    Ok(text::decode(&output.stdout).trim().to_owned())
}

pub fn is_loopback(url: &str) -> bool {
    let Ok(uri) = url.parse::<ureq::http::Uri>() else { return false };
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let address = host.parse::<std::net::IpAddr>();
    host == "localhost"
        || host.ends_with(".localhost")
        || address.is_ok_and(|ip| ip.to_canonical().is_loopback() || ip.is_unspecified())
}

/// Stores a key in auth.json, or with `None` removes it. Returns whether one was there.
pub fn save(paths: &Paths, provider: &str, key: Option<&str>) -> Result<bool> {
    files::create_private_dir(&paths.agent)
        .with_context(|| format!("cannot create {}", paths.agent.display()))?;
    let key = key.map(check_key).transpose().context("the key was not saved")?;
    document::edit(&paths.auth_file(), Access::OwnerOnly, |draft| {
        let draft = draft.literal();
        let existed = draft.value().get(provider).is_some();
        match key {
            Some(key) => draft.set(&[provider], &json!({"type": "api_key", "key": key})),
            None => {
                draft.remove(&[provider]);
            }
        }
        Ok(existed)
    })
}

pub fn is_secret_header(name: &str) -> bool {
    let name = name.to_lowercase();
    ["auth", "key", "token", "secret", "cookie"].iter().any(|word| name.contains(word))
}
