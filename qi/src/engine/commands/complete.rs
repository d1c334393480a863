//! Completing commands, their arguments and paths.

use std::sync::Arc;

use super::Completer;
use super::choosing::model_choice;
use crate::backend::engine::Engine;
use crate::base::ranking::rank;
use crate::config::Thinking;
use crate::protocol::{Choice, Completions};
use crate::session::store;

const LIMIT: usize = 200;

fn narrowed(typed: &str, choices: Vec<Choice>) -> Vec<Choice> {
    rank(typed, choices.iter().map(|choice| choice.value.trim_start_matches('/')))
        .into_iter()
        .take(LIMIT)
        .map(|at| choices[at].clone())
        .collect()
}

fn words<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<Choice> {
    words.into_iter().map(|word| Choice::new(word, word, "")).collect()
}

pub(super) fn arguments_of(command: &str) -> Option<Completer> {
    let all: fn(&Engine) -> Vec<Choice> = match command {
        "export" | "import" => return Some(Arc::new(|engine, typed| engine.complete_path(typed))),
        "model" => |engine| {
            engine.config().usable_models().iter().map(|model| model_choice(model)).collect()
        },
        "thinking" => |_| words(Thinking::ALL.iter().map(|level| level.as_str())),
        "login" => |engine| {
            let catalog = &engine.config().catalog;
            catalog.agents();
            words(catalog.providers().map(|provider| provider.name.as_str()))
        },
        "logout" => |engine| words(engine.config().credentials.stored_names()),
        "trust" => |_| words(["yes", "no", "forget"]),
        "resume" => |engine| {
            let config = engine.config();
            let sessions = store::list(&config.session_dir())
                .into_iter()
                .filter(|session| session.is_from(&config.paths.cwd));
            sessions
                .map(|session| Choice::new(&session.header.id, &session.header.id, session.title()))
                .collect()
        },
        _ => return None,
    };
    Some(Arc::new(move |engine, typed| narrowed(typed, all(engine))))
}

impl Engine {
    /// What could follow `before`, the text up to the cursor. An extension's completer may take its
    /// time.
    pub fn complete(&self, before: &str) -> Completions {
        let word = before.rsplit(char::is_whitespace).next().unwrap_or_default();
        let start = before.len() - word.len();
        if let Some(path) = word.strip_prefix('@') {
            return Completions { start: start + 1, choices: self.complete_path(path) };
        }
        let Some(line) = before.strip_prefix('/').filter(|line| !line.contains('\n')) else {
            let suggested =
                self.surface.views().map(|views| views.suggest(&self.job(), before, before.len()));
            return Completions { start, choices: suggested.unwrap_or_default() };
        };
        let commands = self.slash_commands();
        let Some((name, argument)) = line.split_once(' ') else {
            let all = commands.iter().map(|command| {
                Choice::new(
                    format!("/{}", command.name),
                    format!("/{}", command.name),
                    &command.description,
                )
            });
            return Completions { start: 0, choices: narrowed(line, all.collect()) };
        };
        let completer = commands
            .iter()
            .find(|command| command.name == name)
            .and_then(|command| command.complete.as_ref());
        Completions {
            start: before.len() - argument.len(),
            choices: completer.map(|complete| complete(self, argument)).unwrap_or_default(),
        }
    }

    /// Works like [`Self::complete`], but any other word completes to a path, as in a shell.
    pub fn complete_in_folder(&self, before: &str) -> Completions {
        let found = self.complete(before);
        let word = before.rsplit(char::is_whitespace).next().unwrap_or_default();
        if found.choices.is_empty() && !word.is_empty() {
            return Completions {
                start: before.len() - word.len(),
                choices: self.complete_path(word),
            };
        }
        found
    }

    /// The entries of one folder that start as `typed` does, folders first.
    pub fn complete_path(&self, typed: &str) -> Vec<Choice> {
        let paths = &self.config().paths;
        let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |at| at + 1));
        let entries = paths
            .expand(folder.trim_start_matches('"'), &paths.cwd)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        let names =
            entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry)));
        let fitting = names.filter(|(name, _)| {
            name.to_lowercase().starts_with(&start.to_lowercase())
                && (!name.starts_with('.') || !start.is_empty())
        });
        let mut found: Vec<_> =
            fitting.take(20 * LIMIT).map(|(name, entry)| (!entry.path().is_dir(), name)).collect();
        found.sort();
        let choices = found.into_iter().take(LIMIT).map(|(is_file, name)| {
            let label = name + if is_file { "" } else { "/" };
            Choice::new(quoted(&format!("{folder}{label}")), label, "")
        });
        choices.collect()
    }
}

/// A path as an `@` mention must write it.
pub fn quoted(path: &str) -> String {
    if path.contains(' ') { format!("\"{path}\"") } else { path.to_owned() }
}
