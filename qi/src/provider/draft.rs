//! A reply while it streams in. Adapters fill it; the rules for a finished reply live here, once.

use serde_json::Value;

use super::{Delta, Fault, ModelError, Observer};
use crate::base::{new_id, text};
use crate::config::Model;
use crate::message::{Args, Assistant, Block, Finish, ToolCall, Usage};

/// The limit is some ten times the longest reply that any model can write.
const REPLY_LIMIT: usize = 32 << 20;
const PART_LIMIT: usize = 10_000;
/// The pauses between two looks at a reply's size, in which at most 2 MiB arrive.
const WEIGH_EVERY: usize = 64;
/// How deep a call's arguments may nest. A session's line nests them further, and no JSON deeper
/// than 128 can be read back.
const DEPTH_LIMIT: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Text,
    Thinking,
    Call,
}

pub struct Part {
    pub kind: Kind,
    /// The protocol's own index for it.
    pub index: u64,
    /// Words, thoughts, or the JSON of a call's arguments.
    pub text: String,
    pub id: String,
    pub name: String,
    pub opaque: Value,
    /// Whether more is expected before it may be used.
    pub pending: bool,
}

pub struct PartialReply<'a> {
    pub model: &'a Model,
    observer: &'a mut dyn Observer,
    pub(super) parts: Vec<Part>,
    pub usage: Usage,
    /// This is set once the host has said how the reply ended. Without it the stream was cut.
    pub finish: Option<Finish>,
    /// Nothing more will come.
    pub closed: bool,
    /// Text held back by an adapter until it knows what it is.
    pub(super) held: String,
    /// How often the input has run dry.
    pauses: usize,
}

impl<'a> PartialReply<'a> {
    pub fn new(model: &'a Model, observer: &'a mut dyn Observer) -> Self {
        let usage = Usage::default();
        Self {
            model,
            observer,
            parts: Vec::new(),
            usage,
            finish: None,
            closed: false,
            held: String::new(),
            pauses: 0,
        }
    }

    pub(super) fn open(&mut self, kind: Kind, index: u64) -> &mut Part {
        self.parts.push(Part {
            kind,
            index,
            text: Default::default(),
            id: Default::default(),
            name: Default::default(),
            opaque: Value::Null,
            pending: false,
        });
        self.parts.last_mut().expect("a part was just added")
    }

    /// The latest part of this kind and index, opened if there is none.
    pub(super) fn part(&mut self, kind: Kind, index: u64) -> &mut Part {
        // A reply that will be refused is not searched again for each of its parts.
        let is_refused = self.has_too_many_parts();
        match self
            .parts
            .iter()
            .rposition(|part| is_refused || (part.kind == kind && part.index == index))
        {
            Some(at) => &mut self.parts[at],
            None => self.open(kind, index),
        }
    }

    pub(super) fn add(&mut self, kind: Kind, index: u64, piece: &str) {
        if piece.is_empty() {
            return;
        }

        self.part(kind, index).text.push_str(piece);
        match kind {
            Kind::Text => self.observer.delta(Delta::Text(piece)),
            Kind::Thinking => self.observer.delta(Delta::Thinking(piece)),
            Kind::Call => {}
        }
    }

    pub fn say(&mut self, delta: Delta<'_>) {
        match delta {
            Delta::Text(piece) => self.add(Kind::Text, 0, piece),
            Delta::Thinking(piece) => self.add(Kind::Thinking, 0, piece),
        }
    }

    /// Call whenever the input has run dry.
    pub fn idle(&mut self) -> Result<(), ModelError> {
        self.observer.idle();
        self.pauses += 1;
        if self.has_too_many_parts() || self.pauses.is_multiple_of(WEIGH_EVERY) {
            self.weigh()
        } else {
            Ok(())
        }
    }

    pub(super) fn has_too_many_parts(&self) -> bool {
        self.parts.len() > PART_LIMIT
    }

    fn weigh(&self) -> Result<(), ModelError> {
        let size =
            |part: &Part| part.text.len() + part.id.len() + part.name.len() + weight(&part.opaque);
        if self.has_too_many_parts()
            || self.held.len() + self.parts.iter().map(size).sum::<usize>() > REPLY_LIMIT
        {
            return Err(ModelError::new(
                Fault::Fatal,
                "the reply is over the limit of 32 MiB or 10,000 parts",
            ));
        }
        Ok(())
    }

