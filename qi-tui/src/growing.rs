//! Drawing text that is still arriving. Rows that can no longer change are kept, so a frame lays
//! out only the end.

use ratatui::style::Style;

use crate::look::Look;
use crate::markdown::{self, Mark};
use crate::wrap::Row;

/// How much of a growing text has been drawn for good.
#[derive(Clone, Copy, Default)]
pub struct Settled {
    pub rows: usize,
    bytes: usize,
    /// How far those rows reach into a code block that comes after the bytes.
    mark: Option<Mark>,
}

impl Settled {
    /// Adds the rest of an answer to its settled rows.
    pub fn extend_answer(&mut self, rows: &mut Vec<Row>, text: &str, look: &Look<'_>) {
        let rest = &text[self.bytes..];
        let (done, open) = rest.split_at(markdown::settled(rest));
        if !done.trim().is_empty() {
            self.draw(rows, done, look);
            rows.push(Row::default());
            if look.highlighter.missed.get() {
                return rows.extend(markdown::render(open, look, Style::new()));
            }
            *self = Self { rows: rows.len(), bytes: self.bytes + done.len(), mark: None };
        }
        self.draw(rows, open, look);
    }

    fn draw(&mut self, rows: &mut Vec<Row>, source: &str, look: &Look<'_>) {
        let (more, reached) = markdown::render_after(self.mark, source, look, Style::new());
        if let Some((mark, count)) = reached {
            self.mark = Some(mark);
            self.rows = rows.len() + count;
        }
        rows.extend(more);
    }

    /// The same for thinking, of which every finished line is settled.
    pub fn extend_thinking(&mut self, rows: &mut Vec<Row>, text: &str, look: &Look<'_>) {
        let mut rest = &text.trim()[self.bytes..];
        if let Some((done, open)) = rest.rsplit_once('\n') {
            rows.extend(look.thinking(done));
            self.rows = rows.len();
            self.bytes = self.bytes + done.len() + 1;
            rest = open;
        }
        rows.extend(look.thinking(rest));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Dice, Stage};

    type Extend = fn(&mut Settled, &mut Vec<Row>, &str, &Look<'_>);

    /// The rows once `text` has arrived in pieces, and the most that one piece had drawn.
    fn stream(
        text: &str,
        extend: Extend,
        look: &Look<'_>,
        dice: &mut Dice,
    ) -> (Vec<String>, usize) {
        let mut settled = Settled::default();
        let mut rows = Vec::new();
        let mut arrived = 0;
        let mut most = 0;
        while arrived < text.len() {
            arrived = text.ceil_char_boundary(arrived + 1 + dice.below(12));
            let kept = settled.rows;
            rows.truncate(kept);
            extend(&mut settled, &mut rows, &text[..arrived], look);
            most = most.max(rows.len() - kept);
        }
        (rows.iter().map(ToString::to_string).collect(), most)
    }

    #[test]
    fn a_long_block_comes_out_as_if_drawn_whole_and_only_its_end_is_drawn_again() {
        let stage = Stage::new();
        let mut dice = Dice::default();
        let look = stage.look(30);
        let lines = |margin: &str| {
            (0..60).map(|at| format!("{margin}{}\n", "界 word ".repeat(at % 7))).collect::<String>()
        };
        let texts = [
            format!("Before\n\n```\n{}```\n\nBetween\n\n~~~\n{}~~~\nAfter\n", lines(""), lines("")),
            format!(
                "1. First\n   ```\n{}   ```\n2. Second\n   ```\n{}   ```\n",
                lines("   "),
                lines("   ")
            ),
            format!("> ```\n{}> ```\n> Quoted\n", lines("> ")),
        ];
        for text in texts.iter().cycle().take(30) {
            let cases: [(Extend, _); 2] = [
                (Settled::extend_answer, markdown::render(text, &look, Style::new())),
                (Settled::extend_thinking, look.thinking(text.trim())),
            ];
            for (extend, whole) in cases {
                let (rows, most) = stream(text, extend, &look, &mut dice);
                assert_eq!(rows, whole.iter().map(ToString::to_string).collect::<Vec<_>>());
                assert!(most < 16, "{most} rows were drawn for one piece");
            }
        }
    }
}
