//! What a hook reads on its standard input, and what its matcher is tested against.

use std::path::Path;

use serde_json::{Value, json};

use super::translation::{self, Shown};
use crate::backend::engine::hooks::SessionReason;
use crate::backend::engine::moments::Moment;
use crate::backend::engine::{Job, Setup};
use crate::config::document;
use crate::config::hooks::HookEvent;
use crate::config::permissions::PermissionMode;
use crate::message::{Outcome, failure};
use crate::policy::{Call, Effect, names};
use crate::protocol::{Agent, Stop};

pub struct Payload {
    pub json: Value,
    /// The part of the call that it shows, for a moment that has a call.
    pub shown: Option<Shown>,
}

pub fn event_of(moment: Moment<'_>, agent: &Agent) -> HookEvent {
    match moment {
        Moment::SessionStart(_) | Moment::Restart => HookEvent::SessionStart,
        Moment::Prompt(_) => HookEvent::UserPromptSubmit,
        Moment::BeforeCall { .. } => HookEvent::PreToolUse,
        Moment::Question { .. } => HookEvent::PermissionRequest,
        Moment::AfterCall { result, .. } if result.outcome.failed => HookEvent::PostToolUseFailure,
        Moment::AfterCall { .. } => HookEvent::PostToolUse,
        Moment::Answer { .. } if agent.is_main() => HookEvent::Stop,
        Moment::Answer { .. } => HookEvent::SubagentStop,
        Moment::Failure(_) => HookEvent::StopFailure,
        Moment::BeforeCompaction { .. } => HookEvent::PreCompact,
        Moment::AfterCompaction { .. } => HookEvent::PostCompact,
        Moment::SessionEnd(_) => HookEvent::SessionEnd,
    }
}

pub fn call_of<'a>(moment: Moment<'a>) -> Option<&'a Call<'a>> {
    match moment {
        Moment::BeforeCall { call, .. }
        | Moment::Question { call }
        | Moment::AfterCall { call, .. } => Some(call),
        _ => None,
    }
}

/// The word that says what kind of moment of its event this is.
fn variety(moment: Moment<'_>) -> Option<&'static str> {
    Some(match moment {
        Moment::SessionStart(SessionReason::Resume) | Moment::SessionEnd(SessionReason::Resume) => {
            "resume"
        }
        Moment::SessionStart(SessionReason::New) | Moment::SessionEnd(SessionReason::New) => {
            "clear"
        }
        Moment::SessionStart(SessionReason::Fork) => "fork",
        Moment::SessionStart(_) => "startup",
        Moment::Restart => "compact",
        Moment::SessionEnd(_) => "other",
        Moment::BeforeCompaction { is_auto, .. } | Moment::AfterCompaction { is_auto, .. } => {
            if is_auto {
                "auto"
            } else {
                "manual"
            }
        }
        Moment::Failure(report) => match report.stop {
            Stop::Unauthorized => "authentication_failed",
            Stop::Unavailable => "server_error",
            Stop::Length => "max_output_tokens",
            Stop::Invalid => "invalid_request",
            Stop::Budget | Stop::Unmet | Stop::Refused => report.stop.as_str(),
            _ => "unknown",
        },
        _ => return None,
    })
}

/// The names that a matcher may match. With none, the event has no use for a matcher.
pub fn matched_names(moment: Moment<'_>, agent: &Agent) -> Vec<String> {
    match (call_of(moment), moment) {
        (Some(Call { effects: [Effect::Mcp { name, .. }], .. }), _) => vec![name.clone()],
        (Some(call), _) => {
            names::foreign_names(call.tool).chain([call.tool]).map(str::to_owned).collect()
        }
        (_, Moment::Answer { .. }) if !agent.is_main() => vec![agent.name.to_string()],
        _ => Vec::from_iter(variety(moment).map(str::to_owned)),
    }
}

impl Payload {
    /// There is one payload, but for a call that Claude Code would make as several.
    pub fn all(
        job: &Job,
        setup: &Setup,
        agent: &Agent,
        moment: Moment<'_>,
        transcript: Option<&Path>,
    ) -> Vec<Self> {
        let mut common = common_fields(job, setup, agent, moment);
        common["transcript_path"] = transcript.unwrap_or(Path::new("")).to_string_lossy().into();
        document::merge(&mut common, own_fields(job, moment));
        let Some(call) = call_of(moment) else { return vec![Self { json: common, shown: None }] };
        let payload = |shown: Shown| {
            let mut json = common.clone();
            json["tool_name"] = shown.name.clone().into();
            json["tool_input"] = shown.input.clone().into();
            if let Moment::AfterCall { result, .. } = moment
                && !result.outcome.failed
            {
                json["tool_response"] = translation::response(&shown, &result.outcome);
            }
            Self { json, shown: Some(shown) }
        };
        translation::show(call, &setup.workspace).into_iter().map(payload).collect()
    }
}

fn common_fields(job: &Job, setup: &Setup, agent: &Agent, moment: Moment<'_>) -> Value {
    let engine = &job.engine;
    let session_id = engine.session_id();
    let mode = match setup.workspace.policy.mode {
        PermissionMode::Manual => PermissionMode::Default,
        mode => mode,
    };
    let mut json = json!({
        "session_id": session_id,
        "cwd": setup.config.paths.cwd.to_string_lossy(),
        "permission_mode": mode,
        "hook_event_name": event_of(moment, agent),
    });
    if !agent.is_main() {
        json["agent_id"] = agent.run.to_string().into();
        json["agent_type"] = (*agent.name).into();
    }
    json
}

fn own_fields(job: &Job, moment: Moment<'_>) -> Value {
    let variety = variety(moment);
    match moment {
        Moment::SessionStart(_) | Moment::Restart => {
            let model = job.engine.conversation().model.as_ref().map(|model| model.id.clone());
            json!({"source": variety, "model": model})
        }
        Moment::Prompt(prompt) => json!({"prompt": prompt}),
        Moment::BeforeCall { id, .. } => json!({"tool_use_id": id}),
        Moment::Question { .. } => json!({}),
        Moment::AfterCall { result, .. } => {
            let mut json =
                json!({"tool_use_id": result.call_id, "duration_ms": result.duration_ms});
            if result.outcome.failed {
                json["error"] = error_of(&result.outcome).into();
                json["is_interrupt"] =
                    (result.outcome.error.as_deref() == Some(failure::INTERRUPTED)).into();
            }
            json
        }
        Moment::Answer { text, is_repeat } => {
            json!({"stop_hook_active": is_repeat, "last_assistant_message": text})
        }
        Moment::Failure(report) => json!({"error": variety, "error_details": report.error}),
        Moment::BeforeCompaction { focus, .. } => {
            json!({"trigger": variety, "custom_instructions": focus})
        }
        Moment::AfterCompaction { summary, .. } => {
            json!({"trigger": variety, "compact_summary": summary})
        }
        Moment::SessionEnd(_) => json!({"reason": variety}),
    }
}

fn error_of(outcome: &Outcome) -> String {
    match outcome.exit_code {
        Some(code) => format!("Exit code {code}\n{}", outcome.text),
        None => outcome.text.to_string(),
    }
}
