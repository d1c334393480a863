//! The event stream of `--mode json`. spec/events.md is its contract, and only this file decides its shape.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use crate::base::Text;
use crate::event::{Agent, Event, Report, Stop};
use crate::message::Message;
use crate::session::entry::usage_json;

#[derive(Serialize)]
struct Line<'a, D> {
    kind: &'a str,
    agent: &'a str,
    tool: Option<&'a str>,
    text: &'a str,
    data: D,
}

#[derive(Serialize)]
struct Ending<'a> {
    #[serde(flatten)]
    facts: &'a Value,
    messages: Vec<ChatMessage<'a>>,
}

#[derive(Serialize)]
struct ChatMessage<'a> {
    role: &'a str,
    content: Text,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
}

fn chat_message(message: &Message) -> ChatMessage<'_> {
    let mut chat =
        ChatMessage { role: message.role(), content: message.text(), tool_calls: Vec::new(), tool_call_id: None };
    match message {
        Message::Assistant(reply) => chat.tool_calls.extend(reply.calls().map(|call| {
            json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": json!(call.args).to_string()}})
        })),
        Message::Tool(result) => chat.tool_call_id = Some(&result.call_id),
        Message::User(_) => {}
    }
    chat
}

fn line(out: &mut impl Write, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, line)?;
    out.write_all(b"\n")
}

fn placed(agent: &Agent, mut data: Value) -> Value {
    if !agent.is_main() {
        (data["run"], data["depth"], data["parent_tool_call_id"]) =
            (agent.run.into(), agent.depth.into(), agent.parent_call.as_deref().into());
    }
    data
}

/// Writes an event's lines, if it has any.
pub fn write(out: &mut impl Write, agent: &Agent, event: &Event) -> io::Result<()> {
    let none = || json!({});
    let (kind, tool, text, data): (_, Option<&str>, Cow<'_, str>, _) = match event {
        Event::AgentStart { session, model } => {
            ("agent_start", None, "".into(), json!({"session_id": session, "model": model}))
        }
        Event::TextDelta(piece) => ("text_delta", None, piece.into(), none()),
        Event::ThinkingDelta(piece) => ("thinking_delta", None, piece.into(), none()),
        Event::Reply { step, reply } => {
            let names: Vec<_> = reply.calls().map(|call| &call.name).collect();
            let data = json!({"step": step, "thinking": reply.thinking(), "tool_calls": names, "finish": reply.finish, "usage": usage_json(&reply.usage)});
            ("assistant_message", None, reply.text().into(), data)
        }
        Event::ToolStart(call) => {
            ("tool_start", Some(&call.name), "".into(), json!({"args": call.args, "tool_call_id": call.id}))
        }
        Event::ToolUpdate { call_id, tool, text } => {
            ("tool_update", Some(tool), text.into(), json!({"tool_call_id": call_id}))
        }
        Event::ToolEnd(result) => {
            let outcome = &result.outcome;
            let data = json!({
                "tool_call_id": result.call_id, "status": outcome.status(), "duration_ms": result.duration_ms,
                "exit_code": outcome.exit_code, "error": outcome.error, "details": outcome.details,
            });
            ("tool_end", Some(&result.tool), outcome.text.as_str().into(), data)
        }
        Event::Retry(retry) => {
            let data = json!({"attempt": retry.attempt, "max_retries": retry.limit, "delay_ms": retry.delay.as_millis() as u64});
            ("retry", None, (&retry.reason).into(), data)
        }
        Event::CompactionStart { auto, tokens, window } => (
            "compaction_start",
            None,
            "Compacting the context".into(),
            json!({"auto": auto, "tokens": tokens, "contextWindow": window}),
        ),
        Event::CompactionEnd { auto, summary, tokens_before, entry } => (
            "compaction_end",
            None,
            summary.into(),
            json!({"auto": auto, "tokensBefore": tokens_before, "entry": entry}),
        ),
        Event::Error { message, stop } => {
            ("error", None, message.into(), json!({"fatal": stop.is_some(), "stop_reason": stop.map(Stop::as_str)}))
        }
        Event::Sandbox { mode, network, writable } => {
            ("sandbox", None, "".into(), json!({"mode": mode, "network": network, "writable": writable}))
        }
        Event::Recording { action, file } => ("recording", None, "".into(), json!({"action": action, "file": file})),
        Event::Departure { line, how } => ("departure", None, how.into(), json!({"line": line})),
        Event::Fallback { from, to, reason } => ("fallback", None, reason.into(), json!({"from": from, "to": to})),
        Event::Confirmed { call_id, tool, allowed } => {
            ("confirm", Some(tool), "".into(), json!({"tool_call_id": call_id, "allowed": allowed}))
        }
        Event::Check(check) => {
            let data = json!({"check": check.kind, "passed": check.passed, "attempt": check.attempt, "tries": check.tries, "exit_code": check.exit_code});
            ("check", None, (&check.text).into(), data)
        }
        Event::Budget(exceeded) => (
            "budget",
            None,
            "".into(),
            json!({"limit": exceeded.limit, "used": exceeded.used, "allowed": exceeded.allowed}),
        ),
        Event::Checkpoint(files) => ("checkpoint", None, "".into(), json!({"files": files})),
        Event::AgentEnd(report) => return write_end(out, agent, report),
        _ => return Ok(()),
    };
    line(out, &Line { kind, agent: &agent.name, tool, text: &text, data: placed(agent, data) })
}

fn write_end(out: &mut impl Write, agent: &Agent, report: &Report) -> io::Result<()> {
    let (name, text) = (&*agent.name, report.text.as_str());
    // Scripts take every `text` line as the answer, so a child's answer is only in its `agent_end`.
    if report.stop == Stop::Done && agent.is_main() {
        line(out, &Line { kind: "text", agent: name, tool: None, text, data: json!({}) })?;
    }
    let mut usage = usage_json(&report.usage);
    (usage["turns"], usage["context_tokens"]) = (report.turns.into(), report.context_tokens.into());
    let facts = json!({
        "stop_reason": report.stop.as_str(), "session_id": report.session, "session_file": report.session_file,
        "model": report.model, "usage": usage,
    });
    let data = Ending {
        facts: &placed(agent, facts),
        messages: report.messages.iter().map(|message| chat_message(message)).collect(),
    };
    line(out, &Line { kind: "agent_end", agent: name, tool: None, text, data })
}
