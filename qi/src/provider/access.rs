//! Gathering a host's address, key and headers for a request.

use anyhow::{Result, anyhow, ensure};

use super::{Headers, oauth};
use crate::base::Abort;
use crate::config::credentials::{Source, check_key};
use crate::config::{Config, Model};

/// How to reach and sign in to a model's host.
#[derive(Clone, Default)]
pub struct Access {
    pub base_url: String,
    pub key: Option<String>,
    /// Whether the key is a token for `Authorization`, whichever header the protocol usually has.
    pub is_bearer: bool,
    /// The user's own headers, with references resolved.
    pub headers: Headers,
}

impl Access {
    /// `key` overrules the provider's own.
    pub fn resolve(
        config: &Config,
        model: &Model,
        key: Option<&str>,
        abort: &Abort,
    ) -> Result<Self> {
        let provider = config.catalog.provider(&model.provider)?;
        ensure!(
            !model.base_url.is_empty(),
            "provider `{}` has no `baseUrl` in models.json",
            provider.name
        );
        let key = match key {
            Some(key) => {
                Some(check_key(key).map_err(|error| error.context("--api-key cannot be used"))?)
            }
            None => oauth::key(config, provider, abort)?,
        };
        let base_url = model.address(&config.env).map_err(|name| {
            anyhow!("the address of `{}` needs {name}, which is not set", provider.name)
        })?;
        let source = config.credentials.source(provider);
        let is_token = matches!(source, Source::Variable(name) if name.ends_with("_AUTH_TOKEN"));
        let headers = model.headers.iter().map(|(name, reference)| {
            let value = config.credentials.resolve(reference, abort);
            Ok((
                name.clone(),
                value.map_err(|error| {
                    error.context(format!("cannot set the header {name} for `{}`", provider.name))
                })?,
            ))
        });
        Ok(Self {
            base_url,
            key,
            is_bearer: model.compat.bearer || is_token,
            headers: headers.collect::<Result<_>>()?,
        })
    }
}
