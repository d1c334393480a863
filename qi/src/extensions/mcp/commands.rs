//! `/mcp`, and each server's prompts as `/mcp:<server>`.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::connection::Caller;
use super::server::{Server, together};
use super::{SOURCE, content};
use crate::backend::engine::Job;
use crate::backend::engine::commands::{Effect, Slash};
use crate::base::{Abort, text};
use crate::tools::Tool;

const HELP: &str = "/mcp                  list the servers, without starting them
/mcp tools [server]   start them, and list their tools and prompts
/mcp:<server> <prompt> [arguments]   send one of a server's prompts
`qi mcp add` declares a server, and `qi docs mcp` has the rest.";

pub fn all(servers: &[Arc<Server>]) -> Vec<Slash> {
    let listed = servers.to_vec();
    let effect = Effect::Command(Arc::new(move |job, words| mcp(&listed, job, words)));
    let main = Slash {
        usage: "[tools [server]]".into(),
        ..Slash::new("mcp", "List the MCP servers", SOURCE, effect)
    };
    let prompts =
        servers.iter().filter(|server| !server.declaration.is_disabled()).cloned().map(|server| {
            let name = format!("mcp:{}", super::server::legal(server.name()));
            let description = format!("Send a prompt of {}", server.name());
            let effect =
                Effect::Prompt(Arc::new(move |job, words| prompt(&server, words, &job.abort)));
            Slash {
                usage: "<prompt> [arguments]".into(),
                ..Slash::new(&name, &description, SOURCE, effect)
            }
        });
    [main].into_iter().chain(prompts).collect()
}

fn mcp(servers: &[Arc<Server>], job: &Job, words: &str) -> Result<()> {
    let (action, name) = words.trim().split_once(' ').unwrap_or((words.trim(), ""));
    job.say(match action {
        "" | "tools" => describe(
            servers,
            Some(name.trim()).filter(|name| !name.is_empty()),
            action == "tools",
            &job.abort,
        )?,
        "help" => HELP.into(),
        _ => bail!("/mcp does not know `{action}`\n{HELP}"),
    });
    Ok(())
}

/// A line for each server, or for the one named. With `connect`, its tools and prompts follow.
pub fn describe(
    servers: &[Arc<Server>],
    only: Option<&str>,
    connect: bool,
    abort: &Abort,
) -> Result<String> {
    let chosen = named(servers, only);
    if let Some(name) = only
        && chosen.is_empty()
    {
        bail!(
            "there is no MCP server `{name}`.{}",
            text::did_you_mean(name, servers.iter().map(|server| server.name()))
        );
    }
    let section =
        |server: &Arc<Server>| {
            let declaration = &server.declaration;
            let config = &server.config;
            let mut lines = Vec::new();
            if connect && !declaration.is_disabled() {
                match server.tools(abort) {
                    Ok(tools) => {
                        lines.extend(tools.iter().map(|tool| {
                            format!(
                                "  {}  {}",
                                tool.spec().name,
                                text::one_line(&tool.spec().description, 80)
                            )
                        }));
                        lines.extend(
                            server.list("prompts", abort).iter().flatten().map(|prompt| {
                                format!("  /mcp:{} {}", server.name(), usage(prompt))
                            }),
                        );
                    }
                    Err(error) => lines.push(format!("  {error:#}")),
                }
            }
            let state = match declaration.address(config) {
                _ if declaration.is_disabled() => "disabled".into(),
                Err(error) => format!("{error:#}"),
                Ok(_) => if server.is_connected() { "connected" } else { "not connected" }.into(),
            };
            let origin = declaration
                .file
                .as_ref()
                .map_or("the editor".into(), |file| config.paths.display(file));
            lines.splice(
                ..0,
                declaration
                    .entry
                    .unknown
                    .keys()
                    .map(|key| format!("  qi does not use the key `{key}`")),
            );
            lines.insert(
                0,
                format!("{} ({}, from {origin}): {state}", server.name(), declaration.summary()),
            );
            lines.join("\n")
        };
    Ok(if chosen.is_empty() {
        "No MCP server is declared. `qi mcp add` adds one.".into()
    } else {
        together(&chosen, section).join("\n")
    })
}

/// The server of this name, or with no name all of them.
pub fn named(servers: &[Arc<Server>], only: Option<&str>) -> Vec<Arc<Server>> {
    servers
        .iter()
        .filter(|server| only.is_none_or(|name| name.eq_ignore_ascii_case(server.name())))
        .cloned()
        .collect()
}

fn parameters(prompt: &Value) -> impl Iterator<Item = (&str, bool)> {
    let listed = prompt["arguments"].as_array().into_iter().flatten();
    listed
        .filter_map(|parameter| Some((parameter["name"].as_str()?, parameter["required"] == true)))
}

fn usage(prompt: &Value) -> String {
    let words = parameters(prompt).map(|(name, is_required)| {
        if is_required { format!(" <{name}>") } else { format!(" [{name}]") }
    });
    prompt["name"].as_str().unwrap_or_default().to_owned() + &words.collect::<String>()
}

/// Arguments come as `name=value` or in order, and the last takes the words that are left over.
fn prompt(server: &Server, line: &str, abort: &Abort) -> Result<String> {
    let mut words = shlex::split(line)
        .unwrap_or_else(|| line.split_whitespace().map(str::to_owned).collect())
        .into_iter();
    let name = words.next().unwrap_or_default();
    let prompts = server.list("prompts", abort)?;
    ensure!(!prompts.is_empty(), "the MCP server `{}` has no prompts", server.name());
    let choices = || {
        format!(
            "name one of the prompts of {}: {}",
            server.name(),
            prompts.iter().map(usage).collect::<Vec<_>>().join(", ")
        )
    };
    let prompt = prompts.iter().find(|prompt| prompt["name"] == name).with_context(choices)?;
    let mut arguments = Map::new();
    let mut loose = Vec::new();
    for word in words {
        match word
            .split_once('=')
            .filter(|(key, _)| parameters(prompt).any(|(name, _)| name == *key))
        {
            Some((key, value)) => {
                arguments.insert(key.into(), value.into());
            }
            None => loose.push(word),
        }
    }
    let open: Vec<_> =
        parameters(prompt).filter(|(name, _)| !arguments.contains_key(*name)).collect();
    let fits = (loose.is_empty() || !open.is_empty())
        && open.iter().skip(loose.len()).all(|(_, is_required)| !is_required);
    ensure!(fits, "usage: /mcp:{} {}", server.name(), usage(prompt));
    for (at, (name, _)) in open.iter().enumerate().take(loose.len()) {
        arguments.insert(
            (*name).into(),
            if at + 1 == open.len() { loose[at..].join(" ") } else { loose[at].clone() }.into(),
        );
    }
    let result = server.request(
        "prompts/get",
        json!({"name": name, "arguments": arguments}),
        abort,
        &Caller::NOBODY,
    )?;
    let messages = result["messages"].as_array().into_iter().flatten();
    Ok(messages
        .map(|message| content::render(&message["content"], &mut Vec::new()))
        .collect::<Vec<_>>()
        .join("\n\n"))
}
