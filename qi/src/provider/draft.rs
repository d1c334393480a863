//! A reply while it streams in. Adapters fill it; the rules for a finished reply live here, once.

use serde_json::Value;

use super::{Delta, Fault, ModelError, Observer, arguments};
use crate::base::new_id;
use crate::config::Model;
use crate::message::{Args, Assistant, Block, Finish, ToolCall, Usage};

/// The limit is some ten times the longest reply that any model can write.
const REPLY_LIMIT: usize = 32 << 20;
pub const THINKING_TAGS: [(&str, &str); 4] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("[THINK]", "[/THINK]"),
];
const PART_LIMIT: usize = 10_000;
/// The pauses between two looks at a reply's size, in which at most 2 MiB arrive.
const WEIGH_EVERY: usize = 64;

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
    /// A local server is slow, so there a reply that is of no use is not waited for.
    pub(super) may_be_cut: bool,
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
            may_be_cut: false,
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
        if self.may_be_cut
            && !self.closed
            && self.finish.is_none()
            && self.parts.last().is_some_and(|last| {
                last.kind == Kind::Text && self.observer.is_lost_cause(&last.text)
            })
            && self.parts.iter().all(|part| part.kind != Kind::Call)
        {
            self.finish = Some(Finish::Complete);
            self.closed = true;
        }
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
        let is_cut_call = |part: &Part| {
            part.kind == Kind::Call
                && (part.text.is_empty() || arguments::parse(&part.text).is_err())
        };
        if failure.is_none()
            && self.closed
            && self.finish.is_none()
            && !self.parts.is_empty()
            && !self.parts.iter().any(is_cut_call)
        {
            let model = self.model;
            let reply = self.into_reply(Finish::Complete);
            if !model.compat.finish_reason {
                return Ok(reply);
            }
            let message = format!(
                "{} did not say how its reply ended, so it may have been cut",
                model.provider
            );
            return Err(ModelError {
                partial: Some(Box::new(reply)),
                ..ModelError::new(Fault::Unfinished, message)
            });
        }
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

    /// Moves reasoning that the stream could not tell from the answer into a part of its own.
    fn separate_reasoning(&mut self) {
        let Some(first) = self
            .parts
            .first_mut()
            .filter(|part| part.kind == Kind::Text && self.model.compat.think_tags)
        else {
            return;
        };
        let Some((thought, answer)) = split_reasoning(&first.text)
            .map(|(thought, answer)| (thought.to_owned(), answer.to_owned()))
        else {
            return;
        };
        first.text = answer;
        self.open(Kind::Thinking, 0).text = thought;
        self.parts.rotate_right(1);
    }

    fn into_reply(mut self, finish: Finish) -> Assistant {
        self.separate_reasoning();
        let mut ids = std::collections::HashSet::new();
        let blocks = self.parts.into_iter().filter_map(
            |Part { kind, text, id, name, opaque, .. }| match kind {
                Kind::Call => {
                    let id = if id.is_empty() || !ids.insert(id.clone()) {
                        new_id()[..9].to_owned()
                    } else {
                        id
                    };
                    let (args, invalid) = arguments::parse(&text)
                        .map_or_else(|why| (Args::new(), Some(why)), |a| (a, None));
                    Some(Block::ToolCall(ToolCall { id, name, args, invalid, opaque }))
                }
                _ if text.is_empty() && opaque.is_null() => None,
                Kind::Text => Some(Block::Text { text, opaque }),
                Kind::Thinking => Some(Block::Thinking { text, opaque }),
            },
        );
        // A host that counts nothing has not said that the request was free.
        let price = if self.usage.total() > 0 { self.model.price(&self.usage) } else { None };
        let cost = self.usage.cost.or(price);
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

/// Splits off reasoning that came as text. A chat template may have opened the tag itself.
fn split_reasoning(text: &str) -> Option<(&str, &str)> {
    THINKING_TAGS.iter().find_map(|(open, close)| {
        let (thought, answer) = text.split_once(close)?;
        let is_closed_alone = thought.ends_with('\n')
            && answer.starts_with('\n')
            && !thought.contains(open)
            && !thought.contains("```");
        let thought =
            thought.trim_start().strip_prefix(open).or(is_closed_alone.then_some(thought))?;
        Some((thought, answer.trim_start()))
    })
}

/// Parses one event. A broken one means that the reply has a hole, so the attempt fails.
pub(super) fn parse<'a, T: serde::Deserialize<'a>>(data: &'a str) -> Result<T, ModelError> {
    serde_json::from_str(data).map_err(|error| {
        ModelError::transient(format!("the reply was cut or garbled ({error}): {data}"))
    })
}
