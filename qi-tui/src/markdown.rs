//! Markdown as rows.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::Span;

use crate::look::Look;
use crate::table::Table;
use crate::wrap::{Row, indent, span, wrap};

/// Deeper quotes and lists are drawn at this depth.
const DEPTH_LIMIT: usize = 8;

fn parser(source: &str) -> Parser<'_> {
    Parser::new_ext(
        source,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS,
    )
}

/// How much of a growing text can no longer change: all before the last block that starts on a
/// finished line.
pub fn settled(source: &str) -> usize {
    let finished = &source[..source.rfind('\n').map_or(0, |end| end + 1)];
    let mut depth = 0;
    let mut last_start = 0;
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

/// A point in a text up to which its rows can no longer change: so many lines into one of its code
/// blocks.
#[derive(Clone, Copy)]
pub struct Mark {
    block: usize,
    lines: usize,
}

pub fn render(source: &str, look: &Look<'_>, base: Style) -> Vec<Row> {
    render_after(None, source, look, base).0
}

/// The rows that come after `start`. Also the last mark among them, and how many of them come
/// before it.
pub fn render_after(
    start: Option<Mark>,
    source: &str,
    look: &Look<'_>,
    base: Style,
) -> (Vec<Row>, Option<(Mark, usize)>) {
    let mut writer = Writer { styles: vec![base], start, ..Writer::new(look) };
    for event in parser(source) {
        writer.event(event);
    }
    writer.flush();
    (writer.rows, writer.reached)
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
    code_blocks: usize,
    start: Option<Mark>,
    reached: Option<(Mark, usize)>,
}

impl<'a> Writer<'a> {
    fn new(look: &'a Look<'a>) -> Self {
        Self {
            look,
            rows: Default::default(),
            inline: Default::default(),
            styles: Default::default(),
            margins: Default::default(),
            numbers: Default::default(),
            links: Default::default(),
            code: Default::default(),
            table: Default::default(),
            wants_gap: Default::default(),
            code_blocks: Default::default(),
            start: Default::default(),
            reached: Default::default(),
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn width(&self) -> usize {
        self.look
            .width
            .saturating_sub(
                self.margins.iter().take(DEPTH_LIMIT).map(|(_, rest)| rest.width()).sum(),
            )
            .max(1)
    }

    fn put(&mut self, mut rows: Vec<Row>) {
        if std::mem::take(&mut self.wants_gap) && (!self.rows.is_empty() || self.start.is_some()) {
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
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => match &mut self.code
            {
                Some((_, code)) => code.push_str(&text),
                None => self.text(&text, Style::new()),
            },
            Event::Code(code) => self.text(&code, theme.fg("mdCode")),
            // A model means its line breaks.
            Event::SoftBreak | Event::HardBreak => self.text("\n", Style::new()),
            Event::TaskListMarker(done) => {
                self.text(if done { "[x] " } else { "[ ] " }, theme.fg("muted"))
            }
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
            Tag::List(_)
                | Tag::Item
                | Tag::CodeBlock(_)
                | Tag::BlockQuote(_)
                | Tag::Table(_)
                | Tag::Heading { .. }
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
            Tag::BlockQuote(_) => {
                self.margins.push((span("│ ", theme.fg("border")), span("│ ", theme.fg("border"))))
            }
            Tag::List(first) => self.numbers.push(first),
            Tag::Item => {
                let number = self
                    .numbers
                    .last_mut()
                    .and_then(Option::as_mut)
                    .map(|number| std::mem::replace(number, number.saturating_add(1)));
                let marker = span(
                    &number.map_or("• ".into(), |number| format!("{number}. ")),
                    theme.fg("muted"),
                );
                self.margins.push((marker.clone(), Span::raw(" ".repeat(marker.width()))));
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                self.code =
                    Some((info.split([' ', ',']).next().unwrap_or_default().into(), String::new()))
            }
            Tag::CodeBlock(CodeBlockKind::Indented) => self.code = Some(Default::default()),
            Tag::Table(alignments) => self.table = Some(Table { alignments, rows: Vec::new() }),
            Tag::TableHead | Tag::TableRow => {
                if let Some(table) = &mut self.table {
                    table.rows.push(Vec::new());
                }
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
                if self.inline.iter().skip(start).map(|span| &*span.content).collect::<String>()
                    != target
                {
                    self.text(&format!(" ({target})"), self.look.theme.fg("dim"));
                }
                return;
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.inline);
                if let Some(row) = self.table.as_mut().and_then(|table| table.rows.last_mut()) {
                    row.push(cell);
                }
                return;
            }
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.flush();
                // An item with nothing in it still has its marker, which may be the whole answer:
                // `42.`
                if self.margins.len() <= DEPTH_LIMIT
                    && self.margins.last().is_some_and(|(first, rest)| first != rest)
                {
                    self.put(vec![Row::default()]);
                }
                self.margins.pop();
                return;
            }
            TagEnd::List(_) if self.numbers.pop().is_some() && !self.numbers.is_empty() => return,
            TagEnd::CodeBlock => {
                if let Some((language, code)) = self.code.take() {
                    self.code_block(&language, &code);
                }
            }
            TagEnd::Table => {
                if let Some(table) = self.table.take() {
                    self.put(table.draw(self.width(), self.look.theme));
                }
            }
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock | TagEnd::List(_) => {
                self.flush()
            }
            _ => return,
        }
        self.wants_gap = true;
    }

    fn code_block(&mut self, language: &str, code: &str) {
        let block = self.code_blocks;
        self.code_blocks += 1;
        let mut drawn = 0;
        if let Some(start) = self.start.filter(|start| block <= start.block) {
            // This uses up the gap and the markers, which are among the rows that the caller has
            // already.
            self.put(Vec::new());
            self.rows.clear();
            if block < start.block {
                return;
            }
            drawn = start.lines;
        }
        let theme = self.look.theme;
        let width = self.width().saturating_sub(2);
        let code = qi::internal::text::printable(code);
        let highlighter = self.look.highlighter;
        let margin = Span::raw("  ");
        let lacks_earlier_colors = highlighter.missed.get();
        let runs = highlighter.runs(language, &code);
        let lines: Vec<_> = code.lines().skip(drawn).collect();
        // The last line may still grow, and one without its colours must be drawn again.
        let settled = match (lacks_earlier_colors, highlighter.missed.get()) {
            (true, _) => 0,
            (_, true) => runs.len(),
            _ => (drawn + lines.len()).saturating_sub(1),
        };
        for (line, number) in lines.into_iter().zip(drawn..) {
            let plain = [(line.len(), "")];
            let mut start = 0;
            let spans = runs.get(number).map_or(&plain[..], |runs| runs).iter();
            let spans = spans.map(|(end, color)| {
                span(
                    line.get(std::mem::replace(&mut start, *end)..*end).unwrap_or_default(),
                    theme.fg(color),
                )
            });
            self.put(indent(wrap(&spans.collect::<Vec<_>>(), width), &margin, &margin));
            if number < settled {
                self.reached = Some((Mark { block, lines: number + 1 }, self.rows.len()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Dice, Stage};

    #[test]
    fn any_text_at_any_width_is_drawn_without_controls() {
        let parts = "word, ,\n,\n\n,# ,- ,1. ,> ,    \
                     ,```,```sh\n,`,**,~~,[,](x),![,|,|a|b|\n|-|-:|\n,---,<b>,- [x] \
                     ,界面,🎉,❤️,e\u{301},\t,\r,\x1b[2J,&#27;,\u{9b}";
        let parts: Vec<_> = parts.split(',').collect();
        let stage = Stage::new();
        let mut dice = Dice::default();
        for _ in 0..3000 {
            let source = dice.text(&parts, 30);
            let width = 1 + dice.below(60);
            let look = stage.look(width);
            assert!(source.is_char_boundary(settled(&source)));
            for row in render(&source, &look, Style::new()) {
                assert!(!row.to_string().contains(char::is_control), "{source:?}");
                assert!(width < 40 || row.width() <= width, "{source:?} at {width}");
            }
        }
    }
}
