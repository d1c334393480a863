//! The things in a transcript, and how each is drawn.

use std::time::Instant;

use qi::base::text;
use qi::event::{Agent, Stop};
use qi::frontend::describe;
use qi::message::{ToolCall, ToolResult};
use qi::session::transcript::subject;
use ratatui::style::Style;
use ratatui::text::Span;
use serde_json::{Value, json};

use crate::look::Look;
use crate::wrap::{Row, clip, fill, indent, paragraph, span, spread};
use crate::{diff, markdown};

const FOLDED_OUTPUT: usize = 5;
const FOLDED_DIFF: usize = 24;
const FOLDED_PROMPT: usize = 20;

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
            // A short answer may be nothing but markup, as `#` or `[a]: b` is.
            Self::Answer(text) => Some(markdown::render(text, look, Style::new()))
                .filter(|rows| !rows.is_empty())
                .unwrap_or_else(|| paragraph(text.trim(), Style::new(), look.width)),
            Self::Thinking(text) => look.thinking(look.hidden_thinking.unwrap_or(text.trim())),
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
                .views()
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
    let (subject, label) = (subject(&call.args), look.surface.label(&call.name));
    let mut title = vec![span(mark, theme.fg(color)), span(&label, Style::new().bold())];
    let custom = |kind, data: &dyn Fn() -> Value| {
        look.views().and_then(|views| views.render(kind, &call.name, data, inner.width))
    };
    let outcome = result.map(|result| &result.outcome);
    let rendered = outcome.and_then(|outcome| {
        custom("result", &|| json!({"status": outcome.status(), "result": outcome.text, "exit_code": outcome.exit_code, "error": outcome.error, "details": outcome.details}))
    });
    let body = match (rendered.or_else(|| custom("call", &|| json!(call.args))), outcome) {
        (Some(rendering), _) if !rendering.framed => return look.pieces(&rendering.pieces),
        (Some(rendering), _) => inner.pieces(&rendering.pieces),
        (None, outcome) => {
            title.push(span(&format!(" {}", text::one_line(&subject, look.width)), theme.fg("accent")));
            let in_full =
                look.expanded && (subject.contains('\n') || subject.len() + gist.len() + label.len() + 5 > look.width);
            let mut body = if in_full { paragraph(&subject, theme.fg("accent"), inner.width) } else { Vec::new() };
            body.extend(match outcome.map(|outcome| (outcome, outcome.details["diff"].as_str())) {
                None => last_lines(live, &inner),
                Some((_, Some(diff))) => inner.fold(diff::numbered(diff, &inner), FOLDED_DIFF),
                Some((outcome, None)) if outcome.text.is_empty() => Vec::new(),
                Some((outcome, None)) if look.expanded || describe::is_users_command(&call.name) => {
                    paragraph(outcome.text.trim_end(), theme.fg("muted"), inner.width)
                }
                Some((outcome, None))
                    if outcome.failed || !["read", "ls", "find", "grep"].contains(&call.name.as_str()) =>
                {
                    last_lines(describe::output(outcome), &inner)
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
    (hidden > 0).then(|| look.more(hidden, "line")).into_iter().chain(rows).collect()
}
