//! What decides how things are drawn, and the small shapes that many of them share.

use std::collections::BTreeMap;

use qi::internal::terminal::Views;
use qi::internal::text;
use qi::protocol::Piece;
use ratatui::style::Style;

use crate::highlight::Highlighter;
use crate::markdown;
use crate::theme::Theme;
use crate::wrap::{Row, clip, indent, paragraph, span, wrap};

#[derive(Clone, Copy)]
pub struct Look<'a> {
    pub theme: &'a Theme,
    pub highlighter: &'a Highlighter,
    pub views: Option<&'a Views>,
    pub tool_labels: &'a BTreeMap<String, String>,
    pub width: usize,
    pub expanded: bool,
    /// What stands for thinking while it is hidden.
    pub hidden_thinking: Option<&'a str>,
    pub expand_key: &'a str,
}

impl Look<'_> {
    pub fn thinking(&self, text: &str) -> Vec<Row> {
        paragraph(text, self.theme.fg("thinkingText").italic(), self.width)
    }

    pub fn narrower(&self, by: usize) -> Self {
        Self { width: self.width.saturating_sub(by).max(1), ..*self }
    }

    pub fn pieces(&self, pieces: &[Piece]) -> Vec<Row> {
        let draw = |piece: &Piece| match piece {
            Piece::Markdown { markdown } => markdown::render(markdown, self, Style::new()),
            Piece::Line(runs) => wrap(
                &runs
                    .iter()
                    .map(|(run, color)| {
                        span(run, self.theme.fg(color.as_deref().unwrap_or_default()))
                    })
                    .collect::<Vec<_>>(),
                self.width,
            ),
        };
        pieces.iter().flat_map(draw).collect()
    }

    pub fn more(&self, hidden: usize, unit: &str) -> Row {
        clip(
            vec![span(
                &format!("… {} more ({})", text::count(hidden, unit), self.expand_key),
                self.theme.fg("dim"),
            )],
            self.width,
        )
    }

    pub fn fold(&self, mut rows: Vec<Row>, limit: usize) -> Vec<Row> {
        if !self.expanded && rows.len() > limit + 1 {
            let hidden = rows.split_off(limit).len();
            rows.push(self.more(hidden, "line"));
        }
        rows
    }

    pub fn inset(&self, rows: Vec<Row>) -> Vec<Row> {
        let bar = span("│ ", self.theme.fg("border"));
        indent(rows, &bar, &bar)
    }
}
