//! Ways to spoil a valid sample.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

/// `sample` with a few runs of bytes replaced by noise, or by pieces of itself.
pub fn bytes(sample: &'static str) -> impl Strategy<Value = Vec<u8>> {
    let noise = prop::collection::vec(any::<u8>(), 0..3);
    let piece = (0..sample.len(), 0..12usize)
        .prop_map(move |(at, n)| sample.bytes().skip(at).take(n).collect());
    prop::collection::vec((any::<Index>(), 0..8usize, prop_oneof![noise, piece]), 1..8).prop_map(
        move |edits| {
            let mut bytes = sample.as_bytes().to_vec();
            for (place, length, scrap) in edits {
                let start = place.index(bytes.len() + 1);
                bytes.splice(start..bytes.len().min(start + length), scrap);
            }
            bytes
        },
    )
}

pub fn text(sample: &'static str) -> impl Strategy<Value = String> {
    bytes(sample).prop_map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// Places for [`replace`], each with a value that nobody expects there.
pub fn values() -> impl Strategy<Value = Vec<(Index, Value)>> {
    let odd = json!([
        null,
        true,
        0,
        1,
        -1,
        u64::MAX,
        1e300,
        "",
        " ",
        "é \0",
        "x".repeat(200),
        [],
        [null],
        {}
    ]);
    prop::collection::vec((any::<Index>(), select(odd.as_array().unwrap().clone())), 1..5)
}

/// Replaces one of the values that `root` holds, at any depth.
pub fn replace(root: &mut Value, place: Index, with: Value) {
    fn pointers(value: &Value, above: &str) -> Vec<String> {
        let items = value
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(at, item)| (at.to_string(), item));
        let fields =
            value.as_object().into_iter().flatten().map(|(key, field)| (key.clone(), field));
        let children = items.chain(fields).map(|(key, child)| (format!("{above}/{key}"), child));
        children
            .flat_map(|(pointer, child)| pointers(child, &pointer).into_iter().chain([pointer]))
            .collect()
    }
    let all = pointers(root, "");
    *root.pointer_mut(place.get::<String>(&all)).unwrap() = with;
}
