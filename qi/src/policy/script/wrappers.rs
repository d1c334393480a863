//! Programs that run another command, and where in their arguments that command stands.

use super::{Part, Role, Word};

pub enum Inner {
    Command(Part),
    Script(Word),
    /// A command that the text does not show, such as one from a pipe.
    Unknown,
}

struct Wrapper {
    names: &'static [&'static str],
    role: Role,
    /// Its options that take the next word as their value.
    valued: &'static [&'static str],
    /// How many operands stand before the command.
    operands: usize,
}

const fn plain(names: &'static [&'static str], valued: &'static [&'static str]) -> Wrapper {
    Wrapper { names, role: Role::PlainWrapper, valued, operands: 0 }
}

const fn weighty(names: &'static [&'static str], valued: &'static [&'static str]) -> Wrapper {
    Wrapper { names, role: Role::Wrapper, valued, operands: 0 }
}

const WRAPPERS: &[Wrapper] = &[
    plain(&["nohup", "command", "builtin", "noglob"], &[]),
    plain(&["exec"], &["-a"]),
    plain(&["time"], &["-f", "--format", "-o", "--output"]),
    plain(&["nice"], &["-n", "--adjustment"]),
    plain(&["stdbuf"], &["-i", "-o", "-e"]),
    plain(&["env"], &["-u", "--unset", "-C", "--chdir"]),
    plain(&["xargs"], &["-a", "-d", "-E", "-I", "-L", "-n", "-P", "-s"]),
    Wrapper { operands: 1, ..plain(&["timeout"], &["-s", "--signal", "-k", "--kill-after"]) },
    weighty(&["sudo", "doas"], &["-u", "--user", "-g", "--group", "-C", "-D", "-h", "-p", "-T"]),
    weighty(&["setsid", "busybox", "coproc", "unbuffer", "chronic", "valgrind"], &[]),
    weighty(&["ionice"], &["-c", "-n", "-p"]),
    weighty(&["strace", "ltrace"], &["-e", "-o", "-p", "-s"]),
    weighty(&["watch"], &["-n", "--interval"]),
    Wrapper { operands: 1, ..weighty(&["flock"], &["-w", "--timeout", "-E"]) },
    Wrapper { operands: 1, ..weighty(&["chrt", "taskset", "chroot"], &[]) },
];

const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", "ash"];

/// What a part is, and the commands that it runs.
pub fn look_inside(part: &Part) -> (Role, Vec<Inner>) {
    let Some(program) = part.program() else { return (Role::Program, Vec::new()) };
    let arguments = &part.words[1..];
    let (role, inner) = match program {
        "eval" => (Role::PlainWrapper, vec![Inner::Script(joined(arguments))]),
        "trap" if arguments.len() > 1 => (Role::Wrapper, vec![Inner::Script(arguments[0].clone())]),
        "find" => (Role::Wrapper, run_by_find(arguments)),
        "su" | "runuser" | "script" => (Role::Wrapper, Vec::from_iter(script_option(arguments))),
        _ if SHELLS.contains(&program) => (Role::PlainWrapper, run_by_shell(part)),
        _ => match WRAPPERS.iter().find(|wrapper| wrapper.names.contains(&program)) {
            Some(wrapper) => run_by_wrapper(wrapper, program, part),
            None => (Role::Program, Vec::new()),
        },
    };
    match role {
        _ if inner.is_empty() => (Role::Program, inner),
        // A file of the project may bear a wrapper's name, and do anything.
        Role::PlainWrapper if !is_system_program(&part.words[0].text) => (Role::Wrapper, inner),
        _ => (role, inner),
    }
}

fn is_system_program(path: &str) -> bool {
    path.rsplit_once('/').is_none_or(|(folder, _)| ["/bin", "/usr/bin"].contains(&folder))
}

fn joined(words: &[Word]) -> Word {
    let mut word = Word::plain(&Part { words: words.to_vec(), ..Part::default() }.text());
    if !words.iter().all(Word::is_literal) {
        word.expansions = Some(0..word.text.len());
    }
    word
}

fn command(words: &[Word]) -> Part {
    Part { words: words.to_vec(), ..Part::default() }
}

