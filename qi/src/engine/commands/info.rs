//! Commands that only show something.

use anyhow::Result;

use super::table;
use crate::backend::engine::requests::tokens_of;
use crate::backend::engine::{Job, Run};
use crate::base::text::{compact_number, count};
use crate::context::cut::Budget;
use crate::context::{manual, prompt};
use crate::message::estimate_tokens;
use crate::session::Kind;

pub fn help(job: &Job, _: &str) -> Result<()> {
    let commands = job.engine.slash_commands().into_iter();
    let commands = commands
        .map(|command| (format!("/{} {}", command.name, command.usage), command.description));
    let others = [
        ("@path", "Bring a file into the message"),
        ("!command", "Run a command and show it to the model"),
        ("!!command", "Run a command, for your eyes only"),
    ];
    let others = if job.engine.capabilities.has_keyboard { &others[..] } else { &[] };
    job.say(table(
        commands.chain(others.iter().map(|&(usage, meaning)| (usage.into(), meaning.into()))),
    ));
    Ok(())
}

pub fn hotkeys(job: &Job, _: &str) -> Result<()> {
    let keys = job.engine.commands.keys.read().clone();
    job.say(if keys.is_empty() {
        "There are no keys outside the REPL and qi-tui.".into()
    } else {
        table(keys.iter().map(|help| (&help.key, &help.description)))
    });
    Ok(())
}

pub fn changelog(job: &Job, _: &str) -> Result<()> {
    job.say(manual::page("changelog")?.trim_end());
    Ok(())
}

pub fn session(job: &Job, _: &str) -> Result<()> {
    let status = job.engine.status();
    let config = job.engine.config();
    let conversation = job.engine.conversation();
    let session = &conversation.session;
    let nodes = session.nodes();
    let branch = session.branch();
    let on_branch = |kind| branch.iter().filter(|node| nodes[**node].kind == kind).count();
    let mut children = vec![0; nodes.len() + 1];
    for node in nodes {
        children[node.parent.unwrap_or(nodes.len())] += 1;
    }
    let forks = children.iter().filter(|count| **count > 1).count();
    let file = match (session.file(), session.path()) {
        (Some(file), _) => config.paths.display(file),
        (None, Some(_)) => "not saved until the first message".into(),
        (None, None) => "kept in memory only".into(),
    };
    let [input, cached, output] =
        [status.usage.input, status.usage.cache_read, status.usage.output].map(compact_number);
    let level = status.thinking.map(|level| format!(", thinking {level}")).unwrap_or_default();
    let rows = [
        ("Name", status.name.unwrap_or_else(|| "none".into())),
        ("Id", status.session),
        ("File", file),
        ("Folder", config.paths.display(&config.paths.cwd)),
        ("Model", status.model.map_or_else(|| "none".into(), |model| model.name + &level)),
        (
            "Branch",
            format!(
                "{}, {}",
                count(on_branch(Kind::User) + on_branch(Kind::Assistant), "message"),
                count(on_branch(Kind::Tool), "tool call")
            ),
        ),
        ("Tree", format!("{}, {}", count(nodes.len(), "node"), count(forks, "branch point"))),
        (
            "Usage",
            format!("{input} in ({cached} cached), {output} out, {}", status.usage.cost_label()),
        ),
    ];
    drop(conversation);
    job.say(table(rows));
    Ok(())
}

pub fn context(job: &Job, _: &str) -> Result<()> {
    let setup = job.engine.setup();
    let tools = Run::main(job).tools();
    let specs: Vec<_> = tools.iter().map(|tool| tool.spec()).collect();
    let mut parts = indexmap::IndexMap::<&str, u64>::new();
    for (name, text) in prompt::sections(&setup.resources, &specs, &setup.surroundings()) {
        *parts.entry(name).or_default() += estimate_tokens(text.len());
    }
    parts.insert("tool definitions", specs.iter().map(|spec| tokens_of(spec)).sum());
    let overhead = parts.values().sum();
    let conversation = job.engine.conversation();
    parts.extend(conversation.history.summary.as_ref().map(|(_, item)| ("summary", item.tokens)));
    for item in &conversation.history.items {
        let name = match item.message.role() {
            "user" => "your messages",
            "assistant" => "replies",
            _ => "tool results",
        };
        *parts.entry(name).or_default() += item.tokens;
    }
    let total = conversation.history.tokens(overhead);
    let window = conversation.model.as_ref().map_or(0, |model| model.context_window);
    drop(conversation);
    let settings = &setup.config.settings.compaction;
    let compacts = if settings.enabled {
        format!("compacts at {}", compact_number(Budget::new(window, settings).threshold))
    } else {
        "compaction is off".into()
    };
    let heading = format!(
        "{} of {} tokens ({}%); {compacts}. By estimate:",
        compact_number(total),
        compact_number(window),
        total.saturating_mul(100) / window.max(1)
    );
    let rows = parts
        .into_iter()
        .map(|(name, tokens)| (format!("  {name}"), format!("{:>6}", compact_number(tokens))));
    job.say(format!("{heading}\n{}", table(rows)));
    Ok(())
}
