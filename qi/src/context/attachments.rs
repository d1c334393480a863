//! Files that the user brings into a message with `@path`.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::base::{files, text};
use crate::config::Paths;
use crate::message::{Image, Sighting, User};
use crate::tools::{image, seen};

/// A message being put together from pieces.
#[derive(Default)]
pub struct Composer {
    pieces: Vec<String>,
    images: Vec<Image>,
    seen: Vec<Sighting>,
    size: usize,
    /// The user should be told of these before the message is sent.
    pub warnings: Vec<String>,
}

impl Composer {
    pub fn add_text(&mut self, text: String) -> Result<()> {
        self.size += text.len();
        ensure!(
            self.size as u64 <= files::INPUT_LIMIT,
            "the input is over the limit of {} MiB",
            files::INPUT_LIMIT >> 20
        );
        if !text.trim().is_empty() {
            self.pieces.push(text);
        }
        Ok(())
    }

    pub fn add_image(&mut self, image: Image) {
        self.images.push(image);
    }

    /// Adds a file's content, or a folder's list. `name` is how the user wrote the path.
    pub fn add_file(&mut self, name: &str, path: &Path) -> Result<()> {
        self.seen.extend(files::real_path(path).ok().and_then(|real| seen::sighting(&real)));
        let content = self.content(name, path).with_context(|| format!("cannot attach @{name}"))?;
        self.add_content(name, &content)
    }

    /// Adds the text of a file that someone else has read.
    pub fn add_content(&mut self, name: &str, content: &str) -> Result<()> {
        let newline = if content.ends_with('\n') { "" } else { "\n" };
        self.add_text(format!(
            "<file name=\"{}\">\n{content}{newline}</file>",
            text::escape_markup(name)
        ))
    }

    fn content(&mut self, name: &str, path: &Path) -> Result<String> {
        if path.is_dir() {
            let names = files::children(path)
                .into_iter()
                .filter_map(|child| Some(child.file_name()?.to_string_lossy().into_owned()));
            return Ok(names.take(1000).collect::<Vec<_>>().join("\n"));
        }
        // The user named it, so a pipe such as `@<(git diff)` is meant.
        let mut file = std::fs::File::open(path)?;
        let mut bytes = Vec::new();
        (&mut file).take(32).read_to_end(&mut bytes)?;
        if image::is_image(&bytes) {
            let (image, note) = image::load(path)?;
            self.add_image(image);
            return Ok(format!("(image, {note})"));
        }
        if file.metadata()?.len() > files::INPUT_LIMIT {
            bail!(files::too_large(files::INPUT_LIMIT));
        }
        bytes.extend(files::read_limited(file, files::INPUT_LIMIT)?);
        self.decode(name, &bytes).context("it is neither text nor a PNG, JPEG, GIF or WebP image")
    }

    /// The text in `bytes`, or `None` if they are binary. If they are not UTF-8, both the model and
    /// the user are told.
    pub fn decode(&mut self, name: &str, bytes: &[u8]) -> Option<String> {
        match text::decode_checked(bytes) {
            (content, _) if content.contains('\0') => None,
            (content, None) => Some(content.into_owned()),
            (content, Some(damage)) => {
                self.warnings
                    .push(format!("{name}: {damage}, so the model cannot read all of its letters"));
                Some(format!("{}\n{content}", damage.note()))
            }
        }
    }

    /// Adds the files that typed text mentions. An `@word` that names no file is left as a word.
    pub fn add_mentions(&mut self, typed: &str, paths: &Paths) -> Result<()> {
        let mut seen = Vec::new();
        for (at, _) in typed
            .match_indices('@')
            .filter(|(at, _)| typed[..*at].chars().next_back().is_none_or(char::is_whitespace))
        {
            let rest = text::head(&typed[at + 1..], 4096);
            let quoted = rest
                .strip_prefix('"')
                .and_then(|inner| inner.split_once('"'))
                .map(|(name, _)| name);
            let word = quoted.or(rest.split(char::is_whitespace).next()).unwrap_or_default();
            let names = [word, word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')'])];
            let candidates = names
                .into_iter()
                .filter(|name| !name.is_empty())
                .map(|name| (name, paths.expand(name, &paths.cwd)));
            if let Some((name, path)) =
                candidates.into_iter().find(|(_, path)| path.is_file() || path.is_dir())
                && !seen.contains(&path)
            {
                self.add_file(name, &path)?;
                seen.push(path);
            }
        }
        Ok(())
    }

    /// The files that have been attached.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.seen.iter().map(|sighting| Path::new(&sighting.path))
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty() && self.images.is_empty()
    }

    pub fn finish(self) -> User {
        User { images: self.images, seen: self.seen, ..User::new(self.pieces.join("\n\n")) }
    }
}
