//! A session as a file to take away: JSONL, Markdown or one HTML page.

mod html;
mod markdown;

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Session;
use super::log::Log;
use crate::base::files::{self, Access};
use crate::base::text;

pub use self::html::render as html;
pub use self::markdown::render as markdown;

impl Session {
    fn title(&self) -> String {
        text::one_line(self.name().or(self.header.preview.as_deref()).unwrap_or("qi session"), 100)
    }

    fn jsonl(&self) -> Result<Vec<u8>> {
        if let Some(path) = self.file() {
            return Ok(std::fs::read(path)?);
        }
        let mut bytes = serde_json::to_vec(&self.header)?;
        for node in 0..self.nodes.len() {
            bytes.push(b'\n');
            bytes.extend(self.line(node)?);
        }
        bytes.push(b'\n');
        Ok(bytes)
    }

    /// Writes the form that the file's extension names.
    pub fn export(&self, path: &Path) -> Result<()> {
        let own = self
            .file()
            .is_some_and(|own| files::real_path(own).ok() == files::real_path(path).ok());
        ensure!(!own, "{} is the session's own file", path.display());
        // Also keeps another qi from opening it meanwhile.
        let old = path.is_file().then(|| Log::open(path, true)).transpose()?;
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let bytes = match extension.as_str() {
            "html" | "htm" => html(self)?.into_bytes(),
            "md" | "markdown" => {
                markdown::without_html(text::printable(&markdown(self)?).into_owned()).into_bytes()
            }
            _ => self.jsonl()?,
        };
        if old.is_some() {
            let mut old = Vec::new();
            std::fs::File::open(path)?.take(bytes.len() as u64 + 4096).read_to_end(&mut old)?;
            let is_export = match extension.as_str() {
                "html" | "htm" => html::is_export(&old),
                "md" | "markdown" => markdown::is_export(&old),
                // A session only grows, so an earlier export of it is the start of this one.
                _ => bytes.starts_with(&old),
            };
            ensure!(
                is_export || old.is_empty(),
                "{} exists and is no earlier export of this session, so it is left alone. To \
                 export a given session, name it with --session",
                path.display()
            );
        }
        files::replace(path, &bytes, Access::OwnerOnly)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
