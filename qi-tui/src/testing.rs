//! What property tests need: seeded input, and something to draw with.

use std::collections::BTreeMap;

use crate::highlight::Highlighter;
use crate::look::Look;
use crate::theme::Theme;

pub struct Stage {
    theme: Theme,
    highlighter: Highlighter,
    tool_labels: BTreeMap<String, String>,
}

impl Stage {
    pub fn new() -> Self {
        Self {
            theme: Theme::default(),
            highlighter: Highlighter::new(Default::default()),
            tool_labels: BTreeMap::new(),
        }
    }

    pub fn look(&self, width: usize) -> Look<'_> {
        let Self { theme, highlighter, tool_labels } = self;
        Look {
            theme,
            highlighter,
            tool_labels,
            views: None,
            width,
            expanded: false,
            hidden_thinking: None,
            expand_key: "",
        }
    }
}

#[derive(Default)]
pub struct Dice(u64);

impl Dice {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit
    }

    /// Fewer than `limit` of the parts, strung together.
    pub fn text(&mut self, parts: &[&str], limit: usize) -> String {
        (0..self.below(limit)).map(|_| parts[self.below(parts.len())]).collect()
    }
}
