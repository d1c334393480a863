//! A tool call in the protocol's terms: its title, its kind, the places that it touches and what
//! came of it.

use std::path::Path;

use serde_json::{Value, json};

use super::diff;
use crate::base::text;
use crate::protocol::{Args, Diff, Image, ToolResult, describe};

pub fn text_block(text: &str) -> Value {
    json!(super::wire::Content::Text { text })
}

pub fn image_block(image: &Image) -> Value {
    json!({"type": "image", "mimeType": image.mime, "data": image.data})
}

/// Clients draw text as Markdown, which would garble a program's output.
pub fn fenced(text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}\n{}\n{fence}", text::printable(text).trim_end())
}

pub fn output(text: &str) -> Value {
    json!({"type": "content", "content": text_block(&fenced(text))})
}

fn path(args: &Args, cwd: &Path) -> Option<String> {
    let path: std::path::PathBuf =
        cwd.join(args.get("path")?.as_str().filter(|path| is_plain(path))?).components().collect();
    Some(path.to_string_lossy().into_owned())
}

/// Whether joining is all that it takes to resolve a path, unlike one of the manual or one under
/// `~`.
fn is_plain(path: &str) -> bool {
    !path.contains("://") && !path.starts_with('~')
}

/// What is known of a call before it runs.
pub fn call(tool: &str, args: &Args, cwd: &Path) -> Value {
    let kind = match tool {
        "read" | "ls" => "read",
        "find" | "grep" => "search",
        "write" | "edit" => "edit",
        "bash" | "powershell" => "execute",
        _ => "other",
    };
    let mut card = json!({
        "title": describe::call(tool, args, 200),
        "name": tool,
        "kind": kind,
        "rawInput": args,
    });
    if let Some(path) = path(args, cwd)
        && kind != "other"
    {
        let line = args
            .get("start_line")
            .and_then(Value::as_u64)
            .and_then(|line| u32::try_from(line).ok());
        card["locations"] = json!([{"path": path, "line": line}]);
    }
    card
}

/// Shows a change to the file in `args` as diffs, and anything else as text.
pub fn show(card: &mut Value, diff: &Diff, args: &Args, cwd: &Path) {
    let Some((hunks, path)) = diff::replacements(diff).zip(path(args, cwd)) else {
        card["content"] = json!([output(&diff.to_string())]);
        return;
    };
    card["locations"] = hunks.iter().map(|hunk| json!({"path": path, "line": hunk.line})).collect();
    card["content"] = hunks
        .iter()
        .map(|hunk| json!({"type": "diff", "path": path, "oldText": hunk.old, "newText": hunk.new}))
        .collect();
}

/// Adds how the call ended.
pub fn finish(card: &mut Value, result: &ToolResult, cwd: &Path) {
    let outcome = &result.outcome;
    card["status"] = json!(if outcome.failed { "failed" } else { "completed" });
    card["rawOutput"] =
        json!({"text": outcome.text, "exit_code": outcome.exit_code, "error": outcome.error});
    match outcome.diff.as_deref().filter(|diff| !diff.is_empty()) {
        Some(diff) => show(card, diff, &result.args, cwd),
        None => {
            let images = outcome
                .images
                .iter()
                .map(|image| json!({"type": "content", "content": image_block(image)}));
            let text = (!outcome.text.trim().is_empty()).then(|| output(&outcome.text));
            card["content"] = text.into_iter().chain(images).collect();
        }
    }
}
