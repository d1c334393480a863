//! A declared server: started on first use, and again after it has died.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde_json::Value;

use super::connection::{Caller, Connection};
use super::declaration::Declaration;
use super::{content, elicitation};
use crate::base::Abort;
use crate::config::{Config, Secrets};
use crate::message::Outcome;
use crate::provider::Network;
use crate::tools::{self, shell::Shell};

pub struct Server {
    pub declaration: Declaration,
    pub config: Arc<Config>,
    secrets: Arc<Secrets>,
    /// Held while connecting, so that two callers start one server.
    connecting: Mutex<()>,
    connection: Mutex<Option<Arc<Connection>>>,
    listing: Mutex<Listing>,
}

#[derive(Default)]
struct Listing {
    tools: Arc<Vec<Value>>,
    /// The latest try failed, so these are from before.
    is_stale: bool,
}

/// Does `work` for all servers at once.
pub fn together<T: Send>(
    servers: &[Arc<Server>],
    work: impl Fn(&Arc<Server>) -> T + Sync,
) -> Vec<T> {
    std::thread::scope(|scope| {
        let others: Vec<_> =
            servers.iter().skip(1).map(|server| scope.spawn(|| work(server))).collect();
        let first = servers.first().map(&work);
        first
            .into_iter()
            .chain(others.into_iter().filter_map(|thread| thread.join().ok()))
            .collect()
    })
}

impl Server {
    pub fn new(
        declaration: Declaration,
        config: &Arc<Config>,
        secrets: &Arc<Secrets>,
    ) -> Arc<Self> {
        for secret in &declaration.secrets(config) {
            secrets.learn(secret);
        }
        Arc::new(Self {
            declaration,
            config: config.clone(),
            secrets: secrets.clone(),
            connecting: Default::default(),
            connection: Default::default(),
            listing: Default::default(),
        })
    }

    pub fn name(&self) -> &str {
        &self.declaration.name
    }

    /// Whether a name or a glob could be meant for one of its tools, as far as can be told without
    /// starting it.
    pub fn may_have(&self, pattern: &str) -> bool {
        let prefix = legal(&self.declaration.prefix()).to_lowercase();
        let pattern = pattern.to_lowercase();
        let is_wider = pattern
            .split_once('*')
            .is_some_and(|(start, _)| !start.is_empty() && prefix.starts_with(start));
        !prefix.is_empty() && (format!("{pattern}__").starts_with(&prefix) || is_wider)
    }

    pub fn is_connected(&self) -> bool {
        self.connection.lock().as_ref().is_some_and(|connection| connection.is_alive())
    }

    fn with<T>(&self, abort: &Abort, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let connect = || {
            ensure!(!self.declaration.is_disabled(), "it is disabled");
            let _alone = self.connecting.lock();
            let known = self.connection.lock().clone();
            if let Some(connection) = known.filter(|connection| connection.is_alive()) {
                return Ok(connection);
            }
            self.close();
            let shell = Shell::new(&self.config, self.secrets.clone());
            let network = Network::new(&self.config);
            let connection = Arc::new(Connection::open(
                self.declaration.address(&self.config)?,
                &shell,
                &network,
                abort,
            )?);
            Ok(self.connection.lock().insert(connection).clone())
        };
        let hide =
            |error: anyhow::Error| anyhow::anyhow!("{}", self.secrets.hide(&format!("{error:#}")));
        connect()
            .and_then(|connection| work(&connection))
            .map_err(hide)
            .with_context(|| format!("MCP server `{}`", self.name()))
    }

    pub fn request(
        &self,
        method: &str,
        params: Value,
        abort: &Abort,
        caller: &Caller<'_>,
    ) -> Result<Value> {
        self.with(abort, |connection| {
            connection.request(method, params, self.declaration.timeout(), abort, caller)
        })
    }

    /// A request on behalf of a tool call, which shows its progress and passes on its questions.
    pub fn call(
        &self,
        method: &str,
        params: Value,
        context: &tools::Context<'_>,
    ) -> Result<Outcome> {
        let takes_defaults = self.declaration.entry.accept_defaults;
        let elicit = |request: &Value| {
            elicitation::answer(self.name(), request, takes_defaults, context.ask)
        };
        let result = self.request(
            method,
            params,
            context.abort,
            &Caller { progress: context.progress, elicit: &elicit },
        )?;
        Ok(content::outcome(&result, &self.config, context))
    }

    pub fn list(&self, kind: &str, abort: &Abort) -> Result<Vec<Value>> {
        self.with(abort, |connection| connection.list(kind, self.declaration.timeout(), abort))
    }

    pub(super) fn update(&self, retry: bool, abort: &Abort) -> Result<()> {
        self.with(abort, |connection| {
            let mut listing = self.listing.lock();
            if connection.take_tools_changed() || (retry && listing.is_stale) {
                listing.is_stale = true;
                *listing = Listing {
                    tools: Arc::new(connection.list("tools", self.declaration.timeout(), abort)?),
                    is_stale: false,
                };
            }
            Ok(())
        })
    }

    /// Its tools as it last listed them.
    pub(super) fn listed_tools(&self) -> Arc<Vec<Value>> {
        self.listing.lock().tools.clone()
    }

    pub fn close(&self) {
        let connection = self.connection.lock().take();
        if let Some(connection) = connection {
            connection.close();
        }
    }
}

pub fn legal(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}
