//! Keeping the saved offer true to what the agent says.

use super::link::Link;
use super::options::Options;
use super::{fatal, region};
use crate::base::Abort;
use crate::config::Config;
use crate::config::catalog::{Agent, Availability, Offer, Offered};
use crate::provider::{Fault, ModelError};

/// Starts the agent only to read its models, each of which is tried anew.
pub fn refresh(config: &Config, agent: &Agent, abort: &Abort) -> Result<Offer, ModelError> {
    region::forget(agent);
    let read = || {
        region::check(config, agent, abort)?;
        let link = Link::open(config, agent, abort, |_| None)?;
        let mut options = Options::open(&link, &[], abort)?;
        survey(config, agent, &link, &mut options, &Offer::default(), abort)
    };
    read().map_err(|error| {
        if error.fault != Fault::Aborted {
            amend(config, agent, |offer| {
                offer.standing =
                    if offer.is_usable() { Availability::Stale } else { offer.standing }
            });
        }
        diagnose(config, agent, error, abort)
    })
}

/// Saves the models that a new session advertises. Only those that `known` lacks are tried, so as a
/// rule none is.
pub fn survey(
    config: &Config,
    agent: &Agent,
    link: &Link,
    options: &mut Options,
    known: &Offer,
    abort: &Abort,
) -> Result<Offer, ModelError> {
    let sees_images = link.can("promptCapabilities", "image");
    let mut new = Offer { standing: Availability::Ready, sees_images, ..Offer::default() };
    let advertised = options.models();
    let mut has_probed = false;
    for model in advertised.iter().cloned() {
        let id = model.id.clone();
        let learnt = match known.get(&id) {
            Some(old) => Some(Offered { name: model.name, ..old.clone() }),
            None if known.refused.contains(&id) => None,
            None => {
                has_probed = true;
                options.probe(link, model, abort)?
            }
        };
        match learnt {
            Some(model) => new.models.push(model),
            None => new.refused.push(id),
        }
    }
    // An agent may remember the last model selected as its default.
    if let Some(first) = advertised.into_iter().next()
        && has_probed
    {
        options.probe(link, first, abort)?;
    }
    let saved = Offer::update(agent, &config.paths.agent, |offer| {
        for model in &mut new.models {
            model.window = model.window.or_else(|| offer.get(&model.id)?.window);
        }
        offer.clone_from(&new);
    });
    let folder = agent.folder(&config.paths.agent);
    saved
        .map(|()| new)
        .map_err(|error| fatal(format_args!("cannot write in {}: {error}", folder.display())))
}

/// Notes something that can be learnt again, so that failing to save it is no reason to fail a
/// request.
pub fn amend(config: &Config, agent: &Agent, change: impl FnOnce(&mut Offer)) {
    let _ = Offer::update(agent, &config.paths.agent, change);
}

/// Notes what a failure says of the account. A region that turns this network away looks like an
/// expired login.
pub fn diagnose(config: &Config, agent: &Agent, error: ModelError, abort: &Abort) -> ModelError {
    if matches!(error.fault, Fault::BadKey | Fault::Fatal)
        && let Err(blocked) = region::check(config, agent, abort)
    {
        amend(config, agent, |offer| offer.standing = Availability::Unavailable);
        return blocked;
    }
    if error.fault == Fault::BadKey {
        amend(config, agent, |offer| offer.standing = Availability::SignedOut);
    }
    error
}
