//! What a server returns, as the model reads it.

use serde_json::Value;

use crate::base::text;
use crate::config::Config;
use crate::message::{Image, Outcome, failure};
use crate::tools::{Context, image};

const LINE_LIMIT: usize = 2000;
const IMAGE_LIMIT: usize = 8;

/// A content block or a resource as text. A picture is added to `images`, and other binary content
/// only named.
pub fn render(block: &Value, images: &mut Vec<Image>) -> String {
    let field = |name: &str| block[name].as_str();
    if block["resource"].is_object() {
        return render(&block["resource"], images);
    }
    let label = [
        field("type").unwrap_or("resource"),
        field("mimeType").unwrap_or_default(),
        field("uri").unwrap_or_default(),
    ];
    let label = text::one_line(&label.join(" "), 1000);
    let is_image = field("type") == Some("image")
        || field("mimeType").is_some_and(|kind| kind.starts_with("image/"));
    match (field("text"), field("data").or(field("blob"))) {
        (Some(text), _) => text.into(),
        (None, Some(data)) if is_image && images.len() < IMAGE_LIMIT => {
            match image::from_base64(data) {
                Ok(image) => {
                    images.push(image);
                    format!("[{label}]")
                }
                Err(error) => format!("[{label}, not shown: {error:#}]"),
            }
        }
        (None, Some(_)) => format!("[{label}, not shown]"),
        (None, None) => format!("[{label}]"),
    }
}

/// Cuts `text` to `limit` bytes and 2,000 lines, and says how much there was.
pub fn bounded(text: &str, config: &Config, context: &Context<'_>) -> String {
    let text = context.workspace.secrets.hide(text).into_owned();
    let end = text.match_indices('\n').nth(LINE_LIMIT - 1).map_or(text.len(), |(at, _)| at + 1);
    let kept = text::head(&text, end.min(context.limit));
    if kept.len() == text.len() || config.env.get("MCP_OUTPUT_GUARD") == Some("0") {
        return text;
    }
    format!(
        "{}\n[Cut. The whole result has {} bytes in {}.]",
        kept.trim_end(),
        text.len(),
        text::count(text.lines().count(), "line")
    )
}

/// The result of a tool, or the contents of a resource.
pub fn outcome(result: &Value, config: &Config, context: &Context<'_>) -> Outcome {
    let mut images = Vec::new();
    let blocks = result["content"]
        .as_array()
        .or(result["contents"].as_array())
        .map_or(&[][..], Vec::as_slice);
    let mut parts: Vec<_> = blocks.iter().map(|block| render(block, &mut images)).collect();
    // Servers should repeat structured content as text, but not all do.
    let structured = result.get("structuredContent").filter(|value| !value.is_null());
    let is_repeated = |value: &&Value| {
        parts.iter().any(|part| {
            part.trim_start().starts_with(['{', '[']) && serde_json::from_str::<Value>(part).is_ok()
                || value["result"] == **part
        })
    };
    let extra = structured.filter(|value| !is_repeated(value)).map(Value::to_string);
    parts.extend(extra);
    let text = bounded(
        &if parts.is_empty() { "(no content)".into() } else { parts.join("\n") },
        config,
        context,
    );
    Outcome {
        images,
        ..if result["isError"] == true {
            Outcome::error(failure::TOOL, text)
        } else {
            Outcome::ok(text)
        }
    }
}
