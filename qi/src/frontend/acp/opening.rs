//! `session/new`, `session/load` and `session/resume`: from a request to a running session.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Placement, Server, configure, failed, invalid, parse, relay, session, wait_until};
use crate::base::rpc::{Call, Error};
use crate::config::Config;
use crate::session::{SessionChoice, Source, store};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    cwd: PathBuf,
    session_id: Option<String>,
    mcp_servers: Option<Vec<McpServer>>,
    additional_directories: Option<Vec<PathBuf>>,
}

#[derive(Deserialize)]
struct McpServer {
    name: String,
    #[serde(rename = "type")]
    transport: Option<String>,
    command: Option<String>,
    args: Option<Vec<String>>,
    env: Option<Vec<Pair>>,
    url: Option<String>,
    headers: Option<Vec<Pair>>,
}

#[derive(Deserialize)]
struct Pair {
    name: String,
    value: String,
}

impl McpServer {
    /// Its name and entry, as `mcp.json` would have them.
    fn entry(self) -> Result<(String, Value), Error> {
        let object = |pairs: Option<Vec<Pair>>| {
            pairs
                .into_iter()
                .flatten()
                .map(|pair| (pair.name, json!(pair.value)))
                .collect::<Map<_, _>>()
        };
        let entry = match (self.command, self.url) {
            (Some(command), _) => {
                json!({
                    "command": command,
                    "args": self.args.unwrap_or_default(),
                    "env": object(self.env),
                })
            }
            (None, Some(url)) => {
                json!({
                    "type": self.transport.as_deref().unwrap_or("http"),
                    "url": url,
                    "headers": object(self.headers),
                })
            }
            (None, None) => {
                return Err(invalid(format_args!(
                    "the MCP server `{}` has no command or URL",
                    self.name
                )));
            }
        };
        Ok((self.name, entry))
    }
}

/// Runs the session to its end. An error is for a request that has not been answered yet.
pub fn open(server: &Arc<Server>, id: &Value, call: Call) -> Result<(), Error> {
    let startup = &server.startup;
    let request = parse::<Request>(&call.params)?;
    let mut options = startup.options.clone();
    for extra in request.additional_directories.iter().flatten() {
        options.add_dirs.push(folder(extra)?);
    }
    options.mcp_servers = request
        .mcp_servers
        .into_iter()
        .flatten()
        .map(McpServer::entry)
        .collect::<Result<_, _>>()?;
    let config = configure(startup, folder(&request.cwd)?, options)?;
    let mut choice = startup.choice.clone();
    if call.method != "session/new" {
        let name = request.session_id.ok_or_else(|| invalid("`sessionId` is missing"))?;
        let file = find(&config, &name).ok_or_else(|| {
            Error::new(Error::NOT_FOUND, format_args!("there is no saved session `{name}`"))
        })?;
        // A session has one writer, and the request may bring other servers or another directory.
        wait_until(server.close(&name));
        choice = SessionChoice {
            source: Source::Named(file.to_string_lossy().into_owned()),
            name: None,
            ..choice
        };
    }
    let cwd = config.paths.cwd.clone();
    match (startup.place)(config, choice).map_err(failed)? {
        Placement::Here(connection) => session::run(server, id, &call, connection, cwd),
        Placement::Apart(command) => relay::run(server, command, call),
    }
}

/// A folder that the client names, spelled as a process inside it would see it.
pub fn folder(path: &Path) -> Result<PathBuf, Error> {
    if !path.is_absolute() {
        return Err(invalid(format_args!("`{}` is not an absolute path", path.display())));
    }
    let real = dunce::canonicalize(path).ok().filter(|real| real.is_dir());
    real.ok_or_else(|| invalid(format_args!("{} is not a directory", path.display())))
}

/// Unlike `--session`, this takes neither a path nor the start of an id.
fn find(config: &Config, id: &str) -> Option<PathBuf> {
    let folder = config.session_dir();
    let by_file_name =
        store::resolve(&folder, &folder, id).ok().filter(|path| store::id_of(path) == id);
    by_file_name.or_else(|| {
        Some(store::list(&folder).into_iter().find(|session| session.header.id == id)?.path)
    })
}
