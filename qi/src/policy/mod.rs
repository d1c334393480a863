//! Whether a call may run. A tool states its [`Effect`]s, and the [`Policy`] answers allow, ask or
//! deny. It also says what the sandbox must enforce, and itself enforces nothing.

pub mod command_pattern;
pub mod confinement;
pub mod hosts;
mod judge;
pub mod names;
pub mod path_pattern;
mod places;
mod rule;
pub mod script;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use self::confinement::Confinement;
pub use self::names::covers;
use self::path_pattern::PathPattern;
pub use self::rule::{Rule, Target, Verdict, split_rules};
use crate::config::permissions::PermissionMode;
use crate::config::settings::SandboxMode;
use crate::config::{Config, Paths, ToolChoice};
use crate::message::{Args, ToolSpec};

/// Something that a call would do. A call with none, such as a question, is always harmless.
#[derive(Clone, Debug)]
pub enum Effect {
    /// The path is absolute, and its links have not been followed.
    Read(PathBuf),
    Write(PathBuf),
    Run(Run),
    /// The name is `mcp__server__tool`.
    Mcp {
        name: String,
        arguments: Args,
    },
    /// The role's own calls are judged one by one.
    Delegate(String),
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub command: String,
    pub folder: PathBuf,
    pub is_bash: bool,
    pub place: Place,
}

/// Where a command runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// It runs in the sandbox, if there is one.
    Sandbox,
    /// The model asks to run it outside.
    Outside,
    /// An extension runs it as it likes.
    Extension,
}

pub struct Call<'a> {
    pub tool: &'a str,
    pub args: &'a Args,
    pub effects: &'a [Effect],
}

impl Call<'_> {
    /// The arguments of the tool that does the work, which a proxy only passes on.
    pub fn own_arguments(&self) -> &Args {
        match self.effects {
            [Effect::Mcp { arguments, .. }] => arguments,
            _ => self.args,
        }
    }
}

/// One reason why a call cannot simply run. A call with none is allowed.
#[derive(Clone, Debug)]
pub struct Objection {
    /// This is `Ask` or `Deny`.
    pub verdict: Verdict,
    pub reason: String,
    /// Whether it stands only because no rule allows the call, so that a hook may allow it.
    pub is_default: bool,
    /// What a person allows by saying "always", if that is on offer.
    pub subject: Option<String>,
    /// The rule that objects, as it is written.
    pub rule: Option<String>,
}

pub struct Policy {
    pub rules: Vec<Rule>,
    pub mode: PermissionMode,
    /// This is `None` when the sandbox is off.
    pub confinement: Option<Arc<Confinement>>,
    /// The working directory, then each folder that the user has added.
    pub roots: Vec<PathBuf>,
    pub warnings: Vec<String>,
    /// Whether the mode comes from `defaultMode`, and not from `--confirm` alone.
    has_chosen_mode: bool,
    paths: Paths,
    tools: ToolChoice,
}

impl Policy {
    pub fn new(config: &Config) -> Result<Self> {
        let mut warnings = Vec::new();
        let roots = roots(config, &mut warnings)?;
        let rules = rules(config, &mut warnings)?;
        let chosen = config.sources.iter().rev().find_map(|source| source.permissions.default_mode);
        let least = config.settings.confirm.then_some(PermissionMode::Default);
        let mode = chosen.max(least).unwrap_or_default();
        let is_confined = config.settings.sandbox != SandboxMode::Off;
        let confinement =
            is_confined.then(|| Confinement::new(config, &roots)).transpose()?.map(Arc::new);
        let paths = config.paths.clone();
        let tools = config.options.tools.clone();
        let has_chosen_mode = chosen == Some(mode);
        let mut policy =
            Self { rules, mode, has_chosen_mode, confinement, roots, warnings, paths, tools };
        let has_allow_flag =
            config.sources.last().is_some_and(|flags| !flags.permissions.allow.is_empty());
        if has_allow_flag && mode <= PermissionMode::Auto && !policy.is_read_only() {
            policy.warnings.push(
                "--allow restrains nothing by itself. Add --confirm to allow only \
                 what the rules name"
                    .into(),
            );
        }
        // A slip in the flag would protect nothing, and nobody would know.
        for rule in policy
            .protecting()
            .filter(|rule| config.sources.last().is_some_and(|flags| flags.name == rule.source))
            .cloned()
            .collect::<Vec<_>>()
        {
            let found =
                path_pattern::expand(&Vec::from_iter(rule.pattern_for_writing()), &policy.roots);
            if !found.iter().any(|path| path.exists()) {
                policy.warnings.push(format!("--protect {}: nothing matches it yet", rule.written));
            }
        }
        Ok(policy)
    }

    /// Everything that speaks against a call, the strongest first.
    pub fn judge(&self, call: &Call<'_>) -> Vec<Objection> {
        let mut objections = judge::objections(self, call);
        objections
            .sort_by_key(|objection| (std::cmp::Reverse(objection.verdict), objection.is_default));
        objections
    }

    /// Whether one rule matches a call, as the `if` of a hook asks.
    pub fn matches(&self, rule: Rule, call: &Call<'_>) -> bool {
        let alone = Self {
            rules: vec![rule],
            mode: PermissionMode::Bypass,
            has_chosen_mode: false,
            confinement: None,
            roots: Vec::new(),
            warnings: Vec::new(),
            paths: self.paths.clone(),
            tools: ToolChoice::default(),
        };
        let rule = &alone.rules[0];
        rule.covers_call(call) || (rule.names_tool(call.tool) && !alone.judge(call).is_empty())
    }

