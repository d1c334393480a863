//! Properties of reading a stream, for every adapter.

use fastrand::Rng;
use serde_json::{Value, json};

use super::read_stream;
use crate::config::{Api, Compat, Model};
use crate::provider::{Delta, Fault, Observer, PartialReply, adapter};

const ROUNDS: u64 = 1500;

#[derive(Default)]
struct Deltas(Vec<String>);

impl Observer for Deltas {
    fn delta(&mut self, delta: Delta<'_>) {
        self.0.push(format!("{delta:?}"));
    }
}

/// The deltas, and the reply or the fault.
fn read<'a>(
    api: Api,
    mut chunks: impl Iterator<Item = &'a [u8]>,
) -> (Vec<String>, Result<String, Fault>) {
    let model =
        Model { api, compat: Compat { think_tags: true, ..Compat::default() }, ..Model::default() };
    let mut deltas = Deltas::default();
    let mut draft = PartialReply::new(&model, &mut deltas);
    let failure =
        read_stream(adapter(api), None, || Ok(chunks.next().map(<[u8]>::to_vec)), &mut draft).err();
    let reply =
        draft.conclude(failure).map(|reply| format!("{reply:?}")).map_err(|error| error.fault);
    (deltas.0, reply)
}

/// A thought, some words and a call. The last event is the one that ends the reply.
fn events(api: Api) -> Vec<Value> {
    let arguments = r#"{"path":"日本.txt"}"#;
    let events = match api {
        Api::Completions => json!([
            {"choices": [{"delta": {"content": "<thi", "reasoning_details": null}}]},
            {"choices": [{"delta": {"content": "nk>hm é</th"}}]},
            {"choices": [{"delta": {"content": "ink>Hi 🌍", "reasoning_details": [{"type": "t", "index": 0, "text": "a"}]}}]},
            {"choices": [{"delta": {"reasoning_details": [{"type": "t", "index": 0, "text": "b"}]}}]},
            {"choices": [{"delta": {"tool_calls": [{"index": 0, "id": "c1", "function": {"name": "read"}}]}}]},
            {"choices": [{"delta": {"tool_calls": [{"index": 0, "function": {"arguments": arguments}}]}}]},
            {"choices": [{"finish_reason": "tool_calls"}], "usage": {"prompt_tokens": 9, "completion_tokens": 3}},
        ]),
        Api::Responses => json!([
            {"type": "response.created", "response": {}},
            {"type": "response.reasoning_summary_text.delta", "output_index": 0, "delta": "hm é"},
            {"type": "response.output_item.done", "output_index": 0, "item": {"type": "reasoning", "id": "rs_1"}},
            {"type": "response.output_text.delta", "output_index": 1, "delta": "Hi 🌍"},
            {"type": "response.output_item.done", "output_index": 2,
             "item": {
                 "type": "function_call",
                 "id": "fc_1",
                 "call_id": "c1",
                 "name": "read",
                 "arguments": arguments,
             }},
            {"type": "response.completed", "response": {
                "output": [{"id": "rs_1", "encrypted_content": "x"}],
                "usage": {"input_tokens": 9, "output_tokens": 3}}},
        ]),
        Api::Anthropic => json!([
            {"type": "message_start", "message": {"usage": {"input_tokens": 9, "cache_read_input_tokens": 2}}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": "hm é"}},
            {"type": "content_block_delta", "index": 0, "delta": {"signature": "x"}},
            {"type": "content_block_delta", "index": 1, "delta": {"text": "Hi 🌍"}},
            {"type": "content_block_start", "index": 2, "content_block": {"type": "tool_use", "id": "c1", "name": "read"}},
            {"type": "content_block_delta", "index": 2, "delta": {"partial_json": arguments}},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 3}},
            {"type": "message_stop"},
        ]),
        Api::Google => json!([
            {"candidates": [{"content": {"parts": [{"text": "hm é", "thought": true}, {"text": "Hi 🌍"}]}}]},
            {"candidates": [{"content": {"parts": [
                {"functionCall": {"id": "c1", "name": "read", "args": {"path": "日本.txt"}}, "thoughtSignature": "x"}]}}]},
            {"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 9, "thoughtsTokenCount": 3}},
        ]),
    };
    serde_json::from_value(events).unwrap()
}

