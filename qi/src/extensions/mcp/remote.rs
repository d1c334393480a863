//! One tool of a server.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::server::{Server, legal};
use crate::base::Abort;
use crate::base::{stable_hash, text};
use crate::message::{Args, Outcome, ToolSpec};
use crate::policy::{Effect, covers};
use crate::tools::{BUILT_IN, Context, Preview, Tool, Workspace};

/// The longest name of a tool that every provider takes.
const NAME_LIMIT: usize = 64;

#[derive(Clone)]
pub struct Remote {
    pub server: Arc<Server>,
    /// The server's own name for it.
    pub bare: String,
    /// `mcp__<server>__<tool>`, whatever the prefix and however long.
    full: String,
    spec: ToolSpec,
}

/// `wanted` if providers take it, or else a name like it that is unique and the same in every run.
fn fit(wanted: &str, full: &str) -> String {
    let lead =
        if wanted.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') { "" } else { "_" };
    let name = format!("{lead}{}", legal(wanted));
    if name == wanted && name.len() <= NAME_LIMIT {
        return name;
    }
    // The start names the server and the end names the tool, so it is the middle that goes.
    let room = NAME_LIMIT - 9;
    let short = if name.len() > room {
        [text::head(&name, 25), text::tail(&name, room - 25)].concat()
    } else {
        name
    };
    format!("{short}_{:08x}", stable_hash(full.as_bytes()) as u32)
}

impl Remote {
    pub fn new(server: &Arc<Server>, listed: &Value) -> Option<Self> {
        let bare = listed["name"].as_str().filter(|name| !name.is_empty())?.to_owned();
        let full = format!("mcp__{}__{bare}", server.name());
        let wanted = server.declaration.prefix() + &bare;
        let is_qis = BUILT_IN
            .iter()
            .chain(&["mcp", "subagent"])
            .any(|name| name.eq_ignore_ascii_case(&wanted));
        let mut parameters = listed["inputSchema"].as_object().cloned().unwrap_or_default();
        parameters.insert("type".into(), "object".into());
        parameters.entry("properties").or_insert_with(|| json!({}));
        let spec = ToolSpec {
            name: fit(if is_qis { &full } else { &wanted }, &full),
            description: listed["description"]
                .as_str()
                .or(listed["title"].as_str())
                .unwrap_or(&bare)
                .into(),
            parameters: parameters.into(),
            source: Some(super::SOURCE.into()),
            ..ToolSpec::default()
        };
        Some(Self { server: server.clone(), bare, full, spec })
    }

    /// Each name that it goes by.
    pub fn names(&self) -> [&str; 3] {
        [&self.spec.name, &self.full, &self.bare]
    }

    /// Whether one of `patterns`, which are for all of qi's tools, covers it.
    pub fn is_among(&self, patterns: &[String]) -> bool {
        covers(patterns, &self.spec.name) || covers(patterns, &self.full)
    }

    /// The same for a list of what is withheld, where the server's own name for it counts too.
    pub fn is_withheld(&self, patterns: &[String]) -> bool {
        self.is_among(patterns)
            || (covers(patterns, &self.bare) && !BUILT_IN.contains(&&*self.bare))
    }

    /// The tool under a name that none of `taken` has.
    pub fn with_free_name(&self, taken: &[Arc<dyn Tool>]) -> Arc<dyn Tool> {
        let mut tool = self.clone();
        if taken.iter().any(|other| other.spec().name == self.spec.name) {
            tool.spec.name = fit(&format!("{}.", self.full), &self.full);
        }
        Arc::new(tool)
    }
}

impl Tool for Remote {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// Only the server says whether a tool changes anything, so each call counts as a change.
    fn effects(&self, args: &Args, _: &Workspace, _: &Abort) -> Result<Vec<Effect>> {
        Ok(vec![Effect::Mcp { name: self.full.clone(), arguments: args.clone() }])
    }

    fn preview(&self, args: &Args, _: &Workspace) -> Result<Option<Preview>> {
        Ok(Some(Preview::Text(format!("{} {:#}", self.full, json!(args)))))
    }

    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome> {
        let params = json!({"name": self.bare, "arguments": args});
        let mut outcome = self.server.call("tools/call", params, context)?;
        outcome.details = json!({"server": self.server.name(), "tool": self.bare});
        Ok(outcome)
    }
}

impl Server {
    /// Its tools as they are now, starting it if need be.
    pub fn tools(self: &Arc<Self>, abort: &Abort) -> Result<Vec<Arc<Remote>>> {
        self.update(true, abort).map(|()| self.listed())
    }

    /// Its tools without starting it. Those of a server that has died stay, so that a call can
    /// bring it back.
    pub fn known_tools(self: &Arc<Self>, abort: &Abort) -> Vec<Arc<Remote>> {
        if self.is_connected() {
            let _ = self.update(false, abort);
        }
        self.listed()
    }

    fn listed(self: &Arc<Self>) -> Vec<Arc<Remote>> {
        let listing = self.listed_tools();
        let mut names = std::collections::HashSet::new();
        let tools = listing
            .iter()
            .filter_map(|listed| Remote::new(self, listed))
            .filter(|tool| names.insert(tool.bare.clone()));
        tools.filter(|tool| self.declaration.includes(&tool.names())).map(Arc::new).collect()
    }
}
