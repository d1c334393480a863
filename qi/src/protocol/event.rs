//! What an engine tells its front ends.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Assistant, Check, CheckKind, CommandId, Diff, Exceeded, Halt, ItemId, OpenQuestion,
    QueryResult, Report, Snapshot, Status, Stop, ToolCall, ToolResult, Transcript, Ui, User,
};
use crate::base::text;

/// An event with its place in the stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Envelope {
    /// The sequence number, which grows with each event and is the same for every listener.
    pub seq: u64,
    /// The run that the event is about. In JSON it is left out for the main run.
    #[serde(default, skip_serializing_if = "Agent::is_main")]
    pub agent: Agent,
    /// The transcript item that the event adds or changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<ItemId>,
    /// The event itself.
    #[serde(flatten)]
    pub event: Event,
}

/// The main run, or one of its child runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Agent {
    /// The role's name, or `qi`.
    pub name: Arc<str>,
    /// This is 0 for the main run. Each child run has a number of its own.
    pub run: u64,
    /// How many runs lie above this one.
    pub depth: usize,
    /// The id of the tool call that started this child run.
    pub parent_call: Option<Arc<str>>,
}

impl Agent {
    /// The main run, acting as qi itself.
    pub fn main() -> Self {
        Self { name: "qi".into(), run: 0, depth: 0, parent_call: None }
    }

    /// Whether this is the main run.
    pub fn is_main(&self) -> bool {
        self.run == 0
    }
}

impl Default for Agent {
    fn default() -> Self {
        Self::main()
    }
}

/// Something that has happened in an engine.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// The state so far. It is the first line of `--mode rpc`.
    Snapshot(Box<Snapshot>),
    /// A run has begun.
    AgentStart {
        /// The id of its session.
        session: String,
        /// The model, as `provider/id`.
        model: String,
    },
    /// A message from the user's side went into the conversation.
    UserMessage(User),
    /// More words of a reply have come.
    TextDelta {
        /// The new words.
        text: String,
    },
    /// More of the model's thinking has come.
    ThinkingDelta {
        /// The new words.
        text: String,
    },
    /// A reply is whole. It replaces its deltas, since an extension may have changed the words.
    Reply {
        /// The number of the turn in its run, from 1.
        step: u64,
        /// The reply.
        reply: Assistant,
    },
    /// A tool call begins.
    ToolStart(ToolCall),
    /// A running call has printed more.
    ToolUpdate {
        /// The id of the call.
        call_id: String,
        /// The tool's name.
        tool: String,
        /// The new output.
        text: String,
    },
    /// A tool call has its result.
    ToolEnd(ToolResult),
    /// A request failed and will be made again. Its deltas no longer count.
    Retry(Retry),
    /// The older part of the conversation is being summarised.
    CompactionStart {
        /// Whether qi began this by itself.
        auto: bool,
        /// The size of the context.
        tokens: u64,
        /// The size of the model's window.
        window: u64,
    },
    /// A summary now stands for the older part of the conversation.
    CompactionEnd {
        /// Whether qi began this by itself.
        auto: bool,
        /// The summary.
        summary: String,
        /// The size that the context had.
        tokens_before: u64,
        /// The session's entry for it.
        entry: Value,
    },
    /// A summary of another branch went into the conversation.
    BranchSummary {
        /// The summary.
        summary: String,
    },
    /// Something failed.
    Error {
        /// What failed, for a person to read.
        message: String,
        /// How the work ends for it; `None` if the run goes on.
        stop: Option<Stop>,
    },
    /// qi or an extension has a remark.
    Notice {
        /// How much it matters.
        level: Level,
        /// The remark.
        text: String,
    },
    /// This run's commands are confined.
    Sandbox {
        /// The value of `--sandbox`.
        mode: String,
        /// Whether the network is open to commands.
        network: bool,
        /// The folders in which commands may write.
        writable: Vec<String>,
    },
    /// This run is recorded or replayed.
    Recording {
        /// Which of the two it is.
        action: RecordingAction,
        /// The recording's path.
        file: String,
    },
    /// The run differs from its recording.
    Departure {
        /// The line of the recording at which it differs.
        line: Option<usize>,
        /// How it differs.
        how: String,
    },
    /// The run goes on with another model. The deltas of the failed request no longer count.
    Fallback {
        /// The model that failed.
        from: String,
        /// The model that takes over.
        to: String,
        /// How the first one failed.
        reason: String,
    },
    /// A call that needed consent was allowed or refused.
    Confirmed {
        /// The id of the call.
        call_id: String,
        /// The tool's name.
        tool: String,
        /// Whether the call may run.
        allowed: bool,
    },
    /// An answer was checked.
    Check(Check),
    /// A budget has run out.
    Budget(Exceeded),
    /// The run's changes are saved, and can be undone.
    Checkpoint {
        /// The files that it changed.
        files: Vec<String>,
    },
    /// A run is over. Every run ends with this, however it went.
    AgentEnd(Box<Report>),
    /// A slash command has something to show.
    Output {
        /// Plain text.
        text: String,
    },
    /// `/diff` shows one file.
    Diff {
        /// The file's path.
        name: String,
        /// How it has changed.
        diff: Diff,
    },
    /// The engine waits for an answer.
    Ask(OpenQuestion),
    /// A question has been answered, or needs no answer any more.
    QuestionClosed {
        /// The id of the question.
        id: u64,
    },
    /// The messages that wait for the run have changed.
    Queue(Queue),
    /// A session has opened, or another session or branch is active. Its transcript replaces the
    /// one so far.
    SessionChanged(Transcript),
    /// The status has changed.
    Status(Box<Status>),
    /// A text comes back for the user to edit and send.
    Draft {
        /// The text.
        text: String,
    },
    /// A text should go to the clipboard.
    Clipboard {
        /// The text.
        text: String,
    },
    /// An extension asks for a change on the screen.
    Ui {
        /// The change.
        change: Ui,
    },
    /// An extension added an entry of its own to the session.
    CustomEntry {
        /// The extension's name for such entries.
        kind: String,
        /// The entry as the session has it.
        entry: Value,
    },
    /// The engine has work.
    Busy,
    /// The engine has no work left.
    Idle,
    /// All that one command set off is over. For a message, this follows the run that the message
    /// was part of.
    Done {
        /// The id of the command.
        id: Option<CommandId>,
        /// How it went.
        stop: Stop,
        /// Why it failed, if it did.
        error: Option<String>,
    },
    /// A command was not understood, and nothing came of it. It gets no `done`.
    Rejected {
        /// The id of the command.
        id: Option<CommandId>,
        /// What is wrong with it.
        message: String,
    },
    /// A query has its result.
    QueryResult {
        /// The id of the command.
        id: Option<CommandId>,
        /// The result.
        result: QueryResult,
    },
    /// The front end should leave.
    Quit {
        /// The reason, if that is a failure.
        failure: Option<Halt>,
    },
}

