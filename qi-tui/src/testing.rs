//! What property tests need: seeded input, and something to draw with.

use qi::engine::ui::Surface;

use crate::highlight::Highlighter;
use crate::look::Look;
use crate::theme::Theme;

pub struct Stage(Theme, Highlighter, Surface);

impl Stage {
    pub fn new() -> Self {
        Self(Theme::default(), Highlighter::new(Default::default()), Surface::default())
    }

    pub fn look(&self, width: usize) -> Look<'_> {
        let Self(theme, highlighter, surface) = self;
        Look { theme, highlighter, surface, width, expanded: false, hidden_thinking: None, expand_key: "" }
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
