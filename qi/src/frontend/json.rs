//! The event stream of `--mode json`. spec/events.md is its contract, and only this file decides
//! its shape.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

use crate::base::Text;
use crate::message::Message;
use crate::protocol::{
    Agent, Args, Budget, CheckKind, Event, Finish, RecordingAction, Report, Stop, ToolCall,
};
use crate::session::entry::usage_json;

#[derive(Serialize)]
struct Line<'a> {
    kind: &'static str,
    agent: &'a str,
    tool: Option<&'a str>,
    text: &'a str,
    data: Data<'a>,
}

#[derive(Serialize)]
struct Data<'a> {
    #[serde(flatten)]
    facts: Facts<'a>,
    #[serde(flatten)]
    child: Option<Child<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    messages: Option<Vec<ChatMessage<'a>>>,
}

/// What each kind of line has in `data`.
#[derive(Serialize)]
#[serde(untagged)]
enum Facts<'a> {
    AgentStart {
        session_id: &'a str,
        model: &'a str,
    },
    TextDelta {},
    ThinkingDelta {},
    AssistantMessage {
        step: u64,
        thinking: String,
        tool_calls: Vec<&'a str>,
        finish: Finish,
        usage: Value,
    },
    ToolStart {
        args: &'a Args,
        tool_call_id: &'a str,
    },
    ToolUpdate {
        tool_call_id: &'a str,
    },
    ToolEnd {
        tool_call_id: &'a str,
        status: &'a str,
        duration_ms: u64,
        exit_code: Option<i32>,
        error: Option<&'a str>,
        details: &'a Value,
    },
    Retry {
        attempt: u32,
        max_retries: u32,
        delay_ms: u64,
    },
    #[serde(rename_all = "camelCase")]
    CompactionStart {
        auto: bool,
        tokens: u64,
        context_window: u64,
    },
    #[serde(rename_all = "camelCase")]
    CompactionEnd {
        auto: bool,
        tokens_before: u64,
        entry: &'a Value,
    },
    Error {
        fatal: bool,
        stop_reason: Option<&'a str>,
    },
    Sandbox {
        mode: &'a str,
        network: bool,
        writable: &'a [String],
    },
    Recording {
        action: RecordingAction,
        file: &'a str,
    },
    Departure {
        line: Option<usize>,
    },
    Fallback {
        from: &'a str,
        to: &'a str,
    },
    Confirm {
        tool_call_id: &'a str,
        allowed: bool,
    },
    Check {
        check: CheckKind,
        passed: bool,
        attempt: u32,
        tries: u32,
        exit_code: Option<i32>,
    },
    Budget {
        limit: Budget,
        used: f64,
        allowed: f64,
    },
    Checkpoint {
        files: &'a [String],
    },
    Text {},
    AgentEnd {
        stop_reason: &'a str,
        session_id: Option<&'a str>,
        session_file: Option<&'a str>,
        model: Option<&'a str>,
        usage: Value,
    },
}

impl Facts<'_> {
    fn kind(&self) -> &'static str {
        match self {
            Self::AgentStart { .. } => "agent_start",
            Self::TextDelta {} => "text_delta",
            Self::ThinkingDelta {} => "thinking_delta",
            Self::AssistantMessage { .. } => "assistant_message",
            Self::ToolStart { .. } => "tool_start",
            Self::ToolUpdate { .. } => "tool_update",
            Self::ToolEnd { .. } => "tool_end",
            Self::Retry { .. } => "retry",
            Self::CompactionStart { .. } => "compaction_start",
            Self::CompactionEnd { .. } => "compaction_end",
            Self::Error { .. } => "error",
            Self::Sandbox { .. } => "sandbox",
            Self::Recording { .. } => "recording",
            Self::Departure { .. } => "departure",
            Self::Fallback { .. } => "fallback",
            Self::Confirm { .. } => "confirm",
            Self::Check { .. } => "check",
            Self::Budget { .. } => "budget",
            Self::Checkpoint { .. } => "checkpoint",
            Self::Text {} => "text",
            Self::AgentEnd { .. } => "agent_end",
        }
    }
}

