//! The words in which every front end tells of the same things.

use crate::base::text::{self, compact_number};
use crate::event::{Event, Report};
use crate::message::{Args, Outcome, ToolResult};
use crate::session::transcript::subject;

/// `read src/main.rs`, in at most `columns` cells.
pub fn call(tool: &str, args: &Args, columns: usize) -> String {
    text::one_line(&format!("{tool} {}", subject(args)), columns)
}

/// A few words on how a call went.
pub fn outcome(result: &ToolResult) -> String {
    let outcome = &result.outcome;
    let gist = match (outcome.exit_code, outcome.details["diff"].as_str()) {
        (Some(code @ 1..), _) => format!("exit {code}"),
        (None, _) if outcome.failed => {
            outcome.error.as_deref().unwrap_or("failed").replace("tool_error", "failed").replace('_', " ")
        }
        (_, Some(diff)) => {
            let lines = |mark| crate::base::diff::body(diff).filter(|line| line.starts_with(mark)).count();
            format!("+{} -{}", lines('+'), lines('-'))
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

/// A result's text without the exit code at its end, which [`outcome`] tells.
pub fn output(outcome: &Outcome) -> &str {
    let text = outcome.text.trim_end();
    outcome.exit_code.and_then(|code| text.strip_suffix(&format!("[Exit code {code}]"))).unwrap_or(text)
}

/// The last lines of a command's output as a terminal would have left them, made printable.
pub fn last_lines(output: &str, count: usize) -> Vec<String> {
    let lines = output.trim_end().lines().rev().take(count);
    let overwritten = lines.map(|line| line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or_default());
    let mut lines: Vec<_> =
        overwritten.map(|line| text::printable(text::head(line, 2000)).replace('\t', "    ")).collect();
    lines.reverse();
    lines
}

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
    let cached =
        if usage.cache_read > 0 { format!(" ({} cached)", compact_number(usage.cache_read)) } else { String::new() };
    let (input, output) = (compact_number(usage.input), compact_number(usage.output));
    let (fill, time) = (window_fill(report.context_tokens, report.window), text::elapsed(report.elapsed));
    format!("{input} in{cached} · {output} out · {} · {fill} · {time}", usage.cost_label())
}

/// One line for an event that is neither the model's words nor a tool's, if it deserves one.
pub fn remark(event: &Event) -> Option<String> {
    Some(match event {
        Event::Retry(retry) if retry.delay.is_zero() && retry.attempt == 0 => retry.reason.clone(),
        Event::Retry(retry) => format!(
            "{}; trying again in {} ({} of {})",
            retry.reason,
            text::elapsed(retry.delay),
            retry.attempt,
            retry.limit
        ),
        Event::CompactionStart { tokens, .. } => format!("compacting {} tokens of context", compact_number(*tokens)),
        Event::Fallback { to, reason, .. } => format!("{reason}; going on with {to}"),
        Event::Departure { line: Some(line), how } => {
            format!("the run departs from line {line} of the recording: {how}")
        }
        Event::Departure { line: None, how } => format!("the run departs from the recording: {how}"),
        Event::Check(check) => {
            let what = if check.kind == "until" { "the --until command" } else { "the output schema" };
            format!(
                "{what} {} (try {} of {})",
                if check.passed { "passed" } else { "failed" },
                check.attempt,
                check.tries
            )
        }
        _ => return None,
    })
}
