//! `/model`, `/scoped-models` and `/thinking`.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;

use crate::backend::engine::Job;
use crate::base::text::compact_number;
use crate::config::{Config, Model, Scope, Thinking};
use crate::protocol::{Action, Choice, Form, Picker};

const SAVE: Action = Action::on_choice("default", "picker.save");

fn is_listed(patterns: &[String], model: &Model) -> bool {
    let name = model.name().to_lowercase();
    let id = model.id.to_lowercase();
    patterns.iter().map(|pattern| pattern.to_lowercase()).any(|pattern| {
        match glob::Pattern::new(&pattern) {
            Ok(glob) if pattern.contains(['*', '?']) => glob.matches(&name) || glob.matches(&id),
            _ => {
                pattern == name
                    || (!pattern.contains('/') && id.contains(&pattern))
                    || pattern == id
            }
        }
    })
}

impl Config {
    /// The usable models that `--models` or `enabledModels` name; none if neither is set.
    pub fn scoped_models(&self) -> Vec<Arc<Model>> {
        self.usable_models()
            .into_iter()
            .filter(|model| is_listed(&self.settings.enabled_models, model))
            .collect()
    }
}

pub(super) fn model_choice(model: &Model) -> Choice {
    let price = model
        .cost
        .as_ref()
        .map(|cost| format!(" · ${}/${} per M", cost.input, cost.output))
        .unwrap_or_default();
    Choice::new(
        model.name(),
        model.name(),
        format!("{}{price}", compact_number(model.context_window)),
    )
}

pub fn model(job: &Job, argument: &str) -> Result<()> {
    let engine = &job.engine;
    let config = job.engine.config();
    let current = engine.conversation().model.as_ref().map(|model| model.name());
    let position =
        |models: &[Arc<Model>]| models.iter().position(|model| Some(model.name()) == current);
    let mut usable = config.usable_models();
    let mut save = false;
    let (model, level) = match argument {
        "" | "next" | "previous" if usable.is_empty() => {
            anyhow::bail!("no provider has a key yet; use /login")
        }
        "next" | "previous" => {
            let ring =
                Some(config.scoped_models()).filter(|scoped| !scoped.is_empty()).unwrap_or(usable);
            let step = if argument == "next" { 1 } else { ring.len() - 1 };
            (ring[position(&ring).map_or(0, |at| (at + step) % ring.len())].clone(), None)
        }
        "" => {
            let choices = usable.iter().map(|model| model_choice(model)).collect();
            let picker = Picker {
                choices,
                current: position(&usable),
                actions: vec![SAVE],
                ..Picker::default()
            };
            let Some(answer) = job.ask("Model", "", Form::Pick(picker)) else { return Ok(()) };
            save = answer.action.is_some();
            usable.retain(|model| model.name() == answer.value);
            (usable.pop().context("that model is gone")?, None)
        }
        pattern => config.find_model(pattern, None)?,
    };
    ensure!(engine.has_key_for(&model)?, "`{0}` has no key; use /login {0}", model.provider);
    engine.set_model(model.clone(), "user")?;
    if let Some(level) = level {
        engine.set_thinking(level, "user")?;
    }
    if save {
        save_default(job, &model)?;
    }
    engine.inform(format!(
        "Model: {}{}",
        model.name(),
        if save { ", now the default" } else { "" }
    ));
    Ok(())
}

pub(super) fn save_default(job: &Job, model: &Model) -> Result<()> {
    let changes =
        [("defaultProvider", Some(json!(model.provider))), ("defaultModel", Some(json!(model.id)))];
    job.engine.config().save_settings(Scope::User, &changes)?;
    job.engine.reload_config()
}

pub fn scoped_models(job: &Job, _: &str) -> Result<()> {
    let config = job.engine.config();
    let usable = config.usable_models();
    let is_gone = |pattern: &&String| {
        !usable.iter().any(|model| is_listed(std::slice::from_ref(pattern), model))
    };
    let gone: Vec<_> = config.settings.enabled_models.iter().filter(is_gone).cloned().collect();
    let mut enabled: Vec<_> =
        config.scoped_models().iter().map(|model| model.name()).chain(gone.clone()).collect();
    let mut picker = Picker::default();
    loop {
        let rows = usable
            .iter()
            .map(|model| (model.name(), ""))
            .chain(gone.iter().map(|name| (name.clone(), "[unavailable]")));
        let tick = |name: &String| if enabled.contains(name) { "[x]" } else { "[ ]" };
        picker.choices = rows
            .map(|(name, note)| Choice::new(&name, format!("{} {name}", tick(&name)), note))
            .collect();
        let title = "Models to cycle through; none ticked means all. Each change is saved";
        let Some(answer) = job.ask(title, "", Form::Pick(picker.clone())) else { return Ok(()) };
        if enabled.extract_if(.., |name| *name == answer.value).count() == 0 {
            enabled.push(answer.value.clone());
        }
        config.save_settings(Scope::User, &[("enabledModels", Some(json!(enabled)))])?;
        job.engine.reload_config()?;
        picker.current = picker.choices.iter().position(|choice| choice.value == answer.value);
        picker.query = answer.query;
    }
}

pub fn thinking(job: &Job, argument: &str) -> Result<()> {
    let engine = &job.engine;
    let (model, wanted) = {
        let conversation = engine.conversation();
        (conversation.model.clone(), conversation.thinking)
    };
    let accepted =
        model.as_ref().map(|model| &model.thinking_levels[..]).filter(|levels| !levels.is_empty());
    let levels = accepted.unwrap_or(Thinking::ALL);
    let effective = |level| model.as_ref().and_then(|model| model.level(level));
    let current = levels.iter().position(|level| *level == effective(wanted).unwrap_or(wanted));
    let word = match argument {
        "next" => levels[current.map_or(0, |at| (at + 1) % levels.len())].to_string(),
        "" => {
            let choices = levels
                .iter()
                .map(|level| Choice::new(level.as_str(), level.as_str(), ""))
                .collect();
            let Some(word) = job.choose("Thinking level", "", choices, current) else {
                return Ok(());
            };
            word
        }
        word => word.to_owned(),
    };
    let level: Thinking = word.parse().map_err(|why: String| anyhow!(why))?;
    engine.set_thinking(level, "user")?;
    engine.inform(match effective(level) {
        Some(nearest) if nearest != level => {
            format!("Thinking: {nearest}, the nearest to {level} that this model has")
        }
        Some(_) => format!("Thinking: {level}"),
        None => format!("Thinking: {level}, though this model does not think"),
    });
    Ok(())
}
