//! Asking a model: one adapter for each protocol, over one HTTP client, under one layer of retries.
//!
//! Adapters go by protocol and never by vendor; a host's quirks are data on the [`Model`].

mod access;
mod anthropic;
mod arguments;
mod body;
pub mod bridge;
mod client;
mod completions;
mod cures;
pub mod dialects;
mod draft;
mod encoder;
mod error;
mod google;
mod history;
pub mod http;
pub mod listing;
pub mod llama;
mod local;
mod network;
pub mod oauth;
mod quirks;
pub mod recording;
mod responses;
mod schemas;
pub mod sse;

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

pub use self::access::Access;
pub use self::body::Body;
pub use self::client::Client;
pub use self::draft::PartialReply;
pub use self::error::{Fault, ModelError};
pub use self::network::Network;
use crate::base::Abort;
use crate::config::{Api, Model, Thinking};
use crate::message::{Assistant, Message, ToolSpec};
use crate::protocol::Retry;

pub type Headers = Vec<(String, String)>;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The name under which a recording files the request.
    pub agent: &'a str,
    pub model: &'a Model,
    pub access: &'a Access,
    pub system: &'a str,
    pub messages: &'a [Arc<Message>],
    pub tools: &'a [&'a ToolSpec],
    /// A level that the model accepts; `None` leaves every thinking parameter out.
    pub thinking: Option<Thinking>,
    pub thinking_budgets: &'a IndexMap<String, u64>,
    pub max_tokens: u64,
    /// About how many tokens the input has.
    pub tokens: u64,
    /// Whether the reply should be a tool call. Only a local server is asked to enforce that.
    pub must_call: bool,
    /// Names the conversation, for hosts that route by it.
    pub cache_key: &'a str,
    /// A JSON Schema that the reply's text should follow, where the host can enforce one.
    pub schema: Option<&'a Value>,
}

impl Request<'_> {
    /// The tokens to allow for thinking at `level`, leaving room for the answer.
    fn thinking_budget(&self, level: Thinking) -> u64 {
        const FOR_THE_ANSWER: u64 = 1024;
        let usual = match level {
            Thinking::Off => 0,
            Thinking::Minimal => 1024,
            Thinking::Low => 2048,
            Thinking::Medium => 8192,
            Thinking::High | Thinking::XHigh | Thinking::Max => 16_384,
        };
        let wanted = self.thinking_budgets.get(level.as_str()).copied().unwrap_or(usual);
        wanted.min(self.max_tokens.saturating_sub(FOR_THE_ANSWER))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delta<'a> {
    Text(&'a str),
    Thinking(&'a str),
}

/// Follows one request. Calls come on the requesting thread, in the order of the methods here.
pub trait Observer {
    /// May change the body or the headers, neither of which holds the key yet.
    fn outgoing(&mut self, _body: &mut Body, _headers: &mut Headers) {}
    fn response(&mut self, _status: u16, _headers: &ureq::http::HeaderMap) {}
    fn delta(&mut self, _delta: Delta<'_>) {}
    /// All that has arrived is delivered, so this is the moment to flush.
    fn idle(&mut self) {}
    /// Whether a reply that begins so will be sent back however it goes on.
    fn is_lost_cause(&self, _opening: &str) -> bool {
        false
    }
    fn retry(&mut self, _retry: Retry) {}
    /// The request differs from a recording at this line of it. Returns whether to go on.
    fn departure(&mut self, _line: Option<usize>, _how: String) -> bool {
        true
    }
}

/// Where replies come from: a host over HTTP, a vendor's agent through the bridge, or a recording.
///
/// A source makes its own retries, streams the reply to the observer, and returns soon after the
/// abort fires. An error holds as much of the reply as came.
pub trait ModelSource: Send + Sync {
    fn reply(
        &self,
        request: Request<'_>,
        abort: &Abort,
        observer: &mut dyn Observer,
    ) -> Result<Assistant, ModelError>;
}

/// One protocol.
trait Adapter: Sync {
    /// The path below the base URL.
    fn path(&self, model: &Model) -> String;
    fn key_header(&self, key: &str) -> (&'static str, String) {
        ("authorization", format!("Bearer {key}"))
    }
    fn headers(&self, _request: &Request<'_>) -> Headers {
        Vec::new()
    }
    /// The list's items for `request.messages`, which have been through [`history::prepare`]. They
    /// may be any whole rounds of the conversation; see [`encoder`].
    fn items<'a>(&self, request: &Request<'a>) -> Vec<body::Json<'a>>;
    /// The rest of the request, around the items of all its messages.
    fn body<'a>(&self, request: &Request<'a>, items: Vec<body::Json<'a>>) -> body::Json<'a>;
    /// Adds one event's data to the reply.
    fn decode(&self, data: &str, draft: &mut PartialReply<'_>) -> Result<(), ModelError>;
}

fn adapter(api: Api) -> &'static dyn Adapter {
    match api {
        Api::Completions => &completions::Completions,
        Api::Responses => &responses::Responses,
        Api::Anthropic => &anthropic::Anthropic,
        Api::Google => &google::Google,
    }
}

/// A token count, which hosts may leave out, set to null or write as a float.
fn count(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_f64().map(|number| number.ceil() as u64))
}

/// A string field; empty when absent.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
