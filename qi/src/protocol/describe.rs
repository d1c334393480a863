//! The words in which every front end tells of the same things.

use serde_json::Value;

use super::{Args, LineKind, Report, ToolResult};
use crate::base::text::{self, compact_number};

/// The argument that says most about a call, for a one-line heading.
pub fn subject(args: &Args) -> String {
    let field = |name: &str| args.get(name).and_then(Value::as_str);
    match (field("pattern"), field("path")) {
        (Some(pattern), Some(path)) => format!("{pattern} in {path}"),
        _ => match ["command", "pattern", "path", "question", "tool", "search", "task"]
            .into_iter()
            .find_map(field)
        {
            Some(main) => main.to_owned(),
            None if args.is_empty() => String::new(),
            None => serde_json::to_string(args).unwrap_or_default(),
        },
    }
}

/// `read src/main.rs`, in at most `columns` cells.
pub fn call(tool: &str, args: &Args, columns: usize) -> String {
    text::one_line(&format!("{tool} {}", subject(args)), columns)
}

/// A few words on how a call went.
pub fn outcome(result: &ToolResult) -> String {
    let outcome = &result.outcome;
    let gist = match (outcome.exit_code, &outcome.diff) {
        (Some(code @ 1..), _) => format!("exit {code}"),
        (None, _) if outcome.failed => outcome
            .error
            .as_deref()
            .unwrap_or("failed")
            .replace("tool_error", "failed")
            .replace('_', " "),
        (_, Some(diff)) => {
            format!("+{} -{}", diff.count(LineKind::Added), diff.count(LineKind::Removed))
        }
        _ => match outcome.text.lines().count() {
            0 => "no output".into(),
            // One line may be a finding or the lack of one, such as "No matches."
            1 if outcome.exit_code.is_none() => text::one_line(&outcome.text, 30),
            lines => text::count(lines, "line"),
        },
    };
    match result.duration_ms {
        ..1000 => gist,
        millis => format!("{gist}, {}", text::elapsed(std::time::Duration::from_millis(millis))),
    }
}

/// Whether the call is a `!command` or `!!command` of the user's own.
pub fn is_users_command(tool: &str) -> bool {
    tool.starts_with('!')
}

/// The last lines of a command's output as a terminal would have left them, made printable.
pub fn last_lines(output: &str, count: usize) -> Vec<String> {
    let lines = output.trim_end().lines().rev().take(count);
    let overwritten =
        lines.map(|line| line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or_default());
    let mut lines: Vec<_> = overwritten
        .map(|line| text::printable(text::head(line, 2000)).replace('\t', "    "))
        .collect();
    lines.reverse();
    lines
}

/// How full a window is, in percent.
pub fn window_percent(tokens: u64, window: u64) -> u64 {
    tokens.saturating_mul(100) / window.max(1)
}

/// `12% of 128.0k`.
pub fn window_fill(tokens: u64, window: u64) -> String {
    format!("{}% of {}", window_percent(tokens, window), compact_number(window))
}

/// Tokens, cost, window and time.
pub fn totals(report: &Report) -> String {
    let usage = &report.usage;
    let cached = if usage.cache_read > 0 {
        format!(" ({} cached)", compact_number(usage.cache_read))
    } else {
        String::new()
    };
    let input = compact_number(usage.input);
    let output = compact_number(usage.output);
    let fill = window_fill(report.context_tokens, report.window);
    let time = text::elapsed(report.elapsed);
    format!("{input} in{cached} · {output} out · {} · {fill} · {time}", usage.cost_label())
}
