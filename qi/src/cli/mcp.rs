//! `qi mcp`, and the doctor's look at the servers.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::doctor::{Checks, quote};
use super::signals::Signals;
use crate::backend::extensions::mcp::commands::{describe, named};
use crate::backend::extensions::mcp::declaration::{self, Declaration};
use crate::backend::extensions::mcp::server::{Server, together};
use crate::base::files::Access;
use crate::base::{Abort, text};
use crate::config::{Config, Scope, Secrets, document};

use crate::frontend::output::{complain, print};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Declare a server: `qi mcp add NAME URL` or `qi mcp add NAME -- COMMAND…`
    Add {
        name: String,
        #[arg(value_name = "URL|COMMAND", required = true)]
        target: Vec<String>,
        /// Set a variable for the command
        #[arg(short, long, value_name = "NAME=VALUE")]
        env: Vec<String>,
        /// Send a header to the URL
        #[arg(short = 'H', long, value_name = "NAME: VALUE")]
        header: Vec<String>,
        /// Offer its tools by name, and not through the `mcp` tool
        #[arg(long)]
        direct: bool,
        /// Write to the project's .qi/ instead of your own folder
        #[arg(short, long)]
        local: bool,
    },
    /// List the servers
    List {
        /// Only this one
        name: Option<String>,
        /// Start them, and list their tools and prompts
        #[arg(long)]
        tools: bool,
    },
    /// Remove a server
    #[command(alias = "rm")]
    Remove {
        name: String,
        /// Remove it from the project's .qi/
        #[arg(short, long)]
        local: bool,
    },
}

fn servers(config: &Arc<Config>) -> Result<Vec<Arc<Server>>> {
    let secrets = Arc::<Secrets>::default();
    secrets.learn_from(config);
    Ok(declaration::all(config)?
        .into_iter()
        .map(|declaration| Server::new(declaration, config, &secrets))
        .collect())
}

fn pairs(written: &[String], separator: char) -> Result<Map<String, Value>> {
    let pair = |pair: &String| {
        pair.split_once(separator).map(|(name, value)| (name.trim().into(), value.trim().into()))
    };
    written
        .iter()
        .map(pair)
        .collect::<Option<_>>()
        .with_context(|| format!("write it as NAME{separator}VALUE"))
}

pub fn run(config: Config, command: &Command) -> Result<u8> {
    let file = |local: bool| {
        config.paths.writable(if local { Scope::Project } else { Scope::User }, "mcp.json")
    };
    match command {
        Command::Add { name, target, env, header, direct, local } => {
            let mut entry = match &target[..] {
                [url] if url.starts_with("http://") || url.starts_with("https://") => {
                    ensure!(env.is_empty(), "--env is for a command; a URL takes --header");
                    json!({
                        "type": "http",
                        "url": url,
                        "headers": pairs(header, ':').context("--header")?,
                    })
                }
                _ if !header.is_empty() => bail!("--header is for a URL; a command takes --env"),
                _ => {
                    json!({
                        "command": target[0],
                        "args": target[1..],
                        "env": pairs(env, '=').context("--env")?,
                    })
                }
            };
            entry["directTools"] = json!(direct);
            if let Some(entry) = entry.as_object_mut() {
                entry.retain(|_, value| ![json!({}), json!([]), json!(false)].contains(value));
            }
            ensure!(!name.trim().is_empty(), "the server needs a name");
            let path = file(*local)?;
            Declaration::new(name, &entry, Some(&path))?;
            document::edit(
                &path,
                if *local { Access::Keep } else { Access::OwnerOnly },
                |draft| {
                    let table = declaration::table_name(&draft.value());
                    ensure!(
                        draft.value()[&table].get(name).is_none(),
                        "{} already has `{name}`; `qi mcp remove` it first",
                        path.display()
                    );
                    draft.literal().set(&[&table, name], &entry);
                    Ok(())
                },
            )?;
            print(&format!(
                "Added {name} to {}. To try it: qi mcp list --tools {}",
                config.paths.display(&path),
                quote(name)
            ))?;
            if *local && !config.trust.granted {
                complain(
                    "qi: it is used once this project is trusted: pass -a, or run `qi -p /trust`",
                );
            }
        }
        Command::Remove { name, local } => {
            let path = file(*local)?;
            let was_there = path.exists()
                && document::edit(&path, Access::Keep, |draft| {
                    Ok(draft.literal().remove(&[&declaration::table_name(&draft.value()), name]))
                })?;
            ensure!(
                was_there,
                "{} has no server `{name}`{}",
                path.display(),
                if *local { "" } else { "; for the project's, pass -l" }
            );
            print(&format!("Removed {name} from {}", config.paths.display(&path)))?;
        }
        Command::List { name, tools } => {
            if let Some(notice) = &config.trust.notice() {
                complain(format_args!("qi: warning: {notice}"));
            }
            let servers = servers(&Arc::new(config))?;
            let listing =
                describe(&servers, name.as_deref(), *tools, &Signals::watch(true).closing);
            let has_failed =
                |server: &Arc<Server>| !server.declaration.is_disabled() && !server.is_connected();
            let code = (*tools && named(&servers, name.as_deref()).iter().any(has_failed)).into();
            together(&servers, |server| server.close());
            print(&listing?)?;
            return Ok(code);
        }
    }
    Ok(0)
}

pub(super) fn examine(config: &Arc<Config>, checks: &mut Checks) {
    let mut servers = match servers(config) {
        Ok(servers) => servers,
        Err(error) => return checks.in_file("mcp", error),
    };
    servers.retain(|server| !server.declaration.is_disabled());
    let listings = together(&servers, |server| (server.tools(&Abort::new()), server.close()).0);
    for (server, listing) in servers.iter().zip(listings) {
        let file = quote(&server.declaration.file.clone().unwrap_or_default().to_string_lossy());
        match listing {
            Ok(tools) => {
                checks.ok("mcp", format!("{}: {}", server.name(), text::count(tools.len(), "tool")))
            }
            Err(error) => checks.problem("mcp", error, format!("${{EDITOR:-vi}} {file}")),
        }
    }
}
