//! `mcp.json`, in qi's own spelling and in those of other agents.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::base::text::plain;
use crate::config::{Config, document, environment};
use crate::policy::covers;

/// The names under which agents keep their table of servers. The first that is present counts.
const TABLES: &[&str] = &["mcpServers", "servers", "context_servers", "mcp"];

/// What a program needs to run at all, and so gets even without `inheritEnv`.
const BASIC_VARIABLES: &[&str] =
    &["PATH", "HOME", "LANG", "TMPDIR", "SYSTEMROOT", "USERPROFILE", "APPDATA", "TEMP"];

/// Other agents' names for qi's keys.
const ALIASES: &[(&str, &str)] = &[
    ("serverUrl", "url"),
    ("httpUrl", "url"),
    ("environment", "env"),
    ("transport", "type"),
    ("disabledTools", "excludeTools"),
    ("disallowedTools", "excludeTools"),
    ("allowedTools", "includeTools"),
    ("enabledTools", "includeTools"),
    ("tools", "includeTools"),
    ("enable", "enabled"),
];

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Vec<String>,
    args: Vec<Value>,
    env: Map<String, Value>,
    cwd: Option<String>,
    inherit_env: Option<bool>,
    url: Option<String>,
    headers: Map<String, Value>,
    auth: Value,
    bearer_token: Option<String>,
    bearer_token_env: Option<String>,
    disabled: bool,
    enabled: Option<bool>,
    request_timeout_ms: Option<u64>,
    include_tools: Option<Vec<String>>,
    exclude_tools: Vec<String>,
    direct_tools: Value,
    tool_prefix: Option<String>,
    pub accept_defaults: bool,
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    pub name: String,
    /// This is `None` for a server that an editor passed in, whose values are meant as they stand.
    pub file: Option<PathBuf>,
    pub entry: Entry,
}

/// How to reach a server, with variables filled in.
pub enum Address {
    Program { words: Vec<String>, env: Vec<(String, String)>, cwd: PathBuf, inherits: bool },
    Url { url: String, headers: Vec<(String, String)> },
}

/// The key under which `file` keeps its servers.
pub fn table_name(file: &Value) -> String {
    let keys = || file.as_object().into_iter().flat_map(Map::keys);
    let found = TABLES.iter().find_map(|table| keys().find(|key| document::same_key(key, table)));
    found.map_or_else(|| TABLES[0].to_owned(), String::clone)
}

/// Whether `value` is a server's entry, or a table with one.
fn holds_server(value: &Value) -> bool {
    let mut places =
        std::iter::once(value).chain(value.as_object().into_iter().flat_map(Map::values));
    places.any(|place| place.get("command").or(place.get("url")).is_some())
}

pub fn read(path: &Path) -> Result<Vec<Declaration>> {
    let file = document::read(path)?;
    let table = table_name(&file);
    let declarations = match &file[&table] {
        Value::Null => {
            match file.as_object().into_iter().flatten().find(|(_, value)| holds_server(value)) {
                Some((key, _)) => Err(anyhow!(
                    "servers belong in an object called `{table}`, but one is under `{key}`"
                )),
                None => Ok(Vec::new()),
            }
        }
        Value::Object(servers) => {
            servers.iter().map(|(name, entry)| Declaration::new(name, entry, Some(path))).collect()
        }
        _ => Err(anyhow!("`{table}` must be an object that maps names to servers")),
    };
    declarations.with_context(|| path.display().to_string())
}

/// The user's servers, a trusted project's and an editor's. A later one replaces an earlier one of
/// its name.
pub fn all(config: &Config) -> Result<Vec<Declaration>> {
    let mut found = Vec::new();
    let files =
        config.trusted_scopes().iter().filter_map(|scope| config.paths.file(*scope, "mcp.json"));
    if !config.options.no_extensions {
        for path in files {
            found.extend(read(&path)?);
        }
    }
    for (name, entry) in &config.options.mcp_servers {
        found.push(Declaration::new(name, entry, None)?);
    }
    Ok(found
        .into_iter()
        .map(|server| (server.name.clone(), server))
        .collect::<IndexMap<_, _>>()
        .into_values()
        .collect())
}

