//! Prompt templates: `prompts/<name>.md` becomes `/name arguments`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::front_matter::Document;
use super::skills::is_markdown;
use super::{LEADS_OUT, skipped};
use crate::base::{files, text};
use crate::config::{Config, Scope};

#[derive(Clone, Debug)]
pub struct Template {
    pub name: String,
    pub description: String,
    body: String,
}

pub fn discover(config: &Config, extra: &[PathBuf], warnings: &mut Vec<String>) -> Vec<Template> {
    let own = [Scope::User, Scope::Project]
        .into_iter()
        .filter_map(|scope| Some((scope, config.paths.file(scope, "prompts")?)));
    let mut templates = BTreeMap::new();
    for (scope, root) in own.chain(extra.iter().map(|path| (Scope::User, path.clone()))) {
        let is_untrusted = !config.trusted_scopes().contains(&scope);
        let paths = if root.is_file() { vec![root] } else { files::children(&root) };
        for path in paths.iter().filter(|path| is_markdown(path)) {
            match load(path, scope == Scope::User || config.project_may_use(path)) {
                // Whoever calls a template of their own must not send a stranger's words without
                // knowing.
                Ok(template) if is_untrusted && templates.contains_key(&template.name) => {
                    if config.trust.decided {
                        warnings.push(skipped(
                            path,
                            "it would replace your own, and this project is not trusted",
                        ));
                    } else {
                        warnings.push(format!(
                            "{} replaces your own /{}; -na keeps yours",
                            path.display(),
                            template.name
                        ));
                        templates.insert(template.name.clone(), template);
                    }
                }
                Ok(template) => {
                    templates.insert(template.name.clone(), template);
                }
                Err(error) => warnings.push(skipped(path, error)),
            }
        }
    }
    templates.into_values().collect()
}

fn load(path: &Path, allowed: bool) -> Result<Template> {
    ensure!(allowed, LEADS_OUT);
    let source = files::read_text(path)?;
    let document = Document::parse(&source)?;
    ensure!(!document.body.is_empty(), "it has no text to send");
    let description = document
        .text("description")
        .unwrap_or_else(|| document.body.lines().next().unwrap_or_default().into());
    let name = text::one_line(&path.file_stem().unwrap_or_default().to_string_lossy(), 100)
        .replace(' ', "-");
    Ok(Template {
        name,
        description: text::one_line(&description, 100),
        body: document.body.to_owned(),
    })
}

impl Template {
    /// Fills in `$1` to `$9`, `$@` and `$ARGUMENTS`. A template with none of them gets the
    /// arguments at its end.
    pub fn expand(&self, arguments: &str) -> String {
        let words = words(arguments);
        let mut pieces = self.body.split('$');
        let mut output = pieces.next().unwrap_or_default().to_owned();
        let mut used = false;
        for piece in pieces {
            let (value, rest) = match (
                piece.strip_prefix('@').or(piece.strip_prefix("ARGUMENTS")),
                piece.as_bytes(),
            ) {
                (Some(rest), _) => (arguments, rest),
                // `$100` and `$5.00` are prices, not arguments.
                (None, [digit @ b'1'..=b'9', after @ ..])
                    if !matches!(after, [b'0'..=b'9', ..] | [b'.' | b',', b'0'..=b'9', ..]) =>
                {
                    (words.get(usize::from(digit - b'1')).copied().unwrap_or_default(), &piece[1..])
                }
                _ => ("$", piece),
            };
            used |= rest.len() < piece.len();
            output.extend([value, rest]);
        }
        if used || arguments.is_empty() { output } else { format!("{output}\n\n{arguments}") }
    }
}

/// Arguments are prose, not shell: a quote counts only around whole words, and a backslash is just
/// a character.
fn words(arguments: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = arguments.trim_start();
    while !rest.is_empty() {
        let quoted =
            [('"', '"'), ('\'', '\''), ('“', '”')].into_iter().find_map(|(open, close)| {
                let inside = rest.strip_prefix(open)?;
                let mut endings = inside
                    .match_indices(close)
                    .map(|(at, mark)| (&inside[..at], &inside[at + mark.len()..]));
                endings.find(|(_, after)| after.chars().next().is_none_or(char::is_whitespace))
            });
        let (word, after) =
            quoted.or_else(|| rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start();
    }
    words
}
