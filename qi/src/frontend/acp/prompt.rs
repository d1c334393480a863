//! A prompt's content blocks as a message for the engine.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::Deserialize;

use crate::protocol::{Attachment, Command, CommandId, Delivery};

#[derive(Deserialize)]
pub struct Request {
    prompt: Vec<Block>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text { text: String },
    Image { data: String },
    ResourceLink { uri: String },
    Resource { resource: Resource },
}

#[derive(Deserialize)]
struct Resource {
    uri: String,
    text: Option<String>,
    blob: Option<String>,
}

#[derive(Default)]
pub struct Message {
    pub text: String,
    attachments: Vec<Attachment>,
}

impl Message {
    pub fn into_command(self, id: Option<CommandId>) -> Command {
        Command::Prompt {
            id,
            text: self.text,
            attachments: self.attachments,
            delivery: Delivery::FollowUp,
        }
    }
}

impl Request {
    /// A resource goes in front of the words, and leaves its name where it stood among them.
    pub fn message(self, cwd: &Path) -> Result<Message> {
        let mut message = Message::default();
        let mut follows_text = false;
        for block in self.prompt {
            let is_text = matches!(block, Block::Text { .. });
            let words = match block {
                Block::Text { text } => text,
                Block::Image { data } => {
                    message.attachments.push(Attachment::Image { data });
                    continue;
                }
                Block::ResourceLink { uri } => {
                    if let Some(path) = local_path(&uri) {
                        message.attachments.push(Attachment::Link { path });
                    }
                    name_of(&uri, cwd)
                }
                Block::Resource { resource } => {
                    let name = name_of(&resource.uri, cwd);
                    message.attachments.push(match (resource.text, resource.blob) {
                        (Some(text), _) => Attachment::Text { name: name.clone(), text },
                        (None, Some(data)) => Attachment::Blob { name: name.clone(), data },
                        (None, None) => {
                            bail!("cannot attach {name}: it has neither `text` nor `blob`")
                        }
                    });
                    name
                }
            };
            let is_apart = message.text.is_empty()
                || message.text.ends_with(char::is_whitespace)
                || words.starts_with(char::is_whitespace);
            if !is_apart {
                message.text.push(if is_text && follows_text { '\n' } else { ' ' });
            }
            message.text += &words;
            follows_text = is_text;
        }
        Ok(message)
    }
}

/// A file is named by its path from the working directory, with the lines that the URI points to.
fn name_of(uri: &str, cwd: &Path) -> String {
    let Some(path) = local_path(uri).map(PathBuf::from) else { return uri.to_owned() };
    let real = dunce::canonicalize(&path).unwrap_or(path);
    let shown = if real == cwd { Path::new(".") } else { real.strip_prefix(cwd).unwrap_or(&real) };
    let lines = uri.find('#').map_or("", |at| &uri[at..]);
    format!("{}{lines}", shown.display())
}

/// The path in a `file:` URI of this machine.
fn local_path(uri: &str) -> Option<String> {
    let rest = uri.strip_prefix("file://")?;
    let escaped = rest
        .strip_prefix("localhost")
        .unwrap_or(rest)
        .split(['#', '?'])
        .next()?
        .strip_prefix('/')?;
    let path = percent_encoding::percent_decode_str(escaped).decode_utf8().ok()?;
    Some(if cfg!(windows) { path.into_owned() } else { format!("/{path}") })
}