    /// The reply, or `failure` with whatever words had come. A half-received call never leaves
    /// here.
    pub fn conclude(mut self, failure: Option<ModelError>) -> Result<Assistant, ModelError> {
        self.weigh()?;
        let unfinished_call = self.parts.iter().any(|part| part.kind == Kind::Call && part.pending);
        let failure = failure.or_else(|| match self.finish {
            Some(Finish::Length)
                if self.parts.is_empty()
                    && self.usage.input >= self.model.context_window / 100 * 99 =>
            {
                Some(ModelError::new(
                    Fault::ContextFull,
                    "the conversation fills the model's whole window",
                ))
            }
            Some(finish) if finish != Finish::Complete || !unfinished_call => None,
            _ => {
                // A stream in another protocol looks just like this.
                let hint = if self.parts.is_empty() {
                    "; if that always happens, check `api`"
                } else {
                    ""
                };
                Some(ModelError::transient(format!(
                    "the reply from {} was cut before it ended{hint}",
                    self.model.provider
                )))
            }
        });
        let Some(mut error) = failure else {
            let finish = self.finish.unwrap_or_default();
            return Ok(self.into_reply(finish));
        };
        self.parts.retain(|part| part.kind != Kind::Call && !part.text.is_empty());
        let finish = if error.fault == Fault::Aborted { Finish::Aborted } else { Finish::Error };
        error.partial = (!self.parts.is_empty()).then(|| Box::new(self.into_reply(finish)));
        Err(error)
    }

    fn into_reply(self, finish: Finish) -> Assistant {
        let mut ids = std::collections::HashSet::new();
        let blocks = self.parts.into_iter().filter_map(
            |Part { kind, text, id, name, opaque, .. }| match kind {
                Kind::Call => {
                    let id = if id.is_empty() || !ids.insert(id.clone()) {
                        new_id()[..9].to_owned()
                    } else {
                        id
                    };
                    let (args, invalid) = parse_arguments(&text)
                        .map_or_else(|why| (Args::new(), Some(why)), |a| (a, None));
                    Some(Block::ToolCall(ToolCall { id, name, args, invalid, opaque }))
                }
                _ if text.is_empty() && opaque.is_null() => None,
                Kind::Text => Some(Block::Text { text, opaque }),
                Kind::Thinking => Some(Block::Thinking { text, opaque }),
            },
        );
        // A host that counts nothing has not said that the request was free.
        let cost = if self.usage.total() > 0 { self.model.price(&self.usage) } else { None };
        let usage = Usage { requests: 1, cost, ..self.usage };
        Assistant { blocks: blocks.collect(), origin: Some(self.model.origin()), usage, finish }
    }
}

/// About the memory that a value takes.
fn weight(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(|item| size_of::<Value>() + weight(item)).sum(),
        Value::Object(fields) => {
            fields.iter().map(|(key, item)| size_of::<Value>() + key.len() + weight(item)).sum()
        }
        _ => 0,
    }
}

fn depth(value: &Value) -> usize {
    let items = value.as_array().into_iter().flatten();
    items
        .chain(value.as_object().into_iter().flat_map(Args::values))
        .map(|item| 1 + depth(item))
        .max()
        .unwrap_or(0)
}

fn parse_arguments(json: &str) -> Result<Args, String> {
    if json.trim().is_empty() {
        return Ok(Args::new());
    }
    match serde_json::from_str(json) {
        Ok(value) if depth(&value) > DEPTH_LIMIT => {
            Err(format!("the arguments nest over {DEPTH_LIMIT} levels deep"))
        }
        Ok(Value::Object(args)) => Ok(args),
        Ok(Value::Null) => Ok(Args::new()),
        // Some models encode the object twice.
        Ok(Value::String(inner)) if inner.starts_with('{') => parse_arguments(&inner),
        Ok(_) => Err(format!("the arguments are not a JSON object: {}", text::shorten(json, 300))),
        Err(error) => {
            Err(format!("the arguments are not valid JSON ({error}): {}", text::shorten(json, 300)))
        }
    }
}

/// Parses one event. A broken one means that the reply has a hole, so the attempt fails.
pub(super) fn parse<'a, T: serde::Deserialize<'a>>(data: &'a str) -> Result<T, ModelError> {
    serde_json::from_str(data).map_err(|error| {
        ModelError::transient(format!("the reply was cut or garbled ({error}): {data}"))
    })
}
