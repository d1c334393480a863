//! The things in a transcript, and how each is drawn.

use std::time::{Duration, Instant};

use qi::internal::text;
use qi::protocol::describe::{self, subject};
use qi::protocol::{Agent, Content, Level, Outcome, RenderKind, Stop, ToolCall, ToolResult, User};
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
    /// An extension's entry or message, which it may draw itself if it has a `kind`.
    Custom {
        kind: Option<RenderKind>,
        name: String,
        entry: Value,
        text: String,
    },
}

impl From<Content> for Card {
    fn from(content: Content) -> Self {
        match content {
            Content::User(user) => user.into(),
            Content::Thinking { text } => Self::Thinking(text),
            Content::Answer { text } => Self::Answer(text),
            Content::Tool { call, output, result } => {
                Self::Tool { call, output, started: Instant::now(), result }
            }
            Content::Child { agent, steps, stop, elapsed_ms } => {
                let elapsed = text::elapsed(Duration::from_millis(elapsed_ms));
                Self::Child {
                    agent,
                    steps,
                    ending: stop.map(|stop| (stop, format!("{}, {elapsed}", stop.as_str()))),
                }
            }
            Content::Compaction { summary } => {
                Self::Summary { title: "Context compacted", text: summary }
            }
            Content::BranchSummary { summary } => {
                Self::Summary { title: "Summary of another branch", text: summary }
            }
            Content::Custom { kind, entry } => Self::Custom {
                kind: Some(RenderKind::Entry),
                name: kind,
                text: entry["data"].to_string(),
                entry,
            },
            Content::Notice { level: Level::Error, text } => {
                Self::Note("error", format!("Error: {text}"))
            }
            Content::Notice { level: Level::Warning, text } => {
                Self::Note("warning", format!("Warning: {text}"))
            }
            Content::Notice { level: Level::Info | Level::Detail, text } => {
                Self::Note("muted", text)
            }
            Content::Remark { text } => Self::Note("warning", text),
            Content::Output { text } => Self::Note("", text),
            Content::Diff { name, diff } => {
                let args = [("path".into(), name.into())].into_iter().collect();
                let call = ToolCall { name: "diff".into(), args, ..ToolCall::default() };
                let result = ToolResult::new(
                    &call,
                    Outcome { diff: Some(Box::new(diff)), ..Outcome::default() },
                );
                Self::Tool {
                    call,
                    output: String::new(),
                    started: Instant::now(),
                    result: Some(Box::new(result)),
                }
            }
        }
    }
}

impl From<User> for Card {
    fn from(user: User) -> Self {
        let text = user.text.to_string();
        match (user.custom, user.injected_by) {
            (Some(custom), _) => {
                let entry = json!({
                    "type": "message",
                    "role": "user",
                    "content": text,
                    "custom_type": custom.kind,
                    "details": custom.details,
                });
                Self::Custom { kind: Some(RenderKind::Message), name: custom.kind, entry, text }
            }
            (None, Some(source)) => {
                Self::Custom { kind: None, name: source, entry: Value::Null, text }
            }
            (None, None) => Self::User(text),
        }
    }
}

impl Card {
    /// Adds the end of a text that is streaming.
    pub fn extend_from(&mut self, content: &Content) {
        if let Self::Answer(shown) | Self::Thinking(shown) = self
            && let Content::Answer { text } | Content::Thinking { text } = content
        {
            shown.push_str(text.get(shown.len()..).unwrap_or_default());
        }
    }

    /// A running call keeps its clock.
    pub fn replace_with(&mut self, mut newer: Self) {
        if let (Self::Tool { started: first, .. }, Self::Tool { started, .. }) =
            (&*self, &mut newer)
        {
            *started = *first;
        }
        *self = newer;
    }

