//! How a run ends, and the checks and budgets that decide it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::message::{Message, Usage};

/// Which guard checked an answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum CheckKind {
    /// A command of `--until` ran.
    Until,
    /// The answer was held against `--output-schema`.
    OutputSchema,
}

/// One try at proving that the work is done.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Check {
    /// Which guard it was.
    pub kind: CheckKind,
    /// Whether the work passed.
    pub passed: bool,
    /// The number of the try, from 1.
    pub attempt: u32,
    /// How many tries there may be.
    pub tries: u32,
    /// The command's exit code.
    pub exit_code: Option<i32>,
    /// The command's output, or what is wrong with the answer.
    pub text: String,
}

/// What a budget limits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Budget {
    /// It counts requests to the model.
    Turns,
    /// It counts tokens.
    Tokens,
    /// It counts dollars.
    Cost,
    /// It counts seconds.
    Time,
    /// It counts the failures of one call.
    Repeats,
}

/// A budget that has run out.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Exceeded {
    /// Which budget it is.
    pub limit: Budget,
    /// How much was used.
    pub used: f64,
    /// How much was allowed.
    pub allowed: f64,
}

impl Exceeded {
    /// Returns `None` while there is time left.
    pub(crate) fn time(started: Instant, limit: Duration) -> Option<Self> {
        let used = started.elapsed();
        (used >= limit).then_some(Self {
            limit: Budget::Time,
            used: used.as_secs_f64(),
            allowed: limit.as_secs_f64(),
        })
    }
}

/// Why a run or a command ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The work is done.
    #[default]
    Done,
    /// Someone stopped it.
    Aborted,
    /// The answer was cut by the output limit.
    Length,
    /// The model refused, or its provider's filter stopped it.
    Refused,
    /// It failed, and trying again will not help.
    Error,
    /// The provider has no key, or refused the one that it was given.
    Unauthorized,
    /// A transient provider error outlasted the retries.
    Unavailable,
    /// The flags, the input or the configuration must change first.
    #[serde(rename = "usage")]
    Invalid,
    /// A budget ran out.
    Budget,
    /// A command of `--until`, or the output schema, was not met.
    Unmet,
}

impl Stop {
    /// The `stop_reason` of `--mode json`, which counts a refused key among the errors.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Aborted => "aborted",
            Self::Length => "length",
            Self::Refused => "refused",
            Self::Error | Self::Unauthorized => "error",
            Self::Unavailable => "unavailable",
            Self::Invalid => "usage",
            Self::Budget => "budget",
            Self::Unmet => "unmet",
        }
    }
}

/// Work that ends short of an answer.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[error("{message}")]
pub struct Halt {
    /// The kind of ending.
    pub stop: Stop,
    /// The reason, for a person to read.
    pub message: String,
}

impl Halt {
    pub(crate) fn new(stop: Stop, message: impl std::fmt::Display) -> Self {
        Self { stop, message: format!("{message:#}") }
    }

    pub(crate) fn aborted() -> Self {
        Self::new(Stop::Aborted, "interrupted")
    }

    pub(crate) fn out_of_time(limit: Duration) -> Self {
        Self::new(
            Stop::Budget,
            format_args!("the time budget of {} ran out", crate::base::text::elapsed(limit)),
        )
    }

    /// Classes an error as `stop`, unless it is a `Halt` already.
    pub(crate) fn from_error(error: anyhow::Error, stop: Stop) -> Self {
        Self::new(error.downcast_ref::<Self>().map_or(stop, |halt| halt.stop), &error)
    }
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::from_error(error, Stop::Error)
    }
}

/// How a run went.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Report {
    /// Why it ended.
    pub stop: Stop,
    /// The answer, or as much of it as came.
    pub text: String,
    /// Why it failed, if it did.
    pub error: Option<String>,
    /// The id of its session.
    pub session: Option<String>,
    /// The session's file, if it is saved.
    pub session_file: Option<String>,
    /// The model that it ended with, as `provider/id`.
    pub model: Option<String>,
    /// How many replies the model gave.
    pub turns: u64,
    /// What it spent, with its summaries and child runs.
    pub usage: Usage,
    /// The size that the context now has.
    pub context_tokens: u64,
    /// The size of the model's window.
    pub window: u64,
    /// How long it took.
    #[serde(rename = "elapsed_ms", with = "super::milliseconds")]
    #[cfg_attr(test, schemars(with = "u64"))]
    pub elapsed: Duration,
    /// The context as the model would next see it, which only `--mode json` prints.
    #[serde(skip)]
    pub(crate) messages: Vec<Arc<Message>>,
}
