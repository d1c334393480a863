//! The conversation on screen: its cards, which rows of them are in view, and search.
//!
//! Only cards in view are drawn, and the view is held by a card and not by a count of rows. So a long conversation
//! costs no more than a short one, and the view stays put while text arrives below it.

use ratatui::style::Style;
use ratatui::text::Span;

use crate::cards::{Card, Look};
use crate::markdown;
use crate::wrap::Row;

/// How many cards keep their rows.
const REMEMBERED: usize = 300;

pub struct Block {
    pub card: Card,
    /// Still changing.
    pub live: bool,
    rows: Option<Vec<Row>>,
    /// Whether the rows lack something that will come, such as syntax colours.
    provisional: bool,
    /// For a growing answer: how many bytes, and how many rows, are settled.
    settled: (usize, usize),
    stale: bool,
}

/// A block, and a row in it.
type Spot = (usize, usize);

#[derive(Default)]
pub struct Transcript {
    blocks: Vec<Block>,
    /// The first row in view; `None` follows the end.
    anchor: Option<Spot>,
    /// The first row as last shown.
    top: Spot,
    drawn: Vec<usize>,
    /// In inline mode, how many blocks have gone into the terminal's scrollback.
    committed: usize,
    pub query: String,
    /// The block of the current match, which is shown unfolded.
    found: Option<usize>,
}

impl Transcript {
    pub fn push(&mut self, card: Card, live: bool) {
        self.blocks.push(Block { card, live, rows: None, provisional: false, settled: (0, 0), stale: false });
    }

    /// Changes the latest live block for which `change` returns whether it stays live. Returns false if there is none.
    pub fn update(&mut self, mut change: impl FnMut(&mut Card) -> Option<bool>) -> bool {
        let mut live = self.blocks.iter_mut().rev().take(REMEMBERED).filter(|block| block.live);
        live.any(|block| {
            let Some(stays) = change(&mut block.card) else { return false };
            (block.live, block.stale) = (stays, true);
            block.settled = if stays { block.settled } else { (0, 0) };
            true
        })
    }

    /// Takes away the live blocks that `discard` picks.
    pub fn discard(&mut self, discard: impl Fn(&Card) -> bool) {
        let from = self.blocks.len().saturating_sub(REMEMBERED);
        self.blocks.extract_if(from.., |block| block.live && discard(&block.card)).for_each(drop);
        self.anchor = self.anchor.filter(|(block, _)| *block < self.blocks.len());
    }

    /// Has everything drawn again, or with `all` false only what was provisional.
    pub fn invalidate(&mut self, all: bool) {
        for at in &self.drawn {
            if let Some(block) = self.blocks.get_mut(*at).filter(|block| all || block.provisional) {
                (block.stale, block.settled) = (true, if all { (0, 0) } else { block.settled });
            }
        }
    }

    /// A block's rows, with the empty one that sets it off from the block before.
    fn rows(&mut self, at: usize, look: &Look<'_>) -> &[Row] {
        let is_terse = |block: &Block| matches!(block.card, Card::Tool { .. } | Card::Child { .. } | Card::Note(..));
        let kind = |block: &Block| matches!(block.card, Card::Note(..));
        let joined = at == 0
            || self.blocks[at - 1..=at].iter().all(|block| is_terse(block) && kind(block) == kind(&self.blocks[at]));
        if self.blocks[at].rows.is_none() {
            self.drawn.push(at);
            if self.drawn.len() > REMEMBERED {
                let oldest = self.drawn.remove(0);
                self.blocks.get_mut(oldest).into_iter().for_each(|block| (block.rows, block.settled) = (None, (0, 0)));
            }
        }
        let look = Look { expanded: look.expanded || self.found == Some(at), ..*look };
        let block = &mut self.blocks[at];
        let ticks = block.live && matches!(block.card, Card::Tool { .. });
        if block.rows.is_none() || std::mem::take(&mut block.stale) || ticks {
            look.highlighter.missed.set(false);
            let mut rows = block.rows.take().unwrap_or_default();
            rows.truncate(block.settled.1);
            rows.extend((rows.is_empty() && !joined).then(Row::default));
            match &block.card {
                Card::Answer(text) if block.live => {
                    let rest = &text[block.settled.0..];
                    let (done, open) = rest.split_at(markdown::settled(rest));
                    if !done.trim().is_empty() {
                        rows.extend(markdown::render(done, &look, Style::new()).into_iter().chain([Row::default()]));
                        if !look.highlighter.missed.get() {
                            block.settled = (block.settled.0 + done.len(), rows.len());
                        }
                    }
                    rows.extend(markdown::render(open, &look, Style::new()));
                }
                card => rows.extend(card.draw(&look)),
            }
            (block.rows, block.provisional) = (Some(rows), look.highlighter.missed.get());
        }
        block.rows.as_deref().unwrap_or_default()
    }

