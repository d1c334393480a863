//! Tokens that expire: keeping them in auth.json, renewing them and giving them back.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Refused, post};
use crate::base::files::Access;
use crate::base::{Abort, runtime};
use crate::config::credentials::{self, check_key};
use crate::config::document::{self, Editor};
use crate::config::{Config, Provider};
use crate::protocol::{Halt, Stop};
use crate::provider::text;

/// A token is renewed this many milliseconds early, so that it outlasts a request's retries.
const MARGIN: i64 = 5 * 60 * 1000;
const RENEWAL_PATIENCE: Duration = Duration::from_secs(20);
const FORM: &str = "application/x-www-form-urlencoded";

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Tokens {
    pub access: String,
    pub refresh: String,
    /// In milliseconds since 1970.
    pub expires: i64,
    pub client_id: String,
    pub token_url: String,
    pub revoke_url: Option<String>,
    pub resource: String,
}

impl Tokens {
    /// Reads the file, since another qi may have renewed the tokens.
    pub fn stored(config: &Config, name: &str) -> Result<Option<Self>> {
        Ok(Self::of(&document::read(&config.paths.auth_file())?[name]))
    }

    fn of(entry: &Value) -> Option<Self> {
        Self::deserialize(entry).ok().filter(|tokens| !tokens.token_url.is_empty())
    }

    pub fn store(&self, config: &Config, name: &str) -> Result<()> {
        document::edit(&config.paths.auth_file(), Access::OwnerOnly, |draft| {
            self.put(draft, name);
            Ok(())
        })
    }

    fn put(&self, draft: &Editor, name: &str) {
        let mut entry = json!({"type": "oauth"});
        document::merge(&mut entry, json!(self));
        draft.literal().set(&[name], &entry);
    }

    fn lasts(&self, margin: i64) -> bool {
        self.expires > now().saturating_add(margin)
    }

    /// Trades a grant for new tokens, and returns the server's whole answer.
    pub fn obtain(
        &mut self,
        config: &Config,
        grant: &[(&str, &str)],
        abort: &Abort,
    ) -> Result<Value> {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(grant);
        form.extend_pairs([("client_id", &self.client_id), ("resource", &self.resource)]);
        let reply = post(config, &self.token_url, FORM, form.finish(), abort)?;
        self.access =
            check_key(text(&reply["access_token"])).context("the access token cannot be used")?;
        if let Some(refresh) = reply["refresh_token"].as_str() {
            self.refresh = refresh.to_owned();
        }
        let seconds = reply["expires_in"].as_i64().unwrap_or(3600);
        self.expires = now().saturating_add(seconds.saturating_mul(1000));
        Ok(reply)
    }
}

/// The answer to a renewal holds the only token that still works, so Ctrl-C does not drop it.
fn time_limit() -> Abort {
    let limit = Abort::new();
    let timer = limit.clone();
    runtime::handle().spawn(async move {
        tokio::time::sleep(RENEWAL_PATIENCE).await;
        timer.cancel();
    });
    limit
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// The provider's key, or its access token, renewed if that is due.
pub fn key(config: &Config, provider: &Provider, abort: &Abort) -> Result<Option<String>> {
    let name = &provider.name;
    if !config.credentials.has_tokens(name) {
        return config.credentials.key(provider, abort);
    }
    let advice = format!("Run `qi auth login {name}`");
    let signed_out =
        || Halt::new(Stop::Unauthorized, format_args!("you have signed out of `{name}`. {advice}"));
    let known = Tokens::stored(config, name)?.ok_or_else(signed_out)?;
    if known.lasts(MARGIN) {
        return Ok(Some(known.access));
    }
    // A refresh token works once, so the lock is held from reading it until its successor is saved.
    let renewed = document::edit(&config.paths.auth_file(), Access::OwnerOnly, |draft| {
        let mut tokens = Tokens::of(&draft.value()[name]).ok_or_else(signed_out)?;
        if tokens.access == known.access {
            let refresh = tokens.refresh.clone();
            tokens.obtain(
                config,
                &[("grant_type", "refresh_token"), ("refresh_token", &refresh)],
                &time_limit(),
            )?;
            tokens.put(draft, name);
        }
        Ok(tokens.access)
    });
    match renewed {
        Ok(access) => Ok(Some(access)),
        Err(_) if known.lasts(0) => Ok(Some(known.access)),
        Err(error) if error.is::<Refused>() => {
            let message = format!("the sign-in to `{name}` has ended ({error}). {advice}");
            Err(Halt::new(Stop::Unauthorized, message).into())
        }
        Err(error) => {
            let message = format!("cannot renew the sign-in to `{name}`: {error:#}");
            Err(Halt::new(Stop::Unavailable, message).into())
        }
    }
}

/// Removes what is stored, and asks the server to revoke it if it was a sign-in. Returns whether
/// anything was stored.
pub fn sign_out(config: &Config, name: &str, abort: &Abort, warn: &dyn Fn(String)) -> Result<bool> {
    let tokens = Tokens::stored(config, name)?;
    let existed = credentials::save(&config.paths, name, None)?;
    if let Some(Tokens { revoke_url: Some(url), refresh, client_id, .. }) = tokens {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs([
            ("token", &*refresh),
            ("token_type_hint", "refresh_token"),
            ("client_id", &client_id),
        ]);
        if let Err(error) = post(config, &url, FORM, form.finish(), abort) {
            warn(format!("the sign-in is gone from this machine, but was not revoked: {error:#}"));
        }
    }
    Ok(existed)
}
