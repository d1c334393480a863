//! The setting `hooks`: which command runs at which event.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::document::{self, same_key, words};
use crate::base::text;

words!(HookEvent {
    #[default]
    SessionStart = "SessionStart",
    UserPromptSubmit = "UserPromptSubmit",
    PreToolUse = "PreToolUse",
    PermissionRequest = "PermissionRequest",
    PostToolUse = "PostToolUse",
    PostToolUseFailure = "PostToolUseFailure",
    Stop = "Stop",
    SubagentStop = "SubagentStop",
    StopFailure = "StopFailure",
    PreCompact = "PreCompact",
    PostCompact = "PostCompact",
    SessionEnd = "SessionEnd",
});

/// Claude Code has these events too. A hook for one of them is no slip.
const OTHER_EVENTS: &str = "Setup UserPromptExpansion PermissionDenied PostToolBatch Notification \
    MessageDisplay SubagentStart TaskCreated TaskCompleted TeammateIdle InstructionsLoaded \
    ConfigChange CwdChanged DirectoryAdded FileChanged WorktreeCreate WorktreeRemove Elicitation \
    ElicitationResult PreModelSwitch PostModelSwitch";

words!(OnFailure { #[default] Continue = "continue", Block = "block" });

#[derive(Clone, Debug)]
pub struct Hook {
    pub event: HookEvent,
    pub matcher: Matcher,
    pub handler: Handler,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handler {
    pub command: String,
    /// With these the command is a program, and no shell reads it.
    pub args: Option<Vec<String>>,
    timeout: Option<f64>,
    /// A permission rule that the call must match.
    #[serde(rename = "if")]
    pub condition: Option<String>,
    on_failure: Option<OnFailure>,
    #[serde(default, rename = "async")]
    is_async: bool,
    #[serde(default)]
    async_rewake: bool,
    pub shell: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Matcher {
    Any,
    Names(Vec<String>),
    Pattern(Box<fancy_regex::Regex>),
}

/// Something under `hooks` that qi does not act on.
pub struct Unused {
    pub message: String,
    /// Whether it may have been meant to stop calls, so that it must not go unnoticed.
    pub is_guard: bool,
}

impl Hook {
    pub fn timeout(&self) -> Duration {
        let usual = match self.event {
            HookEvent::UserPromptSubmit => 30.0,
            HookEvent::SessionEnd => 1.5,
            _ => 600.0,
        };
        Duration::from_secs_f64(self.handler.timeout.unwrap_or(usual).min(1e6))
    }

    /// Whether a hook that cannot start, or that times out, refuses what it was asked about.
    pub fn fails_closed(&self) -> bool {
        match self.handler.on_failure {
            Some(choice) => choice == OnFailure::Block,
            None => self.event == HookEvent::PreToolUse,
        }
    }

    /// Whether an exit code other than 0 and 2 refuses it too.
    pub fn blocks_on_any_error(&self) -> bool {
        self.handler.on_failure == Some(OnFailure::Block)
    }

    /// Whether qi goes on without waiting for its answer.
    pub fn is_async(&self) -> bool {
        self.handler.is_async || self.handler.async_rewake
    }
}

impl Matcher {
    fn new(text: &str) -> Result<Self> {
        let text = text.trim();
        if text.is_empty() || text == "*" {
            return Ok(Self::Any);
        }
        if text.chars().all(|c| c.is_ascii_alphanumeric() || "_- ,|".contains(c)) {
            return Ok(Self::Names(
                text.split([',', '|']).map(|name| name.trim().into()).collect(),
            ));
        }
        let pattern = fancy_regex::Regex::new(text)
            .with_context(|| format!("the matcher `{text}` is not a regular expression"))?;
        Ok(Self::Pattern(Box::new(pattern)))
    }

    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Names(names) => names.iter().any(|known| known.eq_ignore_ascii_case(name)),
            Self::Pattern(pattern) => pattern.is_match(name).unwrap_or(true),
        }
    }
}

/// Reads the value of `hooks`.
pub fn read(value: &Value, unused: &mut Vec<Unused>) -> Result<Vec<Hook>> {
    let mut hooks = Vec::new();
    for (name, groups) in value.as_object().context("`hooks` must be an object of events")? {
        let Ok(event) = name.parse::<HookEvent>() else {
            let mut known = HookEvent::ALL.iter().map(|event| event.as_str());
            let meant = known.find(|known| strsim::damerau_levenshtein(known, name) <= 2);
            let hint = meant.map(|meant| format!(". Did you mean `{meant}`?")).unwrap_or_default();
            let message = format!("qi has no hook event `{name}`{hint}");
            let is_guard = !OTHER_EVENTS.split(' ').any(|other| same_key(other, name));
            unused.push(Unused { message, is_guard });
            continue;
        };
        for group in as_list(groups) {
            if let Err(error) = read_group(event, group, &mut hooks, unused) {
                unused
                    .push(Unused { message: format!("`hooks.{name}`: {error:#}"), is_guard: true });
            }
        }
    }
    Ok(hooks)
}

pub fn refuse_unused_guard(unused: &[Unused]) -> Result<()> {
    match unused.iter().find(|entry| entry.is_guard) {
        Some(entry) => bail!("{}", entry.message),
        None => Ok(()),
    }
}

fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn field<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    object.as_object()?.iter().find(|(name, _)| same_key(name, key)).map(|(_, value)| value)
}

fn read_group(
    event: HookEvent,
    group: &Value,
    hooks: &mut Vec<Hook>,
    unused: &mut Vec<Unused>,
) -> Result<()> {
    let matcher = field(group, "matcher").filter(|matcher| !matcher.is_null());
    let matcher = matcher.map_or(Some(""), Value::as_str).context("`matcher` must be a string")?;
    let matcher = Matcher::new(matcher)?;
    let handlers = field(group, "hooks").context("each entry needs a list `hooks`")?;
    let shape = json!({
        "type": "", "command": "", "args": [], "timeout": 0.5, "if": "", "onFailure": "",
        "async": false, "asyncRewake": false, "shell": "", "statusMessage": "",
    });
    for handler in as_list(handlers) {
        let mut handler = handler.clone();
        document::normalize(&mut handler, &shape, &mut Vec::new());
        let kind = handler["type"].as_str().unwrap_or("command");
        if !kind.eq_ignore_ascii_case("command") {
            let message =
                format!("a {event} hook has the type `{kind}`, and qi runs only `command`");
            unused.push(Unused { message, is_guard: event == HookEvent::PreToolUse });
            continue;
        }
        let keys = handler.as_object().into_iter().flat_map(|fields| fields.keys());
        for key in keys.filter(|key| shape.get(key).is_none()) {
            let known = shape.as_object().into_iter().flat_map(|fields| fields.keys());
            let hint = text::did_you_mean(key, known.map(String::as_str));
            let message =
                format!("a {event} hook has the key `{key}`, which qi does not read.{hint}");
            unused.push(Unused { message, is_guard: false });
        }
        let handler: Handler = document::typed(&handler)?;
        ensure!(!handler.command.trim().is_empty(), "`command` is empty");
        ensure!(handler.timeout.is_none_or(|seconds| seconds > 0.0), "`timeout` must be above 0");
        hooks.push(Hook { event, matcher: matcher.clone(), handler });
    }
    Ok(())
}
