//! Fitting styled text to a width. Everything that reaches the screen passes through [`span`].

use qi::internal::text;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

pub type Row = Line<'static>;

/// Text from anywhere, made harmless.
pub fn span(content: &str, style: Style) -> Span<'static> {
    Span::styled(text::printable(content).replace('\t', "    "), style)
}

/// One row of at most `width` cells, with a mark where it was cut.
pub fn clip(spans: Vec<Span<'static>>, width: usize) -> Row {
    let one_line = |span: Span<'static>| {
        if span.content.contains('\n') {
            Span::styled(span.content.replace('\n', " "), span.style)
        } else {
            span
        }
    };
    let mut row: Row = spans.into_iter().map(one_line).collect();
    if row.width() <= width {
        return row;
    }
    // By grapheme, since an emoji may be wider or narrower than its characters together.
    let mut room = width.saturating_sub(1);
    let spans = std::mem::take(&mut row.spans);
    if width > 0 {
        for mut span in spans {
            let mut graphemes = span.content.grapheme_indices(true);
            let cut = graphemes.find(|(_, grapheme)| {
                room.checked_sub(grapheme.width()).map(|rest| room = rest).is_none()
            });
            if let Some((at, _)) = cut {
                span.content = format!("{}…", &span.content[..at]).into();
                row.spans.push(span);
                break;
            }
            row.spans.push(span);
        }
    }
    row
}

/// Breaks at line ends and between words; inside a word only if it is too long, or is CJK.
pub fn wrap(spans: &[Span<'static>], width: usize) -> Vec<Row> {
    let width = width.max(1);
    let mut rows = vec![Row::default()];
    let mut used = 0;
    let mut put = |piece: &str, style: Style, fresh_row: bool| {
        if fresh_row {
            rows.push(Row::default());
        }
        let spans = &mut rows.last_mut().expect("there is always a row").spans;
        match spans.last_mut().filter(|last| last.style == style) {
            Some(last) => last.content.to_mut().push_str(piece),
            None => spans.push(Span::styled(piece.to_owned(), style)),
        }
    };
    for span in spans {
        for word in span.content.split_inclusive([' ', '\n']) {
            let (word, ends_line) =
                word.strip_suffix('\n').map_or((word, false), |word| (word, true));
            let needed = word.trim_end_matches(' ').width();
            let is_wide = !word.is_ascii() && needed > word.chars().count();
            if used + needed <= width || (needed <= width && !is_wide) {
                let fresh_row = needed > 0 && used + needed > width;
                used = if fresh_row { 0 } else { used };
                let word =
                    if used + word.width() > width { word.trim_end_matches(' ') } else { word };
                put(word, span.style, fresh_row);
                used +=
                    word.width().max(usize::from(needed == 0 && used < width && !word.is_empty()));
            } else {
                for grapheme in word.graphemes(true).filter(|grapheme| grapheme.width() <= width) {
                    let fresh_row = used + grapheme.width() > width;
                    if !(fresh_row && grapheme == " ") {
                        put(grapheme, span.style, fresh_row);
                        used = grapheme.width() + if fresh_row { 0 } else { used };
                    }
                }
            }
            if ends_line {
                put("", span.style, true);
                used = 0;
            }
        }
    }
    rows
}

pub fn paragraph(content: &str, style: Style, width: usize) -> Vec<Row> {
    wrap(&[span(content, style)], width)
}

/// Puts `first` in front of the first row and `rest` in front of the others.
pub fn indent(rows: Vec<Row>, first: &Span<'static>, rest: &Span<'static>) -> Vec<Row> {
    let prefixes = std::iter::once(first).chain(std::iter::repeat(rest));
    rows.into_iter()
        .zip(prefixes)
        .map(|(mut row, prefix)| {
            row.spans.insert(0, prefix.clone());
            row
        })
        .collect()
}

/// Gives a row a background from edge to edge.
pub fn fill(mut row: Row, style: Style, width: usize) -> Row {
    row.spans.push(Span::raw(" ".repeat(width.saturating_sub(row.width()))));
    for span in &mut row.spans {
        span.style = style.patch(span.style);
    }
    row
}

/// `left` and `right` at the two ends of a row. The left gives way first.
pub fn spread(left: Vec<Span<'static>>, right: Vec<Span<'static>>, width: usize) -> Row {
    let right = clip(right, width);
    let mut row = clip(left, width.saturating_sub(right.width() + 1));
    row.spans.push(Span::raw(" ".repeat(width.saturating_sub(row.width() + right.width()))));
    row.spans.extend(right.spans);
    row
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_row_is_too_wide_and_no_visible_character_is_lost() {
        let parts = [
            "a",
            "word",
            " ",
            "  ",
            "\n",
            "界面",
            "🎉",
            "❤️",
            "e\u{301}",
            "averyveryverylongword",
            "\t",
        ];
        let mut dice = crate::testing::Dice::default();
        for _ in 0..2000 {
            let source = dice.text(&parts, 20);
            let width = 2 + dice.below(20);
            assert!(
                clip(vec![span(&source, Style::new())], width).width() <= width,
                "{source:?} at {width}"
            );
            let rows = paragraph(&source, Style::new(), width);
            let visible = |text: String| text.split_whitespace().collect::<String>();
            assert!(rows.iter().all(|row| row.width() <= width), "{source:?} at {width}");
            assert_eq!(visible(rows.iter().map(ToString::to_string).collect()), visible(source));
        }
    }
}
