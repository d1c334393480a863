//! A Markdown table as rows.

use pulldown_cmark::Alignment;
use ratatui::style::Style;
use ratatui::text::Span;

use crate::theme::Theme;
use crate::wrap::{Row, span, wrap};

/// No column is squeezed to fewer cells than this.
const NARROWEST: usize = 4;

type Cell = Vec<Span<'static>>;

pub struct Table {
    pub alignments: Vec<Alignment>,
    /// The header is the first.
    pub rows: Vec<Vec<Cell>>,
}

impl Table {
    pub fn draw(&self, width: usize, theme: &Theme) -> Vec<Row> {
        let natural = |column: usize| {
            self.rows
                .iter()
                .filter_map(|row| Some(row.get(column)?.iter().map(Span::width).sum()))
                .max()
                .unwrap_or(0)
        };
        let natural: Vec<usize> = (0..self.alignments.len()).map(natural).collect();
        let room = width.saturating_sub(3 * natural.len().saturating_sub(1));
        // The widest columns give way first.
        let fits = |cap: &usize| natural.iter().map(|width| *width.min(cap)).sum::<usize>() <= room;
        let Some(cap) = (NARROWEST..=room.max(NARROWEST)).take_while(fits).last() else {
            return self.records(width, theme);
        };
        let widths: Vec<_> = natural.iter().map(|width| *width.min(&cap)).collect();
        let border = theme.fg("border");
        let mut rows = Vec::new();
        for (number, row) in self.rows.iter().enumerate() {
            let cells: Vec<_> =
                row.iter().zip(&widths).map(|(cell, width)| wrap(cell, *width)).collect();
            for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let mut spans = Vec::new();
                for ((cell, width), alignment) in cells.iter().zip(&widths).zip(&self.alignments) {
                    let content = cell.get(line).cloned().unwrap_or_default();
                    let spare = width.saturating_sub(content.width());
                    let before = [(Alignment::Right, spare), (Alignment::Center, spare / 2)]
                        .iter()
                        .find(|(kind, _)| kind == alignment)
                        .map_or(0, |(_, cells)| *cells);
                    spans.push(span(&" ".repeat(before), Style::new()));
                    spans.extend(content.spans);
                    spans.extend([
                        span(&" ".repeat(spare - before), Style::new()),
                        span(" │ ", border),
                    ]);
                }
                spans.pop();
                rows.push(spans.into());
            }
            if number == 0 {
                rows.push(
                    span(
                        &widths
                            .iter()
                            .map(|width| "─".repeat(*width))
                            .collect::<Vec<_>>()
                            .join("─┼─"),
                        border,
                    )
                    .into(),
                );
            }
        }
        rows
    }

    /// Draws a table whose columns cannot stand side by side, with each row as lines of
    /// `header: value`.
    fn records(&self, width: usize, theme: &Theme) -> Vec<Row> {
        let Some((header, body)) = self.rows.split_first() else { return Vec::new() };
        if body.is_empty() {
            return header.iter().flat_map(|name| wrap(name, width)).collect();
        }
        let colon = [span(": ", theme.fg("border"))];
        let field =
            |(name, value): (&Cell, &Cell)| wrap(&[&name[..], &colon, value].concat(), width);
        let records =
            body.iter().map(|row| header.iter().zip(row).flat_map(field).collect::<Vec<_>>());
        records.collect::<Vec<_>>().join(&Row::default())
    }
}