impl Declaration {
    pub fn new(name: &str, entry: &Value, file: Option<&Path>) -> Result<Self> {
        let fields =
            entry.as_object().with_context(|| format!("the server `{name}` must be an object"))?;
        let own = |key: &str| {
            ALIASES
                .iter()
                .find(|(alias, _)| document::same_key(alias, key))
                .map_or(key, |(_, own)| own)
                .to_owned()
        };
        let mut entry = Map::new();
        for (key, value) in fields {
            let earlier = entry.insert(own(key), value.clone());
            ensure!(
                earlier.is_none_or(|earlier| earlier == *value),
                "the server `{name}` sets `{}` twice, once as `{key}`",
                own(key)
            );
        }
        let mut entry = Value::Object(entry);
        let shape = json!({
            "type": "",
            "command": [],
            "args": [],
            "env": {},
            "cwd": "",
            "inheritEnv": true,
            "url": "",
            "headers": {},
            "auth": "",
            "bearerToken": "",
            "bearerTokenEnv": "",
            "disabled": true,
            "enabled": true,
            "requestTimeoutMs": 0,
            "includeTools": [],
            "excludeTools": [],
            "directTools": true,
            "toolPrefix": "",
            "acceptDefaults": false,
        });
        let mut slips = Vec::new();
        document::normalize(&mut entry, &shape, &mut slips);
        // A slip in one of these would offer what was meant to be withheld.
        if let Some(slip) = slips.iter().find(|slip| {
            ["`includeTools`", "`excludeTools`", "`disabled`", "`enabled`"]
                .iter()
                .any(|key| slip.contains(key))
        }) {
            bail!("the server `{name}`: {slip}");
        }
        let mut entry: Entry =
            document::typed(&entry).with_context(|| format!("the server `{name}`"))?;
        for list in entry.include_tools.iter_mut().chain([&mut entry.exclude_tools]) {
            let names = list.iter().flat_map(|item| item.split(',')).map(str::trim);
            // A tool's name may hold a space, so a text with spaces stands both for itself and for
            // its words.
            *list = names
                .flat_map(|name| name.split_whitespace().chain([name]))
                .map(str::to_owned)
                .collect();
            list.dedup();
        }
        let prefix = entry.tool_prefix.as_deref().unwrap_or("mcp").to_lowercase();
        ensure!(
            ["mcp", "server", "none"].contains(&&*prefix),
            "the server `{name}`: toolPrefix must be mcp, server or none"
        );
        Ok(Self {
            name: name.into(),
            file: file.map(Path::to_owned),
            entry: Entry { tool_prefix: Some(prefix), ..entry },
        })
    }

    pub fn is_disabled(&self) -> bool {
        self.entry.disabled || self.entry.enabled == Some(false)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_millis(
            self.entry
                .request_timeout_ms
                .filter(|millis| *millis > 0)
                .unwrap_or(30_000)
                .min(u32::MAX.into()),
        )
    }

    /// What its tools' names begin with.
    pub fn prefix(&self) -> String {
        match self.entry.tool_prefix.as_deref() {
            Some("none") => String::new(),
            Some("server") => format!("{}__", self.name),
            _ => format!("mcp__{}__", self.name),
        }
    }

    /// Whether `includeTools` and `excludeTools` leave a tool in, given each name that it goes by.
    pub fn includes(&self, names: &[&str]) -> bool {
        let covered = |patterns: &Vec<String>| names.iter().any(|name| covers(patterns, name));
        self.entry.include_tools.as_ref().is_none_or(covered) && !covered(&self.entry.exclude_tools)
    }

    /// The tools that the model is offered by name, as patterns.
    pub fn direct(&self) -> Vec<String> {
        match &self.entry.direct_tools {
            Value::Bool(true) => vec!["*".into()],
            Value::Array(patterns) => patterns.iter().map(plain).collect(),
            Value::String(pattern) => vec![pattern.clone()],
            _ => Vec::new(),
        }
    }

    /// The program or the host, without the arguments and paths where people put keys.
    pub fn summary(&self) -> String {
        let host = |url: &String| url.parse::<ureq::http::Uri>().ok()?.host().map(str::to_owned);
        match self.entry.command.first() {
            Some(command) => {
                format!("stdio {}", command.split_whitespace().next().unwrap_or_default())
            }
            None => format!("http {}", self.entry.url.as_ref().and_then(host).unwrap_or_default()),
        }
    }

    /// Fills in `${NAME}` alone, since a bare `$` in an argument is meant for the program.
    fn expand(&self, text: &str, config: &Config) -> Result<String> {
        if self.file.is_none() {
            return Ok(text.into());
        }
        let template = text.replace('$', "$$").replace("$${", "${");
        let template = template.replace(
            "${workspaceFolder}",
            &config.paths.project.to_string_lossy().replace('$', "$$"),
        );
        config.env.interpolate(&template).map_err(|name| anyhow!("the variable {name} is not set"))
    }

