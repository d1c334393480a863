//! The `mcp` tool: every server's tools behind one small description.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use super::content;
use super::remote::Remote;
use super::server::{Server, together};
use crate::base::{Abort, text};
use crate::message::{Args, Outcome, ToolSpec};
use crate::policy::Effect;
use crate::tools::{self, Context, Preview, Tool, Workspace};

const PAGE: usize = 12;
const LARGEST_PAGE: usize = 50;

pub struct Proxy {
    pub servers: Vec<Arc<Server>>,
    /// Tools that the user or a role has withheld, as patterns.
    pub withheld: Vec<String>,
    spec: ToolSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    search: Option<String>,
    tool: Option<String>,
    args: Args,
    resource: Option<String>,
    server: Option<String>,
    limit: Option<usize>,
    offset: Option<usize>,
}

impl Proxy {
    pub fn new(mut servers: Vec<Arc<Server>>, withheld: Vec<String>) -> Self {
        // A server whose every tool is withheld is left out whole, with its resources.
        servers.retain(|server| {
            !crate::policy::covers(&withheld, &format!("mcp__{}__", server.name()))
        });
        let names: Vec<_> = servers.iter().map(|server| server.name()).collect();
        let description = format!(
            "Use the MCP servers {}. {{search}} finds tools and their parameters, {{tool, args}} \
             calls one, {{resource: \"*\"}} lists resources, {{resource: uri}} reads one, and \
             {{}} counts each server's tools.",
            text::one_line(&names.join(", "), 300)
        );
        let word = json!({"type": "string"});
        let number = json!({"type": "integer"});
        let properties = json!({
            "search": word,
            "tool": word,
            "args": {"type": "object", "additionalProperties": true},
            "resource": word,
            "server": word, "limit": number, "offset": number,
        });
        let spec = ToolSpec {
            source: Some(super::SOURCE.into()),
            ..tools::spec("mcp", &description, &[], properties)
        };
        Self { servers, withheld, spec }
    }

    /// The server that a request names, or else all. There is at least one.
    fn servers_for(&self, request: &Request) -> Result<Vec<Arc<Server>>> {
        let is_meant = |server: &&Arc<Server>| {
            request.server.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(server.name()))
        };
        let servers: Vec<_> = self.servers.iter().filter(is_meant).cloned().collect();
        if servers.is_empty() {
            let names: Vec<_> = self.servers.iter().map(|server| server.name()).collect();
            bail!("there is no such MCP server. The servers are: {}", names.join(", "));
        }
        Ok(servers)
    }

    /// The tools of `servers`, and a line for each server that failed.
    fn gather(&self, servers: &[Arc<Server>], abort: &Abort) -> (Vec<Arc<Remote>>, Vec<String>) {
        let mut tools = Vec::new();
        let mut failures = Vec::new();
        for listed in together(servers, |server| server.tools(abort)) {
            listed.map_or_else(
                |error| failures.push(format!("{error:#}")),
                |listed| tools.extend(listed),
            );
        }
        tools.retain(|tool| !tool.is_withheld(&self.withheld));
        (tools, failures)
    }

    /// Starts only the servers that the name points to, if it points to any.
    fn find(&self, servers: &[Arc<Server>], name: &str, abort: &Abort) -> Result<Arc<Remote>> {
        let likely: Vec<_> =
            servers.iter().filter(|server| server.may_have(name)).cloned().collect();
        let (tools, failures) =
            self.gather(if likely.is_empty() { servers } else { &likely }, abort);
        let found: Vec<_> = tools.iter().filter(|tool| tool.names().contains(&name)).collect();
        match found[..] {
            [tool] => Ok(tool.clone()),
            [] if tools.is_empty() && !failures.is_empty() => bail!("{}", failures.join("\n")),
            [] => {
                let hint = text::did_you_mean(name, tools.iter().flat_map(|tool| tool.names()));
                bail!(
                    "{}",
                    [vec![format!("there is no MCP tool `{name}`.{hint}")], failures]
                        .concat()
                        .join("\n")
                )
            }
            _ => {
                bail!(
                    "`{name}` could be {}",
                    found.iter().map(|tool| tool.names()[1]).collect::<Vec<_>>().join(" or ")
                )
            }
        }
    }

    fn search(
        &self,
        servers: &[Arc<Server>],
        query: &str,
        request: &Request,
        context: &Context<'_>,
    ) -> Vec<String> {
        let (tools, failures) = self.gather(servers, context.abort);
        let query = query.to_lowercase();
        let words: Vec<_> =
            query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let score = |tool: &Remote| {
            let name = tool.names()[1].to_lowercase();
            let description = tool.spec().description.to_lowercase();
            words
                .iter()
                .map(|word| {
                    3 * usize::from(name.contains(word)) + usize::from(description.contains(word))
                })
                .sum::<usize>()
        };
        let mut found: Vec<_> = tools
            .iter()
            .map(|tool| (score(tool), tool.spec()))
            .filter(|(score, _)| *score > 0 || words.is_empty())
            .collect();
        found.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
        let describe = |(_, spec): &(usize, &ToolSpec)| {
            format!(
                "{}: {}\n  args: {}",
                spec.name,
                text::one_line(&spec.description, 1500),
                spec.parameters
            )
        };
        [failures, page(found.iter().map(describe), "tool", request)].concat()
    }
}

