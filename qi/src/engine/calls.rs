//! The way of one tool call: checks and gates, the tool itself, and what is done to its result.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::Run;
use super::hooks::{self, Speech, ToolStatus};
use super::moments::Moment;
use crate::agent::Host;
use crate::base::text;
use crate::config::Secrets;
use crate::message::{Args, Outcome, ToolCall, ToolResult, failure};
use crate::policy::{Call, Effect, Place, Policy};
use crate::protocol::Event;
use crate::tools::shell::SESSION_VARIABLES;
use crate::tools::watch::Actor;
use crate::tools::{self, Context, OUTPUT_LIMIT, Tool};

pub(super) fn check_arguments(tool: &dyn Tool, args: &mut Args) -> anyhow::Result<()> {
    let schema = &tool.spec().parameters;
    tool.prepare(args)?;
    tools::args::check(args, schema)?;
    if let Some(unlisted) = tool.unlisted_arguments() {
        tools::args::refuse_unknown(args, schema, unlisted)?;
    }
    anyhow::ensure!(tool.accepts_masks() || !args.values().any(holds_mask), tools::mask_advice());
    Ok(())
}

fn holds_mask(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(Secrets::MASK),
        Value::Array(items) => items.iter().any(holds_mask),
        Value::Object(fields) => fields.values().any(holds_mask),
        _ => false,
    }
}

/// Who does the work of a call that has been permitted, or `None` if it changes no file itself.
fn actor<'a>(effects: &'a [Effect], policy: &Policy) -> Option<Actor<'a>> {
    let is_guarded =
        |path| policy.confinement.as_ref().is_some_and(|confinement| confinement.guards(path));
    effects.iter().find_map(|effect| match effect {
        Effect::Read(_) | Effect::Delegate(_) => None,
        Effect::Run(run) => Some(match run.place {
            Place::Sandbox => Actor::Command { line: &run.command, folder: &run.folder },
            Place::Outside => Actor::Approved,
            Place::Extension => Actor::Tool,
        }),
        Effect::Write(path) if is_guarded(path) => Some(Actor::Approved),
        Effect::Write(_) | Effect::Mcp { .. } | Effect::Unknown => Some(Actor::Tool),
    })
}

impl Run {
    pub(super) fn offered(&self, name: &str) -> Option<Arc<dyn Tool>> {
        self.state.lock().tools.iter().find(|tool| tool.spec().name == name).cloned()
    }

    /// The most that one result may hold: about a fifth of a small window.
    pub(super) fn output_limit(&self) -> usize {
        match self.state.lock().window {
            0 => OUTPUT_LIMIT,
            window => (window.saturating_mul(3) / 4).clamp(2000, OUTPUT_LIMIT as u64) as usize,
        }
    }

    pub fn session_env(&self) -> Vec<(&'static str, String)> {
        let (id, file) = {
            let session = &self.engine().conversation().session;
            (
                session.id().to_owned(),
                session.path().map(|path| path.to_string_lossy().into_owned()),
            )
        };
        let conversation = self.conversation.lock();
        let (provider, model) = conversation
            .model
            .as_ref()
            .map(|model| (model.provider.clone(), model.id.clone()))
            .unzip();
        let values = [Some(id), file, provider, model, Some(conversation.thinking.to_string())];
        SESSION_VARIABLES
            .into_iter()
            .zip(values)
            .filter_map(|(name, value)| Some((name, value?)))
            .collect()
    }

    pub(super) fn check_call(&self, call: &mut ToolCall) -> Option<Outcome> {
        let engine = self.engine();
        let abort = self.abort();
        engine.hook(abort, || hooks::ToolExecutionStart {
            tool_call_id: call.id.clone(),
            tool_name: call.name.clone(),
            args: call.args.clone(),
        });
        let Some(tool) = self.offered(&call.name) else {
            let names: Vec<_> =
                self.state.lock().tools.iter().map(|tool| tool.spec().name.clone()).collect();
            let offered = if names.is_empty() {
                "No tools are available".into()
            } else {
                format!("The tools are: {}", names.join(", "))
            };
            return Some(Outcome::error(
                failure::UNKNOWN_TOOL,
                format!("there is no tool `{}`. {offered}.", text::one_line(&call.name, 80)),
            ));
        };
        let checked = match &call.invalid {
            Some(why) => Err(anyhow::anyhow!("{why}")),
            None => check_arguments(&*tool, &mut call.args),
        };
        if let Err(error) = checked {
            return Some(Outcome::error(
                failure::ARGUMENTS,
                format!("{} did not run: {error:#}", call.name),
            ));
        }
        let hook = engine.hook(abort, || hooks::ToolCall {
            tool_name: call.name.clone(),
            tool_call_id: call.id.clone(),
            input: call.args.clone(),
            blocked: None,
        });
        if let Some(hook) = hook {
            if abort.is_cancelled() {
                return Some(Outcome::interrupted());
            }
            if let Some(reason) = hook.blocked {
                return Some(Outcome::error(
                    failure::DENIED,
                    format!("the call was blocked: {reason}"),
                ));
            }
            call.args = hook.input;
        }
        let refusal = self.permit(&*tool, call).err().map(|refusal| *refusal);
        if refusal.is_none() && tool.downcast::<tools::Bash>().is_some() {
            self.announce_sandbox();
        }
        refusal
    }

