//! Finding a model by what a person would type.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::{Catalog, Provider};
use crate::base::text::did_you_mean;
use crate::config::{Model, Thinking};

/// How a typed name may fit a model, from the closest to the loosest.
#[derive(Clone, Copy, PartialEq)]
enum Fit {
    /// The id or name of a listed model, or the id of any other that the catalog has.
    Whole,
    /// A part of the id or name of a listed model.
    PartOfListed,
    /// A part of any id that the catalog has.
    PartOfServed,
}

impl Catalog {
    pub(in crate::config) fn find(
        &self,
        pattern: &str,
        provider: Option<&str>,
        has_flagged_key: bool,
        usable: &dyn Fn(&Provider) -> bool,
    ) -> Result<(Arc<Model>, Option<Thinking>)> {
        let leveled = pattern
            .rsplit_once(':')
            .and_then(|(name, level)| Some((name, Some(level.parse().ok()?))));
        let (name, level) = leveled.unwrap_or((pattern, None));
        let prefixed = name.split_once('/').and_then(|(prefix, id)| Some((self.get(prefix)?, id)));
        let is_served_with_key = || {
            let mut providers = self.providers().filter(|provider| usable(provider));
            providers.any(|provider| provider.served_ids().any(|id| id == name))
        };
        let (provider, id) = match (provider.map(|name| self.provider(name)).transpose()?, prefixed)
        {
            // A gateway's ids may begin with its own name.
            (Some(given), Some((prefix, id)))
                if given.name == prefix.name && given.served_ids().all(|id| id != name) =>
            {
                (Some(given), id)
            }
            (Some(given), _) => (Some(given), name),
            // `anthropic/x` may also be a gateway's id for the model, and only the gateway may have
            // a key. A key given by flag is for the provider that is named.
            (None, Some((prefix, id)))
                if has_flagged_key || usable(prefix) || !is_served_with_key() =>
            {
                (Some(prefix), id)
            }
            (None, _) => (None, name),
        };
        ensure!(!id.is_empty(), "`{pattern}` names no model");
        let model = match provider {
            Some(provider) => in_provider(provider, id)?,
            None => self.in_any_provider(id, usable)?,
        };
        Ok((model, level))
    }

    fn in_any_provider(
        &self,
        name: &str,
        usable: &dyn Fn(&Provider) -> bool,
    ) -> Result<Arc<Model>> {
        let fits = [Fit::Whole, Fit::PartOfListed, Fit::PartOfServed];
        // The agents' models are read only once no host with a key has the model.
        for fits in [&fits[..2], &fits[..]] {
            let with_key: Vec<_> = self.providers().filter(|provider| usable(provider)).collect();
            for fit in fits {
                if let Some(model) = only(matches(&with_key, name, *fit), name)? {
                    return Ok(model);
                }
            }
            self.agents();
        }
        // Any of these fails for want of a key, and the maker's own host comes first.
        let all: Vec<_> = self.providers().collect();
        for fit in fits {
            let mut found = matches(&all, name, fit);
            if let Some(first) = found.first().map(|model| model.provider.clone()) {
                found.retain(|model| model.provider == first);
            }
            if let Some(model) = only(found, name)? {
                return Ok(model);
            }
        }
        let models = all.iter().flat_map(|provider| &provider.models);
        let names: Vec<_> = models.flat_map(|model| [model.id.clone(), model.name()]).collect();
        let hint = did_you_mean(name, names.iter().map(String::as_str));
        bail!("there is no model `{name}`.{hint} `qi --list-models` shows them")
    }
}

/// An id with a version in it is taken as written, since a model whose id only begins so is
/// another model. A mere word, such as `sonnet`, is looked for.
fn in_provider(provider: &Provider, id: &str) -> Result<Arc<Model>> {
    let mut found = matches(&[provider], id, Fit::Whole);
    if found.is_empty() && id.chars().all(char::is_alphabetic) {
        found = matches(&[provider], id, Fit::PartOfListed);
    }
    match found.iter().find(|model| model.id == id) {
        Some(model) => Ok(model.clone()),
        None => Ok(only(found, id)?.unwrap_or_else(|| provider.model(id))),
    }
}

fn matches(providers: &[&Provider], name: &str, fit: Fit) -> Vec<Arc<Model>> {
    let wanted = name.to_lowercase();
    let fits = |known: &str| match fit {
        Fit::Whole => known.eq_ignore_ascii_case(name),
        _ => known.to_lowercase().contains(&wanted),
    };
    let mut found = Vec::new();
    for provider in providers {
        let listed = provider.models.iter();
        found.extend(
            listed
                .filter(|model| fits(&model.id) || model.label.as_deref().is_some_and(fits))
                .cloned(),
        );
    }
    if found.is_empty() && fit != Fit::PartOfListed {
        for provider in providers {
            found.extend(provider.served_ids().filter(|id| fits(id)).map(|id| provider.model(id)));
        }
    }
    found
}

fn only(mut found: Vec<Arc<Model>>, name: &str) -> Result<Option<Arc<Model>>> {
    if found.len() > 1 {
        let names: Vec<_> = found.iter().take(12).map(|model| model.name()).collect();
        bail!("`{name}` fits several models: {}", names.join(", "));
    }
    Ok(found.pop())
}
