//! What a front end and an engine say to each other. spec/protocol.md is its contract.
//!
//! A front end holds a [`Connection`]. It sends each [`Command`] without waiting, and it subscribes
//! to get a [`Snapshot`] followed by every later [`Event`]. All of these are plain data with a JSON
//! form, so a front end cannot tell whether its engine is in the same process.

mod command;
mod connection;
pub mod describe;
mod event;
mod outcome;
mod query;
mod question;
#[cfg(test)]
mod schema;
mod screen;
mod snapshot;
mod transcript;

pub use self::command::{Attachment, Command, CommandId, Delivery, KeyHelp};
pub use self::connection::{Connection, Events, Subscription, Transport};
pub(crate) use self::connection::{Outbox, Sink};
pub use self::event::{Agent, Envelope, Event, Level, Queue, RecordingAction, Retry};
pub use self::outcome::{Budget, Check, CheckKind, Exceeded, Halt, Report, Stop};
pub use self::query::{
    CommandInfo, Completions, KeyOutcome, Offer, Query, QueryResult, Reach, RenderKind,
};
pub use self::question::{Action, Answer, Choice, Form, OpenQuestion, Picker, Question};
pub use self::screen::{Piece, Place, Rendering, Screen, Span, Ui};
pub use self::snapshot::{ModelInfo, Preferences, Snapshot, Status};
pub use self::transcript::{Change, Content, Item, ItemId, Transcript};
pub use crate::base::Text;
pub use crate::base::diff::{Diff, Hunk, Line, LineKind};
pub use crate::message::{
    Args, Assistant, Block, Custom, Finish, Image, Origin, Outcome, ToolCall, ToolResult, Usage,
    User,
};

/// Durations are whole milliseconds in JSON.
mod milliseconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(duration.as_millis() as u64)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        u64::deserialize(deserializer).map(Duration::from_millis)
    }
}
