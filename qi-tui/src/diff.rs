//! A unified diff as rows.

use qi::base::text;
use ratatui::text::Span;

use crate::look::Look;
use crate::wrap::{Row, indent, paragraph, span};

/// How many bytes of a line are drawn while folded.
const FOLDED_LINE: usize = 2000;

/// Each line has its number: in the old file for what went, in the new for the rest.
pub fn numbered(diff: &str, look: &Look<'_>) -> Vec<Row> {
    let (mut old, mut new, mut rows) = (0u64, 0u64, Vec::new());
    for line in qi::base::diff::body(diff) {
        let (number, color) = match line.bytes().next() {
            Some(b'@') if line.starts_with("@@ -") && line.ends_with(" @@") => {
                let start = |sign| {
                    line.split(' ')
                        .find_map(|range| range.strip_prefix(sign)?.split(',').next()?.parse::<u64>().ok())
                        .unwrap_or(1)
                };
                (old, new) = (start('-'), start('+'));
                rows.extend((!rows.is_empty()).then(|| span("   ⋮", look.theme.fg("dim")).into()));
                continue;
            }
            Some(b'-') => (old, "toolDiffRemoved"),
            Some(b'+') => (new, "toolDiffAdded"),
            Some(b' ') => (new, "muted"),
            _ if line == "\\ No newline at end of file" => continue,
            // Such as the note that the middle of a huge diff was left out.
            _ => {
                rows.extend(whole_or_marked(line, "warning", look));
                continue;
            }
        };
        (old, new) = (
            old.saturating_add((color != "toolDiffAdded").into()),
            new.saturating_add((color != "toolDiffRemoved").into()),
        );
        let gutter = span(&format!("{number:>4} "), look.theme.fg("dim"));
        let content = whole_or_marked(line, color, &look.narrower(gutter.width()));
        rows.extend(indent(content, &gutter, &Span::raw(" ".repeat(gutter.width()))));
    }
    rows
}

fn whole_or_marked(line: &str, color: &str, look: &Look<'_>) -> Vec<Row> {
    let shown = if look.expanded { line } else { text::head(line, FOLDED_LINE) };
    let mut rows = paragraph(shown, look.theme.fg(color), look.width);
    rows.extend((shown.len() < line.len()).then(|| look.more(line.len() - shown.len(), "byte")));
    rows
}
