//! What a run gets when it acts as a role: its tools, servers, skills and model.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::role::Role;
use crate::backend::engine::{Job, Persona};
use crate::backend::extensions::mcp::proxy::Proxy;
use crate::backend::extensions::mcp::remote::Remote;
use crate::backend::extensions::mcp::server::Server;
use crate::backend::extensions::mcp::{self, Mcp};
use crate::base::{Abort, text};
use crate::context::skills::{self, Layer};
use crate::policy::covers;
use crate::tools::Tool;

/// Chooses from the caller's tools. Only the role's own servers add to them.
struct Chooser {
    allowed: Option<Vec<String>>,
    denied: Vec<String>,
    own: Vec<Arc<Server>>,
}

impl Chooser {
    fn allows(&self, name: &str) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| covers(allowed, name))
    }

    /// The servers behind the caller's proxy, and the tools that it withholds.
    fn inherited(&self, callers: &[Arc<dyn Tool>]) -> (Vec<Arc<Server>>, Vec<String>) {
        let proxy = callers.iter().find_map(|tool| tool.downcast::<Proxy>());
        let (mut servers, withheld) =
            proxy.map(|proxy| (proxy.servers.clone(), proxy.withheld.clone())).unwrap_or_default();
        servers.retain(|server| self.own.iter().all(|own| own.name() != server.name()));
        (servers, [withheld, self.denied.clone()].concat())
    }

    /// The servers that have tools which the role gets by name.
    fn direct(&self, callers: &[Arc<dyn Tool>]) -> Vec<Arc<Server>> {
        let is_named = |server: &Arc<Server>| {
            self.allowed.iter().flatten().any(|pattern| server.may_have(pattern))
        };
        let own = self.own.iter().filter(|server| {
            self.allows("mcp") || is_named(server) || !server.declaration.direct().is_empty()
        });
        own.cloned().chain(self.inherited(callers).0.into_iter().filter(is_named)).collect()
    }

    fn choose(&self, callers: Vec<Arc<dyn Tool>>, abort: &Abort) -> Vec<Arc<dyn Tool>> {
        let (inherited, withheld) = self.inherited(&callers);
        let direct = self.direct(&callers);
        let is_granted = |tool: &Remote| {
            let is_own = self.own.iter().any(|own| Arc::ptr_eq(own, &tool.server));
            (self.allowed.as_ref().is_none_or(|allowed| tool.is_among(allowed))
                || (is_own && self.allows("mcp")))
                && !tool.is_withheld(&withheld)
        };
        let mut tools = callers;
        tools.retain(|tool| match tool.downcast::<Remote>() {
            Some(remote) => {
                (is_granted(remote) || self.allows("mcp"))
                    && !remote.is_withheld(&withheld)
                    && direct.iter().all(|server| server.name() != remote.server.name())
            }
            None => tool.downcast::<Proxy>().is_none() && self.allows(&tool.spec().name),
        });
        if self.allows("mcp")
            && (!inherited.is_empty() || (self.allowed.is_some() && !self.own.is_empty()))
        {
            tools.push(Arc::new(Proxy::new(
                [inherited, self.own.clone()].concat(),
                withheld.clone(),
            )));
        }
        for tool in direct
            .iter()
            .flat_map(|server| server.known_tools(abort))
            .filter(|tool| is_granted(tool))
        {
            tools.push(tool.with_free_name(&tools));
        }
        tools.retain(|tool| !covers(&self.denied, &tool.spec().name));
        tools
    }
}

/// Starts the servers whose tools the role gets by name.
pub fn build(role: &Role, mcp: &Mcp, job: &Job, callers: &[Arc<dyn Tool>]) -> Result<Persona> {
    let engine = &job.engine;
    let config = job.engine.config();
    let known = engine.tools.all();
    for name in role.disallowed_tools.iter().filter(|name| {
        !name.contains('*')
            && !name.contains("__")
            && !known.iter().any(|tool| tool.spec().name.eq_ignore_ascii_case(name))
    }) {
        // A slip here would leave the role a tool that it was meant to lose.
        if let Some(meant) = text::closest(name, known.iter().map(|tool| tool.spec().name.as_str()))
        {
            bail!(
                "the role {} disallows `{name}`, which is no tool. Did you mean `{meant}`?",
                role.name
            );
        }
    }
    let model = role.model(&config)?;
    let own = mcp.servers(engine, role.servers(&config)?);
    let stops = (!role.delegates).then(|| "subagent".to_owned());
    let denied = role
        .disallowed_tools
        .iter()
        .cloned()
        .chain(engine.setup().workspace.policy.withheld())
        .chain(stops)
        .collect();
    let chooser = Chooser { allowed: role.tools.clone(), denied, own };
    // With `--tools`, the user has named all that may be used, so a server that it leaves out is
    // not even started.
    let is_permitted = |server: &Arc<Server>| {
        let is_listed = |pattern: &String| server.may_have(pattern) || pattern == "*";
        config.options.tools.only.as_ref().is_none_or(|only| only.iter().any(is_listed))
    };
    mcp::connect(job, &Vec::from_iter(chooser.direct(callers).into_iter().filter(is_permitted)));
    let roots = match &role.folder {
        Some(folder) if config.settings.skills_enabled => vec![folder.join("skills")],
        _ => Vec::new(),
    };
    let mut warnings = Vec::new();
    let skills = skills::scan(
        &config,
        &Layer { label: "role", roots, scope: role.scope },
        &|_| false,
        &mut warnings,
    );
    for warning in &warnings {
        engine.warn(warning);
    }
    Ok(Persona {
        name: Some(role.name.clone()),
        system: None,
        instructions: (!role.instructions.is_empty()).then(|| role.instructions.clone()),
        skills,
        tools: Some(Arc::new(move |callers, abort| chooser.choose(callers, abort))),
        thinking: model.as_ref().and_then(|(_, level)| *level),
        model: model.map(|(model, _)| model),
    })
}
