//! `/permissions`: what restrains this session, and where each part comes from.

use anyhow::Result;

use crate::backend::engine::Job;
use crate::base::text;
use crate::config::permissions::PermissionMode;
use crate::policy::confinement::Network;

pub fn permissions(job: &Job, _: &str) -> Result<()> {
    let engine = &job.engine;
    let setup = engine.setup();
    let policy = &setup.workspace.policy;
    let mut lines = Vec::new();
    let unruled = match policy.mode {
        PermissionMode::Bypass | PermissionMode::Auto => "runs",
        PermissionMode::AcceptEdits => "is asked about, unless it only reads or edits files",
        PermissionMode::Default | PermissionMode::Manual => "is asked about, unless it only reads",
        PermissionMode::DontAsk | PermissionMode::Plan => "is refused, unless it only reads",
    };
    lines.push(format!("A call that no rule covers {unruled}."));
    match &setup.shell.sandbox {
        None => lines.push("The sandbox is off.".into()),
        Some(sandbox) if let Some(obstacle) = &sandbox.obstacle => {
            lines.push(format!("There is no sandbox, since {obstacle}."))
        }
        Some(sandbox) => {
            let network = match &sandbox.confinement.network {
                Network::Open => "open".into(),
                Network::Shut(hosts) if hosts.is_empty() => "shut".into(),
                Network::Shut(hosts) => format!(
                    "shut but for {}",
                    Vec::from_iter(hosts.iter().map(ToString::to_string)).join(", ")
                ),
            };
            let writable = Vec::from_iter(
                sandbox.writable().iter().map(|path| setup.config.paths.display(path)),
            )
            .join(", ");
            lines.push(format!(
                "The sandbox is {}, and the network is {network}. Commands write in {writable}.",
                sandbox.confinement.mode
            ));
        }
    }
    let mut rules: Vec<_> = policy.rules.iter().collect();
    rules.sort_by_key(|rule| std::cmp::Reverse(rule.verdict));
    let mut rows = Vec::new();
    for rule in rules {
        let remark = if rule.is_idle() { "; qi has no such tool" } else { "" };
        rows.push((
            format!("{:7} {}", rule.kind(), rule.written),
            format!("{}{remark}", rule.source),
        ));
    }
    for subject in engine.dialogs.granted_in(&engine.session_id()) {
        rows.push((format!("always  {subject}"), "your answer, for this session".into()));
    }
    for (source, hook) in setup.config.hooks() {
        rows.push((
            format!("hook    {}: {}", hook.event, text::one_line(&hook.handler.command, 60)),
            source.name.clone(),
        ));
    }
    lines.push(if rows.is_empty() {
        "There are no rules. `qi docs permissions` says how to write them.".into()
    } else {
        format!("\n{}", super::table(rows))
    });
    job.say(lines.join("\n"));
    Ok(())
}
