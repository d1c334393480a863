//! What a command that runs git is allowed beyond others.
//!
//! Git stops half way if it cannot replace a tracked file, and refuses to work beside one that it
//! cannot read. So it gets those files, and what it leaves is checked afterwards.

use crate::policy::command_pattern::plain_form;
use crate::policy::script::{Part, Role, Script};

/// Git's subcommands that replace files in the working tree.
const REPLACING: &[&str] = &[
    "am",
    "bisect",
    "checkout",
    "cherry-pick",
    "clean",
    "merge",
    "pull",
    "rebase",
    "reset",
    "restore",
    "revert",
    "sparse-checkout",
    "stash",
    "switch",
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct View {
    /// Whether the guarded files of the working tree are writable.
    pub unlocks: bool,
    /// Whether the project's files that a rule hides can be read.
    pub reveals: bool,
}

impl View {
    pub fn of(command: &str) -> Self {
        let script = Script::of(command);
        let words =
            |part: &Part| Vec::from_iter(plain_form(part).into_iter().map(|word| word.text));
        let parts: Vec<_> =
            script.parts.iter().filter(|part| part.role != Role::PlainWrapper).map(words).collect();
        let unlocks = parts.iter().any(|words| match &words[..] {
            [git, subcommand, ..] if git == "git" => REPLACING.contains(&subcommand.as_str()),
            [gh, _, subcommand, ..] => gh == "gh" && subcommand == "checkout",
            _ => false,
        });
        let reads_files = |part: &Part| part.redirects.iter().any(|redirect| !redirect.writes);
        let reveals =
            parts.iter().any(|words| words.first().is_some_and(|program| program == "git"))
                && parts.iter().all(|words| is_git_or_harmless(words))
                && !script.parts.iter().any(reads_files)
                && !script.has_hidden_commands;
        Self { unlocks, reveals }
    }
}

/// Whether a part is git's own work, or only formats what git prints.
fn is_git_or_harmless(words: &[String]) -> bool {
    let Some((program, arguments)) = words.split_first() else { return true };
    let is_option = |word: &String| word.starts_with(|c: char| c == '-' || c.is_ascii_digit());
    match program.as_str() {
        "git" => !arguments.iter().any(|word| {
            ["grep", "--no-index", "hash-object", "run", "foreach", "-x", "--exec"]
                .contains(&word.as_str())
        }),
        "cd" | "echo" | "true" | "pwd" | "ls" => true,
        "cat" | "head" | "tail" | "wc" | "sort" => arguments.iter().all(is_option),
        _ => false,
    }
}
