//! `/settings`, `/reload` and `/trust`.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::backend::engine::Job;
use crate::config::{Scope, Thinking, settings, trust};
use crate::protocol::{Choice, Form, Picker};

const SWITCH: &[&str] = &["true", "false"];

/// The preferences that have few values, each with what it means.
const PREFERENCES: &[(&str, &str, &[&str])] = &[
    ("theme", "colours", &["auto", "dark", "light"]),
    ("defaultThinkingLevel", "for new sessions", &[]),
    ("hideThinkingBlock", "do not show the model's thinking", SWITCH),
    ("compaction.enabled", "compact when the window fills", SWITCH),
    ("quietStartup", "no greeting", SWITCH),
    ("enableSkillCommands", "offer /skill:name", SWITCH),
    ("branchSummary.skipPrompt", "never offer a summary on /tree", SWITCH),
    ("doubleEscapeAction", "Esc twice in qi-tui", &["tree", "fork", "none"]),
    ("tuiMode", "from the next start of qi-tui", &["fullscreen", "regular"]),
    ("defaultProjectTrust", "for projects not yet decided", &["ask", "always", "never"]),
];

pub fn settings(job: &Job, _: &str) -> Result<()> {
    let mut picker = Picker::default();
    loop {
        let config = job.engine.config();
        let all = serde_json::to_value(&config.settings)?;
        let value_of = |key: &str| {
            settings::split_key(key)
                .iter()
                .fold(&all, |value, key| &value[key])
                .to_string()
                .replace('"', "")
        };
        picker.choices = PREFERENCES
            .iter()
            .map(|(key, meaning, _)| {
                Choice::new(*key, format!("{key}: {}", value_of(key)), *meaning)
            })
            .collect();
        let Some(answer) =
            job.ask("Settings; each change is saved", "", Form::Pick(picker.clone()))
        else {
            return Ok(());
        };
        picker.current = PREFERENCES.iter().position(|(key, ..)| *key == answer.value);
        picker.query = answer.query;
        let Some((key, _, values)) = picker.current.map(|at| PREFERENCES[at]) else { continue };
        let values: Vec<_> = if values.is_empty() {
            Thinking::ALL.iter().map(|level| level.as_str()).collect()
        } else {
            values.to_vec()
        };
        let current = values.iter().position(|value| *value == value_of(key));
        let next = match values[..] {
            [first, second] => Some(if current == Some(0) { second } else { first }.to_owned()),
            _ => job.choose(
                key,
                "",
                values.iter().map(|value| Choice::new(*value, *value, "")).collect(),
                current,
            ),
        };
        if let Some(word) = next {
            config.save_settings(
                Scope::User,
                &[(key, Some(word.parse().unwrap_or(Value::String(word))))],
            )?;
            job.engine.reload_config()?;
        }
    }
}

pub fn reload(job: &Job, _: &str) -> Result<()> {
    job.reload()?;
    job.engine.inform("Reloaded settings, models, context files, skills and templates.");
    Ok(())
}

pub fn trust(job: &Job, argument: &str) -> Result<()> {
    let (answer, outcome) = match argument.to_lowercase().as_str() {
        "" | "yes" => (Some(true), "is trusted"),
        "no" => (Some(false), "is not trusted"),
        "forget" => (None, "is undecided"),
        _ => bail!("usage: /trust [yes|no|forget]"),
    };
    let paths = &job.engine.config().paths;
    trust::remember(paths, answer)?;
    job.engine
        .inform(format!("{} {outcome} from the next start on.", paths.display(&paths.project)));
    Ok(())
}
