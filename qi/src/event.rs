//! What the engine tells a front end. The published JSON form is in `frontend::json`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::message::{Assistant, Message, ToolCall, ToolResult, Usage, User};

/// Receives events on whichever thread they happen, in their causal order. Blocking here slows the run down to the
/// reader's pace, which is what keeps memory bounded. A sink must not wait for the engine.
pub trait Sink: Send + Sync {
    fn event(&self, agent: &Agent, event: Event);

    /// No more deltas are at hand, so whatever was buffered should be shown.
    fn flush(&self) {}
}

/// Whose event it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    pub name: Arc<str>,
    /// 0 for the main run; each child run has a number of its own.
    pub run: u64,
    pub depth: usize,
    /// The tool call that started this child run.
    pub parent_call: Option<Arc<str>>,
}

impl Agent {
    pub fn main() -> Self {
        Self { name: "qi".into(), run: 0, depth: 0, parent_call: None }
    }

    pub fn is_main(&self) -> bool {
        self.run == 0
    }
}

#[derive(Clone, Debug)]
pub enum Event {
    AgentStart {
        session: String,
        model: String,
    },
    /// A message went into the conversation.
    UserMessage(User),
    TextDelta(String),
    ThinkingDelta(String),
    Reply {
        step: u64,
        reply: Assistant,
    },
    ToolStart(ToolCall),
    ToolUpdate {
        call_id: String,
        tool: String,
        text: String,
    },
    ToolEnd(ToolResult),
    Retry(Retry),
    CompactionStart {
        auto: bool,
        tokens: u64,
        window: u64,
    },
    CompactionEnd {
        auto: bool,
        summary: String,
        tokens_before: u64,
        entry: Value,
    },
    /// `stop` is `None` for a failure that the run outlives.
    Error {
        message: String,
        stop: Option<Stop>,
    },
    Notice(Level, String),
    /// What commands are confined to.
    Sandbox {
        mode: &'static str,
        network: bool,
        writable: Vec<String>,
    },
    /// `action` is `record` or `replay`.
    Recording {
        action: &'static str,
        file: String,
    },
    /// The run differs from the recording, at that line of it.
    Departure {
        line: Option<usize>,
        how: String,
    },
    Fallback {
        from: String,
        to: String,
        reason: String,
    },
    Confirmed {
        call_id: String,
        tool: String,
        allowed: bool,
    },
    Check(Check),
    Budget(Exceeded),
    /// The files that the run changed, which can now be taken back.
    Checkpoint(Vec<String>),
    AgentEnd(Box<Report>),

    /// What a slash command has to show.
    Output(String),
    Diff {
        name: String,
        diff: String,
    },
    /// Answered with `Command::Answer`.
    Ask {
        id: u64,
        question: Question,
    },
    /// The question no longer needs an answer.
    Withdraw(u64),
    /// The messages that wait for the run: steering first, then follow-ups.
    Queue {
        steering: Vec<String>,
        follow_up: Vec<String>,
    },
    /// Another session or branch is active, so the transcript should be drawn again.
    SessionChanged,
    /// The model, the level, the name or the settings changed.
    StatusChanged,
    /// Text for the user to edit and send.
    Draft(String),
    Clipboard(String),
    Ui(Ui),
    /// An extension added an entry of its own to the session.
    CustomEntry {
        kind: String,
        entry: Value,
    },
    /// All submitted work is done.
    Idle,
    /// The front end should leave, with the reason if it is a failure.
    Quit(Option<Halt>),
}

/// A change that an extension asks of the screen. A front end ignores those that it has no place for.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(tag = "kind", content = "value", rename_all = "snake_case")]
pub enum Ui {
    /// A text under a key; `None` takes it away.
    Status(String, Option<String>),
    Title(String),
    WorkingMessage(Option<String>),
    WorkingVisible(bool),
    /// Frames, and the milliseconds between them.
    WorkingIndicator(Option<Vec<String>>, Option<u64>),
    ThinkingLabel(Option<String>),
    ToolsExpanded(bool),
    Theme(String),
    Paste(String),
    EditorText(String),
    /// The component now in a place, under a key.
    View(Place, String, Option<u64>),
    /// Components should be drawn again.
    Refresh,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Header,
    Above,
    Editor,
    Below,
    Footer,
    Modal,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Level {
    /// Shown only with `--verbose`.
    Detail,
    Info,
    Warning,
    /// An extension's word for it. Unlike [`Event::Error`], nothing of qi's has failed.
    Error,
}

/// A failed attempt that will be made again. Its deltas no longer count.
#[derive(Clone, Debug)]
pub struct Retry {
    pub attempt: u32,
    pub limit: u32,
    pub delay: Duration,
    pub reason: String,
}

/// One try at proving that the work is done.
#[derive(Clone, Debug)]
pub struct Check {
    /// `until` or `output_schema`.
    pub kind: &'static str,
    pub passed: bool,
    pub attempt: u32,
    pub tries: u32,
    pub exit_code: Option<i32>,
    /// The command's output, or what is wrong with the answer.
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Exceeded {
    /// `turns`, `tokens`, `cost`, `time` or `repeats`.
    pub limit: &'static str,
    pub used: f64,
    pub allowed: f64,
}

impl Exceeded {
    /// `None` while there is time left.
    pub fn time(started: Instant, limit: Duration) -> Option<Self> {
        let used = started.elapsed();
        (used >= limit).then_some(Self { limit: "time", used: used.as_secs_f64(), allowed: limit.as_secs_f64() })
    }
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Stop {
    #[default]
    Done,
    Aborted,
    /// The answer was cut by the output limit.
    Length,
    Refused,
    /// Trying again will not help.
    Error,
    /// The provider's passing trouble outlasted the retries.
    Unavailable,
    /// Something in the flags or the configuration must change first.
    Usage,
    Budget,
    /// The command to pass, or the output schema, was not met.
    Unmet,
}

impl Stop {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Aborted => "aborted",
            Self::Length => "length",
            Self::Refused => "refused",
            Self::Error => "error",
            Self::Unavailable => "unavailable",
            Self::Usage => "usage",
            Self::Budget => "budget",
            Self::Unmet => "unmet",
        }
    }
}

/// A run that ends short of an answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Halt {
    pub stop: Stop,
    pub message: String,
}