/// Where a child run stands among the others.
#[derive(Serialize)]
struct Child<'a> {
    run: u64,
    depth: usize,
    parent_tool_call_id: Option<&'a str>,
}

#[derive(Serialize)]
struct ChatMessage<'a> {
    role: &'a str,
    content: Text,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ChatCall<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
}

#[derive(Serialize)]
struct ChatCall<'a> {
    id: &'a str,
    r#type: &'static str,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: String,
}

impl<'a> From<&'a ToolCall> for ChatCall<'a> {
    fn from(call: &'a ToolCall) -> Self {
        let arguments = serde_json::to_string(&call.args).unwrap_or_default();
        Self {
            id: &call.id,
            r#type: "function",
            function: Function { name: &call.name, arguments },
        }
    }
}

impl<'a> From<&'a Message> for ChatMessage<'a> {
    fn from(message: &'a Message) -> Self {
        let mut chat = Self {
            role: message.role(),
            content: message.text(),
            tool_calls: Vec::new(),
            tool_call_id: None,
        };
        match message {
            Message::Assistant(reply) => chat.tool_calls.extend(reply.calls().map(ChatCall::from)),
            Message::Tool(result) => chat.tool_call_id = Some(&result.call_id),
            Message::User(_) => {}
        }
        chat
    }
}

impl<'a> Line<'a> {
    fn new(agent: &'a Agent, text: &'a str, facts: Facts<'a>) -> Self {
        let child = Child {
            run: agent.run,
            depth: agent.depth,
            parent_tool_call_id: agent.parent_call.as_deref(),
        };
        let child = if agent.is_main() { None } else { Some(child) };
        Self {
            kind: facts.kind(),
            agent: &agent.name,
            tool: None,
            text,
            data: Data { facts, child, messages: None },
        }
    }

    fn of_tool(self, tool: &'a str) -> Self {
        Self { tool: Some(tool), ..self }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        serde_json::to_writer(&mut *out, self)?;
        out.write_all(b"\n")
    }
}

