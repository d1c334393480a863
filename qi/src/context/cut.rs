//! When to compact, and where to cut.

use crate::config::settings;
use crate::message::Message;
use crate::session::Item;

const RESERVE: u64 = 16_384;
const KEEP: u64 = 20_000;

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// A request larger than this is compacted first.
    pub threshold: u64,
    /// How much of the recent conversation stays word for word.
    pub keep: u64,
}

impl Budget {
    /// The defaults shrink with a small window. So does a configured size that would leave no room
    /// to work.
    pub fn new(window: u64, settings: &settings::Compaction) -> Self {
        let reserve = settings
            .reserve_tokens
            .filter(|reserve| *reserve < window)
            .unwrap_or(RESERVE.min(window / 4));
        let threshold = window - reserve;
        let keep = settings
            .keep_recent_tokens
            .filter(|keep| *keep < threshold)
            .unwrap_or(KEEP.min(threshold / 3));
        Self { threshold, keep }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cut {
    /// The first item that stays.
    pub first_kept: usize,
    /// Where the turn that the cut splits began; `first_kept` if it splits none.
    pub turn_start: usize,
}

/// Keeps about `keep` tokens, never parting a call from its result. It is `None` if that leaves
/// nothing to summarise.
pub fn find(items: &[Item], keep: u64) -> Option<Cut> {
    let mut kept = 0;
    let boundary = items.iter().rposition(|item| {
        kept += item.tokens;
        kept >= keep
    })?;
    let can_start = |at: &usize| !matches!(*items[*at].message, Message::Tool(_));
    let first_kept = (boundary..items.len())
        .find(can_start)
        .or_else(|| (0..boundary).rfind(can_start))
        .filter(|at| *at > 0)?;
    let turn_start =
        items[..=first_kept].iter().rposition(|item| matches!(*item.message, Message::User(_)));
    Some(Cut { first_kept, turn_start: turn_start.unwrap_or(first_kept) })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;
    use crate::message::{Assistant, Block, Outcome, ToolCall, ToolResult};

    /// Each turn is a prompt or a reply with that many calls, and every message has the given size.
    fn conversation(turns: &[(Option<usize>, u64)]) -> Vec<Item> {
        let mut items = Vec::new();
        for (turn, (calls, tokens)) in turns.iter().enumerate() {
            let mut add = |message| {
                items.push(Item { node: turn, message: Arc::new(message), tokens: *tokens })
            };
            let Some(count) = calls else {
                add(Message::user("prompt"));
                continue;
            };
            let calls: Vec<_> = (0..*count)
                .map(|n| ToolCall { id: format!("{turn}.{n}"), ..ToolCall::default() })
                .collect();
            add(Message::Assistant(Assistant {
                blocks: calls.iter().cloned().map(Block::ToolCall).collect(),
                ..Assistant::default()
            }));
            for call in &calls {
                add(Message::Tool(ToolResult::new(call, Outcome::ok("done"))));
            }
        }
        items
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_cut_parts_a_call_from_its_result(
            turns in prop::collection::vec((prop::option::of(0..4usize), 1..500u64), 0..30),
            keep in 0..4000u64,
        ) {
            let items = conversation(&turns);
            if let Some(cut) = find(&items, keep) {
                let (gone, kept) = items.split_at(cut.first_kept);
                prop_assert!(!gone.is_empty() && !kept.is_empty() && cut.turn_start <= cut.first_kept);
                prop_assert_ne!(gone[gone.len() - 1].node, kept[0].node);
            }
        }
    }
}