    /// The text that a search looks in.
    pub fn text(&self) -> String {
        match self {
            Self::User(text) | Self::Answer(text) | Self::Thinking(text) | Self::Note(_, text) => {
                text.clone()
            }
            Self::Summary { text, .. } | Self::Custom { text, .. } => text.clone(),
            Self::Child { steps, .. } => steps.join("\n"),
            Self::Tool { call, result, .. } => {
                let output = result.as_ref().map(|result| match &result.outcome.diff {
                    Some(diff) => diff.to_string(),
                    None => result.outcome.text.to_string(),
                });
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
                let shown = if look.expanded {
                    text.as_str().into()
                } else {
                    text::shorten(text, 16 << 10)
                };
                let rows = look
                    .fold(paragraph(&shown, Style::new(), look.narrower(2).width), FOLDED_PROMPT);
                let rows = indent(rows, &span("› ", theme.fg("accent")), &Span::raw("  "));
                rows.into_iter()
                    .map(|row| fill(row, theme.bg("userMessageBg"), look.width))
                    .collect()
            }
            Self::Summary { title, text } => {
                let hint =
                    if look.expanded { String::new() } else { format!(" ({})", look.expand_key) };
                let heading = clip(
                    vec![
                        span(&format!("◆ {title}"), theme.fg("accent")),
                        span(&hint, theme.fg("dim")),
                    ],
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
                .zip(*kind)
                .and_then(|(views, kind)| views.render(kind, name, entry.clone(), look.width))
            {
                Some(rendering) => look.pieces(&rendering.pieces),
                None => look.fold(
                    paragraph(&format!("[{name}] {text}"), theme.fg("muted"), look.width),
                    FOLDED_OUTPUT,
                ),
            },
            Self::Child { agent, steps, ending } => {
                let (color, state) =
                    ending.as_ref().map_or(("warning", "running"), |(stop, note)| {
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
            Self::Tool { call, output, started, result } => {
                tool(call, output, *started, result.as_deref(), look)
            }
        }
    }
}

fn tool(
    call: &ToolCall,
    live: &str,
    started: Instant,
    result: Option<&ToolResult>,
    look: &Look<'_>,
) -> Vec<Row> {
    let theme = look.theme;
    let inner = look.narrower(2);
    let (mark, color, gist) = match result {
        None => ("○ ", "warning", format!("{}s", started.elapsed().as_secs())),
        Some(result) if result.outcome.failed => ("✗ ", "error", describe::outcome(result)),
        Some(result) => ("● ", "success", describe::outcome(result)),
    };
    let subject = subject(&call.args);
    let label = look.tool_labels.get(&call.name).unwrap_or(&call.name);
    let mut title = vec![span(mark, theme.fg(color)), span(label, Style::new().bold())];
    let custom = |kind, data: &dyn Fn() -> Value| {
        look.views.and_then(|views| views.render(kind, &call.name, data(), inner.width))
    };
    let outcome = result.map(|result| &result.outcome);
    let rendered = outcome.and_then(|outcome| {
        custom(RenderKind::Result, &|| {
            json!({
                "status": outcome.status(),
                "result": outcome.text,
                "exit_code": outcome.exit_code,
                "error": outcome.error,
                "details": outcome.details,
            })
        })
    });
    let body = match (rendered.or_else(|| custom(RenderKind::Call, &|| json!(call.args))), outcome)
    {
        (Some(rendering), _) if !rendering.framed => return look.pieces(&rendering.pieces),
        (Some(rendering), _) => inner.pieces(&rendering.pieces),
        (None, outcome) => {
            title.push(span(
                &format!(" {}", text::one_line(&subject, look.width)),
                theme.fg("accent"),
            ));
            let in_full = look.expanded
                && (subject.contains('\n')
                    || subject.len() + gist.len() + label.len() + 5 > look.width);
            let mut body = if in_full {
                paragraph(&subject, theme.fg("accent"), inner.width)
            } else {
                Vec::new()
            };
            body.extend(match outcome.map(|outcome| (outcome, outcome.diff.as_deref())) {
                None => last_lines(live, &inner),
                Some((_, Some(diff))) => inner.fold(diff::numbered(diff, &inner), FOLDED_DIFF),
                Some((outcome, None)) if outcome.text.is_empty() => Vec::new(),
                Some((outcome, None))
                    if look.expanded || describe::is_users_command(&call.name) =>
                {
                    paragraph(outcome.text.trim_end(), theme.fg("muted"), inner.width)
                }
                Some((outcome, None))
                    if outcome.failed
                        || !["read", "ls", "find", "grep"].contains(&call.name.as_str()) =>
                {
                    last_lines(outcome.output(), &inner)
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