/// How much a notice matters.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// The notice is shown only with `--verbose`.
    Detail,
    /// The notice tells of something ordinary.
    Info,
    /// The notice tells of something that may be a mistake.
    Warning,
    /// An extension calls it an error. Nothing of qi's has failed.
    Error,
}

/// What a run does with a recording.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum RecordingAction {
    /// The run writes it.
    Record,
    /// The run takes its replies from it.
    Replay,
}

/// A failed request that will be made again.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Retry {
    /// The number of the coming retry, from 1.
    pub attempt: u32,
    /// How many retries there may be.
    pub limit: u32,
    /// The wait before it.
    #[serde(rename = "delay_ms", with = "super::milliseconds")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub delay: Duration,
    /// How the request failed.
    pub reason: String,
}

/// The typed messages that wait for the run under way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Queue {
    /// These follow the current round of tools.
    pub steering: Vec<String>,
    /// These wait for the end of the run.
    pub follow_up: Vec<String>,
}

impl Event {
    /// One line for an event that is neither the model's words nor a tool's, if it deserves one.
    pub fn remark(&self) -> Option<String> {
        Some(match self {
            Self::Retry(retry) if retry.delay.is_zero() && retry.attempt == 0 => {
                retry.reason.clone()
            }
            Self::Retry(Retry { attempt, limit, delay, reason }) => {
                format!(
                    "{reason}; trying again in {} ({attempt} of {limit})",
                    text::elapsed(*delay)
                )
            }
            Self::CompactionStart { tokens, .. } => {
                format!("compacting {} tokens of context", text::compact_number(*tokens))
            }
            Self::Fallback { to, reason, .. } => format!("{reason}; going on with {to}"),
            Self::Departure { line: Some(line), how } => {
                format!("the run departs from line {line} of the recording: {how}")
            }
            Self::Departure { line: None, how } => {
                format!("the run departs from the recording: {how}")
            }
            Self::Check(Check { kind, passed, attempt, tries, .. }) => {
                let what = if *kind == CheckKind::Until {
                    "the --until command"
                } else {
                    "the output schema"
                };
                format!(
                    "{what} {} (try {attempt} of {tries})",
                    if *passed { "passed" } else { "failed" }
                )
            }
            _ => return None,
        })
    }
}
