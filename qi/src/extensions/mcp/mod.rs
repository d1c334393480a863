//! The MCP client. No server starts before one of its tools is needed.

pub mod commands;
mod connection;
mod content;
pub mod declaration;
mod elicitation;
mod http;
pub mod proxy;
pub mod remote;
pub mod server;

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use self::declaration::Declaration;
use self::proxy::Proxy;
use self::remote::Remote;
use self::server::{Server, together};
use crate::backend::engine::{Engine, Extension, Job};
use crate::base::Abort;
use crate::policy::covers;

/// The name has a slash, so that no extension's folder can have this name.
const SOURCE: &str = "qi/mcp";

#[derive(Default)]
pub struct Mcp {
    /// Every server in use, those of roles too.
    pool: Mutex<Vec<Arc<Server>>>,
}

impl Mcp {
    /// A server for each declaration. One that is declared as before keeps running.
    pub fn servers(&self, engine: &Engine, declarations: Vec<Declaration>) -> Vec<Arc<Server>> {
        let mut pool = self.pool.lock();
        let server = |declaration| {
            pool.iter().find(|server| server.declaration == declaration).cloned().unwrap_or_else(
                || {
                    let server = Server::new(declaration, &engine.config(), &engine.secrets);
                    pool.push(server.clone());
                    server
                },
            )
        };
        declarations.into_iter().map(server).collect()
    }
}

/// Starts servers whose tools are offered by name. One that fails is a warning.
pub fn connect(job: &Job, servers: &[Arc<Server>]) {
    let failures = together(servers, |server| server.tools(&job.abort).err());
    for error in failures.into_iter().flatten() {
        job.engine.warn(error);
    }
}

/// Puts the tools that `directTools` or `--tools` name into the toolbox, as the servers list them
/// now.
fn offer_direct(engine: &Engine, servers: &[Arc<Server>], abort: &Abort) {
    let choice = &engine.config().options.tools;
    let withheld = engine.setup().workspace.policy.withheld();
    let is_direct = |tool: &Arc<Remote>| {
        let is_declared =
            tool.names().iter().any(|name| covers(&tool.server.declaration.direct(), name));
        (is_declared || choice.only.as_ref().is_some_and(|only| tool.is_among(only)))
            && !tool.is_withheld(&withheld)
    };
    let wanted: Vec<_> =
        servers.iter().flat_map(|server| server.known_tools(abort)).filter(is_direct).collect();
    let mut tools = engine.tools.all();
    tools.retain(|tool| tool.downcast::<Remote>().is_none());
    let others = tools.len();
    for tool in &wanted {
        tools.push(tool.with_free_name(&tools));
    }
    engine.tools.retain(|known| tools.iter().any(|tool| tool.spec().name == known.spec().name));
    for tool in tools.drain(others..) {
        engine.tools.register(tool);
    }
}

/// A slip in a server's name would leave on offer what a flag or a rule was to withhold.
fn refuse_misspelt_server(place: &str, excluded: &[String], servers: &[Arc<Server>]) -> Result<()> {
    for pattern in
        excluded.iter().filter(|pattern| !servers.iter().any(|server| server.may_have(pattern)))
    {
        let named = pattern
            .strip_prefix("mcp__")
            .and_then(|rest| rest.split("__").next())
            .unwrap_or_default();
        if let Some(meant) =
            crate::base::text::closest(named, servers.iter().map(|server| server.name()))
        {
            anyhow::bail!("{place}: there is no MCP server `{named}`. Did you mean `{meant}`?");
        }
    }
    Ok(())
}

impl Extension for Mcp {
    fn start(&self, job: &Job) -> Result<()> {
        let engine = &job.engine;
        let config = job.engine.config();
        let declarations = declaration::all(&config)?;
        let outdated: Vec<_> = self
            .pool
            .lock()
            .extract_if(.., |server| !declarations.contains(&server.declaration))
            .collect();
        together(&outdated, |server| server.close());
        let mut servers = self.servers(engine, declarations);
        engine.commands.remove_from(SOURCE);
        for command in commands::all(&servers) {
            engine.commands.offer(command);
        }
        engine.tools.retain(|tool| tool.spec().source.as_deref() != Some(SOURCE));
        servers.retain(|server| !server.declaration.is_disabled());
        // The proxy also knows a server's tools by their bare names, which only the server can
        // list.
        engine.tools.may_grow.fetch_or(!servers.is_empty(), std::sync::atomic::Ordering::Relaxed);
        let choice = &config.options.tools;
        let policy = engine.setup().workspace.policy.clone();
        refuse_misspelt_server("--exclude-tools", &choice.exclude, &servers)?;
        let own_rules = policy.rules.iter().filter(|rule| !rule.is_foreign);
        refuse_misspelt_server(
            "permissions",
            &Vec::from_iter(own_rules.map(|rule| rule.tool.clone())),
            &servers,
        )?;
        let proxy = (!servers.is_empty()).then(|| Proxy::new(servers.clone(), policy.withheld()));
        if let Some(proxy) = proxy
            .filter(|proxy| proxy.servers.iter().any(|server| server.declaration.direct() != ["*"]))
        {
            engine.tools.offer(Arc::new(proxy));
        }
        servers.retain(|server| match &choice.only {
            Some(only) if server.declaration.prefix().is_empty() => {
                !only.is_empty() && !server.declaration.direct().is_empty()
            }
            Some(only) => only.iter().any(|pattern| {
                server.may_have(pattern)
                    || (pattern == "*" && !server.declaration.direct().is_empty())
            }),
            None => !server.declaration.direct().is_empty(),
        });
        connect(job, &servers);
        offer_direct(engine, &servers, &job.abort);
        let is_needed = !servers.is_empty();
        let own = engine.clone();
        *engine.tools.refresh.write() = is_needed
            .then(|| Arc::new(move |abort: &Abort| offer_direct(&own, &servers, abort)) as _);
        Ok(())
    }

    fn stop(&self) {
        let pool = std::mem::take(&mut *self.pool.lock());
        let (connected, others): (Vec<_>, Vec<_>) =
            pool.into_iter().partition(|server| server.is_connected());
        together(&connected, |server| server.close());
        for server in &others {
            server.close();
        }
    }
}
