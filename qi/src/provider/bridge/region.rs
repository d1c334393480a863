//! Whether a vendor's region serves this network. One that does not sends its visitors to the other
//! region's site.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ureq::http::Uri;

use super::fatal;
use crate::base::{Abort, runtime};
use crate::config::Config;
use crate::config::catalog::{Agent, Availability, Offer};
use crate::provider::{ModelError, Network};

const FRESH_FOR: Duration = Duration::from_secs(30);
const PROBE_LIMIT: Duration = Duration::from_secs(3);

/// When each provider's site was probed, and whether it turned qi away. It is held during a probe,
/// which others share.
static VERDICTS: Mutex<BTreeMap<String, (Instant, bool)>> = Mutex::new(BTreeMap::new());

pub fn check(config: &Config, agent: &Agent, abort: &Abort) -> Result<(), ModelError> {
    if agent.site.is_empty() || agent.other_site.is_empty() {
        return Ok(());
    }
    let mut verdicts = VERDICTS.lock();
    let fresh = verdicts.get(&agent.name).copied().filter(|(when, _)| when.elapsed() < FRESH_FOR);
    let verdict = fresh.unwrap_or_else(|| {
        // A site that cannot be reached says nothing either way.
        let as_before =
            || Offer::load(agent, &config.paths.agent).standing == Availability::Unavailable;
        (Instant::now(), is_redirected(config, agent, abort).unwrap_or_else(as_before))
    });
    verdicts.insert(agent.name.clone(), verdict);
    if verdict.1 {
        let Agent { name, site, other_site, .. } = agent;
        return Err(fatal(format_args!(
            "`{name}` is unavailable from this network: {site} redirects to {other_site}. Signing \
             in again will not help"
        )));
    }
    Ok(())
}

pub fn forget(agent: &Agent) {
    VERDICTS.lock().remove(&agent.name);
}

fn is_redirected(config: &Config, agent: &Agent, abort: &Abort) -> Option<bool> {
    let site: Uri = agent.site.parse().ok()?;
    let request = Network::new(config)
        .agent(&site)
        .ok()?
        .get(site)
        .config()
        .timeout_global(Some(PROBE_LIMIT))
        .build();
    let response =
        runtime::wait(abort, runtime::handle().spawn_blocking(|| request.call()))?.ok()?.ok()?;
    let target = response
        .headers()
        .get("location")
        .and_then(|location| location.to_str().ok()?.parse::<Uri>().ok());
    let host = format!(".{}", target.as_ref().and_then(Uri::host).unwrap_or_default());
    Some(response.status().is_redirection() && host.ends_with(&format!(".{}", agent.other_site)))
}
