//! What a front end can ask an engine to do.

use serde::{Deserialize, Serialize};

use super::{Answer, Query, Screen};

/// A string or number that a front end chooses, to know its own command again in
/// [`Event::Done`](super::Event::Done).
pub type CommandId = serde_json::Value;

/// An order for the engine. Sending one never waits for its work.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Command {
    /// Sends a message to the model, or runs a slash command.
    Prompt {
        /// The id that its `done` event will carry.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<CommandId>,
        /// The message as it was typed.
        text: String,
        /// Files and pictures, which go in front of the text.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
        /// When it takes effect if there is work under way.
        #[serde(default)]
        delivery: Delivery,
    },
    /// Stops all work under way. Queued messages come back as a draft.
    Abort {},
    /// Takes the queued messages back as a draft.
    Dequeue {},
    /// Answers an open question. Only the first answer counts.
    Answer {
        /// The id of the question.
        question: u64,
        /// The answer; `None` cancels the question.
        answer: Option<Answer>,
    },
    /// Goes on with another model.
    SetModel {
        /// The id that its `done` event will carry.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<CommandId>,
        /// The model's name, as `--model` takes it.
        model: String,
        /// When it takes effect if there is work under way.
        #[serde(default)]
        delivery: Delivery,
    },
    /// Goes on at another thinking level.
    SetThinking {
        /// The id that its `done` event will carry.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<CommandId>,
        /// The level, as `--thinking` takes it.
        level: String,
        /// When it takes effect if there is work under way.
        #[serde(default)]
        delivery: Delivery,
    },
    /// Reads the settings, models and keys again, once the work before it is done.
    ReloadConfig {
        /// The id that its `done` event will carry.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<CommandId>,
    },
    /// Asks for something, which comes as a `query_result` event.
    Query {
        /// The id that the result will carry.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<CommandId>,
        /// What is wanted.
        query: Query,
    },
    /// Runs what an extension has bound to a key.
    Shortcut {
        /// The key as the status lists it.
        key: String,
    },
    /// Tells the engine of the front end's keys, which `/hotkeys` lists.
    Keys {
        /// The keys, in the order in which to list them.
        keys: Vec<KeyHelp>,
    },
    /// Tells the engine what the front end shows, which extensions can read.
    Screen {
        /// The sequence number of the last event that the front end has taken in.
        seen: u64,
        /// What it shows.
        screen: Screen,
    },
}

impl Command {
    /// The most bytes that a command may take as JSON.
    pub const SIZE_LIMIT: u64 = 64 << 20;

    /// A message with no id and no attachments, which waits for any run that is under way.
    pub fn prompt(text: impl Into<String>) -> Self {
        Self::Prompt {
            id: None,
            text: text.into(),
            attachments: Vec::new(),
            delivery: Delivery::default(),
        }
    }
}

/// When a command takes effect if there is work under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// A message follows the current round of tools. Anything else takes effect at once during a
    /// run, and otherwise goes ahead of the follow-ups.
    Steer,
    /// The command waits for the work before it, and is dropped if that fails.
    #[default]
    FollowUp,
}

/// Something that comes with a message.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Attachment {
    /// A file or folder. It is left out unless the file tools could read it and it is text or a
    /// picture.
    Link {
        /// Its path on the engine's machine.
        path: String,
    },
    /// The text of a file that the front end has read.
    Text {
        /// The name under which the model sees it.
        name: String,
        /// Its content.
        text: String,
    },
    /// The bytes of a text file or a picture.
    Blob {
        /// The name under which the model sees it.
        name: String,
        /// Its content in base64.
        data: String,
    },
    /// A PNG, JPEG, GIF or WebP picture.
    Image {
        /// Its content in base64.
        data: String,
    },
}

/// A key, and what it does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct KeyHelp {
    /// The key's name, such as `ctrl+g`.
    pub key: String,
    /// What the key does.
    pub description: String,
}
