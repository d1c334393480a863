//! A diff as rows.

use qi::internal::text;
use qi::protocol::{Diff, LineKind};
use ratatui::text::Span;

use crate::look::Look;
use crate::wrap::{Row, indent, paragraph, span};

/// How many bytes of a line are drawn while folded.
const FOLDED_LINE: usize = 2000;

/// Each line has its number: in the old file for what went, in the new for the rest.
pub fn numbered(diff: &Diff, look: &Look<'_>) -> Vec<Row> {
    let mut rows: Vec<_> =
        diff.notes.iter().flat_map(|note| whole_or_marked(note, "warning", look)).collect();
    for (at, hunk) in diff.hunks.iter().enumerate() {
        if at > 0 {
            rows.push(span("   ⋮", look.theme.fg("dim")).into());
        }
        let mut old = hunk.old.start;
        let mut new = hunk.new.start;
        for line in &hunk.lines {
            old =
                old.saturating_add(matches!(line.kind, LineKind::Same | LineKind::Removed).into());
            new = new.saturating_add(matches!(line.kind, LineKind::Same | LineKind::Added).into());
            let (number, color) = match line.kind {
                LineKind::Removed => (old, "toolDiffRemoved"),
                LineKind::Added => (new, "toolDiffAdded"),
                LineKind::Same => (new, "muted"),
                LineKind::Gap => {
                    rows.extend(whole_or_marked(&line.marked(), "warning", look));
                    continue;
                }
            };
            let gutter = span(&format!("{number:>4} "), look.theme.fg("dim"));
            let content = whole_or_marked(&line.marked(), color, &look.narrower(gutter.width()));
            rows.extend(indent(content, &gutter, &Span::raw(" ".repeat(gutter.width()))));
        }
    }
    rows
}

fn whole_or_marked(line: &str, color: &str, look: &Look<'_>) -> Vec<Row> {
    let shown = if look.expanded { line } else { text::head(line, FOLDED_LINE) };
    let mut rows = paragraph(shown, look.theme.fg(color), look.width);
    rows.extend((shown.len() < line.len()).then(|| look.more(line.len() - shown.len(), "byte")));
    rows
}
