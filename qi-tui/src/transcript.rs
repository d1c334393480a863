//! The conversation on screen: its cards, which rows of them are in view, and search.
//!
//! Only cards in view are drawn, and the view is held by a card and not by a count of rows. So a
//! long conversation costs no more than a short one, and the view stays put while text arrives
//! below it.

use qi::protocol::ItemId;
use ratatui::style::Style;
use ratatui::text::Span;

use crate::cards::Card;
use crate::growing::Settled;
use crate::look::Look;
use crate::wrap::Row;

/// How many cards keep their rows.
const REMEMBERED: usize = 300;

pub struct Block {
    pub card: Card,
    /// The front end's own notes show no item.
    item: Option<ItemId>,
    /// Whether it is still changing.
    pub live: bool,
    rows: Option<Vec<Row>>,
    /// Whether the rows lack something that will come, such as syntax colours.
    provisional: bool,
    settled: Settled,
    stale: bool,
}

impl Block {
    fn invalidate(&mut self) {
        self.stale = true;
        self.settled = Settled::default();
    }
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
    /// The current match. Its block is shown unfolded.
    found: Option<Spot>,
}

impl Transcript {
    pub fn push(&mut self, card: Card, item: Option<ItemId>, live: bool) {
        self.blocks.push(Block {
            card,
            item,
            live,
            rows: None,
            provisional: false,
            settled: Settled::default(),
            stale: false,
        });
    }

    /// The items that change are among the last.
    fn position(&self, item: ItemId) -> Option<usize> {
        self.blocks.iter().rposition(|block| block.item == Some(item))
    }

    pub fn update(&mut self, item: ItemId, live: bool, change: impl FnOnce(&mut Card)) {
        let Some(at) = self.position(item) else { return };
        let block = &mut self.blocks[at];
        change(&mut block.card);
        block.live = live;
        block.stale = true;
        if !live {
            block.settled = Settled::default();
        }
    }

    /// The view stays where it is, for the text that takes the item's place.
    pub fn remove(&mut self, item: ItemId) {
        if let Some(at) = self.position(item) {
            self.blocks.remove(at);
        }
    }

    fn change_drawn(&mut self, change: impl Fn(&mut Block)) {
        for at in &self.drawn {
            if let Some(block) = self.blocks.get_mut(*at) {
                change(block);
            }
        }
    }

    /// Has everything drawn again.
    pub fn invalidate(&mut self) {
        self.change_drawn(Block::invalidate);
    }

    /// Has what was provisional drawn again.
    pub fn complete(&mut self) {
        self.change_drawn(|block| block.stale |= block.provisional);
    }

    /// Has the cards drawn again that may be an extension's work.
    pub fn refresh(&mut self) {
        self.change_drawn(|block| {
            block.stale |= matches!(block.card, Card::Tool { .. } | Card::Custom { .. })
        });
    }

    /// A block's rows, with the empty one that sets it off from the block before.
    fn rows(&mut self, at: usize, look: &Look<'_>) -> &[Row] {
        let is_terse = |block: &Block| {
            matches!(block.card, Card::Tool { .. } | Card::Child { .. } | Card::Note(..))
        };
        let kind = |block: &Block| matches!(block.card, Card::Note(..));
        let joined = at == 0
            || self.blocks[at - 1..=at]
                .iter()
                .all(|block| is_terse(block) && kind(block) == kind(&self.blocks[at]));
        if self.blocks[at].rows.is_none() {
            look.highlighter.make_room();
            self.drawn.push(at);
            if self.drawn.len() > REMEMBERED {
                let oldest = self.drawn.remove(0);
                if let Some(block) = self.blocks.get_mut(oldest) {
                    block.rows = None;
                    block.settled = Settled::default();
                }
            }
        }
        let is_found = self.found.is_some_and(|(block, _)| block == at);
        let look =
            if is_found { Look { expanded: true, hidden_thinking: None, ..*look } } else { *look };
        let block = &mut self.blocks[at];
        let ticks = block.live && matches!(block.card, Card::Tool { .. });
        if std::mem::take(&mut block.stale) || block.rows.is_none() || ticks {
            look.highlighter.missed.set(false);
            let mut rows = block.rows.take().unwrap_or_default();
            rows.truncate(block.settled.rows);
            rows.extend((rows.is_empty() && !joined).then(Row::default));
            match &block.card {
                Card::Answer(text) if block.live => {
                    block.settled.extend_answer(&mut rows, text, &look)
                }
                Card::Thinking(text) if block.live && look.hidden_thinking.is_none() => {
                    block.settled.extend_thinking(&mut rows, text, &look)
                }
                card => rows.extend(card.draw(&look)),
            }
            block.rows = Some(rows);
            block.provisional = look.highlighter.missed.get();
        }
        block.rows.as_deref().unwrap_or_default()
    }

