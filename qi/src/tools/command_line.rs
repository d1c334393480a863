//! A rough reading of a shell command, to see which programs and files it names.
//!
//! Nothing is expanded or run, and no permission rests on it. Where the reading is wrong, qi only
//! knows less.

use std::path::{Path, PathBuf};

use crate::config::Paths;

/// Only the start of a command is read, since the rest of a long one is a here-document.
const LENGTH_LIMIT: usize = 16 << 10;
/// The most paths that one pattern stands for.
const MATCH_LIMIT: usize = 200;

/// Words that may stand before the program.
const PREFIXES: &[&str] = &[
    "!", "{", "if", "then", "else", "elif", "while", "until", "do", "time", "exec", "command",
    "env", "nice", "nohup", "sudo", "timeout",
];

/// One program with its arguments.
#[derive(Debug)]
pub struct Step {
    /// The program comes first. The targets of redirections count as arguments.
    pub words: Vec<String>,
    /// The folder that it runs in, after any `cd` before it.
    pub folder: PathBuf,
    /// Whether its output goes to a pipe or a substitution, so that its exit code is not the
    /// command's.
    pub feeds_another: bool,
}

impl Step {
    /// The program's name without its folder.
    pub fn program(&self) -> &str {
        self.words[0].rsplit('/').next().unwrap_or_default()
    }

    /// The existing files and folders that its arguments name.
    pub fn paths(&self, paths: &Paths) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for word in
            self.words.iter().skip(1).filter(|word| !word.starts_with('-') && word.len() < 1024)
        {
            let path = self.resolve(word, paths);
            if path.symlink_metadata().is_ok() {
                found.push(path);
            } else if word.contains(['*', '?']) && !word.contains("**") {
                found.extend(
                    glob::glob(&path.to_string_lossy())
                        .into_iter()
                        .flatten()
                        .flatten()
                        .take(MATCH_LIMIT),
                );
            }
        }
        found
    }

    pub fn resolve(&self, word: &str, paths: &Paths) -> PathBuf {
        let known = [("$HOME", "~"), ("${HOME}", "~"), ("$PWD", "."), ("${PWD}", ".")];
        let word = known
            .iter()
            .fold(word.to_owned(), |word, (variable, value)| word.replacen(variable, value, 1));
        paths.expand(&word, &self.folder)
    }
}

/// The steps of a command that starts in `folder`.
pub fn steps(command: &str, folder: &Path, paths: &Paths) -> Vec<Step> {
    let mut folder = folder.to_owned();
    let mut steps = Vec::new();
    for (mut words, feeds_another) in split(crate::base::text::head(command, LENGTH_LIMIT)) {
        let is_prefix = |word: &&String| {
            PREFIXES.contains(&word.as_str())
                || word.contains('=')
                || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        };
        words.drain(..words.iter().take_while(is_prefix).count());
        if words.is_empty() {
            continue;
        }
        let step = Step { words, folder: folder.clone(), feeds_another };
        if let [cd, target] = &step.words[..]
            && cd == "cd"
        {
            folder = step.resolve(target, paths);
        }
        steps.push(step);
    }
    steps
}

/// Cuts a command at its operators, into the words of each part and whether that part feeds
/// another.
fn split(command: &str) -> Vec<(Vec<String>, bool)> {
    let mut parts = Vec::new();
    let mut words = Vec::new();
    let mut word = String::new();
    let mut quote = None;
    // Each open bracket remembers the quote around it, and whether it is a substitution.
    let mut brackets: Vec<(Option<char>, bool)> = Vec::new();
    let mut letters = command.chars().chain(['\n']).peekable();
    while let Some(letter) = letters.next() {
        let opens_substitution =
            letter == '$' && quote != Some('\'') && letters.next_if_eq(&'(').is_some();
        match (quote, letter) {
            _ if opens_substitution => {}
            (Some(open), _) if letter == open => quote = None,
            (None, '"' | '\'') => quote = Some(letter),
            (None | Some('"'), '\\') => word.extend(letters.next().filter(|next| *next != '\n')),
            (None, ' ' | '\t' | '\n' | '<' | '>' | ';' | '&' | '|' | '(' | ')') => {
                if !word.is_empty() {
                    words.push(std::mem::take(&mut word));
                }
            }
            _ => word.push(letter),
        }
        let is_redirection = letter == '>' && quote.is_none() && letters.next_if_eq(&'&').is_some();
        let ends_part = quote.is_none() && !is_redirection && "\n;&|()".contains(letter);
        if !ends_part && !opens_substitution {
            continue;
        }
        let is_pipe = letter == '|' && letters.next_if_eq(&'|').is_none();
        let is_substituted = brackets.iter().any(|(_, is_substitution)| *is_substitution);
        parts.push((std::mem::take(&mut words), is_pipe || is_substituted));
        if opens_substitution || letter == '(' {
            word.clear();
            brackets.push((quote.take(), opens_substitution));
        } else if letter == ')'
            && let Some((outer, is_substitution)) = brackets.pop()
        {
            quote = outer;
            // What follows a substitution are more arguments, and no new program.
            words.extend(is_substitution.then(|| ":".to_owned()));
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    fn parts(command: &str) -> Vec<String> {
        let parts = super::split(command).into_iter().filter(|(words, _)| !words.is_empty());
        parts.map(|(words, feeds)| words.join(",") + if feeds { " >" } else { "" }).collect()
    }

    #[test]
    fn operators_split_a_command_unless_they_are_quoted() {
        assert_eq!(parts("a 'b; c' && d e\\ f 2>&1 | g || h"), ["a,b; c", "d,e f,2,1 >", "g", "h"]);
        assert_eq!(
            parts("test \"$(sh add.sh 2)\" = 5; (cd x; y)"),
            ["test", "sh,add.sh,2 >", ":,=,5", "cd,x", "y"]
        );
    }
}
