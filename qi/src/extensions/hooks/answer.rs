//! What a hook's exit code and output mean.

use anyhow::Result;
use serde_json::Value;

use super::payload::Payload;
use super::process::Ending;
use super::translation;
use crate::backend::engine::Engine;
use crate::backend::engine::moments::Ruling;
use crate::base::text;
use crate::config::hooks::{Hook, HookEvent};
use crate::policy::{Call, Verdict};

/// The most of one text from a hook that reaches the model or the user.
const TEXT_LIMIT: usize = 10_000;

const ANSWER_KEYS: [&str; 4] = ["continue", "decision", "hookSpecificOutput", "systemMessage"];

fn can_block(event: HookEvent) -> bool {
    !matches!(
        event,
        HookEvent::SessionStart
            | HookEvent::SessionEnd
            | HookEvent::StopFailure
            | HookEvent::PostCompact
    )
}

fn bounded(text: &str) -> String {
    text::shorten(text.trim(), TEXT_LIMIT).into_owned()
}

pub fn apply(
    engine: &Engine,
    hook: &Hook,
    payload: &Payload,
    call: Option<&Call<'_>>,
    ending: Result<Ending>,
    ruling: &mut Ruling,
) {
    let event = hook.event;
    let name = format!("the {event} hook `{}`", text::one_line(&hook.handler.command, 60));
    let fail = |ruling: &mut Ruling, why: String, blocks: bool| {
        let message = format!("{name} failed: {why}");
        if blocks && can_block(event) {
            ruling.decide(Verdict::Deny, &message);
        }
        engine.warn(message);
    };
    let Ending { code, stdout, stderr } = match ending {
        Ok(ending) => ending,
        Err(error) => return fail(ruling, format!("{error:#}"), hook.fails_closed()),
    };
    let is_json = stdout.trim_start().starts_with('{');
    let parsed = is_json.then(|| serde_json::from_str::<Value>(&stdout));
    match (code, parsed) {
        (2, _) if event == HookEvent::PermissionRequest => {}
        (2, parsed) if can_block(event) => {
            let json = parsed.and_then(Result::ok).unwrap_or_default();
            let given = json["hookSpecificOutput"]["permissionDecisionReason"]
                .as_str()
                .or(json["reason"].as_str());
            ruling.decide(Verdict::Deny, &bounded(given.unwrap_or(&stderr)));
        }
        (2, _) => engine.warn(format_args!("{name} says: {}", bounded(&stderr))),
        (_, Some(Ok(json)))
            if code == 0 || ANSWER_KEYS.iter().any(|key| json.get(key).is_some()) =>
        {
            if let Err(why) = read_json(engine, event, payload, call, &json, ruling) {
                fail(ruling, why, hook.fails_closed());
            }
        }
        (0, _) if matches!(event, HookEvent::SessionStart | HookEvent::UserPromptSubmit) => {
            ruling.context.extend(Some(bounded(&stdout)).filter(|text| !text.is_empty()));
        }
        // What was meant as a decision must not pass for none.
        (0, Some(Err(error)))
            if ["decision", "Decision"].iter().any(|word| stdout.contains(word)) =>
        {
            fail(ruling, format!("its answer is not valid JSON: {error}"), hook.fails_closed());
        }
        (0, _) => {}
        (code, _) => {
            let why = format!("exit code {code}. {}", text::one_line(&stderr, 500));
            fail(ruling, why.trim_end_matches([' ', '.']).into(), hook.blocks_on_any_error());
        }
    }
}

fn read_json(
    engine: &Engine,
    event: HookEvent,
    payload: &Payload,
    call: Option<&Call<'_>>,
    json: &Value,
    ruling: &mut Ruling,
) -> Result<(), String> {
    let specific = &json["hookSpecificOutput"];
    let words = |value: &Value| value.as_str().map(bounded).filter(|text| !text.is_empty());
    if let Some(message) = words(&json["systemMessage"]) {
        engine.warn(message);
    }
    if json["continue"] == false {
        ruling.halt = words(&json["stopReason"]).or(Some("it gave no reason".into()));
    }
    ruling.context.extend(words(&specific["additionalContext"]));

    let (decision, reason, input) = match event {
        HookEvent::PermissionRequest => {
            let decision = &specific["decision"];
            if decision["interrupt"] == true {
                ruling.halt = words(&decision["message"]).or(Some("it refused a call".into()));
            }
            (&decision["behavior"], &decision["message"], &decision["updatedInput"])
        }
        HookEvent::PreToolUse if !specific["permissionDecision"].is_null() => (
            &specific["permissionDecision"],
            &specific["permissionDecisionReason"],
            &specific["updatedInput"],
        ),
        _ => (&json["decision"], &json["reason"], &specific["updatedInput"]),
    };
    let is_before_call = matches!(event, HookEvent::PreToolUse | HookEvent::PermissionRequest);
    let verdict = match decision.as_str().map(str::to_lowercase).as_deref() {
        None | Some("") => None,
        Some("block" | "deny") => Some(Verdict::Deny).filter(|_| can_block(event)),
        Some("allow" | "approve") => Some(Verdict::Allow).filter(|_| is_before_call),
        // qi cannot leave a call pending for a later run, so `defer` asks.
        Some("ask" | "defer") => Some(Verdict::Ask).filter(|_| event == HookEvent::PreToolUse),
        Some(_) if !is_before_call => None,
        Some(other) => return Err(format!("`{other}` is no decision")),
    };
    if let Some(verdict) = verdict {
        ruling.decide(verdict, &words(reason).unwrap_or_default());
    }
    if let (true, Some(call), Some(shown), Value::Object(input)) =
        (is_before_call, call, &payload.shown, input)
    {
        let args = ruling.args.as_ref().unwrap_or(call.args);
        ruling.args = Some(translation::take_back(call, args, shown, input.clone()));
    }
    let output = specific.get("updatedToolOutput").or(specific.get("updatedMCPToolOutput"));
    if let Some(output) =
        output.filter(|output| event == HookEvent::PostToolUse && !output.is_null())
    {
        ruling.result = Some(translation::text_of(output));
    }
    Ok(())
}
