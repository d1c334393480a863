//! Seeded input for property tests.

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