/// Writes an event's lines, if it has any.
pub fn write(out: &mut impl Write, agent: &Agent, event: &Event) -> io::Result<()> {
    let words;
    let line = match event {
        Event::AgentStart { session, model } => {
            Line::new(agent, "", Facts::AgentStart { session_id: session, model })
        }
        Event::TextDelta { text } => Line::new(agent, text, Facts::TextDelta {}),
        Event::ThinkingDelta { text } => Line::new(agent, text, Facts::ThinkingDelta {}),
        Event::Reply { step, reply } => {
            words = reply.text();
            let facts = Facts::AssistantMessage {
                step: *step,
                thinking: reply.thinking(),
                tool_calls: reply.calls().map(|call| call.name.as_str()).collect(),
                finish: reply.finish,
                usage: usage_json(&reply.usage),
            };
            Line::new(agent, &words, facts)
        }
        Event::ToolStart(call) => {
            Line::new(agent, "", Facts::ToolStart { args: &call.args, tool_call_id: &call.id })
                .of_tool(&call.name)
        }
        Event::ToolUpdate { call_id, tool, text } => {
            Line::new(agent, text, Facts::ToolUpdate { tool_call_id: call_id }).of_tool(tool)
        }
        Event::ToolEnd(result) => {
            let outcome = &result.outcome;
            let facts = Facts::ToolEnd {
                tool_call_id: &result.call_id,
                status: outcome.status(),
                duration_ms: result.duration_ms,
                exit_code: outcome.exit_code,
                error: outcome.error.as_deref(),
                details: &outcome.details,
            };
            Line::new(agent, &outcome.text, facts).of_tool(&result.tool)
        }
        Event::Retry(retry) => {
            let delay_ms = retry.delay.as_millis() as u64;
            Line::new(
                agent,
                &retry.reason,
                Facts::Retry { attempt: retry.attempt, max_retries: retry.limit, delay_ms },
            )
        }
        &Event::CompactionStart { auto, tokens, window } => Line::new(
            agent,
            "Compacting the context",
            Facts::CompactionStart { auto, tokens, context_window: window },
        ),
        Event::CompactionEnd { auto, summary, tokens_before, entry } => Line::new(
            agent,
            summary,
            Facts::CompactionEnd { auto: *auto, tokens_before: *tokens_before, entry },
        ),
        Event::Error { message, stop } => Line::new(
            agent,
            message,
            Facts::Error { fatal: stop.is_some(), stop_reason: stop.map(Stop::as_str) },
        ),
        Event::Sandbox { mode, network, writable } => {
            Line::new(agent, "", Facts::Sandbox { mode, network: *network, writable })
        }
        Event::Recording { action, file } => {
            Line::new(agent, "", Facts::Recording { action: *action, file })
        }
        Event::Departure { line, how } => Line::new(agent, how, Facts::Departure { line: *line }),
        Event::Fallback { from, to, reason } => {
            Line::new(agent, reason, Facts::Fallback { from, to })
        }
        Event::Confirmed { call_id, tool, allowed } => {
            Line::new(agent, "", Facts::Confirm { tool_call_id: call_id, allowed: *allowed })
                .of_tool(tool)
        }
        Event::Check(check) => {
            let facts = Facts::Check {
                check: check.kind,
                passed: check.passed,
                attempt: check.attempt,
                tries: check.tries,
                exit_code: check.exit_code,
            };
            Line::new(agent, &check.text, facts)
        }
        Event::Budget(exceeded) => Line::new(
            agent,
            "",
            Facts::Budget { limit: exceeded.limit, used: exceeded.used, allowed: exceeded.allowed },
        ),
        Event::Checkpoint { files } => Line::new(agent, "", Facts::Checkpoint { files }),
        Event::AgentEnd(report) => {
            // Scripts take every `text` line as the answer, so a child's answer is only in its
            // `agent_end`.
            if report.stop == Stop::Done && agent.is_main() {
                Line::new(agent, &report.text, Facts::Text {}).write(out)?;
            }
            last_line(agent, report)
        }
        // Notices go to stderr, and a command's output into the last line. The rest is for
        // interactive front ends.
        Event::Notice { .. }
        | Event::Output { .. }
        | Event::Diff { .. }
        | Event::Snapshot(_)
        | Event::UserMessage(_)
        | Event::BranchSummary { .. }
        | Event::Ask(_)
        | Event::QuestionClosed { .. }
        | Event::Queue(_)
        | Event::SessionChanged(_)
        | Event::Status(_)
        | Event::Draft { .. }
        | Event::Clipboard { .. }
        | Event::Ui { .. }
        | Event::CustomEntry { .. }
        | Event::Busy
        | Event::Idle
        | Event::Done { .. }
        | Event::Rejected { .. }
        | Event::QueryResult { .. }
        | Event::Quit { .. } => return Ok(()),
    };
    line.write(out)
}

fn last_line<'a>(agent: &'a Agent, report: &'a Report) -> Line<'a> {
    let mut usage = usage_json(&report.usage);
    usage["turns"] = report.turns.into();
    usage["context_tokens"] = report.context_tokens.into();
    let facts = Facts::AgentEnd {
        stop_reason: report.stop.as_str(),
        session_id: report.session.as_deref(),
        session_file: report.session_file.as_deref(),
        model: report.model.as_deref(),
        usage,
    };
    let mut line = Line::new(agent, &report.text, facts);
    line.data.messages =
        Some(report.messages.iter().map(|message| ChatMessage::from(&**message)).collect());
    line
}
