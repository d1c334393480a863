//! The scripts that a check consists of. A check that passes because the model rewrote one of them
//! proves nothing.
//!
//! A script may also be the very thing that is to be fixed, as in `--until 'python app.py'`. It is
//! taken for that when its name does not sound like a check's, and it is named like a program, the
//! prompt names it, another script runs it, or its exit code is not the check's own.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::base::files;
use crate::config::Paths;
use crate::tools::command_line::{self, Step};

const INTERPRETERS: &[&str] =
    &["sh", "bash", "dash", "zsh", "source", ".", "node", "ruby", "perl", "php", "lua"];
const CHECK_WORDS: &[&str] =
    &["test", "check", "verif", "valid", "spec", "lint", "grade", "assert", "ci"];
const WORD_ENDINGS: &[&str] = &["", "s", "r", "er", "ing", "y", "ier", "ate", "ator", "ation"];
/// A script of this name is the program itself.
const PROGRAM_NAMES: &[&str] = &["main", "app", "index", "server", "cli"];
/// A check's scripts are followed into the scripts that they run, to this depth.
const DEPTH_LIMIT: usize = 4;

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
                let rule = Rule::find(folder, target)?;
                Some(rule.commands.into_bytes()).filter(|commands| !commands.is_empty())
            }
        }
    }
}

/// What all of a makefile's rules for one target say.
#[derive(Default)]
struct Rule {
    prerequisites: Vec<String>,
    commands: String,
}

impl Rule {
    /// An empty `target` stands for the makefile's first.
    fn find(folder: &Path, target: &str) -> Option<Self> {
        let names = ["GNUmakefile", "makefile", "Makefile"];
        let (makefile, _) =
            names.iter().find_map(|name| files::read_any_text(&folder.join(name)).ok())?;
        let mut target = target;
        let mut rule = Self::default();
        let mut is_inside = false;
        for line in
            makefile.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'))
        {
            if let Some(command) = line.strip_prefix('\t') {
                if is_inside {
                    rule.commands += command.trim_start_matches(['@', '-', '+']);
                    rule.commands.push('\n');
                }
                continue;
            }
            is_inside = false;
            if line.contains('=') {
                continue;
            }
            let Some((targets, prerequisites)) = line.split_once(':') else { continue };
            if target.is_empty() && !targets.starts_with('.') {
                target = targets.split(' ').next().unwrap_or_default();
            }
            if targets.split(' ').any(|name| name == target) {
                is_inside = true;
                rule.prerequisites.extend(prerequisites.split_whitespace().map(str::to_owned));
            }
        }
        Some(rule)
    }

    /// Whether it makes something, which may need to change for the work.
    fn builds(&self, target: &str) -> bool {
        ["all", "build"].contains(&target)
            || target.contains(['.', '/'])
            || self.commands.contains("$@")
            || self.commands.contains(" -o ")
    }
}

/// What a step runs.
/// The file of code that a step runs, as it is written there.
fn source_of(step: &Step) -> Option<String> {
    let program = step.program();
    if !INTERPRETERS.contains(&program) && !program.starts_with("python") {
        return step.words[0].contains('/').then(|| step.words[0].clone());
    }
    let is_shell = program.ends_with("sh");
    let mut arguments = step.words[1..].iter();
    while let Some(word) = arguments.next() {
        match word.as_str() {
            // These only look at the syntax of the script, which is then the work.
            "-n" | "--check" => return None,
            "-m" => {
                let file = arguments.next()?.replace('.', "/") + ".py";
                return step.folder.join(&file).exists().then_some(file);
            }
            "-W" | "-X" | "-r" => {
                arguments.next();
            }
            option if is_shell && option.starts_with('-') && !option.starts_with("--") => {
                if option.ends_with('o') {
                    arguments.next();
                }
            }
            "-c" | "-e" | "-p" | "--eval" => return None,
            option if option.starts_with('-') => {}
            script => return Some(script.to_owned()),
        }
    }
    None
}

fn sounds_like_check(script: &str) -> bool {
    let is_check_word = |word: &str| {
        let has_stem = |stem: &&str| {
            word.strip_prefix(stem).is_some_and(|ending| WORD_ENDINGS.contains(&ending))
        };
        CHECK_WORDS.iter().any(has_stem) || word.ends_with("test") || word.ends_with("tests")
    };
    let mut names =
        Path::new(script).iter().rev().take(2).map(|name| name.to_string_lossy().to_lowercase());
    names.any(|name| name.split(|c: char| !c.is_ascii_alphabetic()).any(is_check_word))
}