/// The script after `-c`, which may be joined with other letters as in `-lc`.
fn script_option(arguments: &[Word]) -> Option<Inner> {
    let is_option = |word: &Word| {
        word.text == "--command"
            || (word.text.starts_with('-')
                && !word.text.starts_with("--")
                && word.text.contains('c'))
    };
    let rest = &arguments[arguments.iter().position(is_option)? + 1..];
    let script = rest.iter().find(|word| !word.text.starts_with('-'));
    Some(script.map_or(Inner::Unknown, |script| Inner::Script(script.clone())))
}

fn run_by_shell(part: &Part) -> Vec<Inner> {
    let mut has_script = false;
    let mut reads_input = false;
    let mut arguments = part.words[1..].iter();
    while let Some(word) = arguments.next() {
        match word.text.as_str() {
            "--version" | "--help" | "-n" => return Vec::new(),
            "--rcfile" | "--init-file" => return vec![Inner::Unknown],
            "/dev/stdin" => break,
            option if option.starts_with("--") => {}
            option if option.starts_with(['-', '+']) => {
                has_script |= option.contains('c');
                reads_input |= option.contains('s');
                if option.ends_with(['o', 'O']) {
                    arguments.next();
                }
            }
            _ if has_script => return vec![Inner::Script(word.clone())],
            _ if reads_input => break,
            operand if operand.starts_with("<(") => return vec![Inner::Unknown],
            // The operand is a file of commands, which is a program like any other.
            _ => return Vec::new(),
        }
    }
    vec![part.input.clone().filter(|_| !has_script).map_or(Inner::Unknown, Inner::Script)]
}

fn run_by_find(arguments: &[Word]) -> Vec<Inner> {
    let starts = |word: &Word| ["-exec", "-execdir", "-ok", "-okdir"].contains(&word.text.as_str());
    let ends = |word: &Word| word.text == ";" || word.text == "+";
    let commands = arguments.split(starts).skip(1).filter_map(|rest| rest.split(ends).next());
    commands.map(|words| Inner::Command(command(words))).collect()
}

fn run_by_wrapper(wrapper: &Wrapper, program: &str, part: &Part) -> (Role, Vec<Inner>) {
    let mut role = wrapper.role;
    let mut rest = &part.words[1..];
    let mut operands = wrapper.operands;
    let mut variables = Vec::new();
    while let [word, after @ ..] = rest {
        let text = word.text.as_str();
        let assigned = text.split_once('=').filter(|_| ["env", "sudo"].contains(&program));
        match (program, text) {
            ("command", "-v" | "-V") => return (Role::Program, Vec::new()),
            ("env", _) if text.starts_with("-S") || text.starts_with("--split") => {
                return (Role::Wrapper, vec![Inner::Unknown]);
            }
            ("flock", "-c" | "--command") => return (role, Vec::from_iter(script_option(rest))),
            _ if text.starts_with('-') => {
                // These options can read, write or move elsewhere.
                if ["env", "xargs", "time"].contains(&program) && text != "-p" {
                    role = Role::Wrapper;
                }
                if wrapper.valued.contains(&text) {
                    rest = after.get(1..).unwrap_or_default();
                    continue;
                }
            }
            _ if let Some((name, _)) = assigned => variables.push(name.to_owned()),
            _ if operands > 0 => operands -= 1,
            _ => break,
        }
        // An expansion can turn into several words, and so into the command.
        if !word.is_literal() {
            role = Role::Wrapper;
        }
        rest = after;
    }
    let mut inner = Part { variables, input: part.input.clone(), ..command(rest) };
    match program {
        _ if rest.is_empty() => (Role::Program, Vec::new()),
        "watch" => (role, vec![Inner::Script(joined(rest))]),
        // The parser does not know `time` and `coproc` before a compound command.
        "time" | "coproc"
            if ["{", "!", "if", "for", "while"].contains(&rest[0].text.as_str())
                || rest[0].text.starts_with('(') =>
        {
            (role, vec![Inner::Unknown])
        }
        "xargs" => {
            inner.words.push(Word { expansions: Some(0..2), ..Word::plain("$@") });
            (role, vec![Inner::Command(inner)])
        }
        _ => (role, vec![Inner::Command(inner)]),
    }
}
