//! Roles: running as one, and giving work to one.

mod persona;
pub mod role;
mod subagent;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};

use self::role::Role;
use self::subagent::Subagent;
use super::mcp::Mcp;
use crate::backend::engine::commands::{Effect, Slash};
use crate::backend::engine::{Extension, Job};
use crate::base::text;
use crate::config::Scope;

const SOURCE: &str = "qi/roles";

/// The name under `--ext` that `--agent` stands for.
pub const FLAG: &str = "agent";

/// It must start after the other extensions, whose tools a role chooses from.
pub struct Roles {
    mcp: Arc<Mcp>,
    has_started: AtomicBool,
}

impl Roles {
    pub fn new(mcp: Arc<Mcp>) -> Self {
        Self { mcp, has_started: AtomicBool::new(false) }
    }
}

fn list(roles: &[Role], job: &Job, words: &str) -> Result<()> {
    let describe = |role: &Role| {
        let tools = role.tools.as_ref().map(|tools| format!("tools: {}", tools.join(" ")));
        let facts: Vec<_> = [role.scope.name().to_owned()]
            .into_iter()
            .chain(role.model.clone())
            .chain(tools)
            .collect();
        format!("{} ({}): {}", role.name, facts.join(", "), text::one_line(&role.description, 200))
    };
    let lines: Vec<_> =
        role::visible(roles, subagent::scope(words)?).into_iter().map(describe).collect();
    job.say(if lines.is_empty() {
        "There are no roles. `qi docs roles` says how to write one.".into()
    } else {
        lines.join("\n")
    });
    Ok(())
}

impl Extension for Roles {
    fn load(&self, job: &Job, _: Scope) -> Result<()> {
        job.engine.extensions.declare_flag(FLAG.into());
        Ok(())
    }

    fn start(&self, job: &Job) -> Result<()> {
        let engine = &job.engine;
        let config = job.engine.config();
        let wanted = config.options.extension_flags.iter().rfind(|(name, _)| name == FLAG);
        let mut warnings = Vec::new();
        let roles = Arc::new(if config.options.no_extensions && wanted.is_none() {
            Vec::new()
        } else {
            role::discover(&config, &mut warnings)
        });
        for warning in &warnings {
            engine.warn(warning);
        }
        engine.tools.retain(|tool| tool.spec().source.as_deref() != Some(SOURCE));
        // This starts none of their servers, but has their keys hidden from now on.
        for role in roles.iter() {
            self.mcp.servers(engine, role.servers(&config).unwrap_or_default());
        }
        if !roles.is_empty() {
            engine.tools.offer(Arc::new(Subagent::new(roles.clone(), self.mcp.clone())));
        }
        if let Some((_, name)) = wanted {
            let role = role::find(
                &role::visible(&roles, None),
                name.as_ref().context("--ext agent needs a name, as in agent=reviewer")?,
            )?;
            let persona = persona::build(
                role,
                &self.mcp,
                job,
                &engine.tools.active(&engine.setup(), &job.abort),
            )?;
            // A model that the user has chosen, or that is being replayed, comes before the role's.
            let options = &config.options;
            let is_chosen = self.has_started.swap(true, Ordering::Relaxed)
                || options.model.is_some()
                || options.provider.is_some();
            if let Some(model) = persona.model.clone()
                && !is_chosen
                && config.settings.replay.is_none()
            {
                engine.set_model(model, "role")?;
                if options.thinking.is_none()
                    && let Some(level) = persona.thinking
                {
                    engine.set_thinking(level, "role")?;
                }
            }
            engine.set_persona(persona);
        }
        let effect = Effect::Command(Arc::new(move |job, words| list(&roles, job, words)));
        engine.commands.remove_from(SOURCE);
        engine.commands.offer(Slash {
            usage: "[user|project|both]".into(),
            ..Slash::new("agents", "List the roles", SOURCE, effect)
        });
        Ok(())
    }
}
