//! Another vendor's agent as a model, over ACP.
//!
//! The agent keeps a conversation and runs a loop of its own, while qi expects one reply for each
//! request. So qi's tools are served to the agent over MCP; a call to one ends the reply, as any
//! model's call would; and the MCP request stays open until qi's next request brings the result.
//! Letting the agent use its own tools would be simpler, but none of qi's guards, extensions or
//! session records would see them.

pub mod account;
mod endpoint;
mod feed;
mod guard;
mod link;
mod options;
mod pending_calls;
mod pool;
pub mod program;
mod region;
mod session;
mod survey;
mod usage;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use self::session::Session;
pub use self::survey::refresh;
use super::{Fault, ModelError, Observer, PartialReply, Request};
use crate::base::Abort;
use crate::base::text::did_you_mean;
use crate::config::catalog::{Agent, DEFAULT_MODEL, Offer};
use crate::config::{Config, Model, Secrets};
use crate::message::Assistant;
use crate::protocol::{Halt, Retry};

/// The name of the MCP server that holds qi's tools.
const HOST: &str = "qi-host";

/// The agent behind a provider's name.
pub fn agent<'a>(config: &'a Config, name: &str) -> Result<&'a Agent> {
    let agent = config.catalog.provider(name)?.agent.as_deref();
    agent.with_context(|| format!("`{name}` is not an agent; `qi bridge status` lists those"))
}

/// The model that `wanted` stands for. The agent is started only if what it last said does not
/// tell.
pub fn prepare(config: &Config, wanted: &Model, abort: &Abort) -> Result<Arc<Model>> {
    let agent = agent(config, &wanted.provider)?;
    program::find(config, agent)?;
    let pick = |offer: &Offer| {
        let listed = offer.listed(agent);
        let exact = if offer.is_usable() { offer.get(&wanted.id) } else { None };
        let exact = exact.map(|offered| Arc::new(offer.model(agent, offered)));
        let part = wanted.id.to_lowercase();
        let fits = |model: &&Arc<Model>| {
            model.label.iter().chain([&model.id]).any(|name| name.to_lowercase().contains(&part))
        };
        exact.or_else(|| match listed.iter().filter(fits).collect::<Vec<_>>()[..] {
            _ if wanted.id == DEFAULT_MODEL => listed.first().cloned(),
            [only] => Some(only.clone()),
            _ => None,
        })
    };
    if let Some(model) = pick(&Offer::load(agent, &config.paths.agent)) {
        return Ok(model);
    }
    let offer = refresh(config, agent, abort).map_err(Halt::from)?;
    let Some(model) = pick(&offer) else {
        let name = &agent.name;
        let hint = did_you_mean(&wanted.id, offer.models.iter().map(|model| model.id.as_str()));
        bail!(
            "`{name}` has no one model `{}`.{hint} `qi bridge models {name}` lists them",
            wanted.id
        );
    };
    Ok(model)
}

/// Whether the agent's models have changed since `config` read them.
pub fn has_other_models(config: &Config, name: &str) -> bool {
    config.catalog.provider(name).is_ok_and(|provider| {
        let saved = provider
            .agent
            .iter()
            .flat_map(|agent| Offer::load(agent, &config.paths.agent).listed(agent));
        !saved
            .map(|model| model.id.clone())
            .eq(provider.models.iter().map(|model| model.id.clone()))
    })
}

/// The source of replies for the models of vendors' agents.
pub struct Bridge {
    pub config: Arc<Config>,
    pub secrets: Arc<Secrets>,
}

impl super::ModelSource for Bridge {
    fn reply(
        &self,
        request: Request<'_>,
        abort: &Abort,
        observer: &mut dyn Observer,
    ) -> Result<Assistant, ModelError> {
        complete(&self.config, &request, &self.secrets, abort, observer)
    }
}

/// One reply. An agent that dies or falls silent is started again once, and told the conversation
/// so far.
fn complete(
    config: &Config,
    request: &Request<'_>,
    secrets: &Secrets,
    abort: &Abort,
    observer: &mut dyn Observer,
) -> Result<Assistant, ModelError> {
    let agent = agent(config, &request.model.provider).map_err(fatal)?;
    let limit = config.settings.retry.limit().min(1);
    let once = |observer: &mut dyn Observer| {
        let reply = attempt(config, agent, request, abort, observer);
        reply.map_err(|error| survey::diagnose(config, agent, error, abort).censored(secrets))
    };
    match once(observer) {
        Err(error) if matches!(error.fault, Fault::Transient(_)) && limit > 0 => {
            observer.retry(Retry {
                attempt: 1,
                limit,
                delay: Duration::ZERO,
                reason: error.message,
            });
            once(observer)
        }
        reply => reply,
    }
}

fn attempt(
    config: &Config,
    agent: &Agent,
    request: &Request<'_>,
    abort: &Abort,
    observer: &mut dyn Observer,
) -> Result<Assistant, ModelError> {
    let warm = pool::take(agent, request.cache_key)
        .and_then(|mut session| session.catch_up(agent, request, abort).then_some(session));
    let mut session = warm.map_or_else(|| Session::start(config, agent, request, abort), Ok)?;
    let mut draft = PartialReply::new(request.model, observer);
    let failure = session.reply(config, agent, request, &mut draft, abort).err();
    let reply = draft.conclude(failure);
    let recorded = match &reply {
        Ok(reply) => Some(reply),
        Err(error) if error.fault == Fault::Aborted => error.partial.as_deref(),
        Err(_) => return reply,
    };
    session.note_own(recorded);
    pool::keep(agent, request.cache_key, session);
    reply
}

fn fatal(error: impl std::fmt::Display) -> ModelError {
    ModelError::new(Fault::Fatal, format!("{error:#}"))
}
