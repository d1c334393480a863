//! The way of one tool call: checks and gates, the tool itself, and what is done to its result.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Value, json};

use super::bus::is_true;
use super::{Hook, Run};
use crate::agent::Host;
use crate::base::text;
use crate::config::Secrets;
use crate::event::Event;
use crate::message::{Args, Outcome, ToolCall, ToolResult, failure};
use crate::tools::shell::SESSION_VARIABLES;
use crate::tools::{self, Context, OUTPUT_LIMIT, Tool};

fn check_arguments(tool: &dyn Tool, args: &mut Args) -> anyhow::Result<()> {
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
            (session.id().to_owned(), session.path().map(|path| path.to_string_lossy().into_owned()))
        };
        let conversation = self.conversation.lock();
        let (provider, model) =
            conversation.model.as_ref().map(|model| (model.provider.clone(), model.id.clone())).unzip();
        let values = [Some(id), file, provider, model, Some(conversation.thinking.to_string())];
        SESSION_VARIABLES.into_iter().zip(values).filter_map(|(name, value)| Some((name, value?))).collect()
    }

    pub(super) fn check_call(&self, call: &mut ToolCall) -> Option<Outcome> {
        let (engine, abort) = (self.engine(), self.abort());
        engine.notify(
            Hook::ToolExecutionStart,
            abort,
            || json!({"tool_call_id": call.id, "tool_name": call.name, "args": call.args}),
        );
        let Some(tool) = self.offered(&call.name) else {
            let names: Vec<_> = self.state.lock().tools.iter().map(|tool| tool.spec().name.clone()).collect();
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
            return Some(Outcome::error(failure::ARGUMENTS, format!("{} did not run: {error:#}", call.name)));
        }
        let payload = || json!({"tool_name": call.name, "tool_call_id": call.id, "input": call.args});
        if let Some(mut verdict) = engine.hook(Hook::ToolCall, abort, payload) {
            if abort.is_cancelled() {
                return Some(Outcome::interrupted());
            }
            if is_true(&verdict["block"]) {
                let reason = verdict["reason"].as_str().unwrap_or("no reason was given");
                return Some(Outcome::error(failure::DENIED, format!("the call was blocked: {reason}")));
            }
            if let Value::Object(input) = verdict["input"].take() {
                call.args = input;
            }
        }
        self.confirm(&*tool, call)
    }

    pub(super) fn run_call(&self, call: &ToolCall) -> Outcome {
        let Some(tool) = self.offered(&call.name) else { return Outcome::interrupted() };
        let (engine, setup) = (self.engine(), self.setup());
        self.checkpoint_before(call);
        if self.abort().is_cancelled() {
            return Outcome::interrupted();
        }
        let progress = |text: &str| {
            let text = engine.secrets.hide(text);
            self.emit(Event::ToolUpdate { call_id: call.id.clone(), tool: call.name.clone(), text: text.to_string() });
            let payload =
                || json!({"tool_call_id": call.id, "tool_name": call.name, "args": call.args, "partial_result": text});
            engine.notify(Hook::ToolExecutionUpdate, self.abort(), payload);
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
            ask: &|question| self.job.input(question, "", false),
        };
        tool.run(&call.args, &context).unwrap_or_else(|error| match self.abort().is_cancelled() {
            true => Outcome::interrupted(),
            false => Outcome::error(failure::TOOL, format!("{error:#}")),
        })
    }

    pub(super) fn review_result(&self, result: &mut ToolResult) {
        let (engine, abort) = (self.engine(), self.abort());
        let (repeats, allowed) = (self.state.lock().repeats.note(result), self.setup().config.settings.max_repeats);
        let ToolResult { call_id, tool, args, outcome, .. } = result;
        if allowed > 0 && repeats >= (allowed / 2).max(2) {
            let warning = format!(
                "[This same call has now failed {repeats} times. Do something else: at {allowed} the run is stopped.]"
            );
            outcome.text = format!("{}\n{warning}", outcome.text).into();
        }
        for note in std::mem::take(&mut *self.setup().shell.failures.lock()) {
            outcome.text = format!("{}\n{note}", outcome.text).into();
        }
        engine.secrets.refresh();
        self.hide_keys(outcome);
        engine.notify(Hook::ToolExecutionEnd, abort, || {
            json!({"tool_call_id": call_id, "tool_name": tool, "result": outcome.text, "is_error": outcome.failed, "details": outcome.details})
        });
        let payload = || {
            json!({
                "tool_name": tool, "tool_call_id": call_id, "input": args, "result": outcome.text,
                "details": outcome.details, "status": outcome.status(), "exit_code": outcome.exit_code,
            })
        };
        if let Some(mut patched) = engine.hook(Hook::ToolResult, abort, payload) {
            outcome.text = patched["result"].as_str().map_or_else(|| outcome.text.clone(), Into::into);
            (outcome.details, outcome.failed) = (patched["details"].take(), patched["status"] == "error");
            outcome.error = outcome.error.take().filter(|_| outcome.failed);
            self.hide_keys(outcome);
        }
        let message = |content: &str| json!({"message": {"role": "tool", "tool_call_id": call_id, "content": content}});
        self.notify(Hook::MessageStart, || message(""));
        if let Some(content) = self
            .hook(Hook::MessageEnd, || message(&outcome.text))
            .as_ref()
            .and_then(|patched| patched["message"]["content"].as_str())
        {
            outcome.text = (&*engine.secrets.hide(content)).into();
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
