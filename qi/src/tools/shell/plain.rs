//! Commands that need no shell. As in `make`, one that is only a program and its words is started directly, since
//! starting bash takes longer than many programs run.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::config::Environment;

/// The words that bash acts on itself, even where a program has the same name.
const OWN_WORDS: &str = ". : alias bg bind break builtin caller case cd command compgen complete compopt continue \
    coproc declare dirs disown do done echo elif else enable esac eval exec exit export false fc fg fi for function \
    getopts hash help history if in jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly \
    return select set shift shopt source suspend test then time times trap true type typeset ulimit umask unalias unset \
    until wait while";

/// Variables with which a new bash runs more than the command, or reads it differently.
const HABITS: [&str; 7] =
    ["BASH_ENV", "BASH_FUNC_", "BASHOPTS", "SHELLOPTS", "EXECIGNORE", "SSH_CLIENT", "SSH2_CLIENT"];

/// The program that bash would become, and its words. `None` wherever there is any doubt.
pub fn parse(command: &str, env: &Environment) -> Option<(PathBuf, Vec<String>)> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b" -_./:,+@%=#'\"".contains(&byte);
    let has_habits =
        || env.variables().any(|(name, _)| HABITS.iter().any(|habit| name.to_string_lossy().starts_with(habit)));
    if !command.bytes().all(is_plain) || has_habits() {
        return None;
    }
    let words = shlex::split(command)?;
    let name = words
        .first()
        .filter(|name| !name.contains(['/', '=', '%']) && !OWN_WORDS.split(' ').any(|own| own == *name))?;
    let mut folders = env.get("PATH")?.split(':').map(Path::new).take_while(|folder| folder.is_absolute());
    let program = folders.find_map(|folder| Some(folder.join(name)).filter(|path| path.exists()))?;
    // What the kernel will not execute, bash reads itself or explains, so only this machine's own binaries qualify.
    static OWN_KIND: LazyLock<Option<Vec<u8>>> = LazyLock::new(|| kind_of("/proc/self/exe".as_ref()));
    (program.is_file() && kind_of(&program)? == *OWN_KIND.as_ref()?).then_some((program, words))
}

/// ELF's mark with the word size and byte order, and the processor.
fn kind_of(program: &Path) -> Option<Vec<u8>> {
    let mut start = [0; 20];
    File::open(program).and_then(|mut file| file.read_exact(&mut start)).ok()?;
    Some([&start[..6], &start[18..]].concat())
}