    /// The spot `count` rows above `from`, or the very first.
    fn above(&mut self, (mut block, mut row): Spot, mut count: usize, look: &Look<'_>) -> Spot {
        while count > row && block > self.committed {
            count -= row;
            block -= 1;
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

    /// A negative distance scrolls up.
    pub fn scroll(&mut self, by: isize, look: &Look<'_>) {
        let (block, row) = self.anchor.unwrap_or(self.top);
        self.anchor = Some(if by < 0 {
            self.above((block.min(self.blocks.len()), row), by.unsigned_abs(), look)
        } else {
            (block, row + by as usize)
        });
    }

    pub fn view(&mut self, height: usize, look: &Look<'_>) -> Vec<Row> {
        let (mut block, mut row) =
            self.anchor.unwrap_or_else(|| self.above((self.blocks.len(), 0), height, look));
        let mut shown = Vec::new();
        let mut current = None;
        while block < self.blocks.len() && shown.len() <= height {
            if let Some((_, found)) = self.found.filter(|(found, _)| *found == block) {
                current = (shown.len() + found).checked_sub(row);
            }
            let rows = self.rows(block, look);
            let length = rows.len();
            let is_first = shown.is_empty();
            shown.extend(rows.iter().skip(row).take(height + 1 - shown.len()).cloned());
            if is_first {
                self.top = (block, row);
            }
            block += 1;
            row = row.saturating_sub(length);
        }
        if shown.len() <= height && self.anchor.take().is_some() {
            return self.view(height, look);
        }
        shown.truncate(height);
        if !self.query.is_empty() {
            let style = look.theme.bg("searchMatchBg");
            for (at, row) in shown.iter_mut().enumerate() {
                let style = if current == Some(at) { style.bold().underlined() } else { style };
                mark(row, &self.query.to_ascii_lowercase(), style);
            }
        }
        shown
    }

    /// For inline mode: the rows of the blocks that have become final, each given once.
    pub fn commit(&mut self, look: &Look<'_>, everything: bool) -> Vec<Row> {
        let mut rows = Vec::new();
        while self.committed < self.blocks.len()
            && (everything || !self.blocks[self.committed].live)
        {
            let own = self.rows(self.committed, look).to_vec();
            if self.blocks[self.committed].provisional && !everything {
                break;
            }
            rows.extend(own);
            self.committed += 1;
        }
        rows
    }

    /// Moves to a row that holds the query: the latest one, or with a `step` the next older (-1) or
    /// newer (1).
    pub fn search(&mut self, step: isize, look: &Look<'_>) -> bool {
        let query = self.query.to_ascii_lowercase();
        let count = self.blocks.len();
        let from = self.found.filter(|(block, _)| step != 0 && *block < count);
        let nearby = from.and_then(|(block, row)| {
            let rows = self.matching_rows(block, &query, look).into_iter();
            let next = if step > 0 {
                rows.filter(|at| *at > row).min()
            } else {
                rows.filter(|at| *at < row).max()
            };
            Some((block, next?))
        });
        let found = nearby.or_else(|| {
            let holds = |at: &usize| {
                !query.is_empty()
                    && self.blocks[*at].card.text().to_ascii_lowercase().contains(&query)
            };
            let from = from.map_or(count, |(block, _)| block);
            let block =
                if step > 0 { (from + 1..count).find(holds) } else { (0..from).rfind(holds) }?;
            self.set_found(Some((block, 0)));
            let rows = self.matching_rows(block, &query, look);
            Some((block, if step > 0 { rows.first() } else { rows.last() }.copied().unwrap_or(0)))
        });
        if found.is_some() || step == 0 {
            self.set_found(found);
        }
        if let Some(spot) = found {
            self.anchor = Some(self.above(spot, 2, look));
        }
        found.is_some()
    }

    fn matching_rows(&mut self, block: usize, query: &str, look: &Look<'_>) -> Vec<usize> {
        let rows = self.rows(block, look).iter().enumerate();
        rows.filter(|(_, row)| row.to_string().to_ascii_lowercase().contains(query))
            .map(|(at, _)| at)
            .collect()
    }

    /// Unfolds the block of a match, and folds that of the one before.
    pub fn set_found(&mut self, found: Option<Spot>) {
        let [old, new] = [std::mem::replace(&mut self.found, found), found]
            .map(|spot| spot.map(|(block, _)| block));
        if old != new {
            for at in [old, new].into_iter().flatten() {
                if let Some(block) = self.blocks.get_mut(at) {
                    block.invalidate();
                }
            }
        }
    }

    pub fn end_search(&mut self) {
        self.query.clear();
    }
}

/// A match may run across spans, as it does in highlighted code.
fn mark(row: &mut Row, query: &str, style: Style) {
    let text = row.to_string().to_ascii_lowercase();
    let edges: Vec<_> =
        text.match_indices(query).flat_map(|(at, _)| [at, at + query.len()]).collect();
    let mut offset = 0;
    for span in std::mem::take(&mut row.spans) {
        let mut start = offset;
        let end = offset + span.content.len();
        while start < end {
            let passed = edges.partition_point(|edge| *edge <= start);
            let stop = edges.get(passed).map_or(end, |edge| end.min(*edge));
            let style = if passed % 2 == 1 { span.style.patch(style) } else { span.style };
            row.spans
                .push(Span::styled(span.content[start - offset..stop - offset].to_owned(), style));
            start = stop;
        }
        offset = end;
    }
}