    /// Whether the user lets the model have a tool at all. Nothing else can overrule this.
    pub fn offers(&self, tool: &ToolSpec) -> bool {
        let choice = &self.tools;
        choice.only.as_ref().is_none_or(|only| covers(only, &tool.name))
            && !covers(&choice.exclude, &tool.name)
            && (!choice.no_builtin || tool.source.is_some())
            && !self.denying_whole_tools().any(|rule| rule.names_tool(&tool.name))
    }

    /// The names and globs of the tools that flags and rules withhold.
    pub fn withheld(&self) -> Vec<String> {
        // A server's own `read` is not what a rule for qi's `read` means.
        let denied = self
            .denying_whole_tools()
            .filter(|rule| rule.tool.contains("__") || rule.tool.contains('*'));
        self.tools.exclude.iter().cloned().chain(denied.map(|rule| rule.tool.clone())).collect()
    }

    fn denying_whole_tools(&self) -> impl Iterator<Item = &Rule> {
        self.with(Verdict::Deny).filter(|rule| matches!(rule.target, Target::WholeTool))
    }

    fn with(&self, verdict: Verdict) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(move |rule| rule.verdict == verdict)
    }

    pub fn is_read_only(&self) -> bool {
        self.confinement
            .as_ref()
            .is_some_and(|confinement| confinement.mode == SandboxMode::ReadOnly)
    }

    /// Why no tool may read a path, if that is so.
    pub fn forbids_reading(&self, path: &Path) -> Option<Objection> {
        judge::reading(self, path).into_iter().find(|objection| objection.verdict == Verdict::Deny)
    }

    /// The same by the rules alone, for a file that the user names.
    pub fn rule_against_reading(&self, path: &Path) -> Option<Objection> {
        self.forbids_reading(path).filter(|objection| objection.rule.is_some())
    }

    /// Why no tool may change a path, if that is so.
    pub fn forbids_writing(&self, path: &Path) -> Option<Objection> {
        judge::writing(self, path).into_iter().find(|objection| objection.verdict == Verdict::Deny)
    }

    /// Tells which paths a search from `root` must pass over. It follows no links.
    pub fn search_filter<'a>(&'a self, root: &Path) -> impl Fn(&Path) -> bool + Sync + use<'a> {
        // An ask rule that covers the root has been answered by now.
        let patterns: Vec<_> = self
            .rules
            .iter()
            .filter(|rule| rule.verdict != Verdict::Allow)
            .filter_map(|rule| rule.pattern_for_reading().filter(|pattern| !pattern.matches(root)))
            .collect();
        let hidden = self.confinement.iter().flat_map(|confinement| confinement.hidden());
        let hidden: Vec<_> = hidden.filter(|path| path.starts_with(root)).collect();
        move |path| {
            patterns.iter().any(|pattern| pattern.matches(path))
                || hidden.iter().any(|secret| path.starts_with(secret))
        }
    }

    /// The paths that commands must not read.
    pub fn unreadable(&self) -> Vec<&PathPattern> {
        self.with(Verdict::Deny).filter_map(Rule::pattern_for_reading).collect()
    }

    /// The paths that commands must not change.
    pub fn unwritable(&self) -> Vec<&PathPattern> {
        self.with(Verdict::Deny).filter_map(Rule::pattern_for_writing).collect()
    }

    /// The rules of `--protect`.
    pub fn protecting(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| matches!(rule.target, Target::Protected(_)))
    }
}

fn roots(config: &Config, warnings: &mut Vec<String>) -> Result<Vec<PathBuf>> {
    let paths = &config.paths;
    let existing = |folder: &str, base: &Path| {
        dunce::canonicalize(paths.expand(folder, base)).ok().filter(|real| real.is_dir())
    };
    let mut roots = vec![paths.cwd.clone()];
    for folder in &config.options.add_dirs {
        let real = existing(&folder.to_string_lossy(), &paths.cwd);
        roots.push(
            real.with_context(|| {
                format!("--add-dir {}: there is no such folder", folder.display())
            })?,
        );
    }
    for source in &config.sources {
        for folder in &source.permissions.additional_directories {
            let base = if paths.cwd.starts_with(&source.root) { &source.root } else { &paths.cwd };
            match existing(folder, base) {
                Some(real) => roots.push(real),
                None => warnings.push(format!(
                    "{}: additionalDirectories: there is no folder {folder}",
                    source.name
                )),
            }
        }
    }
    Ok(roots)
}

fn rules(config: &Config, warnings: &mut Vec<String>) -> Result<Vec<Rule>> {
    let mut rules = Vec::new();
    for source in &config.sources {
        let permissions = &source.permissions;
        let lists = [
            (Verdict::Deny, &permissions.deny),
            (Verdict::Ask, &permissions.ask),
            (Verdict::Allow, &permissions.allow),
        ];
        for (verdict, list) in lists {
            for written in list.iter().filter(|written| !written.trim().is_empty()) {
                let rule =
                    Rule::parse(verdict, written, source, &config.paths).with_context(|| {
                        format!(
                            "{}: the {} rule `{written}` cannot be used",
                            source.name,
                            verdict.as_str()
                        )
                    });
                match rule {
                    Ok(rule) => rules.push(rule),
                    // The file's own agent passes over such a rule too.
                    Err(error) if source.is_foreign => warnings.push(format!("{error:#}")),
                    Err(error) => return Err(error),
                }
            }
        }
        for glob in &source.protect {
            let rule = Rule::protecting(glob, source, &config.paths);
            rules.push(
                rule.with_context(|| format!("{}: `{glob}` cannot be protected", source.name))?,
            );
        }
    }
    Ok(rules)
}