/// The events in any of the spellings that the standard allows.
fn spell(events: &[Value], rng: &mut Rng) -> Vec<u8> {
    let end = ["\n", "\r\n", "\r"][rng.usize(..3)];
    let field = ["data: ", "data:"][rng.usize(..2)];
    let mut stream = String::from(["", "\u{feff}"][rng.usize(..2)]);
    for event in events {
        stream +=
            &["", ": keep-alive\n\n", "event: next\nid: 1\n"][rng.usize(..3)].replace('\n', end);
        let data = if rng.bool() { format!("{event:#}") } else { event.to_string() };
        stream.extend(data.lines().map(|line| format!("{field}{line}{end}")));
        stream += end;
    }
    stream.into_bytes()
}

fn plain(api: Api) -> String {
    events(api).iter().map(|event| format!("data: {event}\n\n")).collect()
}

fn chunks<'a>(mut bytes: &'a [u8], rng: &mut Rng) -> impl Iterator<Item = &'a [u8]> {
    let longest = [1, 3, 20, 400][rng.usize(..4)];
    std::iter::from_fn(move || bytes.split_off(..rng.usize(1..=longest).min(bytes.len().max(1))))
}

#[test]
fn any_spelling_and_chunking_of_a_stream_gives_the_same_events() {
    for &api in Api::ALL {
        let expected = read(api, [plain(api).as_bytes()].into_iter());
        assert_eq!(expected.0, [r#"Thinking("hm é")"#, r#"Text("Hi 🌍")"#], "{api}");
        assert!(
            expected.1.as_ref().is_ok_and(|reply| reply.contains("日本.txt")),
            "{api}: {expected:?}"
        );
        for seed in 0..ROUNDS / 5 {
            let rng = &mut Rng::with_seed(seed);
            assert_eq!(
                read(api, chunks(&spell(&events(api), rng), rng)),
                expected,
                "{api}, seed {seed}"
            );
        }
    }
}

#[test]
fn a_stream_that_stops_at_any_byte_before_its_end_is_worth_another_try() {
    for &api in Api::ALL {
        let stream = plain(api);
        for length in 0..stream.trim_end().len() {
            let (_, reply) = read(api, [&stream.as_bytes()[..length]].into_iter());
            assert_eq!(reply, Err(Fault::Transient(None)), "{api}, cut at {length}");
        }
    }
}

/// Replaces one value somewhere inside with one of another shape.
fn mutate(value: &mut Value, rng: &mut Rng) {
    let children: Vec<_> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    match rng.choice(children).filter(|_| rng.u8(..5) > 0) {
        Some(child) => mutate(child, rng),
        None => {
            *value =
                json!([null, true, -1, u64::MAX, 1e300, "", "é", [], [null, 1], {}, {"type": 1}])
                    [rng.usize(..11)]
                .take()
        }
    }
}

#[test]
fn damaged_streams_never_panic_and_read_the_same_in_any_chunks() {
    for &api in Api::ALL {
        for seed in 0..ROUNDS {
            let rng = &mut Rng::with_seed(seed);
            let mut events = events(api);
            if rng.u8(..4) == 0 {
                rng.shuffle(&mut events);
            }
            for _ in 0..rng.u8(..4) {
                mutate(rng.choice(&mut events).unwrap(), rng);
            }
            let mut bytes = spell(&events, rng);
            for _ in 0..[0, 0, 3, bytes.len()][rng.usize(..4)] {
                *rng.choice(&mut bytes).unwrap() = rng.u8(..);
            }
            // A call that has lost its id gets a random one, so the replies themselves may differ.
            let [whole, split] =
                [read(api, [&bytes[..]].into_iter()), read(api, chunks(&bytes, rng))];
            assert_eq!((whole.0, whole.1.err()), (split.0, split.1.err()), "{api}, seed {seed}");
        }
    }
}
