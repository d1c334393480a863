//! What `qi doctor` says of the rules, the hooks and the sandbox.

use std::sync::Arc;

use super::doctor::Checks;
use crate::base::text;
use crate::config::Config;
use crate::policy::Policy;
use crate::policy::confinement::Network;
use crate::tools::sandbox::Sandbox;

pub(super) fn examine(config: &Config, checks: &mut Checks) {
    let policy = match Policy::new(config) {
        Ok(policy) => policy,
        Err(error) => return checks.problem("permissions", error, "qi docs permissions"),
    };
    for warning in &policy.warnings {
        checks.problem("permissions", warning, "qi docs permissions");
    }
    for source in &config.sources {
        let (idle, used): (Vec<_>, Vec<_>) = policy
            .rules
            .iter()
            .filter(|rule| rule.source == source.name)
            .partition(|rule| rule.is_idle());
        let hooks = config.hooks().filter(|(own, _)| own.name == source.name).count();
        if !used.is_empty() || hooks > 0 || source.is_foreign {
            let counts =
                format!("{} and {}", text::count(used.len(), "rule"), text::count(hooks, "hook"));
            checks.ok("permissions", format!("{counts} from {}", source.name));
        }
        let mut unused = source.unused.clone();
        if !idle.is_empty() {
            let rules = Vec::from_iter(idle.iter().map(|rule| rule.written.as_str())).join(", ");
            unused.push(format!("{}: qi has no such tool", text::one_line(&rules, 200)));
        }
        if hooks < source.hooks.len() {
            unused.push("hooks: disableAllHooks is set".into());
        }
        if !unused.is_empty() {
            let remedy = if config.settings.claude_settings {
                "qi -p /trust"
            } else {
                "qi config --set claudeSettings=true"
            };
            let detail = format!(
                "not used from {}:\n           {}",
                source.name,
                unused.join("\n           ")
            );
            checks.note(
                "permissions",
                text::printable(&detail),
                source.is_held_back.then(|| remedy.into()),
            );
        }
    }
    examine_sandbox(&policy, checks);
}

/// Sets the sandbox up, since nothing less shows what this system enforces.
fn examine_sandbox(policy: &Policy, checks: &mut Checks) {
    let Some(confinement) = &policy.confinement else {
        return checks.note("sandbox", "off: commands run unconfined", None);
    };
    let sandbox = Sandbox::new(confinement.clone(), Arc::new(|_| Ok(None)));
    let sandbox = match sandbox.and_then(|sandbox| sandbox.start_once(policy).map(|()| sandbox)) {
        Ok(sandbox) => sandbox,
        Err(error) => return checks.problem("sandbox", error, "qi docs sandbox"),
    };
    if let Some(shortfall) = sandbox.shortfall() {
        return checks.note("sandbox", shortfall, Some("qi docs sandbox".into()));
    }
    let means =
        if cfg!(target_os = "linux") { "Landlock and namespaces" } else { "Seatbelt (untested)" };
    let network = if confinement.network == Network::Open { "open" } else { "shut" };
    let writable =
        Vec::from_iter(sandbox.writable().iter().map(|path| confinement.paths.display(path)))
            .join(", ");
    let detail = format!(
        "{}, enforced by {means}. Credentials are hidden, git hooks and agent settings are \
         read-only, and the network is {network}. Commands write in {writable}",
        confinement.mode
    );
    checks.ok("sandbox", detail);
}
