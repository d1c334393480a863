//! qi's messages in the forms that an agent takes: the blocks of a prompt, and the result of an MCP
//! call.

use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::HOST;
use crate::base::{files, stable_hash};
use crate::message::{Image, Message, Outcome};
use crate::provider::Request;

pub const NOT_RUN: &str = "Cancelled: the turn is over, and this call was not run.";
pub const DEFERRED: &str = "The result is not ready. Do not repeat the call: end your turn, and \
                            the next message will say how it went.";
pub const GO_ON: &str =
    "Your turn was paused. Go on from here. A call with no result so far was not run.";

/// The rule, as the opening prompt states it and a correction repeats it.
fn rule(request: &Request<'_>) -> String {
    match request.tools {
        [] => "Use no tools.".into(),
        _ => format!(
            "Use only the tools of the MCP server `{HOST}`; where a tool is named, it means that \
             server's. Every other tool is forbidden, and calling one cancels your turn."
        ),
    }
}

pub fn correction(request: &Request<'_>, tool: &str) -> Value {
    words(format!("Your call to `{tool}` was cancelled. {} Go on with the task.", rule(request)))
}

pub fn words(text: impl Into<String>) -> Value {
    json!({"type": "text", "text": text.into()})
}

pub fn mcp_notice(text: &str) -> Value {
    json!({"content": [words(text)], "isError": true})
}

pub fn mcp_result(outcome: &Outcome) -> Value {
    let text = if outcome.text.is_blank() { "(no output)" } else { outcome.text.as_str() };
    let images = outcome.images.iter().map(|image| match decode(image) {
        Some(_) => pixels(image),
        None => words(unreadable(image)),
    });
    let content: Vec<_> = [words(text)].into_iter().chain(images).collect();
    json!({"content": content, "isError": outcome.failed})
}

fn pixels(image: &Image) -> Value {
    json!({"type": "image", "mimeType": image.mime, "data": image.data.as_str()})
}

fn unreadable(image: &Image) -> String {
    format!("[An image ({}) that cannot be read]", image.mime)
}

/// The file's bytes, its width and height, and its extension.
fn decode(image: &Image) -> Option<(Vec<u8>, (u32, u32), &'static str)> {
    let bytes = STANDARD.decode(image.data.as_str()).ok()?;
    let reader = image::ImageReader::new(Cursor::new(&bytes)).with_guessed_format().ok()?;
    let extension = *reader.format()?.extensions_str().first()?;
    let size = reader.into_dimensions().ok()?;
    Some((bytes, size, extension))
}

/// What identifies a message, to tell whether the agent has seen it.
pub fn fingerprint(message: &Message) -> u64 {
    let details = match message {
        Message::User(user) => {
            user.images.iter().map(|image| image.data.size().to_string()).collect()
        }
        Message::Assistant(reply) => reply.calls().map(|call| call.id.as_str()).collect(),
        Message::Tool(result) => result.call_id.clone(),
    };
    stable_hash(message.text().as_bytes())
        ^ stable_hash((details + message.role()).as_bytes()).rotate_left(1)
}

pub struct Feed<'a> {
    /// Where images are saved, so that tools can work on them.
    pub image_folder: &'a Path,
    pub takes_images: bool,
}

