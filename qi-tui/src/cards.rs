//! The things in a transcript, and how each is drawn.

use std::time::Instant;

use qi::base::text;
use qi::engine::ui::{Piece, Views};
use qi::event::{Agent, Stop};
use qi::frontend::describe;
use qi::message::{ToolCall, ToolResult};
use qi::session::export::subject;
use ratatui::style::Style;
use ratatui::text::Span;
use serde_json::{Value, json};

use crate::highlight::Highlighter;
use crate::markdown;
use crate::theme::Theme;
use crate::wrap::{Row, clip, fill, indent, paragraph, span, spread, wrap};

const FOLDED_OUTPUT: usize = 5;
const FOLDED_DIFF: usize = 24;
const FOLDED_PROMPT: usize = 20;

/// All that decides how something is drawn.
#[derive(Clone, Copy)]
pub struct Look<'a> {
    pub theme: &'a Theme,
    pub highlighter: &'a Highlighter,
    pub views: Option<&'a dyn Views>,
    pub width: usize,
    pub expanded: bool,
    /// What stands for thinking while it is hidden.
    pub hidden_thinking: Option<&'a str>,
    pub expand_key: &'a str,
}

pub enum Card {
    User(String),
    Answer(String),
    Thinking(String),
    Tool {
        call: ToolCall,
        output: String,
        started: Instant,
        result: Option<Box<ToolResult>>,
    },
    Child {
        agent: Agent,
        steps: Vec<String>,
        ending: Option<(Stop, String)>,
    },
    Summary {
        title: &'static str,
        text: String,
    },
    /// A line from qi, in one of the theme's colours.
    Note(&'static str, String),
    /// An extension's `entry` or `message`.
    Custom {
        kind: &'static str,
        name: String,
        entry: Value,
        text: String,
    },
}

impl Look<'_> {
    pub fn narrower(&self, by: usize) -> Self {
        Self { width: self.width.saturating_sub(by).max(1), ..*self }
    }

    pub fn pieces(&self, pieces: &[Piece]) -> Vec<Row> {
        let draw = |piece: &Piece| match piece {
            Piece::Markdown { markdown } => markdown::render(markdown, self, Style::new()),
            Piece::Line(runs) => wrap(
                &runs
                    .iter()
                    .map(|(run, color)| span(run, self.theme.fg(color.as_deref().unwrap_or_default())))
                    .collect::<Vec<_>>(),
                self.width,
            ),
        };
        pieces.iter().flat_map(draw).collect()
    }

    fn more(&self, hidden: usize) -> Row {
        clip(
            vec![span(&format!("… {} more ({})", text::count(hidden, "line"), self.expand_key), self.theme.fg("dim"))],
            self.width,
        )
    }

    fn fold(&self, mut rows: Vec<Row>, limit: usize) -> Vec<Row> {
        if !self.expanded && rows.len() > limit + 1 {
            let hidden = rows.split_off(limit).len();
            rows.push(self.more(hidden));
        }
        rows
    }

    fn inset(&self, rows: Vec<Row>) -> Vec<Row> {
        let bar = span("│ ", self.theme.fg("border"));
        indent(rows, &bar, &bar)
    }
}

impl Card {
    /// The text that a search looks in.
    pub fn text(&self) -> String {
        match self {
            Self::User(text) | Self::Answer(text) | Self::Thinking(text) | Self::Note(_, text) => text.clone(),
            Self::Summary { text, .. } | Self::Custom { text, .. } => text.clone(),
            Self::Child { steps, .. } => steps.join("\n"),
            Self::Tool { call, result, .. } => {
                let output = result
                    .as_ref()
                    .map(|result| result.outcome.details["diff"].as_str().unwrap_or(&result.outcome.text));
                format!("{} {}\n{}", call.name, subject(&call.args), output.unwrap_or_default())
            }
        }
    }

    pub fn draw(&self, look: &Look<'_>) -> Vec<Row> {
        let theme = look.theme;
        match self {
            Self::Answer(text) => markdown::render(text, look, Style::new()),
            Self::Thinking(text) => {
                paragraph(look.hidden_thinking.unwrap_or(text.trim()), theme.fg("thinkingText").italic(), look.width)
            }
            Self::Note(color, text) => paragraph(text, theme.fg(color), look.width),
            Self::User(text) => {
                let shown = if look.expanded { text.as_str().into() } else { text::shorten(text, 16 << 10) };
                let rows = look.fold(paragraph(&shown, Style::new(), look.narrower(2).width), FOLDED_PROMPT);
                let rows = indent(rows, &span("› ", theme.fg("accent")), &Span::raw("  "));
                rows.into_iter().map(|row| fill(row, theme.bg("userMessageBg"), look.width)).collect()
            }
            Self::Summary { title, text } => {
                let hint = if look.expanded { String::new() } else { format!(" ({})", look.expand_key) };
                let heading = clip(
                    vec![span(&format!("◆ {title}"), theme.fg("accent")), span(&hint, theme.fg("dim"))],
                    look.width,
                );
                let body = if look.expanded {
                    markdown::render(text, &look.narrower(2), theme.fg("muted"))
                } else {
                    Vec::new()
                };
                [vec![heading], look.inset(body)].concat()
            }
            Self::Custom { kind, name, entry, text } => match look
                .views
                .and_then(|views| views.render(kind, name, &|| entry.clone(), look.width))
            {
                Some(rendering) => look.pieces(&rendering.pieces),
                None => look.fold(paragraph(&format!("[{name}] {text}"), theme.fg("muted"), look.width), FOLDED_OUTPUT),
            },
            Self::Child { agent, steps, ending } => {
                let (color, state) = ending.as_ref().map_or(("warning", "running"), |(stop, note)| {
                    (if *stop == Stop::Done { "success" } else { "error" }, note)
                });
                let name = format!("{}◇ {}", "  ".repeat(agent.depth - 1), agent.name);
                let shown = if look.expanded {
                    steps.len()
                } else if ending.is_none() {
                    3
                } else {
                    0
                };
                let steps = steps[steps.len().saturating_sub(shown)..]
                    .iter()
                    .map(|step| clip(vec![span(step, theme.fg("muted"))], look.narrower(2).width));
                [
                    vec![spread(
                        vec![span(&name, theme.fg(color).bold())],
                        vec![span(state, theme.fg("dim"))],
                        look.width,
                    )],
                    look.inset(steps.collect()),
                ]
                .concat()
            }
            Self::Tool { call, output, started, result } => tool(call, output, *started, result.as_deref(), look),
        }
    }
}

