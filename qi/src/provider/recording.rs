//! The model's side of a run in a file, and the same file standing in for the model.
//! spec/recording.md has the format.

mod places;
mod recorder;
mod replay;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::places::Places;
pub use self::recorder::{Recorded, Recorder};
pub use self::replay::Replay;
use super::Request;
use crate::base::text;
use crate::message::{Block, Finish, Message};

const FORMAT: u64 = 1;
const MARK: &str = "qi-recording";
const FILE_LIMIT: u64 = 1 << 30;

/// What a request holds that its conversation's previous one did not, with names for folders.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Asked {
    /// `qi`, a child's name, or `(aside)` for a summary.
    agent: String,
    /// The start of the conversation's first message, which tells parallel children apart.
    opening: String,
    /// Left out while it is the same as in this agent's previous exchange.
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<Arc<str>>,
    tools: Vec<String>,
    /// The messages since the last reply, as role and text.
    input: Vec<(String, String)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Exchange {
    #[serde(flatten)]
    asked: Asked,
    blocks: Vec<Block>,
    finish: Finish,
    /// Input, output, cache reads and cache writes.
    tokens: [u64; 4],
    /// The host said that the request was too long.
    overflow: bool,
    /// The window that the request was made for, if the host has shown it to be another than the
    /// header's.
    #[serde(skip_serializing_if = "Option::is_none")]
    window: Option<u64>,
}

fn asked(agent: &str, request: &Request<'_>, places: &Places) -> Asked {
    let fresh = request
        .messages
        .iter()
        .rposition(|message| matches!(**message, Message::Assistant(_)))
        .map_or(0, |last| last + 1);
    Asked {
        agent: agent.into(),
        opening: request
            .messages
            .first()
            .map(|first| text::head(&places.name(&first.text()), 200).to_owned())
            .unwrap_or_default(),
        system: Some(places.name(request.system).into()),
        tools: request.tools.iter().map(|tool| tool.name.clone()).collect(),
        input: request.messages[fresh..]
            .iter()
            .map(|message| (message.role().into(), places.name(&message.text())))
            .collect(),
    }
}
