//! Setting up, and reporting, what makes a run safe to leave alone.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::limits::Limits;
use super::schema::OutputSchema;
use super::{Engine, Run};
use crate::agent::Host;
use crate::base::text;
use crate::config::Model;
use crate::policy::confinement::Network;
use crate::protocol::{Event, Halt, RecordingAction, Stop};
use crate::provider::{Fault, ModelError};
use crate::tools::shell::Dialect;
use crate::tools::{Bash, Tool};

#[derive(Default)]
pub(super) struct Guards {
    /// These are the budgets of the latest prompt, or of the whole process if it has a single
    /// prompt.
    limits: Mutex<Arc<Limits>>,
    output_schema: OnceLock<OutputSchema>,
    /// Any departure from a recording that is replayed strictly sets this.
    has_departed: AtomicBool,
    /// Whether the user has been told what the sandbox does not enforce.
    has_told_of_shortfall: AtomicBool,
    has_announced_sandbox: AtomicBool,
}

impl Guards {
    pub fn limits(&self) -> Arc<Limits> {
        self.limits.lock().clone()
    }

    pub fn output_schema(&self) -> Option<&OutputSchema> {
        self.output_schema.get()
    }
}

impl Engine {
    /// Everything that can be refused is refused here, before a request has cost anything.
    pub(super) fn set_up_guards(&self) -> Result<()> {
        let config = self.config();
        self.renew_limits(if self.capabilities.is_single_prompt {
            config.env.started
        } else {
            Instant::now()
        })?;
        if let Some(schema) = OutputSchema::load(&config)? {
            self.guards.output_schema.get_or_init(|| schema);
        }
        self.set_up_sandbox()?;
        self.choose_first_model()?;
        let first = self.conversation().model.clone();
        for model in first.into_iter().chain(self.fallback_models()?) {
            self.guards.limits().check_price(&model)?;
        }
        self.start_recording()
    }

    fn set_up_sandbox(&self) -> Result<()> {
        let setup = self.setup();
        let Some(sandbox) = &setup.shell.sandbox else { return Ok(()) };
        if sandbox.confinement.is_required() {
            sandbox.start_once(&setup.workspace.policy)?;
        }
        let is_built_in =
            |tool: &Arc<dyn Tool>| tool.downcast::<Bash>().is_some() && tool.spec().name == "bash";
        if self.capabilities.answers_consent
            && sandbox.obstacle.is_none()
            && self.tools.all().iter().any(is_built_in)
        {
            self.tools.register(Arc::new(Bash::new(Dialect::Bash).with_way_out()));
        }
        Ok(())
    }

    /// Makes fresh budgets, whose time counts from `started`.
    pub(super) fn renew_limits(&self, started: Instant) -> Result<()> {
        *self.guards.limits.lock() = Arc::new(Limits::new(&self.config().settings, started)?);
        Ok(())
    }

    fn fallback_models(&self) -> Result<Vec<Arc<Model>>> {
        let config = self.config();
        let mut models = Vec::new();
        if self.models.replay().is_some() {
            return Ok(models);
        }
        for name in config.settings.fallback_models.iter().flat_map(|names| names.split(',')) {
            let (model, _) = config.find_model(name.trim(), None)?;
            ensure!(self.has_key_for(&model)?, "the fallback model {} has no key", model.name());
            models.push(model);
        }
        Ok(models)
    }
}

impl Run {
    /// Tells of the sandbox and the recording, at the start of a main run.
    pub(super) fn announce_guards(&self) {
        let setup = self.setup();
        let settings = &setup.config.settings;
        if let Some(sandbox) = &setup.shell.sandbox {
            sandbox.expire();
            self.engine().guards.has_announced_sandbox.store(false, Ordering::Relaxed);
            if sandbox.confinement.is_required() {
                self.announce_sandbox();
            }
        }
        if let Some(file) = settings.record.clone() {
            self.emit(Event::Recording { action: RecordingAction::Record, file });
        }
        if let Some(file) = settings.replay.clone() {
            self.emit(Event::Recording { action: RecordingAction::Replay, file });
        }
    }

