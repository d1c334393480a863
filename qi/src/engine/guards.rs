//! Setting up, and reporting, what makes a run safe to leave alone.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::limits::Limits;
use super::schema::OutputSchema;
use super::{Engine, Mode, Run};
use crate::agent::Host;
use crate::base::text;
use crate::config::Model;
use crate::event::{Event, Halt, Stop};
use crate::provider::recording::{Recorder, Replay};
use crate::provider::{Fault, ModelError};

impl Engine {
    /// Everything that can be refused is refused here, before a request has cost anything.
    pub(super) fn set_up_guards(&self) -> Result<()> {
        let config = self.config();
        let (settings, path) = (&config.settings, |name: &String| config.paths.expand(name, &config.paths.cwd));
        let is_headless = matches!(self.mode, Mode::Print | Mode::Json);
        let started = if is_headless { config.env.started } else { Instant::now() };
        *self.limits.lock() = Arc::new(Limits::new(settings, started)?);
        OutputSchema::load(&config)?.into_iter().for_each(|schema| drop(self.output_schema.set(schema)));
        ensure!(settings.record.is_none() || settings.replay.is_none(), "a run cannot both record and replay");
        ensure!(settings.replay.is_some() || !settings.replay_strict, "--replay-strict needs --replay");
        if let Some(file) = settings.replay.as_ref().map(path) {
            let replay = Replay::load(&config, &file)?;
            self.conversation().model = Some(self.replay.get_or_init(|| replay).model.clone());
        } else {
            self.choose_first_model()?;
        }
        let (limits, first) = (self.limits.lock().clone(), self.conversation().model.clone());
        first.into_iter().chain(self.fallback_models()?).try_for_each(|model| limits.check_price(&model))?;
        if let Some(file) = settings.record.as_ref().map(path) {
            let _ = self.recorder.set(Recorder::create(&config, &file, self.secrets.clone())?);
        }
        Ok(())
    }

    fn fallback_models(&self) -> Result<Vec<Arc<Model>>> {
        let config = self.config();
        let names = config
            .settings
            .fallback_models
            .iter()
            .filter(|_| self.replay.get().is_none())
            .flat_map(|names| names.split(','));
        let find = |name: &str| {
            let (model, _) = config.find_model(name.trim(), None)?;
            let has_key = config.credentials.source(config.catalog.provider(&model.provider)?).is_usable();
            ensure!(
                has_key || self.flagged_provider.get() == Some(&model.provider),
                "the fallback model {} has no key",
                model.name()
            );
            Ok(model)
        };
        names.map(find).collect()
    }

    /// The prompt of the recording that is being replayed.
    pub fn recorded_prompt(&self) -> Option<String> {
        self.replay.get()?.prompt.clone()
    }
}

impl Run {
    pub(super) fn announce_guards(&self) {
        let setup = self.setup();
        let settings = &setup.config.settings;
        if let Some(sandbox) = setup.shell.sandbox.as_ref().filter(|_| self.agent.is_main()) {
            let writable = sandbox.writable.iter().map(|folder| folder.to_string_lossy().into_owned()).collect();
            self.emit(Event::Sandbox { mode: settings.sandbox.as_str(), network: settings.sandbox_net, writable });
        }
        for (action, file) in
            [("record", &settings.record), ("replay", &settings.replay)].into_iter().filter(|_| self.agent.is_main())
        {
            file.iter().for_each(|file| self.emit(Event::Recording { action, file: file.clone() }));
        }
    }

    /// Goes on with the next model that this run has not tried, if the failure is one that another model may not have.
    pub(super) fn fall_back(&self, from: &Model, error: &ModelError) -> Result<bool, Halt> {
        if !matches!(error.fault, Fault::Passing(_) | Fault::QuotaSpent) {
            return Ok(false);
        }
        let tried = {
            let tried = &mut self.state.lock().failed_models;
            tried.push(from.name());
            tried.clone()
        };
        let Some(next) = self.engine().fallback_models()?.into_iter().find(|model| !tried.contains(&model.name()))
        else {
            return Ok(false);
        };
        self.emit(Event::Fallback { from: from.name(), to: next.name(), reason: error.message.clone() });
        if self.agent.is_main() {
            self.engine().set_model(next, "fallback")?;
        } else {
            self.conversation.lock().model = Some(next);
        }
        Ok(true)
    }

    /// Reports a departure from the recording, and returns whether the run may go on.
    pub(super) fn departs(&self, line: Option<usize>, how: String) -> bool {
        self.emit(Event::Departure { line, how });
        let is_strict = self.setup().config.settings.replay_strict;
        self.engine().has_departed.fetch_or(is_strict, std::sync::atomic::Ordering::Relaxed);
        !is_strict
    }

    /// Puts the right name to how a run ended.
    pub(super) fn judge(&self, outcome: Result<String, Halt>) -> Result<String, Halt> {
        let engine = self.engine();
        let is_last =
            outcome.is_ok() && self.agent.is_main() && !engine.mode.is_interactive() && !engine.has_queued_messages();
        if let Some((line, count)) = engine.replay.get().filter(|_| is_last).and_then(Replay::unused) {
            self.departs(Some(line), format!("the run ended with {} unused", text::count(count, "recorded turn")));
        }
        let outcome = match outcome {
            // A child's or a summary's departure does not end the run by itself.
            Ok(_) if engine.has_departed.load(std::sync::atomic::Ordering::Relaxed) => {
                Err(Halt::new(Stop::Error, "the run departs from the recording"))
            }
            Err(halt) if halt.stop == Stop::Aborted => self.limits.check_time().and(Err(halt)),
            outcome => outcome,
        };
        let has_run_out =
            self.state.lock().is_done_on_last_check || outcome.as_ref().is_err_and(|halt| halt.stop == Stop::Budget);
        if has_run_out && let Some(exceeded) = self.limits.exceeded() {
            self.emit(Event::Budget(exceeded));
        }
        outcome
    }
}