    pub(super) fn run_call(&self, call: &ToolCall) -> Outcome {
        let Some(tool) = self.offered(&call.name) else { return Outcome::interrupted() };
        let engine = self.engine();
        let setup = self.setup();
        if !tool.kind().only_looks() {
            self.checkpoint_before(call);
        }
        if self.abort().is_cancelled() {
            return Outcome::interrupted();
        }
        let progress = |text: &str| {
            let text = engine.secrets.hide(text);
            self.emit(Event::ToolUpdate {
                call_id: call.id.clone(),
                tool: call.name.clone(),
                text: text.to_string(),
            });
            engine.hook(self.abort(), || hooks::ToolExecutionUpdate {
                tool_call_id: call.id.clone(),
                tool_name: call.name.clone(),
                args: call.args.clone(),
                partial_result: text.to_string(),
            });
        };
        let context = Context {
            workspace: self.workspace.as_ref().unwrap_or(&setup.workspace),
            shell: &setup.shell,
            abort: self.abort(),
            call_id: &call.id,
            run: self,
            session_env: &self.session_env(),
            limit: self.output_limit(),
            last_seen: &|path| self.conversation.lock().last_seen(path),
            written: &self.written,
            progress: &progress,
            ask: &|question| self.job.input(question, ""),
        };
        let run = || {
            let effects = self.effects_of(&*tool, call)?;
            let work = || tool.run(&call.args, &context);
            let (outcome, was_taken_back) = match actor(&effects, &setup.workspace.policy) {
                Some(actor) => engine.watched(&setup, actor, work)?,
                None => (work(), false),
            };
            self.state.lock().effects.insert(call.id.clone(), effects);
            outcome.map(|outcome| Outcome { failed: outcome.failed || was_taken_back, ..outcome })
        };
        run().unwrap_or_else(|error| match self.abort().is_cancelled() {
            true => Outcome::interrupted(),
            false => Outcome::error(failure::TOOL, format!("{error:#}")),
        })
    }

    /// Lets the command hooks see the result of a call that has run, and adds what they have said
    /// about the call.
    fn consult_on_result(&self, result: &mut ToolResult) {
        let (effects, notes) = {
            let mut state = self.state.lock();
            (state.effects.remove(&result.call_id), state.notes.remove(&result.call_id))
        };
        let mut notes = notes.unwrap_or_default();
        if let Some(effects) = effects {
            let call = Call { tool: &result.tool, args: &result.args, effects: &effects };
            let ruling = self.consult(Moment::AfterCall { call: &call, result });
            notes.extend(ruling.blocked());
            notes.extend(ruling.context);
            if let Some(text) = ruling.result {
                result.outcome.text = text.into();
                self.hide_keys(&mut result.outcome);
            }
        }
        for note in notes {
            result
                .outcome
                .add_note(&format!("[A hook says: {}]", self.engine().secrets.hide(&note)));
        }
    }

    pub(super) fn review_result(&self, result: &mut ToolResult) {
        let engine = self.engine();
        let abort = self.abort();
        let warning = self.note_progress(result);
        engine.secrets.refresh();
        self.hide_keys(&mut result.outcome);
        self.consult_on_result(result);
        let ToolResult { call_id, tool, args, outcome, .. } = result;
        if let Some(warning) = warning {
            outcome.add_note(&warning);
        }
        for note in std::mem::take(&mut *self.setup().shell.news.lock()) {
            outcome.add_note(&engine.secrets.hide(&note));
        }
        engine.hook(abort, || hooks::ToolExecutionEnd {
            tool_call_id: call_id.clone(),
            tool_name: tool.clone(),
            result: outcome.text.to_string(),
            is_error: outcome.failed,
            details: outcome.details.clone(),
        });
        let hook = engine.hook(abort, || hooks::ToolResult {
            tool_name: tool.clone(),
            tool_call_id: call_id.clone(),
            input: args.clone(),
            result: outcome.text.to_string(),
            details: outcome.details.clone(),
            status: if outcome.failed { ToolStatus::Error } else { ToolStatus::Ok },
            exit_code: outcome.exit_code,
        });
        if let Some(hook) = hook {
            outcome.text = hook.result.into();
            outcome.details = hook.details;
            outcome.diff = None;
            outcome.failed = hook.status == ToolStatus::Error;
            if !outcome.failed {
                outcome.error = None;
            }
            self.hide_keys(outcome);
        }
        if outcome.diff.is_none() {
            outcome.read_diff();
        }
        let message = |content: &str| Speech {
            tool_call_id: Some(call_id.clone()),
            ..Speech::new("tool", content)
        };
        self.hook(|| hooks::MessageStart { message: message("") });
        if let Some(hook) = self.hook(|| hooks::MessageEnd { message: message(&outcome.text) }) {
            outcome.text = (&*engine.secrets.hide(&hook.message.content)).into();
        }
    }

    pub(super) fn hide_keys(&self, outcome: &mut Outcome) {
        let secrets = &self.engine().secrets;
        if let Cow::Owned(hidden) = secrets.hide(&outcome.text) {
            outcome.text = hidden.into();
        }
        secrets.hide_in(&mut outcome.details);
    }
}