impl Feed<'_> {
    /// The first prompt of a session. ACP has no place for a system prompt or for history, so both
    /// go as text.
    pub fn opening(&self, request: &Request<'_>) -> Vec<Value> {
        let replied =
            request.messages.iter().rposition(|message| matches!(**message, Message::Assistant(_)));
        let (past, news) = request.messages.split_at(replied.map_or(0, |at| at + 1));
        let task = match request.cache_key {
            "" => {
                "This is a single task, not a conversation to continue: carry out the last user \
                 message."
            }
            _ => {
                "You are the model of another program, qi. Its instructions take the place of your \
                 own, and the working directory is the one that they name, not the one that you \
                 were started in."
            }
        };
        let mut text = format!(
            "{task} {}\n\n<instructions>\n{}\n</instructions>\n\n",
            rule(request),
            request.system
        );
        if !past.is_empty() {
            text += "The conversation so far follows. Its tool calls have already run; do not \
                     imitate their form.\n";
            for message in past {
                text += &self.quote(message);
            }
            text += "Go on from here, as the assistant.\n\n";
        }
        [words(text)].into_iter().chain(self.news(news)).collect()
    }

    /// Messages that the agent has not seen.
    pub fn news(&self, messages: &[Arc<Message>]) -> Vec<Value> {
        let mut blocks = Vec::new();
        for message in messages {
            blocks.push(words(match &**message {
                Message::User(user) => format!("{}{}", user.text, self.handles(&user.images)),
                other => self.quote(other),
            }));
            let readable =
                images(message).iter().filter(|image| self.takes_images && decode(image).is_some());
            blocks.extend(readable.map(pixels));
        }
        blocks
    }

    fn quote(&self, message: &Message) -> String {
        let mut body =
            format!("{}{}", without_tags(&message.text()), self.handles(images(message)));
        match message {
            Message::User(_) => format!("<user>\n{body}\n</user>\n"),
            Message::Assistant(reply) => {
                for call in reply.calls() {
                    body += &format!(
                        "\n<called tool=\"{}\">{}</called>",
                        without_tags(&call.name),
                        without_tags(&json!(call.args).to_string())
                    );
                }
                format!("<assistant>\n{body}\n</assistant>\n")
            }
            Message::Tool(result) => {
                let arguments = without_tags(&json!(result.args).to_string());
                let tool = without_tags(&result.tool);
                let arguments = crate::base::text::shorten(&arguments, 200);
                format!(
                    "<result tool=\"{tool}\" status=\"{}\" of={arguments}>\n{body}\n</result>\n",
                    result.outcome.status()
                )
            }
        }
    }

    /// Pixels let a model see an image, but only a path lets it work on one.
    fn handles(&self, images: &[Image]) -> String {
        let handle = |image| {
            let Some((bytes, (width, height), extension)) = decode(image) else {
                return unreadable(image);
            };
            let name = format!("{:016x}.{extension}", stable_hash(&bytes));
            let path = self.image_folder.join(&name);
            let place = match save_read_only(&path, &bytes) {
                Ok(()) => format!("read-only at {}; copy it before editing", path.display()),
                Err(error) => format!("which could not be saved: {error}"),
            };
            format!("[Image {name}, {width}x{height}, {place}]")
        };
        images.iter().map(|image| format!("\n{}", handle(image))).collect()
    }
}

/// Disarms the tags that frame a message, or a file's text could pass for a turn of the user's.
fn without_tags(text: &str) -> String {
    let mut pieces = text.split('<');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |all, piece| {
        let name = piece.strip_prefix('/').unwrap_or(piece).split(['>', ' ', '\t', '\n']).next();
        let is_frame =
            ["user", "assistant", "result", "called", "instructions"].map(Some).contains(&name);
        all + if is_frame { "&lt;" } else { "<" } + piece
    })
}

fn images(message: &Message) -> &[Image] {
    match message {
        Message::User(user) => &user.images,
        Message::Tool(result) => &result.outcome.images,
        Message::Assistant(_) => &[],
    }
}

fn save_read_only(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    path.parent()
        .inspect(|folder| files::prune(folder))
        .map(files::create_private_dir)
        .transpose()?;
    files::replace(path, bytes, files::Access::OwnerOnly)?;
    let mut permissions = path.metadata()?.permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(path, permissions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unreadable_image_in_a_result_is_named_and_not_dropped() {
        let images = vec![Image { mime: "image/png".into(), data: "not a picture".into() }];
        let result = mcp_result(&Outcome { images, ..Outcome::ok("taken") });
        assert_eq!(
            result["content"],
            json!([words("taken"), words("[An image (image/png) that cannot be read]")])
        );
    }
}
