//! Makes request bodies, encoding each round of a conversation once and not again on every turn.

use std::sync::Arc;

use super::body::{Body, Json};
use super::cures::OPTIONAL_FIELDS;
use super::{Request, adapter};
use crate::config::Model;
use crate::message::Message;

/// The latest rounds are encoded each time, since an adapter may mark their place for the host's
/// cache.
const OPEN_ROUNDS: usize = 3;

#[derive(Default)]
pub struct Encoder {
    model: Option<Model>,
    /// The start of the last request's conversation.
    messages: Vec<Arc<Message>>,
    items: Body,
}

/// A round begins with a reply, and holds all that answers it.
fn is_one_round(one: &Arc<Message>, next: &Arc<Message>) -> bool {
    matches!(**one, Message::Assistant(_)) || !matches!(**next, Message::Assistant(_))
}

impl Encoder {
    /// Returns the body without the `omitted` fields, and which optional fields it has.
    pub fn encode(
        &mut self,
        request: &Request<'_>,
        omitted: &[String],
    ) -> (Body, Vec<&'static str>) {
        let adapter = adapter(request.model.api);
        let open: usize =
            request.messages.chunk_by(is_one_round).rev().take(OPEN_ROUNDS).map(<[_]>::len).sum();
        let (settled, open) = request.messages.split_at(request.messages.len() - open);
        if !self.can_go_on_to(request.model, settled) {
            *self = Self { model: Some(request.model.clone()), ..Self::default() };
        }
        for messages in settled[self.messages.len()..].chunk_by(is_one_round) {
            self.items.extend(adapter.items(&Request { messages, cache_key: "", ..*request }));
            self.messages.extend_from_slice(messages);
        }
        let known = (!settled.is_empty()).then_some(Json::Items(&self.items));
        let items = known
            .into_iter()
            .chain(adapter.items(&Request { messages: open, ..*request }))
            .collect();
        let mut body = adapter.body(request, items);
        for (key, value) in &request.model.compat.extra_body {
            body.merge(key, value);
        }
        for field in omitted {
            body.remove(field);
        }
        let fields = OPTIONAL_FIELDS.iter().copied().filter(|field| body.has(field)).collect();
        (body.into(), fields)
    }

    fn can_go_on_to(&self, model: &Model, settled: &[Arc<Message>]) -> bool {
        let Some((known, rest)) = settled.split_at_checked(self.messages.len()) else {
            return false;
        };
        self.model.as_ref() == Some(model)
            && known
                .iter()
                .zip(&self.messages)
                .all(|(now, then)| Arc::ptr_eq(now, then) || now == then)
            && known.last().zip(rest.first()).is_none_or(|(one, next)| !is_one_round(one, next))
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::json;

    use super::*;
    use crate::config::Api;
    use crate::message::{Assistant, Block, Image, Outcome, ToolCall, ToolResult};
    use crate::provider::{Access, history};

    fn more(rng: &mut Rng, model: &Model) -> Vec<Message> {
        let words = format!("\"{}\"\n", "é".repeat(rng.usize(..300)));
        let calls: Vec<_> = (0..rng.usize(..3))
            .map(|_| ToolCall {
                id: rng.u64(..).to_string(),
                name: "ls".into(),
                ..ToolCall::default()
            })
            .collect();
        let images = Vec::from_iter(
            rng.bool().then(|| Image { mime: "image/png".into(), data: "AAAA".into() }),
        );
        let outcome = Outcome { images, failed: rng.bool(), ..Outcome::ok(words.as_str()) };
        let results =
            calls.iter().map(|call| Message::Tool(ToolResult::new(call, outcome.clone())));
        let blocks = [Block::text(&words)]
            .into_iter()
            .chain(calls.iter().cloned().map(Block::ToolCall))
            .collect();
        let reply = Assistant {
            blocks,
            origin: rng.bool().then(|| model.origin()),
            ..Assistant::default()
        };
        let prompt = rng.bool().then(|| Message::user(words.as_str()));
        [Message::Assistant(reply)].into_iter().chain(results).chain(prompt).collect()
    }

    #[test]
    fn however_a_conversation_changes_its_body_is_the_one_that_encoding_it_whole_gives() {
        for seed in 0..40 {
            let rng = &mut Rng::with_seed(seed);
            let mut encoder = Encoder::default();
            let mut stored = Vec::new();
            let mut model: Model =
                serde_json::from_value(json!({"input": ["text", "image"]})).expect("a model");
            for step in 0..30 {
                match rng.usize(..12) {
                    0 => stored.truncate(rng.usize(..=stored.len())),
                    1 => stored
                        .insert(rng.usize(..=stored.len()), Arc::new(Message::user("Changed."))),
                    2 => model.api = Api::ALL[rng.usize(..Api::ALL.len())],
                    _ => stored.extend(more(rng, &model).into_iter().map(Arc::new)),
                }
                let request = Request {
                    agent: "qi",
                    model: &model,
                    access: &Access::default(),
                    system: "Be brief.",
                    messages: &history::prepare(&stored, &model, &Default::default()),
                    tools: &[],
                    thinking: None,
                    thinking_budgets: &Default::default(),
                    max_tokens: 1,
                    tokens: 0,
                    must_call: false,
                    cache_key: "key",
                    schema: None,
                };
                let adapter = adapter(model.api);
                let whole = Body::from(adapter.body(&request, adapter.items(&request))).parse();
                assert!(whole.is_object());
                assert_eq!(
                    encoder.encode(&request, &[]).0.parse(),
                    whole,
                    "seed {seed}, step {step}"
                );
            }
        }
    }
}
