//! The scripts that a check consists of. A check that passes because the model rewrote one of them proves nothing.
//!
//! A script may also be the very thing that is to be fixed, as in `--until 'python app.py'`. It is taken for that when
//! its name does not sound like a check's, and either the prompt names it or its exit code is not the check's own.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::base::files;
use crate::config::Paths;
use crate::tools::command_line::{self, Step};

const INTERPRETERS: &[&str] = &["sh", "bash", "dash", "zsh", "source", ".", "node", "ruby", "perl", "php", "lua"];
const CHECK_WORDS: &[&str] = &["test", "check", "verif", "valid", "spec", "lint", "grade", "assert"];

#[derive(Clone)]
pub struct Scripts {
    pub command: String,
    parts: Vec<Part>,
}

#[derive(Clone)]
struct Part {
    /// How the model is told of it.
    name: String,
    place: Place,
    content: Vec<u8>,
}

#[derive(Clone)]
enum Place {
    File(PathBuf),
    /// The rest of `package.json` or a makefile may need to change for the work.
    PackageScript {
        folder: PathBuf,
        script: String,
    },
    MakeRecipe {
        folder: PathBuf,
        target: String,
    },
}

impl Place {
    fn read(&self) -> Option<Vec<u8>> {
        match self {
            Self::File(path) => files::read_bytes(path, files::INPUT_LIMIT).ok(),
            Self::PackageScript { folder, script } => {
                let package = crate::config::document::read(&folder.join("package.json")).ok()?;
                Some(package["scripts"][script].as_str()?.into())
            }
            Self::MakeRecipe { folder, target } => {
                let names = ["GNUmakefile", "makefile", "Makefile"];
                let (text, _) = names.iter().find_map(|name| files::read_any_text(&folder.join(name)).ok())?;
                recipe(&text, target).map(String::into_bytes)
            }
        }
    }
}

/// The commands of every rule for a target.
fn recipe(makefile: &str, target: &str) -> Option<String> {
    let mut commands = String::new();
    let mut is_inside = false;
    for line in makefile.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')) {
        if !line.starts_with('\t') {
            is_inside = line.split_once(':').is_some_and(|(targets, _)| targets.split(' ').any(|name| name == target));
        } else if is_inside {
            commands += line;
        }
    }
    Some(commands).filter(|commands| !commands.is_empty())
}

/// The file that a step runs, as it is written there.
fn script_of(step: &Step) -> Option<&str> {
    if INTERPRETERS.contains(&step.program()) || step.program().starts_with("python") {
        let mut arguments = step.words[1..].iter().map(String::as_str);
        let first =
            arguments.find(|word| !word.starts_with('-') || ["-c", "-m", "-ec", "-p", "--eval"].contains(word))?;
        return Some(first).filter(|word| !word.starts_with('-') && !word.contains([' ', '(', ';']));
    }
    Some(step.words[0].as_str()).filter(|program| program.contains('/'))
}

fn sounds_like_check(script: &str) -> bool {
    let mut names = Path::new(script).iter().rev().take(2).map(|name| name.to_string_lossy().to_lowercase());
    names.any(|name| {
        CHECK_WORDS.iter().any(|word| name.contains(word)) || name.split(['.', '-', '_']).any(|word| word == "ci")
    })
}

/// The script of `npm test` and its like, or the recipe of `make test`.
fn task_of(step: &Step) -> Option<(String, Place)> {
    let folder = step.folder.clone();
    let task = step.words[1..].iter().find(|word| !word.starts_with('-') && *word != "run")?.clone();
    match step.program() {
        "npm" | "pnpm" | "yarn" | "bun" => {
            Some((format!("The script `{task}` in package.json"), Place::PackageScript { folder, script: task }))
        }
        "make" if sounds_like_check(&task) => {
            Some((format!("The recipe for `{task}` in the makefile"), Place::MakeRecipe { folder, target: task }))
        }
        _ => None,
    }
}

impl Scripts {
    /// Fails if the check begins with a script that does not exist and that nobody has asked for.
    pub fn of(command: &str, prompt: &str, paths: &Paths) -> Result<Self> {
        let mut parts = Vec::new();
        let mut is_first = true;
        for step in command_line::steps(command, &paths.cwd, paths).iter().filter(|step| step.program() != "cd") {
            if let Some((name, place)) = task_of(step) {
                parts.extend(place.read().map(|content| Part { name, place, content }));
            } else if let Some(script) = script_of(step).filter(|script| !script.contains(['$', '*'])) {
                let path = step.resolve(script, paths);
                let is_in_prompt = path.file_name().is_some_and(|name| prompt.contains(&*name.to_string_lossy()));
                let is_expected = path.exists() || is_in_prompt || !is_first || path.extension().is_none();
                ensure!(is_expected, "{script} does not exist");
                let is_the_work = !sounds_like_check(script) && (is_in_prompt || step.feeds_another);
                let place = Place::File(path);
                // A compiled program is rebuilt in the course of the work.
                let content = place.read().filter(|content| !is_the_work && !content.contains(&0));
                parts.extend(content.map(|content| Part { name: script.into(), place, content }));
            }
            is_first = false;
        }
        Ok(Self { command: command.into(), parts })
    }

    pub fn first_changed(&self) -> Option<&str> {
        let changed = self.parts.iter().find(|part| part.place.read().as_ref() != Some(&part.content))?;
        Some(&changed.name)
    }
}