fn page(
    entries: impl ExactSizeIterator<Item = String>,
    noun: &str,
    request: &Request,
) -> Vec<String> {
    let total = entries.len();
    let offset = request.offset.unwrap_or(0);
    let limit = request.limit.filter(|limit| *limit > 0).unwrap_or(PAGE).min(LARGEST_PAGE);
    let next = offset.saturating_add(limit);
    let more = if next < total { format!(" For more, pass offset {next}.") } else { String::new() };
    [format!("Found {}.{more}", text::count(total, noun))]
        .into_iter()
        .chain(entries.skip(offset).take(limit))
        .collect()
}

fn list_resources(servers: &[Arc<Server>], request: &Request, abort: &Abort) -> Vec<String> {
    let mut failures = Vec::new();
    let mut entries = Vec::new();
    for (server, listed) in
        servers.iter().zip(together(servers, |server| server.list("resources", abort)))
    {
        let describe = |resource: &Value| {
            let words = ["uri", "name", "description"]
                .map(|key| resource[key].as_str().unwrap_or_default());
            format!("{}: {}", server.name(), text::one_line(&words.join(" "), 1000))
        };
        listed.map_or_else(
            |error| failures.push(format!("{error:#}")),
            |listed| entries.extend(listed.iter().map(describe)),
        );
    }
    [failures, page(entries.into_iter(), "resource", request)].concat()
}

/// With several servers, an address goes only to one that lists it.
fn read_resource(servers: &[Arc<Server>], uri: &str, context: &Context<'_>) -> Result<Outcome> {
    let lists_it = |server: &Arc<Server>| {
        server
            .list("resources", context.abort)
            .is_ok_and(|all| all.iter().any(|one| one["uri"] == uri))
    };
    let at = if servers.len() == 1 {
        Some(0)
    } else {
        together(servers, lists_it).iter().position(|is_listed| *is_listed)
    };
    let server = &servers
        [at.with_context(|| format!("no server lists {uri}; pass `server` to ask one for it"))?];
    server.call("resources/read", json!({"uri": uri}), context)
}

impl Tool for Proxy {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn unlisted_arguments(&self) -> Option<&[&str]> {
        Some(&[])
    }

    /// Some models fill every parameter, with nothing where they mean none.
    fn prepare(&self, args: &mut Args) -> Result<()> {
        args.retain(|name, value| !value.is_null() && (name == "search" || *value != ""));
        if let Some(written) = args.get("args").and_then(Value::as_str) {
            args["args"] = serde_json::from_str(written).context("`args` is not valid JSON")?;
        }
        Ok(())
    }

    /// A call through the proxy is judged as a call of the server's tool.
    fn effects(&self, args: &Args, workspace: &Workspace, abort: &Abort) -> Result<Vec<Effect>> {
        let request: Request = tools::args::parse(args)?;
        let Some(name) = &request.tool else { return Ok(Vec::new()) };
        self.find(&self.servers_for(&request)?, name, abort)?.effects(
            &request.args,
            workspace,
            abort,
        )
    }

    fn preview(&self, args: &Args, _: &Workspace) -> Result<Option<Preview>> {
        Ok(args.contains_key("tool").then(|| Preview::Text(format!("{:#}", json!(args)))))
    }

    fn run(&self, args: &Args, context: &Context<'_>) -> Result<Outcome> {
        let mut request: Request = tools::args::parse(args)?;
        let servers = self.servers_for(&request)?;
        let lines = match (&request.tool, request.resource.as_deref(), &request.search) {
            (Some(name), ..) => {
                let tool = self.find(&servers, name, context.abort)?;
                let schema = &tool.spec().parameters;
                tools::args::check(&mut request.args, schema)
                    .with_context(|| format!("{name} takes {schema}"))?;
                return tool.run(&request.args, context);
            }
            (_, Some("*"), _) => list_resources(&servers, &request, context.abort),
            (_, Some(uri), _) => return read_resource(&servers, uri, context),
            (.., Some(query)) => self.search(&servers, query, &request, context),
            _ => together(&servers, |server| {
                match self.gather(std::slice::from_ref(server), context.abort) {
                    (tools, failures) if failures.is_empty() => {
                        format!("{}: {}", server.name(), text::count(tools.len(), "tool"))
                    }
                    (_, failures) => failures.concat(),
                }
            }),
        };
        Ok(Outcome::ok(content::bounded(&lines.join("\n"), &servers[0].config, context)))
    }
}