    /// The spot `count` rows above `from`, or the very first.
    fn above(&mut self, (mut block, mut row): Spot, mut count: usize, look: &Look<'_>) -> Spot {
        while count > row && block > self.committed {
            (count, block) = (count - row, block - 1);
            row = self.rows(block, look).len();
        }
        (block, row.saturating_sub(count))
    }

    pub fn is_following(&self) -> bool {
        self.anchor.is_none()
    }

    pub fn follow(&mut self) {
        self.anchor = None;
    }

    pub fn go_to_start(&mut self) {
        self.anchor = Some((0, 0));
    }

    /// Negative is up.
    pub fn scroll(&mut self, by: isize, look: &Look<'_>) {
        let (block, row) = self.anchor.unwrap_or(self.top);
        self.anchor = Some(if by < 0 {
            self.above((block.min(self.blocks.len()), row), by.unsigned_abs(), look)
        } else {
            (block, row + by as usize)
        });
    }

    pub fn view(&mut self, height: usize, look: &Look<'_>) -> Vec<Row> {
        let (mut block, mut row) = self.anchor.unwrap_or_else(|| self.above((self.blocks.len(), 0), height, look));
        let mut shown = Vec::new();
        while block < self.blocks.len() && shown.len() <= height {
            let rows = self.rows(block, look);
            let (length, is_first) = (rows.len(), shown.is_empty());
            shown.extend(rows.iter().skip(row).take(height + 1 - shown.len()).cloned());
            if is_first {
                self.top = (block, row);
            }
            (block, row) = (block + 1, row.saturating_sub(length));
        }
        if shown.len() <= height && self.anchor.take().is_some() {
            return self.view(height, look);
        }
        shown.truncate(height);
        if !self.query.is_empty() {
            shown
                .iter_mut()
                .for_each(|row| mark(row, &self.query.to_ascii_lowercase(), look.theme.bg("searchMatchBg")));
        }
        shown
    }

    /// For inline mode: the rows of the blocks that have become final, each given once.
    pub fn commit(&mut self, look: &Look<'_>, everything: bool) -> Vec<Row> {
        let mut rows = Vec::new();
        while self.committed < self.blocks.len() && (everything || !self.blocks[self.committed].live) {
            let own = self.rows(self.committed, look).to_vec();
            if self.blocks[self.committed].provisional && !everything {
                break;
            }
            rows.extend(own);
            self.committed += 1;
        }
        rows
    }

    /// Moves to a block that holds the query: the latest one, or with a `step` the next older (-1) or newer (1).
    pub fn search(&mut self, step: isize, look: &Look<'_>) -> bool {
        let query = self.query.to_ascii_lowercase();
        let holds =
            |at: &usize| !query.is_empty() && self.blocks[*at].card.text().to_ascii_lowercase().contains(&query);
        let from = self.found.filter(|_| step != 0).unwrap_or(self.blocks.len()).min(self.blocks.len());
        let found = if step > 0 { (from + 1..self.blocks.len()).find(holds) } else { (0..from).rfind(holds) };
        if found.is_some() || step == 0 {
            self.found = found;
            self.invalidate(true);
        }
        if let Some(at) = found {
            let row = self
                .rows(at, look)
                .iter()
                .position(|row| row.to_string().to_ascii_lowercase().contains(&query))
                .unwrap_or(0);
            self.anchor = Some(self.above((at, row), 2, look));
        }
        found.is_some()
    }

    pub fn end_search(&mut self) {
        self.query.clear();
    }
}

fn mark(row: &mut Row, query: &str, style: Style) {
    for span in std::mem::take(&mut row.spans) {
        let mut start = 0;
        for (at, _) in span.content.to_ascii_lowercase().match_indices(query) {
            row.spans.push(Span::styled(span.content[start..at].to_owned(), span.style));
            start = at + query.len();
            row.spans.push(Span::styled(span.content[at..start].to_owned(), span.style.patch(style)));
        }
        row.spans.push(Span::styled(span.content[start..].to_owned(), span.style));
    }
}
