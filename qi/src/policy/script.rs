//! The commands that a line of shell would run, as far as its text tells. Nothing is expanded.

mod reader;
mod word;
mod wrappers;

use std::sync::Arc;

use parking_lot::Mutex;
use tree_sitter::Parser;

pub use self::word::Word;
use self::wrappers::Inner;
use crate::base::text;

/// Only the start of a longer command is read.
const LENGTH_LIMIT: usize = 1 << 20;
/// How deep scripts and wrappers are followed into each other.
const WRAPPER_LIMIT: usize = 16;

#[derive(Debug, Default)]
pub struct Script {
    /// Every simple command in the order of the text. A wrapper comes before what it runs.
    pub parts: Vec<Part>,
    /// The text of each pipeline and list, for a rule that spans several commands.
    pub compounds: Vec<String>,
    /// Whether it may run commands that `parts` does not show.
    pub has_hidden_commands: bool,
    /// Whether bash would evaluate the value of a variable, which can hold a command.
    pub evaluates_variables: bool,
}

/// One program with its arguments, or with no words a bare assignment or redirection.
#[derive(Clone, Debug, Default)]
pub struct Part {
    pub words: Vec<Word>,
    /// The names of the variables that it sets.
    pub variables: Vec<String>,
    /// The values that a loop or a bare assignment gives its variable.
    pub values: Vec<Word>,
    pub redirects: Vec<Redirect>,
    /// The here-document or here-string that it reads.
    pub input: Option<Word>,
    /// Whether its output goes to a pipe or a substitution.
    pub feeds_another: bool,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    Program,
    /// It only runs the parts after it, as `timeout` does.
    PlainWrapper,
    /// It runs the parts after it, and matters by itself too, as `sudo` does.
    Wrapper,
}

#[derive(Clone, Debug)]
pub struct Redirect {
    pub target: Word,
    pub writes: bool,
}

impl Part {
    /// The program's name without its folder, unless an expansion decides it.
    pub fn program(&self) -> Option<&str> {
        self.words.first()?.file_name()
    }

    pub fn text(&self) -> String {
        Vec::from_iter(self.words.iter().map(|word| word.text.as_str())).join(" ")
    }

    /// The words with the quotes that they were written with.
    pub fn source(&self) -> String {
        Vec::from_iter(self.words.iter().map(|word| word.source.as_str())).join(" ")
    }
}

impl Script {
    /// The policy, the checkpoint and the shell each ask about a command in turn, so the latest
    /// answer is kept.
    pub fn of(command: &str) -> Arc<Self> {
        static LATEST: Mutex<Option<(String, Arc<Script>)>> = Mutex::new(None);
        if let Some((known, script)) = &*LATEST.lock()
            && known == command
        {
            return script.clone();
        }
        let mut script = Self::default();
        script.add_text(command, false, 0);
        let script = Arc::new(script);
        *LATEST.lock() = Some((command.to_owned(), script.clone()));
        script
    }

    /// A script in a language that qi does not parse.
    pub fn unreadable(command: &str) -> Self {
        Self { compounds: vec![command.into()], has_hidden_commands: true, ..Self::default() }
    }

    fn add_text(&mut self, command: &str, feeds_another: bool, wrappers: usize) {
        let source = text::head(command, LENGTH_LIMIT);
        let mut parser = Parser::new();
        let language = parser.set_language(&tree_sitter_bash::LANGUAGE.into());
        let Some(tree) = language.ok().and_then(|()| parser.parse(source, None)) else {
            self.has_hidden_commands = true;
            return;
        };
        // The parser takes these for spaces, and bash for letters of a word.
        let has_odd_space = source.contains(['\r', '\x0b', '\x0c']) && source.contains('#');
        self.has_hidden_commands |=
            source.len() < command.len() || tree.root_node().has_error() || has_odd_space;
        for part in reader::read(tree.root_node(), source, feeds_another, self) {
            self.add_part(part, wrappers);
        }
    }

    fn add_part(&mut self, mut part: Part, wrappers: usize) {
        let (role, inner) = wrappers::look_inside(&part);
        part.role = role;
        let feeds_another = part.feeds_another;
        self.has_hidden_commands |= !part.words.is_empty() && part.program().is_none();
        self.parts.push(part);
        for inner in inner {
            match inner {
                Inner::Command(part) if wrappers < WRAPPER_LIMIT => {
                    self.add_part(Part { feeds_another, ..part }, wrappers + 1);
                }
                Inner::Script(word) if wrappers < WRAPPER_LIMIT => {
                    self.evaluates_variables |= !word.is_literal();
                    self.add_text(&word.text, feeds_another, wrappers + 1);
                }
                _ => self.has_hidden_commands = true,
            }
        }
    }
}
