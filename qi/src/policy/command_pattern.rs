//! The command in a rule, such as `git push *`, and what qi knows of common programs.

use super::script::{Part, Role, Word};

/// Programs that change nothing, whatever their arguments.
const ONLY_READING: &[&str] = &[
    "cat", "cd", "cut", "diff", "du", "echo", "false", "grep", "head", "ls", "pwd", "stat", "tail",
    "tr", "true", "wc", "which",
];
const GIT_READING: &[&str] = &["status", "diff", "log", "show", "blame", "rev-parse", "ls-files"];
const FIND_ACTIONS: &[&str] = &["-exec", "-ok", "-delete", "-fprint", "-fls"];

/// Programs that show or copy the files that they are given.
const FILE_READERS: &[&str] = &[
    ".", "awk", "base64", "cat", "cp", "cut", "diff", "grep", "head", "hexdump", "jq", "less",
    "more", "nl", "od", "rg", "sed", "sort", "source", "strings", "tac", "tail", "xxd",
];
/// Programs that change every file that they are given.
const FILE_WRITERS: &[&str] = &["mv", "rm", "rmdir", "tee", "touch", "truncate", "unlink"];

/// Programs whose first argument says what they do.
const WITH_SUBCOMMANDS: &[&str] = &[
    "apt",
    "apt-get",
    "aws",
    "brew",
    "bun",
    "bundle",
    "cargo",
    "conda",
    "deno",
    "docker",
    "dotnet",
    "gcloud",
    "gh",
    "git",
    "go",
    "gradle",
    "helm",
    "just",
    "kubectl",
    "make",
    "mvn",
    "npm",
    "npx",
    "pip",
    "pip3",
    "pnpm",
    "poetry",
    "rustup",
    "systemctl",
    "terraform",
    "uv",
    "uvx",
    "yarn",
];
/// Programs for which one yes says nothing about other arguments.
const OPEN_ENDED: &[&str] = &[
    ".", "awk", "bash", "chmod", "chown", "curl", "dd", "env", "find", "kill", "mv", "node",
    "perl", "php", "python", "rm", "ruby", "sed", "sh", "source", "ssh", "wget", "zsh",
];

/// Variables that change what a program prints or builds, and never which code it runs.
const HARMLESS_VARIABLES: &[&str] = &[
    "CARGO_TERM_COLOR",
    "CGO_ENABLED",
    "CI",
    "COLUMNS",
    "DEBUG",
    "FORCE_COLOR",
    "GOARCH",
    "GOOS",
    "LANG",
    "LC_ALL",
    "NODE_ENV",
    "NO_COLOR",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONUNBUFFERED",
    "RUST_BACKTRACE",
    "RUST_LOG",
    "TERM",
    "TZ",
];

#[derive(Clone, Debug)]
pub struct CommandPattern {
    /// The pattern with single spaces, and with ` *` for a final `:*`.
    text: String,
}

impl CommandPattern {
    pub fn new(written: &str) -> Self {
        let text = single_spaced(written);
        match text.strip_suffix(":*") {
            Some(prefix) => Self { text: format!("{} *", prefix.trim_end()) },
            None => Self { text },
        }
    }

    pub fn matches(&self, command: &str) -> bool {
        let command = single_spaced(command);
        let without_arguments = self.text.strip_suffix(" *");
        fits(&self.text, &command) || without_arguments.is_some_and(|bare| fits(bare, &command))
    }

    /// Whether it spells out this very command, with no wildcard.
    pub fn is_exactly(&self, command: &str) -> bool {
        !self.text.contains('*') && self.text == command.trim()
    }

    /// Whether an allow rule with this pattern covers a part.
    pub fn allows(&self, part: &Part) -> bool {
        if has_find_action(part) {
            return self.is_exactly(&part.source());
        }
        self.matches(&part.text()) || self.matches(&part.source())
    }

    /// Whether a rule that denies or asks catches a part, however it is spelt.
    pub fn catches(&self, part: &Part) -> bool {
        let words = plain_form(part);
        let forms = [Some(words.clone()), launched(&words)];
        let catches_form = |words: Vec<Word>| {
            self.has_same_options(&words) || self.matches(&Part { words, ..Part::default() }.text())
        };
        !part.words.is_empty()
            && (self.matches(&part.text())
                || self.matches(&part.source())
                || forms.into_iter().flatten().any(catches_form))
    }

    /// Whether the words start as a pattern such as `rm -rf *` does, with its options in any order
    /// or spelling.
    fn has_same_options(&self, words: &[Word]) -> bool {
        let Some(fixed) = self.text.strip_suffix(" *").filter(|fixed| !fixed.contains('*')) else {
            return false;
        };
        let (wanted_options, wanted) = split_options(fixed.split(' '));
        let (options, operands) = split_options(words.iter().map(|word| word.text.as_str()));
        !wanted_options.is_empty()
            && operands.starts_with(&wanted)
            && wanted_options.iter().all(|option| options.contains(option))
    }

    /// Whether an expansion could turn the part into a command that the pattern catches.
    pub fn may_catch(&self, part: &Part, sets_options: bool) -> bool {
        let words = plain_form(part);
        let Some(at) = words.iter().position(|word| !word.is_literal()) else { return false };
        let known = Vec::from_iter(words[..=at].iter().map(Word::known)).join(" ");
        let fixed = self.text.split('*').next().unwrap_or_default();
        // A variable is taken for an operand, unless the script itself puts an option in one.
        let missing = fixed.strip_prefix(&known).filter(|missing| !missing.is_empty());
        missing.is_some_and(|missing| sets_options || !missing.starts_with('-'))
    }
}