impl Halt {
    pub fn new(stop: Stop, message: impl std::fmt::Display) -> Self {
        Self { stop, message: format!("{message:#}") }
    }

    pub fn aborted() -> Self {
        Self::new(Stop::Aborted, "interrupted")
    }

    pub fn out_of_time(limit: Duration) -> Self {
        Self::new(Stop::Budget, format_args!("the time budget of {} ran out", crate::base::text::elapsed(limit)))
    }

    /// Classes an error as `stop`, unless it is a `Halt` already.
    pub fn from_error(error: anyhow::Error, stop: Stop) -> Self {
        Self::new(error.downcast_ref::<Self>().map_or(stop, |halt| halt.stop), &error)
    }
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::from_error(error, Stop::Error)
    }
}

/// How a run went.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub stop: Stop,
    /// The answer, or as much of it as came.
    pub text: String,
    pub error: Option<String>,
    pub session: Option<String>,
    pub session_file: Option<String>,
    pub model: Option<String>,
    pub turns: u64,
    /// With that of summaries and child runs.
    pub usage: Usage,
    pub context_tokens: u64,
    pub window: u64,
    pub elapsed: Duration,
    /// The context as the model would next see it.
    pub messages: Vec<Arc<Message>>,
}

#[derive(Clone, Debug)]
pub struct Question {
    pub title: String,
    /// Longer text to read before answering, such as a diff.
    pub detail: String,
    /// Whether the detail is a unified diff. Its look cannot tell, since a command may start as a diff does.
    pub is_diff: bool,
    pub form: Form,
    /// The call that waits for this answer as its permission.
    pub call: Option<ToolCall>,
}

#[derive(Clone, Debug)]
pub enum Form {
    /// Answered with `yes` or `no`.
    Confirm {
        default: bool,
    },
    Input {
        default: String,
        secret: bool,
    },
    Editor {
        prefill: String,
    },
    Pick(Picker),
}

#[derive(Clone, Debug, Default)]
pub struct Picker {
    pub choices: Vec<Choice>,
    /// The choice to start on.
    pub current: Option<usize>,
    /// What can be done besides choosing.
    pub actions: Vec<Action>,
    /// The filter to start with, when the picker is shown again after an action.
    pub query: String,
    /// The list comes unasked, so what is typed may be meant as a message. Only [`Self::spelled`] may pick from it.
    pub is_strict: bool,
}

impl Picker {
    /// The choices whose value or label starts as `typed` does, one that is typed in full first. Matched loosely,
    /// "never" would fit "Yes, and every…".
    pub fn spelled(&self, typed: &str) -> Vec<usize> {
        let typed = typed.trim_end().to_lowercase();
        // "Yes," is a plain yes too, though only the longer label has the comma.
        let typed = typed.strip_suffix(',').filter(|word| !word.is_empty()).map_or(typed.clone(), str::to_owned);
        let words = |at: &usize| [&self.choices[*at].value, &self.choices[*at].label].map(|word| word.to_lowercase());
        let fits = |at: &usize| words(at).iter().any(|word| word.starts_with(&typed));
        let mut fitting: Vec<_> = (0..self.choices.len()).filter(fits).collect();
        fitting.sort_by_key(|at| !words(at).contains(&typed));
        fitting
    }
}

#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub value: String,
    pub label: String,
    pub detail: String,
}

impl Choice {
    pub fn new(value: impl Into<String>, label: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { value: value.into(), label: label.into(), detail: detail.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Action {
    /// One word, which is also how it is typed.
    pub name: &'static str,
    /// Its name in the key map.
    pub binding: &'static str,
    pub needs_choice: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    /// The text typed, or the value of the choice.
    pub value: String,
    pub action: Option<&'static str>,
    pub query: String,
}

impl Answer {
    pub fn new(value: impl Into<String>) -> Self {
        Self { value: value.into(), ..Self::default() }
    }
}