    /// The credentials among its values, and among the variables that they refer to.
    pub fn secrets(&self, config: &Config) -> Vec<String> {
        let entry = &self.entry;
        let named = entry
            .env
            .iter()
            .chain(&entry.headers)
            .map(|(name, value)| (name.clone(), plain(value)));
        let tokens = entry
            .bearer_token
            .clone()
            .into_iter()
            .chain(entry.bearer_token_env.iter().map(|name| format!("${{{name}}}")));
        let words: Vec<_> = entry
            .command
            .iter()
            .chain(&entry.url)
            .cloned()
            .chain(entry.args.iter().map(plain))
            .collect();
        let flagged = words
            .windows(2)
            .filter(|pair| pair[0].starts_with('-'))
            .map(|pair| (pair[0].clone(), pair[1].clone()));
        let labelled = named
            .chain(tokens.map(|token| ("token".into(), token)))
            .chain(flagged)
            .chain(words.iter().map(|word| (String::new(), word.clone())));
        let is_secret = |label: &str| {
            ["key", "token", "secret", "password", "auth", "credential"]
                .iter()
                .any(|word| label.to_lowercase().contains(word))
        };
        let values =
            labelled.flat_map(|(label, template)| match environment::referenced(&template) {
                names if names.is_empty() && is_secret(&label) => {
                    Vec::from_iter(template.rsplit(' ').next().map(str::to_owned))
                }
                names if is_secret(&label) || is_secret(&template) => names
                    .iter()
                    .filter_map(|name| config.env.get(name))
                    .map(str::to_owned)
                    .collect(),
                _ => Vec::new(),
            });
        // `SORT_KEY=created_at` and `KEY_FILE=/etc/key` hold no key, and hiding such words would
        // garble files.
        let is_key = |value: &String| {
            !value.starts_with(['/', '.', '~'])
                && !value.starts_with("http")
                && (value.len() >= 24 || value.contains(char::is_numeric))
        };
        values.filter(is_key).collect()
    }

    pub fn address(&self, config: &Config) -> Result<Address> {
        let entry = &self.entry;
        let pairs = |map: &Map<String, Value>| -> Result<Vec<_>> {
            map.iter()
                .map(|(name, value)| Ok((name.clone(), self.expand(&plain(value), config)?)))
                .collect()
        };
        let kind = entry.kind.as_ref().map(|kind| kind.to_lowercase().replace(['-', '_'], ""));
        match kind.as_deref().unwrap_or(if entry.command.is_empty() && entry.url.is_some() {
            "http"
        } else {
            "stdio"
        }) {
            "stdio" | "local" => {
                let words = entry.command.iter().cloned().chain(entry.args.iter().map(plain));
                let mut words =
                    words.map(|word| self.expand(&word, config)).collect::<Result<Vec<_>>>()?;
                if let [line] = &words[..]
                    && !Path::new(line).exists()
                    && cfg!(unix)
                {
                    words = shlex::split(line).unwrap_or(words);
                }
                ensure!(
                    !entry.command.is_empty() && !words.is_empty(),
                    "it has neither a `command` nor a `url`"
                );
                let cwd = config.paths.expand(
                    &self.expand(entry.cwd.as_deref().unwrap_or("."), config)?,
                    &config.paths.cwd,
                );
                let inherits = entry.inherit_env != Some(false);
                let names = if inherits { &[][..] } else { BASIC_VARIABLES };
                let basics = names
                    .iter()
                    .filter_map(|name| Some(((*name).into(), config.env.get(name)?.into())));
                Ok(Address::Program {
                    words,
                    env: basics.chain(pairs(&entry.env)?).collect(),
                    cwd,
                    inherits,
                })
            }
            "http" | "streamablehttp" | "remote" => {
                let mut headers = pairs(&entry.headers)?;
                let variable = entry.bearer_token_env.as_ref().map(|name| format!("${{{name}}}"));
                match entry.bearer_token.clone().or(variable) {
                    Some(token) => headers.push((
                        "authorization".into(),
                        format!("Bearer {}", self.expand(&token, config)?),
                    )),
                    None => ensure!(
                        entry.auth != "bearer",
                        "`auth` is bearer, but there is no bearerToken or bearerTokenEnv"
                    ),
                }
                Ok(Address::Url {
                    url: self.expand(entry.url.as_ref().context("it has no `url`")?, config)?,
                    headers,
                })
            }
            other => bail!("the type `{other}` is not implemented; qi speaks stdio and http"),
        }
    }
}