/// The options, each letter of a group by itself, and the other words.
fn split_options<'a>(words: impl Iterator<Item = &'a str>) -> (Vec<&'a str>, Vec<&'a str>) {
    let mut options = Vec::new();
    let mut operands = Vec::new();
    for word in words {
        match word.strip_prefix('-') {
            Some("-force") => options.push("f"),
            Some("-recursive" | "R") => options.push("r"),
            Some(long) if long.starts_with('-') || long.len() > 4 => options.push(word),
            Some(letters) => options.extend(
                letters
                    .split_inclusive(|_| true)
                    .map(|letter| if letter == "R" { "r" } else { letter }),
            ),
            None => operands.push(word),
        }
    }
    (options, operands)
}

/// The command that a package runner such as `uv run` or `python -m` starts.
fn launched(words: &[Word]) -> Option<Vec<Word>> {
    let [program, verb, ..] = words else { return None };
    let skipped = match (program.text.as_str(), verb.text.as_str()) {
        ("uv" | "poetry" | "pipenv" | "pdm" | "conda", "run")
        | ("bundle" | "npm" | "pnpm" | "yarn", "exec") => 2,
        (python, "-m") if python.starts_with("python") => 2,
        ("npx" | "uvx" | "bunx", _) => 1,
        _ => return None,
    };
    Some(words[skipped..].iter().skip_while(|word| word.text.starts_with('-')).cloned().collect())
}

fn single_spaced(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// Matches a pattern in which `*` stands for any text.
pub fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let Some(mut rest) = text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)) else {
        return false;
    };
    for piece in middle.split('*') {
        match rest.split_once(piece) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    true
}

/// The words with the program's bare name, and without the options before git's subcommand.
pub fn plain_form(part: &Part) -> Vec<Word> {
    let Some(program) = part.program() else { return part.words.clone() };
    let mut arguments = &part.words[1..];
    while let [option, rest @ ..] = arguments
        && program == "git"
        && option.known().starts_with('-')
    {
        let valued = ["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"];
        let skipped = usize::from(valued.contains(&option.text.as_str()));
        arguments = rest.get(skipped..).unwrap_or_default();
    }
    [&[Word::plain(program)], arguments].concat()
}

fn has_find_action(part: &Part) -> bool {
    let is_action = |word: &Word| FIND_ACTIONS.iter().any(|action| word.text.starts_with(action));
    part.program() == Some("find") && part.words.iter().any(is_action)
}

pub fn only_reads(part: &Part) -> bool {
    let is_literal = part.words.iter().all(Word::is_literal);
    match &Vec::from_iter(part.words.iter().map(|word| word.text.as_str()))[..] {
        ["find", ..] => is_literal && !has_find_action(part),
        ["git", subcommand, rest @ ..] => {
            is_literal
                && GIT_READING.contains(subcommand)
                && !rest.iter().any(|word| word.starts_with("--ou"))
        }
        [program, ..] => ONLY_READING.contains(program),
        [] => true,
    }
}

/// Whether the variables that a part sets leave it the command that a rule names.
pub fn sets_only_harmless_variables(part: &Part) -> bool {
    part.variables.iter().all(|name| {
        // A script's own variables are in lower case, and reach no program.
        let is_local = part.words.is_empty()
            && !name.contains(|c: char| c.is_uppercase() || c == '[')
            && !name.ends_with("_proxy");
        is_local || HARMLESS_VARIABLES.contains(&name.as_str())
    })
}

fn operands(part: &Part) -> impl Iterator<Item = &Word> {
    part.words.iter().skip(1).filter(|word| !word.text.starts_with('-'))
}

/// The words that name files which the part reads.
pub fn files_read(part: &Part) -> Vec<&Word> {
    let is_reader = part.program().is_some_and(|program| FILE_READERS.contains(&program));
    let redirects = part.redirects.iter().filter(|redirect| !redirect.writes);
    redirects.map(|redirect| &redirect.target).chain(operands(part).filter(|_| is_reader)).collect()
}

/// The arguments that name files which the part changes.
pub fn files_changed(part: &Part) -> Vec<&Word> {
    let is_in_place = part.words.iter().any(|word| word.text.starts_with("-i"));
    match part.program() {
        Some("sed") if is_in_place => operands(part).collect(),
        Some("cp") => Vec::from_iter(operands(part).last()),
        Some(program) if FILE_WRITERS.contains(&program) => operands(part).collect(),
        _ => Vec::new(),
    }
}

/// The commands that a person allows by saying "always" to this part, as a rule would write them.
pub fn prefix(part: &Part) -> String {
    let program = part.program().unwrap_or_default();
    let family = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let words: Vec<_> = part.words.iter().map(|word| word.source.as_str()).collect();
    let length = match words[..] {
        _ if part.role != Role::Program => return part.source(),
        [_, "-m", _, ..] if family == "python" => 3,
        _ if OPEN_ENDED.contains(&family) || OPEN_ENDED.contains(&program) => return part.source(),
        [_, "run" | "exec" | "x" | "compose", _, ..] if WITH_SUBCOMMANDS.contains(&program) => 3,
        [_, _, _, ..] if ["gh", "aws", "gcloud"].contains(&program) => 3,
        _ if WITH_SUBCOMMANDS.contains(&program) => 2,
        _ => 1,
    };
    let is_plain =
        |word: &Word| word.is_literal() && (family == "python" || !word.text.starts_with('-'));
    match part.words.get(..length) {
        Some(start) if start.iter().all(is_plain) => format!("{} …", words[..length].join(" ")),
        _ => part.source(),
    }
}
