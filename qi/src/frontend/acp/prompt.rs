//! A prompt's content blocks as the engine's input.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use base64::Engine as _;
use serde::Deserialize;

use crate::engine::Input;
use crate::tools::{Intent, Workspace, image};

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

impl Request {
    /// A resource goes in front of the words, and leaves its name where it stood among them.
    pub fn input(self, workspace: &Workspace) -> Result<Input> {
        let (mut input, mut follows_text) = (Input::default(), false);
        let name = |uri: &str| {
            let place = |path: PathBuf| workspace.name(&dunce::canonicalize(&path).unwrap_or(path));
            let lines = uri.find('#').map_or("", |at| &uri[at..]);
            local_path(uri).map_or_else(|| uri.to_owned(), |path| place(path) + lines)
        };
        for block in self.prompt {
            let is_text = matches!(block, Block::Text { .. });
            let words = match block {
                Block::Text { text } => text,
                Block::Image { data } => {
                    input.attached.add_image(image::from_base64(&data).context("the image cannot be used")?);
                    continue;
                }
                Block::ResourceLink { uri } => {
                    let allowed = |path: PathBuf| workspace.resolve(path.to_str()?, Intent::Read).ok();
                    if let Some(path) =
                        local_path(&uri).and_then(allowed).filter(|path| path.is_file() || path.is_dir())
                    {
                        // A link promises no content, so one to a file that is too large or binary stays a name.
                        let _ = input.attached.add_file(&workspace.name(&path), &path);
                    }
                    name(&uri)
                }
                Block::Resource { resource } => {
                    let name = name(&resource.uri);
                    embed(&mut input, &name, resource).with_context(|| format!("cannot attach {name}"))?;
                    name
                }
            };
            let is_apart = input.text.is_empty()
                || input.text.ends_with(char::is_whitespace)
                || words.starts_with(char::is_whitespace);
            if !is_apart {
                input.text.push(if is_text && follows_text { '\n' } else { ' ' });
            }
            input.text += &words;
            follows_text = is_text;
        }
        ensure!(!input.text.trim().is_empty() || !input.attached.is_empty(), "the prompt is empty");
        Ok(input)
    }
}

fn embed(input: &mut Input, name: &str, resource: Resource) -> Result<()> {
    if let Some(text) = resource.text {
        return input.attached.add_content(name, &text);
    }
    let blob = resource.blob.context("it has neither `text` nor `blob`")?;
    let bytes = base64::engine::general_purpose::STANDARD.decode(blob.trim())?;
    if image::is_image(&bytes) {
        input.attached.add_image(image::from_base64(&blob)?);
        return Ok(());
    }
    let content =
        input.attached.decode(name, &bytes).context("it is neither text nor a PNG, JPEG, GIF or WebP image")?;
    input.attached.add_content(name, &content)
}

/// The path in a `file:` URI of this machine.
fn local_path(uri: &str) -> Option<PathBuf> {
    let rest = uri.strip_prefix("file://")?;
    let escaped = rest.strip_prefix("localhost").unwrap_or(rest).split(['#', '?']).next()?.strip_prefix('/')?;
    let mut parts = escaped.split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        match part.split_at_checked(2).and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest))) {
            Some((byte, rest)) => bytes.extend([byte].into_iter().chain(rest.bytes())),
            None => bytes.extend([b'%'].into_iter().chain(part.bytes())),
        }
    }
    let path = String::from_utf8(bytes).ok()?;
    Some(if cfg!(windows) { path } else { format!("/{path}") }.into())
}