    /// Tells of the sandbox, once for a main run and its children. The default one is set up only
    /// for the first command, and is announced then.
    pub(super) fn announce_sandbox(&self) {
        let engine = self.engine();
        let setup = self.setup();
        let Some(sandbox) = &setup.shell.sandbox else { return };
        if engine.guards.has_announced_sandbox.swap(true, Ordering::Relaxed) {
            return;
        }
        // A failure comes up again when the command is run.
        let launcher =
            sandbox.start_once(&setup.workspace.policy).and_then(|()| sandbox.launcher());
        if let Some(shortfall) = sandbox.shortfall()
            && !engine.guards.has_told_of_shortfall.swap(true, Ordering::Relaxed)
        {
            engine.warn(shortfall);
        }
        if let Ok(Some(_)) = launcher {
            let writable = sandbox.writable();
            self.emit(Event::Sandbox {
                mode: sandbox.confinement.mode.to_string(),
                network: sandbox.confinement.network == Network::Open,
                writable: writable
                    .iter()
                    .map(|folder| folder.to_string_lossy().into_owned())
                    .collect(),
            });
        }
    }

    /// Goes on with the next model that this run has not tried, if the failure is one that another
    /// model may not have.
    pub(super) fn fall_back(&self, from: &Model, error: &ModelError) -> Result<bool, Halt> {
        if !matches!(error.fault, Fault::Transient(_) | Fault::QuotaSpent) {
            return Ok(false);
        }
        let tried = {
            let tried = &mut self.state.lock().failed_models;
            tried.push(from.name());
            tried.clone()
        };
        let Some(next) = self
            .engine()
            .fallback_models()?
            .into_iter()
            .find(|model| !tried.contains(&model.name()))
        else {
            return Ok(false);
        };
        self.emit(Event::Fallback {
            from: from.name(),
            to: next.name(),
            reason: error.message.clone(),
        });
        if self.agent.is_main() {
            self.engine().set_model(next, "fallback")?;
        } else {
            self.conversation.lock().model = Some(next);
        }
        Ok(true)
    }

    /// Reports a departure from the recording, and returns whether the run may go on.
    pub(super) fn report_departure(&self, line: Option<usize>, how: String) -> bool {
        self.emit(Event::Departure { line, how });
        let is_strict = self.setup().config.settings.replay_strict;
        self.engine().guards.has_departed.fetch_or(is_strict, Ordering::Relaxed);
        !is_strict
    }

    /// Corrects how a run ended: an abort may be the time running out, and a success may depart
    /// from its recording.
    pub(super) fn final_outcome(&self, outcome: Result<String, Halt>) -> Result<String, Halt> {
        let engine = self.engine();
        let is_last = outcome.is_ok()
            && self.agent.is_main()
            && !engine.capabilities.answers_questions
            && !engine.has_queued_messages();
        if is_last
            && let Some((line, count)) = engine.models.replay().and_then(|replay| replay.unused())
        {
            self.report_departure(
                Some(line),
                format!("the run ended with {} unused", text::count(count, "recorded turn")),
            );
        }
        let outcome = match outcome {
            // A child's or a summary's departure does not end the run by itself.
            Ok(_) if engine.guards.has_departed.load(Ordering::Relaxed) => {
                Err(Halt::new(Stop::Error, "the run departs from the recording"))
            }
            Err(halt) if halt.stop == Stop::Aborted => self.limits.check_time().and(Err(halt)),
            outcome => outcome,
        };
        let has_run_out = self.state.lock().is_done_on_last_check
            || outcome.as_ref().is_err_and(|halt| halt.stop == Stop::Budget);
        if has_run_out && let Some(exceeded) = self.limits.exceeded() {
            self.emit(Event::Budget(exceeded));
        }
        outcome
    }
}
