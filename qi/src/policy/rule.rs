//! One permission rule: `Tool` or `Tool(specifier)`.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::command_pattern::{CommandPattern, fits};
use super::names::{self, covers};
use super::path_pattern::{PathPattern, Reach};
use super::{Call, Effect};
use crate::base::text;
use crate::config::Paths;
use crate::config::permissions::Source;

const READING_TOOLS: [&str; 4] = ["read", "ls", "find", "grep"];
const WRITING_TOOLS: [&str; 2] = ["edit", "write"];

/// The order is that of strength: no allow beats an ask, and nothing beats a deny.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Allow,
    Ask,
    Deny,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub verdict: Verdict,
    pub written: String,
    /// The name of the file that holds it.
    pub source: String,
    pub is_foreign: bool,
    /// The tool's name or a glob, as it is written.
    pub tool: String,
    pub target: Target,
}

#[derive(Clone, Debug)]
pub enum Target {
    WholeTool,
    Command(CommandPattern),
    Read(PathPattern),
    Write(PathPattern),
    /// These paths stay unchanged, whatever tool tries.
    Protected(PathPattern),
    Agent(String),
    Argument {
        name: String,
        value: String,
    },
}

/// Splits `Bash(a, b),Read` at the commas and spaces outside brackets.
pub fn split_rules(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let mut rules = Vec::new();
    let mut start = 0;
    for (at, letter) in list.char_indices() {
        match letter {
            '(' => depth += 1,
            ')' => depth -= 1,
            ' ' if list[at..].trim_start().starts_with('(') => {}
            ',' | ' ' if depth == 0 => {
                rules.push(&list[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    rules.push(&list[start..]);
    rules.retain(|rule| !rule.is_empty());
    rules
}

impl Rule {
    pub fn parse(verdict: Verdict, written: &str, source: &Source, paths: &Paths) -> Result<Self> {
        let written = written.trim();
        let (tool, specifier) = match written.split_once('(') {
            Some((tool, rest)) => {
                let specifier = rest.strip_suffix(')').context("it must end with `)`")?.trim();
                ensure!(!specifier.is_empty(), "its brackets are empty");
                (tool.trim_end(), specifier)
            }
            None => (written, "*"),
        };
        let is_name = |c: char| c.is_alphanumeric() || "_-.*@".contains(c);
        ensure!(
            !tool.is_empty() && tool.chars().all(is_name),
            "it must be a tool's name, or look like Bash(git push *) or Read(./.env)"
        );
        let server = tool.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"));
        ensure!(
            verdict != Verdict::Allow || !server.map_or(tool, |(server, _)| server).contains('*'),
            "an allow rule takes `*` in a name only after mcp__SERVER__"
        );
        let reach = if verdict == Verdict::Allow { Reach::Narrow } else { Reach::Widest };
        let path = || PathPattern::new(specifier, reach, &source.root, paths);
        let argument = specifier.split_once(':').map(|(name, value)| (name.trim(), value.trim()));
        let is_one_of = |names: &[&str]| argument.is_some_and(|(name, _)| names.contains(&name));
        let target = match names::own_name(tool).as_str() {
            _ if specifier == "*" => Target::WholeTool,
            "bash" | "powershell"
                if is_one_of(&["command"]) && !specifier.ends_with("command:*") =>
            {
                bail!("write the command alone, as in Bash(git push *)")
            }
            "bash" | "powershell"
                if !is_one_of(&["background", "run_in_background", "workdir"]) =>
            {
                Target::Command(CommandPattern::new(specifier))
            }
            name if READING_TOOLS.contains(&name) => Target::Read(path()?),
            name if WRITING_TOOLS.contains(&name) => Target::Write(path()?),
            "subagent" if argument.is_none() => Target::Agent(specifier.to_lowercase()),
            _ if names::is_absent(tool) => Target::WholeTool,
            _ => {
                let (name, value) = argument.with_context(|| {
                    let hint = text::did_you_mean(
                        tool,
                        READING_TOOLS.into_iter().chain(WRITING_TOOLS).chain(["bash"]),
                    );
                    format!("the brackets after `{tool}` must hold ARGUMENT:VALUE.{hint}")
                })?;
                let name = if name == "run_in_background" { "background" } else { name };
                Target::Argument { name: name.into(), value: value.into() }
            }
        };
        Ok(Self::new(verdict, written, source, tool, target))
    }

    pub fn protecting(glob: &str, source: &Source, paths: &Paths) -> Result<Self> {
        ensure!(!glob.trim().is_empty(), "it is empty");
        let pattern = PathPattern::new(glob, Reach::Wide, &source.root, paths)?;
        Ok(Self::new(Verdict::Deny, glob, source, "*", Target::Protected(pattern)))
    }

    fn new(verdict: Verdict, written: &str, source: &Source, tool: &str, target: Target) -> Self {
        Self {
            verdict,
            written: written.into(),
            source: source.name.clone(),
            is_foreign: source.is_foreign,
            tool: tool.into(),
            target,
        }
    }

    /// The word that stands before it in a list of rules.
    pub fn kind(&self) -> &'static str {
        if matches!(self.target, Target::Protected(_)) { "protect" } else { self.verdict.as_str() }
    }

    /// Whether it is for a tool that only another agent has.
    pub fn is_idle(&self) -> bool {
        names::is_absent(&self.tool)
    }

    /// `Read` stands for every tool that reads, and `Edit` for every tool that writes.
    pub fn names_tool(&self, name: &str) -> bool {
        let family: &[&str] = match names::own_name(&self.tool).as_str() {
            "read" => &READING_TOOLS,
            "edit" => &WRITING_TOOLS,
            _ => &[],
        };
        family.contains(&name) || covers(std::slice::from_ref(&self.tool), name)
    }

    /// Whether it covers a call by its tool or arguments, whichever paths and commands it has.
    pub fn covers_call(&self, call: &Call<'_>) -> bool {
        let is_named = self.names_tool(call.tool)
            || call.effects.iter().any(|effect| match effect {
                Effect::Mcp { name, .. } => self.names_tool(name),
                Effect::Read(_) => {
                    self.tool.eq_ignore_ascii_case("read") && call.effects.len() == 1
                }
                Effect::Write(_) => {
                    self.tool.eq_ignore_ascii_case("edit") && call.effects.len() == 1
                }
                _ => false,
            });
        match &self.target {
            Target::WholeTool => is_named,
            Target::Argument { name, value } => {
                let given = call.own_arguments().get(name);
                is_named && given.is_some_and(|given| fits(value, &text::plain(given)))
            }
            Target::Agent(pattern) => call.effects.iter().any(|effect| {
                matches!(effect, Effect::Delegate(role) if fits(pattern, &role.to_lowercase()))
            }),
            _ => false,
        }
    }

    pub fn command(&self) -> Option<&CommandPattern> {
        if let Target::Command(pattern) = &self.target { Some(pattern) } else { None }
    }

    pub fn pattern_for_reading(&self) -> Option<&PathPattern> {
        if let Target::Read(pattern) = &self.target { Some(pattern) } else { None }
    }

    /// What may not be read may not be replaced either.
    pub fn pattern_for_writing(&self) -> Option<&PathPattern> {
        match &self.target {
            Target::Write(pattern) | Target::Protected(pattern) => Some(pattern),
            Target::Read(pattern) if self.verdict == Verdict::Deny => Some(pattern),
            _ => None,
        }
    }

    /// An allow rule must cover both a link and its target. For the others, either is enough.
    pub fn covers_path(&self, pattern: Option<&PathPattern>, forms: &[&Path]) -> bool {
        pattern.is_some_and(|pattern| match self.verdict {
            Verdict::Allow => forms.iter().all(|path| pattern.matches(path)),
            Verdict::Ask | Verdict::Deny => forms.iter().any(|path| pattern.matches(path)),
        })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the {} rule `{}` from {}", self.kind(), self.written, self.source)
    }
}