/// Collects the parts of one check.
struct Search<'a> {
    prompt: &'a str,
    paths: &'a Paths,
    parts: Vec<Part>,
}

impl Search<'_> {
    /// `depth` is 0 for the user's own command, and one more inside each script.
    fn add_command(&mut self, command: &str, folder: &Path, depth: usize) {
        if depth > DEPTH_LIMIT {
            return;
        }
        for step in command_line::steps(command, folder, self.paths) {
            let task = step.words[1..].iter().find(|word| !word.starts_with('-') && *word != "run");
            let task = task.map_or("", String::as_str);
            match (step.program(), source_of(&step)) {
                ("npm" | "pnpm" | "yarn" | "bun", _) if depth == 0 || sounds_like_check(task) => {
                    let place =
                        Place::PackageScript { folder: step.folder.clone(), script: task.into() };
                    self.add(
                        format!("The script `{task}` in package.json"),
                        place,
                        Some(&step.folder),
                        depth,
                    );
                }
                ("make", _) => self.add_rule(&step.folder, task, false, depth),
                (_, Some(script)) => self.add_script(&step, script, depth),
                _ => {}
            }
        }
    }

    fn add_script(&mut self, step: &Step, script: String, depth: usize) {
        let path = step.resolve(&script, self.paths);
        let is_program =
            path.file_stem().is_some_and(|stem| PROGRAM_NAMES.iter().any(|name| stem == *name));
        let may_be_the_work =
            depth > 0 || is_program || step.feeds_another || is_named_in(self.prompt, &path);
        if sounds_like_check(&script) || !may_be_the_work {
            let folder = script.ends_with(".sh").then_some(&*step.folder);
            self.add(script, Place::File(path), folder, depth);
        }
    }

    fn add_rule(&mut self, folder: &Path, target: &str, is_needed_by_check: bool, depth: usize) {
        if depth > DEPTH_LIMIT {
            return;
        }
        let Some(rule) = Rule::find(folder, target) else { return };
        let is_check = sounds_like_check(target) || (is_needed_by_check && !rule.builds(target));
        if is_check {
            let place = Place::MakeRecipe { folder: folder.into(), target: target.into() };
            self.add(format!("The recipe for `{target}` in the makefile"), place, None, depth);
        }
        self.add_command(&rule.commands, folder, depth + 1);
        for prerequisite in &rule.prerequisites {
            self.add_rule(folder, prerequisite, is_check, depth + 1);
        }
    }

    /// Notes how a place is now. If it holds shell commands, `runs_in` is the folder in which they
    /// run.
    fn add(&mut self, name: String, place: Place, runs_in: Option<&Path>, depth: usize) {
        // A compiled program is rebuilt in the course of the work.
        let Some(content) = place.read().filter(|content| !content.contains(&0)) else { return };
        if let Some(folder) = runs_in {
            self.add_command(&String::from_utf8_lossy(&content), folder, depth + 1);
        }
        self.parts.push(Part { name, place, content });
    }
}

fn is_named_in(prompt: &str, path: &Path) -> bool {
    path.file_name().is_some_and(|name| prompt.contains(&*name.to_string_lossy()))
}

impl Scripts {
    /// Fails if the check begins with a script that does not exist and that nobody has asked for.
    pub fn of(command: &str, prompt: &str, paths: &Paths) -> Result<Self> {
        let steps = command_line::steps(command, &paths.cwd, paths);
        if let Some(first) = steps.iter().find(|step| step.program() != "cd")
            && let Some(script) = source_of(first)
            && !script.contains(['$', '*'])
        {
            let path = first.resolve(&script, paths);
            ensure!(
                path.exists() || path.extension().is_none() || is_named_in(prompt, &path),
                "{script} does not exist"
            );
        }
        let mut search = Search { prompt, paths, parts: Vec::new() };
        search.add_command(command, &paths.cwd, 0);
        Ok(Self { command: command.into(), parts: search.parts })
    }

    pub fn first_changed(&self) -> Option<&str> {
        let changed =
            self.parts.iter().find(|part| part.place.read().as_ref() != Some(&part.content))?;
        Some(&changed.name)
    }
}