fn tool(call: &ToolCall, live: &str, started: Instant, result: Option<&ToolResult>, look: &Look<'_>) -> Vec<Row> {
    let (theme, inner) = (look.theme, look.narrower(2));
    let (mark, color, gist) = match result {
        None => ("○ ", "warning", format!("{}s", started.elapsed().as_secs())),
        Some(result) if result.outcome.failed => ("✗ ", "error", describe::outcome(result)),
        Some(result) => ("● ", "success", describe::outcome(result)),
    };
    let subject = subject(&call.args);
    let mut title = vec![span(mark, theme.fg(color)), span(&call.name, Style::new().bold())];
    let custom =
        |kind, data: &dyn Fn() -> Value| look.views.and_then(|views| views.render(kind, &call.name, data, inner.width));
    let outcome = result.map(|result| &result.outcome);
    let rendered = outcome.and_then(|outcome| {
        custom("result", &|| json!({"status": outcome.status(), "result": outcome.text, "exit_code": outcome.exit_code, "error": outcome.error, "details": outcome.details}))
    });
    let body = match (rendered.or_else(|| custom("call", &|| json!(call.args))), outcome) {
        (Some(rendering), _) if !rendering.framed => return look.pieces(&rendering.pieces),
        (Some(rendering), _) => inner.pieces(&rendering.pieces),
        (None, outcome) => {
            title.push(span(&format!(" {}", text::one_line(&subject, look.width)), theme.fg("accent")));
            let in_full = look.expanded
                && (subject.contains('\n') || subject.len() + gist.len() + call.name.len() + 5 > look.width);
            let mut body = if in_full { paragraph(&subject, theme.fg("accent"), inner.width) } else { Vec::new() };
            body.extend(match outcome.map(|outcome| (outcome, outcome.details["diff"].as_str())) {
                None => last_lines(live, &inner),
                Some((_, Some(diff))) => inner.fold(numbered_diff(diff, &inner), FOLDED_DIFF),
                Some((outcome, None)) if outcome.text.is_empty() => Vec::new(),
                Some((outcome, None)) if look.expanded || call.name.starts_with('!') => {
                    paragraph(outcome.text.trim_end(), theme.fg("muted"), inner.width)
                }
                Some((outcome, None))
                    if outcome.failed || !["read", "ls", "find", "grep"].contains(&call.name.as_str()) =>
                {
                    let text = outcome.text.trim_end();
                    last_lines(
                        outcome
                            .exit_code
                            .and_then(|code| text.strip_suffix(&format!("[Exit code {code}]")))
                            .unwrap_or(text),
                        &inner,
                    )
                }
                Some(_) => Vec::new(),
            });
            body
        }
    };
    let gist = text::clip(&gist, look.width / 3).into_owned();
    [vec![spread(title, vec![span(&gist, theme.fg("dim"))], look.width)], look.inset(body)].concat()
}

fn last_lines(output: &str, look: &Look<'_>) -> Vec<Row> {
    let lines = describe::last_lines(output, if look.expanded { 200 } else { FOLDED_OUTPUT });
    let hidden = output.trim_end().lines().count().saturating_sub(lines.len());
    let rows = lines.iter().map(|line| clip(vec![span(line, look.theme.fg("muted"))], look.width));
    (hidden > 0).then(|| look.more(hidden)).into_iter().chain(rows).collect()
}

/// A unified diff with each line's number: in the old file for what went, in the new for the rest.
pub fn numbered_diff(diff: &str, look: &Look<'_>) -> Vec<Row> {
    let (mut old, mut new, mut rows) = (0u64, 0u64, Vec::new());
    for line in diff.lines().skip(2) {
        let (number, color) = match line.bytes().next() {
            Some(b'@') => {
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
            _ => continue,
        };
        (old, new) = (
            old.saturating_add((color != "toolDiffAdded").into()),
            new.saturating_add((color != "toolDiffRemoved").into()),
        );
        let gutter = span(&format!("{number:>4} "), look.theme.fg("dim"));
        let content = paragraph(text::head(line, 2000), look.theme.fg(color), look.narrower(gutter.width()).width);
        rows.extend(indent(content, &gutter, &Span::raw(" ".repeat(gutter.width()))));
    }
    rows
}
