//! Markdown as rows.

use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::Span;

use crate::cards::Look;
use crate::wrap::{Row, indent, span, wrap};

/// Deeper quotes and lists are drawn at this depth.
const DEPTH_LIMIT: usize = 8;

fn parser(source: &str) -> Parser<'_> {
    Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS)
}

/// How much of a growing text can no longer change: all before the last block that starts on a finished line.
pub fn settled(source: &str) -> usize {
    let finished = &source[..source.rfind('\n').map_or(0, |end| end + 1)];
    let (mut depth, mut last_start) = (0, 0);
    for (event, range) in parser(finished).into_offset_iter() {
        match event {
            Event::Start(_) => {
                last_start = if depth == 0 { range.start } else { last_start };
                depth += 1;
            }
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    source[..last_start].rfind('\n').map_or(0, |end| end + 1)
}

pub fn render(source: &str, look: &Look<'_>, base: Style) -> Vec<Row> {
    let mut writer = Writer { look, styles: vec![base], ..Writer::new(look) };
    parser(source).for_each(|event| writer.event(event));
    writer.flush();
    writer.rows
}

struct Table {
    alignments: Vec<Alignment>,
    rows: Vec<Vec<Vec<Span<'static>>>>,
}

struct Writer<'a> {
    look: &'a Look<'a>,
    rows: Vec<Row>,
    inline: Vec<Span<'static>>,
    styles: Vec<Style>,
    /// For each open quote or item: what goes before its next row, and before those after it.
    margins: Vec<(Span<'static>, Span<'static>)>,
    numbers: Vec<Option<u64>>,
    links: Vec<(String, usize)>,
    code: Option<(String, String)>,
    table: Option<Table>,
    wants_gap: bool,
}

impl<'a> Writer<'a> {
    fn new(look: &'a Look<'a>) -> Self {
        let (rows, inline, styles, margins, numbers, links) = Default::default();
        Self { look, rows, inline, styles, margins, numbers, links, code: None, table: None, wants_gap: false }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn width(&self) -> usize {
        self.look.width.saturating_sub(self.margins.iter().take(DEPTH_LIMIT).map(|(_, rest)| rest.width()).sum()).max(1)
    }

    fn put(&mut self, mut rows: Vec<Row>) {
        if std::mem::take(&mut self.wants_gap) && !self.rows.is_empty() {
            self.rows.push(Row::default());
        }
        for (first, rest) in self.margins.iter_mut().take(DEPTH_LIMIT).rev() {
            rows = indent(rows, &std::mem::replace(first, rest.clone()), rest);
        }
        self.rows.extend(rows);
    }

    fn flush(&mut self) {
        if !self.inline.is_empty() {
            let rows = wrap(&std::mem::take(&mut self.inline), self.width());
            self.put(rows);
        }
    }

    fn text(&mut self, text: &str, style: Style) {
        self.inline.push(span(text, self.style().patch(style)));
    }

    fn event(&mut self, event: Event<'_>) {
        let theme = self.look.theme;
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => match &mut self.code {
                Some((_, code)) => code.push_str(&text),
                None => self.text(&text, Style::new()),
            },
            Event::Code(code) => self.text(&code, theme.fg("mdCode")),
            // A model means its line breaks.
            Event::SoftBreak | Event::HardBreak => self.text("\n", Style::new()),
            Event::TaskListMarker(done) => self.text(if done { "[x] " } else { "[ ] " }, theme.fg("muted")),
            Event::Rule => {
                self.flush();
                self.put(vec![span(&"─".repeat(self.width()), theme.fg("border")).into()]);
                self.wants_gap = true;
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        let theme = self.look.theme;
        if matches!(
            tag,
            Tag::List(_) | Tag::Item | Tag::CodeBlock(_) | Tag::BlockQuote(_) | Tag::Table(_) | Tag::Heading { .. }
        ) {
            self.flush();
        }
        let mut style = Style::new();
        match tag {
            Tag::Heading { .. } => style = theme.fg("mdHeading").bold(),
            Tag::Strong => style = style.bold(),
            Tag::Emphasis => style = style.italic(),
            Tag::Strikethrough => style = style.crossed_out(),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.to_string(), self.inline.len()));
                style = theme.fg("mdLink").underlined();
            }
            Tag::BlockQuote(_) => self.margins.push((span("│ ", theme.fg("border")), span("│ ", theme.fg("border")))),
            Tag::List(first) => self.numbers.push(first),
            Tag::Item => {
                let number = self
                    .numbers
                    .last_mut()
                    .and_then(Option::as_mut)
                    .map(|number| std::mem::replace(number, number.saturating_add(1)));
                let marker = span(&number.map_or("• ".into(), |number| format!("{number}. ")), theme.fg("muted"));
                self.margins.push((marker.clone(), Span::raw(" ".repeat(marker.width()))));
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                self.code = Some((info.split([' ', ',']).next().unwrap_or_default().into(), String::new()))
            }
            Tag::CodeBlock(CodeBlockKind::Indented) => self.code = Some(Default::default()),
            Tag::Table(alignments) => self.table = Some(Table { alignments, rows: Vec::new() }),
            Tag::TableHead | Tag::TableRow => {
                self.table.iter_mut().for_each(|table| table.rows.push(Vec::new()));
                style = if matches!(tag, Tag::TableHead) { style.bold() } else { style };
            }
            _ => {}
        }
        self.styles.push(self.style().patch(style));
    }

    fn end(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Link | TagEnd::Image => {
                let (target, start) = self.links.pop().unwrap_or_default();
                if self.inline.iter().skip(start).map(|span| &*span.content).collect::<String>() != target {
                    self.text(&format!(" ({target})"), self.look.theme.fg("dim"));
                }
                return;
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.inline);
                return self
                    .table
                    .iter_mut()
                    .filter_map(|table| table.rows.last_mut())
                    .for_each(|row| row.push(cell.clone()));
            }
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.flush();
                self.margins.pop();
                return;
            }
            TagEnd::List(_) if self.numbers.pop().is_some() && !self.numbers.is_empty() => return,
            TagEnd::CodeBlock => {
                self.code.take().into_iter().for_each(|(language, code)| self.code_block(&language, &code))
            }
            TagEnd::Table => self.table.take().into_iter().for_each(|table| self.draw_table(&table)),
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock | TagEnd::List(_) => self.flush(),
            _ => return,
        }
        self.wants_gap = true;
    }

    fn code_block(&mut self, language: &str, code: &str) {
        let (theme, width, code) = (self.look.theme, self.width().saturating_sub(2), qi::base::text::printable(code));
        let runs = self.look.highlighter.runs(language, &code);
        let rows = code.lines().enumerate().flat_map(|(number, line)| {
            let plain = [(line.len(), "")];
            let mut start = 0;
            let spans = runs.get(number).map_or(&plain[..], |runs| runs).iter();
            let spans = spans.map(|(end, color)| {
                span(line.get(std::mem::replace(&mut start, *end)..*end).unwrap_or_default(), theme.fg(color))
            });
            wrap(&spans.collect::<Vec<_>>(), width)
        });
        let margin = Span::raw("  ");
        self.put(indent(rows.collect(), &margin, &margin));
    }

    fn draw_table(&mut self, table: &Table) {
        let natural = |column: usize| {
            table.rows.iter().filter_map(|row| Some(row.get(column)?.iter().map(Span::width).sum())).max().unwrap_or(0)
        };
        let natural: Vec<usize> = (0..table.alignments.len()).map(natural).collect();
        let room = self.width().saturating_sub(3 * natural.len().saturating_sub(1));
        // The widest columns give way first.
        let cap = (2..=room.max(2))
            .take_while(|cap| natural.iter().map(|width| *width.min(cap)).sum::<usize>() <= room)
            .last()
            .unwrap_or(2);
        let widths: Vec<_> = natural.iter().map(|width| *width.min(&cap)).collect();
        let (border, mut rows) = (self.look.theme.fg("border"), Vec::new());
        for (number, row) in table.rows.iter().enumerate() {
            let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, width)| wrap(cell, *width)).collect();
            for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let mut spans = Vec::new();
                for ((cell, width), alignment) in cells.iter().zip(&widths).zip(&table.alignments) {
                    let content = cell.get(line).cloned().unwrap_or_default();
                    let spare = width.saturating_sub(content.width());
                    let before = [(Alignment::Right, spare), (Alignment::Center, spare / 2)]
                        .iter()
                        .find(|(kind, _)| kind == alignment)
                        .map_or(0, |(_, cells)| *cells);
                    spans.push(span(&" ".repeat(before), Style::new()));
                    spans.extend(content.spans);
                    spans.extend([span(&" ".repeat(spare - before), Style::new()), span(" │ ", border)]);
                }
                spans.pop();
                rows.push(spans.into());
            }
            if number == 0 {
                rows.push(
                    span(&widths.iter().map(|width| "─".repeat(*width)).collect::<Vec<_>>().join("─┼─"), border).into(),
                );
            }
        }
        self.put(rows);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::highlight::Highlighter;
    use crate::testing::Dice;
    use crate::theme::Theme;

    #[test]
    fn any_text_at_any_width_is_drawn_without_controls() {
        let parts = "word, ,\n,\n\n,# ,- ,1. ,> ,    ,```,```sh\n,`,**,~~,[,](x),![,|,|a|b|\n|-|-:|\n,---,<b>,- [x] ,\
                     界面,🎉,❤️,e\u{301},\t,\r,\x1b[2J,&#27;,\u{9b}";
        let parts: Vec<_> = parts.split(',').collect();
        let (theme, highlighter, mut dice) = (Theme::default(), Highlighter::new(Default::default()), Dice::default());
        for _ in 0..3000 {
            let (source, width) = (dice.text(&parts, 30), 1 + dice.below(60));
            let look = Look {
                theme: &theme,
                highlighter: &highlighter,
                views: None,
                width,
                expanded: false,
                hidden_thinking: None,
                expand_key: "",
            };
            assert!(source.is_char_boundary(settled(&source)));
            for row in render(&source, &look, Style::new()) {
                assert!(!row.to_string().contains(char::is_control), "{source:?}");
                assert!(width < 40 || row.width() <= width, "{source:?} at {width}");
            }
        }
    }
}
